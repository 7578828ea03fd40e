"""The size of the default tree: the splits that pass their tests, unless held-out rows clearly prefer another."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.pruning.weakest_link import ALPHA_TOLERANCE

GAIN_PER_DOUBLING = 0.04  # of the signal-to-noise ratio, which twice the leaves must bring
_READABLE_LEAF_COUNT = 16  # up to which size has no penalty
_FLAT_TOLERANCE = 0.0025  # relative to the least loss
_FREE_LEAVES_PER_CLASS = 2
MIN_LOG_LIKELIHOOD_RATIO = 1.92  # half the 95% point of chi-square on one degree of freedom
MAX_LIGHT_SHRINKAGE = 1.5  # enough to keep a probability from 0, and too little to hide a split on noise


class HeldOutSummary(NamedTuple):
    """Each array is by tree of the pruning sequence."""

    leaves: Array
    loss: Array  # at the best shrinkage
    lightly_shrunk_loss: Array
    precision: Array  # the squared ratio of the unshrunk loss to its standard error
    root_loss: float  # of a single leaf, which is not in the sequence under `first_splits`
    row_share: float  # the held-out rows over the training rows, at most 1


def _add_size_penalty(loss: Array, held_out: HeldOutSummary, reference: int) -> Array:
    """Return for each tree the `loss` at which the tree at index `reference` would be as good, given their sizes.

    The signal is the loss that a tree saves over a single leaf, and the noise is the loss that remains.
    Their ratio means the same for a rare event, a balanced one and a number.
    """
    root_loss = max(held_out.root_loss, loss[0])
    noise = np.maximum(loss, ALPHA_TOLERANCE * root_loss)
    sizes = np.maximum(held_out.leaves, _READABLE_LEAF_COUNT)
    penalties = (1 + GAIN_PER_DOUBLING) ** np.log2(sizes / sizes[reference])
    penalized: Array = np.where(loss < root_loss, root_loss / (1 + (root_loss / noise - 1) / penalties), loss)
    return penalized


def select_default_tree(held_out: HeldOutSummary, significant: int, n_classes: int) -> int:
    """Return `significant`, or the index of a tree that beats it in a likelihood-ratio test on the held-out rows.

    A smaller tree is credited for its size. A larger one must win with next to no shrinkage, after a penalty per leaf.
    """
    if not held_out.loss[0]:
        return 0

    def compute_log_ratios(losses: Array) -> Array:
        # For normal errors the precision is half the row count, which makes this the log-likelihood ratio.
        log_ratios: Array = held_out.precision[significant] * np.log(losses[significant] / losses)
        return log_ratios

    losses = _add_size_penalty(held_out.loss, held_out, significant)
    alternative = int(losses.argmin())
    if alternative < significant and held_out.leaves[alternative] > _READABLE_LEAF_COUNT:
        # The minimum is flat, and a tie goes to the tree that keeps more significant splits.
        near_best = np.flatnonzero(losses[:significant] <= losses[alternative] * (1 + _FLAT_TOLERANCE))
        alternative = int(near_best[-1])
    elif alternative > significant:
        losses = np.maximum(held_out.lightly_shrunk_loss, ALPHA_TOLERANCE * held_out.loss[0])
        largest = max(int(_add_size_penalty(losses, held_out, significant).argmin()), significant)
        # Each class may need leaves of its own. With many classes, a leaf removes only a small part of the loss.
        extra_leaves = np.maximum(
            held_out.leaves - held_out.leaves[significant] - _FREE_LEAVES_PER_CLASS * max(n_classes, 1), 0
        )
        leaf_penalty = MIN_LOG_LIKELIHOOD_RATIO * held_out.row_share / max(n_classes - 1, 1)
        net_ratios = compute_log_ratios(losses) - leaf_penalty * extra_leaves
        alternative = significant + int(net_ratios[significant : largest + 1].argmax())
    return alternative if compute_log_ratios(losses)[alternative] >= MIN_LOG_LIKELIHOOD_RATIO else significant
