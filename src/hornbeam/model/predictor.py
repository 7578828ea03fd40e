"""Row routing. Pruning and prediction route with `select_child`; growth gets the same children from ranks."""

from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.matrix import Matrix, get_dense_value, get_matrix_value, to_matrix
from hornbeam.data.schema import Array
from hornbeam.model.layout import EACH_LEVEL, EVERY_CHILD, INTERVALS, ORDERED, SUBSET, THRESHOLD, TreeArrays
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import BoolArray, Float64Array, Int64Array, UInt32Array
from hornbeam.utils.intrinsics import prefetch
from hornbeam.utils.jit import Record, inline, int64, kernel, record, routine
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

NO_CHILD = -1  # a test cannot route the value

# A node as the fast loop sees it. Its successors are for a low value, a high one, a missing one, and each of its first
# `n_levels` levels. A successor is the node itself at a leaf, and wherever `select_child` must decide.
_STEP = record(threshold="f8", feature="u4", first_successor="u4", n_levels="u4", is_inner="u4")
_MISSING_OUTCOME, _FIRST_LEVEL_OUTCOME = 2, 3
_MAX_LISTED_LEVELS = 64

_CURSOR = record(offset="u8", row="u4", node="u4")  # the traversal state of one row
_CURSOR_COUNT = 16
_MAX_PREFETCHED_COLUMNS, _VALUES_PER_CACHE_LINE = 128, 8  # a path reads only a small part of a longer row
_STEPS_BETWEEN_CHECKS = 3
_BATCH_SIZE = 1 << 18
_NO_FEATURES = np.empty(0, bool)


@inline
def apply_test(test: Record, routes: Array, value: float) -> int:
    """Return the index of the child to which `test` routes `value`, or NO_CHILD."""
    if value != value or (value < 0 and ORDERED <= test.kind <= EACH_LEVEL):
        return NO_CHILD
    if test.kind <= ORDERED:
        return int((value > test.threshold) != (test.flipped != 0))
    if test.kind == EACH_LEVEL:
        return int(value)
    bound = value if test.kind == INTERVALS else value + 0.5
    index, width = test.first_route, test.n_routes
    while width > 1:  # a binary search with no branch to mispredict
        half = width >> 1
        index += half * (routes[np.uint32(index + half)].value < bound)
        width -= half
    route = routes[np.uint32(index)]
    return int(route.child) if test.kind == INTERVALS or route.value == value else NO_CHILD


@routine
def select_child(node: Record, tests: Array, routes: Array, matrix: Matrix, row: int) -> int:
    """Return the index of the child that `row` takes at the inner `node`, or EVERY_CHILD."""
    for test in tests[node.first_test : node.first_test + node.n_tests]:
        child = apply_test(test, routes, get_matrix_value(matrix, row, int64(test.feature)))
        if child != NO_CHILD:
            return child
    is_missing = np.isnan(get_matrix_value(matrix, row, int64(tests[node.first_test].feature)))
    return int(node.missing_child if is_missing else node.other_child)


class _Steps(NamedTuple):
    tests: Annotated[Array, _STEP]
    successors: UInt32Array
    has_levels: bool


@kernel
def _plan_steps(tree: TreeArrays, steps: Annotated[Array, _STEP]) -> int:
    """Fill the zeroed `steps`, and return the number of their successors."""
    n_successors = 0
    for node_index in range(len(steps)):
        node, step = tree.nodes[node_index], steps[node_index]
        step.first_successor = n_successors
        step.threshold = np.inf
        if node.n_children:
            test = tree.tests[node.first_test]
            step.is_inner = 1
            step.feature = test.feature
            if test.kind == THRESHOLD:
                step.threshold = test.threshold
            elif test.kind == SUBSET:
                step.n_levels = min(tree.routes[test.first_route + test.n_routes - 1].value + 1, _MAX_LISTED_LEVELS)
            elif test.kind == EACH_LEVEL:
                step.n_levels = node.n_children
        n_successors += _FIRST_LEVEL_OUTCOME + step.n_levels
    return n_successors


@kernel
def _fill_successors(tree: TreeArrays, is_watched: BoolArray, steps: _Steps) -> None:
    for node_index in range(len(steps.tests)):
        node, step = tree.nodes[node_index], steps.tests[node_index]
        successors = steps.successors[step.first_successor :]
        for outcome in range(_FIRST_LEVEL_OUTCOME):
            successors[outcome] = node_index
        if not step.is_inner:
            continue
        test = tree.tests[node.first_test]
        if test.kind == THRESHOLD:
            successors[0], successors[1] = node.first_child, node.first_child + 1
        if (
            node.n_tests == 1
            and node.missing_child != EVERY_CHILD
            and not (len(is_watched) and is_watched[test.feature])
        ):
            successors[_MISSING_OUTCOME] = node.first_child + node.missing_child
        for level in range(step.n_levels):
            child = apply_test(test, tree.routes, float(level))
            successors[_FIRST_LEVEL_OUTCOME + level] = node_index if child == NO_CHILD else node.first_child + child


@inline
def _find_successor(cursor: Record, steps: _Steps, matrix: Matrix) -> int:
    step = steps.tests[cursor.node]
    value = matrix.flat[cursor.offset + np.uint64(step.feature * matrix.column_step)]
    outcome = int64(value > step.threshold) + _MISSING_OUTCOME * int64(value != value)
    if steps.has_levels:
        is_listed = (value >= 0) & (value < step.n_levels)
        outcome += int64(is_listed) * (_FIRST_LEVEL_OUTCOME + int(value if is_listed else 0.0))
    return int(steps.successors[np.uint64(step.first_successor + outcome)])


@kernel
def _route_dense_rows(
    tree: TreeArrays,
    steps: _Steps,
    matrix: Matrix,
    first_row: int,
    cursors: Annotated[Array, _CURSOR],
    ends: Int64Array,
) -> bool:
    """Route several rows at once, so that their memory latencies overlap. A finished row's cursor is reused.

    Return whether `select_child` had to route a missing value.
    """
    n_cursors = next_row = 0
    has_met_missing = False
    n_prefetched = matrix.row_step if matrix.row_step <= _MAX_PREFETCHED_COLUMNS else 0
    while n_cursors or next_row < len(ends):
        while n_cursors < len(cursors) and next_row < len(ends):
            cursor = cursors[np.uint32(n_cursors)]
            cursor.row = next_row
            cursor.node = 0
            cursor.offset = (first_row + next_row) * matrix.row_step
            for column in range(0, n_prefetched, _VALUES_PER_CACHE_LINE):
                prefetch(matrix.flat, int64(cursor.offset) + len(cursors) * matrix.row_step + column)
            n_cursors += 1
            next_row += 1
        for _ in range(_STEPS_BETWEEN_CHECKS):
            for i in range(n_cursors):
                cursors[i].node = _find_successor(cursors[i], steps, matrix)
        n_active = 0
        for i in range(n_cursors):
            cursor = cursors[i]
            node_index = _find_successor(cursor, steps, matrix)
            is_active = int64(steps.tests[np.uint32(node_index)].is_inner)
            if is_active & int64(node_index == cursor.node):
                row, node = first_row + int64(cursor.row), tree.nodes[node_index]
                has_met_missing |= np.isnan(get_dense_value(matrix, row, int64(steps.tests[node_index].feature)))
                child = select_child(node, tree.tests, tree.routes, matrix, row)
                node_index = node_index if child == EVERY_CHILD else node.first_child + child
                is_active = int64(child != EVERY_CHILD)
            ends[cursor.row] = node_index
            kept = cursors[np.uint32(n_active)]
            kept.offset, kept.row, kept.node = cursor.offset, cursor.row, node_index
            n_active += is_active
        n_cursors = n_active
    return has_met_missing


@kernel
def _route_sparse_rows(tree: TreeArrays, matrix: Matrix, first_row: int, ends: Int64Array) -> None:
    """Route one row at a time through `tree`, since each value of a sparse `matrix` needs a search."""
    for row in range(len(ends)):
        node_index = 0
        while tree.nodes[node_index].n_children:
            child = select_child(tree.nodes[node_index], tree.tests, tree.routes, matrix, first_row + row)
            if child == EVERY_CHILD:
                break
            node_index = tree.nodes[node_index].first_child + child
        ends[row] = node_index


class LeafAssignments(NamedTuple):
    """Assignments of rows to leaves. A row's entries are adjacent, and their shares sum to 1."""

    rows: Int64Array
    leaves: Int64Array
    shares: Float64Array


@kernel
def _divide_rows(
    tree: TreeArrays, matrix: Matrix, rows: Int64Array, starts: Int64Array, stack: LeafAssignments, out: LeafAssignments
) -> tuple[int, int]:
    """Route `rows` as fractional instances until `out` is full. Return the counts of finished rows and of entries."""
    n_entries = 0
    for n_done in range(len(rows)):
        previous_count, stack_size = n_entries, 1
        stack.leaves[0], stack.shares[0] = starts[n_done], 1.0
        while stack_size:
            stack_size -= 1
            node_index, share = stack.leaves[stack_size], stack.shares[stack_size]
            node = tree.nodes[node_index]
            if node.n_children == 0:
                if n_entries == len(out.rows):
                    return n_done, previous_count
                out.rows[n_entries], out.leaves[n_entries], out.shares[n_entries] = rows[n_done], node_index, share
                n_entries += 1
                continue
            child = select_child(node, tree.tests, tree.routes, matrix, rows[n_done])
            if child != EVERY_CHILD:
                stack.leaves[stack_size] = node.first_child + child
                stack_size += 1
                continue
            for child_node in range(node.first_child + node.n_children - 1, node.first_child - 1, -1):
                if tree.nodes[child_node].weight > 0:
                    stack.leaves[stack_size] = child_node
                    stack.shares[stack_size] = share * (tree.nodes[child_node].weight / node.weight)
                    stack_size += 1
    return len(rows), n_entries


def allocate_leaf_assignments(size: int) -> LeafAssignments:
    return LeafAssignments(np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size))


def _build_steps(tree: Tree, watched_features: Array) -> _Steps:
    tests = np.zeros(len(tree), _STEP)
    n_successors = _plan_steps(tree.arrays, tests)
    steps = _Steps(tests, np.empty(n_successors, np.uint32), bool(tests["n_levels"].any()))
    _fill_successors(tree.arrays, watched_features, steps)
    return steps


class Predictor:
    """A tree, prepared for routing many rows."""

    def __init__(self, tree: Tree, watched_features: Array = _NO_FEATURES) -> None:
        """`watched_features` marks the columns in which `find_end_nodes` must notice a missing value."""
        self.tree = tree
        self._arrays = tree.arrays
        self._steps = _build_steps(tree, watched_features)
        self.is_fractional = bool((tree.nodes["missing_child"] == EVERY_CHILD).any())

    def find_end_nodes(
        self,
        cells: FeatureMatrix,
        threads: ThreadPool = SINGLE_THREAD_POOL,
        on_missing: Callable[[], None] | None = None,
    ) -> Array:
        """Return the leaf of each row of `cells` or, for a fractional instance, the node at which it is divided.

        `on_missing` is called if a row's path may have met a missing value in a watched column.
        """
        matrix, ends = to_matrix(cells), np.empty(len(cells), np.intp)

        def route_part(part: slice) -> bool:
            if isinstance(cells, SparseFeatureMatrix):
                _route_sparse_rows(self._arrays, matrix, part.start, ends[part])
                return True
            return _route_dense_rows(
                self._arrays, self._steps, matrix, part.start, np.empty(_CURSOR_COUNT, _CURSOR), ends[part]
            )

        parts = [slice(0, len(cells))] if threads.size == 1 else threads.split_range(len(cells), _BATCH_SIZE)
        if any(threads.map(route_part, parts)) and on_missing:
            on_missing()
        return ends

    def iter_fractional_assignments(self, cells: FeatureMatrix, ends: Array) -> Iterator[LeafAssignments]:
        """Yield the leaf assignments of the rows whose `ends` are inner nodes, in batches of bounded size."""
        rows = np.flatnonzero(~self.tree.is_leaf[ends]) if self.is_fractional else ends[:0]
        starts = ends[rows]
        while len(rows):
            out = allocate_leaf_assignments(max(_BATCH_SIZE // max(self.tree.n_classes, 1), len(self.tree)))
            n_done, n_entries = _divide_rows(
                self._arrays, to_matrix(cells), rows, starts, allocate_leaf_assignments(len(self.tree)), out
            )
            yield LeafAssignments(*(array[:n_entries] for array in out))
            rows, starts = rows[n_done:], starts[n_done:]

    def iter_leaf_assignments(self, cells: FeatureMatrix) -> Iterator[LeafAssignments]:
        """Yield the leaf assignments of all the rows of `cells`, in batches."""
        ends = self.find_end_nodes(cells)
        undivided = np.flatnonzero(self.tree.is_leaf[ends])
        yield LeafAssignments(undivided, ends[undivided], np.ones(len(undivided)))
        yield from self.iter_fractional_assignments(cells, ends)
