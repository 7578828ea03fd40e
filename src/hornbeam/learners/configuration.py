"""Building and validating a learner's settings, and the values derived from them."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from string.templatelib import Template
from typing import Any, overload

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.learners.settings import (
    DECLARATIONS,
    LEARNER_SETTINGS,
    TWEEDIE_POWER,
    AnySettings,
    BoostingSettings,
    CARTRegressorSettings,
    CARTSettings,
    CHAIDSettings,
    EnsembleSettings,
    ForestSettings,
    Settings,
    SurvivalSettings,
    TreeSumSettings,
)
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel
from hornbeam.model.model import Model
from hornbeam.objectives.base import Criterion, Objective, Task
from hornbeam.objectives.registry import get_criteria, select_objective
from hornbeam.objectives.survival import Survival
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError, ParameterWarning

# For each argument of `fit` that some prunings ignore: the prunings that use it, and what overrides it.
_HOLDOUT_PRUNINGS = ("pre", "reduced_error", "cost_complexity")
_PRUNING_USES = {
    "X_val": (_HOLDOUT_PRUNINGS, ("ccp_alpha",)),
    "groups": (_HOLDOUT_PRUNINGS, ("ccp_alpha", "X_val")),
    "time": (_HOLDOUT_PRUNINGS, ("ccp_alpha", "X_val")),
    **{
        name: (declaration.prunings, declaration.overridden_by)
        for name, declaration in DECLARATIONS.items()
        if declaration.prunings
    },
}


def list_algorithms(task: Task) -> list[str]:
    return [learner.algorithm for learner in LEARNER_SETTINGS if learner.task == task]


def get_settings_class(algorithm: str, task: Task) -> type[Any]:
    for learner in LEARNER_SETTINGS:
        if (learner.algorithm, learner.task) == (algorithm, task):
            return learner
    raise ValueError(f"{ALGORITHM_NAMES[algorithm]} only classifies; use CART to predict a number")


def build_settings(algorithm: str, task: Task, given: Mapping[str, Any], **fallbacks: Any) -> Any:
    """Return the settings with the values in `given`, and with those `fallbacks` that the learner has."""
    learner = get_settings_class(algorithm, task)
    defaults = settings_to_dict(learner())
    if unknown := given.keys() - defaults.keys():
        name = min(unknown)
        hint = t"; `algorithm='cart'` has" if name in settings_to_dict(get_settings_class("cart", task)()) else t""
        learner_name = ALGORITHM_NAMES[algorithm] + {"regression": " regression"}.get(task, "")
        raise ParameterError(t"{learner_name} has no setting {name:parameter}{hint}")
    return learner(**{name: value for name, value in fallbacks.items() if name in defaults} | dict(given))


def settings_to_dict(settings: AnySettings) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in fields(settings)}


def to_saved_settings(settings: AnySettings, costs: Array | None) -> dict[str, Any]:
    saved_settings = settings_to_dict(settings)
    if not isinstance(saved_settings.get("cv", 0), int | np.integer):
        saved_settings["cv"] = None  # splits belong to one table, and a generator cannot be pickled
    return saved_settings if costs is None else saved_settings | {"costs": costs.tolist()}


@overload
def get_model_settings(model: Model) -> Settings: ...
@overload
def get_model_settings(model: BaseModel) -> AnySettings: ...
def get_model_settings(model: BaseModel) -> AnySettings:
    """Return the validated settings that `model` was fitted with."""
    settings_type = get_settings_class(model.algorithm, model.objective.task)
    if unknown_names := set(model.settings).difference(settings_to_dict(settings_type())):
        raise ValueError(
            f"the model has a setting that {ALGORITHM_NAMES[model.algorithm]} lacks: {min(unknown_names)!r}"
        )
    settings: AnySettings = settings_type(**model.settings)
    _check_values(settings)
    return settings


def disable_pruning(settings: Settings) -> Settings:
    """Return a copy of `settings` that gives the unpruned tree."""
    settings_type: type[Settings] = get_settings_class(settings.algorithm, settings.task)
    retained_values = {name: value for name, value in settings_to_dict(settings).items() if name not in _PRUNING_USES}
    if settings.pruning == "cost_complexity":  # its size limits stay
        return replace(settings_type(**retained_values), ccp_alpha=0.0)
    return replace(settings_type(**retained_values), pruning=None)


def get_criterion_name(settings: AnySettings) -> str:
    criterion = str(getattr(settings, "criterion", "entropy"))
    if criterion == "auto":
        return "gini" if is_textbook(settings) else "entropy"
    return criterion


def uses_deviance(settings: AnySettings) -> bool:
    return get_criterion(settings).engine_name == "tweedie"


def get_variance_power(settings: AnySettings) -> float:
    """Return the power of the deviance that `settings` select, or 1 if they select none."""
    return float({"gamma": 2, "tweedie": getattr(settings, "tweedie_power", 1)}.get(get_criterion_name(settings), 1))


def is_textbook(settings: AnySettings) -> bool:
    """Return whether `settings` select the textbook form of the algorithm. ID3 always does."""
    return bool(getattr(settings, "textbook", True))


def is_default_cart(settings: AnySettings) -> bool:
    return isinstance(settings, CARTSettings) and not is_textbook(settings)


def should_cap_outliers(settings: AnySettings) -> bool:
    """Return whether `settings` cap outlying targets. Medians are robust, and rates must keep their totals."""
    is_pruned = getattr(settings, "pruning", None) is not None
    is_robust = isinstance(settings, TreeSumSettings) or (is_default_cart(settings) and is_pruned)
    return is_robust and get_criterion_name(settings) == "squared_error"


def resolve_seed(settings: AnySettings) -> int:
    state = settings.random_state
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31))
    return int(state.integers(2**31) if isinstance(state, np.random.Generator) else state or 0)


def select_objective_for(settings: AnySettings, has_exposure: bool = False) -> type[Objective]:
    if isinstance(settings, SurvivalSettings):
        return Survival
    return select_objective(settings.task, get_criterion_name(settings), has_exposure)


def get_criterion(settings: AnySettings) -> Criterion:
    return get_criteria(settings.task)[get_criterion_name(settings)]


def _check_values(settings: AnySettings) -> None:
    for name, value in settings_to_dict(settings).items():
        if (domain := DECLARATIONS[name].get_domain(settings.task)) is not None:
            domain.check(name, value)


def _check_combinations(settings: Settings) -> None:
    if isinstance(settings, CHAIDSettings) and settings.pruning == "pessimistic":
        raise ParameterError(t"CHAID cannot take `pruning='pessimistic'`; use another kind of pruning")
    n_levels = len(getattr(settings, "first_splits", None) or ())
    if n_levels and settings.pruning == "pessimistic":
        raise ParameterError(
            t"`first_splits` cannot be kept under `pruning='pessimistic'`; use another kind of pruning"
        )
    if n_levels > (settings.max_depth or n_levels):
        raise ParameterError(t"`first_splits` asks for {n_levels} levels, but `max_depth` is {settings.max_depth}")
    if isinstance(settings, CARTSettings) and settings.search == "lookahead":
        if (settings.max_leaf_nodes or math.inf) > limits.MAX_LOOKAHEAD_LEAVES:
            raise ParameterError(
                t"`search='lookahead'` needs `max_leaf_nodes`, of at most {limits.MAX_LOOKAHEAD_LEAVES:,}"
            )
        if settings.max_features is not None:
            raise ParameterError(
                t"`search='lookahead'` searches every column, so it cannot be given with `max_features`"
            )


def _check_ensemble(settings: EnsembleSettings, has_validation: bool) -> None:
    name = ALGORITHM_NAMES[settings.algorithm].lower()
    if isinstance(settings, ForestSettings):
        if not settings.bootstrap and (settings.oob_score or settings.max_samples is not None):
            raise ParameterError(t"`oob_score` and `max_samples` need `bootstrap`")
    elif get_criterion_name(settings) == "absolute_error":
        raise ParameterError(t"a {name} needs gradients, which `criterion='absolute_error'` lacks; use CART")
    if not isinstance(settings, BoostingSettings):
        if has_validation:
            raise ParameterError(t"a {name} checks itself on the training rows, so it takes no `X_val`")
        return
    if settings.max_leaf_nodes is None and settings.max_depth is None:
        raise ParameterError(t"boosting needs `max_leaf_nodes` or `max_depth`")
    if settings.n_estimators is not None and has_validation:
        raise ParameterError(t"boosting has no use for `X_val` when `n_estimators` is given")
    if settings.n_estimators is not None and settings.cv is not None:
        warnings.warn(ParameterWarning(t"boosting has no use for `cv` when `n_estimators` is given"), stacklevel=5)


def adapt_to_exposure[S: AnySettings](settings: S, exposure: Any) -> S:
    """Return the settings for a fit with `exposure`. Unless it is None, Poisson replaces the default criterion."""
    if exposure is None:
        return settings
    if settings_to_dict(settings).get("criterion") == CARTRegressorSettings.criterion:
        settings = get_settings_class(settings.algorithm, settings.task)(
            **settings_to_dict(settings) | {"criterion": "poisson"}
        )
    select_objective_for(settings, has_exposure=True)
    return settings


def check_settings(
    settings: AnySettings, has_validation: bool = False, has_groups: bool = False, has_time: bool = False
) -> None:
    """Raise for invalid values in `settings`, and report each setting or argument that would have no effect."""
    _check_values(settings)
    if getattr(settings, "tweedie_power", TWEEDIE_POWER) != TWEEDIE_POWER and get_criterion_name(settings) != "tweedie":
        warnings.warn(ParameterWarning(t"only `criterion='tweedie'` has a use for `tweedie_power`"), stacklevel=4)
    if isinstance(settings, EnsembleSettings):
        _check_ensemble(settings, has_validation)
        return
    _check_combinations(settings)
    given = {"X_val"} if has_validation else set()
    for name in _PRUNING_USES:
        value, default = getattr(settings, name, None), getattr(type(settings), name, None)
        if value is not None and (default is None or value != default):
            given.add(name)
    arguments = {name for name, is_given in (("groups", has_groups), ("time", has_time)) if is_given}
    for name in sorted(given | arguments):
        if (reason := _explain_unused(name, settings, given)) is None:
            continue
        if name in ("ccp_alpha", "X_val", "groups", "time"):
            raise ParameterError(reason)
        warnings.warn(ParameterWarning(reason), stacklevel=4)  # a grid over several prunings holds such pairs


def _explain_unused(name: str, settings: Settings, given: set[str]) -> Template | None:
    prunings, overridden_by = _PRUNING_USES[name]
    pruning = f"pruning={settings.pruning!r}"
    if settings.pruning not in prunings:
        first, others = f"pruning={prunings[0]!r}", "".join(f" or {other!r}" for other in prunings[1:])
        return t"{pruning:parameter} has no use for {name:parameter}; {first:parameter}{others} does"
    if overriding := given.intersection(overridden_by):
        return t"{pruning:parameter} has no use for {name:parameter} when {min(overriding):parameter} is given"
    return None
