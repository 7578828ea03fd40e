"""Splitting the rows for cross-validation and for a validation set.

A fold is a share of each row. The share is 0 or 1, except that a row which counts for several is spread
over the folds exactly as its copies would be.
"""

import math
import numbers
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils.arrays import Float64Array, Int64Array, Int64Array2D, ReadOnlyFloat64Array
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.jit import kernel

_MAX_PERMUTATIONS = 4096

_DEFAULT_FOLD_COUNT = 10
_LARGE_TABLE_FOLD_COUNT, _LARGE_TABLE_ROWS = 5, 10_000  # rows
MIN_ROWS_FOR_ONE_FOLD = 20_000
_MIN_HELD_OUT_EVENTS = 200
_TARGET_HELD_OUT_ROWS, _MAX_REPEATS = 3_000, 3  # small tables get new folds until this many have been held out
_FORWARD_FOLDS, _FORWARD_TEST_SHARE = 5, 0.5


class Fold(NamedTuple):
    trained: Array
    held_out: Array

    @property
    def has_both_sides(self) -> bool:
        return bool(self.trained.any() and self.held_out.any())


type LazyFold = Callable[[], Fold]  # built lazily, since each is as long as the table


class _FoldAssignment:
    """Rows, or groups, in order of target, assigned in blocks of k: one to each fold, at random."""

    def __init__(self, dataset: Dataset, groups: Array | None, k: int, seed: list[int]) -> None:
        self.groups, y, self.counts = groups, dataset.y, dataset.counts
        if groups is not None:
            self.groups = np.unique(groups, return_inverse=True)[1]
            y = np.bincount(self.groups, y * self.counts) / np.bincount(self.groups, self.counts)
            self.counts = np.ones(len(y))
            if len(y) < 2:
                raise ParameterError(t"`groups` must hold at least two groups, so that one can be held out")
        else:
            y = dataset.objective.get_sort_keys(y)
            if dataset.has_fractional_counts:  # such a row is one case, which must not be on both sides
                self.counts = np.ones(len(y))
        self.order = np.argsort(y, kind="stable")
        n_rows = float(np.cumsum(self.counts[self.order])[-1])
        self.k = max(2, min(k, int(n_rows)))
        n_permutations = int(min(n_rows / self.k + 1, _MAX_PERMUTATIONS))
        self.slots = np.random.default_rng(seed).permuted(np.tile(np.arange(self.k), (n_permutations, 1)), axis=1)

    def build_fold(self, fold_indices: Iterable[int]) -> Fold:
        held_out = np.empty(len(self.order))
        _fill_held_out_shares(
            self.order, as_read_only(self.counts), self.k, self.slots.take(list(fold_indices), axis=1), held_out
        )
        held_out = held_out if self.groups is None else held_out[self.groups]
        return Fold(1 - held_out, held_out)


@kernel
def _fill_held_out_shares(
    order: Int64Array, counts: ReadOnlyFloat64Array, k: int, slots: Int64Array2D, held_out: Float64Array
) -> None:
    """Write to `held_out` the fraction of each row in `slots`. Rows are consecutive intervals of length `counts`."""
    row_end = previous_assigned = 0.0
    for row in order:
        row_end += counts[row]
        block, assigned = np.floor(row_end / k), 0.0
        for slot in slots[int(block) % len(slots)]:
            assigned += block + min(max(row_end - block * k - slot, 0.0), 1.0)
        held_out[row] = np.rint(min(max((assigned - previous_assigned) / counts[row], 0.0), 1.0) * 1e12) / 1e12
        previous_assigned = assigned


def build_validation_fold(dataset: Dataset, groups: Array | None, fraction: float, seed: int) -> Fold:
    share = Fraction(fraction).limit_denominator(max(20, round(1 / fraction)))
    assignment = _FoldAssignment(dataset, groups, share.denominator, [seed])
    return assignment.build_fold(range(min(max(round(share * assignment.k), 1), assignment.k - 1)))


def build_random_folds(dataset: Dataset, groups: Array | None, k: int, seed: int, repeats: int = 1) -> list[LazyFold]:
    assignments = [_FoldAssignment(dataset, groups, k, [seed, repeat]) for repeat in range(repeats)]
    return [partial(assignment.build_fold, [index]) for assignment in assignments for index in range(assignment.k)]


def build_forward_folds(
    dataset: Dataset, time: Array, k: int | None, test_share: float = _FORWARD_TEST_SHARE
) -> list[LazyFold]:
    """Split the latest rows by `time` into up to `k` periods. Each is held out from a fit on all earlier rows.

    Rows of one time are never separated, so there are no folds if all have the same time.
    """
    k = k or _FORWARD_FOLDS
    order = np.argsort(time, kind="stable")
    cumulative_rows = np.cumsum(dataset.counts[order])
    shares_before = 1 - test_share * np.arange(k, 0, -1) / k
    starts = time[order[cumulative_rows.searchsorted(shares_before * cumulative_rows[-1] * (1 + 1e-12), side="right")]]
    later_times = time[time > time[order[0]]]
    if not len(later_times):
        return []
    edges = [*np.unique(np.maximum(starts, later_times.min())), np.inf]
    return [partial(_build_period_fold, time, start, stop) for start, stop in pairwise(edges)]


def _build_period_fold(time: Array, start: float, stop: float) -> Fold:
    return Fold((time < start).astype(np.float64), ((start <= time) & (time < stop)).astype(np.float64))


def _count_repeats(n_rows: float) -> int:
    return int(min(max(_TARGET_HELD_OUT_ROWS // n_rows, 1), _MAX_REPEATS))


def _count_rare_event_repeats(dataset: Dataset) -> int:
    """Return the repeat count for `dataset`. With a rare event, its effective size is twice the event count."""
    n_others = dataset.n_rows - dataset.class_rows.max()
    if dataset.n_rows >= _LARGE_TABLE_ROWS or n_others == 0:
        return _count_repeats(dataset.n_rows)
    return _count_repeats(min(2 * n_others, dataset.n_rows))


def count_needed_folds(dataset: Dataset) -> int | None:
    """Return how many of the default folds hold out enough rows outside the largest class, or None for all."""
    if dataset.n_rows < MIN_ROWS_FOR_ONE_FOLD:
        return None
    n_events = dataset.n_rows - dataset.class_rows.max() or dataset.n_rows
    return math.ceil(_MIN_HELD_OUT_EVENTS * _LARGE_TABLE_FOLD_COUNT / n_events)


def build_cross_validation_folds(
    dataset: Dataset, groups: Array | None, cv: int | None, seed: int, for_rare_events: bool
) -> list[LazyFold]:
    if cv is None:
        k = _LARGE_TABLE_FOLD_COUNT if dataset.n_rows >= _LARGE_TABLE_ROWS else _DEFAULT_FOLD_COUNT
        repeats = _count_rare_event_repeats(dataset) if for_rare_events else _count_repeats(dataset.n_rows)
        return build_random_folds(dataset, groups, k, seed, repeats)
    return build_random_folds(dataset, groups, int(cv), seed)


def build_custom_folds(cv: Any, y: Any, groups: Any, n_rows: int, dataset: Dataset) -> list[LazyFold] | None:
    """Convert `cv`, a splitter or pairs of indices in the user's table, to folds. Return None for a fold count."""
    if cv is None or isinstance(cv, numbers.Integral):
        return None
    row_indices = np.arange(n_rows)
    pairs = list(cv.split(row_indices[:, None], np.asarray(y), groups) if hasattr(cv, "split") else cv)
    try:
        splits = [(row_indices[np.asarray(train)], row_indices[np.asarray(test)]) for train, test in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise ParameterError(
            t"`cv` must hold (train, test) pairs of positions among {n_rows:,} rows: {error}"
        ) from None
    if not splits:
        raise ParameterError(t"`cv` holds no splits; if it is a generator, it can be used only once")
    return [partial(_build_fold_from_indices, train, test, dataset) for train, test in splits]


def restrict_fold(lazy_fold: LazyFold, rows: Array) -> Fold:
    trained, held_out = lazy_fold()
    return Fold(trained[rows], held_out[rows])


def _build_fold_from_indices(train: Array, test: Array, dataset: Dataset) -> Fold:
    kept = np.arange(len(dataset)) if dataset.kept is None else dataset.kept
    return Fold(*(np.bincount(rows, minlength=kept[-1] + 1)[kept].astype(np.float64) for rows in (train, test)))
