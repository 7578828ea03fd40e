"""Histograms: the sums over a node's samples for each value of each binned column.

A bin is a few adjacent floats. The count is there only if it can differ from the weight:

    criteria with class sums    | weight of class 0 | of class 1 | ... | count |
    the other criteria          | amount | weight | squares | count |

`squares` sums the squared amounts, for GRADIENT. It comes with the count, so that a sample is one vector addition.

After a binary split, only the smaller child's histogram is computed from samples. The larger child's is the
parent's minus the smaller child's.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import is_tweedie, uses_class_sums
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import ANY, INTEGER, UNIT, RankedColumns, Samples, Terms, fill_zeros
from hornbeam.utils.arrays import Float64Array, Float64Array2D, Int64Array
from hornbeam.utils.intrinsics import add_values, prefetch
from hornbeam.utils.jit import Record, inline, int64, linked, routine

WEIGHTED_BIN_WIDTH = 4
COLUMNS_PER_PASS = 32  # their codes fill one cache line
_PREFETCH_DISTANCE = 12
_MAX_ROUNDING_ERROR = 1e-7


class BinLayout(NamedTuple):
    by_class: bool
    width: int
    weighting: int
    centre: float  # the target from which amounts are measured


@inline
def get_bin_width(params: GrowthParams, weighting: int) -> int:
    if uses_class_sums(params.criterion):
        return params.n_classes + int(weighting == ANY)
    return WEIGHTED_BIN_WIDTH if weighting == ANY else 2


@inline
def count_binned_slots(min_samples: Array, n_samples: int, max_slots: int) -> int:
    """Return the number of slots, up to `max_slots`, that a node of `n_samples` searches as histograms."""
    n_slots = max_slots
    while n_slots and min_samples[n_slots - 1] > n_samples:
        n_slots -= 1
    return n_slots


@inline
def _add_to_bins(row_codes: Array, first_bins: Array, sums: tuple[float, ...], bins: Array) -> None:
    """Add `sums` to one row's bin in each column."""
    width = len(sums)
    j = 0
    while j + 4 <= len(first_bins):  # all four addresses are known before the first store, which may alias the codes
        a = int64(first_bins[np.uint32(j)] + row_codes[np.uint32(j)])
        b = int64(first_bins[np.uint32(j + 1)] + row_codes[np.uint32(j + 1)])
        c = int64(first_bins[np.uint32(j + 2)] + row_codes[np.uint32(j + 2)])
        d = int64(first_bins[np.uint32(j + 3)] + row_codes[np.uint32(j + 3)])
        add_values(bins, a * width, sums)
        add_values(bins, b * width, sums)
        add_values(bins, c * width, sums)
        add_values(bins, d * width, sums)
        j += 4
    while j < len(first_bins):
        add_values(bins, int64(first_bins[np.uint32(j)] + row_codes[np.uint32(j)]) * width, sums)
        j += 1


@routine
def add_samples(
    codes: Array, first_bins: Array, first_slot: int, samples: Samples, layout: BinLayout, bins: Array
) -> None:
    """Accumulate `samples` into the `bins` of consecutive slots from `first_slot`, located by `first_bins`."""
    by_class, width, weighting, centre = layout
    rows = samples.rows
    flat_width = np.uint32(width)
    for i in range(len(rows)):
        prefetch(codes, int64(rows[min(i + _PREFETCH_DISTANCE, len(rows) - 1)]) * codes.shape[1] + first_slot)
        row_codes = codes[rows[i]][first_slot:]
        weight = 1.0 if weighting == UNIT else samples.weights[i]
        if by_class:
            label = np.uint32(samples.targets[i])
            for j in range(len(first_bins)):
                bins[(first_bins[j] + row_codes[j]) * flat_width + label] += weight
            for j in range(len(first_bins) if weighting == ANY else 0):
                bins[(first_bins[j] + row_codes[j]) * flat_width + np.uint32(width - 1)] += samples.counts[i]
        elif weighting == ANY:
            sums = weight * (samples.targets[i] - centre), weight, 0.0, samples.counts[i]
            _add_to_bins(row_codes, first_bins, sums, bins)
        else:
            _add_to_bins(row_codes, first_bins, (weight * (samples.targets[i] - centre), weight), bins)


@routine
def fill_gradient_histogram(
    codes: Array, first_bins: Array, rows: Array, gradients: Array, counts: Array, bins: Array
) -> None:
    """Compute all `bins` of `rows`. `gradients` has each row's amount and weight; `counts` is empty for all ones."""
    fill_zeros(bins)
    n_columns = codes.shape[1]
    for first in range(0, n_columns, COLUMNS_PER_PASS):
        pass_bins = first_bins[first : min(first + COLUMNS_PER_PASS, n_columns)]
        for i in range(len(rows)):
            ahead = int64(rows[np.uint32(min(i + _PREFETCH_DISTANCE, len(rows) - 1))])
            prefetch(codes, ahead * n_columns + first)
            prefetch(gradients, 2 * ahead)
            row = rows[i]
            amount, count = gradients[row, 0], counts[row] if len(counts) else 1.0
            sums = amount, gradients[row, 1], amount * amount / count if count != 1 else amount * amount, count
            _add_to_bins(codes[row][first:], pass_bins, sums, bins)


@linked
def fill_histogram(
    ranked: RankedColumns, slots: tuple[int, int], samples: Samples, layout: BinLayout, histogram: Float64Array
) -> None:
    """Compute the bins of the slots from `slots[0]` up to `slots[1]`."""
    start, stop = slots
    width = layout.width
    fill_zeros(histogram[int64(ranked.first_bins[start]) * width : int64(ranked.first_bins[stop]) * width])
    for first in range(start, stop, COLUMNS_PER_PASS):
        first_bins = ranked.first_bins[first : min(first + COLUMNS_PER_PASS, stop)]
        add_samples(ranked.codes, first_bins, first, samples, layout, histogram)


@inline
def get_bin_layout(params: GrowthParams, node: Record) -> BinLayout:
    by_class = uses_class_sums(params.criterion)
    return BinLayout(
        by_class, get_bin_width(params, int64(node.weighting)), int64(node.weighting), node.histogram_centre
    )


@inline
def needs_own_histogram(params: GrowthParams, node: Record) -> bool:
    """Return whether the summarized `node` must compute its histogram. If so, initialize its fields.

    Class sums are integers, so subtraction is exact. Sums of a numeric target carry rounding errors of
    the magnitude of the ancestor that computed them, and are reused only while those are far below the tie tolerance.
    """
    if node.has_histogram and node.impurity >= node.min_histogram_impurity:
        return False
    node.has_histogram = True
    node.histogram_centre = node.centre
    node.min_histogram_impurity = (
        0.0 if params.n_classes else node.impurity * min(_MAX_ROUNDING_ERROR * node.weight, 1 / 8)
    )
    return True


@inline
def can_subtract_histogram(params: GrowthParams, node: Record) -> bool:
    """Return False under TWEEDIE or arbitrary weights: zero-event tests and such sums need exact bins."""
    return bool(node.weighting != ANY and not is_tweedie(params.criterion))


@inline
def subtract_histogram(histogram: Array, subtrahend: Array) -> None:
    for i in range(len(histogram)):
        histogram[i] -= subtrahend[i]


@linked
def convert_bins_to_samples(
    bins: Float64Array, layout: BinLayout, keys: Int64Array, bin_terms: Float64Array2D
) -> tuple[Int64Array, Terms]:
    """Build a key and a term for each non-empty bin, or each class in it, so that any search can read them.

    The terms' amounts are measured from the layout's centre, which is itself measured from that of the bins.
    """
    by_class, width, weighting, shift = layout
    amounts, weights, counts = bin_terms[0], bin_terms[1], bin_terms[2]
    n_terms = 0
    for rank in range(len(bins) // width):
        bin_sums = bins[rank * width :]
        count = bin_sums[width - 1]
        for label in range(width - (weighting == ANY) if by_class else 1):
            weight = bin_sums[label] if by_class else bin_sums[1]
            index = np.uint32(n_terms)
            keys[index] = rank << 32 | n_terms
            amounts[index] = label if by_class else bin_sums[0] - shift * weight
            weights[index] = weight
            counts[index] = count if weighting == ANY else weight
            if weight > 0:
                n_terms += 1
                count = 0.0  # a bin's count is assigned to its first class
    return keys[:n_terms], Terms(amounts, weights, counts, ANY if weighting == ANY else INTEGER)
