"""Output files preserve the computed values exactly and never overwrite a file of another kind."""

import datetime as dt
import json
import os
import shutil
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import python_calamine as calamine
from support import INPUTS

from hornbeam import export_sql, load, plot_tree, rules, save
from hornbeam.utils.files import open_atomic

RIGS = INPUTS / "rigs.csv"
COMMANDS = {
    "model": ["fit", RIGS, "--no-estimate", "--output"],
    "table": ["predict", "model.json", RIGS, "--output"],
    "picture": ["show", "model.json", "--plot"],
    "report": ["report", "model.json", RIGS, "--no-challenger", "--output"],
    "export": ["export", "model.json", "--to", "sql", "--output"],
}


@pytest.fixture(autouse=True)
def fitted_model(run):
    run(*COMMANDS["model"], "model.json")


@pytest.mark.parametrize(
    ("first_kind", "second_kind", "name"),
    [
        ("table", "model", "other.csv"),
        ("table", "model", "other.json"),
        ("table", "export", "other.txt"),
        ("table", "report", "other.xlsx"),
        ("report", "table", "other.xlsx"),
        ("report", "picture", "other.html"),
        ("model", "table", "other.json"),
        ("model", "export", "other.json"),
        ("model", "picture", "other.svg"),
        ("picture", "model", "other.svg"),
        ("export", "table", "other.txt"),
    ],
)
def test_output_overwrites_only_file_of_same_kind(run, first_kind, second_kind, name):
    for _ in range(2):
        run(*COMMANDS[first_kind], name)
    content = Path(name).read_bytes()
    assert f"{name} holds a" in run(*COMMANDS[second_kind], name, status=1).err
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("export_format", ["python", "pmml", "onnx", "dot", "dict"])
def test_export_overwrites_previous_export_with_any_suffix(run, export_format):
    for _ in range(2):
        run("export", "model.json", "--to", export_format, "--output", "tree.out")
    assert Path("tree.out").stat().st_size


def test_library_refuses_to_overwrite_file_of_another_kind():
    model = load("model.json")
    shutil.copy(RIGS, "table.csv")
    shutil.copy("model.json", "model.svg")
    for write in (
        lambda: save(model, "table.csv"),
        lambda: export_sql(model, path="table.csv"),
        lambda: rules(model).save("model.json"),
        lambda: plot_tree(model, "model.svg"),
    ):
        with pytest.raises(ValueError, match="would be replaced by"):
            write()


def test_two_outputs_cannot_share_a_path(run):
    assert "named for two outputs" in run("fit", RIGS, "-o", "a.svg", "--plot", "./a.svg", status=1).err
    assert "two outputs" in run("show", "model.json", "--plot", "a.svg", "--plot-pruning", "a.svg", status=1).err
    assert os.listdir() == ["model.json"]


def test_write_removes_temporary_file_of_killed_process(run):
    script = f"""if True:
        import os, signal
        from hornbeam.cli import main
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        main(["predict", "model.json", {str(RIGS)!r}, "--output", "scores.csv"])
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert len(list(Path().glob(".hornbeam-*.tmp"))) == 1
    run(*COMMANDS["table"], "scores.csv")
    assert sorted(os.listdir()) == ["model.json", "scores.csv"]


def test_concurrent_write_keeps_active_temporary_file():
    with open_atomic("scores.csv", "table") as first:
        first.write(b"first")
        with open_atomic("scores.csv", "table") as second:
            second.write(b"second")
    assert Path("scores.csv").read_text() == "first"


def predict_with_kept_column(run, column, output):
    pl.DataFrame({"key": column, "rigs": [1] * len(column)}).write_parquet("keys.parquet")
    run("predict", "model.json", "keys.parquet", "--keep", "key", "--output", output)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (
            pl.Series([Decimal("123456789012345678"), Decimal("123456789012345679")], dtype=pl.Decimal(18, 0)),
            ["123456789012345678", "123456789012345679"],
        ),
        (pl.Series([Decimal("12.50"), Decimal("0.12345678901234567")]), [12.5, "0.12345678901234567"]),
        (pl.Series([dt.date(1850, 6, 1), dt.date(2024, 1, 31)]), ["1850-06-01", dt.date(2024, 1, 31)]),
        (pl.Series([dt.time(14, 30, 5), dt.time(1, 2, 3, 4)]), [dt.time(14, 30, 5), "01:02:03.000004"]),
        (pl.Series([dt.timedelta(hours=50), dt.timedelta(seconds=-1)]), [dt.timedelta(hours=50), "-1.000000"]),
        (pl.Series([dt.datetime(2024, 1, 31, 1, 2, 3)]), [dt.datetime(2024, 1, 31, 1, 2, 3)]),
        (pl.Series([dt.datetime(2024, 1, 31, tzinfo=dt.UTC)]), ["2024-01-31 00:00:00+00:00"]),
        (pl.Series([1]).cast(pl.Datetime("ns")), ["1970-01-01 00:00:00.000000001"]),
        (pl.Series([b"\x00\xff"]), ["00ff"]),
        (pl.Series([[1, 2]]), ["[1, 2]"]),
    ],
)
def test_kept_column_is_lossless_in_excel(run, column, expected):
    predict_with_kept_column(run, column, "scores.xlsx")
    rows = calamine.CalamineWorkbook.from_path("scores.xlsx").get_sheet_by_index(0).to_python()
    assert [row[0] for row in rows[1:]] == expected


@pytest.mark.parametrize(
    ("value", "expected_csv", "expected_json"),
    [
        (dt.timedelta(hours=50), "P2DT2H", "P2DT2H"),
        (b"\xff\x00", "ff00", "ff00"),
        (["a", "b"], '["a", "b"]', ["a", "b"]),
        ({"a": 1}, '{"a": 1}', {"a": 1}),
    ],
)
def test_kept_duration_binary_and_nested_columns_are_serialized(run, value, expected_csv, expected_json):
    for suffix in ("csv", "jsonl", "parquet"):
        predict_with_kept_column(run, pl.Series([value]), f"scores.{suffix}")
    assert pl.read_csv("scores.csv")["key"][0] == expected_csv
    assert json.loads(Path("scores.jsonl").read_text())["key"] == expected_json
    assert pl.read_parquet("scores.parquet")["key"].to_list() == [value]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_full_disk_is_reported_in_one_line(run, suffix):
    os.symlink("/dev/full", f"scores.{suffix}")
    assert run(*COMMANDS["table"], f"scores.{suffix}", status=1).err == "hornbeam: No space left on device\n"


@pytest.mark.parametrize("error_type", [pl.exceptions.ComputeError, pl.exceptions.PanicException])
def test_polars_error_is_reported_in_one_line(run, monkeypatch, error_type):
    def raise_error(*_, **__):
        raise error_type("the cause\n\nand a long hint")

    monkeypatch.setattr("hornbeam.workflows.training_table.infer_columns", raise_error)
    assert run("fit", RIGS, status=1).err == "hornbeam: cannot process the table: the cause\n"
