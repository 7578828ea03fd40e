"""Fitting a tree sum. Its size meets the default tree's standard: significant splits, unless held-out rows object."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import to_dense
from hornbeam.data.schema import Array
from hornbeam.learners.configuration import resolve_seed
from hornbeam.learners.constraints import Constraints
from hornbeam.learners.ensembles import (
    add_bands,
    build_ensemble_fields,
    build_row_fields,
    complete_ensemble,
    select_link,
)
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.settings import TreeSumSettings
from hornbeam.learners.tree_sum import joint_fit
from hornbeam.learners.tree_sum.assembly import PlannedSplit, fit_values, list_planned_splits, measure_target_scale
from hornbeam.learners.tree_sum.growth import SearchSpace, SumGrower
from hornbeam.learners.tree_sum.structure import SumStructure
from hornbeam.learners.uncapping import cap_outliers
from hornbeam.model.ensemble import TreeSum
from hornbeam.model.p_values import SampleDesign
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.significance import SIGNIFICANCE_LEVEL
from hornbeam.pruning.default_size import HeldOutSummary, select_default_tree
from hornbeam.utils import limits
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.design_effects import compute_design_effects
from hornbeam.validation.folds import LazyFold

_MAX_AUTOMATIC_SPLITS, _SPLITS_PER_CLASS = 40, 4  # about what fits on a page
_MAX_SURPLUS = 6.0  # nats by which one strong split may make up for weak ones before it
_EXTRA_SPLITS = 16  # past the significant ones, among which held-out rows may choose
_FOLD_COUNT = 5
_CELLS_PER_THREAD = 3_000_000  # on fewer, growth is mostly Python, and threads only contend for the GIL
_MAX_COMPARED_CELLS, _MAX_COMPARED_CLASSES = 20_000_000, 10
_EMPTY_SUM_EVIDENCE_FACTOR = 3  # the folds share rows, so on noise they would overrule the tests one time in ten


def suits_tree_sum(dataset: Dataset) -> bool:
    """Return whether a tree sum can be fitted to `dataset` quickly enough to compare another model with it."""
    is_small = len(dataset) * len(dataset.schema.columns) <= _MAX_COMPARED_CELLS
    is_supported = dataset.objective.predicts_means and dataset.duration is None
    return is_small and is_supported and dataset.target.n_classes <= _MAX_COMPARED_CLASSES


def _to_dense_rows(dataset: Dataset) -> Dataset:
    limits.check_count(len(dataset) * len(dataset.schema.columns), limits.MAX_TREE_SUM_CELLS, "cells for a tree sum")
    return replace(dataset, cells=to_dense(dataset.cells))


def count_significant_splits(log_p_values: list[float]) -> int:
    """Return the length of the prefix whose splits pass their tests, or lead to splits that make up for them."""
    kept_count, deficit = 0, 0.0
    for count, log_p_value in enumerate(log_p_values, 1):
        deficit += max(log_p_value - math.log(SIGNIFICANCE_LEVEL), -_MAX_SURPLUS)
        if deficit < 0:
            kept_count, deficit = count, 0.0
    return kept_count


class _HeldOutCurve(NamedTuple):
    losses: Array  # in nats, by number of splits
    weight: float


class _SumFitter:
    def __init__(self, settings: TreeSumSettings, inputs: FitInputs, dataset: Dataset, threads: ThreadPool) -> None:
        self.settings, self.plan, self.link = settings, inputs.plan, select_link(settings, dataset.target)
        capped = cap_outliers(dataset, settings)
        self.dataset = measure_target_scale(capped, self.link).apply(capped)
        self.constraints = Constraints(settings, dataset)
        self.space = SearchSpace(dataset, settings, self.constraints, threads)
        clusters = self.plan.time if self.plan.kind == "time" else self.plan.groups
        effects = compute_design_effects(capped, self.plan.duplicate_groups if clusters is None else clusters)
        self.design = SampleDesign(effects, capped is not dataset)

    def _create_grower(self, shares: Array, threads: ThreadPool) -> SumGrower:
        structure = SumStructure(self.dataset, self.link, shares, self.constraints.directions)
        return SumGrower(structure, self.space, self.settings.max_depth, np.array(self.design.effects), threads)

    def grow_splits(self, threads: ThreadPool, progress: Progress) -> tuple[list[PlannedSplit], int]:
        """Return the splits of all the rows in order, and how many of them are significant."""
        grower, steps = self._create_grower(np.ones(len(self.dataset)), threads), []
        limit = self.settings.max_splits or max(
            _MAX_AUTOMATIC_SPLITS, _SPLITS_PER_CLASS * self.dataset.target.n_classes
        )
        limits.check_count(limit, limits.MAX_TREE_SUM_SPLITS, "splits for a tree sum")
        significant_count = 0
        for step in itertools.islice(grower.iter_steps(), limit):
            steps.append(step)
            progress(len(steps) / limit)
            significant_count = count_significant_splits([step.log_p_value for step in steps])
            if len(steps) >= significant_count + _EXTRA_SPLITS:
                break
        planned = [
            PlannedSplit(*split[:4], step.gain, math.exp(min(step.log_p_value, 0)))
            for split, step in zip(grower.structure.splits, steps)
        ]
        return planned, significant_count

    def run_fold(
        self, lazy_fold: LazyFold, split_count: int, progress: Progress, threads: ThreadPool
    ) -> _HeldOutCurve | None:
        trained, held_out = lazy_fold()
        if not (trained.any() and held_out.any()):
            return None
        grower, weights, losses = self._create_grower(trained, threads), self.dataset.weights * held_out, []
        for _ in itertools.chain([None], itertools.islice(grower.iter_steps(), split_count)):
            sums = grower.structure.sum_by_group(weights)
            losses.append(joint_fit.compute_loss(self.link, grower.estimate_final_scores(), sums))
            progress(len(losses) / (split_count + 1))
        padded = np.pad(losses, (0, split_count + 1 - len(losses)), "edge")
        return _HeldOutCurve(padded / grower.dispersion, float(weights.sum()))

    def select_size(self, split_count: int, significant_count: int, threads: ThreadPool, progress: Progress) -> int:
        lazy_folds = self.plan.split_for_pruning(resolve_seed(self.settings), True, True, _FOLD_COUNT)
        callbacks = split_progress(progress, len(lazy_folds))
        tasks = [partial(self.run_fold, fold, split_count, callback) for fold, callback in zip(lazy_folds, callbacks)]
        if not (curves := list(filter(None, threads.run_concurrently(tasks)))):
            return significant_count
        row_share = sum(curve.weight for curve in curves) / float(self.dataset.weights.sum())
        losses = np.sum([curve.losses for curve in curves], axis=0) / max(row_share, 1.0) + 1e-9
        # Without a penalty per split, since the ridge already shrinks a weak one.
        sizes, precisions = np.arange(1, len(losses) + 1), losses / min(self.design.effects)
        if not significant_count:
            precisions /= _EMPTY_SUM_EVIDENCE_FACTOR
        summary = HeldOutSummary(sizes, losses, losses, precisions, losses[0], row_share=0.0)
        return select_default_tree(summary, significant_count, self.dataset.target.n_classes)


def fit_tree_sum(
    settings: TreeSumSettings, inputs: FitInputs, threads: ThreadPool, progress: Progress | None
) -> TreeSum:
    limits.check_count(inputs.dataset.target.n_classes, limits.MAX_TREE_SUM_CLASSES, "classes for a tree sum")
    dataset = _to_dense_rows(inputs.dataset)
    fitter = _SumFitter(settings, inputs, dataset, threads)
    fields = build_ensemble_fields(settings, inputs, threads)
    fields["design"] = fitter.design
    threads = threads.limit_size(len(dataset) * len(dataset.schema.columns) // _CELLS_PER_THREAD)
    growth_progress, fold_progress = split_progress(progress, 2)
    planned, significant_count = fitter.grow_splits(threads, growth_progress)
    if planned:
        planned = planned[: fitter.select_size(len(planned), significant_count, threads, fold_progress)]
    ensemble = TreeSum(
        members=(),
        value_counts={},
        base_scores=np.empty(0),
        link_name=fitter.link.name,
        monotonic_directions=fitter.constraints.directions,
        **fields,
    )
    ensemble = fit_values(ensemble, planned, dataset)
    return complete_ensemble(ensemble, dataset, ensemble.predict_values(dataset.cells))


def refit_tree_sum(ensemble: TreeSum, dataset: Dataset, threads: ThreadPool) -> TreeSum:
    """Return `ensemble` with the same splits, and with the values and counts of `dataset`."""
    dataset = _to_dense_rows(dataset)
    target = replace(ensemble.target, exposure_unit=dataset.target.exposure_unit)
    ensemble = replace(ensemble, target=target, **build_row_fields(dataset, threads))
    ensemble = fit_values(ensemble, list_planned_splits(ensemble), dataset)
    return add_bands(ensemble, dataset, ensemble.predict_values(dataset.cells))
