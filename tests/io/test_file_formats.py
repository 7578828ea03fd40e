"""Unusual but valid files are parsed correctly."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from support import INPUTS

from hornbeam import CARTClassifier, export_text, load, read_table
from hornbeam.io import inference, model_reader


def get_fit_summary(run, *arguments):
    return json.loads(run("fit", *arguments, "--no-estimate", "--json", "--output", "model.json").out)


def test_class_named_na_requires_explicit_na_option(run):
    path = INPUTS / "class_named_na.csv"
    assert "'NA' in the target 'region' may be a missing value, or a class" in run("fit", path, status=1).err
    assert get_fit_summary(run, path, "--na", "")["classes"] == ["APAC", "EU", "LATAM", "NA"]
    assert get_fit_summary(run, path, "--na", "NA")["classes"] == ["APAC", "EU", "LATAM"]
    Path("answers.csv").write_text("x,y\n" + "1,YES\n2,NO\n3,NA\n" * 9)
    assert get_fit_summary(run, "answers.csv")["rows"] == 18


def test_quantity_with_identifier_like_name_is_kept(run):
    assert get_fit_summary(run, INPUTS / "average_ticket.csv")["importances"] == {"average_ticket": 1, "visits": 0}


@pytest.mark.parametrize("template", ["{}", "C-{}"])
@pytest.mark.parametrize("name", ["ID", "customer"])
def test_identifier_with_missing_values_is_excluded(run, name, template):
    table = pl.read_csv(INPUTS / "identifier_with_missing.csv")
    table.select(pl.format(template, "ID").alias(name), "age", "bad").write_csv("table.csv")
    assert get_fit_summary(run, "table.csv")["columns"] == {"age": "number"}


def test_columns_aligned_with_spaces_and_tab_are_parsed():
    table = read_table(INPUTS / "aligned_with_tab.data")
    assert (table.shape, table.row(0)) == ((40, 5), (17.1, 4, 3315, 3, "alder city"))


def test_evaluate_error_lists_unknown_classes(run):
    get_fit_summary(run, INPUTS / "final_period.csv")
    error = run("evaluate", "model.json", INPUTS / "final_period_test.csv", status=1).err
    assert "classes ('high', 'low'); it holds 'high.', 'low.'" in error


@pytest.mark.parametrize("text", ["Mar-2018", "March 2018", "2018-Mar", "MAR2018"])
def test_month_string_is_parsed_as_date(text):
    Path("table.csv").write_text(f"issued,y\n{text},a\n")
    assert read_table("table.csv")["issued"].to_list() == [dt.date(2018, 3, 1)]


def test_month_strings_are_accepted_as_time_column(run):
    assert "latest" in run("fit", INPUTS / "month_names.csv", "--time", "issued").out
    table = pd.read_csv(INPUTS / "month_names.csv")
    by_text, by_date = (
        CARTClassifier().fit(table[["score"]], table["bad"], time=time).pruning_table_
        for time in (table["issued"], pd.to_datetime(table["issued"], format="%b-%Y"))
    )
    np.testing.assert_equal(by_text, by_date)


@pytest.mark.parametrize("name", ["x^2", "PAR1"])
def test_header_starting_with_magic_bytes_is_parsed_as_csv(name):
    Path("table.csv").write_text((INPUTS / "header_like_zlib.csv").read_text().replace("x^2", name))
    assert (read_table("table.csv").columns, read_table("table.csv").height) == ([name, "y"], 40)


@pytest.mark.parametrize(
    ("words", "encoding"),
    [(["กรุงเทพมหานคร", "เชียงใหม่"], "cp874"), (["Šiaulių rajonas", "Klaipėdos miestas"], "cp1257")],
)
def test_thai_and_baltic_encodings_are_detected(words, encoding):
    Path("table.csv").write_text("x,y\n" + "".join(f"{i},{words[i % 2]}\n" for i in range(60)), encoding)
    assert set(read_table("table.csv")["y"]) == set(words)


def test_non_ascii_separator_is_supported():
    Path("table.csv").write_text('色泽，密度\n"青绿，深"，0.697\n乌黑，0.774\n', "utf-8")
    assert read_table("table.csv", separator="，").rows() == [("青绿，深", 0.697), ("乌黑", 0.774)]


def test_uncomputed_formula_next_to_computed_formula_is_rejected():
    with xlsxwriter.Workbook("table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["a", "double", "triple"])
        sheet.write(1, 0, 2)
        sheet.write_formula(1, 1, "=A2*2", value=4)
        sheet.write_formula(1, 2, "=A2*3")
    with pytest.raises(ValueError, match="formula in cell C2 has no saved value"):
        read_table("table.xlsx")


@pytest.mark.parametrize(
    "column",
    [
        pd.period_range("2020-01", periods=60, freq="M").insert(0, pd.NaT)[:60],
        pd.period_range("2020-01", periods=60, freq="Q-MAR"),
        pd.date_range("2020-01-01", periods=60, freq="h", tz=dt.timezone(dt.timedelta(hours=5, minutes=30))),
    ],
    ids=["months", "fiscal quarters", "fixed offset"],
)
def test_parquet_temporal_columns_match_dataframe_fit(run, column):
    frame = pd.DataFrame({"when": column, "y": ["early"] * 30 + ["late"] * 30})
    frame.to_parquet("table.parquet")
    get_fit_summary(run, "table.parquet")
    assert export_text(load("model.json")) == export_text(CARTClassifier().fit(frame[["when"]], frame["y"]))
    assert run("predict", "model.json", "table.parquet").out.split()[1:] == frame["y"].tolist()
    run("predict", "model.json", "table.parquet", "--keep", "when")


def test_arrow_column_with_fixed_utc_offset_matches_pandas():
    times = pd.date_range("2020-01-01", periods=60, freq="h", tz=dt.timezone(dt.timedelta(hours=5, minutes=30)))
    frame, y = pd.DataFrame({"when": times}), [0] * 30 + [1] * 30
    assert export_text(CARTClassifier().fit(pa.table(frame), y)) == export_text(CARTClassifier().fit(frame, y))


@pytest.mark.parametrize("values", [[0.0, np.nan, 2.5], [0, 0, 3], [False, False, True]])
def test_pandas_sparse_column_matches_dense_column(values):
    dense, y = pd.DataFrame({"x": values * 20}), [0, 0, 1] * 20
    sparse = pd.DataFrame({"x": pd.arrays.SparseArray(values * 20)})
    assert export_text(CARTClassifier().fit(sparse, y)) == export_text(CARTClassifier().fit(dense, y))


def test_reading_for_a_model_scans_each_column_once(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).integers(99, size=(50, 30))).add_prefix("x")
    frame.to_csv("table.csv", index=False)
    model, calls = CARTClassifier().fit(frame, frame["x0"] > 50), []

    def record_calls(module, name):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: calls.append(name) or original(*arguments))

    record_calls(model_reader, "scan_column")
    record_calls(model_reader, "detect_conventions")
    record_calls(inference, "detect_conventions")
    assert read_table("table.csv", model).shape == (50, 30)
    assert (calls.count("scan_column"), calls.count("detect_conventions")) == (30, 1)
