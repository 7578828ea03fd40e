"""Detection of duplicate rows, so that they are held out together.

A duplicate in the training rows leaks a held-out row's target. But where the columns have few values, rows
also repeat by chance, and new rows will do the same. Two signs distinguish the cases. Rows that repeat by chance
have near neighbours, which differ a little in a column or two, and they often disagree on the target. A copied
row has no near neighbours, and its copies agree.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.hashing import update_row_hashes
from hornbeam.data.identifiers import has_mostly_unique_levels
from hornbeam.data.matrix import Matrix, as_read_only, get_dense_value, to_matrix
from hornbeam.data.schema import Array, Schema
from hornbeam.utils.arrays import Float64Array, Int64Array, ReadOnlyFloat64Array, ReadOnlyInt32Array
from hornbeam.utils.jit import inline, kernel

_MIN_DISTINCT_ROWS = 50  # fewer are a table of few values, however they lie
_SAMPLE_SIZE = 31  # of the repeated rows; the majority decides
_MAX_DIFFERING_COLUMNS = 2  # a change of level changes two one-hot columns
_MAX_DISCRETE_VALUES = 32  # in such a column, any other value is one step away
_STEP_SAMPLE_SIZE = 5_000


@inline
def _score_difference(value: float, other: float, step: float) -> int:
    """Return 0 for equal values, 1 for a difference of at most `step`, and more than the limit for a larger one."""
    if value == other or (np.isnan(value) and np.isnan(other)):
        return 0
    return _MAX_DIFFERING_COLUMNS + 1 if abs(value - other) > step else 1


@inline
def _is_near(matrix: Matrix, row: int, other: int, features: Array, steps: Array) -> bool:
    n_differences = 0
    for i in range(len(features)):
        value = get_dense_value(matrix, row, features[i])
        n_differences += _score_difference(value, get_dense_value(matrix, other, features[i]), steps[i])
        if n_differences > _MAX_DIFFERING_COLUMNS:
            return False
    return n_differences > 0


@kernel
def _has_neighbour(matrix: Matrix, n_rows: int, row: int, features: Int64Array, steps: Float64Array) -> bool:
    for other in range(n_rows):  # noqa: SIM110, since Numba has no generator expressions
        if _is_near(matrix, row, other, features, steps):
            return True
    return False


@kernel
def _has_sparse_neighbour(
    starts: ReadOnlyInt32Array, columns: ReadOnlyInt32Array, values: ReadOnlyFloat64Array, row: int, steps: Float64Array
) -> bool:
    """Return whether `row` of a CSR matrix has a near neighbour, by merging each pair of rows' stored values."""
    for other in range(len(starts) - 1):
        a = starts[row]
        b = starts[other]
        n_differences = 0
        while n_differences <= _MAX_DIFFERING_COLUMNS and (a < starts[row + 1] or b < starts[other + 1]):
            column_a = columns[a] if a < starts[row + 1] else len(steps)
            column_b = columns[b] if b < starts[other + 1] else len(steps)
            value = values[a] if column_a <= column_b else 0.0
            other_value = values[b] if column_b <= column_a else 0.0
            a += column_a <= column_b
            b += column_b <= column_a
            n_differences += _score_difference(value, other_value, steps[min(column_a, column_b)])
        if 0 < n_differences <= _MAX_DIFFERING_COLUMNS:
            return True
    return False


def _row_has_neighbour(cells: FeatureMatrix, row: int, features: Array, steps: Array) -> bool:
    if isinstance(cells, SparseFeatureMatrix):
        stored = cells.rows
        return _has_sparse_neighbour(
            as_read_only(stored.indptr), as_read_only(stored.indices), as_read_only(stored.data), row, steps
        )
    return _has_neighbour(to_matrix(cells), len(cells), row, features, steps)


def _compute_min_step(values: Array) -> float:
    """Return the smallest difference between distinct `values`, or infinity if there are few of them."""
    distinct = np.unique(values[np.isfinite(values)])
    return np.inf if len(distinct) <= _MAX_DISCRETE_VALUES else float(np.diff(distinct).min())


def _select_compared_features(cells: FeatureMatrix, schema: Schema) -> Array:
    """Return the indices of all columns but the identifiers, which duplicates need not share."""
    features = []
    for feature, column in enumerate(schema.columns):
        if 2 * len(column.levels) > len(cells):
            codes = cells[:, feature]
            if has_mostly_unique_levels(np.bincount(codes[codes >= 0].astype(np.intp)), len(cells)):
                continue
        features.append(feature)
    return np.array(features, np.intp)


def _sample_repeated_hashes(hashes: Array, counts: Array | None) -> tuple[Array, int]:
    """Return a sample of the repeated `hashes`, weighted by their repeats, and the number of distinct hashes."""
    n_rows: Array
    if counts is None:
        distinct, n_rows = np.unique(hashes, return_counts=True)
    else:
        distinct, indices = np.unique(hashes, return_inverse=True)
        n_rows = np.bincount(indices, counts)
    repeats = np.cumsum(np.maximum(n_rows - 1, 0))
    if repeats[-1] < 1:
        return distinct[:0], len(distinct)
    offsets = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE * repeats[-1]
    return distinct[repeats.searchsorted(offsets)], len(distinct)


class Duplicates(NamedTuple):
    """Whether rows repeat, and why."""

    by_chance: bool = False
    copies: Array | None = None  # a group per row, which its copies share


def find_duplicates(cells: FeatureMatrix, schema: Schema, y: Array, counts: Array | None) -> Duplicates:
    """Find the duplicate rows of `cells`. Row `i` represents `counts[i]` equal rows, if `counts` is given."""
    features = _select_compared_features(cells, schema)
    hashes = np.ones(len(cells), np.uint64)
    update_row_hashes(hashes, cells, features)
    sampled_hashes, n_distinct = _sample_repeated_hashes(hashes, counts)
    if not len(sampled_hashes):
        return Duplicates()
    if n_distinct < _MIN_DISTINCT_ROWS:
        return Duplicates(by_chance=True)
    sample = cells[:: len(cells) // _STEP_SAMPLE_SIZE + 1]
    steps = np.array([np.inf if schema.columns[f].has_levels else _compute_min_step(sample[:, f]) for f in features])
    # If one row in k repeats by chance, then neighbours lie within about k steps.
    n_rows = len(cells) if counts is None else float(counts.sum())
    steps *= max(n_rows / max(n_rows - n_distinct, 1), 1.5)
    n_by_chance = 0
    for repeated in sampled_hashes:
        rows = np.flatnonzero(hashes == repeated)
        targets_differ = (y[rows] != y[rows[0]]).any()
        if targets_differ or _row_has_neighbour(cells, int(rows[0]), features, steps):
            n_by_chance += 1
        if 2 * n_by_chance > len(sampled_hashes):
            return Duplicates(by_chance=True)
    _, first_rows, groups = np.unique(hashes, return_index=True, return_inverse=True)
    in_order_of_appearance = np.argsort(np.argsort(first_rows))
    return Duplicates(copies=in_order_of_appearance[groups])
