"""The steps of growth, for Python to call: describe a node, find its candidate splits, score a split and apply it.

A *split* is a tree of one inner node, whose children are empty leaves. A step distributes the columns over `threads`.
Every sum is still added in the same order, so the number of threads cannot change a result.
"""

from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.matrix import Matrix
from hornbeam.data.schema import Array
from hornbeam.engine import growth, partitioner
from hornbeam.engine.histograms import count_binned_slots, fill_histogram, get_bin_layout, needs_own_histogram
from hornbeam.engine.nodes import Node, Summary
from hornbeam.engine.output import Output, allocate_leaf_output, allocate_output, get_output_tree
from hornbeam.engine.params import FRACTIONAL, SURROGATES, GrowthParams
from hornbeam.engine.records import COLUMN, LEVELS, OPEN_NODE, SCORE, RankedColumns, SampleBuffer, get_node_samples
from hornbeam.engine.scratch import GROUP, NODE_WEIGHTS, PartitionBuffers, Scratch
from hornbeam.engine.selection import select_best_score, shuffle_features
from hornbeam.engine.splitter import score_columns
from hornbeam.engine.summary import may_split
from hornbeam.engine.surrogates import MAX_SURROGATES, add_surrogates
from hornbeam.model.layout import ROUTE, TreeArrays
from hornbeam.model.predictor import NO_CHILD, select_child
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import Float64Array, Int32Array, Int64Array2D, UInt32Array
from hornbeam.utils.intrinsics import prefetch
from hornbeam.utils.jit import int64, kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

_PREFETCH_DISTANCE = 32
_JOBS_PER_THREAD = 3


class Candidates(NamedTuple):
    """The best split of each column that has a valid one."""

    scores: Array  # SCORE records
    subsets: Array
    winner: int  # the index of the score that the algorithm selects, or -1


@kernel
def _summarize_node(
    state: Annotated[Array, OPEN_NODE], params: GrowthParams, buffer: SampleBuffer, scratch: Scratch, out: Output
) -> None:
    growth.summarize_node(state[0], params, buffer, scratch, out)


def get_node_summary(node: Node) -> Summary:
    if node.summary is None:
        params = node.context.params
        out = allocate_leaf_output(params.n_classes)
        node.state["index"] = 0
        amounts = np.empty(len(node.rows))
        with node.context.scratch() as scratch:
            _summarize_node(node.state, params, node.buffer, scratch._replace(amounts=amounts), out)
            class_weights = scratch.search.by_class[NODE_WEIGHTS].copy()
        node.summary = Summary(get_output_tree(out, params.n_classes), class_weights, amounts)
    return node.summary


def build_leaf(node: Node) -> Tree:
    """Return `node` as a single-leaf tree."""
    return get_node_summary(node).leaf


@kernel
def _may_split(state: Annotated[Array, OPEN_NODE], params: GrowthParams, class_weights: Float64Array) -> bool:
    return may_split(state[0], params, class_weights)


def can_split(node: Node) -> bool:
    """Return whether `node` is impure and within the limits on depth and size."""
    return _may_split(node.state, node.context.params, get_node_summary(node).class_weights)


@kernel
def _plan_histogram(state: Annotated[Array, OPEN_NODE], ranked: RankedColumns, params: GrowthParams) -> int:
    """Return the size of the histogram that the node in `state` must compute, or 0."""
    node = state[0]
    node.n_binned = count_binned_slots(ranked.min_samples, node.stop - node.start, int64(node.n_binned))
    if node.n_binned and needs_own_histogram(params, node):
        return growth.compute_histogram_size(int64(node.n_binned), node, ranked, params)
    return 0


@kernel
def _fill_histogram(
    state: Annotated[Array, OPEN_NODE],
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    slots: tuple[int, int],
    sums: Float64Array,
) -> None:
    fill_histogram(ranked, slots, get_node_samples(buffer, state[0]), get_bin_layout(params, state[0]), sums)


def _compute_histogram(node: Node, n_slots: int, size: int, threads: ThreadPool) -> None:
    ranked, params = node.context.ranked, node.context.params
    node.histogram = np.empty(size)

    def fill_part(part: slice) -> None:
        _fill_histogram(node.state, ranked, params, node.buffer, (part.start, part.stop), node.histogram)

    threads.map(fill_part, threads.limit_by_work_size(len(node.rows) * n_slots // 4).split_range(n_slots))


@kernel
def _score_columns(
    features: Int32Array,
    state: Annotated[Array, OPEN_NODE],
    histogram: Float64Array,
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    scratch: Scratch,
) -> int:
    return score_columns(features, state[0], histogram, ranked, params, buffer, scratch, scratch.scores)


@kernel
def _select_best_score(
    scores: Annotated[Array, SCORE],
    columns: Annotated[Array, COLUMN],
    state: Annotated[Array, OPEN_NODE],
    params: GrowthParams,
) -> int:
    return select_best_score(scores, columns, state[0], params)


def find_candidates(node: Node, features: Array | None = None, threads: ThreadPool = SINGLE_THREAD_POOL) -> Candidates:
    """Search `features` (ascending), or all columns if None. Only the minimum leaf size limits the splits."""
    return _search_columns(node, node.context.params._replace(reports_every_column=True), features, threads)


def _search_columns(node: Node, params: GrowthParams, features: Array | None, threads: ThreadPool) -> Candidates:
    summary = get_node_summary(node)
    context = node.context
    ranked = context.ranked
    if size := _plan_histogram(node.state, ranked, params):
        _compute_histogram(node, int(node.record.n_binned), size, threads)
    feature_indices = np.arange(len(ranked.columns), dtype=np.int32) if features is None else features.astype(np.int32)
    subsets = np.empty(len(ranked.bin_values), ROUTE)

    def search_part(part: slice) -> Array:
        with context.scratch() as scratch:
            scratch.search.by_class[NODE_WEIGHTS] = summary.class_weights
            job_scratch = scratch._replace(amounts=summary.amounts, search=scratch.search._replace(subsets=subsets))
            n_scores = _score_columns(
                feature_indices[part], node.state, node.histogram, ranked, params, node.buffer, job_scratch
            )
            return scratch.scores[:n_scores].view(np.uint8).copy()  # NumPy would copy records field by field

    threads = threads.limit_by_work_size(node.n_cells)
    n_per_job = None if threads.size == 1 else max(len(feature_indices) // (_JOBS_PER_THREAD * threads.size), 1)
    scores = np.concatenate(threads.map(search_part, threads.split_range(len(feature_indices), n_per_job))).view(SCORE)
    record = node.record
    may_have_ended_early = (scores["penalized_gain"] >= record.impurity - record.tolerance).any()  # at a perfect split
    if features is None and not may_have_ended_early:
        node.state["first_sorted"] = max(record.n_binned, ranked.n_unsorted)
    return Candidates(scores, subsets, _select_best_score(scores, ranked.columns, node.state, params))


@kernel
def _write_split(
    score: Annotated[Array, SCORE],
    state: Annotated[Array, OPEN_NODE],
    ranked: RankedColumns,
    params: GrowthParams,
    rows: UInt32Array,
    subsets: Annotated[Array, ROUTE],
    out: Output,
) -> None:
    growth.write_split(score[0], state[0], ranked, params, rows, subsets, out)


def _allocate_split_output(node: Node, split: Tree) -> Output:
    """Return an output that holds `split` (or a leaf), with capacity for one split and its surrogates."""
    columns = node.context.ranked.columns
    n_levels = int(columns["missing_rank"].max(initial=2, where=columns["kind"] == LEVELS))
    n_tests = 1 + MAX_SURROGATES
    out = allocate_output(1 + n_levels, n_tests, n_tests * n_levels, len(split.class_totals), 0)
    out.tree.nodes.view(np.uint8)[:] = 0
    for name, array, source in zip(TreeArrays._fields, out.tree, split.arrays):
        array[: len(source)] = source
        out.used[name] = len(source)
    return out


def build_split(node: Node, candidates: Candidates, index: int) -> Tree:
    """Build the split at `index` in `candidates`, without surrogates."""
    ranked, params = node.context.ranked, node.context.params
    out = _allocate_split_output(node, build_leaf(node))
    _write_split(candidates.scores[index:], node.state, ranked, params, node.rows, candidates.subsets, out)
    out.tree.nodes["depth"][1:] = 1
    return get_output_tree(out, params.n_classes)


@kernel
def _find_children(split: TreeArrays, matrix: Matrix, rows: UInt32Array, children: Int32Array) -> None:
    column_start = split.tests[0].feature * matrix.column_step
    for i in range(len(rows)):
        prefetch(matrix.flat, rows[min(i + _PREFETCH_DISTANCE, len(rows) - 1)] * matrix.row_step + column_start)
        children[i] = select_child(split.nodes[0], split.tests, split.routes, matrix, int64(rows[i]))


def route_rows(split: Tree, matrix: Matrix, rows: Array) -> Array:
    """Return the child index of each of `rows` under `split`, or EVERY_CHILD."""
    children = np.empty(len(rows), np.int32)
    _find_children(split.arrays, matrix, rows.astype(np.uint32, copy=False), children)
    return children


@kernel
def _route_by_ranks(
    split: TreeArrays,
    score: Annotated[Array, SCORE],
    state: Annotated[Array, OPEN_NODE],
    ranked: RankedColumns,
    buffer: SampleBuffer,
    buffers: PartitionBuffers,
) -> None:
    partitioner.route_by_split(split.tests[0], score[0], state[0], ranked, buffer, split.routes, buffers)


def _route_node_rows(node: Node, split: Tree, buffers: PartitionBuffers, threads: ThreadPool) -> None:
    if node.found_split and node.found_split[0] is split:
        _route_by_ranks(split.arrays, node.found_split[1], node.state, node.context.ranked, node.buffer, buffers)
        return
    rows, matrix, children = node.rows, node.context.ranked.matrix, buffers.children
    parts = threads.limit_by_work_size(4 * len(rows)).split_range(len(rows))
    threads.map(lambda part: _find_children(split.arrays, matrix, rows[part], children[part]), parts)


@kernel
def _add_surrogates(
    state: Annotated[Array, OPEN_NODE],
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    class_factors: Float64Array,
    scratch: Scratch,
    out: Output,
) -> None:
    add_surrogates(state[0], ranked, params, buffer, class_factors, scratch, out)


def attach_surrogates(node: Node, split: Tree) -> Tree:
    """Return `split` with surrogates, if the algorithm uses them and `split` has no learned missing child."""
    context = node.context
    if context.params.algorithm.missing != SURROGATES or split.tests[0].learned_missing:
        return split
    out = _allocate_split_output(node, split)
    out.tree.nodes["missing_child"][0] = out.tree.nodes["other_child"][0] = NO_CHILD
    with context.scratch() as scratch:
        _route_node_rows(node, get_output_tree(out, split.n_classes), scratch.partition, SINGLE_THREAD_POOL)
        _add_surrogates(node.state, context.ranked, context.params, node.buffer, context.class_factors, scratch, out)
    return get_output_tree(out, split.n_classes)


@kernel
def _shuffle_features(features: Int32Array, state: Annotated[Array, OPEN_NODE]) -> None:
    shuffle_features(features, state[0].seed)


def _find_sampled_candidates(node: Node, threads: ThreadPool) -> Candidates:
    """Search `max_features` random columns of `node`, sampling more only while none can split."""
    features = np.empty(len(node.context.ranked.columns), np.int32)
    _shuffle_features(features, node.state)
    n_sampled = 0
    while True:
        n_sampled += node.context.params.max_features
        candidates = _search_columns(node, node.context.params, np.sort(features[:n_sampled]), threads)
        if candidates.winner >= 0 or n_sampled >= len(features):
            return candidates


def find_best_split(node: Node, threads: ThreadPool = SINGLE_THREAD_POOL) -> Tree | None:
    """Return the split that the algorithm selects at `node`, or None if `node` should be a leaf."""
    if not can_split(node):
        return None
    params = node.context.params
    samples_features = params.max_features < len(node.context.ranked.columns)
    candidates = (
        _find_sampled_candidates(node, threads) if samples_features else _search_columns(node, params, None, threads)
    )
    if candidates.winner < 0 or not _meets_min_gain(candidates.scores[candidates.winner :], node.state, params):
        return None
    split = build_split(node, candidates, candidates.winner)
    node.found_split = split, candidates.scores[candidates.winner :]
    return attach_surrogates(node, split)


@kernel
def _meets_min_gain(score: Annotated[Array, SCORE], state: Annotated[Array, OPEN_NODE], params: GrowthParams) -> bool:
    return growth.meets_min_gain(score[0], state[0], params)


@kernel
def _plan_moves(
    state: Annotated[Array, OPEN_NODE], split: TreeArrays, params: GrowthParams, buffers: PartitionBuffers
) -> tuple[int, bool]:
    """Return the largest child, and whether the children should inherit sorted keys and histograms."""
    node = state[0]
    groups = buffers.groups[: split.nodes[0].n_children + 1]
    children = buffers.children[: node.stop - node.start]
    largest = partitioner.plan_moves(children, int64(split.nodes[0].missing_child), groups, buffers.moves)
    n_samples = groups[largest].n_samples + groups[-1].n_samples
    return largest, growth.should_children_inherit(node, split.tests[0].gain, n_samples, params)


@kernel
def _partition_arrays(
    state: Annotated[Array, OPEN_NODE],
    buffer: SampleBuffer,
    keys: Int64Array2D,
    with_samples: bool,
    groups: Annotated[Array, GROUP],
    buffers: PartitionBuffers,
) -> None:
    if with_samples:
        partitioner.partition_samples(get_node_samples(buffer, state[0]), groups, buffers)
    partitioner.partition_keys(keys, state[0], groups, buffers)


@kernel
def _init_children(
    state: Annotated[Array, OPEN_NODE],
    split: TreeArrays,
    largest: int,
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    buffers: PartitionBuffers,
    child_nodes: Annotated[Array, OPEN_NODE],
) -> int:
    """Fill `child_nodes`. Return how many histogram slots the larger child can get by subtraction."""
    inner = split.nodes[0]
    partitioner.init_children(state[0], inner, largest, params, buffer, buffers, child_nodes)
    if partitioner.is_binary_partition(buffers.groups[: inner.n_children + 1]):
        return growth.count_subtractable_slots(state[0], child_nodes[0], ranked, params)
    return 0


def _partition_node(node: Node, groups: Array, buffers: PartitionBuffers, threads: ThreadPool) -> None:
    keys = node.buffer.keys[node.record.first_sorted - node.context.ranked.n_unsorted :]

    def partition_part(part: slice) -> None:
        """Run the partition jobs in `part`. Job 0 is the samples, and each other job is a column."""
        with node.context.scratch() as scratch:
            job_keys = keys[max(part.start - 1, 0) : part.stop - 1]
            job_buffers = buffers._replace(temp=scratch.partition.temp)
            _partition_arrays(node.state, node.buffer, job_keys, part.start == 0, groups.copy(), job_buffers)

    threads.map(partition_part, threads.limit_by_work_size(len(node.rows) * (1 + len(keys))).split_range(1 + len(keys)))


def apply_split(node: Node, split: Tree, threads: ThreadPool = SINGLE_THREAD_POOL) -> list[Node]:
    """Partition `node` by `split`, and return its children in order. This invalidates `node`; copy it to keep it."""
    get_node_summary(node)
    context = node.context
    ranked, params = context.ranked, context.params
    n_children = int(split.nodes[0].n_children)
    child_nodes = np.empty(n_children, OPEN_NODE)
    with context.scratch() as scratch:
        buffers = scratch.partition
        if n_children >= len(buffers.groups):  # the search itself never makes so many
            buffers = buffers._replace(groups=np.empty(n_children + 1, GROUP))
        _route_node_rows(node, split, buffers, threads)
        largest, children_inherit = _plan_moves(node.state, split.arrays, params, buffers)
        if not children_inherit:
            node.state["first_sorted"] = len(ranked.columns)
        _partition_node(node, buffers.groups[: n_children + 1], buffers, threads)
        n_slots = _init_children(node.state, split.arrays, largest, ranked, params, node.buffer, buffers, child_nodes)
    children = [Node(context, node.buffer, child_nodes[i : i + 1]) for i in range(n_children)]
    if children_inherit and n_slots:
        larger, smaller = children
        size = larger.histogram_size
        _compute_histogram(smaller, n_slots, size, threads)
        larger.histogram = node.histogram[:size] - smaller.histogram
        child_nodes["has_histogram"] = True
    if params.algorithm.missing == FRACTIONAL and len(node.buffer.samples.weights):
        children = [child.copy() for child in children]  # each needs exclusive use of a buffer's free end
    return sorted(children, key=lambda child: child.record.index)


def score_split(node: Node, split: Tree, threads: ThreadPool = SINGLE_THREAD_POOL) -> float:
    """Return the decrease in weighted impurity from `split`, without modifying `node`."""
    get_node_summary(node)
    unsorted_node = Node(node.context, node.buffer, node.state.copy(), summary=node.summary)
    unsorted_node.state["first_sorted"] = len(node.context.ranked.columns)
    unsorted_node.state["has_histogram"] = False
    leaves = [
        build_leaf(child).nodes[0] for child in apply_split(unsorted_node.copy(), split, threads) if len(child.rows)
    ]
    return max(float(node.record.impurity) - sum(float(leaf.impurity * leaf.weight) for leaf in leaves), 0.0)
