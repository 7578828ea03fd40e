"""ROC, gains, calibration and thresholds, all from the weight of the events and the other rows at each score."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.scores import TIE, Ranking


class ThresholdMetrics(NamedTuple):
    """The metrics of flagging the rows whose score is at least some threshold. Each is a share."""

    rows: Array
    events: Array  # the recall
    others: Array  # the false alarms


def compute_threshold_curve(ranking: Ranking) -> ThresholdMetrics:
    """Return the points of the ROC and gains curves of `ranking`, from flagging no row to flagging all."""
    first = ranking.scores.searchsorted(np.append(np.inf, ranking.scores[::-1]) - TIE)
    events, others = (np.append(np.cumsum(weights[::-1])[::-1], 0.0) for weights in (ranking.events, ranking.others))
    flagged = events[first] + others[first]
    with np.errstate(invalid="ignore"):
        return ThresholdMetrics(flagged / (events[0] + others[0]), events[first] / events[0], others[first] / others[0])


def compute_gains(ranking: Ranking, shares_of_rows: Array) -> Array:
    """Return the share of the events in each of the top `shares_of_rows`. Tied rows are taken in proportion."""
    curve = compute_threshold_curve(ranking)
    return np.interp(shares_of_rows, curve.rows, curve.events)


def compute_calibration_curve(ranking: Ranking, n_groups: int = 10) -> tuple[Array, Array, Array]:
    """Return the row share, mean score and event rate of `n_groups` groups of about equal weight, by score."""
    weights = ranking.events + ranking.others
    groups = np.arange(len(weights))
    if len(weights) > n_groups:
        groups = (n_groups * (np.cumsum(weights) - weights / 2) / weights.sum()).astype(np.intp)
    sizes, scores, events = (
        np.bincount(groups, column) for column in (weights, weights * ranking.scores, ranking.events)
    )
    used = sizes > 0
    return sizes[used] / weights.sum(), scores[used] / sizes[used], events[used] / sizes[used]
