"""`read_table`: a file as a Polars frame, read as the command reads it."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.data.encoding import encode_column, find_column_name
from hornbeam.data.schema import Source
from hornbeam.data.series import Series
from hornbeam.io.columns import find_column, infer_columns
from hornbeam.io.files import read_file
from hornbeam.io.model_reader import ModelReader, match_feature_columns
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.utils.files import FilePath


def get_expected_columns(model: BaseModel, has_target: bool = False, for_fit: bool = False) -> ExpectedColumns:
    names, source, target = model.schema.names, model.source, model.target.name
    required_names = [names[feature] for feature in model.used_features] or names[:1]
    if source is None:
        return ExpectedColumns(
            required_names, [*names, target], target, model.schema.named or None, (), has_target, for_fit
        )
    return ExpectedColumns(
        required_names,
        list(source.columns),
        target,
        source.has_header,
        source.extra_header_digests,
        has_target,
        for_fit,
    )


def get_validation_columns(names: list[str], target: str, source: Source) -> ExpectedColumns:
    return ExpectedColumns(names, list(source.columns), target, source.has_header, source.extra_header_digests, True)


def _convert_to_polars(series: Series, name: str) -> pl.Series:
    if series.has_levels:
        levels = pl.Series(name, series.levels, dtype=None if series.levels else pl.String, strict=False)
        column = levels.gather(pl.Series(series.values).replace(-1, None))
        return column.cast(pl.Enum(levels)) if series.declared and levels.dtype == pl.String else column
    column = (
        pl.Series(name, series.values).fill_nan(None)
        if series.values.dtype.kind == "f"
        else pl.Series(name, series.values)
    )
    non_missing = series.values[~series.is_missing]
    if series.kind == "number":
        is_integer = len(non_missing) and (np.abs(non_missing) < 2**53).all() and not (non_missing % 1).any()
        return column.cast(pl.Int64) if is_integer else column
    microseconds = column.cast(pl.Int64)
    if series.kind == "time":
        return (microseconds * 1000).cast(pl.Time)
    if series.kind == "duration":
        return microseconds.cast(pl.Duration("us"))
    timestamps = microseconds.cast(pl.Datetime("us", "UTC" if series.utc else None))
    return (
        timestamps.cast(pl.Date) if series.kind == "date" and not (non_missing % 86_400_000_000).any() else timestamps
    )


def _read_model_columns(table: RawTable, model: BaseModel, options: ReadOptions) -> dict[str, pl.Series]:
    """Return the columns of `model` in `table`, keyed by their names in the file and named as in `model`."""
    reader, names = ModelReader(options, source=model.source), table.frame.columns
    source_names = dict(
        match_feature_columns(
            table, model.schema, model.used_features if model.schema.named else range(len(model.schema.columns))
        )
    )
    columns_by_source = {}
    for column in (*model.schema.columns, model.target.as_column()):
        source = source_names.get(column.name) or find_column_name(column.name, names)
        if source is not None and source not in columns_by_source:
            try:
                series = reader.read_series(table, source, column)
            except ValueError:
                if column.name in source_names:
                    raise
                continue  # the tree does not use it, so it stays as text
            if not column.has_levels:
                series = Series(encode_column(series, column), column.kind, utc=column.utc)
            columns_by_source[source] = _convert_to_polars(series, column.name)
    reader.findings.warn()
    return columns_by_source


def read_table(path: FilePath, model: Any = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, Excel, Parquet, SPSS, SAS, Stata, JSON Lines or ARFF file as the command does, into a Polars frame.

    Args:
        path: The file.
        model: A fitted estimator. Its columns are then read as they were in training, and no record is left out.
            Other columns are returned unchanged.
        **options: The command's options for reading: `na`, `decimal`, `dates`, `separator`, `encoding`, `sheet`,
            `header`, `header_rows`, `names`, `catalog`, `exact_spellings` and `percentages`. Also `categorical`,
            a list of columns to keep as text.

    Examples:
        >>> from pathlib import Path
        >>> from hornbeam import read_table
        >>> _ = Path("prices.csv").write_text("price;share\\n1.200,50;12%\\n?;7%\\n")
        >>> read_table("prices.csv").rows()
        [(1200.5, 0.12), (None, 0.07)]
    """
    categorical = options.pop("categorical", ())
    if unknown_names := options.keys() - {field.name for field in fields(ReadOptions)}:
        raise TypeError(f"read_table has no option {min(unknown_names)!r}")
    if isinstance(options.get("na"), str):
        options["na"] = [options["na"]]
    read_options = ReadOptions(**options)
    if model is None:
        table = read_file(path, read_options)
        names = [
            name
            for name in table.frame.columns
            if table.is_text(name) or name in table.ordered_levels or read_options.na
        ]
        typed_columns = {
            name: _convert_to_polars(series, name)
            for name, series in infer_columns(table, names, read_options, categorical)[0].items()
        }
    else:
        table = read_file(path, read_options, get_expected_columns(get_any_model(model)))
        typed_columns = _read_model_columns(table, get_any_model(model), read_options)
    frame = table.frame if table.declares_types else table.frame.select(pl.all().replace("", None))
    return pl.DataFrame([typed_columns.get(column.name, column) for column in frame])


class Metadata(NamedTuple):
    """What a file declares and a Polars frame cannot hold."""

    ordered: dict[str, list[str]]  # for the estimators' setting of this name
    labels: dict[str, str]  # for the views' parameter of this name


def read_metadata(path: FilePath, columns: Collection[str] | None = None) -> Metadata:
    """Return the order of a file's ordinal variables and its variable labels, for all its columns or for `columns`.

    Examples:
        >>> import polars as pl
        >>> from pyreadstat import write_sav
        >>> from hornbeam import read_metadata
        >>> write_sav(pl.DataFrame({"q1": [1, 2]}), "survey.sav", column_labels={"q1": "Satisfaction"})
        >>> read_metadata("survey.sav").labels
        {'q1': 'Satisfaction'}
    """
    table = read_file(path, ReadOptions())
    names = (
        table.frame.columns
        if columns is None
        else [find_column(name, table.frame.columns, "`columns`") for name in columns]
    )
    ordered = {name: table.ordered_levels[name] for name in names if name in table.ordered_levels}
    return Metadata(ordered, {name: table.labels[name] for name in names if name in table.labels})
