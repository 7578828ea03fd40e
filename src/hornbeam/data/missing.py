"""Counting the missing values in the columns of a feature matrix."""

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix, has_missing
from hornbeam.data.matrix import BLOCK_ROWS, Matrix, as_read_only, get_dense_value, get_value_with_prefetch, to_matrix
from hornbeam.data.schema import Array
from hornbeam.utils.arrays import Float64Array, Int64Array, ReadOnlyFloat64Array
from hornbeam.utils.jit import kernel
from hornbeam.utils.threads import ThreadPool


@kernel
def _count_missing(
    matrix: Matrix, features: Int64Array, n_rows: int, counts: ReadOnlyFloat64Array, missing: Float64Array
) -> None:
    for start in range(0, n_rows, BLOCK_ROWS):
        for j in range(len(features)):
            n_missing = 0
            for row in range(start, min(start + BLOCK_ROWS, n_rows)):
                n_missing += np.isnan(get_value_with_prefetch(matrix, row, features[j]))
            if not (n_missing and len(counts)):
                missing[j] += n_missing
                continue
            for row in range(start, min(start + BLOCK_ROWS, n_rows)):
                missing[j] += counts[row] * np.isnan(get_dense_value(matrix, row, features[j]))


def count_missing_values(cells: FeatureMatrix, features: Array, row_counts: Array | None, threads: ThreadPool) -> Array:
    """Return the number of rows of `cells` that lack each of `features`. A row stands for its entry in `row_counts`."""
    missing = np.zeros(len(features))
    if isinstance(cells, SparseFeatureMatrix):
        for index, feature in enumerate(features.tolist() if has_missing(cells) else []):
            missing[index] = np.sum(np.isnan(cells[:, feature]) * (1.0 if row_counts is None else row_counts))
    elif len(features):
        matrix, counts = to_matrix(cells), as_read_only(np.empty(0) if row_counts is None else row_counts)
        parts = threads.limit_by_work_size(len(features) * len(cells) // 8).split_range(len(features), max_length=64)
        threads.map(lambda part: _count_missing(matrix, features[part], len(cells), counts, missing[part]), parts)
    return missing
