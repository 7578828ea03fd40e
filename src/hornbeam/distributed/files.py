"""Tasks that each read part of a file into a `RawTable`, with the same parser and layout as for a complete file."""

import glob
import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from hornbeam.distributed.cluster import create_task
from hornbeam.io import files, parquet
from hornbeam.io.delimited import LAYOUT_SAMPLE_SIZE, DelimitedLayout, read_lines
from hornbeam.io.names_file import Declarations, apply_declarations
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.rows import filter_records

BLOCK_BYTES = 64 << 20
_PARQUET_VALUES_PER_BLOCK = 20_000_000


def _find_paths(data: str) -> list[Path]:
    pattern = str(Path(glob.escape(data), "**", "*")) if Path(data).is_dir() else data
    matches = map(Path, glob.glob(pattern, recursive=True) or [data])
    paths = sorted(path.resolve() for path in matches if path.is_file() and not path.name.startswith("_"))
    if not paths:
        raise ValueError(f"no files match {data!r}")
    return paths


def create_read_tasks(data: str, options: ReadOptions, expected: ExpectedColumns | None) -> list[Any]:
    """Return a task for each block of each file in `data`, a directory or a glob pattern, in path order."""
    tasks = []
    for path in _find_paths(data):
        with open(path, "rb") as file, files.translate_read_errors(path):
            if parquet.is_parquet(file.peek()):
                tasks += _create_parquet_tasks(path, Path(data).is_dir(), expected is None)
            else:
                tasks += _create_text_tasks(path, file, options, expected) or [
                    create_task(_read_entire_file, path, options, expected)
                ]
    return tasks


def _read_entire_file(path: Path, options: ReadOptions, expected: ExpectedColumns | None) -> RawTable:
    return replace(files.read_file(path, options, expected), file_name=str(path))


def _create_parquet_tasks(path: Path, has_partition_columns: bool, for_fit: bool) -> list[Any]:
    scan = parquet.scan_file(path)
    n_rows = scan.select(pl.len()).collect().item()
    rows_per_block = max(_PARQUET_VALUES_PER_BLOCK // max(len(scan.collect_schema()), 1), 1)
    ordered_levels = parquet.read_ordered_levels(path) if for_fit else {}
    return [
        create_task(_read_parquet, path, has_partition_columns, first_row, rows_per_block, ordered_levels)
        for first_row in range(0, n_rows, rows_per_block)
    ]


def _read_parquet(
    path: Path, has_partition_columns: bool, first_row: int, row_count: int, ordered_levels: dict[str, Any]
) -> RawTable:
    frame = parquet.scan_file(path, has_partition_columns).slice(first_row, row_count).collect()
    return replace(parquet.build_raw_table(frame, path, first_row), ordered_levels=ordered_levels, file_name=str(path))


class _TextFile(NamedTuple):
    path: Path
    encoding: str
    layout: DelimitedLayout
    declarations: Declarations | None
    expected: ExpectedColumns | None


def _create_text_tasks(
    path: Path, file: io.BufferedReader, options: ReadOptions, expected: ExpectedColumns | None
) -> list[Any]:
    """Return a task for each block of `file`, or none if it is small or cannot be split at newline bytes."""
    file_size, head = os.path.getsize(path), file.read(LAYOUT_SAMPLE_SIZE)
    is_splittable = path.suffix.lower() in (".csv", ".tsv", ".txt", ".data") and b"\0" not in head and b"\n" in head
    if file_size <= BLOCK_BYTES or not is_splittable:
        return []
    encoding, _ = files.resolve_encoding(head + file.read(BLOCK_BYTES), options)
    layout, declarations = files.resolve_layout(_decode_text(head[: head.rindex(b"\n")], encoding), options, expected)
    text_file = _TextFile(path, encoding, layout, declarations, expected)
    starts = [0]
    while starts[-1] + BLOCK_BYTES < file_size:
        file.seek(starts[-1] + BLOCK_BYTES)
        starts.append(file.tell() + len(file.readline()))
    return [
        create_task(_read_block, text_file, start, stop)
        for start, stop in zip(starts, [*starts[1:], file_size])
        if start < stop
    ]


def _decode_text(content: bytes, encoding: str) -> str:
    return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")


def _read_block(text_file: _TextFile, start: int, stop: int) -> RawTable:
    name = f"the part of {text_file.path} from byte {start:,}" if start else str(text_file.path)
    header = text_file.layout.header._replace(first_line=1) if start else text_file.layout.header
    with open(text_file.path, "rb") as file, files.translate_read_errors(name):
        file.seek(start)
        lines = _decode_text(file.read(stop - start), text_file.encoding)
        part = read_lines(lines, text_file.layout._replace(header=header), 1, text_file.expected is None)
        (table,) = filter_records([part], header, text_file.expected, is_entire_table=False, is_end=not file.read(1))
        if text_file.declarations is not None:
            apply_declarations(
                table,
                text_file.declarations if text_file.expected is None else text_file.declarations._replace(levels={}),
            )
    return replace(table, file_name=name)
