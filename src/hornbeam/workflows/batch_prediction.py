"""Predictions for a file of any size, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from hornbeam.data.encoding import encode_column, find_column_name
from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array, Column, level_to_text
from hornbeam.io.columns import find_column
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.model.base import BaseModel
from hornbeam.model.survival_curves import predict_survival
from hornbeam.presentation.scorecard import Scorecard
from hornbeam.presentation.shap_values import ShapleyExplainer, explain_cells
from hornbeam.utils.notes import log_notes
from hornbeam.utils.progress import show_progress
from hornbeam.workflows.roles import find_columns
from hornbeam.workflows.sources import open_batches

_CELLS_PER_BATCH = 2_000_000
_MIN_ROWS_PER_CLASS_BATCH = 4096  # amortizes the fixed per-class cost of a batch


class OutputOptions(NamedTuple):
    """The columns to output in addition to the prediction."""

    proba: bool
    leaf: bool
    interval: float | None
    keep: list[str] | None
    exposure: str | None
    explainers: Sequence[Callable[[FeatureMatrix], pl.DataFrame]] = ()  # each gives further columns


def _predict_columns(
    model: BaseModel, cells: FeatureMatrix, outputs: OutputOptions, exposure: Array | None
) -> dict[str, Any]:
    predicted = model.predict(cells)
    columns = {"prediction": pl.Series(predicted.tolist(), dtype=pl.String) if predicted.dtype == object else predicted}
    if outputs.proba:
        names = [f"proba_{name}" for name in model.target.class_names]
        columns |= pl.DataFrame(model.predict_values(cells), names, orient="row").to_dict()
    if outputs.interval is not None:
        bounds = model.predict_interval(cells, outputs.interval, exposure).T.copy()
        columns["lower"], columns["upper"] = (pl.Series(bound, nan_to_null=True) for bound in bounds)
    if outputs.leaf:
        leaves = model.apply(cells)
        columns |= (
            {"leaf": leaves} if leaves.ndim == 1 else {f"leaf_{i}": part for i, part in enumerate(leaves.T.copy())}
        )
    for explain in outputs.explainers:
        columns |= explain(cells).to_dict()
    return columns


def tabulate_points(scorecard: Scorecard, cells: FeatureMatrix) -> pl.DataFrame:
    return pl.DataFrame({"points": scorecard.sum_points(cells)})


def tabulate_survival(model: BaseModel, times: list[float], cells: FeatureMatrix) -> pl.DataFrame:
    columns = zip(times, predict_survival(model, cells, times).T)
    return pl.DataFrame({f"survival_{level_to_text(time)}": column for time, column in columns})


def tabulate_shap_values(explainer: ShapleyExplainer, cells: FeatureMatrix) -> pl.DataFrame:
    return pl.DataFrame(explain_cells(explainer, cells).to_arrays())


def iter_feature_batches(model: BaseModel, table: RawTable, reader: ModelReader) -> Iterator[tuple[int, FeatureMatrix]]:
    """Yield the start row index and the encoded feature matrix of each batch of `table`."""
    X = reader.read_features(table, model.schema, model.used_features)
    class_limited_size = max(_CELLS_PER_BATCH // max(model.target.n_classes, 1), _MIN_ROWS_PER_CLASS_BATCH)
    batch_size = min(max(_CELLS_PER_BATCH // len(model.schema.columns), 1), class_limited_size)
    for start in range(0, max(table.frame.height, 1), batch_size):
        batch = {name: series.take(slice(start, start + batch_size)) for name, series in X.items()}
        yield start, model.read(batch, reader.n_jobs, reader.findings)


def read_nonnegative_column(table: RawTable, reader: ModelReader, requested: str, role: str) -> Array:
    """Read a column of weights or exposures, in which NaN stands for a missing value."""
    name = find_column(requested, table.frame.columns, f"--{role}")
    values = encode_column(reader.read_series(table, name, Column(name)), Column(name))
    if (values < 0).any():
        raise ValueError(f"the {role} in {table.format_location(int((values < 0).argmax()))} is negative")
    return values


def _find_exposure_column(model: BaseModel, table: RawTable, reader: ModelReader, outputs: OutputOptions) -> str | None:
    """Return `outputs.exposure` or, for intervals, the exposure column stored in `model`."""
    depends_on_exposure = model.calibration is not None and model.calibration.boundaries is not None
    if outputs.exposure is not None or outputs.interval is None or not depends_on_exposure:
        return outputs.exposure
    stored_name = model.source and model.source.roles.exposure
    column = find_column_name(stored_name, table.frame.columns) if stored_name else None
    exposure_description = "the average exposure" if column is None else f"the row's own {column}"
    reader.findings.remarks[f"Each interval is for the rate, given {exposure_description}."] = None
    return column


def predict_table(
    model: BaseModel, table: RawTable, reader: ModelReader, outputs: OutputOptions
) -> Iterator[pl.DataFrame]:
    kept_columns = [
        table.frame[name] for name in dict.fromkeys(find_columns(outputs.keep, table.frame.columns, "--keep"))
    ]
    exposure_column = _find_exposure_column(model, table, reader, outputs)
    exposures = None if exposure_column is None else read_nonnegative_column(table, reader, exposure_column, "exposure")
    for start, cells in iter_feature_batches(model, table, reader):
        exposure = None if exposures is None else exposures[start : start + len(cells)]
        columns = _predict_columns(model, cells, outputs, exposure)
        if outputs.exposure is not None:
            expected = columns["prediction"] * exposure
            columns["expected"] = pl.Series(expected, nan_to_null=True)
        if duplicate_names := columns.keys() & {column.name for column in kept_columns}:
            raise ValueError(f"cannot keep the column {min(duplicate_names)!r}: the result has one of that name")
        yield pl.DataFrame({column.name: column.slice(start, len(cells)) for column in kept_columns} | columns)


def predict_file(model: BaseModel, data: str, options: ReadOptions, outputs: OutputOptions) -> Iterator[pl.DataFrame]:
    reader = ModelReader(options)
    with show_progress("Predicting") as on_progress:
        for table in open_batches(data, options, model, on_progress):
            yield from predict_table(model, table, reader, outputs)
    log_notes(*reader.findings.iter_messages())
