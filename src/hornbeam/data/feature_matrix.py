"""A table's values as float64: a dense matrix, or a sparse one that is never densified."""

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.schema import Array


class SparseFeatureMatrix:
    """A SciPy CSR matrix with the subset of the ndarray interface that the library uses."""

    def __init__(self, matrix: Any) -> None:
        self.rows = matrix.tocsr().astype(np.float64, copy=False)
        if not self.rows.has_canonical_format:
            self.rows = self.rows.copy()  # the user's matrix is never changed
            self.rows.sum_duplicates()
        self.shape: tuple[int, int] = self.rows.shape

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        """The number of values that one pass over the table visits."""
        return int(self.rows.nnz) + len(self)

    @cached_property
    def columns(self) -> Any:
        """The same matrix in CSC format."""
        return self.rows.tocsc()

    def __getitem__(self, index: Any) -> Any:
        """`[:, j]` is a dense column and `[i]` a dense row. A slice or an array of rows stays sparse."""
        if isinstance(index, tuple):
            stored = slice(*self.columns.indptr[index[1] : index[1] + 2])
            column = np.zeros(len(self))
            column[self.columns.indices[stored]] = self.columns.data[stored]
            return column
        if isinstance(index, int | np.integer):
            return self.rows[[index]].toarray()[0]
        return SparseFeatureMatrix(self.rows[index])


type FeatureMatrix = Array | SparseFeatureMatrix


def take_rows(cells: FeatureMatrix, rows: Array) -> FeatureMatrix:
    """Select `rows` from `cells`, preserving the memory order. This is several times as fast as indexing."""
    if isinstance(cells, SparseFeatureMatrix):
        return SparseFeatureMatrix(cells.rows[rows])
    return cells.take(rows, axis=0) if cells.flags.c_contiguous else cells.T.take(rows, axis=1).T


def to_dense(cells: FeatureMatrix) -> Array:
    array: Array = cells.rows.toarray() if isinstance(cells, SparseFeatureMatrix) else cells
    return array


def has_missing(cells: FeatureMatrix) -> bool:
    values = cells.rows.data if isinstance(cells, SparseFeatureMatrix) else cells
    return bool(values.size and np.isnan(values.min()))
