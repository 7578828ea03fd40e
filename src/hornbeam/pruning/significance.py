"""Ordering a pruning sequence so that the splits that fail their significance tests are the first to go."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.tree import Tree
from hornbeam.objectives.significance import SIGNIFICANCE_LEVEL
from hornbeam.pruning.weakest_link import Risks, compute_complexities

_MAX_TESTED_SPLITS = 1_000  # a table that supports more has enough held-out rows to prove it
_MAX_SURPLUS = 6.0  # nats, so that one strong split cannot offset many weak ones above it
_MARGIN = 1.001


class SplitOrder(NamedTuple):
    """The alpha at which each node becomes a leaf."""

    complexity: Array
    boundary: float = 0.0  # the alpha that leaves just the significant splits
    bonus: float = 0.0  # which was added to their complexities, to put them all above `boundary`


def find_significant_splits(tree: Tree, complexity: Array, compute_log_p_values: Callable[[Tree], Array]) -> Array:
    """Mark the nodes of `tree` whose splits pass their tests, or lead to splits that make up for them.

    A branch is kept if the geometric mean of its splits' p-values is below the level.
    """
    tested = np.sort(complexity[complexity > 0])[-_MAX_TESTED_SPLITS - 1 :]
    top, origins = tree.cut_at(complexity <= (tested[0] if len(tested) > _MAX_TESTED_SPLITS else 0.0))
    shortfalls = np.nan_to_num(np.maximum(compute_log_p_values(top) - math.log(SIGNIFICANCE_LEVEL), -_MAX_SURPLUS))
    is_significant = np.zeros(len(tree), bool)
    is_significant[origins] = compute_complexities(top, Risks(np.zeros(len(top)), shortfalls, top.is_required)) > 0
    return is_significant


def order_splits(complexity: Array, is_significant: Array) -> SplitOrder:
    """Raise the `complexity` of the significant splits, if that is needed to put them all above the others."""
    boundary = float(complexity.max(initial=0, where=~is_significant))
    bonus = max(_MARGIN * boundary - float(complexity.min(initial=np.inf, where=is_significant)), 0.0)
    return SplitOrder(complexity + bonus * is_significant, boundary, bonus)
