"""A model's overview, as the command prints it: the truncated tree, the pruning table and the importances."""

from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.explanation.text import export_text, find_readable_depth
from hornbeam.learners.configuration import get_model_settings, is_default_cart
from hornbeam.learners.params import get_training_loss_name
from hornbeam.learners.resize import find_sequence_index, get_pruning_sequence
from hornbeam.model.base import BaseModel
from hornbeam.model.ensemble import Ensemble, TreeSum
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.presentation.descriptions import format_heading
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.presentation.tables import format_text_table
from hornbeam.utils.formatting import escape_control_characters, format_count, format_number

_MAX_LINES, _MAX_LEVELS, _MAX_COLUMNS = 70, 8, 12  # limits of the default, truncated view


def summarize_model(model: BaseModel) -> dict[str, Any]:
    summary = {
        "algorithm": model.algorithm,
        "task": model.objective.task,
        "target": model.target.name,
        "classes": model.target.classes.tolist() or None,
        "event": model.target.event_class,
        "threshold": model.threshold,
        "columns": {column.name: column.kind for column in model.schema.columns},
        "importances": dict(zip(model.schema.names, model.importances.tolist())),
    }
    if isinstance(model, Ensemble):
        return summary | {
            "rows": model.row_count,
            "splits": model.split_count,
            "trees": len(model.members),
            "tree": export_text(model) if isinstance(model, TreeSum) else None,
        }
    model = get_fitted_model(model)
    tree = model.tree
    return summary | {
        "rows": float(tree.nodes[0].count),
        "leaves": tree.n_leaves,
        "depth": tree.depth,
        "alpha": model.alpha,
        "shrinkage": model.shrinkage,
        "tree": export_text(model, max_depth=find_readable_depth(tree, _MAX_LINES)),
    }


def format_tree(model: BaseModel, depth: int | None, saved_as: Path | None, show_node_numbers: bool = False) -> str:
    """Format the tree to `depth`, or to a readable depth if it is None, with a hint if that truncates it."""
    if isinstance(model, TreeSum):
        text = export_text(model, max_depth=depth, max_levels=_MAX_LEVELS, node_numbers=show_node_numbers)
        note = "The sum has no split, because none stood up to both its significance test and the held-out rows."
        return "\n\n".join([format_heading(model), text, *[note] * (not model.members)])
    if isinstance(model, Ensemble) and depth is None and not show_node_numbers:
        return _format_large_ensemble(model, saved_as)
    model = get_fitted_model(model, "showing a depth or node numbers")
    shown_depth = find_readable_depth(model.tree, _MAX_LINES) if depth is None else depth
    lines = export_text(
        model, max_depth=shown_depth, max_levels=_MAX_LEVELS if depth is None else None, node_numbers=show_node_numbers
    ).split("\n")
    if depth is None and len(lines) > 2 * _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more branches"]
        shown_depth = 0
    paragraphs = [format_heading(model), "\n".join(lines)]
    if shown_depth < model.tree.depth and depth is None:
        command = (
            f"hornbeam show {saved_as} --all"
            if saved_as
            else "--output model.json, then hornbeam show model.json --all"
        )
        command = escape_control_characters(command)
        paragraphs.append(f"Shown to depth {max(shown_depth, 1)} of {model.tree.depth}. For the whole tree: {command}.")
    paragraphs += summarize_nodes(model).list_warnings()
    if len(model.tree) == 1:
        paragraphs.append(f"The tree is a single leaf, because {_explain_single_leaf(model)}")
    return "\n\n".join(paragraphs)


def _format_large_ensemble(ensemble: Ensemble, saved_as: Path | None) -> str:
    """Format the most important columns of a forest or a boosted model, which has too many trees to show."""
    if not (column_count := len(ensemble.used_features)):
        cause = "no round lowered the held-out loss" if not ensemble.members else "the size limits allow no split"
        return f"{format_heading(ensemble)}\n\nThe model predicts the same for every row, because {cause}."
    shown_count = min(column_count, _MAX_COLUMNS)
    table = format_columns({name: column[:shown_count] for name, column in tabulate_importances(ensemble).items()})
    notes = [f"It uses {format_count(column_count - shown_count, 'more column')}."] * (column_count > shown_count)
    if saved_as:
        notes.append(escape_control_characters(f"For one of its trees: hornbeam show {saved_as} --tree 0."))
    return "\n\n".join(filter(None, [format_heading(ensemble), table, " ".join(notes)]))


def _explain_single_leaf(model: Model) -> str:
    if model.tree.nodes[0].impurity == 0:
        return "every row has the same target."
    if monotonic := model.settings.get("monotonic"):
        constraint = escape_control_characters(",".join(f"{name}={direction}" for name, direction in monotonic.items()))
        return (
            f"no split that --monotonic {constraint} allows was kept.\n"
            "Check the direction: the rows may show the opposite one."
        )
    if model.algorithm == "chaid" and model.settings.get("pruning") is None:
        return (
            "no column has a significant split within the size limits.\n"
            "CHAID needs 100 rows to split and 50 in a leaf, unless --min-samples-split and --min-samples-leaf differ."
        )
    if model.settings.get("pruning") is None:
        return (
            "no column gives a split that the algorithm and the size limits allow. "
            "hornbeam steps shows each column's score."
        )
    cause = {"pessimistic": "lowered the estimated errors"}.get(
        model.settings["pruning"], "did clearly better on held-out rows"
    )
    if model.sequence is not None and is_default_cart(get_model_settings(model)):
        cause = "stood up to both its significance test and the held-out rows"
    if model.settings.get("ccp_alpha") is not None:
        cause = "gains more than --ccp-alpha"
    return (
        f"no split {cause}:\n"
        "there may be too few rows, or too little in the columns. --pruning none shows the tree as grown."
    )


def list_held_out_losses(model: Model) -> list[dict[str, Any]]:
    """Return the held-out loss of `model`'s tree or, if it was not tested, of the tested trees nearest in size."""
    sequence, step = get_pruning_sequence(model), find_sequence_index(model)
    tested_steps = np.flatnonzero(~np.isnan(sequence.held_out_loss))
    upper_index = int(sequence.leaves[tested_steps].searchsorted(model.tree.n_leaves))
    steps = [step] if step in tested_steps else tested_steps[max(upper_index - 1, 0) : upper_index + 1].tolist()
    return [
        {
            "leaves": int(sequence.leaves[step_index]),
            "loss": sequence.loss,
            "value": float(sequence.held_out_loss[step_index]),
            "standard_error": float(sequence.standard_error[step_index]),
            "is_this_tree": step_index == step,
        }
        for step_index in steps
    ]


def describe_held_out_losses(model: Model) -> str:
    losses = list_held_out_losses(model)
    if not losses:
        return "No rows were held out from this tree. hornbeam evaluate scores it on other rows."
    sequence = get_pruning_sequence(model)
    lines = (
        [] if losses[0]["is_this_tree"] else ["The fit did not test this very tree. The nearest that it tested are:"]
    )
    for entry in losses:
        size = format_count(entry["leaves"], "leaf", "leaves")
        loss_text = f"{format_number(entry['value'])} ± {format_number(entry['standard_error'], digits=2)}"
        lines.append(f"Held-out {sequence.loss} with {size}: {loss_text}.")
    best_index = int(np.nanargmin(sequence.held_out_loss))
    smallest_tree_loss, best_loss = (
        format_number(sequence.held_out_loss[step_index]) for step_index in (0, best_index)
    )
    size = format_count(sequence.leaves[best_index], "leaf", "leaves")
    return "\n".join(
        [*lines, f"The smallest tree had {smallest_tree_loss}, and the best had {best_loss}, with {size}."]
    )


def tabulate_sequence(model: Model) -> dict[str, list[Any]]:
    """Return the pruning table by column, and whether each tree is `chosen`."""
    sequence, step = get_pruning_sequence(model), find_sequence_index(model)
    columns = {name: column.tolist() for name, column in sequence.table().items()}
    return columns | {"chosen": [index == step for index in range(len(sequence.alpha))]}


def format_sequence(model: Model) -> str:
    columns = tabulate_sequence(model)
    columns[""] = ["<- this model" if is_chosen else "" for is_chosen in columns.pop("chosen")]
    headings = {
        "training_loss": f"training {get_training_loss_name(get_model_settings(model))}",
        "held_out_loss": f"held-out {get_pruning_sequence(model).loss or 'loss'}",
    }
    return format_columns({headings.get(name, name): column for name, column in columns.items()})


def tabulate_importances(model: BaseModel) -> dict[str, list[Any]]:
    order = np.argsort(-model.importances, kind="stable")
    return {"column": [model.schema.names[i] for i in order], "importance": model.importances[order].tolist()}


def format_columns(columns: dict[str, list[Any]]) -> str:
    rows = [
        [cell if isinstance(cell, str) else "" if np.isnan(cell) else format_number(cell) for cell in row]
        for row in zip(*columns.values())
    ]
    return format_text_table([[name.replace("_", " ") for name in columns], *rows])
