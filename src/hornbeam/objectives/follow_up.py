"""The arithmetic of censored times: the baseline hazard, Kaplan-Meier curves and the concordance.

A survival tree keeps its curves in `Tree.class_totals`. A row has the label 2j + 1 if its event is at event time j,
and the label 2j if it is censored after j event times. So it is at risk at time j if its label is above 2j.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array, FollowUp
from hornbeam.utils import limits
from hornbeam.utils.arrays import Float64Array, Int64Array
from hornbeam.utils.jit import inline, kernel

_QUANTILES = np.arange(1001) / 1000  # as in rpart
_TOLERANCE = 1e-8  # within which a curve is at one half, as in R's survival


def fit_follow_up(follow_up: FollowUp, is_event: Array, durations: Array, weights: Array) -> FollowUp:
    """Return `follow_up` with the rows' event times, and with a hazard that is constant between them, as in rpart."""
    times = np.unique(durations[is_event])
    quantiles = np.unique(np.quantile(times, _QUANTILES, method="inverted_cdf"))
    knots = np.concatenate([[0.0], (times if len(times) < len(_QUANTILES) else quantiles)[:-1], [durations.max()]])
    intervals, lengths = np.maximum(knots.searchsorted(durations) - 1, 0), np.diff(knots)
    exits, events, partial_times = (
        np.bincount(intervals, weights * factors, len(lengths))
        for factors in (1.0, is_event, durations - knots[intervals])
    )
    later_exits = np.append(np.cumsum(exits[:0:-1])[::-1], 0.0)
    hazards = np.append(0.0, np.cumsum(lengths * events / (lengths * later_exits + partial_times)))
    times = times if len(times) <= limits.MAX_EVENT_TIMES else quantiles
    return replace(
        follow_up, event_times=tuple(times.tolist()), knots=tuple(knots.tolist()), hazards=tuple(hazards.tolist())
    )


def compute_cumulative_hazards(follow_up: FollowUp, durations: Array) -> Array:
    """Return the baseline hazard up to each of `durations`. After the last knot, the last rate goes on."""
    knots, hazards = follow_up.knots, follow_up.hazards
    last_rate = (hazards[-1] - hazards[-2]) / (knots[-1] - knots[-2])
    return np.asarray(np.interp(durations, knots, hazards) + last_rate * np.maximum(durations - knots[-1], 0))


def encode_exits(follow_up: FollowUp, is_event: Array, durations: Array) -> Array:
    """Return each row's label. An event between two event times counts at the later one."""
    times = np.array(follow_up.event_times)
    labels = np.where(is_event, 2 * times.searchsorted(durations) + 1, 2 * times.searchsorted(durations, "right"))
    return np.minimum(labels, 2 * len(times))


class SurvivalCurve(NamedTuple):
    """A Kaplan-Meier curve. Each array is by event time, up to the last one at which a row is at risk."""

    times: Array
    survival: Array  # just after the time
    at_risk: Array  # in real rows
    event_count: float

    @classmethod
    def from_totals(cls, follow_up: FollowUp, totals: Array) -> SurvivalCurve:
        """Build the curve of the node whose `CLASS_TOTAL` records are `totals`."""
        size = int(totals["label"].max(initial=0)) + 1
        weights, counts = (np.bincount(totals["label"], totals[name], size) for name in ("weight", "count"))
        weight_at_risk, at_risk = (np.cumsum(sums[::-1])[::-1][1::2] for sums in (weights, counts))
        survival = np.cumprod(1 - weights[1::2] / np.maximum(weight_at_risk, 1e-300))
        return cls(np.array(follow_up.event_times[: len(survival)]), survival, at_risk, float(counts[1::2].sum()))

    def get_survival(self, times: Array) -> Array:
        """Return the probability of no event up to each of `times`. After its end, the curve stays level."""
        probabilities: Array = np.append(1.0, self.survival)[self.times.searchsorted(times, "right")]
        return probabilities

    @property
    def median(self) -> float:
        """The time at which the curve passes one half, or NaN. If it is level there, the middle of that stretch."""
        reached, passed = (self.times[self.survival < 0.5 + margin] for margin in (_TOLERANCE, -_TOLERANCE))
        if not len(reached):
            return np.nan
        return float(reached[0] + passed[0]) / 2 if len(passed) else float(reached[0])


@inline
def _sum_prefix(partial_sums: Array, stop: int) -> float:
    total = 0.0
    while stop > 0:
        total += partial_sums[stop]
        stop &= stop - 1
    return total


@kernel
def _count_lower_ranks(
    exits: Int64Array, ranks: Int64Array, weights: Float64Array, partial_sums: Float64Array, lower: Float64Array
) -> None:
    """Set `lower` to the weight of the rows with later `exits` and lower `ranks`, where equal ranks count half.

    The exits descend, and `partial_sums` is an empty Fenwick tree over the ranks.
    """
    added_count = 0
    for row in range(len(exits)):
        while exits[added_count] > exits[row]:
            index = ranks[added_count] + 1
            while index < len(partial_sums):
                partial_sums[index] += weights[added_count]
                index += index & -index
            added_count += 1
        lower[row] = (_sum_prefix(partial_sums, ranks[row]) + _sum_prefix(partial_sums, ranks[row] + 1)) / 2


def count_pairs(risks: Array, is_event: Array, durations: Array, weights: Array) -> tuple[Array, Array]:
    """Return for each event the weight of the rows that outlast it with a lower risk, and of all that outlast it."""
    exits = 2 * np.unique(durations, return_inverse=True)[1] + ~is_event  # a row censored at that time outlasts it
    distinct_risks, ranks = np.unique(risks, return_inverse=True)
    order, lower, concordant = np.argsort(-exits), np.empty(len(exits)), np.empty(len(exits))
    _count_lower_ranks(exits[order], ranks[order], weights[order], np.zeros(len(distinct_risks) + 1), lower)
    concordant[order] = lower
    later_weights = np.append(np.cumsum(np.bincount(exits, weights)[:0:-1])[::-1], 0.0)
    return concordant * is_event, later_weights[exits] * is_event
