"""A time to an event, with censoring (LeBlanc and Crowley, 1992).

It is a rate whose exposure is the pooled cumulative hazard up to each row's duration, so a rate is a relative hazard.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Array, FollowUp, Target, level_to_text
from hornbeam.data.targets import build_target, read_single_column, read_target, validate_weights
from hornbeam.objectives.base import Criterion, Metrics
from hornbeam.objectives.class_labels import MAX_NUMERIC_CLASSES, find_class, infer_classes
from hornbeam.objectives.follow_up import compute_cumulative_hazards, count_pairs, encode_exits, fit_follow_up
from hornbeam.objectives.losses import POISSON_DEVIANCE, compute_row_losses
from hornbeam.objectives.rate import Rate
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.objectives.significance import compute_chi_square_tail
from hornbeam.utils.errors import ParameterError

if TYPE_CHECKING:
    from hornbeam.model.statistics import NodeAggregator, NodeStatistics
    from hornbeam.model.tree import Tree
    from hornbeam.objectives.dataset import Dataset

_MAX_DEVIATING_RATE = 20  # relative to the overall one
_EVENT_STATUSES, _CENSORED_STATUSES = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}


class Survival(Rate):
    name = "survival"
    criteria: ClassVar[Mapping[str, Criterion]] = {}
    has_intervals = False
    tests_pairs_only = False

    summary_style = "survival"
    measure_name = "relative hazard"
    weight_name = "expected events"
    size_columns = ("expected events",)
    score_name = "concordance"
    baseline_name = "pooled hazard"
    baseline_description = "the same hazard for every row"

    @property
    def follow_up(self) -> FollowUp:
        assert self.target.follow_up is not None
        return self.target.follow_up

    @classmethod
    @override
    def infer_target(cls, y: Any, n_rows: int) -> tuple[Target, Array]:
        series = read_target(y, n_rows)
        if not series.has_levels and len(np.unique(series.values)) > MAX_NUMERIC_CLASSES:
            raise ParameterError(t"the target must say whether the event was seen; pass the time as `duration`")
        statuses, codes = infer_classes(y, series)
        target = build_target(cls.name, y, series, statuses)
        return replace(target, classes=np.empty(0, object), follow_up=FollowUp(tuple(statuses.tolist()))), codes

    @override
    def encode(self, y: Any, n_rows: int) -> Array:
        series, column = read_target(y, n_rows).as_category(), self.target.as_column()
        codes = series.map_levels(map(column.encode_level, series.levels))
        if not (codes >= 0).all():
            status = series.levels[series.values[(codes >= 0).argmin()]]
            raise ValueError(f"the target has {status!r}, which is not one of its training values {column.levels}")
        return codes

    @override
    def select_event(self, event: Any, class_rows: Array) -> Target:
        if self.follow_up.event is not None:
            raise ParameterError(t"a survival tree needs a new fit for another `event`")
        names = list(map(level_to_text, self.follow_up.statuses))
        if event is None:
            events = [name for name in names if name.lower() not in _CENSORED_STATUSES]
            if not events:
                raise ValueError("every row is censored, so there are no events to learn from")
            if len(events) > 1 or events[0].lower() not in _EVENT_STATUSES:
                raise ParameterError(t"`event` must say which of {format_list(names)} means that the event was seen")
            event = events[0]
        as_classes = replace(self.target, classes=np.array(self.follow_up.statuses, object))
        return replace(self.target, follow_up=replace(self.follow_up, event=find_class(as_classes, event, "event")))

    @override
    def check_exposure(self, exposure: Any) -> None:
        if exposure is None:
            raise ParameterError(t"`duration` must be given for a survival tree")

    @override
    def read_durations(self, exposure: Any, row_count: int) -> Array | None:
        self.check_exposure(exposure)
        series = read_single_column(exposure, row_count, "duration")
        if not series.has_levels and series.kind != "number":
            raise ParameterError(t"`duration` must hold numbers, such as days, and not {series.kind}s")
        return validate_weights(series, row_count, "duration")

    def _mark_events(self, y: Array, durations: Array) -> Array:
        is_event: Array = y == self.follow_up.event
        if len(invalid := np.flatnonzero(is_event & (durations == 0))):
            raise ValueError(f"row {invalid[0]} has its event at a duration of 0; give such rows half a unit of time")
        return is_event

    @override
    def fit_baseline(self, y: Array, durations: Array | None, weights: Array | None) -> Target:
        assert durations is not None
        is_event, weights = self._mark_events(y, durations), np.ones(len(y)) if weights is None else weights
        if not is_event[is_used := weights > 0].any():
            raise ValueError("every row is censored, so there are no events to learn from")
        follow_up = fit_follow_up(self.follow_up, is_event[is_used], durations[is_used], weights[is_used])
        return replace(self.target, follow_up=follow_up)

    @override
    def apply_exposure(self, y: Array, exposure: Any) -> tuple[Array, Array | None]:
        durations = self.read_durations(exposure, len(y))
        assert durations is not None
        hazards = compute_cumulative_hazards(self.follow_up, durations)
        return super().apply_exposure(self._mark_events(y, durations).astype(np.float64), hazards)

    @override
    def check_outputs(self, with_probabilities: bool, with_totals: bool) -> list[str]:
        if with_probabilities or with_totals:
            raise ValueError("a survival tree has no --proba or --exposure; --survival-at T gives a probability")
        return ["Each prediction is a hazard, relative to that of all the training rows."]

    @override
    def apply_prior(self, tree: Tree) -> Tree:
        """Add one observed and one expected event to each node, as rpart does."""
        nodes = tree.nodes.copy()
        rates, expected = tree.nodes["value"], nodes["weight"] * self.target.exposure_unit
        nodes["value"] = (rates * expected + 1) / (expected + 1)
        nodes["impurity"] += compute_row_losses(POISSON_DEVIANCE, rates, nodes["value"]).clip(0) / 2 * (expected > 0)
        return replace(tree, nodes=nodes)

    @override
    def aggregate_targets(self, tree: Tree, aggregator: NodeAggregator) -> Tree:
        return self.aggregate_curves(super().aggregate_targets(tree, aggregator), aggregator)

    def aggregate_curves(self, tree: Tree, aggregator: NodeAggregator) -> Tree:
        """Return `tree` with the totals from which each node's Kaplan-Meier curve follows."""
        if (rows := aggregator.dataset).duration is None:  # in the bands of a challenger
            return tree
        labels = encode_exits(self.follow_up, rows.y > 0, rows.duration)
        return aggregator.fill_class_totals(tree, labels, self.target.label_count, rows.population_weights)

    @override
    def compute_observed(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        observed, expected = super().compute_observed(statistics)[0], statistics.weight
        if statistics.is_training:  # the tree's values include the prior
            observed = np.maximum(np.round(observed * (expected + 1) - 1, 9), 0) / expected
        return observed, observed[:1]

    @override
    def _estimate_dispersion(self, statistics: NodeStatistics) -> float:
        return 1.0

    @override
    def test_splits(self, tree: Tree, splits: Array, design_effects: Array, has_capped_targets: bool) -> Array:
        """Apply the likelihood-ratio test. An early event has a huge rate, which would weaken a t-test."""
        statistic = 2 * tree.gain[splits] * self.target.exposure_unit / design_effects
        return compute_chi_square_tail(statistic, tree.nodes["n_children"][splits] - 1)

    @override
    def compute_variances(self, statistics: NodeStatistics) -> Array:
        return np.asarray(statistics.observed * statistics.rows / np.maximum(statistics.weight, 1e-300))

    @override
    def square_deviations(self, center: Array, y: Array) -> Array:
        """Limit one factor, since the rate of an early event has no bound."""
        return np.asarray((y - center[0]) * (np.minimum(y, _MAX_DEVIATING_RATE * center[0]) - center[0]))

    @override
    def compare_pairs(self, values: Array, dataset: Dataset) -> dict[str, Array]:
        assert dataset.duration is not None
        assert dataset.exposure is not None
        risks, weights = np.broadcast_to(values[:, 0], len(dataset)), dataset.population_weights
        sums = count_pairs(risks, dataset.y > 0, dataset.duration, weights)
        divisor = np.where(dataset.exposure > 0, dataset.exposure, 1)  # which the rows' weights include
        return {"concordant": sums[0] / divisor, "comparable": sums[1] / divisor}

    @override
    def score_losses(self, mean_losses: Metrics, dataset: Dataset) -> float:
        return _compute_concordance(mean_losses)

    @override
    def compute_metrics(self, scores: Scores) -> Metrics:
        concordances = {"concordance": _compute_concordance(scores.losses), "baseline_concordance": 0.5}
        return concordances | super().compute_metrics(scores)

    @property
    @override
    def report_parts(self) -> tuple[str, ...]:
        return ("survival",)

    @property
    def event_name(self) -> str:
        return f"{self.target.name} = {level_to_text(self.follow_up.statuses[self.follow_up.event or 0])}"

    @override
    def describe_task(self, exposure_name: str | None) -> list[str]:
        return [f"survival until {self.event_name}, over {exposure_name}"]

    @override
    def describe_purpose(self, rows: str, overall: float) -> str:
        return f"by how soon {self.event_name} occurs. A relative hazard of 1 is that of all the {rows}."

    @override
    def describe_estimate(self, metrics: Metrics, rows: str) -> list[str]:
        return [
            f"On {rows}: concordance {metrics['concordance']:.3f} (chance is 0.5), "
            f"{metrics['d2']:z.1%} of the deviance explained,"
        ]

    @override
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        return (
            f"On {rows}, the concordance is {metrics['concordance']:.3f}. That is how often the model gives the higher "
            "hazard to the one of two rows whose event comes first, and chance is 0.5."
        )


def _compute_concordance(sums: Mapping[str, float]) -> float:
    return sums["concordant"] / sums["comparable"] if sums["comparable"] else math.nan
