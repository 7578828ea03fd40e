"""Encoding of new rows with a model's schema, and detection of differences from the training rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.data_warnings import WarningCollector, format_list
from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.float32 import is_float32, widen_rounding_down
from hornbeam.data.frames import Frame, get_numeric_matrix, is_sparse, to_frame
from hornbeam.data.schema import UNSEEN, Array, Column, Level, Schema, level_to_text
from hornbeam.data.series import Series
from hornbeam.data.text.levels import find_matching_levels, normalize_column_name
from hornbeam.data.units import describe_out_of_range, find_out_of_range
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count

THREADING_WORK_DIVISOR = 8  # type inference mostly holds the GIL, so threads need more work than in a kernel
_PANDAS_NA_VALUES = ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>")


def encode_table(
    X: Any,
    schema: Schema,
    needed: Collection[int] | None = None,
    n_jobs: int | None = 1,
    findings: WarningCollector | None = None,
) -> FeatureMatrix:
    """Encode `X` with `schema`, as in training. Only the `needed` columns are read; the rest are zero.

    Pass `findings` when the rows are to be scored. It collects their differences from the training data.
    """
    frame = to_frame(X)
    source_indices = match_columns(frame, schema)
    column_indices = list(range(len(schema.columns)) if needed is None else needed)
    cells = _get_matrix_without_encoding(frame, schema, findings is not None)
    if cells is None:
        cells = encoded = np.zeros((frame.n_rows, len(schema.columns)), order="F")

        def fill_column(column_index: int) -> None:
            encoded[:, column_index] = encode_column(
                frame[source_indices[column_index]], schema.columns[column_index], findings
            )

        ThreadPool(resolve_thread_count(n_jobs)).limit_by_work_size(
            frame.n_rows * len(column_indices) // THREADING_WORK_DIVISOR
        ).map(fill_column, column_indices)
    return cells


def _get_matrix_without_encoding(frame: Frame, schema: Schema, for_scoring: bool) -> FeatureMatrix | None:
    if frame.numbers is None or schema.needs_encoding:
        return None
    if not (for_scoring and is_float32(frame.numbers)):
        return get_numeric_matrix(frame)
    if not is_sparse(frame.numbers):
        return widen_rounding_down(frame.numbers)
    cells = SparseFeatureMatrix(frame.numbers)  # a copy, since its type changes
    cells.rows.data = widen_rounding_down(cells.rows.data)
    return cells


def match_columns(frame: Frame, schema: Schema) -> Sequence[int]:
    """Return the index in `frame` of each column of `schema`: by label if both have labels, otherwise by position."""
    index_by_label = {label: index for index, label in enumerate(frame.labels)}
    expected_labels = schema.names if schema.named else map(str, range(len(schema.columns)))
    if index_by_label and None not in (source_indices := list(map(index_by_label.get, expected_labels))):
        return source_indices  # type: ignore[return-value]
    if frame.named and schema.named:
        source_indices = [index_by_label.get(find_column_name(name, frame.labels) or name) for name in schema.names]
        if missing_names := [repr(name) for name, source in zip(schema.names, source_indices) if source is None]:
            raise ValueError(f"the model was fitted with columns that the data lacks: {format_list(missing_names, 5)}")
        return source_indices  # type: ignore[return-value]
    if len(frame.names) != len(schema.columns):
        raise ValueError(
            f"X has {len(frame.names)} features, but the model is expecting {len(schema.columns)} features as input"
        )
    return range(len(frame.names))


def find_column_name(requested_name: str, names: Sequence[str]) -> str | None:
    """Return `requested_name` if it is in `names`, or else its unique match ignoring case and spacing, or None."""
    if requested_name in names:
        return requested_name
    key = normalize_column_name(requested_name)
    matches = [name for name in names if normalize_column_name(name) == key]
    return matches[0] if len(matches) == 1 else None


def encode_column(series: Series, column: Column, findings: WarningCollector | None = None) -> Array:
    if column.has_levels:
        matched = match_levels(series, column, findings)
        codes = list(map(column.encode_level, matched.levels))
        if findings is not None and UNSEEN in codes:
            level_counts = matched.level_rows().tolist()
            unseen_counts = {
                level_to_text(level): n
                for level, code, n in zip(matched.levels, codes, level_counts)
                if code == UNSEEN and n
            }
            if unseen_counts:
                findings.new_levels[column.name].update(unseen_counts)
        return matched.map_levels(codes)
    if series.has_levels:
        floats = _parse_levels(series, column)
        if series.typed_numbers:
            is_typed = series.map_levels(level in series.typed_numbers for level in series.levels) == 1
            _check_magnitude(np.where(is_typed, floats, np.nan), column)
    else:
        _check_kind(series, column)
        floats = series.as_floats(column.name)
        if findings is not None and is_float32(series.values):
            floats = widen_rounding_down(series.values)
        if series.format is None:  # otherwise the file reader has checked the unit
            _check_magnitude(floats, column)
    return np.where(np.isin(floats, column.missing_numbers), np.nan, floats) if column.missing_numbers else floats


def match_levels(series: Series, column: Column, findings: WarningCollector | None = None) -> Series:
    """Map the levels of `series` to those of `column`. Unmatched levels are unchanged."""
    categorical, column_format = series.as_category(), column.format
    if findings is not None and column_format is not None:
        _check_lost_levels(series, categorical, column, findings)
    unseen_indices = [i for i, level in enumerate(categorical.levels) if column.encode_level(level) == UNSEEN]
    if not unseen_indices and not column.spellings:
        return categorical
    levels: list[Level | None] = [column.decode_value(column.encode_level(level)) for level in categorical.levels]
    texts = [level_to_text(categorical.levels[i]) for i in unseen_indices]
    is_exact = not unseen_indices or (column_format is not None and column_format.exact_spellings)
    nearest = [None] * len(texts) if is_exact else find_matching_levels(texts, column)
    level_counts = categorical.level_rows() if unseen_indices else None
    for i, text, level in zip(unseen_indices, texts, nearest):
        if column_format is not None and column_format.is_missing(text):
            continue
        levels[i] = categorical.levels[i] if level is None else level
        if isinstance(level, str) and findings is not None and level_counts is not None and level_counts[i]:
            findings.new_spellings[column.name][f"{text!r} as {level!r}"] += int(level_counts[i])
    return categorical.with_levels(levels)


def _check_lost_levels(series: Series, categorical: Series, column: Column, findings: WarningCollector) -> None:
    """Warn in `findings` if another file reader may have parsed a level of `column` as missing or as a number."""
    advice = "Read the file with hornbeam.read_table."
    if series.format is not None:  # it was read by Hornbeam
        return
    for level in _PANDAS_NA_VALUES:
        if column.encode_level(level) >= 0 and level not in categorical.levels and categorical.is_missing.any():
            text = f"Column {column.name!r} has missing values but not its level {level!r}, which may have become them."
            findings.remarks[f"{text} {advice}"] = None
    if series.kind == "number" and column.is_text:
        for level in map(str, column.levels):
            if (
                level[:1] == "0"
                and level[1:].isdecimal()
                and column.encode_level(int(level)) != column.encode_level(level)
            ):
                text = f"Column {column.name!r} holds numbers, which cannot tell the level {level!r} from {int(level)}."
                findings.remarks[f"{text} {advice}"] = None
                return


def _check_kind(series: Series, column: Column) -> None:
    if series.kind == column.kind and series.utc == column.utc:
        return
    if series.is_missing.all():
        return
    if {series.kind, column.kind} <= {"date", "datetime"}:
        if series.utc != column.utc:
            had, has = ("a time zone", "none") if column.utc else ("no time zone", "one")
            raise ValueError(f"column {column.name!r} had {had} in training, but now has {has}; make the two agree")
    else:
        raise ValueError(f"column {column.name!r} held {column.kind}s in training, but now holds {series.kind}s")


def _check_magnitude(floats: Array, column: Column) -> None:
    if (row := find_out_of_range(floats, column)) is not None:
        raise ParameterError(describe_out_of_range(floats[row], column, f"row {row}"))


def _parse_levels(series: Series, column: Column) -> Array:
    """Parse the levels of `series` as floats, for a `column` that held numbers or times in training."""
    import polars as pl

    from hornbeam.data.text.values import CellError, parse_values

    series = replace(series, declared=False).take(slice(None))
    texts = [level_to_text(int(level) if isinstance(level, bool) else level) for level in series.levels]
    typed = {text for text, level in zip(texts, series.levels) if not isinstance(level, str)} | series.typed_numbers
    try:
        return series.map_levels(parse_values(pl.Series(texts, dtype=pl.String), column, typed))
    except CellError as error:
        location = f"row {np.argmax(series.values == texts.index(error.text))}"
        problem = error.problem.partition(";")[0]  # the advice applies only to the CLI
        raise ValueError(
            f"column {column.name!r} held {column.kind}s in training, but now holds {error.text!r} in {location}, "
            f"which {problem}"
        ) from None
