"""The words for a node whose target is a class."""

import math
from functools import cached_property
from typing import Any, ClassVar, override

import numpy as np

from hornbeam.data.schema import Array, level_to_text
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.utils.formatting import (
    escape_control_characters,
    format_amount,
    format_percent,
    format_ratio,
)

_MAX_LISTED_CLASSES = 3


class ClassSummary(NodeSummary):
    has_color_scale = False
    bar_style = "classes"
    rule_fields: ClassVar[tuple[str, ...]] = ("confidence",)
    observed_suffix = " right"

    @cached_property
    @override
    def color_values(self) -> Array:
        return self.model.labels

    @override
    def format_output(self, value: float) -> str:
        return f"{value:.3f}"

    @override
    def format_prediction(self, prediction: Any) -> str:
        return level_to_text(prediction)

    @cached_property
    def _label_rows(self) -> list[float]:
        return list(self.statistics.label_rows.tolist())

    @cached_property
    def _has_class_counts(self) -> bool:
        """A weighted model of format 1 has no row counts by class."""
        return not np.isnan(self.statistics.tree.class_totals["count"]).any()

    def _format_counts(self, node: int) -> str:
        """Return a text such as "105 of 3,260"."""
        if self._has_class_counts:
            return f"{format_amount(self._label_rows[node])} of {format_amount(self.rows[node])}"
        return f"weight {format_amount(self.statistics.target_sum[node])} of {format_amount(self.weights[node])}"

    @override
    def list_weights(self, node: int) -> list[str]:
        if not self._has_class_counts:
            return [self.format_rows(node)]
        return [
            f"{text}, {format_percent(self.statistics.observed[node])} of it right"
            for text in super().list_weights(node)
        ]

    @override
    def _list_line_details(self, node: int) -> list[str]:
        probability = [f"probability {self.model.confidences[node]:.2f}"] if self.model.shrinkage else []
        return [self._format_counts(node), *self.list_weights(node), *probability]

    @override
    def format_outcome(self, node: int) -> str:
        return escape_control_characters(self.predictions[node])

    @override
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]:
        return [self.format_rows(node), *super().list_weights(node)] if is_inner else self._list_line_details(node)

    @override
    def list_class_shares(self, node: int) -> list[tuple[str, str]]:
        if self.has_color_scale or self.target.n_classes <= 2 or self.statistics.tree.nodes["n_totals"][node] < 2:
            return []
        shares = self.statistics.compute_class_shares(node)
        labels = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
        entries = [(escape_control_characters(self.target.class_names[label]), shares[label]) for label in labels]
        if len(entries) > _MAX_LISTED_CLASSES:
            others = labels[_MAX_LISTED_CLASSES - 1 :]
            entries[_MAX_LISTED_CLASSES - 1 :] = [(f"{len(others):,} others", shares[others].sum())]
        return [(name, format_percent(share)) for name, share in entries]

    @override
    def describe_explanation(self, prediction: str, output: float) -> tuple[str, str]:
        return f"{self.target.name}: {prediction}, with probability {output:.3f}", f"chance of {prediction}"

    @override
    def select_profile(self, node: int) -> tuple[int | None, str]:
        return int(self.statistics.labels[node]), f"share of {self.predictions[node]}"


class EventSummary(ClassSummary):
    has_color_scale = True
    uses_risk_colors = True
    bar_style = "rate"
    outcome_heading = "Rate"
    total_name = "events"
    rule_fields = ("confidence", "probability")
    observed_suffix = ""

    @cached_property
    @override
    def color_values(self) -> Array:
        return np.nan_to_num(self.statistics.observed, nan=self.statistics.observed[0])

    @property
    @override
    def totals(self) -> Array:
        return self.statistics.label_rows

    @override
    def _format_counts(self, node: int) -> str:
        is_unweighted = self.statistics.has_sample_weights and self._has_class_counts
        return super()._format_counts(node) + " unweighted" * is_unweighted

    def _format_lift_and_share(self, node: int) -> str:
        statistics = self.statistics
        share = f"{format_percent(statistics.share[node])} of {self.population_name}"
        return share if math.isnan(statistics.lift[node]) else f"lift {statistics.lift[node]:.2f}, {share}"

    @override
    def list_weights(self, node: int) -> list[str]:
        return [] if self._has_class_counts else [self.format_rows(node)]

    @cached_property
    def _shows_predicted_class(self) -> bool:
        model = self.model
        return model.threshold is not None or len(np.unique(model.labels[model.tree.is_leaf])) > 1

    def _list_predicted_class(self, node: int) -> list[str]:
        return [f"predicts {self.predictions[node]}"] if self._shows_predicted_class else []

    @override
    def format_line(self, node: int, is_leaf: bool) -> str:
        model = self.model
        if not self.weights[node]:
            return f"{self.predictions[node]} (no rows)"
        parts = [f"{format_percent(self.statistics.observed[node])} ({self._format_counts(node)})"]
        parts += [self._format_lift_and_share(node)] if node else []
        parts += self.list_weights(node)
        is_adjusted = model.shrinkage or any(model.tree.directions) or model.class_weight is not None
        if is_leaf and (is_adjusted or not self.statistics.is_training):
            parts.append(f"probability {format_percent(float(self.statistics.predicted[node]))}")
        return ", ".join(parts + self._list_predicted_class(node) * is_leaf)

    @override
    def format_outcome(self, node: int) -> str:
        return format_percent(self.color_values[node]) if self.weights[node] else "–"

    @override
    def _list_card_details(self, node: int, is_inner: bool) -> list[str]:
        details = [self._format_lift_and_share(node), *self.list_weights(node)]
        if is_inner:
            return [f"{self.format_outcome(node)} ({self._format_counts(node)})", *details]
        return [self._format_counts(node), *details, *map(escape_control_characters, self._list_predicted_class(node))]

    @property
    @override
    def title(self) -> str:
        return f"Rate of {self.event_name}"

    @property
    @override
    def event_name(self) -> str:
        return self.target.event_name

    @property
    @override
    def root_name(self) -> str:
        return f"{self.event_name} in all rows"

    @override
    def list_picture_notes(self) -> list[str]:
        weighting = " Rates, lifts and shares are weighted." * self.statistics.has_sample_weights
        return [f"Lift is a segment's rate over that of all the rows.{weighting}"]

    @override
    def list_rule_notes(self) -> list[str]:
        weighting = " Rates, lifts and cumulative shares are weighted." * self.statistics.has_sample_weights
        return [f"The event is {self.event_name}. The first figures are from the training rows.{weighting}"]

    @override
    def list_warnings(self) -> list[str]:
        model = self.model
        if len(model.tree) == 1 or self.target.event in model.labels[model.tree.is_leaf]:
            return []
        message = f"No leaf predicts {escape_control_characters(self.event_name)}."
        leaves = model.tree.is_leaf & (self.statistics.weight > 0)
        probabilities = self.statistics.predicted[leaves]
        if (threshold := _suggest_threshold(probabilities, 2 * self.statistics.predicted[0])) is None:
            return [message]
        share = format_percent(self.statistics.share[leaves][probabilities >= threshold].sum())
        return [f"{message} With --threshold {threshold:g}, {share} of the {self.population_name} would get it."]

    @override
    def describe_explanation(self, prediction: str, output: float) -> tuple[str, str]:
        heading = f"{self.target.name}: {prediction}. The probability of {self.event_name} is {output:.3f}."
        return heading, f"chance of {self.event_name}"

    @override
    def format_path_cells(self, node: int) -> dict[str, str]:
        statistics = self.statistics
        return {
            "rate": format_percent(statistics.observed[node]),
            "lift": format_ratio(statistics.lift[node]),
            f"of {self.population_name}": format_percent(statistics.share[node]),
        }

    @override
    def select_profile(self, node: int) -> tuple[int | None, str]:
        return self.target.event, "rate"


def _suggest_threshold(probabilities: Array, ideal: float) -> float | None:
    """Return a short decimal near `ideal` that selects some of `probabilities` but not all, or None if none can."""
    upper = min(ideal, probabilities.max())
    for digits in range(1, 5) if upper > 0 else ():
        step = 10.0 ** (math.floor(math.log10(upper)) + 1 - digits)
        if (threshold := float(f"{math.floor(upper / step) * step:.{digits}g}")) > probabilities.min():
            return threshold
    return None
