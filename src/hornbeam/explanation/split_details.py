"""Every split that a column offers at a node, with its branches. The engine sums each branch, as in growth."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import SQUARED_ERROR, TWEEDIE
from hornbeam.engine.merging import EqualRows, merge_targets
from hornbeam.engine.nodes import Node, Targets
from hornbeam.engine.params import LEARNED, SHORTEST_DECIMAL, SUBSETS
from hornbeam.engine.sample_sums import SampleSummarizer
from hornbeam.engine.splitter import build_limits
from hornbeam.engine.thresholds import compute_midpoint, find_shortest_decimal
from hornbeam.learners.constraints import round_down, round_up
from hornbeam.learners.grower import Grower
from hornbeam.model.conditions import Condition

MAX_LISTED_SPLITS = 1_000  # for one column


class RowSums(NamedTuple):
    """The sums over some rows, in the weights that the search uses."""

    rows: float
    weight: float
    impurity: float  # per unit of weight
    value: float | None  # the mean, median or rate of a numeric target
    class_weights: dict[str, float]


class ScoredSplit(NamedTuple):
    """One way to divide a node. `gain` is per unit of the node's weight."""

    branch_names: list[str]
    branches: list[RowSums]
    threshold: Any
    gain: float
    is_best: bool  # of its column's
    obstacle: str  # why the search may not take it

    @property
    def impurity(self) -> float:
        """The weighted mean of the branches' impurities."""
        return sum(side.weight * side.impurity for side in self.branches) / sum(side.weight for side in self.branches)


class ColumnSplits(NamedTuple):
    """`scored_rows` are `node_rows`, less those that lack the column if the algorithm sets them aside."""

    column: str
    node_rows: RowSums
    scored_rows: RowSums
    splits: list[ScoredSplit]
    is_complete: bool  # otherwise `splits` has only the best


class ColumnScorer:
    """Scores the splits of the column `feature` at `node`, which holds the `shares` of the rows of `grower`."""

    def __init__(self, grower: Grower, node: Node, shares: Array, feature: int) -> None:
        self.grower, self.node, self.feature, self.params = grower, node, feature, grower.params
        self.column = grower.dataset.schema.columns[feature]
        self.step = grower.constraints.steps.get(feature)
        self.is_multiway = self.column.kind == "category" and self.params.algorithm.level_splits != SUBSETS
        rows, n_classes = np.flatnonzero(shares), self.params.n_classes
        values = grower.dataset.cells[:, feature][rows].astype(np.float64)
        self.values = round_up(values, self.step) if self.step else values
        weights, counts = ((shares if array is None else shares * array)[rows] for array in grower.targets[1:3])
        targets = Targets(grower.targets.y[rows], weights, counts)
        if n_classes or self.params.criterion == SQUARED_ERROR:  # so that a split's cost does not grow with the rows
            ranks = np.unique(self.values, return_inverse=True)[1]
            keys = ranks * n_classes + targets.y if n_classes else ranks
            _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
            targets = merge_targets(EqualRows(groups.astype(np.int32), first_rows), targets, n_classes > 0)
            self.values = self.values[first_rows]
        self._summarizer = SampleSummarizer(self.params, targets)
        class_names = grower.dataset.target.class_names
        self._class_names = [class_names[label] for label in grower.present_classes.tolist()]

    def _sum_rows(self, is_selected: Array) -> RowSums:
        class_weights = dict.fromkeys(self._class_names, 0.0)
        if not is_selected.any():
            return RowSums(0.0, 0.0, 0.0, None, class_weights)
        leaf = self._summarizer.build_leaf(is_selected)
        class_weights |= {self._class_names[total.label]: float(total.weight) for total in leaf.class_totals}
        record = leaf.nodes[0]
        value = None if class_weights else float(record.value)
        return RowSums(float(record.count), float(record.weight), abs(float(record.impurity)), value, class_weights)

    def _build_condition(self, **fields: Any) -> Condition:
        return Condition(self.feature, self.column, **fields)

    def _iter_cuts(self, values: list[float]) -> Iterator[list[Condition]]:
        is_short = self.params.algorithm.thresholds == SHORTEST_DECIMAL and not self.column.is_time
        for low, high in itertools.pairwise(values):
            if self.column.has_levels:
                sides = range(int(low + high) // 2 + 1), range(int(low + high) // 2 + 1, len(self.column.levels))
                yield [self._build_condition(levels=frozenset(side)) for side in sides]
                continue
            with np.errstate(all="ignore"):
                threshold = (find_shortest_decimal if is_short else compute_midpoint)(low, high)
            threshold = float(round_down(np.array(threshold), self.step)) if self.step else threshold
            scale = high - low
            yield [
                self._build_condition(at_most=threshold, scale=scale),
                self._build_condition(above=threshold, scale=scale),
            ]

    def _iter_groupings(self, values: list[float]) -> Iterator[list[Condition]]:
        levels = list(map(int, values))
        for size in range(1, len(levels) // 2 + 1):
            for group in itertools.combinations(levels, size):
                if 2 * size < len(levels) or group[0] == levels[0]:
                    sides = frozenset(group), frozenset(levels).difference(group)
                    yield [self._build_condition(levels=side) for side in sides]

    def _iter_splits(self, values: list[float], places_missing: bool) -> Iterator[list[Condition]]:
        """Yield the conditions of each split among the distinct `values`."""
        if self.is_multiway:
            if len(values) > 1:
                yield [self._build_condition(levels=frozenset([level])) for level in range(len(self.column.levels))]
            return
        for first, second in (self._iter_groupings if self.column.kind == "category" else self._iter_cuts)(values):
            yield [first, second.with_missing(places_missing)]
            if places_missing:
                yield [first.with_missing(True), second]
        if places_missing and values:
            yield [self._build_condition(negated=True), self._build_condition(above=math.inf, missing=True)]

    def _find_obstacle(self, split: ScoredSplit, is_ordered: bool) -> str:
        sides, params = [side for side in split.branches if side.rows], self.params
        row_count = sum(side.rows for side in sides)
        min_count = build_limits(self.node.record, params, row_count, self.column.kind != "category", 0).min_count
        required_count = 2 if self.is_multiway and params.algorithm.allows_small_branches else len(sides)
        if sum(side.rows >= min_count for side in sides) < required_count:
            return "too few rows"
        factors = self.grower.cost_factors[self.grower.present_classes]
        weights = [sum(list(side.class_weights.values()) / factors) if len(factors) else side.weight for side in sides]
        if sum(weight >= params.min_leaf_weight for weight in weights) < required_count:
            return "too little weight"
        if params.criterion == TWEEDIE and not all(side.value for side in sides):
            return "a branch has no events"
        if is_ordered and (direction := self.grower.ranked.columns["monotonic"][self.feature]):
            low, high = (side.value or [0.0, *side.class_weights.values()][-1] / side.weight for side in sides)
            if direction * (high - low) < 0:
                return "not monotonic"
        return ""

    def score_splits(self, best: list[Condition]) -> ColumnSplits:
        """Score each split. `best` has the conditions of the one that the search found, if it found one."""
        is_known = ~np.isnan(self.values)
        places_missing = self.params.algorithm.missing == LEARNED and not is_known.all()
        record = self.node.record  # its sum may differ in the last bit, and so round to other digits
        node_rows = self._sum_rows(np.ones_like(is_known))._replace(impurity=float(record.impurity / record.weight))
        scored_rows = node_rows if places_missing or is_known.all() else self._sum_rows(is_known)
        if self.is_multiway and len(self.column.levels) > MAX_LISTED_SPLITS:
            return ColumnSplits(self.column.name, node_rows, scored_rows, [], False)
        all_splits = self._iter_splits(np.unique(self.values[is_known]).tolist(), places_missing)
        conditions = list(itertools.islice(all_splits, MAX_LISTED_SPLITS + 1))
        if not (is_complete := len(conditions) <= MAX_LISTED_SPLITS):
            conditions = [best] if best else []
        best_masks, splits = [side.match_values(self.values) for side in best], []
        for sides in conditions:
            masks = [side.match_values(self.values) for side in sides]
            is_best = any(np.array_equal(order, best_masks) for order in (masks, masks[::-1]))
            threshold = None if sides[0].at_most is None else self.column.decode_value(sides[0].at_most)
            names = [side.format_comparison(most_levels=6) for side in sides]
            split = ScoredSplit(names, list(map(self._sum_rows, masks)), threshold, 0.0, is_best, "")
            gain = max(scored_rows.impurity - split.impurity, 0.0) * scored_rows.weight / node_rows.weight
            splits.append(split._replace(gain=gain, obstacle=self._find_obstacle(split, not sides[-1].only_missing)))
        return ColumnSplits(self.column.name, node_rows, scored_rows, splits, is_complete)
