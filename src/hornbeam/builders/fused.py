"""The fused kernel, which grows whole subtrees depth first from a stack of open nodes.

It returns every few tens of milliseconds, so that Python can enlarge buffers, balance load and handle Ctrl-C.
"""

from typing import Annotated, NamedTuple

from hornbeam.data.schema import Array
from hornbeam.engine.fractional import count_node_samples, gather_fractional_samples
from hornbeam.engine.growth import (
    compute_histogram_size,
    count_subtractable_slots,
    find_best_score,
    should_children_inherit,
    summarize_node,
    write_split,
)
from hornbeam.engine.histograms import (
    count_binned_slots,
    fill_histogram,
    get_bin_layout,
    needs_own_histogram,
    subtract_histogram,
)
from hornbeam.engine.output import SIZES, Output
from hornbeam.engine.params import SURROGATES, GrowthParams
from hornbeam.engine.partitioner import (
    init_children,
    is_binary_partition,
    partition_keys,
    partition_samples,
    plan_moves,
    route_by_split,
    route_by_surrogates,
)
from hornbeam.engine.records import OPEN_NODE, RankedColumns, SampleBuffer, get_node_samples
from hornbeam.engine.scratch import NODE_WEIGHTS, Scratch
from hornbeam.engine.summary import may_split
from hornbeam.engine.surrogates import add_surrogates
from hornbeam.utils.arrays import Float64Array, Int64Array
from hornbeam.utils.jit import Record, inline, int64, kernel, routine

# Status codes of `grow_open_nodes`.
FINISHED, PAUSED, CAN_SHARE, NEEDS_OUTPUT, NEEDS_BUFFER = range(5)

_GAIN_TIE_TOLERANCE = 1e-6  # relative to a gain


class Workspace(NamedTuple):
    """The kernel's buffers in addition to `Scratch`, and the limits at which it returns to Python."""

    node: Annotated[Array, OPEN_NODE]  # one record: the current node
    histogram_pool: Float64Array  # a stack, on which a smaller child's histogram lies above its sibling's
    class_factors: Float64Array
    top_gains: Float64Array  # a min-heap of the largest path gains, one for each split allowed; empty if unlimited
    max_node_output: Annotated[Array, SIZES]  # one SIZES record: the maximum that one node can add to the output
    sample_budget: int  # samples to visit per call
    n_idle: Int64Array  # one element: the number of idle threads
    min_samples_to_share: int


@inline
def _has_capacity(max_node_output: Record, out: Output) -> bool:
    used = out.used[0]
    return bool(
        used.nodes + max_node_output.nodes <= len(out.tree.nodes)
        and used.tests + max_node_output.tests <= len(out.tree.tests)
        and used.routes + max_node_output.routes <= len(out.tree.routes)
        and used.class_totals + max_node_output.class_totals <= len(out.tree.class_totals)
        and used.open_nodes + max_node_output.open_nodes <= len(out.open_nodes)
    )


@inline
def _is_outranked(gain: float, top_gains: Array) -> bool:
    return bool(len(top_gains) and gain < top_gains[0] * (1 - _GAIN_TIE_TOLERANCE))


@routine
def _replace_least_gain(top_gains: Array, gain: float) -> None:
    """Put `gain` in the min-heap `top_gains` in place of its least entry, if that is smaller."""
    index = child = 0
    while child < len(top_gains) and top_gains[child] < gain:
        top_gains[index], top_gains[child] = top_gains[child], gain
        index, child = child, 2 * child + 1
        if child + 1 < len(top_gains) and top_gains[child + 1] < top_gains[child]:
            child += 1


@kernel
def grow_open_nodes(
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    scratch: Scratch,
    workspace: Workspace,
    out: Output,
) -> tuple[int, int]:
    """Process the stack `out.open_nodes`. Return a status code and the number of samples visited."""
    used = out.used[0]
    node = workspace.node[0]
    n_columns = len(ranked.columns)
    visited = 0
    while used.open_nodes:
        if visited >= workspace.sample_budget:
            return PAUSED, visited
        if (
            workspace.n_idle[0]
            and visited
            and used.open_nodes > 1
            and count_node_samples(out.open_nodes[1]) >= workspace.min_samples_to_share
        ):
            return CAN_SHARE, visited
        if not _has_capacity(workspace.max_node_output[0], out):
            return NEEDS_OUTPUT, visited
        workspace.node[0] = out.open_nodes[used.open_nodes - 1]
        has_pending_fractions = node.missing_stop > node.missing_start
        if has_pending_fractions and not gather_fractional_samples(node, buffer, node.first_sorted - ranked.n_unsorted):
            return NEEDS_BUFFER, visited
        used.open_nodes -= 1
        samples = get_node_samples(buffer, node)
        n_samples = len(samples.rows)
        visited += n_samples + 1

        # Write the node as a leaf.
        summarize_node(node, params, buffer, scratch, out)
        if not may_split(node, params, scratch.search.by_class[NODE_WEIGHTS]):
            continue
        if _is_outranked(min(node.path_gain, node.impurity), workspace.top_gains):
            continue

        # Find its best split.
        histogram = workspace.histogram_pool[node.histogram_start :]
        node.n_binned = count_binned_slots(ranked.min_samples, n_samples, int64(node.n_binned))
        if node.n_binned and needs_own_histogram(params, node):
            fill_histogram(ranked, (0, node.n_binned), samples, get_bin_layout(params, node), histogram)
        best_index = find_best_score(node, histogram, ranked, params, buffer, scratch)
        if best_index < 0:
            continue
        node.path_gain = min(node.path_gain, scratch.scores[best_index].gain)
        if _is_outranked(node.path_gain, workspace.top_gains):
            continue
        _replace_least_gain(workspace.top_gains, node.path_gain)
        split_node = out.tree.nodes[node.index]
        split = out.tree.tests[used.tests]
        write_split(scratch.scores[best_index], node, ranked, params, samples.rows, scratch.search.subsets, out)

        # Find each sample's child.
        buffers = scratch.partition
        route_by_split(split, scratch.scores[best_index], node, ranked, buffer, out.tree.routes, buffers)
        if params.algorithm.missing == SURROGATES:
            add_surrogates(node, ranked, params, buffer, workspace.class_factors, scratch, out)
            route_by_surrogates(split_node, out.tree, ranked, samples.rows, buffers.children)

        # Partition the samples, and push the children. The largest is pushed first, so it is grown last.
        groups = buffers.groups[: split_node.n_children + 1]
        largest = plan_moves(buffers.children[:n_samples], int64(split_node.missing_child), groups, buffers.moves)
        partition_samples(samples, groups, buffers)
        children_need_keys = should_children_inherit(
            node, split.gain, groups[largest].n_samples + groups[-1].n_samples, params
        )
        if children_need_keys:
            partition_keys(buffer.keys[node.first_sorted - ranked.n_unsorted :], node, groups, buffers)
        else:
            node.first_sorted = n_columns
        child_nodes = out.open_nodes[used.open_nodes :]
        init_children(node, split_node, largest, params, buffer, buffers, child_nodes)
        used.open_nodes += split_node.n_children

        # Accumulate the smaller child's histogram, and subtract it from the parent's to get the larger child's.
        larger, smaller = child_nodes[0], child_nodes[1]
        n_slots = (
            count_subtractable_slots(node, larger, ranked, params)
            if children_need_keys and is_binary_partition(groups)
            else 0
        )
        if n_slots:
            size = compute_histogram_size(n_slots, node, ranked, params)
            fill_histogram(
                ranked,
                (0, n_slots),
                get_node_samples(buffer, smaller),
                get_bin_layout(params, node),
                histogram[size:],
            )
            subtract_histogram(histogram[:size], histogram[size:])
            smaller.histogram_start += size
            larger.has_histogram = smaller.has_histogram = True
    return FINISHED, visited
