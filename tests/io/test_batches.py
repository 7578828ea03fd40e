"""`predict` reads a large file in batches and gives the same predictions as for a single batch."""

import datetime as dt
import gzip
import io
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from hornbeam import CARTClassifier, save
from hornbeam.cli import main
from hornbeam.io import files, parquet
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.utils import limits

ROW_COUNT = 600
LINES = [f"{n},{n % 7}.5,{'ab'[n % 2]},{'low' if n % 7 < 3 and n % 2 else 'high'}" for n in range(ROW_COUNT)]
HEADER, EXPECTED_LABELS = "key,size,kind,y", [line.split(",")[-1] for line in LINES]
PLAIN_CSV = "\n".join([HEADER, *LINES, ""])


def replace_line(index, line, lines=LINES):
    return "\n".join([HEADER, *lines[:index], line, *lines[index + 1 :], ""])


FILES = {
    "plain": PLAIN_CSV.encode(),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "Excel CSV": ("sep=;\nSales\n\n" + PLAIN_CSV.replace(",", ";")).replace("\n", "\r\n").encode(),
    "totals": f"{PLAIN_CSV}Total,2095,,\n".encode(),
    "empty rows": (PLAIN_CSV + ",,,\n" * 2000).encode(),
    "totals above empty rows": (f"{PLAIN_CSV}Total,2095,,\n" + ",,,\n" * 2000).encode(),
    "multiline cells": PLAIN_CSV.replace(",low", ',"l\no\nw"').replace(",high", ',"h\n\ni"').encode(),
    "non-ASCII in a later batch": replace_line(500, LINES[500] + "é").encode(),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, capsys):
    Path("train.csv").write_text(PLAIN_CSV)
    assert main(["fit", "train.csv", "--no-estimate", "--output", "model.json"]) == 0
    capsys.readouterr()
    monkeypatch.setattr(files, "BATCH_SIZE", 701)
    monkeypatch.setattr(parquet, "_CELLS_PER_BATCH", 400)


def read_batches(path):
    return files.read_batches(path, ReadOptions(), ExpectedColumns(["size"], [], "y", had_header=True), id)


def run_predict(content, *options):
    Path("new").write_bytes(content)
    return main(["predict", "model.json", "new", "--keep", "key", "--output", "out.csv", *options])


def assert_expected_predictions():
    assert pl.read_csv("out.csv").rows() == list(enumerate(EXPECTED_LABELS))


@pytest.mark.parametrize("name", [*FILES, "parquet"])
def test_every_row_is_predicted_in_order(name):
    pl.read_csv("train.csv").write_parquet(buffer := io.BytesIO(), row_group_size=100)
    assert run_predict(FILES.get(name, buffer.getvalue())) == 0
    assert_expected_predictions()
    assert len(list(read_batches("new"))) > 2


def test_unsplittable_formats_are_predicted_correctly():
    cr_terminated = replace_line(3, '3,3.5,b,"a\vb"').replace("\n", "\r").replace("\v", "\n").encode()
    for content in (
        PLAIN_CSV.encode("utf-16"),
        cr_terminated,
        gzip.compress(pl.read_csv("train.csv").write_ndjson().encode()),
    ):
        assert run_predict(content) == 0
        assert_expected_predictions()


def test_first_batch_is_yielded_before_stdin_is_exhausted(monkeypatch):
    monkeypatch.setattr(files, "_BUFFER_SIZE", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join([HEADER, *LINES * 10]).encode())))
    first_batch = next(read_batches("-"))
    assert first_batch.frame.row(0) == tuple(LINES[0].split(","))
    assert sys.stdin.buffer.tell() < 10 * len(PLAIN_CSV) / 3


def test_missing_value_note_is_printed_once_across_batches(capsys):
    assert run_predict(PLAIN_CSV.replace(",6.5,", ",NA,").encode()) == 0
    assert capsys.readouterr().err.count("'size' is missing in 85 rows") == 1


COLUMN_SECTIONS = {
    "decimal comma, missing, then ambiguous": ("12,5", "", "1.250"),
    "missing value token": ("{}", "unknown", "{}"),
    "day first, missing, then ambiguous": ("25/06/2023", "", "03/07/2023"),
}


def predict_batched_and_unbatched(content, monkeypatch):
    results = []
    for size in (701, 10**6):
        monkeypatch.setattr(files, "BATCH_SIZE", size)
        Path("new").write_text(content)
        assert main(["predict", "model.json", "new", "--output", "out.csv"]) == 0
        results.append(pl.read_csv("out.csv")["prediction"].to_list())
    return results


@pytest.mark.parametrize("name", COLUMN_SECTIONS)
def test_column_format_is_consistent_across_batches(name, monkeypatch):
    cells = [cell.format(n * 7) for cell in COLUMN_SECTIONS[name] for n in range(200)]
    training_values = [dt.date(2023, 6, 1), dt.date(2023, 7, 4)] if "/" in cells[0] else [5, 1000]
    save(CARTClassifier(pruning=None).fit({"x": training_values}, ["low", "high"]), "model.json")
    batched, unbatched = predict_batched_and_unbatched(
        "x;other\n" + "".join(f"{cell};abcdef\n" for cell in cells), monkeypatch
    )
    assert batched == unbatched
    assert "high" in unbatched


@pytest.mark.parametrize("empty_rows", [range(200), range(100, ROW_COUNT)])
def test_unnamed_column_keeps_its_index_in_batches_where_it_is_empty(empty_rows, monkeypatch):
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 3)).round(2)
    X[empty_rows, 1] = np.nan
    save(model := CARTClassifier(pruning=None).fit(X, X[:, 2] > np.nan_to_num(X[:, 1])), "model.json")
    content = pl.DataFrame(X).fill_nan(None).write_csv(include_header=False)
    assert predict_batched_and_unbatched(content, monkeypatch) == [model.predict(X).tolist()] * 2


def test_empty_rows_over_limit_are_rejected(monkeypatch, capsys):
    monkeypatch.setattr(limits, "MAX_EMPTY_ROWS", 1000)
    assert run_predict(FILES["empty rows"]) == 1
    assert "too many empty rows" in capsys.readouterr().err


def test_empty_parquet_input_gives_empty_output():
    pl.read_csv("train.csv").clear().write_parquet("none.parquet")
    assert main(["predict", "model.json", "none.parquet", "--output", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet").shape == (0, 1)


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        (replace_line(500, "cut,1"), "line 502 has 2 cells"),
        (replace_line(300, '300,1.5,"a,low'), "quote that opens in line 302"),
        (
            replace_line(500, '1,"1,5",a,low', ["1,1.000,a,low"] * ROW_COUNT),
            "'1,5' in column 'size', line 502.*--decimal",
        ),
        (replace_line(500, "1,1.5 €,a,low"), "'1.5 €' in column 'size', line 502, is not a number with no unit"),
        (replace_line(300, "1," * 1000), "too many characters in a line"),
    ],
    ids=range(5),
)
def test_error_in_later_batch_is_reported_and_writes_no_output(content, message_pattern, capsys, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 1000)
    assert run_predict(content.encode()) == 1
    assert re.search(message_pattern, capsys.readouterr().err)
    assert not Path("out.csv").exists()
