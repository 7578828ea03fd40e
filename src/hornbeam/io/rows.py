"""Separation of a table's records from other rows below its header: rules, repeated headers, padding and totals."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from hornbeam.data.schema import NUMERIC_MISSING_WORDS, Array
from hornbeam.io.header import Header
from hornbeam.io.options import ExpectedColumns
from hornbeam.io.raw_table import RawTable
from hornbeam.io.summary_rows import MIN_CONCLUSIVE_ROWS, drop_final_total, drop_subtotals
from hornbeam.utils import limits

HORIZONTAL_RULE = r"^\s*[-=_*]{3,}\s*$"
_MIN_PADDING_ROWS, _MIN_PADDING_COLUMNS = 2, 3  # an empty trailing block this large is spreadsheet padding


def _match_rows(frame: pl.DataFrame, is_candidate: Array, conditions: Iterable[pl.Expr]) -> Array:
    is_match = is_candidate.copy()
    if is_candidate.any():
        is_match[is_candidate] = (
            frame.filter(pl.Series(is_candidate)).select(pl.all_horizontal(conditions)).to_series().to_numpy()
        )
    return is_match


def _classify_rows(frame: pl.DataFrame, header: Header, for_fit: bool) -> tuple[Array, Array]:
    """Return masks of the rules and repeated headers in `frame`, and of its empty rows. Column 0 is a prefilter."""
    cells = [pl.nth(i).str.strip_chars().fill_null("") for i in range(frame.width)]
    first_name = pl.escape_regex(header.cells[0]) if header.cells else ""
    is_candidate = frame.to_series(0).str.contains(rf"^\s*(?:[-=_*]*|{first_name})\s*$").fill_null(True).to_numpy()
    is_layout = _match_rows(frame, is_candidate, (cell.str.contains(HORIZONTAL_RULE) for cell in cells))
    if not for_fit:  # a row of "---" may be a record whose values are all missing
        is_layout &= ~_match_rows(frame, is_layout, (cell.is_in(NUMERIC_MISSING_WORDS) for cell in cells))
    if header.cells is not None and frame.width > 1:
        is_layout |= _match_rows(frame, is_candidate, (cell == name for cell, name in zip(cells, header.cells)))
    return is_layout, _match_rows(frame, is_candidate, (cell == "" for cell in cells))


def _concat_tables(first: RawTable, second: RawTable) -> RawTable:
    assert first.lines is not None
    assert second.lines is not None
    frame, lines = pl.concat([first.frame, second.frame]), np.concatenate([first.lines, second.lines])
    return replace(second, frame=frame, lines=lines, notes=first.notes + second.notes)


def filter_records(
    batches: Iterable[RawTable],
    header: Header,
    expected: ExpectedColumns | None,
    is_entire_table: bool = True,
    is_end: bool = True,
) -> Iterator[RawTable]:
    """Yield the records of each of `batches`. A batch is buffered until the next shows that it is not the last.

    Without `expected` the rows are for a fit, which drops empty rows. For scoring, an empty row is a record.
    """
    for_fit = expected is None
    pending, previous, trailing_empty_count = None, None, 0
    first_empty_location, empty_count = "", 0
    for batch in batches:
        is_layout, is_empty = _classify_rows(batch.frame, header, for_fit)
        if is_layout.any() and not for_fit:
            batch = batch.with_note("Skipped ruled lines or repeated headers, which cannot be records.")
        is_record = ~is_layout & ~is_empty if for_fit else ~is_layout
        batch, is_empty = batch.take(is_record), is_empty[is_record]
        trailing_empty_count = trailing_empty_count + len(is_empty) if is_empty.all() else int(is_empty[::-1].argmin())
        if is_empty.any():
            first_empty_location = first_empty_location or batch.format_location(int(is_empty.argmax()))
            empty_count += int(is_empty.sum())
        limits.check_count(trailing_empty_count, limits.MAX_EMPTY_ROWS, "empty rows together")
        if pending is not None and np.count_nonzero(~is_empty) <= MIN_CONCLUSIVE_ROWS:
            batch = _concat_tables(pending, batch)
        elif pending is not None:
            yield pending
            is_entire_table, previous = is_entire_table and previous is None, pending
        pending = batch
    assert pending is not None
    if is_end and trailing_empty_count >= _MIN_PADDING_ROWS and pending.frame.width >= _MIN_PADDING_COLUMNS:
        location = pending.format_location(pending.frame.height - trailing_empty_count)
        pending = pending.take(slice(-trailing_empty_count))
        pending = pending.with_note(f"Skipped {trailing_empty_count:,} empty rows at the end, from {location}.")
        empty_count -= trailing_empty_count
    if is_end and empty_count and pending.frame.width > 1:
        pending = pending.with_note(
            f"Empty rows count as records. There are {empty_count:,}, from {first_empty_location}."
            if empty_count > 1
            else f"Scored {first_empty_location} as a record, though it is empty."
        )
    if expected is None or expected.has_target:
        pending = drop_subtotals(pending)
    yield drop_final_total(pending, previous, is_entire_table, for_fit) if is_end else pending
