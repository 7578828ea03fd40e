"""Drift of a file of any size, a batch at a time."""

import numpy as np

from hornbeam.evaluation.drift import Drift, DriftCounter
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.options import ReadOptions
from hornbeam.model.base import BaseModel
from hornbeam.utils.notes import log_notes
from hornbeam.utils.progress import show_progress
from hornbeam.workflows.batch_prediction import iter_feature_batches, read_nonnegative_column
from hornbeam.workflows.labeled_table import describe_weighting, find_weight_column
from hornbeam.workflows.sources import open_batches


def measure_file_drift(model: BaseModel, data: str, options: ReadOptions, weight: str | None) -> Drift:
    """Measure the drift of `data`, weighted by the column `weight` or else by the one stored in `model`."""
    reader, column = ModelReader(options), None
    counter = DriftCounter(model, reader.findings)
    with show_progress("Reading") as on_progress:
        for table in open_batches(data, options, model, on_progress):
            column = find_weight_column(table, weight, model.source)
            weights = None if column is None else read_nonnegative_column(table, reader, column, "weight")
            if weights is not None and np.isnan(weights).any():
                raise ValueError(f"the weight in {table.format_location(int(np.isnan(weights).argmax()))} is missing")
            for start, cells in iter_feature_batches(model, table, reader):
                counter.add_batch(cells, None if weights is None else weights[start : start + len(cells)])
    log_notes(*describe_weighting(column, None if weight else model.source), *reader.findings.remarks)
    return counter.compute_drift()
