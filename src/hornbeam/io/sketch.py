"""Compact summaries of text columns, for format inference. The sketches of a file's batches can be merged."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.data.schema import Array
from hornbeam.data.series import factorize_text
from hornbeam.data.text.values import cast_plain_numbers

_HEAD_SIZE = 200  # cells
_MAX_TEXTS = 65_000  # beyond this, only a few of each shape are kept
_EXAMPLES_PER_SHAPE = 12
_UNAMBIGUOUS_DECIMAL_POINT = r"\.(\d{0,2}|\d{4,})$|^-?0\."


class ColumnScan(NamedTuple):
    """The result of one pass over a column: its sketch, and intermediate results that are cached for reuse."""

    sketch: pl.DataFrame  # each `text`, in order of appearance, and its number of `rows`
    floats: pl.Series | None  # if the column is plain numbers
    factors: tuple[Array, pl.Series] | None  # each row's index into the unique texts, and those texts


def _count_texts(codes: Array, texts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"text": texts, "rows": np.bincount(codes + 1, minlength=1)[1:]})


def _sketch_plain_numbers(texts: pl.Series, floats: pl.Series) -> pl.DataFrame | None:
    """Sketch the head, extremes and missing values of `texts`. Return None if other cells could change the format."""
    head = texts.head(_HEAD_SIZE)
    if not head.str.contains(_UNAMBIGUOUS_DECIMAL_POINT).any():
        affects_format = (texts.str.starts_with("0") & (floats >= 1)) | texts.str.contains(".", literal=True)
        if affects_format.any():
            return None
    if head.n_unique() <= _EXAMPLES_PER_SHAPE:  # too few to distinguish numbers from levels; cheap to count
        return None
    extremes = texts[[row for row in (floats.arg_min(), floats.arg_max()) if row is not None]]
    missing = texts.filter(floats.is_nan().fill_null(True)).unique(maintain_order=True)
    sketch = _count_texts(*factorize_text(pl.concat([head, extremes, missing])))
    n_unsampled = max(texts.count() - sketch["rows"].sum(), 0)
    return sketch.with_columns(pl.col("rows") + n_unsampled * (pl.col("text") == extremes[-1]))


def scan_column(texts: pl.Series) -> ColumnScan:
    floats = cast_plain_numbers(texts)
    if (
        floats is not None
        and floats.is_not_nan().any()
        and (sketch := _sketch_plain_numbers(texts, floats)) is not None
    ):
        return ColumnScan(sketch, floats, None)
    factors = factorize_text(texts)
    sketch = _count_texts(*factors)
    if sketch.height > _MAX_TEXTS:
        # Days, months and short years are preserved, since they determine the date order. So is a leading zero.
        shape = pl.col("text").str.replace_all(r":\d\d", ":").str.replace_all(r"(0?)\d{3}", "${1}999")
        rank = pl.int_range(pl.len()).over("shape")
        sketch = (
            sketch.with_columns(shape=shape)
            .group_by("shape", rank=rank.clip(upper_bound=_EXAMPLES_PER_SHAPE), maintain_order=True)
            .agg(pl.col("text").first(), pl.col("rows").sum())
            .select("text", "rows")
        )
    return ColumnScan(sketch, floats, factors)


def merge_sketches(sketches: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(sketches).group_by("text", maintain_order=True).agg(pl.col("rows").sum())
