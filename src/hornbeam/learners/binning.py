"""Limiting each numeric column to some round thresholds, so that every search reads a small histogram."""

import numpy as np

from hornbeam.data.schema import Array, Column
from hornbeam.engine.thresholds import find_shortest_decimals
from hornbeam.learners.constraints import round_down, round_up

_QUANTILES = np.unique([*np.arange(1, 32) / 32, 0.004, 0.008, 0.016, 0.984, 0.992, 0.996])  # risk often lies in a tail
_CAPPING_ROUNDS = 3


def compute_thresholds(
    values: Array, counts: Array | None, column: Column, step: float | None, quantiles: Array = _QUANTILES
) -> Array:
    """Return the ascending thresholds at which `values`, of which each stands for `counts` rows, may be cut."""
    is_known = ~np.isnan(values)
    totals: Array
    if counts is None:
        distinct, totals = np.unique(values[is_known], return_counts=True)
    else:
        distinct, indices = np.unique(values[is_known], return_inverse=True)
        totals = np.bincount(indices, counts[is_known])
    return _select_thresholds(distinct, totals, column, step, quantiles)


def compute_bin_edges(values: Array, column: Column, step: float | None, max_bins: int) -> Array:
    """Return the greatest value of each bin of `column`, given a sample of its `values`. A level is its own bin."""
    if column.has_levels:
        return np.arange(float(len(column.levels)))
    distinct, totals = np.unique(values[~np.isnan(values)], return_counts=True)
    for _ in range(_CAPPING_ROUNDS if len(distinct) > max_bins else 0):  # so that a frequent value takes one bin
        totals = np.minimum(totals, totals.sum() / max_bins)
    return np.append(_select_thresholds(distinct, totals, column, step, np.arange(1, max_bins) / max_bins), np.inf)


def _select_thresholds(distinct: Array, totals: Array, column: Column, step: float | None, quantiles: Array) -> Array:
    last_lows = np.arange(len(distinct) - 1)
    first_lows = last_highs = last_lows
    if len(last_lows) > len(quantiles):
        shares = np.cumsum(totals) / totals.sum()
        last_lows = np.unique(np.minimum(shares.searchsorted(quantiles - 1e-9), len(distinct) - 2))
        # A threshold may move a third of the way to its neighbours to become a rounder number.
        margins = np.diff(last_lows, prepend=-1, append=len(distinct) - 1) // 3
        margins = np.minimum(margins[:-1], margins[1:])
        first_lows, last_highs = last_lows - margins, last_lows + margins
    lows, highs = distinct[first_lows].astype(np.float64), distinct[last_highs + 1].astype(np.float64)
    thresholds = distinct[last_lows].astype(np.float64)
    if not column.is_time:
        find_shortest_decimals(lows, highs, thresholds)
    if step is not None:  # the multiples on both sides, of which one may still separate the neighbours
        thresholds = np.append(round_down(thresholds, step), round_up(thresholds, step))
    return np.unique(thresholds)


def bin_values(values: Array, thresholds: Array) -> Array:
    """Return the number of `thresholds` that each of `values` exceeds, or NaN where it is missing."""
    return np.where(np.isnan(values), np.nan, thresholds.searchsorted(values))
