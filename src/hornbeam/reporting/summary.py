"""The report's summary: the cautions, what the tree does, and the verdicts."""

import numpy as np

from hornbeam.evaluation.stability import RESAMPLE_COUNT, SplitStability
from hornbeam.evaluation.verdicts import FAILED, Verdict
from hornbeam.model.ensemble import Ensemble, Forest, TreeSum
from hornbeam.model.model import Model
from hornbeam.objectives.costs import describe_expected_cost
from hornbeam.presentation.decisions import describe_decisions
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.document import Block, Cautions, Field, ReportTable, Section
from hornbeam.reporting.rivals import describe_rivals
from hornbeam.reporting.robustness import Check
from hornbeam.reporting.verdicts import SEGMENT_CLAIM, collect_verdicts, describe_failed_segments
from hornbeam.utils.formatting import format_amount, format_count, format_percent

_MIN_EXTREME_SEGMENT_SHARE = 0.01


def _describe_purpose(context: ReportContext) -> str:
    model, rows = context.model, format_count(context.training.n_rows, "training row")
    purpose = model.objective.describe_purpose(rows, context.segments[0].observed[0])
    if isinstance(model, Ensemble):
        kind = "forest" if isinstance(model, Forest) else "sum"
        return f"This {kind} of {format_count(len(model.members), 'tree')} scores rows {purpose}"
    return f"This tree sorts rows into {format_count(context.segment_model.tree.n_leaves, 'segment')} {purpose}"


def _describe_extreme_segments(context: ReportContext) -> list[str]:
    nonempty_rules = [rule for rule in context.segment_rules if rule.rows]
    eligible_rules = [
        rule for rule in nonempty_rules if context.segments[0].share[rule.leaf] >= _MIN_EXTREME_SEGMENT_SHARE
    ]
    population = context.summary.population_name
    qualifier = (
        "" if len(eligible_rules) == len(nonempty_rules) else f" of any segment with 1% of the {population} or more"
    )
    if not context.model.objective.is_ordered or len(eligible_rules) < 2:
        return []
    model, (training, test) = context.model, context.segments
    sentences = []
    for name, rule in (("highest", eligible_rules[0]), ("lowest", eligible_rules[-1])):
        rates = f"{context.summary.format_value(training.observed[rule.leaf])} on the training rows"
        if test is not None and test.rows[rule.leaf]:
            rates += f" and {context.summary.format_value(test.observed[rule.leaf])} on the test rows"
        share = format_percent(training.share[rule.leaf])
        sentences.append(
            f"The {name} {model.objective.measure_name}{qualifier} is where {rule.text(6)}: "
            f"{rates}. That is {share} of the {population}."
        )
    return sentences


def _describe_row_mismatch(context: ReportContext) -> list[str]:
    """Return a warning if the node counts of `context.training` differ from those stored in the tree."""
    tree = context.segment_model.tree
    nodes = [0] if context.segment_model.predictor.is_fractional else np.flatnonzero(tree.is_leaf).tolist()
    if isinstance(context.model, Model | TreeSum):
        is_same = np.allclose(tree.nodes["count"][nodes], context.segments[0].rows[nodes])
    else:
        is_same = np.allclose(tree.nodes[0].count, context.training.n_rows)
    if is_same:
        return []
    return [
        f"The model was fitted on {format_count(float(tree.nodes[0].count), 'row')}, which are not the "
        f"{format_amount(context.training.n_rows)} that were given as the training rows. "
        "The picture shows the former, and the tables show the latter."
    ]


def list_cautions(context: ReportContext, verdicts: dict[str, Verdict], checks: list[Check]) -> list[str]:
    cautions = _describe_row_mismatch(context)
    cautions += [f"{check.name}: {check.finding}" for check in checks if not check.is_passed]
    for claim, verdict in verdicts.items():
        if verdict.outcome == FAILED:
            cautions += describe_failed_segments(context) if claim == SEGMENT_CLAIM else [verdict.finding]
    if context.test is None:
        cautions.append(context.evaluation.explanation)
    if context.training.class_weight is not None:
        cautions.append("The fit used class weights, so the model's probabilities are not the true rates.")
    return cautions


def build_summary_section(
    context: ReportContext, stabilities: list[SplitStability], checks: list[Check], with_challenger: bool
) -> Section:
    performance = context.model.objective.describe_performance(
        context.metrics, context.evaluation.description, context.compute_ranking
    )
    verdicts = collect_verdicts(context)
    cautions = list_cautions(context, verdicts, checks)
    blocks: list[Block] = [Cautions(cautions)] if cautions else []
    if costs := describe_expected_cost(context.metrics, context.evaluation.description):
        blocks.append(" ".join([*costs, *describe_decisions(context.model, context.training.cells)]))
    blocks += [_describe_purpose(context), *_describe_extreme_segments(context), performance]
    rows = [[claim, *verdict] for claim, verdict in verdicts.items()]
    blocks.append(ReportTable("Verdicts", [Field("Claim"), Field("Verdict"), Field("Finding")], rows))
    if (cost := context.constraint_cost) is not None:
        blocks.append(cost.describe(context.pool_metrics([fold.result.scores for fold in context.folds])))
    if with_challenger:
        blocks += describe_rivals(context)
    if stabilities:
        column = context.model.schema.names[context.segment_model.tree.feature[0]]
        blocks.append(
            f"The first split, on {column}, came back in {stabilities[0].share:.0%} of "
            f"{RESAMPLE_COUNT} resamples of the rows."
            + " It has close rivals, so other rows could give a tree that looks quite different."
            * (stabilities[0].share < 0.5)
        )
    if all(check.is_passed for check in checks):
        blocks.append("The checks for leaks, identifiers, duplicates and dates found nothing.")
    return Section("Summary", "Summary", blocks)
