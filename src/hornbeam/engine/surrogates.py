"""Surrogate splits: for each other column, the test that best agrees with the primary split.

The samples are replaced by *votes*, whose amount is their weight if the split sends them to child 0,
minus their weight for child 1, and zero if it assigns no child. A test's agreement is then half of the
usable weight plus half of its *margin*: the amounts that it sends to child 0 minus those to child 1.
"""

from typing import Annotated

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.context import count_known_keys
from hornbeam.engine.histograms import WEIGHTED_BIN_WIDTH, BinLayout, convert_bins_to_samples, fill_histogram
from hornbeam.engine.output import Output, write_test
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import (
    ANY,
    LEVELS,
    OPEN_NODE,
    POSITION,
    RankedColumns,
    SampleBuffer,
    Samples,
    Terms,
    get_node_samples,
    get_sample_count,
    get_sample_weight,
    ranks_differ,
)
from hornbeam.engine.scratch import Scratch
from hornbeam.engine.selection import select_largest_gain
from hornbeam.engine.splitter import get_sorted_keys
from hornbeam.model.predictor import NO_CHILD
from hornbeam.utils.arrays import Float64Array
from hornbeam.utils.jit import Record, boolean, int64, linked, routine

MAX_SURROGATES = 5
_UNASSIGNED_WEIGHT = 1e-200  # the weight of a vote for neither side, whose value still bounds a threshold
_MIN_ROWS = 2 - 1e-6  # on each side of a threshold


@routine
def _compute_votes(samples: Samples, children: Array, class_factors: Array, votes: Array) -> tuple[float, float]:
    """Fill `votes` from `children`. Return the left and right weights, without class weights and costs."""
    left = right = 0.0
    for position in range(len(samples.rows)):
        child = children[position]
        is_assigned = child != NO_CHILD
        factor = class_factors[int(samples.targets[position])] if len(class_factors) else 1.0
        weight = get_sample_weight(samples, position) / factor * is_assigned
        votes[0, position] = (1 - 2 * child) * is_assigned
        votes[1, position] = max(weight, _UNASSIGNED_WEIGHT)
        votes[2, position] = get_sample_count(samples, position) * is_assigned
        votes[3, position] = weight * (1 - 2 * child)
        left += weight * (1 - child)
        right += weight * child
    return left, right


@routine
def _score_surrogate(keys: Array, votes: Terms, column: Record, subsets: Array, score: Record) -> None:
    """Set `score.penalized_gain` to the weight on which the best test of `column` agrees with the split."""
    known_keys = keys[: count_known_keys(keys, int64(column.missing_rank))]
    amount = weight = count = 0.0
    for key in known_keys:
        amount += votes.amounts[key & POSITION]
        weight += votes.weights[key & POSITION]
        count += votes.counts[key & POSITION]
    tolerance = 1e-10 * weight
    margin = 0.0 if column.kind == LEVELS else -np.inf
    score.n_levels = score.flipped = 0
    part_amount = part_count = 0.0  # of the level, or of all the values so far
    for i in range(len(known_keys)):
        part_amount += votes.amounts[known_keys[i] & POSITION]
        part_count += votes.counts[known_keys[i] & POSITION]
        if i + 1 < len(known_keys) and not ranks_differ(known_keys[i], known_keys[i + 1]):
            continue
        if column.kind == LEVELS:
            if part_count > 1e-4:
                net_vote = part_amount if abs(part_amount) > tolerance else amount
                route = subsets[column.offset + score.n_levels]
                route.value = known_keys[i] >> 32
                route.child = net_vote <= tolerance
                score.n_levels += 1
                margin += abs(part_amount)
            part_amount = part_count = 0.0
        elif _MIN_ROWS <= part_count <= count - _MIN_ROWS and abs(2 * part_amount - amount) > margin + tolerance:
            margin = abs(2 * part_amount - amount)
            score.low = known_keys[i]
            score.high = known_keys[i + 1]
            score.flipped = 2 * part_amount < amount
    score.penalized_gain = (weight + margin) / 2


@linked
def add_surrogates(
    node: Annotated[Record, OPEN_NODE],
    ranked: RankedColumns,
    params: GrowthParams,
    buffer: SampleBuffer,
    class_factors: Float64Array,
    scratch: Scratch,
    out: Output,
) -> None:
    """Append up to MAX_SURROGATES tests that agree with the split of `node` more than the majority rule does.

    `scratch.partition.children` must hold the primary split's child indices. A column with a monotonic constraint is
    never a surrogate, since its effect on predictions would not be checked against the constraint.
    """
    inner = out.tree.nodes[node.index]
    samples = get_node_samples(buffer, node)
    n_samples = len(samples.rows)
    left, right = _compute_votes(samples, scratch.partition.children, class_factors, scratch.votes)
    inner.missing_child = inner.other_child = right > left * (1 + 1e-10)
    weights = scratch.votes[1][:n_samples]
    counts = scratch.votes[2][:n_samples]
    layout = BinLayout(boolean(False), int64(WEIGHTED_BIN_WIDTH), ANY, 0.0)
    votes = Samples(samples.rows, scratch.votes[0][:n_samples], weights, counts)
    fill_histogram(ranked, (0, node.n_binned), votes, layout, scratch.bins)
    n_scores = 0
    for feature in range(len(ranked.columns)):
        column = ranked.columns[feature]
        if column.slot < node.n_binned:
            bins = scratch.bins[
                column.first_bin * WEIGHTED_BIN_WIDTH : (column.first_bin + column.n_bins) * WEIGHTED_BIN_WIDTH
            ]
            keys, terms = convert_bins_to_samples(bins, layout, scratch.keys, scratch.bin_terms)
        else:
            keys, _ = get_sorted_keys(feature, node, ranked, buffer, scratch)
            terms = Terms(scratch.votes[3], weights, counts, ANY)
        is_ineligible = (
            column.is_excluded or column.monotonic != 0 or feature == out.tree.tests[inner.first_test].feature
        )
        if not is_ineligible and ranks_differ(keys[0], keys[-1]):
            scratch.scores[n_scores].feature = feature
            _score_surrogate(keys, terms, column, scratch.search.subsets, scratch.scores[n_scores])
            n_scores += 1
    node.first_sorted = max(node.n_binned, ranked.n_unsorted)
    for _ in range(MAX_SURROGATES):
        best = select_largest_gain(scratch.scores[:n_scores], 1e-10 * (left + right))
        if best < 0:
            break
        score = scratch.scores[best]
        score.gain = (score.penalized_gain - max(left, right)) / min(left, right)
        if not score.gain > 1e-10:
            break
        score.penalty = 0.0
        score.missing_child = -1
        write_test(score, ranked, params, samples.rows, scratch.search.subsets, out)
        score.penalized_gain = -np.inf
        inner.n_tests += 1
