"""Serialize the workbench's view data, as declared in `draw/web/types.d.ts`."""

import math
from typing import Any

import numpy as np

from hornbeam.data.schema import Column, level_to_text
from hornbeam.draw.page_data import serialize_tree
from hornbeam.editing.outline import format_main_metrics
from hornbeam.editing.profile import Profile
from hornbeam.evaluation.scoring import compute_model_metrics
from hornbeam.model.model import Model
from hornbeam.model.split_parser import SplitExpression, format_threshold
from hornbeam.model.statistics import compute_node_statistics
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.presentation.summaries import summarize_statistics
from hornbeam.utils.formatting import escape_control_characters, format_amount, format_count
from hornbeam.utils.threads import ThreadPool

MISSING_ALONE = "alone"  # in place of a child's index: the split is a test for missing values


def format_score_lines(model: Model, datasets: dict[str, Dataset], threads: ThreadPool) -> list[str]:
    return [
        f"{kind.title()}: {format_main_metrics(compute_model_metrics(model, dataset, threads))}"
        for kind, dataset in datasets.items()
    ]


def serialize_validated_tree(model: Model, validation: Dataset | None) -> dict[str, Any]:
    tree = serialize_tree(model)
    if validation is None:
        return tree
    statistics = compute_node_statistics(model, validation)
    node_summary = summarize_statistics(statistics)
    table = np.column_stack([statistics.rows, statistics.observed, *statistics.interval])
    for node, (rows, rate, low, high) in zip(tree["nodes"], table.tolist()):
        outcome = node_summary.format_value(rate) + node_summary.observed_suffix if rows else "no rows"
        summary = f"{outcome} in {format_count(rows, 'row')}" if rows else outcome
        if rows and math.isfinite(high - low):
            summary += f", 95% interval {node_summary.format_value(low)} to {node_summary.format_value(high)}"
        node["validation"] = {"rows": rows, "outcome": outcome, "order": rate if rows else None, "summary": summary}
    return tree


def serialize_branches(tree: dict[str, Any], node: int) -> list[dict[str, str]]:
    def format_outcome(node_data: dict[str, Any] | None) -> str:
        return "" if node_data is None else f"{node_data['outcome']} of {format_amount(node_data['rows'])}"

    children = [entry for entry in tree["nodes"] if entry["parent"] == node]
    return [
        {
            "label": child["label"],
            "training": format_outcome(child),
            "validation": format_outcome(child.get("validation")),
        }
        for child in children
    ]


def _serialize_bins(summary: NodeSummary, column: Column, profile: Profile) -> list[dict[str, Any]]:
    if column.kind == "category":
        cuts = list(map(str, profile.cuts))
        labels = [level_to_text(column.levels[level]) for level in profile.cuts]
    else:
        cuts = [format_threshold(column, edge) for edge in profile.cuts.tolist()]
        labels = [f"≤ {cut}" for cut in cuts]
        labels[-1] = f"> {cuts[-2]}" if len(cuts) > 1 else labels[-1]
    return [
        {
            "label": escape_control_characters(label),
            "rows": rows,
            "rate": rate,
            "rateText": summary.format_value(rate),
            "gain": gain,
            "cut": cut,
        }
        for label, cut, rows, rate, gain in zip(
            labels, cuts, profile.rows.tolist(), profile.rates.tolist(), [*profile.gains.tolist(), None]
        )
    ]


def serialize_profile(
    summary: NodeSummary,
    column: Column,
    profile: Profile,
    best_split: SplitExpression | int,
    measure: str,
    is_fractional: bool,
) -> Any:
    """Serialize `profile`. `best_split` is a column index if the split may have more than two branches."""
    model = summary.model
    data = {
        "column": escape_control_characters(column.name),
        "measure": escape_control_characters(measure),
        "bins": _serialize_bins(summary, column, profile),
        "missing": f"Missing values ({format_amount(profile.missing_rows)})" if profile.missing_rows else "",
        "hasSurrogates": model.has_surrogates,
        "note": "",
    }
    if isinstance(best_split, int):
        note = "This algorithm gives each level a branch." if is_fractional else "For other branches, type a split."
        return data | {"form": "each level", "best": {}, "note": note}
    is_placed = profile.missing_rows and (best_split.has_explicit_missing or not model.has_surrogates)
    missing: int | str | None = best_split.missing_child if is_placed else None
    if profile.missing_rows and is_fractional:
        data |= {"missing": "", "note": f"{data['missing']} are shared between the branches."}
        missing = None
    elif best_split.threshold == math.inf:
        missing = MISSING_ALONE
    if column.kind == "category":
        return data | {"form": "levels", "best": {"levels": sorted(best_split.levels), "missing": missing}}
    threshold = format_threshold(column, min(best_split.threshold, float(profile.cuts[-1])))
    return data | {"form": "threshold", "best": {"threshold": threshold, "missing": missing}}
