import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_tree, make_mixed_table, make_table_for_learner

from hornbeam import CARTClassifier, CARTRegressor, ID3Classifier, load, prune, refit, save

seeds = st.integers(0, 10_000)


def compute_training_loss(model):
    nodes = model.tree_.nodes[model.tree_.is_leaf]
    return nodes["impurity"] @ nodes["weight"]


@given(seeds, st.sampled_from([CARTRegressor(pruning=None, max_depth=3), ID3Classifier(max_depth=2)]))
def test_pruning_to_leaf_count_minimizes_training_loss(seed, model):
    model.fit(*make_table_for_learner(type(model), seed, n_rows=60))
    internal_nodes = np.flatnonzero(~model.tree_.is_leaf)
    min_loss = {}
    for nodes in itertools.chain(*(itertools.combinations(internal_nodes, n) for n in range(len(internal_nodes) + 1))):
        subtree = prune(model, nodes=nodes)
        min_loss[subtree.get_n_leaves()] = min(
            min_loss.get(subtree.get_n_leaves(), np.inf), compute_training_loss(subtree)
        )
    for n_leaves in range(1, model.get_n_leaves() + 1):
        pruned, expected = prune(model, leaves=n_leaves), max(size for size in min_loss if size <= n_leaves)
        assert (pruned.get_n_leaves(), compute_training_loss(pruned)) == (expected, pytest.approx(min_loss[expected]))


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_default_model_prunes_to_every_leaf_count_up_to_40(learner):
    X, y = make_table_for_learner(learner, n_rows=600)
    model = learner().fit(X, np.random.default_rng(0).permutation(y))
    assert [prune(model, leaves=k).get_n_leaves() for k in range(1, 41)] == list(range(1, 41))


@given(
    seeds,
    st.sampled_from([CARTClassifier, CARTRegressor]),
    st.sampled_from([2, 3, 8, 13]),
    st.sampled_from([{}, {"missing": "surrogate"}, {"min_samples_leaf": 12}, {"first_splits": ["flag"]}]),
)
def test_lookahead_has_k_leaves_exact_counts_and_loss_at_most_greedy(seed, learner, k, settings):
    X, y = make_table_for_learner(learner, seed, n_rows=400)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 400) if seed % 2 else None
    lookahead = learner(pruning=None, max_leaf_nodes=k, search="lookahead", **settings).fit(X, y, weights)
    greedy = prune(learner(pruning=None, **settings).fit(X, y, weights), leaves=k)
    best_first = learner(pruning=None, max_leaf_nodes=k, **settings).fit(X, y, weights)
    assert lookahead.get_n_leaves() == greedy.get_n_leaves() == best_first.get_n_leaves() == k
    assert compute_training_loss(lookahead) <= min(compute_training_loss(greedy), compute_training_loss(best_first)) * (
        1 + 1e-9
    )
    assert lookahead.tree_.nodes["count"].min() >= settings.get("min_samples_leaf", 1)
    save(lookahead, "model.json")
    assert_same_tree(refit(load("model.json"), X, y, weights), lookahead)


def test_lookahead_finds_xor_split_that_greedy_search_misses():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (4000, 3))
    y = X[:, 0] ^ X[:, 1]
    X[:, 2] = np.where(rng.random(4000) < 0.3, y, X[:, 2])
    settings = {"pruning": None, "max_leaf_nodes": 4}
    assert CARTClassifier(search="lookahead", **settings).fit(X, y).score(X, y) == 1
    assert CARTClassifier(search="greedy", **settings).fit(X, y).score(X, y) < 0.9


def test_lookahead_tree_is_independent_of_thread_count():
    X, y = make_mixed_table(0, 20_000)
    serial, parallel = (CARTClassifier(pruning=None, max_leaf_nodes=10, search="lookahead", n_jobs=n) for n in (1, 3))
    assert_same_tree(serial.fit(X, y), parallel.fit(X, y), exact=True)
