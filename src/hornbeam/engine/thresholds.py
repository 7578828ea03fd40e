"""Choosing a threshold between two adjacent values. It is always finite, and low <= threshold < high."""

import math

import numpy as np

from hornbeam.utils.arrays import Float64Array
from hornbeam.utils.jit import inline, kernel, linked, routine

_EXACT_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
_MAX_DIGITS = 15
_MIN_FLOAT = -1.7976931348623157e308


@routine
def compute_midpoint(low: float, high: float) -> float:
    """Return the midpoint of `low` and `high`, without the rounding error from adding two decimals."""
    if low == -np.inf:
        return 0.0 if high > 0 else max(2 * high - 1, _MIN_FLOAT)
    middle = low / 2 + high / 2
    if not low <= middle < high:
        return low
    rounded = np.rint(middle * 1e9) / 1e9
    if low <= rounded < high and abs(rounded - middle) <= 4e-16 * max(-low, high):
        return float(rounded)
    return middle


@inline
def _round_to_exponent(value: float, exponent: int) -> float:
    """Round `value` to a multiple of 10 ** `exponent`, as the float that its decimal digits would parse to."""
    power = _EXACT_POWERS_OF_TEN[abs(exponent)]
    return float(np.rint(value / power) * power if exponent >= 0 else np.rint(value * power) / power)


@linked
def find_shortest_decimal(low: float, high: float) -> float:
    """Return the midpoint of `low` and `high`, rounded to the fewest digits that still separate them.

        53.9 and 54.6 -> 54        43.3 and 43.4 -> 43.35        5 and 6 -> 5

    Only an integer may serve as its own threshold. A fraction such as 43.3 is slightly larger once it has
    been stored as a float32, and would then fall on the other side.
    """
    if low < 0 < high:
        return 0.0
    middle = compute_midpoint(low, high)
    if middle == 0:
        return 0.0
    low_is_integer = np.isfinite(low) and low == np.floor(low)
    first_exponent = math.floor(math.log10(abs(middle)))
    for exponent in range(first_exponent, first_exponent - _MAX_DIGITS, -1):
        if exponent < 0 and low_is_integer:
            return low + 0.0
        if abs(exponent) >= len(_EXACT_POWERS_OF_TEN):
            break
        candidate = _round_to_exponent(middle, exponent)
        if candidate == low and low_is_integer:
            return candidate
        as_float32 = np.float64(np.float32(candidate))
        if low < candidate < high and as_float32 != low and as_float32 != high:
            return candidate
    return middle


@kernel
def find_shortest_decimals(lows: Float64Array, highs: Float64Array, thresholds: Float64Array) -> None:
    for i in range(len(lows)):
        thresholds[i] = find_shortest_decimal(lows[i], highs[i]) if lows[i] < highs[i] else lows[i]
