"""Where the learner may grow in a tree that has manual splits, and how those subtrees share a limit on the leaves."""

import numpy as np

from hornbeam.builders.best_first import prune_best_first
from hornbeam.data.schema import Array
from hornbeam.model.best_first import compute_best_first_cuts
from hornbeam.model.grafting import extract_split, graft_subtrees, map_node_indices
from hornbeam.model.layout import SEARCHED
from hornbeam.model.tree import Tree


def count_manual_splits(tree: Tree) -> Array:
    """Return the number of edited or required splits at and below each node."""
    return tree.sum_upwards((tree.origin != SEARCHED).astype(np.int64))


def find_open_nodes(tree: Tree, node: int) -> list[int]:
    """Return the highest nodes, from `node` down, that have rows and whose subtrees have no manual split."""
    manual_counts, nodes = count_manual_splits(tree), [node]
    for ancestor in nodes:
        nodes.extend(tree.children(ancestor) if manual_counts[ancestor] else ())
    return [index for index in nodes if not manual_counts[index] and tree.nodes[index].weight]


def limit_leaves(tree: Tree, subtrees: dict[int, Tree], max_leaves: int) -> dict[int, Tree]:
    """Cut the `subtrees`, which replace nodes of `tree`, so that the result has their best splits and `max_leaves`."""
    trunk, original_indices = tree.cut_at(np.isin(np.arange(len(tree)), list(subtrees)))
    grown = graft_subtrees(tree, subtrees)
    roots = map_node_indices(grown, trunk)[original_indices.searchsorted(list(subtrees))]
    is_cut = compute_best_first_cuts(grown, max_leaves - trunk.n_leaves + len(roots), roots.tolist())
    leaf_counts = 1 + grown.sum_upwards(~is_cut * (grown.nodes["n_children"] - 1))[roots]
    return {node: prune_best_first(subtree, count) for (node, subtree), count in zip(subtrees.items(), leaf_counts)}


def have_same_splits(tree: Tree, other: Tree) -> bool:
    fields = ["feature", "kind", "origin"]
    return (
        np.array_equal(tree.nodes[["parent", "missing_child"]], other.nodes[["parent", "missing_child"]])
        and np.array_equal(tree.tests[fields], other.tests[fields])
        and np.array_equal(tree.threshold, other.threshold, equal_nan=True)
        and np.array_equal(tree.routes, other.routes)
    )


def count_lost_splits(tree: Tree, other: Tree) -> int:
    """Return how many splits of `tree` are not at the same position in `other`."""
    split_counts, pairs, lost_count = tree.sum_upwards(~tree.is_leaf * 1), [(0, 0)], 0
    for node, other_node in pairs:
        if tree.is_leaf[node]:
            continue
        if not other.is_leaf[other_node] and have_same_splits(
            extract_split(tree, node, tree), extract_split(other, other_node, other)
        ):
            pairs.extend(zip(tree.children(node), other.children(other_node)))
        else:
            lost_count += int(split_counts[node])
    return lost_count
