"""A column's profile at a node: the row count and rate of each bin, and the gain of each threshold."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Column
from hornbeam.engine.criteria import ABSOLUTE_ERROR
from hornbeam.engine.nodes import Targets
from hornbeam.engine.sample_sums import SampleSummarizer
from hornbeam.engine.thresholds import find_shortest_decimals
from hornbeam.learners.constraints import round_down
from hornbeam.learners.grower import Grower
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils.arrays import Float64Array, Int64Array
from hornbeam.utils.jit import kernel

_N_BINS = 24
_MAX_SCORED_BINS = 200
_SAMPLE_SIZE = 20_000  # the number of values from which the bin edges are computed


class Profile(NamedTuple):
    """A column's bins, in order of value or, for a category, of rate."""

    cuts: Array  # each bin's upper edge, or its level
    rows: Array
    rates: Array
    gains: Array  # of a cut after each bin but the last, per unit of the node's weight
    missing_rows: float


def _snap_to_round_numbers(edges: Array) -> Array:
    """Replace each of `edges` by the shortest decimal that is nearer to it than to its neighbours."""
    halves = np.diff(edges) / 2
    lows, highs = edges - np.append(halves[0], halves), edges + np.append(halves, halves[-1])
    snapped = np.empty(len(edges))
    find_shortest_decimals(lows, highs, snapped)
    return snapped


def _compute_bin_edges(values: Array, column: Column, step: float | None) -> Array:
    """Return the rounded upper edges of about equal-frequency bins of `values`. The last edge is the maximum."""
    sample = values[:: max(len(values) // _SAMPLE_SIZE, 1)]
    sample = sample[np.isfinite(sample)]
    edges = np.unique(sample)
    if len(edges) > _N_BINS:
        edges = np.unique(np.quantile(sample, np.arange(1, _N_BINS) / _N_BINS, method="lower"))
        if column.kind == "number" and len(edges) > 1:
            edges = _snap_to_round_numbers(edges)
    if step is not None:
        edges = round_down(edges, step)
    max_value = np.fmax.reduce(values, initial=-np.inf)
    return np.unique(np.append(edges[edges < max_value], max_value))


@kernel
def _find_bins(values: Float64Array, edges: Float64Array, bins: Int64Array) -> None:
    """Write each value's bin index to `bins`. With so few `edges`, a linear count beats a binary search."""
    for i in range(len(values)):
        n_below = 0
        for edge in edges:
            n_below += not values[i] <= edge
        bins[i] = n_below


def _aggregate_samples(bins: Array, targets: Targets, weights: Array, grower: Grower) -> tuple[Array, Targets]:
    """Merge `targets` into one sample per bin and class, or per bin mean. Skip this if the gains need medians."""
    n_classes = grower.params.n_classes
    if grower.params.criterion == ABSOLUTE_ERROR:
        return bins, Targets(targets.y, weights)
    totals = np.bincount(bins * n_classes + targets.y if n_classes else bins, weights)
    present = np.flatnonzero(totals)
    if n_classes:
        return present // n_classes, Targets(present % n_classes, totals[present])
    return present, Targets(np.bincount(bins, weights * targets.y)[present] / totals[present], totals[present])


def _compute_gains(bin_positions: Array, targets: Targets, n_bins: int, grower: Grower) -> Array:
    """Return each cut's gain. `bin_positions` is `n_bins` for missing values, which take the better branch."""
    summarizer = SampleSummarizer(grower.params, targets)

    def compute_impurity(is_selected: Array) -> float:
        leaf = summarizer.build_leaf(is_selected).nodes[0]
        return float(leaf.impurity * leaf.weight)

    is_missing = bin_positions == n_bins
    total_impurity = compute_impurity(np.ones(len(bin_positions), bool))
    gains = np.zeros(max(n_bins - 1, 0))
    for cut in range(n_bins - 1 if n_bins <= _MAX_SCORED_BINS else 0):
        for is_left in (bin_positions <= cut, (bin_positions <= cut) | is_missing)[: 1 + int(is_missing.any())]:
            gains[cut] = max(gains[cut], total_impurity - compute_impurity(is_left) - compute_impurity(~is_left))
    normalized_gains: Array = gains / np.asarray(targets.weights).sum()
    return normalized_gains


def compute_profile(grower: Grower, dataset: Dataset, shares: Array, feature: int, label: int | None) -> Profile:
    """Profile `feature` over the fraction `shares` of each row of `dataset`, whose targets `grower` may have capped.

    The rate is that of the class `label`, or else the mean.
    """
    column = dataset.schema.columns[feature]
    rows = slice(None) if shares.all() else np.flatnonzero(shares)
    values, shares, y = np.ascontiguousarray(dataset.cells[:, feature][rows]), shares[rows], dataset.y[rows]
    if column.kind == "category":
        cuts = np.arange(len(column.levels))
        bins = np.nan_to_num(values, nan=len(cuts)).astype(np.intp)
    else:
        cuts = _compute_bin_edges(values, column, grower.constraints.steps.get(feature))
        bins = np.empty(len(values), np.intp)
        _find_bins(values, cuts, bins)

    def sum_by_bin(row_values: Array) -> Array:
        return np.bincount(bins, row_values, len(cuts) + 1)

    weights = shares if dataset.weight is None else shares * dataset.sample_weights[rows]
    counts = sum_by_bin(shares if dataset.count is None else shares * dataset.count[rows])
    nonempty_bins = np.flatnonzero(counts[:-1])
    rates = (
        sum_by_bin(weights * (y if label is None else y == label))[nonempty_bins] / sum_by_bin(weights)[nonempty_bins]
    )
    if column.kind == "category":
        order = np.argsort(rates, kind="stable")
        nonempty_bins, rates = nonempty_bins[order], rates[order]

    search_targets = grower.targets
    weights = shares if search_targets.weights is None else shares * search_targets.weights[rows]
    bins, targets = _aggregate_samples(bins, Targets(search_targets.y[rows]), weights, grower)
    bin_positions = np.full(len(counts), len(nonempty_bins))
    bin_positions[nonempty_bins] = np.arange(len(nonempty_bins))
    gains = _compute_gains(bin_positions[bins], targets, len(nonempty_bins), grower)
    return Profile(cuts[nonempty_bins], counts[nonempty_bins], rates, gains, float(counts[-1]))
