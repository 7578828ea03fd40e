"""Converting a column's values into sorted keys, inside a kernel. The sorts are stable."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.records import MISSING_RANK, POSITION, copy_into
from hornbeam.utils.arrays import Float64Array, Int64Array, UInt32Array
from hornbeam.utils.jit import inline, int64, linked, routine

_MAX_SMALL_SORT_KEYS = 20
_MAX_DIGIT_BITS = 12
_EXTRA_BITS = 9  # beyond those needed to index the values, so that few different values share their leading bits
_MAGNITUDE_MASK = 0x7FFFFFFFFFFFFFFF
_INFINITY_BITS = 0x7FF0000000000000  # the magnitudes above this are NaN


class SortScratch(NamedTuple):
    values: Float64Array  # for the caller to gather a column into
    temp: Int64Array
    counters: UInt32Array


def allocate_sort_scratch(n_values: int) -> SortScratch:
    return SortScratch(np.empty(n_values), np.empty(n_values, np.int64), np.empty(1 << _MAX_DIGIT_BITS, np.uint32))


@inline
def bit_length(number: int) -> int:
    n_bits = 0
    while number >> n_bits:
        n_bits += 1
    return n_bits


@routine
def _sort_by_digit(keys: Array, shift: int, counters: Array, result: Array) -> None:
    mask = np.uint32(len(counters) - 1)
    for digit in range(len(counters)):
        counters[digit] = 0
    for key in keys:
        counters[key >> (shift & 63) & mask] += 1
    offset = 0
    for digit in range(len(counters)):
        count = counters[digit]
        counters[digit] = offset
        offset += count
    for key in keys:
        digit = key >> (shift & 63) & mask
        result[counters[digit]] = key
        counters[digit] += 1


@linked
def sort_keys(keys: Int64Array, n_bits: int, temp: Int64Array, counters: UInt32Array) -> None:
    """Radix-sort `keys` whose ranks have `n_bits` bits. A short array is sorted by counting the smaller keys."""
    source = keys
    target = temp[: len(keys)]
    if len(keys) <= _MAX_SMALL_SORT_KEYS:
        for key in keys:
            n_smaller = 0
            for other in keys:
                n_smaller += other < key
            target[np.uint32(n_smaller)] = key
        copy_into(keys, target)
        return
    max_digit_bits = min(bit_length(len(keys)) + 1, _MAX_DIGIT_BITS)
    n_passes = (n_bits + max_digit_bits - 1) // max_digit_bits
    for pass_index in range(n_passes):
        digit_bits = (n_bits + n_passes - 1) // n_passes
        _sort_by_digit(source, 32 + pass_index * digit_bits, counters[: 1 << digit_bits], target)
        source, target = target, source
    if n_passes % 2:
        copy_into(keys, source)


@routine
def _write_leading_bits(bits: Array, n_bits: int, keys: Array) -> int:
    """Fill `keys` with approximate ranks that are monotonic in the value. Return the non-missing count.

    A float's bits order its magnitude. Zero and NaN, which can be very common, get dedicated ranks:

        0 .. negatives .. | zero | .. positives .. | NaN
    """
    min_magnitude = _MAGNITUDE_MASK
    max_magnitude = 0
    n_known = 0
    has_negatives = False
    for value in bits:
        magnitude = value & _MAGNITUDE_MASK
        is_known = magnitude <= _INFINITY_BITS
        min_magnitude = min(min_magnitude, magnitude if magnitude else _MAGNITUDE_MASK)
        max_magnitude = max(max_magnitude, magnitude if is_known else 0)
        has_negatives |= value < 0
        n_known += is_known
    zero_rank = 1 << (n_bits - 1) if has_negatives else 0
    last_rank = (1 << n_bits) - 1
    span = max(max_magnitude - min_magnitude, 0)
    shift = 0
    while span >> shift > last_rank - zero_rank - 2:
        shift += 1
    for i in range(len(bits)):
        magnitude = bits[i] & _MAGNITUDE_MASK
        distance = ((magnitude - min_magnitude) >> (shift & 63)) + 1 if magnitude else 0
        rank = zero_rank - distance if bits[i] < 0 else zero_rank + distance
        keys[i] = (rank if magnitude <= _INFINITY_BITS else last_rank) << 32 | i
    return n_known


@routine
def _try_insertion_sort(values: Array, keys: Array, ordered: Array) -> bool:
    """Insertion-sort `keys` by value, and fill `ordered`. Return False if the move budget is exceeded."""
    move_budget = 8 * len(keys) + 200
    max_value = -np.inf
    for i in range(len(keys)):
        key = keys[i]
        value = values[key & POSITION]
        ordered[i] = value
        if value >= max_value:
            max_value = value
            continue
        j = i
        while j and ordered[j - 1] > value:
            ordered[j] = ordered[j - 1]
            keys[j] = keys[j - 1]
            j -= 1
        ordered[j] = value
        keys[j] = key
        move_budget -= i - j
        if move_budget < 0:
            return False
    return True


@routine
def _sort_by_all_bits(values: Array, keys: Array, temp: Array, counters: Array) -> None:
    """Sort `keys` by all 64 bits of `values`, in four stable passes from the least significant bits up."""
    for shift in range(0, 64, 16):
        for i in range(len(keys)):
            position = keys[i] & POSITION
            bits = np.float64(values[position] + 0.0).view(np.int64)  # normalizes -0.0 to 0.0
            unsigned = (
                ~bits if bits < 0 else bits | ~_MAGNITUDE_MASK
            )  # read without a sign, it orders as the value does
            keys[i] = (unsigned >> shift & 0xFFFF) << 32 | position
        sort_keys(keys, int64(16), temp, counters)


@linked
def sort_values(values: Float64Array, keys: Int64Array, temp: Int64Array, counters: UInt32Array) -> None:
    """Fill `keys` with the sorted keys of the numeric `values`."""
    n_bits = 30 if len(values) <= _MAX_SMALL_SORT_KEYS else min(bit_length(len(values)) + _EXTRA_BITS, 30)
    n_known = _write_leading_bits(values.view(np.int64), n_bits, keys)
    sort_keys(keys, n_bits, temp, counters)
    known_keys = keys[:n_known]
    ordered = temp.view(np.float64)
    while not _try_insertion_sort(values, known_keys, ordered):
        _sort_by_all_bits(values, known_keys, temp, counters)
    rank = 0
    previous = ordered[0]
    for i in range(len(known_keys)):
        rank += ordered[i] != previous
        previous = ordered[i]
        known_keys[i] = rank << 32 | known_keys[i] & POSITION
    for i in range(n_known, len(keys)):
        keys[i] = MISSING_RANK << 32 | keys[i] & POSITION


@routine
def sort_levels(values: Array, n_levels: int, keys: Array, temp: Array, counters: Array) -> None:
    """Fill `keys` with the sorted keys of `values`, which are level indices and serve as ranks."""
    for i in range(len(values)):
        keys[i] = (n_levels if np.isnan(values[i]) else int(values[i])) << 32 | i
    sort_keys(keys, bit_length(n_levels), temp, counters)
