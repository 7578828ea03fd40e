"""Every learner's settings. Each is declared once, here, and the estimators inherit these classes.

The checks, `help()`, the command's options and the manual's table all derive from the declarations. A subclass that
only assigns a value changes the default.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, NamedTuple

from hornbeam.learners import domains
from hornbeam.learners.domains import Domain, define_choices, define_integers, define_reals, define_row_counts
from hornbeam.objectives.base import Task
from hornbeam.objectives.registry import get_criteria

type Group = Literal["Growth", "Steering", "Weights", "Pruning", "Ensembles"]

TWEEDIE_POWER = 1.5
_SIGNIFICANCE_LEVELS = define_reals(math.ulp(0), 1, "a number above 0 and at most 1", "P")


class Declaration(NamedTuple):
    group: Group
    domain: Domain | Callable[[Task], Domain] | None  # None if it is checked against the table, and has no option
    summary: str  # for every interface
    details: str  # for Python alone
    prunings: tuple[str, ...]  # if only these use it
    overridden_by: tuple[str, ...]

    def get_domain(self, task: Task) -> Domain | None:
        return self.domain(task) if callable(self.domain) else self.domain


def declare(
    default: Any,
    group: Group,
    domain: Domain | Callable[[Task], Domain] | None,
    summary: str,
    details: str = "",
    prunings: tuple[str, ...] = (),
    overridden_by: tuple[str, ...] = (),
) -> Any:
    """Return the dataclass field for one setting."""
    declaration = Declaration(group, domain, summary, details, prunings, overridden_by)
    return field(default=default, metadata={"declaration": declaration})


def _define_prunings(task: Task) -> Domain:
    methods = ("pre", "reduced_error", "cost_complexity", *{"classification": ["pessimistic"]}.get(task, []))
    return define_choices(*methods, allows_none=True)


def _define_criteria(task: Task) -> Domain:
    return define_choices(*get_criteria(task), *{"classification": ["auto"]}.get(task, []))


@dataclass(kw_only=True, repr=False, eq=False)
class Settings:
    """The settings that every single tree has."""

    algorithm: ClassVar[str]
    task: ClassVar[Task] = "regression"

    max_depth: int | None = declare(
        None,
        "Growth",
        define_integers(1).or_none(),
        "The greatest number of splits on any path.",
        "With None there is no limit. In a tree sum, 1 gives an additive model.",
    )
    min_samples_split: float = declare(
        2,
        "Growth",
        define_row_counts(2, 1),
        "The number of rows that a node needs in order to split. A float is a share of all rows.",
    )
    min_samples_leaf: float | None = declare(
        1,
        "Growth",
        define_row_counts(1, domains.BELOW_ONE).or_none(),
        "The number of rows that a leaf needs. A float is a share of all rows.",
        "In CART, None means up to 3 if the tree is pruned, and otherwise 1. In C4.5, two branches of each split must "
        "have this many rows, and None means 2. With `textbook=True`, None sets no minimum.",
    )
    max_leaf_nodes: int | None = declare(
        None,
        "Growth",
        define_integers(2).or_none(),
        "The greatest number of leaves. The splits that gain most are made first.",
    )
    min_impurity_decrease: float = declare(
        0.0, "Growth", domains.NON_NEGATIVE, "The gain that a split needs, per unit of the whole table's weight."
    )
    max_features: float | str | None = declare(
        None,
        "Growth",
        domains.COLUMN_COUNT,
        'How many columns are drawn at random for each node: a number, a share, `"sqrt"` or `"log2"`.',
        "With None, every column is searched.",
    )
    categorical_features: Any = declare(
        "auto",
        "Growth",
        None,
        'The names or positions of columns of numbers that are really categories, or `"all"`.',
        'With `"auto"`, each column\'s type decides, and so it does with scikit-learn\'s `"from_dtype"` and None.',
    )
    random_state: Any = declare(
        None,
        "Growth",
        domains.SEED,
        "The seed for the folds, for an ensemble's samples and for `max_features`.",
        "None is a fixed seed, so every run gives the same tree.",
    )
    n_jobs: int | None = declare(
        None,
        "Growth",
        domains.THREAD_COUNT,
        "The number of threads, which never changes the tree.",
        "None means all the usable cores, within the limits that `OMP_NUM_THREADS` and joblib set.",
    )
    ordered: Mapping[Any, Any] | None = declare(
        None,
        "Steering",
        domains.LEVEL_ORDERS,
        "The order of a column's levels. That column is split only by this order.",
        "It is a dict from column to the list of its levels.",
    )
    rounding: Mapping[Any, float] | None = declare(
        None,
        "Steering",
        domains.ROUNDING_STEPS,
        "A step for a column, which is then cut only at multiples of it.",
        "It is a dict from column to step.",
    )
    min_weight_fraction_leaf: float = declare(
        0.0,
        "Steering",
        define_reals(0, 0.5, "a share from 0 to 0.5", "SHARE"),
        "The share of the total weight, or of the total exposure, that a leaf needs.",
        "Class weights count in it, as in scikit-learn, and costs do not.",
    )
    weights: str = declare(
        "relative",
        "Weights",
        define_choices("relative", "counts"),
        "What the rows' weights mean: their relative importance, or the number of cases in each row.",
        'With `"relative"`, `sample_weight` is rescaled to a mean of 1, and limits on size count rows. With `"counts"` '
        "a row stands for that many rows, also in those limits and in the folds.",
    )
    pruning: str | None = declare(
        None,
        "Pruning",
        _define_prunings,
        "How the tree is cut back.",
        'It is None, `"pre"`, `"reduced_error"`, `"pessimistic"` or `"cost_complexity"`. Each works with every '
        "algorithm, but pessimistic pruning needs classes.",
    )
    validation_fraction: float = declare(
        0.25,
        "Pruning",
        define_reals(0.001, 0.95, "a share from 0.001 to 0.95", "SHARE"),
        "For pre-pruning and reduced-error pruning, the share of the rows that is held out when `X_val` is not given.",
        prunings=("pre", "reduced_error"),
        overridden_by=("X_val",),
    )
    ccp_alpha: float | None = declare(
        None,
        "Pruning",
        domains.NON_NEGATIVE.or_none(),
        "For cost-complexity pruning, the price of a leaf, as risk per unit of weight.",
        "With None it is chosen on `X_val` if that is given, and otherwise by cross-validation.",
        prunings=("cost_complexity",),
    )
    cv: Any = declare(
        None,
        "Pruning",
        domains.FOLDS,
        "For cost-complexity pruning, a tree sum and boosting, the number of folds that choose the size.",
        "By default there are 10, or 5 for an ensemble and from 10,000 rows. On a large table, default CART and an "
        "ensemble use only one of the 5, or more for a rare event. "
        "It can also be a scikit-learn splitter, or a list of (train, test) positions.",
        prunings=("cost_complexity",),
        overridden_by=("ccp_alpha", "X_val"),
    )
    cv_rule: str = declare(
        "min",
        "Pruning",
        define_choices("min", "1se"),
        'For cost-complexity pruning, `"min"` takes the tree with the least held-out loss, and `"1se"` takes the '
        "smallest tree within one standard error of it.",
        "Default CART starts from its significant splits, and the latter rule can only make its tree smaller.",
        prunings=("cost_complexity",),
        overridden_by=("ccp_alpha",),
    )


@dataclass(kw_only=True, repr=False, eq=False)
class ClassifierSettings(Settings):
    task = "classification"

    event: Any = declare(
        None,
        "Steering",
        domains.CLASS_LABEL,
        "The class of interest. Of two classes, it is by default true, 1 or yes, and otherwise the rarer class.",
    )
    threshold: float | None = declare(
        None,
        "Steering",
        define_reals(math.ulp(0), 1, "a probability above 0 and at most 1", "P").or_none(),
        "The probability from which the event is predicted.",
        "You can change it after the fit. With None, the most probable class is predicted.",
    )
    class_weight: Mapping[Any, float] | str | None = declare(
        None,
        "Weights",
        domains.CLASS_WEIGHTS,
        "The classes' weights. They change the probabilities, as priors do, and no observed rate.",
        'It is either `"balanced"`, or a dict from class to weight.',
    )
    risk: str = declare(
        "impurity",
        "Pruning",
        define_choices("impurity", "error"),
        "What cost-complexity pruning weighs against size.",
        'With `"impurity"`, the held-out rows are scored by the Brier score. With `"error"`, mistakes are counted '
        "throughout, as in Breiman's book and in rpart.",
    )
    confidence: float = declare(
        0.25,
        "Pruning",
        define_reals(1e-7, domains.BELOW_ONE, "a number between 0 and 1"),
        "For pessimistic pruning, the confidence level. A lower value prunes more.",
        prunings=("pessimistic",),
    )
    subtree_raising: bool = declare(
        True,
        "Pruning",
        domains.FLAG,
        "For pessimistic pruning, whether a subtree may take its parent's place.",
        prunings=("pessimistic",),
    )


@dataclass(kw_only=True, repr=False, eq=False)
class _RefinedSettings(Settings):
    textbook: bool = declare(
        False,
        "Growth",
        domains.FLAG,
        "Whether to leave out every refinement that the textbook's form of the algorithm lacks.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class ID3Settings(ClassifierSettings):
    algorithm = "id3"


@dataclass(kw_only=True, repr=False, eq=False)
class C45Settings(_RefinedSettings, ClassifierSettings):
    algorithm = "c45"

    min_samples_leaf: float | None = None
    pruning: str | None = "pessimistic"


@dataclass(kw_only=True, repr=False, eq=False)
class CARTSettings(_RefinedSettings):
    algorithm = "cart"

    min_samples_leaf: float | None = None
    pruning: str | None = "cost_complexity"
    missing: str = declare(
        "learn",
        "Growth",
        define_choices("learn", "surrogate"),
        'Where CART sends a missing value. With `"learn"` it takes the side that fits the training rows best. With '
        '`"surrogate"` another column decides, as in rpart.',
    )
    search: str = declare(
        "auto",
        "Growth",
        define_choices("auto", "greedy", "lookahead"),
        'How CART searches. `"greedy"` takes the best split at each node. `"lookahead"` finds a better tree of '
        "`max_leaf_nodes` leaves.",
        '`"auto"` looks ahead when a tree of at most 32 leaves is grown and pruned on 10,000 rows or more.',
    )
    monotonic: Mapping[Any, str] | None = declare(
        None,
        "Steering",
        domains.DIRECTIONS,
        "A direction for a column. As it rises, the event's probability or the number never moves the other way.",
        'It is a dict from column to `"increasing"` or `"decreasing"`.',
    )
    first_splits: Any = declare(
        None,
        "Steering",
        domains.SPLITS,
        "What the first levels of the tree must split on.",
        'Each entry is a column\'s name, or a condition such as `"age <= 30"`.',
    )
    shrinkage: float | str = declare(
        "auto",
        "Pruning",
        domains.SHRINKAGE,
        "How strongly the predictions of small leaves are pulled towards their ancestors'. "
        '`"auto"` is chosen together with alpha or, in a forest, on the out-of-bag rows.',
        "It is 0 if alpha is not searched for, and with `textbook=True`.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class CARTClassifierSettings(CARTSettings, ClassifierSettings):
    criterion: str = declare(
        "auto",
        "Growth",
        _define_criteria,
        "What CART's splits reduce, or an ensemble's.",
        'For classes it is `"entropy"` or `"gini"`, and `"auto"` means entropy unless `textbook=True`. For a number it '
        'is `"squared_error"`, `"absolute_error"` (which predicts medians), `"poisson"`, `"gamma"` or `"tweedie"`.',
    )
    costs: Any = declare(
        None,
        "Weights",
        domains.COST_MATRIX,
        "The cost of each mistake. It steers the predictions and a single tree's splits, and leaves the probabilities "
        "alone. As a matrix, it has a row for each true class and a column for each prediction.",
        'The order is that of `classes_`. A dict by (actual, predicted), such as `{("bad", "good"): 8}`, is harder to '
        "get wrong. A mistake that it does not name costs 1.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class _LossSettings:
    criterion: str = "squared_error"
    tweedie_power: float = declare(
        TWEEDIE_POWER,
        "Growth",
        define_reals(1.01, 1.99, "a number from 1.01 to 1.99"),
        "For the Tweedie loss, the power of the mean by which the variance grows. Poisson has 1, and gamma has 2.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class CARTRegressorSettings(_LossSettings, CARTSettings):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class SurvivalSettings(CARTSettings):
    algorithm = "survival"
    criterion: ClassVar[str] = "poisson"

    event: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class CHAIDSettings(Settings):
    """The defaults are those of SPSS. A class variable takes the place of each setting that CHAID lacks."""

    algorithm = "chaid"
    max_features: ClassVar[None] = None  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    min_weight_fraction_leaf: ClassVar[float] = 0.0  # type: ignore[misc]

    alpha_merge: float = declare(
        0.05,
        "Growth",
        _SIGNIFICANCE_LEVELS,
        "For CHAID, two groups of levels are merged if the p-value of their difference is above this.",
    )
    alpha_split: float = declare(
        0.05, "Growth", _SIGNIFICANCE_LEVELS, "For CHAID, the greatest adjusted p-value at which a node is split."
    )
    max_bins: int = 10
    max_depth: int | None = 3
    min_samples_split: float = 100
    min_samples_leaf: float | None = 50
    first_splits: Any = None
    weights: str = "counts"


@dataclass(kw_only=True, repr=False, eq=False)
class CHAIDClassifierSettings(CHAIDSettings):
    task = "classification"

    event: Any = None
    threshold: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class CHAIDRegressorSettings(CHAIDSettings):
    criterion: ClassVar[str] = "squared_error"


@dataclass(kw_only=True, repr=False, eq=False)
class EnsembleSettings:
    """The settings that every ensemble has. Here and below, a field that only has a default is declared above."""

    algorithm: ClassVar[str]
    task: ClassVar[Task] = "regression"

    max_depth: int | None = None
    min_samples_leaf: float | None = 1
    categorical_features: Any = "auto"
    random_state: Any = None
    n_jobs: int | None = None
    ordered: Mapping[Any, Any] | None = None
    rounding: Mapping[Any, float] | None = None
    weights: str = "relative"


@dataclass(kw_only=True, repr=False, eq=False)
class _DecisionSettings:
    task: ClassVar[Task] = "classification"

    event: Any = None
    threshold: float | None = None
    class_weight: Mapping[Any, float] | str | None = None
    costs: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class TreeSumSettings(EnsembleSettings):
    algorithm = "tree_sum"

    max_splits: int | None = declare(
        None,
        "Growth",
        define_integers(1).or_none(),
        "For a tree sum, the greatest number of splits in all its trees together.",
        "With None it is 40, or 4 for each class if that is more. The sum keeps fewer if the evidence runs out.",
    )
    min_samples_leaf: float | None = 3
    monotonic: Mapping[Any, str] | None = None
    cv: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class TreeSumClassifierSettings(_DecisionSettings, TreeSumSettings):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class TreeSumRegressorSettings(_LossSettings, TreeSumSettings):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingSettings(EnsembleSettings):
    algorithm = "boosting"

    n_estimators: int | None = declare(
        None,
        "Ensembles",
        define_integers(1).or_none(),
        "The number of trees in a forest, or of rounds of boosting.",
        "With None, a forest has 100, and boosting stops when the held-out loss no longer falls, or at 2,000.",
    )
    learning_rate: float = declare(
        0.05,
        "Ensembles",
        define_reals(1e-6, 1, "a number from 0.000001 to 1"),
        "For boosting, the share of each tree's Newton step that is taken.",
    )
    l2_regularization: float = declare(
        1.0,
        "Ensembles",
        define_reals(0, 1e100, "a number from 0"),
        "For boosting, what is added to each leaf's sum of Hessians, which shrinks a leaf with little evidence.",
    )
    subsample: float = declare(
        0.7,
        "Ensembles",
        define_reals(1e-6, 1, "a share above 0 and at most 1", "SHARE"),
        "For boosting, the share of the rows that is drawn for each tree.",
    )
    max_bins: int = declare(
        255,
        "Ensembles",
        define_integers(2, 1023),
        "For boosting and CHAID, the greatest number of ranges into which a column of numbers is cut.",
    )
    max_leaf_nodes: int | None = 16
    min_samples_leaf: float | None = 10
    max_features: float | str | None = 0.5
    monotonic: Mapping[Any, str] | None = None
    cv: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingClassifierSettings(_DecisionSettings, BoostingSettings):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingRegressorSettings(_LossSettings, BoostingSettings):
    pass


@dataclass(kw_only=True, repr=False, eq=False)
class ForestSettings(EnsembleSettings):
    algorithm = "forest"

    n_estimators: int | None = 100
    bootstrap: bool = declare(
        True, "Ensembles", domains.FLAG, "For a forest, whether each tree gets its own sample, drawn with replacement."
    )
    max_samples: float | None = declare(
        None,
        "Ensembles",
        define_row_counts(1, 1).or_none(),
        "For a forest, the number of rows that are drawn for each tree. A float is a share of all rows.",
    )
    oob_score: bool = declare(
        False,
        "Ensembles",
        domains.FLAG,
        "For a forest, whether to insist on an out-of-bag score. It is computed anyway whenever there can be one.",
    )
    min_samples_split: float = 2
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = 0.5
    shrinkage: float | str = "auto"


@dataclass(kw_only=True, repr=False, eq=False)
class ForestClassifierSettings(_DecisionSettings, ForestSettings):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"


@dataclass(kw_only=True, repr=False, eq=False)
class ForestRegressorSettings(_LossSettings, ForestSettings):
    pass


type AnySettings = Settings | EnsembleSettings

LEARNER_SETTINGS: tuple[type[AnySettings], ...] = (
    *(ID3Settings, C45Settings, CARTClassifierSettings, CARTRegressorSettings),
    *(TreeSumClassifierSettings, TreeSumRegressorSettings, BoostingClassifierSettings, BoostingRegressorSettings),
    *(ForestClassifierSettings, ForestRegressorSettings),
    *(CHAIDClassifierSettings, CHAIDRegressorSettings, SurvivalSettings),
)

DECLARATIONS: dict[str, Declaration] = {
    setting_field.name: setting_field.metadata["declaration"]
    for learner in LEARNER_SETTINGS
    for base in reversed(learner.__mro__[:-1])
    for setting_field in fields(base)
    if setting_field.metadata
}
