"""One of several classes. Where one class is the event, views report its rate in place of each node's own class."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Array, Target
from hornbeam.data.series import Series
from hornbeam.data.targets import build_target, read_target
from hornbeam.objectives.base import Criterion, Metrics, Objective
from hornbeam.objectives.class_labels import find_class, infer_classes
from hornbeam.objectives.costs import select_cost_metrics
from hornbeam.objectives.curves import compute_gains
from hornbeam.objectives.losses import BRIER, ERROR
from hornbeam.objectives.scores import Ranking, Scores, add_scores
from hornbeam.objectives.significance import Z_95, Sample, compare_proportions, compute_g_test, compute_x_log_x
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_amount, format_percent

if TYPE_CHECKING:
    from hornbeam.model.model import Model
    from hornbeam.model.statistics import NodeAggregator, NodeStatistics
    from hornbeam.model.tree import Tree
    from hornbeam.objectives.dataset import Dataset

_MIN_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn, so that a log loss stays finite
_MIN_ROWS_FOR_RATES = 50  # a smaller table is a textbook's, whose leaves are best read as plain classes
_MIN_SHARE_GAP = 0.2  # between two classes, from which the rarer is clearly so: 40% against 60%
_MAX_CLASSES_LISTED = 8


class Classification(Objective):
    """A target is the index of its class, or -1 for a class that training never saw."""

    name = "classes"
    task = "classification"
    criteria: ClassVar[Mapping[str, Criterion]] = {
        "gini": Criterion("gini", BRIER, "Gini", "Gini"),
        "entropy": Criterion("entropy", BRIER, "entropy", "entropy in bits"),
    }
    main_loss = "brier"
    holdout_loss = ERROR

    summary_style = "class"
    is_ordered = False
    value_format = "percent"
    measure_name = "share right"
    score_name = "accuracy"
    baseline_name = "majority"
    baseline_description = "each class's share of the training rows"
    pure_node_description = "the node is pure"

    @classmethod
    @override
    def from_target(cls, target: Target) -> Objective:
        return Classification(target) if target.event is None else EventClassification(target)

    @classmethod
    @override
    def infer_target(cls, y: Any, n_rows: int) -> tuple[Target, Array]:
        series = read_target(y, n_rows)
        classes, labels = infer_classes(y, series)
        return build_target(cls.name, y, series, classes), labels

    @override
    def encode(self, y: Any, n_rows: int) -> Array:
        series, column = read_target(y, n_rows).as_category(), self.target.as_column()
        codes = list(map(column.encode_level, series.levels))
        if codes and max(codes) < 0 and isinstance(series.levels[0], str) != column.is_text:
            raise ValueError(
                f"the target holds {series.levels[0]!r}, but the model's classes are like {column.levels[0]!r}"
            )
        return series.map_levels(codes).astype(np.int32)

    @override
    def check_known(self, encoded: Array, y: Any, is_training: bool) -> None:
        if is_training and (encoded < 0).any():
            raise ValueError(f"row {np.argmax(encoded < 0)} has a class that the model was not fitted on")
        if (encoded < 0).all():
            labels = format_list(list(map(repr, read_target(y, len(encoded)).as_category().levels)))
            raise ValueError(
                f"the validation rows hold none of the training classes, such as {self.target.class_names[0]!r}; "
                f"they hold {labels}"
            )

    @override
    def select_event(self, event: Any, class_rows: Array) -> Target:
        """Of two classes, the default event is true, 1 or yes, and otherwise the rarer class."""
        target, names = self.target, self.target.class_names
        if event is not None:
            return replace(target, event=find_class(target, event, "event"), is_event_named=True)
        if len(names) != 2:
            return replace(target, event=None)
        affirmative = self._find_affirmative_class()
        return replace(target, event=int(class_rows[1] <= class_rows[0]) if affirmative is None else affirmative)

    @override
    def check_event_is_stable(self, class_rows: Array) -> None:
        if self.target.is_event_named or self.target.n_classes != 2 or self._find_affirmative_class() is not None:
            return
        total = class_rows.sum()
        if np.ptp(class_rows) < max(_MIN_SHARE_GAP * total, 2 * math.sqrt(total)):
            first, second = self.target.class_names
            raise ParameterError(
                t"`event` must be given with `monotonic`: {first!r} and {second!r} are about equally common, "
                t"so name the class whose probability is constrained"
            )

    def _find_affirmative_class(self) -> int | None:
        names = [name.strip().casefold() for name in self.target.class_names]
        indices = [k for k, name in enumerate(names) if name in ("true", "1", "yes")]
        return indices[0] if len(indices) == 1 else None

    @override
    def check_threshold(self, threshold: Any) -> None:
        if threshold is None:
            return
        if not isinstance(threshold, numbers.Real) or not 0 < float(threshold) <= 1:
            raise ParameterError(t"`threshold` must be a probability above 0 and at most 1, not {threshold!r}")
        if self.target.event is None:
            names = format_list(self.target.class_names)
            raise ParameterError(t"`threshold` needs an event: name one of the classes {names}")

    @override
    def get_monotonic_sign(self) -> int:
        if self.target.n_classes > 2:
            raise ParameterError(
                t"`monotonic` needs two classes or a number, but there are {self.target.n_classes} classes"
            )
        return -1 if self.target.event == 0 else 1

    @override
    def get_strata(self, y: Array) -> Array:
        return y

    @override
    def get_sort_keys(self, y: Array) -> Array:
        return y.astype(np.int16)  # NumPy sorts these in linear time

    @override
    def count_class_rows(self, y: Array, counts: Array | None) -> Array:
        if self.target.n_classes == 2 and counts is None:
            return np.array([np.count_nonzero(y == label) for label in (0, 1)])
        return np.bincount(y + 1, counts, self.target.n_classes + 1)[1:]

    @override
    def compute_baseline(self, dataset: Dataset) -> Array:
        if dataset.weight is None:
            return dataset.class_rows / len(dataset)
        totals = np.bincount(dataset.y + 1, dataset.sample_weights, self.target.n_classes + 1)
        shares: Array = totals[1:] / totals.sum()
        return shares

    @classmethod
    @override
    def label_partition(cls, y: Series) -> tuple[list[Any], Array, Array | None]:
        series = y.as_category()
        limits.check_count(len(series.levels), limits.MAX_CLASSES, "classes (for a numeric target, use CARTRegressor)")
        return list(series.levels), series.values, None

    @classmethod
    @override
    def infer_target_from_labels(cls, name: str, rows_by_label: Mapping[Any, float]) -> Target:
        # A few repeats of each label are enough to tell classes from a continuous target.
        labels = [label for label, rows in rows_by_label.items() for _ in range(int(np.clip(rows, 1, 5)))]
        return replace(cls.infer_target(labels, len(labels))[0], name=name)

    @override
    def arrange_totals(self, totals_by_label: Mapping[Any, float]) -> Array:
        column = self.target.as_column()
        codes = [int(column.encode_level(label)) for label in totals_by_label]
        return np.bincount(codes, list(totals_by_label.values()), self.target.n_classes)

    @override
    def compute_baseline_from_sums(self, weights: Array, y_sum: float) -> Array:
        shares: Array = weights / weights.sum()
        return shares

    @override
    def compute_outcomes(self, model: Model) -> Array:
        return self.target.classes[model.labels]

    @override
    def get_outputs(self, values: Array) -> Array:
        return values

    @override
    def select_labels(self, predicted_labels: Array) -> Array:
        return predicted_labels

    @override
    def aggregate_targets(self, tree: Tree, aggregator: NodeAggregator) -> Tree:
        return aggregator.fill_class_totals(tree, aggregator.y, tree.n_classes, aggregator.weights)

    @override
    def compute_observed(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        tree, labels = statistics.tree, statistics.labels
        return tree.compute_class_total(labels) / statistics.weight, statistics.compute_class_shares(0)[labels]

    @override
    def compute_confidence_interval(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        """Apply Wilson's interval, which holds at small counts and extreme rates."""
        rate, size = statistics.observed, statistics.effective_rows
        center = (size * rate + Z_95**2 / 2) / (size + Z_95**2)
        margin = Z_95 * np.sqrt(np.maximum(size * rate * (1 - rate), 0) + Z_95**2 / 4) / (size + Z_95**2)
        return np.clip(center - margin, 0, 1), np.clip(center + margin, 0, 1)

    @override
    def test_splits(self, tree: Tree, splits: Array, design_effects: Array, has_capped_targets: bool) -> Array:
        """Apply the G-test. Each class is scaled to its real rows, which undoes any class weights."""
        totals, owners, parents = tree.class_totals, tree.node_of_total, tree.nodes["parent"][1:]
        root, scales = totals[: tree.nodes["n_totals"][0]], np.zeros(tree.n_classes)
        scales[root["label"]] = root["count"] / root["weight"]
        cells = totals["weight"] * scales[totals["label"]]
        sizes = np.bincount(owners, cells, len(tree))
        entropies = compute_x_log_x(sizes) - np.bincount(owners, compute_x_log_x(cells), len(tree))

        def sum_children(values: Array) -> Array:
            return np.bincount(parents, values[1:], len(tree))[splits]

        statistic = 2 * (entropies[splits] - sum_children(entropies)) / design_effects
        class_margin = np.bincount(owners, 1 / np.maximum(cells, 1), len(tree))[splits]
        margins = sum_children((sizes > 0) / np.maximum(sizes, 1)), class_margin
        degrees = np.maximum(sum_children(sizes > 0) - 1, 0) * (tree.nodes["n_totals"][splits] - 1)
        log_p_values = compute_g_test(statistic, sizes[splits], margins, degrees)
        is_two_by_two = (degrees == 1) & (tree.nodes["n_children"][splits] == 2)
        nodes, first_totals = splits[is_two_by_two], tree.nodes["first_total"]
        children = tree.nodes["first_child"][nodes]
        has_first_class = totals["label"][first_totals[children]] == totals["label"][first_totals[nodes]]
        sums = (
            cells[first_totals[children]] * has_first_class,
            sizes[children],
            cells[first_totals[nodes]],
            sizes[nodes],
        )
        log_p_values[is_two_by_two] = compare_proportions(*(terms / design_effects[is_two_by_two] for terms in sums))
        return log_p_values

    @override
    def get_tested_values(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return an indicator of the commonest class, and weights that sum to each class's real rows."""
        class_weights = np.bincount(dataset.y, dataset.weights, self.target.n_classes)
        scales = dataset.class_rows / np.where(class_weights > 0, class_weights, 1)
        return (dataset.y == dataset.class_rows.argmax()) * 1.0, dataset.weights * scales[dataset.y]

    @override
    def compute_variances(self, statistics: NodeStatistics) -> Array:
        return self.compute_variance_function(statistics.observed)

    @override
    def compute_variance_function(self, mean: Array) -> Array:
        variance: Array = np.maximum(mean * (1 - mean), 0)
        return variance

    @override
    def compute_material_change(self, mean: Array, variance: Array) -> Array:
        return math.log(2) * self.compute_variance_function(mean)

    @override
    def compare_samples(self, first: Sample, second: Sample) -> Array:
        first_events, second_events = (side.rows * side.mean for side in (first, second))
        return compare_proportions(first_events, first.rows, first_events + second_events, first.rows + second.rows)

    @override
    def square_deviations(self, center: Array, y: Array) -> Array:
        return self.compute_losses(center[None], np.zeros(1, np.intp), y)["brier"]

    @override
    def multiply_deviations(self, deviations: Array, center: Array, y: Array) -> Array:
        true_deviations = np.where(y >= 0, deviations[np.arange(len(y)), y], 0.0)
        products: Array = true_deviations - np.einsum("ik,k->i", deviations, center)
        return products

    @override
    def compute_losses(self, values: Array, labels: Array, y: Array) -> dict[str, Array]:
        rows = np.arange(len(y)) if len(values) > 1 else 0
        true_probability = np.where(y >= 0, values[rows, y], 0.0)
        return {
            "error": labels != y,
            "log_loss": -np.log(np.maximum(true_probability, _MIN_PROBABILITY)),
            "brier": 1 - 2 * true_probability + np.einsum("ik,ik->i", values, values),
        }

    @override
    def rank_rows(self, values: Array, dataset: Dataset) -> Ranking | None:
        return rank_class(values, dataset, 1) if self.target.n_classes == 2 else None

    @override
    def merge_scored_rows(self, model: Model, leaves: Array, dataset: Dataset) -> tuple[Array, Dataset]:
        """Merge the rows of each leaf and class."""
        width = self.target.n_classes + 1
        weights = np.bincount(leaves.astype(np.intp) * width + dataset.y + 1, dataset.sample_weights)
        keys = np.flatnonzero(weights)
        merged = type(dataset)(dataset.schema, self.target, np.empty((len(keys), 0)), keys % width - 1, weights[keys])
        return keys // width, merged

    @override
    def compute_metrics(self, scores: Scores) -> Metrics:
        mean, baseline = scores.compute_means()
        accuracy = {"accuracy": 1 - mean["error"], "baseline_accuracy": 1 - baseline["error"]}
        log_loss = {"log_loss": mean["log_loss"], "baseline_log_loss": baseline["log_loss"]}
        brier = {"brier": mean["brier"], "baseline_brier": baseline["brier"]}
        costs = select_cost_metrics(mean, baseline)
        if scores.ranking is None:
            return costs | accuracy | log_loss | brier
        return costs | {"auc": scores.ranking.auc} | log_loss | accuracy | {"ks": scores.ranking.ks} | brier

    @override
    def pool_metrics(self, by_fold: Sequence[Scores], is_forward: bool, independent_share: float = 1.0) -> Metrics:
        """AUC and KS are means over the folds, because two folds' trees do not rank rows on one scale."""
        pooled = add_scores(by_fold)
        metrics = self.compute_metrics(pooled)
        error_rate = 1 - metrics["accuracy"]
        squares = (
            pooled.losses_by_squared_weight["error"] * (1 - 2 * error_rate) + pooled.squared_weight * error_rate**2
        )
        metrics["standard_error"] = math.sqrt(max(squares, 0) / independent_share) / pooled.weight
        if pooled.ranking is not None:
            if ranked := [
                (fold.ranking, fold.weight) for fold in by_fold if fold.ranking and fold.ranking.has_both_classes
            ]:
                rankings, weights = zip(*ranked)
                metrics["auc"] = float(np.average([ranking.auc for ranking in rankings], weights=weights))
                metrics["ks"] = float(np.average([ranking.ks for ranking in rankings], weights=weights))
            metrics["auc_standard_error"] = pooled.ranking.auc_standard_error / math.sqrt(independent_share)
        return metrics

    @override
    def evaluate_rows(self, scores: Scores, values: Array, labels: Array, dataset: Dataset) -> tuple[Metrics, Array]:
        metrics, y, n_classes = self.compute_metrics(scores), dataset.y, self.target.n_classes
        if "auc" not in metrics:
            areas = [rank_class(values, dataset, k).auc for k in np.unique(y[(y >= 0) & (dataset.weights > 0)])]
            metrics["auc"] = float(np.mean(areas)) if len(areas) > 1 else math.nan
        pairs = np.where(y < 0, n_classes, y).astype(np.int64) * n_classes + labels
        return metrics, np.bincount(pairs, dataset.weights, (n_classes + 1) * n_classes).reshape(-1, n_classes)

    @override
    def score_losses(self, mean_losses: Metrics, dataset: Dataset) -> float:
        return 1 - mean_losses["error"]

    @property
    @override
    def report_parts(self) -> tuple[str, ...]:
        return ("classes",) if self.target.n_classes > 2 else ()

    @override
    def describe_task(self, exposure_name: str | None) -> list[str]:
        return [f"classification into {format_list(self.target.class_names)}"]

    @override
    def describe_purpose(self, rows: str, overall: float) -> str:
        return f"to tell {self.target.n_classes} classes of {self.target.name} apart. It was fitted on {rows}."

    @override
    def describe_leaf(self, leaf: Tree) -> str:
        names = [name if name[:1].isalpha() else f"of class {name}" for name in self.target.class_names]
        totals = [f"{format_amount(total.weight)} {names[total.label]}" for total in leaf.class_totals]
        return ": " + (", ".join(totals) if len(totals) <= _MAX_CLASSES_LISTED else f"{len(totals)} classes")

    @override
    def describe_estimate(self, metrics: Metrics, rows: str) -> list[str]:
        accuracy = (
            f"{metrics['accuracy']:.1%} ± {metrics['standard_error']:.1%} "
            f"(majority class: {metrics['baseline_accuracy']:.1%}),"
        )
        if math.isnan(metrics.get("auc", math.nan)):
            return [f"Accuracy on {rows}: {accuracy}"]
        auc = f"AUC {metrics['auc']:.3f} ± {metrics['auc_standard_error']:.3f} (chance: 0.5)"
        log_loss = f"log loss {metrics['log_loss']:.4f} (the base rate's: {metrics['baseline_log_loss']:.4f})"
        return [f"On {rows}: {auc}, {log_loss},", f"accuracy {accuracy}"]

    @override
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        return (
            f"On {rows}, the model is right {metrics['accuracy']:.0%} of the time. "
            f"Always guessing the commonest class would be right {metrics['baseline_accuracy']:.0%} of the time."
        )


class EventClassification(Classification):
    summary_style = "event"
    is_ordered = True
    measure_name = "rate"

    @property
    def event(self) -> int:
        assert self.target.event is not None
        return self.target.event

    @override
    def simplify(self, row_count: float, has_threshold: bool) -> Objective:
        reports_rates = self.target.is_event_named or has_threshold or row_count >= _MIN_ROWS_FOR_RATES
        return self if reports_rates else Classification(self.target)

    @override
    def select_labels(self, predicted_labels: Array) -> Array:
        return np.full(len(predicted_labels), self.event)

    @property
    @override
    def report_parts(self) -> tuple[str, ...]:
        return "event", *super().report_parts

    @override
    def describe_task(self, exposure_name: str | None) -> list[str]:
        return [*super().describe_task(exposure_name), f"The event is {self.target.event_name}; --event names another."]

    @override
    def describe_purpose(self, rows: str, overall: float) -> str:
        return f"by their chance of {self.target.event_name}. Among the {rows}, the rate was {format_percent(overall)}."

    @override
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        ranking = rank_class(self.event)
        if not ranking.has_both_classes:
            return super().describe_performance(metrics, rows, rank_class)
        captured = float(compute_gains(ranking, np.array([0.2]))[0])
        auc = ranking.auc if math.isnan(metrics.get("auc", math.nan)) else metrics["auc"]
        return (
            f"On {rows}, the fifth that the model scores highest holds {captured:.0%} of the events. "
            f"The AUC is {auc:.2f}, where 0.5 is chance and 1 is perfect."
        )


def rank_class(values: Array, dataset: Dataset, label: int) -> Ranking:
    """Rank the rows of `dataset` by their probability of the class `label`, which counts as the event."""
    return Ranking.from_rows(values[:, label], dataset.y == label, dataset.sample_weights, dataset.squared_weights)
