"""Inferring the types of a model's redacted columns for a refit, an edit or a report, which need every column."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hornbeam.data.encoding import match_columns
from hornbeam.data.frames import Frame
from hornbeam.data.schema import Array, Column, Schema, level_to_text
from hornbeam.data.series import Series
from hornbeam.data.table import infer_table, resolve_column_index


def _infer_format(series: Series, column: Column) -> Column:
    """Return a column of numbers or times with the format in which `series` was, or is, written."""
    if not series.has_levels:
        return Column(column.name, column.kind, spellings=series.spellings, utc=column.utc, format=series.format)

    import polars as pl

    from hornbeam.io.inference import TypeInference
    from hornbeam.io.options import ReadOptions

    sketch = pl.DataFrame(
        {"text": pl.Series(map(level_to_text, series.levels), dtype=pl.String), "rows": series.level_rows()}
    )
    inference = TypeInference({column.name: sketch}, ReadOptions(), "", {column.name: series.typed_numbers})
    return replace(inference.column(column.name, kind=column.kind), kind=column.kind, utc=column.utc)


def infer_redacted_columns(
    schema: Schema, frame: Frame, rows: Array | None, ordered: Mapping[Any, Sequence[Any]] | None
) -> Schema:
    """Return `schema` with each redacted column inferred from the `rows` of `frame`, as a fit would infer it."""
    columns, sources = list(schema.columns), match_columns(frame, schema)
    orders = {resolve_column_index(name, schema.names, "ordered"): order for name, order in (ordered or {}).items()}
    for feature, column in enumerate(schema.columns):
        if not column.is_redacted:
            continue
        series = frame[sources[feature]]
        if column.has_levels:
            order = {0: orders[feature]} if feature in orders else None
            (columns[feature],) = infer_table({column.name: series}, "all", None, rows, order).schema.columns
        else:
            columns[feature] = _infer_format(series, column)
    return replace(schema, columns=tuple(columns))
