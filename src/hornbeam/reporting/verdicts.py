"""The report's verdicts in words."""

import math
from collections import Counter

from hornbeam.evaluation.backtest import compare_totals, compute_expected_values
from hornbeam.evaluation.estimate import compute_independent_share
from hornbeam.evaluation.verdicts import FAILED, HELD, UNDECIDED, Verdict, judge_against_chance
from hornbeam.model.model import Model
from hornbeam.model.statistics import NodeStatistics
from hornbeam.objectives.scores import add_scores
from hornbeam.reporting.context import ReportContext
from hornbeam.utils.formatting import describe_p_value, format_amount, format_count, format_number

SEGMENT_CLAIM = "Each segment is as expected"
_MAX_DESCRIBED_SEGMENTS = 5


def _judge_predictions(context: ReportContext) -> Verdict:
    if not context.model.used_features:
        other_trees = " The held-out figures are from other trees, fitted to fewer rows." * (context.test is None)
        subject = "tree is a single leaf" if isinstance(context.model, Model) else "sum has no splits"
        return Verdict(FAILED, f"The {subject}, so it predicts no better than chance.{other_trees}")
    if context.evaluation.trials[0][1] is context.training:
        return Verdict(UNDECIDED, "No rows were held out from this model, and the training rows cannot show it.")
    share = compute_independent_share(context.scores, context.inputs) if context.test is None else 1.0
    return judge_against_chance(add_scores(context.scores), context.metrics, context.evaluation.description, share)


def _judge_total(context: ReportContext, test: NodeStatistics) -> Verdict:
    actual, expected, margin, p_value, outcome = compare_totals(context.segments[0], test)
    qualifier = " These rows are too few to show that the level is right." * (outcome == UNDECIDED)
    if math.isnan(actual):
        difference = "differ clearly" if outcome == FAILED else "do not differ clearly"
        finding = f"The classes' shares of the test rows {difference} from their shares of the training rows"
        return Verdict(outcome, f"{finding} ({describe_p_value(p_value)}).{qualifier}")
    objective, format_value = context.model.objective, context.summary.format_value
    totals = [format_number(round(value * test.weight[0], 9)) for value in (actual, expected)]
    finding = (
        f"On the test rows, the {objective.measure_name} is {format_value(actual)} against an expected "
        f"{format_value(expected)} ± {format_value(margin)} ({describe_p_value(p_value)}). "
        f"In all, that is {totals[0]} against {totals[1]}{', weighted' * test.has_sample_weights}"
    )
    if actual >= 0 < expected and round(actual / expected, 2) != 1:
        finding += f", or {abs(actual / expected - 1):.0%} {'more' if actual > expected else 'less'} than expected"
    return Verdict(outcome, f"{finding}.{qualifier}")


def _judge_segments(context: ReportContext) -> Verdict:
    counts = Counter(result.outcome for result in context.segment_results)
    total = counts.total()
    if counts[HELD] == total:
        return Verdict(HELD, "Every segment held on the test rows.")
    finding = (
        f"Of {format_count(total, 'segment')}, {counts[HELD]:,} held on the test rows, {counts[FAILED]:,} did not, "
        f"and {counts[UNDECIDED]:,} had too few rows to tell."
    )
    return Verdict(FAILED if counts[FAILED] else UNDECIDED, finding)


def collect_verdicts(context: ReportContext) -> dict[str, Verdict]:
    """Return a verdict on each claim that the rows of `context` can test."""
    verdicts = {"It beats chance": _judge_predictions(context)}
    if (test := context.segments[1]) is not None and context.drift is not None:
        verdicts["The overall level is as expected"] = _judge_total(context, test)
        verdicts[SEGMENT_CLAIM] = _judge_segments(context)
        outcome, description = context.drift.comparison.outcome, context.drift.describe_psi()
        difference = "The test rows differ from the training rows. " * (outcome == FAILED)
        verdicts["The rows are like the training rows"] = Verdict(
            outcome, f"{difference}The stability index is {description}"
        )
    return verdicts


def describe_failed_segments(context: ReportContext) -> list[str]:
    """Return a sentence on each of the largest segments that did not hold."""
    training, test = context.segments
    if test is None:
        return []
    failed = [pair for pair in zip(context.segment_rules, context.segment_results) if pair[1].outcome == FAILED]
    expected, format_value = compute_expected_values(training), context.summary.format_value
    noun = context.segment_field.name.lower()
    sentences = [
        f"Where {rule.text(6)} ({noun} {rule.leaf}), the {context.model.objective.measure_name} is "
        f"{format_value(test.observed[rule.leaf])} in {format_amount(test.rows[rule.leaf])} test rows, against an "
        f"expected {format_value(expected[rule.leaf])}{', which changes its rank' * result.has_changed_rank}."
        for rule, result in sorted(failed, key=lambda pair: -test.rows[pair[0].leaf])[:_MAX_DESCRIBED_SEGMENTS]
    ]
    if (other_count := len(failed) - len(sentences)) > 0:
        sentences.append(f"Another {format_count(other_count, 'segment')} did not hold; see the table of segments.")
    return sentences
