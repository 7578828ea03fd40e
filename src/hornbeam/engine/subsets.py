"""Splits of a category: the best two subsets of its levels, or a branch for each.

With a numeric target or two classes, the best subset is a prefix of the levels in order of their mean
(Fisher, 1958). With more classes, every subset of a few levels is tried. Beyond that the levels are
ordered along their principal axis (Coppersmith, Hong and Hosking, 1999) and along single classes, and
the best prefix is improved one level at a time.
"""

import math
from typing import Annotated

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.context import (
    Sides,
    SplitContext,
    SplitLimits,
    compute_parent_purity,
    compute_purity_in_context,
    compute_split_purity,
    get_sample_class,
    get_sample_stats,
    init_sides,
    is_valid_split,
    move_left,
    reset_left_weights,
)
from hornbeam.engine.criteria import ABSOLUTE_ERROR, uses_class_sums, x_log_x
from hornbeam.engine.cuts import NO_RIVAL, find_best_cut
from hornbeam.engine.params import MIN_POSITIVE_COUNT
from hornbeam.engine.records import fill_zeros, ranks_differ
from hornbeam.engine.scratch import AXIS, LEVEL, NEXT_AXIS, SearchScratch
from hornbeam.utils.arrays import Float64Array, Int64Array
from hornbeam.utils.jit import inline, int64, linked, routine

MAX_EXHAUSTIVE_LEVELS = 12  # levels
_CLASS_AXES = 8  # the heaviest classes, by whose proportion the levels are also ordered
_POWER_STEPS = 12
_REFINING_PASSES = 8


@inline
def find_levels(keys: Array, levels: Array) -> int:
    """Store each level's start in `keys`, then an end sentinel, in `levels`. Return the number of levels."""
    n_levels = 1
    levels[0].start = 0
    for i in range(1, len(keys)):
        levels[np.uint32(n_levels)].start = i
        n_levels += ranks_differ(keys[i], keys[i - 1])
    levels[n_levels].start = len(keys)
    return n_levels


@inline
def _get_level_slice(level: int, levels: Array) -> slice:
    return slice(levels[level].start, levels[level + 1].start)


@routine
def _move_level(keys: Array, sign: float, sides: Sides, context: SplitContext) -> tuple[Sides, float]:
    """Move `keys` left (`sign` 1) or right (-1). Return the new sides and their purity, or -inf if invalid."""
    for key in keys:
        sides = move_left(key, sign, sides, context)
    return sides, compute_split_purity(sides, context) if is_valid_split(sides.left, context) else -np.inf


@linked
def _search_all_subsets(
    keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext
) -> tuple[float, float]:
    """Enumerate subsets of `levels` in Gray code order, changing one level per step: 000, 001, 011, 010..."""
    fill_zeros(context.left_weights)
    sides = init_sides(context)
    best = -np.inf
    best_weight = 0.0
    best_mask = 0
    for step in range(1, 1 << (len(levels) - 2)):
        level = int64(0)
        while not step >> level & 1:
            level += 1
        subset = step ^ (step >> 1)
        sides, split_purity = _move_level(
            keys[_get_level_slice(level, levels)], 2.0 * (subset >> level & 1) - 1, sides, context
        )
        if split_purity > best + context.limits.tolerance:
            best = split_purity
            best_weight = sides.left.weight
            best_mask = subset
    for level in range(len(levels) - 1):
        levels[level].side = 1 - (best_mask >> level & 1)
    return best - compute_parent_purity(context), best_weight


@linked
def _refine_subset(keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext) -> tuple[float, float]:
    """Move single `levels` to the other side while that improves the purity."""
    fill_zeros(context.left_weights)
    sides = init_sides(context)
    best = -np.inf
    for level in range(len(levels) - 1):
        if levels[level].side == 0:
            sides, best = _move_level(keys[_get_level_slice(level, levels)], 1.0, sides, context)
    for _ in range(_REFINING_PASSES):
        previous_best = best
        for level in range(len(levels) - 1):
            sign = 2.0 * levels[level].side - 1
            sides, split_purity = _move_level(keys[_get_level_slice(level, levels)], sign, sides, context)
            if split_purity > best + context.limits.tolerance:
                best = split_purity
                levels[level].side = 1 - levels[level].side
            else:
                sides, _ = _move_level(keys[_get_level_slice(level, levels)], -sign, sides, context)
        if best == previous_best:
            break
    return best - compute_parent_purity(context), sides.left.weight


@linked
def _project_levels(
    keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext, axis: Float64Array
) -> None:
    """Set each level's `projection` to its mean, its median, or its class proportions projected on `axis`."""
    criterion = context.criterion
    for level in range(len(levels) - 1):
        amount = weight = 0.0
        for key in keys[_get_level_slice(level, levels)]:
            stats = get_sample_stats(key, context.terms, criterion)
            amount += stats.amount * (
                axis[get_sample_class(key, context.terms)] if uses_class_sums(criterion) else -1.0
            )
            weight += stats.weight
        levels[level].projection = amount / (weight + context.limits.ridge)
        if criterion == ABSOLUTE_ERROR:
            for key in keys[_get_level_slice(level, levels)]:
                stats = get_sample_stats(key, context.terms, criterion)
                levels[level].projection = -stats.amount / stats.weight
                weight -= 2 * stats.weight
                if weight <= 0:
                    break


@linked
def _compute_principal_axis(
    keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext, axis: Float64Array, image: Float64Array
) -> None:
    """Set `axis` to the direction in which the levels' class proportions vary most, by power iteration."""
    for label in range(len(axis)):
        axis[label] = context.class_weights[label] * (label * 0.6180339887 % 1.0 + 0.5)  # any non-uniform start works
    for _ in range(_POWER_STEPS):
        _project_levels(keys, levels, context, axis)
        centre = 0.0
        for label in range(len(axis)):
            centre += axis[label] * context.class_weights[label] / context.total.weight
            image[label] = 0.0
        for level in range(len(levels) - 1):
            for key in keys[_get_level_slice(level, levels)]:
                weight = get_sample_stats(key, context.terms, context.criterion).weight
                image[get_sample_class(key, context.terms)] += weight * (levels[level].projection - centre)
        length = 1e-300
        for component in image:
            length += component * component
        for label in range(len(axis)):
            axis[label] = image[label] / math.sqrt(length)


@routine
def _select_next_class_axis(class_weights: Array, previous: int, axis: Array) -> int:
    """Set `axis` to the unit vector of the heaviest class after `previous`. Return that class, or -1 if none."""
    next_label = -1
    max_weight = 0.0
    limit = class_weights[previous] if previous >= 0 else np.inf
    for label in range(len(axis)):
        axis[label] = 0.0
        follows = class_weights[label] < limit or (class_weights[label] == limit and label > previous)
        if follows and class_weights[label] > max_weight:
            next_label = label
            max_weight = class_weights[label]
    axis[next_label] = 1.0
    return next_label


@linked
def _sort_keys_by_projection(keys: Int64Array, levels: Annotated[Array, LEVEL], reordered: Int64Array) -> None:
    """Sort `levels` by `projection` with a stable merge sort, and write their `keys` to `reordered`."""
    n_levels = len(levels) - 1
    for level in range(n_levels):
        levels[level].order = level
    width = 1
    while width < n_levels:
        for order_index in range(n_levels):
            reordered[order_index] = levels[order_index].order
        for first in range(0, n_levels - width, 2 * width):
            a = first
            b = middle = first + width
            stop = min(first + 2 * width, n_levels)
            while a < middle and b < stop:
                left_level = reordered[np.uint32(a)]
                right_level = reordered[np.uint32(b)]
                takes_right = int64(
                    levels[np.uint32(right_level)].projection < levels[np.uint32(left_level)].projection
                )
                levels[np.uint32(a + b - middle)].order = left_level + takes_right * (right_level - left_level)
                a += 1 - takes_right
                b += takes_right
            for j in range(a, middle):
                levels[j + stop - middle].order = reordered[j]
        width *= 2
    n_written = 0
    for order_index in range(n_levels):
        for key in keys[_get_level_slice(int64(levels[order_index].order), levels)]:
            reordered[np.uint32(n_written)] = key
            n_written += 1


@inline
def _remove_size_limit(context: SplitContext) -> SplitContext:
    criterion, total, term, limits, terms, class_weights, left_weights, right_weights, cost_factors, table = context
    _, min_weight, tolerance, direction, is_constrained, ridge, power = limits
    relaxed_limits = SplitLimits(MIN_POSITIVE_COUNT, min_weight, tolerance, direction, is_constrained, ridge, power)
    return SplitContext(
        criterion, total, term, relaxed_limits, terms, class_weights, left_weights, right_weights, cost_factors, table
    )


@inline
def find_best_subset(
    keys: Array, levels: Array, context: SplitContext, tries_all: bool, scratch: SearchScratch
) -> tuple[float, float]:
    """Assign each of `levels` a side. Return the gain, or -inf, and the weight of side 0.

    Unless `tries_all` is set, only prefixes are searched, as in rpart, even if the leaf size limit excludes the best.
    """
    n_levels = len(levels) - 1
    by_class = uses_class_sums(context.criterion)
    has_few_levels = n_levels <= MAX_EXHAUSTIVE_LEVELS
    axis = scratch.by_class[AXIS]
    reordered = scratch.reordered[: len(keys)]
    gain = -np.inf
    left_weight = 0.0
    label = int64(-1)
    n_orders = 1 if not by_class else 0 if has_few_levels else 1 + _CLASS_AXES
    for attempt in range(n_orders):
        if attempt > 0:
            label = _select_next_class_axis(context.class_weights, label, axis)
            if label < 0:
                break
        elif by_class:
            _compute_principal_axis(keys, levels, context, axis, scratch.by_class[NEXT_AXIS])
        _project_levels(keys, levels, context, axis)
        _sort_keys_by_projection(keys, levels, reordered)
        cut = find_best_cut(reordered, context, NO_RIVAL, scratch.running_sums)
        if cut.gain > gain + context.limits.tolerance:
            gain = cut.gain
            left_weight = cut.left_weight
            n_before = 0
            for order_index in range(n_levels):
                level = levels[order_index].order
                levels[level].side = n_before > cut.last
                n_before += levels[level + 1].start - levels[level].start
    needs_every_subset = by_class and has_few_levels
    if tries_all and has_few_levels and n_levels > 2 and context.limits.min_count > 1 and not by_class:
        # If a better prefix was rejected for having too few rows, the best subset may not be a prefix.
        unlimited = find_best_cut(reordered, _remove_size_limit(context), NO_RIVAL, scratch.running_sums)
        needs_every_subset = unlimited.gain > gain + context.limits.tolerance and context.criterion != ABSOLUTE_ERROR
    if needs_every_subset:
        return _search_all_subsets(keys, levels, context)
    if by_class and gain > -np.inf:
        return _refine_subset(keys, levels, context)
    return gain, left_weight


@linked
def find_best_single_level(
    keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext
) -> tuple[float, float, int]:
    """Return the gain, the weight and the index of the best one-versus-rest split of `levels`."""
    fill_zeros(context.left_weights)
    best = -np.inf
    best_weight = 0.0
    best_level = 0
    for level in range(len(levels) - 1):
        level_keys = keys[_get_level_slice(level, levels)]
        sides, split_purity = _move_level(level_keys, 1.0, init_sides(context), context)
        reset_left_weights(level_keys, context)
        if split_purity > best + context.limits.tolerance:
            best = split_purity
            best_weight = sides.left.weight
            best_level = level
    return best - compute_parent_purity(context), best_weight, best_level


@linked
def score_multiway_split(
    keys: Int64Array, levels: Annotated[Array, LEVEL], context: SplitContext
) -> tuple[float, float, int]:
    """Return the gain, the sum of f(branch weight), and the number of branches that meet the size limits."""
    fill_zeros(context.left_weights)
    split_purity = branch_terms = 0.0
    n_large = 0
    for level in range(len(levels) - 1):
        level_keys = keys[_get_level_slice(level, levels)]
        sides = init_sides(context)
        for key in level_keys:
            sides = move_left(key, 1.0, sides, context)
        reset_left_weights(level_keys, context)
        split_purity += compute_purity_in_context(sides.left_term, sides.left.weight, context)
        branch_terms += x_log_x(sides.left.weight, context.table)
        n_large += sides.left.count >= context.limits.min_count and sides.left.weight >= context.limits.min_weight
    return max(split_purity - compute_parent_purity(context), 0.0), branch_terms, n_large
