"""The best subtree of each number of leaves, by dynamic programming (Bohanec and Bratko, 1994).

The weakest-link sequence skips sizes, and this does not. A node's *curve* is its minimum risk with 1, 2, 3... leaves.
Its children's curves are merged by trying each allocation of the leaves:

    left  9 5 4      right  7 6      the node's  20 | 9+7 | 5+7 | 5+6 | 4+6
"""

from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import NODE
from hornbeam.model.tree import Tree
from hornbeam.pruning.weakest_link import Risks
from hornbeam.utils.arrays import Float64Array, Int32Array, Int64Array, Int64Array2D
from hornbeam.utils.jit import inline, kernel


class _Curves(NamedTuple):
    """Each curve is indexed by its number of leaves, and is infinite where no tree has that many."""

    starts: (
        Int64Array2D  # per node: the offsets in `risks` of its curve, and of the one merged with its preceding siblings
    )
    sizes: Int64Array2D  # the maximum leaf counts of those two curves
    risks: Float64Array
    allocations: Int32Array  # parallel to a merged curve: the leaves allocated to its last sibling


@kernel
def _compute_curve_offsets(
    nodes: Annotated[Array, NODE], max_leaves: int, starts: Int64Array2D, sizes: Int64Array2D
) -> int:
    total = 0
    for node_index in range(len(nodes) - 1, -1, -1):
        size = 0
        for child in range(nodes[node_index].first_child, nodes[node_index].first_child + nodes[node_index].n_children):
            size = min(size + sizes[child, 0], max_leaves)
            starts[child, 1] = total
            sizes[child, 1] = size
            total += size + 1
        starts[node_index, 0] = total
        sizes[node_index, 0] = max(size, 1)
        total += sizes[node_index, 0] + 1
    return total


@inline
def _get_curve_slice(curves: _Curves, node: int, curve_kind: int) -> slice:
    start = curves.starts[node, curve_kind]
    return slice(start, start + curves.sizes[node, curve_kind] + 1)


@kernel
def _fill_curves(nodes: Annotated[Array, NODE], risks: Risks, empty_curve: Float64Array, curves: _Curves) -> None:
    for node_index in range(len(nodes) - 1, -1, -1):
        preceding_curve = empty_curve
        for child in range(nodes[node_index].first_child, nodes[node_index].first_child + nodes[node_index].n_children):
            node_curve = curves.risks[_get_curve_slice(curves, child, 0)]
            merged_curve = curves.risks[_get_curve_slice(curves, child, 1)]
            for child_leaves in range(1, len(node_curve)):
                for sibling_leaves in range(min(len(preceding_curve), len(merged_curve) - child_leaves)):
                    if (
                        preceding_curve[sibling_leaves] + node_curve[child_leaves]
                        < merged_curve[sibling_leaves + child_leaves]
                    ):
                        merged_curve[sibling_leaves + child_leaves] = (
                            preceding_curve[sibling_leaves] + node_curve[child_leaves]
                        )
                        curves.allocations[curves.starts[child, 1] + sibling_leaves + child_leaves] = child_leaves
            preceding_curve = merged_curve
        node_curve = curves.risks[_get_curve_slice(curves, node_index, 0)]
        node_curve[1] = np.inf if risks.is_required[node_index] else risks.as_leaf[node_index]
        for n_leaves in range(2, len(node_curve)):
            node_curve[n_leaves] = preceding_curve[n_leaves] + risks.split_penalty[node_index]


@kernel
def _allocate_leaves(nodes: Annotated[Array, NODE], curves: _Curves, leaves: Int64Array) -> None:
    for node_index in range(len(nodes)):
        remaining = leaves[node_index]
        if remaining > 1:
            for child in range(
                nodes[node_index].first_child + nodes[node_index].n_children - 1, nodes[node_index].first_child - 1, -1
            ):
                leaves[child] = curves.allocations[curves.starts[child, 1] + remaining]
                remaining -= leaves[child]


class BestSubtrees:
    """The minimum-risk subtree of a tree for each leaf count up to `max_leaves`."""

    def __init__(self, tree: Tree, risks: Risks, max_leaves: int) -> None:
        self.tree = tree
        starts, sizes = np.zeros((2, len(tree), 2), np.int64)
        total = _compute_curve_offsets(tree.nodes, int(min(max_leaves, len(tree))), starts, sizes)
        self._curves = _Curves(starts, sizes, np.full(total, np.inf), np.empty(total, np.int32))
        _fill_curves(tree.nodes, risks, np.zeros(1), self._curves)
        self.risks: Array = self._curves.risks[_get_curve_slice(self._curves, 0, 0)]
        self.max_leaves = int(np.flatnonzero(np.isfinite(self.risks)).max(initial=0))

    def get_subtree(self, n_leaves: int) -> Tree:
        leaves = np.zeros(len(self.tree), np.int64)
        leaves[0] = n_leaves
        _allocate_leaves(self.tree.nodes, self._curves, leaves)
        return self.tree.cut_at(leaves <= 1)[0]
