"""The first pass: each column's kind, and its levels or candidate thresholds."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.duplicates import find_duplicates
from hornbeam.data.frames import to_frame
from hornbeam.data.schema import Array, Column, ColumnFormat, Kind, Level, Target
from hornbeam.data.series import Series
from hornbeam.data.table import build_column, infer_table, resolve_categorical_indices
from hornbeam.data.targets import read_single_column, validate_weights
from hornbeam.engine.thresholds import find_shortest_decimals
from hornbeam.objectives.base import Objective
from hornbeam.objectives.outliers import find_extremes
from hornbeam.utils import limits

MAX_EXACT_VALUES = 1023  # a column with more is binned at quantiles
BIN_COUNT = 255
_SAMPLE_SIZE = 8192
_MAX_DUPLICATE_CHECK_ROWS = 200_000


class Part(NamedTuple):
    """One partition of a fit's inputs."""

    X: Any
    y: Any
    weight: Any = None
    groups: Any = None


@dataclass
class ColumnSketch:
    kind: Kind | None = None  # None until a value is seen
    utc: bool = False
    declared: tuple[Level, ...] | None = None  # the levels, if every partition declares the same
    level_rows: Counter[Any] = field(default_factory=Counter)
    spellings: dict[str, Level | None] = field(default_factory=dict)
    distinct: Array | None = field(default_factory=lambda: np.empty(0))  # None once there are too many
    sample: Array = field(default_factory=lambda: np.empty(0))  # evenly spaced order statistics
    n_known: int = 0
    format: ColumnFormat | None = None

    def to_column(self, name: str) -> Column:
        levels = self.declared if self.declared is not None else tuple(sorted(self.level_rows))
        spellings = {text: level for text, level in self.spellings.items() if level is None or level in self.level_rows}
        return build_column(name, self.kind or "number", levels, spellings, self.utc, self.format)

    def compute_edges(self, short_thresholds: bool) -> Array:
        """Return the maximum value of each bin. The last bin of a quantile-binned column is unbounded."""
        if self.distinct is not None:
            return self.distinct
        positions = np.arange(1, BIN_COUNT) * len(self.sample) // BIN_COUNT
        cuts = self.sample[positions]
        if short_thresholds and self.kind == "number":  # a cut may move by up to a quarter of a bin
            find_shortest_decimals(cuts, self.sample[positions + len(self.sample) // (4 * BIN_COUNT)], cuts)
        cuts = np.unique(cuts)
        return np.append(cuts[np.isfinite(cuts)], np.inf)


@dataclass
class TableSketch:
    names: list[str]
    named: bool
    columns: list[ColumnSketch]
    sizes: list[int]  # of the partitions, without their rows of no weight
    n_missing_targets: int
    class_rows: Counter[Any]
    class_weights: Counter[Any]  # for regression, under the one key None
    y_extremes: Array  # the few lowest and highest of a numeric target
    y_sum: float  # weighted
    has_groups: bool
    has_weights: bool
    weight_range: tuple[float, float]
    weight_norm: float  # Euclidean


def _sketch_column(series: Series, name: str, counts: Array | None) -> ColumnSketch:
    is_present, spellings = ~series.is_missing, dict(series.spellings)
    if series.has_levels:
        rows = np.bincount(
            series.values[is_present], None if counts is None else counts[is_present], len(series.levels)
        )
        level_counts = Counter({level: n for level, n in zip(series.levels, rows.tolist()) if n})
        _check_levels(level_counts, name)
        kind = series.kind if level_counts or series.declared else None
        return ColumnSketch(
            kind,
            declared=series.levels if series.declared else None,
            level_rows=level_counts,
            spellings=spellings,
            n_known=int(is_present.sum()),
            format=series.format,
        )
    values = series.as_floats(name)
    values = values if is_present.all() else values[is_present]
    sample = np.sort(
        values
        if len(values) <= _SAMPLE_SIZE
        else values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_SIZE)]
    )
    distinct = np.unique(values if len(np.unique(sample)) <= MAX_EXACT_VALUES else sample)
    exact_values = distinct if len(distinct) <= MAX_EXACT_VALUES else None
    return ColumnSketch(
        series.kind if len(values) else None,
        series.utc,
        None,
        Counter(),
        spellings,
        exact_values,
        sample,
        len(values),
        series.format,
    )


def _check_levels(levels: Counter[Any], name: str) -> None:
    limits.check_count(
        len(levels),
        limits.MAX_BINNED_LEVELS,
        f"levels on a cluster in column {name!r} (if it identifies rows, leave it out)",
    )


def _check_alignment(part: Part) -> None:
    """Raise ValueError if the pandas indexes in `part` differ, since rows are paired by position."""
    for name, column in zip(("y", "sample_weight", "groups"), part[1:]):
        if hasattr(part.X, "iloc") and hasattr(column, "iloc") and not column.index.equals(part.X.index):
            raise ValueError(f"{name} has another index than the table; take both from one Dask frame")


def sketch_part(part: Part, categorical: Any, objective: type[Objective], weights_count: bool) -> TableSketch:
    _check_alignment(part)
    frame = to_frame(part.X)
    y, weight = read_single_column(part.y, frame.n_rows, "y"), validate_weights(part.weight, frame.n_rows)
    rows: Any = slice(None) if weight is None else np.flatnonzero(weight)
    n_missing, y, weight = int(np.count_nonzero(y.is_missing)), y.take(rows), None if weight is None else weight[rows]
    categorical_features, counts, columns = (
        resolve_categorical_indices(categorical, frame.names),
        weight if weights_count else None,
        [],
    )
    for feature, name in enumerate(frame.names):
        series = frame[feature].take(rows)
        columns.append(
            _sketch_column(series.as_category() if feature in categorical_features else series, name, counts)
        )
    sketch = TableSketch(
        frame.names,
        frame.named,
        columns,
        [len(y)],
        n_missing,
        Counter(),
        Counter(),
        np.empty(0),
        0.0,
        part.groups is not None,
        weight is not None,
        (1.0, 1.0) if weight is None else (float(weight.min(initial=np.inf)), float(weight.max(initial=0))),
        math.sqrt(len(y)) if weight is None else float(np.hypot.reduce(weight)),
    )
    if n_missing or not len(y):
        return sketch
    classes, labels, values = objective.label_partition(y)
    if values is not None:
        sketch.y_extremes = find_extremes(values, counts)
        sketch.y_sum = float((values if weight is None else values * weight).sum())
    for counter, row_weights in ((sketch.class_rows, counts), (sketch.class_weights, weight)):
        counter.update({label: n for label, n in zip(classes, np.bincount(labels, row_weights).tolist()) if n})
    return sketch


def rows_repeat_by_chance(part: Part) -> bool:
    """Return whether rows of `part` repeat by chance. If not, equal rows are duplicates, to be held out together."""
    if not len(part.y):
        return True
    frame = to_frame(part.X)
    rows = np.arange(min(frame.n_rows, _MAX_DUPLICATE_CHECK_ROWS))
    table = infer_table(frame, rows=rows)
    y = read_single_column(part.y, frame.n_rows, "y").values[rows]
    return find_duplicates(table.cells, table.schema, y, None).by_chance


def _merge_columns(name: str, parts: list[ColumnSketch]) -> ColumnSketch:
    spellings = {text: level for part in parts for text, level in part.spellings.items()}
    column_format = parts[0].format
    parts = [part for part in parts if part.kind is not None]
    kinds = {part.kind for part in parts}
    kinds -= {"date"} if "datetime" in kinds else set()
    if len(kinds) > 1:
        raise ValueError(
            f"column {name!r} holds {' in some partitions and '.join(sorted(f'{kind}s' for kind in kinds))} in others"
        )
    if not parts:
        return ColumnSketch(spellings=spellings, format=column_format)
    merged = replace(
        parts[0], kind=kinds.pop(), spellings=spellings, level_rows=sum((part.level_rows for part in parts), Counter())
    )
    _check_levels(merged.level_rows, name)
    if any(part.declared != merged.declared for part in parts):
        if merged.kind == "ordered":
            raise ValueError(f"the ordered column {name!r} has other levels in some partitions; use .cat.as_known()")
        merged.declared = None
    exact_values = [part.distinct for part in parts if part.distinct is not None]
    distinct = np.unique(np.concatenate(exact_values)) if len(exact_values) == len(parts) else None
    merged.distinct = distinct if distinct is not None and len(distinct) <= MAX_EXACT_VALUES else None
    merged.n_known = sum(part.n_known for part in parts)
    if merged.n_known and merged.kind not in ("category", "ordered"):
        values = np.concatenate([part.sample for part in parts])
        sample_weights = np.concatenate([np.full(len(part.sample), part.n_known / len(part.sample)) for part in parts])
        order, size = np.argsort(values), min(_SAMPLE_SIZE, len(values))
        merged.sample = values[order][
            np.cumsum(sample_weights[order]).searchsorted((np.arange(size) + 0.5) * merged.n_known / size)
        ]
    return merged


def merge_sketches(*parts: TableSketch) -> TableSketch:
    first = parts[0]
    if any(part.names != first.names for part in parts):
        raise ValueError("the partitions do not all have the same columns")
    return replace(
        first,
        columns=[_merge_columns(name, [part.columns[i] for part in parts]) for i, name in enumerate(first.names)],
        sizes=[size for part in parts for size in part.sizes],
        n_missing_targets=sum(part.n_missing_targets for part in parts),
        class_rows=sum((part.class_rows for part in parts), Counter()),
        class_weights=sum((part.class_weights for part in parts), Counter()),
        y_extremes=find_extremes(np.concatenate([part.y_extremes for part in parts]), None),
        weight_range=(min(part.weight_range[0] for part in parts), max(part.weight_range[1] for part in parts)),
        weight_norm=math.hypot(*(part.weight_norm for part in parts)),
        y_sum=sum(part.y_sum for part in parts),
    )


def infer_sketch_target(sketch: TableSketch, name: str, objective: type[Objective]) -> Target:
    if sketch.n_missing_targets:
        raise ValueError(f"the target is missing (NaN) in {sketch.n_missing_targets:,} rows; leave those rows out")
    if not sum(sketch.sizes):
        raise ValueError("the table has no rows, or every weight is zero")
    return objective.infer_target_from_labels(name, sketch.class_rows)
