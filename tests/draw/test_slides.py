"""Pictures and rules as a client sees them: labels, units, colours and bars."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, load_penguins

from hornbeam import (
    CARTClassifier,
    CARTRegressor,
    export_dict,
    export_graphviz,
    export_text,
    load,
    plot_tree,
    prune,
    rules,
)
from hornbeam.draw.labels import shorten_labels
from hornbeam.draw.shapes import Box, Label
from hornbeam.reporting.segments import _build_printable_picture

LABELS = {"grade": "Credit grade", ("grade", "A"): "Prime", "defaulted": "Outcome", ("defaulted", "yes"): "default"}


@pytest.fixture(scope="module")
def loans():
    table = pd.read_csv(ROOT / "examples" / "loans.csv")
    return prune(CARTClassifier().fit(table[["grade", "income"]], table["defaulted"]), leaves=6), table


def list_texts(picture):
    return [shape.text for shape in picture.shapes if isinstance(shape, Label)]


def test_labels_and_units_reach_each_view_and_leave_the_model_alone(loans):
    (model, table), options = loans, {"labels": LABELS, "units": {"income": "$"}}
    for view in (export_text, export_graphviz, rules, lambda *a, **k: list_texts(plot_tree(*a, **k))):
        text = str(view(model, **options))
        assert all(part in text for part in ("Credit grade", "Prime", "Outcome = default", " $2")), text
    labeled_rules = rules(model, table, table["defaulted"], **options)
    np.testing.assert_array_equal(labeled_rules.matches(table), rules(model).matches(table))
    assert {rule.prediction for rule in labeled_rules} == {"no"}
    assert "Prime" not in export_text(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"size": "Size"}}, "labels names 'size', which is not one of grade, income, defaulted"),
        ({"labels": {("grade", "Z"): "Last"}}, "names the level 'Z' of 'grade'"),
        ({"labels": {("grade", "A"): "B"}}, "two levels of 'grade' the same text"),
        ({"units": {"grade": "kg"}}, "units is for numbers"),
        ({"units": {"income": ""}}, "must give a text"),
    ],
)
def test_invalid_labels_are_refused(loans, options, message):
    with pytest.raises(ValueError, match=message):
        plot_tree(loans[0], **options)


def test_reversed_scale_swaps_the_extreme_colours(loans):
    def list_leaf_edges(**options):
        boxes = [shape for shape in plot_tree(loans[0], **options).shapes if isinstance(shape, Box)]
        return [box.edge for box in boxes if box.edge]

    plain, reversed_edges = list_leaf_edges(), list_leaf_edges(reverse_colors=True)
    assert reversed_edges[plain.index("#b3202c")] == "#3f8fc5"
    assert "from red for the lowest" in export_graphviz(loans[0], reverse_colors=True)
    with pytest.raises(ValueError, match="reverse_colors needs a scale"):
        plot_tree(CARTClassifier().fit(*load_penguins()), reverse_colors=True)


@pytest.mark.parametrize(("event_count", "expected_fill", "has_note"), [(280, 0.28, False), (28, 0.28, True)])
def test_rate_bar_is_a_share_of_a_stated_whole(event_count, expected_fill, has_note):
    y = np.where(np.arange(2000) < event_count, "dead", "alive")
    picture = plot_tree(CARTClassifier().fit(np.arange(2000)[:, None] // 1000, pd.Series(y, name="dead")))
    bars = [shape.width for shape in picture.shapes if isinstance(shape, Box) and shape.height == 7]
    assert max(np.divide(bars[1::2], bars[::2])) == pytest.approx(expected_fill)
    assert ("A full bar is a rate of 10.0%." in list_texts(picture)) == has_note
    assert list_texts(picture)[0] == "Rate of dead"


def test_picture_names_all_levels_of_a_branch():
    provinces = ["AB", "BC", "MB", "NB", "NL", "NS", "ON", "PE", "QC", "SK", "NT", "YT"]
    X, y = pd.DataFrame({"province": provinces * 20}), [0] * 6 + [1] * 6
    assert "AB, BC, MB, NB, NL, NS" in list_texts(plot_tree(CARTClassifier().fit(X, y * 20)))
    texts = " ".join(list_texts(plot_tree(CARTClassifier().fit("The province called " + X, y * 20))))
    assert all(f"called {name}" in texts for name in provinces)
    assert "6 levels:" in texts


def test_cards_give_the_shares_of_the_largest_classes():
    texts = list_texts(plot_tree(CARTClassifier(max_leaf_nodes=2).fit(*load_penguins())))
    assert {"Adelie 44.2%", "Gentoo 36.0%", "Chinstrap 19.8%"} <= set(texts)


def test_regression_rules_have_units_and_descend(run):
    rows = [
        f'"${1000 * (k % 4) + 500:,}",{5 + 10 * (k // 4 % 2)}%,{[30, 10, 40, 20][k % 4] + k // 4 % 2} kg'
        for k in range(80)
    ]
    Path("table.csv").write_text("\n".join(["pay,share,mass", *rows]))
    run("fit", "table.csv", "--task", "regression", "--pruning", "none", "--no-estimate", "--output", "model.json")
    table = rules(load("model.json"))
    assert [rule.prediction for rule in table] == [41, 40, 31, 30, 21, 20, 11, 10]
    assert table[0].text() == "$2,000 < pay <= $3,000 and share > 10%"
    assert "mass (kg)" in repr(table)
    assert "$" not in str(export_dict(load("model.json")))
    output = run("show", "model.json", "--rules", "--label", "pay=Monthly pay", "--unit", "pay=EUR").out
    assert "2,000 EUR < Monthly pay" in output


def test_command_passes_labels_and_colours_to_the_picture(run):
    run("fit", ROOT / "examples" / "loans.csv", "--no-estimate", "--output", "model.json")
    output = run("show", "model.json", "--label", "grade:A=Prime", "--reverse-colors", "--plot", "tree.svg").out
    assert "Prime" in output
    expected = plot_tree(load("model.json"), labels={("grade", "A"): "Prime"}, reverse_colors=True)
    assert Path("tree.svg").read_text("utf-8") == expected.svg()
    assert "--label names 'size'" in run("show", "model.json", "--label", "size=Size", status=1).err


def test_report_picture_of_a_deep_tree_prints_at_six_points():
    X = pd.DataFrame({"a long name for a column": np.arange(60.0)})
    picture = _build_printable_picture(
        CARTRegressor(pruning=None, max_leaf_nodes=35).fit(X, 3.0 ** X.iloc[:, 0]).model_
    )
    page_width_points, font_size = 182 / 25.4 * 72, 10
    assert font_size * page_width_points / picture.width >= 5.99
    assert sum(text.endswith("?") for text in list_texts(picture)) >= 2


@given(st.lists(st.lists(st.sampled_from(["a" * 30, "b", "c" * 9, "纹理"]), max_size=6).map("".join)))
def test_distinct_texts_get_distinct_labels(texts):
    assert len(set(shorten_labels(texts, 23).values())) == len(set(texts))
