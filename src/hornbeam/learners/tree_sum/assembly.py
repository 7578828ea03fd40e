"""Turning the splits of a sum into an ensemble: the final values and the trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.learners.ensembles import TargetScale
from hornbeam.learners.tree_sum import joint_fit
from hornbeam.learners.tree_sum.growth import RIDGE
from hornbeam.learners.tree_sum.structure import Leaf, SumSplit, SumStructure
from hornbeam.model.ensemble import Member, TreeSum
from hornbeam.model.grafting import extract_split, join_trees
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.links import Link

_DISPERSION_ROUNDS = 3  # the penalty depends on the dispersion, and that on the fit


class PlannedSplit(NamedTuple):
    """A split of a sum, and the evidence for it."""

    split: Tree
    score_index: int
    parent: int | None  # the index of an earlier split
    side: int
    gain: float
    p_value: float


def measure_target_scale(dataset: Dataset, link: Link) -> TargetScale:
    mean = float(np.average(dataset.y, weights=dataset.weight))
    if link.name != "identity":
        return TargetScale(0.0, mean)
    return TargetScale(mean, float(np.sqrt(np.average((dataset.y - mean) ** 2, weights=dataset.weight))) or 1.0)


def list_planned_splits(ensemble: TreeSum) -> list[PlannedSplit]:
    """Return the splits of `ensemble`, without their evidence, which other rows do not share."""
    planned: list[PlannedSplit] = []
    for tree, score_index, _ in ensemble.members:
        indices: dict[int, int] = {}
        for node in np.flatnonzero(~tree.is_leaf).tolist():
            parent, indices[node] = tree.parents[node], len(planned)
            side = tree.children(parent).index(node) if node else 0
            split = extract_split(tree, node, tree)
            planned.append(PlannedSplit(split, score_index, indices.get(parent), side, tree.gain[node], np.nan))
    return planned


def _fit_final_coefficients(structure: SumStructure, intercepts: Array) -> Array:
    link, sums = structure.link, structure.sum_by_group(structure.weights)
    coefficients = np.append(intercepts, np.zeros(len(structure.splits)))
    scores, degrees = structure.design.compute_scores(coefficients), structure.dataset.n_rows - len(coefficients)
    for _ in range(_DISPERSION_ROUNDS if link.has_dispersion else 1):
        dispersion = joint_fit.estimate_dispersion(link, scores, sums, degrees)
        coefficients, scores, *_ = joint_fit.fit_coefficients(
            link, structure.design, sums, coefficients, RIDGE * dispersion, 1e-7 * dispersion
        )
    return coefficients


def _build_member(
    indices: list[int], splits: list[SumSplit], planned: Sequence[PlannedSplit], coefficients: Array, dataset: Dataset
) -> Member:
    """Join the `splits` at `indices`, of which the first is the root."""
    parts: dict[int, Tree] = {}
    for index in indices:
        split, _, parent, side, offsets = splits[index]
        nodes, tests = split.nodes.copy(), split.tests.copy()
        value = 0.0 if parent is None else parts[parent].nodes["value"][1 + side]
        nodes["value"] = value + coefficients[index] * np.array([0.0, *offsets])
        nodes["spread"], nodes["impurity"] = np.nan, 0.0
        tests["gain"], tests["penalty"] = planned[index].gain, planned[index].p_value  # so that it is reordered too
        parts[index] = replace(split, nodes=nodes, tests=tests)
    grafts = {
        (indices.index(splits[index].parent or 0), 1 + splits[index].side): (position, 0)
        for position, index in enumerate(indices)
        if position
    }
    tree = join_trees(list(parts.values()), grafts)
    p_values = np.where(tree.is_leaf, np.nan, tree.penalty)
    tree.tests["penalty"] = 0.0
    leaves = Predictor(tree).find_end_nodes(dataset.cells)
    for name, sizes in (("weight", dataset.sample_weights), ("count", dataset.counts)):
        tree.nodes[name] = tree.sum_upwards(np.bincount(leaves, sizes, len(tree)))
    tree.nodes["impurity"] = tree.sum_upwards(tree.gain) / np.maximum(tree.nodes["weight"], 1e-300)
    return Member(tree, splits[indices[0]].score_index, p_values)


def fit_values(ensemble: TreeSum, planned: Sequence[PlannedSplit], dataset: Dataset) -> TreeSum:
    """Return `ensemble` with the `planned` splits, and with values from `dataset`."""
    link, scale = ensemble.link, measure_target_scale(dataset, ensemble.link)
    structure = SumStructure(scale.apply(dataset), link, np.ones(len(dataset)), ensemble.directions)
    intercepts, children = structure.estimate_intercepts(), list[list[Leaf]]()
    tree_indices: list[list[int]] = []  # by split: the list of its tree's splits
    for index, (split, score_index, parent, side, *_) in enumerate(planned):
        leaf = structure.create_root(score_index) if parent is None else children[parent][side]
        children.append(structure.add_split(leaf, split))
        tree_indices.append([] if parent is None else tree_indices[parent])
        tree_indices[-1].append(index)
    base_scores, coefficients = np.split(_fit_final_coefficients(structure, intercepts), [structure.score_count])
    if link.name == "identity":
        base_scores, coefficients = scale.center + scale.unit * base_scores, scale.unit * coefficients
    elif link.name == "log":
        base_scores = base_scores + np.log(scale.unit)
    members = tuple(
        _build_member(indices, structure.splits, planned, coefficients, dataset)
        for index, indices in enumerate(tree_indices)
        if indices[0] == index and coefficients[indices].any()  # `monotonic` may hold a split at 0
    )
    ensemble = replace(ensemble, members=members, base_scores=base_scores)
    value_counts = {feature: _count_values(ensemble, feature, dataset) for _, feature in ensemble.tables}
    return replace(ensemble, value_counts=value_counts)


def _count_values(ensemble: TreeSum, feature: int, dataset: Dataset) -> Array:
    values = ensemble.list_table_values(feature)
    order = np.argsort(values)
    return np.bincount(order[values.searchsorted(dataset.cells[:, feature], sorter=order)], dataset.counts, len(values))
