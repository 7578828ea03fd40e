"""One-time preprocessing of a table. Columns with few distinct values are binned, and the others are sorted later."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.matrix import BLOCK_ROWS, Matrix, get_value_with_prefetch, to_matrix
from hornbeam.data.schema import Array, Schema
from hornbeam.engine.criteria import ABSOLUTE_ERROR, uses_class_sums
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import COLUMN, LEVELS, MISSING_RANK, NUMBER, ORDERED_LEVELS, POSITION, RankedColumns
from hornbeam.engine.sorting import SortScratch, allocate_sort_scratch, sort_values
from hornbeam.engine.sparse import rank_stored_values
from hornbeam.utils.arrays import (
    BoolArray,
    Float64Array,
    Float64Array2D,
    Int32Array,
    Int64Array,
    UInt16Array2D,
    UInt32Array,
)
from hornbeam.utils.jit import inline, int64, kernel
from hornbeam.utils.threads import ThreadPool

_KINDS = {"category": LEVELS, "ordered": ORDERED_LEVELS}
_MAX_BINS = 8192
_BINS_IN_CACHE = 256  # a histogram of more is slower to fill
_ALWAYS_BINNED_THRESHOLD = 8  # samples: a column whose break-even size is at most this never gets sorted keys
_MIN_BINNED_SAMPLES = 3
_COLUMNS_PER_JOB = 32
_PROBE_ROWS = 1024  # if nearly all of this many rows are distinct, the column has too many values
_TOO_MANY_VALUES = -1


class _HashedColumns(NamedTuple):
    """Hashing results, by column. A value's provisional code is its 1-based index in order of first appearance."""

    codes: UInt16Array2D  # and by row
    values: Float64Array2D  # by provisional code at first, and in the end by rank
    ranks: UInt16Array2D  # by provisional code
    n_values: Int32Array  # without the missing value; or _TOO_MANY
    has_missing: BoolArray


@inline
def _hash_block(matrix: Matrix, feature: int, first_row: int, table: Array, distinct: Array, codes: Array) -> bool:
    """Fill `codes` using the hash `table`. `distinct[0]` counts the values. Return False if `distinct` is full."""
    mask = np.uint32(len(table) - 1)
    for i in range(len(codes)):
        bits = np.float64(get_value_with_prefetch(matrix, first_row + i, feature) + 0.0).view(np.int64)
        bucket = (bits ^ bits >> 32) * -0x61C8864680B583EB >> 47 & mask  # Fibonacci hashing
        code = table[bucket]
        if code == 0 or distinct[code] != bits:
            while table[bucket] and distinct[table[bucket]] != bits:
                bucket = (bucket + 1) & mask
            if table[bucket] == 0:
                if distinct[0] == len(distinct) - 1:
                    return False
                distinct[0] += 1
                distinct[distinct[0]] = bits
                table[bucket] = distinct[0]
            code = table[bucket]
        codes[i] = code
    return True


@kernel
def _hash_columns(
    matrix: Matrix,
    columns: Annotated[Array, COLUMN],
    first: int,
    hashed: _HashedColumns,
    tables: UInt16Array2D,
    sort: SortScratch,
) -> None:
    """Find and rank the distinct values of consecutive `columns`, starting at index `first`."""
    n_rows = hashed.codes.shape[1]
    for j in range(len(tables)):
        hashed.values[j, 0] = 0.0
    for first_row in range(0, n_rows, BLOCK_ROWS):
        for j in range(len(tables)):
            if hashed.n_values[j] != _TOO_MANY_VALUES:
                distinct = hashed.values[j].view(np.int64)
                codes = hashed.codes[j][first_row : first_row + BLOCK_ROWS]
                is_high_cardinality = first_row == _PROBE_ROWS and distinct[0] > 0.97 * _PROBE_ROWS
                if is_high_cardinality or not _hash_block(matrix, first + j, first_row, tables[j], distinct, codes):
                    hashed.n_values[j] = _TOO_MANY_VALUES
    for j in range(len(tables)):
        if hashed.n_values[j] == _TOO_MANY_VALUES:
            continue
        column = columns[first + j]
        n_distinct = hashed.values[j].view(np.int64)[0]
        distinct = sort.values[:n_distinct]
        keys = sort.values.view(np.int64)[n_distinct : 2 * n_distinct]
        for i in range(n_distinct):
            distinct[i] = hashed.values[j, i + 1]
        sort_values(distinct, keys, sort.temp, sort.counters)
        n_values = 0 if column.kind == NUMBER else int64(column.missing_rank)
        for key in keys:
            value = distinct[key & POSITION]
            if np.isnan(value):
                hashed.has_missing[j] = True
                rank = n_values
            elif column.kind == NUMBER:
                rank = n_values
                hashed.values[j, rank] = value
                n_values += 1
            else:
                rank = int(value)
            hashed.ranks[j, (key & POSITION) + 1] = rank
        hashed.n_values[j] = n_values if n_values < hashed.values.shape[1] else _TOO_MANY_VALUES


@kernel
def _write_codes(hashed: _HashedColumns, features: Int64Array, first_row: int, codes: UInt16Array2D) -> None:
    for first in range(0, len(codes), BLOCK_ROWS):
        block = codes[first : first + BLOCK_ROWS]
        for slot in range(len(features)):
            ranks = hashed.ranks[features[slot]]
            provisional = hashed.codes[features[slot]][first_row + first :]
            for i in range(len(block)):
                block[i, slot] = ranks[provisional[i]]


@kernel
def _assign_slots(
    columns: Annotated[Array, COLUMN],
    order: Int64Array,
    first_bins: UInt32Array,
    hashed_values: Float64Array2D,
    bin_values: Float64Array,
) -> None:
    """Assign `columns` their slots in the given `order`, and their offsets in a histogram and in `bin_values`."""
    offset = 0
    first_bins[0] = 0
    for slot in range(len(order)):
        column = columns[order[slot]]
        column.slot = slot
        column.offset = offset
        if slot + 1 < len(first_bins):
            column.first_bin = first_bins[slot]
            first_bins[slot + 1] = first_bins[slot] + column.n_bins
        if column.missing_rank != MISSING_RANK:
            if column.kind == NUMBER:
                for rank in range(column.missing_rank):
                    bin_values[offset + rank] = hashed_values[order[slot], rank]
            offset += column.missing_rank


def describe_columns(schema: Schema) -> Array:
    """Return the COLUMN records for `schema`, all unbinned and marked as possibly having missing values."""
    columns = np.zeros(len(schema.columns), COLUMN)
    columns["missing_rank"] = MISSING_RANK
    columns["has_missing"] = True
    for feature, column in enumerate(schema.columns):
        if column.kind in _KINDS:
            columns[feature].kind = _KINDS[column.kind]
            columns[feature].missing_rank = len(column.levels)
        elif column.kind != "number":
            columns[feature].is_time = True
    return columns


def _hash_matrix(matrix: Matrix, n_rows: int, columns: Array, max_values: int, threads: ThreadPool) -> _HashedColumns:
    n_columns = len(columns)
    hashed = _HashedColumns(
        codes=np.empty((n_columns, n_rows), np.uint16),
        values=np.empty((n_columns, max_values + 1)),
        ranks=np.empty((n_columns, max_values + 1), np.uint16),
        n_values=np.zeros(n_columns, np.int32),
        has_missing=np.zeros(n_columns, bool),
    )

    def hash_part(part: slice) -> None:
        tables = np.zeros((part.stop - part.start, 4 << max_values.bit_length()), np.uint16)
        hashed_part = _HashedColumns(*(array[part] for array in hashed))
        _hash_columns(matrix, columns, part.start, hashed_part, tables, allocate_sort_scratch(2 * max_values))

    threads.map(hash_part, threads.split_range(n_columns, max_length=_COLUMNS_PER_JOB))
    return hashed


def estimate_bin_cost(params: GrowthParams) -> float:
    """Return the cost of searching one bin under `params`, in units of one sorted key."""
    if params.criterion == ABSOLUTE_ERROR:
        return math.inf  # medians are not additive
    return 0.5 + params.n_classes / 3 if uses_class_sums(params.criterion) else 1.0


def _compute_min_samples(n_bins: Array, bin_cost: float) -> Array:
    samples = n_bins * np.where(n_bins > _BINS_IN_CACHE, 2 * bin_cost, bin_cost)
    return np.where(samples <= _ALWAYS_BINNED_THRESHOLD, _MIN_BINNED_SAMPLES, samples)


def rank_columns(cells: FeatureMatrix, schema: Schema, bin_cost: float, threads: ThreadPool) -> RankedColumns:
    """Rank `cells`. `bin_cost` is the cost of searching a bin, in sorted keys; if infinite, nothing is binned."""
    matrix = to_matrix(cells)
    columns = describe_columns(schema)
    if isinstance(cells, SparseFeatureMatrix):
        return rank_stored_values(cells, matrix, columns, threads)
    n_rows = len(cells)
    max_values = int(min(n_rows / (2 * bin_cost), max(n_rows / (6 * bin_cost), _BINS_IN_CACHE), _MAX_BINS))
    is_binned = np.zeros(len(columns), bool)
    hashed = None
    if max_values > 1:
        hashed = _hash_matrix(matrix, n_rows, columns, max_values, threads)
        is_binned = hashed.n_values != _TOO_MANY_VALUES
        np.copyto(columns["missing_rank"], hashed.n_values, where=is_binned)
        np.copyto(columns["has_missing"], hashed.has_missing, where=is_binned)
        np.copyto(columns["n_bins"], hashed.n_values + hashed.has_missing, where=is_binned)
    order = np.where(is_binned, columns["n_bins"], MISSING_RANK).argsort(kind="stable")
    binned = order[: np.count_nonzero(is_binned)]
    first_bins = np.empty(len(binned) + 1, np.uint32)
    bin_values = np.empty(columns["missing_rank"].sum(where=columns["missing_rank"] != MISSING_RANK))
    _assign_slots(columns, order, first_bins, np.empty((0, 0)) if hashed is None else hashed.values, bin_values)
    codes = np.empty((n_rows, len(binned)), np.uint16)
    if hashed is not None and len(binned):
        threads.map(lambda part: _write_codes(hashed, binned, part.start, codes[part]), threads.split_range(n_rows))
    min_samples = _compute_min_samples(columns["n_bins"][binned], bin_cost)
    n_unsorted = int(np.count_nonzero(min_samples == _MIN_BINNED_SAMPLES))
    empty_entries, empty_features = np.empty(0, np.int64), np.empty(0, np.int32)
    return RankedColumns(
        matrix, columns, codes, bin_values, first_bins, min_samples, n_unsorted, empty_entries, empty_features
    )


def describe_bins(schema: Schema, bin_values: list[Array]) -> RankedColumns:
    """Describe columns with externally computed histograms, in `schema` order. Each last bin is for missing."""
    columns = describe_columns(schema)
    columns["missing_rank"] = [len(values) for values in bin_values]
    columns["n_bins"] = columns["missing_rank"] + 1
    columns["slot"] = np.arange(len(columns))
    columns["offset"] = np.cumsum(columns["missing_rank"]) - columns["missing_rank"]
    first_bins = np.append(0, np.cumsum(columns["n_bins"])).astype(np.uint32)
    columns["first_bin"] = first_bins[:-1]
    return RankedColumns(
        matrix=to_matrix(np.empty((0, 0))),
        columns=columns,
        codes=np.empty((0, len(columns)), np.uint16),
        bin_values=np.concatenate(bin_values),
        first_bins=first_bins,
        min_samples=np.zeros(len(columns)),
        n_unsorted=len(columns),
        entries=np.empty(0, np.int64),
        feature_at=np.empty(0, np.int32),
    )
