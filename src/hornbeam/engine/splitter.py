"""Finding each column's best split at a node."""

from typing import Annotated

import numpy as np

from hornbeam.data.matrix import Matrix, get_dense_value
from hornbeam.data.schema import Array
from hornbeam.engine.bin_cuts import find_best_cut_in_bins
from hornbeam.engine.context import SplitContext, SplitLimits, count_known_keys, sum_known_samples
from hornbeam.engine.criteria import ABSOLUTE_ERROR, GRADIENT, uses_class_sums, x_log_x
from hornbeam.engine.cuts import NO_RIVAL, Rival, find_best_cut, find_cut_by_fast_path, has_fast_path
from hornbeam.engine.gradient_cuts import find_larger_child, score_gradient_thresholds
from hornbeam.engine.histograms import BinLayout, convert_bins_to_samples, get_bin_width
from hornbeam.engine.params import GAIN_RATIO, LEARNED, SUBSETS, GrowthParams
from hornbeam.engine.penalties import (
    apply_threshold_penalty,
    compute_index_nats,
    compute_penalty_per_nat,
    compute_subset_nats,
)
from hornbeam.engine.records import (
    ANY,
    COLUMN,
    LEVELS,
    NUMBER,
    OPEN_NODE,
    SCORE,
    RankedColumns,
    SampleBuffer,
    Stats,
    Terms,
    get_node_samples,
    ranks_differ,
)
from hornbeam.engine.scratch import (
    COST_FACTORS,
    KNOWN_WEIGHTS,
    LEFT_WEIGHTS,
    NODE_WEIGHTS,
    RIGHT_WEIGHTS,
    Scratch,
    SearchScratch,
)
from hornbeam.engine.sorting import SortScratch, bit_length, sort_keys, sort_levels, sort_values
from hornbeam.engine.sparse import find_entry_range, gather_bins
from hornbeam.engine.subsets import find_best_single_level, find_best_subset, find_levels, score_multiway_split
from hornbeam.engine.summary import get_node_terms
from hornbeam.utils.arrays import Float64Array, Int32Array, Int64Array
from hornbeam.utils.jit import Record, boolean, inline, int64, linked, routine

_AVERAGE_CLASS_FRACTION, _MAX_SCALED_ROWS = 0.1, 25.0  # see `Algorithm.scales_min_leaf`


@routine
def _sort_codes(codes: Array, column: Record, rows: Array, keys: Array, sort: SortScratch) -> None:
    slot = np.uint32(column.slot)
    for i in range(len(rows)):
        keys[i] = int64(codes[rows[i], slot]) << 32 | i
    sort_keys(keys, bit_length(int64(column.n_bins - 1)), sort.temp, sort.counters)


@routine
def _sort_cells(matrix: Matrix, feature: int, column: Record, rows: Array, keys: Array, sort: SortScratch) -> None:
    values = sort.values[: len(rows)]
    for i in range(len(rows)):
        values[i] = get_dense_value(matrix, int64(rows[i]), feature)
    if column.kind == NUMBER:
        sort_values(values, keys, sort.temp, sort.counters)
    else:
        sort_levels(values, int64(column.missing_rank), keys, sort.temp, sort.counters)


@inline
def get_sorted_keys(
    feature: int, node: Record, ranked: RankedColumns, buffer: SampleBuffer, scratch: Scratch
) -> tuple[Array, bool]:
    """Return the sorted keys of `feature` at `node`, and whether they vary. Sort them if they were not inherited."""
    column = ranked.columns[feature]
    if column.slot >= ranked.n_unsorted:
        keys = buffer.keys[column.slot - ranked.n_unsorted][node.start : node.stop]
    else:
        keys = scratch.keys[: node.stop - node.start]
    if column.slot < node.first_sorted:
        rows = buffer.samples.rows[node.start : node.stop]
        if column.slot < ranked.codes.shape[1]:
            _sort_codes(ranked.codes, column, rows, keys, scratch.sort)
        else:
            _sort_cells(ranked.matrix, feature, column, rows, keys, scratch.sort)
    return keys, ranks_differ(keys[0], keys[-1])


@inline
def build_limits(node: Record, params: GrowthParams, count: float, is_threshold: bool, direction: int) -> SplitLimits:
    algorithm = params.algorithm
    min_count = params.min_leaf
    tolerance = node.tolerance
    if is_threshold and algorithm.scales_min_leaf:
        scaled = _AVERAGE_CLASS_FRACTION * count / params.n_classes
        if scaled >= min_count + 2 * algorithm.epsilon:
            min_count = min(scaled, _MAX_SCALED_ROWS) - algorithm.epsilon
    if is_threshold and algorithm.epsilon > 0:
        tolerance = algorithm.epsilon * node.weight
    is_constrained = direction != 0 or params.min_leaf_weight > 0
    return SplitLimits(
        min_count, params.min_leaf_weight, tolerance, direction, is_constrained, params.ridge, params.power
    )


@inline
def _build_context(
    criterion: int, total: Stats, term: float, limits: SplitLimits, terms: Terms, row: int, scratch: SearchScratch
) -> SplitContext:
    by_class = scratch.by_class
    left, right = by_class[LEFT_WEIGHTS], by_class[RIGHT_WEIGHTS]
    return SplitContext(
        criterion, total, term, limits, terms, by_class[row], left, right, by_class[COST_FACTORS], scratch.x_log_x
    )


@inline
def _set_split_information(score: Record, branch_terms: float, known_weight: float, node: Record, table: Array) -> None:
    """Set the split information. `branch_terms` sums f(branch weight); unassigned missing values add a branch."""
    score.split_information = x_log_x(node.weight, table) - branch_terms - x_log_x(node.weight - known_weight, table)


@inline
def _set_side_statistics(
    score: Record, left_weight: float, known_weight: float, node: Record, params: GrowthParams, table: Array
) -> None:
    """Set the heavier child and split information of `score`. `known_weight` is the weight of both sides."""
    score.heavier_child = 2 * left_weight < known_weight * (1 - 1e-10)
    if params.algorithm.selection == GAIN_RATIO or params.reports_every_column:
        _set_split_information(
            score, x_log_x(left_weight, table) + x_log_x(known_weight - left_weight, table), known_weight, node, table
        )


@routine
def _score_threshold(
    keys: Array, n_known: int, context: SplitContext, rival: Rival, scratch: SearchScratch, score: Record
) -> float:
    """Write the best threshold of `keys` to `score`, and return the weight of its left side.

    Any keys after the first `n_known` are tried on the right, and then on the left:

        1 2 3 | 4 ? ?        ? ? 1 | 2 3 4
    """
    n_missing = len(keys) - n_known
    left_weight = 0.0
    order = keys
    for missing_child in range(1, -1 if n_missing else 0, -1):
        if missing_child == 0:
            order = scratch.reordered[: len(keys)]
            for i in range(len(keys)):
                order[i] = keys[i - n_missing]
        repeated = missing_child == 0  # the cut that isolates the missing values is in both orders
        may_lower_penalty = repeated and score.n_candidates == 0  # below what this order's own cuts imply
        cut = find_best_cut(order, context, NO_RIVAL if may_lower_penalty else rival, scratch.running_sums)
        score.n_candidates += max(cut.n_candidates - repeated, 0)
        if not cut.gain > score.gain + context.limits.tolerance:
            continue
        if missing_child == 0 and cut.last < n_missing:  # a monotonic constraint ruled it out in the first order
            score.gain = cut.gain
            score.low = keys[n_known - 1]
            score.high = keys[n_known]
            score.missing_child = 1
            left_weight = context.total.weight - cut.left_weight
        else:
            score.gain = cut.gain
            score.low = order[cut.last]
            score.high = order[cut.last + 1]
            score.missing_child = missing_child if n_missing else -1
            left_weight = cut.left_weight
    return left_weight


@linked
def _score_subsets(
    keys: Int64Array,
    column: Annotated[Record, COLUMN],
    node: Annotated[Record, OPEN_NODE],
    context: SplitContext,
    params: GrowthParams,
    scratch: SearchScratch,
    score: Annotated[Record, SCORE],
) -> float:
    """Write the best binary partition of the levels to `score`, and return the weight of its left side."""
    n_levels = find_levels(keys, scratch.levels)
    levels = scratch.levels[: n_levels + 1]
    gain, left_weight = find_best_subset(keys, levels, context, params.algorithm.tries_all_subsets, scratch)
    nat_penalty = compute_penalty_per_nat(node, params)
    penalty = nat_penalty * compute_subset_nats(n_levels)
    single_penalty = nat_penalty * compute_index_nats(n_levels)
    if single_penalty < penalty and gain > -np.inf and context.criterion != ABSOLUTE_ERROR:
        single_gain, single_weight, single_level = find_best_single_level(keys, levels, context)
        if single_gain - single_penalty > gain - penalty + context.limits.tolerance:
            gain = single_gain
            left_weight = single_weight
            penalty = single_penalty
            for level in range(n_levels):
                levels[level].side = level != single_level
    if gain == -np.inf:
        return 0.0
    score.gain = max(gain, 0.0)
    score.penalty = penalty
    score.penalized_gain = gain - penalty
    score.n_candidates = n_levels
    score.n_levels = 0
    flip = levels[0].side  # the first level goes left
    for level in levels[:n_levels]:
        rank = keys[level.start] >> 32
        if rank == column.missing_rank:
            score.missing_child = level.side ^ flip
        else:
            route = scratch.subsets[column.offset + score.n_levels]
            route.value = rank
            route.child = level.side ^ flip
            score.n_levels += 1
    return context.total.weight - left_weight if flip else left_weight


@inline
def _score_branches(
    keys: Array, node: Record, context: SplitContext, params: GrowthParams, scratch: SearchScratch, score: Record
) -> None:
    score.n_candidates = find_levels(keys, scratch.levels)
    levels = scratch.levels[: score.n_candidates + 1]
    gain, branch_terms, n_large = score_multiway_split(keys, levels, context)
    if n_large >= (2 if params.algorithm.allows_small_branches else score.n_candidates):
        score.gain = score.penalized_gain = gain
        score.penalty = 0.0
        score.heavier_child = 0
        _set_split_information(score, branch_terms, context.total.weight, node, context.table)


@linked
def score_keys(
    keys: Int64Array,
    terms: Terms,
    column: Annotated[Record, COLUMN],
    node: Annotated[Record, OPEN_NODE],
    params: GrowthParams,
    rival: Rival,
    scratch: SearchScratch,
    score: Annotated[Record, SCORE],
) -> None:
    """Write the best split of `column` to `score`, given its sorted `keys`. This is the general path."""
    score.gain = -np.inf
    score.n_candidates = 0
    score.missing_child = -1
    n_known = count_known_keys(keys, int64(column.missing_rank))
    split_keys = keys if params.algorithm.missing == LEARNED else keys[:n_known]
    if len(split_keys) < 2 or not ranks_differ(split_keys[0], split_keys[-1]):
        return
    total = Stats(node.amount, node.weight, node.count)
    term = node.term
    row = int64(NODE_WEIGHTS)
    if len(split_keys) < len(keys):
        row = int64(KNOWN_WEIGHTS)
        total, term = sum_known_samples(split_keys, terms, params.criterion, scratch.by_class[row], scratch.x_log_x)
    limits = build_limits(node, params, total.count, column.kind != LEVELS, int64(column.monotonic))
    context = _build_context(params.criterion, total, term, limits, terms, row, scratch)
    if column.kind != LEVELS:
        left_weight = _score_threshold(split_keys, n_known, context, rival, scratch, score)
        if score.gain > -np.inf:
            apply_threshold_penalty(score, node, params)
    elif params.algorithm.level_splits == SUBSETS:
        left_weight = _score_subsets(split_keys, column, node, context, params, scratch, score)
    else:
        _score_branches(split_keys, node, context, params, scratch, score)
        return
    _set_side_statistics(score, left_weight, total.weight, node, params, scratch.x_log_x)


@inline
def _find_next_nonempty_bin(bins: Array, width: int, after: int, by_class: bool) -> int:
    offset = (after + 1) * width
    while bins[offset] == 0 or not (by_class or offset % width):  # an amount may be a rounding error, unlike a weight
        offset += 1
    return offset // width


@inline
def _is_bin_empty(sums: Array, by_class: bool) -> bool:
    total = 0.0
    for value in sums[0 if by_class else 1 :]:
        total += value
    return total == 0


@linked
def score_columns(
    features: Int32Array,
    node: Annotated[Record, OPEN_NODE],
    histogram: Float64Array,
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    scratch: Scratch,
    scores: Annotated[Array, SCORE],
) -> int:
    """Score `features`, which are in ascending order, and return the number of `scores` written.

    Only a column with a valid split gets a score. Unless all scores are kept, it must also exceed the earlier ones.
    A threshold with no missing values and no constraints is scanned inline, which is faster than `score_keys`.
    """
    samples = get_node_samples(buffer, node)
    terms = get_node_terms(node, samples, params, scratch.amounts)
    limits = build_limits(node, params, node.count, boolean(True), int64(0))
    total = Stats(node.amount, node.weight, node.count)
    context = _build_context(params.criterion, total, node.term, limits, terms, int64(NODE_WEIGHTS), scratch.search)
    allows_fast_path = has_fast_path(context)
    by_class = uses_class_sums(params.criterion)
    width = get_bin_width(params, int64(node.weighting))
    is_sparse = len(ranked.feature_at) > 0
    shift = 0.0 if is_sparse else node.centre - node.histogram_centre
    entries = buffer.entries[node.entry_start : node.entry_stop]
    keeps_all = params.algorithm.selection == GAIN_RATIO or params.reports_every_column
    is_gradient = params.criterion == GRADIENT
    max_gain = np.inf if is_gradient else node.impurity + node.tolerance / 2
    rival = Rival(-np.inf, compute_penalty_per_nat(node, params), max_gain)
    n_scores = entry_stop = int64(0)
    for feature in features:
        column = ranked.columns[feature]
        score = scores[n_scores]
        use_fast_path = allows_fast_path and column.kind != LEVELS and column.monotonic == 0
        has_bins = is_sparse or column.slot < node.n_binned
        scans_gradients = is_gradient and column.kind != LEVELS and column.monotonic == 0
        column_terms = terms
        if has_bins:
            bins = histogram[column.first_bin * width : (column.first_bin + column.n_bins) * width]
            if is_sparse:
                entry_start, entry_stop = find_entry_range(column, entries, entry_stop)
                gather_bins(entries[entry_start:entry_stop], column, terms, node, params, scratch)
                column = scratch.column[0]
                bins = scratch.bins[: column.n_bins * width]
            is_all_in_first_bin = not by_class and node.weighting != ANY and bins[width - 1] == node.count
            if is_all_in_first_bin:
                continue
            use_fast_path = use_fast_path and (not column.has_missing or _is_bin_empty(bins[-width:], by_class))
            if use_fast_path:
                cut = find_best_cut_in_bins(bins, width, shift, context)
                if cut.gain <= rival.penalized_gain:
                    continue
                score.low = cut.last << 32
                score.high = _find_next_nonempty_bin(bins, width, cut.last, by_class) << 32
            elif not scans_gradients:
                layout = BinLayout(by_class, width, int64(node.weighting), shift)
                keys, column_terms = convert_bins_to_samples(bins, layout, scratch.keys, scratch.bin_terms)
        else:
            keys, varies = get_sorted_keys(int64(feature), node, ranked, buffer, scratch)
            if not varies:
                continue
            use_fast_path = use_fast_path and keys[-1] >> 32 != column.missing_rank
            if use_fast_path:
                cut = find_cut_by_fast_path(keys, context, rival, scratch.search.running_sums)
                if cut.gain <= rival.penalized_gain:
                    continue
                score.low = keys[cut.last]
                score.high = keys[cut.last + 1]
        if column.is_excluded:
            continue
        if use_fast_path:
            score.gain = cut.gain
            score.n_candidates = cut.n_candidates
            score.missing_child = -1
            apply_threshold_penalty(score, node, params)
            _set_side_statistics(score, cut.left_weight, node.weight, node, params, context.table)
        elif scans_gradients:
            score_gradient_thresholds(bins, context, rival.penalized_gain, score)
            apply_threshold_penalty(score, node, params)
        else:
            score_keys(keys, column_terms, column, node, params, rival, scratch.search, score)
        if score.gain == -np.inf or not (keeps_all or score.penalized_gain > rival.penalized_gain):
            continue
        if is_gradient:
            score.heavier_child = find_larger_child(bins, column, scratch.search.subsets, score, node.count)
        if is_sparse:
            score.low = int64(scratch.sort.values[score.low >> 32]) << 32
            score.high = int64(scratch.sort.values[score.high >> 32]) << 32
        score.feature = feature
        score.flipped = 0
        n_scores += 1
        if not keeps_all:
            rival = Rival(score.penalized_gain + node.tolerance, rival.penalty_per_nat, rival.max_gain)
            if rival.penalized_gain > rival.max_gain:  # no later column can beat a perfect split
                return n_scores
    if len(features) == len(ranked.columns):
        node.first_sorted = max(node.n_binned, ranked.n_unsorted)
    return n_scores
