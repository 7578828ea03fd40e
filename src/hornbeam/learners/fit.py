"""Fitting a table that is in memory."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.learners.configuration import adapt_to_exposure, check_settings, should_cap_outliers
from hornbeam.learners.constraints import encode_directions, remove_constraints
from hornbeam.learners.in_memory import InMemoryTable
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.pipeline import fit_table
from hornbeam.learners.settings import AnySettings, BoostingSettings, ForestSettings, Settings, TreeSumSettings
from hornbeam.learners.tree_sum.fit import fit_tree_sum
from hornbeam.model.base import BaseModel
from hornbeam.model.model import Model
from hornbeam.model.monotonic import is_monotonic
from hornbeam.model.survival_curves import attach_curves
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.outliers import describe_outlier
from hornbeam.pruning.records import PruningRecord
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.progress import Progress, show_progress, split_progress
from hornbeam.utils.threads import ThreadPool, resolve_thread_count


def fit(
    settings: AnySettings,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    groups: Any = None,
    time: Any = None,
    exposure: Any = None,
    exposure_val: Any = None,
) -> BaseModel:
    """Fit a model with `settings` to the table `X` and the target `y`."""
    check_settings(settings, X_val is not None, groups is not None, time is not None)
    check_validation(X_val, y_val, sample_weight_val)
    settings = adapt_to_exposure(settings, exposure)
    inputs = read_inputs(settings, X, y, sample_weight, groups=groups, time=time, exposure=exposure)
    if X_val is not None:
        inputs = inputs.with_validation_set(X_val, y_val, sample_weight_val, exposure_val)
    if should_cap_outliers(settings):
        for row, text in describe_outliers(inputs.dataset, settings):
            warnings.warn(f"in row {row}, {text}", stacklevel=3)
    threads = ThreadPool(resolve_thread_count(settings.n_jobs))
    if not isinstance(settings, BoostingSettings | ForestSettings):
        return fit_any_model(settings, inputs, threads)
    with show_progress("Fitting") as progress:
        return fit_any_model(settings, inputs, threads, progress)


def check_validation(X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
    if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
        raise ParameterError(t"`X_val` and `y_val` must be given together")


def describe_outliers(dataset: Dataset, settings: AnySettings) -> Iterator[tuple[int, str]]:
    """Yield the index in the user's table of each row of `dataset` with an outlying target, and a message."""
    for row, nearest in zip(*dataset.objective.find_outliers(dataset)):
        text = describe_outlier(float(dataset.y[row]), float(nearest), should_cap_outliers(settings))
        yield int(row if dataset.kept is None else dataset.kept[row]), text


def fit_any_model(
    settings: AnySettings, inputs: FitInputs, threads: ThreadPool, progress: Progress | None = None
) -> BaseModel:
    # The imports are late, since the first fit compiles every kernel that is imported.
    if isinstance(settings, BoostingSettings):
        from hornbeam.learners.boosting.fit import fit_boosting

        return fit_boosting(settings, inputs, threads, progress)
    if isinstance(settings, ForestSettings):
        from hornbeam.learners.forest import fit_forest

        return fit_forest(settings, inputs, threads, progress)[0]
    if isinstance(settings, TreeSumSettings):
        return fit_tree_sum(settings, inputs, threads.limit_by_work_size(20 * inputs.dataset.cells.size), progress)
    assert isinstance(settings, Settings)
    return fit_inputs(settings, inputs, threads, progress)


def fit_inputs(
    settings: Settings,
    inputs: FitInputs,
    threads: ThreadPool,
    progress: Progress | None = None,
    records: list[PruningRecord] | None = None,
) -> Model:
    """Fit a tree to `inputs`. The last entry added to any list of `records` is that of its pruning."""
    threads = threads.limit_by_work_size(60 * inputs.dataset.cells.size)
    model = None
    if getattr(settings, "monotonic", None):
        first_progress, progress = split_progress(progress, 2)
        model = _fit_if_monotonic(settings, inputs, threads, first_progress, records)
    model = model or fit_table(settings, InMemoryTable(settings, inputs, threads), threads, progress, records)
    return attach_curves(model, inputs.dataset)


def _fit_if_monotonic(
    settings: Settings, inputs: FitInputs, threads: ThreadPool, progress: Progress, records: list[PruningRecord] | None
) -> Model | None:
    """Fit without `monotonic`. Return that model if it obeys the constraints anyway, and otherwise None."""
    directions = encode_directions(settings, inputs.dataset.schema, inputs.dataset.target)
    table = InMemoryTable(remove_constraints(settings, ["monotonic"]), inputs, threads)
    model = fit_table(settings, table, threads, progress, records)
    tree, largest_tree = (replace(holder.tree, directions=directions) for holder in (model, model.sequence or model))
    surrogates = np.delete(largest_tree.tests, largest_tree.nodes["first_test"][~largest_tree.is_leaf])
    if np.take(directions, surrogates["feature"]).any() or not is_monotonic(tree, model.values[:, -1]):
        return None
    return replace(model, tree=tree, sequence=model.sequence and replace(model.sequence, tree=largest_tree))
