"""Best-first growth of a small tree from gradients, for boosting. A node has only row indices and a histogram.

The rows are divided into *blocks*, one for each thread. A split is two jobs, whose tasks the threads share:

    SPLIT    task i partitions the node's rows in block i, and fills a histogram of the smaller child's
    SEARCH   task 0 adds those histograms up and searches the smaller child; task 1 subtracts them for the larger

*Passive* rows are held out or not sampled. They are partitioned too, so that their predictions can be updated.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.growth import find_best_score, write_split
from hornbeam.engine.histograms import WEIGHTED_BIN_WIDTH, fill_gradient_histogram
from hornbeam.engine.nodes import EMPTY_BUFFER, GrowthContext, build_root_state
from hornbeam.engine.output import Output, allocate_output, write_leaf
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.partitioner import partition_rows
from hornbeam.engine.records import ANY, LEVELS, RankedColumns, SampleBuffer, Stats, copy_into
from hornbeam.engine.scratch import Scratch, allocate_scratch
from hornbeam.engine.selection import derive_seed
from hornbeam.engine.summary import load_gradient_sums, may_split
from hornbeam.model.predictor import NO_CHILD, apply_test
from hornbeam.model.tree import Tree
from hornbeam.objectives.gradients import IDENTITY, BoostedRows, fill_gradients
from hornbeam.utils import limits, task_slots
from hornbeam.utils.arrays import (
    ArrayType,
    Float64Array,
    Float64Array2D,
    Float64Array3D,
    Int64Array,
    UInt8Array,
    UInt8Array2D,
    UInt32Array,
)
from hornbeam.utils.jit import Record, create_enum_codes, inline, int64, kernel, record, routine
from hornbeam.utils.threads import ThreadPool

_START, _SPLIT, _SEARCH, _UPDATE = create_enum_codes(4)  # kinds of job
_GROW, _ASSIST = create_enum_codes(6)[4:]  # commands, beside `_UPDATE`

_MIN_CELLS_PER_BLOCK = 30_000

_JOB = record(
    seed="u8",
    kind="i8",
    score_index="i8",
    n_nodes="i8",
    parent="i8",
    smaller="i8",
    larger="i8",  # -1 at the root
    needs_search="?",
)

# The indices in `_Workspace.rows` that one node has in one block.
_SPAN = record(start="i8", stop="i8", passive_start="i8", passive_stop="i8")


class BinnedRows(NamedTuple):
    """The bin codes in both orders. With more than 256 bins in a column, they are uint16."""

    by_row: UInt8Array2D  # for histograms
    by_column: UInt8Array2D  # for partitions


class RowSizes(NamedTuple):
    """By row, as multiples of the grid step. An array is empty for all ones."""

    counts: Float64Array  # 0 for a row that is held out
    sample_weights: Float64Array  # without class weights; they only describe the nodes
    subsample: float


class _Workspace(NamedTuple):
    job: Annotated[Array, _JOB]  # one record
    slots: Int64Array
    block_starts: Int64Array
    spans: Annotated[Array, ArrayType(_SPAN, 2)]  # by block and node
    rows: UInt32Array
    temp: UInt32Array
    gradients: Float64Array2D
    histograms: Float64Array2D  # one for each leaf, and then one for each block
    gains: Float64Array  # by node: of its best split, while it is a leaf
    code_children: UInt8Array  # of the split that is being made
    updates: Float64Array  # by node: what a leaf adds to a prediction, or multiplies it by
    leaf_sizes: Float64Array3D  # by block, then the count and the sample weight, then node
    max_levels: int


class _TreeState(NamedTuple):
    """All that a task needs. `scratch` and `out.used` belong to one thread, and the threads share the rest."""

    ranked: RankedColumns
    params: GrowthParams
    codes: BinnedRows
    boosted: BoostedRows
    sizes: RowSizes
    work: _Workspace
    buffer: SampleBuffer
    scratch: Scratch
    out: Output


@inline
def is_row_sampled(seed: np.uint64, row: int, subsample: float) -> bool:
    """Return whether the tree of `seed` trains on `row`. The streams differ from those of its nodes."""
    return bool(subsample == 1 or np.int64(derive_seed(~seed, row) >> np.uint64(11)) < subsample * 2.0**53)


@inline
def _start_block(block: int, boosted: BoostedRows, sizes: RowSizes, work: _Workspace) -> None:
    job, start, stop = work.job[0], work.block_starts[block], work.block_starts[block + 1]
    fill_gradients(boosted, job.score_index, start, work.gradients[start:stop])
    rows, passive_rows = work.rows[start:stop], work.temp[start:stop]
    n_active = 0
    for i in range(stop - start):
        rows[np.uint32(n_active)] = passive_rows[np.uint32(i - n_active)] = start + i
        is_trained = len(sizes.counts) == 0 or sizes.counts[np.uint32(start + i)] > 0
        n_active += is_trained & is_row_sampled(job.seed, start + i, sizes.subsample)
    copy_into(rows[n_active:], passive_rows)
    span = work.spans[block, 0]
    span.start, span.passive_stop = start, stop
    span.stop = span.passive_start = start + n_active


@inline
def _split_block(block: int, column_codes: Array, work: _Workspace) -> None:
    job, spans, temp = work.job[0], work.spans[block], work.temp[work.block_starts[block] :]
    span, left, right = spans[job.parent], spans[job.n_nodes - 2], spans[job.n_nodes - 1]
    rows, passive_rows = work.rows[span.start : span.stop], work.rows[span.passive_start : span.passive_stop]
    spans[job.n_nodes - 2] = spans[job.n_nodes - 1] = span
    left.stop = right.start = span.start + partition_rows(rows, column_codes, work.code_children, temp)
    n_passive = partition_rows(passive_rows, column_codes, work.code_children, temp)
    left.passive_stop = right.passive_start = span.passive_start + n_passive


@inline
def _get_block_histogram_index(block: int, work: _Workspace) -> int:
    """A single block fills the new leaf's own histogram."""
    n_blocks = len(work.spans)
    return len(work.histograms) - n_blocks + block if n_blocks > 1 else int(work.job[0].n_nodes // 2)


@inline
def _load_node(node: Record, sums: tuple[float, float, float, float], params: GrowthParams, out: Output) -> None:
    amount, weight, squares, count = sums
    value = load_gradient_sums(node, Stats(amount, weight, count), squares, params.ridge)
    write_leaf(node, value, np.nan, out.tree.nodes[node.index])


@inline
def _sum_bins(bins: Array, code_children: Array, child: int) -> tuple[float, float, float, float]:
    """Return the sums of the `bins` that go to `child`, or of all if it is -1."""
    amount = weight = squares = count = 0.0
    for code in range(len(bins) // WEIGHTED_BIN_WIDTH):
        share, sums = 1.0 * (child < 0 or code_children[code] == child), bins[code * WEIGHTED_BIN_WIDTH :]
        amount += share * sums[0]
        weight += share * sums[1]
        squares += share * sums[2]
        count += share * sums[3]
    return amount, weight, squares, count


@inline
def _get_bin_slice(column: Record) -> slice:
    return slice(column.first_bin * WEIGHTED_BIN_WIDTH, (column.first_bin + column.n_bins) * WEIGHTED_BIN_WIDTH)


@inline
def _search_child(is_larger: bool, state: _TreeState) -> None:
    """Complete a new leaf's histogram, and write its best split to the test and the routes that its index reserves."""
    ranked, params, _, _, _, work, buffer, scratch, out = state
    node = out.open_nodes[work.job[0].larger if is_larger else work.job[0].smaller]
    if node.depth and not may_split(node, params, work.gains[:0]):
        return
    histogram = work.histograms[node.histogram_start]
    for block in range(len(work.spans) if is_larger or len(work.spans) > 1 else 0):
        part = work.histograms[_get_block_histogram_index(block, work)]
        kept, sign = 1.0 * (is_larger or block > 0), -1.0 if is_larger else 1.0
        for i in range(len(histogram)):
            histogram[i] = kept * histogram[i] + sign * part[i]
    if not node.depth:
        _load_node(node, _sum_bins(histogram[_get_bin_slice(ranked.columns[0])], work.code_children, -1), params, out)
        if not may_split(node, params, work.gains[:0]):
            return
    best_index = find_best_score(node, histogram, ranked, params, buffer, scratch)
    if best_index >= 0:
        out.used[0].tests, out.used[0].routes = node.index, node.index * work.max_levels
        write_split(scratch.scores[best_index], node, ranked, params, work.rows, scratch.search.subsets, out)
        out.tree.nodes[node.index].n_children = 0
        work.gains[node.index] = scratch.scores[best_index].gain


@inline
def _update_block(block: int, boosted: BoostedRows, sizes: RowSizes, work: _Workspace, nodes: Array) -> None:
    predictions = boosted.predictions[work.job[0].score_index]
    for index in range(work.job[0].n_nodes):
        span, update, count, weight = work.spans[block, index], work.updates[index], 0.0, 0.0
        factor, term = (1.0, update) if boosted.link == IDENTITY else (update, 0.0)
        for part in range(0 if nodes[index].n_children else 2):
            for row in work.rows[span.passive_start : span.passive_stop] if part else work.rows[span.start : span.stop]:
                predictions[row] = predictions[row] * factor + term
                count += sizes.counts[row] if len(sizes.counts) else 1.0
                weight += sizes.sample_weights[row] if len(sizes.sample_weights) else 1.0
        work.leaf_sizes[block, 0, index], work.leaf_sizes[block, 1, index] = count, weight


@routine
def _run_task(index: int, state: _TreeState) -> None:
    work, job = state.work, state.work.job[0]
    if job.kind == _SEARCH:
        _search_child(index == 1, state)
    elif job.kind == _UPDATE:
        _update_block(index, state.boosted, state.sizes, work, state.out.tree.nodes)
    else:
        if job.kind == _START:
            _start_block(index, state.boosted, state.sizes, work)
        else:
            _split_block(index, state.codes.by_column[state.out.tree.tests[job.parent].feature], work)
        if job.needs_search:
            span, histogram = work.spans[index, job.smaller], work.histograms[_get_block_histogram_index(index, work)]
            rows, first_bins = work.rows[span.start : span.stop], state.ranked.first_bins
            fill_gradient_histogram(state.codes.by_row, first_bins, rows, work.gradients, state.sizes.counts, histogram)
    task_slots.finish_task(work.slots, index)


@inline
def _plan_root(state: _TreeState) -> None:
    job, root = state.work.job[0], state.out.open_nodes[0]
    job.kind, job.n_nodes, job.smaller, job.larger, job.needs_search = _START, 1, 0, -1, True
    root.seed = job.seed
    state.work.gains[0] = -np.inf


@inline
def _plan_split(state: _TreeState) -> bool:
    """Give the leaf of greatest gain its children, and make partitioning it the job. Return False if there is none."""
    ranked, params, _, _, _, work, _, _, out = state
    job, index = work.job[0], 0
    for other in range(job.n_nodes):
        index = other if work.gains[other] > work.gains[index] else index
    if work.gains[index] == -np.inf or job.n_nodes == len(work.gains):
        return False
    parent, inner, test = out.open_nodes[index], out.tree.nodes[index], out.tree.tests[index]
    column, first = ranked.columns[test.feature], job.n_nodes
    for code in range(column.missing_rank):
        child = apply_test(test, out.tree.routes, float(code))
        work.code_children[code] = inner.other_child if child == NO_CHILD else child
    work.code_children[column.missing_rank] = inner.missing_child
    inner.n_children, inner.first_child = 2, first
    bins = work.histograms[parent.histogram_start][_get_bin_slice(column)]
    job.needs_search = False
    for child in range(2):
        out.open_nodes[first + child] = parent
        node = out.open_nodes[first + child]
        node.index, node.depth, node.seed = first + child, parent.depth + 1, derive_seed(parent.seed, child)
        _load_node(node, _sum_bins(bins, work.code_children, child), params, out)
        job.needs_search |= may_split(node, params, work.gains[:0]) and first + 2 < len(work.gains)
        work.gains[index] = work.gains[first + child] = -np.inf
    job.smaller = first + (out.open_nodes[first + 1].count < out.open_nodes[first].count)
    job.kind, job.parent, job.n_nodes, job.larger = _SPLIT, index, first + 2, 2 * first + 1 - job.smaller
    out.open_nodes[job.smaller].histogram_start = job.n_nodes // 2
    return True


@kernel
def _run_command(command: int, thread_index: int, state: _TreeState) -> None:
    """Grow a tree, update the predictions by it, or assist the thread that does."""
    job, slots = state.work.job[0], state.work.slots
    if command == _ASSIST:
        while task_slots.poll_for_task(slots, thread_index):
            _run_task(thread_index, state)
        return
    if command == _GROW:
        _plan_root(state)
    else:
        job.kind = _UPDATE
    while True:
        n_tasks = 1 + (job.larger >= 0) if job.kind == _SEARCH else len(state.work.spans)
        for index in range(n_tasks):
            task_slots.offer_task(slots, index)
        for index in range(n_tasks):
            if task_slots.claim_task(slots, index):
                _run_task(int64(index), state)
        for index in range(n_tasks):
            task_slots.wait_for_task(slots, index)
        if job.kind <= _SPLIT and job.needs_search:
            job.kind = _SEARCH
        elif job.kind == _UPDATE or not _plan_split(state):
            return


def _allocate_histograms(count: int, bin_count: int) -> Array:
    """Return zeroed histograms that start on a cache line, so that no bin lies across two."""
    limits.check_count(count * bin_count, limits.MAX_BOOSTING_BINS, "leaves times bins (lower max_bins or the leaves)")
    buffer = np.zeros(count * bin_count * WEIGHTED_BIN_WIDTH + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + len(buffer) - 8].reshape(count, -1)


class LeafWiseBuilder:
    """Grows one tree after another on the same rows, in the buffers that it keeps."""

    def __init__(
        self,
        context: GrowthContext,
        max_leaves: int,
        codes: BinnedRows,
        boosted: BoostedRows,
        sizes: RowSizes,
        threads: ThreadPool,
    ) -> None:
        ranked, row_count, node_count = context.ranked, len(boosted.y), 2 * max_leaves - 1
        blocks = threads.limit_size(codes.by_row.size // _MIN_CELLS_PER_BLOCK).split_range(row_count)
        self._threads = threads.limit_size(max(len(blocks), 2))
        max_levels = int(ranked.columns["missing_rank"].max(initial=0, where=ranked.columns["kind"] == LEVELS))
        self._work = _Workspace(
            job=np.zeros(1, _JOB),
            slots=task_slots.allocate_slots(len(blocks) + 1),
            block_starts=np.array([0, *(block.stop for block in blocks)]),
            spans=np.zeros((len(blocks), node_count), _SPAN),
            rows=np.empty(row_count, np.uint32),
            temp=np.empty(row_count, np.uint32),
            gradients=np.empty((row_count, 2)),
            histograms=_allocate_histograms(max_leaves + len(blocks), int(ranked.first_bins[-1])),
            gains=np.empty(node_count),
            code_children=np.empty(ranked.columns["n_bins"].max(), np.uint8),
            updates=np.ones(node_count),
            leaf_sizes=np.zeros((len(blocks), 2, node_count)),
            max_levels=max_levels,
        )
        out = allocate_output(node_count, node_count, node_count * max_levels, 0, node_count)
        out.open_nodes[:1] = build_root_state(ranked, ANY)
        out.open_nodes["n_binned"][0] = len(ranked.columns)
        self._tree = Tree(*out.tree, 0)
        self._states = [
            _TreeState(
                *(ranked, context.params, codes, boosted, sizes, self._work, EMPTY_BUFFER),
                allocate_scratch(ranked, context.params, 0, context.x_log_x),
                out._replace(used=out.used.copy()),
            )
            for _ in range(self._threads.size)
        ]

    def run_assisted(self, function: Callable[[], None]) -> None:
        """Call `function`, while the other threads assist with the trees that it grows."""
        task_slots.run_with_assistants(
            function, lambda index: _run_command(_ASSIST, index, self._states[index]), self._threads
        )

    def grow(self, score_index: int, seed: np.uint64) -> Tree:
        """Return a tree for the score at `score_index`. A node's value is its Newton step, and its weight a Hessian."""
        job = self._work.job[0]
        job["score_index"], job["seed"] = score_index, seed
        _run_command(_GROW, 0, self._states[0])
        tree, self._origin = self._tree.cut_at()
        return tree

    def update_predictions(self, updates: Array) -> Array:
        """Apply `updates`, by node of the last tree. Return its leaves' row counts and sample weights, in two rows."""
        self._work.updates[self._origin] = updates
        _run_command(_UPDATE, 0, self._states[0])
        sizes: Array = self._work.leaf_sizes.sum(axis=0).take(self._origin, axis=1)
        return sizes
