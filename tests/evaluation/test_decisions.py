"""Expected costs and cut-offs, beside counts of the rows."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, make_sum_table

import hornbeam as hb

LOANS = ROOT / "examples" / "loans.csv"
COSTS = {("yes", "no"): 8, ("no", "yes"): 2}


@pytest.mark.parametrize("learner", [hb.CARTClassifier, hb.TreeSumClassifier, hb.RandomForestClassifier])
@pytest.mark.parametrize("event", ["yes", "no"])
def test_costs_and_cutoffs_equal_counts_of_the_rows(learner, event):
    (X, y), (X_new, y_new) = (make_sum_table("event", 700, seed) for seed in (0, 1))
    model, weights = (
        learner(costs=COSTS, event=event, max_depth=4).fit(X, y),
        np.random.default_rng(0).uniform(0, 3, 700),
    )
    np.testing.assert_array_equal(model.model_.costs, [[0, 2], [8, 0]])
    other = "no" if event == "yes" else "yes"

    def compute_cost(predicted):
        return np.average([COSTS.get(pair, 0) for pair in zip(y_new, np.broadcast_to(predicted, 700))], weights=weights)

    figures = hb.evaluate(model, X_new, y_new, weights).to_dict()
    actual = [figures[key] for key in ("expected_cost", "cost_accepting_all", "cost_declining_all")]
    assert actual == pytest.approx(list(map(compute_cost, (model.predict(X_new), other, event))))
    probabilities = model.predict_proba(X_new)[:, int(event == "yes")]
    rows = hb.tabulate_cutoffs(model, X_new, y_new, weights).rows
    for row in rows:
        is_accepted = probabilities < row.cutoff
        assert row.accepted == pytest.approx(np.average(is_accepted, weights=weights))
        assert row.cost == pytest.approx(compute_cost(np.where(is_accepted, other, event)))
        if is_accepted.any():
            assert row.accepted_rate == pytest.approx(
                np.average(y_new[is_accepted] == event, weights=weights[is_accepted])
            )
    [best], [break_even] = ([row for row in rows if mark in row.note] for mark in ("least cost", "break-even"))
    assert best.cost == min(row.cost for row in rows)
    assert (break_even.cutoff, break_even.cost) == pytest.approx(
        (0.2 if event == "yes" else 0.8, figures["expected_cost"])
    )


@pytest.mark.parametrize("event", ["yes", "no"])
def test_commands_lead_with_the_cost_and_keep_the_cutoffs(run, event):
    arguments = "--cost", "YES:no=8", "--event", event
    estimate = json.loads(run("fit", LOANS, *arguments, "--json", "--output", "model.json").out)["estimate"]
    rows = json.loads(run("show", "model.json", "--cutoffs", "--json").out)
    [own] = [row for row in rows if "break-even" in row["note"]]
    assert own["cost"] == pytest.approx(estimate["expected_cost"])
    assert (rows[0]["cost"], rows[-1]["cost"]) == pytest.approx(
        (estimate["cost_declining_all"], estimate["cost_accepting_all"])
    )
    assert run("evaluate", "model.json", LOANS).out.startswith("On these rows, the expected cost is")
    run("prune", "model.json", "--leaves", 2, "--output", "small.json")
    assert "give some other rows" in run("show", "small.json", "--cutoffs", status=1).err
    assert "the 8,000 rows that were given" in " ".join(
        run("show", "small.json", "--cutoffs", "--data", LOANS).out.split()
    )


@pytest.mark.parametrize("algorithm", ["cart", "tree-sum"])
def test_model_that_declines_nobody_says_so(run, algorithm):
    sentence = "This model makes the same decision for every row: it declines nobody."
    text = " ".join(
        run("fit", LOANS, "--algorithm", algorithm, "--costs", "0,8;1,0", "--output", "model.json").out.split()
    )
    assert "Accepting a row with defaulted = yes costs 1, and declining one with defaulted = no costs 8" in text
    assert "from a probability of 88.9%" in text
    run("report", "model.json", LOANS, "--no-challenger", "--output", "report.html")
    for output in (text, run("evaluate", "model.json", LOANS).out, Path("report.html").read_text()):
        assert sentence in " ".join(output.split())
    assert sentence not in " ".join(run("evaluate", "model.json", LOANS, "--cost", "yes:no=12").out.split())


def test_compare_decides_by_the_costs():
    X, y = make_sum_table("event", 500)
    comparison = hb.compare(X, y, cv=3, costs=COSTS)
    costs = dict(zip(*map(comparison.to_dict().get, ("algorithm", "expected_cost"))))
    assert costs.pop("majority") == pytest.approx(min(8 * np.mean(y == "yes"), 2 * np.mean(y == "no")))
    assert max(costs.values()) < 1.3
    assert "Accepting everyone costs" in repr(comparison)
    assert "In each fold, CART made the same decision" in repr(hb.compare(X, y, cv=3, costs={("yes", "no"): 1e6}))


def test_costs_of_three_classes_are_echoed():
    X, y = make_sum_table("classes", 500)
    text = " ".join(repr(hb.evaluate(hb.CARTClassifier(costs={("top", "low"): 9}).fit(X, y), X, y)).split())
    assert "The best single decision for every row costs" in text
    assert "It costs 9 to predict low for top, 1 to predict" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cost", "bad:no=8"], "'bad', which is not one of the classes"),
        (["--cost", "yes=8"], "ACTUAL:PREDICTED=NUMBER"),
        (["--cost", "yes:yes=8"], "zero on the diagonal"),
        (["--cost", "yes:no=8", "--costs", "0,1;8,0"], "either --cost or --costs"),
        (["--cost", "yes:no=8", "--algorithm", "c45"], "C4.5 has no setting"),
    ],
)
def test_bad_costs_are_refused_by_name(run, arguments, message):
    assert message in run("fit", LOANS, *arguments, status=1).err


def test_scorecard_gives_the_cutoff_in_points():
    X, y = [[0], [1]] * 100, [0, 1] * 20 + [0] * 160
    card = hb.build_scorecard(hb.TreeSumClassifier(costs={(1, 0): 9}).fit(X, y))
    assert "A total of 550 or less reaches the model's cut-off of 10.0%." in repr(card)
