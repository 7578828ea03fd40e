"""Sparse tables. Only the stored values are ranked, kept sorted and visited.

All the columns' stored values form one list of *entries*, sorted by column and then by value, which partitions
keep in order like any sorted keys. At a node, one column's entries become bins, and zero gets the remainder:

    the node's 9 samples     entries  -2  3  3  7        bins  | -2 | 0 | 3 | 7 |
                                                        count |  1 | 5 | 2 | 1 |
"""

from typing import Annotated

import numpy as np

from hornbeam.data.feature_matrix import SparseFeatureMatrix
from hornbeam.data.matrix import Matrix, as_read_only
from hornbeam.data.schema import Array
from hornbeam.engine.criteria import uses_class_sums
from hornbeam.engine.histograms import get_bin_width
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import (
    ANY,
    COLUMN,
    MISSING_RANK,
    POSITION,
    UNIT,
    RankedColumns,
    Terms,
    fill_zeros,
)
from hornbeam.engine.scratch import NODE_WEIGHTS, Scratch
from hornbeam.engine.sorting import SortScratch, allocate_sort_scratch, sort_values
from hornbeam.utils import limits
from hornbeam.utils.arrays import Int64Array, ReadOnlyFloat64Array, ReadOnlyInt32Array
from hornbeam.utils.jit import Record, inline, int64, kernel, routine
from hornbeam.utils.threads import ThreadPool


@kernel
def _rank_sparse_columns(
    starts: Int64Array,
    rows: ReadOnlyInt32Array,
    values: ReadOnlyFloat64Array,
    ranked: RankedColumns,
    columns: Annotated[Array, COLUMN],
    sort: SortScratch,
) -> None:
    """Sort and rank the stored `values` of each of `columns`, with one zero appended."""
    for j in range(len(columns)):
        column = columns[j]
        n_stored = starts[j + 1] - starts[j]
        column_values = sort.values[: n_stored + 1]
        keys = sort.values.view(np.int64)[n_stored + 1 : 2 * n_stored + 2]
        for i in range(n_stored):
            column_values[i] = values[starts[j] + i]
        column_values[n_stored] = 0.0
        sort_values(column_values, keys, sort.temp, sort.counters)
        n_values = 0
        entry_index = starts[j]
        column.has_missing = False
        for key in keys:
            position = key & POSITION
            rank = key >> 32
            if rank == MISSING_RANK:
                column.has_missing = True
                rank = n_values
            else:
                ranked.bin_values[column.offset + rank] = column_values[position] + 0.0
                n_values = rank + 1
            if position == n_stored:
                column.zero_rank = rank
            else:
                ranked.entries[entry_index] = (column.offset + rank) << 32 | rows[starts[j] + position]
                entry_index += 1
        column.missing_rank = n_values
        column.n_bins = n_values + column.has_missing


def rank_stored_values(
    cells: SparseFeatureMatrix, matrix: Matrix, columns: Array, threads: ThreadPool
) -> RankedColumns:
    stored = cells.columns
    starts = stored.indptr.astype(np.int64)
    capacities = np.diff(starts) + 2  # for a zero and a missing value
    limits.check_count(int(capacities.sum()), limits.MAX_ROWS, "stored values")
    columns["offset"] = np.cumsum(capacities) - capacities
    columns["slot"] = np.arange(len(columns))
    ranked = RankedColumns(
        matrix=matrix,
        columns=columns,
        codes=np.empty((0, 0), np.uint16),
        bin_values=np.empty(capacities.sum()),
        first_bins=np.zeros(1, np.uint32),
        min_samples=np.empty(0),
        n_unsorted=len(columns),
        entries=np.empty(stored.nnz, np.int64),
        feature_at=np.repeat(np.arange(len(columns), dtype=np.int32), capacities),
    )
    rows, values = as_read_only(stored.indices.astype(np.int32, copy=False)), as_read_only(stored.data)

    def rank_part(part: slice) -> None:
        _rank_sparse_columns(
            starts[part.start :], rows, values, ranked, columns[part], allocate_sort_scratch(2 * capacities[part].max())
        )

    threads.map(rank_part, threads.split_range(len(columns)))
    return ranked


@routine
def list_stored_features(entries: Array, feature_at: Array, features: Array) -> int:
    """Fill `features` with the columns that occur in `entries`, and return the count. No other can split."""
    n_features = 0
    previous = -1
    for entry in entries:
        feature = feature_at[np.uint32(entry >> 32)]
        n_features += feature != previous
        features[np.uint32(n_features - 1)] = feature
        previous = feature
    return n_features


@inline
def find_entry_range(column: Record, entries: Array, first: int) -> tuple[int, int]:
    """Return the start and stop indices of `column` in `entries`, searching from index `first`."""
    start = first
    while start < len(entries) and entries[start] >> 32 < column.offset:
        start += 1
    stop = start
    while stop < len(entries) and entries[stop] >> 32 < column.offset + column.n_bins:
        stop += 1
    return start, stop


@inline
def gather_bins(
    entries: Array, column: Record, terms: Terms, node: Record, params: GrowthParams, scratch: Scratch
) -> None:
    """Fill `scratch.bins` with the values that are present, `scratch.column` with their number, and
    `scratch.sort.values` with their ranks.
    """
    width = get_bin_width(params, int64(node.weighting))
    by_class = uses_class_sums(params.criterion)
    bins = scratch.bins
    ranks = scratch.sort.values
    zero_rank = column.zero_rank
    n_bins = zero_bin = 0
    previous = -1
    for i in range(len(entries) + 1):
        rank = (entries[i] >> 32) - column.offset if i < len(entries) else MISSING_RANK
        if previous < zero_rank <= rank:
            zero_bin = n_bins
            previous = zero_rank
            ranks[n_bins] = zero_rank
            fill_zeros(bins[n_bins * width : (n_bins + 1) * width])
            n_bins += 1
        if i == len(entries):
            break
        if rank != previous:
            previous = rank
            ranks[n_bins] = rank
            fill_zeros(bins[n_bins * width : (n_bins + 1) * width])
            n_bins += 1
        position = entries[i] & POSITION
        offset = (n_bins - 1) * width
        weight = 1.0 if node.weighting == UNIT else terms.weights[position]
        if by_class:
            bins[offset + int(terms.amounts[position])] += weight
        else:
            bins[offset] += terms.amounts[position]
            bins[offset + 1] += weight
        if node.weighting == ANY:
            bins[offset + width - 1] += terms.counts[position]

    if len(entries) < node.stop - node.start:
        for component in range(width):
            if node.weighting == ANY and component == width - 1:
                remainder = node.count
            elif by_class:
                remainder = scratch.search.by_class[NODE_WEIGHTS, component]
            else:
                remainder = node.amount if component == 0 else node.weight * (component == 1)
            for bin_index in range(n_bins):
                remainder -= bins[bin_index * width + component]
            is_signed = component == 0 and not by_class
            bins[zero_bin * width + component] += remainder if is_signed else max(remainder, 0.0)

    gathered_column = scratch.column[0]
    gathered_column.n_bins = n_bins
    gathered_column.has_missing = previous == column.missing_rank
    gathered_column.missing_rank = n_bins - gathered_column.has_missing
    gathered_column.monotonic = column.monotonic
