"""Applying the splits that a person asks for, in the editor or through `first_splits`."""

from collections.abc import Callable

import numpy as np

from hornbeam.builders.depth_first import OpenNode, PartialTree
from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Schema
from hornbeam.engine.given_splits import (
    AppliedSplit,
    InvalidSplitError,
    OneSidedSplitError,
    apply_given_split,
    apply_multiway_split,
)
from hornbeam.engine.nodes import Node
from hornbeam.engine.steps import apply_split, attach_surrogates, build_split, find_candidates
from hornbeam.learners.chaid.search import CHAIDSearch
from hornbeam.model.layout import REQUIRED
from hornbeam.model.multiway_splits import MultiwaySplit, RequestedSplit
from hornbeam.model.split_parser import SplitExpression
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool


def apply_requested_split(
    node: Node,
    requested_split: RequestedSplit,
    schema: Schema,
    cells: FeatureMatrix,
    chaid: CHAIDSearch | None,
    threads: ThreadPool,
) -> AppliedSplit:
    """Apply `requested_split`, a parsed split or a column index for its best split. `cells` are the ranked cells."""
    if isinstance(requested_split, SplitExpression):
        return apply_given_split(node, requested_split, threads)
    if isinstance(requested_split, MultiwaySplit):
        return apply_multiway_split(node, requested_split, schema.columns[requested_split.feature], threads)
    if chaid is None:
        candidates = find_candidates(node, np.array([requested_split]))
        if len(candidates.scores) and candidates.scores[0].penalized_gain > -np.inf:
            split = attach_surrogates(node, build_split(node, candidates, 0))
            return AppliedSplit(split, apply_split(node, split, threads))
    elif result := chaid.search_column(node, requested_split):
        return chaid.apply_result(node, result, threads)
    if len(np.unique(cells[:, requested_split][node.rows])) < 2:
        raise OneSidedSplitError("the column has only one value there")
    causes = t"`min_samples_leaf` or `min_weight_fraction_leaf`"
    if node.context.ranked.columns["monotonic"].any():
        causes = t"`monotonic`, {causes}"
    raise InvalidSplitError(t"every split of the column is ruled out by {causes}")


def apply_first_splits(
    root: Node,
    first_splits: list[tuple[str, RequestedSplit]],
    apply: Callable[[Node, RequestedSplit], AppliedSplit],
    is_strict: bool,
) -> tuple[PartialTree, list[OpenNode]]:
    """Split each level from `root` as `first_splits` specifies. Skip a node whose rows would all go to one child.

    A fold has fewer rows than the whole table, so `is_strict` is false for it, and any invalid split is skipped.
    """
    partial_tree, open_nodes = PartialTree(), [OpenNode(root, None)]
    for text, requested_split in first_splits:
        next_level = []
        for open_node in open_nodes:
            try:
                split, children = apply(open_node.node, requested_split)
            except InvalidSplitError as error:
                if is_strict and not isinstance(error, OneSidedSplitError):
                    rows = f"{open_node.node.record.count:,.0f} rows"
                    raise ParameterError(t"`first_splits` has {text!r}, but at a node of {rows} {error}") from None
                next_level.append(open_node)
                continue
            split.tests["origin"][0] = REQUIRED
            next_level += partial_tree.add_split(split, open_node.graft_point, children)
        if is_strict and len(next_level) == len(open_nodes):
            raise ParameterError(t"`first_splits` has {text!r}, but that would send all the rows the same way")
        open_nodes = next_level
    return partial_tree, open_nodes
