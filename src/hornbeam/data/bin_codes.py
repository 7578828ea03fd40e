"""Encoding a column as the indices of given bins. A missing value has the code after the last bin's."""

from collections.abc import Sequence

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array, Column
from hornbeam.utils.arrays import Float64Array, ReadOnlyFloat64Array, UInt8Array
from hornbeam.utils.jit import inline, kernel

BATCH_SIZE = 128


@inline
def find_bins(values: Array, edges: Array, codes: Array) -> None:
    """Write the bin of each of a batch of `values` to `codes`. `edges` must not hold -0.0.

    The binary searches run side by side, on the sign bit of a difference, since a comparison would become a branch.
    """
    for i in range(len(codes)):
        codes[i] = 0
    width = len(edges)
    while width > 1:
        half = width >> 1
        for i in range(len(codes)):
            difference = np.float64(edges[np.uint32(codes[i] + half - 1)] - values[i])
            codes[i] += half & difference.view(np.int64) >> 63
        width -= half
    for i in range(len(codes)):
        if not np.isfinite(values[i]):
            codes[i] = len(edges) if np.isnan(values[i]) else (len(edges) - 1) * (values[i] > 0)


@kernel
def _encode_numbers(values: ReadOnlyFloat64Array, edges: Float64Array, codes: UInt8Array) -> None:
    for start in range(0, len(values), BATCH_SIZE):
        find_bins(values[start:], edges, codes[start : start + BATCH_SIZE])


def allocate_codes(edges: Sequence[Array], row_count: int) -> Array:
    """Return an array for codes by column and row, of the smallest type that suits every column's `edges`."""
    return np.empty((len(edges), row_count), np.uint8 if max(map(len, edges)) < 256 else np.uint16)


def encode_bins(values: Array, column: Column, edges: Array, codes: Array) -> None:
    """Write the bin of each of `values` to `codes`. `edges` has each bin's greatest value."""
    if column.has_levels:
        codes[:] = np.where(values >= 0, values, len(edges))
    else:
        _encode_numbers(as_read_only(values), edges + 0.0, codes)
