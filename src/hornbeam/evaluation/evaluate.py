"""Evaluation of a fitted model on labeled rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.evaluation.scoring import score_values
from hornbeam.model.base import get_any_model
from hornbeam.model.durations import accept_duration
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.objectives.costs import describe_expected_cost
from hornbeam.objectives.scores import METRIC_NAMES, list_metrics
from hornbeam.presentation.decisions import describe_decisions
from hornbeam.presentation.tables import Figures, format_text_table
from hornbeam.utils.formatting import format_amount, format_count, format_number, wrap_text

_MAX_MATRIX_CLASSES = 30  # classes


@dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    """The overall `figures` and, for classes, the `confusion` matrix (truth by prediction).

    The matrix has one more row than there are classes, for any class that training never saw.
    """

    rows: int
    figures: dict[str, float]
    classes: list[str]
    confusion: Array
    baseline_description: str
    decisions: list[str]  # sentences, if there are costs

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics by name. For classification, add `confusion` and the per-class metrics in `classes`."""
        if not self.classes:
            return {"rows": self.rows, **self.figures}
        return {
            "rows": self.rows,
            **self.figures,
            "confusion": self.confusion[:-1].tolist(),
            "classes": self._compute_class_metrics(),
        }

    def _compute_class_metrics(self) -> list[dict[str, Any]]:
        correct = self.confusion.diagonal()
        actual = self.confusion[:-1].sum(axis=1)
        predicted = self.confusion.sum(axis=0)
        with np.errstate(invalid="ignore"):
            metrics = np.column_stack(
                [actual, correct / predicted, correct / actual, 2 * correct / (actual + predicted)]
            )
        names = ("class", "rows", "precision", "recall", "f1")
        return [dict(zip(names, [label, *row])) for label, row in zip(self.classes, metrics.tolist())]

    def _format_overall_metrics(self) -> str:
        rows = [[format_count(self.rows, "row"), "model", "baseline"]]
        for key, value, baseline in list_metrics(self.figures):
            format_metric = format_number if key in ("rmse", "mae", "expected_cost") else "{:.4f}".format
            rows.append([METRIC_NAMES[key], format_metric(value), "" if baseline is None else format_metric(baseline)])
        return f"{format_text_table(rows)}\n\nThe baseline always predicts {self.baseline_description}."

    def __repr__(self) -> str:
        costs = wrap_text(" ".join([*describe_expected_cost(self.figures, "these rows"), *self.decisions]))
        parts = [*[costs] * bool(costs), self._format_overall_metrics()]
        if 0 < len(self.classes) <= _MAX_MATRIX_CLASSES:
            true_labels = [*self.classes, "(other)"] if self.confusion[-1].any() else self.classes
            matrix = [[name, *map(format_amount, row)] for name, row in zip(true_labels, self.confusion)]
            parts.append(format_text_table([["truth \\ predicted", *self.classes], *matrix]))
        if self.classes:
            class_metrics = self._compute_class_metrics()
            rows = [list(class_metrics[0])]
            for label, n_rows, *ratios in map(dict.values, class_metrics):
                rows.append([label, format_amount(n_rows), *("" if math.isnan(x) else f"{x:.3f}" for x in ratios)])
            parts.append(format_text_table(rows))
        return "\n\n".join(parts)


@accept_duration
def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Evaluation:
    """Score `model` on the labeled rows `X` and `y`, together with a baseline that ignores the columns.

    Args:
        model: A fitted estimator.
        X: The rows. To learn how the model will do in use, pass rows that it was not fitted on.
        y: Their target.
        sample_weight: A weight per row, which applies to every metric.
        exposure: Each row's exposure, if the model predicts rates.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, evaluate
        >>> X, y = datasets.load_tennis()
        >>> figures = evaluate(ID3Classifier(max_depth=1).fit(X, y), X, y).to_dict()
        >>> round(figures["auc"], 3), round(figures["accuracy"], 3), round(figures["baseline_accuracy"], 3)
        (0.778, 0.714, 0.643)
    """
    fitted_model = get_any_model(model)
    labeled_dataset = read_labeled_rows(fitted_model, X, y, sample_weight, exposure)
    values = fitted_model.predict_values(labeled_dataset.cells)
    scores = score_values(fitted_model, values, labeled_dataset)
    metrics, confusion = fitted_model.objective.evaluate_rows(
        scores, values, fitted_model.select_classes(values), labeled_dataset
    )
    return Evaluation(
        len(labeled_dataset),
        metrics,
        fitted_model.target.class_names,
        confusion,
        fitted_model.objective.baseline_description,
        describe_decisions(fitted_model, labeled_dataset.cells),
    )
