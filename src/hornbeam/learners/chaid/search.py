"""CHAID's search of a node, and its growth. The engine only sums and partitions the rows."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.builders.depth_first import OpenNode, PartialTree
from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.float32 import widen_rounding_up
from hornbeam.data.schema import Array, Schema
from hornbeam.engine.given_splits import AppliedSplit, apply_multiway_split
from hornbeam.engine.nodes import Node
from hornbeam.engine.records import get_node_samples
from hornbeam.engine.steps import build_leaf, can_split
from hornbeam.learners.chaid.merging import CLASS_STATISTICS, MISSING, NUMBER_STATISTICS, Grouping
from hornbeam.learners.settings import CHAIDSettings
from hornbeam.model.chaid_tests import count_log_groupings
from hornbeam.model.grafting import join_trees
from hornbeam.model.multiway_splits import MultiwaySplit
from hornbeam.model.tree import Tree
from hornbeam.objectives.significance import GroupTest
from hornbeam.utils import limits
from hornbeam.utils.threads import ThreadPool


def compute_bin_maxima(values: Array, weights: Array, bin_count: int) -> Array:
    """Return the greatest of `values` in each bin. A value's bin follows from its mean rank under `weights`."""
    is_known = ~np.isnan(values)
    distinct, indices = np.unique(values[is_known], return_inverse=True)
    totals = np.bincount(indices, weights[is_known])
    mean_ranks = np.cumsum(totals) - (totals - 1) / 2
    bins = np.floor(bin_count * mean_ranks / (totals.sum() + 1) + 1e-9)
    maxima = distinct[np.diff(bins, append=np.inf) > 0].astype(np.float64)
    return np.maximum(widen_rounding_up(maxima), -np.finfo(np.float64).max)


class ColumnResult(NamedTuple):
    """A column that can split a node."""

    feature: int
    grouping: Grouping
    test: GroupTest
    category_count: int
    log_adjustment: float

    @property
    def adjusted_log_p_value(self) -> float:
        return float(self.test.log_p_value) + self.log_adjustment


class CHAIDSearch:
    """The columns of one table as categories. Each number is binned once, on all the rows."""

    def __init__(
        self, settings: CHAIDSettings, schema: Schema, cells: FeatureMatrix, weights: Array, is_excluded: Array
    ) -> None:
        self.settings, self.schema = settings, schema
        self.bin_maxima: dict[int, Array] = {}
        self._codes: dict[int, Array] = {}  # 0 for a missing value, and otherwise the category plus 1
        for feature in np.flatnonzero(is_excluded == 0).tolist():
            column, values = schema.columns[feature], cells[:, feature]
            limits.check_count(len(column.levels), limits.MAX_CHAID_LEVELS, f"levels in {column.name!r} for CHAID")
            categories = values
            if not column.has_levels:
                self.bin_maxima[feature] = compute_bin_maxima(values, weights, settings.max_bins)
                categories = self.bin_maxima[feature].searchsorted(values)
            self._codes[feature] = np.where(np.isnan(values), 0, categories + 1).astype(np.uint16)

    def _sum_by_code(self, node: Node, feature: int) -> Array:
        samples, class_count = get_node_samples(node.buffer, node.record), node.context.params.n_classes
        codes, y = self._codes[feature][samples.rows].astype(np.intp), samples.targets
        weights, counts = (sizes if len(sizes) else None for sizes in (samples.weights, samples.counts))
        rows: Array = np.bincount(codes, counts)
        if class_count:
            totals = np.bincount(codes * class_count + y.astype(np.intp), weights, len(rows) * class_count)
            return np.column_stack([rows, totals.reshape(-1, class_count)]).astype(np.float64)
        total_weights, factors = np.bincount(codes, weights), 1.0 if weights is None else weights
        divisors = np.where(total_weights > 0, total_weights, 1)
        origins = np.zeros(len(rows))
        origins[codes] = y  # one target of each category, so that a constant category's mean is exact
        means = origins + np.bincount(codes, factors * (y - origins[codes])) / divisors
        variances = np.bincount(codes, factors * (y - means[codes]) ** 2) / divisors
        return np.column_stack([rows, total_weights, means, variances])

    def group_column(self, node: Node, feature: int) -> Grouping:
        """Merge the categories of `feature` that `node` has."""
        sums, params = self._sum_by_code(node, feature), node.context.params
        is_ordered, codes = self.schema.columns[feature].kind != "category", np.flatnonzero(sums[1:, 0]) + 1
        has_missing = bool(sums[0, 0])
        codes = np.append(codes, 0) if has_missing and not is_ordered else codes
        statistics = CLASS_STATISTICS if params.n_classes else NUMBER_STATISTICS
        grouping = Grouping([(code - 1,) for code in codes.tolist()], sums[codes], statistics, is_ordered)
        grouping.merge_similar_groups(self.settings.alpha_merge)
        grouping.merge_small_groups(params.min_leaf)
        if has_missing and is_ordered:
            grouping.add_missing_values(sums[0], params.min_leaf)
        return grouping

    def search_column(self, node: Node, feature: int) -> ColumnResult | None:
        if feature not in self._codes or len((grouping := self.group_column(node, feature)).groups) < 2:
            return None
        categories = [category for group in grouping.groups for category in group]
        adjustment = count_log_groupings(
            len(categories), len(grouping.groups), grouping.is_ordered, MISSING in categories
        )
        return ColumnResult(feature, grouping, grouping.test_groups(), len(categories), adjustment)

    def search_node(self, node: Node) -> list[ColumnResult]:
        """Return the columns that can split `node`, from the smallest adjusted p-value up."""
        results = filter(None, (self.search_column(node, feature) for feature in self._codes))
        return sorted(results, key=lambda result: round(result.adjusted_log_p_value, 9))

    def is_significant(self, result: ColumnResult) -> bool:
        return min(result.adjusted_log_p_value, 0.0) <= math.log(self.settings.alpha_split)

    def to_split(self, result: ColumnResult) -> MultiwaySplit:
        groups = sorted(result.grouping.groups, key=lambda group: group == (MISSING,))
        missing_child = next((child for child, group in enumerate(groups) if MISSING in group), None)
        level_groups = tuple(tuple(sorted(set(group) - {MISSING})) for group in groups if group != (MISSING,))
        if not result.grouping.is_ordered:
            return MultiwaySplit(result.feature, groups=level_groups, missing_child=missing_child)
        maxima = self.bin_maxima.get(result.feature)
        thresholds = [group[-1] + 0.5 if maxima is None else float(maxima[group[-1]]) for group in level_groups[:-1]]
        return MultiwaySplit(result.feature, tuple(thresholds), missing_child=missing_child)

    def apply_result(self, node: Node, result: ColumnResult, threads: ThreadPool) -> AppliedSplit:
        applied = apply_multiway_split(node, self.to_split(result), self.schema.columns[result.feature], threads)
        applied.split.tests["n_candidates"] = result.category_count
        return applied

    def complete_tree(self, partial_tree: PartialTree, open_nodes: list[OpenNode], threads: ThreadPool) -> Tree:
        """Split each of `open_nodes`, and then each child, while some column is significant."""
        pending, node_count = list(open_nodes), 0
        while pending:
            threads.raise_if_cancelled()
            limits.check_count(node_count := node_count + 1, limits.MAX_NODES, "nodes")
            node, graft_point = pending.pop()
            results = self.search_node(node) if can_split(node) else []
            if results and self.is_significant(results[0]):
                split, children = self.apply_result(node, results[0], threads)
                pending += partial_tree.add_split(split, graft_point, children)
            else:
                partial_tree.add(build_leaf(node), graft_point)
        return join_trees(partial_tree.trees, partial_tree.grafts)
