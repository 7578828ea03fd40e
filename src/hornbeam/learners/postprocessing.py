"""Postprocessing of a grown tree, apart from pruning."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from hornbeam.data.float32 import widen_rounding_up
from hornbeam.data.schema import DAY, SECOND, Array, Schema
from hornbeam.engine.params import TRAINING_VALUE, Algorithm
from hornbeam.model.layout import THRESHOLD
from hornbeam.model.tree import Tree

ColumnValueGetter = Callable[[int], Array]  # a column's values in the training table


def collapse_tree(tree: Tree) -> Tree:
    """Remove each subtree of `tree` that makes no fewer training errors than its root would as a leaf."""
    errors = tree.errors
    return tree.cut_at(tree.sum_upwards(errors * tree.is_leaf) >= errors - 1e-3)[0]


def _lower_thresholds(thresholds: Array, values: Array) -> Array:
    """Return each of `thresholds`, lowered to the nearest of `values`."""
    values = np.sort(values)
    lowered = np.minimum(widen_rounding_up(values[np.searchsorted(values, thresholds, side="right") - 1]), thresholds)
    return np.where(np.isfinite(lowered), lowered, thresholds)


def _floor_time_thresholds(thresholds: Array, values: Array, kind: str) -> Array:
    """Round `thresholds` down to the resolution of `values`, so that a threshold between two dates is a date."""
    steps = 60 * SECOND if kind == "time" else DAY, SECOND, 1
    step = next(step for step in steps if not (values[np.isfinite(values)] % step).any())
    floored: Array = np.floor(thresholds / step) * step
    return floored


def adjust_column_thresholds(
    tree: Tree, algorithm: Algorithm, schema: Schema, get_values: ColumnValueGetter, rounded_features: Collection[int]
) -> Tree:
    """Apply the threshold adjustments that need all of a column's values. No training row changes its child."""
    should_lower = algorithm.thresholds == TRAINING_VALUE
    if not should_lower and not any(schema.columns[feature].is_time for feature in tree.used_features):
        return tree
    tests = tree.tests.copy()
    numeric = np.flatnonzero(tests["kind"] == THRESHOLD)
    numeric = numeric[np.argsort(tests["feature"][numeric], kind="stable")]
    features, starts = np.unique(tests["feature"][numeric], return_index=True)
    for feature, group in zip(features.tolist(), np.split(numeric, starts[1:])):
        column = schema.columns[feature]
        if should_lower and feature not in rounded_features:
            tests["threshold"][group] = _lower_thresholds(tests["threshold"][group], get_values(feature))
        elif column.is_time:
            tests["threshold"][group] = _floor_time_thresholds(
                tests["threshold"][group], get_values(feature), column.kind
            )
    return replace(tree, tests=tests)


def remove_cost_factors(tree: Tree, factors: Array) -> Tree:
    """Divide the class weights of `tree` by `factors`. Weight times impurity stays as it was in the search."""
    if (factors == 1).all():
        return tree
    nodes, totals = tree.nodes.copy(), tree.class_totals.copy()
    weights = totals["weight"] / factors[totals["label"]]
    nearest_integers = np.round(weights)
    totals["weight"] = np.where(
        np.abs(weights - nearest_integers) <= 1e-12 * nearest_integers, nearest_integers, weights
    )
    nodes["weight"] = np.bincount(tree.node_of_total, totals["weight"], len(tree))
    nodes["impurity"] *= tree.nodes["weight"] / np.where(nodes["weight"] > 0, nodes["weight"], 1)
    return replace(tree, nodes=nodes, class_totals=totals)
