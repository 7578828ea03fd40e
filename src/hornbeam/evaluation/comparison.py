"""Comparison of the algorithms by cross-validation on the same folds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.table import to_nonempty_frame
from hornbeam.evaluation.cross_validation import evaluate_fold
from hornbeam.learners.configuration import adapt_to_exposure, build_settings, get_settings_class, list_algorithms
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.tree_sum.fit import suits_tree_sum
from hornbeam.model.base import ALGORITHM_NAMES
from hornbeam.objectives.base import Task
from hornbeam.objectives.costs import describe_costs, describe_uniform_costs, read_costs
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import infer_task
from hornbeam.objectives.scores import Scores, add_scores
from hornbeam.presentation.decisions import wrap_paragraphs
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_number
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool, resolve_thread_count

_DEFAULT_FOLD_COUNT = 10
_CHALLENGERS = ("forest", "boosting")
_BINARY_FIELDS = ("auc", "auc_spread", "log_loss")


class ComparisonEntry(NamedTuple):
    """One learner's means over the folds. A `spread` is the standard deviation between them.

    `score` is the accuracy, R², or for a rate D². `auc` and `log_loss` need two classes, and `expected_cost` costs.
    """

    algorithm: str
    score: float
    spread: float
    leaves: float
    depth: float
    seconds: float
    auc: float | None = None
    auc_spread: float | None = None
    log_loss: float | None = None
    expected_cost: float | None = None


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """A `ComparisonEntry` per learner, the baseline last. `metric` says whether its `score` is accuracy, R² or D²."""

    metric: str
    n_folds: int
    entries: list[ComparisonEntry]
    cost_notes: list[str]

    @property
    def has_auc(self) -> bool:
        return self.entries[0].auc is not None

    def to_dict(self) -> dict[str, list[Any]]:
        common_fields = [name for name in ComparisonEntry._fields[1:-1] if name not in _BINARY_FIELDS]
        names = [
            "algorithm",
            *["expected_cost"] * bool(self.cost_notes),
            *(_BINARY_FIELDS if self.has_auc else ()),
            *common_fields,
        ]
        return {name: [getattr(entry, name) for entry in self.entries] for name in names}

    def _build_layout(self) -> Layout:
        binary_headings = ["AUC", "log loss"] if self.has_auc else []
        rows = [
            [
                "algorithm",
                *["expected cost"] * bool(self.cost_notes),
                *binary_headings,
                self.metric,
                "leaves",
                "depth",
                "fit time",
            ]
        ]
        for entry in self.entries:
            row = [entry.algorithm, *([] if entry.expected_cost is None else [format_number(entry.expected_cost)])]
            if self.has_auc:
                row += [f"{entry.auc:.3f} ± {entry.auc_spread:.3f}", f"{entry.log_loss:.4f}"]
            row.append(f"{entry.score:.3f} ± {entry.spread:.3f}")
            rows.append([*row, f"{entry.leaves:,.1f}", f"{entry.depth:.1f}", f"{entry.seconds:.3f} s"])
        notes = [f"Means over the same {self.n_folds} folds, ± the standard deviation between them."]
        if self.metric != "accuracy":
            notes.append("ID3 and C4.5 only classify.")
        if self.metric == "D²":
            notes.append("D² is the share of the deviance that is explained.")
        return wrap_paragraphs(self.cost_notes), rows, notes


def compare(
    X: Any,
    y: Any,
    *,
    cv: int | None = None,
    task: Task | None = None,
    categorical_features: Any = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    exposure: Any = None,
    duration: Any = None,
    challenger: bool = False,
    costs: Any = None,
) -> Comparison:
    """Cross-validate default ID3, C4.5, CART and a tree sum on the same folds, with a majority or mean baseline.

    For two classes, the result leads with AUC and log loss.

    Args:
        X: The table.
        y: The target.
        cv: The number of folds; by default, ten.
        task: `"classification"` or `"regression"`. By default text, or up to ten distinct integers, are classes.
        categorical_features: As for the estimators.
        sample_weight: A relative weight per row.
        groups: A label per row. Rows that share one are held out together.
        time: A date or number per row. Each fold then trains on earlier rows and tests on later ones.
        exposure: Each row's exposure. CART's rates are then scored by the share of the deviance that they explain.
        duration: Each row's time, to score a survival tree by its concordance.
        challenger: Also score a random forest and gradient boosting, to show the accuracy that a tree loses.
        costs: As for the estimators. Every learner then decides by them, and the result leads with the expected cost.

    Examples:
        >>> from hornbeam import compare, datasets
        >>> compare(*datasets.load_watermelon()).to_dict()["algorithm"]
        ['ID3', 'C4.5', 'CART', 'Tree sum', 'majority']
    """
    if task not in (None, "classification", "regression"):
        raise ParameterError(t"`task` must be 'classification' or 'regression', not {task!r}")
    if cv is not None and (not isinstance(cv, int) or cv < 2):
        raise ParameterError(t"`cv` must be a number of folds from 2, not {cv!r}")
    frame = to_nonempty_frame(X)
    if duration is not None and exposure is not None:
        raise ParameterError(t"give either `duration` or `exposure`")
    algorithm, exposure = ("cart", exposure) if duration is None else ("survival", duration)
    task = task or (infer_task(y, frame.n_rows) if exposure is None else "regression")
    settings = adapt_to_exposure(
        get_settings_class(algorithm, task)(categorical_features=categorical_features), exposure
    )
    inputs = read_inputs(settings, frame, y, sample_weight, groups=groups, time=time, exposure=exposure)
    return compare_algorithms(inputs, cv, challenger, costs)


def compare_algorithms(
    inputs: FitInputs, cv: int | None, with_challenger: bool, costs: Any, progress: Progress | None = None
) -> Comparison:
    dataset = inputs.dataset
    if len(dataset) < 2:
        raise ValueError("comparing needs at least two rows")
    objective, matrix = dataset.objective, read_costs(costs, dataset.target)
    algorithms = [name for name in list_algorithms(objective.task) if name in ("id3", "c45", "cart")]
    algorithms += ["tree_sum"] * suits_tree_sum(dataset) + [*_CHALLENGERS] * with_challenger
    lazy_folds = inputs.plan.split_for_evaluation(cv or _DEFAULT_FOLD_COUNT)
    threads = ThreadPool(resolve_thread_count(None))
    progress_callbacks = iter(split_progress(progress, len(algorithms) * len(lazy_folds)))
    entries, cost_notes = [], [] if matrix is None else [describe_costs(matrix, dataset.target)]
    for algorithm in algorithms:
        settings = adapt_to_exposure(build_settings(algorithm, objective.task, {}, costs=matrix), dataset.exposure)
        results = (
            evaluate_fold(fold, settings, inputs, threads, next(progress_callbacks), matrix) for fold in lazy_folds
        )
        # The models are not kept, since ten forests would fill the memory.
        fold_scores, leaves, depths, seconds = map(list, zip(*(result[:-1] for result in results if result)))
        name = algorithm if algorithm in _CHALLENGERS else ALGORITHM_NAMES[algorithm]
        if matrix is not None and not sum(scores.losses["other_decisions"] for scores in fold_scores):
            cost_notes.append(f"In each fold, {name} made the same decision for every row.")
        entries.append(
            _build_entry(name, fold_scores, dataset)._replace(
                leaves=float(np.mean(leaves)),
                depth=float(np.mean(depths)),
                seconds=float(np.median(seconds)),  # fold 0 may include JIT time
            )
        )
    baseline = [replace(scores, losses=scores.baseline_losses) for scores in fold_scores]
    entry = _build_entry(objective.baseline_name, baseline, dataset)
    entries.append(entry if entry.auc is None else entry._replace(auc=0.5, auc_spread=0.0))
    cost_notes[1:1] = describe_uniform_costs(objective.compute_metrics(add_scores(fold_scores)))
    return Comparison(objective.score_name, len(fold_scores), entries, cost_notes)


def _build_entry(name: str, fold_scores: list[Scores], dataset: Dataset) -> ComparisonEntry:
    """Return the entry `name` for `fold_scores`, with the size of a single leaf."""
    scores = dataset.objective.score_folds(fold_scores, dataset)
    mean = float(np.average(scores, weights=[fold.weight for fold in fold_scores]))
    entry = ComparisonEntry(name, mean, _compute_standard_deviation(scores), leaves=1.0, depth=0.0, seconds=0.0)
    pooled_metrics = dataset.objective.pool_metrics(fold_scores, is_forward=False)
    entry = entry._replace(expected_cost=pooled_metrics.get("expected_cost"))
    if "auc" not in pooled_metrics:
        return entry
    fold_aucs = [dataset.objective.compute_metrics(fold)["auc"] for fold in fold_scores]
    return entry._replace(
        auc=pooled_metrics["auc"],
        auc_spread=_compute_standard_deviation(fold_aucs),
        log_loss=pooled_metrics["log_loss"],
    )


def _compute_standard_deviation(values: list[float]) -> float:
    valid_values = [value for value in values if not np.isnan(value)]
    return float(np.std(valid_values, ddof=1)) if len(valid_values) > 1 else 0.0
