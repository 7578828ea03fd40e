"""The report's sections on stability, and on importance, drift and checks."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.duplicates import find_duplicates
from hornbeam.evaluation.estimate import estimate_on_latest_rows
from hornbeam.evaluation.importance import compute_mean_shapley_values, compute_permutation_importances
from hornbeam.evaluation.leaks import find_leaking_columns
from hornbeam.evaluation.overlap import count_shared_rows
from hornbeam.evaluation.stability import RESAMPLE_COUNT, SplitStability
from hornbeam.presentation.descriptions import describe_split
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.document import Block, Field, ReportTable, Section

_MAX_COLUMNS = 30


def build_stability_section(context: ReportContext, stabilities: list[SplitStability]) -> Section:
    model, rows = context.segment_model, []
    for stability in stabilities:
        column = model.schema.columns[model.tree.feature[stability.node]]
        threshold_range = ""
        if not math.isnan(stability.low):
            low, high = (
                math.floor(threshold) if column.kind != "number" else float(f"{threshold:.6g}")
                for threshold in (stability.low, stability.high)
            )
            threshold_range = (
                column.format_encoded_value(low)
                if low == high
                else f"{column.format_encoded_value(low)} to {column.format_encoded_value(high)}"
            )
        elif not math.isnan(stability.same_partition_share):
            threshold_range = f"the same groups of levels in {stability.same_partition_share:.0%} of those resamples"
        rows.append(
            [
                stability.node,
                describe_split(model, stability.node),
                stability.share,
                threshold_range,
                "" if stability.rival is None else model.schema.names[stability.rival],
            ]
        )
    fields = [
        Field("Node", "count"),
        Field("Split"),
        Field("Came back", "percent"),
        Field("Range of the cut"),
        Field("Main rival"),
    ]
    method = (
        f"The training rows were drawn again with replacement {RESAMPLE_COUNT} times. "
        "A split came back if its column was "
        "again the best among the drawn rows that reach its node. The range holds 90% of the thresholds that were then "
        "chosen. A split that seldom comes back has a rival that is about as good, so do not read it as the one cause."
    )
    blocks: list[Block] = [method, ReportTable("The top splits", fields, rows)] if rows else ["The tree has no splits."]
    return Section("Stability", "Stability", blocks)


def build_ensemble_stability_section(context: ReportContext) -> Section:
    names, models = context.model.schema.names, [fold.result.model for fold in context.folds]
    if not models:
        return Section("Stability", "Stability", ["There are too few rows to hold any out."])
    shares = np.bincount([f for model in models for f in model.used_features], minlength=len(names)) / len(models)
    importances, by_fold = context.model.importances, np.array([model.importances for model in models])
    order = np.lexsort((-shares, -importances))[: min(np.count_nonzero(shares + importances), _MAX_COLUMNS)].tolist()
    columns = importances, by_fold.min(axis=0), by_fold.max(axis=0), shares
    rows = [[names[feature], *(float(column[feature]) for column in columns)] for feature in order]
    method = (
        f"The whole fit was repeated {len(models)} times, each time without some of the rows. The table has each "
        "column's share of the gains, and its range over those fits. A column came back if that fit used it. One that "
        "seldom comes back, or whose share varies widely, is weak or has a rival, so do not read it as a cause."
    )
    fields = [
        Field("Column"),
        *(Field(name, "percent") for name in ("In this model", "Lowest", "Highest", "Came back")),
    ]
    return Section("Stability", "Stability", [method, ReportTable("The columns", fields, rows)])


class Check(NamedTuple):
    name: str
    is_passed: bool
    finding: str


def _check_duplicates(context: ReportContext) -> Check:
    training, test = context.training, context.test
    repeats = find_duplicates(training.cells, training.schema, training.y, training.count)
    findings = []
    if repeats.copies is not None:
        n_copies = len(training) - int(repeats.copies.max()) - 1
        findings.append(
            f"The training table has copies of earlier rows: {n_copies:,}. Each was held out with its original."
        )
    if test is not None and (shared_count := count_shared_rows(training, test)):
        findings.append(
            f"{shared_count:,} of the {len(test):,} test rows are also training rows, which flatters the test figures."
        )
    clear_finding = (
        "Some rows are equal, as is to be expected of columns with few values."
        if repeats.by_chance
        else "No training row is a copy of another."
    )
    return Check("Duplicates", not findings, " ".join(findings) or clear_finding)


def _check_dates(context: ReportContext) -> Check:
    model = context.model
    date_columns = [
        model.schema.names[f] for f in model.used_features if model.schema.columns[f].kind in ("date", "datetime")
    ]
    if not date_columns:
        return Check("Dates", True, "The model splits on no date.")
    finding = f"The model splits on {format_list(date_columns)}. All later rows will fall on one side of those splits."
    if context.folds and (
        latest_estimate := estimate_on_latest_rows(
            context.settings, context.inputs, model.used_features, context.threads
        )
    ):
        finding += " " + " ".join(repr(latest_estimate).split())
    return Check("Dates", False, finding)


def run_checks(context: ReportContext) -> list[Check]:
    can_leak = context.inputs.plan.has_enough_rows and len(context.model.schema.columns) > 1
    leaks = find_leaking_columns(context.inputs, context.model.used_features, context.threads) if can_leak else []
    leak_message = (
        f"Each of these gives the answer away by itself: {format_list(leaks)}. "
        "Leave out any that is known only after the outcome."
    )
    no_leak_message = "No column gives the answer away by itself." if can_leak else "The table is too small to check."
    identifiers = " ".join(f"{name} {reason}." for name, reason in context.identifiers.items())
    return [
        Check("Leaks", not leaks, leak_message if leaks else no_leak_message),
        Check("Identifiers", not identifiers, identifiers or "No column in the fit seems to identify the rows."),
        _check_duplicates(context),
        _check_dates(context),
    ]


def build_checks_section(context: ReportContext, check_results: list[Check]) -> Section:
    importances = compute_permutation_importances(context.evaluation.trials)
    shapley_means, output_name = compute_mean_shapley_values(context.model, context.test or context.training)
    order = np.lexsort((-importances, -shapley_means))[: min(len(context.model.used_features), _MAX_COLUMNS)].tolist()
    rows = [[context.model.schema.names[f], float(shapley_means[f]), float(importances[f])] for f in order]
    fields = [Field("Column"), Field("Mean absolute Shapley value", "number"), Field("Rise in loss", "percent")]
    blocks: list[Block] = [
        f"A column's mean absolute Shapley value is how far it moves the {output_name} for a typical row. Its rise in "
        f"loss is how much the loss on {context.evaluation.description} grows when its values are shuffled, as a share "
        "of the loss without the model. A column that is high in the first and not in the second moves the predictions "
        "without improving them.",
        ReportTable("Importance", fields, rows),
    ]
    if context.drift is None:
        blocks.append("No test rows were given, so drift was not measured.")
    else:
        header, *body = context.drift.table()
        blocks += [
            "From the training rows to the test rows, the population stability "
            f"index over the {context.drift.segment_name} is {context.drift.describe_psi()}",
            ReportTable("Drift from training to test", [Field(name.capitalize()) for name in header], body),
        ]
    results = [[check.name, "passed" if check.is_passed else "look into it", check.finding] for check in check_results]
    blocks.append(ReportTable("Checks", [Field("Check"), Field("Result"), Field("Finding")], results))
    return Section("Importance, drift and checks", "Checks", blocks)
