"""Build and write the validation report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hornbeam.data.data_warnings import WarningCollector
from hornbeam.data.encoding import encode_table, find_column_name
from hornbeam.data.identifiers import get_identifier_reason
from hornbeam.data.table import to_nonempty_frame
from hornbeam.data.targets import read_single_column
from hornbeam.evaluation.drift import DriftCounter
from hornbeam.evaluation.stability import SplitStability, compute_split_stability
from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.settings import EnsembleSettings
from hornbeam.learners.uncapping import cap_outliers
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel, get_any_model, unwrap_search
from hornbeam.model.durations import accept_duration
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.model.model import Model
from hornbeam.model.redaction import restore_columns
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.descriptions import describe_size
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.data import build_data_section
from hornbeam.reporting.document import Section
from hornbeam.reporting.page import render_report_page
from hornbeam.reporting.performance import build_performance_section
from hornbeam.reporting.rivals import build_size_section
from hornbeam.reporting.robustness import (
    build_checks_section,
    build_ensemble_stability_section,
    build_stability_section,
    run_checks,
)
from hornbeam.reporting.segments import build_ensemble_section, build_tree_section
from hornbeam.reporting.summary import build_summary_section
from hornbeam.reporting.workbook import write_workbook
from hornbeam.utils.files import FilePath, open_atomic, write_atomic
from hornbeam.utils.progress import Progress, show_progress
from hornbeam.utils.threads import ThreadPool, resolve_thread_count


def check_report_suffix(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm", ".xlsx"):
        raise ValueError(f"cannot write the report to {path}: the name must end in .html or .xlsx")


def _find_identifiers(model: BaseModel, X: Any, y: Any) -> dict[str, str]:
    frame = to_nonempty_frame(X)
    if not frame.named:
        return {}
    target, reasons = read_single_column(y, frame.n_rows, "y"), {}
    for name in model.schema.names:
        column_name = find_column_name(name, frame.names)
        if column_name is not None and (
            reason := get_identifier_reason(name, frame[frame.names.index(column_name)], target)
        ):
            reasons[name] = reason
    return reasons


def _measure_stability(context: ReportContext, progress: Progress) -> list[SplitStability]:
    if not isinstance(model := context.model, Model) or isinstance(settings := context.settings, EnsembleSettings):
        return []
    grower = Grower(cap_outliers(context.training, settings), settings, model.costs, context.threads)
    return compute_split_stability(model.tree, grower, context.threads, progress)


def _build_sections(context: ReportContext, with_challenger: bool) -> list[Section]:
    model = context.model
    with show_progress("Reporting") as report_progress:
        stabilities = _measure_stability(context, lambda fraction: report_progress(0.3 * fraction))
        performance = build_performance_section(context)
        report_progress(0.5)
        check_results = run_checks(context)
        diagnostics = build_checks_section(context, check_results)
        report_progress(0.65)
        size_section = build_size_section(context, with_challenger)
        report_progress(1.0)
    summary = build_summary_section(context, stabilities, check_results, with_challenger)
    if isinstance(model, Ensemble):
        structure, stability = build_ensemble_section(context, model), build_ensemble_stability_section(context)
    else:
        structure, stability = build_tree_section(context), build_stability_section(context, stabilities)
    return [summary, build_data_section(context), structure, performance, stability, size_section, diagnostics]


def build_report_context(
    model: BaseModel,
    inputs: FitInputs,
    test: Dataset | None,
    notes: Sequence[str],
    findings: WarningCollector | None = None,
    identifiers: dict[str, str] | None = None,
) -> ReportContext:
    model.check_reproducible()
    settings, findings, drift = get_model_settings(model), WarningCollector() if findings is None else findings, None
    if test is not None:
        counter = DriftCounter(model, findings)
        counter.add_batch(test.cells, None if test.weight is None else test.population_weights)
        drift = counter.compute_drift()
    remarks = list(dict.fromkeys([*notes, *findings.iter_messages()]))
    threads = ThreadPool(resolve_thread_count(settings.n_jobs))
    return ReportContext(model, settings, inputs, test, drift, identifiers or {}, remarks, threads)


def _format_title(model: BaseModel) -> str:
    return f"Validation report: {model.target.name}"


def render_report(context: ReportContext, with_challenger: bool = True) -> str:
    kind = ALGORITHM_NAMES[context.model.algorithm] + " decision tree" * isinstance(context.model, Model)
    subtitle = f"{kind}, {describe_size(context.model)}"
    return render_report_page(_format_title(context.model), subtitle, _build_sections(context, with_challenger))


@accept_duration
def report(
    model: Any,
    X: Any,
    y: Any,
    path: FilePath,
    X_test: Any = None,
    y_test: Any = None,
    *,
    sample_weight: Any = None,
    sample_weight_test: Any = None,
    exposure: Any = None,
    exposure_test: Any = None,
    groups: Any = None,
    time: Any = None,
    challenger: bool = True,
    notes: Sequence[str] = (),
) -> None:
    """Write the validation report for a fitted model, as one web page that also prints well, or as an Excel workbook.

    Args:
        model: A fitted estimator.
        X: The rows that it was fitted on.
        y: Their target.
        path: A file ending in `.html` or `.xlsx`.
        X_test: Rows that played no part in the fit. Without them, the report relies on cross-validation.
        y_test: Their target.
        sample_weight: The training rows' weights.
        sample_weight_test: The test rows' weights.
        exposure: The training rows' exposure, if the model predicts rates.
        exposure_test: The test rows' exposure.
        groups: A label per training row. Rows that share one are held out together.
        time: A date or number per training row. The folds then test on later rows. If the model was fitted with
            `groups` or `time`, one of them must be given.
        challenger: Whether to fit a boosted model and a tree sum for comparison, which takes most of the time.
        notes: Sentences on how the data was prepared, for the record.

    Examples:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from hornbeam import CARTClassifier, report
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> report(CARTClassifier().fit(X, y), X, y, "report.html", challenger=False)
    """
    check_report_suffix(path)
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test must be given together")
    fitted = get_any_model(model)
    settings = get_model_settings(fitted)
    splitter = getattr(unwrap_search(model), "cv", None)  # the estimator has it, and its saved settings do not
    if hasattr(splitter, "split") or isinstance(splitter, list):
        vars(settings)["cv"] = splitter
    inputs = read_inputs(settings, X, y, sample_weight, groups=groups, time=time, exposure=exposure, like=fitted)
    inputs = inputs.follow(fitted)
    if fitted.validation_kind == "custom" and inputs.plan.kind == "random":
        notes = [*notes, "The model file does not hold the fit's splitter, so rows were held out at random."]
    fitted = restore_columns(fitted, inputs.dataset.schema)
    test, findings = None, WarningCollector()
    if X_test is not None:
        test = read_labeled_rows(fitted, X_test, y_test, sample_weight_test, exposure_test, findings)
        test = replace(test, cells=encode_table(to_nonempty_frame(X_test), fitted.schema, findings=WarningCollector()))
    context = build_report_context(fitted, inputs, test, notes, findings, _find_identifiers(fitted, X, y))
    if Path(path).suffix.lower() == ".xlsx":
        sections = _build_sections(context, challenger)
        with open_atomic(path, "report") as file:
            write_workbook(file, _format_title(fitted), sections)
    else:
        write_atomic(path, render_report(context, challenger), "report")
