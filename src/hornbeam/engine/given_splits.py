"""Applying a split that did not come from the node's search, and validating it against the constraints."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Column
from hornbeam.engine.nodes import Node
from hornbeam.engine.params import FRACTIONAL, SURROGATES
from hornbeam.engine.records import LEVELS, NUMBER, get_node_samples
from hornbeam.engine.steps import apply_split, attach_surrogates, build_leaf, route_rows
from hornbeam.model.layout import EVERY_CHILD, NODE, ORDERED, ROUTE, SUBSET, TEST, THRESHOLD
from hornbeam.model.multiway_splits import MultiwaySplit
from hornbeam.model.split_parser import SplitExpression
from hornbeam.model.tree import Tree, build_level_routes
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool


class InvalidSplitError(ParameterError):
    """A split violates a constraint."""


class OneSidedSplitError(InvalidSplitError):
    """A split sends all of a node's rows to the same child."""


class AppliedSplit(NamedTuple):
    split: Tree
    children: list[Node]


def _build_split(node: Node, split_spec: SplitExpression) -> Tree:
    """Build the split that `split_spec` describes, with no child assigned to missing values yet."""
    leaf = build_leaf(node)
    columns = node.context.ranked.columns
    kind = columns["kind"][split_spec.feature]
    nodes, tests = np.zeros(3, NODE), np.zeros(1, TEST)
    nodes[:1] = leaf.nodes
    nodes[["first_child", "n_children", "first_test", "n_tests"]][0] = 1, 2, 0, 1
    nodes[["missing_child", "other_child"]][0] = EVERY_CHILD, EVERY_CHILD
    nodes["depth"] = 0, 1, 1
    routes = np.empty(0, ROUTE)
    if kind == LEVELS:
        routes = build_level_routes(~np.isin(np.arange(columns["missing_rank"][split_spec.feature]), split_spec.levels))
    test_kind = SUBSET if kind == LEVELS else THRESHOLD if kind == NUMBER else ORDERED
    tests[["feature", "kind", "threshold", "n_routes"]] = (
        split_spec.feature,
        test_kind,
        math.nan if kind == LEVELS else split_spec.threshold,
        len(routes),
    )
    return Tree(nodes, tests, routes, leaf.class_totals, leaf.n_classes)


def _assign_missing_child(node: Node, split: Tree, split_spec: SplitExpression) -> None:
    missing_strategy = node.context.params.algorithm.missing
    samples = get_node_samples(node.buffer, node.record)
    children = route_rows(split, node.context.ranked.matrix, samples.rows)
    weights = samples.weights if len(samples.weights) else None
    missing_weight, *child_weights = np.bincount(children + 1, weights, 3).astype(float).tolist()
    if missing_strategy == FRACTIONAL:
        if split_spec.has_explicit_missing or split_spec.levels:
            raise InvalidSplitError("ID3 and C4.5 give each level a branch, and send a missing value down all of them")
        is_learned = False
    else:
        is_learned = split_spec.has_explicit_missing or (missing_weight > 0 and missing_strategy != SURROGATES)
        child_weights[split_spec.missing_child] += missing_weight * is_learned
        heavier_child = int(child_weights[1] > child_weights[0])
        split.tests["learned_missing"] = is_learned
        split.nodes["missing_child"][0] = split_spec.missing_child if is_learned else heavier_child
        split.nodes["other_child"][0] = 1 if split_spec.levels else heavier_child
        if split_spec.threshold == math.inf:  # a new level is not missing
            split.nodes["other_child"][0] = 0
    if min(child_weights) == 0:
        raise OneSidedSplitError("all the rows would take the same branch")


def _build_multiway_split(node: Node, split_spec: MultiwaySplit, column: Column) -> Tree:
    """Build the split. What it does not assign takes the heaviest child, and a last group without rows is left out."""
    if node.context.params.algorithm.missing == FRACTIONAL:
        raise InvalidSplitError("ID3 and C4.5 give each level a branch, and cut a number once")
    if node.context.ranked.columns["monotonic"].any():
        raise InvalidSplitError(t"a tree with `monotonic` constraints has only binary splits")
    samples, split = get_node_samples(node.buffer, node.record), split_spec.build_tree(build_leaf(node), column)
    split.nodes["missing_child"][0] = EVERY_CHILD
    children = route_rows(split, node.context.ranked.matrix, samples.rows)
    weights = np.bincount(children + 1, samples.weights if len(samples.weights) else None, len(split))
    if split_spec.groups and not weights[split_spec.value_child_count] and len(split_spec.groups) > 1:
        missing_child = split_spec.missing_child
        if missing_child != len(split_spec.groups) - 1:  # the levels that remain are not at this node
            missing_child = missing_child and min(missing_child, len(split_spec.groups) - 1)
            return _build_multiway_split(
                node, split_spec._replace(groups=split_spec.groups[:-1], missing_child=missing_child), column
            )
    heaviest_child = int(weights[1:].argmax())
    split.nodes["other_child"][0] = heaviest_child
    split.nodes["missing_child"][0] = heaviest_child if split_spec.missing_child is None else split_spec.missing_child
    split.tests["learned_missing"] |= weights[0] > 0
    weights[1 + split.nodes["missing_child"][0]] += weights[0]
    if np.count_nonzero(weights[1:]) < 2:
        raise OneSidedSplitError("all the rows would take the same branch")
    if not weights[1:].all():
        raise InvalidSplitError(f"branch {weights[1:].argmin() + 1} would have no rows")
    return split


def _compute_weight_without_costs(node: Node) -> float:
    factors, totals = node.context.cost_factors, build_leaf(node).class_totals
    return float((totals["weight"] / factors[totals["label"]]).sum() if len(factors) else node.record.weight)


def _validate_split(node: Node, split: Tree, children: list[Node]) -> None:
    params = node.context.params
    sides = [child.record for child in children]
    if (row_count := min(side.count for side in sides)) < params.min_leaf:
        min_rows = math.ceil(params.min_leaf)
        raise InvalidSplitError(
            t"a branch would have {row_count:g} of the {min_rows} rows that `min_samples_leaf` asks for"
        )
    if min(map(_compute_weight_without_costs, children)) < params.min_leaf_weight:
        raise InvalidSplitError(
            t"a branch would have less weight than `min_weight_fraction_leaf` or `min_samples_leaf` allows"
        )
    test, left, right = split.tests[0], sides[0], sides[-1]
    direction = node.context.ranked.columns["monotonic"][test.feature] * (test.threshold < np.inf)
    mean_difference = (right.centre + right.amount / right.weight) - (left.centre + left.amount / left.weight)
    if direction * mean_difference < 0:
        raise InvalidSplitError(t"the prediction would change in the direction opposite to the `monotonic` constraint")


def apply_given_split(
    node: Node, split_spec: SplitExpression, threads: ThreadPool = SINGLE_THREAD_POOL
) -> AppliedSplit:
    """Apply `split_spec` to a copy of `node`. Raise `InvalidSplitError` if it violates a constraint."""
    split = _build_split(node, split_spec)
    _assign_missing_child(node, split, split_spec)
    return _apply_and_validate(node, attach_surrogates(node, split), threads)


def apply_multiway_split(node: Node, split_spec: MultiwaySplit, column: Column, threads: ThreadPool) -> AppliedSplit:
    """Do what `apply_given_split` does, for a split of `column` that has any number of branches, and no surrogates."""
    return _apply_and_validate(node, _build_multiway_split(node, split_spec, column), threads)


def _apply_and_validate(node: Node, split: Tree, threads: ThreadPool) -> AppliedSplit:
    children = apply_split(node.copy(), split, threads)
    for child in children:
        build_leaf(child)
    impurities: Array = np.array([member.record.impurity for member in (node, *children)])
    _validate_split(node, split, children)
    split.tests["gain"][0] = max(impurities[0] - impurities[1:].sum(), 0.0)
    return AppliedSplit(split, children)
