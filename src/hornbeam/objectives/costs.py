"""The costs of a classifier's mistakes: reading them, and putting them and their totals into words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam.data.schema import Array, Target
from hornbeam.objectives.base import Metrics
from hornbeam.objectives.class_labels import find_class
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_number, format_percent

_MAX_LISTED_COSTS = 6


def _read_named_costs(costs: Mapping[Any, Any], target: Target) -> list[list[Any]]:
    matrix: list[list[Any]] = (1 - np.eye(target.n_classes)).tolist()
    for pair, cost in costs.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ParameterError(t"each key of `costs` must be a pair (actual class, predicted class), not {pair!r}")
        actual, predicted = (find_class(target, label, "costs") for label in pair)
        matrix[actual][predicted] = cost
    return matrix


def read_costs(costs: Any, target: Target) -> Array | None:
    """Validate `costs`, and return it as a matrix of true class by predicted class. A mistake not named costs 1."""
    if costs is None:
        return None
    if not (size := target.n_classes):
        raise ParameterError(t"`costs` is for classes, and this model predicts a number")
    entries = _read_named_costs(costs, target) if isinstance(costs, Mapping) else costs
    try:
        matrix = np.array(entries, dtype=np.float64)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.shape != (size, size):
        raise ParameterError(
            t"`costs` must be {size} x {size} numbers, with a row for each true class, "
            t"in the order {target.class_names}"
        )
    if not np.isfinite(matrix).all() or (matrix < 0).any() or matrix.diagonal().any() or not matrix.any(axis=1).all():
        raise ParameterError(t"`costs` must be zero on the diagonal and never negative, with some cost in each row")
    return matrix


def compute_break_even(costs: Array, event: int) -> float:
    """Return the probability of `event`, of two classes, at which both decisions cost the same."""
    return float(costs[1 - event, event] / costs.sum())


def describe_costs(costs: Array, target: Target) -> str:
    names, mistakes = target.class_names, np.argwhere(~np.eye(len(costs), dtype=bool))
    if len(names) == 2 and (event := target.event) is not None:
        return (
            f"Accepting a row with {target.event_name} costs {format_number(costs[event, 1 - event])}, and declining "
            f"one with {target.name} = {names[1 - event]} costs {format_number(costs[1 - event, event])}. So it pays "
            f"to decline a row, which is to predict {names[event]}, from a probability of "
            f"{format_percent(compute_break_even(costs, event))}."
        )
    mistakes = mistakes[np.argsort(-costs[*mistakes.T], kind="stable")].tolist()
    parts = [
        f"{format_number(costs[k, j])} to predict {names[j]} for {names[k]}" for k, j in mistakes[:_MAX_LISTED_COSTS]
    ]
    return f"It costs {', '.join(parts)}{', and no more for any other mistake' * (len(parts) < len(mistakes))}."


def compute_cost_losses(costs: Array, target: Target, labels: Array, y: Array) -> dict[str, Array]:
    """Return each row's cost under the decisions `labels` and, of two classes, under each uniform decision.

    A class that training never saw costs as much as the worst mistake for that decision.
    """
    costs, event = np.vstack([costs, costs.max(axis=0)]), target.event
    losses = {"cost": costs[y, labels], "other_decisions": labels != labels[0]}
    if target.n_classes != 2 or event is None:
        return losses
    return losses | {"cost_accepting_all": costs[y, 1 - event], "cost_declining_all": costs[y, event]}


def select_cost_metrics(mean_losses: Metrics, baseline_losses: Metrics) -> Metrics:
    if "cost" not in mean_losses:
        return {}
    uniform_costs = {name: value for name, value in baseline_losses.items() if name.startswith("cost_")}
    return {"expected_cost": mean_losses["cost"], "baseline_expected_cost": baseline_losses["cost"], **uniform_costs}


def describe_uniform_costs(metrics: Metrics) -> list[str]:
    """Return a sentence on the cost of one decision for every row, if `metrics` have costs."""
    if "cost_accepting_all" in metrics:
        accepting, declining = (format_number(metrics[f"cost_{name}_all"]) for name in ("accepting", "declining"))
        return [f"Accepting everyone costs {accepting} per row, and declining everyone {declining}."]
    cost = metrics.get("baseline_expected_cost")
    return [] if cost is None else [f"The best single decision for every row costs {format_number(cost)}."]


def describe_expected_cost(metrics: Metrics, rows: str) -> list[str]:
    """Return a paragraph on the cost on `rows`, if `metrics` have one."""
    return [
        f"On {rows}, the expected cost is {format_number(metrics['expected_cost'])} per row. {sentence}"
        for sentence in describe_uniform_costs(metrics)
    ]
