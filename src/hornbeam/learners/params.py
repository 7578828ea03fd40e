"""Converting a learner's settings to the parameters of the engine and of pruning."""

import math
import numbers
import warnings
from collections.abc import Callable

import numpy as np

from hornbeam.data.identifiers import has_mostly_unique_levels
from hornbeam.data.schema import Array, Schema
from hornbeam.engine.criteria import POISSON_WITH_ZEROS, get_criterion_code
from hornbeam.engine.params import (
    EXCLUDE,
    FRACTIONAL,
    LEAVE_OUT_OF_AVERAGE,
    MIN_POSITIVE_COUNT,
    SURROGATES,
    UNLIMITED,
    WARN,
    Algorithm,
    GrowthParams,
)
from hornbeam.engine.records import LEVELS
from hornbeam.learners import c45, cart, id3
from hornbeam.learners.configuration import (
    get_criterion,
    get_criterion_name,
    get_variance_power,
    is_default_cart,
    is_textbook,
)
from hornbeam.learners.settings import Settings
from hornbeam.objectives.losses import ERROR
from hornbeam.pruning import losses
from hornbeam.pruning.cost_complexity import SHRINKAGES, AlphaSelection
from hornbeam.validation.folds import MIN_ROWS_FOR_ONE_FOLD

_TOLERANCE = 1e-9  # sums of fractional rows are not exact
_MAX_AUTO_LOOKAHEAD_LEAVES, _MIN_AUTO_LOOKAHEAD_ROWS = 32, 10_000  # for `search="auto"`
_MIN_WEAK_SPLIT_SHARE = 1 / 128  # of the rows; in a larger node, a weak split may uncover an interaction
_MANY_LEVELS_RATIO = 0.3  # per row, as C4.5 counts them


def get_algorithm(settings: Settings) -> Algorithm:
    if settings.algorithm == "id3":
        return id3.ID3
    if settings.algorithm == "chaid":
        return cart.TEXTBOOK_CART._replace(many_levels=EXCLUDE)
    if settings.algorithm == "c45":
        return c45.TEXTBOOK_C45 if is_textbook(settings) else c45.C45
    algorithm = cart.TEXTBOOK_CART if is_textbook(settings) else cart.CART
    return algorithm._replace(missing=SURROGATES) if getattr(settings, "missing", "") == "surrogate" else algorithm


def _resolve_min_leaf(settings: Settings, class_rows: Array) -> int:
    if settings.min_samples_leaf is not None:
        return resolve_row_count(settings.min_samples_leaf, float(class_rows.sum()))
    if settings.algorithm == "c45" and not is_textbook(settings):
        return c45.MIN_LEAF
    if is_default_cart(settings) and settings.pruning is not None:
        return cart.compute_default_min_leaf(class_rows)
    return 1


def skips_weak_splits(settings: Settings, n_rows: float) -> bool:
    """Return whether growth stops at weak splits in small nodes, which pruning would remove from a large table."""
    is_pruned = settings.pruning == "cost_complexity" and settings.ccp_alpha != 0
    return (
        is_pruned and is_default_cart(settings) and settings.max_leaf_nodes is None and n_rows >= MIN_ROWS_FOR_ONE_FOLD
    )


def build_growth_params(
    settings: Settings, n_classes: int, n_columns: int, class_rows: Array, weight: float
) -> GrowthParams:
    """Build the growth parameters. `class_rows` is for the whole table, and `weight` for the rows to grow on."""
    algorithm = get_algorithm(settings)
    tolerance = max(algorithm.epsilon, _TOLERANCE)
    min_leaf, n_rows = _resolve_min_leaf(settings, class_rows), float(class_rows.sum())
    is_default_size = settings.algorithm == "id3" or settings.min_samples_leaf is None
    allows_fractional_leaf = algorithm.missing == FRACTIONAL and min_leaf == 1 and is_default_size
    max_features = resolve_column_count(settings.max_features, n_columns)
    return GrowthParams(
        algorithm=algorithm,
        criterion=get_criterion_code(get_criterion(settings).engine_name, n_classes),
        n_classes=n_classes,
        max_depth=int(min(settings.max_depth or UNLIMITED, (settings.max_leaf_nodes or UNLIMITED) - 1, UNLIMITED)),
        max_features=max_features,
        min_split=max(resolve_row_count(settings.min_samples_split, n_rows), 2 * min_leaf) - tolerance,
        min_leaf=MIN_POSITIVE_COUNT if allows_fractional_leaf else min_leaf - tolerance,
        min_leaf_weight=float(settings.min_weight_fraction_leaf * weight * (1 - _TOLERANCE)),
        min_gain=float(settings.min_impurity_decrease * weight),
        min_weak_split_count=_MIN_WEAK_SPLIT_SHARE * n_rows if skips_weak_splits(settings, n_rows) else 0.0,
        column_nats=math.log(n_columns),
        power=get_variance_power(settings),
    )


def adapt_params_to_exposure(params: GrowthParams, settings: Settings, is_survival: bool) -> GrowthParams:
    """Adapt `params` to exposure: by default a leaf also needs that of `min_leaf` average rows, unlike in rpart."""
    if (is_textbook(settings) or is_survival) and params.power == 1:  # a survival tree's prior keeps each rate above 0
        params = params._replace(criterion=POISSON_WITH_ZEROS)
    if is_textbook(settings):
        return params
    return params._replace(min_leaf_weight=max(params.min_leaf_weight, params.min_leaf if params.min_leaf > 1 else 0.0))


def uses_lookahead(settings: Settings, n_rows: float) -> bool:
    search = getattr(settings, "search", "greedy")
    if search != "auto":
        return search == "lookahead"
    is_small_tree = (settings.max_leaf_nodes or math.inf) <= _MAX_AUTO_LOOKAHEAD_LEAVES
    has_default_settings = (
        is_default_cart(settings) and settings.pruning == "cost_complexity" and settings.max_features is None
    )
    return has_default_settings and is_small_tree and n_rows >= _MIN_AUTO_LOOKAHEAD_ROWS


def resolve_row_count(size: float, n_rows: float) -> int:
    return int(size) if isinstance(size, numbers.Integral) else math.ceil(size * n_rows)


def resolve_column_count(max_features: float | str | None, n_columns: int) -> int:
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, numbers.Integral):
        return min(int(max_features), n_columns)
    return max(1, int((max_features or 1.0) * n_columns))


def mark_many_levels(
    columns: Array, algorithm: Algorithm, schema: Schema, n_rows: float, count_level_rows: Callable[[int], Array]
) -> None:
    """Flag in `columns`, as `algorithm` specifies, the categories that have about as many levels as `n_rows`."""
    n_levels = columns["missing_rank"] * (columns["kind"] == LEVELS)
    if algorithm.many_levels == LEAVE_OUT_OF_AVERAGE:
        has_many = (n_levels > 0) & (_MANY_LEVELS_RATIO * n_rows - n_levels <= algorithm.epsilon)
        columns["is_left_out_of_average"] = has_many & ~has_many.all()
    elif algorithm.many_levels in (EXCLUDE, WARN):
        for feature in np.flatnonzero(2 * n_levels > n_rows).tolist():
            if not has_mostly_unique_levels(count_level_rows(feature), n_rows):
                continue
            if algorithm.many_levels == EXCLUDE:
                columns["is_excluded"][feature] = True
            else:
                warnings.warn(
                    f"column {schema.names[feature]!r} has a different value in nearly every row. ID3 favours "
                    "such a column and learns nothing from it: leave it out, or use C4.5 or CART",
                    stacklevel=2,
                )


def compute_cost_factors(costs: Array | None, class_totals: Array) -> Array:
    """Return Breiman's altered priors: a factor per class, proportional to its misclassification `costs`."""
    if costs is None:
        return np.ones(max(len(class_totals), 1))
    factors: Array = costs.sum(axis=1) * (class_totals.sum() / (costs.sum(axis=1) @ class_totals))
    return factors


def should_count_penalties(settings: Settings) -> bool:
    """Return whether risk includes the penalties. With entropy both are in bits, and sum to a description length."""
    return is_default_cart(settings) and get_criterion_name(settings) == "entropy"


def get_training_loss_name(settings: Settings) -> str:
    if getattr(settings, "risk", "") == "error":
        return "error"
    return get_criterion(settings).risk_name


def uses_validation_set(settings: Settings) -> bool:
    return settings.pruning in ("pre", "reduced_error")


def searches_for_alpha(settings: Settings) -> bool:
    return settings.pruning == "cost_complexity" and settings.ccp_alpha is None


def build_alpha_selection(settings: Settings, costs: Array | None) -> AlphaSelection:
    by_error = getattr(settings, "risk", "") == "error"
    requested_shrinkage = getattr(settings, "shrinkage", 0.0)
    if not isinstance(requested_shrinkage, str):
        shrinkages: tuple[float, ...] = (float(requested_shrinkage),)
    elif is_default_cart(settings) and searches_for_alpha(settings):
        shrinkages = SHRINKAGES
    else:
        shrinkages = (0.0,)
    loss_kind = ERROR if by_error else get_criterion(settings).held_out_loss
    return AlphaSelection(
        loss=losses.Loss(loss_kind, costs, shrinkages),
        counts_penalties=should_count_penalties(settings) and not by_error,
        one_standard_error=settings.cv_rule == "1se",
        tests_splits=is_default_cart(settings),
    )
