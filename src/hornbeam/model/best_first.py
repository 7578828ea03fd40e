"""The order in which best-first growth would make a tree's splits."""

import heapq
from collections.abc import Sequence

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.tree import Tree


def compute_best_first_cuts(tree: Tree, max_leaves: int, roots: Sequence[int] = (0,)) -> Array:
    """Return a mask of the nodes that best-first growth from `roots` leaves unsplit at `max_leaves`.

    Ties go to the first node.
    """
    gains = tree.gain
    priorities = (-gains / max(gains.max(), 1e-300)).astype(np.float32)  # rounded, so that near ties are ties
    priorities[tree.is_required] = -np.inf
    first_child, n_children = tree.nodes["first_child"], tree.nodes["n_children"]
    cut = np.ones(len(tree), bool)
    n_leaves = len(roots)
    heap = sorted((float(priorities[root]), root) for root in roots)
    while heap and n_leaves < max_leaves:
        node = heapq.heappop(heap)[1]
        n_added = int(n_children[node]) - 1
        if 0 < n_added <= max_leaves - n_leaves:
            cut[node] = False
            n_leaves += n_added
            for child in range(first_child[node], first_child[node] + n_children[node]):
                heapq.heappush(heap, (float(priorities[child]), child))
    return cut
