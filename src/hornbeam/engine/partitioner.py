"""Stable, in-place partitioning of a node's samples and sorted keys among its children.

The children are *groups* 0 to n - 1, and the samples that go to every child are group n. The largest child stays at
the front, so that only the other groups pass through the temporary buffer:

    before   a b a ? a b a
    after    a a a a | b b | ?

A sample's `move` is its position in its group. Where there are only two groups, it is instead how far that position
is below the old one, doubled, plus 1 if the sample leaves the front.
"""

from typing import Annotated

import numpy as np

from hornbeam.data.matrix import get_matrix_value
from hornbeam.data.schema import Array
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import (
    ANY,
    OPEN_NODE,
    POSITION,
    RankedColumns,
    SampleBuffer,
    Samples,
    copy_into,
    get_node_samples,
    get_sample_weight,
    ranks_differ,
)
from hornbeam.engine.scratch import GROUP, PartitionBuffers
from hornbeam.engine.selection import derive_seed
from hornbeam.model.layout import EVERY_CHILD, NODE, TreeArrays
from hornbeam.model.predictor import NO_CHILD, apply_test
from hornbeam.utils.arrays import Int32Array, Int64Array2D, UInt32Array
from hornbeam.utils.jit import Record, inline, int64, linked, routine


@inline
def _get_child_by_rank(rank: int, low: int, missing_rank: int, level_children: Array, is_threshold: bool) -> int:
    child = int64(rank > low) if is_threshold else int64(level_children[np.uint32(rank)].cursor)
    return child | -int64(rank == missing_rank)  # NO_CHILD has every bit set


@inline
def route_by_split(
    split: Record,
    score: Record,
    node: Record,
    ranked: RankedColumns,
    buffer: SampleBuffer,
    routes: Array,
    buffers: PartitionBuffers,
) -> None:
    """Store each sample's child under `split` alone, or NO_CHILD. Uses ranks, which are cheaper to read than values."""
    column = ranked.columns[split.feature]
    children = buffers.children
    rows = buffer.samples.rows[node.start : node.stop]
    low = score.low >> 32
    missing_rank = int64(column.missing_rank)
    is_threshold = not np.isnan(split.threshold)
    level_children = buffers.groups  # reused as a lookup table by level
    if not is_threshold:
        for level in range(missing_rank if split.n_routes == 0 else 0):
            level_children[level].cursor = level
        for route in routes[split.first_route : split.first_route + split.n_routes]:
            level_children[int(route.value)].cursor = route.child
    if column.slot >= node.first_sorted:
        for key in buffer.keys[column.slot - ranked.n_unsorted][node.start : node.stop]:
            children[key & POSITION] = _get_child_by_rank(key >> 32, low, missing_rank, level_children, is_threshold)
    elif column.slot < ranked.codes.shape[1]:
        slot = np.uint32(column.slot)
        for i in range(len(rows)):
            children[i] = _get_child_by_rank(
                int64(ranked.codes[rows[i], slot]), low, missing_rank, level_children, is_threshold
            )
    elif len(ranked.feature_at):
        for i in range(len(rows)):
            children[i] = column.zero_rank > low  # where zero goes
        for entry in buffer.entries[node.entry_start : node.entry_stop]:
            rank = (entry >> 32) - column.offset
            if np.uint64(rank) < np.uint64(column.n_bins):
                children[entry & POSITION] = _get_child_by_rank(rank, low, missing_rank, level_children, is_threshold)
    else:
        for i in range(len(rows)):
            children[i] = apply_test(
                split, routes, get_matrix_value(ranked.matrix, int64(rows[i]), int64(split.feature))
            )


@linked
def route_by_surrogates(
    inner: Annotated[Record, NODE], tree: TreeArrays, ranked: RankedColumns, rows: UInt32Array, children: Int32Array
) -> None:
    """Evaluate the surrogates of `inner` in order for each of `rows` whose entry in `children` is NO_CHILD."""
    for i in range(len(rows)):
        test_index = inner.first_test + 1
        while children[i] == NO_CHILD and test_index < inner.first_test + inner.n_tests:
            test = tree.tests[test_index]
            children[i] = apply_test(
                test, tree.routes, get_matrix_value(ranked.matrix, int64(rows[i]), int64(test.feature))
            )
            test_index += 1


@inline
def is_binary_partition(groups: Array) -> bool:
    """Return whether `groups` has exactly two children and no fractional samples."""
    return bool(len(groups) == 3 and groups[2].n_samples == 0)


@linked
def plan_moves(children: Int32Array, missing_child: int, groups: Annotated[Array, GROUP], moves: UInt32Array) -> int:
    """Assign samples with NO_CHILD in `children` to `missing_child`, and fill in `groups` and `moves`.

    Return the largest child, which starts at position 0.
    """
    n_children = len(groups) - 1
    default_child = n_children if missing_child == EVERY_CHILD else missing_child
    n_ones = n_shared = 0
    for i in range(len(children)):
        child = default_child if children[i] == NO_CHILD else children[i]
        children[i] = child
        n_ones += child == 1
        n_shared += child == n_children
    if n_children == 2 and n_shared == 0:
        groups[0].n_samples = len(children) - n_ones
        groups[1].n_samples = n_ones
        groups[2].n_samples = 0
        largest = int64(2 * n_ones > len(children))
        n_kept = 0
        for i in range(len(children)):
            is_moved = children[i] ^ largest
            moves[i] = (n_kept if is_moved else i - n_kept) << 1 | is_moved
            n_kept += 1 - is_moved
    else:
        for group in groups:
            group.n_samples = 0
        for i in range(len(children)):
            group = groups[np.uint32(children[i])]
            moves[i] = group.n_samples
            group.n_samples += 1
        largest = 0
        for child in range(n_children):
            if groups[child].n_samples > groups[largest].n_samples:
                largest = child
    offset = groups[largest].n_samples
    for child in range(len(groups)):
        groups[child].start = 0 if child == largest else offset
        offset += 0 if child == largest else groups[child].n_samples
    return largest


@routine
def _partition_values(values: Array, groups: Array, buffers: PartitionBuffers, temp: Array) -> None:
    moves = buffers.moves
    n_kept = 0
    if is_binary_partition(groups):
        for i in range(len(values)):
            # Writing to both arrays is cheaper than a mispredicted branch. The unused copy is overwritten.
            values[np.uint32(n_kept)] = temp[np.uint32(i - n_kept)] = values[i]
            n_kept += ~moves[i] & 1
    else:
        for i in range(len(values)):
            temp[np.uint32(groups[np.uint32(buffers.children[i])].start + moves[i])] = values[i]
    copy_into(values[n_kept:], temp)


@linked
def partition_samples(samples: Samples, groups: Annotated[Array, GROUP], buffers: PartitionBuffers) -> None:
    _partition_values(samples.rows, groups, buffers, buffers.temp.view(np.uint32))
    _partition_values(samples.targets, groups, buffers, buffers.temp.view(np.float64))
    if len(samples.weights):
        _partition_values(samples.weights, groups, buffers, buffers.temp.view(np.float64))
        _partition_values(samples.counts, groups, buffers, buffers.temp.view(np.float64))


@routine
def partition_rows(rows: Array, column_codes: Array, code_children: Array, temp: Array) -> int:
    """Move to the front the `rows` whose code has child 0 in `code_children`, and return their number."""
    n_kept = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[np.uint32(n_kept)] = temp[np.uint32(i - n_kept)] = row
        n_kept += 1 - int64(code_children[column_codes[row]])
    copy_into(rows[n_kept:], temp)
    return n_kept


@inline
def _partition_binary(keys: Array, moves: Array, temp: Array) -> int:
    """Partition `keys` in two according to `moves`. Return the number that stay at the front."""
    n_kept = 0
    for i in range(len(keys)):
        move = int64(moves[keys[i] & POSITION])
        keys[np.uint32(n_kept)] = temp[np.uint32(i - n_kept)] = keys[i] - (move >> 1)
        n_kept += ~move & 1
    copy_into(keys[n_kept:], temp)
    return n_kept


@inline
def _partition_multiway(keys: Array, groups: Array, buffers: PartitionBuffers) -> None:
    for group in groups:
        group.cursor = group.start
    for key in keys:
        position = key & POSITION
        group = groups[np.uint32(buffers.children[position])]
        buffers.temp[np.uint32(group.cursor)] = key - position + buffers.moves[position]
        group.cursor += 1
    copy_into(keys, buffers.temp)


@linked
def partition_keys(
    keys: Int64Array2D, node: Annotated[Record, OPEN_NODE], groups: Annotated[Array, GROUP], buffers: PartitionBuffers
) -> None:
    """Partition each column of `keys` like the samples. Constant columns are skipped and never read again."""
    is_binary = is_binary_partition(groups)
    for slot in range(len(keys)):
        column_keys = keys[slot][node.start : node.stop]
        if not ranks_differ(column_keys[0], column_keys[-1]):
            continue
        if is_binary:
            _partition_binary(column_keys, buffers.moves, buffers.temp)
        else:
            _partition_multiway(column_keys, groups, buffers)


@routine
def _partition_entries(entries: Array, buffers: PartitionBuffers, larger: Record, smaller: Record) -> None:
    """Partition sparse `entries` between `larger` and `smaller`, which both still span the parent's range."""
    n_kept = _partition_binary(entries[larger.entry_start : larger.entry_stop], buffers.moves, buffers.temp)
    larger.entry_stop = smaller.entry_start = larger.entry_start + n_kept


@routine
def _compute_child_weights(samples: Samples, groups: Array) -> float:
    """Store each child's weight in `groups`, and return the children's total weight."""
    known_weight = 0.0
    for group in groups[:-1]:
        weight = 0.0
        for position in range(group.start, group.start + group.n_samples):
            weight += get_sample_weight(samples, position)
        group.weight = weight
        known_weight += weight
    return known_weight


@inline
def init_children(
    node: Record,
    inner: Record,
    largest: int,
    params: GrowthParams,
    buffer: SampleBuffer,
    buffers: PartitionBuffers,
    child_nodes: Array,
) -> None:
    """Write the children of the already partitioned `node` to `child_nodes`, largest first."""
    n_children = inner.n_children
    groups = buffers.groups[: n_children + 1]
    n_shared = groups[n_children].n_samples
    known_weight = _compute_child_weights(get_node_samples(buffer, node), groups) if n_shared else 0.0
    for i in range(n_children):
        child = largest if i == 0 else i - (i <= largest)
        group = groups[child]
        child_nodes[i] = node
        child_node = child_nodes[i]
        child_node.index = inner.first_child + child
        child_node.depth += 1
        child_node.seed = derive_seed(node.seed, child)
        child_node.start += group.start
        child_node.stop = child_node.start + group.n_samples
        child_node.share = group.weight / known_weight if n_shared else 0.0
        child_node.missing_start = child_node.missing_stop = node.stop
        if child_node.share > params.algorithm.epsilon:
            child_node.missing_start -= n_shared
            child_node.weighting = ANY
        child_node.replaces_parent = i == 0
        child_node.has_histogram = False
    if len(buffer.entries):
        _partition_entries(buffer.entries, buffers, child_nodes[0], child_nodes[1])
