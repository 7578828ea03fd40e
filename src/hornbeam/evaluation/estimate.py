"""The estimate of a fit's performance on unseen rows, with checks for sources of optimistic bias."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.evaluation.cross_validation import FoldResult, evaluate_fold, score_pruned_model
from hornbeam.evaluation.cutoffs import add_cutoffs
from hornbeam.evaluation.leaks import LEAK_SKILL_THRESHOLD, find_leaking_columns
from hornbeam.evaluation.scoring import score_values
from hornbeam.evaluation.verdicts import HELD, Verdict, judge_against_chance
from hornbeam.learners.configuration import adapt_to_exposure, check_settings
from hornbeam.learners.constraints import list_constraints, remove_constraints
from hornbeam.learners.fit import fit_any_model
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.settings import AnySettings, EnsembleSettings, ForestSettings, Settings
from hornbeam.model.base import BaseModel, describe_wrong_estimator, get_any_model
from hornbeam.model.durations import accept_duration
from hornbeam.model.model import Model
from hornbeam.objectives.base import Metrics, Objective
from hornbeam.objectives.costs import describe_expected_cost
from hornbeam.objectives.scores import Scores, add_scores, select_primary_metric
from hornbeam.presentation.tables import Figures
from hornbeam.utils.formatting import escape_control_characters, format_count, wrap_text
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool, resolve_thread_count
from hornbeam.validation import folds
from hornbeam.validation.plan import MIN_GROUPS, MIN_ROWS, TEST_SHARE

HOLDOUT_METHOD_DESCRIPTION = "fitting again on four fifths of the rows and testing on the rest"
_MIN_LEAVES_FOR_ALTERNATIVES, _SMALLER_LEAF_COUNTS = 64, (8, 16, 32)
_MIN_OUT_OF_BAG_TREES = 50
_MAX_SIZE_RATIO = 3  # between the tree on all the rows and those of the folds, beyond which they are called different


class ConstraintCost(NamedTuple):
    """The metrics of the same fits without the constraints that `names` lists."""

    names: list[str]
    figures: Metrics

    def describe(self, constrained: Metrics) -> str:
        (name, value), (_, constrained_value) = map(select_primary_metric, (self.figures, constrained))
        cost = round(value, 3) - round(constrained_value, 3)
        return (
            f"Without the constraints ({', '.join(self.names)}), the held-out {name} would be {value:z.3f} in place "
            f"of {constrained_value:z.3f}, so they cost {f'{cost:.3f}' if cost > 0 else 'nothing'}."
        )


@dataclass(frozen=True, repr=False)
class Estimate(Figures):
    """The metrics (`figures`) of repeated fits on held-out rows, and the checks that qualify them."""

    objective: Objective
    figures: dict[str, float]
    method: str
    tested_on: str = "unseen rows"
    n_copies: int = 0  # rows that repeat an earlier one, and were held out with it
    shares_rows: bool = False  # a row with a count was in part trained on and in part tested on
    latest: Estimate | None = None  # forwards in time, if the tree uses a date
    revealing_columns: list[str] = field(default_factory=list)
    verdict: Verdict | None = None  # on whether the fits beat chance
    leaves: int | None = None  # of the tree on all the rows, which no figure is from
    fold_leaves: list[int] = field(default_factory=list)  # of the trees that the figures are from
    smaller_trees: dict[int, Metrics] = field(default_factory=dict)  # by leaf count, if the tree is large
    unconstrained: ConstraintCost | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics by name, and then the method and the results of the checks."""
        return {
            **self.figures,
            "method": self.method,
            "copies": self.n_copies,
            "shares_rows": self.shares_rows,
            "revealing_columns": self.revealing_columns,
            "latest": None if self.latest is None else self.latest.to_dict(),
            "better_than_chance": self.verdict and self.verdict.outcome,
            "leaves": self.leaves,
            "fold_leaves": self.fold_leaves,
            "smaller_trees": [{"leaves": leaves, **figures} for leaves, figures in self.smaller_trees.items()],
            "unconstrained": self.unconstrained and self.unconstrained.figures,
        }

    def format_caution(self) -> str:
        """Return a paragraph if the fits were not shown to beat chance, and otherwise an empty text."""
        return "" if self.verdict is None or self.verdict.outcome == HELD else wrap_text(self.verdict.finding)

    def _describe_fold_sizes(self) -> list[str]:
        if self.leaves is None:
            return []
        low, high = min(self.fold_leaves), max(self.fold_leaves)
        sizes = f"{low:,} to " * (low < high) + format_count(high, "leaf", "leaves")
        subject = "a tree" if len(self.fold_leaves) == 1 else "trees"
        text = f"The figures are from {subject} of {sizes}. The tree fitted to all the rows has {self.leaves:,}"
        typical = statistics.median(self.fold_leaves)
        if self.leaves == 1 < high:
            return [f"{text}, so they do not describe it: it predicts the same for every row."]
        differs = typical == 1 < self.leaves or not 1 / _MAX_SIZE_RATIO <= self.leaves / typical <= _MAX_SIZE_RATIO
        return [f"{text}, so they may not describe it." if differs else f"{text}."]

    def _list_alternatives(self) -> list[str]:
        paragraphs = [] if self.unconstrained is None else [self.unconstrained.describe(self.figures)]
        if self.smaller_trees:
            name, value = select_primary_metric(self.figures)
            scores = (
                f"{select_primary_metric(figures)[1]:z.3f} with {size} leaves"
                for size, figures in self.smaller_trees.items()
            )
            paragraphs.append(
                f"A smaller tree is easier to read. The {name} of {value:z.3f} would be {', '.join(scores)}. "
                "To get one, fit with --max-leaf-nodes 16, or run hornbeam prune on the model with --leaves 16."
            )
        return paragraphs

    def _list_warnings(self) -> list[str]:
        warnings = []
        if self.n_copies:
            warnings.append(
                f"The table repeats earlier rows exactly {format_count(self.n_copies, 'time')}, which is more "
                "than chance explains. Each row was held out together with its copies."
            )
        if self.shares_rows:
            warnings.append(
                "A row with a count was shared between training and testing, as that many separate cases would be. "
                "If the counts are not numbers of cases, such as years of exposure, these figures are too good: "
                "use relative weights."
            )
        if self.revealing_columns:
            names = ", ".join(self.revealing_columns)
            subject = names if len(self.revealing_columns) == 1 else f"Each of the columns {names}"
            warnings.append(
                f"Check for a leak. {subject} alone gives the answer away. "
                "If a column is known only after the outcome, leave it out."
            )
        return warnings

    def format_figures(self) -> str:
        """Return the printed form, without the caution that opens it."""
        lines = [
            *map(wrap_text, describe_expected_cost(self.figures, self.tested_on)),
            *self.objective.describe_estimate(self.figures, self.tested_on),
            escape_control_characters(f"by {self.method}."),
            *map(wrap_text, self._describe_fold_sizes()),
        ]
        paragraphs = ["\n".join(lines)]
        if self.latest is not None:
            paragraphs.append(f"The model uses a date, so later rows may be harder to predict.\n{self.latest!r}")
        return "\n\n".join([*paragraphs, *map(wrap_text, self._list_alternatives() + self._list_warnings())])

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.format_caution(), self.format_figures()]))


def _run_fits_in_parallel(
    fits: Sequence[Callable[..., Any]], settings: AnySettings, inputs: FitInputs, progress: Progress | None
) -> list[Any]:
    threads = ThreadPool(resolve_thread_count(settings.n_jobs)).limit_by_work_size(
        10 * len(fits) * inputs.dataset.cells.size
    )
    threads_per_fit = threads.limit_size(math.ceil(threads.size / len(fits)))
    progress_callbacks = split_progress(progress, len(fits))
    return threads.map(lambda index: fits[index](inputs, threads_per_fit, progress_callbacks[index]), range(len(fits)))


def _build_forward_estimate(result: FoldResult, inputs: FitInputs, order_description: str) -> Estimate:
    share = result.scores.rows / inputs.dataset.n_rows
    method = f"a second fit without the latest {share:.0%} of the rows{order_description}"
    objective = inputs.dataset.objective
    return Estimate(objective, objective.pool_metrics([result.scores], is_forward=True), method, "the latest rows")


def estimate_on_latest_rows(
    settings: AnySettings, inputs: FitInputs, used_features: list[int], threads: ThreadPool
) -> Estimate | None:
    """Estimate forward in time along the first date in `used_features`. Missing dates sort earliest."""
    dataset = inputs.dataset
    for feature in used_features:
        column = dataset.schema.columns[feature]
        if column.kind in ("date", "datetime"):
            time = np.nan_to_num(dataset.cells[:, feature], nan=-np.inf)
            for fold in folds.build_forward_folds(dataset, time, 1, TEST_SHARE):
                if result := evaluate_fold(fold, settings, inputs, threads, None):
                    return _build_forward_estimate(result, inputs, f", in order of {column.name}")
    return None


def _has_fractional_rows(lazy_fold: folds.LazyFold) -> bool:
    held_out: Array = lazy_fold().held_out
    return bool(((held_out > 0) & (held_out < 1)).any())


def add_checks(
    result: Estimate, model: BaseModel, skill: float, settings: AnySettings, get_inputs: Callable[[], FitInputs]
) -> Estimate:
    """Return `result` with the checks for leaks and for dates. `get_inputs` is called only if one of them is needed."""
    importance_order = np.argsort(-model.importances, kind="stable")
    features = importance_order[np.isin(importance_order, model.used_features)].tolist()
    is_suspicious = len(model.schema.columns) > 1 and skill >= LEAK_SKILL_THRESHOLD
    if not (is_suspicious or any(column.kind in ("date", "datetime") for column in model.used_columns)):
        return result
    inputs, threads = get_inputs(), ThreadPool(resolve_thread_count(settings.n_jobs))
    return replace(
        result,
        latest=None if inputs.plan.is_forward else estimate_on_latest_rows(settings, inputs, features, threads),
        revealing_columns=find_leaking_columns(inputs, features, threads) if is_suspicious else [],
    )


def compute_independent_share(fold_scores: list[Scores], inputs: FitInputs) -> float:
    if inputs.plan.given_folds is not None:  # a splitter may hold a row out several times
        return min(inputs.dataset.n_rows / sum(scores.rows for scores in fold_scores), 1.0)
    return 1.0 if inputs.plan.is_forward else inputs.plan.independent_share


def _count_copies(duplicate_groups: Array | None) -> int:
    return 0 if duplicate_groups is None else len(duplicate_groups) - int(duplicate_groups.max()) - 1


def _build_estimate(results: list[FoldResult], inputs: FitInputs) -> Estimate:
    dataset, plan, fold_scores = inputs.dataset, inputs.plan, [result.scores for result in results]
    if plan.is_forward and plan.given_folds is None:
        return _build_forward_estimate(results[0], inputs, "")
    method = (
        f"{len(results)}-fold cross-validation of the whole fit" if len(results) > 1 else HOLDOUT_METHOD_DESCRIPTION
    )
    n_copies = 0
    if plan.given_folds is not None:
        method = f"repeating the whole fit on {format_count(len(results), 'split')} from cv"
    else:
        n_copies = _count_copies(plan.duplicate_groups)
    independent_share = compute_independent_share(fold_scores, inputs)
    shares_rows = dataset.count is not None and any(map(_has_fractional_rows, plan.split_for_estimate()))
    return Estimate(
        objective=dataset.objective,
        figures=dataset.objective.pool_metrics(fold_scores, plan.is_forward, independent_share),
        method=method,
        tested_on="held-out shares of the rows" if shares_rows else "unseen rows",
        n_copies=n_copies,
        shares_rows=shares_rows,
    )


def _can_estimate_out_of_bag(settings: ForestSettings, inputs: FitInputs) -> bool:
    """Return whether enough trees leave out each row, and whether such rows are as hard to predict as new ones."""
    is_sampled = settings.bootstrap and (settings.n_estimators or math.inf) >= _MIN_OUT_OF_BAG_TREES
    is_grouped = inputs.plan.groups is not None or inputs.plan.duplicate_groups is not None
    return (
        is_sampled
        and bool(is_grouped or inputs.dataset.counts.max() <= 1)
        and not (inputs.plan.is_forward or list_constraints(settings))
    )


def _fit_and_estimate_forest(
    settings: ForestSettings, inputs: FitInputs, progress: Progress | None
) -> tuple[BaseModel, Estimate]:
    from hornbeam.learners.forest import fit_forest

    forest, rows = fit_forest(settings, inputs, ThreadPool(resolve_thread_count(settings.n_jobs)), progress)
    scores = score_values(forest, rows.values, inputs.dataset.take(rows.indices))
    independent_share, groups = inputs.plan.independent_share, inputs.plan.duplicate_groups
    figures = forest.objective.pool_metrics([scores], False, independent_share)
    result = Estimate(
        objective=forest.objective,
        figures=figures,
        method="scoring each row with the trees that did not train on it (out of bag)",
        n_copies=_count_copies(groups),
        verdict=judge_against_chance(scores, figures, "unseen rows", independent_share),
    )
    return add_cutoffs(forest, scores, "the out-of-bag rows"), add_checks(
        result, forest, scores.skill, settings, lambda: inputs
    )


def fit_and_estimate(
    settings: AnySettings, inputs: FitInputs, progress: Progress | None = None
) -> tuple[BaseModel, Estimate]:
    """Fit all rows of `inputs` and, in parallel, repeat the complete fit on each fold."""
    if not inputs.plan.has_enough_rows:
        raise ValueError(f"an estimate needs at least {MIN_ROWS} rows and, if there are groups, {MIN_GROUPS}")
    if isinstance(settings, ForestSettings) and _can_estimate_out_of_bag(settings, inputs):
        return _fit_and_estimate_forest(settings, inputs, progress)
    lazy_folds, constraints = inputs.plan.split_for_estimate(), list_constraints(settings)
    variants = [settings, remove_constraints(settings, constraints)] if constraints else [settings]
    fits = [partial(evaluate_fold, lazy_fold, variant) for variant in variants for lazy_fold in lazy_folds]
    model, *all_results = _run_fits_in_parallel([partial(fit_any_model, settings), *fits], settings, inputs, progress)
    lazy_folds, results = map(list, zip(*((fold, result) for fold, result in zip(lazy_folds, all_results) if result)))
    result, scores = _build_estimate(results, inputs), add_scores([result.scores for result in results])
    independent_share = compute_independent_share([result.scores for result in results], inputs)
    result = replace(
        result,
        verdict=judge_against_chance(scores, result.figures, result.tested_on, independent_share),
    )
    if isinstance(model, Model):
        result = replace(result, leaves=model.tree.n_leaves, fold_leaves=[int(fold.leaves) for fold in results])
    if constraints:
        unconstrained = _build_estimate(list(filter(None, all_results))[len(results) :], inputs)
        result = replace(result, unconstrained=ConstraintCost(constraints, unconstrained.figures))
    if isinstance(model, Model) and model.tree.n_leaves >= _MIN_LEAVES_FOR_ALTERNATIVES and model.sequence is not None:
        sizes = [size for size in _SMALLER_LEAF_COUNTS if size >= model.sequence.leaves[0]]
        by_fold = [
            score_pruned_model(lazy_fold, inputs, fold.model, sizes) for lazy_fold, fold in zip(lazy_folds, results)
        ]
        pooled = (model.objective.pool_metrics(by_size, inputs.plan.is_forward) for by_size in zip(*by_fold))
        result = replace(result, smaller_trees=dict(zip(sizes, pooled)))
    model = add_cutoffs(model, scores, f"{result.tested_on}, by {result.method}")
    return model, add_checks(result, model, scores.skill, settings, lambda: inputs)


@accept_duration
def estimate(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None, exposure: Any = None
) -> Estimate:
    """Estimate the performance on new rows of `model` fitted to `X` and `y`, as `hornbeam fit` prints it.

    The whole fit, pruning included, is repeated without some of the rows and scored on them. Duplicate rows are
    held out together. The result also names any column that leaks the target and, if the tree uses a date,
    gives the metrics for the latest rows.

    Args:
        model: An estimator, fitted or not. It is not modified. A splitter in its `cv` gives the folds. If it was
            fitted with `groups` or `time`, one of those must be given here too.
        X: The whole training table.
        y: Its target.
        sample_weight: A weight per row, which applies to the fits and to every metric.
        groups: A label per row. Rows that share one are held out together.
        time: A date or number per row. The fit is then tested on the latest fifth of the rows.
        exposure: Each row's exposure, if the tree is to predict rates.

    Examples:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from hornbeam import CARTClassifier, estimate
        >>> estimate(CARTClassifier(), *load_breast_cancer(return_X_y=True)).to_dict()["auc"] > 0.9
        True
    """
    if not isinstance(model, Settings | EnsembleSettings):
        raise ValueError(describe_wrong_estimator(model, "a Hornbeam estimator"))
    check_settings(model)
    settings = adapt_to_exposure(model, exposure)
    inputs = read_inputs(settings, X, y, sample_weight, groups=groups, time=time, exposure=exposure)
    if "model_" in vars(model):
        get_any_model(model).check_reproducible()
        inputs = inputs.follow(get_any_model(model))
    return fit_and_estimate(settings, inputs)[1]
