"""Level-wise tree growth from histograms that are accumulated externally, for example on a cluster."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.data.matrix import to_matrix
from hornbeam.data.schema import Array
from hornbeam.engine.criteria import GRADIENT, TWEEDIE, uses_class_sums
from hornbeam.engine.histograms import get_bin_width
from hornbeam.engine.nodes import GrowthContext, NodeSums, build_node_from_sums
from hornbeam.engine.records import ANY
from hornbeam.engine.selection import derive_seed
from hornbeam.engine.steps import build_leaf, find_best_split, route_rows
from hornbeam.model.best_first import compute_best_first_cuts
from hornbeam.model.grafting import graft_subtrees
from hornbeam.model.layout import CLASS_TOTAL, EVERY_CHILD, NODE, ROUTE, TEST
from hornbeam.model.tree import Tree
from hornbeam.utils.jit import create_enum_codes

# Indices of the sums that a pass accumulates per node. The class weights and then the class counts follow them.
WEIGHT, COUNT, AMOUNT, SQUARES, DEVIANCE, N_SUMS = create_enum_codes(6)

_BYTES_PER_PASS = 96 << 20  # of histograms
_MIN_SQUARES_FRACTION = 1e-4  # below this fraction, the sum of squares has lost precision to a distant centre


class HistogramRequest(NamedTuple):
    """The nodes to accumulate in one pass. Nodes that cannot split come last, and get sums but no histogram."""

    tree: Tree
    nodes: Array  # indices of leaves of `tree`
    centres: Array  # per node: the offset that is subtracted from a numeric target
    n_searched: int


class Histograms(NamedTuple):
    """Statistics per node. The results for two partitions of a table can be merged."""

    sums: Array
    extremes: Array  # the minimum of the target, and the minimum of its negative
    bins: Array


class OpenLeaf(NamedTuple):
    node: int
    depth: int
    centre: float
    n_rows: float  # rows that reach the leaf, including fractional instances
    seed: np.uint64 = np.uint64(0)


class LevelWiseBuilder:
    """A builder that grows one tree, one level at a time."""

    def __init__(
        self, context: GrowthContext, weighting: int, compute_histograms: Callable[[HistogramRequest], Histograms]
    ) -> None:
        self.context = context
        self.weighting = weighting
        self.compute_histograms = compute_histograms
        self.bin_width = int(get_bin_width(context.params, weighting))

    def grow(
        self, root: OpenLeaf, is_left_open: Callable[[OpenLeaf], bool], max_leaves: int | None = None
    ) -> tuple[Tree, list[OpenLeaf]]:
        """Grow from `root`. Return the top of the tree and the leaves that `is_left_open` defers to another builder.

        With `max_leaves`, nothing grows below a binary split that best-first growth would not make.
        """
        nodes = np.zeros(1, NODE)
        nodes["parent"] = -1
        nodes["weight"] = 1.0
        n_classes = self.context.params.n_classes
        tree = Tree(nodes, np.empty(0, TEST), np.empty(0, ROUTE), np.empty(0, CLASS_TOTAL), n_classes)
        level, deferred_leaves = [root], []
        while level:
            deferred_flags = [is_left_open(leaf) for leaf in level]
            deferred_leaves += [leaf for leaf, is_deferred in zip(level, deferred_flags) if is_deferred]
            replacements = self._grow_level(
                tree, [leaf for leaf, is_deferred in zip(level, deferred_flags) if not is_deferred]
            )
            tree = graft_subtrees(
                tree, {node: subtree for node, (subtree, _) in replacements.items()}
            )  # new nodes come last
            first_child = tree.nodes["first_child"]
            is_cut = np.zeros(len(tree), bool) if max_leaves is None else compute_best_first_cuts(tree, max_leaves)
            level = [
                child._replace(node=int(first_child[node]) + child.node)
                for node, (_, children) in sorted(replacements.items())
                for child in children
                if not is_cut[node]
            ]
        return tree, deferred_leaves

    def _grow_level(self, tree: Tree, leaves: list[OpenLeaf]) -> dict[int, tuple[Tree, list[OpenLeaf]]]:
        """Map each of `leaves` to its replacement subtree and its open children, indexed relative to the first."""
        replacements = {}
        is_last_level = bool(leaves) and leaves[0].depth >= self.context.params.max_depth
        histogram_bytes = 8 * self.bin_width * int(self.context.ranked.first_bins[-1])
        n_per_pass = len(leaves) if is_last_level else max(_BYTES_PER_PASS // histogram_bytes, 1)
        while leaves:
            batch, leaves = leaves[:n_per_pass], leaves[n_per_pass:]
            nodes, centres = np.array([leaf.node for leaf in batch]), np.array([leaf.centre for leaf in batch])
            histograms = self.compute_histograms(
                HistogramRequest(tree, nodes, centres, 0 if is_last_level else len(batch))
            )
            for i, leaf in enumerate(batch):
                sums = self._compute_node_sums(leaf, histograms.sums[i], histograms.extremes[i])
                is_imprecise = sums.squares < _MIN_SQUARES_FRACTION * histograms.sums[i, SQUARES]
                if is_imprecise and sums.varies and sums.value != leaf.centre:
                    leaves.append(leaf._replace(centre=sums.value))
                else:
                    replacements[leaf.node] = self._split_leaf(leaf, sums, np.array(histograms.bins[i : i + 1]).ravel())
        return replacements

    def _compute_node_sums(self, leaf: OpenLeaf, sums: Array, extremes: Array) -> NodeSums:
        weight, count, amount, squares, deviance = sums[:N_SUMS].tolist()
        by_class = sums[N_SUMS:].reshape(2, -1).copy()
        if self.context.params.n_classes:
            return NodeSums(by_class)
        if self.context.params.criterion == GRADIENT:
            return NodeSums(by_class, weight, count, amount, squares)
        if extremes.sum() == 0:
            return NodeSums(by_class, weight, count, value=float(extremes[0]))
        is_tweedie = self.context.params.criterion == TWEEDIE
        value = amount / weight + (0.0 if is_tweedie else leaf.centre)
        impurity = squares = max(squares - weight * (value - leaf.centre) ** 2, 0.0)
        if is_tweedie:
            impurity = deviance - amount * math.log(value / leaf.centre)
        return NodeSums(by_class, weight, count, value, squares, impurity, varies=True)

    def _split_leaf(self, leaf: OpenLeaf, sums: NodeSums, histogram: Array) -> tuple[Tree, list[OpenLeaf]]:
        node = build_node_from_sums(self.context, sums, self.weighting, histogram, leaf.centre)
        node.state["depth"], node.state["seed"] = leaf.depth, leaf.seed
        split = find_best_split(node)
        if split is None:
            return build_leaf(node), []
        weights, n_rows = self._compute_child_sizes(split, histogram)
        split.nodes["weight"][1:] = weights  # used by the next pass to split fractional instances
        children = np.flatnonzero(weights).tolist()
        with np.errstate(over="ignore"):
            seeds = [derive_seed(leaf.seed, child) for child in range(len(weights))]
        return split, [OpenLeaf(i, leaf.depth + 1, sums.value, float(n_rows[i]), seeds[i]) for i in children]

    def _compute_child_sizes(self, split: Tree, histogram: Array) -> tuple[Array, Array]:
        """Return the weight and the row count of each child of `split`. Fractional instances count in every child."""
        ranked = self.context.ranked
        column = ranked.columns[split.tests[0].feature]
        bins = histogram.reshape(-1, self.bin_width)[column.first_bin : column.first_bin + column.n_bins]
        params = self.context.params
        weights = bins[:, : params.n_classes].sum(axis=1) if uses_class_sums(params.criterion) else bins[:, 1]
        counts = bins[:, -1] if self.weighting == ANY else weights
        values = np.append(ranked.bin_values[column.offset : column.offset + column.missing_rank], np.nan)
        children = route_rows(split, to_matrix(values[:, None])._replace(column_step=0), np.arange(len(values)))
        has_single_child = children != EVERY_CHILD
        n_children = split.nodes[0].n_children
        child_weights = np.bincount(children[has_single_child], weights[has_single_child], n_children)
        child_counts = np.bincount(children[has_single_child], counts[has_single_child], n_children)
        return child_weights * (split.nodes[0].weight / child_weights.sum()), child_counts + counts[
            ~has_single_child
        ].sum()
