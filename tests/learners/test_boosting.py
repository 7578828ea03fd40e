"""Boosting beside a slow, obvious twin, and its defaults, constraints and threads."""

import _thread
import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from support import make_edge_case_rows, make_sum_table, predict_outputs

import hornbeam
from hornbeam import GradientBoostingClassifier, GradientBoostingRegressor, ParameterError
from hornbeam.builders.leaf_wise import LeafWiseBuilder
from hornbeam.data.bin_codes import allocate_codes, encode_bins
from hornbeam.data.schema import Column
from hornbeam.engine.params import LEARNED, Algorithm
from hornbeam.learners.binning import compute_bin_edges

KINDS = ("event", "classes", "mean", "count")
ALL_ROWS_AND_COLUMNS = {"subsample": 1.0, "max_features": None}


def create_booster(kind, **settings):
    if kind in ("mean", "count"):
        return GradientBoostingRegressor(criterion="poisson" if kind == "count" else "squared_error", **settings)
    return GradientBoostingClassifier(**settings)


def iter_left_masks(column, residuals, hessians, ridge):
    """Yield each candidate's left side: a range with the missing values on either side, or a prefix of the levels."""
    if column.dtype.kind == "f":
        for value, takes_missing in itertools.product(np.unique(column[~np.isnan(column)]), (False, True)):
            yield (column <= value) | (np.isnan(column) & takes_missing)
        return
    levels = sorted(set(column), key=lambda v: residuals[column == v].sum() / (hessians[column == v].sum() + ridge))
    for count in range(1, len(levels)):
        yield np.isin(column, levels[:count])


def grow_naive_tree(X, residuals, hessians, leaf_count, min_leaf, ridge):
    """Return each row's Newton step, under best-first growth that searches every leaf again for every split."""

    def compute_purity(rows):
        return residuals[rows].sum() ** 2 / (hessians[rows].sum() + ridge)

    leaves, steps = [np.arange(len(X))], np.empty(len(X))
    while len(leaves) < leaf_count:
        splits = [
            (compute_purity(rows[left]) + compute_purity(rows[~left]) - compute_purity(rows), index, left)
            for index, rows in enumerate(leaves)
            for name in X
            for left in iter_left_masks(X[name].to_numpy()[rows], residuals[rows], hessians[rows], ridge)
            if min_leaf <= left.sum() <= len(rows) - min_leaf
        ]
        gain, index, left = max(splits, key=lambda split: split[0], default=(0, 0, 0))
        if gain <= 1e-9:
            break
        leaves[index : index + 1] = leaves[index][left], leaves[index][~left]
    for rows in leaves:
        steps[rows] = residuals[rows].sum() / (hessians[rows].sum() + ridge)
    return steps


def boost_naively(kind, X, y, weights, round_count, rate, **tree_settings):
    weights, unit = weights / weights.mean(), 1.0
    targets = y[:, None] * 1.0 if kind in ("mean", "count") else (y[:, None] == np.unique(y)) * 1.0
    targets = targets[:, 1:] if kind == "event" else targets
    mean = np.average(targets, axis=0, weights=weights)
    if kind == "count":
        unit = max(mean[0], np.average((y - mean) ** 2, weights=weights) / mean[0])
    start = {"mean": mean, "event": np.log(mean / np.abs(1 - mean))}.get(kind, np.log(mean / unit))
    link = {"mean": np.array, "count": np.exp, "event": expit, "classes": lambda s: softmax(s, axis=1)}[kind]
    scores, limit = np.tile(start, (len(y), 1)), np.inf if kind == "mean" else 4
    for _ in range(round_count):
        means = link(scores)
        variances = {"mean": means**0, "count": means}.get(
            kind, means * (1 - means) * (1.5 if kind == "classes" else 1)
        )
        for k in range(scores.shape[1]):
            residuals, hessians = weights * (targets[:, k] / unit - means[:, k]), weights * variances[:, k]
            scores[:, k] += rate * grow_naive_tree(X, residuals, hessians, **tree_settings).clip(-limit, limit)
    return unit * link(scores)


@pytest.mark.parametrize("seed", range(12))
def test_boosted_trees_equal_the_naive_twin(seed, monkeypatch):
    monkeypatch.setattr("hornbeam.learners.boosting.plan._ALGORITHM", Algorithm(missing=LEARNED))
    rng, kind = np.random.default_rng(seed), KINDS[seed % 4]
    X, y = make_sum_table(kind, 250, seed)
    X, weights = X.round(1), rng.uniform(0.2, 3, len(y))
    ridge, min_leaf = (0.0, 0.5, 5.0)[seed // 4], int(rng.integers(3, 15))
    settings = {"learning_rate": 0.5, "max_leaf_nodes": 6, "min_samples_leaf": min_leaf, "l2_regularization": ridge}
    model = create_booster(kind, n_estimators=2, **settings, **ALL_ROWS_AND_COLUMNS).fit(X, y, weights)
    expected = boost_naively(kind, X, y, weights, 2, 0.5, leaf_count=6, min_leaf=min_leaf, ridge=ridge)
    np.testing.assert_allclose(
        predict_outputs(model, X).reshape(len(y), -1)[:, -expected.shape[1] :], expected, rtol=1e-7
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_leaf_nodes", [32, 33])
def test_predictions_are_the_sums_of_the_trees(kind, max_leaf_nodes):
    X, y = make_sum_table(kind)
    model = create_booster(kind, n_estimators=5, max_leaf_nodes=max_leaf_nodes, min_samples_leaf=2).fit(X, y)
    ensemble, X = model.model_, make_edge_case_rows(model, X[:200])
    assert (ensemble._leaf_masks is None) == (max_leaf_nodes > 32)
    scores = np.tile(ensemble.base_scores, (len(X), 1))
    with pytest.warns(hornbeam.DataWarning):
        cells = ensemble.read(X)
    for member, tree in zip(ensemble.members, ensemble.member_models):
        scores[:, member.score_index] += tree.predict(cells)
    np.testing.assert_allclose(ensemble.compute_scores(cells), scores, rtol=1e-13)


@pytest.mark.parametrize("max_bins", [2, 7, 255, 1000])
def test_bins_equal_a_binary_search(max_bins):
    rng = np.random.default_rng(max_bins)
    values = np.append(rng.normal(size=5000) * (rng.random(5000) < 0.5), [np.nan, np.inf, -np.inf, -0.0, 1e308])
    edges = compute_bin_edges(values, Column("x"), None, max_bins)
    [codes] = allocate_codes([edges], len(values))
    encode_bins(values, Column("x"), edges, codes)
    assert 0.9 * max_bins <= len(edges) <= max_bins  # the zeros take only one bin
    np.testing.assert_array_equal(codes, edges.searchsorted(values))


@pytest.mark.parametrize("kind", KINDS)
def test_seed_alone_decides_the_model(kind):
    X, y = make_sum_table(kind, 30_000)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    one, two, five, reseeded = (
        predict_outputs(create_booster(kind, n_estimators=6, **settings).fit(X, y, weights), X)
        for settings in ({"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 5}, {"random_state": 1})
    )
    np.testing.assert_array_equal(one, two)
    np.testing.assert_array_equal(one, five)
    assert not np.array_equal(one, reseeded)


def test_leaves_hold_their_real_rows_and_weights():
    X, y = make_sum_table("event")
    weights = np.where(X["slope"] > 0, 3.0, 1.0)
    model = GradientBoostingClassifier(n_estimators=9, min_samples_leaf=40, class_weight="balanced").fit(X, y, weights)
    for tree, leaves in zip(model.estimators_, model.apply(X).T):
        nodes, is_leaf = tree.tree_.nodes, tree.tree_.is_leaf
        np.testing.assert_array_equal(nodes["count"] * is_leaf, np.bincount(leaves, minlength=len(nodes)))
        shares = np.bincount(leaves, weights, len(nodes)) / weights.sum()
        np.testing.assert_allclose(nodes["weight"] * is_leaf / nodes["weight"][0], shares)
        assert nodes["count"].min() >= 40


def test_defaults_suit_both_noise_and_a_strong_signal():
    (X, noise), (X_new, new_noise) = (make_sum_table("noise", 2000, seed) for seed in (0, 1))
    model = GradientBoostingClassifier().fit(X, noise)
    assert model.n_estimators_ < 20
    assert log_loss(new_noise, model.predict_proba(X_new)) < 1.005 * log_loss(new_noise, [noise.mean()] * 2000)
    y, y_new = (np.sin(3 * table["slope"]) + table["step"] for table in (X, X_new))
    X, X_new = X.drop(columns="level"), X_new.drop(columns="level")
    expected = HistGradientBoostingRegressor().fit(X, y).score(X_new, y_new)
    assert GradientBoostingRegressor().fit(X, y).score(X_new, y_new) > expected > 0.98


@pytest.mark.parametrize("plan", ["groups", "time", "copies"])
def test_early_stopping_obeys_the_validation_plan(plan):
    rng, units = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    X = rng.normal(size=(100, 5))[units] + (plan != "copies") * rng.normal(0, 0.01, (800, 5))
    y = rng.normal(size=100)[units]
    model = GradientBoostingRegressor(learning_rate=0.2, cv=2)
    assert model.fit(X, y, **{} if plan == "copies" else {plan: units}).n_estimators_ < 10
    assert model.fit(X + rng.normal(0, 0.01, X.shape), y).n_estimators_ > 30


def test_validation_set_stops_at_its_least_loss():
    (X, y), (X_val, y_val) = (make_sum_table("event", 800, seed) for seed in (0, 1))
    stopped = GradientBoostingClassifier(learning_rate=0.3).fit(X, y, X_val=X_val, y_val=y_val)
    fixed = (GradientBoostingClassifier(learning_rate=0.3, n_estimators=n).fit(X, y) for n in range(1, 31))
    losses = [log_loss(y_val, model.predict_proba(X_val)) for model in fixed]
    assert stopped.n_estimators_ == 1 + np.argmin(losses)
    assert log_loss(y_val, stopped.predict_proba(X_val)) == pytest.approx(min(losses))


@pytest.mark.parametrize("kind", ["event", "mean", "count"])
def test_monotonic_holds_for_every_row(kind):
    X, y = make_sum_table(kind)
    model = create_booster(
        kind, n_estimators=25, learning_rate=0.3, monotonic={"step": "increasing", "unrelated": "decreasing"}
    )
    model.fit(X, y)
    for name, sign in (("step", 1), ("unrelated", -1)):
        curves = [
            predict_outputs(model, X[:200].assign(**{name: v})).reshape(200, -1)[:, -1] for v in np.arange(-3, 3, 0.1)
        ]
        assert (sign * np.diff(curves, axis=0) >= -1e-12).all()
        assert np.ptp(curves, axis=0).max() > 0


def test_rates_are_per_unit_of_exposure():
    rng = np.random.default_rng(0)
    X, years = pd.DataFrame({"young": rng.integers(0, 2, 8000)}), rng.uniform(0.1, 4, 8000)
    claims = rng.poisson(years * np.where(X["young"], 0.3, 0.05))
    model = GradientBoostingRegressor().fit(X, claims, exposure=years)
    np.testing.assert_allclose(model.predict({"young": [0, 1]}), [0.05, 0.3], rtol=0.2)


def test_column_of_many_levels_needs_evidence():
    X, y = make_sum_table("event", 4000)
    X["postcode"] = np.random.default_rng(0).integers(0, 400, len(y)).astype(str)
    model = GradientBoostingClassifier(n_estimators=30, max_features=None).fit(X, y)
    assert model.feature_importances_[-1] < 0.1


def test_keyboard_interrupt_stops_every_thread(monkeypatch):
    X, y = make_sum_table("event", 30_000)
    original_grow, calls, thread_count = LeafWiseBuilder.grow, itertools.count(), _thread._count()

    def grow(*arguments):
        if next(calls) == 3:
            _thread.interrupt_main()
        return original_grow(*arguments)

    monkeypatch.setattr(LeafWiseBuilder, "grow", grow)
    with pytest.raises(KeyboardInterrupt):
        GradientBoostingClassifier(n_estimators=1000, n_jobs=2).fit(X, y)
    threading.Event().wait(0.2)
    assert (next(calls) <= 5, _thread._count() <= thread_count) == (True, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criterion": "absolute_error"}, "needs gradients"),
        ({"max_leaf_nodes": None}, "max_leaf_nodes or max_depth"),
        ({"max_bins": 5000}, "from 2 to 1,023"),
    ],
)
def test_unsupported_settings_are_refused_by_name(settings, message):
    with pytest.raises(ParameterError, match=message):
        GradientBoostingRegressor(**settings).fit(*make_sum_table("mean", 50))
