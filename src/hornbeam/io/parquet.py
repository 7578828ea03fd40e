"""Parquet files, including the pandas metadata on the index and on ordered categories."""

import base64
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from hornbeam.io.raw_table import RawTable
from hornbeam.utils.progress import Progress

_MAGIC = re.compile(rb"PAR1[^ -~\t\r\n]")  # a CSV file's first column may be named PAR1
_FIXED_OFFSET = re.compile(rb"[-+]\d\d:\d\d\0")  # a time zone as serialized in an Arrow schema
_CELLS_PER_BATCH = 4_000_000


def is_parquet(head: bytes) -> bool:
    return bool(_MAGIC.match(head))


def _read_pandas_metadata(source: Path | bytes) -> dict[str, Any]:
    metadata: dict[str, Any] = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
    return metadata


def scan_file(source: Path | bytes, use_hive_partitioning: bool = False) -> pl.LazyFrame:
    """Scan `source` lazily. With `use_hive_partitioning`, a directory such as year=2024 adds a column."""
    if _FIXED_OFFSET.search(base64.b64decode(pl.read_parquet_metadata(source).get("ARROW:schema", ""))):
        # Polars panics on a zone such as +05:30, and has no other option for it. `build_raw_table` converts to UTC.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.scan_parquet(source, glob=False, hive_partitioning=use_hive_partitioning)


def _convert_periods(column: pl.Series, frequency: str) -> pl.Series:
    """Return the start of each pandas period. The file holds only their ordinals."""
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise ValueError(f"column {column.name!r} holds pandas periods; install pandas to read them") from None
    ordinals = column.ext.storage().fill_null(pd.NaT.value).to_numpy()
    return pl.Series(column.name, pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp().to_numpy())


def _convert_times(frame: pl.DataFrame) -> pl.DataFrame:
    converted = []
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period":
            converted.append(_convert_periods(frame[name], json.loads(dtype.ext_metadata() or "{}")["freq"]))
        elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
            converted.append(frame[name].cast(pl.Datetime(dtype.time_unit, "UTC")))
    return frame.with_columns(converted)


def build_raw_table(frame: pl.DataFrame, source: Path | bytes, row_offset: int = 0) -> RawTable:
    index_names = [name for name in _read_pandas_metadata(source).get("index_columns", ()) if name in frame.columns]
    unnamed = [name for name in index_names if name.startswith("__index_level_")]
    named = [name for name in index_names if name not in unnamed]
    frame = _convert_times(frame.drop(unnamed))
    return RawTable(frame, declares_types=True, unused_columns=named, row_offset=row_offset)


def read_ordered_levels(source: Path | bytes) -> dict[str, list[Any]]:
    """Read the levels of each ordered text category in `source`. This requires pyarrow, as Polars loses their order."""
    schema = scan_file(source).collect_schema()
    names = [
        column["field_name"]
        for column in _read_pandas_metadata(source).get("columns", ())
        if (column.get("metadata") or {}).get("ordered") and schema.get(column["field_name"]) == pl.Categorical
    ]
    if not names:
        return {}
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        raise ValueError(f"column {names[0]!r} is an ordered category; install pyarrow to read its order") from None
    file = pyarrow.parquet.ParquetFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    table = file.read(names).unify_dictionaries()
    return {name: table[name].chunk(0).dictionary.to_pylist() for name in names if table[name].num_chunks}


def read_batches(path: Path, report_progress: Progress) -> Iterator[RawTable]:
    lazy_frame = scan_file(path)
    n_rows = lazy_frame.select(pl.len()).collect().item()
    batch_size = max(_CELLS_PER_BATCH // max(len(lazy_frame.collect_schema()), 1), 1)
    rows_read = 0
    for frame in lazy_frame.collect_batches(chunk_size=batch_size) if n_rows else [lazy_frame.collect()]:
        yield build_raw_table(frame, path, rows_read)
        rows_read += frame.height
        report_progress(rows_read / max(n_rows, 1))
