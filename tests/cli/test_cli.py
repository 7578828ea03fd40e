import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import ROOT, assert_same_tree, load_penguins, make_mixed_table, make_special_character_table

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, load, save
from hornbeam.cli.console import format_as_option
from hornbeam.learners import settings
from hornbeam.learners.configuration import settings_to_dict

PENGUINS = str(ROOT / "examples" / "penguins.csv")


@pytest.fixture
def model(run):
    run("fit", PENGUINS, "--no-estimate", "--output", "model.json")
    return load("model.json")


def test_fit_reports_inferred_settings_and_matches_library_tree(run):
    out, err = run("fit", PENGUINS, "--output", "model.json", "--plot", "tree.svg")
    assert "Target: species (the last column); classification" in err
    assert "Categories: island (3), sex (2)" in err
    assert "flipper_length_mm <= 206" in out
    assert "Accuracy on unseen rows: 9" in out
    assert Path("tree.svg").read_text("utf-8").startswith("<svg")
    assert_same_tree(load("model.json"), CARTClassifier().fit(*load_penguins()), exact=True)


def test_estimate_is_at_chance_level_on_noise(run):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(600, 5))).add_prefix("x").assign(y=rng.integers(0, 2, 600)).to_parquet(
        "noise.parquet"
    )
    assert json.loads(run("fit", "noise.parquet", "--pruning", "none", "--json").out)["estimate"]["accuracy"] < 0.57
    assert "single leaf, because no split stood up to both its significance test" in run("fit", "noise.parquet").out
    assert "Shown to depth" in run("fit", "noise.parquet", "--algorithm", "id3").out


def test_every_learner_setting_has_a_cli_option(run):
    help_words = run("fit", "--help").out.split()
    for learner in settings.LEARNER_SETTINGS:
        assert set(map(format_as_option, settings_to_dict(learner()))) <= set(help_words)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--algorithm c45 --confidence 0.1 --no-subtree-raising", C45Classifier(confidence=0.1, subtree_raising=False)),
        (
            "--class-weight Gentoo=3 --costs 0,1,1;9,0,1;1,1,0",
            CARTClassifier(class_weight={"Gentoo": 3}, costs=[[0, 1, 1], [9, 0, 1], [1, 1, 0]]),
        ),
        (
            "--min-samples-leaf 0.1 --missing surrogate --cv 3",
            CARTClassifier(min_samples_leaf=0.1, missing="surrogate", cv=3),
        ),
        (
            "--categorical YEAR --pruning none --target Body-Mass-G",
            CARTRegressor(categorical_features=["year"], pruning=None),
        ),
    ],
)
def test_cli_options_are_passed_to_learner(run, arguments, expected):
    run("fit", PENGUINS, "--output", "model.json", *arguments.split())
    assert_same_tree(
        load("model.json"), expected.fit(*load_penguins("body_mass_g" if "--target" in arguments else "species"))
    )


def test_weight_group_ignore_and_validation_options_match_library(run):
    X, y = make_mixed_table(0, 300)
    X, weight, group = X.drop(columns="size"), np.arange(300) % 4, np.arange(300) // 10
    X.assign(y=y, w=weight, g=group, leak=y).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--weight", "w", "--group", "g", "--ignore", "leak", "-o", "m.json")
    assert_same_tree(load("m.json"), CARTClassifier().fit(X, y, weight, groups=group))
    X.assign(y=y)[200:].to_csv("v.csv", index=False)
    run("fit", "t.csv", "--ignore", "leak,w,g", "--validation", "v.csv", "--pruning", "reduced-error", "-o", "m.json")
    assert_same_tree(load("m.json"), CARTClassifier(pruning="reduced_error").fit(X, y, X_val=X[200:], y_val=y[200:]))


@pytest.mark.parametrize("start_index", [0, 1, 1001])
def test_row_number_column_and_rows_without_target_are_dropped_and_reported(run, start_index):
    table = pd.read_csv(PENGUINS)
    table.insert(0, "n", start_index + table.index)
    table.assign(species=table["species"].mask(table.index < 2)).to_csv("t.csv", index=False)
    out, err = run("fit", "t.csv", "--json")
    assert "Left out n, which only numbers the rows" in err
    assert "Left out 2 rows with no species" in err
    assert "n" not in json.loads(out)["columns"]


def test_saved_model_applies_merged_spellings(run):
    Path("t.csv").write_text("sex,y\n" + "male,a\nMALE ,a\nfemale,b\nmale,a\nNA,b\n" * 8)
    assert "'MALE ' as 'male'" in run("fit", "t.csv", "-o", "m.json").err
    assert load("m.json").predict(pd.DataFrame({"sex": ["MALE ", "NA", "female"]})).tolist() == ["a", "b", "b"]


@pytest.mark.parametrize("literals", [("TRUE", "FALSE"), ("true", "false")])
def test_model_fitted_on_boolean_strings_accepts_boolean_dtype(run, literals):
    Path("t.csv").write_text("flag,y\n" + f"{literals[0]},a\n{literals[1]},b\n" * 20)
    run("fit", "t.csv", "-o", "m.json")
    assert load("m.json").predict(pd.read_csv("t.csv"))[:2].tolist() == ["a", "b"]


def test_target_of_wrong_type_is_reported(run, model):
    Path("t.csv").write_text("x,day\n1,2024-01-01\n2,2024-01-02\n")
    assert "the target 'day' holds dates" in run("fit", "t.csv", status=1).err
    assert "none of the model's classes" in run("evaluate", "model.json", PENGUINS, "--target", "year", status=1).err
    with pytest.raises(ValueError, match="classes are like 'Adelie'"):
        model.score(load_penguins()[0], np.zeros(344))


@pytest.mark.parametrize("algorithm", ["id3", "c45", "cart"])
@pytest.mark.parametrize(
    "pair",
    [
        "1700000000 1700000030",
        "1 1.000000001",
        "1 1.0000000000000002",
        "1e-6 1.1e-6",
        "1e300 2e300",
        "-inf inf",
        "007 7",
        f"{2**53} {2**53 + 1}",
    ],
)
def test_close_values_in_a_file_are_separated(run, algorithm, pair):
    Path("t.csv").write_text("x,y\n" + "{},a\n{},b\n".format(*pair.split()) * 20)
    run("fit", "t.csv", "--algorithm", algorithm, "-o", "m.json")
    assert run("predict", "m.json", "t.csv").out.split()[1:] == ["a", "b"] * 20


def test_predict_parses_with_model_schema_and_preserves_row_order(run, monkeypatch):
    Path("t.csv").write_text("code,day,y\n" + "007,2024-01-05,a\n7,2024-01-05,b\nx,2024-01-05,a\n7,2024-03-01,a\n" * 9)
    run("fit", "t.csv", "-o", "m.json")
    monkeypatch.setattr("hornbeam.workflows.batch_prediction._CELLS_PER_BATCH", 8)
    monkeypatch.setattr(
        sys,
        "stdin",
        io.TextIOWrapper(io.BytesIO(b"Day;CODE;key\n5 Jan 2024;7;01\n5 Jan 2024;007;02\n1 Mar 2024;7;03\n")),
    )
    assert run("predict", "m.json", "-", "--keep", "key").out == "key,prediction\n01,b\n02,a\n03,a\n"


@pytest.mark.parametrize(
    ("name", "read_output"),
    [("o.csv", pd.read_csv), ("o.parquet", pd.read_parquet), ("o.jsonl", lambda p: pd.read_json(p, lines=True))],
)
def test_predict_output_file_matches_library_predictions(run, model, name, read_output):
    run("predict", "model.json", PENGUINS, "--proba", "--leaf", "--output", name)
    output_table, X = read_output(name), load_penguins()[0]
    assert (output_table["prediction"].tolist(), output_table["leaf"].tolist()) == (
        model.predict(X).tolist(),
        model.apply(X).tolist(),
    )
    np.testing.assert_allclose(output_table[[f"proba_{label}" for label in model.classes_]], model.predict_proba(X))


def test_predict_escapes_formula_labels_unless_raw(run):
    labels = ["=1+1", "@x", "-2+3", "+cmd", "+", "-1.5", "<=50K"]
    save(CARTClassifier(pruning=None).fit({"x": range(7)}, labels), "m.json")
    Path("t.csv").write_text("x\n" + "\n".join("0123456"))
    assert run("predict", "m.json", "t.csv").out.split()[1:] == [f"'{label}" for label in labels[:4]] + labels[4:]
    assert run("predict", "m.json", "t.csv", "--raw").out.split()[1:] == labels


def test_evaluate_metrics_match_scikit_learn(run, model):
    X, y = load_penguins()
    actual, predicted, probabilities = (
        json.loads(run("evaluate", "model.json", PENGUINS, "--json").out),
        model.predict(X),
        model.predict_proba(X),
    )
    assert actual["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert (actual["accuracy"], actual["baseline_accuracy"]) == pytest.approx((model.score(X, y), 152 / 344))
    assert actual["auc"] == pytest.approx(metrics.roc_auc_score(y, probabilities, multi_class="ovr"))
    assert actual["brier"] == pytest.approx(((probabilities - pd.get_dummies(y).to_numpy()) ** 2).sum(axis=1).mean())
    assert [row["f1"] for row in actual["classes"]] == pytest.approx(metrics.f1_score(y, predicted, average=None))
    X, y = load_penguins("body_mass_g")
    save(regressor := CARTRegressor().fit(X, y), "r.json")
    actual, predicted = json.loads(run("evaluate", "r.json", PENGUINS, "--json").out), regressor.predict(X)
    expected = [
        score(y, predicted)
        for score in (metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error)
    ]
    assert [actual["r2"], actual["rmse"], actual["mae"]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("show model.json --depth 1 --numbers", "[1] flipper_length_mm <= 206: Adelie"),
        ("show model.json --rules --markdown", "| leaf | species |"),
        ("show model.json --data DATA --class Gentoo", "95% interval"),
        ("show model.json --sequence", "held-out Brier score"),
        ("show model.json --importances --json", '[{"column": "flipper_length_mm"'),
        ("prune model.json --leaves 3", "3 leaves"),
        ("explain model.json DATA --row 344", "species: Chinstrap, with probability"),
        ("steps tennis", "outlook      0.2467      1.5774"),
        ("steps watermelon3 --algorithm cart --node 0", "Gini 0.4983"),
        ("steps model.json DATA --node 1", "bill_length_mm wins"),
        ("steps DATA --target body_mass_g --json", '"criterion": "squared_error"'),
        ("compare DATA --cv 3 --plot chart.svg", "majority   0.442"),
        ("export model.json --to sql --proof", "AS differences"),
        ("export model.json --to pmml", "<TreeModel"),
        ("export model.json --to sql --dialect sqlite --table birds", 'FROM "birds"'),
        ("export model.json --to python", "def predict(row)"),
        ("export model.json --to dot", "digraph"),
        ("export model.json --to dict", '"flipper_length_mm": {'),
        ("fit --help", "Examples:"),
    ],
)
def test_subcommand_prints_expected_output(run, model, command, expected):
    assert expected in run(*(PENGUINS if word == "DATA" else word for word in command.split())).out


def test_control_characters_in_names_are_escaped(run):
    X, y = make_special_character_table()
    X.assign(**{"\x1b[31m": y}).to_parquet("t.parquet")
    out, err = run("fit", "t.parquet", "--algorithm", "c45")
    assert "\x1b" not in out + err
    assert "two\\nlines" in out
    assert "$x$ <b> 纹理" in out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit model.json", "cannot read model.json"),
        ("fit DATA --target specis", "did you mean 'species'?"),
        ("fit DATA --max-depth 0", "--max-depth must be"),
        ("fit DATA --algorithm c45 --criterion gini", "C4.5 has no setting --criterion"),
        ("fit DATA --algorithm id3 --target body_mass_g", "ID3 only classifies"),
        ("fit DATA --output nowhere/m.json", "no such folder"),
        ("fit DATA --plot tree.gif", ".svg, .png, .pdf or .html"),
        ("fit DATA --dask --missing surrogate", "does not work on a Dask cluster"),
        ("predict model.json tennis", "there is no column 'island'"),
        ("predict DATA DATA", "not JSON"),
        ("predict model.json DATA --output model.json", "is an input"),
        ("explain model.json DATA --row 0", "from 1 to 344"),
        ("steps tennis --node 99", "no node 99"),
    ],
)
def test_invalid_input_prints_one_error_line(run, model, command, message):
    out, err = run(*(PENGUINS if word == "DATA" else word for word in command.split()), status=1)
    assert out == ""
    assert [message in line for line in err.splitlines() if line.startswith("hornbeam: ")] == [True]


def test_usage_error_prints_one_line(run):
    assert run("fit", PENGUINS, "--algorithm", "oak", status=2).err.count("\n") == 1


def test_fit_command_does_not_import_scikit_learn():
    script = f"import sys, hornbeam.cli; hornbeam.cli.main(['fit', {PENGUINS!r}]); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_broken_pipe_fails_with_empty_stderr(model):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run(
        [sys.executable, "-m", "hornbeam", "predict", "model.json", PENGUINS], stdout=write_fd, stderr=subprocess.PIPE
    )
    os.close(write_fd)
    assert (bool(process.returncode), process.stderr) == (True, b"")
