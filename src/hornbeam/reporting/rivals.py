"""The report's comparison of the model with trees of other sizes, a tree sum or a single tree, and boosting."""

import numpy as np

from hornbeam.evaluation.cross_validation import FoldResult
from hornbeam.model.base import ALGORITHM_NAMES
from hornbeam.model.model import Model
from hornbeam.objectives.scores import Scores, select_primary_metric
from hornbeam.reporting.context import ReportContext
from hornbeam.reporting.document import Chart, ChartLine, Field, ReportTable, Section
from hornbeam.utils.formatting import format_count

_TITLE = "The price of readability"
_MIN_CLEAR_GAIN, _MIN_STANDARD_ERRORS = 0.01, 2.0
_CHALLENGER_NOTE = (
    " The challenger is gradient boosting with early stopping, on the same folds and with no constraints."
    " It combines many trees, and cannot be read as rules."
)


def compute_primary_metric(context: ReportContext, by_fold: list[Scores]) -> tuple[str, float]:
    """Return the name and value of the metric that compares models, pooled over `by_fold`. Higher is better."""
    return select_primary_metric(context.pool_metrics(by_fold))


def _describe_split_count(results: list[FoldResult]) -> str:
    counts = [sum(int((~tree.is_leaf).sum()) for tree in result.model.trees) for result in results]
    return format_count(round(float(np.mean(counts))), "split")


def _describe_sum_advantage(context: ReportContext, tree_scores: list[Scores]) -> list[str]:
    """Return a sentence if a tree sum beats `tree_scores` by a margin that matters and that the folds agree on."""
    sum_scores = [result.scores for result in context.rival_results]
    if len(sum_scores) < 2:
        return []
    name, sum_score = compute_primary_metric(context, sum_scores)
    gain = sum_score - compute_primary_metric(context, tree_scores)[1]
    skill_gains = np.array([rival.skill - own.skill for rival, own in zip(sum_scores, tree_scores)])
    standard_error = skill_gains.std(ddof=1) / np.sqrt(len(skill_gains))
    if not (gain >= _MIN_CLEAR_GAIN and skill_gains.mean() > _MIN_STANDARD_ERRORS * standard_error):
        return []
    return [
        f"A tree sum would clearly beat this tree. With about {_describe_split_count(context.rival_results)}, "
        f"its {name} is {sum_score:.3f}, which is {gain:.3f} more."
    ]


def describe_rivals(context: ReportContext) -> list[str]:
    """Return the summary's sentences on the models that were fitted for comparison."""
    if not context.folds:
        return []
    subject, scores = (
        f"this {ALGORITHM_NAMES[context.model.algorithm].lower()}",
        [fold.result.scores for fold in context.folds],
    )
    if isinstance(context.model, Model):
        subject, scores = "a tree of this size", context.scores_by_size.get(context.model.tree.n_leaves, [])
    if not scores:
        return []
    name, score = compute_primary_metric(context, scores)
    rival, rival_scores = "a boosted model that cannot be read as rules", context.challenger_scores
    if not rival_scores and not isinstance(context.model, Model):
        rival, rival_scores = "a single tree", [result.scores for result in context.rival_results]
    if not rival_scores:
        return []
    return [
        f"In cross-validation, the {name} is {score:.3f} for {subject}, "
        f"and {compute_primary_metric(context, rival_scores)[1]:.3f} for {rival}.",
        *(_describe_sum_advantage(context, scores) if isinstance(context.model, Model) else []),
    ]


def _compare_ensemble(context: ReportContext, with_challenger: bool) -> Section:
    rows: list[list[object]] = []
    own_name, own_results = ALGORITHM_NAMES[context.model.algorithm].lower(), [fold.result for fold in context.folds]
    for label, results in (("a single tree", context.rival_results), (f"a {own_name}", own_results)):
        name, score = compute_primary_metric(context, [result.scores for result in results])
        rows.append([label, score, f"about {_describe_split_count(results)}"])
    text = f"Each model was fitted and scored over {len(context.folds)} folds of the training table."
    if with_challenger and context.challenger_scores:
        rows.append(["boosted challenger", compute_primary_metric(context, context.challenger_scores)[1], ""])
        text += _CHALLENGER_NOTE
    fields = [Field("Model"), Field(f"Held-out {name}", "score"), Field("")]
    return Section(_TITLE, "Size", [text, ReportTable("Score by model", fields, rows)])


def build_size_section(context: ReportContext, with_challenger: bool) -> Section:
    if not context.folds:
        return Section(_TITLE, "Size", ["There are too few rows to hold any out."])
    if not isinstance(context.model, Model):
        return _compare_ensemble(context, with_challenger)
    name = compute_primary_metric(context, next(iter(context.scores_by_size.values())))[0]
    sizes, values = (
        list(context.scores_by_size),
        [compute_primary_metric(context, scores)[1] for scores in context.scores_by_size.values()],
    )
    model_leaf_count = context.model.tree.n_leaves
    rows: list[list[object]] = [
        [format_count(size, "leaf", "leaves"), value, "the size of this tree" if size == model_leaf_count else ""]
        for size, value in zip(sizes, values)
    ]
    lines = [ChartLine("a tree", sizes, values)]
    text = (
        "Trees of each size were grown greedily under the same constraints, "
        f"and scored on held-out rows over {len(context.folds)} "
        "folds of the training table."
    )
    if context.model.edits:
        text += " They do not have this tree's edits."
    if with_challenger and (results := context.rival_results):
        sum_score = compute_primary_metric(context, [result.scores for result in results])[1]
        rows.append(["a tree sum", sum_score, f"about {_describe_split_count(results)}"])
    if with_challenger and context.challenger_scores:
        challenger_score = compute_primary_metric(context, context.challenger_scores)[1]
        rows.append(["boosted challenger", challenger_score, ""])
        lines.append(ChartLine("boosted challenger", [sizes[0], sizes[-1]], [challenger_score, challenger_score], True))
        text += _CHALLENGER_NOTE
    score = Field(f"Held-out {name}", "score")
    chart = Chart("Score by size", Field("Leaves", "count"), score, lines, has_log_x=True)
    return Section(
        _TITLE, "Size", [text, chart, ReportTable("Score by size", [Field("Model"), score, Field("")], rows)]
    )
