"""Report statistics against scikit-learn, SciPy and closed-form values, and the HTML and Excel outputs."""

import html
import json
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from scipy import sparse, stats
from sklearn import metrics
from sklearn.inspection import permutation_importance
from support import ROOT, make_mixed_table, make_special_character_table, require_program

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    ID3Classifier,
    compare,
    drift,
    edit,
    report,
    rules,
    save,
)
from hornbeam.evaluation.importance import compute_permutation_importances
from hornbeam.evaluation.stability import compute_split_stability
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import read_dataset
from hornbeam.model.cutoffs import count_cutoffs
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.objectives import curves
from hornbeam.objectives.scores import Ranking
from hornbeam.utils.threads import SINGLE_THREAD_POOL

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")


@given(st.integers(0, 999), st.booleans())
def test_curves_match_scikit_learn(seed, is_weighted):
    rng = np.random.default_rng(seed)
    scores = rng.integers(1, 9, 300) / 10
    y, weights = rng.random(300) < scores, rng.uniform(0.2, 3, 300) if is_weighted else np.ones(300)
    ranking = Ranking.from_rows(scores, y, weights, weights**2)
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(
        y, scores, sample_weight=weights, drop_intermediate=False
    )
    points = curves.compute_threshold_curve(ranking)
    np.testing.assert_allclose([points.others, points.events], [false_positive_rates, true_positive_rates], atol=1e-12)
    counts = count_cutoffs(ranking, [0.3], "")
    index = counts.cutoffs.searchsorted(0.3)
    events, others = (sums[-1] - sums[index] for sums in (counts.events, counts.others))
    assert events / (events + others) == pytest.approx(metrics.precision_score(y, scores >= 0.3, sample_weight=weights))
    assert (events + others) / weights.sum() == pytest.approx(np.average(scores >= 0.3, weights=weights))
    _, predicted, observed = curves.compute_calibration_curve(ranking)
    expected = [np.average(y[scores == score], weights=weights[scores == score]) for score in np.unique(scores)]
    np.testing.assert_allclose([predicted, observed], [np.unique(scores), expected])


def test_gains_curve_interpolates_tied_scores():
    ranking = Ranking.from_rows(np.array([0.1, 0.6] * 2), np.arange(4) < 2, np.array([8.0, 12, 72, 8]), np.ones(4))
    assert curves.compute_gains(ranking, np.array([0.1, 0.2, 0.6])) == pytest.approx([0.3, 0.6, 0.8])


def test_confidence_intervals_match_scipy_and_are_non_negative():
    X = [[0]] * 40 + [[1]] * 10
    y = np.array([0] * 40 + [0, 1] * 5)
    actual = rules(CARTClassifier(pruning=None).fit(X, y), X, y)
    for rule, (k, n) in zip(actual, [(5, 10), (0, 40)]):
        assert rule.segment[2:4] == pytest.approx(tuple(stats.binomtest(k, n).proportion_ci(method="wilson")), abs=1e-6)
    counts, years = np.array([1] + [0] * 39 + [1] * 10), np.full(50, 2.0)
    lowest_rate_segment = rules(CARTRegressor(pruning=None).fit(X, counts, exposure=years), X, counts, exposure=years)[
        1
    ].segment
    assert lowest_rate_segment[1:4] == pytest.approx(
        [1 / 80, stats.chi2.ppf(0.025, 2) / 160, stats.chi2.ppf(0.975, 4) / 160]
    )
    mean_segment = rules(CARTRegressor(pruning=None).fit(X, counts), X, counts)[-1].segment
    assert (mean_segment.low, mean_segment.high) == (
        0,
        pytest.approx(stats.ttest_1samp(counts[:40], 0).confidence_interval().high),
    )


def test_weighted_intervals_use_the_effective_number_of_rows():
    X, y, weights = [[0]] * 60, [1, 0, 0] * 20, [2, 1, 1] * 20
    segment = rules(CARTClassifier().fit(X, y), X, y, sample_weight=weights)[0].segment
    n = 80**2 / 120
    assert segment[:3] == pytest.approx([60, 0.5, 0.5 - 1.959964 / 2 / np.sqrt(n + 1.959964**2)])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_permutation_importance_matches_scikit_learn(is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y, weights = 2 * X[:, 0] + X[:, 1], np.where(X[:, 1] > 1, 9.0, 1.0) if is_weighted else None
    model = CARTRegressor(max_depth=5).fit(X, y)
    expected = permutation_importance(
        model, X, y, scoring="neg_mean_squared_error", sample_weight=weights, random_state=0
    )
    actual = compute_permutation_importances([(model.model_, read_labeled_rows(model.model_, X, y, weights))])
    assert actual * np.average((y - y.mean()) ** 2, weights=weights) == pytest.approx(
        expected.importances_mean, rel=0.05
    )


def test_stability_is_full_for_dominant_split_and_half_for_tied_splits():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    mirrored = np.vstack([X, X[:, ::-1]])

    def compute_root_stability(X, y):
        model = CARTRegressor(max_depth=1).fit(X, y)
        return compute_split_stability(
            model.model_.tree,
            Grower(read_dataset(model, X, y, None, SINGLE_THREAD_POOL), model, None, SINGLE_THREAD_POOL),
            SINGLE_THREAD_POOL,
        )[0]

    dominant = compute_root_stability(X, (X[:, 0] > 0.3) + rng.normal(size=2000) / 2)
    assert (dominant.share, dominant.rival) == (1, None)
    assert 0.28 < dominant.low < dominant.high < 0.32
    assert 0.3 < compute_root_stability(mirrored, (mirrored > 0.5).sum(axis=1)).share < 0.7


def test_drift_matches_closed_form_in_library_and_cli(run):
    model = CARTRegressor(pruning=None).fit({"kind": ["a"] * 80 + ["b"] * 20}, [0] * 80 + [1] * 20)
    new_rows = pd.DataFrame({"kind": ["a"] * 35 + ["c"] * 5 + [None] * 10 + ["b"] * 50, "id": range(100)})
    actual = drift(model, new_rows).to_dict()
    assert actual["psi"] == pytest.approx(stats.entropy([8, 2], [5, 5]) + stats.entropy([5, 5], [8, 2]))
    assert list(actual["columns"][0].values()) == ["kind", 0, 0.1, {"c": 5}, "kind = a (node 1)", 0.8, 0.5]
    save(model, "model.json")
    new_rows.to_csv("new.csv", index=False)
    assert json.loads(run("drift", "model.json", "new.csv", "--json", "--fail-above", 0.5).out) == actual
    assert "above 0.25" in run("drift", "model.json", "new.csv", "--fail-above", 0.25, status=3).err


def test_compare_can_include_the_challenger():
    figures = compare(*make_mixed_table(0, 600, n_classes=2), cv=3, challenger=True).to_dict()
    assert figures["algorithm"][-2:] == ["boosting", "majority"]
    assert figures["auc"][-2] > 0.75


def render_report(model, X, y, *test_data, **options):
    report(model, X, y, "report.html", *test_data, **options)
    return html.unescape(Path("report.html").read_text("utf-8"))


@pytest.mark.parametrize("has_test_rows", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes", "n_rows"),
    [
        (CARTClassifier(threshold=0.3, class_weight="balanced", first_splits=["flag"]), 2, 500),
        (C45Classifier(event="k01"), 4, 300),
        (ID3Classifier(), 3, 8),
        (CARTRegressor(monotonic={"steps": "increasing"}), 0, 500),
        (CARTRegressor(pruning=None, max_leaf_nodes=5, search="lookahead"), 0, 60),
        (CARTClassifier(), 1, 40),
    ],
)
def test_report_has_all_sections_for_every_model_type(model, n_classes, n_rows, has_test_rows):
    X, y = make_mixed_table(0, 2 * n_rows, n_classes=n_classes)
    test_data = (X[n_rows:], y[n_rows:]) if has_test_rows else ()
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    model.fit(X[:n_rows], y[:n_rows], weights)
    text = render_report(model, X[:n_rows], y[:n_rows], *test_data, sample_weight=weights, challenger=has_test_rows)
    assert text.count("<h2>") == 7
    assert ("come from the test rows" in text) == has_test_rows
    assert "nan" not in text.replace("<", " ").replace(">", " ").split()
    report(model, X[:n_rows], y[:n_rows], "report.xlsx", *test_data, challenger=False)
    assert len(CalamineWorkbook.from_path("report.xlsx").sheet_names) == 8


def test_a_sparse_table_gets_a_report():
    X = sparse.random_array((400, 20), density=0.3, format="csr", random_state=0)
    y = X[:, :3].sum(axis=1) > 0.5
    assert "ROC curve" in render_report(CARTClassifier().fit(X, y), X, y, X, y)


def test_data_checks_detect_leakage_identifier_duplicates_and_date_split():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"customer_id": np.arange(400), "x": rng.normal(size=400), "day": pd.date_range("2024", periods=400)}
    )
    y = rng.random(400) < np.linspace(0.1, 0.9, 400)
    X["refund"] = y
    text = render_report(CARTClassifier(first_splits=["day"]).fit(X, y), X, y, X[:100], y[:100], challenger=False)
    for finding in ("by itself: refund", "customer_id ", "100 of the 100 test rows", "splits on day"):
        assert finding in text
    assert text.count("look into it") == 4


def test_edited_model_report_uses_training_metrics_and_lists_edits():
    X, y = make_mixed_table(0, 400, n_classes=2)
    text = render_report(edit(CARTClassifier(), X, y).split(0, "steps <= 1").model, X, y, challenger=False)
    assert "come from the training rows, and so flatter" in text
    assert "split(0, 'steps <= 1')" in text


def test_user_text_is_escaped_in_html_and_excel():
    X, y = make_special_character_table()
    X["=1+1"] = X.pop("leaf")
    model = CARTClassifier().fit(X, y := pd.Series(y, name="<script>"))
    report(model, X, y, "report.html", challenger=False)
    assert "<script" not in Path("report.html").read_text("utf-8")
    report(model, X, y, "report.xlsx", challenger=False)
    with zipfile.ZipFile("report.xlsx") as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist() if "worksheets/sheet" in name)
    csv_filter = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1"
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    subprocess.run(
        [require_program("soffice"), profile, "--headless", "--convert-to", csv_filter, "report.xlsx"], check=True
    )
    assert "\n=1+1,number" in Path("report-Data.csv").read_text("utf-8")


def test_report_command_supports_exposure_model(run):
    claims = ROOT / "examples" / "claims.csv"
    run("fit", claims, "--exposure", "years", "-o", "model.json", "--no-estimate")
    run("report", "model.json", claims, "--group", "driver_age", "-o", "report.html", "--no-challenger")
    assert "Poisson deviance" in Path("report.html").read_text("utf-8")
    assert ".html or .xlsx" in run("report", "model.json", claims, "-o", "report.pdf", status=1).err


def test_report_warns_when_rows_differ_from_training_rows():
    X, y = make_mixed_table(0, 400)
    model = CARTClassifier().fit(X, y)
    for rows, is_mismatch in [((X, y), False), (make_mixed_table(1, 400), True)]:
        report(model, *rows, "report.html", challenger=False)
        assert ("which are not the 400" in Path("report.html").read_text("utf-8")) == is_mismatch
