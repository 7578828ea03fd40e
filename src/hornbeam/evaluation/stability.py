"""Stability of a tree's top splits under bootstrap resampling."""

from typing import NamedTuple

import numpy as np

from hornbeam.engine.steps import apply_split, build_leaf
from hornbeam.learners.grower import Grower
from hornbeam.model.grafting import extract_split
from hornbeam.model.layout import SUBSET
from hornbeam.model.tree import Tree
from hornbeam.utils.progress import Progress, split_progress
from hornbeam.utils.threads import ThreadPool

RESAMPLE_COUNT = 100
_MAX_DEPTH, _MAX_SPLITS = 3, 7


class SplitStability(NamedTuple):
    """A split *recurs* if its column is selected for the resampled rows that reach its node."""

    node: int
    share: float  # of the resamples
    low: float  # the 5th and the 95th percentile of the threshold where the split recurred; NaN if it has none
    high: float
    same_partition_share: float  # for a subset split: the share of the resamples that also gave the same partition
    rival: int | None  # the other column that was selected most often


def _find_best_splits(tree: Tree, top_nodes: list[int], grower: Grower, seed: int) -> dict[int, Tree]:
    n_rows, counts = len(grower.dataset), grower.dataset.count
    rng = np.random.default_rng([grower.seed, seed])
    bootstrap_weights = (
        np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
        if counts is None
        else rng.poisson(counts) / counts
    )
    best_splits = {}
    pending = [(0, grower.build_root(bootstrap_weights.astype(np.float64)))] if bootstrap_weights.any() else []
    while pending:
        node_index, node = pending.pop()
        if (split := grower.find_winning_split(node)) is not None:
            best_splits[node_index] = split
        if set(tree.children(node_index)).intersection(top_nodes):
            children = zip(
                tree.children(node_index), apply_split(node, extract_split(tree, node_index, build_leaf(node)))
            )
            pending += [(child, rows) for child, rows in children if child in top_nodes and len(rows.rows)]
    return best_splits


def _has_same_partition(split: Tree, other_split: Tree) -> bool:
    """Return whether `split` and `other_split` partition their common levels identically."""
    routes, other_routes = split.get_routes(0), other_split.get_routes(0)
    _, indices, other_indices = np.intersect1d(routes["value"], other_routes["value"], return_indices=True)
    children, other_children = routes["child"][indices].tolist(), other_routes["child"][other_indices].tolist()
    return 0 < len(set(zip(children, other_children))) == len(set(children)) == len(set(other_children))


def compute_split_stability(
    tree: Tree, grower: Grower, threads: ThreadPool, progress: Progress | None = None
) -> list[SplitStability]:
    top_nodes = np.flatnonzero(~tree.is_leaf & (tree.nodes["depth"] < _MAX_DEPTH))[:_MAX_SPLITS].tolist()
    if not top_nodes:
        return []
    grower.presort(threads)
    progress_callbacks = split_progress(progress, RESAMPLE_COUNT)

    def search_resample(seed: int) -> dict[int, Tree]:
        best_splits = _find_best_splits(tree, top_nodes, grower, seed)
        progress_callbacks[seed](1.0)
        return best_splits

    splits_by_resample = threads.limit_by_work_size(grower.dataset.cells.size).map(
        search_resample, range(RESAMPLE_COUNT)
    )
    results = []
    for node in top_nodes:
        model_split = extract_split(tree, node, tree.extract_subtree(node))
        best_splits = [resample_splits[node] for resample_splits in splits_by_resample if node in resample_splits]
        features = np.array([split.tests[0].feature for split in best_splits], np.intp)
        recurring_splits = [
            split for split, feature in zip(best_splits, features) if feature == model_split.tests[0].feature
        ]
        thresholds = [split.tests[0].threshold for split in recurring_splits if np.isfinite(split.tests[0].threshold)]
        low, high = np.percentile(thresholds, [5, 95], method="nearest") if thresholds else (np.nan, np.nan)
        same_partition_share = (
            sum(_has_same_partition(model_split, split) for split in recurring_splits) / RESAMPLE_COUNT
            if model_split.tests[0].kind == SUBSET
            else np.nan
        )
        other_features = features[features != model_split.tests[0].feature]
        top_alternative = int(np.bincount(other_features).argmax()) if len(other_features) else None
        results.append(
            SplitStability(
                node,
                len(recurring_splits) / RESAMPLE_COUNT,
                float(low),
                float(high),
                same_partition_share,
                top_alternative,
            )
        )
    return results
