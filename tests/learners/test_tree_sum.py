"""The tree sum's learner: its search and its values against slow twins, its size, and its constraints."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from support import make_sum_table

import hornbeam
from hornbeam import CARTClassifier, TreeSumClassifier, TreeSumRegressor
from hornbeam.data.schema import Column
from hornbeam.learners.binning import compute_thresholds
from hornbeam.learners.tree_sum.fit import count_significant_splits
from hornbeam.learners.tree_sum.growth import RIDGE


def list_split_columns(model, X):
    """Return each split's score index, and the indicator of its second side, centred over the rows of its node."""
    for member, tree in zip(model.model_.members, model.estimators_):
        reaches = tree.decision_path(X).toarray().T > 0
        for node in np.flatnonzero(~tree.tree_.is_leaf):
            is_high = reaches[tree.tree_.children(node)[1]]
            yield member.score_index, reaches[node] * (is_high - is_high[reaches[node]].mean())


@pytest.mark.parametrize("kind", ["event", "classes"])
def test_values_minimize_the_penalized_log_loss(kind):
    X, y = make_sum_table(kind, 600)
    model = TreeSumClassifier().fit(X, y)
    labels, class_count = np.searchsorted(model.classes_, y), len(model.classes_)
    indices, columns = map(np.array, zip(*list_split_columns(model, X)))
    by_class = np.eye(class_count)[indices + (kind == "event")]

    def compute_log_probabilities(point):
        return scipy.special.log_softmax(point[:class_count] + (columns.T * point[class_count:]) @ by_class, axis=1)

    def compute_objective(point):
        penalty = RIDGE * (point[class_count:] ** 2).sum() / 2
        return penalty - compute_log_probabilities(point)[np.arange(len(y)), labels].sum()

    best = scipy.optimize.minimize(compute_objective, np.zeros(class_count + len(indices))).x
    np.testing.assert_allclose(model.predict_proba(X), np.exp(compute_log_probabilities(best)), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_first_split_is_the_best_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (500, 3)).astype(float)
    y = X @ rng.normal(size=3) + rng.normal(size=500)

    def compute_squared_error(cut):
        is_low = X[:, cut[0]] <= cut[1]
        return sum(((part - part.mean()) ** 2).sum() for part in (y[is_low], y[~is_low]))

    feature, value = min(((f, v) for f in range(3) for v in range(11)), key=compute_squared_error)
    [tree] = TreeSumRegressor(max_splits=1).fit(X, y).estimators_
    assert (tree.tree_.feature[0], int(tree.tree_.tests[0].threshold)) == (feature, value)


def test_sum_finds_the_true_columns_and_beats_one_tree():
    (X, y), (X_new, y_new) = make_sum_table("event", 3000), make_sum_table("event", 5000, seed=1)
    model = TreeSumClassifier().fit(X, y)
    assert [column.name for column in model.model_.used_columns] == ["slope", "step", "level", "gappy"]
    assert max(tree.get_depth() for tree in model.estimators_) > 1
    losses = [hornbeam.evaluate(m, X_new, y_new).to_dict()["log_loss"] for m in (model, CARTClassifier().fit(X, y))]
    assert losses[0] < losses[1]


def test_noise_gives_no_split_nine_times_in_ten():
    sizes = [TreeSumClassifier().fit(*make_sum_table("noise", 400, seed)).n_splits_ for seed in range(40)]
    assert sizes.count(0) >= 36


def test_groups_raise_the_standard_of_evidence():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 50)
    X, y = rng.normal(size=(20, 4))[groups], rng.normal(size=20)[groups] + rng.normal(size=1000)
    assert TreeSumRegressor().fit(X, y).n_splits_ > 3
    assert TreeSumRegressor().fit(X, y, groups=groups).n_splits_ == 0


def test_weak_split_is_kept_only_if_later_ones_make_up_for_it():
    weak, strong = np.log(0.2), np.log(1e-9)
    assert [count_significant_splits(p) for p in ([weak], [strong, weak], [weak, strong, weak])] == [0, 1, 2]


@pytest.mark.parametrize("event", ["yes", "no"])
@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
def test_monotonic_holds_for_every_row(event, direction):
    X, y = make_sum_table("event")
    model = TreeSumClassifier(event=event, monotonic={"slope": direction, "gappy": direction}).fit(X, y)
    for fitted in (model, hornbeam.refit(model, X.assign(slope=-X["slope"]), y)):
        for name, grid in (("slope", np.linspace(-3, 3, 40)), ("gappy", range(5))):
            curves = [fitted.predict_proba(X[:100].assign(**{name: value}))[:, int(event == "yes")] for value in grid]
            assert (np.diff(curves, axis=0) * (1 if direction == "increasing" else -1) >= 0).all()


def test_settings_limit_the_splits():
    X, y = make_sum_table("mean")
    model = TreeSumRegressor(
        max_splits=6, max_depth=1, min_samples_leaf=150, rounding={"slope": 0.5}, ordered={"level": list("pqrst")}
    ).fit(X, y)
    assert model.n_splits_ == len(model.estimators_) == 6
    for tree in (estimator.tree_ for estimator in model.estimators_):
        assert tree.nodes["count"].min() >= 150
        assert tree.feature[0] != 0 or tree.tests[0].threshold % 0.5 == 0
    assert "<= q" in hornbeam.export_text(model)


@pytest.mark.parametrize("kind", ["event", "mean"])
def test_counts_equal_repeated_rows(kind):
    X, y = make_sum_table(kind, 400)
    counts, learner = np.arange(400) % 3, TreeSumClassifier if kind == "event" else TreeSumRegressor
    weighted = learner(weights="counts", max_splits=4).fit(X, y, counts)
    repeated = learner(max_splits=4).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert hornbeam.export_text(weighted) == hornbeam.export_text(repeated)


def test_results_do_not_depend_on_units_threads_or_sparsity():
    X, y = make_sum_table("mean")
    X = X[["slope", "step"]].clip(lower=0).to_numpy()
    expected = TreeSumRegressor(n_jobs=1).fit(X, y).predict(X)
    np.testing.assert_array_equal(TreeSumRegressor(n_jobs=2).fit(X, y).predict(X), expected)
    np.testing.assert_allclose(TreeSumRegressor().fit(X, y * 1e-9 + 5).predict(X), expected * 1e-9 + 5, atol=1e-12)
    sparse = scipy.sparse.csr_array(X)
    np.testing.assert_allclose(TreeSumRegressor().fit(sparse, y).predict(sparse), expected)


def test_rates_keep_the_total_in_any_unit_of_exposure():
    X, counts = make_sum_table("count")
    exposure = np.random.default_rng(0).uniform(0.5, 2, len(X))
    y = np.random.default_rng(1).poisson((counts + 0.5) * exposure)
    rates = TreeSumRegressor().fit(X, y, exposure=exposure).predict(X)
    assert rates @ exposure == pytest.approx(y.sum())
    np.testing.assert_allclose(TreeSumRegressor().fit(X, y, exposure=365 * exposure).predict(X), rates / 365)


def test_thresholds_are_few_and_round():
    values = np.random.default_rng(0).lognormal(10, 1, 50_000)
    thresholds = compute_thresholds(values, None, Column("x"), None)
    assert 30 <= len(thresholds) <= 37
    assert (thresholds % 100 == 0).all()


@pytest.mark.parametrize("y", [[1.0] * 6, [0.0, 1.0] * 3, ["a"] * 6, ["a", "b", "c"] * 2])
def test_tiny_or_constant_tables_give_no_split(y):
    X = pd.DataFrame({"empty": [np.nan] * 6, "x": range(6)})
    model = (TreeSumClassifier if isinstance(y[0], str) else TreeSumRegressor)().fit(X, y)
    assert model.n_splits_ == 0
    assert model.predict(X)[0] == (y[0] if isinstance(y[0], str) else pytest.approx(np.mean(y)))
    assert "each part" not in hornbeam.export_text(model)


@pytest.mark.parametrize(
    "call",
    [
        hornbeam.rules,
        lambda _: (
            TreeSumRegressor(max_splits=1).fit(*make_sum_table("mean")).predict_interval(make_sum_table("mean")[0])
        ),
        hornbeam.export_graphviz,
        hornbeam.plot_pruning,
        lambda model: hornbeam.prune(model, leaves=2),
        lambda model: hornbeam.edit(model, *make_sum_table("event")),
        lambda model: hornbeam.split_table(model, *make_sum_table("event")),
    ],
)
def test_features_of_single_trees_refuse_a_sum_by_name(call):
    with pytest.raises(ValueError, match="tree sum"):
        call(TreeSumClassifier(max_splits=2).fit(*make_sum_table("event")))


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
def test_refit_keeps_the_splits_and_scores_a_new_level_as_before():
    (X, y), (X_new, y_new) = make_sum_table("event"), make_sum_table("event", seed=1)
    X_new.loc[:99, "level"] = "new"
    model = TreeSumClassifier().fit(X, y)
    hornbeam.save(hornbeam.refit(model, X_new, y_new), "refitted.json")
    refitted = hornbeam.load("refitted.json")
    np.testing.assert_array_equal(refitted.apply(X_new), model.apply(X_new))
    assert refitted.predict_proba(X_new)[:, 1].mean() == pytest.approx((y_new == "yes").mean())
