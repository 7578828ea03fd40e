"""Calibrating prediction intervals on the rows that a fit held out."""

from collections.abc import Iterable

import numpy as np

from hornbeam.model.intervals import Calibration, compute_error_scales
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.model.values import compute_predictions
from hornbeam.objectives.dataset import Dataset

_MAX_ROWS = 4_000  # per fold; more would not change a quantile


def sample_calibration_rows(held_out: Dataset) -> Dataset:
    if len(held_out) <= _MAX_ROWS:
        return held_out
    is_sampled = np.zeros(len(held_out))
    is_sampled[np.random.default_rng(0).choice(len(held_out), _MAX_ROWS, replace=False)] = 1.0
    return held_out.take_fractions(is_sampled)


def compute_calibration(
    trials: Iterable[tuple[Tree, Dataset]], shrinkage: float, is_never_negative: bool
) -> Calibration | None:
    """Return the interval calibration from `trials`, each a pruned tree and rows that it was not grown on."""
    errors, weights, targets, expected_totals = [], [], [], []
    for tree, rows in trials:
        leaves, values = Predictor(tree).find_end_nodes(rows.cells), compute_predictions(tree, shrinkage)[:, 0]
        scales, totals = compute_error_scales(tree, values, leaves, rows.exposure)
        expected_totals += [] if totals is None else [totals]
        errors.append(np.clip((rows.y - values[leaves]) / scales, -1e100, 1e100))
        weights.append(rows.population_weights)
        targets.append(rows.y)
    if not sum(map(len, errors)):
        return None
    return Calibration.from_errors(
        np.concatenate(errors),
        np.concatenate(weights),
        np.concatenate(targets) == 0 if is_never_negative else None,
        np.concatenate(expected_totals) if expected_totals else None,
    )
