"""A tree's arrays as JSON, and the checks that make them safe to route with.

Links are not stored. They follow from the breadth-first order, so no file can hold a cycle.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from hornbeam.data.schema import Array, Schema, Target
from hornbeam.model.layout import (
    CLASS_TOTAL,
    EACH_LEVEL,
    EDITED,
    EVERY_CHILD,
    INTERVALS,
    NODE,
    ORDERED,
    ROUTE,
    SUBSET,
    TEST,
    THRESHOLD,
)
from hornbeam.model.tree import Tree
from hornbeam.utils import limits

_NODE_FIELDS = (
    *("n_children", "n_tests", "n_totals", "missing_child", "other_child"),
    *("weight", "count", "impurity", "value", "spread"),
)
_TEST_FIELDS = (
    *("feature", "kind", "threshold", "flipped", "learned_missing", "origin"),
    *("gain", "penalty", "n_candidates", "n_routes"),
)


class TreeFields(Struct):
    """Parallel lists by field name."""

    nodes: dict[str, list[Any]]
    tests: dict[str, list[Any]]
    routes: dict[str, list[Any]]
    class_totals: dict[str, list[Any]]


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(f"invalid model file: {message}")


def read_array(
    values: Any,
    key: str,
    shape: tuple[int, ...],
    low: float = -np.inf,
    high: float = np.inf,
    is_integer: bool = False,
    allows_null: bool = False,
) -> Array:
    """Return the list `values`, which the file calls `key`, as an array that has `shape` and lies within the bounds."""
    try:
        array = np.fromiter(values, np.float64, len(values)) if len(shape) == 1 else np.array(values, np.float64)
    except ValueError, TypeError, OverflowError, RecursionError:
        array = np.array(0.0)
    require(array.shape == shape, f"{key!r} must be {' x '.join(map(str, shape))} numbers")
    non_null = array[~np.isnan(array)] if allows_null else array
    require(
        (np.isfinite(non_null) & (non_null >= low) & (non_null <= high)).all(), f"{key!r} holds a number out of range"
    )
    require(not is_integer or (array == np.floor(array)).all(), f"{key!r} must be integers")
    return array.astype(np.int64) if is_integer else array


def to_json_list(array: Array) -> list[Any]:
    """Convert `array` to a list, with integers written as such and null for the values that JSON cannot hold."""
    if array.dtype.kind == "f" and ((array == np.floor(array)) & (np.abs(array) < 2.0**53)).all():
        array = array.astype(np.int64)
    values: list[Any] = np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]
    return values


def serialize_tree(tree: Tree) -> dict[str, Any]:
    return {
        "nodes": {name: to_json_list(tree.nodes[name]) for name in _NODE_FIELDS},
        "tests": {name: to_json_list(tree.tests[name]) for name in _TEST_FIELDS},
        "routes": {name: to_json_list(tree.routes[name]) for name in ("value", "child")},
        "class_totals": {name: to_json_list(tree.class_totals[name]) for name in ("label", "weight", "count")},
    }


def read_tree(fields: TreeFields, schema: Schema, target: Target, directions: tuple[int, ...]) -> Tree:
    nodes = _read_nodes(fields.nodes, target)
    tests = _read_tests(fields.tests, int(nodes["n_tests"].sum()), schema)
    routes = _read_routes(fields.routes, tests)
    owner = np.repeat(np.arange(len(tests)), tests["n_routes"])
    n_levels = np.array([len(column.levels) for column in schema.columns])[tests["feature"]]
    require(n_levels[tests["kind"] == ORDERED].all(), "an ordered test has a column without levels")
    levels = routes["value"][tests["kind"][owner] == SUBSET]
    is_level = (levels >= 0) & (levels < n_levels[owner][tests["kind"][owner] == SUBSET]) & (levels % 1 == 0)
    require(is_level.all(), "a subset has a level that its column lacks")
    n_children = np.where(tests["kind"] == EACH_LEVEL, n_levels, 2)
    np.maximum.at(n_children, owner, routes["child"] + 1)
    test_nodes = np.repeat(nodes, nodes["n_tests"])
    n_children += (test_nodes["missing_child"] == n_children) & (tests["n_routes"] > 0) & (test_nodes["n_tests"] == 1)
    require((test_nodes["n_children"] == n_children).all(), "a test does not fit its node's children")
    is_fractional = test_nodes["missing_child"] == EVERY_CHILD
    require(
        (is_fractional == is_fractional[:1]).all() and (test_nodes["n_tests"][is_fractional] == 1).all(),
        "only part of the tree has fractional instances",
    )
    require(
        (tests["kind"] != np.where(is_fractional, SUBSET, EACH_LEVEL)).all(),
        "a test does not fit its node's treatment of missing values",
    )
    require(
        not is_fractional.any() or (target.n_classes and not tests["flipped"].any()),
        "`missing_child` is -1, which requires a classification target and tests that are not flipped",
    )
    class_totals = _read_class_totals(fields.class_totals, nodes, target)
    is_binary = (tests["kind"] <= SUBSET) & (n_children == 2) & ~is_fractional
    is_binary &= (tests["kind"] != SUBSET) | np.array([c.kind == "category" for c in schema.columns])[tests["feature"]]
    require(not any(directions) or is_binary.all(), "`directions` requires a tree of binary splits")
    return Tree(nodes, tests, routes, class_totals, target.n_classes, directions)


def _read_routes(document: dict[str, Any], tests: Array) -> Array:
    owner = np.repeat(np.arange(len(tests)), tests["n_routes"])
    routes = np.zeros(len(owner), ROUTE)
    routes["value"] = np.nan_to_num(
        read_array(document.get("value"), "value", owner.shape, allows_null=True), nan=-np.inf
    )
    routes["child"] = read_array(document.get("child"), "child", owner.shape, 0, limits.MAX_NODES, is_integer=True)
    is_ascending = routes["value"][1:] > routes["value"][:-1]
    require((is_ascending | (np.diff(owner) > 0)).all(), "a test's routes are out of order")
    index, is_interval = np.arange(len(owner)) - tests["first_route"][owner], tests["kind"][owner] == INTERVALS
    require((routes["child"] == index)[is_interval].all(), "a test's intervals do not lead to its children in order")
    require((np.isinf(routes["value"]) == (is_interval & (index == 0))).all(), "a test's route has no value")
    return routes


def _read_class_totals(document: dict[str, Any], nodes: Array, target: Target) -> Array:
    shape = (int(nodes["n_totals"].sum()),)
    labels = read_array(document.get("label"), "label", shape, 0, target.label_count - 1, is_integer=True)
    totals = np.zeros(shape, CLASS_TOTAL)
    totals["label"] = labels
    totals["weight"] = read_array(document.get("weight"), "weight", shape, 0, 1e250)
    totals["count"] = read_array(document.get("count"), "count", shape, 0, 1e250, allows_null=True)
    owner = np.repeat(np.arange(len(nodes)), nodes["n_totals"])
    require(((np.diff(labels) > 0) | (np.diff(owner) > 0)).all(), "a node's classes are out of order")
    is_sum_consistent = np.allclose(np.bincount(owner, totals["weight"], len(nodes)), nodes["weight"], atol=0)
    require(is_sum_consistent or not target.n_classes, "its class weights do not add up")
    return totals


def _read_nodes(document: dict[str, Any], target: Target) -> Array:
    n = len(document.get("n_children", ()))
    limits.check_count(n, limits.MAX_NODES, "nodes")
    nodes = np.zeros(n, NODE)
    for name, low, high in (
        ("n_children", 0, n),
        ("n_tests", 0, 100),
        ("n_totals", 0, target.label_count),
        ("missing_child", EVERY_CHILD, n),
        ("other_child", EVERY_CHILD, n),
    ):
        nodes[name] = read_array(document.get(name), name, (n,), low, high, is_integer=True)
    for name in ("weight", "count", "impurity"):
        nodes[name] = read_array(document.get(name), name, (n,), 0, 1e250)
    nodes["spread"] = read_array(document.get("spread"), "spread", (n,), 0, 1e250, allows_null=True)
    nodes["value"] = read_array(document.get("value"), "value", (n,), -1e250, 1e250)
    nodes["first_total"] = np.cumsum(nodes["n_totals"]) - nodes["n_totals"]
    n_children, weight = nodes["n_children"].astype(np.int64), nodes["weight"]
    inner, first_child = n_children > 0, 1 + np.cumsum(n_children) - n_children
    require(n_children.sum() == n - 1 and (first_child > np.arange(n))[inner].all(), "its nodes do not form a tree")
    require((inner == (nodes["n_tests"] > 0)).all() and (n_children != 1).all(), "a node's tests and children disagree")
    require(
        ((nodes["missing_child"] == EVERY_CHILD) == (nodes["other_child"] == EVERY_CHILD)).all(),
        "only one of a node's `missing_child` and `other_child` is -1",
    )
    require(
        (nodes["missing_child"] == nodes["other_child"])[nodes["n_tests"] > 1].all(),
        "`missing_child` and `other_child` differ at a node with surrogates",
    )
    require(
        (np.maximum(nodes["missing_child"], nodes["other_child"]) < n_children)[inner].all(),
        "a node's `missing_child` or `other_child` is not below its `n_children`",
    )
    require(
        not nodes["missing_child"][~inner].any() and not nodes["other_child"][~inner].any(),
        "a leaf has a nonzero `missing_child` or `other_child`",
    )
    nodes["first_child"], nodes["first_test"] = (
        first_child * inner,
        (np.cumsum(nodes["n_tests"]) - nodes["n_tests"]) * inner,
    )
    nodes["parent"] = np.append(-1, np.repeat(np.arange(n), n_children))
    stop = 1
    steps = np.zeros(n + 1, np.int32)
    while stop < n:  # a depth ends where the children of the previous depth end
        steps[stop], stop = 1, int(first_child[stop - 1] + n_children[stop - 1])
    nodes["depth"] = np.cumsum(steps[:n])
    child_weights = np.bincount(nodes["parent"][1:], weight[1:], n)
    require(nodes["count"][0] > 0, "its root has no rows")
    require(
        weight[0] > 0
        and (weight[nodes["missing_child"] == EVERY_CHILD] > 0).all()
        and np.allclose(child_weights[inner], weight[inner], rtol=1e-2),
        "its weights do not add up",
    )
    return nodes


def _read_tests(document: dict[str, Any], n: int, schema: Schema) -> Array:
    require(len(document.get("feature", ())) == n, "its nodes and tests differ in number")
    tests = np.zeros(n, TEST)
    max_values = {
        "feature": len(schema.columns) - 1,
        "kind": INTERVALS,
        "flipped": 1,
        "learned_missing": 1,
        "origin": EDITED,
        "n_candidates": 2**31 - 1,
        "n_routes": limits.MAX_LEVELS,
    }
    for name, high in max_values.items():
        tests[name] = read_array(document.get(name), name, (n,), 0, high, is_integer=True)
    tests["gain"] = read_array(document.get("gain"), "gain", (n,), low=0)
    tests["penalty"] = read_array(document.get("penalty"), "penalty", (n,), low=0)
    tests["first_route"] = np.cumsum(tests["n_routes"]) - tests["n_routes"]
    kind, threshold = tests["kind"], read_array(document.get("threshold"), "threshold", (n,), allows_null=True)
    tests["threshold"] = np.where(kind > ORDERED, np.nan, np.where(np.isnan(threshold), np.inf, threshold))
    expected_kinds = np.array(
        [{"category": SUBSET, "ordered": ORDERED}.get(column.kind, THRESHOLD) for column in schema.columns]
    )
    family = np.array([THRESHOLD, ORDERED, SUBSET, SUBSET, THRESHOLD])[kind]
    expected_families = expected_kinds[tests["feature"]]
    is_suitable = (family == expected_families) | ((kind == SUBSET) & (expected_families == ORDERED))
    require(is_suitable.all(), "a test does not suit its column")
    require(
        not any(schema.columns[i].is_redacted for i in np.unique(tests["feature"])), "a test uses a redacted column"
    )
    require(
        ((tests["n_routes"] > (kind == INTERVALS)) == np.isin(kind, (SUBSET, INTERVALS))).all(),
        "a test has too few routes, or has routes that its kind does not use",
    )
    for feature, column in enumerate(schema.columns):
        if column.is_time:
            times = threshold[(tests["feature"] == feature) & ~np.isnan(threshold)]
            require(column.is_in_range(times).all(), "a date or a duration is out of range")
    return tests
