"""The points table of an additive model of two classes."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.model.base import get_any_model
from hornbeam.model.conditions import Condition
from hornbeam.model.ensemble import TreeSum
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.presentation.tables import Layout, Report
from hornbeam.presentation.terms import Term, list_terms
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_amount, format_number, format_percent

_MAX_PRINTED_TOTALS, _MAX_POINTS = 20, 10_000


class ScorecardRow(NamedTuple):
    condition: Condition
    label: str
    points: int
    exact_points: float
    rows: float


class Characteristic(NamedTuple):
    """One column's rows. Every value of the column meets the condition of exactly one."""

    name: str
    rows: list[ScorecardRow]


@dataclass(frozen=True, repr=False)
class Scorecard(Report):
    """A row's total is `constant` plus its points from each of `characteristics`. More points mean fewer events."""

    model: TreeSum
    event_name: str
    constant: int
    characteristics: list[Characteristic]
    even_odds_points: float  # the total at which the probability is 50%
    points_per_log_odds: float
    constant_error: float  # from rounding

    def compute_points(self, X: Any) -> Array:
        """Return the total points of each row of `X`."""
        return self.sum_points(self.model.read(X))

    def with_model(self, model: TreeSum) -> Scorecard:
        """Return the same points for `model`, which is this one with thresholds in other units."""
        characteristics = [_build_characteristic(term, term, self.points_per_log_odds) for term in list_terms(model)]
        return replace(self, model=model, characteristics=characteristics)

    def sum_points(self, cells: FeatureMatrix) -> Array:
        totals = np.full(len(cells), self.constant)
        for characteristic in self.characteristics:
            for row in characteristic.rows:
                totals += row.points * row.condition.compute_mask(cells)
        return totals

    def compute_probability(self, points: Any) -> Array:
        """Return the probability of the event at each total in `points`."""
        log_odds = (self.even_odds_points - np.asarray(points, np.float64)) / self.points_per_log_odds
        return self.model.link.compute_means(log_odds)

    @property
    def total_range(self) -> range:
        """The totals from the lowest that a row can have to the highest."""
        points = [[row.points for row in characteristic.rows] for characteristic in self.characteristics]
        return range(self.constant + sum(map(min, points)), self.constant + sum(map(max, points)) + 1)

    @property
    def max_rounding_error(self) -> float:
        """The greatest difference, in points, between a row's total and its unrounded total."""
        errors = [[row.points - row.exact_points for row in entry.rows] for entry in self.characteristics]
        return max(abs(self.constant_error + sum(map(extreme, errors))) for extreme in (min, max))

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the constant, each row's points, and then the probability of each total."""
        records: list[tuple[Any, ...]] = [("constant", None, None, self.constant, self.model.row_count, None)]
        records += [
            ("points", name, row.label, row.points, row.rows, None)
            for name, rows in self.characteristics
            for row in rows
        ]
        probabilities = self.compute_probability(self.total_range).tolist()
        records += [("total", None, None, total, None, p) for total, p in zip(self.total_range, probabilities)]
        return dict(zip(("part", "column", "range", "points", "rows", "probability"), map(list, zip(*records))))

    def _describe_rounding(self) -> str:
        error = self.max_rounding_error
        odds_change = math.expm1(error / self.points_per_log_odds)
        return f"Rounding moves a total by at most {error:.1f} points, and so the odds by at most {odds_change:.1%}."

    def _describe_cutoff(self) -> list[str]:
        """Return a sentence with the total at which any threshold or costs of the model predict the event."""
        cutoff = next(iter(self.model.own_cutoffs.values()), 0.0)
        if not 0 < cutoff < 1:
            return []
        total = math.floor(self.even_odds_points - self.points_per_log_odds * math.log(cutoff / (1 - cutoff)))
        return [f"A total of {total} or less reaches the model's cut-off of {format_percent(cutoff)}."]

    def _list_layouts(self) -> list[Layout]:
        rows = [
            ["column", "range", "points", "rows"],
            ["every row", "", str(self.constant), format_amount(self.model.row_count)],
        ]
        for name, entries in self.characteristics:
            rows += [
                [name * (not i), row.label, f"{row.points:+d}", format_amount(row.rows)]
                for i, row in enumerate(entries)
            ]
        step = next(
            step
            for power in range(9)
            for step in (10**power, 2 * 10**power, 5 * 10**power)
            if len(self.total_range) <= step * _MAX_PRINTED_TOTALS
        )
        totals = range(self.total_range.start // step * step, self.total_range.stop + step - 1, step)
        by_total = [
            [str(total), format_percent(p)] for total, p in zip(totals, self.compute_probability(totals).tolist())
        ]
        doubling = format_number(self.points_per_log_odds * math.log(2))
        heading = f"Scorecard for {self.event_name}. Its odds halve with every {doubling} points."
        return [
            ([heading], rows, []),
            ([], [["total", "probability"], *by_total], [self._describe_rounding(), *self._describe_cutoff()]),
        ]


def _build_characteristic(term: Term, displayed: Term, points_per_log_odds: float) -> Characteristic:
    rows = []
    for condition, node in zip(term.list_table_conditions(), displayed.nodes[1:]):
        assert node.condition is not None
        label = displayed.format_label(node._replace(condition=node.condition.with_missing(condition.missing)), None)
        if condition.negated and not label.startswith(("not in", "!=", "is any")):
            label += ", or a new level"
        exact_points = -points_per_log_odds * node.value
        rows.append(ScorecardRow(condition, label, round(exact_points), exact_points, node.rows))
    return Characteristic(displayed.title, rows)


def build_scorecard(
    model: Any,
    base_points: float = 600,
    base_odds: float = 50,
    points_to_double_odds: float = 20,
    *,
    labels: Labels | None = None,
    units: Units | None = None,
) -> Scorecard:
    """Return the points table of `model`: whole points for each range or level, and the probability for each total.

    Args:
        model: A `TreeSumClassifier` of two classes that was fitted with `max_depth=1`.
        base_points: The total at which the odds against the event are `base_odds` to 1.
        base_odds: Those odds.
        points_to_double_odds: The points that double the odds against the event.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.

    Examples:
        >>> from hornbeam import TreeSumClassifier, build_scorecard
        >>> X, y = {"late": [0] * 500 + [1] * 100}, [1] * 10 + [0] * 490 + [1] * 30 + [0] * 70
        >>> build_scorecard(TreeSumClassifier(max_depth=1).fit(X, y)).compute_points({"late": [0, 1]})
        array([586, 520])
    """
    ensemble = get_any_model(model)
    if not isinstance(ensemble, TreeSum) or ensemble.link_name != "logit":
        raise ParameterError(
            t"a scorecard needs a tree sum of two classes; fit one with `algorithm='tree-sum'` and `max_depth=1`"
        )
    if any(len(tree.used_features) > 1 for tree in ensemble.trees):
        raise ParameterError(
            t"a scorecard needs an additive model, but a tree here uses several columns; fit with `max_depth=1`"
        )
    scaling = {"base_points": base_points, "base_odds": base_odds, "points_to_double_odds": points_to_double_odds}
    for name, value in scaling.items():
        is_low = name != "base_points" and isinstance(value, numbers.Real) and value <= 0
        if not isinstance(value, numbers.Real) or is_low or not abs(value) <= _MAX_POINTS:
            kind = "number" if name == "base_points" else "positive number"
            raise ParameterError(t"{name:parameter} must be a {kind} up to {_MAX_POINTS:,}, not {value!r}")
    factor, displayed = points_to_double_odds / math.log(2), apply_display_names(ensemble, labels, units)
    even_odds_points = base_points - factor * math.log(base_odds)
    constant = even_odds_points - factor * ensemble.display_sign * float(ensemble.base_scores[0])
    characteristics = [
        _build_characteristic(*terms, factor) for terms in zip(list_terms(ensemble), list_terms(displayed))
    ]
    return Scorecard(
        ensemble,
        displayed.target.event_name,
        round(constant),
        characteristics,
        even_odds_points,
        factor,
        round(constant) - constant,
    )
