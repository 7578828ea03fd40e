"""The Shapley values of any model, for the output that its views show."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array, Column
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.model import get_fitted_model
from hornbeam.model.shapley import ShapleyTree, compute_shapley_values
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_number
from hornbeam.utils.threads import ThreadPool, resolve_thread_count

_MAX_PRINTED_ROWS = 10


class ShapleyExplainer:
    """The outputs are the event's probability or score of two classes, each class's of more, or the number."""

    def __init__(self, model: BaseModel) -> None:
        self.model, self.is_by_class = model, model.target.n_classes not in (0, 2)
        if isinstance(model, Ensemble):
            parts = [(tree, values, index) for (tree, index, _), values in zip(model.members, model.member_scores)]
            base, sign = model.base_scores, model.display_sign
        else:
            tree_model = get_fitted_model(model)
            parts, base, sign = [(tree_model.tree, tree_model.values, 0)], np.zeros(tree_model.values.shape[1]), 1
        if not self.is_by_class:
            event = (model.target.event or 0) * (len(base) - 1)
            parts, base = [(tree, sign * values[:, [event]], 0) for tree, values, _ in parts], sign * base[[event]]
        self._trees, self.base = list(itertools.starmap(ShapleyTree, parts)), base.copy()
        for tree in self._trees:
            self.base[tree.first_output : tree.first_output + len(tree.mean)] += tree.mean

    @property
    def is_before_link(self) -> bool:
        return isinstance(self.model, Ensemble) and self.model.link_name != "identity"

    @property
    def output_name(self) -> str:
        model, target = self.model, self.model.target
        if self.is_by_class:
            return f"{'score' if self.is_before_link else 'probability'} of each class"
        if isinstance(model, Ensemble) and self.is_before_link:
            return model.score_names[0]
        return f"probability of {target.event_name}" if target.n_classes else f"predicted {target.name}"

    @property
    def work_per_row(self) -> int:
        return sum(tree.values.size for tree in self._trees)

    def compute_values(self, cells: FeatureMatrix, n_jobs: int | None = None) -> Array:
        """Return an array by row of `cells`, by column and, if `is_by_class`, by class."""
        threads = ThreadPool(resolve_thread_count(n_jobs)).limit_by_work_size(len(cells) * self.work_per_row)
        values = compute_shapley_values(self._trees, len(self.base), cells, threads)
        return values if self.is_by_class else values[:, :, 0]


@dataclass(frozen=True, repr=False)
class ShapValues(Report):
    """For every row, `base_values + values.sum(axis=1)` is the model's output that `output_name` names.

    `values` is rows by `columns` and, for three or more classes, by class. If `is_before_link`, the output is a score
    such as the log-odds, and otherwise it is the prediction itself.
    """

    model: BaseModel
    cells: FeatureMatrix
    values: Array
    base_values: Array
    output_name: str
    is_before_link: bool

    @property
    def columns(self) -> list[str]:
        return self.model.schema.names

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the base and each column's values. With three or more classes, each name ends in its class."""
        return {name: values.tolist() for name, values in self.to_arrays().items()}

    def to_arrays(self) -> dict[str, Array]:
        suffixes = [f"_{name}" for name in self.model.target.class_names] if self.values.ndim == 3 else [""]
        values = self.values.reshape(len(self.values), len(self.columns), len(suffixes))
        arrays = {}
        for index, suffix in enumerate(suffixes):
            arrays[f"base{suffix}"] = self.base_values.reshape(-1, len(suffixes))[:, index]
            arrays |= {f"shap_{name}{suffix}": values[:, feature, index] for feature, name in enumerate(self.columns)}
        return arrays

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, for shap's plots. A column that the model does not use has no data in it."""
        import shap

        data = np.full(self.cells.shape, np.nan)
        display_data = data.astype(object)
        for feature in self.model.used_features:
            column, data[:, feature] = self.model.schema.columns[feature], self.cells[:, feature]
            is_plain = column.kind == "number"
            display_data[:, feature] = data[:, feature] if is_plain else describe_values(column, data[:, feature])
        output_names = self.model.target.class_names if self.values.ndim == 3 else None
        return shap.Explanation(
            self.values, self.base_values, data, display_data, feature_names=self.columns, output_names=output_names
        )

    def _lay_out_row(self, row: int) -> Layout:
        values, base, name, cells = self.values[row], self.base_values[row], self.output_name, self.cells[row]
        if values.ndim == 2:
            label = int(self.model.select_classes(self.model.predict_values(cells[None]))[0])
            values, base, name = (
                values[:, label],
                base[label],
                name.replace("each class", self.model.target.class_names[label]),
            )
        rows = [["column", "this row", "adds"]]
        for feature in (index for index in np.argsort(-abs(values), kind="stable").tolist() if values[index]):
            [text] = describe_values(self.model.schema.columns[feature], cells[[feature]])
            rows.append([self.columns[feature], text, "+" * bool(values[feature] > 0) + format_number(values[feature])])
        total = format_number(base + values.sum())
        return [f"The {name} is {total}. Its mean over the training rows is {format_number(base)}."], rows, []

    def _list_layouts(self) -> list[Layout]:
        layouts = list(map(self._lay_out_row, range(min(len(self.values), _MAX_PRINTED_ROWS))))
        hidden_count = len(self.values) - len(layouts)
        return layouts + [([f"... and {hidden_count:,} more rows"], [], [])] * bool(hidden_count)


def describe_values(column: Column, values: Array) -> Array:
    """Return the text of each of the encoded `values` of `column`."""
    distinct, indices = np.unique(values, return_inverse=True)
    texts = [
        "missing"
        if math.isnan(value)
        else "a new level"
        if column.has_levels and value < 0
        else column.format_encoded_value(value)
        for value in distinct.tolist()
    ]
    return np.array(texts, object)[indices]


def explain_cells(explainer: ShapleyExplainer, cells: FeatureMatrix, n_jobs: int | None = None) -> ShapValues:
    values = explainer.compute_values(cells, n_jobs)
    base_values = (
        np.broadcast_to(explainer.base, (len(cells), len(explainer.base))).reshape(-1, *values.shape[2:]).copy()
    )
    return ShapValues(explainer.model, cells, values, base_values, explainer.output_name, explainer.is_before_link)


def compute_shap_values(model: Any, X: Any) -> ShapValues:
    """Return the exact Shapley values of each row of `X`. For two classes, they explain the event.

    A column that is left out takes each branch in proportion to the training rows, as in shap's `TreeExplainer`.
    What a surrogate decides is credited to the column of its split.

    Examples:
        >>> from hornbeam import CARTRegressor, compute_shap_values
        >>> model = CARTRegressor(pruning=None).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 0.0, 0.0, 8.0])
        >>> result = compute_shap_values(model, [[1, 1]])
        >>> result.base_values, result.values.round(9)
        (array([2.]), array([[3., 3.]]))
    """
    fitted, n_jobs = get_any_model(model), getattr(model, "n_jobs", None)
    return explain_cells(ShapleyExplainer(fitted), fitted.read(X, n_jobs), n_jobs)
