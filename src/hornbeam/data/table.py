"""Type inference and encoding of a training table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.encoding import THREADING_WORK_DIVISOR, find_column_name
from hornbeam.data.feature_matrix import FeatureMatrix, take_rows
from hornbeam.data.frames import Frame, get_numeric_matrix, to_frame
from hornbeam.data.schema import Array, Column, ColumnFormat, Kind, Level, Schema, level_to_text
from hornbeam.data.series import Series, warn_if_mixed
from hornbeam.data.text.levels import derive_level_aliases, find_matching_levels
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool


@dataclass(frozen=True)
class Table:
    """A schema and a contiguous float64 matrix of its cells."""

    schema: Schema
    cells: FeatureMatrix

    def __len__(self) -> int:
        return len(self.cells)


def to_nonempty_frame(X: Any) -> Frame:
    frame = to_frame(X)
    if frame.n_rows == 0:
        raise ValueError("the table has no rows")
    if not frame.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required to fit a tree"
        )
    return frame


def infer_table(
    X: Any,
    categorical: Any = "auto",
    threads: ThreadPool | None = None,
    rows: Array | None = None,
    ordered: Mapping[Any, Sequence[Any]] | None = None,
) -> Table:
    """Infer the kind and levels of each column of `X`, and encode it. If `rows` is given, ignore the other rows."""
    frame = to_nonempty_frame(X)
    orders = {resolve_column_index(name, frame.names, "ordered"): order for name, order in (ordered or {}).items()}
    forced = resolve_categorical_indices(categorical, frame.names).union(orders)
    if not forced and (matrix := get_numeric_matrix(frame)) is not None:
        schema = Schema(tuple(map(Column, frame.names)), named=False)
        return Table(schema, matrix if rows is None else take_rows(matrix, rows))
    cells = np.empty((frame.n_rows if rows is None else len(rows), len(frame.names)), order="F")

    def infer(index: int) -> Column:
        series = frame[index] if rows is None else frame[index].take(rows)
        series = series.as_category() if index in forced else series
        column = infer_column(series, frame.names[index])
        cells[:, index] = (
            series.map_levels(map(column.encode_level, series.levels))
            if series.has_levels
            else series.as_floats(column.name)
        )
        return column

    columns = (
        (threads or ThreadPool())
        .limit_by_work_size(cells.size // THREADING_WORK_DIVISOR)
        .map(infer, range(len(frame.names)))
    )
    table = Table(Schema(tuple(columns), frame.named), cells)
    return _apply_level_orders(table, orders) if orders else table


def infer_column(series: Series, name: str) -> Column:
    """Describe `series` as a column. Undeclared levels are sorted, so that row order cannot matter."""
    warn_if_mixed(series, name)
    limits.check_count(len(series.levels), limits.MAX_LEVELS, f"levels in column {name!r}")
    levels = series.levels if series.declared else tuple(sorted(series.levels))
    return build_column(name, series.kind, levels, series.spellings, series.utc, series.format)


def build_column(
    name: str,
    kind: Kind,
    levels: tuple[Level, ...],
    spellings: Mapping[str, Level | None],
    utc: bool,
    column_format: ColumnFormat | None,
) -> Column:
    """Return a column that also knows its text levels as other programs retype them, such as 7 for "007"."""
    if levels and set(map(type, levels)) == {str}:
        spellings = {**derive_level_aliases(cast(Sequence[str], levels)), **spellings}
    return Column(name, kind, levels, spellings, utc, format=column_format)


def resolve_categorical_indices(categorical: Any, names: list[str]) -> set[int]:
    if categorical is None or (isinstance(categorical, str) and categorical in ("auto", "from_dtype", "all")):
        return set(range(len(names))) if categorical == "all" else set()
    if not isinstance(categorical, Iterable) or isinstance(categorical, str):
        raise ParameterError(
            t'`categorical_features` must be "auto", "all" or a list of names or positions, not {categorical!r}'
        )
    entries = list(categorical)
    if len(entries) == len(names) and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return set(np.flatnonzero(entries).tolist())
    indices: dict[Any, int] = {key: i for i, name in enumerate(names) for key in (i, name)}
    for entry in entries:
        if not isinstance(entry, str | int | np.integer) or entry not in indices:
            raise ParameterError(t"`categorical_features` has {entry!r}, which is not one of the table's columns")
    return {indices[entry] for entry in entries}


def resolve_column_index(key: Any, names: list[str], setting: str) -> int:
    """Return the index in `names` of the column `key`, which `setting` gives by name or by index."""
    if isinstance(key, str) and (name := find_column_name(key, names)) is not None:
        return names.index(name)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise ParameterError(t"{setting:parameter} names {key!r}, which is not one of the columns: {format_list(names)}")


def _apply_level_orders(table: Table, orders: Mapping[int, Sequence[Any]]) -> Table:
    """Reorder the levels of the columns in `orders`. A listed level need not occur, but each level must be listed."""
    columns = list(table.schema.columns)
    for feature, order in orders.items():
        column = columns[feature]
        texts = [level_to_text(level) for level in order]
        levels = [
            column.decode_value(column.encode_level(level))
            if column.encode_level(level) >= 0
            else level
            if match is None
            else match
            for level, match in zip(order, find_matching_levels(texts, column))
        ]
        if len(set(levels)) < len(levels):
            raise ParameterError(t"`ordered` lists a level of {column.name!r} twice")
        cells = table.cells[:, feature]
        is_known = ~np.isnan(cells)
        codes = cells[is_known].astype(np.intp)
        new_codes = {level: new_code for new_code, level in enumerate(levels)}
        if unlisted_levels := [
            level_to_text(column.levels[k]) for k in np.unique(codes) if column.levels[k] not in new_codes
        ]:
            raise ParameterError(
                t"`ordered` must list every level of {column.name!r}, but lacks {format_list(unlisted_levels)}"
            )
        cells[is_known] = np.array([new_codes.get(level, -1) for level in column.levels])[codes]
        spellings = {text: level for text, level in column.spellings.items() if level is None or level in new_codes}
        columns[feature] = replace(column, kind="ordered", levels=tuple(levels), spellings=spellings)
    return Table(replace(table.schema, columns=tuple(columns)), table.cells)
