"""Resizing the tree of a fitted model."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.params import build_alpha_selection
from hornbeam.model.base import replace_model
from hornbeam.model.model import Model, PruningSequence, get_fitted_model
from hornbeam.pruning.exact_size import BestSubtrees
from hornbeam.pruning.weakest_link import compute_pruning_sequence, keep_strongest_splits, prune_at_alpha
from hornbeam.utils.errors import ParameterError

_MAX_EXACT_LEAVES = 2_000  # the search for the best tree of one size takes time in proportion to nodes times leaves


def get_pruning_sequence(model: Model) -> PruningSequence:
    """Return the pruning sequence stored in `model` or, if it has none, compute that of its tree."""
    return model.sequence or compute_pruning_sequence(
        model.tree, build_alpha_selection(get_model_settings(model), model.costs).compute_risks(model.tree)
    )


def find_sequence_index(model: Model) -> int | None:
    """Return the index of the tree of `model` in its pruning sequence, or None if it is not in it."""
    sequence = get_pruning_sequence(model)
    for step in np.flatnonzero(sequence.leaves == model.tree.n_leaves).tolist():
        if np.array_equal(
            prune_at_alpha(sequence, sequence.alpha[step])[0].nodes["parent"], model.tree.nodes["parent"]
        ):
            return int(step)
    return None


def prune[Fitted](
    model: Fitted, *, alpha: float | None = None, leaves: int | None = None, nodes: Iterable[int] | int | None = None
) -> Fitted:
    """Return a copy of the fitted `model` at another size, without refitting.

    A model keeps its pruning sequence up to 500 leaves, so `alpha` and `leaves` can also grow it back.

    Args:
        model: A fitted estimator.
        alpha: Keep the splits whose complexity exceeds this.
        leaves: Take the best tree of exactly this many leaves or, if there is none, the largest with fewer.
            Above 2,000 leaves, the splits are taken in the order of the pruning sequence.
        nodes: Make leaves of these nodes, numbered as in `apply` and the pictures.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, prune
        >>> model = ID3Classifier().fit(*datasets.load_tennis())
        >>> model.get_n_leaves(), prune(model, nodes=[2]).get_n_leaves()
        (5, 4)
    """
    if sum(argument is not None for argument in (alpha, leaves, nodes)) != 1:
        raise ValueError("to prune, give exactly one of these: an alpha, a number of leaves, or some nodes")
    original = get_fitted_model(model, "pruning")
    if nodes is not None:
        resized = _prune_nodes(original, nodes)
    else:
        resized = _resize_to_alpha(original, alpha) if leaves is None else _resize_to_leaf_count(original, leaves)
    if resized.tree.n_leaves > original.tree.n_leaves:  # the calibration would understate the larger tree's errors
        resized = replace(resized, calibration=None)
    return replace_model(
        model,
        replace(
            resized, is_resized=True, cutoffs=original.cutoffs if len(resized.tree) == len(original.tree) else None
        ),
    )


def _resize_to_leaf_count(model: Model, leaves: Any) -> Model:
    if not isinstance(leaves, numbers.Integral) or int(leaves) < 1:
        raise ParameterError(t"`leaves` must be a whole number from 1, not {leaves!r}")
    if model.sequence is None and int(leaves) >= model.tree.n_leaves:
        return model
    sequence = get_pruning_sequence(model)
    if leaves < sequence.leaves[0]:
        raise ParameterError(t"`first_splits` makes {sequence.leaves[0]} leaves, so the tree cannot have {leaves}")
    n_leaves = min(int(leaves), sequence.tree.n_leaves)
    if n_leaves in sequence.leaves:
        resized = _resize_to_alpha(model, sequence.alpha[sequence.leaves == n_leaves][0])
        if resized.tree.n_leaves == n_leaves:  # or else that tree needs a column that the model has redacted
            return resized
    if n_leaves > _MAX_EXACT_LEAVES:
        tree = keep_strongest_splits(sequence.tree, sequence.complexity, n_leaves)
    else:
        risks = build_alpha_selection(get_model_settings(model), model.costs).compute_risks(sequence.tree)
        best = BestSubtrees(sequence.tree, risks, n_leaves)
        tree = best.get_subtree(best.max_leaves)
    return replace(model, tree=tree, alpha=None, sequence=sequence)


def _resize_to_alpha(model: Model, alpha: Any) -> Model:
    if not isinstance(alpha, numbers.Real) or not 0 <= float(alpha) < np.inf:
        raise ParameterError(t"`alpha` must be a number from 0, not {alpha!r}")
    sequence = get_pruning_sequence(model)
    alpha = max(float(alpha), float(sequence.alpha[sequence.leaves <= sequence.tree.n_leaves].min()))
    return replace(model, tree=prune_at_alpha(sequence, alpha)[0], alpha=alpha, sequence=sequence)


def _prune_nodes(model: Model, nodes: Iterable[int] | int) -> Model:
    is_pruned = np.zeros(len(model.tree), bool)
    for node in nodes if isinstance(nodes, Iterable) else [nodes]:
        is_pruned[model.validate_node(node)] = True
    if len(required := np.flatnonzero(is_pruned & model.tree.is_required)):
        raise ParameterError(t"node {required[0]} has one of `first_splits`, which pruning never removes")
    return replace(model, tree=model.tree.cut_at(is_pruned)[0], alpha=None, sequence=get_pruning_sequence(model))
