"""The report's section on predictive performance."""

import math

import numpy as np

from hornbeam.evaluation.scoring import compute_model_metrics
from hornbeam.model.cutoffs import count_cutoffs
from hornbeam.model.ensemble import Ensemble
from hornbeam.objectives import curves
from hornbeam.objectives.scores import METRIC_NAMES, Ranking, list_metrics
from hornbeam.presentation.decisions import CUTOFF_HEADINGS, list_cutoff_notes, list_cutoff_rows
from hornbeam.presentation.survival_summary import SurvivalSummary
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.document import Block, Chart, ChartLine, Field, ReportTable, Section
from hornbeam.utils.formatting import format_number

_DIAGONAL = [0.0, 1.0], [0.0, 1.0]
_MAX_CURVE_POINTS, _MAX_CLASSES, _MAX_SURVIVAL_CURVES = 200, 100, 6
_COVERAGES = (0.5, 0.8, 0.9, 0.95)


def _build_metrics_table(context: ReportContext) -> ReportTable:
    training_metrics = compute_model_metrics(context.model, context.training)
    fields = [
        Field("Figure"),
        Field(f"On {context.evaluation.description}", "number"),
        Field("Without the model", "number"),
    ]
    is_out_of_sample = context.evaluation.trials[0][1] is not context.training
    rows = [
        [METRIC_NAMES[key], value, baseline, training_metrics[key]][: 3 + is_out_of_sample]
        for key, value, baseline in list_metrics(context.metrics)
    ]
    return ReportTable("Overall", [*fields, Field("On the training rows", "number")][: 3 + is_out_of_sample], rows)


def _build_calibration_chart(ranking: Ranking, title: str) -> Chart:
    _, predicted, observed = curves.compute_calibration_curve(ranking)
    max_rate = float(max(predicted.max(), observed.max()))
    lines = [
        ChartLine("the model", predicted.tolist(), observed.tolist()),
        ChartLine("perfect", [0.0, max_rate], [0.0, max_rate], True),
    ]
    return Chart(title, Field("Predicted probability", "percent"), Field("Observed rate", "percent"), lines)


def _build_cutoff_blocks(context: ReportContext, ranking: Ranking) -> list[Block]:
    model, source = context.model, context.evaluation.description
    rows = list_cutoff_rows(model, count_cutoffs(ranking, list(model.own_cutoffs.values()), source), is_abridged=True)
    *share_names, cost_name, _ = map(str.capitalize, CUTOFF_HEADINGS)
    has_costs = not math.isnan(rows[0].cost)
    fields = [*(Field(name, "percent") for name in share_names), *[Field(cost_name, "number")] * has_costs, Field("")]
    cells = [[row.cutoff if row.cutoff < math.inf else None, *row[1 : 5 + has_costs], row.note] for row in rows]
    return [" ".join(list_cutoff_notes(model, source)), ReportTable("Cut-offs", fields, cells)]


def _build_event_blocks(context: ReportContext) -> list[Block]:
    ranking = context.compute_ranking(int(context.segments[0].labels[0]))
    if not ranking.has_both_classes:
        return ["These rows lack either events or other rows, so there are no curves."]
    points = curves.compute_threshold_curve(ranking)
    point_indices = np.unique(np.linspace(0, len(points.rows) - 1, _MAX_CURVE_POINTS).round().astype(int))
    rows, events, non_events = (column[point_indices].tolist() for column in points[:3])
    recall_field = Field("Events caught", "percent")
    shares = np.array([0.01, 0.05, *np.arange(1, 11) / 10])
    gains = curves.compute_gains(ranking, shares)
    top_share_field = Field("Highest-scoring rows", "percent")
    table = list(zip(shares.tolist(), gains.tolist(), (gains / shares).tolist()))
    return [
        Chart(
            "ROC curve",
            Field("Other rows flagged", "percent"),
            recall_field,
            [ChartLine("the model", non_events, events), ChartLine("chance", *_DIAGONAL, True)],
        ),
        Chart(
            "Gains",
            top_share_field,
            recall_field,
            [ChartLine("the model", rows, events), ChartLine("chance", *_DIAGONAL, True)],
        ),
        Chart(
            f"KS, the widest distance: {ranking.ks:.3f} over all these rows",
            top_share_field,
            Field("Share of the class", "percent"),
            [ChartLine("events", rows, events), ChartLine("other rows", rows, non_events)],
        ),
        _build_calibration_chart(ranking, "Calibration"),
        "Lift says how many times as many events the highest-scoring rows hold as the same number of random rows.",
        ReportTable("Gains and lift", [top_share_field, recall_field, Field("Lift", "ratio")], table),
        *_build_cutoff_blocks(context, ranking),
    ]


def _build_class_blocks(context: ReportContext) -> list[Block]:
    trials = context.evaluation.trials
    y = np.concatenate([rows.y for _, rows in trials])
    weights = np.concatenate([rows.sample_weights for _, rows in trials])
    predicted = np.concatenate([model.select_classes(values) for (model, _), values in zip(trials, context.values)])
    max_probabilities = np.concatenate([values.max(axis=1) for values in context.values])
    is_correct = np.concatenate([values.argmax(axis=1) for values in context.values]) == y
    names, rows = context.model.target.class_names, []
    for label in np.argsort(-np.bincount(y[y >= 0]), kind="stable")[:_MAX_CLASSES].tolist():
        is_actual, is_predicted = y == label, predicted == label
        if not is_actual.any():
            continue
        correct_weight = weights[is_actual & is_predicted].sum()
        confusion_weights = np.bincount(predicted[is_actual & ~is_predicted], weights[is_actual & ~is_predicted])
        ranking = context.compute_ranking(label)
        precision = float(correct_weight / weights[is_predicted].sum()) if is_predicted.any() else None
        most_confused_class = names[confusion_weights.argmax()] if len(confusion_weights) else ""
        rows.append(
            [
                names[label],
                int(is_actual.sum()),
                float(correct_weight / weights[is_actual].sum()),
                precision,
                ranking.auc,
                ranking.ks,
                most_confused_class,
            ]
        )
    fields = [
        Field("Class"),
        Field("Rows", "count"),
        Field("Found", "percent"),
        Field("Right when predicted", "percent"),
    ]
    fields += [Field("AUC against the rest", "score"), Field("KS", "score"), Field("Most often taken for")]
    ranking = Ranking.from_rows(max_probabilities, is_correct, weights, weights**2)
    return [
        ReportTable("By class", fields, rows),
        _build_calibration_chart(ranking, "Calibration of the most probable class"),
    ]


def _build_segment_error_blocks(context: ReportContext) -> list[Block]:
    model = context.model
    dataset = context.training if context.test is None else context.test
    segments, weights = context.segment_model, dataset.sample_weights
    leaves, values = segments.apply(context.to_segment_rows(dataset).cells), model.predict_values(dataset.cells)
    losses = model.objective.compute_losses(values, segments.labels[leaves], dataset.y)
    main_loss = model.objective.main_loss
    row_losses = {"Mean error": losses["residual"], METRIC_NAMES.get(main_loss, "RMSE"): losses[main_loss]}
    columns = {"Predicts": values[:, 0], **row_losses}
    fields = [context.segment_field, Field("Rows", "count"), *(Field(name, "number") for name in columns)]
    if model.calibration is not None:
        lower, upper = model.predict_interval(dataset.cells, 0.9, dataset.exposure).T
        is_covered = (lower <= dataset.y) & (dataset.y <= upper)
        fields.append(Field("Within the 90% interval", "percent"))
    with np.errstate(invalid="ignore"):
        total = np.bincount(leaves, weights, len(segments.tree))
        means = {name: np.bincount(leaves, weights * column, len(total)) / total for name, column in columns.items()}
        if model.calibration is not None:  # an interval is for one row, whatever its exposure
            sizes = dataset.population_weights
            covered, total = (np.bincount(leaves, part, len(total)) for part in (sizes * is_covered, sizes))
            means["coverage"] = covered / total
    if "RMSE" in means:
        means["RMSE"] = np.sqrt(means["RMSE"])
    table = np.column_stack([np.bincount(leaves, minlength=len(segments.tree)), *means.values()])
    rows = [[rule.leaf, *table[rule.leaf].tolist()] for rule in context.segment_rules]
    title = f"Errors by segment, on the {'training' if context.test is None else 'test'} rows"
    return ["An error is the true value less the prediction.", ReportTable(title, fields, rows)]


def _build_interval_blocks(context: ReportContext) -> list[Block]:
    trials = context.evaluation.trials
    if isinstance(context.model, Ensemble):
        return []
    if any(model.calibration is None for model, _ in [*trials, (context.model, None)]):
        return ["This model has no prediction intervals, because no rows were held out from its present tree."]
    rows = []
    weights = np.concatenate([dataset.population_weights for _, dataset in trials])
    y = np.concatenate([dataset.y for _, dataset in trials])
    for coverage in _COVERAGES:
        lower, upper = np.concatenate(
            [model.predict_interval(dataset.cells, coverage, dataset.exposure) for model, dataset in trials]
        ).T
        is_covered = (lower <= y) & (y <= upper)
        rows.append(
            [
                coverage,
                float(np.average(is_covered, weights=weights)),
                float(np.average(upper - lower, weights=weights)),
            ]
        )
    fields = [Field("Promised", "percent"), Field("Covered", "percent"), Field("Mean width", "number")]
    return [ReportTable(f"Prediction intervals, on {context.evaluation.description}", fields, rows)]


def _build_survival_blocks(context: ReportContext) -> list[Block]:
    training, test = context.segments
    summary, leaves = SurvivalSummary(test or training), [rule.leaf for rule in context.segment_rules]
    curves_by_leaf = {leaf: summary.get_curve(leaf) for leaf in leaves if summary.rows[leaf]}
    lines = []
    for leaf in sorted(curves_by_leaf, key=lambda leaf: -summary.rows[leaf])[:_MAX_SURVIVAL_CURVES]:
        curve = curves_by_leaf[leaf]
        times = np.append(0.0, curve.times[:: len(curve.times) // _MAX_CURVE_POINTS + 1])
        heights = curve.get_survival(times)
        lines.append(ChartLine(f"leaf {leaf}", times.repeat(2)[1:].tolist(), heights.repeat(2)[:-1].tolist()))
    fields = [context.segment_field, Field("Rows", "count"), Field("Events", "count"), Field("Median time", "number")]
    fields += [Field(f"At risk at {format_number(time)}", "count") for time in summary.at_risk_times]
    rows: list[list[object]] = [
        [leaf, summary.rows[leaf], curve.event_count, curve.median, *summary.count_at_risk(leaf)]
        for leaf, curve in curves_by_leaf.items()
    ]
    source = f"on the {'training' if test is None else 'test'} rows"
    return [
        Chart(f"Kaplan-Meier curves, {source}", Field("Time", "number"), Field("Without the event", "percent"), lines),
        "A segment has no median time if its curve never falls to one half.",
        ReportTable(f"Survival by segment, {source}", fields, rows),
    ]


_BLOCK_BUILDERS = {
    "survival": _build_survival_blocks,
    "errors": _build_segment_error_blocks,
    "intervals": _build_interval_blocks,
    "event": _build_event_blocks,
    "classes": _build_class_blocks,
}


def build_performance_section(context: ReportContext) -> Section:
    blocks: list[Block] = [context.evaluation.explanation, _build_metrics_table(context)]
    for name in context.model.objective.report_parts:
        blocks += _BLOCK_BUILDERS[name](context)
    return Section("How well it predicts", "Performance", blocks)
