"""The words for a node whose target is a number."""

import math
from typing import override

from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.utils.formatting import (
    format_amount,
    format_number,
    format_percent,
)


class NumberSummary(NodeSummary):
    bar_style = "range"
    outcome_heading = "Mean"
    segment_heading = "mean"

    @override
    def format_color_value(self, value: float) -> str:
        if self.statistics.objective.value_format == "percent":
            return format_percent(value)
        low, high = self.color_value_range
        return format_number(value, high - low)

    @property
    def _center_name(self) -> str:
        return self.statistics.objective.measure_name

    @override
    def _list_line_details(self, node: int) -> list[str]:
        details = [self.format_rows(node), *self.list_weights(node)]
        if self.model.shrinkage:
            details.append(f"observed {self._center_name} {self.format_value(self.statistics.observed[node])}")
        return details

    @override
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]:
        spread = self.statistics.spread[node]
        text = "" if math.isnan(spread) else f"± {format_number(spread, digits=3)}"
        first_line = f"{self.format_outcome(node)} {text}" if is_inner else text
        return [first_line, self.format_rows(node), *self.list_weights(node)]

    @override
    def list_picture_notes(self) -> list[str]:
        return ["Bars show the mean ± a standard deviation."]


class MedianSummary(NumberSummary):
    outcome_heading = "Median"

    @property
    @override
    def _center_name(self) -> str:
        return "median"

    @override
    def list_picture_notes(self) -> list[str]:
        if not self.statistics.is_training:
            return super().list_picture_notes()
        return ["Bars show the median ± the mean deviation."]


class RateSummary(NumberSummary):
    bar_style = "rate"
    outcome_heading = "Rate"
    total_name = "total"
    segment_heading = "rate"

    @override
    def list_weights(self, node: int) -> list[str]:
        total = round(self.statistics.target_sum[node], 6)
        return [f"total {format_amount(total)}", f"exposure {format_amount(self.weights[node])}"]

    @override
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]:
        rows = self.format_rows(node)
        return [f"rate {self.format_outcome(node)}, {rows}" if is_inner else rows, *self.list_weights(node)]

    @property
    @override
    def title(self) -> str:
        return f"{self.target.name} per unit of exposure"

    @override
    def list_picture_notes(self) -> list[str]:
        return []
