"""Results go to standard output; notes and progress go to standard error."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from hornbeam.model.base import BaseModel
from hornbeam.model.model_file import save
from hornbeam.presentation.tables import Report
from hornbeam.utils.errors import ParameterMessage
from hornbeam.utils.formatting import escape_control_characters

_OPTION_NAMES = {
    "X_val": "validation",
    "categorical_features": "categorical",
    "groups": "group",
    "sample_weight": "weight",
    "coverage": "interval",
    "labels": "label",
    "units": "unit",
}


def print_note(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def format_as_option(parameter: str) -> str:
    """Return `--max-depth` for `max_depth`, and `--pruning none` for `pruning=None`."""
    name, _, value = parameter.partition("=")
    option, value = _OPTION_NAMES.get(name, name).replace("_", "-"), value.strip("'\"").lower()
    return {"true": f"--{option}", "false": f"--no-{option}"}.get(value, f"--{option} {value}".rstrip())


def format_message(message: object) -> str:
    return message.render(format_as_option) if isinstance(message, ParameterMessage) else str(message)


def save_and_draw(model: BaseModel, output: Path | None, plot: Path | None, **picture_options: Any) -> None:
    if output is not None:
        save(model, output)
        print_note(f"Saved the model to {output}.")
    if plot is not None:
        from hornbeam.draw.picture import plot_tree

        plot_tree(model, plot, **picture_options)
        print_note(f"Drew {plot}.")


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_non_finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(document: Any) -> None:
    print(json.dumps(_replace_non_finite(document), ensure_ascii=False, default=str))


def convert_to_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def print_report(report: Report, as_json: bool, as_markdown: bool) -> None:
    if as_json:
        print_json(convert_to_records(report.to_dict()))
    else:
        print(report.to_markdown() if as_markdown else report)
