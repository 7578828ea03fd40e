"""Statistics of the rows at each node. Every view formats this one table.

Rates, lifts and shares follow the sample weights, which say what the population is. Class weights and costs only affect
the fit, so they change nothing here.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import CLASS_TOTAL
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.objectives.base import Objective
from hornbeam.objectives.dataset import Dataset


class NodeAggregator:
    """Sums the rows of a dataset by node. A row with a missing value may be divided among several leaves."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._tree = model.tree
        self._assignments = list(model.predictor.iter_leaf_assignments(dataset.cells))
        self.dataset, self.y = dataset, dataset.y
        self.counts = dataset.counts * (dataset.weights > 0)
        self.weights = dataset.sample_weights * (self.counts.sum() / dataset.population_weights.sum())

    def sum_by_node(self, row_values: Array) -> Array:
        sums = np.zeros(len(self._tree))
        for rows, leaves, shares in self._assignments:
            sums += np.bincount(leaves, shares * row_values[rows], len(sums))
        return self._tree.sum_upwards(sums)

    def fill_class_totals(self, tree: Tree, labels: Array, label_count: int, row_weights: Array) -> Tree:
        """Return `tree` with the weight and the count of each of `labels` at each node. Negative ones are left out."""
        rows, leaves, shares = map(np.concatenate, zip(*self._assignments))
        parents, shares = self._tree.nodes["parent"].astype(np.intp), shares * (labels[rows] >= 0)
        level = _sum_by_key(
            leaves * label_count + np.maximum(labels[rows], 0), shares * row_weights[rows], shares * self.counts[rows]
        )
        levels = [level]
        while len(level[0]):
            keys, weights, counts = (array[level[0] >= label_count] for array in level)  # the root has no parent
            levels.append(
                level := _sum_by_key(parents[keys // label_count] * label_count + keys % label_count, weights, counts)
            )
        keys, weights, counts = _sum_by_key(*map(np.concatenate, zip(*levels)))
        records = np.zeros(len(keys), CLASS_TOTAL)
        records["label"], records["weight"], records["count"] = keys % label_count, weights, counts
        nodes = tree.nodes.copy()
        nodes["n_totals"] = np.bincount(keys // label_count, minlength=len(tree))
        nodes["first_total"] = np.cumsum(nodes["n_totals"]) - nodes["n_totals"]
        return replace(tree, nodes=nodes, class_totals=records)


def _sum_by_key(keys: Array, weights: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the distinct `keys` of positive weight in ascending order, with their sums."""
    distinct = np.arange(keys.max(initial=0) + 1) if keys.max(initial=0) < len(keys) else None  # saves a sort
    if distinct is None:
        distinct, keys = np.unique(keys, return_inverse=True)
    weights, counts = (np.bincount(keys, values, len(distinct)) for values in (weights, counts))
    return distinct[weights > 0], weights[weights > 0], counts[weights > 0]


@dataclass(frozen=True)
class NodeStatistics:
    """Each array is by node. A statistic is NaN where there are no rows, or where the model file lacks it."""

    model: Model
    objective: Objective
    tree: Tree  # the model's structure, with the sums of these rows
    labels: Array  # the class whose rate is observed; 0 for a number
    effective_rows: Array  # Kish's: how many rows of equal weight would be as precise
    lower_limit: float  # of a numeric target
    has_sample_weights: bool
    is_training: bool  # the sums are those that the model holds

    @property
    def rows(self) -> Array:
        """The real rows."""
        return self.tree.nodes["count"]

    @property
    def weight(self) -> Array:
        """The sample weights, at a mean of 1 per row, times any exposure."""
        return self.tree.nodes["weight"]

    @property
    def spread(self) -> Array:
        return self.tree.nodes["spread"]

    @cached_property
    def label_rows(self) -> Array:
        """The real rows of the class in `labels`."""
        return self.tree.compute_class_total(self.labels, "count")

    @cached_property
    def _observations(self) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.objective.compute_observed(self)

    @property
    def observed(self) -> Array:
        """The rate of the class in `labels`, the mean or median, or the total per unit of exposure."""
        return self._observations[0]

    @cached_property
    def target_sum(self) -> Array:
        """The weight of the class in `labels`, or the weighted total of a numeric target."""
        return np.nan_to_num(self.observed) * self.weight

    @cached_property
    def predicted(self) -> Array:
        """The model's probability of the class in `labels`, or its number."""
        return self.model.values[np.arange(len(self.tree)), self.labels]

    @cached_property
    def lift(self) -> Array:
        observed, overall = self._observations
        return observed / np.where(overall != 0, overall, np.nan)

    @cached_property
    def share(self) -> Array:
        """The share of the population: of the weight if there are sample weights, and otherwise of the rows."""
        sizes = self.weight if self.has_sample_weights else self.rows
        shares: Array = sizes / sizes[0]
        return shares

    @cached_property
    def interval(self) -> tuple[Array, Array]:
        """The bounds of a 95% confidence interval for `observed`."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.objective.compute_confidence_interval(self)

    def compute_class_shares(self, node: int) -> Array:
        totals = self.tree.get_class_totals(node)
        shares: Array = np.bincount(totals["label"], totals["weight"], self.tree.n_classes) / self.weight[node]
        return shares


def _restore_sample_weights(model: Model) -> Tree:
    """Return the model's tree with its weights in the units of `NodeStatistics.weight`."""
    tree = model.tree
    nodes, totals = tree.nodes.copy(), tree.class_totals.copy()
    nodes["weight"] *= model.target.exposure_unit
    if model.class_weight is not None:
        totals["weight"] /= model.class_weight[totals["label"]]
        totals["weight"] *= nodes["count"][0] / totals["weight"][: nodes["n_totals"][0]].sum()
        nodes["weight"] = np.bincount(tree.node_of_total, totals["weight"], len(tree))
    return replace(tree, nodes=nodes, class_totals=totals)


def sum_rows_by_node(model: Model, aggregator: NodeAggregator, objective: Objective) -> Tree:
    """Return the tree of `model` with the counts, weights and target sums of the rows in `aggregator`."""
    nodes = model.tree.nodes.copy()
    nodes["count"], nodes["weight"] = map(aggregator.sum_by_node, (aggregator.counts, aggregator.weights))
    return objective.aggregate_targets(replace(model.tree, nodes=nodes), aggregator)


def compute_node_statistics(
    model: Model, dataset: Dataset | None = None, objective: Objective | None = None
) -> NodeStatistics:
    """Sum the rows of `dataset` by node or, if it is None, take the training rows' sums from `model`.

    `objective` decides whose rate is observed. By default it is the one by which the model is shown.
    """
    objective = objective or model.view_objective
    labels = objective.select_labels(model.labels)
    if dataset is None:
        tree = _restore_sample_weights(model)
        effective_rows = np.full(len(tree), np.nan) if model.has_sample_weights else tree.nodes["count"]
        return NodeStatistics(model, objective, tree, labels, effective_rows, -np.inf, model.has_sample_weights, True)
    aggregator = NodeAggregator(model, dataset)
    tree = sum_rows_by_node(model, aggregator, objective)
    squared_weight = aggregator.sum_by_node(
        aggregator.weights**2 / np.where(aggregator.counts > 0, aggregator.counts, 1)
    )
    effective_rows = tree.nodes["weight"] ** 2 / np.where(squared_weight > 0, squared_weight, 1)
    lower_limit = 0.0 if dataset.y.min() >= 0 else -np.inf
    return NodeStatistics(
        model, objective, tree, labels, effective_rows, lower_limit, dataset.has_sample_weights, False
    )
