"""The Kaplan-Meier curves of a survival tree's nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.model.base import BaseModel
from hornbeam.model.model import Model
from hornbeam.model.statistics import NodeAggregator
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.follow_up import SurvivalCurve
from hornbeam.objectives.survival import Survival


def _fill_curves(model: Model, tree: Tree, dataset: Dataset) -> Tree:
    return Survival(dataset.target).aggregate_curves(tree, NodeAggregator(replace(model, tree=tree), dataset))


def attach_curves(model: Model, dataset: Dataset) -> Model:
    """Return `model` with the curves of its training rows, `dataset`, if they have durations."""
    if dataset.duration is None:
        return model
    sequence = model.sequence and replace(model.sequence, tree=_fill_curves(model, model.sequence.tree, dataset))
    target = replace(model.target, follow_up=dataset.target.follow_up)
    return replace(model, tree=_fill_curves(model, model.tree, dataset), sequence=sequence, target=target)


def get_curve(model: Model, tree: Tree, node: int) -> SurvivalCurve:
    """Return the curve of `node` in `tree`, which has the structure of `model`. An empty node has its parent's."""
    assert model.target.follow_up is not None
    while node and not tree.nodes["n_totals"][node]:
        node = tree.parents[node]
    return SurvivalCurve.from_totals(model.target.follow_up, tree.get_class_totals(node))


def predict_survival(model: BaseModel, cells: FeatureMatrix, times: Any, n_jobs: int | None = None) -> Array:
    """Return the probability of no event, by row of `cells` and entry of `times`."""
    if not isinstance(model, Model) or model.target.follow_up is None:
        raise ValueError("survival probabilities need a survival tree, which is fitted with a duration")
    time_array = np.atleast_1d(np.asarray(times, np.float64))
    if time_array.ndim != 1 or not (time_array >= 0).all():
        raise ValueError(f"the times must be a list of numbers from 0, not {times!r}")
    leaves, leaf_indices = np.unique(model.apply(cells, n_jobs), return_inverse=True)
    curves = [get_curve(model, model.tree, leaf).get_survival(time_array) for leaf in leaves.tolist()]
    return np.reshape(curves, (len(leaves), len(time_array)))[leaf_indices]
