"""The datasets that a report evaluates, and its cached cross-validation fits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.evaluation.backtest import SegmentResult, compare_segments
from hornbeam.evaluation.cross_validation import FoldResult, evaluate_fold
from hornbeam.evaluation.drift import Drift
from hornbeam.evaluation.estimate import ConstraintCost
from hornbeam.evaluation.scoring import score_model
from hornbeam.explanation.rules import Rule, rules
from hornbeam.learners.configuration import (
    build_settings,
    disable_pruning,
    get_criterion_name,
    settings_to_dict,
    uses_deviance,
)
from hornbeam.learners.constraints import list_constraints, remove_constraints
from hornbeam.learners.fit import fit_inputs
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.resize import prune
from hornbeam.learners.settings import TWEEDIE_POWER, AnySettings, CARTSettings, EnsembleSettings
from hornbeam.learners.tree_sum.fit import suits_tree_sum
from hornbeam.model.base import BaseModel
from hornbeam.model.ensemble import Ensemble, TreeSum, get_segment_model
from hornbeam.model.model import Model
from hornbeam.model.statistics import NodeStatistics, compute_node_statistics
from hornbeam.objectives.base import Metrics
from hornbeam.objectives.classification import rank_class
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.presentation.summaries import summarize_statistics
from hornbeam.reporting.document import Field
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.folds import LazyFold

N_FOLDS = 5
MAX_SEGMENTS = 200
_MAX_CHALLENGER_CLASSES, _MAX_LEARNING_RATE_FACTOR = 100, 6
_SHARED_SETTINGS = (
    *("categorical_features", "ordered", "rounding", "monotonic", "weights", "random_state", "n_jobs"),
    *("event", "threshold", "class_weight", "costs"),
)
_LEAF_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)


class ReportFold(NamedTuple):
    lazy_fold: LazyFold
    result: FoldResult
    held_out: Dataset


class EvaluationData(NamedTuple):
    """The test, held-out or training datasets on which the tree is evaluated, each with the model that scores it."""

    trials: list[tuple[BaseModel, Dataset]]
    description: str  # such as "the test rows"
    explanation: str


@dataclass
class ReportContext:
    model: BaseModel
    settings: AnySettings
    inputs: FitInputs
    test: Dataset | None
    drift: Drift | None  # of the test rows
    identifiers: dict[str, str]  # probable identifier columns, each with the reason
    notes: list[str]  # assumptions made while parsing the files
    threads: ThreadPool

    @property
    def training(self) -> Dataset:
        return self.inputs.dataset

    @cached_property
    def segment_model(self) -> Model:
        """The tree whose leaves are the segments: `model` itself, or the bands of an ensemble's scores."""
        return get_segment_model(self.model)

    @property
    def segment_field(self) -> Field:
        return Field("Band" if isinstance(self.model, Ensemble) else "Leaf", "count")

    def to_segment_rows(self, dataset: Dataset) -> Dataset:
        return self.model.to_band_rows(dataset) if isinstance(self.model, Ensemble) else dataset

    @cached_property
    def folds(self) -> list[ReportFold]:
        """The results of repeating the complete fit with each fold held out."""
        if not self.inputs.plan.has_enough_rows:
            return []
        lazy_folds = self.inputs.plan.split_for_evaluation(N_FOLDS)
        fold_results = [
            (lazy_fold, evaluate_fold(lazy_fold, self.settings, self.inputs, self.threads, None))
            for lazy_fold in lazy_folds
        ]
        return [
            ReportFold(lazy_fold, result, self.training.take_fractions(lazy_fold().held_out))
            for lazy_fold, result in fold_results
            if result
        ]

    @cached_property
    def evaluation(self) -> EvaluationData:
        if self.test is not None:
            return EvaluationData([(self.model, self.test)], "the test rows", "The figures come from the test rows.")
        if self.folds and not self.model.edits:
            explanation = (
                f"No test rows were given, so the figures come from held-out rows: the whole fit was repeated "
                f"{len(self.folds)} times, each time without the rows on which it was then scored."
            )
            return EvaluationData(
                [(self._prune_to_model_size(fold), fold.held_out) for fold in self.folds], "held-out rows", explanation
            )
        cause = (
            "cross-validation cannot repeat a person's edits"
            if self.model.edits
            else "there are too few rows to hold any out"
        )
        explanation = (
            f"No test rows were given, and {cause}. The figures come from the training rows, and so flatter the model."
        )
        return EvaluationData([(self.model, self.training)], "the training rows", explanation)

    def _prune_to_model_size(self, fold: ReportFold) -> BaseModel:
        """Return the model of `fold`, pruned to the reported model's leaf count if that was resized after fitting."""
        fitted, reported = fold.result.model, self.segment_model
        return prune(fitted, leaves=reported.tree.n_leaves) if reported.is_resized else fitted

    @cached_property
    def scores(self) -> list[Scores]:
        return [score_model(model, dataset) for model, dataset in self.evaluation.trials]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self.model.objective.pool_metrics(self.scores, self.inputs.plan.is_forward or self.test is not None)

    def pool_metrics(self, by_fold: list[Scores]) -> Metrics:
        return self.model.objective.pool_metrics(by_fold, self.inputs.plan.is_forward)

    def compute_ranking(self, label: int) -> Ranking:
        """Compute the one-vs-rest ranking of class `label` on the evaluation data."""
        rankings = [
            rank_class(values, dataset, label) for values, (_, dataset) in zip(self.values, self.evaluation.trials)
        ]
        return Ranking.merge(rankings)

    @cached_property
    def values(self) -> list[Array]:
        return [model.predict_values(dataset.cells) for model, dataset in self.evaluation.trials]

    @cached_property
    def segments(self) -> tuple[NodeStatistics, NodeStatistics | None]:
        """The node statistics of the training rows, and of the test rows if there are any."""

        def compute_statistics(rows: Dataset) -> NodeStatistics:
            return compute_node_statistics(self.segment_model, rows, self.model.objective)

        test = None if self.test is None else compute_statistics(self.to_segment_rows(self.test))
        return compute_statistics(self._build_training_segment_rows()), test

    @property
    def has_held_out_segments(self) -> bool:
        """Whether training rows are put into bands by fits without them, since `model` nearly memorizes them."""
        return not isinstance(self.model, Model | TreeSum) and bool(self.folds)

    def _build_training_segment_rows(self) -> Dataset:
        if not (isinstance(model := self.model, Ensemble) and self.has_held_out_segments):
            return self.to_segment_rows(self.training)
        values, shares = np.zeros((len(self.training), max(model.target.n_classes, 1))), np.zeros(len(self.training))
        for fold in self.folds:
            held_out = fold.lazy_fold().held_out
            values[held_out > 0] = fold.result.model.predict_values(fold.held_out.cells)
            shares[held_out > 0] = 1.0
        rows = replace(self.training, schema=self.segment_model.schema, cells=model.to_band_cells(values))
        return rows.take_fractions(shares)

    @cached_property
    def segment_rules(self) -> list[Rule]:
        """The rules of the `MAX_SEGMENTS` largest leaves, by descending training rate for an ordered objective."""
        largest = sorted(rules(self.segment_model), key=lambda rule: -rule.rows)[:MAX_SEGMENTS]
        rates = np.nan_to_num(self.segments[0].observed, nan=-np.inf)
        return sorted(largest, key=lambda rule: -rates[rule.leaf]) if self.model.objective.is_ordered else largest

    @cached_property
    def segment_results(self) -> list[SegmentResult]:
        """The verdict of the test rows, if there are any, on each of `segment_rules`."""
        training, test = self.segments
        return (
            []
            if test is None
            else compare_segments(training, test, np.array([rule.leaf for rule in self.segment_rules]))
        )

    @cached_property
    def summary(self) -> NodeSummary:
        return summarize_statistics(self.segments[0])

    @cached_property
    def scores_by_size(self) -> dict[int, list[Scores]]:
        """The per-fold scores, keyed by leaf count. An ensemble has none."""
        if isinstance(self.settings, EnsembleSettings):
            return {}
        reported = self.segment_model
        settings = replace(disable_pruning(self.settings), max_leaf_nodes=None)
        if isinstance(settings, CARTSettings):
            settings = replace(settings, shrinkage=reported.shrinkage, search="greedy")
        unpruned_models = self.threads.map(
            lambda fold: fit_inputs(
                settings, self.inputs.take_fold(fold.lazy_fold().trained), self.threads.limit_size(1)
            ),
            self.folds,
        )
        min_leaves = max(model.tree.min_leaf_count for model in unpruned_models)
        max_leaves = max((model.sequence or model).tree.n_leaves for model in unpruned_models)
        return {
            size: [
                score_model(prune(model, leaves=size), fold.held_out)
                for model, fold in zip(unpruned_models, self.folds)
            ]
            for size in sorted({*_LEAF_COUNTS, reported.tree.n_leaves})
            if min_leaves <= size <= max(max_leaves, reported.tree.n_leaves)
        }

    @cached_property
    def constraint_cost(self) -> ConstraintCost | None:
        """The result of the same cross-validation without the constraints, if there are any."""
        if not (names := list_constraints(self.settings)) or not self.folds:
            return None
        settings = remove_constraints(self.settings, names)
        results = (evaluate_fold(fold.lazy_fold, settings, self.inputs, self.threads, None) for fold in self.folds)
        return ConstraintCost(names, self.pool_metrics([result.scores for result in results if result]))

    def _build_rival_settings(self, algorithm: str, shared_names: tuple[str, ...]) -> Any:
        shared = {name: value for name, value in settings_to_dict(self.settings).items() if name in shared_names}
        if uses_deviance(self.settings):
            shared["criterion"] = get_criterion_name(self.settings)
            shared["tweedie_power"] = getattr(self.settings, "tweedie_power", TWEEDIE_POWER)
        return build_settings(algorithm, self.settings.task, {}, **shared)

    @cached_property
    def challenger_scores(self) -> list[Scores]:
        """By fold. There are none if `model` is itself boosted, or if there are too many classes."""
        if self.model.algorithm == "boosting" or self.training.target.n_classes > _MAX_CHALLENGER_CLASSES:
            return []
        settings = self._build_rival_settings("boosting", ("weights", "random_state", "threshold", "costs"))
        # A round has a tree for each class, so many classes get fewer, larger steps.
        settings.learning_rate *= min(max(self.training.target.n_classes / 2, 1), _MAX_LEARNING_RATE_FACTOR)
        inputs = self.inputs.with_dataset(
            replace(self.training, weight=self.training.sample_weights, class_weight=None)
        )
        results = (evaluate_fold(fold.lazy_fold, settings, inputs, self.threads, None) for fold in self.folds)
        return [result.scores for result in results if result]

    @cached_property
    def rival_results(self) -> list[FoldResult]:
        """By fold, a default tree sum if `model` is a single tree, or else a default tree, under shared settings."""
        is_sum = isinstance(self.model, Ensemble)
        if not is_sum and not suits_tree_sum(self.training):
            return []
        settings = self._build_rival_settings("cart" if is_sum else "tree_sum", _SHARED_SETTINGS)
        results = (evaluate_fold(fold.lazy_fold, settings, self.inputs, self.threads, None) for fold in self.folds)
        return [result for result in results if result]
