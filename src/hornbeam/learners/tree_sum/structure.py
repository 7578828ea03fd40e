"""The splits of a sum, the rows of each of its leaves, and the groups of rows that share every leaf."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hornbeam.data.matrix import to_matrix
from hornbeam.data.schema import Array
from hornbeam.engine.steps import route_rows
from hornbeam.learners.tree_sum.joint_fit import Design, GroupSums
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.links import Link

_MIN_MEAN = 1e-9


@dataclass(eq=False)
class Leaf:
    """A leaf of one of the trees or, if `parent` is None, the root of a tree that could be added."""

    rows: Array
    score_index: int
    depth: int = 0
    parent: int | None = None  # the index of a split
    side: int = 0


class SumSplit(NamedTuple):
    split: Tree  # of depth 1, on the real values
    score_index: int
    parent: int | None
    side: int
    offsets: tuple[float, float]  # of each side, per unit of the coefficient


@dataclass
class SumStructure:
    """`shares` are the fractions of the rows of `dataset` that are trained on. All its rows are routed."""

    dataset: Dataset
    link: Link
    shares: Array
    directions: tuple[int, ...]
    splits: list[SumSplit] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.score_count = self.dataset.target.n_classes if self.link.are_scores_coupled else 1
        self.weights, self.counts = self.dataset.weights * self.shares, self.dataset.counts * self.shares
        self.groups = np.zeros(len(self.dataset), np.intp)
        count = self.score_count
        self.design = Design(np.ones((1, count)), np.arange(count), np.zeros(count), count)
        self._matrix = to_matrix(self.dataset.cells)
        self._loss_constants = self.link.compute_loss_constants(self.dataset.y)

    def create_root(self, score_index: int) -> Leaf:
        return Leaf(np.arange(len(self.dataset), dtype=np.uint32), score_index)

    def sum_by_group(self, weights: Array) -> GroupSums:
        y, group_count = self.dataset.y, len(self.design.matrix)
        if class_count := self.dataset.target.n_classes:
            totals: Array = np.bincount(self.groups * class_count + y, weights, group_count * class_count)
            totals = totals.reshape(group_count, class_count)
            return GroupSums(totals.sum(axis=1), totals[:, -self.score_count :], np.empty(0), 0.0)
        weight, targets, squares = (
            np.bincount(self.groups, part, group_count) for part in (weights, weights * y, weights * y * y)
        )
        return GroupSums(weight, targets[:, None], squares, float((weights * self._loss_constants).sum()))

    def estimate_intercepts(self) -> Array:
        """Return the scores of a sum that has no splits yet."""
        sums = self.sum_by_group(self.weights)
        means = sums.targets.sum(axis=0) / sums.weight.sum()
        if self.link.name != "identity":
            means = np.clip(means, _MIN_MEAN, 1 - _MIN_MEAN if self.dataset.target.n_classes else None)
        return self.link.compute_scores(means)

    def add_split(self, leaf: Leaf, split: Tree) -> list[Leaf]:
        """Apply `split` to `leaf`, and return its two children."""
        children = route_rows(split, self._matrix, leaf.rows)
        sides = [leaf.rows[children == side] for side in (0, 1)]
        low_weight, high_weight = (float(self.weights[rows].sum()) for rows in sides)
        total = low_weight + high_weight or 1.0
        offsets = -high_weight / total, low_weight / total
        keys = 3 * self.groups
        keys[leaf.rows] += 1 + children
        is_present = np.bincount(keys) > 0
        self.groups = (np.cumsum(is_present) - 1)[keys]
        old_groups, outcomes = np.divmod(np.flatnonzero(is_present), 3)
        test, design = split.tests[0], self.design
        sign = self.directions[test.feature] if self.directions and test.threshold < np.inf else 0
        self.design = design._replace(
            matrix=np.column_stack([design.matrix[old_groups], np.array([0.0, *offsets])[outcomes]]),
            score_indices=np.append(design.score_indices, leaf.score_index),
            signs=np.append(design.signs, sign),
        )
        self.splits.append(SumSplit(split, leaf.score_index, leaf.parent, leaf.side, offsets))
        return [
            Leaf(rows, leaf.score_index, leaf.depth + 1, len(self.splits) - 1, side) for side, rows in enumerate(sides)
        ]
