"""A table file's cells, before they are typed."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from hornbeam.data.schema import Array, Level, level_to_text
from hornbeam.utils import limits


@dataclass
class RawTable:
    frame: pl.DataFrame
    declares_types: bool = False  # if so, text is kept verbatim
    typed_numbers: dict[str, set[str]] = field(default_factory=dict)  # by column: texts that the file held as numbers
    ordered_levels: dict[str, list[str]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # the columns' display labels
    spellings: dict[str, dict[str, Level | None]] = field(default_factory=dict)  # by column: its levels' codes
    target: str | None = None  # if the file declares a target column
    unused_columns: list[str] = field(default_factory=list)  # excluded from a fit unless requested by name
    separator: str = ""
    has_header: bool = True
    extra_header_digests: tuple[str, ...] = ()
    lines: Array | None = None  # the line number of each row
    row_offset: int = 0  # the index of the first row, in a file that has no lines
    file_name: str = ""  # the file's name, if the input has several files
    notes: list[str] = field(default_factory=list)

    def take(self, rows: Array | slice) -> RawTable:
        """Return the rows that a slice or a boolean mask selects."""
        if not isinstance(rows, slice) and rows.all():
            return self
        frame = self.frame[rows] if isinstance(rows, slice) else self.frame.filter(pl.Series(rows))
        return replace(self, frame=frame, lines=None if self.lines is None else self.lines[rows])

    def with_note(self, note: str) -> RawTable:
        return replace(self, notes=[*self.notes, note])

    def format_location(self, row: int) -> str:
        location = f"row {self.row_offset + row + 1:,}" if self.lines is None else f"line {self.lines[row]:,}"
        return f"{location} of {self.file_name}" if self.file_name else location

    def locate_text(self, text: str, name: str) -> str:
        """Return the location of the first occurrence of `text` in column `name`."""
        return self.format_location((self.frame[name] == text).arg_max() or 0)

    def is_text(self, name: str) -> bool:
        """Return whether column `name` is text whose kind has yet to be inferred."""
        return not self.declares_types and self.frame[name].dtype == pl.String


def format_cell(cell: object) -> str | None:
    """Format a typed `cell` as text, at full precision."""
    if cell is None or cell == "":
        return None
    return level_to_text(cell.total_seconds() if isinstance(cell, dt.timedelta) else cell)


def collect_typed_numbers(cells: Sequence[object]) -> set[str]:
    return {level_to_text(cell) for cell in cells if type(cell) in (int, float)}


def check_names(names: Sequence[str]) -> None:
    limits.check_count(len(names), limits.MAX_COLUMNS, "columns")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}; give each its own name, or pass --no-header")
