"""Parsing of a text column as the numbers or times that a model expects, for both the CLI and the library."""

from collections.abc import Collection

import numpy as np
import polars as pl

from hornbeam.data.schema import NUMERIC_MISSING_WORDS, SECOND, Array, Column, ColumnFormat
from hornbeam.data.series import factorize_text
from hornbeam.data.text.dates import parse_date_candidates, parse_dates, parse_times_of_day
from hornbeam.data.text.numbers import parse_number_candidates, parse_numbers

_SAMPLE_SIZE = 200  # cells to test before casting the whole column


class CellError(ValueError):
    """A cell that cannot be parsed. A caller that knows its location adds it with `at`."""

    def __init__(self, column: str, text: str, problem: str) -> None:
        super().__init__(column, text, problem)
        self.column, self.text, self.problem = column, text, problem

    def at(self, location: str) -> ValueError:
        return ValueError(f"{self.text.strip()!r} in column {self.column!r}, {location}, {self.problem}")


def _cast_to_floats(texts: pl.Series) -> pl.Series | None:
    floats = texts.cast(pl.Float64, strict=False)
    if floats.count() == texts.count():
        return floats
    others = texts.filter(floats.is_null()).unique().drop_nulls()
    return floats if others.str.to_lowercase().is_in(["", *NUMERIC_MISSING_WORDS]).all() else None


def cast_plain_numbers(texts: pl.Series) -> pl.Series | None:
    """Cast `texts` to floats. Return None unless Polars can cast every non-missing cell."""
    return None if _cast_to_floats(texts.head(_SAMPLE_SIZE)) is None else _cast_to_floats(texts)


def get_missing_mask(texts: pl.Series, column: Column) -> pl.Series:
    """Return a mask of the `texts` that denote a missing value in the numeric or temporal `column`."""
    column_format = column.format or ColumnFormat()
    stripped = texts.str.strip_chars()
    missing_texts = [text.strip() for text, level in column.spellings.items() if level is None]
    return stripped.is_in(
        ["", *missing_texts, *(column_format.missing_words or ())]
    ) | stripped.str.to_lowercase().is_in(NUMERIC_MISSING_WORDS)


def parse_values(texts: pl.Series, column: Column, typed_numbers: Collection[str] = ()) -> Array:
    """Parse `texts` as floats for `column`. `typed_numbers` were numbers in the source, and are only cast."""
    column_format = column.format or ColumnFormat()
    if column.kind == "number" and column_format.takes_plain_text:
        floats = cast_plain_numbers(texts)
        if floats is not None:
            return floats.to_numpy()
    codes, distinct = factorize_text(texts)
    is_typed = distinct.is_in(list(typed_numbers)) & (column.kind in ("number", "duration"))
    values = _parse_texts(distinct.set(is_typed, None), column, column_format).cast(pl.Float64)
    values = distinct.cast(pl.Float64, strict=False).zip_with(is_typed, values)
    is_missing = get_missing_mask(distinct, column)
    invalid_indices = (values.is_null() & ~is_missing).arg_true()
    if len(invalid_indices):
        text = distinct[invalid_indices[0]]
        raise CellError(column.name, text, _describe_parse_error(text, column, column_format))
    cells: Array = np.append(values.set(is_missing, None).to_numpy(), np.nan)[codes]
    return cells * SECOND if column.kind == "duration" else cells


def _parse_texts(texts: pl.Series, column: Column, column_format: ColumnFormat) -> pl.Series:
    if column.kind == "time":
        return parse_times_of_day(texts)
    if column.kind in ("date", "datetime"):
        return parse_dates(texts, column_format, column.utc)
    return parse_numbers(texts, column_format)


def _describe_parse_error(text: str, column: Column, column_format: ColumnFormat) -> str:
    """Describe why `text` is invalid for `column`, and how to fix it."""
    advice = "if it marks a missing value, name it with --na"
    if column.kind == "time":
        return f"is not a time of day, such as 14:30; {advice}"
    if column.kind in ("date", "datetime"):
        day_first, month_first, has_zone, _ = parse_date_candidates(pl.Series([text]), column_format.first_year).row(0)
        if day_first is None and month_first is None:
            return f"is not a date; {advice}"
        if has_zone != column.utc:
            description = (
                "has no time zone, but the column has" if column.utc else "has a time zone, but the column has none"
            )
            return (
                f"{description}; write every time {'with its offset, such as +01:00' if column.utc else 'without one'}"
            )
        if column_format.date_order is None:
            return "may have its day or its month first; say which with --dates dmy or --dates mdy"
        first = "day" if column_format.date_order == "dmy" else "month"
        return f"is not a date with the {first} first, as the column has them; --dates names another order"
    unit, with_point, with_comma = parse_number_candidates(pl.Series([text])).row(0)
    if with_point is None and with_comma is None:
        return f"is not a number; {advice}"
    if unit != column_format.unit and (unit or column_format.is_scaled):
        description = (
            f"a number with the unit {column_format.unit!r}" if column_format.unit else "a number with no unit"
        )
        option = ", or say what 12 means with --percentages" if column_format.unit == "%" and not unit else ""
        return f"is not {description}, as the column has them; write every number that way{option}"
    return (
        f"does not fit the column's decimal mark {column_format.decimal!r}; "
        "name this file's with --decimal . or --decimal ,"
    )
