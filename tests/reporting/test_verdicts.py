"""The verdicts of `fit`, the report and `drift`, each with its three outcomes."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from hornbeam import CARTClassifier, CARTRegressor, drift, estimate, plot_pruning, plot_tree, report
from hornbeam.evaluation.backtest import compare_segments, compare_totals
from hornbeam.evaluation.overlap import count_shared_rows
from hornbeam.evaluation.verdicts import FAILED, HELD, UNDECIDED
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.model.statistics import compute_node_statistics
from hornbeam.utils.formatting import format_percent

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")


def compute_statistics(model, X, y, **columns):
    return compute_node_statistics(
        model.model_, read_labeled_rows(model.model_, X, y, **columns), model.model_.objective
    )


def make_segments(rates, n_rows=1000):
    X = np.repeat(np.arange(len(rates)), n_rows)[:, None]
    return X, np.concatenate([np.arange(n_rows) < n_rows * rate for rate in rates])


def read_summary(model, X, y, X_test, y_test, **columns):
    """Return the cautions, and the text of the whole summary."""
    report(model, X, y, "report.html", X_test, y_test, challenger=False, **columns)
    summary = html.unescape(Path("report.html").read_text("utf-8").split("<section")[1])
    assert "<li>" not in summary or summary.index("<li>") < summary.index("<p>")
    return re.findall("<li>(.*)</li>", summary), summary


@pytest.mark.parametrize(
    ("rates", "n_rows", "expected"),
    [
        ((0.51, 0.19, 0.1), 1000, [(HELD, False)] * 3),
        ((0.3, 0.2, 0.1), 1000, [(FAILED, False), (HELD, False), (HELD, False)]),
        ((0.5, 0.2, 0.3), 1000, [(HELD, False), (FAILED, True), (FAILED, True)]),
        ((0.2, 0.4, 0.0), 5, [(UNDECIDED, False)] * 3),
    ],
)
def test_segment_outcomes(rates, n_rows, expected):
    model = CARTClassifier(pruning=None).fit(*(training := make_segments((0.5, 0.2, 0.1))))
    statistics = [compute_statistics(model, *rows) for rows in (training, make_segments(rates, n_rows))]
    assert compare_segments(*statistics, model.apply([[0], [1], [2]])) == expected


def draw_table(kind, rng, n_rows, shift=0.0):
    """Return `X`, `y` and other columns. `shift` raises the target by that many of its standard deviations."""
    X = rng.integers(0, 4, (n_rows, 2))
    level, sizes = 0.1 + 0.05 * X[:, 0], rng.uniform(0.2, 2, n_rows)
    if kind == "rate":
        return X, rng.poisson((level + 0.4 * shift) * sizes), {"exposure": sizes}
    if kind == "amount":
        return X, level * rng.lognormal(0, 0.7, n_rows) + 0.2 * shift, {}
    return X, rng.random(n_rows) < level + 0.38 * shift, {"sample_weight": sizes} if kind == "weighted" else {}


@pytest.mark.parametrize("kind", ["event", "weighted", "rate", "amount"])
@pytest.mark.filterwarnings("ignore:in row")
def test_false_alarms_are_rare_and_a_shifted_level_is_found(kind):
    alarms = np.zeros(2)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, y, columns = draw_table(kind, rng, 1500)
        model = (CARTRegressor if kind in ("rate", "amount") else CARTClassifier)(cv=2).fit(X, y, **columns)
        training = compute_statistics(model, X, y, **columns)
        leaves = np.array(sorted(np.flatnonzero(model.tree_.is_leaf), key=lambda leaf: -training.observed[leaf]))
        for index, shift in enumerate([0, 3.5 * np.sqrt(1 / 1500 + 1 / 500)]):
            X_test, y_test, columns = draw_table(kind, rng, 500, shift)
            test = compute_statistics(model, X_test, y_test, **columns)
            results = [compare_totals(training, test), *compare_segments(training, test, leaves)]
            alarms[index] += any(result.outcome == FAILED for result in results)
    assert alarms[0] <= 10
    assert alarms[1] >= 75


def test_report_cautions_on_more_claims_than_expected():
    table = pd.read_csv(ROOT / "examples" / "claims.csv")
    X, y, years = table[["driver_age", "area", "power"]], table["claims"], table["years"]
    model = CARTRegressor().fit(X[:6000], y[:6000], exposure=years[:6000])
    expected_total = (model.predict(X[6000:]) * years[6000:]).sum()
    years_test = years[6000:] * y[6000:].sum() / expected_total / 1.21
    cautions, _ = read_summary(
        model, X[:6000], y[:6000], X[6000:], y[6000:], exposure=years[:6000], exposure_test=years_test
    )
    assert len(cautions) == 1
    assert f"that is {y[6000:].sum()} against {y[6000:].sum() / 1.21:.1f}, or 21% more than expected" in cautions[0]
    cautions, _ = read_summary(
        model, X[:6000], y[:6000], X[:6000], y[:6000], exposure=years[:6000], exposure_test=years[:6000]
    )
    assert cautions == [
        "Duplicates: 6,000 of the 6,000 test rows are also training rows, which flatters the test figures."
    ]


def test_report_says_that_few_test_rows_without_events_show_nothing():
    model = CARTClassifier().fit(*(training := make_segments((0.1, 0.02))))
    cautions, summary = read_summary(model, *training, *make_segments((0, 0), 20)[:1], np.zeros(40, bool))
    assert not cautions
    assert "<td>held</td>" not in summary
    assert "Every segment held" not in summary
    assert "These rows are too few to show that the level is right." in summary


def test_caution_gives_the_rule_and_both_rates():
    model = CARTClassifier(shrinkage=0).fit(*(training := make_segments((0.5, 0.1))))
    cautions, _ = read_summary(model, *training, *make_segments((0.3, 0.1), 400))
    assert "Where x0 = 0 (leaf 1), the rate is 30.0% in 400 test rows, against an expected 50.0%." in cautions


@pytest.mark.parametrize("n_values", [2, 30, 10**6])
def test_overlap_is_found_where_rows_repeat_by_chance(n_values):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, n_values, (3000, 2)), rng.integers(0, 2, 3000)
    model = CARTClassifier(pruning=None).fit(X, y).model_
    training, fresh, copied = (read_labeled_rows(model, X[part], y[part]) for part in np.s_[:2000, 2000:, 500:1000])
    assert count_shared_rows(training, fresh) == 0
    assert count_shared_rows(training, copied) == 500
    assert count_shared_rows(training, training.take(rng.permutation(2000))) == 2000


def test_drift_is_judged_against_its_sampling_distribution():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 40, (4000, 1))
    model = CARTRegressor(pruning=None).fit(x, x[:, 0])
    small_samples = [drift(model, rng.integers(0, 40, (100, 1))) for _ in range(50)]
    assert np.median([result.psi for result in small_samples]) > 0.25
    assert sum(result.verdict == "too few rows to tell" for result in small_samples) >= 48
    assert drift(model, rng.integers(0, 40, (4000, 1))).verdict == "little change"
    assert drift(model, rng.integers(0, 20, (400, 1))).verdict == "a large change"


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(("n_rows", "strength", "expected"), [(3000, 0, FAILED), (24, 0, UNDECIDED), (300, 2, HELD)])
def test_estimate_says_whether_the_tree_beats_chance(n_classes, n_rows, strength, expected):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 3))
    y = strength * X[:, 0] + rng.normal(size=n_rows)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    result = estimate((CARTClassifier if n_classes else CARTRegressor)(pruning=None, max_depth=3), X, y)
    assert result.to_dict()["better_than_chance"] == expected
    assert ("no better than chance" in repr(result).splitlines()[0]) == (expected != HELD)


def test_fit_says_first_that_a_tree_is_no_better_than_chance(run):
    pd.DataFrame(np.random.default_rng(0).integers(0, 2, (2000, 4)), columns=list("abcy")).to_csv("t.csv", index=False)
    assert run("fit", "t.csv", "--pruning", "none").out.startswith("The model predicts no better than chance.")


def test_estimate_flags_figures_that_are_not_from_a_tree_like_the_saved_one():
    rng = np.random.default_rng(0)
    x, time = rng.normal(size=1000), np.arange(1000)
    y = np.where(time < 800, 0.3, -1.2) * np.sign(x) + rng.normal(size=1000)
    result = estimate(CARTRegressor(), {"x": x}, y, time=time)
    assert (result.to_dict()["leaves"], result.to_dict()["fold_leaves"]) == (1, [2])
    assert "has 1, so they do not describe it" in " ".join(repr(result).split())


def test_estimate_scores_smaller_trees_if_the_tree_is_large():
    x = np.random.default_rng(0).random((3000, 1))
    result = estimate(CARTRegressor(), x, x[:, 0])
    smaller = {entry["leaves"]: entry["r2"] for entry in result.to_dict()["smaller_trees"]}
    assert smaller == pytest.approx({size: 1 - size**-2 for size in (8, 16, 32)}, abs=0.002)
    assert "--max-leaf-nodes 16" in " ".join(repr(result).split())


@pytest.mark.parametrize("rates", [(0.004, 0.03), (0.02, 0.2), (0.3, 0.45)])
def test_suggested_threshold_selects_some_leaves(run, rates):
    X, y = make_segments(rates, 3000)
    pd.DataFrame({"x": X[:, 0], "y": y}).to_csv("t.csv", index=False)
    threshold = float(
        re.search(r"--threshold ([\d.]+), 50.0% of the rows", run("fit", "t.csv", "--no-estimate").out)[1]
    )
    assert rates[0] < threshold <= rates[1]


@pytest.mark.parametrize("kind", ["event", "mean", "rate"])
def test_card_shows_the_prediction_and_the_observed_value(kind):
    X, y = make_segments((1.0, 0.0), 50)
    learner = CARTClassifier if kind == "event" else CARTRegressor
    columns = {"exposure": np.ones(100)} if kind == "rate" else {}
    model = learner(pruning=None, shrinkage=100, textbook=True).fit(X, y * 1, **columns)
    predicted, observed = ("75.0%", "100.0%") if kind == "event" else ("0.75", "1")
    assert re.search(f">{observed}<.*?>predicted {predicted}<", plot_tree(model).svg(), re.DOTALL)
    assert "predicted" not in plot_tree(model.set_params(shrinkage=0).fit(X, y * 1, **columns)).svg()


@pytest.mark.parametrize("kind", ["event", "rate", "amount"])
def test_pruning_chart_has_one_loss(kind):
    X, y, columns = draw_table(kind, np.random.default_rng(0), 3000)
    model = (CARTClassifier if kind == "event" else CARTRegressor)().fit(X, y, **columns)
    held_out, training, _ = plot_pruning(model).axes[0].lines
    np.testing.assert_allclose(training.get_ydata(), held_out.get_ydata(), rtol=0.03)


def test_tiny_negative_share_has_no_minus_sign():
    assert format_percent(-1e-6) == "0.0%"


def read_verdicts(summary):
    return dict(re.findall(r"<tr><td>(.*?)</td><td>(.*?)</td>", summary))


@pytest.mark.parametrize(
    ("n_rows", "scale", "shift", "chance_outcome", "level_outcome"),
    [
        (200, 1, 30, HELD, FAILED),
        (3, 1, 1000, UNDECIDED, FAILED),
        (1, 1, 0, UNDECIDED, UNDECIDED),
        (200, 0, 5, UNDECIDED, FAILED),
    ],
)
def test_ranking_and_level_are_judged_separately(n_rows, scale, shift, chance_outcome, level_outcome):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = 2 * (X[:, 0] > 0) + rng.normal(size=500)
    model, test = CARTRegressor().fit(X[:300], y[:300]), slice(300, 300 + n_rows)
    _, summary = read_summary(model, X[:300], y[:300], X[test], scale * y[test] + shift)
    verdicts = read_verdicts(summary)
    assert (verdicts["It beats chance"], verdicts["The overall level is as expected"]) == (
        chance_outcome,
        level_outcome,
    )
    assert "nan" not in summary


def test_two_test_rows_cannot_show_that_a_classifier_beats_chance():
    model = CARTClassifier().fit(*(training := make_segments((0.9, 0.1))))
    _, summary = read_summary(model, *training, [[0], [1]], [True, False])
    assert read_verdicts(summary)["It beats chance"] == UNDECIDED


def test_unseen_class_counts_against_the_class_shares():
    X = np.arange(300)[:, None] % 3
    model = CARTClassifier().fit(X, y := X[:, 0])
    statistics = [compute_statistics(model, X, labels) for labels in (y, np.where(np.arange(300) < 150, y, 7))]
    assert compare_totals(*statistics).outcome == FAILED
