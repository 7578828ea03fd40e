"""Verdicts. Each has three outcomes, because a test that finds nothing may only have had too few rows."""

import math
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.base import Metrics
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.objectives.significance import Z_95, compare_counts

type Outcome = Literal["held", "did not hold", "too few rows to tell"]

HELD: Outcome = "held"
FAILED: Outcome = "did not hold"
UNDECIDED: Outcome = "too few rows to tell"

SECONDARY_LEVEL = 0.01  # of each family of tests beside the overall level's, so that a report's false alarms stay few
MODERATE_PSI, LARGE_PSI = 0.1, 0.25  # the conventional thresholds
_MIN_USEFUL_AUC = 0.6
_MIN_USEFUL_CORRELATION = 0.18  # which that AUC implies for two equal classes
_MIN_ROWS_FOR_VARIANCE = 10  # of a class; fewer cannot estimate their own variance
_PSEUDOCOUNT = 0.5  # replaces a count of 0, whose logarithm would be infinite


class Verdict(NamedTuple):
    outcome: Outcome
    finding: str  # whole sentences


def select_outcome(is_rejected: bool, is_precise: bool) -> Outcome:
    """Return the outcome of a test of no change. `is_precise` says that the rows rule out any change that matters."""
    return FAILED if is_rejected else HELD if is_precise else UNDECIDED


def _estimate_correlation(scores: Scores, independent_share: float) -> tuple[float, float]:
    """Return the correlation of the predictions with the targets, and its standard error."""
    product, squared_product, prediction_square, target_square = scores.association
    if not target_square:
        return math.nan, math.nan
    row_count = scores.weight**2 / scores.squared_weight
    if prediction_square <= 1e-20 * target_square:
        return 0.0, 1 / math.sqrt(row_count * independent_share)
    scale = math.sqrt(prediction_square) * math.sqrt(target_square)
    variance = min(squared_product / scale / scale, 1.0) - (product / scale) ** 2 / row_count
    min_variance = 1 / max(row_count - 3, 1) if row_count < 2 * _MIN_ROWS_FOR_VARIANCE else 0.0
    return product / scale, math.sqrt(max(variance, min_variance) / independent_share)


def _compute_min_auc_error(ranking: Ranking) -> float:
    """Return the standard error of an AUC under chance if a class is too small for DeLong's, which may then be 0."""
    if not ranking.has_both_classes:
        return 0.0
    classes = (ranking.events, ranking.event_squares), (ranking.others, ranking.other_squares)
    row_counts = np.array([weights.sum() ** 2 / squares.sum() for weights, squares in classes])
    return math.sqrt((1 / row_counts).sum() / 12) if row_counts.min() < _MIN_ROWS_FOR_VARIANCE else 0.0


def judge_against_chance(scores: Scores, metrics: Metrics, rows: str, independent_share: float = 1.0) -> Verdict:
    """Say whether the predictions behind `scores` and their pooled `metrics` beat chance on `rows`."""
    if scores.ranking is None:
        name, chance, useful = "the predictions' correlation with the target", 0.0, _MIN_USEFUL_CORRELATION
        value, error = _estimate_correlation(scores, independent_share)
    else:
        name, chance, useful = "the AUC", 0.5, _MIN_USEFUL_AUC
        value, error = metrics["auc"], max(metrics["auc_standard_error"], _compute_min_auc_error(scores.ranking))
    if math.isnan(value + error):
        return Verdict(
            UNDECIDED, f"The target does not vary in {rows}, so they cannot show that the model beats chance."
        )
    low, high = max(value - Z_95 * error, 2 * chance - 1), min(value + Z_95 * error, 1.0)
    evidence = (
        f"On {rows}, {name} is {value:z.2f}, with a 95% interval of {low:z.2f} to {high:z.2f}; chance is {chance:g}."
    )
    if low > chance:
        return Verdict(HELD, evidence)
    if high < useful:
        return Verdict(FAILED, f"The model predicts no better than chance. {evidence}")
    return Verdict(UNDECIDED, f"The model may be no better than chance: there are too few rows to tell. {evidence}")


def compute_psi(expected: Array, actual: Array) -> float:
    """Return the population stability index (PSI) between the counts `expected` and `actual`."""
    is_used = (expected > 0) | (actual > 0)
    expected_shares, actual_shares = (
        np.where(counts > 0, counts, _PSEUDOCOUNT)[is_used] / counts.sum() for counts in (expected, actual)
    )
    psi = ((actual_shares - expected_shares) * np.log(actual_shares / expected_shares)).sum()
    return round(float(psi), 15)  # so that equal shares give exactly 0


class ShareComparison(NamedTuple):
    chance_psi: float  # the mean PSI between two samples of these sizes from one population
    p_value: float
    outcome: Outcome


def compare_shares(expected: Array, actual: Array) -> ShareComparison:
    """Test whether the counts `expected` and `actual`, both of independent rows, have the same shares.

    By chance, the PSI is (1/n + 1/m) times a chi-square variable (Yurdakul and Naranjo, 2020).
    """
    scale = 1 / expected.sum() + 1 / actual.sum()
    chance_psi = float(scale * (np.count_nonzero(expected + actual) - 1))
    excess = max(compute_psi(expected, actual) - chance_psi, 0.0)
    upper_bound = (math.sqrt(excess) + Z_95 * math.sqrt(scale)) ** 2 + Z_95 * math.sqrt(2 * chance_psi * scale)
    p_value = float(np.exp(compare_counts(np.array([expected, actual]))))
    is_rejected = p_value < SECONDARY_LEVEL and excess >= MODERATE_PSI
    # Where the interval of the PSI is narrow, it need only be below the threshold.
    is_precise = not chance_psi or upper_bound < max(MODERATE_PSI, 1.5 * min(excess, MODERATE_PSI))
    return ShareComparison(chance_psi, p_value, select_outcome(is_rejected, is_precise))
