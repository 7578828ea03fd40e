"""Pre-pruning and reduced-error pruning, given each node's loss on a validation set."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.tree import Tree

_TIE_TOLERANCE = 1e-9


class ValidationDecisions(NamedTuple):
    """By node: the loss as a leaf, the loss with the split, and whether the split is cut."""

    leaf_losses: Array
    split_losses: Array
    is_cut: Array


def _is_no_better(split_losses: Array, leaf_losses: Array) -> Array:
    return split_losses >= leaf_losses * (1 - _TIE_TOLERANCE)


def decide_pre_pruning(tree: Tree, losses: Array) -> ValidationDecisions:
    """Keep a split of `tree` only if the `losses` of its children, as leaves, sum to less than the node's."""
    split_losses = np.bincount(tree.nodes["parent"][1:], losses[1:], len(tree))
    return ValidationDecisions(losses, split_losses, _is_no_better(split_losses, losses) & ~tree.is_required)


def decide_reduced_error_pruning(tree: Tree, losses: Array) -> ValidationDecisions:
    """Cut, bottom-up, each subtree of `tree` whose loss is at least its root's in `losses` (Quinlan, 1987)."""
    subtree_losses, is_cut, is_prunable = np.zeros(len(tree)), tree.is_leaf.copy(), ~tree.is_required
    for generation in reversed(tree.get_depth_slices()):
        is_cut[generation] |= _is_no_better(subtree_losses[generation], losses[generation]) & is_prunable[generation]
        min_losses = np.where(is_cut[generation], losses[generation], subtree_losses[generation])
        if generation.start:
            np.add.at(subtree_losses, tree.nodes["parent"][generation], min_losses)
    return ValidationDecisions(losses, subtree_losses, is_cut)
