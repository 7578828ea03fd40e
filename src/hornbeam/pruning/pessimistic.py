"""C4.5's error-based pruning with subtree raising, as implemented in J48.

Raising evaluates the largest child's subtree on all of its parent's rows, so the rows are routed again. They are stored
in one array: a node's cases are contiguous, grouped by child with missing values last. The cases of a child that
receives a fraction of the missing values are copied to the unused end of the array while that child is open.
"""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.matrix import Matrix, get_matrix_value, to_matrix
from hornbeam.data.schema import Array
from hornbeam.engine.criteria import compute_class_impurity, get_x_log_x_table
from hornbeam.model.layout import EVERY_CHILD, NODE, TreeArrays
from hornbeam.model.predictor import NO_CHILD, apply_test, select_child
from hornbeam.model.tree import Tree, write_class_totals
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils.arrays import Float64Array, Int64Array, ReadOnlyFloat64Array
from hornbeam.utils.jit import Record, boolean, create_enum_codes, inline, int64, kernel, record, routine
from hornbeam.utils.threads import ThreadPool

EPSILON = 1e-6  # J48's tolerance for equality

_CASE = record(weight="f8", count="f8", row="i4", label="i2", child="i4")
_SPAN = record(
    start="i8",  # the node's own cases
    stop="i8",
    missing_start="i8",  # the cases of which the node receives a fraction
    missing_stop="i8",
    share="f8",
    free="i8",
    errors="f8",  # estimated, of the pruned subtree
    next_child="i4",  # index of the next child to visit
    is_fractional="?",  # whether the subtree has a fractional instance
)
MAKE_LEAF, KEEP_SUBTREE, RAISE_SUBTREE = create_enum_codes(3)
DECISION = record(
    weight="f8",
    errors="f8",  # in training, as a leaf
    leaf_errors="f8",  # from here on, estimated
    subtree_errors="f8",
    raised_errors="f8",  # infinite if no subtree can be raised
    node="i4",  # in the grown tree
    feature="i4",  # of the node's split, which raising changes; -1 at a leaf
    outcome="i4",
)
_MARGIN = 0.1 + EPSILON  # estimated errors by which a simpler tree may be worse
_CASES_PER_CALL = 5_000_000
_FINISHED = -1


class _Workspace(NamedTuple):
    matrix: Matrix
    cases: Annotated[Array, _CASE]
    spans: Annotated[Array, _SPAN]  # by node
    class_weights: Float64Array  # scratch
    class_counts: Float64Array
    n_totals: Int64Array  # one element: the number of the tree's class totals in use. New ones are appended.
    decision: Annotated[Array, DECISION]  # empty, or one element that the caller reads after each decision
    confidence: float
    z: float


@inline
def _count_errors(class_weights: Array) -> tuple[float, float]:
    """Return the weight and the training errors of a leaf with `class_weights`."""
    weight = max_weight = 0.0
    for class_weight in class_weights:
        weight += class_weight
        max_weight = max(max_weight, class_weight)
    return weight, weight - max_weight


@routine
def _estimate_errors(class_weights: Array, confidence: float, z: float) -> float:
    """Return the upper `confidence` limit of the errors of a leaf with `class_weights`."""
    weight, errors = _count_errors(class_weights)
    if weight < EPSILON or confidence > 0.5:
        return errors
    a = max(errors, 1.0) + 0.5
    if a >= weight:
        extra = max(weight - a + 0.5, 0.0)
    else:
        extra = weight * (a + z * z / 2 + z * math.sqrt(a * (1 - a / weight) + z * z / 4)) / (weight + z * z) - a + 0.5
    if errors < 1:  # interpolate between the exact limit for 0 errors and the normal approximation for 1
        zero_error_limit = weight * (1 - confidence ** (1 / weight))
        extra = zero_error_limit + errors * (extra - zero_error_limit)
    return errors + extra


@inline
def _gather_cases(span: Record, cases: Array) -> None:
    """Make the `cases` of `span` contiguous."""
    if span.missing_stop > span.missing_start:
        write_index = span.free
        for i in range(span.start, span.stop):
            cases[write_index] = cases[i]
            write_index += 1
        for i in range(span.missing_start, span.missing_stop):
            cases[write_index] = cases[i]
            cases[write_index].weight *= span.share
            cases[write_index].count *= span.share
            write_index += 1
        span.start = span.free
        span.stop = span.free = write_index
        span.missing_stop = span.missing_start


@inline
def _has_capacity(span: Record, cases: Array) -> bool:
    return bool(span.free + 2 * (span.stop - span.start + span.missing_stop - span.missing_start) <= len(cases))


@routine
def _sum_by_class(totals: Array, cases: Array, class_weights: Array, class_counts: Array) -> None:
    """Set `class_weights` and `class_counts` to the sums of `totals` and `cases`."""
    for label in range(len(class_weights)):
        class_weights[label] = class_counts[label] = 0.0
    for total in totals:
        class_weights[total.label] = total.weight
    for case in cases:
        class_weights[case.label] += case.weight
        class_counts[case.label] += case.count


@inline
def _get_totals_slice(node: Record) -> slice:
    return slice(node.first_total, node.first_total + node.n_totals)


@routine
def _partition_cases(node_index: int, tree: TreeArrays, workspace: _Workspace) -> None:
    """Gather the cases of `node_index` and group them by child, with those that go to every child last."""
    node = tree.nodes[node_index]
    span = workspace.spans[node_index]
    _gather_cases(span, workspace.cases)
    span.next_child = 0
    if node.n_children == 0:
        return
    cases = workspace.cases[span.start : span.stop]
    scratch_cases = workspace.cases[span.free :]
    children = workspace.spans[node.first_child : node.first_child + node.n_children]
    for child in children:
        child.stop = 0
        child.share = 0.0
    split = tree.tests[node.first_test]
    known_weight = 0.0
    for i in range(len(cases)):
        case = cases[i]
        destination = apply_test(
            split, tree.routes, get_matrix_value(workspace.matrix, int64(case.row), int64(split.feature))
        )
        if destination == NO_CHILD:
            destination = select_child(node, tree.tests, tree.routes, workspace.matrix, int64(case.row))
        scratch_cases[i] = case
        scratch_cases[i].child = destination
        if destination != EVERY_CHILD:
            children[np.uint32(destination)].stop += 1
            children[np.uint32(destination)].share += case.weight
            known_weight += case.weight
    first_shared = span.start
    for child in children:
        child.start = first_shared
        first_shared += child.stop
        child.stop = child.start
        child.free = span.free
    for child in children:
        child.share = child.share / known_weight if known_weight > EPSILON else 1 / len(children)
        child.missing_start = first_shared if child.share > EPSILON else span.stop
        child.missing_stop = span.stop
    span.is_fractional |= first_shared < span.stop
    for case in scratch_cases[: len(cases)]:
        if case.child == EVERY_CHILD:
            workspace.cases[np.uint64(first_shared)] = case
            first_shared += 1
        else:
            child = children[np.uint32(case.child)]
            workspace.cases[np.uint64(child.stop)] = case
            child.stop += 1


@inline
def _estimate_raised_errors(
    subtree_root: int, parent: Record, tree: TreeArrays, workspace: _Workspace, incremental: bool, error_limit: float
) -> float:
    """Estimate the errors of the subtree at `subtree_root` on the cases of `parent`.

    If `incremental`, only the cases from outside the subtree are routed. That fast path returns NaN if it finds a
    fractional instance. The result is -1 if `workspace.cases` is too small. Additional cases never reduce a leaf's
    errors, so the sum stops at `error_limit`.
    """
    span = workspace.spans[subtree_root]
    span.missing_start = span.stop if incremental else parent.stop
    span.missing_stop = parent.stop
    span.stop = span.start if incremental else parent.stop
    span.start = parent.start
    span.share = 1.0
    span.free = parent.free
    errors = span.errors if incremental else 0.0
    node_index = subtree_root
    entering = True
    while True:
        node = tree.nodes[node_index]
        span = workspace.spans[node_index]
        if entering and span.stop == span.start and span.missing_stop == span.missing_start:
            span.next_child = node.n_children
        elif entering:
            if not _has_capacity(span, workspace.cases):
                return -1.0
            _partition_cases(node_index, tree, workspace)
            if incremental and span.is_fractional:
                return np.nan
            if node.n_children == 0:
                leaf_totals = tree.class_totals[_get_totals_slice(node)][: node.n_totals * incremental]
                _sum_by_class(
                    leaf_totals,
                    workspace.cases[span.start : span.stop],
                    workspace.class_weights,
                    workspace.class_counts,
                )
                errors += (
                    _estimate_errors(workspace.class_weights, workspace.confidence, workspace.z)
                    - span.errors * incremental
                )
                if errors >= error_limit:
                    return error_limit
        entering = span.next_child < node.n_children
        if entering:
            node_index = int64(node.first_child + span.next_child)
            span.next_child += 1
        elif node_index == subtree_root:
            return errors
        else:
            node_index = int64(node.parent)


@inline
def _recompute_totals(node: Record, span: Record, tree: TreeArrays, workspace: _Workspace) -> None:
    """Recompute the weight, count and class totals of `node` from the cases in `span`."""
    _sum_by_class(
        tree.class_totals[:0], workspace.cases[span.start : span.stop], workspace.class_weights, workspace.class_counts
    )
    node.weight = node.count = 0.0
    for label in range(len(workspace.class_weights)):
        node.weight += workspace.class_weights[label]
        node.count += workspace.class_counts[label]
    first = workspace.n_totals[0]
    workspace.n_totals[0] = write_class_totals(
        node, workspace.class_weights, workspace.class_counts, tree.class_totals, first
    )


@inline
def _select_outcome(leaf_errors: float, subtree_errors: float, raised_errors: float) -> int:
    if leaf_errors < min(subtree_errors, raised_errors) + _MARGIN:
        return MAKE_LEAF
    return RAISE_SUBTREE if raised_errors < subtree_errors + _MARGIN else KEEP_SUBTREE


@kernel
def _prune_nodes(tree: TreeArrays, workspace: _Workspace, raising: bool, node_index: int) -> tuple[int, bool]:
    """Prune bottom-up from `node_index`. Return the index to resume at, and whether `workspace.cases` is full.

    Each node becomes the one of three alternatives with the fewest estimated errors:

        a leaf        the subtree as it is        its largest child's subtree, raised
          t                   t                                 a
                            /   \\                             /   \\
                           a     b                           c     d
                          / \\
                         c   d
    """
    visited = 0
    while node_index != _FINISHED and visited < _CASES_PER_CALL:
        node = tree.nodes[node_index]
        span = workspace.spans[node_index]
        visited += span.stop - span.start
        if span.next_child < 0:
            span.is_fractional = False
            if raising:
                if workspace.n_totals[0] + len(workspace.class_weights) >= len(tree.class_totals):
                    return node_index, False
                if not _has_capacity(span, workspace.cases):
                    return node_index, True
                _partition_cases(node_index, tree, workspace)
                _recompute_totals(node, span, tree, workspace)
            span.next_child = 0
        if span.next_child < node.n_children:
            child = node.first_child + span.next_child
            tree.nodes[child].parent = node_index
            workspace.spans[child].next_child = -1
            span.next_child += 1
            node_index = int64(child)
            continue
        _sum_by_class(
            tree.class_totals[_get_totals_slice(node)],
            workspace.cases[:0],
            workspace.class_weights,
            workspace.class_counts,
        )
        weight, errors = _count_errors(workspace.class_weights)
        leaf_errors = _estimate_errors(workspace.class_weights, workspace.confidence, workspace.z)
        subtree_errors = 0.0
        largest = int64(node.first_child)
        for child in range(node.first_child, node.first_child + node.n_children):
            subtree_errors += workspace.spans[child].errors
            span.is_fractional |= workspace.spans[child].is_fractional
            if tree.nodes[largest].weight - tree.nodes[child].weight < EPSILON:
                largest = child
        raised_errors = np.inf
        if raising and node.n_children and tree.nodes[largest].n_children:
            raised_errors = np.nan
            while np.isnan(raised_errors):
                incremental = boolean(not span.is_fractional)
                error_limit = np.inf if len(workspace.decision) else subtree_errors + _MARGIN
                raised_errors = _estimate_raised_errors(largest, span, tree, workspace, incremental, error_limit)
                span.is_fractional |= np.isnan(raised_errors) or raised_errors < 0
            if raised_errors < 0:
                return node_index, True
        outcome = _select_outcome(leaf_errors, subtree_errors if node.n_children else np.inf, raised_errors)
        for decision in workspace.decision:
            decision.node, decision.outcome = node_index, outcome
            decision.feature = tree.tests[node.first_test].feature if node.n_children else -1
            decision.weight, decision.errors, decision.leaf_errors = weight, errors, leaf_errors
            decision.subtree_errors, decision.raised_errors = subtree_errors, raised_errors
            visited = _CASES_PER_CALL
        parent = node.parent
        if outcome == RAISE_SUBTREE:
            tree.nodes[node_index] = tree.nodes[largest]
            node.parent = parent
            span.next_child = -1
            continue
        span.errors = subtree_errors
        if outcome == MAKE_LEAF:
            node.n_children = 0
            span.errors = leaf_errors
            span.is_fractional = False
        node_index = int64(parent)
    return node_index, False


def _build_cases(dataset: Dataset | None) -> Array:
    """Return one case per row of `dataset`, followed by spare capacity for twice as many."""
    if dataset is None:
        return np.empty(0, _CASE)
    cases = np.empty(3 * len(dataset), _CASE)
    row_cases = cases[: len(dataset)]
    row_cases["weight"] = dataset.weights
    row_cases["count"] = dataset.counts
    row_cases["row"] = np.arange(len(dataset))
    row_cases["label"] = dataset.y
    return cases


def _double_capacity(records: Array) -> Array:
    return np.concatenate([records.view(np.uint8)] * 2).view(records.dtype)  # NumPy copies records field by field


def prune_pessimistically(
    tree: Tree,
    confidence: float,
    dataset: Dataset | None,
    criterion: int,
    threads: ThreadPool,
    decisions: list[Record] | None = None,
) -> Tree:
    """Prune `tree` by its estimated errors at `confidence`. Subtrees are raised only if `dataset` is given.

    A `DECISION` for each visit to a node is appended to any list of `decisions`.
    """
    cases = _build_cases(dataset)
    spans = np.zeros(len(tree), _SPAN)
    spans[0].stop = spans[0].free = len(cases) // 3
    spans[0].next_child = -1
    confidence_float32 = np.float32(confidence)  # J48 stores it as a float32
    workspace = _Workspace(
        matrix=to_matrix(np.empty((0, 0)) if dataset is None else dataset.cells),
        cases=cases,
        spans=spans,
        class_weights=np.empty(tree.n_classes),
        class_counts=np.empty(tree.n_classes),
        n_totals=np.array([len(tree.class_totals)]),
        decision=np.empty(0 if decisions is None else 1, DECISION),
        confidence=float(confidence_float32),
        z=NormalDist().inv_cdf(min(float(np.float32(1) - confidence_float32), 1 - 1e-9)),
    )
    pruned = replace(tree, nodes=tree.nodes.copy())
    node_index = 0
    while node_index != _FINISHED:
        threads.raise_if_cancelled()
        if workspace.n_totals[0] + tree.n_classes >= len(pruned.class_totals):
            pruned = replace(pruned, class_totals=_double_capacity(pruned.class_totals))
        workspace.decision["node"] = -1
        node_index, is_buffer_full = _prune_nodes(pruned.arrays, workspace, dataset is not None, node_index)
        if decisions is not None:
            decisions.extend(workspace.decision[workspace.decision["node"] >= 0])
        if is_buffer_full:
            workspace = workspace._replace(cases=_double_capacity(workspace.cases))
    pruned, source_indices = pruned.cut_at()
    changed = np.abs(pruned.nodes["weight"] - tree.nodes["weight"][source_indices]) > EPSILON
    return _update_impurities(pruned, changed, criterion)


@kernel
def _compute_impurities(
    nodes: Annotated[Array, NODE],
    class_weights: Float64Array,
    criterion: int,
    table: ReadOnlyFloat64Array,
    impurities: Float64Array,
) -> None:
    for node_index in range(len(nodes)):
        node = nodes[node_index]
        impurities[node_index] = 0.0
        if node.n_totals > 1:
            node_class_weights = class_weights[node.first_total : node.first_total + node.n_totals]
            impurities[node_index] = max(
                compute_class_impurity(criterion, node_class_weights, node.weight, table) / node.weight, 0.0
            )


def _update_impurities(tree: Tree, changed: Array, criterion: int) -> Tree:
    """Recompute the impurities and gains of `tree` in place, since raising changes the rows that reach a node."""
    nodes = tree.nodes
    impurities = np.empty(len(tree))
    _compute_impurities(
        nodes, tree.class_totals["weight"].copy(), criterion, get_x_log_x_table(criterion, 0), impurities
    )
    changed = changed | (np.abs(impurities - nodes["impurity"]) > EPSILON)
    nodes["impurity"][changed] = impurities[changed]
    risk = nodes["impurity"] * nodes["weight"]
    gains = risk - np.bincount(nodes["parent"][1:], risk[1:], len(tree))
    stale = (changed | (np.bincount(nodes["parent"][1:], changed[1:], len(tree)) > 0)) & ~tree.is_leaf
    tree.tests["gain"][nodes["first_test"][stale]] = np.maximum(gains[stale], 0)
    return tree
