"""Serialize a model for the web page. `web/types.d.ts` declares the same structures for the front end."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.schema import (
    MISSING_WORDS,
    NUMERIC_MISSING_WORDS,
    Column,
    ColumnFormat,
    Schema,
    level_to_text,
)
from hornbeam.data.text.dates import DATE_PATTERNS
from hornbeam.data.text.levels import index_levels_by_folded_text, index_levels_by_number
from hornbeam.data.text.numbers import NUMBER_PATTERNS
from hornbeam.draw import palette
from hornbeam.draw.captions import MANUAL_SPLIT_MARK, NodeColors
from hornbeam.draw.labels import shorten_labels
from hornbeam.learners.resize import find_sequence_index, get_pruning_sequence, prune
from hornbeam.model.base import BaseModel
from hornbeam.model.conditions import MATH_SIGNS, Condition, Split, Splits, iter_branches
from hornbeam.model.grafting import map_node_indices
from hornbeam.model.layout import SEARCHED
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.objectives.scores import TIE
from hornbeam.presentation.descriptions import describe_missing_values, describe_origin, describe_split_evidence
from hornbeam.presentation.node_summary import CURVE_STEP_COUNT, NodeSummary
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.utils.formatting import escape_control_characters, format_number, format_percent

_SLIDER_LEAF_COUNTS = (*range(1, 17), 20, 24, 32, 40, 48, 64, 96, 128, 192, 256, 384, 500)
_LABEL_WIDTH = 23  # ems, in the two lines of a card
_MAX_LISTED_LEVELS, _MAX_RULE_LENGTH = 4, 120


def _replace_non_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _format_condition(condition: Condition, most_levels: int | None = None) -> str:
    return escape_control_characters(condition.text(most_levels, signs=MATH_SIGNS))


def _format_label(condition: Condition) -> str:
    """Format `condition` so that the start of the text says how many levels it has."""
    operator, operand, or_missing = condition.describe()
    count = condition.listed_level_count
    if operator not in ("in", "not in") or count <= _MAX_LISTED_LEVELS or len(operand) < _LABEL_WIDTH:
        return _format_condition(condition)
    return escape_control_characters(
        f"{condition.column.name} {operator} {count:,} levels{' or missing' * or_missing}: {operand}"
    )


def _serialize_rule(condition: Condition) -> dict[str, str]:
    """Return the text of `condition` and, if that has to leave levels out, also the whole of it."""
    text = _format_condition(condition)
    if len(text) <= _MAX_RULE_LENGTH or condition.listed_level_count <= _MAX_LISTED_LEVELS:
        return {"rule": text}
    level_count = max(_MAX_RULE_LENGTH * condition.listed_level_count // len(text) // 2, 1)
    return {"rule": _format_condition(condition, level_count), "fullRule": text}


def _serialize_test(conditions: list[Condition]) -> dict[str, Any]:
    if conditions[0].column.has_levels:
        children = {level: child for child, condition in enumerate(conditions) for level in condition.known_levels}
        return {"column": conditions[0].feature, "children": children}
    order = sorted(
        range(len(conditions)), key=lambda child: (conditions[child].above is not None, conditions[child].above)
    )
    thresholds = [conditions[child].at_most for child in order if conditions[child].at_most is not None]
    return {"column": conditions[0].feature, "thresholds": thresholds, "children": dict(enumerate(order))}


def serialize_split(split: Split) -> dict[str, Any]:
    return {
        "tests": list(map(_serialize_test, split.tests)),
        "missingChild": split.missing_child,
        "otherChild": split.other_child,
    }


def _serialize_prediction(summary: NodeSummary, node: int) -> dict[str, Any]:
    return {
        "predicted": summary.format_predicted(node),
        "predictionNote": summary.describe_prediction(node),
        "summary": escape_control_characters(summary.format_line(node, is_leaf=True)),
        "values": summary.model.values[node].tolist(),
    }


def _serialize_nodes(model: Model, summary: NodeSummary, colors: NodeColors) -> list[dict[str, Any]]:
    tree, splits, origins = model.tree, Splits(model), model.tree.origin
    risk = tree.nodes["impurity"] * tree.nodes["weight"]
    risk_reduction = risk - tree.sum_upwards(risk * tree.is_leaf)
    nodes: list[dict[str, Any]] = [{}] * len(tree)
    for node, _, condition, merged, _ in iter_branches(model):
        entry = nodes[node] = {
            "parent": tree.parents[node],
            "weight": summary.weights[node],
            "modelWeight": float(tree.nodes["weight"][node]),
            "rows": summary.rows[node],
            "share": format_percent(summary.statistics.share[node]),
            "population": summary.population_name,
            "outcome": summary.format_outcome(node),
            "order": summary.color_values[node].item(),
            **_serialize_prediction(summary, node),
            "colour": colors.get_node_color(node),
            "worth": float(risk_reduction[node]),
            "column": -1 if condition is None else condition.feature,
            "branch": "all rows" if condition is None else _format_label(condition),
            **({"rule": ""} if condition is None else _serialize_rule(merged[condition.feature])),
        }
        if class_shares := summary.list_class_shares(node):
            entry["classShares"] = ", ".join(map(" ".join, class_shares))
        if curve := summary.sample_curve(node):
            entry["curve"] = curve + [0.0] * (CURVE_STEP_COUNT - len(curve))
        if not tree.is_leaf[node]:
            entry |= serialize_split(splits[node]) | {"evidence": describe_split_evidence(model, node)}
    labels = shorten_labels((entry["branch"] for entry in nodes), _LABEL_WIDTH)
    for entry in nodes:
        is_manual = entry["parent"] >= 0 and origins[entry["parent"]] != SEARCHED
        entry["label"] = f"{MANUAL_SPLIT_MARK} " * bool(is_manual) + labels[entry["branch"]]
    return nodes


def serialize_tree(
    model: Model, title: str | None = None, scaled_to: list[int] | None = None, reverse_colors: bool = False
) -> dict[str, Any]:
    summary = summarize_nodes(model, scaled_to=scaled_to)
    colors = NodeColors(summary, reverse_colors)
    gradient = None
    if summary.has_color_scale:
        low, high = map(summary.format_color_value, summary.color_value_range)
        colours = [colors.get_scale_color(step / 8) for step in range(9)]
        gradient = {"low": low, "high": high, "colours": colours}
    names = [escape_control_characters(name) for name in model.target.class_names]
    return {
        "title": escape_control_characters(summary.title if title is None else title),
        "heading": describe_origin(model),
        "measure": summary.outcome_heading,
        "ramp": gradient,
        "classes": [{"name": name, "colour": palette.get_class_colour(label)} for label, name in enumerate(names)],
        "nodes": _serialize_nodes(model, summary, colors),
    }


def _format_input_hint(column: Column, column_format: ColumnFormat) -> str:
    """Return a hint on the input format for a value of `column`."""
    if column.has_levels:
        return ""
    if column.kind in ("date", "datetime"):
        day = {"dmy": "31/01/2024", "mdy": "01/31/2024"}.get(column_format.date_order or "", "2024-01-31")
        return f"such as {day}" + " 14:30" * (column.kind == "datetime") + "+01:00, with its zone" * column.utc
    if column.kind != "number":
        return "such as 14:30" if column.kind == "time" else "in seconds"
    example = "1,234.5" if column_format.groups_thousands else "1234.5"
    example = example.translate(str.maketrans(".,", ",.")) if column_format.decimal == "," else example
    return (
        "such as 12%"
        if column_format.unit == "%"
        else escape_control_characters(f"such as {example} {column_format.unit}".strip())
    )


def _serialize_column(column: Column, displayed: Column) -> dict[str, Any]:
    """Serialize how a typed value of `column` is read. A level can also be typed as `displayed` shows it."""
    column_format = column.format or ColumnFormat(groups_thousands=True)

    def list_codes(levels: dict[Any, Any]) -> list[list[Any]]:
        valid_levels = {
            key: level for key, level in levels.items() if level is not None and not column_format.exact_spellings
        }
        return [
            [key, column.encode_level(level)]
            for key, level in valid_levels.items()
            if isinstance(key, str) or math.isfinite(key)
        ]

    codes = {text: column.encode_level(text) for text in (*map(level_to_text, column.levels), *column.spellings)}
    displayed_codes = {level_to_text(level): float(code) for code, level in enumerate(displayed.levels)}
    missing_spellings = [text.strip() for text, level in column.spellings.items() if level is None]
    default_missing_words = (
        (MISSING_WORDS if column_format.missing_words is None else ()) if column.has_levels else NUMERIC_MISSING_WORDS
    )
    return {
        "name": escape_control_characters(displayed.name + f" ({displayed.unit})" * (displayed.unit != column.unit)),
        "kind": column.kind,
        "hint": _format_input_hint(column, column_format),
        "levels": len(column.levels),
        "codes": [
            [text, _replace_non_finite(code)] for text, code in (displayed_codes | codes | displayed_codes).items()
        ],
        "foldedCodes": list_codes(index_levels_by_folded_text(column)),
        "numberCodes": list_codes(index_levels_by_number(column)),
        "missingWords": [*(column_format.missing_words or ()), *([] if column.has_levels else missing_spellings)],
        "usualMissingWords": list(default_missing_words),
        "missingNumbers": column.missing_numbers,
        "unit": None if column.format is None else column_format.unit,
        "isScaled": column_format.is_scaled,
        "decimal": column_format.decimal,
        "groupsThousands": column_format.groups_thousands,
        "dateOrder": column_format.date_order,
        "firstYear": column_format.first_year,
        "hasZone": column.utc,
    }


def _format_size_note(model: Model) -> str:
    sequence, step = get_pruning_sequence(model), find_sequence_index(model)
    tested_sizes = sequence.leaves[~np.isnan(sequence.held_out_loss)]
    if not len(tested_sizes):
        cause = "the tree was changed after its fit" if model.edits else "its fit scored no sizes on held-out rows"
        return f"no held-out loss, because {cause}"
    if step is None or math.isnan(sequence.held_out_loss[step]):
        index = int(tested_sizes.searchsorted(model.tree.n_leaves))
        nearest = " and ".join(map(str, tested_sizes[max(index - 1, 0) : index + 1]))
        return f"no held-out loss, because pruning tested other trees, of {nearest} leaves"
    error = format_number(sequence.standard_error[step], digits=2)
    return f"held-out {sequence.loss} {format_number(sequence.held_out_loss[step])} ± {error}"


def _serialize_pooled_leaves(model: Model, supertree: Tree) -> dict[int, dict[str, Any]]:
    """Return the predictions that `monotonic` changed, which depend on the size. The keys index `supertree`."""
    if not any(model.tree.directions):
        return {}
    summary, unconstrained = summarize_nodes(model), _remove_directions(model, model.tree)
    node_indices = map_node_indices(supertree, model.tree)
    changed = np.flatnonzero(model.values[:, -1] != unconstrained.values[:, -1]).tolist()
    return {int(node_indices[node]): _serialize_prediction(summary, node) for node in changed}


def _remove_directions(model: Model, tree: Tree) -> Model:
    return replace(model, tree=replace(tree, directions=()))


def build_page_data(model: Model, input_schema: Schema, title: str | None, reverse_colors: bool) -> dict[str, Any]:
    """Serialize `model` at its current size and at the sizes from `prune`, with the union of their nodes.

    `input_schema` is its schema without display labels.
    """
    sequence = get_pruning_sequence(model)
    current_model = replace(model, sequence=sequence)
    resized = (
        prune(current_model, leaves=size)
        for size in _SLIDER_LEAF_COUNTS
        if sequence.leaves[0] <= size <= sequence.tree.n_leaves
    )
    by_size = {sized_model.tree.n_leaves: sized_model for sized_model in (*resized, current_model)}
    internal_nodes = {
        size: map_node_indices(sequence.tree, sized_model.tree)[~sized_model.tree.is_leaf]
        for size, sized_model in by_size.items()
    }
    is_cut = np.ones(len(sequence.tree), bool)
    is_cut[np.concatenate(list(internal_nodes.values()))] = False
    tree, origin = sequence.tree.cut_at(is_cut)
    sizes = [
        {
            "splits": origin.searchsorted(internal_nodes[size]).tolist(),
            "changes": _serialize_pooled_leaves(sized_model, tree),
            "note": _format_size_note(sized_model),
            "isOwn": sized_model is current_model,
        }
        for size, sized_model in sorted(by_size.items())
    ]
    event_name = summarize_nodes(model).event_name
    return {
        "tree": serialize_tree(
            _remove_directions(model, tree), title, map_node_indices(tree, model.tree).tolist(), reverse_colors
        ),
        "sizes": sizes,
        "missingNote": describe_missing_values(model),
        **serialize_form(model, input_schema, tree.used_features, event_name),
    }


def serialize_form(
    model: BaseModel, input_schema: Schema, features: list[int], event_name: str | None
) -> dict[str, Any]:
    """Serialize what a page needs to read a typed row, and to decide its class."""
    return {
        "columns": {
            feature: _serialize_column(input_schema.columns[feature], model.schema.columns[feature])
            for feature in features
        },
        "patterns": NUMBER_PATTERNS | DATE_PATTERNS,
        "decision": {
            "costs": None if model.costs is None else (model.costs / model.costs.max()).tolist(),
            "event": model.target.event,
            "eventName": event_name and escape_control_characters(event_name),
            "threshold": model.threshold,
            "tie": TIE,
        },
    }
