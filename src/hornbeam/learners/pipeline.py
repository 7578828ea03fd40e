"""The fit pipeline: grow, postprocess and prune. The rows may be in memory or on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from hornbeam.data.schema import Array, Schema, Target
from hornbeam.data.table import resolve_column_index
from hornbeam.engine.criteria import get_criterion_code
from hornbeam.learners.calibration import compute_calibration
from hornbeam.learners.configuration import get_criterion, is_default_cart, to_saved_settings
from hornbeam.learners.params import (
    build_alpha_selection,
    get_algorithm,
    searches_for_alpha,
    skips_weak_splits,
    uses_validation_set,
)
from hornbeam.learners.postprocessing import adjust_column_thresholds, collapse_tree, remove_cost_factors
from hornbeam.learners.settings import ClassifierSettings, Settings
from hornbeam.model.base import ValidationKind
from hornbeam.model.intervals import Calibration
from hornbeam.model.model import Model, PruningSequence
from hornbeam.model.p_values import SampleDesign, compute_log_p_values
from hornbeam.model.redaction import drop_identifying_splits, redact_columns
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import get_objective
from hornbeam.pruning.cost_complexity import AlphaSelection, FoldLossCurve, HoldoutSize, PruningChoice
from hornbeam.pruning.losses import HeldOutLosses, Loss
from hornbeam.pruning.pessimistic import prune_pessimistically
from hornbeam.pruning.records import CostComplexityRecord, PessimisticRecord, PruningRecord, ValidationRecord
from hornbeam.pruning.significance import SplitOrder, find_significant_splits, order_splits
from hornbeam.pruning.validation import decide_pre_pruning, decide_reduced_error_pruning
from hornbeam.pruning.weakest_link import (
    Risks,
    compute_complexities,
    compute_pruning_sequence,
    prune_at_alpha,
    truncate_sequence,
)
from hornbeam.utils.interpreter import INTERPRETER
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool

_MAX_CALIBRATION_TRIALS = 10  # further ones repeat the same rows


class Holdout(NamedTuple):
    """The training rows of one split, and a function that computes a tree's losses on the held-out rows."""

    trained: Any  # in the table's own representation; None for all the rows
    compute_losses: Callable[[Tree, Loss], HeldOutLosses]
    calibration_rows: Dataset | None = None  # some of the held-out rows, for prediction intervals
    rows: Dataset | None = None  # all of them, if they are in memory


LazyHoldout = Callable[[], Holdout | None]


class TrainingTable(Protocol):
    """The interface through which the pipeline accesses the rows."""

    schema: Schema
    target: Target
    costs: Array | None
    cost_factors: Array
    baseline: Array
    n_rows: float
    class_factors: Array | None  # see `Dataset.class_factors`
    has_sample_weights: bool
    validation_kind: ValidationKind
    is_never_negative: bool  # whether every target value is >= 0
    grows_once: bool  # there is one holdout, and its tree is the model's

    @property
    def design(self) -> SampleDesign | None:
        """What the splits' p-values must allow for, or None if that is unknown."""

    def get_column_values(self, feature: int) -> Array:
        """Return the values of column `feature`, with or without duplicates."""

    def is_indicator(self, feature: int) -> bool:
        """Return whether the numeric column `feature` holds only 0 and 1."""

    def grow(self, trained: Any, threads: ThreadPool, progress: Progress) -> Tree:
        """Grow a tree on `trained`, with cost factors in its weights."""

    def uncap(self, tree: Tree, trained: Any) -> Tree:
        """Return `tree`, which was grown on `trained`, with the values of the real targets in place of capped ones."""

    def get_subtree_raising_rows(self) -> Dataset | None:
        """Return all the rows for subtree raising, weighted as in growth, or None if they are unavailable."""

    def create_holdouts(self, threads: ThreadPool) -> Sequence[LazyHoldout]:
        """Return the folds, or the one validation set. Each is built lazily, and is None if it lacks rows."""

    def measure_holdout_size(self, curves: list[FoldLossCurve]) -> HoldoutSize:
        """Return the size of the held-out data from which `curves` were computed."""


def adjust_thresholds(tree: Tree, settings: Settings, table: TrainingTable) -> Tree:
    """Return `tree` with its thresholds adjusted as the algorithm of `settings` specifies."""
    rounded_features = [resolve_column_index(name, table.schema.names, "rounding") for name in settings.rounding or ()]
    return adjust_column_thresholds(
        tree, get_algorithm(settings), table.schema, table.get_column_values, rounded_features
    )


def postprocess_tree(
    tree: Tree,
    settings: Settings,
    table: TrainingTable,
    threads: ThreadPool,
    may_raise: bool = True,
    records: list[PruningRecord] | None = None,
) -> Tree:
    """Collapse `tree`, adjust its thresholds, and apply pessimistic pruning if `settings.pruning` asks for it."""
    tree = adjust_thresholds(collapse_tree(tree) if get_algorithm(settings).collapses else tree, settings, table)
    if isinstance(settings, ClassifierSettings) and settings.pruning == "pessimistic":
        rows = table.get_subtree_raising_rows() if settings.subtree_raising and may_raise else None
        criterion = get_criterion_code(get_criterion(settings).engine_name, tree.n_classes)
        decisions: list[Any] | None = None
        if records is not None:
            decisions = []
            records.append(PessimisticRecord(remove_cost_factors(tree, table.cost_factors), decisions))
        tree = prune_pessimistically(tree, settings.confidence, rows, criterion, threads, decisions)
    return remove_cost_factors(tree, table.cost_factors)


def mark_significant_splits(tree: Tree, complexity: Array, table: TrainingTable) -> Array:
    """Mark the nodes of `tree`, which was grown on rows of `table`, whose splits the significance tests support."""
    if table.design is None:
        return tree.is_required
    objective = get_objective(table.target)
    test = partial(compute_log_p_values, objective=objective, schema=table.schema, design=table.design)
    return find_significant_splits(tree, complexity, test)


class _Candidates(NamedTuple):
    """The trees to choose from."""

    sequence: PruningSequence
    boundary: float  # see `SplitOrder`


class _Trial(NamedTuple):
    """The result of evaluating a tree on one holdout."""

    curve: FoldLossCurve
    prune_at: Callable[[float], tuple[Tree, Dataset]] | None  # its tree at an alpha, and rows to calibrate on


class _Fitter(NamedTuple):
    settings: Settings
    table: TrainingTable
    selection: AlphaSelection
    records: list[PruningRecord] | None

    def grow(self, trained: Any, threads: ThreadPool, progress: Progress) -> Tree:
        tree = self.table.grow(trained, threads, progress)
        tree = postprocess_tree(tree, self.settings, self.table, threads, records=self.records)
        progress(1.0)
        return tree

    def prune_on_validation(self, threads: ThreadPool, progress: Progress) -> tuple[Tree, Calibration | None]:
        holdout = self.table.create_holdouts(threads)[0]()
        assert holdout is not None
        tree = self.grow(holdout.trained, threads, progress)
        loss = self.selection.loss._replace(kind=get_objective(self.table.target).holdout_loss)
        node_losses = holdout.compute_losses(tree, loss).sums[:, 0, 0]
        decide = decide_pre_pruning if self.settings.pruning == "pre" else decide_reduced_error_pruning
        decisions, tree = decide(tree, node_losses), self.table.uncap(tree, holdout.trained)
        if self.records is not None and holdout.rows is not None:
            self.records.append(ValidationRecord(tree, decisions, holdout.rows))
        tree = tree.cut_at(decisions.is_cut)[0]
        trials = [] if holdout.calibration_rows is None else [(tree, holdout.calibration_rows)]
        return tree, compute_calibration(trials, loss.shrinkages[0], self.table.is_never_negative)

    def _order_splits(self, tree: Tree, risks: Risks) -> SplitOrder:
        complexity = compute_complexities(tree, risks)
        if not self.selection.tests_splits:
            return SplitOrder(complexity)
        return order_splits(complexity, mark_significant_splits(tree, complexity, self.table))

    def _list_candidates(self, tree: Tree, trained: Any = None) -> _Candidates:
        risks = self.selection.compute_risks(tree)
        order = self._order_splits(tree, risks)
        sequence = compute_pruning_sequence(self.table.uncap(tree, trained), risks, order.complexity)
        return _Candidates(replace(sequence, significance_bonus=order.bonus), order.boundary)

    def _evaluate_holdout(self, tree: Tree, holdout: Holdout) -> list[_Trial]:
        """Evaluate `tree` on `holdout`. Return one trial, or none if the held-out rows have zero weight."""
        selection, rows = self.selection, holdout.calibration_rows
        order = self._order_splits(tree, selection.compute_risks(tree))
        curve = selection.compute_fold_curve(tree, order, holdout.compute_losses(tree, selection.loss))
        if not curve.weight:
            return []
        if rows is None:
            return [_Trial(curve, None)]
        uncapped = self.table.uncap(tree, holdout.trained)
        return [_Trial(curve, lambda alpha: (uncapped.cut_at(order.complexity <= alpha)[0], rows))]

    def _run_fold(self, lazy_holdout: LazyHoldout, progress: Progress, threads: ThreadPool) -> list[_Trial]:
        holdout = lazy_holdout()
        if holdout is None:
            return []
        return self._evaluate_holdout(self.grow(holdout.trained, threads, progress), holdout)

    def _select_alpha(self, candidates: _Candidates, trials: list[_Trial]) -> PruningChoice:
        sequence, boundary = candidates
        if not trials:
            return PruningChoice(sequence, 0.0, self.selection.loss.shrinkages[0])
        curves = [trial.curve for trial in trials]
        holdout_size = self.table.measure_holdout_size(curves)
        return self.selection.select_alpha(sequence, boundary, curves, holdout_size)

    def calibrate_intervals(self, choice: PruningChoice, trials: list[_Trial]) -> Calibration | None:
        pairs = zip(trials[:_MAX_CALIBRATION_TRIALS], choice.fold_alphas)
        pruned = [trial.prune_at(alpha) for trial, alpha in pairs if trial.prune_at]
        return compute_calibration(pruned, choice.shrinkage, self.table.is_never_negative)

    def cross_validate(self, threads: ThreadPool, progress: Progress) -> tuple[PruningChoice, list[_Trial]]:
        """Grow the full tree and each fold's, and choose alpha."""
        holdouts = self.table.create_holdouts(threads)
        INTERPRETER.declare_work_size(self.table.n_rows * len(self.table.schema.columns) * len(holdouts))
        if self.table.grows_once and (holdout := holdouts[0]()) is not None:
            tree = self.grow(holdout.trained, threads, progress)
            trials = self._evaluate_holdout(tree, holdout)
            return self._select_alpha(self._list_candidates(tree, holdout.trained), trials), trials
        progress_callbacks = split_progress(progress, 1 + len(holdouts))

        def grow_full_tree(pool: ThreadPool) -> Any:
            return self._list_candidates(self.grow(None, pool, progress_callbacks[-1]))

        fold_tasks: list[Callable[[ThreadPool], Any]] = [
            partial(self._run_fold, *arguments) for arguments in zip(holdouts, progress_callbacks)
        ]
        candidates, *fold_results = threads.run_concurrently([grow_full_tree, *fold_tasks])
        trials = list(chain(*fold_results))
        return self._select_alpha(candidates, trials), trials

    def fit_with_given_alpha(self, threads: ThreadPool, progress: Progress) -> tuple[PruningChoice, list[_Trial]]:
        sequence = self._list_candidates(self.grow(None, threads, progress)).sequence
        return PruningChoice(sequence, self.settings.ccp_alpha or 0.0, self.selection.loss.shrinkages[0]), []


def mark_indicators(schema: Schema, tests: Array, is_indicator: Callable[[int], bool]) -> Schema:
    """Mark in `schema` the 0/1 columns that `tests` split at 0, so that their branches read "= 0" and "= 1"."""
    columns = list(schema.columns)
    for feature in np.flatnonzero(np.bincount(tests["feature"][tests["threshold"] == 0])).tolist():
        if columns[feature].kind == "number" and is_indicator(feature):
            columns[feature] = columns[feature].as_indicator()
    return replace(schema, columns=tuple(columns))


def build_model(tree: Tree, settings: Settings, table: TrainingTable, shrinkage: float) -> Model:
    saved_settings = to_saved_settings(settings, table.costs)
    return Model(
        tree=tree,
        schema=mark_indicators(table.schema, tree.tests, table.is_indicator)
        if is_default_cart(settings)
        else table.schema,
        target=table.target,
        algorithm=settings.algorithm,
        settings=saved_settings,
        costs=table.costs,
        shrinkage=shrinkage,
        baseline=table.baseline,
        validation_kind=table.validation_kind,
        design=table.design,
        class_weight=table.class_factors,
        has_sample_weights=table.has_sample_weights,
        has_surrogates=saved_settings.get("missing") == "surrogate",
        weights_are_counts=settings.weights == "counts",
        threshold=saved_settings.get("threshold") and float(saved_settings["threshold"]),
    )


def fit_table(
    settings: Settings,
    table: TrainingTable,
    threads: ThreadPool,
    progress: Progress | None = None,
    records: list[PruningRecord] | None = None,
) -> Model:
    """Fit a model to `table`. What its pruning computes is appended to any list of `records`."""
    fitter = _Fitter(settings, table, build_alpha_selection(settings, table.costs), records)
    model = _grow_and_prune(fitter, threads, progress or (lambda _: None))
    return redact_columns(drop_identifying_splits(model))


def _grow_and_prune(fitter: _Fitter, threads: ThreadPool, progress: Progress) -> Model:
    settings, table, selection, records = fitter
    if uses_validation_set(settings):
        tree, calibration = fitter.prune_on_validation(threads, progress)
        return replace(build_model(tree, settings, table, selection.loss.shrinkages[0]), calibration=calibration)
    if settings.pruning != "cost_complexity":
        return build_model(fitter.grow(None, threads, progress), settings, table, selection.loss.shrinkages[0])
    select_alpha = fitter.cross_validate if searches_for_alpha(settings) else fitter.fit_with_given_alpha
    choice, trials = select_alpha(threads, progress)
    if not choice.alpha and skips_weak_splits(settings, table.n_rows):  # as `ccp_alpha`, 0 would restore those splits
        choice = choice._replace(alpha=choice.sequence.alpha[-2:][0] / 2)
    if records is not None:
        records.append(CostComplexityRecord(choice.sequence, selection.compute_risks(choice.sequence.tree)))
    sequence = truncate_sequence(choice.sequence, choice.alpha)
    return replace(
        build_model(sequence.tree, settings, table, choice.shrinkage),
        tree=prune_at_alpha(sequence, choice.alpha)[0],
        alpha=float(choice.alpha),
        sequence=sequence,
        calibration=fitter.calibrate_intervals(choice, trials) if trials else None,
    )
