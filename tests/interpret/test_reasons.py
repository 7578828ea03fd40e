"""Reason codes name only conditions that a row meets and that raise its risk."""

import numpy as np
import polars as pl
import pytest
from support import ROOT, make_edge_case_rows, make_mixed_table, make_sum_table

import hornbeam as hb
from hornbeam.data.schema import level_to_text

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")


def meets_condition(row, text, levels):
    """Evaluate the printed `text` on a row of the user's table."""
    if " is " in text:
        name, phrase = text.split(" is ")
        is_missing = row[name] is None or row[name] != row[name]
        return {
            "missing": is_missing,
            "not missing": not is_missing,
            "a new level": row[name] not in levels.get(name, ()),
        }[phrase]
    if " < " in text:
        low, text = text.split(" < ")
        return row[text.split()[0]] > float(low.replace(",", "")) and meets_condition(row, text, levels)
    name, rest = text.split(" ", 1)
    if "{" in rest:
        return (row[name] in rest.split("{")[1][:-1].split(", ")) == rest.startswith("in")
    sign, operand = rest.split(" ")
    value, bound = (
        (levels[name].index(row[name]), levels[name].index(operand))
        if name in levels
        else (row[name], float(operand.replace(",", "")))
    )
    return {"<=": value <= bound, ">": value > bound, ">=": value >= bound, "=": value == bound, "!=": value != bound}[
        sign
    ]


def get_column_name(text):
    return text.split(" < ")[-1].split()[0]


@pytest.mark.parametrize(
    "model",
    [
        hb.CARTClassifier(pruning=None, max_depth=5, shrinkage=5),
        hb.CARTClassifier(pruning=None, max_depth=4, event="k00"),
        hb.CARTClassifier(pruning=None, max_depth=4, missing="surrogate"),
        hb.C45Classifier(),
        hb.CARTRegressor(),
        hb.TreeSumClassifier(event="k00"),
        hb.TreeSumRegressor(),
        hb.GradientBoostingClassifier(n_estimators=10),
        hb.RandomForestClassifier(n_estimators=5, max_depth=4),
    ],
)
@pytest.mark.parametrize("level_count", [5, 12])
def test_reasons_are_met_and_ordered_by_what_they_add(model, level_count):
    X, y = make_mixed_table(1, 900, n_classes=2 * (model.task == "classification"), n_levels=level_count)
    fitted, X = model.fit(X, y).model_, make_edge_case_rows(model, X[:150])
    X = X[~np.isinf(X.select_dtypes("floating")).any(axis=1)].round(6)
    reasons = hb.compute_reason_codes(model, X, 3).rows()
    levels = {c.name: list(map(level_to_text, c.levels)) for c in fitted.schema.columns if c.has_levels}
    if hasattr(model, "n_estimators"):
        contributions = hb.compute_shap_values(model, X).values
    else:
        contributions = hb.explain(model, X).contributions
        contributions = contributions[:, :, fitted.target.event] if contributions.ndim == 3 else contributions
    routes_by_others = fitted.algorithm == "c45" or getattr(fitted, "has_surrogates", False)
    for row, texts, added in zip(X.to_dict("records"), reasons, contributions):
        texts = [text for text in texts if text is not None]
        assert all(meets_condition(row, text, levels) for text in texts), (row, texts)
        is_complete = all(
            value == value and (name not in levels or value in levels[name]) for name, value in row.items()
        )
        if routes_by_others and not is_complete:
            assert not any(" is " in text for text in texts)
        else:
            named = [added[list(X).index(get_column_name(text))] for text in texts]
            assert named == pytest.approx(sorted(added[added > 1e-8], reverse=True)[:3], abs=1e-7)
    assert sum(row[1] is not None for row in reasons) > 20


def test_scorecard_reasons_are_the_rows_that_cost_most_points():
    X, y = make_sum_table("event")
    scorecard = hb.build_scorecard(hb.TreeSumClassifier(max_depth=1).fit(X, y))
    cells = scorecard.model.read(X)
    points = {
        name: sum(row.points * row.condition.compute_mask(cells) for row in rows)
        for name, rows in scorecard.characteristics
    }
    for index, texts in enumerate(hb.compute_reason_codes(scorecard, X, 2).rows()):
        expected = sorted(by_row[index] for by_row in points.values() if by_row[index] < 0)[:2]
        assert [points[get_column_name(text)][index] for text in texts if text] == expected


def test_codes_replace_conditions_and_columns_and_never_repeat():
    X = {"late": [0, 0, 0, 0, 2, 2, 2, 2] * 2, "debt": [1, 1, 9, 9] * 4}
    model, rows = (
        hb.CARTRegressor(pruning=None).fit(X, np.add(X["late"], np.divide(X["debt"], 9))),
        {"late": [2, 0], "debt": [9, 9]},
    )
    assert hb.compute_reason_codes(model, rows, 2).rows() == [("late > 1", "debt > 5"), ("debt > 5", None)]
    assert hb.compute_reason_codes(model, rows, 2, reason_codes={"late > 1": "R1", "late": "R0", "debt": "R2"}).row(
        0
    ) == ("R1", "R2")
    assert hb.compute_reason_codes(model, rows, 2, reason_codes={"late": "R", "debt": "R"}).row(0) == ("R", None)
    with pytest.raises(
        hb.ParameterError,
        match="'late > 2', which is no column and no condition of this model; the nearest is 'late > 1'",
    ):
        hb.compute_reason_codes(model, rows, reason_codes={"late > 2": "R1"})


@pytest.mark.parametrize(
    ("model", "count", "message"),
    [
        (hb.CARTClassifier(), 4, "name it with event"),
        (hb.TreeSumClassifier(event="top"), 4, "need two classes or a number"),
        (hb.CARTClassifier(event="top"), 0, "from 1 to 100"),
    ],
)
def test_unsupported_requests_are_refused_by_name(model, count, message):
    X, y = make_sum_table("classes", 300)
    with pytest.raises(ValueError, match=message):
        hb.compute_reason_codes(model.fit(X, y), X, count)


def test_predict_streams_the_librarys_reasons(run, monkeypatch):
    monkeypatch.setattr("hornbeam.workflows.batch_prediction._CELLS_PER_BATCH", 10_000)
    loans, codes = ROOT / "examples" / "loans.csv", {"late_payments > 0": "=R1, late", "grade": "R2"}
    pl.DataFrame({"reason": list(codes), "text": list(codes.values())}).write_csv("codes.csv")
    run("fit", loans, "--no-estimate", "--output", "model.json")
    run("predict", "model.json", loans, "--reasons", 2, "--reason-codes", "codes.csv", "--output", "out.parquet")
    model = hb.load("model.json")
    expected = hb.compute_reason_codes(model, hb.read_table(loans, model), 2, reason_codes=codes)
    assert pl.read_parquet("out.parquet").drop("prediction").equals(expected)
    assert "'=R1, late" in run("predict", "model.json", loans, "--reasons", 2, "--reason-codes", "codes.csv").out
