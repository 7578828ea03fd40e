"""64-bit hashes of a table's rows."""

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.matrix import BLOCK_ROWS, Matrix, as_read_only, get_value_with_prefetch, to_matrix
from hornbeam.data.schema import Array
from hornbeam.utils.arrays import ReadOnlyInt64Array, UInt64Array
from hornbeam.utils.jit import kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool


@kernel
def _hash_rows(matrix: Matrix, features: ReadOnlyInt64Array, first_row: int, hashes: UInt64Array) -> None:
    for first in range(0, len(hashes), BLOCK_ROWS):
        block = hashes[first : first + BLOCK_ROWS]
        for feature in features:
            for i in range(len(block)):
                value = get_value_with_prefetch(matrix, first_row + first + i, feature)
                bits = np.float64(np.nan if value != value else value + 0.0).view(np.uint64)
                mixed = (block[i] ^ bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
                block[i] = mixed ^ mixed >> np.uint64(29)


def update_row_hashes(
    hashes: Array, cells: FeatureMatrix, features: Array, threads: ThreadPool = SINGLE_THREAD_POOL
) -> None:
    """Update `hashes` in place with the columns `features` of `cells`. Equal rows keep equal hashes."""
    if not isinstance(cells, SparseFeatureMatrix):
        matrix, features = to_matrix(cells), as_read_only(features)
        threads.map(
            lambda part: _hash_rows(matrix, features, part.start, hashes[part]), threads.split_range(len(hashes))
        )
        return
    csr_matrix = cells.rows
    values, columns = (
        np.where(np.isnan(csr_matrix.data), np.nan, csr_matrix.data),
        csr_matrix.indices.astype(np.float64),
    )
    entry_hashes = np.ones(csr_matrix.nnz, np.uint64)
    _hash_rows(to_matrix(np.column_stack([columns, values])), as_read_only(np.arange(2)), 0, entry_hashes)
    sums = np.append(np.uint64(0), np.cumsum(entry_hashes * (values != 0), dtype=np.uint64))
    hashes += np.diff(sums[csr_matrix.indptr])
