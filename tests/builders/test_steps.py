"""Compare the Python-callable engine steps with the builders that use them."""

import numpy as np
import pytest
from scipy import sparse
from support import assert_same_nodes, assert_same_tree, make_mixed_table, make_table_for_learner

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier
from hornbeam.builders.best_first import grow_best_first, prune_best_first
from hornbeam.builders.depth_first import OpenNode, PartialTree, grow_subtree
from hornbeam.engine.steps import (
    apply_split,
    attach_surrogates,
    build_leaf,
    build_split,
    can_split,
    find_candidates,
    score_split,
)
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import read_dataset
from hornbeam.model.grafting import attach_children
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool


def build_root(settings, X, y):
    return Grower(
        read_dataset(settings, X, y, None, SINGLE_THREAD_POOL), settings, None, SINGLE_THREAD_POOL
    ).build_root()


def grow_by_steps(node):
    if not can_split(node):
        return build_leaf(node)
    candidates = find_candidates(node)
    if candidates.winner < 0:
        return build_leaf(node)
    split = attach_surrogates(node, build_split(node, candidates, candidates.winner))
    return attach_children(split, [grow_by_steps(child) for child in apply_split(node, split)])


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "settings",
    [
        ID3Classifier(max_depth=5),
        C45Classifier(),
        CARTClassifier(),
        CARTClassifier(textbook=True, missing="surrogate"),
        CARTRegressor(),
        CARTRegressor(criterion="absolute_error"),
    ],
)
def test_stepwise_growth_matches_fused_kernel(settings, missing):
    X, y = make_table_for_learner(type(settings), n_rows=400, missing=missing)
    fused = grow_subtree(build_root(settings, X, y))
    assert fused.n_leaves > 20
    assert_same_nodes(grow_by_steps(build_root(settings, X, y)), fused)


@pytest.mark.parametrize("settings", [CARTClassifier(), CARTRegressor(), ID3Classifier()])
def test_score_split_returns_candidate_gain_without_mutating_node(settings):
    X, y = make_table_for_learner(type(settings), n_rows=300, missing=0)
    root = build_root(settings, X, y)
    candidates = find_candidates(root)
    gains = [score_split(root, build_split(root, candidates, index)) for index in range(5)]
    assert gains == pytest.approx(candidates.scores["gain"])
    assert_same_nodes(grow_subtree(root), grow_subtree(build_root(settings, X, y)))


@pytest.mark.parametrize("n_leaves", [2, 7, 40])
@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_best_first_growth_matches_truncated_full_tree(learner, n_leaves):
    X, y = make_table_for_learner(learner, n_rows=20_000)
    full_tree = learner(pruning=None).fit(X, y).model_.tree
    assert_same_nodes(
        learner(pruning=None, max_leaf_nodes=n_leaves).fit(X, y).tree_, prune_best_first(full_tree, n_leaves)
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("settings", [{"pruning": None}, {}, {"max_features": 3, "pruning": None}])
def test_sparse_and_dense_inputs_give_same_tree(settings, n_classes, weighted):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(1500, 30)).round(1) * (rng.random((1500, 30)) < 0.15)
    y = X[:, :8].sum(axis=1) + rng.normal(size=1500) / 3
    y = y.argsort().argsort() * n_classes // 1500 if n_classes else y
    X[rng.random(X.shape) < 0.01] = np.nan
    weights = rng.uniform(0.5, 2, 1500) if weighted else None
    learner = CARTClassifier if n_classes else CARTRegressor
    assert_same_tree(learner(**settings).fit(sparse.csr_array(X), y, weights), learner(**settings).fit(X, y, weights))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("settings", [{}, {"pruning": None}, {"pruning": None, "missing": "surrogate"}])
@pytest.mark.parametrize("weighted", [False, True])
def test_merging_duplicate_rows_preserves_tree(monkeypatch, settings, n_classes, weighted):
    X, y = make_mixed_table(0, 30_000, 0.01, n_classes)
    X["smooth"] = X["smooth"].round() // 2
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None
    learner = CARTClassifier if n_classes else CARTRegressor
    assert len(build_root(learner(), X, y).rows) < len(y) / 3
    merged = learner(**settings).fit(X, y, weights)
    monkeypatch.setattr("hornbeam.learners.grower.find_equal_rows", lambda *_: None)
    unmerged = learner(**settings).fit(X, y, weights)
    assert_same_tree(merged, unmerged)
    for field in ("count", "impurity"):
        np.testing.assert_allclose(merged.tree_.nodes[field], unmerged.tree_.nodes[field], atol=1e-9)


@pytest.mark.parametrize("leaf_count", [2, 7, 16, 100])
@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor, C45Classifier])
def test_leaf_limit_gives_best_first_cut_of_full_tree(learner, leaf_count, monkeypatch):
    monkeypatch.setattr("hornbeam.builders.depth_first.MIN_CELLS_FOR_PARALLEL_SPLIT", 20_000)
    rng = np.random.default_rng(leaf_count)
    X = rng.normal(size=(12_000, 6)).round(1)
    y = ((X[:, 0] > 0) ^ (X[:, 1] > 0)) + (X[:, 2] + rng.normal(size=len(X)) > 1) * 1
    X[rng.random(X.shape) < 0.02] = np.nan
    params = learner(pruning=None, max_depth=leaf_count - 1)
    expected = prune_best_first(grow_subtree(build_root(params, X, y)), leaf_count)
    jobs = [OpenNode(build_root(params, X, y), None)]
    assert_same_nodes(grow_best_first(PartialTree(), jobs, leaf_count, ThreadPool(3), lambda _: None), expected)
