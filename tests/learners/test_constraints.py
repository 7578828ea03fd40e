"""Each constraint holds on random tables, and after every model transformation and export."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier
from support import INPUTS, ROOT, assert_same_tree, make_mixed_table, predict_outputs, run_rscript

import hornbeam
from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, edit, load, prune, refit, save
from hornbeam.model.conditions import iter_branches

seeds = st.integers(0, 10_000)
GRID = {"smooth": np.linspace(-3, 3, 41), "steps": np.arange(-1.0, 8), "size": ["S", "M", "L", "XL"]}


def make_non_monotonic_table(seed, n_classes, n_rows=400):
    """Return (X, y) on which an unconstrained tree is monotonic in no column."""
    X, signal = make_mixed_table(seed, n_rows, 0.08, 0)
    signal = signal + 3 * np.sin(3 * X["smooth"].fillna(0).to_numpy())
    return X, np.where(signal > np.median(signal), "bad", "good") if n_classes else signal - signal.min()


def assert_monotonic(predict, X, directions):
    for name, direction in directions.items():
        rows = X.loc[X.index.repeat(len(GRID[name]))].assign(**{name: np.tile(GRID[name], len(X))})
        steps = np.diff(predict(rows).reshape(len(X), -1), axis=1)
        assert (steps >= 0).all() if direction == "increasing" else (steps <= 0).all()


@settings(max_examples=60)
@given(
    seeds,
    st.sampled_from(
        [
            CARTClassifier(event="bad"),
            CARTClassifier(event="good", pruning=None, shrinkage=20, class_weight={"bad": 3}),
            CARTClassifier(event="bad", costs=[[0, 4], [1, 0]], pruning="reduced_error"),
            CARTClassifier(event="bad", pruning="pessimistic"),
            CARTRegressor(),
            CARTRegressor(pruning=None, missing="surrogate"),
            CARTRegressor(pruning=None, criterion="absolute_error"),
            CARTRegressor(criterion="poisson", shrinkage=5),
            CARTRegressor(pruning=None, max_leaf_nodes=9, search="lookahead"),
        ]
    ),
    st.dictionaries(st.sampled_from(list(GRID)), st.sampled_from(["increasing", "decreasing"]), min_size=1),
)
@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
def test_monotonicity_holds_after_load_prune_refit_and_edit(seed, model, directions):
    X, y = make_non_monotonic_table(seed, 2 * is_classifier(model))
    model.set_params(monotonic=directions).fit(X, y)
    save(model, "model.json")
    other_X, other_y = make_non_monotonic_table(seed + 1, 2 * is_classifier(model), 60)
    editor = edit(model, X, y).split(0, "flag = yes").grow(1).grow(2, depth=3)
    for changed in (model, load("model.json"), prune(model, leaves=5), refit(model, other_X, other_y), editor.model):
        column = list(model.classes_).index(model.event) if is_classifier(model) else ...
        assert_monotonic(lambda rows, m=changed, k=column: predict_outputs(m, rows)[:, k], X[:40], directions)


def test_monotonic_fit_is_the_unconstrained_fit_if_that_is_monotonic():
    table = pd.read_csv(INPUTS / "monotonic_blocks.csv")
    X, y = table.drop(columns="bad"), table["bad"]
    model, expected = CARTClassifier(monotonic={"income": "decreasing"}).fit(X, y), CARTClassifier().fit(X, y)
    assert model.tree_.feature[:3].tolist() == [0, 1, 1]
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=1e-14)


def test_only_leaves_that_a_row_can_move_between_are_pooled():
    X = pd.DataFrame({"debt": [0, 0, 1, 1], "home": ["owns", "rents"] * 2}).loc[[0, 1, 2, 3] * 5]
    model = CARTRegressor(monotonic={"debt": "increasing"}, first_splits=["debt", "home"], pruning=None)
    assert model.fit(X, [5, 30, 10, 50] * 5).predict(X[:4]).tolist() == [5, 30, 10, 50]
    assert model.fit(X, [12, 30, 10, 50] * 5).predict(X[:4]).tolist() == pytest.approx([11, 30, 11, 50])


@given(seeds)
def test_monotonic_predictions_keep_the_total(seed):
    X, y = make_non_monotonic_table(seed, 0)
    model = CARTRegressor(pruning=None, monotonic={"smooth": "increasing", "steps": "decreasing"}).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum())


def test_fit_names_the_constraint_that_leaves_one_leaf_and_gives_its_cost(run):
    out = " ".join(run("fit", INPUTS / "monotonic_reversed.csv", "--monotonic", "debt=decreasing").out.split())
    assert "no split that --monotonic debt=decreasing allows" in out
    assert re.search(r"held-out AUC would be 0\.[67]\d\d in place of 0\.500, so they cost 0\.[12]", out)


def test_monotonic_fit_recovers_monotonic_signal_and_exempts_missing_values():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    y = np.floor(4 * x) + rng.normal(size=3000) / 10
    x[:300], y[:300] = np.nan, -9
    model = CARTRegressor(monotonic={"x": "increasing"}).fit({"x": x}, y)
    assert model.predict({"x": [0.1, 0.4, 0.6, 0.9, None]}) == pytest.approx([0, 1, 2, 3, -9], abs=0.05)


@given(seeds, st.sampled_from(["cost_complexity", "pre", "reduced_error", None]), st.sampled_from([None, 6]))
def test_first_splits_are_applied_and_never_pruned(seed, pruning, max_leaves):
    X, y = make_mixed_table(seed, 300)
    noise = np.random.default_rng(seed).permutation(y)
    model = CARTClassifier(first_splits=["flag", "steps <= 2"], pruning=pruning, max_leaf_nodes=max_leaves).fit(
        X, noise
    )
    save(model, "model.json")
    for variant in (model, load("model.json"), prune(model, alpha=1e9), prune(model, leaves=4)):
        assert variant.tree_.feature[:3].tolist() == [3, 1, 1]
        assert variant.tree_.threshold[1:3].tolist() == [2, 2]
    assert model.get_n_leaves() <= (max_leaves or 300)
    assert "steps <= 2 [required]" in hornbeam.export_text(model)


def test_required_split_is_skipped_where_one_child_would_be_empty():
    x = np.arange(90.0)
    model = CARTRegressor(first_splits=["x <= 29", "x <= 59"]).fit({"x": x}, np.zeros(90))
    assert model.tree_.nodes["count"][model.tree_.is_leaf].tolist() == [30, 30, 30]


@pytest.mark.parametrize("learner", [ID3Classifier, C45Classifier, CARTClassifier])
def test_ordered_levels_split_by_their_order(learner):
    rng = np.random.default_rng(0)
    grade = rng.choice(list("ABCDE"), 500)
    model = learner(ordered={"grade": list("ECABDF")}).fit({"grade": grade}, np.isin(grade, ["B", "E"]))
    save(model, "model.json")
    for branch in list(iter_branches(load("model.json").model_))[1:]:
        levels = branch.merged[0].known_levels
        assert levels == list(range(levels[0], levels[-1] + 1))
    assert model.predict({"grade": list("ABCDEF")}).tolist() == [False, True, False, False, True, False]


@given(seeds, st.sampled_from([0.1, 0.25, 2]), st.sampled_from([C45Classifier(), CARTClassifier(missing="surrogate")]))
def test_rounded_thresholds_are_multiples_of_step_and_leaf_counts_match(seed, step, model):
    X, y = make_mixed_table(seed, 300, 0)
    tests = model.set_params(rounding={"smooth": step}).fit(X, y).tree_.tests
    thresholds = tests["threshold"][tests["feature"] == 0]
    assert thresholds.tolist() == [round(round(threshold / step) * step, 2) for threshold in thresholds]
    is_leaf = model.tree_.is_leaf
    assert (np.bincount(model.apply(X), minlength=len(is_leaf)) == model.tree_.nodes["count"])[is_leaf].all()


@given(seeds, st.sampled_from([0.02, 0.2]))
def test_min_weight_fraction_leaf_matches_sklearn(seed, fraction):
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(0, 999, (200, 3)), rng.normal(size=200), rng.lognormal(size=200)
    actual = CARTRegressor(textbook=True, pruning=None, min_weight_fraction_leaf=fraction).fit(X, y, weights)
    expected = DecisionTreeRegressor(min_weight_fraction_leaf=fraction).fit(X, y, weights)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"first_splits": ["steps <= 2"], "monotonic": {"steps": "decreasing"}}, "first_splits.*monotonic"),
        ({"first_splits": ["steps"], "monotonic": {"steps": "decreasing"}}, "first_splits.*monotonic"),
        ({"first_splits": ["smooth <= 0.3"], "rounding": {"smooth": 0.5}}, "rounding"),
        ({"first_splits": ["smooth <= -2"], "min_weight_fraction_leaf": 0.2}, "first_splits.*min_weight_fraction"),
        ({"first_splits": ["smooth <= -2"], "min_samples_leaf": 100}, "first_splits.*min_samples_leaf"),
        ({"first_splits": ["smooth <= 99"]}, "same way"),
        ({"first_splits": ["flag", "steps"], "max_depth": 1}, "first_splits.*max_depth"),
        ({"first_splits": ["flag", "steps"], "max_leaf_nodes": 3}, "first_splits.*max_leaf_nodes"),
        ({"first_splits": ["size in {S, L}"]}, "ordered"),
        ({"first_splits": ["height <= 2"]}, "The columns are"),
        ({"first_splits": "flag"}, "a list"),
        ({"monotonic": {"colour": "increasing"}}, "no order"),
        ({"monotonic": {"height": "increasing"}}, "monotonic names 'height'"),
        ({"monotonic": {"steps": 1}}, "'increasing' or 'decreasing'"),
        ({"rounding": {"colour": 1}}, "for numbers"),
        ({"ordered": {"flag": ["no"]}}, "lacks yes"),
        ({"search": "lookahead"}, "max_leaf_nodes"),
    ],
)
def test_unsatisfiable_constraints_are_named_in_error(constraints, message):
    with pytest.raises(ValueError, match=message):
        CARTRegressor(**constraints).fit(*make_mixed_table(0, 1000, 0, 0))


@pytest.mark.parametrize(
    ("labels", "event"),
    [([True] * 9 + [False], True), ([1] * 9 + [0], 1), (["Yes"] * 9 + ["No"], "Yes"), (["bad"] + ["good"] * 9, "bad")],
)
def test_default_event_is_inferred_from_labels(labels, event):
    assert CARTClassifier().fit(np.zeros((10, 1)), labels).event_ == event


@pytest.mark.parametrize("learner", [C45Classifier, CARTClassifier])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_decision_threshold_controls_predictions_and_is_mutable_after_load(learner, n_classes):
    X, y = make_mixed_table(0, 500, n_classes=n_classes)
    save(learner(event="k00").fit(X, y), "model.json")
    save(load("model.json").set_params(threshold=0.15), "model.json")
    model = load("model.json")
    is_event = model.predict(X) == "k00"
    np.testing.assert_array_equal(is_event, model.predict_proba(X)[:, 0] >= 0.15)
    np.testing.assert_array_equal(model.predict(X), learner(event="k00", threshold=0.15).fit(X, y).predict(X))
    assert is_event.sum() > (model.set_params(threshold=None).predict(X) == "k00").sum()


def make_claims_table(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "area": rng.choice(list("abcd"), n_rows)})
    exposure = rng.uniform(0.05, 1, n_rows)
    return X, rng.poisson(exposure * np.where(X["age"] <= 25, 0.6, 0.2) * np.where(X["area"] == "b", 2, 1)), exposure


def test_exposure_gives_rates_that_scale_with_its_unit():
    X, y, exposure = make_claims_table(0, 30_000)
    model = CARTRegressor().fit(X, y, exposure=exposure)
    rows = {"age": [20, 20, 50, 50], "area": list("abab")}
    assert model.predict(rows) == pytest.approx([0.6, 1.2, 0.2, 0.4], rel=0.12)
    assert CARTRegressor().fit(X, y, exposure=365 * exposure).predict(rows) * 365 == pytest.approx(model.predict(rows))
    unpruned = CARTRegressor(pruning=None, min_weight_fraction_leaf=0.1).fit(X, y, exposure=exposure)
    assert unpruned.predict(X) @ exposure == pytest.approx(y.sum())
    assert np.bincount(unpruned.apply(X), exposure)[unpruned.tree_.is_leaf].min() >= 0.1 * exposure.sum()


def test_poisson_deviance_matches_sklearn():
    from sklearn.metrics import mean_poisson_deviance

    X, y, exposure = make_claims_table(0, 3000)
    model = CARTRegressor().fit(X, y, exposure=exposure)
    expected = mean_poisson_deviance(y / exposure, model.predict(X), sample_weight=exposure)
    assert hornbeam.evaluate(model, X, y, exposure=exposure).to_dict()["deviance"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="exposure"):
        hornbeam.evaluate(model, X, y)


@pytest.mark.parametrize("seed", range(3))
def test_textbook_splits_with_exposure_match_rpart(seed):
    X, y, exposure = make_claims_table(seed, 400)
    X.assign(y=y, exposure=exposure).to_csv("claims.csv", index=False)
    script = """
        table <- read.csv("claims.csv", stringsAsFactors = TRUE)
        fit <- rpart::rpart(cbind(exposure, y) ~ age + area, table, method = "poisson", cp = -1, xval = 0, maxdepth = 4)
        cat(jsonlite::toJSON(unname(fit$where)))
    """
    expected = run_rscript("-e", script)
    model = CARTRegressor(textbook=True, pruning=None, max_depth=4, min_samples_split=20, min_samples_leaf=7)
    actual = model.fit(X, y, exposure=exposure).apply(X)
    assert (model.predict(X) == 0).any()
    assert len(set(zip(actual, expected))) == len(set(actual)) == len(set(expected)) > 8


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize("pruning", ["cost_complexity", "reduced_error"])
def test_intervals_reach_coverage_and_are_narrower_in_low_variance_leaves(pruning, coverage):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(24_000, 3))
    y = 5 * (X[:, 0] > 0.5) + X[:, 1] + np.where(X[:, 0] > 0.5, 2, 0.3) * rng.exponential(size=len(X))
    save(CARTRegressor(pruning=pruning).fit(X[:4000], y[:4000]), "model.json")
    lower, upper = load("model.json").predict_interval(X[4000:], coverage).T
    is_noisy, is_covered = X[4000:, 0] > 0.5, (lower <= y[4000:]) & (y[4000:] <= upper)
    assert is_covered.mean() == pytest.approx(coverage, abs=0.03)
    assert (upper - lower)[is_noisy].mean() > 3 * (upper - lower)[~is_noisy].mean()
    assert lower.min() >= 0


def test_predict_interval_requires_held_out_rows():
    with pytest.raises(ValueError, match="held out"):
        CARTRegressor(pruning=None).fit([[0], [1]], [0.0, 1.0]).predict_interval([[0]])


def test_cli_accepts_every_constraint(run):
    X, y, exposure = make_claims_table(0, 4000)
    X.assign(years=exposure, claims=y).to_csv("claims.csv", index=False)
    options = ["--monotonic", "age=decreasing", "--rounding", "age=5", "--ordered", "area=a,c,d,b"]
    output = run("fit", "claims.csv", "--exposure", "years", "--first-splits", "area", *options, "-o", "m.json").out
    assert "Poisson deviance" in output
    constraints = {"monotonic": {"age": "decreasing"}, "rounding": {"age": 5}, "ordered": {"area": list("acdb")}}
    assert_same_tree(load("m.json"), CARTRegressor(first_splits=["area"], **constraints).fit(X, y, exposure=exposure))
    assert "deviance" in json.loads(run("evaluate", "m.json", "claims.csv", "--json").out)
    assert run("predict", "m.json", "claims.csv", "--interval", 0.9).out.startswith("prediction,lower,upper\n")
    run("refit", "m.json", "claims.csv", "-o", "again.json")
    assert_same_tree(load("m.json"), load("again.json"))
    run("fit", ROOT / "examples" / "penguins.csv", "--target", "sex", "-o", "sex.json")
    run("prune", "sex.json", "--threshold", 0.01, "--event", "male", "-o", "sex.json")
    assert (load("sex.json").threshold, load("sex.json").event_) == (0.01, "male")


def test_poisson_intervals_reach_coverage_in_every_leaf():
    X, y, _ = make_claims_table(0, 60_000)
    model = CARTRegressor(criterion="poisson").fit(X[:30_000], y[:30_000])
    lower, upper = model.predict_interval(X[30_000:]).T
    is_covered = pd.Series((lower <= y[30_000:]) & (y[30_000:] <= upper))
    assert is_covered.groupby(model.apply(X[30_000:])).mean().min() > 0.75
    assert is_covered.mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("pruning", ["cost_complexity", "reduced_error", None])
def test_estimate_skips_first_split_that_only_a_fold_cannot_make(pruning):
    x = np.arange(200.0)
    X, y = {"x": x}, (x >= 100) + np.random.default_rng(0).normal(0, 0.1, 200)
    settings = {"first_splits": ["x <= 59"], "pruning": pruning, "max_depth": 2}
    # 60 rows are enough for a leaf, but a fold's share of them is not.
    min_rows = 40 if pruning == "reduced_error" else 55
    assert hornbeam.estimate(CARTRegressor(min_samples_leaf=min_rows, **settings), X, y).leaves >= 2
    with pytest.raises(ValueError, match=r"first_splits.*min_samples_leaf"):
        hornbeam.estimate(CARTRegressor(min_samples_leaf=61, **settings), X, y)
