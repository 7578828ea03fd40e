"""Reading and validating a fit's inputs: the table, the target, the weights and the validation plan."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.data.encoding import encode_table
from hornbeam.data.feature_matrix import SparseFeatureMatrix, take_rows
from hornbeam.data.schema import UNSEEN, Array, Target
from hornbeam.data.table import Table, infer_table, to_nonempty_frame
from hornbeam.data.targets import read_weights
from hornbeam.learners.configuration import get_criterion_name, get_variance_power, select_objective_for, uses_deviance
from hornbeam.learners.redacted_columns import infer_redacted_columns
from hornbeam.learners.settings import AnySettings, CHAIDSettings
from hornbeam.model.base import BaseModel
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count
from hornbeam.validation.plan import ValidationPlan, build_validation_plan

_MAX_MEAN_SURVEY_WEIGHT = 10


@dataclass(frozen=True)
class FitInputs:
    """The encoded inputs of a fit."""

    plan: ValidationPlan
    validation: Dataset | None = None
    is_fold: bool = False  # the rows are the training part of a fold, and their model is only scored

    @property
    def dataset(self) -> Dataset:
        return self.plan.dataset

    def with_dataset(self, dataset: Dataset) -> FitInputs:
        """Return the inputs with `dataset`, which is another form of the same rows."""
        return replace(self, plan=replace(self.plan, dataset=dataset))

    def follow(self, model: BaseModel) -> FitInputs:
        """Return the inputs with which rows are held out as they were in the fit of `model`."""
        return replace(self, plan=self.plan.follow(model.validation_kind))

    def with_validation_set(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> FitInputs:
        validation = self.dataset.encode_validation_rows(X, y, sample_weight, exposure)
        if not len(validation):
            raise ValueError("every validation row has a weight of zero")
        return replace(self, validation=validation)

    def with_holdout(self, share: float) -> FitInputs:
        """Return the inputs with `share` of the rows as validation rows. The seed is fixed, so edits are repeatable."""
        if not 0 <= share < 1 or (share and self.validation is not None):
            raise ValueError(
                f"the share to hold out must be from 0 to below 1, and 0 with validation rows, not {share}"
            )
        if not share:
            return self
        trained, held_out = self.plan.split_holdout(share, seed=0, groups_duplicates=True)
        if not (trained.any() and held_out.any()):
            raise ValueError("there are too few rows to hold some out")
        return replace(self, plan=self.plan.take(trained), validation=self.dataset.take_fractions(held_out))

    def take_fold(self, training_shares: Array) -> FitInputs:
        return replace(self, plan=self.plan.take(training_shares), is_fold=True)


def read_inputs(
    settings: AnySettings,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    groups: Any = None,
    time: Any = None,
    exposure: Any = None,
    like: BaseModel | None = None,
) -> FitInputs:
    frame, threads = to_nonempty_frame(X), ThreadPool(resolve_thread_count(settings.n_jobs))
    dataset = read_dataset(settings, frame, y, sample_weight, threads, like, exposure)
    return FitInputs(build_validation_plan(dataset, frame.n_rows, getattr(settings, "cv", None), y, groups, time))


def read_dataset(
    settings: AnySettings,
    X: Any,
    y: Any,
    sample_weight: Any,
    threads: ThreadPool,
    like: BaseModel | None = None,
    exposure: Any = None,
    keeps_new_levels: bool = False,
) -> Dataset:
    """Encode `X` and `y`. Infer the column types or, if `like` is given, use those of that model."""
    frame = to_nonempty_frame(X)
    if like is None:
        target, encoded_y = select_objective_for(settings, exposure is not None).infer_target(y, frame.n_rows)
    else:
        target, encoded_y = like.target, like.objective.encode(y, frame.n_rows)
        like.objective.check_known(encoded_y, y, is_training=True)
    weight = read_weights(sample_weight, frame.n_rows)
    count = weight if settings.weights == "counts" else None
    row_counts = count if count is not None or weight is None else weight > 0
    class_rows = get_objective(target).count_class_rows(encoded_y, row_counts)
    if like is None:
        target = configure_target(target, settings, class_rows)
    durations = get_objective(target).read_durations(exposure, frame.n_rows)
    target = get_objective(target).fit_baseline(encoded_y, durations, weight)
    objective = get_objective(target)
    encoded_y, exposures = objective.apply_exposure(encoded_y, exposure)
    if exposures is not None:
        unit = np.average(exposures[exposures > 0], weights=None if weight is None else weight[exposures > 0])
        target = replace(target, exposure_unit=float(unit))
        weight = exposures * (1.0 if weight is None else weight)
    class_weight = None
    if (requested_weights := getattr(settings, "class_weight", None)) is not None:
        class_weight = compute_class_weights(requested_weights, target, class_rows)
        weight = class_weight[encoded_y] * (1.0 if weight is None else weight)
    kept_rows = None
    if weight is not None:
        if not weight.any():
            raise ParameterError(t"`class_weight` is zero for every row, so there are no rows to learn from")
        if weight is not count:
            weight = weight / weight.max()  # so that the sum cannot overflow
        if not weight.all():
            kept_rows = np.flatnonzero(weight)
            encoded_y, weight = encoded_y[kept_rows], weight[kept_rows]
            count, exposures, durations = (
                None if column is None else column[kept_rows] for column in (count, exposures, durations)
            )
        weight = weight * ((len(weight) if count is None else count.sum()) / weight.sum())
    if uses_deviance(settings):
        check_deviance_target(settings, float(encoded_y.min()), float(encoded_y.max()))
    objective.check_range(encoded_y)
    if like is None:
        table = infer_table(frame, settings.categorical_features, threads, kept_rows, settings.ordered)
    else:
        schema = infer_redacted_columns(like.schema, frame, kept_rows, settings.ordered)
        cells = encode_table(frame, schema)
        if not (keeps_new_levels or isinstance(cells, SparseFeatureMatrix)):  # the search must treat them as missing
            has_levels = [column.has_levels for column in schema.columns]
            cells = np.where(has_levels & (cells == UNSEEN), np.nan, cells)
        table = Table(schema, cells if kept_rows is None else take_rows(cells, kept_rows))
    dataset = Dataset(
        table.schema, target, table.cells, encoded_y, weight, count, class_weight, kept_rows, exposures, durations
    )
    if isinstance(settings, CHAIDSettings):
        _check_survey_weights(dataset)
    return dataset


def _check_survey_weights(dataset: Dataset) -> None:
    """Raise if the weights add up to a population, which as counts would make nearly every test significant."""
    mean_count = dataset.n_rows / len(dataset)
    if dataset.has_fractional_counts and mean_count > _MAX_MEAN_SURVEY_WEIGHT:
        raise ParameterError(
            t"CHAID takes weights for numbers of cases, but these are not whole and average {mean_count:,.0f}; "
            t"pass `weights='relative'` if they add up to a population, or round them if they are counts"
        )


def configure_target(target: Target, settings: AnySettings, class_rows: Array) -> Target:
    """Return `target` with the power that `settings` give, and the event that they and the rows of each class give."""
    target = replace(target, power=get_variance_power(settings))
    target = get_objective(target).select_event(getattr(settings, "event", None), class_rows)
    get_objective(target).check_threshold(getattr(settings, "threshold", None))
    if getattr(settings, "monotonic", None):
        get_objective(target).check_event_is_stable(class_rows)
    return target


def check_deviance_target(settings: AnySettings, min_target: float, max_target: float) -> None:
    if min_target < 0 or max_target == 0:
        criterion = f"criterion={get_criterion_name(settings)!r}"
        raise ParameterError(t"{criterion:parameter} needs a target that is never negative and not all zero")


def compute_class_weights(class_weight: Any, target: Target, class_rows: Array) -> Array:
    """Return a weight per class of `target`, from the setting `class_weight`."""
    if isinstance(class_weight, str):
        balanced: Array = class_rows.sum() / np.count_nonzero(class_rows) / np.where(class_rows > 0, class_rows, 1)
        return balanced
    target_column = target.as_column()
    codes = {label: int(target_column.encode_level(label)) for label in class_weight}
    # A fold may lack a class, so an unknown label is an error only if some class also has no weight.
    unknown_labels = [label for label, code in codes.items() if code < 0]
    if unknown_labels and len(class_weight) - len(unknown_labels) < target.n_classes:
        raise ParameterError(
            t"`class_weight` names {unknown_labels[0]!r}, which is not one of the classes {target.class_names}"
        )
    weights = np.ones(target.n_classes + 1)
    weights[list(codes.values())] = list(class_weight.values())
    return weights[:-1]
