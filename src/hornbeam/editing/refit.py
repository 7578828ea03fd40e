"""Refitting: keep a tree's splits, and recompute its counts and predictions from other rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.builders.depth_first import OpenNode, PartialTree
from hornbeam.engine.steps import apply_split, build_leaf
from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.grower import Grower
from hornbeam.learners.in_memory import compute_missing_shares
from hornbeam.learners.inputs import read_dataset
from hornbeam.learners.postprocessing import remove_cost_factors
from hornbeam.learners.tree_sum.fit import refit_tree_sum
from hornbeam.learners.uncapping import cap_outliers, uncap_tree
from hornbeam.model.base import BaseModel, replace_model
from hornbeam.model.durations import accept_duration
from hornbeam.model.ensemble import TreeSum, get_readable_model
from hornbeam.model.grafting import extract_split, join_trees
from hornbeam.model.layout import EVERY_CHILD, STATISTIC_FIELDS
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.p_values import SampleDesign
from hornbeam.model.redaction import redact_columns, restore_columns
from hornbeam.model.survival_curves import attach_curves
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils.formatting import format_count
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool, resolve_thread_count
from hornbeam.validation.design_effects import compute_design_effects


def _build_empty_subtree(tree: Tree, node_index: int) -> Tree:
    """Return the subtree at `node_index` with zero statistics. Fractional splits need weights, so become leaves."""
    subtree = tree.extract_subtree(node_index)
    subtree = subtree.cut_at(subtree.nodes["missing_child"] == EVERY_CHILD)[0]
    for name in STATISTIC_FIELDS:
        subtree.nodes[name] = 0
    subtree.tests["gain"][subtree.nodes["first_test"][~subtree.is_leaf]] = 0
    return subtree


def _refit_tree(tree: Tree, grower: Grower, threads: ThreadPool) -> Tree:
    partial_tree = PartialTree()
    pending = [(0, OpenNode(grower.build_root(), None))]
    while pending:
        node_index, (node, graft_point) = pending.pop()
        if not len(node.rows):
            partial_tree.add(_build_empty_subtree(tree, node_index), graft_point)
            continue
        leaf = build_leaf(node)
        split = extract_split(tree, node_index, leaf) if not tree.is_leaf[node_index] else leaf
        children = apply_split(node, split, threads) if len(split) > 1 else []
        child_records = [build_leaf(child).nodes[0] for child in children if len(child.rows)]
        if not child_records:
            partial_tree.add(leaf, graft_point)
            continue
        child_impurity = sum(child.impurity * child.weight for child in child_records)
        split.tests["gain"][0] = max(node.record.impurity - child_impurity, 0.0)
        pending += zip(tree.children(node_index), partial_tree.add_split(split, graft_point, children))
    joined_tree = replace(
        join_trees(partial_tree.trees, partial_tree.grafts),
        n_classes=grower.params.n_classes,
        directions=tree.directions,
    )
    return remove_cost_factors(grower.restore_class_codes(joined_tree), grower.cost_factors)


def refit_model(model: Model, dataset: Dataset, threads: ThreadPool) -> Model:
    """Return `model` refitted on `dataset`, without the held-out results, which are no longer valid."""
    settings = get_model_settings(model)
    capped_dataset = cap_outliers(dataset, settings)
    grower = Grower(capped_dataset, settings, model.costs, threads, searches=False)
    shares = compute_missing_shares(dataset, np.arange(len(model.schema.columns)), threads)
    effects = compute_design_effects(capped_dataset, None)
    if model.design is not None:  # these rows come with no groups, but are likely to be as related as the first were
        effects = tuple(np.maximum(effects, model.design.effects).tolist())
    refitted = replace(
        model,
        design=SampleDesign(effects, capped_dataset is not dataset),
        tree=uncap_tree(_refit_tree(model.tree, grower, threads), capped_dataset, dataset),
        schema=replace(model.schema, missing_shares=shares),
        baseline=dataset.baseline,
        target=replace(model.target, exposure_unit=dataset.target.exposure_unit),
        class_weight=dataset.class_factors,
        has_sample_weights=dataset.has_sample_weights,
        alpha=None,
        sequence=None,
        calibration=None,
    )
    return attach_curves(refitted, dataset)


def is_fitted_on(model: Model, dataset: Dataset) -> bool:
    """Return whether `dataset` gives every node of `model` the figures that it has."""
    if not math.isclose(model.tree.nodes[0].count, dataset.n_rows) or (model.target.n_classes and dataset.y.min() < 0):
        return False
    refitted_model = refit_model(restore_columns(model, dataset.schema), dataset, SINGLE_THREAD_POOL)
    return model.tree.has_same_totals(refitted_model.tree)


def record_refit[M: BaseModel](model: M, dataset: Dataset) -> M:
    return replace(model, cutoffs=None, edits=(*model.edits, f"refit on {format_count(dataset.n_rows, 'row')}"))


@accept_duration
def refit[Fitted](model: Fitted, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Fitted:
    """Return a copy of `model` with the same splits, and with counts and predictions from `X` and `y`.

    The shrinkage and the constraints still apply. A leaf that gets no rows predicts as its parent does.

    Args:
        model: A fitted estimator. It is not modified.
        X: The new rows.
        y: Their target.
        sample_weight: A weight per row.
        exposure: Each row's exposure, if the model predicts rates.

    Examples:
        >>> from hornbeam import CARTRegressor, refit
        >>> model = CARTRegressor(pruning=None).fit([[0], [1]], [5.0, 7.0])
        >>> refit(model, [[0], [0], [1]], [1.0, 2.0, 9.0]).predict([[0], [1]])
        array([1.5, 9. ])
    """
    fitted_model = get_readable_model(model, "a refit")
    settings = get_model_settings(fitted_model)
    threads = ThreadPool(resolve_thread_count(settings.n_jobs))
    dataset = read_dataset(settings, X, y, sample_weight, threads, fitted_model, exposure, keeps_new_levels=True)
    if isinstance(fitted_model, TreeSum):
        refitted: BaseModel = refit_tree_sum(fitted_model, dataset, threads)
    else:
        refitted = refit_model(get_fitted_model(fitted_model), dataset, threads)
    return replace_model(model, redact_columns(record_refit(refitted, dataset)))
