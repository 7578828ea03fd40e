"""Writing nodes and their tests into preallocated tree arrays."""

from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.matrix import get_dense_value
from hornbeam.data.schema import Array
from hornbeam.engine.params import FRACTIONAL, SEARCH_PENALTY, SHORTEST_DECIMAL, SUBSETS, GrowthParams
from hornbeam.engine.records import LEVELS, MISSING_RANK, NUMBER, OPEN_NODE, POSITION, RankedColumns
from hornbeam.engine.thresholds import compute_midpoint, find_shortest_decimal
from hornbeam.model.layout import (
    CLASS_TOTAL,
    EACH_LEVEL,
    EVERY_CHILD,
    NODE,
    ORDERED,
    ROUTE,
    SEARCHED,
    SUBSET,
    TEST,
    THRESHOLD,
    TreeArrays,
)
from hornbeam.model.tree import Tree
from hornbeam.utils.jit import Record, inline, int64, record

# How much of each array is used, or needed.
SIZES = record(nodes="i8", tests="i8", routes="i8", class_totals="i8", open_nodes="i8")


class Output(NamedTuple):
    """One thread's part of a tree, and its stack of open nodes."""

    tree: TreeArrays
    open_nodes: Annotated[Array, OPEN_NODE]
    used: Annotated[Array, SIZES]  # one SIZES record


def allocate_output(n_nodes: int, n_tests: int, n_routes: int, n_class_totals: int, n_open_nodes: int) -> Output:
    arrays = TreeArrays(
        np.empty(n_nodes, NODE),
        np.empty(n_tests, TEST),
        np.empty(n_routes, ROUTE),
        np.empty(n_class_totals, CLASS_TOTAL),
    )
    return Output(arrays, np.empty(n_open_nodes, OPEN_NODE), np.zeros(4, SIZES))  # 4: avoids false sharing


def allocate_leaf_output(n_classes: int) -> Output:
    out = allocate_output(1, 0, 0, n_classes + 1, 0)
    out.tree.nodes.view(np.uint8)[:] = 0
    out.tree.nodes["parent"] = -1
    out.used["nodes"] = 1
    return out


def get_output_tree(out: Output, n_classes: int) -> Tree:
    """Return the used part of `out` as a `Tree`, with the nodes in the order written."""
    nodes, tests, routes, class_totals = (array[:size] for array, size in zip(out.tree, out.used.item(0)))
    return Tree(nodes, tests, routes, class_totals, n_classes)


@inline
def write_leaf(node: Record, value: float, spread: float, leaf: Record) -> None:
    leaf.weight = node.weight
    leaf.count = node.count
    leaf.impurity = node.impurity / node.weight if node.weight > 0 else 0.0
    leaf.value = value
    leaf.spread = spread
    leaf.n_children = leaf.n_tests = leaf.first_total = leaf.n_totals = 0


@inline
def _get_key_value(key: int, feature: int, ranked: RankedColumns, rows: Array) -> float:
    column = ranked.columns[feature]
    if column.kind != NUMBER:
        return float(key >> 32)
    if column.missing_rank != MISSING_RANK:
        return float(ranked.bin_values[column.offset + (key >> 32)])
    return get_dense_value(ranked.matrix, int64(rows[key & POSITION]), feature)


@inline
def write_test(
    score: Record, ranked: RankedColumns, params: GrowthParams, rows: Array, subsets: Array, out: Output
) -> None:
    """Append the test that `score` describes to `out`."""
    algorithm = params.algorithm
    feature = int64(score.feature)
    column = ranked.columns[feature]
    used = out.used[0]
    test = out.tree.tests[used.tests]
    used.tests += 1
    test.feature = feature
    test.gain = score.gain
    test.penalty = score.penalty if algorithm.penalty == SEARCH_PENALTY else 0.0
    test.flipped = score.flipped
    test.learned_missing = score.missing_child >= 0
    test.origin = SEARCHED
    test.threshold = np.nan
    test.first_route = used.routes
    test.n_routes = 0
    test.n_candidates = 0
    if column.kind != LEVELS:
        test.kind = THRESHOLD if column.kind == NUMBER else ORDERED
        test.threshold = np.inf
        if score.high >> 32 != column.missing_rank:
            low = _get_key_value(score.low, feature, ranked, rows)
            high = _get_key_value(score.high, feature, ranked, rows)
            is_short = algorithm.thresholds == SHORTEST_DECIMAL and column.kind == NUMBER and not column.is_time
            test.threshold = find_shortest_decimal(low, high) if is_short else compute_midpoint(low, high)
    elif algorithm.level_splits == SUBSETS:
        test.kind = SUBSET
        test.n_routes = score.n_levels
        for entry in range(score.n_levels):
            out.tree.routes[used.routes + entry] = subsets[column.offset + entry]
        used.routes += score.n_levels
    else:
        test.kind = EACH_LEVEL


@inline
def init_inner_node(inner: Record, score: Record, column: Record, params: GrowthParams, used: Record) -> None:
    """Convert the leaf `inner` into an inner node that uses the next test written, and reserve child indices."""
    has_two_children = column.kind != LEVELS or params.algorithm.level_splits == SUBSETS
    inner.first_test = used.tests
    inner.n_tests = 1
    inner.first_child = used.nodes
    inner.n_children = 2 if has_two_children else column.missing_rank
    used.nodes += inner.n_children
    inner.other_child = EVERY_CHILD if params.algorithm.missing == FRACTIONAL else score.heavier_child
    inner.missing_child = score.missing_child if score.missing_child >= 0 else inner.other_child
