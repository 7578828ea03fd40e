"""Targets that lie far outside all the others, such as a typing error or a row of totals.

One such row can hold most of a table's squared error, and then no split seems to matter. It is too few rows
to make a leaf of, so default CART chooses its splits as if it had the nearest ordinary value.
"""

import numpy as np

from hornbeam.data.schema import Array, level_to_text

MAX_OUTLIERS = 2  # at each end; more could fill a leaf of their own
_MARGIN_IN_RANGES = 5.0
_MIN_ROWS = 20


def find_extremes(y: Array, counts: Array | None) -> Array:
    """Return the few lowest and highest of `y`, sorted. Partitions' results can be concatenated and reduced again."""
    tail_size = MAX_OUTLIERS + 1
    if counts is not None:
        y = np.repeat(y, np.clip(counts, 1, 2 * tail_size).astype(np.intp))
    if len(y) > 2 * tail_size:
        y = np.partition(y, [tail_size - 1, len(y) - tail_size])
        y = np.concatenate([y[:tail_size], y[-tail_size:]])
    return np.sort(y)


def compute_inlier_range(extremes: Array, n_rows: float) -> tuple[float, float]:
    """Return the minimum and the maximum of the `extremes` that are not outliers."""
    if n_rows >= _MIN_ROWS and len(extremes) > 2 * MAX_OUTLIERS:
        low, high = extremes[MAX_OUTLIERS], extremes[-1 - MAX_OUTLIERS]
        margin = _MARGIN_IN_RANGES * (high - low)
        if margin > 0:
            extremes = extremes[(low - margin <= extremes) & (extremes <= high + margin)]
    return float(extremes[0]), float(extremes[-1])


def find_outlier_rows(y: Array, counts: Array | None) -> tuple[Array, Array]:
    """Return the indices of the outliers in `y`, and the nearest inlier value for each."""
    low, high = compute_inlier_range(find_extremes(y, counts), len(y) if counts is None else float(counts.sum()))
    rows = np.flatnonzero((y < low) | (y > high))
    return rows, np.clip(y[rows], low, high)


def describe_outlier(value: float, nearest: float, is_capped: bool) -> str:
    text = (
        f"the target is {level_to_text(value)}, far outside the other rows, whose nearest is {level_to_text(nearest)}"
    )
    if not is_capped:
        return text
    return f"{text}. The splits are chosen as if it were {level_to_text(nearest)}, but the means count it in full"
