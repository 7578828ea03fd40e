"""A worker's pass over its block: route the rows through the partial tree, and accumulate open leaves' histograms."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.builders.level_by_level import (
    AMOUNT,
    COUNT,
    DEVIANCE,
    N_SUMS,
    SQUARES,
    WEIGHT,
    HistogramRequest,
    Histograms,
)
from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.distributed.blocks import BinMapper, Block
from hornbeam.engine.criteria import TWEEDIE, uses_class_sums
from hornbeam.engine.histograms import COLUMNS_PER_PASS, BinLayout, add_samples
from hornbeam.engine.records import Samples
from hornbeam.model.predictor import LeafAssignments, Predictor, allocate_leaf_assignments
from hornbeam.model.tree import Tree
from hornbeam.utils.jit import int64, kernel

# Dask workers return freed memory to the OS immediately, so each new array of over 128 kB incurs page faults.
_DECODE_BATCH_SIZE = 1 << 13
_SORT_BUFFER_SIZE = 1 << 19
_SAMPLE_BUFFER_SIZE = 2048


class HistogramLayout(NamedTuple):
    """The accumulation parameters that all passes for one tree share."""

    criterion: int
    weighting: int
    bin_width: int
    with_held_out: bool


def iter_leaf_assignments(
    block: Block, mapper: BinMapper, tree: Tree, nodes: Array, with_held_out: bool
) -> Iterator[LeafAssignments]:
    """Yield the rows of `block` that reach the leaves `nodes`, labeled with and sorted by the index into `nodes`.

    The batches share one buffer, so each must be consumed before the next is requested.
    """
    predictor = Predictor(tree)
    leaf_indices = np.full(len(tree), -1)
    leaf_indices[nodes] = np.arange(len(nodes))
    decoded_values = np.empty((_DECODE_BATCH_SIZE, block.codes.shape[1]))
    is_excluded = as_read_only(block.held_out[:0] if with_held_out else block.held_out)
    buffer = sort_buffer = allocate_leaf_assignments(0)
    count = 0
    for first_row in range(0, len(block.y), _DECODE_BATCH_SIZE):
        for visits in predictor.iter_leaf_assignments(
            mapper.decode(block.codes[first_row : first_row + _DECODE_BATCH_SIZE], decoded_values)
        ):
            if count + len(visits.rows) > len(buffer.rows):
                yield _sort_by_leaf(buffer, count, len(nodes), sort_buffer)
                count = 0
            if len(visits.rows) > len(buffer.rows):
                buffer, sort_buffer = (
                    allocate_leaf_assignments(max(len(visits.rows), _SORT_BUFFER_SIZE)) for _ in range(2)
                )
            count = _append_visits(visits, first_row, leaf_indices, is_excluded, buffer, count)
    yield _sort_by_leaf(buffer, count, len(nodes), sort_buffer)


@kernel
def _append_visits(
    visits: LeafAssignments, first_row: int, leaf_indices: Array, is_excluded: Array, out: LeafAssignments, count: int
) -> int:
    for i in range(len(visits.rows)):
        row = first_row + visits.rows[i]
        out.rows[count] = row
        out.leaves[count] = leaf_indices[visits.leaves[i]]
        out.shares[count] = visits.shares[i]
        count += (out.leaves[count] >= 0) & (len(is_excluded) == 0 or not is_excluded[row])
    return count


@kernel
def _scatter_visits(visits: LeafAssignments, cursors: Array, out: LeafAssignments) -> None:
    for i in range(len(visits.rows)):
        destination = cursors[visits.leaves[i]]
        cursors[visits.leaves[i]] += 1
        out.rows[destination] = visits.rows[i]
        out.leaves[destination] = visits.leaves[i]
        out.shares[destination] = visits.shares[i]


def _sort_by_leaf(visits: LeafAssignments, count: int, n_leaves: int, buffer: LeafAssignments) -> LeafAssignments:
    """Counting-sort the first `count` of `visits` by leaf into `buffer`, so that a node's histogram stays in cache."""
    visits, sorted_visits = (LeafAssignments(*(array[:count] for array in arrays)) for arrays in (visits, buffer))
    sizes = np.bincount(visits.leaves, minlength=n_leaves)
    _scatter_visits(visits, np.cumsum(sizes) - sizes, sorted_visits)
    return sorted_visits


class _BlockArrays(NamedTuple):
    codes: Array
    first_bins: Array
    y: Array
    weight: Array
    scale: Array
    weights_count: bool


@kernel
def _accumulate_histograms(
    rows: _BlockArrays,
    visits: LeafAssignments,
    centers: Array,
    layout: HistogramLayout,
    buffer: Samples,
    out: Histograms,
) -> None:
    n_classes = (out.sums.shape[1] - N_SUMS) // 2
    visit_index = 0
    while visit_index < len(visits.rows):
        node = visits.leaves[visit_index]
        sums = out.sums[node]
        extremes = out.extremes[node]
        center = centers[node]
        sample_count = 0
        while sample_count < len(buffer.rows) and visit_index < len(visits.rows) and visits.leaves[visit_index] == node:
            row = visits.rows[visit_index]
            y = float(rows.y[row])
            label = int(y) if n_classes else 0
            sample_weight = visits.shares[visit_index] * (rows.weight[row] if len(rows.weight) else 1.0)
            weight = sample_weight * rows.scale[label]
            count = sample_weight if rows.weights_count else visits.shares[visit_index]
            buffer.rows[sample_count] = row
            buffer.targets[sample_count] = y
            buffer.weights[sample_count] = weight
            buffer.counts[sample_count] = count
            sample_count += 1
            visit_index += 1
            if n_classes:
                sums[N_SUMS + label] += weight
                sums[N_SUMS + n_classes + label] += count
                continue
            extremes[0] = min(extremes[0], y)
            extremes[1] = min(extremes[1], -y)
            sums[WEIGHT] += weight
            sums[COUNT] += count
            sums[AMOUNT] += weight * (y if layout.criterion == TWEEDIE else y - center)
            sums[SQUARES] += weight * (y - center) * (y - center)
            if layout.criterion == TWEEDIE and y > 0:
                sums[DEVIANCE] += weight * y * math.log(y / center)
        if node < len(out.bins):
            samples = Samples(
                buffer.rows[:sample_count],
                buffer.targets[:sample_count],
                buffer.weights[:sample_count],
                buffer.counts[:sample_count],
            )
            origin = 0.0 if layout.criterion == TWEEDIE else center
            bin_layout = BinLayout(uses_class_sums(layout.criterion), layout.bin_width, layout.weighting, origin)
            for first_column in range(0, rows.codes.shape[1], COLUMNS_PER_PASS):
                first_bins = rows.first_bins[first_column : min(first_column + COLUMNS_PER_PASS, rows.codes.shape[1])]
                add_samples(rows.codes, first_bins, int64(first_column), samples, bin_layout, out.bins[node])


def compute_block_histograms(
    block: Block, mapper: BinMapper, layout: HistogramLayout, request: HistogramRequest
) -> Histograms:
    first_bins = mapper.build_ranked_columns().first_bins
    n_nodes = len(request.nodes)
    out = Histograms(
        sums=np.zeros((n_nodes, N_SUMS + 2 * mapper.target.n_classes)),
        extremes=np.full((n_nodes, 2), np.inf),
        bins=np.zeros((request.n_searched, layout.bin_width * int(first_bins[-1]))),
    )
    codes, y, weight, scale = map(as_read_only, (block.codes, block.y, block.weight, mapper.scale))
    rows = _BlockArrays(codes, first_bins, y, weight, scale, mapper.weights_count)
    buffer = Samples(np.empty(_SAMPLE_BUFFER_SIZE, np.uint32), *np.empty((3, _SAMPLE_BUFFER_SIZE)))
    for visits in iter_leaf_assignments(block, mapper, request.tree, request.nodes, layout.with_held_out):
        _accumulate_histograms(rows, visits, as_read_only(request.centres), layout, buffer, out)
    return out


def merge_histograms(*parts: Histograms) -> Histograms:
    sums, extremes, bins = zip(*parts)
    return Histograms(sum(sums[1:], sums[0]), np.min(extremes, axis=0), sum(bins[1:], bins[0]))
