"""A class's probability as one SQL expression, for a row that is split into fractions at its missing values.

A node's probability is the sum, over its branches, of the share of the row that takes the branch times the probability
below it. For the split `x <= 3`, whose first branch had 40% of the training rows, the first term is

    CASE WHEN x <= 3 OR x IS NULL THEN CASE WHEN x IS NULL THEN 0.4 ELSE 1 END * (...) ELSE 0 END

The outer CASE lets the engine skip the subtrees that the row does not reach. Engines limit how deeply expressions nest,
so in a deep tree each term spans several levels, with its conditions on one column merged.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from hornbeam.export.control_flow import FractionalBranch, iter_fractional_branches
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.model.conditions import Condition
from hornbeam.model.model import Model

_MAX_SUM_DEPTH = 5  # within SQL Server's ten levels of CASE, and the parser's stack in older versions of SQLite
_MAX_SUM_LENGTH = 32  # engines parse a + b + c as nested pairs, so longer sums are grouped


class _ColumnConstraint(NamedTuple):
    """The merged conditions of consecutive splits on one column."""

    condition: Condition  # for a non-missing value
    share: float  # the fraction of the row's weight that follows the path if the value is missing


_Path = dict[int, _ColumnConstraint]  # by column


def _extend_path(path: _Path, branch: FractionalBranch) -> _Path:
    condition, share = branch.condition, branch.share
    if (previous := path.get(condition.feature)) is not None:
        condition = condition & previous.condition
        share *= previous.share
    return path | {condition.feature: _ColumnConstraint(condition, share)}


def _format_sum(summands: list[str], indent: str) -> str:
    separator = f"\n{indent}+ "
    while len(summands) > _MAX_SUM_LENGTH:
        groups = [summands[start : start + _MAX_SUM_LENGTH] for start in range(0, len(summands), _MAX_SUM_LENGTH)]
        summands = [f"({separator.join(group)})" for group in groups]
    return f"(\n{indent}{separator.join(summands)})"


class ProbabilityExpressionBuilder:
    """Builds the probability expressions of one tree. They require unseen levels to have been replaced by NULL."""

    def __init__(self, model: Model, renderer: SqlRenderer) -> None:
        self._model = model
        self._renderer = renderer
        self._levels_per_sum = math.ceil(model.tree.depth / _MAX_SUM_DEPTH)
        self._branches: dict[int, list[FractionalBranch]] = {}
        for branch in iter_fractional_branches(model):
            self._branches.setdefault(branch.parent, []).append(branch)

    def build_expressions(self) -> list[str]:
        by_class = self._build_subtree_expressions(0, "      ")
        return [by_class.get(label, self._renderer.format_value(0.0)) for label in range(self._model.target.n_classes)]

    def _iter_paths(self, root: int) -> Iterator[tuple[int, _Path]]:
        """Yield the node and path for each term of the sum at `root`."""
        stack: list[tuple[int, int, _Path]] = [(root, 0, {})]
        while stack:
            node, depth, path = stack.pop()
            if node not in self._branches or depth == self._levels_per_sum:
                yield node, path
            else:
                stack += [
                    (branch.child, depth + 1, _extend_path(path, branch)) for branch in reversed(self._branches[node])
                ]

    def _build_subtree_expressions(self, root: int, indent: str) -> dict[int, str]:
        """Return each class's probability for a row with weight 1 at `root`. Classes with probability 0 are omitted."""
        if root not in self._branches:
            probabilities = self._model.values[root].tolist()
            return {label: self._renderer.format_value(p) for label, p in enumerate(probabilities) if p > 0}
        summands: dict[int, list[str]] = {}
        for node, path in self._iter_paths(root):
            predicate, share = self._format_path_predicate(path), self._format_path_weight(path)
            for label, subtree_expression in self._build_subtree_expressions(node, indent + "  ").items():
                summands.setdefault(label, []).append(
                    f"CASE WHEN {predicate} THEN {share}{subtree_expression} ELSE 0 END"
                )
        return {label: _format_sum(class_summands, indent) for label, class_summands in summands.items()}

    def _format_path_predicate(self, path: _Path) -> str:
        tests = [
            self._renderer.format_condition(condition.with_missing(share > 0)) for condition, share in path.values()
        ]
        return tests[0] if len(tests) == 1 else " AND ".join(f"({test})" for test in tests)

    def _format_path_weight(self, path: _Path) -> str:
        renderer = self._renderer
        return "".join(
            f"CASE WHEN {renderer.quote_identifier(condition.column.name)} IS NULL "
            f"THEN {renderer.format_value(share)} ELSE 1 END * "
            for condition, share in path.values()
            if 0 < share < 1
        )
