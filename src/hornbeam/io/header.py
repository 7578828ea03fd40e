"""Detection of a table's header, or of its absence, from the first rows of a file."""

import hashlib
import re
import statistics
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from hornbeam.data.schema import NUMERIC_MISSING_WORDS
from hornbeam.data.text.levels import normalize_column_name
from hornbeam.data.text.numbers import CURRENCY, MEASUREMENT_UNIT
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import check_names
from hornbeam.utils import limits

SAMPLE_ROWS = 1000
_SAMPLE_COLUMNS = 100  # at each end of a wide table
_MIN_ROWS_FOR_RANGE = 20
_MAX_EXTRA_HEADER_ROWS = 3  # limit for automatic detection
_MIN_ROWS_PER_LEVEL = 5  # on average, for a unique text to count as an outlier
_VALUE = re.compile(rf"[-+(]?(?:{CURRENCY})?[-+.]?\d[-\d.,:/ T]*(?:[eE][-+]?\d+|%|Z|\))?")  # a number or a date
_QUALIFIED_NUMBER = r"[<>≤≥~≈=\s]*[-+]?[\d.,]+\s*\S{0,8}"  # such as <0.5 or 39 mm, which is data
_UNIT = re.compile(
    rf"|-|[\[(].*[\])]|{CURRENCY}|{MEASUREMENT_UNIT}|%|m[23²³]?|l|s|min|h|(?:year|month|week|day|hour)s|\w{{1,3}}/\w{{1,3}}"
)


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped of surrounding whitespace


class Header(NamedTuple):
    names: list[str]
    first_line: int  # of the data
    cells: list[str] | None  # verbatim, with "" for an unnamed column; None if the file has no header
    notes: list[str]
    extra_digests: tuple[str, ...] = ()  # of the header rows below the names


def _find_nonempty_indices(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _is_present(cell: str) -> bool:
    return bool(cell) and cell.lower() not in NUMERIC_MISSING_WORDS


class _ColumnSample:
    """The non-missing cells of each column, sampled from rows that are known to be data."""

    def __init__(self, rows: list[Row], width: int) -> None:
        sampled_indices = [i for i in range(width) if i < _SAMPLE_COLUMNS or i >= width - _SAMPLE_COLUMNS]
        self.cells = {
            i: [cells[i] for _, cells in rows if i < len(cells) and _is_present(cells[i])] for i in sampled_indices
        }
        self.numeric_indices = {
            i
            for i, cells in self.cells.items()
            if 2 * sum(map(bool, map(_VALUE.fullmatch, cells[:50]))) > len(cells[:50])
        }

    def classify_numeric_cells(self, cells: list[str]) -> tuple[list[int], list[int]]:
        """Return the indices of the numeric columns where `cells` has text, and of those where it has a number."""
        present = [i for i in sorted(self.numeric_indices) if i < len(cells) and _is_present(cells[i])]
        numbers = [i for i in present if _VALUE.fullmatch(cells[i])]
        return [i for i in present if i not in numbers], numbers

    def are_labels(self, cells: list[str], indices: list[int]) -> bool:
        """Return whether `cells` at `indices` are names, such as years: increasing and outside the column ranges."""
        try:
            numbers = [float(cells[i]) for i in indices]
            columns = [list(map(float, self.cells[i])) for i in indices]
        except ValueError:
            return False
        if len(numbers) > 2 and numbers == list(range(len(numbers))) and [cells[i] for i in indices[:2]] == ["0", "1"]:
            return True
        are_out_of_range = all(
            len(column) >= _MIN_ROWS_FOR_RANGE and not min(column) <= number <= max(column)
            for number, column in zip(numbers, columns)
        )
        return are_out_of_range and all(a < b for a, b in pairwise(numbers))


def _is_header_row(row: Row, rows_below: list[Row], width: int) -> bool:
    """Return whether `row` has names: text in numeric columns, or unique text in columns of repeated values."""
    cells = row.cells
    duplicates = [other for other in rows_below if other.cells == cells]
    columns = _ColumnSample([other for other in rows_below if other.cells != cells], width)
    words, numbers = columns.classify_numeric_cells(cells)
    n_recurring = n_novel = 0
    for i, column in columns.cells.items():
        if i not in columns.numeric_indices and i < len(cells) and _is_present(cells[i]):
            n_recurring += cells[i] in column
            n_novel += cells[i] not in column and 2 * len(set(column)) <= len(column) > 0
    if numbers and not words and columns.are_labels(cells, numbers):
        return not n_recurring
    header_votes, data_votes = len(words) + n_novel, n_recurring + len(numbers)
    if header_votes >= 2 * data_votes or (words and not n_recurring and (n_novel or len(words) >= len(numbers))):
        return True
    if not header_votes or (not words and (duplicates or data_votes >= 3 * header_votes)):
        return False
    raise ValueError(f"line {row.line:,} may hold the columns' names or a first row; pass --header or --no-header")


def _find_first_wide_row(rows: list[Row], width: int, skip_group_row: bool) -> int:
    """Return the index of the first row that spans `width`, after titles and, if `skip_group_row`, column groups."""
    columns = _ColumnSample(rows[max(len(rows) // 3, 1) :], width)
    nonempty_indices = [_find_nonempty_indices(row.cells) for row in rows]
    wide_rows = [
        i for i, cells in enumerate(nonempty_indices) if 2 * len(cells) >= width and len(cells) >= min(width, 2)
    ] or [0]
    row_index = next((i for i in wide_rows if nonempty_indices[i][-1] + 1 >= width), wide_rows[0])
    if (
        columns.classify_numeric_cells(rows[row_index].cells)[1]
        and not columns.classify_numeric_cells(rows[wide_rows[0]].cells)[1]
    ):
        row_index = max(i for i in wide_rows if i < row_index)  # the last columns have no names
    if (
        skip_group_row
        and row_index + 2 < len(rows)
        and len(set(rows[row_index + 1].cells) - {""}) == width > len(set(rows[row_index].cells) - {""})
    ):
        words, numbers = columns.classify_numeric_cells(rows[row_index + 1].cells)
        return row_index + 1 if words and not numbers else row_index
    return row_index


def _is_unit_row(row: Row, rows_below: list[Row], for_fit: bool) -> bool:
    """Return whether every cell of `row` is empty, a dash or a unit, and each unit's column is numeric."""
    if len(rows_below) < 1 or not all(map(_UNIT.fullmatch, row.cells)):
        return False
    unit_indices = {i for i, cell in enumerate(row.cells) if _is_present(cell)}
    if not unit_indices:  # when scoring, this is a record whose values are all missing
        return for_fit and {"", "-"} == set(row.cells)
    has_values = any(_VALUE.fullmatch(row.cells[i]) for i in unit_indices)
    return not has_values and unit_indices <= _ColumnSample(rows_below, len(row.cells)).numeric_indices


def _compute_digest(row: Row) -> str:
    return hashlib.sha256("\0".join(row.cells).encode(errors="replace")).hexdigest()[:16]


def _is_extra_header(row: Row, rows_below: list[Row], expected: ExpectedColumns | None) -> bool:
    """Return whether two or more cells of `row` are unlike their columns, and none is like its column.

    When scoring, a row of unseen levels could be a record, unless the training file had the same header row.
    """
    if expected is not None and _compute_digest(row) in expected.extra_header_digests:
        return True
    columns = _ColumnSample(rows_below, len(row.cells))
    words, numbers = columns.classify_numeric_cells(row.cells)
    texts = {
        i: set(cells)
        for i, cells in columns.cells.items()
        if i not in columns.numeric_indices and _is_present(row.cells[i])
    }
    if numbers or any(row.cells[i] in levels for i, levels in texts.items()):
        return False
    novel_indices = [i for i, levels in texts.items() if 0 < _MIN_ROWS_PER_LEVEL * len(levels) <= len(columns.cells[i])]
    words = [
        i
        for i in words
        if len(columns.cells[i]) >= _MIN_ROWS_PER_LEVEL and not re.fullmatch(_QUALIFIED_NUMBER, row.cells[i])
    ]
    return len(words) + len(novel_indices) >= 2 and (expected is None or bool(words))


def _count_extra_headers(rows_below: list[Row], expected: ExpectedColumns | None) -> tuple[int, list[str]]:
    """Return how many rows at the top of `rows_below` are units or further headers, and a note on each."""
    notes = []
    for index, row in enumerate(rows_below[:_MAX_EXTRA_HEADER_ROWS]):
        if _is_unit_row(row, rows_below[index + 1 :], expected is None):
            notes.append(f"Skipped line {row.line:,}, which holds units.")
        elif _is_extra_header(row, rows_below[index + 1 :], expected):
            notes.append(f"Skipped line {row.line:,}, which looks like a further header; --header-rows overrules that.")
        else:
            break
    return len(notes), notes


def _get_positional_names(width: int, expected: ExpectedColumns | None) -> list[str]:
    if expected is None:
        return [f"column {number}" for number in range(1, width + 1)]
    feature_names = [name for name in expected.positional_names if name != expected.target]
    for names in (expected.positional_names, feature_names):
        if len(names) == width:
            return names
    raise ValueError(f"it has {width:,} columns and no header, but the model needs {len(feature_names):,}, in order")


def _build_header(rows: list[Row], index: int, options: ReadOptions, expected: ExpectedColumns | None) -> Header:
    """Return the header that starts at `rows[index]`."""
    line, cells = rows[index]
    notes = [f"Skipped the lines above line {line:,}, where the table starts."] if index else []
    rows_below = rows[index + 1 :]
    if (
        rows_below
        and all(len(row.cells) == len(cells) + 1 for row in rows_below)
        and any(row.cells[-1] for row in rows_below)
    ):
        cells = ["", *cells]  # R writes no name above its row names
    if options.header_rows is None:
        extra_count, extra_notes = _count_extra_headers(rows_below, expected)
    elif options.header_rows > len(rows_below) + 1:
        raise ValueError(f"--header-rows is {options.header_rows:,}, but the table has fewer rows")
    else:
        extra_count, extra_notes = options.header_rows - 1, []
    names = [" ".join(cell.split()) or f"column {number}" for number, cell in enumerate(cells, 1)]
    check_names(names)
    last_header_row = rows[index + extra_count]
    first_line = last_header_row.line + 1 + sum(cell.count("\n") for cell in last_header_row.cells)
    return Header(names, first_line, cells, notes + extra_notes, tuple(map(_compute_digest, rows_below[:extra_count])))


def find_row_with_names(rows: list[Row], names: list[str]) -> int | None:
    required_keys = set(map(normalize_column_name, names))
    for row_index, row in enumerate(rows[:_MIN_ROWS_FOR_RANGE] if required_keys else ()):
        if required_keys <= set(map(normalize_column_name, row.cells)) and 2 * len(row.cells) >= len(rows[-1].cells):
            return row_index
    return None


def find_header(sample: list[Row], options: ReadOptions, expected: ExpectedColumns | None) -> Header:
    has_header = True if options.header_rows else options.header
    rows = [row for row in sample if any(row.cells)]
    if not rows:
        raise ValueError("it is empty")
    width = statistics.median_high(_find_nonempty_indices(row.cells)[-1] + 1 for row in rows[len(rows) // 2 :])
    limits.check_count(width, limits.MAX_COLUMNS, "columns")
    if expected is not None and has_header is not False:
        if (row_index := find_row_with_names(rows, expected.required_names)) is not None:
            return _build_header(rows, row_index, options, expected)
        has_header = has_header or expected.had_header
    row_index = _find_first_wide_row(rows, width, skip_group_row=options.header_rows is None)
    notes = []
    if has_header is None and not (has_header := _is_header_row(rows[row_index], rows[row_index + 1 :], width)):
        notes.append(
            "The first row looks like data, so the columns are numbered; --header uses it as the column names."
        )
    if has_header:
        return _build_header(rows, row_index, options, expected)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    return Header(_get_positional_names(width, expected), 1, None, notes if expected is None else [])
