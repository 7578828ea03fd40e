"""Multiway splits, and their texts, such as `age <= 30 | 45` or `grade in {A} | {B, C} | missing`."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Column, Schema
from hornbeam.model.layout import INTERVALS, NODE, ORDERED, ROUTE, SUBSET, TEST, THRESHOLD
from hornbeam.model.split_parser import OR_MISSING, SplitExpression, format_levels, format_threshold, parse_split
from hornbeam.model.tree import Tree, build_level_routes
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError

_SEPARATOR = re.compile(r"\{[^{}]*+\}|(\s\|\s)")  # a bar outside braces


class MultiwaySplit(NamedTuple):
    """A category has `groups` of levels. Any other column has `thresholds`, with one more range than those."""

    feature: int
    thresholds: tuple[float, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()
    missing_child: int | None = None  # after the last group or range, if missing values are alone; None if unstated

    @property
    def value_child_count(self) -> int:
        """The number of children that take values other than missing."""
        return len(self.groups) or len(self.thresholds) + 1

    def text(self, schema: Schema) -> str:
        """Return the text that `parse_any_split` parses as this split."""
        column = schema.columns[self.feature]
        if self.value_child_count == 1:
            return f"{column.name} is missing"
        branches = [format_levels(column, group) for group in self.groups]
        branches = branches or [*(format_threshold(column, threshold) for threshold in self.thresholds), "rest"]
        if self.missing_child == len(branches):
            branches.append("missing")
        elif self.missing_child is not None:
            branches[self.missing_child] += OR_MISSING
        return f"{column.name} {'in' if self.groups else '<='} {' | '.join(branches)}"

    def build_tree(self, leaf: Tree, column: Column) -> Tree:
        """Return the split of `leaf`. New levels, and missing values that it does not assign, take the first child."""
        child_count = max(self.value_child_count, (self.missing_child or 0) + 1)
        nodes, tests = np.zeros(1 + child_count, NODE), np.zeros(1, TEST)
        nodes[:1] = leaf.nodes
        nodes[["first_child", "n_children", "n_tests", "missing_child"]][0] = 1, child_count, 1, self.missing_child or 0
        nodes["depth"] = np.arange(len(nodes)) > 0
        kind, threshold, routes = self._build_test(column, child_count)
        tests[["feature", "kind", "threshold", "n_routes"]] = self.feature, kind, threshold, len(routes)
        tests["learned_missing"] = self.missing_child is not None
        return Tree(nodes, tests, routes, leaf.class_totals, leaf.n_classes)

    def _build_test(self, column: Column, child_count: int) -> tuple[int, float, Array]:
        if self.groups:
            routes = np.zeros(sum(map(len, self.groups)), ROUTE)
            pairs = sorted((level, child) for child, group in enumerate(self.groups) for level in group)
            routes["value"], routes["child"] = zip(*pairs)
            return SUBSET, math.nan, routes
        if child_count == 2:
            return ORDERED if column.has_levels else THRESHOLD, (*self.thresholds, math.inf)[0], np.empty(0, ROUTE)
        if column.has_levels:
            return SUBSET, math.nan, build_level_routes(np.searchsorted(self.thresholds, range(len(column.levels))))
        routes = build_level_routes(np.arange(self.value_child_count))
        routes["value"] = -math.inf, *self.thresholds
        return INTERVALS, math.nan, routes


type RequestedSplit = SplitExpression | MultiwaySplit | int  # an integer is a column, for its best split


def _split_at_bars(text: str) -> list[str]:
    bars = [match for match in _SEPARATOR.finditer(text) if match[1]]
    limits.check_count(len(bars), limits.MAX_CHAID_LEVELS, "branches in a split")
    starts, stops = [0, *(bar.end() for bar in bars)], [*(bar.start() for bar in bars), len(text)]
    return [text[start:stop].strip() for start, stop in zip(starts, stops)]


def _parse_branches(branches: list[str], schema: Schema, parse: Callable[[str], RequestedSplit]) -> MultiwaySplit:
    is_missing_alone = branches[-1].lower() == "missing"
    branches = branches[: len(branches) - is_missing_alone]
    missing_children = [child for child, branch in enumerate(branches) if branch.lower().endswith(OR_MISSING)]
    branches = [
        branch[: -len(OR_MISSING)] if child in missing_children else branch for child, branch in enumerate(branches)
    ]
    head = parse(branches[0])
    if not isinstance(head, SplitExpression) or head.has_explicit_missing or not head.missing_child:
        raise ValueError("it must be like 'age <= 30 | 45' or 'grade in {A, B} | {C}'")
    column = schema.columns[head.feature]
    operator = "in" if head.levels else "<="
    sides = [head]
    for branch in branches[1 : len(branches) - (branches[-1].lower() == "rest")]:
        side = parse(f"{column.name} {operator} {branch}")
        assert isinstance(side, SplitExpression)
        sides.append(side)
    if head.levels:
        listed = [level for side in sides for level in side.levels]
        if len(set(listed)) < len(listed):
            raise ValueError("it puts a level into two branches")
        rest = tuple(sorted(set(range(len(column.levels))).difference(listed)))
        split = MultiwaySplit(head.feature, groups=(*(side.levels for side in sides), *[rest] * bool(rest)))
    else:
        split = MultiwaySplit(head.feature, tuple(side.threshold for side in sides))
        if (np.diff(split.thresholds) <= 0).any():
            raise ValueError("its thresholds must ascend")
    missing_children += [split.value_child_count] * is_missing_alone
    if len(missing_children) > 1:
        raise ValueError("it puts the missing values into two branches")
    return split._replace(missing_child=missing_children[0] if missing_children else None)


def parse_any_split(text: str, schema: Schema, is_integer_column: Callable[[int], bool]) -> RequestedSplit:
    """Parse `text` as `parse_split` does or, if that fails and it has bars, as a `MultiwaySplit`."""
    try:
        return parse_split(text, schema, is_integer_column)
    except ValueError:
        if not isinstance(text, str) or len(branches := _split_at_bars(text)) == 1:
            raise
    try:
        return _parse_branches(branches, schema, lambda branch: parse_split(branch, schema, is_integer_column))
    except ValueError as error:
        if str(error).startswith("cannot read"):
            raise
        raise ParameterError(t"cannot read the split {text[:200]!r}: {error}") from None
