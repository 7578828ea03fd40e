"""Joining trees, and taking a split out of one."""

from collections.abc import Mapping, Sequence

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import STATISTIC_FIELDS, TreeArrays
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import Int64Array
from hornbeam.utils.jit import kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool


@kernel
def _append_arrays(part: TreeArrays, offsets: Int64Array, joined: TreeArrays) -> None:
    first_node, first_test, first_route, first_total = offsets
    for i in range(len(part.nodes)):
        joined.nodes[first_node + i] = part.nodes[i]
        node = joined.nodes[first_node + i]
        node.first_child += first_node
        node.first_test += first_test
        node.first_total += first_total
    for i in range(len(part.tests)):
        joined.tests[first_test + i] = part.tests[i]
        joined.tests[first_test + i].first_route += first_route
    for i in range(len(part.routes)):
        joined.routes[first_route + i] = part.routes[i]
    for i in range(len(part.class_totals)):
        joined.class_totals[first_total + i] = part.class_totals[i]


NodeReference = tuple[int, int]  # a part's index, and a node's index in that part


def join_trees(
    parts: Sequence[Tree], grafts: Mapping[NodeReference, NodeReference], threads: ThreadPool = SINGLE_THREAD_POOL
) -> Tree:
    """Join `parts` breadth first from the first one's root. Each key of `grafts` is replaced by its value's subtree."""
    if len(parts) == 1 and not grafts:
        return parts[0].cut_at()[0]
    sizes = np.array([[len(array) for array in part.arrays] for part in parts])
    offsets = np.cumsum(sizes, axis=0) - sizes
    joined = TreeArrays(*(np.empty(size, array.dtype) for size, array in zip(sizes.sum(axis=0), parts[0].arrays)))
    threads.limit_by_work_size(4 * len(joined.nodes)).map(
        lambda i: _append_arrays(parts[i].arrays, offsets[i], joined), range(len(parts))
    )
    for (part, node), (other_part, other_node) in reversed(list(grafts.items())):
        joined.nodes[offsets[part, 0] + node] = joined.nodes[offsets[other_part, 0] + other_node]
    return Tree(*joined, parts[0].n_classes, parts[0].directions).cut_at()[0]


def graft_subtrees(tree: Tree, subtrees: Mapping[int, Tree]) -> Tree:
    """Return `tree` with each node in `subtrees` replaced by the tree that it maps to."""
    grafts = {(0, node): (part_index, 0) for part_index, node in enumerate(subtrees, 1)}
    return join_trees([tree, *subtrees.values()], grafts)


def attach_children(split: Tree, children: Sequence[Tree]) -> Tree:
    """Return a tree with the root of `split`, and with `children` as its subtrees."""
    return graft_subtrees(split, dict(enumerate(children, 1)))


def extract_split(tree: Tree, node_index: int, leaf: Tree) -> Tree:
    """Return the split of `tree` at `node_index` as a tree of depth 1, with the statistics of `leaf` at its root."""
    inner = tree.nodes[node_index : node_index + 1]
    nodes = np.zeros(1 + inner["n_children"][0], tree.nodes.dtype)
    nodes[:1] = inner
    nodes["first_child"][0] = 1
    nodes["first_test"][0] = 0
    for name in STATISTIC_FIELDS:
        nodes[name][0] = leaf.nodes[name][0]
    first = inner["first_test"][0]
    tests = tree.tests[first : first + inner["n_tests"][0]].copy()
    return Tree(nodes, tests, tree.routes, leaf.class_totals, leaf.n_classes).cut_at()[0]


def map_node_indices(supertree: Tree, tree: Tree) -> Array:
    """Return the index in `supertree` of each node of `tree`, which is a pruned copy of it."""
    node_indices = np.zeros(len(tree), np.intp)
    for generation in tree.get_depth_slices()[1:]:
        parents = tree.nodes["parent"][generation]
        child = np.arange(generation.start, generation.stop) - tree.nodes["first_child"][parents]
        node_indices[generation] = supertree.nodes["first_child"][node_indices[parents]] + child
    return node_indices
