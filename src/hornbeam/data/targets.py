"""The columns that accompany X: the target, the weights, the groups and the times."""

import re
from typing import Any

import numpy as np

from hornbeam.data.frames import to_frame
from hornbeam.data.schema import Array, ColumnFormat, Target, level_to_text
from hornbeam.data.series import Series, to_series
from hornbeam.utils.errors import ParameterError

_YEAR_FIRST = re.compile(r"\d{4}[-/. ]?[QqMmWwHh]?\d[-\d/.:+ TZ]*")  # such texts of one length sort as their times do


def read_single_column(values: Any, n_rows: int, name: str) -> Series:
    if not hasattr(values, "__len__") and hasattr(values, "__array__"):
        values = np.asarray(values)
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise ValueError(f"{name} should be a 1d array with a value per row, not {values!r}")
    nested = isinstance(values, list | tuple) and len(values) and isinstance(values[0], list | tuple)
    if nested or len(getattr(values, "shape", ())) > 1:
        frame = to_frame(values)
        if len(frame.names) != 1:
            raise ValueError(f"{name} should be a 1d array, but it has {len(frame.names)} columns")
        values = frame.source(0)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but {name} has {len(values):,}: their lengths must agree")
    return to_series(values, name)


def read_target(y: Any, n_rows: int) -> Series:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    series = read_single_column(y, n_rows, "y")
    if n_missing := int(np.count_nonzero(series.is_missing)):
        raise ValueError(f"the target is missing (NaN) in {n_missing:,} of {n_rows:,} rows; leave those rows out")
    return series


def build_target(objective: str, y: Any, series: Series, classes: Array | None) -> Target:
    """Describe the column `y`, which was read as `series`."""
    classes = np.empty(0, object) if classes is None else classes
    name, valid_levels = getattr(y, "name", None), {None, *classes.tolist()}
    spellings = {text: level for text, level in series.spellings.items() if level in valid_levels}
    return Target(name if isinstance(name, str) and name else "y", objective, classes, spellings, series.format)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return the validated `sample_weight` of a whole table, or None if it is None."""
    weights = validate_weights(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise ValueError("every weight is zero, so there are no rows to learn from")
    return weights


def validate_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(n_rows, sample_weight)
    series = read_single_column(sample_weight, n_rows, name)
    if any(isinstance(level, str) for level in series.levels):
        raise ParameterError(t"{name:parameter} must hold numbers, not text such as {series.levels[0]!r}")
    weights = series.map_levels(map(float, series.levels)) if series.has_levels else series.values
    weights = weights.astype(np.float64, copy=False)
    if len(invalid_rows := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        noun = "a weight" if name == "sample_weight" else f"the {name}"
        raise ValueError(
            f"{noun} must be finite and not negative, but row {invalid_rows[0]} has {weights[invalid_rows[0]]}"
        )
    return weights


def _parse_time_levels(texts: list[str]) -> Array:
    import polars as pl

    from hornbeam.data.text.dates import parse_dates

    times = parse_dates(pl.Series(texts), ColumnFormat(), has_zone=False)
    if times.null_count():
        text = texts[times.is_null().arg_true()[0]]
        raise ValueError(f"the time must be dates, numbers or periods such as 2024-03, not text like {text!r}")
    return times.to_numpy()


def read_times(time: Any, n_rows: int) -> Array | None:
    """Return a number per row that increases with `time`, or None if `time` is None."""
    if time is None:
        return None
    series = read_single_column(time, n_rows, "time")
    if n_missing := int(np.count_nonzero(series.is_missing)):
        raise ValueError(f"the time is missing in {n_missing:,} rows")
    values = series.values.astype(np.float64)
    if series.kind == "category":
        texts = list(map(level_to_text, series.levels))
        is_sortable = len(set(map(len, texts))) == 1 and all(map(_YEAR_FIRST.fullmatch, texts))
        values = series.map_levels(np.argsort(np.argsort(texts)) if is_sortable else _parse_time_levels(texts))
    if values.min() == values.max():
        raise ValueError("every row has the same time, so there are no later rows to test on")
    return values


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Return an integer code for each row of `groups`, or None if `groups` is None."""
    if groups is None:
        return None
    series = read_single_column(groups, n_rows, "groups").as_category()
    if n_missing := int(np.count_nonzero(series.is_missing)):
        raise ValueError(f"the group is missing in {n_missing:,} rows")
    ranks = {level: rank for rank, level in enumerate(sorted(series.levels, key=level_to_text))}
    return series.map_levels(map(ranks.__getitem__, series.levels)).astype(np.int64)
