"""A number, predicted by its mean. The other numeric objectives extend this one."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from hornbeam.data.schema import Array, Target
from hornbeam.data.series import Series
from hornbeam.data.targets import build_target, read_target
from hornbeam.objectives.base import Criterion, Metrics, Objective
from hornbeam.objectives.losses import ABSOLUTE, POISSON_DEVIANCE, SQUARED, compute_row_losses
from hornbeam.objectives.outliers import find_outlier_rows
from hornbeam.objectives.scores import Ranking, Scores, add_scores
from hornbeam.objectives.significance import Sample, compare_means
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_number

if TYPE_CHECKING:
    from hornbeam.model.model import Model
    from hornbeam.model.statistics import NodeAggregator, NodeStatistics
    from hornbeam.model.tree import Tree
    from hornbeam.objectives.dataset import Dataset

POISSON_CRITERION = Criterion("tweedie", POISSON_DEVIANCE, "half Poisson deviance", "half Poisson deviance")


class Mean(Objective):
    name = "mean"
    task = "regression"
    criteria: ClassVar[Mapping[str, Criterion]] = {
        "squared_error": Criterion("squared_error", SQUARED, "mean squared error", "squared error"),
        "poisson": POISSON_CRITERION,
    }
    has_intervals = True
    tests_pairs_only = True
    main_loss = "squared_error"
    holdout_loss = SQUARED

    summary_style = "number"
    value_format = "number"
    measure_name = "mean"
    score_name = "R²"
    baseline_name = "mean"
    baseline_description = "the training rows' mean"
    pure_node_description = "every row has the same target"

    @classmethod
    @override
    def infer_target(cls, y: Any, n_rows: int) -> tuple[Target, Array]:
        series = read_target(y, n_rows)
        if series.has_levels and not any(isinstance(level, str) for level in series.levels):
            series = Series(series.map_levels(map(float, series.levels)))
        if series.kind != "number":
            example = f"text such as {series.levels[0]!r}; use a classifier" if series.levels else "times"
            raise ValueError(f"regression needs a numeric target, but it holds {example}")
        values = series.values.astype(np.float64, copy=False)
        if max(-values.min(), values.max()) > limits.MAX_TARGET_MAGNITUDE:
            raise ValueError(f"the target contains infinity or a value beyond {limits.MAX_TARGET_MAGNITUDE:g}")
        return build_target(cls.name, y, series, None), values

    @override
    def encode(self, y: Any, n_rows: int) -> Array:
        return self.infer_target(y, n_rows)[1]

    @override
    def get_strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)

    @override
    def get_sort_keys(self, y: Array) -> Array:
        return y

    @override
    def count_class_rows(self, y: Array, counts: Array | None) -> Array:
        return np.array([len(y) if counts is None else float(counts.sum())])

    @override
    def compute_baseline(self, dataset: Dataset) -> Array:
        return np.array([np.average(dataset.y, weights=dataset.weight)])

    @override
    def find_outliers(self, dataset: Dataset) -> tuple[Array, Array]:
        return find_outlier_rows(dataset.y, dataset.count)

    @classmethod
    @override
    def label_partition(cls, y: Series) -> tuple[list[Any], Array, Array | None]:
        return [None], np.zeros(len(y), np.intp), cls.infer_target(y, len(y))[1]

    @classmethod
    @override
    def infer_target_from_labels(cls, name: str, rows_by_label: Mapping[Any, float]) -> Target:
        return Target(name, cls.name)

    @override
    def arrange_totals(self, totals_by_label: Mapping[Any, float]) -> Array:
        return np.array([totals_by_label[None]])

    @override
    def compute_baseline_from_sums(self, weights: Array, y_sum: float) -> Array:
        return y_sum / weights

    @override
    def check_outputs(self, with_probabilities: bool, with_totals: bool) -> list[str]:
        if with_probabilities:
            raise ParameterError(t"`proba` is for classes, and this model predicts a number")
        return super().check_outputs(with_probabilities, with_totals)

    @override
    def compute_outcomes(self, model: Model) -> Array:
        return model.values[:, 0]

    @override
    def get_outputs(self, values: Array) -> Array:
        return values[..., 0]

    @override
    def select_labels(self, predicted_labels: Array) -> Array:
        return predicted_labels

    @override
    def aggregate_targets(self, tree: Tree, aggregator: NodeAggregator) -> Tree:
        y, weights, nodes = aggregator.y, aggregator.weights, tree.nodes
        center = np.average(y, weights=weights)  # deviations from it keep their precision
        divisor = np.where(nodes["weight"] > 0, nodes["weight"], 1)
        mean, mean_square = (aggregator.sum_by_node(weights * (y - center) ** power) / divisor for power in (1, 2))
        nodes["value"] = np.maximum(mean + center, y.min())
        nodes["spread"] = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return tree

    @override
    def compute_observed(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        observed = np.where(statistics.weight > 0, statistics.tree.nodes["value"], np.nan)
        return observed, observed[:1]

    @override
    def compute_confidence_interval(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        """Apply Student's t."""
        from scipy.special import stdtrit

        degrees = statistics.effective_rows - 1
        margin = stdtrit(degrees, 0.975) * statistics.spread / np.sqrt(degrees)
        return np.maximum(statistics.observed - margin, statistics.lower_limit), statistics.observed + margin

    @override
    def test_splits(self, tree: Tree, splits: Array, design_effects: Array, has_capped_targets: bool) -> Array:
        first, second = (tree.nodes[tree.nodes["first_child"][splits] + child] for child in (0, 1))
        if not has_capped_targets:
            samples = [
                Sample(side["count"] / design_effects, side["weight"], side["value"], side["spread"] ** 2)
                for side in (first, second)
            ]
        else:  # only squared error caps targets, and its gain gives the difference between the capped means
            with np.errstate(invalid="ignore", divide="ignore"):
                difference = np.sqrt(tree.gain[splits] * (1 / first["weight"] + 1 / second["weight"]))
            sides = (first, difference), (second, 0 * difference)
            samples = [
                Sample(side["count"] / design_effects, side["weight"], mean, side["impurity"]) for side, mean in sides
            ]
        return compare_means(*samples)

    @override
    def get_tested_values(self, dataset: Dataset) -> tuple[Array, Array]:
        return dataset.y, dataset.weights

    @override
    def compute_variances(self, statistics: NodeStatistics) -> Array:
        return statistics.spread**2

    @override
    def compute_variance_function(self, mean: Array) -> Array:
        return np.ones_like(mean)

    @override
    def compute_material_change(self, mean: Array, variance: Array) -> Array:
        """Return a third of a standard deviation, as doubling even odds would move a probability."""
        change: Array = np.sqrt(variance) / 3
        return change

    @override
    def compare_samples(self, first: Sample, second: Sample) -> Array:
        return compare_means(first, second)

    @override
    def square_deviations(self, center: Array, y: Array) -> Array:
        squares: Array = (y - center[0]) ** 2
        return squares

    @override
    def multiply_deviations(self, deviations: Array, center: Array, y: Array) -> Array:
        products: Array = deviations[:, 0] * (y - center[0])
        return products

    @override
    def compute_losses(self, values: Array, labels: Array, y: Array) -> dict[str, Array]:
        predicted = values[:, 0]
        return {
            "residual": y - predicted,
            "squared_error": compute_row_losses(SQUARED, y, predicted),
            "absolute_error": compute_row_losses(ABSOLUTE, y, predicted),
        }

    @override
    def compute_metrics(self, scores: Scores) -> Metrics:
        mean, baseline = scores.compute_means()
        return {
            "r2": scores.skill,
            "rmse": math.sqrt(mean["squared_error"]),
            "baseline_rmse": math.sqrt(baseline["squared_error"]),
            "mae": mean["absolute_error"],
        }

    @override
    def pool_metrics(self, by_fold: Sequence[Scores], is_forward: bool, independent_share: float = 1.0) -> Metrics:
        pooled = add_scores(by_fold)
        metrics = self.compute_metrics(pooled)
        if is_forward and "r2" in metrics:
            # Where the target drifts, the training mean is too easy to beat, so each fold's own mean is the reference.
            total = pooled.baseline_losses["squared_error"]
            variation = total - sum(fold.baseline_losses["residual"] ** 2 / fold.weight for fold in by_fold)
            metrics["r2"] = 1 - pooled.losses["squared_error"] / variation if variation > 1e-12 * total else math.nan
        return metrics

    @override
    def evaluate_rows(self, scores: Scores, values: Array, labels: Array, dataset: Dataset) -> tuple[Metrics, Array]:
        return self.pool_metrics([scores], is_forward=True), np.empty((0, 0))

    @override
    def score_losses(self, mean_losses: Metrics, dataset: Dataset) -> float:
        losses = self.compute_losses(dataset.baseline[None], np.zeros(1, np.intp), dataset.y)[self.main_loss]
        null_loss = float(np.average(losses, weights=dataset.weight)) or 1.0
        return 1 - mean_losses[self.main_loss] / null_loss

    @property
    @override
    def report_parts(self) -> tuple[str, ...]:
        return "errors", "intervals"

    @override
    def describe_task(self, exposure_name: str | None) -> list[str]:
        return ["regression"]

    @override
    def describe_purpose(self, rows: str, overall: float) -> str:
        return f"to predict {self.target.name}. Among the {rows}, the {self.measure_name} was {format_number(overall)}."

    @override
    def describe_leaf(self, leaf: Tree) -> str:
        return f", predicting {format_number(leaf.nodes[0].value)}"

    @override
    def describe_estimate(self, metrics: Metrics, rows: str) -> list[str]:
        rmse, baseline = format_number(metrics["rmse"]), format_number(metrics["baseline_rmse"])
        return [f"On {rows}: R² {metrics['r2']:z.3f}, RMSE {rmse} (the training mean's: {baseline}),"]

    @override
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        if math.isnan(metrics["r2"]):
            return (
                f"On {rows}, the target does not vary, and the model's mean error is {format_number(metrics['mae'])}."
            )
        return (
            f"On {rows}, the model explains {metrics['r2']:z.0%} of the variation, "
            f"and its mean error is {format_number(metrics['mae'])} either way."
        )
