"""Conversion of a raw table's columns to typed series, using the formats saved in a model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import WarningCollector
from hornbeam.data.encoding import encode_column, match_levels
from hornbeam.data.schema import Array, Column, ColumnFormat, Schema, Source
from hornbeam.data.series import Series, convert_polars_series, factorize_text
from hornbeam.data.text.values import parse_values
from hornbeam.data.units import describe_out_of_range, find_out_of_range, shift_decimal_point
from hornbeam.io.columns import (
    build_text_series,
    create_thread_pool,
    find_column,
    infer_columns,
    locate_cell_errors,
    mask_missing_values,
)
from hornbeam.io.inference import Conventions, TypeInference, detect_conventions
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.sketch import scan_column
from hornbeam.utils.errors import ParameterError


class ModelReader:
    """Reads the batches of one table in the formats of a model's training table, and collects data warnings."""

    def __init__(self, options: ReadOptions, n_jobs: int | None = None, source: Source | None = None) -> None:
        self.options, self.n_jobs, self.source = options, n_jobs, source
        self.findings = WarningCollector()
        self._formats: dict[str, ColumnFormat] = {}
        self._conventions: Conventions | None = None

    def copy_without_findings(self) -> ModelReader:
        """Return a reader with the same formats and empty `findings`."""
        reader = ModelReader(self.options, self.n_jobs, self.source)
        reader._formats = dict(self._formats)
        return reader

    def _get_options(self, column: Column) -> ReadOptions:
        """Return the options for `column`. A redacted one has no saved format, so they default to those of the fit."""
        if not column.is_redacted or self.source is None:
            return self.options
        saved_options = self.source.cell_options
        return replace(
            self.options, **{name: getattr(self.options, name) or value for name, value in saved_options.items()}
        )

    def _infer_format(self, table: RawTable, name: str, column: Column) -> ColumnFormat:
        if self._conventions is None:
            texts = {cells.name: cells for cells in table.frame if table.is_text(cells.name)}
            self._conventions = detect_conventions(texts, table.typed_numbers)
        sketches, options = {name: scan_column(table.frame[name]).sketch}, self._get_options(column)
        inference = TypeInference(sketches, options, table.separator, table.typed_numbers, self._conventions)
        column_format = inference.column(name, kind=column.kind).format or ColumnFormat()
        self.findings.remarks.update(dict.fromkeys(inference.notes))
        return replace(
            column_format,
            groups_thousands=column_format.groups_thousands or column_format.decimal == "," or table.separator == ",",
        )

    def _resolve_format(self, table: RawTable, name: str, column: Column) -> ColumnFormat:
        """Return the format of `column`, overridden by the options. If none is saved, infer it from the first batch."""
        options, column_format = self._get_options(column), column.format
        if column_format is None and not column.has_levels and table.is_text(name):
            column_format = self._infer_format(table, name, column)
        column_format = column_format or ColumnFormat()
        if options.decimal is not None:
            column_format = replace(column_format, decimal=options.decimal, groups_thousands=True)
        return replace(
            column_format,
            date_order=options.dates or column_format.date_order,
            missing_words=column_format.missing_words
            if options.na is None
            else (*options.na, *(column_format.missing_words or ())),
            exact_spellings=column_format.exact_spellings or options.exact_spellings,
        )

    def _read_text(self, table: RawTable, column: Column) -> tuple[Array, Array | bool]:
        """Return the values of a column of text, and a mask of those that lack the unit of `column`."""
        cells, column_format = table.frame[column.name], column.format or ColumnFormat()
        typed_numbers = table.typed_numbers.get(column.name, ())
        if column_format.unit == "%" and self.options.percentages is not None:
            is_unitless = ~cells.str.contains("[%％]").fill_null(False)
            unitless_values = parse_values(
                cells.set(~is_unitless, None), replace(column, format=replace(column_format, unit="")), typed_numbers
            )
            return np.where(
                is_unitless, unitless_values, parse_values(cells.set(is_unitless, None), column)
            ), is_unitless.to_numpy()
        values = parse_values(cells, column, typed_numbers)
        return values, column_format.is_scaled and cells.is_in(list(typed_numbers)).fill_null(False).to_numpy()

    def _apply_unit(self, table: RawTable, column: Column, values: Array, is_unitless: Array | bool) -> Array:
        """Convert or check the `values` that `is_unitless` selects, for any file format."""
        assert column.format is not None
        if column.format.unit == "%" and self.options.percentages is not None:
            is_points = self.options.percentages == "points"
            return np.where(is_unitless, shift_decimal_point(values, -2), values) if is_points else values
        if (row := find_out_of_range(np.where(is_unitless, values, np.nan), column)) is not None:
            raise ParameterError(describe_out_of_range(values[row], column, table.format_location(row)))
        return values

    def _read_levels(self, table: RawTable, name: str, column: Column) -> Series:
        cells, column_format = table.frame[name], self._formats[name]
        if column.is_redacted:
            return infer_columns(table, [name], self._get_options(column), {name}, n_jobs=1)[0][name]
        if table.declares_types:
            series = mask_missing_values(convert_polars_series(cells, name), self.options.na)
            return replace(match_levels(series, column, self.findings), format=column_format)
        texts = build_text_series(*factorize_text(cells.cast(pl.String)), column_format)
        return match_levels(texts, replace(column, format=column_format), self.findings)

    def read_series(self, table: RawTable, name: str, column: Column) -> Series:
        """Return the table's column `name`, read as the model's `column`."""
        with locate_cell_errors(table):
            if name not in self._formats:
                self._formats[name] = self._resolve_format(table, name, column)
            if column.has_levels:
                return self._read_levels(table, name, column)
            column_format, cells, missing_words = self._formats[name], table.frame[name], self._get_options(column).na
            is_unitless: Array | bool = True
            if table.declares_types and cells.dtype != pl.String:
                series = mask_missing_values(convert_polars_series(cells, name), missing_words)
                values = encode_column(replace(series, format=column_format), column, self.findings)
            else:
                values, is_unitless = self._read_text(table, replace(column, name=name, format=column_format))
        series = mask_missing_values(Series(values, column.kind, utc=column.utc, format=column_format), missing_words)
        if not column_format.is_scaled:
            return series
        values = np.where(np.isin(series.values, column.missing_numbers), np.nan, series.values)
        return replace(
            series,
            values=self._apply_unit(table, replace(column, name=name, format=column_format), values, is_unitless),
        )

    def read_features(self, table: RawTable, schema: Schema, required_features: Iterable[int]) -> dict[str, Series]:
        """Read the columns of `schema` from `table`. Those outside `required_features` may be absent, and are NaN."""
        self.findings.remarks.update(dict.fromkeys(table.notes))
        source_names = match_feature_columns(table, schema, required_features)
        columns = {column.name: column for column in schema.columns}
        series = create_thread_pool(table, self.n_jobs).map(
            lambda name: self.read_series(table, source_names[name], columns[name]), list(source_names)
        )
        return dict.fromkeys(schema.names, Series(np.full(table.frame.height, np.nan))) | dict(
            zip(source_names, series)
        )


def match_feature_columns(table: RawTable, schema: Schema, required_features: Iterable[int]) -> Mapping[str, str]:
    """Map the name in `schema` of each of `required_features` to the name of its column in `table`."""
    names = table.frame.columns
    if schema.named or set(schema.names) <= set(names):
        return {schema.names[i]: find_column(schema.names[i], names, "the model") for i in required_features}
    if not 0 <= len(names) - len(schema.names) <= 1:
        raise ValueError(
            f"the model's columns have no names, so the file must have exactly those {len(schema.names)}, in order"
        )
    return {schema.names[i]: names[i] for i in required_features}
