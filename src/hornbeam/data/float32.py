"""Decimals that were stored as float32.

A float32 holds 0.1 as 0.10000000149 and 0.7 as 0.69999998808. C4.5 puts its thresholds on training values, so
such a difference would route a row to the other child. Thresholds therefore use the larger of the two forms of
a value, and rows that are scored use the smaller.
"""

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.utils.arrays import Float64Array, ReadOnlyFloat32Array, ReadOnlyUInt32Array
from hornbeam.utils.jit import kernel

# Indexed by a float32's exponent bits: the power of ten that leaves seven digits before the point, or 0 if no
# exact one does. A float32 is then at most one unit in the seventh digit away from its decimal.
_SCALES = np.array(
    [
        float(10**decimal_places)
        if 0 < (decimal_places := 6 - int(np.floor((exponent - 127) * np.log10(2)))) < 23
        else 0.0
        for exponent in range(256)
    ]
)


@kernel
def _widen_values(
    values: ReadOnlyFloat32Array, bits: ReadOnlyUInt32Array, direction: float, widened: Float64Array
) -> None:
    for i in range(len(values)):
        value = np.float64(values[i])
        scale = _SCALES[bits[i] >> 23 & 255]
        six_digits = np.rint(value * scale / 10) * 10 / scale
        seven_digits = np.rint(value * scale) / scale
        decimal = six_digits if np.float32(six_digits) == values[i] else seven_digits
        use_decimal = (np.float32(decimal) == values[i]) & (direction * (decimal - value) > 0)
        widened[i] = decimal if use_decimal else value


def _convert_to_float64(values: Array, direction: float) -> Array:
    flat = np.ascontiguousarray(values, np.float32).ravel()
    flat.flags.writeable = False  # `ravel` made a view, so the caller's array is untouched
    widened = np.empty(len(flat))
    with np.errstate(invalid="ignore"):
        _widen_values(flat, flat.view(np.uint32), direction, widened)
    return widened.reshape(values.shape)


def is_float32(values: Array) -> bool:
    return values.dtype.kind == "f" and values.dtype.itemsize == 4


def widen_rounding_down(values: Array) -> Array:
    """Convert float32 `values` to float64, each the minimum of itself and the short decimal that it represents."""
    return _convert_to_float64(values, -1.0)


def widen_rounding_up(values: Array) -> Array:
    """Return float64 `values`, each rounded up to a short decimal if it is that decimal's float32 representation."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return np.where(narrow == values, _convert_to_float64(narrow, 1.0), values)
