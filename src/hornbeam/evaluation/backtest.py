"""Actual against expected on the test rows, in total and by segment."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.evaluation.verdicts import SECONDARY_LEVEL, Outcome, compare_shares, select_outcome
from hornbeam.model.statistics import NodeStatistics
from hornbeam.objectives.significance import SIGNIFICANCE_LEVEL, Z_95, Sample, compute_chi_square_tail

_TOTAL_TOLERANCE = 0.5  # of a material change; a segment is allowed a whole one


class TotalResult(NamedTuple):
    """The targets' weighted mean over the test rows. Without an event, the class shares are tested, and it is NaN."""

    actual: float
    expected: float
    margin: float  # of the difference, at 95%
    p_value: float
    outcome: Outcome


class SegmentResult(NamedTuple):
    outcome: Outcome
    has_changed_rank: bool


def _count_independent_rows(statistics: NodeStatistics) -> Array:
    model = statistics.model
    if model.validation_kind == "grouped" and model.design is not None:
        return statistics.rows / max(model.design.effects)
    return statistics.effective_rows if statistics.has_sample_weights else statistics.rows


def _build_sample(statistics: NodeStatistics, nodes: Array) -> Sample:
    rows, weights = _count_independent_rows(statistics)[nodes], statistics.weight[nodes]
    # The weight is put in units of rows, which it may exceed by the exposure.
    scale = rows / np.maximum(statistics.rows[nodes], 1e-300)
    variances = np.nan_to_num(statistics.objective.compute_variances(statistics)[nodes])
    return Sample(rows, weights * scale, statistics.observed[nodes], variances)


def compute_expected_values(training: NodeStatistics) -> Array:
    """Return the value that each node should show on new rows: its prediction, if that is meant to be a mean."""
    if training.objective.predicts_means and training.model.class_weight is None:
        return training.predicted
    return np.where(training.weight > 0, training.observed, training.observed[0])


def _compare_class_shares(training: NodeStatistics, test: NodeStatistics) -> TotalResult:
    counts = []
    for side in (training, test):
        shares = side.compute_class_shares(0)
        unseen_share = max(round(1 - shares.sum(), 9), 0)
        counts.append(np.append(shares, unseen_share) * _count_independent_rows(side)[0])
    _, p_value, outcome = compare_shares(*counts)
    return TotalResult(math.nan, math.nan, math.nan, p_value, outcome)


def compare_totals(training: NodeStatistics, test: NodeStatistics) -> TotalResult:
    """Apply a z-test to the mean error on the `test` rows, which allows for the error of the `training` rows too."""
    objective, leaves = training.objective, np.flatnonzero(training.tree.is_leaf)
    if not objective.is_ordered:
        return _compare_class_shares(training, test)
    expected_values = compute_expected_values(training)[leaves]
    expected, actual = np.average(expected_values, weights=test.weight[leaves]), test.observed[0]
    sides = training, test
    rows, weights = (np.array(sizes) for sizes in zip(*((_count_independent_rows(s)[0], s.weight[0]) for s in sides)))
    means = np.array([expected, actual])
    variances = []
    for side in sides:
        errors, leaf_weights = np.nan_to_num(side.observed[leaves] - expected_values), side.weight[leaves]
        errors -= np.average(errors, weights=leaf_weights)
        squares = np.nan_to_num(objective.compute_variances(side)[leaves]) + errors**2
        variances.append(np.average(squares, weights=leaf_weights))
    # If nothing has changed, both have the same mean. A tree's errors on its training rows may be too small.
    factors = objective.compute_variance_function(
        np.array([training.observed[0], actual, np.average(means, weights=weights)])
    )
    dispersion = np.divide(variances, factors[:2], out=np.zeros(2), where=factors[:2] > 0).max()
    variance = dispersion * factors[2]
    error = math.sqrt(variance * (1 / rows).sum())
    with np.errstate(invalid="ignore", divide="ignore"):
        p_value = float(np.exp(compute_chi_square_tail(np.round((actual - expected) / np.float64(error), 9) ** 2, 1)))
    tolerance = _TOTAL_TOLERANCE * objective.compute_material_change(expected, objective.compute_variances(training)[0])
    outcome = select_outcome(p_value < SIGNIFICANCE_LEVEL, abs(actual - expected) + Z_95 * error <= tolerance)
    return TotalResult(float(actual), float(expected), Z_95 * error, p_value, outcome)


def _find_rank_changes(test: NodeStatistics, leaves: Array) -> Array:
    """Mark each of `leaves`, which are in descending order of training value, that has clearly passed another."""
    first, second = _build_sample(test, leaves[:, None]), _build_sample(test, leaves[None])
    log_level = math.log(SECONDARY_LEVEL / max(math.comb(len(leaves), 2), 1))
    is_inverted = np.triu((second.mean > first.mean) & (test.objective.compare_samples(first, second) < log_level), 1)
    return np.asarray(is_inverted.any(axis=0) | is_inverted.any(axis=1))


def compare_segments(training: NodeStatistics, test: NodeStatistics, leaves: Array) -> list[SegmentResult]:
    """Test each of `leaves`, with a Bonferroni adjustment. They are in descending order of training value.

    A leaf was chosen for its training rows, which tend to be too extreme. So the test rows must differ from every
    value between the observed one and the prediction.
    """
    objective, expected = training.objective, compute_expected_values(training)[leaves]
    before, after = _build_sample(training, leaves), _build_sample(test, leaves)
    nearest = np.clip(after.mean, np.fmin(before.mean, expected), np.fmax(before.mean, expected))
    log_p_values = objective.compare_samples(before._replace(mean=nearest), after)
    has_changed = log_p_values < math.log(SECONDARY_LEVEL / len(leaves))
    has_changed_rank = _find_rank_changes(test, leaves) & objective.is_ordered
    # A segment near zero need not be measured more closely than the whole table.
    overall = objective.compute_material_change(training.observed[0], objective.compute_variances(training)[0])
    tolerances = np.fmax(objective.compute_material_change(expected, before.variance), overall)
    low, high = (bound[leaves] for bound in test.interval)
    is_precise = (after.rows > 0) & (np.maximum(high - expected, expected - low) <= tolerances)
    return [
        SegmentResult(select_outcome(value_changed or rank_changed, precise), rank_changed)
        for value_changed, rank_changed, precise in zip(
            has_changed.tolist(), has_changed_rank.tolist(), is_precise.tolist()
        )
    ]
