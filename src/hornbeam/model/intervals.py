"""Prediction intervals, from the errors of held-out rows in units of their leaves' spreads (Lei et al., 2018)."""

import numbers
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import NODE
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import Float64Array
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.jit import kernel

QUANTILE_LEVELS = np.linspace(0, 1, 401)  # at which the errors' quantiles are kept
_MIN_STRATUM_ROWS, _MAX_STRATA = 200, 12
_MIN_RATE_SHARE = 0.01  # of the overall rate; a leaf with no events still has a chance of some
_PARENT_ROWS = 10.0  # a small leaf's own spread is unreliable, so its parent's counts for so many rows


@kernel
def _fill_scales(nodes: Annotated[Array, NODE], scales: Float64Array) -> None:
    scales[0] = max(nodes[0].spread, 1e-300)
    for node_index in range(1, len(nodes)):
        node = nodes[node_index]
        scales[node_index] = (node.count * node.spread + _PARENT_ROWS * scales[node.parent]) / (
            node.count + _PARENT_ROWS
        )
        scales[node_index] = max(scales[node_index], 1e-9 * scales[0])


def compute_node_scales(tree: Tree) -> Array:
    """Return the expected error magnitude at each node of `tree`, up to a common factor."""
    scales = np.empty(len(tree))
    _fill_scales(tree.nodes, scales)
    return scales


def compute_error_scales(
    tree: Tree, values: Array, leaves: Array, exposure: Array | None
) -> tuple[Array, Array | None]:
    """Return the scale of the error of each row in `leaves` and, given an `exposure`, the row's expected total.

    With an exposure, the scale is the Poisson standard deviation of the row's own rate. `values` are by node.
    """
    if exposure is None:
        return compute_node_scales(tree)[leaves], None
    rates = np.maximum(values[leaves], max(_MIN_RATE_SHARE * values[0], 1e-100))
    return np.sqrt(rates / np.maximum(exposure, 1e-100)), rates * exposure


class Calibration(NamedTuple):
    """The held-out errors, each divided by its scale, in one stratum or in several by expected total."""

    quantiles: Array  # by stratum
    zero_shares: Array | None  # of the held-out targets, by stratum; None if a target can be negative
    boundaries: Array | None  # between the strata; None if the scales are the leaves' spreads

    @classmethod
    def from_errors(
        cls, errors: Array, weights: Array, is_zero: Array | None, expected_totals: Array | None
    ) -> Calibration:
        """Compute the quantiles of `errors` for each range of any `expected_totals`, since skew depends on the mean."""
        strata, boundaries = np.zeros(len(errors), np.intp), None
        if expected_totals is not None:
            count = int(np.clip(len(errors) // _MIN_STRATUM_ROWS, 1, _MAX_STRATA))
            boundaries = np.unique(np.quantile(expected_totals, np.arange(1, count) / count, method="lower"))
            boundaries = boundaries[boundaries < expected_totals.max()]
            strata = boundaries.searchsorted(expected_totals)
        masks = [strata == stratum for stratum in range(strata.max() + 1)]
        quantiles = np.array([_compute_quantiles(errors[mask], weights[mask]) for mask in masks])
        zero_shares = None if is_zero is None else np.bincount(strata, weights * is_zero) / np.bincount(strata, weights)
        return cls(quantiles, zero_shares, boundaries)

    def compute_bounds(self, values: Array, scales: Array, strata: Array, coverage: float) -> Array:
        """Return a lower and an upper bound for each prediction in `values`."""
        if not isinstance(coverage, numbers.Real) or not 0 < float(coverage) < 1:
            raise ParameterError(t"`coverage` must be a share between 0 and 1, such as 0.9, not {coverage!r}")
        tail = (1 - coverage) / 2
        by_stratum = np.array([np.interp([tail, 1 - tail, coverage], QUANTILE_LEVELS, row) for row in self.quantiles])
        low, high, one_sided = by_stratum[strata].T
        bounds = np.column_stack([values + scales * low, values + scales * high])
        if self.zero_shares is None:
            return bounds
        # A lower bound just above zero would miss every zero. All the misses then go to the upper side.
        is_near_zero = (self.zero_shares[strata] > tail) & (bounds[:, 0] < scales)
        bounds[is_near_zero, 0] = 0.0
        # If nearly every target is zero, that bound can fall below the prediction itself, and is raised to it.
        bounds[is_near_zero, 1] = (values + scales * np.maximum(one_sided, 0.0))[is_near_zero]
        return np.maximum(bounds, 0.0)


def _compute_quantiles(errors: Array, weights: Array) -> Array:
    order = np.argsort(errors)
    cumulative = np.cumsum(weights[order])
    shares = cumulative / (cumulative[-1] + weights.mean())  # a new row may lie beyond them all
    return np.interp(QUANTILE_LEVELS, shares, errors[order])
