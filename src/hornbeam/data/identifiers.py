"""Detection of identifier columns. A split on one does not generalize to new rows."""

import re

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.data.series import Series

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|idx|row|rownames?|key|no|nr|num|number|ref|serial)\.?$"
    r"|^(index|reference|account|acct|ticket|invoice|unnamed: 0|#|编号|序号)$|(?-i:[a-z](ID|Id|No|Number))$",
    re.IGNORECASE,
)
# After another word, these also name quantities, such as average_ticket or price_index. Text is never a quantity.
_TEXT_IDENTIFIER_NAME = re.compile(r"[\W_](index|reference|account|acct|ticket|invoice)\.?$", re.IGNORECASE)
_MIN_ROWS = 8  # fewer values may all be distinct by chance
_MIN_UNIQUE_FRACTION = 0.9
_MIN_CONSECUTIVE_PAIRS = 20  # in measured data, this many consecutive pairs would imply about ten duplicates
_YEAR_RANGE = (1800, 2200)
_SAMPLE_SIZE = 2_000


def has_mostly_unique_levels(level_counts: Array, n_rows: float) -> bool:
    """Return whether nearly all of `n_rows` rows have a unique level, given the row count of each level."""
    return bool(np.count_nonzero(level_counts == 1) >= max(_MIN_ROWS, _MIN_UNIQUE_FRACTION * n_rows))


def get_identifier_reason(name: str, series: Series, y: Series) -> str | None:
    """Return why `series` is an identifier, as a clause that follows "a column which", or None if it is not one."""
    has_identifier_name = bool(_IDENTIFIER_NAME.search(name))
    is_present = ~series.is_missing
    # The missingness of a mostly missing column can be predictive, unless its name suggests an identifier.
    row_count = int(is_present.sum()) if has_identifier_name or 2 * is_present.sum() >= len(series) else len(series)
    if series.kind == "category" and 2 * len(series.levels) > row_count >= _MIN_ROWS:
        level_counts = np.bincount(series.values[is_present])
        if (
            has_identifier_name
            or _TEXT_IDENTIFIER_NAME.search(name)
            or has_mostly_unique_levels(level_counts, row_count)
        ):
            return "is an identifier: most rows have a value of their own"
    if series.kind != "number" or row_count < _MIN_ROWS or (series.values[:_SAMPLE_SIZE] % 1 > 0).any():
        return None
    if _is_row_counter(series.values, has_identifier_name or name == "column 1", y):
        return "only numbers the rows"
    if _is_integer_identifier(series.values[is_present], has_identifier_name, row_count):
        return "is an identifier: most rows have a number of their own"
    return None


def _is_row_counter(values: Array, has_identifier_name: bool, y: Series) -> bool:
    if not (values[1:] > values[:-1]).all() or (values % 1).any():
        return False
    if has_identifier_name:
        return True
    if values[-1] - values[0] != len(values) - 1:
        return False
    n_runs = 1 + np.count_nonzero(y.values[1:] != y.values[:-1])
    is_sorted_by_target = len(np.unique(y.values)) == n_runs < len(values) / 2
    return bool(values[0] in (0, 1) or is_sorted_by_target)


def _is_integer_identifier(values: Array, has_identifier_name: bool, n_rows: int) -> bool:
    """Return whether `values` look like assigned integers, which are unique. Dense measured values have duplicates."""
    if len(values) < _MIN_ROWS or (not has_identifier_name and _has_duplicates(values[:_SAMPLE_SIZE])):
        return False
    sorted_values = np.sort(values)
    if not np.isfinite(sorted_values[[0, -1]]).all() or (sorted_values % 1).any():
        return False
    differences = np.diff(sorted_values)
    if has_identifier_name:
        return bool(1 + np.count_nonzero(differences) >= _MIN_UNIQUE_FRACTION * n_rows)
    are_years = _YEAR_RANGE[0] <= sorted_values[0] and sorted_values[-1] <= _YEAR_RANGE[1]
    return bool(differences.all() and np.count_nonzero(differences == 1) >= _MIN_CONSECUTIVE_PAIRS and not are_years)


def _has_duplicates(values: Array) -> bool:
    return len(np.unique(values)) < len(values)
