"""Keeping predictions monotonic, whatever growth, shrinkage, pruning or new rows have done to the leaves' values.

Two rows that differ only in a constrained column part at a split on that column. So a leaf on the low side of such a
split must not exceed a leaf on its high side, but only if some row could reach both by a change in that one column:

                  debt <= 5  /    \\  debt > 5
              rents  /  \\  owns   rents  /  \\  owns
                  0.30  0.05          0.50  0.10          0.30 may exceed 0.10
"""

from collections.abc import Iterator

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import ORDERED, SUBSET
from hornbeam.model.tree import Tree
from hornbeam.utils import limits

# A set of one column's values is a Python integer, with a bit for each level or for each interval between thresholds.
_MISSING, _UNSEEN, _FIRST_BIT = 1, 2, 2
_EVERYTHING = -1
_EMPTY_LEAF_WEIGHT = 1e-9
_BLOCKS_PER_MERGE = 50  # a tree with more violating blocks than this merges several pairs at a time


def _get_node_directions(tree: Tree) -> Array:
    """Return the direction of each split in `tree`. It is 0 for a split that only separates missing values."""
    directions: Array = np.array(tree.directions)[tree.feature] * (tree.threshold < np.inf)
    return directions


def _get_sides(tree: Tree, splits: Array, directions: Array) -> tuple[Array, Array]:
    """Return the child of each of `splits` that must predict less, and the one that must predict more."""
    first, is_decreasing = tree.nodes["first_child"][splits], directions[splits] < 0
    return first + is_decreasing, first + ~is_decreasing


def _list_branch_values(tree: Tree, node_index: int, thresholds: Array) -> list[int]:
    """Return the set of values that may go to each child of `node_index`. `thresholds` are all of its column's."""
    node = tree.nodes[node_index]
    test, values = tree.tests[node["first_test"]], [0, 0]
    if test["kind"] == SUBSET:
        for level, child in tree.get_routes(node["first_test"]).tolist():
            values[child] |= 1 << (_FIRST_BIT + int(level))
        unrouted = ~(values[0] | values[1] | _MISSING)
    else:
        above = _EVERYTHING << (_FIRST_BIT + 1 + int(thresholds.searchsorted(test["threshold"])))
        values = [~(above | _MISSING | _UNSEEN), above if test["threshold"] < np.inf else 0]
        unrouted = _UNSEEN if test["kind"] == ORDERED else 0
    if node["n_tests"] > 1:  # a surrogate may choose either child
        return [child_values | unrouted | _MISSING for child_values in values]
    values[node["missing_child"]] |= _MISSING
    values[node["other_child"]] |= unrouted
    return values


class _LeafOrder:
    """The pairs of leaves whose order the constraints fix."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        splits, features, thresholds = np.flatnonzero(~tree.is_leaf), tree.feature, tree.threshold
        self.columns = np.searchsorted(tree.used_features, features)
        column_thresholds = [np.unique(thresholds[features == feature]) for feature in tree.used_features]
        self.regions = np.full((len(tree), len(column_thresholds)), _EVERYTHING, object)  # the values that reach a node
        for node, column in zip(splits.tolist(), self.columns[splits].tolist()):
            for child, values in zip(tree.children(node), _list_branch_values(tree, node, column_thresholds[column])):
                self.regions[child] = self.regions[node]
                self.regions[child, column] &= values

    def _compute_subtree_extremes(self, values: Array, ufunc: np.ufunc, start: float) -> Array:
        extremes = np.where(self.tree.is_leaf, values, start)
        for depth_slice in self.tree.get_depth_slices()[:0:-1]:
            ufunc.at(extremes, self.tree.nodes["parent"][depth_slice], extremes[depth_slice])
        return extremes

    def _iter_child_pairs(self, pairs: Array, side: int) -> Iterator[Array]:
        """Replace the node at `side` in each of `pairs` by each child that shares rows with the other node."""
        columns = self.columns[pairs[side]]
        others = np.where(columns == pairs[2], ~(_MISSING | _UNSEEN), self.regions[pairs[1 - side], columns])
        for child in (0, 1):
            child_pairs = pairs.copy()
            child_pairs[side] = self.tree.nodes["first_child"][pairs[side]] + child
            yield child_pairs[:, (self.regions[child_pairs[side], columns] & others) != 0]

    def find_violations(self, values: Array) -> Array:
        """Return two rows: leaves that must not exceed another leaf but do in `values`, and those other leaves."""
        is_leaf, directions = self.tree.is_leaf, _get_node_directions(self.tree)
        highest = self._compute_subtree_extremes(values, np.maximum, -np.inf)
        lowest = self._compute_subtree_extremes(values, np.minimum, np.inf)
        splits = np.flatnonzero(directions)
        pairs = np.array([*_get_sides(self.tree, splits, directions), self.columns[splits]])  # low, high, column
        violations = [pairs[:2, :0]]
        while pairs.size:
            pairs = pairs[:, highest[pairs[0]] > lowest[pairs[1]]]
            limits.check_count(pairs.shape[1], limits.MAX_LEAF_PAIRS, "pairs of leaves to order (prune the tree)")
            is_low_leaf, is_high_leaf = is_leaf[pairs[:2]]
            violations.append(pairs[:2, is_low_leaf & is_high_leaf])
            low_pairs, high_pairs = pairs[:, ~is_low_leaf], pairs[:, is_low_leaf & ~is_high_leaf]
            pairs = np.hstack([*self._iter_child_pairs(low_pairs, 0), *self._iter_child_pairs(high_pairs, 1)])
        return np.hstack(violations)


def is_monotonic(tree: Tree, values: Array) -> bool:
    """Return whether the `values` of the leaves of `tree` obey `tree.directions`."""
    return not _LeafOrder(tree).find_violations(values).size


def pool_violators(tree: Tree, values: Array) -> Array:
    """Return `values`, by node, where leaves that are out of order get their weighted mean, the worst pair first."""
    order, blocks, pooled = _LeafOrder(tree), np.arange(len(tree)), values
    weights = np.maximum(tree.nodes["weight"], _EMPTY_LEAF_WEIGHT)
    while (pairs := order.find_violations(pooled)).size:
        from scipy.sparse import coo_array, csgraph

        while (is_violated := pooled[pairs[0]] > pooled[pairs[1]]).any():
            pairs = pairs[:, is_violated]
            merge_count = 1 + np.count_nonzero(np.bincount(blocks[pairs[0]])) // _BLOCKS_PER_MERGE
            worst = np.argpartition(pooled[pairs[1]] - pooled[pairs[0]], merge_count - 1)[:merge_count]
            links = coo_array((np.ones(merge_count), tuple(blocks[pairs[:, worst]])), (len(tree), len(tree)))
            blocks = csgraph.connected_components(links, directed=False)[1][blocks]
            sums, block_weights = (np.bincount(blocks, terms)[blocks] for terms in (weights * values, weights))
            pooled = np.where(np.bincount(blocks)[blocks] > 1, sums / block_weights, values)
    return pooled


def clip_to_midpoints(tree: Tree, values: Array) -> Array:
    """Return `values` as a model of file version 2 has them: each side of a constrained split is kept on its own side
    of the midpoint between the two children.
    """
    values, directions = values.copy(), _get_node_directions(tree)
    lower, upper = np.full(len(tree), -np.inf), np.full(len(tree), np.inf)
    for depth_slice in tree.get_depth_slices()[1:]:
        parents = tree.nodes["parent"][depth_slice]
        lower[depth_slice], upper[depth_slice] = lower[parents], upper[parents]
        constrained = np.unique(parents[directions[parents] != 0])
        low, high = _get_sides(tree, constrained, directions)
        middle = np.where(values[low] <= values[high], values[low] / 2 + values[high] / 2, values[constrained])
        upper[low] = lower[high] = np.clip(middle, lower[constrained], upper[constrained])
        values[depth_slice] = np.clip(values[depth_slice], lower[depth_slice], upper[depth_slice])
    return values
