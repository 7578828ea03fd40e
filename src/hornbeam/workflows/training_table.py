"""Convert a file to the inputs of a fit: infer column types, drop identifiers, and infer the task."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.identifiers import get_identifier_reason
from hornbeam.data.schema import CELL_OPTIONS, Schema, Source, Target
from hornbeam.data.series import Series
from hornbeam.evaluation.estimate import Estimate, fit_and_estimate
from hornbeam.evaluation.scoring import score_model
from hornbeam.io.columns import infer_columns
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.learners.configuration import adapt_to_exposure, build_settings, check_settings
from hornbeam.learners.fit import describe_outliers, fit_any_model
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.settings import AnySettings
from hornbeam.model.base import BaseModel
from hornbeam.objectives.base import Task
from hornbeam.objectives.registry import get_objective, infer_task
from hornbeam.objectives.scores import Scores
from hornbeam.presentation.decisions import describe_decisions
from hornbeam.utils.formatting import format_amount, format_count
from hornbeam.utils.notes import log_notes
from hornbeam.utils.progress import show_progress
from hornbeam.utils.threads import ThreadPool, resolve_thread_count
from hornbeam.workflows.labeled_table import LabeledRows, add_validation_table, drop_unlabeled_rows
from hornbeam.workflows.roles import RoleRequest, find_columns, resolve_column_roles
from hornbeam.workflows.sources import open_table

_CODE_PATTERN = re.compile("[A-Z]{2,6}")
_BOOLEAN_WORDS = {"YES", "NO", "OK", "NOK"}
_COMMON_TARGET_NAMES = ("class", "target", "label", "outcome", "response", "y")
_KIND_TITLES = {
    "number": "Numbers",
    "category": "Categories",
    "ordered": "Ordered",
    "date": "Dates",
    "datetime": "Times",
    "time": "Times of day",
    "duration": "Durations",
}


class TrainingFile(NamedTuple):
    rows: LabeledRows
    target: str
    task: Task
    categorical: list[str]
    source: Source
    is_target_named: bool  # by the user
    locate_row: Callable[[int], str]  # formats the file location of a row index
    has_duration: bool

    def build_settings(self, algorithm: str, given_settings: Mapping[str, Any], **fallbacks: Any) -> Any:
        if self.has_duration:
            if algorithm != "cart":
                raise ValueError("--duration fits a survival tree by CART, so it takes no other --algorithm")
            algorithm = "survival"
        fallbacks["categorical_features"] = self.categorical or "auto"
        return adapt_to_exposure(build_settings(algorithm, self.task, given_settings, **fallbacks), self.rows.exposure)

    def build_inputs(self, settings: AnySettings) -> FitInputs:
        """Encode the rows for `settings`, and log the assumptions made."""
        inputs = self.rows.build_inputs(settings)
        self.rows.log_zero_weights()
        dataset = replace(inputs.dataset, target=replace(inputs.dataset.target, name=self.target))
        self.log_description(dataset.schema, dataset.target, dataset.n_rows)
        if dataset.count is not None:
            total = format_amount(dataset.n_rows)
            log_notes(
                f"The weights are counts, so {len(dataset):,} rows count as {total}, unless --weights is relative."
            )
        log_notes(*(f"In {self.locate_row(row)}, {text}." for row, text in describe_outliers(dataset, settings)))
        return inputs.with_dataset(dataset)

    def log_description(self, schema: Schema, target: Target, row_count: float) -> None:
        """Log the inferred `target`, task and column kinds of `schema`."""
        task, *remarks = get_objective(target).describe_task(self.source.roles.exposure)
        position = "" if self.is_target_named else " (the last column)"
        log_notes(f"Target: {target.name}{position}; {task}; {format_count(row_count, 'row')}.", *remarks)
        for kind, title in _KIND_TITLES.items():
            columns = [c.name + f" ({len(c.levels):,})" * bool(c.levels) for c in schema.columns if c.kind == kind]
            if columns:
                log_notes(f"{title}: {format_list(columns, 20)}.")


def read_training_file(
    data: str, options: ReadOptions, request: RoleRequest, given_settings: Mapping[str, Any]
) -> TrainingFile:
    """Open `data` and infer its column types, for a fit with `given_settings`."""
    table = open_table(data, options)
    names, categorical = resolve_column_roles(request, table).list_typed_columns(request.resolve_task(given_settings))
    columns, notes = infer_columns(table, names, options, categorical, given_settings.get("n_jobs"))
    log_notes(*notes)
    return prepare_training_file(columns, table, options, request, given_settings)


def prepare_training_file(
    columns: dict[str, Series],
    table: RawTable,
    options: ReadOptions,
    request: RoleRequest,
    given_settings: Mapping[str, Any],
) -> TrainingFile:
    """Drop identifiers and unlabeled rows from the typed `columns`, and infer the task."""
    selection, task = resolve_column_roles(request, table), request.resolve_task(given_settings)
    target, y = selection.target, columns[selection.target]
    _check_class_named_na(y, target)
    required = [*find_columns(request.use, table.frame.columns, "--use"), *selection.categorical]
    required += [name for name in selection.features if _is_constrained(name, given_settings)]
    X = _drop_identifiers({name: columns[name] for name in selection.features}, y, required)
    role_columns = {role: None if name is None else columns[name] for role, name in asdict(selection.roles).items()}
    rows = drop_unlabeled_rows(LabeledRows(X, y, **role_columns), target, table, request.duration is not None)
    if not (y.has_levels or y.kind == "number" or task == "classification"):
        raise ValueError(f"the target {target!r} holds {y.kind}s; name another with --target")
    if task is None:
        task = infer_task(rows.y, len(rows.y))
        if task == "classification" and not y.has_levels and len(np.unique(rows.y.values)) > 2:
            log_notes(f"Took the few whole numbers in {target} for classes; --task regression predicts a number.")
    if request.target is None and target.lower() not in _COMMON_TARGET_NAMES:
        for name in [name for name in X if name.lower() in _COMMON_TARGET_NAMES][:1]:
            log_notes(f"The last column, {target}, is taken for the target. Did you mean --target {name}?")

    def locate_row(row: int) -> str:
        return table.format_location(int(np.flatnonzero(~y.is_missing)[row]))

    cell_options = {name: value for name in CELL_OPTIONS if (value := getattr(options, name))}
    names = tuple(table.frame.columns)
    labels = {name: label for name, label in table.labels.items() if name in X or name == target}
    source = Source(names, table.has_header, selection.roles, table.extra_header_digests, cell_options, labels)
    is_target_named, has_duration = request.target is not None, request.duration is not None
    return TrainingFile(rows, target, task, selection.categorical, source, is_target_named, locate_row, has_duration)


def _is_constrained(column: str, given_settings: Mapping[str, Any]) -> bool:
    entries = (
        entry for name in ("monotonic", "first_splits", "ordered", "rounding") for entry in given_settings.get(name, ())
    )
    return any(re.match(rf"\s*{re.escape(column)}(?!\w)", entry, re.IGNORECASE) for entry in entries)


def _drop_identifiers(X: dict[str, Series], y: Series, required: list[str]) -> dict[str, Series]:
    for name in list(X):
        if len(X) > 1 and name not in required and (reason := get_identifier_reason(name, X[name], y)):
            log_notes(f"Left out {name}, which {reason}; --use keeps it.")
            del X[name]
    return X


def _check_class_named_na(y: Series, target: str) -> None:
    """Raise if "NA" in `y` could be a class, such as North America among EU and APAC, and not a missing value."""
    if y.spellings.get("NA", "") is not None or y.format is None or y.format.missing_words is not None:
        return
    classes = sorted(map(str, y.levels))
    if (
        classes
        and all(map(_CODE_PATTERN.fullmatch, classes))
        and 2 in map(len, classes)
        and not set(classes) <= _BOOLEAN_WORDS
    ):
        raise ValueError(
            f"'NA' in the target {target!r} may be a missing value, or a class like {format_list(classes, 3)}; "
            "pass --na '' if it is a class, or --na NA if it is missing"
        )


class FileFit(NamedTuple):
    model: BaseModel
    estimate: Estimate | None
    validation: Scores | None  # on the rows that chose the tree's size
    decisions: list[str]  # sentences, if there are costs


def fit_file(
    data: str,
    validation: str | None,
    options: ReadOptions,
    request: RoleRequest,
    algorithm: str,
    given_settings: Mapping[str, Any],
    with_estimate: bool,
) -> FileFit:
    """Fit `data` with `given_settings`. `validation` names a table on which to choose the tree's size."""
    training = read_training_file(data, options, request, given_settings)
    settings = training.build_settings(algorithm, given_settings)
    check_settings(settings, has_validation=validation is not None)
    inputs, result = training.build_inputs(settings), None
    if validation is not None:
        inputs = add_validation_table(inputs, validation, options, training.source)
    with show_progress("Fitting") as on_progress:
        if with_estimate and inputs.plan.has_enough_rows:
            model, result = fit_and_estimate(settings, inputs, on_progress)
        else:
            if with_estimate:
                log_notes("There are too few rows, or groups, to estimate the accuracy.")
            model = fit_any_model(settings, inputs, ThreadPool(resolve_thread_count(settings.n_jobs)), on_progress)
    scores = None if inputs.validation is None else score_model(model, inputs.validation)
    return FileFit(
        replace(model, source=training.source), result, scores, describe_decisions(model, inputs.dataset.cells)
    )
