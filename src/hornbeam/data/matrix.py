"""The representation of a table's values in compiled code."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.utils.arrays import ReadOnlyFloat64Array, ReadOnlyInt32Array
from hornbeam.utils.intrinsics import prefetch
from hornbeam.utils.jit import inline, routine

BLOCK_ROWS = 128  # rows per block; a block stays in the CPU cache while its columns are read


def as_read_only(array: Array) -> Array:
    """Return a contiguous read-only view of `array`. Numba treats a writable array as a different type."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


_NO_INDEX = as_read_only(np.empty(0, np.int32))


class Matrix(NamedTuple):
    """A single type for dense matrices in either memory order and for CSR matrices."""

    flat: ReadOnlyFloat64Array
    row_step: int
    column_step: int
    sparse_index: ReadOnlyInt32Array  # empty if dense; otherwise the CSR row offsets, followed by the column indices


def to_matrix(cells: FeatureMatrix) -> Matrix:
    n_rows, n_columns = cells.shape
    if isinstance(cells, SparseFeatureMatrix):
        index = np.concatenate([cells.rows.indptr, cells.rows.indices], dtype=np.int32, casting="same_kind")
        return Matrix(as_read_only(cells.rows.data), 0, 0, as_read_only(index))
    if cells.flags.c_contiguous:
        return Matrix(as_read_only(cells.ravel()), n_columns, 1, _NO_INDEX)
    return Matrix(as_read_only(cells.ravel(order="F")), 1, n_rows, _NO_INDEX)


@inline
def get_dense_value(matrix: Matrix, row: int, column: int) -> float:
    value: float = matrix.flat[np.uint64(row * matrix.row_step + column * matrix.column_step)]
    return value


@inline
def get_value_with_prefetch(matrix: Matrix, row: int, column: int) -> float:
    """Return the dense value at `row` and `column`, and prefetch the next block, for column-wise loops over a block."""
    prefetch(matrix.flat, (row + BLOCK_ROWS) * matrix.row_step + column * matrix.column_step)
    return get_dense_value(matrix, row, column)


@routine
def _get_sparse_value(values: Array, index: Array, row: int, column: int) -> float:
    columns = index[len(index) - len(values) :]
    offset = np.int64(index[row])
    width = index[row + 1] - offset
    if width == 0:
        return 0.0
    while width > 1:  # branchless binary search
        half = width >> 1
        offset += half * (columns[np.uint64(offset + half)] <= column)
        width -= half
    return float(values[np.uint64(offset)]) if columns[np.uint64(offset)] == column else 0.0


@inline
def get_matrix_value(matrix: Matrix, row: int, column: int) -> float:
    if len(matrix.sparse_index):
        return _get_sparse_value(matrix.flat, matrix.sparse_index, row, column)
    return get_dense_value(matrix, row, column)
