"""Formatting of node statistics for all views. Each objective selects a subclass, through `summaries.py`."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.statistics import NodeStatistics
from hornbeam.presentation.descriptions import list_test_facts
from hornbeam.utils.formatting import (
    format_amount,
    format_count,
    format_number,
    format_percent,
)

CURVE_STEP_COUNT = 48
_VISIBLE_SHARE = 0.05  # of a value, or of the range of the values if that is less


class NodeSummary(ABC):
    """Formats `statistics`. Colors and the digits on cards are scaled to the nodes in `scaled_to`, or else to all."""

    has_color_scale: ClassVar[bool] = True  # a node's color shows `color_values`, and not its class
    uses_risk_colors: ClassVar[bool] = False
    bar_style: ClassVar[str]  # "rate", "classes", "range" or "curve"
    outcome_heading: ClassVar[str] = "Predicts"
    total_name: ClassVar[str | None] = None  # of the target sum, if the rules are ranked by their rates
    rule_fields: ClassVar[tuple[str, ...]] = ()  # in addition to the row count and the support
    segment_heading: ClassVar[str] = "rate"
    observed_suffix: ClassVar[str] = ""

    def __init__(self, statistics: NodeStatistics, scaled_to: list[int] | None = None) -> None:
        self.statistics = statistics
        self.model = statistics.model
        self.target = self.model.target
        self.rows: list[float] = statistics.rows.tolist()
        self.weights: list[float] = statistics.weight.tolist()
        self._scaled_to = scaled_to or slice(None)

    @cached_property
    def color_values(self) -> Array:
        """The value by which each node is colored and ordered."""
        return np.where(self.statistics.weight > 0, self.statistics.observed, self.statistics.observed[0])

    @property
    def totals(self) -> Array:
        """Each node's value of the quantity `total_name`."""
        return self.statistics.target_sum

    @cached_property
    def color_value_range(self) -> tuple[float, float]:
        scaled_values = self.color_values[self._scaled_to]
        return float(scaled_values.min()), float(scaled_values.max())

    @cached_property
    def _scale(self) -> float:
        return float(np.ptp(self.model.values))

    def format_value(self, value: float) -> str:
        """Format an observed value, or a bound on one."""
        if self.statistics.objective.value_format == "percent" or math.isnan(value):
            return format_percent(value)
        return format_number(value, self._scale)

    def format_color_value(self, value: float) -> str:
        return self.format_value(value)

    def format_output(self, value: float) -> str:
        """Format a probability or a predicted number, or a contribution to one."""
        return self.format_value(value)

    def format_prediction(self, prediction: Any) -> str:
        return self.format_output(prediction)

    @cached_property
    def predictions(self) -> list[str]:
        """Each node's formatted prediction."""
        return list(map(self.format_prediction, self.model.outcomes.tolist()))

    @property
    def population_name(self) -> str:
        """The name of the denominator of the nodes' shares."""
        return self.statistics.objective.weight_name if self.statistics.has_sample_weights else "rows"

    def format_rows(self, node: int) -> str:
        return format_count(self.rows[node], "row")

    def list_weights(self, node: int) -> list[str]:
        """Return the weight details that follow the row count of `node`."""
        return [f"weight {format_amount(self.weights[node])}"] if self.statistics.has_sample_weights else []

    def format_line(self, node: int, is_leaf: bool) -> str:
        """Return the node's line in a text tree, which may be empty for an inner node."""
        if not is_leaf:
            return ""
        details = self._list_line_details(node) if self.weights[node] else ["no rows"]
        return f"{self.predictions[node]} ({', '.join(details)})"

    @abstractmethod
    def _list_line_details(self, node: int) -> list[str]: ...

    def format_outcome(self, node: int) -> str:
        """Return the title of a leaf's card, which is what its rows show."""
        return self.format_color_value(self.color_values[node]) if self.weights[node] else "–"

    def format_predicted(self, node: int) -> str:
        """Return the probability or the number that `node` predicts, in the form of `format_outcome`."""
        return self.format_color_value(self.statistics.predicted[node])

    def describe_prediction(self, node: int) -> str:
        """Return a text such as "predicted 27%" if that visibly differs from `format_outcome`, or else an empty one."""
        observed, predicted = self.statistics.observed[node], self.statistics.predicted[node]
        low, high = self.color_value_range
        min_gap = _VISIBLE_SHARE * min(high - low or math.inf, max(abs(observed), abs(predicted)))
        if not self.has_color_scale or abs(observed - predicted) <= min_gap:  # a class's details have its probability
            return ""
        text = self.format_predicted(node)
        return "" if text == self.format_outcome(node) else f"predicted {text}"

    def list_card_lines(self, node: int, is_inner: bool) -> list[str]:
        """Return the lines under a card's title."""
        prediction = "" if is_inner else self.describe_prediction(node)
        details = self._list_card_details(node, is_inner) if self.weights[node] else ["no rows"]
        return [*[prediction] * bool(prediction), *details, *(list_test_facts(self.model, node) if is_inner else ())]

    @abstractmethod
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]: ...

    def sample_curve(self, node: int) -> list[float]:
        """Return the heights, from 0 to 1, of any curve at `node`. It has `CURVE_STEP_COUNT` steps, or ends early."""
        return []

    def list_class_shares(self, node: int) -> list[tuple[str, str]]:
        """Return the names and shares of the largest classes at `node`, if the other figures do not imply them."""
        return []

    @property
    def title(self) -> str:
        return self.target.name

    @property
    def prediction_name(self) -> str:
        return self.target.name

    @property
    def event_name(self) -> str | None:
        """The event, if its rate is what the view reports."""
        return None

    @property
    def root_name(self) -> str:
        return "all rows"

    def list_picture_notes(self) -> list[str]:
        return []

    def list_rule_notes(self) -> list[str]:
        return []

    def list_warnings(self) -> list[str]:
        return []

    def describe_explanation(self, prediction: str, output: float) -> tuple[str, str]:
        """Return the heading of one row's explanation, and that of its column of outputs."""
        return f"{self.prediction_name}: {prediction}", "value"

    def format_path_cells(self, node: int) -> dict[str, str]:
        """Return any further columns for a node on an explained row's path."""
        return {}

    def select_profile(self, node: int) -> tuple[int | None, str]:
        """Return the class whose rate a column's profile shows at `node`, or None for the mean, and its name."""
        return None, self.statistics.objective.measure_name
