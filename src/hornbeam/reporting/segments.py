"""The report's section on the model and its segments, which for a sum are the bands of its scores."""

import numpy as np

from hornbeam.draw.picture import build_picture
from hornbeam.draw.shapes import Picture
from hornbeam.draw.sum_picture import build_sum_picture
from hornbeam.evaluation.backtest import compute_expected_values
from hornbeam.explanation.text import export_text, find_readable_depth
from hornbeam.model.ensemble import Ensemble, TreeSum
from hornbeam.model.model import Model
from hornbeam.presentation.descriptions import describe_split, format_split_test
from hornbeam.reporting.context import MAX_SEGMENTS, ReportContext
from hornbeam.reporting.document import Block, Field, Kind, ReportTable, Section, TreeFigure
from hornbeam.utils.formatting import format_p_value

_MAX_DRAWN_LEAVES, _MAX_TEXT_LINES = 10, 300
_MAX_PICTURE_WIDTH, _MAX_PICTURE_HEIGHT = 860, 1150  # on A4, the smallest text is then 6 points
_SPLIT_FIELDS = Field("Split"), Field("Rows", "count"), Field("p", "number")
_P_VALUE_NOTE = (
    "A split's p-value is the chance that the search over all the columns and cuts would find so strong a "
    "split among rows that had none. CHAID's allows only for the groupings of the split's own column."
)


def _build_split_table(model: Model) -> ReportTable:
    splits = np.flatnonzero(~model.tree.is_leaf)[:MAX_SEGMENTS].tolist()
    rows = [
        [node, describe_split(model, node), model.tree.nodes[node].count, format_p_value(model.p_values[node])]
        for node in splits
    ]
    fields = [Field("Node", "count"), *_SPLIT_FIELDS]
    if any(tests := [format_split_test(model, node) for node in splits]):
        fields.insert(-1, Field("Test"))
        rows = [[*row[:-1], test, row[-1]] for row, test in zip(rows, tests)]
    return ReportTable("Splits", fields, rows)


def _build_segment_table(context: ReportContext) -> ReportTable:
    model, segment_rules = context.model, context.segment_rules
    kind: Kind = model.objective.value_format
    measure = model.objective.measure_name
    fields, outcomes = [context.segment_field, Field("Segment", "rule")], context.summary.predictions
    rows: list[list[object]] = [[rule.leaf, rule.text(8)] for rule in segment_rules]

    def add_column(field: Field, values: list[object]) -> None:
        fields.append(field)
        for row, value in zip(rows, values):
            row.append(value)

    leaves = [rule.leaf for rule in segment_rules]
    if not context.model.objective.is_ordered:
        add_column(Field("Predicts"), [outcomes[leaf] for leaf in leaves])
    for name, segments in zip(("Training", "Test"), context.segments):
        if segments is not None:
            add_column(Field(f"{name} rows", "count"), segments.rows[leaves].tolist())
            for size_name in model.objective.size_columns:
                add_column(Field(f"{name} {size_name}", "count"), segments.weight[leaves].tolist())
            add_column(Field(f"{name} {measure}", kind), segments.observed[leaves].tolist())
            add_column(
                Field("95% from", kind), np.where(segments.rows > 0, segments.interval[0], np.nan)[leaves].tolist()
            )
            add_column(Field("to", kind), np.where(segments.rows > 0, segments.interval[1], np.nan)[leaves].tolist())
    if context.test is not None:
        add_column(Field("Expected", kind), compute_expected_values(context.segments[0])[leaves].tolist())
        outcomes = [result.outcome + " its rank" * result.has_changed_rank for result in context.segment_results]
        add_column(Field("Verdict"), list(outcomes))
    if isinstance(model, Ensemble):  # in order of score, so that a rate out of order stands out
        rows = [rows[index] for index in np.argsort(leaves)[::-1]]
    return ReportTable("Segments", fields, rows)


def _build_printable_picture(model: Model) -> Picture:
    """Return the picture of the most leaves that is legible on a printed page."""
    for leaf_count in range(min(_MAX_DRAWN_LEAVES, model.tree.n_leaves), 0, -1):
        for sideways in (False, True):
            picture = build_picture(model, leaf_count, sideways=sideways, fills_slide=False)
            if picture.width <= _MAX_PICTURE_WIDTH and picture.height <= _MAX_PICTURE_HEIGHT:
                return picture
    return picture


def _list_table_remarks(context: ReportContext) -> list[str]:
    remarks = []
    if context.training.has_sample_weights:
        remarks.append("The rows are real rows, and the rates count each by its weight.")
    if context.test is not None:
        remarks.append(
            "A segment did not hold if the test rows differ from what was expected, or put it in another order, by "
            "more than chance explains among this many segments. It held if they rule out a large change."
        )
    return remarks


def build_tree_section(context: ReportContext) -> Section:
    model = context.segment_model
    text = export_text(
        model, max_depth=find_readable_depth(model.tree, _MAX_TEXT_LINES), max_levels=8, node_numbers=True
    )
    blocks: list[Block] = [
        "The tree's figures are from the training rows.",
        TreeFigure(_build_printable_picture(model), text),
    ]
    remarks = [
        "Each leaf is one segment. The tree was chosen to suit the training rows, "
        "so its extreme rates there tend to be too extreme."
    ]
    if model.shrinkage:
        remarks.append(
            "The table gives the rates that were observed. To allow for luck, the model's own predictions are "
            "pulled a little towards the average."
        )
    remarks += _list_table_remarks(context)
    if model.tree.n_leaves > MAX_SEGMENTS:
        remarks.append(f"Only the {MAX_SEGMENTS} largest of the {model.tree.n_leaves:,} segments are listed.")
    blocks += [" ".join(remarks), _build_segment_table(context)]
    if model.design is not None and len(model.tree) > 1:
        blocks += [
            f"{_P_VALUE_NOTE} A weak split may be in the tree because strong ones lie below it.",
            _build_split_table(model),
        ]
    return Section("The tree and its segments", "Segments", blocks)


def build_ensemble_section(context: ReportContext, ensemble: Ensemble) -> Section:
    remarks = ["Each segment is a band of the model's scores.", *_list_table_remarks(context)]
    if not isinstance(ensemble, TreeSum):
        note = "Each training row is in the band of the score that it got from a fit without it."
        text = " ".join(["The model has too many trees to show.", *remarks, *[note] * context.has_held_out_segments])
        return Section("The score bands", "Segments", [text, _build_segment_table(context)])
    blocks: list[Block] = [
        "The model's figures are from the training rows.",
        TreeFigure(build_sum_picture(ensemble, max_width=_MAX_PICTURE_WIDTH), export_text(ensemble, max_levels=8)),
        " ".join(remarks),
        _build_segment_table(context),
    ]
    rows = [
        [index, describe_split(model, node), model.tree.nodes[node].count, format_p_value(member.p_values[node])]
        for index, (member, model) in enumerate(zip(ensemble.members, ensemble.member_models))
        for node in np.flatnonzero(~np.isnan(member.p_values)).tolist()
    ]
    if rows:
        blocks += [
            f"{_P_VALUE_NOTE} A weak split is in the sum because later splits or held-out rows made up for it.",
            ReportTable("Splits", [Field("Tree", "count"), *_SPLIT_FIELDS], rows),
        ]
    return Section("The sum and its score bands", "Segments", blocks)
