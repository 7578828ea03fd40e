"""A column-wise view of any supported input table."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.data.series import Series, to_series
from hornbeam.utils import limits


@dataclass(frozen=True)
class Frame:
    """A table whose columns are converted lazily."""

    names: list[str]
    named: bool
    n_rows: int
    source: Callable[[int], Any]
    numbers: Any = None  # the whole table, when it is one numeric array or sparse matrix
    labels: Sequence[str] = ()  # as given, even if they are only 0, 1, 2 and so on

    def __getitem__(self, column_index: int) -> Series:
        return to_series(self.source(column_index), self.names[column_index])


def to_frame(X: Any) -> Frame:
    """Wrap `X`: a pandas or Polars frame, an Arrow table, an array, a list of rows or a dict of columns."""
    frame = X if isinstance(X, Frame) else _wrap_table(X)
    limits.check_count(frame.n_rows, limits.MAX_ROWS, "rows")
    if frame.named and len(set(frame.names)) < len(frame.names):
        _check_unique_names(frame.names)
    return frame


def _check_unique_names(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each its own name")


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def _wrap_table(X: Any) -> Frame:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_sparse(X):
        return _from_sparse(X)
    if isinstance(X, Mapping):
        return _from_columns(X)
    if isinstance(X, list | tuple):
        return _from_rows(X)
    if (frame := _from_data_frame(X)) is not None:
        return frame
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X))
    raise ValueError(f"X must be a frame, an array or a list of rows, not {type(X).__name__}")


def _from_data_frame(X: Any) -> Frame | None:
    import narwhals

    if narwhals.dependencies.is_pandas_series(X):
        raise ValueError("X must be a frame, not a Series. Reshape your data: X.iloc[[0]] is a row, X[['a']] a column")
    if narwhals.dependencies.is_pandas_dataframe(X):  # its labels may repeat, or be other than text
        columns = list(X.items())
        return _build_frame([label for label, _ in columns], len(X), lambda column_index: columns[column_index][1])
    if narwhals.dependencies.is_pyarrow_table(X):
        _check_unique_names(X.column_names or [""])
    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    if not (frame.implementation.is_polars() or frame.implementation.is_pyarrow()):
        frame = narwhals.from_native(frame.to_polars())
    names = frame.columns
    return _build_frame(names, len(frame), lambda column_index: frame.get_column(names[column_index]).to_native())


def get_numeric_matrix(frame: Frame) -> FeatureMatrix | None:
    """Return `frame` as a float64 matrix, or None if it needs encoding. Contiguous float64 data is not copied."""
    numbers = frame.numbers
    if is_sparse(numbers):
        return SparseFeatureMatrix(numbers)
    if numbers is None or numbers.size == 0:
        return None
    if numbers.dtype.kind in "iu" and max(-int(numbers.min()), int(numbers.max())) >= 2**53:
        return None
    cells: Array = numbers.astype(np.float64, copy=False)
    return cells if cells.flags.forc and cells.flags.aligned else cells.copy()


def _build_frame(labels: Sequence[Any], n_rows: int, source: Callable[[int], Any]) -> Frame:
    limits.check_count(len(labels), limits.MAX_COLUMNS, "columns")
    named = list(labels) != list(range(len(labels)))
    names = [str(label) if named else f"x{label}" for label in labels]
    return Frame(names, named, n_rows, source, labels=() if isinstance(labels, range) else list(map(str, labels)))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, but its shape is {shape}. Reshape your data: "
            "X.reshape(-1, 1) is one column and X.reshape(1, -1) is one row"
        )
    limits.check_count(shape[0], limits.MAX_ROWS, "rows")
    limits.check_count(shape[1], limits.MAX_COLUMNS, "columns")


def _from_array(X: Array) -> Frame:
    if X.dtype.names:
        return _from_columns({name: X[name] for name in X.dtype.names})
    _check_shape(X.shape)
    masked = np.ma.is_masked(X)
    array = X if masked else np.asarray(X)
    numbers = array if array.dtype.kind in "fiu" and not masked else None
    return Frame([f"x{i}" for i in range(X.shape[1])], False, len(X), lambda i: array[:, i], numbers)


def _from_sparse(X: Any) -> Frame:
    _check_shape(X.shape)
    if X.dtype.kind not in "fiub":
        raise ValueError(f"Complex data not supported: a sparse matrix must hold real numbers, not {X.dtype}")
    columns = functools.cache(X.tocsc)
    names = [f"x{i}" for i in range(X.shape[1])]
    return Frame(names, False, X.shape[0], lambda i: columns()[:, [i]].toarray()[:, 0], X)


def _from_columns(columns: Mapping[Any, Any]) -> Frame:
    for name, column in columns.items():
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise ValueError(f"column {name!r} must be a list of values; write one row as [{{...}}]")
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns of X have different lengths: {sorted(lengths)}")
    return _build_frame(list(columns), max(lengths, default=0), list(columns.values()).__getitem__)


def _from_rows(rows: Sequence[Any]) -> Frame:
    if not rows:
        raise ValueError("the table has no rows")
    if all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    for row_index, row in enumerate(rows):
        if isinstance(row, str) or not hasattr(row, "__len__"):
            _check_shape((len(rows),))
        if len(row) != len(rows[0]):
            raise ValueError(f"row {row_index} of X has {len(row)} values, but the first has {len(rows[0])}")
    return _build_frame(range(len(rows[0])), len(rows), list(zip(*rows)).__getitem__)
