"""Reading a table file of any supported format, at once or in batches. The format is detected from the content."""

import contextlib
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, BinaryIO

from hornbeam.io import compression, parquet
from hornbeam.io.arff import parse_arff
from hornbeam.io.decoding import detect_encoding
from hornbeam.io.delimited import DelimitedLayout, detect_layout, read_lines
from hornbeam.io.errors import translate_errors
from hornbeam.io.json_records import parse_records
from hornbeam.io.names_file import Declarations, apply_declarations, parse_names
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.rows import filter_records
from hornbeam.io.statistical_packages import detect_package_format, read_package_file
from hornbeam.utils import limits
from hornbeam.utils.files import FilePath
from hornbeam.utils.progress import Progress

BATCH_SIZE = 16 << 20  # characters
_BUFFER_SIZE = 16 << 20  # bytes that are buffered, and from which the encoding of a file read in batches is detected
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_ARFF = re.compile(r"(?:\s|%[^\n]*+)*+@relation\b", re.IGNORECASE)
_JSON = re.compile(r'(?:\s|(?:#|//|```)[^\n]*+)*+(?:\[\s*+)?\{\s*+"')


@contextlib.contextmanager
def translate_read_errors(name: FilePath) -> Iterator[None]:
    """Convert an error raised while reading a file into a `ValueError` that includes its `name`."""
    with translate_errors(f"read {name}", ValueError, OSError, *compression.DECOMPRESSION_ERRORS):
        try:
            yield
        except (UnicodeDecodeError, LookupError) as error:
            if isinstance(error, KeyError | IndexError):
                raise
            raise ValueError(f"{error}; specify the correct --encoding") from None


def read_file(path: FilePath, options: ReadOptions, expected: ExpectedColumns | None = None) -> RawTable:
    """Read the entire file at `path`, or standard input if `path` is "-"."""
    with _open_input(path) as file:
        return read_content(file.read(), options, expected)


def read_batches(
    path: FilePath, options: ReadOptions, expected: ExpectedColumns, report_progress: Progress
) -> Iterator[RawTable]:
    """Yield the rows of `path` in order, in bounded memory. Only Parquet and delimited text are split into batches."""
    with _open_input(path, _BUFFER_SIZE) as file:
        raw_head = file.peek(_BUFFER_SIZE)
        file_size = os.path.getsize(path) if os.path.isfile(path) else 0
        if parquet.is_parquet(raw_head) and file_size:
            yield from parquet.read_batches(Path(path).resolve(), report_progress)
            return
        decompressor = compression.find_decompressor(raw_head)
        stream = io.BufferedReader(decompressor.open(file), _BUFFER_SIZE) if decompressor else file
        head = stream.peek(_BUFFER_SIZE)
        if (
            parquet.is_parquet(head)
            or head.startswith((compression.ZIP_MAGIC, _XLS_MAGIC))
            or detect_package_format(head)
        ):
            yield read_content(stream.read(), options, expected)
            return
        for table in _read_text(stream, head, options, expected, BATCH_SIZE):
            yield table
            if file_size:
                report_progress(file.tell() / file_size)


@contextlib.contextmanager
def _open_input(path: FilePath, buffer_size: int = io.DEFAULT_BUFFER_SIZE) -> Iterator[io.BufferedReader]:
    with contextlib.ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        with translate_read_errors("standard input" if path == "-" else path):
            buffered = io.BufferedReader(file, buffer_size)
            stack.callback(buffered.detach)
            yield buffered


def read_content(content: bytes, options: ReadOptions, expected: ExpectedColumns | None = None) -> RawTable:
    content = compression.decompress_content(content)
    if parquet.is_parquet(content):
        table = parquet.build_raw_table(parquet.scan_file(content).collect(), content)
        is_for_scoring = expected is not None and not expected.for_fit
        return table if is_for_scoring else replace(table, ordered_levels=parquet.read_ordered_levels(content))
    file_format = detect_package_format(content)
    if options.catalog is not None and file_format != "sas7bdat":
        raise ValueError("--catalog is for a .sas7bdat file, and this is not one")
    if file_format is not None:
        return read_package_file(content, file_format, options)
    if content.startswith((compression.ZIP_MAGIC, _XLS_MAGIC)):
        from hornbeam.io.workbook import read_workbook

        table, header = read_workbook(content, options, expected)
        (table,) = filter_records([table], header, expected)
    else:
        (table,) = _read_text(io.BytesIO(content), content, options, expected, None)
    return table if expected else _drop_empty_unnamed_columns(table)


def _drop_empty_unnamed_columns(table: RawTable) -> RawTable:
    if not table.frame.height:
        raise ValueError("it has a header but no rows")
    numbered_names = enumerate(table.frame.columns, 1)
    empty_names = [
        name for number, name in numbered_names if name == f"column {number}" and not (table.frame[name] != "").any()
    ]
    return replace(table, frame=table.frame.drop(empty_names)) if table.has_header else table


def resolve_encoding(content: bytes, options: ReadOptions) -> tuple[str, list[str]]:
    return detect_encoding(content) if options.encoding is None else (options.encoding, [])


def resolve_layout(
    text: str, options: ReadOptions, expected: ExpectedColumns | None
) -> tuple[DelimitedLayout, Declarations | None]:
    if options.names is None:
        return detect_layout(text, options, expected), None
    with translate_read_errors(options.names):
        declarations = parse_names(Path(options.names).read_text(options.encoding or "utf-8-sig"))
    expected_columns = ExpectedColumns(
        [], declarations.names, "" if expected is None else expected.target, had_header=False
    )
    return detect_layout(text, replace(options, header=False), expected_columns), declarations


def _read_text(
    stream: BinaryIO, head: bytes, options: ReadOptions, expected: ExpectedColumns | None, batch_size: int | None
) -> Iterator[RawTable]:
    if options.sheet is not None:
        raise ValueError("--sheet is for workbooks, and this is not one")
    encoding, notes = resolve_encoding(head, options)
    file = io.TextIOWrapper(stream, encoding)
    try:
        yield from _read_decoded(file, options, expected, batch_size, notes)
    finally:
        file.detach()  # the caller closes `stream`


def _read_decoded(
    file: IO[str], options: ReadOptions, expected: ExpectedColumns | None, batch_size: int | None, notes: list[str]
) -> Iterator[RawTable]:
    first_batch = _read_complete_records(file, batch_size).removeprefix("\ufeff")
    if _ARFF.match(first_batch) or _JSON.match(first_batch):
        table = (parse_arff if _ARFF.match(first_batch) else parse_records)(first_batch + file.read())
        yield replace(table, notes=notes + table.notes)
        return
    layout, declarations = resolve_layout(first_batch, options, expected)

    def iter_batches() -> Iterator[RawTable]:
        line_number = 1
        for text in itertools.chain([first_batch], iter(lambda: _read_complete_records(file, batch_size), "")):
            yield read_lines(text, layout, line_number, for_fit=expected is None)
            line_number += text.count("\n") if batch_size else 0

    for table in filter_records(iter_batches(), layout.header, expected):
        if declarations is not None:
            apply_declarations(table, declarations if expected is None else declarations._replace(levels={}))
        yield replace(table, notes=notes + table.notes)


def _read_complete_records(file: IO[str], size: int | None) -> str:
    """Read about `size` characters from `file`, up to a line end that is outside any quoted cell."""
    text = file.read(-1 if size is None else size)
    if size is None:
        return text
    remainder = file.readline(limits.MAX_LINE_LENGTH + 1)
    limits.check_count(len(remainder), limits.MAX_LINE_LENGTH, "characters in a line")
    n_quotes = text.count('"') + remainder.count('"')
    while n_quotes % 2 and len(remainder) < limits.MAX_CELL_LENGTH and (line := file.readline(limits.MAX_LINE_LENGTH)):
        remainder += line
        n_quotes += line.count('"')
    return text + remainder
