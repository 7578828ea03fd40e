"""Lookahead search for a lower-risk tree of a given size (after the DPDT of Kohler, Akrour and Preux, 2024).

At a node, a few candidate splits are each completed greedily on both sides, and pruned to the best subtree within the
node's leaf budget. The best candidate is kept, and the search is repeated in each child with its part of the budget.
The subtree that a node inherits is always a candidate, so the risk never increases.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.builders.depth_first import OpenNode, PartialTree, grow_subtree
from hornbeam.engine.given_splits import AppliedSplit, InvalidSplitError, apply_given_split
from hornbeam.engine.nodes import Node
from hornbeam.engine.steps import apply_split, attach_surrogates, build_split, can_split, find_candidates
from hornbeam.model.best_first import compute_best_first_cuts
from hornbeam.model.grafting import attach_children, join_trees
from hornbeam.model.split_parser import SplitExpression, to_split_expression
from hornbeam.model.tree import Tree
from hornbeam.pruning.exact_size import BestSubtrees
from hornbeam.pruning.weakest_link import Risks
from hornbeam.utils.threads import ThreadPool

_CANDIDATE_COLUMN_COUNT = 5
_INHERITED_SPLIT_COUNT = 5
_EXTRA_DEPTH = 2  # levels that a greedy completion may have beyond the depth of a balanced tree
_TIE_TOLERANCE = 1e-9

RiskFunction = Callable[[Tree], Risks]


class _ScoredSubtree(NamedTuple):
    """A subtree for a node, and its risk."""

    risk: float
    tree: Tree


def _find_best_subtree(tree: Tree, n_leaves: int, compute_risks: RiskFunction) -> _ScoredSubtree:
    best = BestSubtrees(tree, compute_risks(tree), n_leaves)
    return _ScoredSubtree(best.risks[best.max_leaves], best.get_subtree(best.max_leaves))


def _complete_greedily(division: AppliedSplit, n_leaves: int, compute_risks: RiskFunction) -> _ScoredSubtree:
    context = division.children[0].context
    level_count = min(n_leaves - 2, math.ceil(math.log2(n_leaves)) - 1 + _EXTRA_DEPTH)
    max_depth = min(int(division.children[0].record.depth) + level_count, context.params.max_depth)
    depth_limited_context = replace(context, params=context.params._replace(max_depth=max_depth))
    subtrees = [grow_subtree(replace(child, context=depth_limited_context)) for child in division.children]
    return _find_best_subtree(attach_children(division.split, subtrees), n_leaves, compute_risks)


def _list_candidate_splits(node: Node, inherited: Tree, threads: ThreadPool) -> list[Callable[[], AppliedSplit]]:
    """Return a factory for each candidate split of `node`: the top columns' best, and the first few of `inherited`."""
    candidates = find_candidates(node, None, threads)
    scores = candidates.scores
    meets_min_gain = scores["gain"] >= node.context.params.min_gain
    ranking = [index for index in np.argsort(-scores["penalized_gain"], kind="stable") if meets_min_gain[index]]
    searched_splits = [build_split(node, candidates, index) for index in ranking[:_CANDIDATE_COLUMN_COUNT]]
    early_nodes = np.flatnonzero(~compute_best_first_cuts(inherited, 2 + _INHERITED_SPLIT_COUNT)).tolist()
    inherited_splits = {to_split_expression(inherited, node_index): node_index for node_index in early_nodes}
    for split in [inherited, *searched_splits]:
        inherited_splits.pop(to_split_expression(split), None)
    penalties = dict(zip(scores["feature"].tolist(), scores["penalty"].tolist()))

    def apply_searched_split(split: Tree) -> AppliedSplit:
        split = attach_surrogates(node, split)
        return AppliedSplit(split, apply_split(node.copy(), split))

    def apply_inherited_split(split_spec: SplitExpression, node_index: int) -> AppliedSplit:
        division = apply_given_split(node, split_spec)
        if division.split.tests[0].gain < node.context.params.min_gain:
            raise InvalidSplitError(t"the gain is below `min_impurity_decrease`")
        division.split.tests["penalty"][0] = penalties.get(split_spec.feature, inherited.penalty[node_index])
        return division

    current_split = to_split_expression(inherited)
    factories = [
        partial(apply_searched_split, split) for split in searched_splits if to_split_expression(split) != current_split
    ]
    return [*factories, *(partial(apply_inherited_split, *entry) for entry in inherited_splits.items())]


def _improve_subtree(node: Node, inherited: Tree, compute_risks: RiskFunction, threads: ThreadPool) -> Tree:
    n_leaves = inherited.n_leaves

    def evaluate_candidate(make_division: Callable[[], AppliedSplit]) -> _ScoredSubtree | None:
        threads.raise_if_cancelled()
        try:
            return _complete_greedily(make_division(), n_leaves, compute_risks)
        except InvalidSplitError:
            return None

    best = _find_best_subtree(inherited, n_leaves, compute_risks)
    for plan in threads.limit_by_work_size(10 * node.n_cells).map(
        evaluate_candidate, _list_candidate_splits(node, inherited, threads)
    ):
        if plan is not None and plan.tree.n_leaves == n_leaves and plan.risk < best.risk * (1 - _TIE_TOLERANCE):
            best = plan
    return best.tree


def improve_with_lookahead(
    root: Node, greedy: Tree, n_leaves: int, compute_risks: RiskFunction, threads: ThreadPool
) -> Tree:
    """Improve `greedy`, a tree of the samples of `root`. `compute_risks` must be additive over subtrees."""
    parts = PartialTree()
    pending = [(OpenNode(root, None), _find_best_subtree(greedy, n_leaves, compute_risks).tree)]
    while pending:
        (node, graft_point), plan = pending.pop()
        if plan.n_leaves > 1 and not plan.is_required[0] and can_split(node):
            plan = _improve_subtree(node, plan, compute_risks, threads)
        if plan.n_leaves <= 2:
            parts.add(plan, graft_point)
            continue
        split = plan.cut_at(plan.nodes["depth"] > 0)[0]
        children = parts.add_split(split, graft_point, apply_split(node, split, threads))
        pending += zip(children, map(plan.extract_subtree, plan.children(0)))
    return join_trees(parts.trees, parts.grafts)
