"""Design effects (Kish, 1965): how far unequal weights and related rows raise the variance of a split's statistic."""

import numpy as np

from hornbeam.data.feature_matrix import SparseFeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.objectives.dataset import Dataset


def _compute_intraclass_correlation(values: Array, clusters: Array) -> float:
    """Return the share of the variance of `values` that lies between `clusters`, beyond what chance puts there."""
    is_known = np.isfinite(values)
    if not is_known.any() or values[is_known].min() == values[is_known].max():
        return 1.0
    values, clusters = values[is_known] / np.abs(values[is_known]).max(), clusters[is_known]
    sizes, deviations = np.bincount(clusters), values - values.mean()
    between_share = (np.bincount(clusters, deviations) ** 2 / np.maximum(sizes, 1)).sum() / (deviations**2).sum()
    chance_share = (np.count_nonzero(sizes) - 1) / (len(values) - 1)
    return float(np.clip((between_share - chance_share) / (1 - chance_share), 0, 1)) if chance_share < 1 else 1.0


def compute_design_effects(dataset: Dataset, clusters: Array | None) -> tuple[float, ...]:
    """Return a factor of 1 or more for each column of `dataset`. Rows with one label in `clusters` are related.

    Clusters matter to a column only as far as both it and the target differ between them (Moulton, 1986).
    """
    effects = np.full(len(dataset.schema.columns), dataset.objective.compute_tie_effect(dataset.y))
    if dataset.weight is None and clusters is None:
        return tuple(effects.tolist())
    values, weights = dataset.objective.get_tested_values(dataset)
    residuals = values - np.average(values, weights=weights)
    if not residuals.any():
        return tuple(effects.tolist())
    residuals /= np.abs(residuals).max()
    independent_variance = (weights**2 / dataset.counts * residuals**2).sum()
    effects *= max(independent_variance / (weights * residuals**2).sum(), 1.0)
    if clusters is not None:
        clusters = np.unique(clusters, return_inverse=True)[1]
        excess = max((np.bincount(clusters, weights * residuals) ** 2).sum() / independent_variance - 1, 0.0)
        if isinstance(dataset.cells, SparseFeatureMatrix):  # a pass over each column would make it dense
            effects *= 1 + excess
        elif excess:
            effects *= [1 + excess * _compute_intraclass_correlation(column, clusters) for column in dataset.cells.T]
    return tuple(effects.tolist())
