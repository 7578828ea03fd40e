"""Per-row explanations of an ensemble: what each tree, and each column, adds to the score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.schema import Array, level_to_text
from hornbeam.explanation.contributions import MAX_DISPLAYED_ROWS, Contributions
from hornbeam.model.conditions import collect_branches_to
from hornbeam.model.ensemble import Ensemble, TreeSum
from hornbeam.presentation.tables import Layout, Report
from hornbeam.presentation.terms import SumSummary
from hornbeam.utils.formatting import format_number


@dataclass(frozen=True, repr=False)
class SumAccount(Report):
    """The columns' contributions to one score of one row, largest first, and its leaf in each tree of a tree sum."""

    prediction: Any
    base: float
    contributions: dict[str, float]
    _leaves: list[tuple[int, str, float]]
    _lines: tuple[str, str]

    def to_dict(self) -> dict[str, list[Any]]:
        return {name: [leaf[i] for leaf in self._leaves] for i, name in enumerate(("tree", "condition", "adds"))}

    def _build_layout(self) -> Layout:
        rows = [[str(tree), condition, format_number(value)] for tree, condition, value in self._leaves]
        return [self._lines[0]], [["tree", "this row has", "adds"], *rows] * bool(rows), [self._lines[1]]


def _list_leaves(model: TreeSum, cells: Array, score_index: int) -> list[tuple[int, str, float]]:
    leaves = []
    for tree_index, (member, leaf) in enumerate(zip(model.member_models, model.apply(cells)[0].tolist())):
        if model.members[tree_index].score_index == score_index:
            text = " and ".join(term.text(8) for term in collect_branches_to(member, [leaf])[leaf].terms)
            leaves.append((tree_index, text, float(member.tree.nodes[leaf].value)))
    return leaves


@dataclass(frozen=True, repr=False)
class SumExplanation(Contributions[Ensemble, SumAccount]):
    """For every row, `base + contributions.sum(axis=1)` is its score before the link, such as the event's log-odds.

    `contributions` is rows by columns and, for three or more classes, by class. `explanation[i]` is one row's account.
    """

    @cached_property
    def _format_value(self) -> Callable[[float], str]:
        if isinstance(self.model, TreeSum):
            return SumSummary(self.model).format_value
        return lambda value: "+" * (value >= 0) + format_number(value)

    def _select_scores(self, cells: Array) -> Array:
        """Return the index of the score that is explained for each row: the event's, or the predicted class's."""
        model = self.model
        if self.contributions.ndim == 2:
            return np.zeros(len(cells), np.intp)
        return model.objective.select_labels(model.select_classes(model.predict_values(cells)))

    def __getitem__(self, row: int) -> SumAccount:
        model, cells = self.model, self.cells[row][None]
        index, format_value = int(self._select_scores(cells)[0]), self._format_value
        base, contributions = float(np.ravel(self.base)[index]), self._rank_contributions(row, index)
        leaves = _list_leaves(model, cells, index) if isinstance(model, TreeSum) else []
        prediction, score = model.predict(cells).tolist()[0], base + sum(contributions.values())
        heading = (
            f"{model.target.name}: {level_to_text(prediction) if model.target.n_classes else format_number(prediction)}"
        )
        if model.target.n_classes:
            label = model.target.event if model.target.n_classes == 2 else index
            probability = model.predict_values(cells)[0, label]
            class_name = model.target.class_names[label or 0]
            heading += f". The probability of {model.target.name} = {class_name} is {probability:.3f}."
        score_name = model.score_names[index if self.contributions.ndim > 2 else -(model.target.event or 0)]
        terms = "".join(f" {format_value(value)} ({name})" for name, value in contributions.items())
        equation = f"{score_name}: {format_value(score)} = {format_value(base)} (base){terms}"
        return SumAccount(prediction, base, contributions, leaves, (heading, equation))

    def to_dict(self) -> dict[str, list[Any]]:
        """Return each row's prediction, and the base and each column's contribution to the score that is explained."""
        return self._build_table(self.model.predict(self.cells), self._select_scores(self.cells))

    def _list_layouts(self) -> list[Layout]:
        layouts = [self[row]._build_layout() for row in range(min(len(self), MAX_DISPLAYED_ROWS))]
        hidden_count = len(self) - len(layouts)
        return layouts + [([f"... and {hidden_count:,} more rows"], [], [])] * bool(hidden_count)
