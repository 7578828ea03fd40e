"""A fitted model: a tree, with the metadata to encode a table and to decode predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel, create_thread_pool, get_any_model
from hornbeam.model.chaid_tests import compute_adjusted_log_p_value
from hornbeam.model.intervals import compute_error_scales
from hornbeam.model.p_values import compute_log_p_values
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.model.values import (
    compute_node_labels,
    compute_node_values,
    compute_predictions,
    split_class_blocks,
)
from hornbeam.objectives.base import Objective
from hornbeam.utils.errors import ParameterError


@dataclass(frozen=True, eq=False)
class PruningSequence:
    """The nested trees of cost-complexity pruning, smallest first, and the largest tree kept.

    Tree `j` keeps the splits whose complexity exceeds `alpha[j]`. Losses are per unit of weight.
    """

    alpha: Array
    leaves: Array
    training_loss: Array
    held_out_loss: Array  # NaN if no rows were held out
    standard_error: Array
    loss: str  # the name of the held-out loss
    tree: Tree
    complexity: Array  # for each node of `tree`, the alpha at which it becomes a leaf
    significance_bonus: float = 0.0  # the part of a significant split's complexity that is not its gain

    def table(self) -> dict[str, Array]:
        names = ("alpha", "leaves", "training_loss", "held_out_loss", "standard_error")
        return {name: getattr(self, name).copy() for name in names}


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(BaseModel):
    """A model of one tree."""

    tree: Tree
    shrinkage: float = 0.0
    alpha: float | None = None
    sequence: PruningSequence | None = None
    has_surrogates: bool = False  # they route missing values, where a node found any
    is_resized: bool = False  # by `prune`, since the fit
    clips_to_midpoints: bool = False  # in place of pooling leaves, under `monotonic` in a file of version 2

    @property
    def trees(self) -> tuple[Tree, ...]:
        return (self.tree,)

    @property
    def directions(self) -> tuple[int, ...]:
        return self.tree.directions

    @property
    def training_totals(self) -> Array:
        totals: Array = self.tree.totals[0]
        return totals

    @cached_property
    def view_objective(self) -> Objective:
        """The objective by which text, rules and pictures show this tree."""
        return self.objective.simplify(float(self.tree.nodes[0].count), self.threshold is not None)

    @property
    def probabilities(self) -> Array:
        """The columns of `values` that belong to classes. For a number there are none."""
        return self.values[:, : self.target.n_classes]

    @cached_property
    def values(self) -> Array:
        """A row per node: its class probabilities, or its number."""
        return compute_predictions(self.tree, self.shrinkage, self.clips_to_midpoints)

    @cached_property
    def p_values(self) -> Array:
        """The p-value of each node's split, adjusted for the search. It is NaN at a leaf, and where it is unknown."""
        if self.design is None:
            return np.full(len(self.tree), np.nan)
        if self.algorithm == "chaid":
            log_p_values = np.full(len(self.tree), np.nan)
            for node, feature in enumerate(self.tree.feature.tolist()):
                if feature >= 0:
                    log_p_values[node] = compute_adjusted_log_p_value(self.tree, node, self.schema.columns[feature])
        else:
            log_p_values = compute_log_p_values(self.tree, self.objective, self.schema, self.design)
        return as_read_only(np.exp(np.minimum(log_p_values, 0)))

    @cached_property
    def labels(self) -> Array:
        """The index of the class that each node predicts."""
        if self.threshold is not None or any(self.tree.directions):
            return self.select_classes(self.values)
        return compute_node_labels(self.tree, [self.shrinkage], self.costs)[:, 0]

    def _iter_value_blocks(self) -> Iterator[tuple[range, Array]]:
        blocks = split_class_blocks(self.tree)
        for classes in blocks:
            yield (
                classes,
                self.values if len(blocks) == 1 else compute_node_values(self.tree, [self.shrinkage], classes)[:, 0],
            )

    def get_node_values(self, nodes: Array) -> Array:
        """Return `values[nodes]` without building all of `values`, which is large with thousands of classes."""
        if len(split_class_blocks(self.tree)) == 1:
            return self.values.take(nodes, axis=0)
        node_rows = np.empty((len(nodes), self.tree.n_classes))
        for classes, values in self._iter_value_blocks():
            node_rows[:, classes.start : classes.stop] = values[nodes]
        return node_rows

    @cached_property
    def confidences(self) -> Array:
        """Each node's probability of the class that it predicts."""
        probabilities = np.empty(len(self.tree))
        for classes, values in self._iter_value_blocks():
            nodes = np.flatnonzero((classes.start <= self.labels) & (self.labels < classes.stop))
            probabilities[nodes] = values[nodes, self.labels[nodes] - classes.start]
        return probabilities

    @cached_property
    def outcomes(self) -> Array:
        """The prediction of each node, as a class label or a number."""
        return self.objective.compute_outcomes(self)

    @cached_property
    def read_only_tree(self) -> Tree:
        return self.tree.to_read_only()

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.tree, self._was_complete)

    def validate_node(self, node: Any) -> int:
        if not isinstance(node, int | np.integer) or not 0 <= node < len(self.tree):
            raise ValueError(f"there is no node {node!r}: the tree's nodes are 0 to {len(self.tree) - 1}")
        return int(node)

    def _compute_fractional_values(self, cells: FeatureMatrix, ends: Array) -> list[tuple[Array, Array]]:
        batches = []
        for rows, leaves, shares in self.predictor.iter_fractional_assignments(cells, ends):
            starts = np.flatnonzero(np.diff(rows, prepend=-1))
            batches.append((rows[starts], np.add.reduceat(self.get_node_values(leaves) * shares[:, None], starts)))
        return batches

    def predict_values(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        ends = self.predictor.find_end_nodes(cells, create_thread_pool(len(cells), n_jobs), on_missing)
        values = self.get_node_values(ends)
        for rows, fractional in self._compute_fractional_values(cells, ends):
            values[rows] = fractional
        return values

    def predict(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        ends = self.predictor.find_end_nodes(cells, create_thread_pool(len(cells), n_jobs), on_missing)
        outcomes = self.outcomes.take(ends)
        for rows, fractional in self._compute_fractional_values(cells, ends):
            outcomes[rows] = self.target.classes[self.select_classes(fractional)]  # only ID3 and C4.5 divide rows
        return outcomes

    def predict_interval(
        self, cells: FeatureMatrix, coverage: float, exposure: Array | None = None, n_jobs: int | None = None
    ) -> Array:
        """Return each row's bounds at `coverage`. For a rate, they assume `exposure`, or else the mean exposure."""
        if not self.objective.has_intervals:
            raise ValueError("intervals are for numbers, and this model predicts a class")
        if self.calibration is None:
            raise ValueError(
                "this model has no intervals, because no rows were held out from its present tree. "
                "Fit it in memory with the default pruning, or edit it with validation rows"
            )
        leaves = self.apply(cells, n_jobs)
        values, boundaries = self.values[:, 0], self.calibration.boundaries
        if boundaries is None:
            exposure = None
        elif exposure is None:
            exposure = np.full(len(leaves), self.target.exposure_unit)
        scales, totals = compute_error_scales(self.tree, values, leaves, exposure)
        strata = np.zeros_like(leaves) if boundaries is None or totals is None else boundaries.searchsorted(totals)
        return self.calibration.compute_bounds(values[leaves], scales, strata, coverage)

    def apply(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        """Return the leaf of each row of `cells`. A fractional instance follows the branch of greatest weight."""
        return self._single_leaf_predictor.find_end_nodes(cells, create_thread_pool(len(cells), n_jobs), on_missing)

    @cached_property
    def _single_leaf_predictor(self) -> Predictor:
        if not self.predictor.is_fractional:
            return self.predictor
        return Predictor(self.tree.disable_fractional_routing(), self._was_complete)


def get_fitted_model(fitted: Any, purpose: str = "this", needed: str = "a single tree") -> Model:
    """Return the model of `fitted`, as `get_any_model` does, for a `purpose` that needs a single tree."""
    model = get_any_model(fitted)
    if not isinstance(model, Model):
        name = ALGORITHM_NAMES[model.algorithm].lower()
        raise ParameterError(
            t"{purpose} needs {needed}, and this model is a {name}{'; its estimators_ are single trees':python}"
        )
    return model
