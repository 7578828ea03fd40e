"""Writing tables as CSV, JSON Lines, Parquet or Excel. Users' text stays text."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from hornbeam.io.errors import translate_errors
from hornbeam.io.excel_output import write_excel
from hornbeam.utils.files import FilePath

_FORMULA = r"^\s*(?:[=@]|[-+].*[^\d\s.,+-]|[-+][\d\s.,]+[-+])|^[\t\r]"  # text that a spreadsheet evaluates


def get_output_format(path: FilePath) -> str:
    file_format = Path(path).suffix.lower()[1:] or "csv"
    if file_format not in ("csv", "txt", "tsv", "jsonl", "json", "parquet", "xlsx"):
        raise ValueError(f"cannot write {path}: the name must end in .csv, .tsv, .xlsx, .jsonl or .parquet")
    return file_format


def _escape_formulas(texts: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each of `texts` that a spreadsheet would evaluate as a formula."""
    is_formula = texts.str.contains(_FORMULA) & texts.cast(pl.Float64, strict=False).is_null()
    return ("'" + texts).zip_with(is_formula, texts).alias(texts.name) if is_formula.any() else texts


def _encode_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda part: part.hex() if type(part) is bytes else str(part))


def _convert_unsupported_types(batch: pl.DataFrame, file_format: str) -> pl.DataFrame:
    """Convert types that `file_format` lacks to text: bytes to hex, durations to ISO 8601, lists to JSON."""
    converted = []
    for name, dtype in batch.schema.items():
        if dtype == pl.Binary:
            converted.append(batch[name].bin.encode("hex"))
        elif dtype == pl.Duration and file_format != "xlsx":
            converted.append(batch[name].dt.to_string("iso"))
        elif dtype.is_nested() and not file_format.startswith("json"):
            texts = [None if value is None else _encode_json(value) for value in batch[name].to_list()]
            converted.append(pl.Series(name, texts, pl.String))
    return batch.with_columns(converted) if converted else batch


def _write_delimited(batches: Iterable[pl.DataFrame], file: BinaryIO, separator: str, raw: bool) -> bool:
    has_escaped = False
    for index, batch in enumerate(batches):
        if not raw:
            text_names = [name for name, dtype in batch.schema.items() if dtype in (pl.String, pl.Categorical, pl.Enum)]
            texts = batch.select(text_names).cast(pl.String)
            escaped = pl.DataFrame(list(map(_escape_formulas, texts)))
            names = _escape_formulas(pl.Series(batch.columns)).to_list()
            has_escaped = has_escaped or names != batch.columns or not escaped.equals(texts)
            batch = batch.with_columns(escaped)
            batch.columns = names
        file.write(batch.write_csv(include_header=index == 0, separator=separator).encode())
    return has_escaped


def write_table(batches: Iterable[pl.DataFrame], file: BinaryIO, file_format: str, raw: bool = False) -> bool:
    """Write `batches` to `file`, and return whether any text was escaped so that a spreadsheet does not evaluate it."""
    with translate_errors("write the table"):
        if file_format == "parquet":
            pl.concat(batches).write_parquet(buffer := io.BytesIO())
            file.write(buffer.getbuffer())  # so that a full disk raises OSError
            return False
        batches = (_convert_unsupported_types(batch, file_format) for batch in batches)
        if file_format == "xlsx":
            write_excel(batches, file)
        elif file_format.startswith("json"):
            file.writelines(batch.write_ndjson().encode() for batch in batches)
        else:
            return _write_delimited(batches, file, "\t" if file_format == "tsv" else ",", raw)
    return False
