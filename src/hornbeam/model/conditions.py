"""The one description of a branch. Text, rules, pictures and exports all read it, so they agree."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array, Column, level_to_text
from hornbeam.model.layout import EACH_LEVEL, EVERY_CHILD, INTERVALS, ORDERED, THRESHOLD
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree

_MAX_SHORT_LIST_LENGTH = 4  # levels that read better listed than as the complement of the others
_NO_LEVELS: frozenset[int] = frozenset()
_PLAIN_SIGNS: Mapping[str, str] = {}
MATH_SIGNS = {"<=": "≤", ">=": "≥", "!=": "≠"}


class ConditionParts(NamedTuple):
    operator: str
    operand: str
    or_missing: bool = False


class Condition(NamedTuple):
    """The values of one column that take a branch."""

    feature: int
    column: Column
    above: float | None = None  # a number must exceed this; if infinite, none qualifies
    at_most: float | None = None
    levels: frozenset[int] = _NO_LEVELS
    negated: bool = False  # every level but `levels` qualifies, new ones included
    missing: bool = False  # the branch learnt to take missing values
    scale: float = math.inf  # a distance that the text must resolve, to tell the column's thresholds apart

    def __and__(self, other: Condition) -> Condition:
        feature, column, above, at_most, _, _, missing, scale = self
        missing = missing and other.missing
        if not column.has_levels:
            if above is None or (other.above is not None and other.above > above):
                above = other.above
            if at_most is None or (other.at_most is not None and other.at_most < at_most):
                at_most = other.at_most
            return Condition(feature, column, above, at_most, missing=missing, scale=scale)
        if self.negated == other.negated:
            levels = self.levels | other.levels if self.negated else self.levels & other.levels
        else:
            levels = other.levels - self.levels if self.negated else self.levels - other.levels
        return Condition(feature, column, None, None, levels, self.negated and other.negated, missing)

    def with_missing(self, missing: bool) -> Condition:
        """Return a copy with the field `missing` replaced."""
        return self._replace(missing=missing)

    @property
    def known_levels(self) -> list[int]:
        """The training levels that qualify."""
        if self.negated:
            return [level for level in range(len(self.column.levels)) if level not in self.levels]
        return sorted(self.levels)

    @property
    def n_levels(self) -> int:
        return len(self.column.levels) - len(self.levels) if self.negated else len(self.levels)

    @property
    def only_missing(self) -> bool:
        return self.n_levels == 0 if self.column.has_levels else self.above == math.inf

    def compute_mask(self, cells: FeatureMatrix) -> Array:
        """Return a mask of the rows of `cells` that satisfy the condition."""
        return self.match_values(cells[:, self.feature])

    def match_values(self, values: Array) -> Array:
        """Return a mask of the column's `values` that satisfy the condition."""
        if self.column.has_levels:
            mask = np.isin(values, list(self.levels)) != self.negated
        else:
            mask = values <= (math.inf if self.at_most is None else self.at_most)
            mask &= True if self.above is None else values > self.above
        return np.where(np.isnan(values), self.missing, mask)

    @property
    def adds_missing(self) -> bool:
        """Whether the condition takes missing values beside some other values, but not beside all of them."""
        is_bounded = self.above is not None or self.at_most is not None
        excludes_levels = self.column.has_levels and not 1 < self.n_levels == len(self.column.levels)
        return self.missing and not self.only_missing and (is_bounded or excludes_levels)

    def _format_bound(self, bound: float, is_exact: bool) -> str:
        return self.column.format_for_reading(bound, 0.0 if is_exact else self.scale)

    def describe(self, most_levels: int | None = None, is_exact: bool = False) -> ConditionParts:
        """Return the parts of the condition's text. If `is_exact`, a number has all its digits."""
        if self.only_missing:
            return ConditionParts("is", "missing" if self.missing else "any other level")
        if self.column.is_indicator and 0 in (self.at_most, self.above):
            comparison = ConditionParts("=", "0" if self.at_most == 0 else "1")
        elif self.at_most is not None:
            comparison = ConditionParts("<=", self._format_bound(self.at_most, is_exact))
        elif self.above is not None:
            comparison = ConditionParts(">", self._format_bound(self.above, is_exact))
        elif not self.column.has_levels or 1 < self.n_levels == len(self.column.levels):
            return ConditionParts("is", "anything" if self.missing else "not missing")
        else:
            comparison = self._describe_levels(most_levels)
        return comparison._replace(or_missing=True) if self.missing else comparison

    def format_comparison(
        self, most_levels: int | None = None, signs: Mapping[str, str] = _PLAIN_SIGNS, is_exact: bool = False
    ) -> str:
        """Format the condition without the column's name: `<= 30`, `= red`, `in {red, blue} or missing`."""
        operator, operand, or_missing = self.describe(most_levels, is_exact)
        operand = f"{{{operand}}}" if operator in ("in", "not in") else operand
        return f"{signs.get(operator, operator)} {operand}{' or missing' * or_missing}"

    def text(
        self, most_levels: int | None = None, signs: Mapping[str, str] = _PLAIN_SIGNS, is_exact: bool = False
    ) -> str:
        """Format the whole condition, such as `30 < age <= 45`. `signs` maps operators to other symbols."""
        between = self.above is not None and self.at_most is not None and not self.only_missing
        lower = f"{self._format_bound(self.above or 0.0, is_exact)} < " if between else ""
        return f"{lower}{self.column.name} {self.format_comparison(most_levels, signs, is_exact)}"

    @property
    def _lists_complement(self) -> bool:
        return self.negated and self.n_levels > max(len(self.levels), _MAX_SHORT_LIST_LENGTH)

    @property
    def listed_level_count(self) -> int:
        """The number of levels after "in" or "not in"."""
        return len(self.levels) if self._lists_complement else self.n_levels

    def _describe_levels(self, max_levels: int | None) -> ConditionParts:
        negated = self._lists_complement
        listed = sorted(self.levels) if negated else self.known_levels
        names = [level_to_text(self.column.levels[level]) for level in listed[: max_levels or None]]
        if len(listed) == 1:
            return ConditionParts("!=" if negated else "=", names[0])
        if self.column.kind == "ordered" and not negated and listed[-1] - listed[0] == len(listed) - 1:
            if listed[0] == 0:
                return ConditionParts("<=", self.column.format_encoded_value(listed[-1]))
            if listed[-1] == len(self.column.levels) - 1:
                return ConditionParts(">=", names[0])
        names = [f'"{name}"' if "," in name or not name else name for name in names]
        overflow = [f"+{len(listed) - len(names)} more"] if len(listed) > len(names) else []
        return ConditionParts("not in" if negated else "in", ", ".join(names + overflow))


class Disjunction(NamedTuple):
    """A disjunction of clauses, each of which is a conjunction of conditions."""

    clauses: list[tuple[Condition, ...]]

    def compute_mask(self, cells: FeatureMatrix) -> Array:
        mask: Array = np.any(
            [np.all([part.compute_mask(cells) for part in clause], axis=0) for clause in self.clauses], axis=0
        )
        return mask

    def text(self, most_levels: int | None = None, is_exact: bool = False) -> str:
        clauses = (
            " and ".join(part.text(most_levels, is_exact=is_exact) for part in clause) for clause in self.clauses
        )
        return f"({' or '.join(clauses)})"


def build_unrouted_condition(sides: list[Condition]) -> Condition:
    """Return the condition for the levels that none of a test's `sides` matches."""
    return sides[0]._replace(levels=frozenset().union(*(side.levels for side in sides)), negated=True)


class Split(NamedTuple):
    """How an inner node routes a row."""

    tests: list[list[Condition]]
    """The split, then its surrogates. Each has a condition per child; the first that holds decides."""
    missing_child: int
    """The child of a row that no test routes, if the split's own column is missing; or EVERY_CHILD."""
    other_child: int
    """The same, if that column holds a level."""
    learned_missing: bool

    @property
    def is_fractional(self) -> bool:
        return self.missing_child == EVERY_CHILD

    def build_surrogate_condition(self, child: int, unrouted: Condition) -> Disjunction:
        """Return the condition on which complete rows reach `child`, where surrogates route the `unrouted` levels."""
        clauses: list[tuple[Condition, ...]] = [(self.tests[0][child],)]
        prefix = [unrouted]
        for sides in self.tests[1:]:
            clauses.append((*prefix, sides[child]))
            if not sides[0].column.has_levels or not build_unrouted_condition(sides).n_levels:
                return Disjunction(clauses)
            prefix.append(build_unrouted_condition(sides))
        return Disjunction(clauses + [tuple(prefix)] * (child == self.other_child))

    def get_branch_condition(self, child: int) -> Condition:
        """Return the condition that the split's own column satisfies in the rows of `child`."""
        condition = self.tests[0][child]
        if condition.column.has_levels and child == self.other_child and len(self.tests) == 1:
            siblings = self.tests[0][:child] + self.tests[0][child + 1 :]
            condition = build_unrouted_condition(siblings)
        return condition.with_missing(True) if self.learned_missing and child == self.missing_child else condition


def _compute_threshold_gaps(tree: Tree, column_count: int) -> list[float]:
    """Return, by column, half the least distance between two different thresholds of `tree`."""
    is_finite = np.isfinite(tree.tests["threshold"])
    features, thresholds = tree.tests["feature"][is_finite], tree.tests["threshold"][is_finite] / 2  # no overflow
    order = np.lexsort((thresholds, features))
    features, half_gaps = features[order], np.diff(thresholds[order])
    is_gap, min_gaps = (np.diff(features) == 0) & (half_gaps > 0), np.full(column_count, np.inf)
    np.minimum.at(min_gaps, features[1:][is_gap], half_gaps[is_gap])
    return list(min_gaps.tolist())


class Splits:
    """A model's splits, by node."""

    def __init__(self, model: Model) -> None:
        tree = model.tree
        self._columns, self._routes = model.schema.columns, tree.routes
        self._nodes = tree.nodes[["first_test", "n_tests", "missing_child", "other_child"]].tolist()
        self._tests = tree.tests[
            ["feature", "kind", "threshold", "flipped", "first_route", "n_routes", "learned_missing"]
        ].tolist()
        self._each_level: dict[int, list[Condition]] = {}
        self._scales = _compute_threshold_gaps(tree, len(self._columns))

    def __getitem__(self, node: int) -> Split:
        first, count, missing_child, other_child = self._nodes[node]
        tests = (
            [self.get_child_conditions(first)]
            if count == 1
            else list(map(self.get_child_conditions, range(first, first + count)))
        )
        if missing_child == len(tests[0]):  # a last child takes the missing values alone
            first_side = tests[0][0]
            above = None if first_side.column.has_levels else math.inf
            tests = [[*tests[0], Condition(first_side.feature, first_side.column, above)]]
        return Split(tests, missing_child, other_child, self._tests[first][-1] != 0)

    def get_child_conditions(self, test: int) -> list[Condition]:
        """Return the condition for each child of the test at index `test`."""
        feature, kind, threshold, flipped, first, count, _ = self._tests[test]
        column = self._columns[feature]
        if kind == THRESHOLD:
            at_most = threshold if threshold < math.inf else None
            low = Condition(feature, column, None, at_most, scale=self._scales[feature])
            high = Condition(feature, column, threshold, None, scale=self._scales[feature])
            return [high, low] if flipped else [low, high]
        all_levels = range(len(column.levels))
        if kind == EACH_LEVEL:
            if feature not in self._each_level:
                self._each_level[feature] = [
                    Condition(feature, column, levels=frozenset([level])) for level in all_levels
                ]
            return self._each_level[feature]
        if kind == ORDERED:
            routes = [(level, (level > threshold) ^ flipped) for level in all_levels]
        else:
            routes = self._routes[first : first + count].tolist()
        if kind == INTERVALS:
            bounds = [None, *(threshold for threshold, _ in routes[1:]), None]
            scale = float(np.diff(bounds[1:-1]).min(initial=self._scales[feature]))  # type: ignore[arg-type]
            return [Condition(feature, column, above, at_most, scale=scale) for above, at_most in pairwise(bounds)]
        levels: list[list[int]] = [[] for _ in range(max(1, *(child for _, child in routes)) + 1)]
        for level, child in routes:
            levels[child].append(int(level))
        return [Condition(feature, column, levels=frozenset(group)) for group in levels]


class Branch(NamedTuple):
    """A node, and the conditions on its path from the root."""

    node: int
    depth: int
    condition: Condition | None  # on the branch from its parent, less the levels ruled out above
    merged: dict[int, Condition]  # all the conditions from the root, by column
    surrogate_terms: tuple[Disjunction, ...] = ()  # further ones, where surrogates route some levels

    @property
    def terms(self) -> tuple[Condition | Disjunction, ...]:
        """All the conditions that a complete row must satisfy to reach the node."""
        return (*self.merged.values(), *self.surrogate_terms)


def _extend_branch(parent: Branch, split: Split, child: int, node: int, merging: bool) -> Branch:
    _, depth, _, merged, surrogate_terms = parent
    condition = bound = split.get_branch_condition(child)
    feature, has_levels = condition.feature, condition.column.has_levels
    if merging or has_levels:
        earlier = merged.get(feature)
        if has_levels and len(split.tests) > 1:
            unrouted = (
                build_unrouted_condition(split.tests[0])
                if earlier is None
                else build_unrouted_condition(split.tests[0]) & earlier
            )
            if unrouted.n_levels:
                bound = condition._replace(levels=split.tests[0][1 - child].levels, negated=True)
                surrogate_terms += (split.build_surrogate_condition(child, unrouted),)
        merged = merged.copy()
        merged[feature] = bound = bound if earlier is None else bound & earlier
        if has_levels and len(split.tests) == 1 and not bound.only_missing:
            condition = bound.with_missing(condition.missing)
    return Branch(node, depth + 1, condition, merged, surrogate_terms)


def iter_branches(model: Model, cut: Array | None = None, merging: bool = True) -> Iterator[Branch]:
    """Yield the branches of `model` in preorder, without the descendants of the nodes that `cut` marks.

    A caller that reads only each branch's own condition saves time by turning `merging` off.
    """
    splits, pending, nodes = Splits(model), [Branch(0, 0, None, {})], model.tree.nodes
    first_child, n_children = nodes["first_child"].tolist(), (nodes["n_children"] * (cut is None or ~cut)).tolist()
    while pending:
        yield (parent := pending.pop())
        if child := n_children[node := parent.node]:
            split = splits[node]
            while child:
                child -= 1
                pending.append(_extend_branch(parent, split, child, first_child[node] + child, merging))


def collect_branches_to(model: Model, nodes: Iterable[int]) -> dict[int, Branch]:
    """Return the branches of `nodes` and of their ancestors, in preorder."""
    included = {ancestor for node in nodes for ancestor in model.tree.get_path_to(node)}
    cut = np.ones(len(model.tree), bool)
    cut[[model.tree.parents[node] for node in included - {0}]] = False
    return {branch.node: branch for branch in iter_branches(model, cut) if branch.node in included}
