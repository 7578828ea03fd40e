"""`split_table(detail=True)` and `steps --detail`, against the textbooks and against arithmetic done here."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from naive import compute_impurity
from support import make_mixed_table

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    ID3Classifier,
    export_dict,
    export_python,
    export_text,
    plot_tree,
    rules,
    split_table,
)
from hornbeam.datasets import load_tennis, load_watermelon


def build_details(model, X, y, node=0, **arguments):
    return split_table(model.fit(X, y, **arguments), X, y, node, detail=True, **arguments)


def test_every_cut_of_density_is_listed():
    table = build_details(ID3Classifier(), *load_watermelon("numeric"))
    density, sugar = table.details[-2:]
    assert [split.threshold for split in density.splits] == pytest.approx(
        [
            0.244,
            0.294,
            0.3515,
            0.3815,
            0.42,
            0.459,
            0.5185,
            0.5745,
            0.6005,
            0.621,
            0.6365,
            0.648,
            0.6615,
            0.6815,
            0.708,
            0.7465,
        ]
    )
    best = [
        (split.threshold, round(split.gain, 4))
        for column in (density, sugar)
        for split in column.splits
        if split.is_best
    ]
    assert best == [(0.3815, 0.2624), (0.126, 0.3493)]


def test_missing_values_have_textbook_shares_and_weights():
    table = build_details(C45Classifier(textbook=True, pruning=None), *load_watermelon("missing"))
    assert [round(column.splits[0].gain, 4) for column in table.details] == [
        0.252,
        0.1712,
        0.1448,
        0.4236,
        0.2888,
        0.0057,
    ]
    assert "gain = 14/17 × (0.9852 − 0.6793) = 0.2520" in repr(table)
    assert "enters the branches with the weights 3/15, 7/15, 5/15." in repr(table)
    assert table.average_gain == pytest.approx(np.mean([0.252, 0.1712, 0.1448, 0.4236, 0.2888, 0.0057]), abs=1e-4)
    assert "average gain = (0.2520 + 0.1712 + 0.1448 + 0.4236 + 0.2888 + 0.0057) / 6 = 0.2143" in repr(table)


def test_command_prints_branch_arithmetic(run):
    output = run("steps", "tennis", "--node", 0, "--detail").out
    assert "entropy after = 4/14 × 0.0000 + 5/14 × 0.9710 + 5/14 × 0.9710 = 0.6935" in output
    assert "gain = 0.9403 − 0.6935 = 0.2467" in output
    (root,) = json.loads(run("steps", "tennis", "--node", 0, "--detail", "--algorithm", "cart", "--json").out)
    outlook = [(row["branch"], row["class no"], row["class yes"]) for row in root["branches"][:6:2]]
    assert outlook == [("= overcast", 0, 4), ("= rain", 2, 3), ("= sunny", 3, 2)]
    assert "| = overcast | 4 | 0 | 4 | 0.0000 |" in run("steps", "tennis", "--detail", "--markdown").out


def select_rows(values, branch):
    """Return a mask of the `values` that meet the text `branch`."""
    operator, operand = branch.removesuffix(" or missing").split(" ", 1)
    if operator == "is":
        return (values.isna() if operand == "missing" else values.notna()).to_numpy()
    if operator in ("=", "in"):
        mask = values.isin(operand.strip("{}").split(", "))
    else:
        bound = operand if values.dtype == "category" else float(operand)
        mask = {"<=": values.le, ">": values.gt, ">=": values.ge}[operator](bound)
    return (mask | (values.isna() & branch.endswith("or missing"))).to_numpy()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "criterion"),
    [
        (ID3Classifier(), "entropy"),
        (C45Classifier(), "entropy"),
        (CARTClassifier(textbook=True, pruning=None, min_samples_leaf=9), "gini"),
        (CARTClassifier(missing="surrogate"), "entropy"),
        (CARTRegressor(textbook=True, pruning=None, monotonic={"steps": "decreasing"}), "squared_error"),
        (CARTRegressor(textbook=True, pruning=None, criterion="absolute_error"), "absolute_error"),
        (CARTRegressor(criterion="poisson", rounding={"smooth": 0.5}, min_weight_fraction_leaf=0.1), "poisson"),
    ],
)
def test_every_figure_matches_direct_arithmetic(model, criterion, is_weighted):
    is_regression = isinstance(model, CARTRegressor)
    X, y = make_mixed_table(1, 70, n_classes=0 if is_regression else 3, n_levels=4)
    y = abs(y) if is_regression else np.unique(y, return_inverse=True)[1]
    weights = np.random.default_rng(0).uniform(1, 3, 70) if is_weighted else np.ones(70)
    weights /= weights.mean()
    table = build_details(model, X, y, sample_weight=weights)
    for column, candidate in zip(table.details, table.candidates, strict=True):
        for split in column.splits:
            masks = [select_rows(X[column.column], name) for name in split.branch_names]
            losses = [compute_impurity(criterion, y[mask], weights[mask]) for mask in masks]
            for branch, mask, loss in zip(split.branches, masks, losses):
                assert (branch.rows, branch.weight) == pytest.approx((mask.sum(), weights[mask].sum()))
                assert branch.weight * branch.impurity == pytest.approx(loss, abs=1e-9)
                if not is_regression:
                    assert list(branch.class_weights.values()) == pytest.approx(np.bincount(y[mask], weights[mask], 3))
                elif criterion != "absolute_error":
                    assert branch.value == pytest.approx(np.average(y[mask], weights=weights[mask]))
            known = np.any(masks, axis=0)
            assert split.gain == pytest.approx(
                (compute_impurity(criterion, y[known], weights[known]) - sum(losses)) / 70, abs=1e-9
            )
        allowed = [split for split in column.splits if not split.obstacle]
        assert [split.gain for split in allowed if split.is_best] == pytest.approx([candidate.gain] * bool(allowed))
        if allowed and not candidate.penalty:
            assert max(split.gain for split in allowed) == pytest.approx(candidate.gain)
    assert len(table.to_frame()) == sum(len(split.branches) for column in table.details for split in column.splits)
    assert "smooth" in table.to_markdown()


def test_cart_lists_each_grouping_once():
    X = pd.DataFrame({"level": list("abcde") * 6})
    (column,) = build_details(CARTClassifier(textbook=True, pruning=None), X, np.arange(30) % 4 == 0).details
    assert len({frozenset(split.branch_names) for split in column.splits}) == len(column.splits) == 2**4 - 1


def test_column_with_too_many_cuts_has_only_its_best():
    X = scipy.sparse.random(4000, 2, density=0.5, random_state=0, format="csr")
    table = build_details(CARTRegressor(max_depth=1), X, X.toarray()[:, 0])
    assert [(column.is_complete, len(column.splits)) for column in table.details] == [(False, 1)] * 2
    assert table.details[0].splits[0].gain == pytest.approx(table.candidates[0].gain)
    assert "x0 has over 1,000 splits" in repr(table)


def test_c45_threshold_is_explained_in_both_forms(run):
    reason = "writes this cut as 75, the table's largest value below the midpoint 77.5."
    assert reason in run("steps", "tennis_numeric", "--algorithm", "c45", "--node", 3).out
    X, y = load_tennis("numeric")
    assert f"The tree {reason}" in repr(split_table(C45Classifier().fit(X, y), X, y, 3))


@pytest.mark.parametrize("learner", [ID3Classifier, C45Classifier])
def test_long_thresholds_are_short_in_views_and_exact_in_exports(learner):
    X = pd.DataFrame({"x": np.random.default_rng(0).random(40)})
    model = learner().fit(X, y := X["x"] > 0.5)
    exact = repr(float(model.tree_.threshold[0]))
    assert len(exact) > 15
    for text in (export_text(model), repr(rules(model)), plot_tree(model).svg()):
        assert f"{exact[:6]}…" in text
        assert exact not in text
    assert "…" in repr(split_table(model, X, y))
    for export in (export_python(model), export_dict(model), rules(model).to_dict()):
        assert exact in str(export)


def test_short_thresholds_of_one_column_stay_distinct():
    X = pd.DataFrame({"x": 0.123456 + np.random.default_rng(0).random(8) * 1e-7})
    model = ID3Classifier().fit(X, X["x"].rank() % 2)
    conditions = [line.strip("| ").split(":")[0] for line in export_text(model).splitlines()]
    assert len(set(conditions)) == len(conditions) == 14


def test_date_thresholds_stay_dates_in_a_frame_that_also_has_numbers():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4).date, "x": [1.0, 2.0, 3.0, 4.0]})
    y = ["a", "a", "b", "b"]
    thresholds = split_table(ID3Classifier().fit(X, y), X, y, detail=True).to_frame()["threshold"]
    assert {"2024-01-02", "2.5"} <= set(thresholds)
