"""A file's rows with their targets, read as a model's training table was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.encoding import find_column_name
from hornbeam.data.schema import Array, Column, ColumnRoles, Schema, Source, Target
from hornbeam.data.series import Series
from hornbeam.io.columns import find_column, infer_columns
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.tables import get_expected_columns, get_validation_columns
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.settings import AnySettings
from hornbeam.model.base import BaseModel
from hornbeam.utils.formatting import format_count
from hornbeam.utils.notes import log_notes
from hornbeam.workflows.roles import RoleRequest
from hornbeam.workflows.sources import open_table


class LabeledRows(NamedTuple):
    """The last four fields are named as in `ColumnRoles`."""

    X: dict[str, Series]
    y: Series
    weight: Series | None = None
    exposure: Series | None = None
    group: Series | None = None
    time: Series | None = None

    def take(self, indices: Array) -> LabeledRows:
        others = (None if series is None else series.take(indices) for series in self[2:])
        return LabeledRows(
            {name: series.take(indices) for name, series in self.X.items()}, self.y.take(indices), *others
        )

    def log_zero_weights(self) -> None:
        if self.weight is not None and not self.weight.has_levels and (count := int((self.weight.values == 0).sum())):
            log_notes(f"Left out {format_count(count, 'row')} of weight 0.")

    def build_inputs(self, settings: AnySettings, like: BaseModel | None = None) -> FitInputs:
        X, y, weight, exposure, group, time = self
        return read_inputs(settings, X, y, weight, groups=group, time=time, exposure=exposure, like=like)


def drop_unlabeled_rows(rows: LabeledRows, target: str, table: RawTable, has_duration: bool) -> LabeledRows:
    """Return the `rows` that have a target, after checking their weights, exposures and times."""
    labeled = np.flatnonzero(~rows.y.is_missing)
    if not len(labeled):
        raise ValueError(f"the target {target!r} is empty in every row; name another with --target")
    for name, series in (("weight", rows.weight), ("duration" if has_duration else "exposure", rows.exposure)):
        if (
            series is not None
            and not series.has_levels
            and len(invalid_rows := labeled[~(series.values[labeled] >= 0)])
        ):
            raise ValueError(f"the {name} in {table.format_location(int(invalid_rows[0]))} is missing or negative")
    if rows.exposure is not None and not (has_duration or rows.exposure.has_levels or rows.y.has_levels):
        has_no_rate = (rows.y.values < 0) | ((rows.exposure.values == 0) & (rows.y.values > 0))
        if len(invalid_rows := np.flatnonzero(has_no_rate)):
            raise ValueError(
                f"in {table.format_location(int(invalid_rows[0]))}, "
                f"{target} is negative or has no exposure, so it has no rate"
            )
    if rows.time is not None and len(invalid_rows := labeled[rows.time.is_missing[labeled]]):
        raise ValueError(f"the time in {table.format_location(int(invalid_rows[0]))} is missing")
    if len(labeled) == len(rows.y):
        return rows
    log_notes(f"Left out {format_count(len(rows.y) - len(labeled), 'row')} with no {target}.")
    return rows.take(labeled)


def find_weight_column(table: RawTable, requested: str | None, source: Source | None) -> str | None:
    """Return the column of weights: the `requested` one, or else the one by which training was weighted."""
    if requested is not None:
        return find_column(requested, table.frame.columns, "--weight")
    if source is None or source.roles.weight is None:
        return None
    return find_column_name(source.roles.weight, table.frame.columns)


def describe_weighting(column: str | None, source: Source | None) -> list[str]:
    """Return any note on the `column` that `find_weight_column` gave without a request."""
    if source is None or source.roles.weight is None:
        return []
    if column is None:
        name = source.roles.weight
        return [f"This table has no column {name}, by which training was weighted, so its rows count equally."]
    return [f"Weighted the rows by {column}, as in training."]


def find_role_columns(table: RawTable, request: RoleRequest, source: Source | None, holds_out: bool) -> ColumnRoles:
    """Return the columns in `request`, or else those stored in `source`. Group and time apply only if `holds_out`."""
    stored_roles = ColumnRoles() if source is None else source.roles
    names = {"exposure": request.exposure or request.duration or stored_roles.exposure}
    if holds_out:
        holdout_roles = request if request.group or request.time else stored_roles
        names |= {"group": holdout_roles.group, "time": holdout_roles.time}
    columns = {
        role: name and find_column(name, table.frame.columns, f"the {role} (see --{role})")
        for role, name in names.items()
    }
    return ColumnRoles(find_weight_column(table, request.weight, source), **columns)


def read_rows_like(
    table: RawTable,
    options: ReadOptions,
    schema: Schema,
    target: Target,
    source: Source | None,
    features: Sequence[int],
    request: RoleRequest,
    holds_out: bool = False,
) -> LabeledRows:
    """Read the columns at the indices `features`, the target, and the columns that have roles."""
    reader, classes = ModelReader(options, source=source), target.as_column()
    name = find_column(request.target or target.name, table.frame.columns, "the target (see --target)")
    roles = find_role_columns(table, request, source, holds_out)
    log_notes(*describe_weighting(roles.weight, None if request.weight else source))
    if not (request.group or request.time):
        log_notes(*(f"Held rows out by {name}, as in training." for name in (roles.group, roles.time) if name))
    weight, exposure = (
        None if column is None else reader.read_series(table, column, Column(column))
        for column in (roles.weight, roles.exposure)
    )
    group, time = (
        None if column is None else infer_columns(table, [column], options, {roles.group or ""})[0][column]
        for column in (roles.group, roles.time)
    )
    X = reader.read_features(table, schema, features)
    rows = LabeledRows(X, reader.read_series(table, name, classes), weight, exposure, group, time)
    log_notes(*reader.findings.iter_messages())
    rows = drop_unlabeled_rows(rows, name, table, target.follow_up is not None)
    rows.log_zero_weights()
    if classes.has_levels and max(map(classes.encode_level, rows.y.levels)) < 0:
        labels, class_names = (format_list(list(map(repr, levels))) for levels in (rows.y.levels, classes.levels))
        raise ValueError(f"column {name!r} holds none of the model's classes ({class_names}); it holds {labels}")
    return rows


def read_labeled_table(
    model: BaseModel,
    data: str,
    options: ReadOptions,
    request: RoleRequest,
    for_fit: bool = False,
    holds_out: bool = False,
) -> tuple[RawTable, LabeledRows]:
    """Open `data` and read its rows. With `for_fit`, every column is read, and not only those that the tree uses."""
    table = open_table(data, options, get_expected_columns(model, has_target=True, for_fit=for_fit))
    features = range(len(model.schema.columns)) if for_fit else model.used_features
    return table, read_rows_like(table, options, model.schema, model.target, model.source, features, request, holds_out)


def add_validation_table(inputs: FitInputs, data: str, options: ReadOptions, source: Source) -> FitInputs:
    schema, target = inputs.dataset.schema, inputs.dataset.target
    table = open_table(data, options, get_validation_columns(schema.names, target.name, source))
    rows = read_rows_like(table, options, schema, target, source, range(len(schema.columns)), RoleRequest())
    return inputs.with_validation_set(rows.X, rows.y, rows.weight, rows.exposure)
