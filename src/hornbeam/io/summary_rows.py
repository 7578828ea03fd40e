"""Detection of total and subtotal rows. A label alone is insufficient, since a company can be called Total."""

import re

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Array
from hornbeam.data.series import factorize_text
from hornbeam.data.text.numbers import parse_number_candidates
from hornbeam.data.text.values import cast_plain_numbers
from hornbeam.io.raw_table import RawTable

_TOTAL_WORDS = r"totals?|sum|summe|gesamt|итого|合计|总计"
_UNAMBIGUOUS_WORDS = r"(?:grand |sub[- ]?)totals?|zwischensumme|小计"
_LAST_ROW_LABEL = re.compile(rf"(?:{_TOTAL_WORDS}|{_UNAMBIGUOUS_WORDS})\W*", re.IGNORECASE)
_SUBTOTAL_LABEL = rf"(?i)\b(?:{_TOTAL_WORDS}|{_UNAMBIGUOUS_WORDS})\b"  # also "North Total"
_LABEL_COLUMN_COUNT = 3
_RELATIVE_TOLERANCE = 1e-3  # a file may round its values
MIN_CONCLUSIVE_ROWS = 20  # no record is the sum of so many others by chance
_KIND_SAMPLE_SIZE, _MAX_WORD_COUNT = 1000, 10


def _parse_with_each_decimal_mark(column: pl.Series) -> list[Array]:
    """Return `column` as floats by each decimal mark, with NaN for a non-numeric cell."""
    if (floats := cast_plain_numbers(column)) is not None:
        return [floats.to_numpy()]
    codes, texts = factorize_text(column)
    return [np.append(values.to_numpy(), np.nan)[codes] for values in parse_number_candidates(texts).select(".", ",")]


def _is_number(cells: pl.Series) -> pl.Series:
    return parse_number_candidates(cells).select(pl.coalesce(".", ",").is_not_null()).to_series()


def _count_addends(column: pl.Series, is_entire_table: bool) -> int:
    """Return how many nonzero cells of `column` sum to its last, or 0. Unless `is_entire_table`, it may be larger."""
    for values in _parse_with_each_decimal_mark(column):
        total, addends = values[-1], np.nan_to_num(values[:-1])
        if total and np.isfinite(total) and (addend_count := int(np.count_nonzero(addends))) > 1:
            excess = (total - addends.sum()) / total
            if abs(excess) <= _RELATIVE_TOLERANCE or (
                not is_entire_table and addend_count >= MIN_CONCLUSIVE_ROWS and 0 < excess < 1
            ):
                return addend_count
    return 0


def _ends_with_other_kind(column: pl.Series, label: str) -> bool:
    """Return whether the last cell is `label` in a column of numbers, or a count in a column of a few words."""
    cells = column.tail(_KIND_SAMPLE_SIZE).str.strip_chars()
    if not cells[-1]:
        return False
    cells = cells.filter(cells != "")
    *preceding_are_numbers, is_number = _is_number(cells)
    if len(preceding_are_numbers) < MIN_CONCLUSIVE_ROWS:
        return False
    return (
        all(preceding_are_numbers)
        if cells[-1] == label
        else is_number and not any(preceding_are_numbers) and cells.n_unique() <= _MAX_WORD_COUNT
    )


def drop_final_total(table: RawTable, previous: RawTable | None, is_entire_table: bool, for_fit: bool) -> RawTable:
    """Drop the last row of `table` if it holds totals. `previous` is the batch before it, if there is one.

    If `for_fit`, one matching sum is sufficient. Otherwise the row is dropped only if it cannot be a record.
    """
    last_cells = table.frame.row(-1) if table.frame.height else ()
    label = next((cell.strip() for cell in last_cells if cell and cell.strip()), "")
    if not _LAST_ROW_LABEL.fullmatch(label):
        return table
    frame = table.frame if previous is None else pl.concat([previous.frame, table.frame])
    has_number = _is_number(pl.Series(last_cells, dtype=pl.String))
    counts = [_count_addends(column, is_entire_table) for column, is_number in zip(frame, has_number) if is_number]
    is_total = (
        max(counts, default=0) >= (1 if for_fit else MIN_CONCLUSIVE_ROWS)
        or (len(counts) > 1 and all(counts))
        or any(_ends_with_other_kind(column, label) for column in frame)
    )
    location = table.format_location(table.frame.height - 1)
    if is_total:
        return table.take(slice(-1)).with_note(f"Skipped {location}, which holds totals.")
    return table.with_note(
        f"Kept {location} as a record, though it begins with {label!r}, because its values could be a record's. "
        "If it is a summary, delete it."
    )


def _match_group_sums(values: Array, rows: Array) -> tuple[Array, int]:
    """Return which of `rows` hold the sum since the previous one or the first row, and those sums' addend count."""
    addends = np.where(np.isfinite(values), values, 0.0)
    addends[rows] = 0.0
    running_sums, running_counts = np.cumsum(addends)[rows], np.cumsum(addends != 0)[rows]
    group_sums, group_counts = np.diff(running_sums, prepend=0), np.diff(running_counts, prepend=0)
    is_group_sum, is_running_sum = (
        (sums != 0) & np.isclose(values[rows], sums, rtol=_RELATIVE_TOLERANCE, atol=0)
        for sums in (group_sums, running_sums)
    )
    return is_group_sum | is_running_sum, int(group_counts[is_group_sum].sum())


def _find_subtotals(frame: pl.DataFrame, rows: Array, labels: pl.Series) -> Array:
    """Return a mask of the `rows`, whose `labels` suggest a subtotal, that the values in `frame` confirm."""
    is_unambiguous = labels.str.contains(f"(?i){_UNAMBIGUOUS_WORDS}").to_numpy()
    is_subtotal = np.zeros(len(rows), bool)
    for column in frame:
        if _is_number(column[rows[:100]]).any():
            for values in _parse_with_each_decimal_mark(column):
                is_sum, addend_count = _match_group_sums(values, rows)
                is_recurring = 2 * is_sum.sum() >= len(rows) and addend_count >= MIN_CONCLUSIVE_ROWS
                is_subtotal |= is_sum & (is_recurring | is_unambiguous)
        is_empty = (column.fill_null("") == "").to_numpy()
        if is_empty.sum() == is_empty[rows].sum():  # no record lacks this cell
            is_subtotal |= is_empty[rows] & is_unambiguous
    is_subtotal |= labels.is_in(labels.filter(pl.Series(is_subtotal)).implode()).to_numpy()
    follows_subtotal = np.append(False, is_subtotal[:-1] & (np.diff(rows) == 1))  # the total of an outer group
    is_subtotal |= follows_subtotal
    return is_subtotal


def drop_subtotals(table: RawTable) -> RawTable:
    """Drop the rows that are labelled as subtotals and hold the sums of the rows above them."""
    first_cells = table.frame[:, :_LABEL_COLUMN_COUNT]
    has_label = first_cells.select(pl.all().str.contains(_SUBTOTAL_LABEL))
    rows = np.flatnonzero(has_label.select(pl.any_horizontal(pl.all()).fill_null(False)).to_series().to_numpy())
    if not len(rows) or rows[0] == table.frame.height - 1:
        return table
    labels = first_cells[rows].select(pl.coalesce(pl.when(pl.all().str.contains(_SUBTOTAL_LABEL)).then(pl.all())))
    subtotals = rows[_find_subtotals(table.frame, rows, labels.to_series())]
    if not len(subtotals):
        return table
    is_record = np.ones(table.frame.height, bool)
    is_record[subtotals] = False
    locations = format_list([table.format_location(row) for row in subtotals.tolist()], 3)
    return table.take(is_record).with_note(f"Skipped the subtotals in {locations}.")
