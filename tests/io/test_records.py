"""Headers, totals and subtotals are distinguished from records, and scoring drops only non-record rows."""

import json
from pathlib import Path

import pytest
import xlsxwriter
from support import INPUTS

from hornbeam import read_table


def get_fit_summary(run, *arguments):
    return json.loads(run("fit", *arguments, "--no-estimate", "--json", "--output", "model.json").out)


def write_lines(*lines, name="table.csv"):
    Path(name).write_text("\n".join([*lines, ""]), "utf-8")
    return name


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (INPUTS / "rigs_company_named_total.csv", ["big", "big", "small", "big"]),
        (INPUTS / "rigs_first_record_dash.csv", [..., "big", "small"]),
        (["rigs,depth", "N/A,N/A", "40,1", "3,1"], [..., "big", "small"]),
        (["rigs,depth", "(3),(1)", "40,1", "3,1"], ["small", "big", "small"]),
        (["rigs,depth", "40,1", "---,---", "3,1"], ["big", ..., "small"]),
        (["company,rigs", "Alder,10", "Birch,30", "Total,40"], ["small", "big", "big"]),
        (["rigs,depth", "count,km", "40,1", "3,1", *["3,1"] * 5], ["big", *["small"] * 6]),
        (["company,rigs", *[f"c{i},3" for i in range(30)], "Total,90"], ["small"] * 30),
    ],
)
def test_scoring_drops_only_rows_that_cannot_be_records(run, data, expected):
    get_fit_summary(run, INPUTS / "rigs.csv")
    predictions = run("predict", "model.json", write_lines(*data) if isinstance(data, list) else data).out.split()[1:]
    assert len(predictions) == len(expected)
    assert all(label is ... or label == prediction for label, prediction in zip(expected, predictions))


@pytest.mark.parametrize("name", ["survey_response_row.csv", "survey_three_headers.csv"])
def test_extra_header_rows_are_skipped_by_every_command(run, name):
    summary = get_fit_summary(run, INPUTS / name)
    assert (summary["rows"], summary["classes"]) == (80, ["No", "Yes"])
    assert len(run("predict", "model.json", INPUTS / name).out.split()) == 81
    for command in ("evaluate", "refit"):
        assert json.loads(run(command, "model.json", INPUTS / name, "--json").out)["rows"] == 80


def test_header_rows_option_overrides_detection():
    assert read_table(INPUTS / "survey_response_row.csv", header_rows=1).height == 81
    table = read_table(write_lines("a,b", '"first\nquestion",second', "x,y", "1,2"), header_rows=3)
    assert table.to_dicts() == [{"a": 1, "b": 2}]
    with pytest.raises(ValueError, match="--header-rows is 9, but the table has fewer rows"):
        read_table("table.csv", header_rows=9)


def test_a_first_row_of_new_levels_is_scored(run):
    rows = ["a,b,y", *["x,p,no", "z,q,yes"] * 20]
    get_fit_summary(run, write_lines(*rows))
    assert len(run("predict", "model.json", write_lines(rows[0], "new,new,new", *rows[1:])).out.split()) == 42


def test_a_line_break_in_a_workbook_header_loses_no_row():
    with xlsxwriter.Workbook("table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([["net\nsales", "staff"], [1, 2], [3, 4]]):
            sheet.write_row(index, 0, row)
    assert read_table("table.xlsx").to_dict(as_series=False) == {"net sales": [1, 3], "staff": [2, 4]}


def test_subtotals_are_excluded_by_fit_evaluate_refit_and_read_table(run):
    path = INPUTS / "subtotals.csv"
    assert "Skipped the subtotals in line 27, line 53, line 79" in run("fit", path, "--output", "model.json").err
    for command in ("evaluate", "refit"):
        assert json.loads(run(command, "model.json", path, "--json").out)["rows"] == 110
    assert read_table(path).height == 110


@pytest.mark.parametrize("label", ["{} Total", "Total", "Sub-total", "Summe"])
def test_subtotal_label_variants_and_grand_total_are_excluded(label):
    lines = ["region,sales"]
    for region in ("North", "South", "East"):
        lines += [*(f"{region},{i}.5" for i in range(10)), f"{label.format(region)},50"]
    assert read_table(write_lines(*lines, "Grand Total,150"))["sales"].max() == 9.5


def test_level_named_total_is_kept_despite_coincidental_sums():
    lines = [f"{['Partial loss', 'Partial loss', 'Total loss'][i % 3]},{1 + i * i % 4}" for i in range(90)]
    assert read_table(write_lines("damage,cars", *lines)).height == 90
