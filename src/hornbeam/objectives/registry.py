"""The kinds of target, and the choice among them."""

from typing import Any

import numpy as np

from hornbeam.data.schema import Target
from hornbeam.data.targets import read_target
from hornbeam.objectives.amount import Amount
from hornbeam.objectives.base import Criterion, Objective, Task
from hornbeam.objectives.class_labels import MAX_NUMERIC_CLASSES
from hornbeam.objectives.classification import Classification
from hornbeam.objectives.mean import Mean
from hornbeam.objectives.median import Median
from hornbeam.objectives.rate import Rate
from hornbeam.objectives.survival import Survival
from hornbeam.utils.errors import ParameterError

OBJECTIVES: list[type[Objective]] = [Classification, Mean, Median, Amount, Rate, Survival]


def get_objective(target: Target) -> Objective:
    for objective in OBJECTIVES:
        if objective.name == target.objective:
            return objective.from_target(target)
    raise ValueError(f"there is no objective {target.objective!r}")


def get_criteria(task: Task) -> dict[str, Criterion]:
    """Return the values that `criterion` can have for `task`."""
    return {
        name: value for objective in OBJECTIVES if objective.task == task for name, value in objective.criteria.items()
    }


def select_objective(task: Task, criterion: str, has_exposure: bool = False) -> type[Objective]:
    """Return the first objective for `task` that takes `criterion`, with or without an exposure."""
    for objective in OBJECTIVES:
        if (objective.task, objective.takes_exposure) == (task, has_exposure) and criterion in objective.criteria:
            return objective
    raise ParameterError(t"`exposure` is for a count or an amount, which CART fits by `criterion='poisson'`")


def infer_task(y: Any, n_rows: int) -> Task:
    """Return "classification" if `y` is text, true and false, or a few integers, and otherwise "regression"."""
    series = read_target(y, n_rows)
    if series.has_levels or (
        (series.values == np.floor(series.values)).all() and len(np.unique(series.values)) <= MAX_NUMERIC_CLASSES
    ):
        return "classification"
    return "regression"
