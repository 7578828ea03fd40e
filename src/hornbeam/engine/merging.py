"""Merging equal rows into weighted samples. No split can separate them, so the tree is identical and grows faster.

Rows merge if they agree in every column and, for classes, in their class. A numeric target keeps its mean and variance:

    x  1  1  2  1         x         1  2
    y  4  6  9  5   ->    y         5  9
                          weight    3  1
                          variance  2/3  0
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.hashing import update_row_hashes
from hornbeam.data.matrix import Matrix, as_read_only, get_dense_value, to_matrix
from hornbeam.data.schema import Array
from hornbeam.engine.nodes import Targets
from hornbeam.utils.arrays import Float64Array, Int32Array, ReadOnlyFloat64Array, UInt64Array
from hornbeam.utils.jit import int64, kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

_MIN_CELLS = 100_000  # on a smaller table, merging takes longer than growth
_MIN_ROWS_PER_GROUP = 2.5  # with fewer, weighted samples cost more than they save
_EXPECTED_PAIRS = 20  # in the row sample, at exactly `_MIN_ROWS_PER_GROUP` rows per group
_EMPTY = -1


class EqualRows(NamedTuple):
    groups: Array  # by row
    first_rows: Array  # by group


@kernel
def _assign_group_ids(hashes: UInt64Array, table: Int32Array, groups: Int32Array, first_rows: Int32Array) -> int:
    """Number the distinct `hashes` in order of appearance. Return their count, or -1 if `first_rows` is full."""
    mask = np.uint64(len(table) - 1)
    n_groups = 0
    for row in range(len(hashes)):
        bucket = hashes[row] & mask
        while table[bucket] != _EMPTY and hashes[first_rows[table[bucket]]] != hashes[row]:
            bucket = (bucket + np.uint64(1)) & mask
        if table[bucket] == _EMPTY:
            if n_groups == len(first_rows):
                return -1
            table[bucket] = n_groups
            first_rows[n_groups] = row
            n_groups += 1
        groups[row] = table[bucket]
    return n_groups


@kernel
def _count_differences(
    matrix: Matrix, n_columns: int, first_row: int, groups: Int32Array, first_rows: Int32Array
) -> int:
    n_differences = 0
    for i in range(len(groups)):
        other_row = int64(first_rows[groups[i]])
        for feature in range(n_columns):
            value = get_dense_value(matrix, first_row + i, feature)
            other = get_dense_value(matrix, other_row, feature)
            n_differences += (value != other) & ((value == value) | (other == other))
    return n_differences


def _group_by_hash(cells: Array, classes: Array | None, max_groups: int, threads: ThreadPool) -> EqualRows | None:
    hashes = np.ones(len(cells), np.uint64)
    if classes is not None:
        update_row_hashes(hashes, classes.astype(np.float64)[:, None], np.arange(1))
    update_row_hashes(hashes, cells, np.arange(cells.shape[1]), threads)
    table = np.full(2 << max_groups.bit_length(), _EMPTY, np.int32)
    groups, first_rows = np.empty(len(cells), np.int32), np.empty(max_groups, np.int32)
    n_groups = _assign_group_ids(hashes, table, groups, first_rows)
    return None if n_groups < 0 else EqualRows(groups, first_rows[:n_groups])


def find_equal_rows(cells: Array, classes: Array | None, threads: ThreadPool) -> EqualRows | None:
    """Group the equal rows of `cells`, or return None if too few repeat. A sample of rows is tested first."""
    n_rows, n_columns = cells.shape
    if cells.size < _MIN_CELLS:
        return None
    sample_size = min(int(math.sqrt(2 * _EXPECTED_PAIRS * n_rows / (_MIN_ROWS_PER_GROUP - 1))), n_rows)
    sampled_rows = np.random.default_rng(0).choice(n_rows, sample_size, replace=False, shuffle=False)
    sampled_classes = None if classes is None else classes[sampled_rows]
    if not _group_by_hash(
        cells[sampled_rows], sampled_classes, max(sample_size - _EXPECTED_PAIRS, 0), SINGLE_THREAD_POOL
    ):
        return None
    equal_rows = _group_by_hash(cells, classes, int(n_rows / _MIN_ROWS_PER_GROUP), threads)
    if equal_rows is None:
        return None

    # Different rows could share a hash, however unlikely that is.
    matrix, (groups, first_rows) = to_matrix(cells), equal_rows
    differences = threads.map(
        lambda part: _count_differences(matrix, n_columns, part.start, groups[part], first_rows),
        threads.split_range(n_rows),
    )
    classes_agree = classes is None or np.array_equal(classes[first_rows].take(groups), classes)
    return equal_rows if classes_agree and not any(differences) else None


@kernel
def _compute_group_moments(
    groups: Int32Array,
    y: ReadOnlyFloat64Array,
    weights: ReadOnlyFloat64Array,
    totals: Float64Array,
    means: Float64Array,
    variances: Float64Array,
) -> None:
    """Compute per-group moments of `y` by Welford's method, so that equal targets have exactly zero variance."""
    for row in range(len(groups)):
        if weights[row] > 0:
            group = groups[row]
            totals[group] += weights[row]
            deviation = y[row] - means[group]
            means[group] += deviation * (weights[row] / totals[group])
            variances[group] += weights[row] * deviation * (y[row] - means[group])
    for group in range(len(totals)):
        variances[group] = max(variances[group] / totals[group], 0.0) if totals[group] else 0.0


def merge_targets(equal_rows: EqualRows, targets: Targets, classifies: bool) -> Targets:
    """Aggregate `targets` by group. A group whose rows all have zero weight has zero weight."""
    groups, first_rows = equal_rows
    counts = np.bincount(groups, targets.counts, len(first_rows)).astype(np.float64)
    if classifies:
        weights = counts if targets.weights is targets.counts else np.bincount(groups, targets.weights, len(first_rows))
        return Targets(targets.y[first_rows], weights, counts)
    row_weights = np.ones(len(groups)) if targets.weights is None else targets.weights
    weights, means, variances = np.zeros((3, len(first_rows)))
    _compute_group_moments(groups, as_read_only(targets.y), as_read_only(row_weights), weights, means, variances)
    return Targets(means, weights, counts, variances)
