"""A model stores only the name and the kind of a column that it cannot use."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import CLASSIFIERS, INPUTS, assert_same_tree, load_penguins

import hornbeam
from hornbeam import CARTClassifier, load, prune, save

EMAILS = INPUTS / "email_addresses.csv"


def read_emails(noise=0.0):
    table = pd.read_csv(EMAILS)
    is_flipped = np.random.default_rng(0).random(len(table)) < noise
    return table[["email", "x"]], table["y"].where(~is_flipped, table["y"].map({"a": "b", "b": "a"}))


def test_cli_outputs_omit_values_of_unused_columns(run):
    outputs = [run("fit", EMAILS, "--output", "model.json", "--plot", "page.html")]
    outputs.append(run("report", "model.json", EMAILS, "--test", EMAILS, "--output", "report.html"))
    outputs.append(run("refit", "model.json", EMAILS, "--output", "refit.json"))
    outputs += [run("export", "model.json", "--to", to, "-o", f"tree.{to}") for to in ("onnx", "sql", "python", "pmml")]
    assert not [path.name for path in Path().iterdir() if b"example.org" in path.read_bytes()]
    assert "example.org" not in repr(outputs)
    assert "106 levels" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_pickle_and_pruning_sequence_omit_values_of_unused_columns(noise):
    X, y = read_emails(noise)
    model = CARTClassifier().fit(X, y)
    for estimator in (model, prune(model, leaves=20), hornbeam.edit(model, X, y).model, hornbeam.refit(model, X, y)):
        assert b"example.org" not in pickle.dumps(estimator)


def test_redacted_model_can_be_expanded_on_remaining_columns():
    model = CARTClassifier().fit(*read_emails(noise=0.1))
    assert [prune(model, leaves=count).get_n_leaves() for count in (1, 2, 3, 4)] == [1, 2, 3, 4]


def test_unused_numeric_column_stores_no_statistics_or_format(run):
    rows = [f"{i % 41}%,{-999 if i % 7 == 0 else i % 13},{i % 2},{'ab'[i % 2]}" for i in range(200)]
    Path("table.csv").write_text("\n".join(["share,count,x,y", *rows]))
    run("fit", "table.csv", "--na", "-999", "--output", "model.json")
    document = json.loads(Path("model.json").read_text())
    assert [(column["format"], column["spellings"]) for column in document["columns"][:2]] == [(None, {})] * 2
    assert document["missing_shares"] == [None, None, 0]
    table = hornbeam.read_table("table.csv", load("model.json"))
    assert (table["share"].max(), table["count"].min()) == (0.4, 0)
    editor = hornbeam.edit(load("model.json"), pd.read_csv("table.csv"), table["y"]).split(0, "share <= 20%")
    assert editor.model.apply({"share": ["5%", "30%"], "count": [0, 0], "x": [0, 0]}).tolist() == [1, 2]


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_redacted_column_type_is_inferred_again_on_demand(learner):
    X, y = load_penguins()
    settings = {
        "max_depth": 1,
        "pruning": None,
        "ordered": {"sex": ["male", "female"]},
        "categorical_features": ["year"],
    }
    save(learner(**settings).fit(X, y), "model.json")
    model = load("model.json")
    assert {column.name for column in model.model_.schema.columns if column.is_redacted} == {"island", "sex", "year"}
    fresh, resumed = (hornbeam.edit(start, X, y) for start in (learner(**settings), model))
    assert fresh.candidates(0).to_dict() == resumed.candidates(0).to_dict()
    assert all(column.gain is not None for column in hornbeam.split_table(model, X, y).candidates)
    save(resumed.split(0, "island").model, "edited.json")
    assert_same_tree(load("edited.json"), fresh.split(0, "island").model)
    assert load("edited.json").predict(X).tolist() == fresh.model.predict(X).tolist()
