"""The search of one column's bins under GRADIENT. The last bin is for missing values."""

from typing import Annotated

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.context import SplitContext, compute_parent_purity
from hornbeam.engine.histograms import WEIGHTED_BIN_WIDTH
from hornbeam.engine.records import LEVELS, SCORE, Stats
from hornbeam.utils.arrays import Float64Array
from hornbeam.utils.jit import Record, inline, int64, linked


@inline
def get_bin_stats(bins: Array, index: int) -> Stats:
    offset = index * WEIGHTED_BIN_WIDTH
    return Stats(bins[np.uint32(offset)], bins[np.uint32(offset + 1)], bins[np.uint32(offset + WEIGHTED_BIN_WIDTH - 1)])


@inline
def _scan_bins(bins: Array, start: Stats, context: SplitContext, min_purity: float) -> tuple[float, int, int]:
    """Return the best purity above `min_purity`, the last bin on its left or -1, and the number of valid cuts.

    The left side begins with the sums `start`. Purities are compared without a division.
    """
    total, limits = context.total, context.limits
    amount, weight, count = start
    weight += limits.ridge
    total_weight, max_count = total.weight + 2 * limits.ridge, total.count - limits.min_count
    best, last, n_cuts = -np.inf, -1, 0
    for i in range(len(bins) // WEIGHTED_BIN_WIDTH - 1):
        stats = get_bin_stats(bins, i)
        amount += stats.amount
        weight += stats.weight
        count += stats.count
        if count > max_count:
            break
        n_cuts += (stats.weight > 0) & (count >= limits.min_count)
        right_amount, right_weight = total.amount - amount, total_weight - weight
        numerator = amount * amount * right_weight + right_amount * right_amount * weight
        if numerator > min_purity * (weight * right_weight) and count >= limits.min_count and stats.weight > 0:
            best, last = numerator / (weight * right_weight), i
            min_purity = best + limits.tolerance
    return best, last, n_cuts


@linked
def score_gradient_thresholds(
    bins: Float64Array, context: SplitContext, min_gain: float, score: Annotated[Record, SCORE]
) -> None:
    """Write the best threshold to `score` if it gains more than `min_gain`, with missing values on either side."""
    missing = get_bin_stats(bins, len(bins) // WEIGHTED_BIN_WIDTH - 1)
    parent_purity = compute_parent_purity(context)
    min_purity = parent_purity + max(min_gain, context.limits.tolerance)
    score.gain = -np.inf
    score.n_candidates = 0
    for missing_child in range(1, -1 if missing.weight > 0 else 0, -1):
        start = Stats(0.0, 0.0, 0.0) if missing_child else missing
        purity, last, n_cuts = _scan_bins(bins, start, context, min_purity)
        score.n_candidates += n_cuts
        if last >= 0:
            following = last + 1
            while get_bin_stats(bins, following).weight == 0:
                following += 1
            min_purity = purity + context.limits.tolerance
            score.gain = purity - parent_purity
            score.low, score.high = last << 32, following << 32
            score.missing_child = missing_child if missing.weight > 0 else -1


@inline
def find_larger_child(bins: Array, column: Record, subsets: Array, score: Record, count: float) -> bool:
    """Return whether the second child of `score` has more of the node's `count` rows. The weights are Hessians."""
    left_count = get_bin_stats(bins, int64(column.missing_rank)).count * (score.missing_child == 0)
    if column.kind == LEVELS:
        for route in subsets[column.offset : column.offset + score.n_levels]:
            left_count += get_bin_stats(bins, int(route.value)).count * (route.child == 0)
    else:
        for index in range((score.low >> 32) + 1):
            left_count += get_bin_stats(bins, index).count
    return bool(2 * left_count < count)
