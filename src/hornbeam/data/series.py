"""Conversion of one pandas, Polars, NumPy or list column to numbers or level codes."""

import datetime as dt
import decimal
import numbers
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import Any

import numpy as np

from hornbeam.data.schema import DAY, EPOCH, SECOND, Array, Column, ColumnFormat, Kind, Level, level_to_text

_EXACT_INTEGER_LIMIT = 2**53


@dataclass(frozen=True)
class Series:
    """A column of numbers (NaN if missing) or, if `kind` has levels, of indices into `levels` (-1 if missing)."""

    values: Array
    kind: Kind = "number"
    levels: tuple[Level, ...] = ()
    declared: bool = False  # whether the user declared the levels and their order
    utc: bool = False
    typed_numbers: frozenset[str] = frozenset()  # levels that were numbers, in a column that also holds text
    mixed: bool = False
    spellings: Mapping[str, Level | None] = field(default_factory=dict)
    format: ColumnFormat | None = None  # if it was read from a file

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "ordered")

    @property
    def is_missing(self) -> Array:
        mask: Array = self.values < 0 if self.has_levels else np.isnan(self.values)
        return mask

    def take(self, rows: Array | slice) -> Series:
        """Select `rows`, and drop unused levels unless the user declared them."""
        values = self.values[rows]
        if not self.has_levels or self.declared:
            return replace(self, values=values)
        is_used = np.bincount(values[values >= 0], minlength=len(self.levels)) > 0
        levels = tuple(compress(self.levels, is_used))
        dropped_levels = set(self.levels).difference(levels)
        spellings = {text: level for text, level in self.spellings.items() if level not in dropped_levels}
        return replace(self, values=np.append(np.cumsum(is_used) - 1, -1)[values], levels=levels, spellings=spellings)

    def level_rows(self) -> Array:
        return np.bincount(self.values.astype(np.intp) + 1, minlength=len(self.levels) + 1)[1:]

    def with_levels(self, levels: Sequence[Level | None]) -> Series:
        """Replace each level with its entry in `levels`, where None means missing. Equal entries are merged."""
        new_levels = dict.fromkeys(level for level in levels if level is not None)
        if tuple(new_levels) == self.levels:
            return replace(self, levels=tuple(new_levels))
        level_indices = {level: index for index, level in enumerate(new_levels)}
        codes = np.array([*(level_indices.get(level, -1) for level in levels), -1], np.int32)  # type: ignore[arg-type]
        return replace(self, values=codes[self.values], levels=tuple(new_levels))

    def map_levels(self, level_values: Iterable[float]) -> Array:
        """Return one float per row, given one per level in `level_values`."""
        return np.array([*level_values, np.nan], dtype=np.float64).take(self.values)

    def as_category(self) -> Series:
        """Convert to a categorical series with one level per distinct value."""
        if self.has_levels:
            return self
        is_present = ~self.is_missing
        distinct, level_indices = np.unique(self.values[is_present], return_inverse=True)
        codes = np.full(len(self), -1)
        codes[is_present] = level_indices
        if self.kind == "number":
            levels = tuple(map(_normalize_scalar, distinct.tolist()))
            return Series(codes, "category", levels, spellings=self.spellings, format=self.format)
        column = Column("", "datetime" if self.kind == "date" else self.kind)
        formats_by_level = [_list_time_formats(column.decode_value(cell), self.utc) for cell in distinct.tolist()]
        spellings = {text: level for level, *others in formats_by_level for text in others if text != level}
        return Series(
            codes, "category", tuple(texts[0] for texts in formats_by_level), spellings={**self.spellings, **spellings}
        )

    def as_floats(self, name: str) -> Array:
        """Return the values as float64. Raise `ValueError` if distinct integers in column `name` would collide."""
        floats = self.values.astype(np.float64, copy=False)
        if self.values.dtype.kind in "iu" and len(self) and np.abs(floats).max() >= _EXACT_INTEGER_LIMIT:
            _check_no_collisions(len(np.unique(self.values)), len(np.unique(floats)), name)
        return floats


def _list_time_formats(time: Any, utc: bool) -> list[str]:
    """Return the canonical level of `time`, which depends on no other row, followed by its database formats."""
    if not isinstance(time, dt.datetime):
        return [str(time)]
    texts = [str(time), time.isoformat()]
    if utc:
        texts += [text + zone for text in texts for zone in ("+00", "+00:00")]
    return [str(time.date()), *texts] if time.time() == dt.time() else texts


def _check_no_collisions(distinct_before: int, distinct_after: int, name: str) -> None:
    if distinct_after < distinct_before:
        raise ValueError(
            f"column {name!r} has different values too close together to tell apart (integers beyond "
            "2**53, or times under a microsecond apart); subtract an offset, round them or make them text"
        )


def _normalize_scalar(number: Any) -> Level:
    value = number.item() if isinstance(number, np.generic) else number
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_series(column: Any, name: str) -> Series:
    """Convert `column`, any one-dimensional collection, to a `Series`. `name` is used in error messages."""
    if isinstance(column, Series):
        return column
    if isinstance(column, np.ndarray):
        return _from_numpy(column, name)
    from narwhals import dependencies as libraries

    pandas, pyarrow = libraries.get_pandas(), libraries.get_pyarrow()
    if libraries.is_pandas_series(column):
        return _from_pandas(column, name)
    if pandas is not None and isinstance(column, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _from_pandas(pandas.Series(column, copy=False), name)
    if libraries.is_polars_series(column):
        return convert_polars_series(column, name)
    if pyarrow is not None and isinstance(column, pyarrow.Array | pyarrow.ChunkedArray):
        return _from_arrow(column, name)
    return _from_numpy(np.fromiter(column, object), name)


def _from_arrow(column: Any, name: str) -> Series:
    import polars as pl

    if getattr(column.type, "tz", None) is not None:  # Polars rejects a zone such as +05:30
        return _from_times(column.to_numpy(zero_copy_only=False), name, utc=True)
    if not getattr(column.type, "ordered", False):
        return convert_polars_series(pl.Series(column), name)
    merged = column.unify_dictionaries().combine_chunks() if hasattr(column, "chunks") else column
    codes = merged.indices.cast("int32").fill_null(-1).to_numpy()
    return Series(codes, "ordered", tuple(merged.dictionary.to_pylist()), declared=True)


def _from_numpy(values: Array, name: str) -> Series:
    if np.ma.is_masked(values):
        return _from_objects(values.tolist(), name)
    values = np.asarray(values)
    match values.dtype.kind:
        case "f" | "i" | "u":
            return Series(values)
        case "b":
            return Series(values.astype(np.int8), "category", (False, True))
        case "M" | "m":
            return _from_times(values, name)
        case "c":
            raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers")
    return _from_objects(values.tolist(), name)


def _from_times(times: Array, name: str, utc: bool = False) -> Series:
    rounded = times.astype(f"{times.dtype.kind}8[us]")
    is_present = ~np.isnat(times)
    if not (rounded[is_present] == times[is_present]).all():
        _check_no_collisions(len(np.unique(times)), len(np.unique(rounded)), name)
    microseconds = rounded.view(np.int64)
    values = np.where(is_present, microseconds, np.nan)
    if times.dtype.kind == "m":
        return Series(values, "duration")
    is_date_only = not utc and not (microseconds[is_present] % DAY).any()
    return Series(values, "date" if is_date_only else "datetime", utc=utc)


def _from_pandas(column: Any, name: str) -> Series:
    dtype = column.dtype
    if dtype.name.startswith("Sparse"):
        return _from_pandas(column.sparse.to_dense(), name)
    if dtype.name == "category":
        levels = tuple(map(_convert_to_level, dtype.categories.to_numpy(object)))
        return Series(column.array.codes, "ordered" if dtype.ordered else "category", levels, True)
    if dtype.name.startswith("period"):
        return _from_times(column.dt.to_timestamp().to_numpy(), name)
    if getattr(dtype, "tz", None) is not None:
        return _from_times(column.dt.tz_convert(None).to_numpy(), name, utc=True)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(column.to_numpy(), name)
    if dtype.kind == "f":
        return Series(column.to_numpy(np.float32 if dtype.itemsize == 4 else np.float64, na_value=np.nan))
    try:
        codes, distinct = column.factorize()
    except TypeError, NotImplementedError:
        raise _make_unsupported_type_error(name, "lists or other nested values") from None
    return _from_distinct(codes, distinct.tolist(), name)


def convert_polars_series(column: Any, name: str) -> Series:
    import polars as pl

    dtype = column.dtype
    if dtype.is_nested():
        raise _make_unsupported_type_error(name, "lists or other nested values")
    if isinstance(dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Series(codes, "category", tuple(dtype.categories.to_list()), declared=True)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _from_times(column.to_numpy(), name, utc=getattr(dtype, "time_zone", None) is not None)
    if dtype == pl.Time:
        return Series((column.to_physical() // 1000).cast(pl.Float64).to_numpy(), "time")
    if dtype.is_float() or dtype.is_decimal():
        return Series((column if dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy())
    if dtype.is_integer() and dtype != pl.Int128:
        values = column.to_numpy()
        if column.null_count() and (np.abs(values) >= _EXACT_INTEGER_LIMIT).any():
            _check_no_collisions(column.n_unique(), len(np.unique(values)), name)
        return Series(values)
    if dtype in (pl.String, pl.Categorical):
        codes, distinct = factorize_text(column.cast(pl.String))
        return _from_distinct(codes, distinct.to_list(), name)
    return _from_objects(column.to_list(), name)


def factorize_text(column: Any) -> tuple[Array, Any]:
    """Return each row's code (-1 for null) and the distinct strings of the Polars `column`."""
    import polars as pl

    distinct = column.drop_nulls().unique(maintain_order=True)
    return column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), distinct


def _from_objects(cells: list[Any], name: str) -> Series:
    codes_by_value: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(codes_by_value.__getitem__, cells), np.int32, len(cells))
    except TypeError:
        raise _make_unsupported_type_error(name, "lists or other nested values") from None
    return _from_distinct(codes, list(codes_by_value), name)


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or bool(cell != cell)


def _from_distinct(codes: Array, distinct: list[Any], name: str) -> Series:
    """Infer a column's kind from its `distinct` values, so that Python processes each value only once."""
    types = set(map(type, distinct))
    if types == {str}:
        return Series(codes, "category", tuple(distinct))
    is_present = np.array([not _is_missing(cell) for cell in distinct], dtype=bool)
    present_values = [cell for cell, keep in zip(distinct, is_present) if keep]
    codes = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)[codes]
    type_groups = {_classify_type(kind, name) for kind in set(map(type, present_values))}
    if type_groups <= {"number"}:
        floats = np.array([*present_values, np.nan], dtype=np.float64)
        if (np.abs(floats) >= _EXACT_INTEGER_LIMIT).any():
            _check_no_collisions(len(present_values), len(set(floats[:-1].tolist())), name)
        return Series(floats[codes])
    if type_groups == {"duration"}:
        return _from_times(np.array([*present_values, None], dtype="m8[us]")[codes], name)
    if type_groups == {"time of day"}:
        seconds = [(time.hour * 60 + time.minute) * 60 + time.second for time in present_values]
        microseconds = [second * SECOND + time.microsecond for second, time in zip(seconds, present_values)]
        return Series(np.array([*microseconds, np.nan], np.float64)[codes], "time")
    if type_groups == {"timestamp"}:
        zone_flags = {getattr(cell, "tzinfo", None) is not None for cell in present_values}
        if len(zone_flags) > 1:
            raise ValueError(f"column {name!r} holds times with a zone and times without one; give them all a zone")
        utc = zone_flags.pop()
        timestamps = np.array([*map(_convert_to_naive_utc, present_values), None], dtype="M8[us]")
        return _from_times(timestamps[codes], name, utc)
    mixed = len(type_groups) > 1
    levels = [level_to_text(_convert_to_level(cell)) if mixed else _convert_to_level(cell) for cell in present_values]
    merged = {level: index for index, level in enumerate(dict.fromkeys(levels))}
    codes = np.array([*map(merged.__getitem__, levels), -1])[codes]
    numbers = frozenset(
        str(level) for level, cell in zip(levels, present_values) if _classify_type(type(cell), name) == "number"
    )
    return Series(codes, "category", tuple(merged), typed_numbers=numbers, mixed=mixed)


def _classify_type(kind: type, name: str) -> str:
    if issubclass(kind, bool | np.bool_):
        return "boolean"
    if issubclass(kind, dt.timedelta | np.timedelta64):
        return "duration"
    if issubclass(kind, dt.time):
        return "time of day"
    if issubclass(kind, numbers.Real | decimal.Decimal):
        return "number"
    if issubclass(kind, numbers.Complex):
        raise _make_unsupported_type_error(name, "complex numbers")
    return "timestamp" if issubclass(kind, dt.date | np.datetime64) else "text"


def _convert_to_naive_utc(timestamp: Any) -> Any:
    if getattr(timestamp, "tzinfo", None) is None:
        return timestamp
    return EPOCH + (timestamp - EPOCH.replace(tzinfo=dt.UTC))


def _convert_to_level(cell: Any) -> Level:
    if type(cell) is str:
        return cell
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return _normalize_scalar(cell) if type(cell) in (str, int, float, bool) else str(cell)


def _make_unsupported_type_error(name: str, description: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds {description}; a cell must be a number, a text, a time or a missing value"
    )


def warn_if_mixed(series: Series, name: str) -> None:
    if series.mixed:
        warnings.warn(f"column {name!r} mixes numbers and text, so it is read as categories", stacklevel=2)
