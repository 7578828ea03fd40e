"""Random forests (Breiman, 2001). A bootstrap sample is a share of each row of one prepared table."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import take_rows
from hornbeam.data.schema import Array
from hornbeam.learners.configuration import build_settings, settings_to_dict
from hornbeam.learners.ensembles import build_ensemble_fields, complete_ensemble
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.params import resolve_row_count
from hornbeam.learners.settings import ForestSettings
from hornbeam.model.ensemble import Forest, Member
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.model.values import compute_node_values
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils import limits
from hornbeam.utils.arrays import Float64Array, Float64Array2D, Int32Array, UInt8Array
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.interpreter import INTERPRETER
from hornbeam.utils.jit import kernel
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.plan import ValidationPlan

_DEFAULT_TREE_COUNT = 100
_SHRINKAGES = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_MIN_SCORED_SHARE = 0.5  # of the rows: with fewer out of bag, they do not represent the table


class _BaggedTree(NamedTuple):
    tree: Tree
    is_out_of_bag: Array  # by row, as packed bits
    leaves: Array  # of those rows


class OutOfBagRows(NamedTuple):
    """The rows that some tree did not train on, and the mean prediction of such trees for each."""

    indices: Array
    values: Array


class _Sampler:
    """Draws whole groups if there are any, so that no tree sees the relatives or copies of its out-of-bag rows."""

    def __init__(self, settings: ForestSettings, plan: ValidationPlan) -> None:
        self.dataset = dataset = plan.dataset
        groups = plan.duplicate_groups if plan.groups is None else plan.groups
        self.groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.unit_count = len(dataset) if self.groups is None else int(self.groups.max()) + 1
        self.draws_cases = self.groups is None and bool(dataset.counts.max() > 1)
        share = resolve_row_count(settings.max_samples or 1.0, dataset.n_rows) / dataset.n_rows
        if settings.max_samples is not None and share * dataset.n_rows > math.ceil(dataset.n_rows):
            raise ParameterError(t"`max_samples` is {settings.max_samples:,}, but there are {dataset.n_rows:,.0f} rows")
        self.draw_count = max(round(share * (dataset.n_rows if self.draws_cases else self.unit_count)), 1)

    def draw_shares(self, rng: np.random.Generator) -> Array:
        if self.draws_cases:
            counts = self.dataset.counts
            return np.asarray(rng.multinomial(self.draw_count, counts / counts.sum()) / counts)
        draws = np.bincount(rng.integers(self.unit_count, size=self.draw_count), minlength=self.unit_count) * 1.0
        return draws if self.groups is None else draws[self.groups]


def _grow_trees(
    settings: ForestSettings, inputs: FitInputs, threads: ThreadPool, progress: Progress
) -> list[_BaggedTree]:
    dataset, tree_count = inputs.dataset, settings.n_estimators or _DEFAULT_TREE_COUNT
    limits.check_count(tree_count, limits.MAX_ENSEMBLE_TREES, "trees")
    INTERPRETER.declare_work_size(tree_count * dataset.cells.size)
    grower = Grower(
        dataset, build_settings("cart", settings.task, {"pruning": None}, **settings_to_dict(settings)), None, threads
    )
    grower.presort(threads)
    sampler = _Sampler(settings, inputs.plan) if settings.bootstrap else None
    threads_per_tree, finished_counts, node_counts = (
        threads.limit_size(threads.size // tree_count),
        itertools.count(1),
        [],
    )

    def grow_tree(index: int) -> _BaggedTree:
        rng = np.random.default_rng([grower.seed, index])
        shares = sampler.draw_shares(rng) if sampler else None
        tree = grower.grow(shares, threads_per_tree, None, int(rng.integers(2**63)))
        node_counts.append(len(tree))
        expected_count = sum(node_counts[:10]) * tree_count // 10
        limits.check_count(expected_count, limits.MAX_FOREST_NODES, "nodes for a forest (raise min_samples_leaf)")
        is_out_of_bag = np.zeros(len(dataset), bool) if shares is None else shares == 0
        leaves = Predictor(tree).find_end_nodes(take_rows(dataset.cells, np.flatnonzero(is_out_of_bag)))
        progress(next(finished_counts) / tree_count)
        return _BaggedTree(tree, np.packbits(is_out_of_bag), leaves.astype(np.int32))

    return threads.map(grow_tree, range(tree_count))


def _predict_out_of_bag(bagged_trees: list[_BaggedTree], dataset: Dataset, shrinkage: float) -> OutOfBagRows:
    classes = range(dataset.target.n_classes)
    sums, tree_counts = np.zeros((len(dataset), max(len(classes), 1))), np.zeros(len(dataset))
    for tree, is_out_of_bag, leaves in bagged_trees:
        values = compute_node_values(tree, [shrinkage], classes)[:, 0]
        _add_leaf_values(np.unpackbits(is_out_of_bag, count=len(dataset)), leaves, values, sums, tree_counts)
    indices = np.flatnonzero(tree_counts)
    return OutOfBagRows(indices, sums[indices] / tree_counts[indices, None])


@kernel
def _add_leaf_values(
    is_out_of_bag: UInt8Array,
    leaves: Int32Array,
    values: Float64Array2D,
    sums: Float64Array2D,
    tree_counts: Float64Array,
) -> None:
    row = 0
    for leaf in leaves:
        while not is_out_of_bag[row]:
            row += 1
        for k in range(sums.shape[1]):
            sums[row, k] += values[leaf, k]
        tree_counts[row] += 1
        row += 1


def _compute_losses(forest: Forest, dataset: Dataset, rows: OutOfBagRows, weights: Array) -> dict[str, float]:
    """Return the mean losses of `rows`. `weights` are those of all the rows of `dataset`."""
    losses = dataset.objective.compute_losses(rows.values, forest.select_classes(rows.values), dataset.y[rows.indices])
    return {name: float(np.average(loss, weights=weights[rows.indices])) for name, loss in losses.items()}


def fit_forest(
    settings: ForestSettings, inputs: FitInputs, threads: ThreadPool, progress: Progress | None
) -> tuple[Forest, OutOfBagRows]:
    dataset, fields = inputs.dataset, build_ensemble_fields(settings, inputs, threads)
    bagged_trees = _grow_trees(settings, inputs, threads, *split_progress(progress, 1))
    forest = Forest(
        members=tuple(Member(bagged.tree) for bagged in bagged_trees),
        base_scores=np.zeros(max(dataset.target.n_classes, 1)),
        link_name="identity",
        shrinkage=0.0 if isinstance(settings.shrinkage, str) else float(settings.shrinkage),
        **fields,
    )
    rows = _predict_out_of_bag(bagged_trees, dataset, forest.shrinkage)
    is_scored = dataset.counts[rows.indices].sum() >= _MIN_SCORED_SHARE * dataset.n_rows
    if is_scored and isinstance(settings.shrinkage, str):

        def compute_loss(shrinkage: float) -> float:
            candidate = _predict_out_of_bag(bagged_trees, dataset, shrinkage) if shrinkage else rows
            return _compute_losses(forest, dataset, candidate, dataset.weights)[dataset.objective.main_loss]

        forest = replace(forest, shrinkage=_SHRINKAGES[int(np.argmin(threads.map(compute_loss, _SHRINKAGES)))])
        rows = _predict_out_of_bag(bagged_trees, dataset, forest.shrinkage) if forest.shrinkage else rows
    if is_scored:
        losses = _compute_losses(forest, dataset, rows, dataset.sample_weights)
        forest = replace(forest, out_of_bag_score=dataset.objective.score_losses(losses, dataset))
    elif settings.oob_score:
        raise ParameterError(t"`oob_score` needs half of the rows to be out of bag for some tree; raise `n_estimators`")
    # A forest all but memorizes its own rows, so new rows resemble the out-of-bag predictions.
    values, in_bag = np.empty((len(dataset), len(forest.base_scores))), np.ones(len(dataset), bool)
    values[rows.indices], in_bag[rows.indices] = rows.values, False
    if in_bag.any():
        values[in_bag] = forest.predict_values(take_rows(dataset.cells, np.flatnonzero(in_bag)), threads.size)
    return complete_ensemble(forest, dataset, values), rows
