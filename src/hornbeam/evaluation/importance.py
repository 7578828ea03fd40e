"""The importance of each column: by how the loss rises when it is shuffled, and by its Shapley values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hornbeam.data.feature_matrix import to_dense
from hornbeam.data.schema import Array
from hornbeam.evaluation.scoring import score_model
from hornbeam.model.base import BaseModel
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.shap_values import ShapleyExplainer

_MAX_CELLS = 20_000_000
_TARGET_SHUFFLED_ROWS = 30_000  # a smaller table is shuffled several times
_MAX_REPEATS = 10
_MAX_SHAPLEY_WORK, _MIN_SHAPLEY_ROWS, _MAX_SHAPLEY_ROWS = 500_000_000, 64, 10_000


def compute_permutation_importances(model_datasets: Sequence[tuple[BaseModel, Dataset]]) -> Array:
    """Return each column's loss increase over the pairs in `model_datasets`, as a fraction of the baseline loss."""
    n_columns = len(model_datasets[0][0].schema.columns)
    n_repeats = int(
        np.clip(_TARGET_SHUFFLED_ROWS // sum(len(dataset) for _, dataset in model_datasets), 1, _MAX_REPEATS)
    )
    loss_increases, baseline_loss = np.zeros(n_columns), 0.0
    rng = np.random.default_rng(0)
    for model, dataset in model_datasets:
        if len(dataset) * n_columns > _MAX_CELLS:
            dataset = dataset.take_fractions((rng.permutation(len(dataset)) < _MAX_CELLS // n_columns) * 1.0)
        cells = np.array(to_dense(dataset.cells), order="F")
        dataset = replace(dataset, cells=cells)
        unshuffled_scores = score_model(model, dataset)
        baseline_loss += unshuffled_scores.baseline_losses[unshuffled_scores.main_loss]
        for feature in model.used_features:
            column = cells[:, feature].copy()
            for _ in range(n_repeats):
                cells[:, feature] = rng.permutation(column)
                loss_increases[feature] += (
                    score_model(model, dataset).losses[unshuffled_scores.main_loss]
                    - unshuffled_scores.losses[unshuffled_scores.main_loss]
                ) / n_repeats
            cells[:, feature] = column
    return loss_increases / (baseline_loss or 1.0)


def compute_mean_shapley_values(model: BaseModel, dataset: Dataset) -> tuple[Array, str]:
    """Return each column's mean absolute Shapley value over a sample of `dataset`, and the name of the output."""
    explainer = ShapleyExplainer(model)
    work_per_row = explainer.work_per_row + 25 * len(model.schema.columns) * len(explainer.base)
    size = int(np.clip(_MAX_SHAPLEY_WORK // work_per_row, _MIN_SHAPLEY_ROWS, _MAX_SHAPLEY_ROWS))
    rows = dataset.take(np.random.default_rng(0).permutation(np.flatnonzero(dataset.weights))[:size])
    magnitudes = abs(explainer.compute_values(rows.cells)).reshape(len(rows), len(model.schema.columns), -1)
    return np.average(magnitudes.mean(axis=2), axis=0, weights=rows.sample_weights), explainer.output_name
