"""Per-row explanations: the decision path, and the contribution of each column on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import to_dense
from hornbeam.data.schema import Array
from hornbeam.explanation.contributions import MAX_DISPLAYED_ROWS, Contributions
from hornbeam.explanation.sum_paths import SumExplanation
from hornbeam.model.base import get_any_model
from hornbeam.model.conditions import Split, Splits, collect_branches_to
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.presentation.tables import Layout, Report


class Step(NamedTuple):
    """A node on a row's path. `share` is below 1 after a missing value was distributed over several branches."""

    node: int
    depth: int
    condition: str
    reason: str
    share: float
    value: float  # the node's probability of the event or else of the row's predicted class, or its number


@dataclass(frozen=True, repr=False)
class Explanation(Contributions[Model, "Account"]):
    """For every row, `base + contributions.sum(axis=1)` is its `predict_proba`, or its `predict` for a number.

    `contributions` is rows by columns and, for classes, by class. `explanation[i]` is one row's account.
    """

    @cached_property
    def predictions(self) -> Array:
        return self.model.predict(self.cells)

    @cached_property
    def _labels(self) -> Array:
        """The class whose probability is explained: the event, or else each row's predicted class."""
        return self.model.view_objective.select_labels(self.model.select_classes(self.model.predict_values(self.cells)))

    @cached_property
    def _summary(self) -> NodeSummary:
        return summarize_nodes(self.model)

    def __getitem__(self, row: int) -> Account:
        model, cells, label = self.model, self.cells[row][None], int(self._labels[row])
        leaf_shares = np.zeros(len(model.tree))
        for _, leaves, shares in model.predictor.iter_leaf_assignments(cells):
            leaf_shares[leaves] = shares
        node_shares, splits, path = model.tree.sum_upwards(leaf_shares), Splits(model), []
        for node, depth, condition, *_ in collect_branches_to(model, np.flatnonzero(leaf_shares).tolist()).values():
            reason = _describe_routing(splits[model.tree.parents[node]], cells) if condition else ""
            text = condition.text(most_levels=8) if condition else "all rows"
            path.append(Step(node, depth, text, reason, float(node_shares[node]), float(model.values[node, label])))
        prediction = self.predictions[row : row + 1 or None].tolist()[0]
        return Account(self._summary, prediction, path, self._rank_contributions(row, label))

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the base and each column's contribution to the event, each row's predicted class, or its number."""
        return self._build_table(self.predictions, self._labels)

    def _build_layout(self) -> Layout:
        if len(self) == 1:
            return self[0]._build_layout()
        rows = [["row", self.model.target.name, "because"]]
        for row in range(min(len(self), MAX_DISPLAYED_ROWS)):
            account = self[row]
            reasons = ", ".join(
                f"{name} {account.format_contribution(contribution)}"
                for name, contribution in account.contributions.items()
            )
            rows.append([str(row), account.outcome, reasons])
        return [], rows, [f"... and {len(self) - MAX_DISPLAYED_ROWS:,} more rows"] * (len(self) > MAX_DISPLAYED_ROWS)


@dataclass(frozen=True, repr=False)
class Account(Report):
    """One row's path, and the columns' contributions to its prediction, largest first."""

    summary: NodeSummary
    prediction: Any
    path: list[Step]
    contributions: dict[str, float]

    def _format_output(self, value: float) -> str:
        return self.summary.format_output(value)

    def format_contribution(self, value: float) -> str:
        return ("+" if value >= 0 else "-") + self._format_output(abs(value))

    @property
    def base(self) -> float:
        return self.path[0].value

    @property
    def outcome(self) -> str:
        return self.summary.format_prediction(self.prediction)

    def to_dict(self) -> dict[str, list[Any]]:
        return dict(zip(Step._fields, map(list, zip(*self.path))))

    def _build_layout(self) -> Layout:
        base, is_fractional = self.path[0].value, any(step.share < 1 - 1e-9 for step in self.path)
        total = base + sum(self.contributions.values())
        heading, output_heading = self.summary.describe_explanation(self.outcome, total)
        rows = [
            [
                "node",
                "branch",
                *["share"] * is_fractional,
                *self.summary.format_path_cells(0),
                output_heading,
                "this row",
            ]
        ]
        for step in self.path:
            row = [str(step.node), "  " * max(step.depth - 1, 0) * is_fractional + step.condition]
            if is_fractional:
                row.append(f"{step.share:.1%}")
            row += self.summary.format_path_cells(step.node).values()
            rows.append([*row, self._format_output(step.value), step.reason])
        terms = "".join(
            f" {self.format_contribution(contribution)[0]} {self._format_output(abs(contribution))} ({name})"
            for name, contribution in self.contributions.items()
        )
        return [heading], rows, [f"{self._format_output(total)} = {self._format_output(base)} (all rows){terms}"]


def _describe_routing(split: Split, cells: Array) -> str:
    """Describe the value in `cells` at `split` and, if it did not select the branch, the fallback that did."""
    primary_condition = split.tests[0][0]
    cell = cells[0, primary_condition.feature]
    value = primary_condition.column.format_for_reading(cell, primary_condition.scale)
    for test_index, sides in enumerate(split.tests):
        if matched_condition := next((side for side in sides if side.compute_mask(cells)[0]), None):
            return f"{value}; by the surrogate {matched_condition.text(most_levels=4)}" if test_index else value
    if split.is_fractional:
        return f"{value}; takes every branch"
    return value if split.learned_missing and np.isnan(cell) else f"{value}; takes the larger branch"


def explain(model: Any, X: Any) -> Explanation | SumExplanation:
    """Return the path of each row of `X`, and per-column contributions that sum to its prediction.

    A split's column is credited with the change from the node's value to its child's (Saabas, 2014). For an ensemble,
    the contributions add up to its score, such as the event's log-odds.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, explain
        >>> model = ID3Classifier().fit(*datasets.load_tennis())
        >>> print(explain(model, [["sunny", "hot", "high", "weak"]]))
        play: no, with probability 1.000
        <BLANKLINE>
        node  branch           chance of no  this row
           0  all rows                0.357
           3  outlook = sunny         0.600  sunny
           6  humidity = high         1.000  high
        <BLANKLINE>
        1.000 = 0.357 (all rows) + 0.400 (humidity) + 0.243 (outlook)
    """
    if isinstance(ensemble := get_any_model(model), Ensemble):
        return _explain_sum(ensemble, to_dense(ensemble.read(X)))
    fitted_model = get_fitted_model(model)
    cells, values = to_dense(fitted_model.read(X)), fitted_model.values
    contributions = np.zeros((len(cells), len(fitted_model.schema.columns), values.shape[1]))
    for rows, leaves, shares in fitted_model.predictor.iter_leaf_assignments(cells):
        unique_leaves, inverse_indices = np.unique(leaves, return_inverse=True)
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        leaf_contributions = _compute_contributions(fitted_model.tree, values, unique_leaves, contributions.shape[1])[
            inverse_indices
        ]
        contributions[rows[starts]] = (
            leaf_contributions
            if len(starts) == len(rows)
            else np.add.reduceat(leaf_contributions * shares[:, None, None], starts)
        )
    get_outputs = fitted_model.objective.get_outputs
    return Explanation(fitted_model, cells, get_outputs(values)[0].copy(), get_outputs(contributions))


def _explain_sum(ensemble: Ensemble, cells: Array) -> SumExplanation:
    contributions = np.zeros((len(cells), len(ensemble.schema.columns), len(ensemble.base_scores)))
    for (tree, first, _), values in zip(ensemble.members, ensemble.member_scores):
        leaves, indices = np.unique(Predictor(tree).find_end_nodes(cells), return_inverse=True)
        by_leaf = _compute_contributions(tree, values, leaves, contributions.shape[1])
        contributions[:, :, first : first + values.shape[1]] += by_leaf[indices]
    return SumExplanation(ensemble, cells, *map(ensemble.select_shown_scores, (ensemble.mean_scores, contributions)))


def _compute_contributions(tree: Tree, values: Array, nodes: Array, column_count: int) -> Array:
    parents, features = tree.nodes["parent"], tree.feature
    sums, active_indices = np.zeros((len(nodes), column_count, values.shape[1])), np.arange(len(nodes))
    while len(active_indices := active_indices[nodes > 0]):
        nodes = nodes[nodes > 0]
        sums[active_indices, features[parents[nodes]]] += values[nodes] - values[parents[nodes]]
        nodes = parents[nodes]
    return sums
