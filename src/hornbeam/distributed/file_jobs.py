"""`fit` and `predict` on many files, with --dask or --scheduler."""

import contextlib
import itertools
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import WarningCollector
from hornbeam.data.schema import Array, Column
from hornbeam.data.series import Series
from hornbeam.data.targets import validate_weights
from hornbeam.data.text.values import CellError
from hornbeam.distributed.cluster import ClusterSession, create_task, open_session, wrap_constant
from hornbeam.distributed.files import create_read_tasks
from hornbeam.distributed.fit import check_for_cluster, fit_parts
from hornbeam.distributed.sketch import Part, rows_repeat_by_chance
from hornbeam.evaluation.cutoffs import add_cutoffs
from hornbeam.evaluation.estimate import HOLDOUT_METHOD_DESCRIPTION, Estimate, add_checks
from hornbeam.evaluation.scoring import score_model
from hornbeam.evaluation.verdicts import judge_against_chance
from hornbeam.io.columns import find_column, read_training_series
from hornbeam.io.inference import TypeInference
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.sketch import merge_sketches, scan_column
from hornbeam.io.tables import get_expected_columns, get_validation_columns
from hornbeam.learners.configuration import build_settings
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.model.base import BaseModel
from hornbeam.model.ensemble import get_segment_model
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.objectives.base import Task
from hornbeam.objectives.class_labels import MAX_NUMERIC_CLASSES
from hornbeam.objectives.registry import infer_task
from hornbeam.objectives.scores import Scores, add_scores
from hornbeam.presentation.decisions import describe_decisions
from hornbeam.utils.extras import require_extra
from hornbeam.utils.formatting import format_count, format_percent
from hornbeam.utils.notes import log_notes
from hornbeam.utils.progress import show_progress
from hornbeam.validation.plan import TEST_SHARE
from hornbeam.workflows.batch_prediction import OutputOptions, predict_table
from hornbeam.workflows.roles import ColumnSelection, RoleRequest, resolve_column_roles
from hornbeam.workflows.training_table import FileFit, prepare_training_file

with require_extra("dask"):
    import distributed

_HEAD_ROWS = 100_000  # of the first block, from which identifiers and the task are inferred
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 200_000, 10_000_000  # that are gathered for the checks of an estimate
_ROW_BITS = 32  # a row of the whole table is `block << _ROW_BITS | row`


@contextlib.contextmanager
def _connect_to_cluster(scheduler: str | None) -> Iterator[ClusterSession]:
    local_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    client = distributed.Client(**local_options) if scheduler is None else distributed.Client(scheduler)
    with client, open_session() as session:
        yield session


def _take_head(table: RawTable) -> RawTable:
    return replace(table, frame=table.frame.head(_HEAD_ROWS))


def _sketch_text_columns(table: RawTable, names: list[str]) -> tuple[dict[str, pl.DataFrame], list[str]]:
    sources = {name: find_column(name, table.frame.columns, f"the fit in {table.file_name}") for name in names}
    sketches = {
        name: scan_column(table.frame[source]).sketch for name, source in sources.items() if table.is_text(source)
    }
    return sketches, table.notes


def _infer_columns(
    session: ClusterSession,
    tables: list[Any],
    head: RawTable,
    selection: ColumnSelection,
    task_name: Task | None,
    read_options: ReadOptions,
) -> dict[str, Column]:
    """Infer the format of each text column from all of `tables`, so that it equals that of a single whole file."""
    names, categorical = selection.list_typed_columns(task_name)
    if not any(map(head.is_text, names)):
        return {}
    by_block, notes = zip(*session.run([create_task(_sketch_text_columns, table, names) for table in tables]))
    sketches = {name: merge_sketches([block[name] for block in by_block if name in block]) for name in by_block[0]}
    inference = TypeInference(sketches, read_options, head.separator, head.typed_numbers)
    try:
        columns = {name: inference.column(name, name in categorical) for name in sketches}
    except CellError as error:
        table = next(table for table, block in zip(tables, by_block) if error.text in block[error.column]["text"])
        raise error.at(session.run([create_task(RawTable.locate_text, table, error.text, error.column)])[0]) from None
    for text in dict.fromkeys(itertools.chain(*notes, inference.notes)):
        log_notes(text)
    return columns


class _ReadPlan(NamedTuple):
    """The parameters for converting each block to a `Part`."""

    columns: dict[str, Column]
    selection: ColumnSelection
    options: ReadOptions
    hash_columns: list[str]  # the columns whose hash picks the rows for the estimate; if none, it is a random draw

    def read_series(self, table: RawTable, name: str) -> Series:
        source = find_column(name, table.frame.columns, f"the fit in {table.file_name}")
        return read_training_series(table, source, self.columns.get(name), self.options)


def _read_part(table: RawTable, plan: _ReadPlan, block_index: int = 0, is_test: bool | None = None) -> Part:
    """Return the rows of `table` that have a target. Given `is_test`, return only the test or the training rows."""
    selection = plan.selection
    X = {name: plan.read_series(table, name) for name in selection.features}
    y = plan.read_series(table, selection.target)
    is_selected = ~y.is_missing
    if is_test is not None:
        keys = pl.int_range(len(y), eager=True) + (block_index << _ROW_BITS)
        if plan.hash_columns:
            sources = [find_column(name, table.frame.columns, "the estimate") for name in plan.hash_columns]
            keys = pl.DataFrame([table.frame[name].cast(pl.String) for name in sources]).hash_rows()
        is_selected &= (keys.hash(1).to_numpy() < TEST_SHARE * 2.0**64) == is_test
    rows = slice(None) if is_selected.all() else np.flatnonzero(is_selected)
    weight, group = (
        name and plan.read_series(table, name).take(rows) for name in (selection.roles.weight, selection.roles.group)
    )
    return Part({name: series.take(rows) for name, series in X.items()}, y.take(rows), weight, group)


class _BlockSummary(NamedTuple):
    row_count: int
    unlabeled_count: int
    zero_weight_count: int
    target_numbers: Array  # the lowest few


def _inspect_block(table: RawTable, plan: _ReadPlan) -> _BlockSummary:
    y, weight = plan.read_series(table, plan.selection.target), plan.selection.roles.weight
    numbers = np.empty(0) if y.has_levels else np.unique(y.values[~y.is_missing])
    zero_weight_count = 0 if weight is None else int((plan.read_series(table, weight).values == 0).sum())
    return _BlockSummary(len(y), int(y.is_missing.sum()), zero_weight_count, numbers[: MAX_NUMERIC_CLASSES + 1])


def _sample_block(table: RawTable, names: list[str], share: float, seed: int) -> pl.DataFrame:
    columns = {name: table.frame[find_column(name, table.frame.columns, "the estimate")] for name in names}
    return pl.DataFrame(columns).filter(np.random.default_rng(seed).random(table.frame.height) < share)


def _score_part(model: BaseModel, part: Part) -> Scores | None:
    weights = validate_weights(part.weight, len(part.y))
    if not len(part.y) or (weights is not None and not weights.any()):
        return None
    return score_model(model, read_labeled_rows(model, part.X, part.y, weights, findings=WarningCollector()), n_jobs=1)


def fit_files(
    data: str,
    validation: str | None,
    read_options: ReadOptions,
    roles: RoleRequest,
    algorithm: str,
    given: Mapping[str, Any],
    estimate: bool,
    scheduler: str | None,
) -> FileFit:
    """Do what `fit_file` does, on the cluster at `scheduler` or, if that is None, on a local one."""
    task_name = roles.resolve_task(given)
    settings = build_settings(algorithm, task_name or "classification", given)
    check_for_cluster(settings, validation is not None, False, roles.time is not None)
    if roles.exposure or roles.duration:
        raise ValueError(f"{'--exposure' if roles.exposure else '--duration'} does not work on a Dask cluster")
    tables = create_read_tasks(data, read_options, None)
    with _connect_to_cluster(scheduler) as session:
        (head,) = session.run([create_task(_take_head, tables[0])])
        selection = resolve_column_roles(roles, head)
        plan = _ReadPlan(
            _infer_columns(session, tables, head, selection, task_name, read_options), selection, read_options, []
        )
        typed_series = {name: plan.read_series(head, name) for name in selection.list_typed_columns(task_name)[0]}
        training = prepare_training_file(typed_series, head, read_options, roles, given)
        features = list(training.rows.X)
        hash_columns = [] if rows_repeat_by_chance(Part(training.rows.X, training.rows.y)) else features
        shared_plan = wrap_constant(
            plan._replace(
                selection=selection._replace(features=features),
                hash_columns=[selection.roles.group] if selection.roles.group else hash_columns,
            )
        )
        summaries = session.run([create_task(_inspect_block, table, shared_plan) for table in tables])
        row_counts, unlabeled_counts, zero_weight_counts, values = zip(*summaries)
        for counts, cause in ((unlabeled_counts, f"with no {training.target}"), (zero_weight_counts, "of weight 0")):
            if sum(counts):
                log_notes(f"In all the files, left out {format_count(sum(counts), 'row')} {cause}.")
        target_values = np.concatenate(values)
        if not task_name and len(target_values):
            training = training._replace(task=infer_task(target_values, len(target_values)))
        settings = training.build_settings(algorithm, given)
        validation_parts = None
        if validation is not None:
            expected = get_validation_columns(features, training.target, training.source)
            validation_parts = [
                create_task(_read_part, table, shared_plan)
                for table in create_read_tasks(validation, read_options, expected)
            ]

        def fit(label: str, is_test: bool | None) -> BaseModel:
            parts = [create_task(_read_part, table, shared_plan, index, is_test) for index, table in enumerate(tables)]
            with show_progress(label) as progress:
                return fit_parts(settings, parts, validation_parts, training.target, progress)

        model = fit("Fitting", None)
        y = training.rows.y
        spellings = {text: level for text, level in y.spellings.items() if level in (None, *model.target.class_names)}
        target = replace(model.target, spellings=spellings, format=y.format)
        model = replace(model, target=target, source=training.source)
        training.log_description(model.schema, model.target, get_segment_model(model).tree.nodes[0].count)
        shared_model = wrap_constant(model)
        by_part = session.run([create_task(_score_part, shared_model, part) for part in validation_parts or ()])
        result = FileFit(
            model, None, add_scores(list(filter(None, by_part))) if any(by_part) else None, describe_decisions(model)
        )
        if not estimate:
            return result
        holdout_model = wrap_constant(fit("Estimating", False))
        by_block = session.run(
            [
                create_task(_score_part, holdout_model, create_task(_read_part, t, shared_plan, i, True))
                for i, t in enumerate(tables)
            ]
        )
        if not (scored := [scores for scores in by_block if scores is not None]):
            return result

        def gather_sample() -> FitInputs:
            share = min(_MAX_SAMPLE_CELLS / len(typed_series), _MAX_SAMPLE_ROWS) / sum(row_counts)
            if share < 1:
                log_notes(f"The checks for leaks and dates use a sample of {format_percent(share)} of the rows.")
            samples = session.run(
                [create_task(_sample_block, t, list(typed_series), share, i) for i, t in enumerate(tables)]
            )
            sample = replace(head, frame=pl.concat(samples, how="vertical_relaxed"))
            X, y, weight, groups = _read_part(sample, plan._replace(selection=selection._replace(features=features)))
            return read_inputs(settings, X, y, weight, groups=groups)

        scores = add_scores(scored)
        figures = model.objective.pool_metrics([scores], is_forward=False)
        verdict = judge_against_chance(scores, figures, "unseen rows")
        unchecked = Estimate(model.objective, figures, HOLDOUT_METHOD_DESCRIPTION, verdict=verdict)
        return result._replace(
            model=add_cutoffs(model, scores, f"unseen rows, by {HOLDOUT_METHOD_DESCRIPTION}"),
            estimate=add_checks(unchecked, model, scores.skill, settings, gather_sample),
        )


def _predict_block(
    table: RawTable, model: BaseModel, reader: ModelReader, outputs: OutputOptions
) -> tuple[pl.DataFrame, ModelReader]:
    reader = reader.copy_without_findings()
    return pl.concat(predict_table(model, table, reader, outputs)), reader


def predict_files(
    model: BaseModel, data: str, read_options: ReadOptions, outputs: OutputOptions, scheduler: str | None
) -> Iterator[pl.DataFrame]:
    """Yield the predictions of `model` for `data`, a few blocks at a time, in the order of the file names."""
    tables, shared_model = (
        iter(create_read_tasks(data, read_options, get_expected_columns(model))),
        wrap_constant(model),
    )
    reader, findings = ModelReader(read_options, n_jobs=1), WarningCollector()
    with _connect_to_cluster(scheduler) as session:
        batch_size = 1  # the first block goes alone, since it settles any format that the model lacks
        while table_batch := list(itertools.islice(tables, batch_size)):
            batch_size = 2 * session.n_threads
            for batch, used_reader in session.run(
                [create_task(_predict_block, table, shared_model, reader, outputs) for table in table_batch]
            ):
                findings.add(used_reader.findings)
                reader = used_reader.copy_without_findings()
                yield batch
    log_notes(*findings.iter_messages())
