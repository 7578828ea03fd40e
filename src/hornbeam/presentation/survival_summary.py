"""The words, and the curve, for a node of a survival tree."""

import math
from functools import cached_property
from typing import override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.survival_curves import get_curve
from hornbeam.objectives.follow_up import SurvivalCurve
from hornbeam.presentation.node_summary import CURVE_STEP_COUNT
from hornbeam.presentation.number_summaries import RateSummary
from hornbeam.utils.formatting import format_amount, format_count, format_number

_AT_RISK_SHARES = np.array([1 / 3, 2 / 3])  # of the time that the curves span


class SurvivalSummary(RateSummary):
    bar_style = "curve"
    outcome_heading = "Hazard"
    total_name = "events"
    segment_heading = "hazard"

    def get_curve(self, node: int) -> SurvivalCurve:
        return get_curve(self.model, self.statistics.tree, node)

    @cached_property
    def _event_times(self) -> Array:
        assert self.target.follow_up is not None
        return np.array(self.target.follow_up.event_times)

    @cached_property
    def at_risk_times(self) -> Array:
        """The event times at which each node's rows at risk are counted."""
        return np.unique(self._event_times[self._event_times.searchsorted(_AT_RISK_SHARES * self._event_times[-1])])

    def count_at_risk(self, node: int) -> list[float]:
        """Return the rows of `node` that are at risk at each of `at_risk_times`."""
        curve = self.get_curve(node)
        return list(np.append(curve.at_risk, 0.0)[curve.times.searchsorted(self.at_risk_times)].tolist())

    @override
    def sample_curve(self, node: int) -> list[float]:
        curve, times = self.get_curve(node), np.linspace(0, self._event_times[-1], CURVE_STEP_COUNT)
        return list(curve.get_survival(times[times <= curve.times.max(initial=0)]).round(4).tolist())

    @override
    def format_color_value(self, value: float) -> str:
        return format_number(value, digits=3)

    @override
    def format_value(self, value: float) -> str:
        return "" if math.isnan(value) else self.format_color_value(value)

    def _list_facts(self, node: int) -> list[str]:
        curve = self.get_curve(node)
        median = "median not reached" if math.isnan(curve.median) else f"median time {format_number(curve.median)}"
        return [f"{format_count(curve.event_count, 'event')} in {self.format_rows(node)}", median]

    @override
    def _list_line_details(self, node: int) -> list[str]:
        observed = self.format_outcome(node)
        return [*self._list_facts(node), *[f"observed hazard {observed}"] * (observed != self.predictions[node])]

    @override
    def format_line(self, node: int, is_leaf: bool) -> str:
        return (line := super().format_line(node, is_leaf)) and f"hazard {line}"

    @override
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]:
        if is_inner:
            return [f"hazard {self.format_outcome(node)}", *self._list_facts(node)]
        return [*self._list_facts(node), f"at risk: {', then '.join(map(format_amount, self.count_at_risk(node)))}"]

    @property
    @override
    def title(self) -> str:
        return f"Relative hazard of {self.target.name}"

    @property
    @override
    def prediction_name(self) -> str:
        return "relative hazard"

    @override
    def list_picture_notes(self) -> list[str]:
        times = " and ".join(map(format_number, self.at_risk_times))
        return [
            "A card's hazard is its observed events over the expected. A prediction is pulled towards its parent's.",
            f"Each Kaplan-Meier curve starts at 100%, and time runs from 0 to {format_number(self._event_times[-1])}.",
            f"The rows at risk are counted at time {times}.",
        ]
