"""Boosting on a table in memory."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hornbeam.builders.leaf_wise import BinnedRows, LeafWiseBuilder
from hornbeam.data.bin_codes import allocate_codes, encode_bins
from hornbeam.data.schema import Array
from hornbeam.learners.binning import compute_bin_edges
from hornbeam.learners.boosting.plan import BoostingPlan, sum_targets
from hornbeam.learners.boosting.stopping import estimate_progress, select_round_count
from hornbeam.learners.constraints import Constraints
from hornbeam.learners.ensembles import build_ensemble_fields, complete_ensemble
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.settings import BoostingSettings
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils import limits
from hornbeam.utils.interpreter import INTERPRETER
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.folds import Fold

_FOLD_COUNT = 5
_MIN_HELD_OUT_EVENTS = 1_000  # rows outside the largest class; once the folds hold this many, the rest are skipped
_BIN_SAMPLE_SIZE = 100_000
_ROUNDS_WITHOUT_HOLDOUT = 20  # if no rows can be held out


def _compute_edges(settings: BoostingSettings, dataset: Dataset, threads: ThreadPool) -> list[Array]:
    columns, steps, cells = dataset.schema.columns, Constraints(settings, dataset).steps, dataset.cells
    limits.check_count(len(dataset) * len(columns), limits.MAX_BOOSTING_CELLS, "cells for boosting")
    for column in columns:
        limits.check_count(
            len(column.levels), limits.MAX_BINNED_LEVELS, f"levels for boosting in column {column.name!r}"
        )
    sample: Array | slice = slice(None)
    if len(dataset) > _BIN_SAMPLE_SIZE:
        sample = np.flatnonzero(np.random.default_rng(0).random(len(dataset)) < _BIN_SAMPLE_SIZE / len(dataset))
    return threads.map(
        lambda j: compute_bin_edges(cells[:, j][sample], columns[j], steps.get(j), settings.max_bins),
        range(len(columns)),
    )


def _encode_rows(datasets: list[Dataset], edges: list[Array], threads: ThreadPool) -> BinnedRows:
    codes, start = allocate_codes(edges, sum(map(len, datasets))), 0

    def encode_column(dataset: Dataset, start: int, feature: int) -> None:
        column_codes = codes[feature, start : start + len(dataset)]
        encode_bins(dataset.cells[:, feature], dataset.schema.columns[feature], edges[feature], column_codes)

    for dataset in datasets:
        threads.map(partial(encode_column, dataset, start), range(len(edges)))
        start += len(dataset)
    return BinnedRows(np.ascontiguousarray(codes.T), codes)


class _Booster:
    """One sequence of trees, on the rows that `fold` trains on or else on all."""

    def __init__(
        self, plan: BoostingPlan, codes: BinnedRows, dataset: Dataset, fold: Fold | None, threads: ThreadPool
    ) -> None:
        def select_shares(sizes: Array | None) -> Array:
            if fold is None:
                return np.empty(0) if sizes is None else np.array(sizes, np.float64)
            return fold.trained * (1.0 if sizes is None else sizes)

        self.plan, self.threads, self.trees = plan, threads, list[Tree]()
        self.rows = plan.create_rows(dataset.y, select_shares(dataset.weight))
        sample_weights = None if dataset.weight is None else dataset.sample_weights
        sizes = plan.build_sizes(select_shares(dataset.count), select_shares(sample_weights))
        self.builder = LeafWiseBuilder(plan.create_context(), plan.max_leaves, codes, self.rows, sizes, threads)
        self._held_out = np.empty(0, np.intp) if fold is None else np.flatnonzero(fold.held_out)
        self.held_out_weights = np.empty(0) if fold is None else (fold.held_out * dataset.weights)[self._held_out]

    @property
    def round_count(self) -> int:
        return len(self.trees) // self.plan.score_count

    def compute_held_out_loss(self) -> float:
        return self.plan.compute_loss(self.rows, self._held_out, self.held_out_weights) if len(self._held_out) else 0.0

    def add_rounds(self, count: int, report_rounds: Callable[[int], None]) -> list[float]:
        """Add `count` rounds, and return the held-out loss after each."""
        plan, losses = self.plan, []

        def run_rounds() -> None:
            for _ in range(count):
                for score_index, seed in enumerate(plan.derive_tree_seeds(self.round_count)):
                    self.threads.raise_if_cancelled()
                    tree = self.builder.grow(score_index, seed)
                    steps = plan.compute_steps(tree)
                    plan.finish_tree(tree, steps, self.builder.update_predictions(plan.to_predictions(steps)))
                    self.trees.append(tree)
                if len(self.rows.totals):
                    self.rows.predictions.sum(axis=0, out=self.rows.totals)
                losses.append(self.compute_held_out_loss())
                report_rounds(self.round_count)

        self.builder.run_assisted(run_rounds)
        return losses


def _search_round_count(boosters: list[_Booster], threads: ThreadPool, progress: Progress) -> int:
    weight = sum(float(booster.held_out_weights.sum()) for booster in boosters)
    callbacks = split_progress(progress, len(boosters))

    def add_rounds(count: int) -> list[float]:
        losses = threads.map(
            lambda i: boosters[i].add_rounds(count, lambda rounds: callbacks[i](estimate_progress(rounds))),
            range(len(boosters)),
        )
        return list(np.sum(losses, axis=0) / weight)

    start_loss = sum(booster.compute_held_out_loss() for booster in boosters) / weight
    return select_round_count(start_loss, add_rounds, boosters[0].plan.score_count)


def _count_rounds_on_folds(
    plan: BoostingPlan, codes: BinnedRows, inputs: FitInputs, threads: ThreadPool, progress: Progress
) -> int:
    lazy_folds = inputs.plan.split_for_pruning(plan.seed, True, True, _FOLD_COUNT)
    if inputs.plan.kind == "random" and inputs.plan.fold_count is None:
        class_rows = inputs.dataset.class_rows
        event_count = class_rows.sum() - class_rows.max() or class_rows.sum()
        lazy_folds = lazy_folds[: math.ceil(_MIN_HELD_OUT_EVENTS * _FOLD_COUNT / event_count)]
    folds = [fold for lazy_fold in lazy_folds if (fold := lazy_fold()).has_both_sides]
    if not folds:
        return _ROUNDS_WITHOUT_HOLDOUT
    threads_per_fold = threads.limit_size(threads.size // len(folds))
    boosters = [_Booster(plan, codes, inputs.dataset, fold, threads_per_fold) for fold in folds]
    return _search_round_count(boosters, threads, progress)


def _boost_on_validation_set(
    plan: BoostingPlan,
    codes: BinnedRows,
    dataset: Dataset,
    validation: Dataset,
    threads: ThreadPool,
    progress: Progress,
) -> list[Tree]:
    y, weight, count = (
        np.append(getattr(dataset, name), getattr(validation, name)) for name in ("y", "weights", "counts")
    )
    held_out = (np.arange(len(y)) >= len(dataset)) * 1.0
    booster = _Booster(
        plan, codes, replace(dataset, y=y, weight=weight, count=count), Fold(1 - held_out, held_out), threads
    )
    round_count = _search_round_count([booster], threads, progress)
    return booster.trees[: round_count * plan.score_count]


def fit_boosting(
    settings: BoostingSettings, inputs: FitInputs, threads: ThreadPool, progress: Progress | None
) -> Ensemble:
    dataset, validation = inputs.dataset, inputs.validation
    INTERPRETER.declare_work_size(math.inf)
    fields, edges = build_ensemble_fields(settings, inputs, threads), _compute_edges(settings, dataset, threads)
    sums = sum_targets(dataset.y, dataset.weights, dataset.target.n_classes, float(dataset.y[0]))
    plan = BoostingPlan(settings, dataset.schema, dataset.target, edges, sums, dataset.n_rows, dataset.count_level_rows)
    if validation is not None:
        validation = validation.take(np.flatnonzero(dataset.objective.get_strata(validation.y) >= 0))
        codes = _encode_rows([dataset, validation], edges, threads)
        trees = _boost_on_validation_set(plan, codes, dataset, validation, threads, *split_progress(progress, 1))
        model = plan.build_model(trees, fields)
        return complete_ensemble(model, dataset, model.predict_values(dataset.cells, threads.size))
    codes = _encode_rows([dataset], edges, threads)
    *search_progress, final_progress = split_progress(progress, 2 if settings.n_estimators is None else 1)
    round_count = settings.n_estimators or _count_rounds_on_folds(plan, codes, inputs, threads, search_progress[0])
    booster = _Booster(plan, codes, dataset, None, threads)
    booster.add_rounds(round_count, lambda rounds: final_progress(rounds / round_count))
    model, predictions = plan.build_model(booster.trees, fields), booster.rows.predictions
    del booster, codes  # so that the bands do not add to the peak memory
    return complete_ensemble(model, dataset, plan.link.compute_values(plan.restore_scores(plan.to_scores(predictions))))
