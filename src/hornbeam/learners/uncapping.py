"""Restoring outlying targets in a tree whose splits were chosen with those targets capped."""

from dataclasses import replace

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.learners.configuration import should_cap_outliers
from hornbeam.learners.settings import AnySettings
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset


def cap_outliers(dataset: Dataset, settings: AnySettings) -> Dataset:
    """Return the rows from which splits are chosen: `dataset`, with any outliers capped if `settings` ask for that."""
    if not should_cap_outliers(settings):
        return dataset
    rows, nearest = dataset.objective.find_outliers(dataset)
    if not len(rows):
        return dataset
    y = dataset.y.copy()
    y[rows] = nearest
    return replace(dataset, y=y)


def restore_outliers(tree: Tree, outliers: Dataset, real_targets: Array) -> Tree:
    """Return `tree` with the means and spreads that follow from `real_targets`, in place of the capped `outliers.y`.

    The impurities and gains stay as the search saw them.
    """
    nodes = tree.nodes.copy()
    variances = nodes["spread"] ** 2
    leaves = Predictor(tree).find_end_nodes(outliers.cells)
    for leaf, weight, capped, real in zip(leaves.tolist(), outliers.weights, outliers.y, real_targets):
        path = tree.get_path_to(leaf)
        shares, deviations = weight / nodes["weight"][path], capped - nodes["value"][path]
        excess = real - capped
        variances[path] += shares * excess * (2 * deviations + (1 - shares) * excess)
        nodes["value"][path] += shares * excess
    nodes["spread"] = np.sqrt(np.maximum(variances, 0))
    return replace(tree, nodes=nodes)


def uncap_tree(tree: Tree, capped: Dataset, real: Dataset, shares: Array | None = None) -> Tree:
    """Restore the outliers in a `tree` that was grown on the given `shares`, or else on all, of the `capped` rows."""
    if capped is real:
        return tree
    outlier_shares = (capped.y != real.y) * (1.0 if shares is None else shares)
    return restore_outliers(tree, capped.take_fractions(outlier_shares), real.y[outlier_shares > 0])
