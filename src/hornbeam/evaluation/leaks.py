"""Detection of target leakage from single columns."""

from dataclasses import replace

import numpy as np

from hornbeam.evaluation.cross_validation import evaluate_fold
from hornbeam.learners.configuration import get_settings_class
from hornbeam.learners.inputs import FitInputs
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.plan import ValidationPlan

LEAK_SKILL_THRESHOLD = 0.9  # the relative reduction of the baseline loss
_MAX_ROWS_PER_CLASS = 5_000
_MAX_COLUMNS = 200
_FOLD_COUNT = 3


def _sample_rows(inputs: FitInputs) -> FitInputs:
    """Sample `inputs`, keeping every row of a rare class, with weights that restore the class proportions."""
    dataset = inputs.dataset
    strata = dataset.objective.get_strata(dataset.y)
    probabilities = np.minimum(_MAX_ROWS_PER_CLASS / np.bincount(strata)[strata], 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(dataset)) < probabilities)
    sample = replace(dataset.take(rows), weight=(dataset.sample_weights / probabilities)[rows], class_weight=None)
    groups = inputs.plan.groups
    plan = ValidationPlan(sample) if groups is None else ValidationPlan(sample, "grouped", groups[rows])
    return FitInputs(replace(plan, fold_count=_FOLD_COUNT))


def find_leaking_columns(inputs: FitInputs, priority_features: list[int], threads: ThreadPool) -> list[str]:
    """Return the names of the columns from which alone a tree predicts held-out rows almost perfectly.

    Test every column or, if there are more than `_MAX_COLUMNS`, the first `_MAX_COLUMNS` of `priority_features`.
    """
    schema = inputs.dataset.schema
    sample = _sample_rows(inputs)
    lazy_folds = sample.plan.split_for_evaluation(_FOLD_COUNT)
    settings = get_settings_class("cart", inputs.dataset.objective.task)()

    def leaks_target(feature: int) -> bool:
        column_dataset = replace(
            sample.dataset,
            schema=replace(schema, columns=(schema.columns[feature],)),
            cells=np.ascontiguousarray(sample.dataset.cells[:, feature])[:, None],
        )
        scores = None
        for fold in lazy_folds:
            if result := evaluate_fold(
                fold, settings, sample.with_dataset(column_dataset), threads.limit_size(1), None
            ):
                scores = result.scores if scores is None else scores + result.scores
                if scores.skill < LEAK_SKILL_THRESHOLD / 2:
                    return False
        return scores is not None and scores.skill >= LEAK_SKILL_THRESHOLD

    features = (
        list(range(len(schema.columns))) if len(schema.columns) <= _MAX_COLUMNS else priority_features[:_MAX_COLUMNS]
    )
    return [
        schema.names[feature]
        for feature, is_leaking in zip(features, threads.map(leaks_target, features))
        if is_leaking
    ]
