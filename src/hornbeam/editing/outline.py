"""A tree as a table of its nodes, with the training and the validation rows side by side."""

from dataclasses import dataclass
from typing import Any

from hornbeam.model.conditions import iter_branches
from hornbeam.model.model import Model
from hornbeam.model.statistics import NodeStatistics
from hornbeam.objectives.scores import METRIC_NAMES, list_metrics
from hornbeam.presentation.descriptions import list_split_marks
from hornbeam.presentation.summaries import summarize_statistics
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_amount, format_number


def format_main_metrics(metrics: dict[str, float]) -> str:
    # A share is 1 less a ratio, which leaves a residue such as -2e-16.
    values = {
        key: round(value, 12) + 0.0 if key in ("r2", "d2") else value for key, value, _ in list_metrics(metrics)[:2]
    }
    return ", ".join(f"{METRIC_NAMES[key]} {format_number(value)}" for key, value in values.items())


@dataclass(frozen=True, repr=False)
class Outline(Report):
    """`statistics` and `scores` each have the key "training" and, if there are such rows, "validation"."""

    model: Model
    statistics: dict[str, NodeStatistics]
    scores: dict[str, dict[str, float]]

    def to_dict(self) -> dict[str, list[Any]]:
        """Return each node's index, depth and branch, and its row count and rate per dataset, in preorder."""
        all_branches = list(iter_branches(self.model, merging=False))
        nodes = [branch.node for branch in all_branches]
        columns: dict[str, list[Any]] = {
            "node": nodes,
            "depth": [branch.depth for branch in all_branches],
            "branch": [branch.condition.text(8) if branch.condition else "all rows" for branch in all_branches],
        }
        for kind, statistics in self.statistics.items():
            columns[f"{kind}_rows"] = statistics.rows[nodes].tolist()
            columns[f"{kind}_rate"] = statistics.observed[nodes].tolist()
        return columns

    def _build_layout(self) -> Layout:
        columns, marks = self.to_dict(), list_split_marks(self.model)
        measure = self.model.objective.measure_name
        format_value = summarize_statistics(self.statistics["training"]).format_value
        rows = [["node", *(name for kind in self.statistics for name in (f"{kind} rows", measure)), "branch"]]
        for index, node in enumerate(columns["node"]):
            row = [str(node)]
            for kind in self.statistics:
                rate = columns[f"{kind}_rate"][index]
                row += [format_amount(columns[f"{kind}_rows"][index]), format_value(rate)]
            rows.append([*row, "|   " * max(columns["depth"][index] - 1, 0) + columns["branch"][index] + marks[node]])
        return (
            [],
            rows,
            [f"On the {kind} rows: {format_main_metrics(metrics)}." for kind, metrics in self.scores.items()],
        )
