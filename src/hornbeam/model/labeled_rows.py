"""Rows with known targets, read as a model's training table was."""

from typing import Any

from hornbeam.data.data_warnings import WarningCollector
from hornbeam.data.table import to_nonempty_frame
from hornbeam.data.targets import read_weights
from hornbeam.model.base import BaseModel
from hornbeam.objectives.dataset import Dataset


def read_labeled_rows(
    model: BaseModel,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    exposure: Any = None,
    findings: WarningCollector | None = None,
) -> Dataset:
    """Encode the columns of `X` that the tree uses. Add any data warnings to `findings`, or else issue them."""
    cells = model.read(to_nonempty_frame(X), findings=findings)
    encoded, exposures = model.objective.apply_exposure(model.objective.encode(y, len(cells)), exposure)
    weights = read_weights(sample_weight, len(cells))
    counts = weights if model.weights_are_counts else None
    if exposures is not None:
        weights = exposures * (1.0 if weights is None else weights)
    model.objective.check_range(encoded if weights is None else encoded[weights > 0])
    durations = model.objective.read_durations(exposure, len(cells))
    return Dataset(model.schema, model.target, cells, encoded, weights, counts, exposure=exposures, duration=durations)
