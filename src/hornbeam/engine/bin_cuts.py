"""Scans for the first best cut point in a column's bins. They have no data-dependent branches."""

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.context import SplitContext, compute_purity_in_context
from hornbeam.engine.criteria import GINI, TWO_CLASS_ENTROPY, get_squares_factor, is_sum_of_squares
from hornbeam.engine.cuts import (
    MIN_WEIGHT_FRACTION,
    Cut,
    compute_gini_purity,
    compute_side_purity,
    finalize_gain,
    make_empty_cut,
)
from hornbeam.engine.records import fill_zeros
from hornbeam.utils.jit import inline

_VALIDITY_OFFSETS = np.array([-np.inf, 0.0])  # looked up and added, because a branch would be mispredicted


@inline
def _update_best_cut(best: Cut, gain: float, valid: bool, last: int, left_weight: float, tolerance: float) -> Cut:
    gain += _VALIDITY_OFFSETS[np.uint32(valid)]
    is_better = gain > best.gain + tolerance
    return Cut(
        max(best.gain, gain),
        last if is_better else best.last,
        best.n_candidates + valid,
        left_weight if is_better else best.left_weight,
    )


@inline
def _compute_between_squares(amount: float, weight: float, mean: float, total_weight: float) -> float:
    """Return the between-sides sum of squares per unit of weight, given the left `amount` and `weight`."""
    excess = amount - mean * weight
    return excess * excess / (weight * max(total_weight - weight, MIN_WEIGHT_FRACTION * total_weight))


@inline
def find_best_cut_in_bins(bins: Array, width: int, shift: float, context: SplitContext) -> Cut:
    """Return the best cut of `bins`, whose amounts exceed the samples' by `shift` per unit of weight."""
    criterion = context.criterion
    total = context.total
    table = context.table
    min_count = context.limits.min_count
    max_count = min(total.count - min_count, total.count * (1 - 1e-13))
    tolerance = context.limits.tolerance
    amount = weight = count = 0.0
    best = make_empty_cut()
    offset = i = 0
    if is_sum_of_squares(criterion):
        scale = get_squares_factor(criterion) * total.weight
        mean = total.amount / total.weight + shift
        while offset + width < len(bins):
            amount += bins[np.uint32(offset)]
            weight += bins[np.uint32(offset + 1)]
            count += bins[np.uint32(offset + width - 1)]
            valid = (bins[np.uint32(offset + 1)] > 0) & (count >= min_count) & (count <= max_count)
            gain = _compute_between_squares(amount, max(weight, 1e-150), mean, total.weight)
            best = _update_best_cut(best, gain, valid, i, weight, tolerance / scale)
            offset += width
            i += 1
        return finalize_gain(best, scale, 0.0)
    if criterion == TWO_CLASS_ENTROPY:
        for i in range((len(bins) >> 1) - 1):
            amount += bins[2 * i]
            weight += bins[2 * i + 1]
            split_purity = compute_side_purity(int(amount), int(weight), table)
            split_purity += compute_side_purity(int(total.amount - amount), int(total.weight - weight), table)
            valid = (bins[2 * i + 1] > 0) & (weight >= min_count) & (weight <= max_count)
            best = _update_best_cut(best, split_purity, valid, i, weight, tolerance)
        return finalize_gain(best, 1.0, compute_side_purity(int(total.amount), int(total.weight), table))
    left = context.left_weights
    fill_zeros(left)
    while offset + width < len(bins):
        previous_weight = weight
        left_term = right_term = weight = 0.0
        for label in range(width):
            class_left = left[label] + bins[np.uint32(offset + label)]
            class_right = context.class_weights[label] - class_left
            left[label] = class_left
            weight += class_left
            left_term += class_left * class_left if criterion == GINI else table[np.uint32(class_left)]
            right_term += class_right * class_right if criterion == GINI else table[np.uint32(class_right)]
        if criterion == GINI:
            split_purity = compute_gini_purity(left_term, max(weight, 1.0), right_term, max(total.weight - weight, 1.0))
        else:
            split_purity = left_term + right_term - table[np.uint32(weight)] - table[np.uint32(total.weight - weight)]
        best = _update_best_cut(
            best,
            split_purity,
            (weight > previous_weight) & (weight >= min_count) & (weight <= max_count),
            i,
            weight,
            tolerance,
        )
        offset += width
        i += 1
    return finalize_gain(best, 1.0, compute_purity_in_context(context.term, total.weight, context))
