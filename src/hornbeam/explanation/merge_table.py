"""CHAID's worked step: each column's test at a node, and the merges that led to its groups."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from hornbeam.data.schema import level_to_text
from hornbeam.engine.nodes import Node
from hornbeam.engine.steps import can_split
from hornbeam.learners.chaid.merging import MISSING
from hornbeam.learners.chaid.search import CHAIDSearch, ColumnResult
from hornbeam.presentation.descriptions import format_group_test
from hornbeam.presentation.tables import Layout, Report


class MergeStep(NamedTuple):
    first: str
    second: str
    p_value: float
    reason: str


class ColumnTest(NamedTuple):
    """`p_value` times `multiplier`, which is Bonferroni's, gives `adjusted_p_value`."""

    column: str
    groups: str
    statistic: float
    degrees_of_freedom: int
    p_value: float
    multiplier: float
    adjusted_p_value: float
    chosen: bool


def _format_log_value(log_value: float) -> str:
    """Format exp(`log_value`), which may lie beyond the range of a float, to four digits."""
    exponent = math.floor(log_value / math.log(10))
    if abs(exponent) < 300:
        return f"{math.exp(log_value):.4g}"
    return f"{math.exp(log_value - exponent * math.log(10)):.3f}e{exponent:+}"


@dataclass(frozen=True, repr=False)
class MergeTable(Report):
    """A `ColumnTest` for each column that can split a node, best first, the `merges` by column, and the `verdict`."""

    node: int
    heading: str
    candidates: list[ColumnTest]
    merges: dict[str, list[MergeStep]]
    verdict: str
    _cells: list[list[str]]

    def to_dict(self) -> dict[str, list[Any]]:
        return {name: [getattr(candidate, name) for candidate in self.candidates] for name in ColumnTest._fields}

    def _list_layouts(self) -> list[Layout]:
        header = ["", "column", "test", "p", "multiplier", "adjusted p", "groups"]
        layouts: list[Layout] = [([self.heading], [header, *self._cells] if self._cells else [], [self.verdict])]
        for name, steps in self.merges.items():
            rows = [[step.first, step.second, f"{step.p_value:.4g}", step.reason] for step in steps]
            layouts.append(([f"Merging {name}"], [["merged", "with", "p", "because"], *rows], []))
        return layouts


def _format_group(search: CHAIDSearch, feature: int, group: tuple[int, ...]) -> str:
    column, categories = search.schema.columns[feature], sorted(set(group) - {MISSING})
    names = [level_to_text(column.levels[category]) for category in categories if column.has_levels]
    if categories and not column.has_levels:
        maxima = search.bin_maxima[feature]
        bounds = [f"> {column.format_for_reading(maxima[categories[0] - 1])}"] if categories[0] else []
        bounds += [f"<= {column.format_for_reading(maxima[categories[-1]])}"] * (categories[-1] < len(maxima) - 1)
        names = [" and ".join(bounds) or "any value"]
    return "{" + ", ".join(names + ["missing"] * (MISSING in group)) + "}"


def _describe_decision(search: CHAIDSearch, node: Node, results: list[ColumnResult], split_name: str | None) -> str:
    best_name = search.schema.names[results[0].feature] if results else None
    if not can_split(node):
        verdict = "CHAID stops here: the node is pure, or at the limit on depth or on size."
    elif not results:
        verdict = "CHAID stops here: no column has two groups that are large enough."
    elif not search.is_significant(results[0]):
        verdict = f"CHAID stops here: no adjusted p-value is at most {search.settings.alpha_split:g}."
    else:
        verdict = f"{best_name} has the smallest adjusted p-value, which is at most {search.settings.alpha_split:g}."
        return verdict + ("" if split_name == best_name else f" The tree has {split_name or 'no split'} here instead.")
    return verdict + (f" The tree splits on {split_name} here all the same." if split_name else "")


def build_merge_table(search: CHAIDSearch, node: Node, node_index: int, heading: str, feature: int) -> MergeTable:
    """Work through `node`, which the model splits on `feature`, or not at all if that is -1."""
    results, candidates, cells, merges = search.search_node(node), [], [], {}
    for result in results:
        name, is_chosen = search.schema.names[result.feature], result.feature == feature
        groups = " ".join(_format_group(search, result.feature, group) for group in result.grouping.groups)
        logs = float(result.test.log_p_value), result.log_adjustment, min(result.adjusted_log_p_value, 0.0)
        p_value, multiplier, adjusted = (math.exp(min(log_value, 709)) for log_value in logs)
        statistic, degrees = float(result.test.statistic), int(result.test.degrees)
        candidates.append(ColumnTest(name, groups, statistic, degrees, p_value, multiplier, adjusted, is_chosen))
        cells.append(["*" * is_chosen, name, format_group_test(result.test), *map(_format_log_value, logs), groups])
        if result.grouping.merges and can_split(node):
            merges[name] = [
                MergeStep(
                    _format_group(search, result.feature, first),
                    _format_group(search, result.feature, second),
                    math.exp(log_p_value),
                    reason,
                )
                for first, second, log_p_value, reason in result.grouping.merges
            ]
    verdict = _describe_decision(search, node, results, search.schema.names[feature] if feature >= 0 else None)
    return MergeTable(node_index, heading, candidates, merges, verdict, cells)
