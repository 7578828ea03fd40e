"""A tree sum's text, scorecard, report, model file and commands."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, make_edge_case_rows, make_sum_table

import hornbeam
from hornbeam import CARTClassifier, ParameterError, TreeSumClassifier, TreeSumRegressor, build_scorecard
from hornbeam.model.ensemble_file import read_ensemble, serialize_ensemble

LOANS = ROOT / "examples" / "loans.csv"
pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")


def test_trees_on_one_column_are_merged_into_a_table_of_ranges():
    X = pd.DataFrame({"dose": [1.0, 2.0, 3.0] * 100})
    model = TreeSumRegressor(max_depth=1).fit(X, X["dose"].map({1: 0.0, 2: 30.0, 3: 90.0}))
    assert len(model.estimators_) == 2
    assert [line.split() for line in hornbeam.export_text(model).splitlines()[2:]] == [
        ["dose", "adds", "rows"],
        ["<=", "1", "-40.0", "100"],
        ["1", "<", "dose", "<=", "2", "-10.0", "100"],
        [">", "2", "+50.0", "100"],
    ]


@pytest.mark.parametrize("event", ["yes", "no"])
@pytest.mark.parametrize("scaling", [(600, 50, 20), (0, 1, 2)])
def test_points_give_the_models_odds_within_the_stated_error(event, scaling):
    X, y = make_sum_table("event")
    model = TreeSumClassifier(max_depth=1, event=event).fit(X, y)
    scorecard, rows = build_scorecard(model, *scaling), make_edge_case_rows(model, X)
    base_points, base_odds, doubling = scaling
    probabilities = model.predict_proba(rows)[:, int(event == "yes")]
    exact_points = base_points + doubling * np.log2((1 - probabilities) / probabilities / base_odds)
    points = scorecard.compute_points(rows)
    assert 0 < np.abs(points - exact_points).max() <= scorecard.max_rounding_error + 1e-9
    assert set(points) <= set(scorecard.total_range)
    np.testing.assert_allclose(scorecard.compute_probability(exact_points), probabilities)
    for _, entries in scorecard.characteristics:
        assert (sum(entry.condition.compute_mask(model.model_.read(rows)) for entry in entries) == 1).all()
        assert sum(entry.rows for entry in entries) == len(X)


@pytest.mark.parametrize(
    ("model", "kind", "arguments", "expected"),
    [
        (CARTClassifier(), "event", {}, "needs a tree sum of two classes"),
        (TreeSumClassifier(max_depth=1), "classes", {}, "needs a tree sum of two classes"),
        (TreeSumClassifier(), "event", {}, "needs an additive model"),
        (TreeSumClassifier(max_depth=1), "event", {"base_odds": 0}, "base_odds must be a positive number"),
    ],
)
def test_scorecard_refuses_what_it_cannot_show(model, kind, arguments, expected):
    with pytest.raises(ParameterError, match=expected):
        build_scorecard(model.fit(*make_sum_table(kind)), **arguments)


def test_report_says_when_a_sum_clearly_beats_the_tree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    for score, is_expected in ((X.sum(axis=1), True), (4 * (X[:, 0] > 0) - 2, False)):
        y = score + rng.logistic(size=1500) > 0
        hornbeam.report(CARTClassifier().fit(X, y), X, y, "report.html")
        assert ("A tree sum would clearly beat this tree" in Path("report.html").read_text("utf-8")) == is_expected


@pytest.mark.parametrize("kind", ["event", "classes", "mean", "noise"])
def test_report_on_a_sum_has_every_section(kind):
    X, y = make_sum_table(kind, 400)
    model = (TreeSumRegressor if kind == "mean" else TreeSumClassifier)().fit(X, y)
    hornbeam.report(model, X, y, "report.html")
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("The sum and its score bands", "a single tree", "for this tree sum"))
    assert ("The sum has no splits" in page) == (kind == "noise")


@pytest.mark.parametrize(
    ("key", "value"),
    [("link", "log"), ("base_scores", [0, 0]), ("value_counts", []), ("band_class", 2), ("members", [{}])],
)
def test_damaged_ensemble_is_refused_whatever_its_checksum(key, value):
    model = TreeSumClassifier(max_depth=1).fit(*make_sum_table("event")).model_
    document = json.loads(json.dumps(serialize_ensemble(model)))
    shared = {name: getattr(model, name) for name in ("schema", "target", "algorithm", "settings")}
    assert read_ensemble(document, (), shared).split_count == model.split_count
    with pytest.raises(ValueError, match=key):
        read_ensemble(document | {key: value}, (), shared)


def test_commands_take_a_sum(run):
    run("fit", LOANS, "--target", "defaulted", "--algorithm", "tree-sum", "--max-depth", 1, "--output", "sum.json")
    run("predict", "sum.json", LOANS, "--proba", "--output", "scores.csv")
    model, table = hornbeam.load("sum.json"), hornbeam.read_table(LOANS)
    np.testing.assert_allclose(pd.read_csv("scores.csv")["proba_yes"], model.predict_proba(table)[:, 1], atol=1e-6)
    assert json.loads(run("show", "sum.json", "--json").out)["splits"] == model.n_splits_
    assert run("show", "sum.json", "--scorecard", "--base-points", 700).out.strip() == repr(build_scorecard(model, 700))
    assert run("export", "sum.json", "--to", "sql", "--scorecard").out == hornbeam.export_sql(build_scorecard(model))
    assert re.search(r"AUC +0\.7", run("evaluate", "sum.json", LOANS).out)
    assert "score bands" in run("drift", "sum.json", LOANS).out
    run("refit", "sum.json", LOANS, "--output", "refitted.json")
    np.testing.assert_allclose(hornbeam.load("refitted.json").predict_proba(table), model.predict_proba(table))
    assert "needs a single tree" in run("show", "sum.json", "--rules", status=1).err


@pytest.mark.parametrize(("value", "expected"), [(0.000123, "y = 0.000123"), (2e90, "y = 2e+90")])
def test_base_of_a_sum_is_legible_at_any_scale(value, expected):
    assert hornbeam.export_text(TreeSumRegressor().fit([[0], [1]], [value, value])) == expected
