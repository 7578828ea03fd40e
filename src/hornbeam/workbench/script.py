"""Generate the Python code that creates the same editor as a run of `hornbeam edit`."""

import dataclasses
from pathlib import Path
from typing import Any

from hornbeam.data.schema import ColumnRoles
from hornbeam.io.options import ReadOptions
from hornbeam.learners.configuration import settings_to_dict
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.settings import Settings
from hornbeam.workflows.sources import is_built_in

_ESTIMATOR_SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}


def _format_keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={str(value) if isinstance(value, Path) else value!r}" for name, value in values.items()]


def generate_setup_script(
    tables: dict[str, str | None],
    options: ReadOptions,
    roles: ColumnRoles,
    edit_arguments: dict[str, Any],
    model: Path | None,
    settings: Settings,
    inputs: FitInputs,
) -> str:
    lines, target = ["import hornbeam", ""], inputs.dataset.target.name
    reader_arguments = dataclasses.asdict(options)
    keywords = _format_keywords(
        {name: value for name, value in reader_arguments.items() if value is not None and name != "exact_spellings"}
    )
    keywords += ["exact_spellings=True"] * options.exact_spellings
    if model is None:
        defaults = settings_to_dict(type(settings)())
        changed_settings = _format_keywords(
            {name: value for name, value in settings_to_dict(settings).items() if value != defaults[name]}
        )
        estimator = settings.algorithm.upper() + _ESTIMATOR_SUFFIXES[settings.task]
        estimator = "SurvivalTree" if settings.algorithm == "survival" else estimator
        lines.append(f"start = hornbeam.{estimator}({', '.join(changed_settings)})")
        categorical = getattr(settings, "categorical_features", "auto")
        keywords += [] if categorical == "auto" else _format_keywords({"categorical": categorical})
    else:
        lines.append(f"start = hornbeam.load({str(model)!r})")
    typed_roles = [name for name in (roles.weight, roles.exposure, roles.time) if name]
    for name, path in tables.items():
        if path is not None and is_built_in(path):
            lines.insert(1, "import polars")
            lines.append(f"{name} = polars.read_csv(hornbeam.datasets.read_csv_bytes({path!r}))")
        elif path is not None:
            plain, by_model = (
                f"hornbeam.read_table({', '.join([repr(path), *start, *keywords])}).drop_nulls({target!r})"
                for start in ([], ["start"])
            )
            lines.append(f"{name} = {plain if model is None else by_model}")
            # Given a model, `read_table` leaves its other columns as text.
            names = [role for role in typed_roles if name == "table" or role != roles.time]
            if model is not None and names:
                lines.append(f"{name} = {name}.with_columns({plain}[{names!r}])")
    lines.append(f"columns = {list(inputs.dataset.schema.names)!r}")
    role_columns = {
        "sample_weight": roles.weight,
        "exposure": roles.exposure,
        "groups": roles.group,
        "time": roles.time,
    }
    columns = {parameter: name for parameter, name in role_columns.items() if name}
    arguments = ["start", "table[columns]", f"table[{target!r}]"]
    arguments += [f"{parameter}=table[{name!r}]" for parameter, name in columns.items()]
    if tables["validation"] is not None:
        arguments += ["X_val=validation[columns]", f"y_val=validation[{target!r}]"]
        arguments += [
            f"{keyword}_val=validation[{columns[keyword]!r}]"
            for keyword in ("sample_weight", "exposure")
            if keyword in columns
        ]
    arguments += _format_keywords({name: value for name, value in edit_arguments.items() if value})
    return "\n".join([*lines, f"editor = hornbeam.edit({', '.join(arguments)})"])
