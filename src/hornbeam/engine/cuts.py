"""Scans for the first best cut point in sorted keys.

`_scan_general` supports any criterion. The others are fast paths for the most common cases, in which the gain has a
closed form or needs only integers. They start from the gain that a cut must exceed to matter, so that their one branch
is seldom taken.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.context import (
    Sides,
    SplitContext,
    compute_parent_purity,
    compute_purity_in_context,
    compute_split_purity,
    init_sides,
    is_valid_split,
    move_left,
)
from hornbeam.engine.criteria import (
    ABSOLUTE_ERROR,
    ENTROPY,
    GINI,
    TWO_CLASS_ENTROPY,
    get_squares_factor,
    is_entropy,
    is_entropy_gain_within,
    is_sum_of_squares,
)
from hornbeam.engine.medians import PREFIX, SUFFIX, fill_deviations
from hornbeam.engine.penalties import compute_index_nats
from hornbeam.engine.records import ANY, POSITION, UNIT, Stats, Terms, fill_zeros, ranks_differ
from hornbeam.engine.scratch import KEYS_PER_BLOCK
from hornbeam.utils.arrays import Float64Array2D, Int64Array
from hornbeam.utils.jit import inline, linked

_BLOCK_SCAN_THRESHOLD = 8 * KEYS_PER_BLOCK
MIN_WEIGHT_FRACTION = 1e-14  # of the weight, on the right: less is a rounding error


class Cut(NamedTuple):
    gain: float  # -inf if no cut is valid
    last: int  # the index of the last key, or bin, on the left
    n_candidates: int
    left_weight: float


class Rival(NamedTuple):
    """The best split of the earlier columns, which a cut must beat after its own penalty."""

    penalized_gain: float
    penalty_per_nat: float
    max_gain: float  # that any split of the node can have


NO_RIVAL = Rival(-np.inf, 0.0, np.inf)


@inline
def make_empty_cut() -> Cut:
    return Cut(-np.inf, -1, 0, 0.0)


@inline
def finalize_gain(best: Cut, scale: float, parent_purity: float) -> Cut:
    gain = max(best.gain * scale - parent_purity, 0.0) if best.last >= 0 else -np.inf
    return Cut(gain, best.last, best.n_candidates, best.left_weight)


@inline
def compute_gini_purity(left_term: float, left_weight: float, right_term: float, right_weight: float) -> float:
    return (left_term * right_weight + right_term * left_weight) / (left_weight * right_weight)


@inline
def compute_side_purity(n_ones: int, n_rows: int, table: Array) -> float:
    return float(table[np.uint32(n_ones)] + table[np.uint32(n_rows - n_ones)] - table[np.uint32(n_rows)])


@linked
def _scan_general(keys: Int64Array, context: SplitContext, deviations: Float64Array2D) -> Cut:
    criterion = context.criterion
    total = context.total
    tolerance = context.limits.tolerance
    parent_term = context.term
    fill_zeros(context.left_weights)
    if criterion == ABSOLUTE_ERROR:
        fill_deviations(keys, context.terms, deviations)
        parent_term = deviations[SUFFIX, 0]
    parent_purity = compute_purity_in_context(parent_term, total.weight + context.limits.ridge, context)
    sides = init_sides(context)
    best = make_empty_cut()
    for i in range(len(keys) - 1):
        sides = move_left(keys[i], 1.0, sides, context)
        if not (ranks_differ(keys[i], keys[i + 1]) and is_valid_split(sides.left, context)):
            continue
        split_purity = -np.inf
        if criterion == ABSOLUTE_ERROR:
            split_purity = compute_split_purity(
                Sides(sides.left, deviations[PREFIX, i], deviations[SUFFIX, i + 1]), context
            )
        elif criterion != TWO_CLASS_ENTROPY or not is_entropy_gain_within(
            best.gain - parent_purity - tolerance, sides.left_term, sides.left.weight, parent_term, total.weight
        ):
            split_purity = compute_split_purity(sides, context)
        if split_purity > best.gain + tolerance:
            best = Cut(split_purity, i, best.n_candidates + 1, sides.left.weight)
        else:
            best = Cut(best.gain, best.last, best.n_candidates + 1, best.left_weight)
    return finalize_gain(best, 1.0, parent_purity)


class _Search(NamedTuple):
    """What a fast path looks for: a cut after a key from `first` up to `stop`, with a gain above `min_gain`."""

    first: int
    stop: int
    min_gain: float
    tolerance: float


@inline
def _get_weight(terms: Terms, key: int) -> float:
    return 1.0 if terms.weighting == UNIT else float(terms.weights[key & POSITION])


@inline
def _get_integer_weight(terms: Terms, key: int) -> int:
    return 1 if terms.weighting == UNIT else int(terms.weights[key & POSITION])


@inline
def _scan_squares(keys: Array, terms: Terms, total: Stats, factor: float, search: _Search) -> Cut:
    """Scan `keys` under squared error or two-class Gini."""
    scale = factor * total.weight
    mean = total.amount / total.weight
    min_right_weight = MIN_WEIGHT_FRACTION * total.weight
    bound = search.min_gain / scale
    amount = weight = 0.0
    best = make_empty_cut()
    for i in range(search.stop):
        amount += terms.amounts[keys[i] & POSITION]
        weight += _get_weight(terms, keys[i])
        excess = amount - mean * weight
        product = weight * max(total.weight - weight, min_right_weight)
        if excess * excess > bound * product and i >= search.first and ranks_differ(keys[i], keys[i + 1]):
            best = Cut(scale * excess * excess / product, i, 0, weight)
            bound = (best.gain + search.tolerance) / scale
    return best


@inline
def _compute_cut_purity(n_ones: int, n_left: int, total: Stats, table: Array) -> float:
    left_purity = compute_side_purity(n_ones, n_left, table)
    return left_purity + compute_side_purity(int(total.amount) - n_ones, int(total.weight) - n_left, table)


@inline
def _sum_blocks(keys: Array, terms: Terms, total: Stats, table: Array, search: _Search, blocks: Array) -> float:
    """Store the cumulative counts of ones and of rows in `blocks`. Return the best purity at the end of a block."""
    n_ones = 0.0
    n_left = 0
    best = -np.inf
    for block in range(search.stop // KEYS_PER_BLOCK):
        block_keys = keys[block * KEYS_PER_BLOCK :]
        for i in range(0, KEYS_PER_BLOCK, 2):
            n_ones += terms.amounts[block_keys[i] & POSITION] + terms.amounts[block_keys[i + 1] & POSITION]
            n_left += _get_integer_weight(terms, block_keys[i]) + _get_integer_weight(terms, block_keys[i + 1])
        blocks[0, block] = n_ones
        blocks[1, block] = n_left
        last = (block + 1) * KEYS_PER_BLOCK - 1
        if last >= search.first and ranks_differ(keys[last], keys[last + 1]):
            best = max(best, _compute_cut_purity(int(n_ones), n_left, total, table))
    return best


@inline
def _bound_block_purity(before: Stats, after: Stats, total: Stats, table: Array) -> float:
    """Return an upper bound on the purity of the cuts in a block, from the left side's sums at its ends.

    As the cut moves through a block, those sums follow some path from A to B. Purity is convex in them, so nowhere on
    the path is it greater than at the best of the four corners:

        ones  . - - B
              |   _/|
              A _/- .   zeros
    """
    n_new_ones = int(after.amount - before.amount)
    return max(
        _compute_cut_purity(int(before.amount), int(before.weight), total, table),
        _compute_cut_purity(int(after.amount), int(before.weight) + n_new_ones, total, table),
        _compute_cut_purity(int(before.amount), int(after.weight) - n_new_ones, total, table),
        _compute_cut_purity(int(after.amount), int(after.weight), total, table),
    )


@inline
def _scan_two_classes(keys: Array, terms: Terms, total: Stats, table: Array, search: _Search, blocks: Array) -> Cut:
    """Scan `keys` of integer weight under two-class entropy. In a large node, most blocks are skipped.

    A gain in nats is at most Pearson's chi-square, which needs no lookups and rules out most of the other cuts.
    """
    parent_purity = compute_side_purity(int(total.amount), int(total.weight), table)
    n_blocks = search.stop // KEYS_PER_BLOCK if search.stop > _BLOCK_SCAN_THRESHOLD else 0
    min_gain = search.min_gain
    if n_blocks:
        best_at_ends = _sum_blocks(keys, terms, total, table, search, blocks) - parent_purity
        min_gain = max(min_gain, best_at_ends - 2 * search.tolerance)
    mean = total.amount / total.weight
    chi_square_scale = math.log(2) * mean * (1 - mean) / total.weight
    amount = weight = 0.0
    best = make_empty_cut()
    for block in range(n_blocks + 1):
        first = block * KEYS_PER_BLOCK
        if block < n_blocks:
            after = Stats(blocks[0, block], blocks[1, block], 0.0)
            if _bound_block_purity(Stats(amount, weight, 0.0), after, total, table) - parent_purity < min_gain:
                amount, weight, _ = after
                continue
        block_keys = keys[first : first + KEYS_PER_BLOCK + 1 if block < n_blocks else search.stop + 1]
        for i in range(len(block_keys) - 1):
            amount += terms.amounts[block_keys[i] & POSITION]
            weight += _get_weight(terms, block_keys[i])
            excess = amount - mean * weight
            may_exceed = excess * excess >= max(min_gain, 0.0) * chi_square_scale * weight * (total.weight - weight)
            if may_exceed & ranks_differ(block_keys[i], block_keys[i + 1]):
                gain = _compute_cut_purity(int(amount), int(weight), total, table) - parent_purity
                if gain > min_gain and first + i >= search.first:
                    best = Cut(max(gain, 0.0), first + i, 0, weight)
                    min_gain = gain + search.tolerance
    return best


@linked
def _scan_classes(keys: Int64Array, context: SplitContext, search: _Search) -> Cut:
    """Scan `keys` of integer weight under multiclass Gini or entropy."""
    table = context.table
    left = context.left_weights.view(np.int64)
    right = context.right_weights.view(np.int64)
    for k in range(len(left)):
        left[k] = 0
        right[k] = int(context.class_weights[k])
    n_rows = int(context.total.weight)
    parent_purity = compute_parent_purity(context)
    min_purity = parent_purity + search.min_gain
    n_left = left_squares = 0
    right_squares = int(context.term)
    class_terms = context.term
    best = make_empty_cut()
    for i in range(search.stop):
        label = np.uint64(int(context.terms.amounts[keys[i] & POSITION]))
        weight = _get_integer_weight(context.terms, keys[i])
        class_left = left[label]
        class_right = right[label]
        left[label] = class_left + weight
        right[label] = class_right - weight
        n_left += weight
        if context.criterion == GINI:
            left_squares += (2 * class_left + weight) * weight
            right_squares -= (2 * class_right - weight) * weight
            split_purity = compute_gini_purity(
                float(left_squares), float(n_left), float(right_squares), float(n_rows - n_left)
            )
        else:
            left_delta = table[np.uint64(class_left + weight)] - table[np.uint64(class_left)]
            class_terms += left_delta + (table[np.uint64(class_right - weight)] - table[np.uint64(class_right)])
            split_purity = class_terms - (table[np.uint64(n_left)] + table[np.uint64(n_rows - n_left)])
        if split_purity > min_purity and i >= search.first and ranks_differ(keys[i], keys[i + 1]):
            best = Cut(max(split_purity - parent_purity, 0.0), i, 0, float(n_left))
            min_purity = split_purity + search.tolerance
    return best


@inline
def _has_integer_sums(context: SplitContext) -> bool:
    """Return whether every class sum in `context` is an integer small enough for the fast paths."""
    if context.terms.weighting == ANY:
        return False
    return context.total.weight < (len(context.table) if is_entropy(context.criterion) else 2**26)


@inline
def has_fast_path(context: SplitContext) -> bool:
    if context.limits.is_constrained:
        return False
    if is_sum_of_squares(context.criterion):
        return True
    return context.criterion in (TWO_CLASS_ENTROPY, GINI, ENTROPY) and _has_integer_sums(context)


@inline
def _find_cut_range(keys: Array, terms: Terms, min_count: float) -> tuple[int, int]:
    """Return the start and stop of the indices in `keys` after which a cut leaves `min_count` rows on each side."""
    if terms.weighting == UNIT:
        return math.ceil(min_count) - 1, max(len(keys) - math.ceil(min_count), 0)
    first = -1
    stop = len(keys)
    left_count = right_count = 0.0
    while left_count < min_count and first < len(keys) - 1:
        first += 1
        left_count += terms.counts[keys[first] & POSITION]
    while right_count < min_count and stop > 0:
        stop -= 1
        right_count += terms.counts[keys[stop] & POSITION]
    return first, stop


@inline
def _count_cuts(keys: Array) -> int:
    n_cuts = 0
    for i in range(len(keys) - 1):
        n_cuts += ranks_differ(keys[i], keys[i + 1])
    return n_cuts


@inline
def find_cut_by_fast_path(keys: Array, context: SplitContext, rival: Rival, running_sums: Array) -> Cut:
    """Return the best cut of `keys`. Its gain is -inf if there is none, and may be if it cannot beat `rival`."""
    criterion = context.criterion
    first, stop = _find_cut_range(keys, context.terms, context.limits.min_count)
    n_candidates = _count_cuts(keys[first : stop + 1])
    min_gain = rival.penalized_gain + rival.penalty_per_nat * compute_index_nats(n_candidates)
    search = _Search(first, stop, min_gain - context.limits.tolerance, context.limits.tolerance)
    if n_candidates == 0 or min_gain > rival.max_gain:
        best = make_empty_cut()
    elif is_sum_of_squares(criterion):
        best = _scan_squares(keys, context.terms, context.total, get_squares_factor(criterion), search)
    elif criterion == TWO_CLASS_ENTROPY:
        best = _scan_two_classes(keys, context.terms, context.total, context.table, search, running_sums)
    else:
        best = _scan_classes(keys, context, search)
    return Cut(best.gain, best.last, n_candidates, best.left_weight)


@linked
def find_best_cut(keys: Int64Array, context: SplitContext, rival: Rival, running_sums: Float64Array2D) -> Cut:
    if has_fast_path(context):
        return find_cut_by_fast_path(keys, context, rival, running_sums)
    return _scan_general(keys, context, running_sums)
