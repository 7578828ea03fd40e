"""The report's section on the data and the settings."""

from dataclasses import asdict

import numpy as np

from hornbeam import __version__
from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Column
from hornbeam.learners.configuration import settings_to_dict
from hornbeam.model.base import ALGORITHM_NAMES
from hornbeam.presentation.descriptions import describe_size
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.document import Block, Field, ReportTable, Section
from hornbeam.utils.formatting import format_amount, format_count

_CONSTRAINTS = ("monotonic", "first_splits", "ordered", "rounding", "min_weight_fraction_leaf", "event", "threshold")
_MAX_COLUMNS = 200


def _describe_column_parsing(column: Column, is_used: bool) -> str:
    """Describe how `column` was parsed. Its values are included only if `is_used`."""
    column_format, remarks = column.format, []
    if column.has_levels:
        examples = f": {format_list(column.levels, 5)}" if is_used else ""
        remarks.append(format_count(len(column.levels), "level") + examples)
    if column_format is not None and column_format.unit:
        remarks.append(f"written with {column_format.unit}")
    if column_format is not None and column_format.decimal != ".":
        remarks.append("a decimal comma")
    if column_format is not None and column_format.date_order:
        remarks.append("the day comes first" if column_format.date_order == "dmy" else "the month comes first")
    if column.spellings and is_used:
        remarks.append(
            format_list(
                [
                    f"{text!r} read as {'missing' if level is None else level}"
                    for text, level in column.spellings.items()
                ],
                3,
            )
        )
    return "; ".join(remarks)


def build_data_section(context: ReportContext) -> Section:
    model = context.model
    facts = [["Target", model.target.name], ["Training rows", format_amount(context.training.n_rows)]]
    facts.append(["Test rows", "none" if context.test is None else format_amount(len(context.test))])
    roles = asdict(model.source.roles) if model.source else {}
    role_names = {"event": context.summary.event_name, **roles}
    if model.target.follow_up is not None:
        role_names["duration"] = role_names.pop("exposure", None)
    facts += [[role.capitalize(), name] for role, name in role_names.items() if name]
    facts.append(["Model", f"{ALGORITHM_NAMES[model.algorithm]}, {describe_size(model)}"])
    if context.segment_model.is_resized:
        facts.append(["Size", "chosen by a person after the fit"])
    if shrinkage := context.segment_model.shrinkage:
        facts.append(["Shrinkage", f"{shrinkage:g}"])
    defaults = settings_to_dict(type(context.settings)())
    changed_settings = {
        name: value for name, value in settings_to_dict(context.settings).items() if repr(value) != repr(defaults[name])
    }
    for title, are_constraints in (("Settings", False), ("Constraints", True)):
        texts = [
            f"{name}={value!r}" for name, value in changed_settings.items() if (name in _CONSTRAINTS) == are_constraints
        ]
        facts.append([title, "; ".join(texts) or ("none" if are_constraints else "the defaults")])
    facts += [["Edits", "; ".join(model.edits) or "none"], ["Made by", f"Hornbeam {__version__}"]]
    used_features, training = set(model.used_features), context.training
    features = sorted(range(len(model.schema.columns)), key=lambda feature: feature not in used_features)[:_MAX_COLUMNS]
    rows = [
        [
            column.name,
            column.kind,
            "yes" if feature in used_features else "",
            float(np.average(np.isnan(training.cells[:, feature]), weights=training.count)),
            _describe_column_parsing(column, feature in used_features),
        ]
        for feature, column in ((feature, model.schema.columns[feature]) for feature in features)
    ]
    fields = [Field("Column"), Field("Read as"), Field("In the model"), Field("Missing", "percent"), Field("Details")]
    blocks: list[Block] = [
        ReportTable("The fit", [Field(""), Field("")], facts),
        ReportTable("The columns", fields, rows),
    ]
    if model.source is not None and (
        excluded_columns := [
            name
            for name in model.source.columns
            if name not in {*model.schema.names, model.target.name, *roles.values()}
        ]
    ):
        blocks.append(f"These columns of the file were left out of the fit: {format_list(excluded_columns, 20)}.")
    if context.notes:
        blocks.append(ReportTable("Noted while reading", [Field("")], [[note] for note in context.notes]))
    return Section("The data and the settings", "Data", blocks)
