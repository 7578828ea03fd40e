"""JSON Lines, or one JSON array of objects."""

import json
from typing import Any

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import format_list
from hornbeam.io.raw_table import RawTable, collect_typed_numbers, format_cell
from hornbeam.utils import limits


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {first_line + error.lineno - 1:,} is not JSON: {error.msg.lower()}") from None
    except RecursionError:
        raise ValueError(f"line {first_line:,} nests too deeply") from None


def parse_records(text: str) -> RawTable:
    table = RawTable(pl.DataFrame())
    if text.lstrip().startswith("["):
        records = _parse_json(text, 1)
    else:
        numbered_lines = [(line_number, line) for line_number, line in enumerate(text.split("\n"), 1) if line.strip()]
        records = [_parse_json(line, line_number) for line_number, line in numbered_lines]
        table.lines = np.array([line_number for line_number, _ in numbered_lines])
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(f"{table.format_location(row)} is not a JSON object")
    names = dict.fromkeys(name for record in records for name in record)
    limits.check_count(len(names), limits.MAX_COLUMNS, "columns")
    columns, nested_names = {}, []
    for name in names:
        cells = [record.get(name) for record in records]
        if {list, dict} & set(map(type, cells)):
            nested_names.append(name)
        else:
            columns[name] = pl.Series(list(map(format_cell, cells)), dtype=pl.String)
            table.typed_numbers[name] = collect_typed_numbers(cells)
    if not columns:
        raise ValueError("its objects have no scalar values")
    table.frame = pl.DataFrame(columns)
    if nested_names:
        table.notes.append(f"Left out what is nested: {format_list(nested_names)}.")
    return table
