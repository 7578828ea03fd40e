"""Scoring of a model's predictions. All other modules score through these functions."""

from collections.abc import Iterator

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.base import BaseModel
from hornbeam.model.model import Model
from hornbeam.model.values import select_classes
from hornbeam.objectives.base import Metrics, Objective
from hornbeam.objectives.costs import compute_cost_losses
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.scores import Association, Scores, add_scores
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

_MAX_BATCH_VALUES = 1 << 23


def score_values(model: BaseModel, values: Array, dataset: Dataset) -> Scores:
    """Score `values`, the probabilities or numbers for `dataset`. Sample weights count, and class weights do not."""
    objective, y, weights = model.objective, dataset.y, dataset.sample_weights
    squared_weights = dataset.squared_weights
    baseline = (dataset.baseline if model.baseline is None else model.baseline)[None]
    labels = model.select_classes(values)
    losses = objective.compute_losses(values, labels, y) | objective.compare_pairs(values, dataset)
    baseline_losses = objective.compute_losses(baseline, select_classes(baseline, None), y)
    baseline_losses |= objective.compare_pairs(baseline, dataset)
    if model.costs is not None:
        losses |= compute_cost_losses(model.costs, model.target, labels, y)
        baseline_losses |= compute_cost_losses(model.costs, model.target, select_classes(baseline, model.costs), y)
    ranking = objective.rank_rows(values, dataset)
    return Scores(
        rows=dataset.n_rows,
        weight=float(weights.sum()),
        squared_weight=float(squared_weights.sum()),
        losses={name: float((weights * loss).sum()) for name, loss in losses.items()},
        baseline_losses={name: float((weights * loss).sum()) for name, loss in baseline_losses.items()},
        losses_by_squared_weight={name: float((squared_weights * loss).sum()) for name, loss in losses.items()},
        main_loss=objective.main_loss,
        ranking=ranking,
        association=_compute_association(objective, values, dataset) if ranking is None else Association(),
    )


def _compute_association(objective: Objective, values: Array, dataset: Dataset) -> Association:
    weights, center = dataset.sample_weights, dataset.baseline
    if dataset.y.min() == dataset.y.max():
        return Association()
    deviations = values - np.einsum("i,ik->k", weights, values) / weights.sum()
    products = objective.multiply_deviations(deviations, center, dataset.y)
    with np.errstate(over="ignore"):
        squared_product = (dataset.squared_weights * products**2).sum()
    prediction_square = np.einsum("i,ik,ik->", weights, deviations, deviations)
    target_square = (weights * objective.square_deviations(center, dataset.y)).sum()
    return Association(*map(float, ((weights * products).sum(), squared_product, prediction_square, target_square)))


def score_model(model: BaseModel, dataset: Dataset, n_jobs: int | None = None) -> Scores:
    batches = _split_into_batches(dataset)
    return add_scores([score_values(model, model.predict_values(batch.cells, n_jobs), batch) for batch in batches])


def _split_into_batches(dataset: Dataset) -> Iterator[Dataset]:
    """Yield `dataset` in batches, since the probabilities of thousands of classes can take gigabytes."""
    batch_size = max(_MAX_BATCH_VALUES // max(dataset.target.n_classes, 1), 1)
    if len(dataset) <= batch_size:
        yield dataset
        return
    for start in range(0, len(dataset), batch_size):
        yield dataset.take(np.arange(start, min(start + batch_size, len(dataset))))


def compute_model_metrics(model: BaseModel, dataset: Dataset, threads: ThreadPool = SINGLE_THREAD_POOL) -> Metrics:
    """Return the metrics without standard errors, for which the objective may merge equivalent rows."""
    if not isinstance(model, Model):
        return model.objective.compute_metrics(score_model(model, dataset))
    leaves = model.predictor.find_end_nodes(dataset.cells, threads)
    if not model.tree.is_leaf[leaves].all():
        return model.objective.compute_metrics(score_model(model, dataset))
    leaves, dataset = model.objective.merge_scored_rows(model, leaves, dataset)
    return model.objective.compute_metrics(score_values(model, model.get_node_values(leaves), dataset))
