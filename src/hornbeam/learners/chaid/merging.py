"""Merging one column's categories into groups that differ significantly."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.significance import GroupTest, Sample, compute_f_test, compute_pearson_test

MISSING = -1  # as a category
_DECIMALS = 9  # log p-values that agree this far are tied, and the first pair wins


class Statistics(NamedTuple):
    """How the sums of groups are tested and combined. The first of a group's sums is its number of rows."""

    test: Callable[[Array], GroupTest]  # of sums whose last axes are group and sum
    combine: Callable[[Array, Array], Array]


def _combine_moments(first: Array, second: Array) -> Array:
    """Combine the rows, weight, mean and variance of two groups, without the rounding error of raw squares."""
    share, difference = second[1] / (first[1] + second[1]), second[2] - first[2]
    variance = first[3] + share * (second[3] - first[3]) + share * (1 - share) * difference**2
    return np.array([first[0] + second[0], first[1] + second[1], first[2] + share * difference, variance])


CLASS_STATISTICS = Statistics(lambda sums: compute_pearson_test(sums[..., 1:]), np.add)
NUMBER_STATISTICS = Statistics(lambda sums: compute_f_test(Sample(*np.moveaxis(sums, -1, 0))), _combine_moments)


class Merge(NamedTuple):
    first: tuple[int, ...]
    second: tuple[int, ...]
    log_p_value: float
    reason: str


@dataclass
class Grouping:
    """The groups of one column's categories at a node, and the merges that led to them."""

    groups: list[tuple[int, ...]]
    sums: Array  # by group
    statistics: Statistics
    is_ordered: bool
    merges: list[Merge] = field(default_factory=list)

    def test_groups(self) -> GroupTest:
        return self.statistics.test(self.sums)

    def _test_pairs(self, firsts: Array, seconds: Array) -> Array:
        pairs = np.stack([self.sums[firsts], self.sums[seconds]], axis=1)
        return self.statistics.test(pairs).log_p_value.round(_DECIMALS)

    def _find_closest(self, index: int, is_adjacent: bool) -> tuple[int, float]:
        """Return the group that is most like the one at `index`, and the log p-value of their difference."""
        distances = np.abs(np.arange(len(self.groups)) - index)
        others = np.flatnonzero(distances == 1 if is_adjacent else distances)
        log_p_values = self._test_pairs(np.full(len(others), index), others)
        return int(others[log_p_values.argmax()]), float(log_p_values.max())

    def _merge_pair(self, index: int, other: int, log_p_value: float, reason: str) -> None:
        first, second = sorted((index, other))
        self.merges.append(Merge(self.groups[first], self.groups[second], log_p_value, reason))
        self.groups[first] += self.groups.pop(second)
        combined = self.statistics.combine(self.sums[first], self.sums[second])
        self.sums = np.delete(self.sums, second, axis=0)
        self.sums[first] = combined

    def merge_similar_groups(self, alpha: float) -> None:
        """Merge the most similar pair, while its p-value exceeds `alpha` and more than two groups remain."""
        count = len(self.groups)
        if count <= 2:
            return
        # A merged group keeps the row of its first category, so only that row and column change.
        log_p_values, remaining = np.full((count, count), -np.inf), np.arange(count)
        pairs = (remaining[:-1], remaining[1:]) if self.is_ordered else np.triu_indices(count, 1)
        log_p_values[pairs] = self._test_pairs(*pairs)
        while len(self.groups) > 2:
            row, column = divmod(int(log_p_values.argmax()), count)
            if log_p_values[row, column] <= math.log(alpha):
                return
            first, second = remaining.searchsorted([row, column]).tolist()
            self._merge_pair(first, second, log_p_values[row, column], "alike")
            log_p_values[column] = log_p_values[:, column] = -np.inf
            remaining = remaining[remaining != column]
            distances = np.abs(np.arange(len(remaining)) - first)
            others = np.flatnonzero(distances == 1 if self.is_ordered else distances)
            cells = np.minimum(remaining[others], row), np.maximum(remaining[others], row)
            log_p_values[cells] = self._test_pairs(np.full(len(others), first), others)

    def merge_small_groups(self, min_rows: float) -> None:
        """Merge each group of fewer than `min_rows`, smallest first, into the allowed group most like it."""
        while len(self.groups) > 1 and self.sums[:, 0].min() < min_rows:
            smallest = int(self.sums[:, 0].argmin())
            self._merge_pair(smallest, *self._find_closest(smallest, self.is_ordered), "too few rows")

    def add_missing_values(self, sums: Array, min_rows: float) -> None:
        """Add an ordered column's missing values to the group most like them, or apart if that gives a smaller p."""
        self.groups.append((MISSING,))
        self.sums = np.vstack([self.sums, sums])
        if (index := len(self.groups) - 1) == 0:
            return
        is_small = self.sums[:, 0].min() < min_rows
        joined = Grouping(list(self.groups), self.sums, self.statistics, self.is_ordered, list(self.merges))
        joined._merge_pair(index, *self._find_closest(index, False), "too few rows" if is_small else "a smaller p")
        if is_small or joined.test_groups().log_p_value <= self.test_groups().log_p_value:
            self.groups, self.sums, self.merges = joined.groups, joined.sums, joined.merges
