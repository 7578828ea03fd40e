"""Unit handling for exports, which take plain numbers even if the training file had a unit."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.schema import Column, ColumnFormat
from hornbeam.data.units import Percentages, check_percentages, shift_decimal_point
from hornbeam.model.base import BaseModel
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.tree import Tree

PERCENTAGE_NOTE = "percentages must be shares here, with 12% as 0.12"
_PERCENTAGE_POINTS = "percentage points"


def is_percentage_column(column: Column) -> bool:
    return column.format is not None and column.format.unit == "%"


def convert_percentages[M: BaseModel](model: M, percentages: Percentages) -> M:
    """Return `model` for export. With `percentages="points"`, its thresholds are scaled so that 12 means 12%."""
    check_percentages(percentages)
    columns = list(model.schema.columns)
    features = [feature for feature in model.used_features if is_percentage_column(columns[feature])]
    if percentages != "points" or not features:
        return model
    for feature in features:
        column_format = columns[feature].format or ColumnFormat()
        columns[feature] = replace(
            columns[feature], format=replace(column_format, unit=_PERCENTAGE_POINTS), is_indicator=False
        )

    def scale_thresholds(tree: Tree) -> Tree:
        tests = tree.tests.copy()
        is_scaled = np.isin(tests["feature"], features)
        tests["threshold"][is_scaled] = shift_decimal_point(tests["threshold"][is_scaled], 2)
        return replace(tree, tests=tests)

    changes: dict[str, Any] = {"schema": replace(model.schema, columns=tuple(columns))}
    if isinstance(model, Ensemble):
        changes["members"] = tuple(member._replace(tree=scale_thresholds(member.tree)) for member in model.members)
    else:
        changes |= {"tree": scale_thresholds(model.trees[0]), "sequence": None}
    return replace(model, **changes)


def format_unit_notes(model: BaseModel) -> list[str]:
    notes = []
    for column in model.used_columns:
        unit = "" if column.format is None else column.format.unit
        if unit == "%":
            notes.append(f"The export takes {column.name} as a share, so 12% must be given as 0.12.")
        elif unit == _PERCENTAGE_POINTS:
            notes.append(f"The export takes {column.name} in percentage points, so 12% must be given as 12.")
        elif unit:
            notes.append(f"The export takes {column.name} as a plain number, without the unit {unit!r}.")
        if column.max_magnitude is not None:
            notes.append(f"A row whose {column.name} is beyond {column.max_magnitude:g} gets no prediction.")
    return notes
