"""The samples that one column's split partitions, and the running sums of a candidate split's two sides."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import TWEEDIE, compute_class_term, compute_purity, uses_class_sums
from hornbeam.engine.records import POSITION, UNIT, Stats, Terms, fill_zeros
from hornbeam.utils.arrays import Float64Array, ReadOnlyFloat64Array
from hornbeam.utils.jit import inline, routine

_MIN_EVENT_SHARE = 1e-9  # of a node's total; less is the rounding error of subtracting the other side


class SplitLimits(NamedTuple):
    """The constraints on a valid split, the tolerance for comparing gains, and the criterion's constants."""

    min_count: float  # on each side
    min_weight: float  # without the cost factors
    tolerance: float
    direction: int  # of a monotonic constraint on this column
    is_constrained: bool  # by any limit other than `min_count`
    ridge: float  # added to each weight in a purity
    power: float


class SplitContext(NamedTuple):
    """The sums of a node, excluding samples with a missing value unless the split assigns those to a side."""

    criterion: int
    total: Stats
    term: float
    limits: SplitLimits
    terms: Terms
    class_weights: Float64Array
    left_weights: Float64Array  # by class
    right_weights: Float64Array
    cost_factors: Float64Array  # by which costs have multiplied each class's weights; zeros if there are no costs
    table: ReadOnlyFloat64Array


class Sides(NamedTuple):
    left: Stats
    left_term: float
    right_term: float


@inline
def get_sample_stats(key: int, terms: Terms, criterion: int) -> Stats:
    position = key & POSITION
    weight = count = 1.0
    if terms.weighting != UNIT:
        weight = terms.weights[position]
        count = terms.counts[position]
    return Stats(weight if uses_class_sums(criterion) else terms.amounts[position], weight, count)


@inline
def get_sample_class(key: int, terms: Terms) -> np.uint32:
    return np.uint32(terms.amounts[key & POSITION])


@inline
def init_sides(context: SplitContext) -> Sides:
    return Sides(Stats(0.0, 0.0, 0.0), 0.0, context.term)


@inline
def move_left(key: int, sign: float, sides: Sides, context: SplitContext) -> Sides:
    """Move the sample of `key` from the right side to the left or, if `sign` is -1, from left to right."""
    criterion = context.criterion
    amount, weight, count = get_sample_stats(key, context.terms, criterion)
    amount *= sign
    left = Stats(sides.left.amount + amount, sides.left.weight + sign * weight, sides.left.count + sign * count)
    if not uses_class_sums(criterion):
        return Sides(left, sides.left_term + amount, sides.right_term - amount)
    label = get_sample_class(key, context.terms)
    left_weight = context.left_weights[label]
    right_weight = context.class_weights[label] - left_weight
    context.left_weights[label] = left_weight + amount
    left_delta = compute_class_term(criterion, left_weight + amount, context.table) - compute_class_term(
        criterion, left_weight, context.table
    )
    right_delta = compute_class_term(criterion, right_weight - amount, context.table) - compute_class_term(
        criterion, right_weight, context.table
    )
    return Sides(left, sides.left_term + left_delta, sides.right_term + right_delta)


@inline
def reset_left_weights(keys: Array, context: SplitContext) -> None:
    """Reset `context.left_weights` to zero, assuming that only `keys` were moved left."""
    if uses_class_sums(context.criterion):
        for key in keys:
            context.left_weights[get_sample_class(key, context.terms)] = 0.0


@routine
def _has_direction(left: Stats, total: Stats, direction: int) -> bool:
    right_mean = (total.amount - left.amount) / (total.weight - left.weight)
    return bool(direction * (right_mean - left.amount / left.weight) >= 0)


@routine
def _has_min_weight(left: Stats, context: SplitContext) -> bool:
    total = context.total
    factors = context.cost_factors
    left_weight = left.weight
    total_weight = total.weight
    if factors[0] > 0 and uses_class_sums(context.criterion):
        left_weight = total_weight = 0.0
        for label in range(len(factors)):
            left_weight += context.left_weights[label] / factors[label]
            total_weight += context.class_weights[label] / factors[label]
    elif factors[0] > 0:  # the amount is the weight of class 1
        left_weight = (left.weight - left.amount) / factors[0] + left.amount / factors[-1]
        total_weight = (total.weight - total.amount) / factors[0] + total.amount / factors[-1]
    return bool(min(left_weight, total_weight - left_weight) >= context.limits.min_weight)


@inline
def is_valid_split(left: Stats, context: SplitContext) -> bool:
    total = context.total
    limits = context.limits
    if not (limits.min_count <= left.count <= total.count - limits.min_count and 0 < left.weight < total.weight):
        return False
    return not limits.is_constrained or (
        _has_min_weight(left, context) and _has_direction(left, total, limits.direction)
    )


@inline
def compute_purity_in_context(term: float, weight: float, context: SplitContext) -> float:
    return compute_purity(context.criterion, term, weight, context.table, context.limits.power)


@inline
def compute_split_purity(sides: Sides, context: SplitContext) -> float:
    if context.criterion == TWEEDIE and min(sides.left_term, sides.right_term) <= _MIN_EVENT_SHARE * context.term:
        return -np.inf  # a side with no events would predict a rate of zero, which has no finite deviance on new rows
    right_weight = context.total.weight - sides.left.weight + context.limits.ridge
    left_weight = sides.left.weight + context.limits.ridge
    left_purity = compute_purity_in_context(sides.left_term, left_weight, context)
    return left_purity + compute_purity_in_context(sides.right_term, right_weight, context)


@inline
def compute_parent_purity(context: SplitContext) -> float:
    return compute_purity_in_context(context.term, context.total.weight + context.limits.ridge, context)


@routine
def sum_known_samples(
    keys: Array, terms: Terms, criterion: int, class_weights: Array, table: Array
) -> tuple[Stats, float]:
    """Return the sums and the term of `keys`. Subtracting the other keys from the node would lose precision."""
    fill_zeros(class_weights)
    amount = weight = count = 0.0
    for key in keys:
        stats = get_sample_stats(key, terms, criterion)
        amount += stats.amount
        weight += stats.weight
        count += stats.count
        if uses_class_sums(criterion):
            class_weights[get_sample_class(key, terms)] += stats.weight
    if not uses_class_sums(criterion):
        return Stats(amount, weight, count), amount
    term = 0.0
    for class_weight in class_weights:
        term += compute_class_term(criterion, class_weight, table)
    return Stats(amount, weight, count), term


@inline
def count_known_keys(keys: Array, missing_rank: int) -> int:
    """Return the number of `keys` before the first one with `missing_rank`."""
    low = 0
    high = len(keys)
    if high and keys[high - 1] >> 32 != missing_rank:
        return high
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] >> 32 != missing_rank:
            low = middle + 1
        else:
            high = middle
    return low
