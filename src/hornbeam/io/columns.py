"""Conversion of a raw table's columns to typed series for a fit."""

import contextlib
import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import format_list
from hornbeam.data.encoding import find_column_name
from hornbeam.data.schema import DAY, Array, Column, ColumnFormat, Level, level_to_text
from hornbeam.data.series import Series, convert_polars_series, factorize_text
from hornbeam.data.text.levels import derive_level_aliases
from hornbeam.data.text.values import CellError, parse_values
from hornbeam.io.inference import TypeInference
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.sketch import ColumnScan, scan_column
from hornbeam.utils.threads import ThreadPool, resolve_thread_count


def find_column(requested_name: str, names: Sequence[str], purpose: str) -> str:
    """Return `requested_name` if it is in `names`, or else the name that differs only in case and spacing."""
    requested_name = requested_name.encode(errors="surrogateescape").decode(errors="replace")  # for ASCII locales
    matched_name = find_column_name(requested_name, names)
    if matched_name is None:
        close_matches = difflib.get_close_matches(requested_name, names, 1)
        hint = f"did you mean {close_matches[0]!r}?" if close_matches else f"the columns are {format_list(names, 12)}"
        raise ValueError(f"there is no column {requested_name!r} for {purpose}; {hint}")
    return matched_name


@contextlib.contextmanager
def locate_cell_errors(table: RawTable) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise error.at(table.locate_text(error.text, error.column)) from None


def create_thread_pool(table: RawTable, n_jobs: int | None) -> ThreadPool:
    return ThreadPool(resolve_thread_count(n_jobs)).limit_by_work_size(table.frame.height)


def build_text_series(codes: Array, unique_texts: pl.Series, column_format: ColumnFormat) -> Series:
    return Series(codes, "category", tuple(unique_texts.to_list()), format=column_format)


def mask_missing_values(series: Series, missing_words: Sequence[str] | None) -> Series:
    """Mark as missing the values of `series` that are in the user's `missing_words`, such as -999."""
    if not missing_words or series.kind not in ("number", "category", "ordered"):
        return series
    if series.has_levels:
        missing_spellings = {str(level): None for level in series.levels if level in missing_words}
        masked = series.with_levels([None if level in missing_spellings else level for level in series.levels])
        return replace(masked, spellings={**series.spellings, **missing_spellings})
    is_missing = np.isin(series.values, pl.Series(missing_words).cast(pl.Float64, strict=False).to_numpy())
    missing_spellings = dict.fromkeys(map(level_to_text, np.unique(series.values[is_missing]).tolist()))
    return replace(
        series, values=np.where(is_missing, np.nan, series.values), spellings={**series.spellings, **missing_spellings}
    )


def read_training_series(
    table: RawTable, name: str, column: Column | None, options: ReadOptions, column_scan: ColumnScan | None = None
) -> Series:
    """Read column `name` of `table` in the format of `column` or, if the file declares a type, as that type."""
    cells = table.frame[name]
    if column is None or column.format is None or not table.is_text(name):
        if name in table.ordered_levels:
            series = replace(
                convert_polars_series(cells.cast(pl.Enum(table.ordered_levels[name])), name), kind="ordered"
            )
        else:
            series = convert_polars_series(cells, name)
        series = replace(series, spellings={**series.spellings, **table.spellings.get(name, {})})
        return mask_missing_values(series, options.na)
    column_format, spellings = column.format, column.spellings
    _, floats, factors = column_scan or (None, None, None)
    if column.has_levels:
        codes, unique_texts = factors or factorize_text(cells)
        raw_series = build_text_series(codes, unique_texts, column_format)
        trimmed = (str(text) if column_format.exact_spellings else str(text).strip() for text in raw_series.levels)
        levels: list[Level | None] = [
            spellings.get(str(text), trimmed_text) for text, trimmed_text in zip(raw_series.levels, trimmed)
        ]
        series = raw_series.with_levels(levels)
        return replace(series, spellings={**derive_level_aliases(list(map(str, series.levels))), **spellings})
    if floats is not None and column.kind == "number" and column_format.takes_plain_text:
        values = floats.to_numpy()
    else:
        with locate_cell_errors(table):
            values = parse_values(cells, replace(column, name=name), table.typed_numbers.get(name, ()))
    is_date = column.kind == "datetime" and not column.utc and not (values % DAY > 0).any()
    series = Series(
        values, "date" if is_date else column.kind, utc=column.utc, spellings=spellings, format=column_format
    )
    return mask_missing_values(series, options.na)


def infer_columns(
    table: RawTable,
    names: Sequence[str],
    options: ReadOptions,
    categorical: Collection[str] = (),
    n_jobs: int | None = None,
) -> tuple[dict[str, Series], list[str]]:
    """Return the columns `names` of `table` as typed series for a fit, and a note on each assumption made."""
    threads = create_thread_pool(table, n_jobs)
    text_names = list(filter(table.is_text, names))
    scans = dict(zip(text_names, threads.map(lambda name: scan_column(table.frame[name]), text_names)))
    sketches = {name: column_scan.sketch for name, column_scan in scans.items()}
    inference = TypeInference(sketches, options, table.separator, table.typed_numbers)

    def read_column(name: str) -> Series:
        if name not in scans:
            return read_training_series(table, name, None, options)
        with locate_cell_errors(table):
            column = inference.column(name, name in categorical)
        return read_training_series(table, name, column, options, scans[name])

    return dict(zip(names, threads.map(read_column, names))), [*table.notes, *inference.notes]
