"""Equivalence with scikit-learn's trees, and compatibility with its tools."""

import pickle

import numpy as np
import pytest
from sklearn import datasets, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import CLASSIFIERS, LEARNERS, assert_same_tree, load_penguins, make_table_for_learner, predict_outputs

from hornbeam import (
    CARTClassifier,
    CARTRegressor,
    CHAIDClassifier,
    CHAIDRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TreeSumClassifier,
    TreeSumRegressor,
)

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


@parametrize_with_checks(
    [
        *(learner() for learner in LEARNERS),
        *(learner(min_samples_split=4, min_samples_leaf=2) for learner in (CHAIDClassifier, CHAIDRegressor)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([TreeSumClassifier(), TreeSumRegressor()])
def test_estimator_checks_of_tree_sums(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # it takes a weight for a number of rows
        estimator = clone(estimator).set_params(weights="counts")
    check(estimator)


@parametrize_with_checks(
    [
        *(RandomForestClassifier(n_estimators=10), RandomForestRegressor(n_estimators=10)),
        *(GradientBoostingClassifier(learning_rate=0.5), GradientBoostingRegressor(learning_rate=0.5)),
    ]
)
def test_estimator_checks_of_forests_and_boosting(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # a random sample of repeated rows is another sample
        no_sampling = {"bootstrap": False} if hasattr(estimator, "bootstrap") else {"subsample": 1.0}
        estimator = clone(estimator).set_params(weights="counts", **no_sampling)
    check(estimator)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 0.05},
        {"min_samples_split": 150},
        {"max_leaf_nodes": 12},
        {"min_impurity_decrease": 0.01},
    ],
)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_textbook_cart_matches_sklearn(criterion, limits, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4)).astype(np.float32)
    y = np.exp((X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))) / 3)
    actual, expected = CARTRegressor, tree.DecisionTreeRegressor
    if criterion in ("gini", "entropy"):
        actual, expected, y = CARTClassifier, tree.DecisionTreeClassifier, np.digitize(y, [0.8, 1.2])
    # Ties are frequent in small nodes and with unweighted medians.
    settings = {"criterion": criterion, "min_samples_leaf": 15} | limits
    weights = rng.uniform(0.5, 2, len(y)) if weighted or criterion == "absolute_error" else None
    actual, expected = (
        actual(textbook=True, pruning=None, **settings).fit(X, y, weights),
        expected(**settings).fit(X, y, weights),
    )
    assert (actual.get_n_leaves(), actual.get_depth()) == (expected.get_n_leaves(), expected.get_depth())
    np.testing.assert_allclose(predict_outputs(actual, X), predict_outputs(expected, X), atol=1e-9)
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=1e-9)
    np.testing.assert_array_equal(actual.decision_path(X).sum(axis=1), expected.decision_path(X).sum(axis=1))
    actual_path, expected_path = (model.cost_complexity_pruning_path(X, y, weights) for model in (actual, expected))
    np.testing.assert_allclose(actual_path.ccp_alphas, expected_path.ccp_alphas, atol=1e-9)
    np.testing.assert_allclose(actual_path.impurities, expected_path.impurities, atol=1e-9)
    alpha = expected_path.ccp_alphas[len(expected_path.ccp_alphas) // 2] * 1.001
    actual.set_params(pruning="cost_complexity", ccp_alpha=alpha).fit(X, y, weights)
    assert actual.get_n_leaves() == expected.set_params(ccp_alpha=alpha).fit(X, y, weights).get_n_leaves()


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_ensembles_and_calibration_outperform_shallow_tree(learner):
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    meta_estimators = [
        make_pipeline(StandardScaler(), learner(max_depth=2)),
        BaggingClassifier(learner(max_features="sqrt", pruning=None), 15, random_state=0),
        AdaBoostClassifier(learner(max_depth=2), n_estimators=15, random_state=0),
        CalibratedClassifierCV(learner(), cv=3),
    ]
    shallow, forest, boosted, calibrated = (
        cross_val_score(meta_estimator, X, y, cv=3).mean() for meta_estimator in meta_estimators
    )
    assert min(forest, boosted, calibrated) > shallow > 0.6
    assert len({member.tree_.feature[0] for member in meta_estimators[1].fit(X, y).estimators_}) > 2


@pytest.mark.parametrize("learner", LEARNERS)
def test_grid_search_permutation_importance_pickle_and_clone_accept_dataframe(learner):
    X, y = make_table_for_learner(learner, n_rows=300)
    model = GridSearchCV(learner(), {"max_depth": [1, 4]}, cv=3, n_jobs=2).fit(X, y).best_estimator_
    assert_same_tree(model, clone(model).fit(X, y), exact=True)
    np.testing.assert_array_equal(predict_outputs(pickle.loads(pickle.dumps(model)), X), predict_outputs(model, X))
    assert permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean[model.tree_.feature[0]] > 0
    assert list(model.feature_names_in_) == list(X.columns)


def test_cv_splitter_matches_explicit_splits():
    X, y = load_penguins()
    groups = np.arange(len(y)) % 7
    by_splitter = CARTClassifier(cv=GroupKFold(4)).fit(X, y, groups=groups)
    by_list = CARTClassifier(cv=GroupKFold(4).split(X, y, groups)).fit(X, y)
    np.testing.assert_array_equal(by_splitter.pruning_table_["held_out_loss"], by_list.pruning_table_["held_out_loss"])
