"""Every record gets one prediction, in order, and the same one through every interface."""

import contextlib
import csv
import datetime as dt
import io
import re
import sqlite3
import warnings
from pathlib import Path

import engines
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import INPUTS, load_penguins

from hornbeam import CARTClassifier, export_python, export_sql, load, read_table, save
from hornbeam.data.data_warnings import DataWarning
from hornbeam.io import files
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.options import ReadOptions
from hornbeam.workflows.batch_prediction import iter_feature_batches


def fit_model(run, data, *options):
    run("fit", data, "--no-estimate", "--output", "m.json", *options)
    return load("m.json")


def write_input(content):
    Path("new").write_text(content, "utf-8")
    return "new"


def run_predict(run, data, *options):
    return run("predict", "m.json", data, *options).out.split()[1:]


@pytest.mark.parametrize(
    ("data", "n_records"),
    [
        (INPUTS / "two_numbers_empty_row.csv", 3),
        (INPUTS / "two_numbers_first_row_missing.csv", 4),
        ('a\n0.9\n""\n0.1\n', 3),
        ("a\n0.9\n\n0.1\n", 3),
        ("a,b\n,\n,\n0.9,1\n,\n", 4),
        ("id,a,b\nAl,0.9,1\nBo,0.1,2\nSum,0.2,2\n", 3),
        ("id,a,b\nAl,0.9,1\n\nBo,0.1,2\nSum,1.0,3\n", 2),
        ("id,a,b\n", 0),
    ],
)
def test_each_record_gets_a_prediction(run, data, n_records):
    fit_model(run, INPUTS / "two_numbers.csv")
    assert len(run_predict(run, write_input(data) if isinstance(data, str) else data)) == n_records


@pytest.mark.parametrize(
    ("training_file", "data", "message_pattern"),
    [
        ("two_numbers.csv", INPUTS / "two_numbers_cut_off.csv", "line 4 has 1 cell, but the table has 3"),
        ("two_numbers.csv", "a,b\n0.9,1\npending,2\n", "'pending' in column 'a', line 3, is not a number.*--na"),
        ("two_numbers.csv", 'a,b\n"1,250",1\n', "'1,250' in column 'a', line 2.*--decimal"),
        ("two_numbers.csv", "a,b\n12%,1\n", "not a number with no unit"),
        ("percent.csv", INPUTS / "percent_without_sign.csv", "'12' in column 'x', line 2.*the unit '%'"),
        ("kilograms.csv", INPUTS / "kilograms_as_grams.csv", "'900 g' in column 'x', line 2.*the unit 'kg'"),
        ("decimal_comma.csv", "x\n4.200\n4.25\n", "'4.200' in column 'x', line 2.*--decimal"),
        ("day_first.csv", "x\n01/02/2024\n01/31/2024\n", "'01/31/2024' in column 'x', line 3.*the day first"),
        ("day_first.csv", "x\n2024-01-02T10:00Z\n", "has a time zone, but the column has none"),
    ],
)
def test_predict_rejects_cell_that_violates_column_format(run, training_file, data, message_pattern):
    fit_model(run, INPUTS / training_file)
    out, err = run("predict", "m.json", write_input(data) if isinstance(data, str) else data, status=1)
    assert (out, bool(re.search(message_pattern, err))) == ("", True), err


@pytest.mark.parametrize(
    ("training_file", "data", "options", "values"),
    [
        ("decimal_comma.csv", INPUTS / "decimal_comma_new.tsv", {}, [4200]),
        ("decimal_comma.csv", "x\n4200.5\n", {}, [4200.5]),
        ("decimal_comma.csv", "x\n4.200\n", {"decimal": "."}, [4.2]),
        ("kilograms.csv", "x\n12\n13 kg\n", {}, [12, 13]),
        ("money.csv", 'x\n"$1,200"\n1200\n', {}, [1200, 1200]),
        ("day_first.csv", "x\n01/02/2024\n2024-02-01\n", {}, [dt.date(2024, 2, 1)] * 2),
    ],
)
def test_the_saved_format_is_applied_and_plain_values_are_accepted(run, training_file, data, options, values):
    model = fit_model(run, INPUTS / training_file)
    assert read_table(write_input(data) if isinstance(data, str) else data, model, **options)["x"].to_list() == values


def test_model_fitted_on_dataframe_infers_format_from_file(run):
    table = read_table(INPUTS / "percent.csv")
    model = CARTClassifier().fit(table.select("x"), table["y"])
    assert read_table(INPUTS / "percent.csv", model)["x"].equals(table["x"])


def test_naive_timestamps_are_rejected_for_timezone_aware_column(run):
    rows = "".join(f"2024-01-01T{hour:02}:00+09:00,{hour > 11}\n" for hour in range(24))
    model = fit_model(run, write_input(f"x,y\n{rows}"), "--pruning", "none")
    assert "has no time zone" in run("predict", "m.json", write_input("x\n2024-01-01 10:00\n"), status=1).err
    with pytest.raises(ValueError, match="'x' had a time zone"):
        model.predict({"x": [dt.datetime(2024, 1, 1, 10)]})
    with pytest.raises(ValueError, match="pass a zoned date"):
        engines.run_python(model, pd.DataFrame({"x": ["2024-01-01 10:00"]}))
    assert predict_in_sqlite(model, [["x"], ["2024-01-01 10:00"], ["2024-01-01T10:00+09:00"]]) == [None, "False"]


def predict_in_sqlite(model, rows):
    """Return the predictions of `model` for `rows` (header first), loaded into SQLite as TEXT columns."""
    names, *rows = rows
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (" + ", ".join(f'"{name.strip()}" TEXT' for name in names) + ")")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(names))})", rows)
        return [row[0] for row in database.execute(export_sql(model, "sqlite"))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["cart", "c45"])
@pytest.mark.parametrize("name", ["space_after_comma", "padded_codes"])
def test_level_predictions_match_across_cli_pandas_and_exports(run, name, algorithm):
    path = INPUTS / f"{name}.csv"
    model, X = fit_model(run, path, "--algorithm", algorithm), pd.read_csv(path)[["x"]]
    expected = run_predict(run, path)
    assert expected == pd.read_csv(path)["y"].tolist() == model.predict(X).tolist()
    assert engines.run_python(model, X)[0] == expected
    for dialect in ("sqlite", "duckdb"):
        with engines.connect(dialect) as database:
            assert list(engines.run_sql(database, dialect, model, X)[0]) == expected
    if algorithm == "cart":
        assert engines.run_onnx(model, X.astype(str))[0].tolist() == expected


def test_predict_warns_when_pandas_strips_leading_zeros(run):
    model = fit_model(run, write_input("x,y\n" + "007,a\n7,b\n" * 20))
    with pytest.warns(DataWarning, match="cannot tell the level '007' from 7"):
        model.predict(pd.read_csv("new"))


def test_predict_warns_when_pandas_parses_level_as_missing(run):
    path = INPUTS / "level_named_none.csv"
    model = fit_model(run, path)
    with warnings.catch_warnings(action="error"):
        assert model.predict(read_table(path, model)).tolist() == run_predict(run, path)
    with pytest.warns(DataWarning, match="not its level 'None'"):
        model.predict(pd.read_csv(path))


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
@pytest.mark.parametrize("name", ["percent", "money", "day_first", "two_numbers"])
def test_text_values_are_parsed_or_rejected_by_every_interface(run, name, algorithm):
    path = INPUTS / f"{name}.csv"
    model, expected = fit_model(run, path, "--algorithm", algorithm), run_predict(run, path)
    assert model.predict(pd.read_csv(path)).tolist() == model.predict(pl.read_csv(path)).tolist() == expected
    rows = list(csv.reader(io.StringIO(path.read_text())))
    assert predict_in_sqlite(model, rows) == (expected if name == "two_numbers" else [None] * 200)
    all_missing_predictions = model.predict([dict.fromkeys(rows[0])]).tolist()
    assert predict_in_sqlite(model, [rows[0], [""] * 3]) == all_missing_predictions
    if name != "two_numbers":
        with pytest.raises(ValueError, match="column 'x' holds"):
            engines.run_python(model, pd.read_csv(path))


def test_unseen_levels_and_unexpected_missing_values_are_counted(run, monkeypatch):
    model = fit_model(run, write_input("kind,size,y\n" + "red,1,a\nblue,1,b\nblue,9,c\n" * 20))
    monkeypatch.setattr(files, "BATCH_SIZE", 500)
    err = run("predict", "m.json", write_input("kind,size\n" + "green,\nRED,\nred,\n" * 100)).err
    assert "Column 'kind' has a level that training never saw in 100 rows: 'green' (100)." in err
    assert "Column 'size' is missing in 300 rows, but was never missing in training." in err
    assert "new spelling in 100 rows: read 'RED' as 'red'" in err
    with pytest.warns(DataWarning) as caught:
        predictions = model.predict(pd.read_csv("new"))
    assert [str(warning.message) for warning in caught] == err.splitlines()
    assert predictions.tolist() == run_predict(run, "new") == engines.run_python(model, pd.read_csv("new"))[0]


def test_pandas_columns_are_matched_by_label_of_any_type():
    class DataFrameSubclass(pd.DataFrame):
        @property
        def _constructor(self):
            return DataFrameSubclass

    X, y = load_penguins()
    numbered = X.set_axis(range(X.shape[1]), axis=1)
    for table in (numbered, numbered.iloc[:, ::-1], DataFrameSubclass(X)):
        model = CARTClassifier().fit(table, y)
        assert model.predict(table.iloc[:, ::-1]).tolist() == model.predict(table).tolist()


def test_categorical_timestamp_predictions_match_across_interfaces():
    times = pd.DataFrame({"x": pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:00", "2024-01-02 00:00"] * 10)})
    model = CARTClassifier(categorical_features=["x"]).fit(times, ["a", "b", "c"] * 10)
    row_predictions = [model.predict(times[row : row + 1])[0] for row in range(3)]
    assert row_predictions == engines.run_python(model, times[:3])[0] == ["a", "b", "c"]
    for dialect in ("sqlite", "duckdb"):
        with engines.connect(dialect) as database:
            assert list(engines.run_sql(database, dialect, model, times[:3])[0]) == row_predictions


NUMBER_FORMATTERS = {
    "plain": lambda n: f"{n:.2f}",
    "thousands": lambda n: f"{n:,.2f}",
    "European": lambda n: f"{n:,.2f}".translate(str.maketrans(".,", ",.")),
    "money": lambda n: f"${n:,.2f}" if n >= 0 else f"(${-n:,.2f})",
    "percent": lambda n: f"{n * 100:.0f}%",
    "unit": lambda n: f"{n:.2f} kg",
}
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"]
LEVELS = ["red", "dark, blue", 'a "b"', "two\nlines", "007", "Total", "#1", "été"]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 9999),
    number=st.sampled_from(list(NUMBER_FORMATTERS)),
    date=st.sampled_from(DATE_FORMATS),
    missing=st.sampled_from(["", "NA", "?"]),
    layouts=st.lists(
        st.tuples(
            st.sampled_from(",;\t|"),
            st.sampled_from(["\n", "\r\n"]),
            st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
            st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            st.booleans(),
        ),
        min_size=2,
        max_size=2,
    ),
    batch_size=st.sampled_from([400, 1 << 20]),
)
def test_random_files_give_same_leaves_through_every_interface(run, seed, number, date, missing, layouts, batch_size):
    rng = np.random.default_rng(seed)

    def write_table(name, n_rows, layout):
        """Write `n_rows` random rows to the file `name` in `layout`, and return their unformatted values."""
        separator, line_terminator, encoding, quoting, has_title = layout
        values = [
            {
                "amount": round(rng.normal() * 2000, 2),
                "day": dt.date(2023, 1, 1) + dt.timedelta(int(rng.integers(700))),
                "kind": LEVELS[rng.integers(len(LEVELS))],
            }
            for _ in range(n_rows)
        ]
        with open(name, "w", encoding=encoding, newline="") as file:
            file.write(f"Report{line_terminator}{line_terminator}" * has_title)
            writer = csv.writer(file, delimiter=separator, lineterminator=line_terminator, quoting=quoting)
            writer.writerow(["amount", "day", "kind", "y"])
            for row in values:
                label = f"k{(row['amount'] > 0) + (row['day'].year > 2023) + (len(row['kind']) > 4)}"
                cells = [NUMBER_FORMATTERS[number](row["amount"]), row["day"].strftime(date), row["kind"]]
                for position in np.flatnonzero(rng.random(3) < 0.15):
                    cells[position], row[list(row)[position]] = missing, None
                writer.writerow([*cells, label])
        return values

    write_table("training", 80, layouts[0])
    model, values = (
        fit_model(run, "training", "--pruning", "none"),
        write_table("new", int(rng.integers(1, 60)), layouts[1]),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BATCH_SIZE", batch_size)
        cli_leaves = pl.read_csv(run("predict", "m.json", "new", "--leaf").out.encode())["leaf"].to_list()
    separator, _, encoding, _, has_title = layouts[1]
    text_frame = pd.read_csv("new", sep=separator, encoding=encoding, skiprows=2 * has_title, dtype=str)
    module = {}
    exec(export_python(model), module)
    with warnings.catch_warnings(action="ignore"):
        assert cli_leaves == model.apply(values).tolist()
        assert cli_leaves == model.apply(read_table("new", model)).tolist()
        assert cli_leaves == model.apply(text_frame).tolist() == model.apply(pl.from_pandas(text_frame)).tolist()
    assert cli_leaves == list(map(module["leaf"], values))
    with engines.connect("sqlite") as database:
        frame = pd.DataFrame(values).astype({"amount": float, "day": "M8[us]"})
        assert cli_leaves == list(engines.run_sql(database, "sqlite", model, frame)[2])


def test_export_warns_that_percentages_are_fractions(run):
    run("fit", INPUTS / "percent.csv", "--output", "model.json")
    for export_format in ("sql", "pmml"):
        output = run("export", "model.json", "--to", export_format)
        assert "12% must be given as 0.12" in output.err
        assert "as 0.12" in output.out


def test_expected_count_equals_rate_times_exposure(run):
    claims = INPUTS.parent.parent / "examples" / "claims.csv"
    run("fit", claims, "--exposure", "years", "--output", "model.json")
    assert "is a rate per unit of exposure" in run("predict", "model.json", claims).err
    run("predict", "model.json", claims, "--exposure", "years", "--interval", 0.8, "--output", "expected.csv")
    predictions, policies = read_table("expected.csv"), read_table(claims)
    np.testing.assert_allclose(predictions["expected"], predictions["prediction"] * policies["years"])
    assert (predictions["prediction"] <= predictions["upper"]).all()


def test_batch_size_does_not_shrink_with_class_count(run):
    save(CARTClassifier(pruning=None, max_depth=2).fit({"x": range(2000)}, [f"c{i}" for i in range(2000)]), "m.json")
    model = load("m.json").model_
    table = files.read_content(b"x\n" + b"1\n" * 5000, ReadOptions())
    assert [len(cells) for _, cells in iter_feature_batches(model, table, ModelReader(ReadOptions()))] == [4096, 904]
