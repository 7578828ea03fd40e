"""Best-first growth to a maximum leaf count: the open split with the largest gain is always applied next.

A split's *path gain* is the least gain from the root down to it. Best-first growth to k + 1 leaves makes the k splits
of greatest path gain, so depth-first growth can skip any split that k others already outrank.
"""

import numpy as np

from hornbeam.builders.depth_first import OpenNode, PartialTree, ProgressCallback, complete_tree
from hornbeam.engine.params import SUBSETS
from hornbeam.engine.records import LEVELS
from hornbeam.model.best_first import compute_best_first_cuts
from hornbeam.model.tree import Tree
from hornbeam.utils.threads import ThreadPool


def prune_best_first(tree: Tree, max_leaves: int) -> Tree:
    """Return `tree` with only the splits that best-first growth to `max_leaves` leaves would make."""
    return tree.cut_at(compute_best_first_cuts(tree, max_leaves))[0]


def grow_best_first(
    parts: PartialTree, jobs: list[OpenNode], max_leaves: int, threads: ThreadPool, report_progress: ProgressCallback
) -> Tree:
    """Return the tree that best-first growth of the open nodes in `jobs` gives, with at most `max_leaves` leaves."""
    context, split_count = jobs[0].node.context, max_leaves - len(jobs)
    # A multiway split that exceeds `max_leaves` is passed over, so path gains do not decide the result.
    has_multiway_splits = (
        context.params.algorithm.level_splits != SUBSETS and (context.ranked.columns["kind"] == LEVELS).any()
    )
    if split_count < context.n_samples and not has_multiway_splits:
        context.split_limit = split_count
    for job in jobs:
        job.node.state["path_gain"] = np.inf
    return prune_best_first(complete_tree(parts, jobs, threads, report_progress), max_leaves)
