"""Writing Excel workbooks. A value that a cell cannot hold exactly is written as text."""

import contextlib
import datetime as dt
import io
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, BinaryIO

import polars as pl

from hornbeam.io.errors import translate_errors

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_MAX_DIGITS = 15
_MIN_DATE = dt.date(1900, 3, 1)  # Excel has no earlier year, and treats 1900 as a leap year
_TIME_FORMATS = {
    dt.date: "yyyy-mm-dd",
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}


@contextlib.contextmanager
def open_workbook(file: BinaryIO) -> Iterator[Any]:
    """Build an XlsxWriter workbook in memory, and write it to `file` if the block succeeds."""
    import xlsxwriter

    with translate_errors("write the workbook"):
        workbook = xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True})
        yield workbook
        workbook.close()
    file.write(buffer.getbuffer())


def _fits_cell(value: Any) -> bool:
    """Return whether `value` reads back unchanged from a cell that is not text."""
    match value:
        case str():
            return False
        case float():
            return math.isfinite(value)
        case int():
            return bool(abs(value) < 10**_MAX_DIGITS)
        case Decimal():
            return abs(value) < 10**_MAX_DIGITS and Decimal(f"{float(value):.{_MAX_DIGITS}g}") == value
        case dt.datetime():
            return value.tzinfo is None and value.date() >= _MIN_DATE and not value.microsecond
        case dt.date():
            return value >= _MIN_DATE
        case dt.time():
            return not value.microsecond
        case dt.timedelta():
            return value.days >= 0 and not value.microseconds
    return True


def _format_as_text(value: Any) -> str:
    if isinstance(value, dt.timedelta):
        return f"{Decimal(value // dt.timedelta(microseconds=1)).scaleb(-6):f}"  # seconds, as a duration is read
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def write_cell(sheet: Any, row: int, column: int, value: Any, style: Any = None) -> None:
    """Write `value` at `row` and `column` of `sheet`. XlsxWriter's `write` parses some strings as formulas or links."""
    if row >= _MAX_ROWS or column >= _MAX_COLUMNS:
        raise ValueError(f"an Excel sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns; write CSV instead")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        sheet.write_blank(row, column, None, style)
    elif _fits_cell(value):
        sheet.write(row, column, value, style)
    elif len(text := _format_as_text(value)) <= _MAX_CHARACTERS:
        sheet.write_string(row, column, text, style)
    else:
        raise ValueError(f"an Excel cell holds {_MAX_CHARACTERS:,} characters, but row {row + 1} needs more")


def _format_nanoseconds(column: pl.Series) -> pl.Series:
    """Convert `column` to text if it has times finer than the microsecond resolution of Python's types."""
    has_nanosecond_unit = column.dtype == pl.Time or getattr(column.dtype, "time_unit", None) == "ns"
    if has_nanosecond_unit and (column.to_physical() % 1000 != 0).any():
        return column.dt.to_string("iso")
    return column


def write_excel(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    with open_workbook(file) as workbook:
        sheet, row_count = workbook.add_worksheet(), 0
        header_style = workbook.add_format({"bold": True})
        styles = {kind: workbook.add_format({"num_format": pattern}) for kind, pattern in _TIME_FORMATS.items()}
        for batch in batches:
            for column, name in enumerate(batch.columns if row_count == 0 else ()):
                write_cell(sheet, 0, column, name, header_style)
            for values in pl.DataFrame(list(map(_format_nanoseconds, batch))).iter_rows():
                row_count += 1
                for column, value in enumerate(values):
                    write_cell(sheet, row_count, column, value, styles.get(type(value)))
        sheet.freeze_panes(1, 0)
        sheet.autofit()
