"""The exact weakest-link sequence of cost-complexity pruning (Breiman et al., 1984, chapter 3)."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.best_first import compute_best_first_cuts
from hornbeam.model.layout import NODE
from hornbeam.model.model import PruningSequence
from hornbeam.model.tree import Tree
from hornbeam.model.values import compute_expected_costs
from hornbeam.utils.arrays import BoolArray, Float64Array, Float64Array2D, Int64Array
from hornbeam.utils.jit import inline, int64, kernel, record

ALPHA_TOLERANCE = 1e-9  # alphas within this relative tolerance are equal
MAX_ALPHA = 1e270  # only the splits that `first_splits` requires have a greater complexity
_GAIN_TOLERANCE = 1e-12  # relative to a node's risk
_RETAINED_LEAVES = 500  # so that a pruned model can be resized upwards
_MIN_RESIZABLE_LEAVES = 64

# A branch that collapses as a unit, stored in a skew max-heap ordered by gain per leaf.
_LINK = record(gain="f8", leaves="f8", left="i4", right="i4")


class Risks(NamedTuple):
    """Risks per node, divided by the tree's total weight."""

    as_leaf: Float64Array  # C(t)
    split_penalty: Float64Array  # subtracted from the gain of the node's split
    is_required: BoolArray


@inline
def _merge_heaps(links: Array, a: int, b: int) -> int:
    root = last = -1
    while a >= 0 and b >= 0:
        if links[a].gain * links[b].leaves < links[b].gain * links[a].leaves:
            a, b = b, a
        if last < 0:
            root = a
        else:
            links[last].left = a
        last, a = a, links[a].right
        links[last].right = links[last].left
    if last < 0:
        return max(a, b)
    links[last].left = max(a, b)
    return root


@kernel
def _find_weakest_links(
    nodes: Annotated[Array, NODE], risks: Risks, links: Annotated[Array, _LINK], complexity: Float64Array
) -> None:
    """Fill `complexity` bottom-up: each split merges the stronger `links` below it, and g(t) is its gain per leaf."""
    risk, penalty, is_required = risks
    for node_index in range(len(nodes) - 1, -1, -1):
        node, link, heap_root = nodes[node_index], links[node_index], int64(-1)
        complexity[node_index] = 0.0
        if node.n_children == 0:
            continue
        link.gain, link.leaves = risk[node_index] - penalty[node_index], node.n_children - 1
        for child in range(node.first_child, node.first_child + node.n_children):
            link.gain -= risk[child]
            if nodes[child].n_children:
                heap_root = _merge_heaps(links, heap_root, child)
        link.gain = link.gain if abs(link.gain) > _GAIN_TOLERANCE * risk[node_index] else 0.0
        if is_required[node_index]:
            link.gain = 10 * MAX_ALPHA
        while heap_root >= 0 and links[heap_root].gain * link.leaves > max(link.gain, 0.0) * links[heap_root].leaves:
            link.gain += links[heap_root].gain
            link.leaves += links[heap_root].leaves
            heap_root = _merge_heaps(links, int64(links[heap_root].left), int64(links[heap_root].right))
        link.left, link.right = heap_root, -1
        complexity[node_index] = max(link.gain, 0.0) / link.leaves
    for node_index in range(1, len(nodes)):
        complexity[node_index] = min(complexity[node_index], complexity[nodes[node_index].parent])


def compute_node_risks(tree: Tree, by_error: bool, penalized: bool, costs: Array | None) -> Risks:
    """Compute each node's risk as a leaf: its impurity or, if `by_error`, its misclassification cost under `costs`."""
    if not by_error:
        as_leaf = tree.nodes["impurity"] * tree.nodes["weight"]
    elif costs is None:
        as_leaf = tree.errors
    else:
        as_leaf = compute_expected_costs(tree.totals, costs).min(axis=1)
    split_penalty = tree.penalty if penalized else np.zeros(len(tree))
    weight = float(tree.nodes["weight"][0])
    return Risks(np.maximum(as_leaf, 0) / weight, split_penalty / weight, tree.is_required)


def compute_complexities(tree: Tree, risk: Risks) -> Array:
    """Return, for each node of `tree`, the minimum alpha at which it is a leaf or is removed."""
    complexity = np.empty(len(tree))
    _find_weakest_links(tree.nodes, risk, np.empty(len(tree), _LINK), complexity)
    return complexity


class Curve(NamedTuple):
    """Sums over a tree's leaves, as a step function of alpha."""

    alphas: Array  # the splits' complexities, in descending order
    sums: Array  # row i is for the tree of the first i splits

    def at(self, alphas: Array) -> Array:
        return self.sums.take(np.searchsorted(-self.alphas, -alphas), axis=0)


@kernel
def _accumulate_sums(
    nodes: Annotated[Array, NODE], splits: Int64Array, node_values: Float64Array2D, sums: Float64Array2D
) -> None:
    """Fill one row of `sums` per split: subtract the `node_values` of the split's node, and add its children's."""
    for column in range(node_values.shape[1]):
        sums[0, column] = node_values[0, column]
    for i in range(len(splits)):
        node, parent_values, before, after = nodes[splits[i]], node_values[splits[i]], sums[i], sums[i + 1]
        first, second = node_values[node.first_child], node_values[node.first_child + 1]
        for column in range(len(parent_values)):
            after[column] = before[column] + (first[column] - parent_values[column] + second[column])
        for child in range(node.first_child + 2, node.first_child + node.n_children):
            for column in range(len(parent_values)):
                after[column] += node_values[child, column]


def compute_curve(tree: Tree, complexity: Array, node_values: Array) -> Curve:
    splits = np.flatnonzero(complexity)
    splits = splits[np.argsort(-complexity[splits])]
    sums = np.empty((len(splits) + 1, node_values.shape[1]))
    _accumulate_sums(tree.nodes, splits, node_values, sums)
    return Curve(complexity[splits], sums)


def compute_pruning_sequence(tree: Tree, risk: Risks, complexity: Array | None = None) -> PruningSequence:
    """Compute the full pruning sequence of `tree`, in the order of any given `complexity`. Held-out losses are NaN."""
    complexity = compute_complexities(tree, risk) if complexity is None else complexity
    curve = compute_curve(tree, complexity, np.column_stack([np.ones(len(tree)), risk.as_leaf]))
    descending_alphas = np.append(curve.alphas[curve.alphas < MAX_ALPHA], 0.0)
    alphas = descending_alphas[np.append(True, descending_alphas[:-1] > descending_alphas[1:] * (1 + ALPHA_TOLERANCE))]
    leaves, training_risks = curve.at(alphas).T
    nan_losses = np.full(len(alphas), np.nan)
    return PruningSequence(
        alphas, leaves.astype(np.int64), np.maximum(training_risks, 0), nan_losses, nan_losses, "", tree, complexity
    )


def prune_at_alpha(sequence: PruningSequence, alpha: float) -> tuple[Tree, Array]:
    """Return the smallest minimum-cost subtree for `alpha`, and the indices of its nodes in `sequence.tree`."""
    return sequence.tree.cut_at(sequence.complexity <= alpha * (1 + ALPHA_TOLERANCE / 2))


def keep_strongest_splits(tree: Tree, complexity: Array, leaf_count: int) -> Tree:
    """Keep the splits of `tree` in descending order of `complexity`, up to `leaf_count` leaves.

    Ties are broken depth first, so a branch that reduces risk only as a whole is completed before the next starts.
    """
    nodes = np.fromiter(tree.iter_depth_first(), np.intp, len(tree))
    splits = nodes[~tree.is_leaf[nodes]]
    splits = splits[np.argsort(-complexity[splits], kind="stable")]
    is_cut, remaining = [True] * len(tree), leaf_count - 1
    for node, added in zip(splits.tolist(), (tree.nodes["n_children"][splits] - 1).tolist()):
        if added <= remaining and (node == 0 or not is_cut[tree.parents[node]]):
            is_cut[node], remaining = False, remaining - added
    return tree.cut_at(np.array(is_cut))[0]


def truncate_sequence(sequence: PruningSequence, alpha: float) -> PruningSequence:
    """Drop the nodes of `sequence` that neither the tree at `alpha` nor one of `_RETAINED_LEAVES` leaves needs.

    If the sequence has only small trees, some zero-gain splits are also kept, so that every small size is available.
    """
    is_kept = (sequence.leaves <= _RETAINED_LEAVES) | (sequence.alpha >= alpha)
    min_alpha = min(alpha, sequence.alpha[is_kept].min(initial=np.inf))
    is_cut = sequence.complexity <= min_alpha * (1 + ALPHA_TOLERANCE / 2)
    if sequence.leaves[is_kept].max(initial=0) < _MIN_RESIZABLE_LEAVES:
        is_cut &= compute_best_first_cuts(sequence.tree, _MIN_RESIZABLE_LEAVES)
    tree, source_indices = sequence.tree.cut_at(is_cut)
    return replace(sequence, tree=tree, complexity=sequence.complexity[source_indices])
