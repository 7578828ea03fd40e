"""Forests beside their own trees, and the honesty of their out-of-bag scores."""

import _thread
import itertools

import numpy as np
import pytest
from sklearn.metrics import log_loss
from support import assert_same_tree, make_sum_table, predict_outputs

import hornbeam
from hornbeam import CARTRegressor, ParameterError, RandomForestClassifier, RandomForestRegressor
from hornbeam.learners.grower import Grower


def create_forest(kind, **settings):
    return (RandomForestRegressor if kind == "mean" else RandomForestClassifier)(**settings)


def draw_bootstrap_counts(tree_index, row_count):
    return np.bincount(np.random.default_rng([0, tree_index]).integers(row_count, size=row_count), minlength=row_count)


def test_each_tree_is_cart_on_its_bootstrap_sample():
    X, y = make_sum_table("mean", 300)
    forest = RandomForestRegressor(n_estimators=3, max_features=None, min_samples_leaf=5).fit(X, y)
    for index, tree in enumerate(forest.estimators_):
        rows = np.repeat(np.arange(len(y)), draw_bootstrap_counts(index, len(y)))
        assert_same_tree(tree, CARTRegressor(pruning=None, min_samples_leaf=5).fit(X.iloc[rows], y[rows]))


@pytest.mark.parametrize("kind", ["event", "classes", "mean"])
def test_predictions_and_out_of_bag_score_come_from_the_trees(kind):
    X, y = make_sum_table(kind, 400)
    forest = create_forest(kind, n_estimators=30, oob_score=True).fit(X, y)
    by_tree = np.array([predict_outputs(tree, X).reshape(len(y), -1) for tree in forest.estimators_])
    np.testing.assert_allclose(predict_outputs(forest, X).reshape(len(y), -1), by_tree.mean(axis=0), atol=1e-12)
    is_out = np.array([draw_bootstrap_counts(index, len(y)) == 0 for index in range(30)])[:, :, None]
    values = (by_tree * is_out).sum(axis=0) / is_out.sum(axis=0)
    if kind == "mean":
        assert forest.oob_score_ == pytest.approx(1 - np.mean((values[:, 0] - y) ** 2) / y.var())
    else:
        assert forest.oob_score_ == pytest.approx(np.mean(forest.classes_[values.argmax(axis=1)] == y))


def test_seed_alone_decides_the_forest():
    X, y = make_sum_table("classes")
    one, three, reseeded = (
        RandomForestClassifier(n_estimators=8, **settings).fit(X, y).predict_proba(X)
        for settings in ({"n_jobs": 1}, {"n_jobs": 3}, {"random_state": 1})
    )
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, reseeded)


@pytest.mark.parametrize("plan", ["groups", "copies", "time", "counts"])
def test_estimate_is_not_flattered_by_related_rows(plan):
    rng, units = np.random.default_rng(0), np.repeat(np.arange(120), 5)
    X, y = rng.normal(size=(120, 5)), rng.normal(size=120)
    if plan == "counts":
        estimate = hornbeam.estimate(RandomForestRegressor(weights="counts"), X, y, np.full(120, 5))
    else:
        X = X[units] + (plan != "copies") * rng.normal(0, 0.01, (600, 5))
        estimate = hornbeam.estimate(RandomForestRegressor(), X, y[units], **{} if plan == "copies" else {plan: units})
    assert estimate.figures["r2"] < 0.1
    assert ("out of bag" in estimate.method) == (plan != "time")


def test_out_of_bag_estimate_fits_once_and_matches_new_rows(monkeypatch):
    (X, y), (X_new, y_new) = (make_sum_table("event", 3000, seed) for seed in (0, 1))
    original_grow, calls = Grower.grow, itertools.count()
    monkeypatch.setattr(Grower, "grow", lambda *arguments: (next(calls), original_grow(*arguments))[1])
    estimate = hornbeam.estimate(RandomForestClassifier(), X, y)
    assert next(calls) == 100
    forest = RandomForestClassifier().fit(X, y)
    assert estimate.figures["log_loss"] == pytest.approx(log_loss(y_new, forest.predict_proba(X_new)), rel=0.08)
    assert hornbeam.drift(forest, X_new).verdict == "little change"


def test_shrinkage_follows_the_noise():
    X, noise = make_sum_table("noise")
    assert RandomForestClassifier().fit(X, noise).shrinkage_ >= 100
    assert RandomForestClassifier().fit(X, X["slope"] * X["step"] > 0).shrinkage_ <= 1


def test_keyboard_interrupt_stops_the_fit(monkeypatch):
    original_grow, calls = Grower.grow, itertools.count()

    def grow(*arguments):
        if next(calls) == 3:
            _thread.interrupt_main()
        return original_grow(*arguments)

    monkeypatch.setattr(Grower, "grow", grow)
    with pytest.raises(KeyboardInterrupt):
        RandomForestClassifier(n_estimators=2000, n_jobs=2).fit(*make_sum_table("event", 20_000))
    assert next(calls) < 50


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "need bootstrap"),
        ({"n_estimators": 1, "oob_score": True}, "raise n_estimators"),
        ({"max_samples": 5000}, "there are 200 rows"),
    ],
)
def test_unsupported_settings_are_refused_by_name(settings, message):
    with pytest.raises(ParameterError, match=message):
        RandomForestRegressor(**settings).fit(*make_sum_table("mean", 200))
