"""Every reader and export raises or returns no prediction for a value whose scale differs from training."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path

import engines
import pandas as pd
import polars as pl
import pytest
from support import INPUTS

from hornbeam import CARTClassifier, export_pmml, export_python, load, read_table
from hornbeam.export.units import convert_percentages

POINTS, SHARES = pd.DataFrame({"rate": [12.0, 30.0]}), pd.DataFrame({"rate": [0.12, 0.30]})
EXPECTED = ["good", "bad"]


@pytest.fixture(params=["cart", "c45"])
def model(request, run):
    run("fit", INPUTS / "percent_rates.csv", "--algorithm", request.param, "--output", "model.json")
    return load("model.json")


def write_table(frame, suffix):
    writers = {"jsonl": "write_ndjson", "xlsx": "write_excel", "parquet": "write_parquet", "csv": "write_csv"}
    getattr(pl.from_pandas(frame), writers[suffix])(path := f"rates.{suffix}")
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet", "csv"])
def test_every_reader_rejects_percentage_points_without_scale_option(run, model, suffix):
    path = write_table(POINTS, suffix)
    assert "--percentages" in run("predict", "model.json", path, status=1).err
    with pytest.raises(ValueError, match="in column 'rate'"):
        read_table(path, model)
    assert run("predict", "model.json", path, "--percentages", "points").out.split()[1:] == EXPECTED
    options = ["--percentages", "shares"] * (suffix == "csv")
    assert run("predict", "model.json", write_table(SHARES, suffix), *options).out.split()[1:] == EXPECTED


def test_a_large_percentage_with_its_sign_is_accepted(run, model):
    Path("rates.csv").write_text("rate\n500%\n")
    assert run("predict", "model.json", "rates.csv").out.split()[1:] == model.predict({"rate": ["500%"]}).tolist()
    assert "would be 1,200%" in run("predict", "model.json", INPUTS / "percent_as_numbers.jsonl", status=1).err


@pytest.mark.parametrize("X", [POINTS, POINTS.to_numpy(), {"rate": ["7%", 12]}])
def test_predict_rejects_percentage_points(model, X):
    with pytest.raises(ValueError, match="12 in column 'rate'"):
        model.predict(X)


def test_predict_rejects_value_too_large_for_training_unit(run):
    Path("table.csv").write_text("income,y\n" + "".join(f"{i} k,{'ab'[i > 30]}\n" for i in range(10, 60)))
    run("fit", "table.csv", "--output", "model.json")
    assert load("model.json").predict({"income": [20, 90]}).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="reached 59 k; give it in that unit"):
        load("model.json").predict({"income": [20_000]})


@pytest.mark.parametrize(
    "dialect",
    [
        "sqlite",
        "duckdb",
        "postgres",
        *(pytest.param(name, marks=pytest.mark.heavy) for name in ("mysql", "clickhouse", "spark")),
    ],
)
def test_sql_returns_null_for_wrong_scale(model, dialect):
    rows = pd.DataFrame({"rate": [0.12, 0.30, 12, None]})
    with engines.connect(dialect) as database:
        predictions = engines.run_sql(database, dialect, model, rows)[0]
        assert predictions == (*EXPECTED, None, *model.predict(rows[3:]))
        assert (
            list(engines.run_sql(database, dialect, convert_percentages(model.model_, "points"), POINTS)[0]) == EXPECTED
        )


def test_python_export_raises_for_wrong_scale(run, model):
    assert engines.run_python(model, SHARES)[0] == EXPECTED
    with pytest.raises(ValueError, match=r"holds 12\.0; pass a number in the training unit"):
        engines.run_python(model, POINTS)
    for source in (
        export_python(model, percentages="points"),
        run("export", "model.json", "--to", "python", "--percentages", "points").out,
    ):
        exec(source, module := {})
        assert [module["predict"](row) for row in POINTS.to_dict("records")] == EXPECTED


@pytest.mark.parametrize("model", ["cart"], indirect=True)
def test_onnx_export_raises_for_wrong_scale(model):
    assert engines.run_onnx(model, SHARES)[0].tolist() == EXPECTED
    with pytest.raises(Exception, match="too large for its unit"):
        engines.run_onnx(model, POINTS)


@pytest.mark.heavy
@pytest.mark.parametrize("model", ["cart"], indirect=True)
def test_pmml_returns_no_prediction_for_wrong_scale(model):
    import pypmml

    engine = pypmml.Model.fromString(export_pmml(model))
    assert [engine.predict({"rate": rate})["prediction"] for rate in (0.12, 0.30, 12.0)] == [*EXPECTED, None]


@pytest.mark.parametrize(("label", "data_type"), [(2**31 - 1, "integer"), (2**31, "double"), (2**53 + 1, "string")])
def test_pmml_declares_nan_and_a_type_that_holds_the_classes(label, data_type):
    model = CARTClassifier().fit({"x": [0.5, 1.5] * 20}, pd.Series([1, label] * 20))
    feature, target = ElementTree.fromstring(export_pmml(model)).iterfind(".//{*}DataField")
    assert [value.attrib for value in feature] == [{"value": "NaN", "property": "missing"}]
    assert target.get("dataType") == data_type


def test_codes_without_leading_zeros_get_same_predictions():
    X, y = pd.DataFrame({"zip": ["01234", "90210", "00501"] * 20}), ["a", "b", "c"] * 20
    model, X_numeric = CARTClassifier().fit(X, y), X.astype(int)
    assert model.predict(X_numeric).tolist() == engines.run_python(model, X_numeric)[0] == y
    with engines.connect("sqlite") as database:
        assert list(engines.run_sql(database, "sqlite", model, X_numeric)[0]) == y
    ambiguous_model = CARTClassifier().fit({"code": ["07", "007"] * 20}, ["a", "b"] * 20)
    with pytest.raises(ValueError, match="leading zeros; pass text"):
        engines.run_python(ambiguous_model, pd.DataFrame({"code": [7]}))
