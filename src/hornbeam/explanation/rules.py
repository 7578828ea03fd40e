"""One rule per leaf, with its statistics on the training rows and on other data."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array, level_to_text
from hornbeam.model.conditions import Condition, Disjunction, iter_branches
from hornbeam.model.durations import accept_duration
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.statistics import compute_node_statistics
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import get_objective
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_amount, format_p_value, format_percent, format_ratio


class Segment(NamedTuple):
    """A rule's statistics on other data: row count, class rate or mean, its interval, and lift over all rows."""

    rows: float
    rate: float
    low: float
    high: float
    lift: float


class Standing(NamedTuple):
    """A rule's sample-weighted training statistics. The cumulative shares include the rules of a higher rate."""

    events: float  # the unweighted count; with an exposure, the total
    rate: float
    lift: float
    cumulative_rows: float
    cumulative_events: float
    weight: float  # or the exposure


class Rule(NamedTuple):
    """One leaf. `support` is its share of the training weight, and `confidence` its class's share of that.

    With an event or an exposure, `standing` has its training statistics. `p_values` has one for each split from the
    root to the leaf, adjusted for the search; it is empty if the model does not know them.
    """

    leaf: int
    terms: tuple[Condition | Disjunction, ...]
    prediction: Any
    rows: float
    support: float
    confidence: float | None
    segment: Segment | None
    standing: Standing | None = None
    p_values: tuple[float, ...] = ()

    def text(self, most_levels: int | None = None, is_exact: bool = False) -> str:
        """Return the conditions in words. If `is_exact`, each threshold has all its digits."""
        texts = [term.text(most_levels, is_exact=is_exact) for term in self.terms]
        if len(texts) > 1:
            has_or = (isinstance(term, Condition) and term.adds_missing for term in self.terms)
            texts = [f"({text})" if needs_parentheses else text for text, needs_parentheses in zip(texts, has_or)]
        return " and ".join(texts) or "all rows"


@dataclass(frozen=True, repr=False)
class Rules(Report):
    """A sequence of `Rule`, from the highest rate or number down or, for classes with no event, in the tree's order."""

    summary: NodeSummary
    rules: list[Rule]
    model: Model  # without display labels

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, index: int) -> Rule:
        return self.rules[index]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def matches(self, X: Any) -> Array:
        """Return a rows-by-rules mask of the rules that each row of `X` meets. A complete row meets exactly one."""
        cells = self.model.read(X)
        return np.column_stack(
            [np.all([np.ones(len(cells)), *(t.compute_mask(cells) for t in rule.terms)], axis=0) for rule in self]
        )

    def to_dict(self) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {
            "leaf": [rule.leaf for rule in self],
            "rule": [rule.text(is_exact=True) for rule in self],
        }
        for name in ("prediction", "rows", "support"):
            columns[name] = [getattr(rule, name) for rule in self]
        columns["largest_p_value"] = [max(rule.p_values, default=math.nan) for rule in self]
        summary = self.summary
        optional_columns: dict[str, Callable[[], list[Any]]] = {
            "confidence": lambda: [rule.confidence for rule in self],
            "probability": lambda: summary.statistics.predicted[columns["leaf"]].tolist(),
        }
        columns |= {name: optional_columns[name]() for name in summary.rule_fields}
        if self[0].standing is not None:
            names = ["events", "training_rate", "training_lift", "cumulative_rows", "cumulative_events"]
            names.append(self.model.objective.weight_name)
            columns |= dict(zip(names, map(list, zip(*(rule.standing or () for rule in self)))))
        if self[0].segment is not None:
            names = ["new_rows", summary.segment_heading, "low", "high", "lift"]
            columns |= dict(zip(names, map(list, zip(*(rule.segment or () for rule in self)))))
        return columns

    def _format_training_columns(self) -> dict[str, list[str]]:
        summary, objective = self.summary, self.model.objective
        # The space keeps the target's name apart from any other heading.
        columns = {summary.prediction_name + " ": [summary.predictions[rule.leaf] for rule in self]}
        columns["rows"] = [format_amount(rule.rows) for rule in self]
        if summary.total_name is None:
            columns["support"] = [f"{rule.support:.1%}" for rule in self]
            if "confidence" in summary.rule_fields:
                columns["confidence"] = ["" if rule.confidence is None else f"{rule.confidence:.1%}" for rule in self]
            return columns
        totals, rates, lifts, shares, total_shares, weights = zip(*(rule.standing or () for rule in self))
        columns[summary.total_name] = ["unknown" if math.isnan(x) else format_amount(round(x, 6)) for x in totals]
        for name in objective.size_columns or [objective.weight_name] * summary.statistics.has_sample_weights:
            columns[name] = list(map(format_amount, weights))
        return columns | {
            "rate": list(map(summary.format_value, rates)),
            "lift": list(map(format_ratio, lifts)),
            f"cum. {summary.population_name}": list(map(format_percent, shares)),
            f"cum. {summary.total_name}": list(map(format_percent, total_shares)),
        }

    def _format_segment_cells(self, segment: Segment) -> list[str]:
        rate, low, high = map(self.summary.format_value, (segment.rate, segment.low, segment.high))
        return [
            format_amount(segment.rows),
            rate,
            f"{low} to {high}" if low and segment.rows else "",
            format_ratio(segment.lift),
        ]

    def _build_layout(self) -> Layout:
        training_columns = self._format_training_columns()
        segment_headings = ["new rows", self.summary.segment_heading, "95% interval", "lift"] if self[0].segment else []
        p_value_texts = functools.cache(format_p_value)
        has_p_values = bool(self[0].p_values)
        headings = [name.removesuffix(" ") for name in training_columns] + segment_headings
        rows = [["leaf", *headings, *["p of each split"] * has_p_values, "when"]]
        for rule, cells in zip(self, zip(*training_columns.values())):
            segment_cells = self._format_segment_cells(rule.segment) if rule.segment else ()
            p_value_cells = [", ".join(map(p_value_texts, rule.p_values))] * has_p_values
            rows.append([str(rule.leaf), *cells, *segment_cells, *p_value_cells, rule.text()])
        return self.summary.list_rule_notes(), rows, []


@accept_duration
def rules(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    of_class: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    labels: Labels | None = None,
    units: Units | None = None,
) -> Rules:
    """Return one rule per leaf of `model`, with its merged conditions, its support and its confidence.

    Args:
        model: A fitted estimator.
        X: Other rows. Each rule then also gets its rows, rate, 95% interval and lift among them.
        y: Their target.
        of_class: The class whose rate is given; by default the event, or else each rule's own.
        sample_weight: A weight per row of `X`, which applies to the rates, the intervals and the lift.
        exposure: Each of those rows' exposure, if the model predicts rates.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, rules
        >>> print(rules(ID3Classifier().fit(*datasets.load_tennis())))
        leaf  play  rows  support  confidence  p of each split  when
           1  yes      4    28.6%      100.0%  0.51             outlook = overcast
           4  no       2    14.3%      100.0%  0.51, 0.73       outlook = rain and wind = strong
        ...
    """
    fitted_model = get_fitted_model(model, "a list of rules")
    if (X is None) != (y is None) or (X is None and (of_class is not None or sample_weight is not None)):
        raise ValueError("to check the rules on other data, give both X and y")
    summary = summarize_nodes(apply_display_names(fitted_model, labels, units))
    segments = None
    if X is not None:
        segments = _compute_segments(
            fitted_model, read_labeled_rows(fitted_model, X, y, sample_weight, exposure), of_class
        )
    weights, outcomes, is_leaf = summary.weights, fitted_model.outcomes.tolist(), fitted_model.tree.is_leaf.tolist()
    correct_weights = summary.statistics.tree.compute_class_total(fitted_model.labels).tolist()
    has_confidence, leaf_rules = "confidence" in summary.rule_fields, []
    path_p_values = _list_path_p_values(fitted_model)
    for branch in iter_branches(summary.model):
        if is_leaf[leaf := branch.node]:
            confidence = correct_weights[leaf] / weights[leaf] if has_confidence and weights[leaf] else None
            support, segment = weights[leaf] / weights[0], None if segments is None else segments[leaf]
            leaf_rules.append(
                Rule(
                    leaf,
                    branch.terms,
                    outcomes[leaf],
                    summary.rows[leaf],
                    support,
                    confidence,
                    segment,
                    None,
                    path_p_values[leaf],
                )
            )
    if summary.total_name is not None:
        leaf_rules = _rank_by_rate(leaf_rules, summary)
    elif summary.has_color_scale:
        leaf_rules.sort(key=lambda rule: -rule.prediction)
    return Rules(summary, leaf_rules, fitted_model)


def _list_path_p_values(model: Model) -> list[tuple[float, ...]]:
    """Return, for each node, the p-values of the splits above it."""
    paths: list[tuple[float, ...]] = [()] * len(model.tree)
    if model.design is not None:
        p_values = model.p_values.tolist()
        for node, parent in enumerate(model.tree.parents[1:], 1):
            paths[node] = (*paths[parent], p_values[parent])
    return paths


def _rank_by_rate(leaf_rules: list[Rule], summary: NodeSummary) -> list[Rule]:
    statistics = summary.statistics
    ranked = sorted(leaf_rules, key=lambda rule: -statistics.observed[rule.leaf] if rule.rows else math.inf)
    leaves = [rule.leaf for rule in ranked]
    table = np.column_stack(
        [
            summary.totals[leaves],
            statistics.observed[leaves],
            statistics.lift[leaves],
            np.cumsum(statistics.share[leaves]),
            np.cumsum(statistics.target_sum[leaves]) / (statistics.target_sum[0] or math.nan),
            statistics.weight[leaves],
        ]
    )
    return [rule._replace(standing=Standing(*row)) for rule, row in zip(ranked, table.tolist())]


def _compute_segments(model: Model, dataset: Dataset, of_class: Any) -> list[Segment]:
    objective = None
    if of_class is not None:
        if level_to_text(of_class) not in model.target.class_names:
            raise ValueError(f"{of_class!r} is not one of the classes {model.target.class_names}")
        objective = get_objective(replace(model.target, event=model.target.class_names.index(level_to_text(of_class))))
    statistics = compute_node_statistics(model, dataset, objective)
    table = np.column_stack([statistics.rows, statistics.observed, *statistics.interval, statistics.lift])
    return list(map(Segment._make, table.tolist()))
