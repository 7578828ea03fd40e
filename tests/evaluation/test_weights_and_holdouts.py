"""Sample weights, exposure, groups and times have the same effect in every view and command."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from support import INPUTS, ROOT

import hornbeam
from hornbeam import CARTClassifier, CARTRegressor, ParameterError
from hornbeam.draw.page_data import serialize_tree


def read_loans():
    table = pd.read_csv(ROOT / "examples" / "loans.csv")
    return table[["late_payments", "debt_ratio", "age", "grade"]], table["defaulted"]


def make_policies(seed, row_count, rate=3.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((row_count, 2)), columns=["a", "b"])
    years = np.exp(rng.uniform(np.log(0.05), np.log(20), row_count))
    return X, rng.poisson(rate * (1 + 2 * (X["a"] > 0.5) + (X["b"] > 0.7)) * years), years


def test_sample_weights_decide_rates_lifts_order_and_colors(run):
    data = INPUTS / "sampling_weights.csv"
    run("fit", data, "--weight", "weight", "-o", "model.json")
    first, second = json.loads(run("show", "model.json", "--data", data, "--json").out)
    assert "branch" in first["rule"]
    assert (first["training_rate"], first["training_lift"]) == pytest.approx((0.2, 4.47), abs=0.005)
    assert second["training_rate"] == pytest.approx(0.032, abs=0.0005)
    assert [rule["rate"] for rule in (first, second)] == pytest.approx(
        [first["training_rate"], second["training_rate"]]
    )
    nodes = serialize_tree(hornbeam.load("model.json").model_)["nodes"]
    assert (nodes[first["leaf"]]["outcome"], nodes[first["leaf"]]["colour"]) == ("20.0%", "#b3202c")
    run("report", "model.json", data, "-o", "report.html", "--no-challenger")
    assert "40.0%" not in re.sub("<svg.*?</svg>", "", Path("report.html").read_text().partition('part-3">\n')[0])


def test_class_weights_change_no_observed_figure():
    X, y = read_loans()
    settings = {"first_splits": ["late_payments <= 1"], "max_depth": 1}
    plain, steered = (hornbeam.rules(CARTClassifier(**settings, class_weight=w).fit(X, y)) for w in (None, "balanced"))
    for name in ("support", "training_rate", "training_lift", "cumulative_rows", "cumulative_events", "weight"):
        assert steered.to_dict()[name] == pytest.approx(plain.to_dict()[name])


def test_weighted_standard_errors_agree_with_the_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.08
    X = (rng.normal(size=len(y)) + 1.5 * y)[:, None]
    weights = np.where(y, 1.0, rng.lognormal(4, 1.5, len(y)))  # the events were sampled far more often
    figures = hornbeam.estimate(
        CARTClassifier(max_depth=3, class_weight="balanced", pruning=None), X, y, weights
    ).to_dict()
    scores = CARTClassifier(max_depth=3, pruning=None).fit(X, y, weights).predict_proba(X)[:, 1]
    draws = (rng.integers(len(y), size=len(y)) for _ in range(100))
    expected = np.std([metrics.roc_auc_score(y[i], scores[i], sample_weight=weights[i]) for i in draws])
    assert expected / 1.5 < figures["auc_standard_error"] < 1.5 * expected


def test_rows_of_zero_weight_are_counted_in_a_note(run):
    Path("t.csv").write_text("x,w,y\n" + "1,0,a\n1,1,a\n2,1,b\n" * 7)
    assert "Left out 7 rows of weight 0." in run("fit", "t.csv", "--weight", "w").err


@pytest.mark.parametrize(
    ("name", "options"),
    [("drift_counts.csv", ["--weight", "n", "--weights", "counts"]), ("sampling_weights.csv", ["--weight", "weight"])],
)
def test_the_training_table_has_no_drift(run, name, options):
    run("fit", INPUTS / name, *options, "-o", "model.json")
    result = json.loads(run("drift", "model.json", INPUTS / name, "--json").out)
    assert result["psi"] == 0
    assert len(result["leaves"]) > 1


def test_a_search_over_rates_is_the_same_in_any_unit_of_exposure():
    X, claims, years = make_policies(0, 1500)
    search = GridSearchCV(CARTRegressor(pruning=None), {"max_depth": [1, 2, 8]}, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        by_unit = [search.fit(X, claims, exposure=years * unit).cv_results_["mean_test_score"] for unit in (1, 365)]
    np.testing.assert_allclose(*by_unit)
    assert search.best_params_ == {"max_depth": 2}
    model, days = search.best_estimator_, years * 365
    expected = metrics.d2_tweedie_score(claims / days, model.predict(X), sample_weight=days, power=1)
    assert model.score(X, claims, exposure=days) == pytest.approx(expected)
    with pytest.raises(ParameterError, match="exposure must be given"):
        model.score(X, claims)


def test_the_report_remembers_the_groups(run):
    options = "--group", "customer", "--max-depth", 12, "--pruning", "none"
    run("fit", INPUTS / "panel.csv", *options, "-o", "model.json")
    notes = run("report", "model.json", INPUTS / "panel.csv", "-o", "report.html", "--no-challenger").err
    assert "Held rows out by customer, as in training." in notes
    assert float(re.search(r"The AUC is (\d\.\d\d)", Path("report.html").read_text())[1]) < 0.65
    table = pd.read_csv(INPUTS / "panel.csv")
    with pytest.raises(ParameterError, match="groups must be given"):
        hornbeam.report(hornbeam.load("model.json"), table[["a", "b", "c"]], table["left"], "report.html")


def test_estimates_and_reports_follow_a_splitter_and_a_time(run):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"day": np.arange(600.0), "noise": rng.random(600)}), rng.normal(size=600).cumsum()
    assert hornbeam.estimate(CARTRegressor(), X, y).to_dict()["r2"] > 0.8
    model = CARTRegressor(cv=TimeSeriesSplit()).fit(X, y)
    hornbeam.save(model, "model.json")
    for each in (model, hornbeam.load("model.json")):
        assert hornbeam.estimate(each, X, y).to_dict()["r2"] < 0.1
    X.assign(y=y).to_csv("walk.csv", index=False)
    run("fit", "walk.csv", "--time", "day", "--use", "day", "-o", "model.json")
    run("report", "model.json", "walk.csv", "-o", "report.html", "--no-challenger")
    assert int(re.search(r"explains (-?\d+)%", Path("report.html").read_text())[1]) < 10


@pytest.mark.parametrize("splitter", [KFold(2), GroupKFold(3)])
def test_an_estimate_takes_its_folds_from_any_splitter(splitter):
    X, y = read_loans()
    groups = np.arange(len(y)) % 9 if isinstance(splitter, GroupKFold) else None
    figures = hornbeam.estimate(CARTClassifier(cv=splitter), X, y, groups=groups).to_dict()
    assert f"{splitter.n_splits} splits" in figures["method"]
    assert figures["log_loss"] < figures["baseline_log_loss"]


@pytest.mark.parametrize(("rate", "max_coverage"), [(0.1, 1.0), (30.0, 0.95)])
def test_rate_intervals_hold_at_every_exposure(rate, max_coverage):
    X, claims, years = make_policies(1, 8000, rate)
    hornbeam.save(CARTRegressor().fit(X, claims, exposure=years), "model.json")
    X, claims, years = make_policies(2, 20_000, rate)
    lower, upper = hornbeam.load("model.json").predict_interval(X, exposure=years).T
    is_covered = pd.Series((lower <= claims / years) & (claims / years <= upper))
    assert is_covered.groupby(pd.qcut(years, 5), observed=True).mean().between(0.87, max_coverage).all()


def test_the_command_gives_intervals_by_the_remembered_exposure(run):
    X, claims, years = make_policies(1, 2000, 30.0)
    X.assign(years=years, claims=claims).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--exposure", "years", "-o", "model.json", "--no-estimate")
    run("predict", "model.json", "t.csv", "--interval", 0.9, "-o", "out.csv")
    expected = hornbeam.load("model.json").predict_interval(X, exposure=years)
    np.testing.assert_allclose(pd.read_csv("out.csv")[["lower", "upper"]], expected)


@pytest.mark.parametrize("costs", [[[0, 1], [15, 0]], [[0, 1, 1], [15, 0, 15], [3, 3, 0]]])
def test_minimum_leaf_weight_ignores_the_costs(costs):
    X, y = read_loans()
    y = y.where((len(costs) == 2) | (y == "yes") | (X["age"] < 50), "z")
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = CARTClassifier(costs=costs, min_weight_fraction_leaf=0.05, pruning=None).fit(X, y, weights)
    shares = pd.Series(weights).groupby(model.apply(X)).sum() / weights.sum()
    assert 0.05 <= shares.min() < 0.055


@pytest.mark.parametrize("pruning", ["cost_complexity", "reduced_error", "pre"])
def test_a_required_split_is_never_dropped(pruning):
    with pytest.raises(ParameterError, match=r"first_splits has .* min_samples_leaf"):
        CARTClassifier(first_splits=["late_payments <= 3"], min_samples_leaf=100, pruning=pruning).fit(*read_loans())


def test_monotonic_needs_an_event_where_the_classes_are_close():
    X = np.random.default_rng(0).normal(size=(400, 1))
    model, y = CARTClassifier(monotonic={0: "increasing"}), np.where(X[:, 0] > 0, "bad", "good")
    with pytest.raises(ParameterError, match="event must be given with monotonic"):
        model.fit(X, y)
    assert model.fit(X, np.where(X[:, 0] > 1, "bad", "good")).event_ == "bad"
    assert cross_val_score(model.set_params(event="bad"), X, y).min() > 0.95


@pytest.mark.filterwarnings("ignore:in row")
@pytest.mark.parametrize("route", ["fit", "refit", "edit"])
def test_capped_outliers_count_in_full_in_the_means(route):
    table = pd.read_csv(INPUTS / "costs_with_large_claims.csv")
    X, y = table[["x"]], table["cost"]
    model = {
        "fit": lambda: CARTRegressor().fit(X, y),
        "refit": lambda: hornbeam.refit(CARTRegressor().fit(X, y.clip(0, 100)), X, y),
        "edit": lambda: hornbeam.edit(CARTRegressor(), X, y).split(0, "x").grow(1, depth=1).model,
    }[route]()
    root = model.tree_.nodes[0]
    assert (model.predict(X).mean(), root.value, root.spread) == pytest.approx((y.mean(), y.mean(), y.std(ddof=0)))
    assert hornbeam.evaluate(model, X, y).to_dict()["baseline_rmse"] == pytest.approx(y.std(ddof=0))


def test_compare_takes_an_exposure(run):
    X, claims, years = make_policies(0, 1000)
    X.assign(years=years, claims=claims).to_csv("t.csv", index=False)
    rows = json.loads(run("compare", "t.csv", "--exposure", "years", "--cv", 3, "--challenger", "--json").out)
    assert [row["algorithm"] for row in rows] == ["CART", "Tree sum", "forest", "boosting", "overall rate"]
    assert rows[0]["score"] == pytest.approx(hornbeam.compare(X, claims, cv=3, exposure=years).entries[0].score)
    assert min(row["score"] for row in rows[:-1]) > 0.5 > abs(rows[-1]["score"])


@pytest.mark.parametrize("unit", [1, 3e16])
def test_no_leaf_has_a_rate_of_zero_in_any_unit_of_exposure(unit):
    X, claims, years = make_policies(0, 1500)
    model = CARTRegressor(pruning=None).fit(X[:1200], claims[:1200], exposure=years[:1200] * unit)
    assert model.get_n_leaves() > 200
    assert model.tree_.nodes["value"].min() > 0
