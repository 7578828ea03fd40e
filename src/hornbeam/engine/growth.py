"""Compiled routines for growing one node, shared by the fused kernel and the Python-level steps."""

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import GRADIENT
from hornbeam.engine.histograms import can_subtract_histogram, count_binned_slots, get_bin_width
from hornbeam.engine.output import Output, init_inner_node, write_leaf, write_test
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.penalties import compute_penalty_per_nat
from hornbeam.engine.records import RankedColumns, SampleBuffer, get_node_samples
from hornbeam.engine.scratch import NODE_COUNTS, NODE_WEIGHTS, Scratch
from hornbeam.engine.selection import select_best_score, shuffle_features, sort_features
from hornbeam.engine.sparse import list_stored_features
from hornbeam.engine.splitter import score_columns
from hornbeam.engine.summary import sum_class_targets, sum_numeric_targets, summarize_class_sums
from hornbeam.model.layout import ORDERED
from hornbeam.model.tree import write_class_totals
from hornbeam.utils.jit import Record, inline, int64

_MAX_SAMPLES_WITHOUT_INHERITANCE = 2
_MAX_WEAK_GAIN_SHARE = 0.25


@inline
def summarize_node(node: Record, params: GrowthParams, buffer: SampleBuffer, scratch: Scratch, out: Output) -> None:
    """Compute the sums over the samples of `node`, and write it to `out` as a leaf."""
    samples = get_node_samples(buffer, node)
    value = spread = 0.0
    if params.n_classes:
        sum_class_targets(node, samples, scratch.search.by_class, scratch.amounts)
        summarize_class_sums(node, params.criterion, scratch.search.by_class, scratch.search.x_log_x)
    else:
        value, spread = sum_numeric_targets(
            node, samples, buffer.variances, params.criterion, params.power, scratch.amounts
        )
    write_node(node, value, spread, params, scratch.search.by_class, out)


@inline
def write_node(node: Record, value: float, spread: float, params: GrowthParams, by_class: Array, out: Output) -> None:
    leaf = out.tree.nodes[node.index]
    write_leaf(node, value, spread, leaf)
    if params.n_classes:
        used = out.used[0]
        weights, counts = by_class[NODE_WEIGHTS], by_class[NODE_COUNTS]
        used.class_totals = write_class_totals(leaf, weights, counts, out.tree.class_totals, used.class_totals)


@inline
def _is_weak(score: Record, node: Record, params: GrowthParams) -> bool:
    """Return whether the gain of `score` leaves most of the impurity, and is no more than a search often finds."""
    column_penalty = params.column_nats * compute_penalty_per_nat(node, params)
    is_below_penalties = score.penalized_gain < column_penalty - node.tolerance
    return bool(is_below_penalties and score.gain < _MAX_WEAK_GAIN_SHARE * node.impurity)


@inline
def meets_min_gain(score: Record, node: Record, params: GrowthParams) -> bool:
    if params.criterion == GRADIENT:
        return bool(score.gain > node.tolerance)
    if node.count < params.min_weak_split_count and _is_weak(score, node, params):
        return False
    return bool(score.gain + node.tolerance >= params.min_gain)


@inline
def find_best_score(
    node: Record, histogram: Array, ranked: RankedColumns, params: GrowthParams, buffer: SampleBuffer, scratch: Scratch
) -> int:
    """Return the index in `scratch.scores` of the split to make at `node`, or -1.

    Under `max_features`, more columns are drawn only while none can split.
    """
    features = scratch.features
    samples_features = params.max_features < len(ranked.columns)
    if samples_features:
        shuffle_features(features, node.seed)
    elif len(ranked.feature_at):
        entries = buffer.entries[node.entry_start : node.entry_stop]
        features = features[: list_stored_features(entries, ranked.feature_at, features)]
    best_index = -1
    n_scores = n_drawn = 0
    while best_index < 0 and n_drawn < len(features):
        drawn = features[n_drawn : n_drawn + params.max_features]
        n_drawn += len(drawn)
        if samples_features:
            sort_features(drawn)
        n_scores += score_columns(drawn, node, histogram, ranked, params, buffer, scratch, scratch.scores[n_scores:])
        best_index = select_best_score(scratch.scores[:n_scores], ranked.columns, node, params)
    return best_index if best_index >= 0 and meets_min_gain(scratch.scores[best_index], node, params) else -1


@inline
def _isolates_missing(test: Record, missing_child: int, routes: Array) -> bool:
    """Return whether `test` is on levels, and sends none of them to `missing_child`."""
    for route in routes[test.first_route : test.first_route + test.n_routes]:
        if route.child == missing_child:
            return False
    return bool(test.n_routes > 0 or (test.kind == ORDERED and test.threshold == np.inf))


@inline
def write_split(
    score: Record, node: Record, ranked: RankedColumns, params: GrowthParams, rows: Array, subsets: Array, out: Output
) -> None:
    """Convert the leaf of `node` into an inner node, with the test that `score` describes."""
    inner = out.tree.nodes[node.index]
    init_inner_node(inner, score, ranked.columns[score.feature], params, out.used[0])
    write_test(score, ranked, params, rows, subsets, out)
    test = out.tree.tests[inner.first_test]
    test.n_candidates = score.n_candidates
    if test.learned_missing and _isolates_missing(test, int64(inner.missing_child), out.tree.routes):
        inner.other_child = 1 - inner.missing_child  # a new level is not missing


@inline
def should_children_inherit(node: Record, gain: float, n_samples: int, params: GrowthParams) -> bool:
    """Return whether children of up to `n_samples` samples should inherit sorted keys and histograms.

    A child that needs them and did not inherit them recomputes them.
    """
    is_perfect = gain >= node.impurity - node.tolerance
    return bool(node.depth + 1 < params.max_depth and n_samples > _MAX_SAMPLES_WITHOUT_INHERITANCE and not is_perfect)


@inline
def count_subtractable_slots(node: Record, larger: Record, ranked: RankedColumns, params: GrowthParams) -> int:
    """Return how many histogram slots the `larger` child of a binary split can get by subtraction."""
    if not (node.has_histogram and can_subtract_histogram(params, node)):
        return 0
    return count_binned_slots(ranked.min_samples, larger.stop - larger.start, int64(node.n_binned))


@inline
def compute_histogram_size(n_slots: int, node: Record, ranked: RankedColumns, params: GrowthParams) -> int:
    return int64(ranked.first_bins[n_slots]) * get_bin_width(params, int64(node.weighting))
