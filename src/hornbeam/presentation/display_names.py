"""Display labels and units. They change what a view shows, and never what a model reads or exports."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, override

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.encoding import find_column_name
from hornbeam.data.schema import Column, level_to_text
from hornbeam.model.base import BaseModel
from hornbeam.utils.errors import ParameterError

type Labels = Mapping[Any, str]  # by a column's name, or by that and one of its levels
type Units = Mapping[str, str]


@dataclass(frozen=True)
class _ColumnWithUnit(Column):
    given_unit: str = ""

    @property
    @override
    def unit(self) -> str:
        return self.given_unit


def _find_column(name: Any, text: Any, names: list[str], parameter: str) -> int:
    if (match := find_column_name(str(name), names)) is None:
        raise ParameterError(t"{parameter:parameter} names {name!r}, which is not one of {format_list(names, 20)}")
    if not isinstance(text, str) or not text.strip():
        raise ParameterError(t"{parameter:parameter} must give a text for {name!r}, not {text!r}")
    return names.index(match)


def _relabel_levels(column: Column, labels: dict[Any, str]) -> Column:
    if column.is_redacted:  # no view shows it
        return column
    texts = list(map(level_to_text, column.levels))
    for level, label in labels.items():
        if not (code := column.encode_level(level)) >= 0:
            level_list = format_list(list(map(level_to_text, column.levels))) or "none"
            raise ParameterError(
                t"`labels` names the level {level!r} of {column.name!r}, whose levels are {level_list}"
            )
        texts[int(code)] = label
    if len(set(texts)) < len(texts):
        raise ParameterError(t"`labels` gives two levels of {column.name!r} the same text")
    return replace(column, levels=tuple(texts), spellings={})


def apply_display_names[M: BaseModel](model: M, labels: Labels | None, units: Units | None) -> M:
    """Return a copy of `model` for display only, with `labels` in place of its names and levels, and with `units`."""
    if model.source is not None and model.source.labels:  # they are dropped, since a view may pass its copy on
        shown_names = {*model.schema.names, model.target.name}
        file_labels = {name: label for name, label in model.source.labels.items() if name in shown_names}
        labels, model = {**file_labels, **(labels or {})}, replace(model, source=replace(model.source, labels={}))
    if not (labels or units or model.target.format):
        return model
    columns, names = [*model.schema.columns, model.target.as_column()], [*model.schema.names, model.target.name]
    level_labels: dict[int, dict[Any, str]] = {}
    column_labels = {}
    for key, label in (labels or {}).items():
        if isinstance(key, tuple) and len(key) == 2:
            level_labels.setdefault(_find_column(key[0], label, names, "labels"), {})[key[1]] = label
        else:
            column_labels[_find_column(key, label, names, "labels")] = label
    for index, by_level in level_labels.items():
        columns[index] = _relabel_levels(columns[index], by_level)
    for name, unit in (units or {}).items():
        index = _find_column(name, unit, names, "units")
        if columns[index].kind != "number":
            raise ParameterError(t"`units` is for numbers, but {name!r} is a {columns[index].kind} column")
        values = {field.name: getattr(columns[index], field.name) for field in fields(Column)}
        columns[index] = _ColumnWithUnit(**values, given_unit=unit)
    for index, label in column_labels.items():
        columns[index] = replace(columns[index], name=label)
    *features, outcome = columns
    is_share = outcome.format is not None and outcome.format.unit == "%"  # its values are shown as 0.12, not 12
    unit = "" if is_share and not isinstance(outcome, _ColumnWithUnit) else outcome.unit
    target = replace(model.target, name=f"{outcome.name} ({unit})" if unit else outcome.name, format=None)
    if len(features) in level_labels and target.n_classes:
        target = replace(target, classes=np.array(outcome.levels, object), spellings={})
    return replace(model, schema=replace(model.schema, columns=tuple(features)), target=target)
