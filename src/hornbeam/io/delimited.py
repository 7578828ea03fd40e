"""Delimited text. Polars parses the cells; this detects the separator and checks that no line is lost or truncated."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import format_list
from hornbeam.io.header import SAMPLE_ROWS, Header, Row, find_header, find_row_with_names
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.rows import HORIZONTAL_RULE

LAYOUT_SAMPLE_SIZE = 1 << 21  # characters sampled for layout detection
_SEPARATORS = "\t;|,"  # in tie-break order: a comma is the most likely to be part of a value
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE | re.ASCII)
_QUOTED = r'"(?:[^"]|"")*"'
_COMMENT = rf"^(?:#(?:[^\d]|$)|//|\||```)|{HORIZONTAL_RULE}"
_ALIGNED_NUMBERS = re.compile(r"(?m)^[^\"\n]*?\d {2,}[-+.]?\d")
_UNIT_SEPARATOR = "\x1f"
_FOOTER = r"^\p{L}+[:.,]? \S+ ?"


class DelimitedLayout(NamedTuple):
    """The separator and header of a delimited file. They are detected once and apply to every batch."""

    separator: str
    header: Header


def _escape_separator(separator: str) -> str:
    return f"\\x{ord(separator):02x}"


def _build_cell_pattern(separator: str) -> str:
    return rf" *{_QUOTED} *|[^{_escape_separator(separator)}\n]*"


def _split_records(text: str, separator: str, first_line: int) -> pl.DataFrame:
    """Split `text` into records, with the columns `line`, `text` (valid CSV), `n_cells` and `has_unclosed_quote`."""
    text_series = pl.Series("text", [text if text.endswith("\n") else text + "\n"])
    sep, cell, record = _escape_separator(separator), _build_cell_pattern(separator), pl.col("text")
    if '"' in text:
        record_texts = text_series.str.extract_all(f"(?:{cell})(?:{sep}(?:{cell}))*\n")[0].str.strip_suffix("\n")
    else:
        record_texts = text_series.str.strip_suffix("\n").str.split("\n")[0]
    n_lines = record.str.count_matches("\n", literal=True).cast(pl.Int64) + 1
    records: pl.DataFrame = (
        record_texts.alias("text")
        .to_frame()
        .with_columns(line=first_line + n_lines.cum_sum() - n_lines, has_unclosed_quote=False)
    )
    if '"' in text:
        strict = f'(?:{_QUOTED}|[^"{sep}]*)'
        is_strict = record.str.contains(f"^{strict}(?:{sep}{strict})*$")
        repaired = _repair_quotes(records.filter(~is_strict), separator)
        records = pl.concat([records.filter(is_strict), repaired]).sort("line")
    unquoted = record.str.replace_all('"[^"]*"', "") if '"' in text else record
    return records.with_columns(n_cells=unquoted.str.count_matches(separator, literal=True).cast(pl.Int64) + 1)


def _repair_quotes(records: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Strip the spaces around quoted cells of `records`, and quote cells with an unescaped quote, as in 5" pipe."""
    pattern = f"(?:{_build_cell_pattern(separator)}){_escape_separator(separator)}"
    cells = (pl.col("text") + separator).str.extract_all(pattern)
    cell = pl.element().str.strip_suffix(separator)
    is_quoted = cell.str.contains(f"^ *{_QUOTED} *$")
    quoted = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
    return records.with_columns(
        text=cells.list.eval(pl.when(is_quoted).then(cell.str.strip_chars(" ")).otherwise(quoted)).list.join(separator),
        has_unclosed_quote=cells.list.eval(~is_quoted & cell.str.contains('^ *"')).list.any(),
    )


def _parse_csv(text: str, separator: str, width: int, skip_lines: int) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    content = f"\n{text}".encode()  # otherwise Polars reads a prefix such as "x^" as a compression magic number
    return pl.read_csv(
        content, has_header=False, separator=separator, schema=schema, skip_lines=skip_lines + 1, raise_if_empty=False
    )


def _parse_records(records: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    """Parse `records` into cells, padding short records to `width`."""
    padding = pl.lit(separator).repeat_by(width - pl.col("n_cells")).list.join("")
    # The first line prevents Polars from reading the first record's bytes as a byte order mark.
    content = records.select((pl.col("text") + padding + "\n").str.join("")).item()
    return _parse_csv(f"{separator * (width - 1)}\n{content}", separator, width, 0)[1:].select(
        pl.all().replace("", None)
    )


def _normalize_separator(text: str, separator: str) -> tuple[str, str]:
    """Return `text` with a one-byte separator, as Polars needs it, and that separator."""
    if separator == " ":
        spaced = pl.Series([text]).str.replace_all(rf"[ \t]*({_QUOTED}|[^ \t\n]+)[ \t]*", "$1\t")
        return str(spaced.str.replace_all("(?m)\t$", "")[0]), "\t"
    return (text, separator) if separator.isascii() else (text.replace(separator, _UNIT_SEPARATOR), _UNIT_SEPARATOR)


def _restore_separator(frame: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Undo `_normalize_separator` inside quoted cells."""
    return frame if separator.isascii() else frame.select(pl.all().str.replace_all(_UNIT_SEPARATOR, separator))


def _sample_records(head: str, separator: str) -> pl.DataFrame:
    records = _split_records(*_normalize_separator(head, separator), 1)
    return records.filter(pl.col("text").str.strip_chars() != "").head(SAMPLE_ROWS)


def _sample_rows(head: str, separator: str) -> list[Row]:
    records = _sample_records(head, separator)
    frame = _parse_records(records, _normalize_separator("", separator)[1], max(records["n_cells"], default=1))
    frame = _restore_separator(frame, separator).select(pl.all().str.strip_chars().fill_null(""))
    return [Row(line, list(cells[:n])) for (line, n), cells in zip(records["line", "n_cells"].rows(), frame.rows())]


def _score_separator(head: str, separator: str) -> tuple[int, int]:
    """Return how many sample rows of `head` have the most common cell count under `separator`, and that count."""
    width_counts = Counter(_sample_records(head, separator)["n_cells"])
    min_rows = width_counts.total() - 1 if separator == " " else width_counts.total() / 2
    return max(
        ((row_count, width) for width, row_count in width_counts.items() if width > 1 and row_count >= min_rows),
        default=(0, 0),
    )


def _detect_separator(head: str, expected: ExpectedColumns | None) -> str:
    scores = {separator: _score_separator(head, separator) for separator in _SEPARATORS if separator in head}
    if max(scores.values(), default=(0, 0))[0]:
        best_separator = max(scores, key=scores.__getitem__)
        has_aligned_numbers = (
            2 * len(_ALIGNED_NUMBERS.findall(head)) > scores[best_separator][0] if best_separator == "\t" else False
        )
        if has_aligned_numbers and _score_separator(head, " ")[1] > scores[best_separator][1]:
            best_separator = " "  # the tab is only part of the padding
    else:
        best_separator = " " if _score_separator(head, " ")[0] > 1 else ","
    # A file of one column has no separator, though its cells may hold commas or spaces.
    first_line = [Row(1, [head.lstrip().partition("\n")[0].strip('" ')])]
    if expected is not None and find_row_with_names(first_line, expected.required_names) is not None:
        return next((separator for separator in ",\t" if separator not in head), _UNIT_SEPARATOR)
    return best_separator


def detect_layout(text: str, options: ReadOptions, expected: ExpectedColumns | None) -> DelimitedLayout:
    lines = text[: text.find("\n", LAYOUT_SAMPLE_SIZE) + 1 or None].split("\n", 2 * SAMPLE_ROWS)
    head = "\n".join(lines[: 2 * SAMPLE_ROWS])
    separator, first_line = options.separator, 1
    if declaration := _SEPARATOR_DECLARATION.match(head):
        separator, head, first_line = separator or declaration[1], "\n" + head[declaration.end() :], 2
    separator = separator or _detect_separator(head, expected)
    header = find_header(_sample_rows(head, separator), options, expected)
    return DelimitedLayout(separator, header._replace(first_line=max(header.first_line, first_line)))


def _read_regular_lines(text: str, start: int, separator: str, width: int) -> pl.DataFrame | None:
    """Parse `text` from offset `start`. Return None unless each line is one record of `width` cells."""
    has_quotes = text.find('"', start) >= 0
    try:
        frame = _parse_csv(text, separator, width, text.count("\n", 0, start))
    except pl.exceptions.PolarsError:
        return None
    if has_quotes:
        has_space_before_quote = any(column.str.starts_with(' "').any() for column in frame)
        if has_space_before_quote or frame.height != text.count("\n", start) + (not text.endswith("\n")):
            return None
    if frame[:, -1].null_count():  # Polars fills a short line with nulls, so count the separators
        n_quoted_separators = (
            sum(column.str.count_matches(separator, literal=True).sum() for column in frame) if has_quotes else 0
        )
        if text.count(separator, start) - n_quoted_separators != frame.height * (width - 1):
            return None
    return frame


def _check_quotes(records: pl.DataFrame, separator: str, width: int) -> None:
    """Raise `ValueError` for an unclosed quote in `records`. If `separator` is a tab, a quote is often a literal."""
    lines = pl.col("text").str.split("\n")
    is_complete_record = pl.element().str.count_matches(separator, literal=True) == width - 1
    spans_records = (lines.list.len() > 1) & lines.list.eval(is_complete_record).list.all() & (width > 1)
    candidates = records.filter(pl.col("has_unclosed_quote") | pl.col("text").str.contains("\n", literal=True))
    for line in candidates.filter(spans_records | (pl.col("has_unclosed_quote") & (separator != "\t")))["line"]:
        raise ValueError(f"a quote that opens in line {line:,} is not closed at the end of its cell")


def read_lines(text: str, layout: DelimitedLayout, first_line: int, for_fit: bool) -> RawTable:
    """Parse `text`, which consists of complete lines of a file and starts at line number `first_line`."""
    header, width, notes = layout.header, len(layout.header.names), []
    text, separator = _normalize_separator(text, layout.separator)
    start = 0
    if first_line < header.first_line:
        for _ in range(header.first_line - first_line):
            start = text.find("\n", start) + 1 or len(text)
        first_line, notes = header.first_line, list(header.notes)
    if start == len(text):
        text, start = "", 0
    frame = _read_regular_lines(text, start, separator, width)
    if frame is not None:
        lines = first_line + np.arange(frame.height)
    else:
        records = _split_records(text[start:], separator, first_line)
        _check_quotes(records, separator, width)
        records = _validate_records(records, header, separator, for_fit, notes)
        frame, lines = _parse_records(records, separator, width), records["line"].to_numpy()
    frame.columns = header.names
    return RawTable(
        _restore_separator(frame, layout.separator),
        separator=layout.separator,
        has_header=header.cells is not None,
        extra_header_digests=header.extra_digests,
        lines=lines,
        notes=notes,
    )


def _validate_records(
    records: pl.DataFrame, header: Header, separator: str, for_fit: bool, notes: list[str]
) -> pl.DataFrame:
    """Drop blank lines and comments from `records`, and reject any other record with too few or too many cells."""
    text, n_cells, width = pl.col("text"), pl.col("n_cells"), len(header.names)
    n_named = max((i for i, cell in enumerate(header.cells or header.names, 1) if cell), default=width)
    records = records.filter((n_cells > 1) | (text.str.strip_chars() != "") | (width == 1))
    is_comment = text.str.contains(_COMMENT)
    if for_fit:
        is_comment |= (n_cells == 1) & (pl.col("line") == pl.col("line").max()) & text.str.contains(_FOOTER)
    is_comment &= n_cells < n_named
    if comment_lines := records.filter(is_comment)["line"].to_list():
        notes.append(f"Skipped a comment in line {format_list(comment_lines)}.")
    trailing_empty_pattern = f'(?:{_escape_separator(separator)}(?: *|""))*$'
    n_trailing_empty = text.str.extract(trailing_empty_pattern, 0).str.count_matches(separator, literal=True)
    records = records.filter(~is_comment)
    irregular = records.filter((n_cells < n_named) | (n_cells > width))
    for line, cell_count in irregular.filter((n_cells < n_named) | (n_cells - n_trailing_empty > width))[
        "line", "n_cells"
    ].rows()[:1]:
        raise ValueError(
            f"line {line:,} has {cell_count:,} cell{'s' * (cell_count > 1)}, but the table has {n_named:,} columns"
        )
    if not irregular.height:
        return records
    is_long = n_cells > width
    return records.with_columns(
        text=pl.when(is_long).then(text.str.replace(trailing_empty_pattern, "")).otherwise(text),
        n_cells=pl.when(is_long).then(n_cells - n_trailing_empty).otherwise(n_cells),
    )
