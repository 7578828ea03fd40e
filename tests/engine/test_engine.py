"""Compare the engine with the reference implementation, and across thread counts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import ReferenceTree, assert_matches_reference, compute_impurity
from support import LEARNERS, assert_same_tree, make_mixed_table, make_table_for_learner

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier
from hornbeam.data.table import infer_table
from hornbeam.engine.criteria import is_entropy_gain_within
from hornbeam.engine.medians import fill_deviations
from hornbeam.engine.nodes import presort_columns
from hornbeam.engine.ranking import rank_columns
from hornbeam.engine.records import ANY, POSITION, Terms
from hornbeam.objectives.registry import get_criteria
from hornbeam.utils.jit import kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL

CLASS_CRITERIA = list(get_criteria("classification"))

seeds = st.integers(0, 10_000)
missing = st.sampled_from([0.0, 0.15])


def make_weights(seed, n_rows):
    return np.random.default_rng(seed).uniform(0.2, 3, n_rows) if seed % 2 else None


@given(seeds, missing, st.sampled_from([2, 3, 5]), st.sampled_from([1, 3]), st.sampled_from(["id3", "c45"]))
def test_id3_and_textbook_c45_match_reference(seed, missing, n_classes, min_leaf, algorithm):
    X, y = make_mixed_table(seed, 50, missing, n_classes)
    weights = make_weights(seed, len(y))
    model = ID3Classifier() if algorithm == "id3" else C45Classifier(textbook=True, pruning=None)
    model.set_params(**{"min_samples_leaf": min_leaf} if min_leaf > 1 else {}).fit(X, y, weights)
    reference = ReferenceTree(algorithm, X, y, weights=weights, min_leaf=min_leaf * (min_leaf > 1))
    assert_matches_reference(model, reference)
    np.testing.assert_allclose(model.predict_proba(X), [reference.predict(row) for row in reference.cells], atol=1e-9)


@given(seeds, missing, st.sampled_from([2, 3, 5]), st.sampled_from(CLASS_CRITERIA))
def test_textbook_cart_classifier_matches_reference(seed, missing, n_classes, criterion):
    X, y = make_mixed_table(seed, 60, missing, n_classes)
    weights = make_weights(seed, len(y))
    model = CARTClassifier(textbook=True, pruning=None, criterion=criterion).fit(X, y, weights)
    assert_matches_reference(model, ReferenceTree("cart", X, y, criterion, weights))


@given(seeds, missing, st.sampled_from(list(get_criteria("regression"))), st.sampled_from([1, 4]))
def test_textbook_cart_regressor_matches_reference(seed, missing, criterion, min_leaf):
    X, y = make_mixed_table(seed, 50, missing, 0)
    y = np.floor(np.abs(y) + 1) if criterion in ("poisson", "gamma", "tweedie") else y
    if criterion == "absolute_error" or min_leaf > 1:  # the best subset may then not be a prefix
        X = X.drop(columns=["colour", "flag"])
    weights = make_weights(seed, len(y))
    model = CARTRegressor(textbook=True, pruning=None, criterion=criterion, min_samples_leaf=min_leaf).fit(
        X, y, weights
    )
    assert_matches_reference(model, ReferenceTree("cart", X, y, criterion, weights, min_leaf))


@given(
    seeds, missing, st.sampled_from([(0, "squared_error"), (2, "gini"), (4, "gini"), (2, "entropy"), (4, "entropy")])
)
def test_cart_with_search_penalty_matches_reference(seed, missing, task):
    n_classes, criterion = task
    X, y = make_mixed_table(seed, 60, missing, n_classes, n_levels=7)
    model = (CARTClassifier if n_classes else CARTRegressor)(criterion=criterion, pruning=None, max_depth=4).fit(X, y)
    assert_matches_reference(model, ReferenceTree("cart", X, y, criterion, max_depth=4, penalty=True))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_hash_binned_numeric_columns_match_reference(n_classes):
    X, y = make_mixed_table(1, 1500, 0.1, n_classes)
    X["smooth"] = X["smooth"].round(1)
    model = (CARTClassifier if n_classes else CARTRegressor)(textbook=True, pruning=None, max_depth=7).fit(X, y)
    reference = ReferenceTree("cart", X, y, "gini" if n_classes else "squared_error", max_depth=7)
    assert_matches_reference(model, reference)


@pytest.mark.parametrize("seed", range(5))
def test_multiclass_subset_heuristic_is_within_2_percent_of_optimal_gain(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 14, 600)
    y = np.array([rng.choice(4, p=shares) for shares in rng.dirichlet(np.ones(4), 14)[levels]])
    model = CARTClassifier(textbook=True, pruning=None, max_depth=1, categorical_features="all").fit(levels[:, None], y)
    table = pd.crosstab(levels, y).to_numpy()
    left = (np.arange(1, 2**13)[:, None] >> np.arange(14) & 1) @ table
    purity = sum((side**2).sum(axis=1) / side.sum(axis=1) for side in (left, table.sum(axis=0) - left))
    best_gain = purity.max() - len(y) + compute_impurity("gini", y, np.ones(len(y)))
    assert 0.98 * best_gain <= model.tree_.tests["gain"][0] <= best_gain + 1e-9


@pytest.mark.parametrize(
    "values",
    [
        [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-320, -3.5, 3.5] * 20,
        1 + np.random.default_rng(0).permutation(5000) * 2.0**-52,  # only the last bits differ
        np.random.default_rng(0).normal(size=3000) * 1e-9 + 1,
        np.random.default_rng(0).integers(-20, 20, 3000) / 4,
    ],
)
def test_column_ranks_match_numpy_unique(values):
    table = infer_table(np.array(values)[:, None])
    ranked = rank_columns(table.cells, table.schema, 1.0, SINGLE_THREAD_POOL)
    ranks = np.empty(len(values), int)
    if ranked.codes.size:
        ranks[:] = ranked.codes[:, 0]
    else:
        keys = presort_columns(ranked, len(values))[0]
        ranks[keys & POSITION] = keys >> 32
    expected = np.where(np.isnan(values), ranked.columns["missing_rank"][0], np.unique(values, return_inverse=True)[1])
    np.testing.assert_array_equal(ranks, expected)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        *((learner, {}) for learner in LEARNERS),
        (CARTClassifier, {"pruning": None, "missing": "surrogate"}),
        (CARTClassifier, {"pruning": None, "max_features": 2}),
        (CARTRegressor, {"pruning": None}),
        (CARTRegressor, {"pruning": None, "criterion": "absolute_error", "max_depth": 8}),
    ],
)
def test_tree_is_identical_on_1_2_and_5_threads(learner, settings, monkeypatch):
    monkeypatch.setattr("hornbeam.builders.depth_first.MIN_CELLS_FOR_PARALLEL_SPLIT", 20_000)  # enable stepwise growth
    X, y = make_table_for_learner(learner, n_rows=30_000, missing=0.03)
    one_thread, two_threads, five_threads = (learner(n_jobs=n, **settings).fit(X, y) for n in (1, 2, 5))
    assert_same_tree(one_thread, two_threads, exact=True)
    assert_same_tree(one_thread, five_threads, exact=True)


@given(st.lists(st.floats(0.01, 50), min_size=4, max_size=4), st.floats(0, 3))
def test_entropy_bound_never_excludes_better_split(weights, share_of_gain):
    classes, weights = np.array([0, 1, 0, 1]), np.array(weights)
    total, left, right = (compute_impurity("entropy", classes[s], weights[s]) for s in np.s_[:, :2, 2:])
    limit = (total - left - right) * share_of_gain
    sums = weights[1], weights[:2].sum(), weights[1::2].sum(), weights.sum()
    assert limit > total - left - right - 1e-9 or not is_entropy_gain_within(limit, *sums)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("learner", [CARTClassifier, C45Classifier])
def test_fast_paths_match_the_general_scan(learner, n_classes):
    """Any minimum weight counts as a constraint, which only the general scan handles. This one rules out no split."""
    X, y = make_mixed_table(2, 15_000, 0.0, n_classes)
    settings = {"pruning": None, "max_depth": 7}
    general = learner(**settings, min_weight_fraction_leaf=1e-12).fit(X, y)
    assert_same_tree(general, learner(**settings).fit(X, y))
    counted = learner(**settings, weights="counts").fit(X, y, np.full(len(y), 2))
    assert_same_tree(counted, learner(**settings, min_weight_fraction_leaf=1e-12).fit(pd.concat([X, X]), np.tile(y, 2)))


@kernel
def call_fill_deviations(keys, terms, deviations):
    fill_deviations(keys, terms, deviations)


@given(seeds, st.integers(1, 30), st.sampled_from([0, 1, 4]))
def test_prefix_and_suffix_deviations_match_brute_force(seed, n_samples, spread):
    rng = np.random.default_rng(seed)
    y, weights = np.sort(rng.normal(size=n_samples).round(1)), rng.lognormal(0, spread, n_samples)
    keys = rng.permutation(n_samples)[: rng.integers(n_samples) + 1]
    call_fill_deviations(keys, Terms(y * weights, weights, weights, ANY), actual := np.empty((4, n_samples + 1)))
    for row, parts in enumerate([[keys[: i + 1] for i in range(len(keys))], [keys[i:] for i in range(len(keys))]]):
        expected = [min(weights[part] @ np.abs(y[part] - median) for median in y[part]) for part in parts]
        np.testing.assert_allclose(actual[row, : len(keys)], expected, atol=1e-12 * weights.sum())


@pytest.mark.parametrize("pruning", [None, "pessimistic"])
@pytest.mark.parametrize("criterion", CLASS_CRITERIA)
def test_node_impurity_matches_class_totals(criterion, pruning):
    tree = CARTClassifier(criterion=criterion, pruning=pruning).fit(*make_mixed_table(0, 1000)).tree_
    expected = [compute_impurity(criterion, np.arange(3), totals) for totals in tree.totals]
    np.testing.assert_allclose(tree.nodes["impurity"] * tree.nodes["weight"], expected, atol=1e-9)
