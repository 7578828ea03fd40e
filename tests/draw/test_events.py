"""Every view reports the event rate with unweighted row counts."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from support import INPUTS, ROOT, make_special_character_table

import hornbeam
from hornbeam import CARTClassifier, CARTRegressor, ID3Classifier, datasets, export_text, plot_tree, rules, save
from hornbeam.draw.labels import wrap_labels

X = {"debt": [0] * 800 + [1] * 200}
Y = pd.Series(["no"] * 780 + ["yes"] * 20 + ["no"] * 160 + ["yes"] * 40, name="default")


def extract_svg_texts(picture):
    return [element.text for element in ElementTree.fromstring(picture.svg()).iterfind(".//{*}text")]


def test_each_node_shows_its_rate_lift_and_share():
    model = CARTClassifier(pruning=None).fit(X, Y)
    assert export_text(model).split("\n") == [
        "default = yes in all rows: 6.0% (60 of 1,000)",
        "debt = 0: 2.5% (20 of 800), lift 0.42, 80.0% of rows",
        "debt = 1: 20.0% (40 of 200), lift 3.33, 20.0% of rows",
    ]
    assert {"Rate of default = yes", "20.0%", "40 of 200", "lift 3.33, 20.0% of rows"} <= {
        *extract_svg_texts(plot_tree(model))
    }
    assert len(set(re.findall(r'fillcolor="(#\w+)"', hornbeam.export_graphviz(model)))) == 2
    assert "The probability of default = yes is 0.200" in str(hornbeam.explain(model, {"debt": [1]}))


def test_rates_follow_sample_weights_and_not_class_weights():
    model = CARTClassifier(pruning=None, class_weight="balanced").fit(X, Y)
    assert "20.0% (40 of 200), lift 3.33, 20.0% of rows, probability 79.7%" in export_text(model)
    model.fit(X, Y, np.where(np.asarray(Y) == "yes", 1, 4))
    assert "5.9% (40 of 200 unweighted), lift 3.75, 17.8% of weight" in export_text(model)
    assert {"40 of 200 unweighted", "5.9%"} <= {*extract_svg_texts(plot_tree(model))}


def test_textbook_tree_shows_event_rate_only_when_event_is_set():
    assert "%" not in export_text(ID3Classifier().fit(*datasets.load_tennis()))
    assert "play = no in all rows: 35.7% (5 of 14)" in export_text(
        ID3Classifier(event="no").fit(*datasets.load_tennis())
    )


def test_leaf_text_includes_rate_total_and_exposure():
    model = CARTRegressor(pruning=None).fit([[0], [0], [1]], [1, 2, 8], exposure=[2, 4, 0.5])
    assert export_text(model).split("\n")[0] == "x0 = 0: 0.5 (2 rows, total 3, exposure 6)"


def test_rules_are_sorted_by_rate_with_cumulative_shares():
    rule_columns = rules(CARTClassifier(pruning=None).fit(X, Y)).to_dict()
    assert (rule_columns["leaf"], rule_columns["events"], rule_columns["training_rate"]) == (
        [2, 1],
        [40, 20],
        [0.2, 0.025],
    )
    assert (rule_columns["cumulative_rows"], rule_columns["cumulative_events"]) == ([0.2, 1], [40 / 60, 1])


def test_csv_and_excel_outputs_do_not_contain_formulas(run):
    table = pd.DataFrame({"=A1": ["=1+1", "http://x"] * 30, "y": ["=2+2", "@b"] * 30})
    table.to_csv("table.csv", index=False)
    run("fit", "table.csv", "-o", "model.json")
    run("predict", "model.json", "table.csv", "--keep", "=A1", "-o", "scores.xlsx")
    run("show", "model.json", "--rules", "-o", "rules.xlsx")
    run("show", "model.json", "--rules", "-o", "rules.csv")
    scores, rule_rows = (
        CalamineWorkbook.from_path(f"{name}.xlsx").get_sheet_by_index(0).to_python() for name in ("scores", "rules")
    )
    assert scores[:3] == [["=A1", "prediction"], ["=1+1", "=2+2"], ["http://x", "@b"]]
    assert rule_rows[1][1:4] == ["=A1 = http://x", "@b", 30]
    assert pl.read_csv("rules.csv")["rule"][0] == "'=A1 = http://x"


@pytest.mark.parametrize("table", [make_special_character_table(), (X, Y)])
def test_sideways_plot_has_16_by_9_aspect_ratio(table):
    picture = plot_tree(CARTClassifier().fit(*table), sideways=True)
    assert picture.width / picture.height == pytest.approx(16 / 9)


def test_plot_shows_counts_of_supplied_rows():
    model = CARTClassifier(pruning=None).fit(X, Y)
    texts = extract_svg_texts(plot_tree(model, X={"debt": [1, 1, 1, 1]}, y=["yes", "no", "no", "no"]))
    assert {"25.0%", "1 of 4", "no rows"} <= set(texts)
    assert any("4 other rows" in text for text in texts)


def test_long_names_keep_distinguishing_suffixes():
    table = pd.read_csv(INPUTS / "long_names.csv")
    texts = extract_svg_texts(plot_tree(ID3Classifier().fit(table.iloc[:, :2], table["returns"])))
    assert any(text.endswith("desk?") for text in texts)
    assert any(text.endswith("bar?") for text in texts)


@given(st.lists(st.lists(st.sampled_from(["a", "bee", "unpronounceable" * 2]), min_size=1, max_size=9).map(" ".join)))
def test_distinct_names_get_distinct_labels_without_split_words(names):
    labels = wrap_labels(names, 12, 2)
    assert len(set(map(tuple, labels.values()))) == len(set(names))
    assert all({*" ".join(lines).split()} <= {*name.split(), "…"} for name, lines in labels.items())


def test_missing_value_marker_appears_only_for_columns_with_missing_values():
    complete_data_model = CARTClassifier(pruning=None).fit(X, Y)
    assert not any("*" in text for text in extract_svg_texts(plot_tree(complete_data_model)))
    X_with_missing = {"debt": X["debt"], "age": [None] * 800 + list(range(200))}
    assert any(
        "*" in text
        for text in extract_svg_texts(plot_tree(CARTClassifier(first_splits=["debt"]).fit(X_with_missing, Y)))
    )


def test_prune_reports_held_out_loss_and_sequence_marks_current_model(run):
    loans = pd.read_csv(ROOT / "examples" / "loans.csv")
    save(model := CARTClassifier().fit(loans.iloc[:, 1:-1], loans["defaulted"]), "model.json")
    (held_out,) = json.loads(run("prune", "model.json", "--leaves", 2, "--json").out)["held_out"]
    assert (held_out["value"], held_out["is_this_tree"]) == (model.pruning_table_["held_out_loss"][1], True)
    assert "Held-out Brier score with 2 leaves" in run("prune", "model.json", "--leaves", 2).out
    lines = run("show", "model.json", "--sequence").out.split("\n")
    assert "held-out Brier score" in lines[0]
    assert [line.split()[1] for line in lines if "this model" in line] == [str(model.get_n_leaves())]
