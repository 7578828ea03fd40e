"""Format inference on a training file never drops or alters data."""

import datetime as dt
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from support import INPUTS, LEARNERS

from hornbeam import export_text, load, read_table


def write_input(content, name="table"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def get_fit_summary(run, *arguments):
    return json.loads(run("fit", *arguments, "--no-estimate", "--json", "--output", "m.json").out)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("words_no_header.txt", (12, 4)), ("integers_no_header.data", (20, 4)), ("repeats_no_header.data", (18, 4))],
)
def test_a_file_with_no_header_keeps_its_first_row(name, shape):
    table = read_table(INPUTS / name)
    assert (table.shape, table.columns[0]) == (shape, "column 1")


def test_headerless_file_without_target_is_scored_in_full(run):
    get_fit_summary(run, INPUTS / "integers_no_header.data", "--algorithm", "id3")
    amounts = pd.read_csv(INPUTS / "integers_no_header.test", header=None)[2]
    predicted = run("predict", "m.json", INPUTS / "integers_no_header.test").out.split()[1:]
    assert predicted == load("m.json").predict(pd.read_csv(INPUTS / "integers_no_header.test", header=None)).tolist()
    assert len(predicted) == len(amounts) == 10


def test_a_target_in_the_first_column_may_be_absent_from_a_file_with_no_header(run):
    get_fit_summary(
        run, write_input("".join(f"{'ab'[n > 9]},{n % 3},{n // 2}\n" for n in range(20))), "--target", "column 1"
    )
    assert run("predict", "m.json", write_input("0,1\n0,9\n")).out.split() == ["prediction", "a", "b"]


def test_header_option_overrides_detection_and_ambiguous_header_raises():
    assert read_table(INPUTS / "words_no_header.txt", header=True).columns == ["fern", "dry", "sun", "water"]
    assert read_table(write_input("a,b\nx,y\n"), header=False).rows() == [("a", "b"), ("x", "y")]
    with pytest.raises(ValueError, match=r"line 1 may hold.*--header or --no-header"):
        read_table(write_input("smoker,rare\n" + "smoker,a\nnever,b\n" * 9))


@pytest.mark.parametrize(
    ("name", "columns", "n_rows"),
    [
        ("header_over_exponents.csv", ["column 1", "p", "q", "s", "y"], 200),
        ("header_of_decimals.csv", ["400.5", "401.5", "label"], 200),
        ("two_numbers_first_row_missing.csv", ["id", "a", "b"], 4),
        ("row_names.tsv", ["column 1", "height", "width", "kind"], 16),
        ("spaces.data", ["account", "months", "purpose", "amount", "risk"], 20),
    ],
)
def test_header_variants_give_expected_columns_and_row_count(name, columns, n_rows):
    table = read_table(INPUTS / name)
    assert (table.columns, table.height) == (columns, n_rows)
    assert table.dtypes[1].is_numeric()


def test_names_file_defines_columns_and_classes(run):
    summary = get_fit_summary(run, INPUTS / "pair.data", "--names", INPUTS / "pair.names")
    assert (summary["columns"], summary["rows"]) == ({"length": "number", "girth": "number"}, 16)
    assert summary["classes"] == ["pear", "plum"]
    assert len(run("predict", "m.json", INPUTS / "pair.data").out.split()) == 17
    names = write_input("| census\n>50K, <=50K.\n\nkey: ignore.\ncode: 1, 2, 3\nage: continuous. | years\n", "t.names")
    summary = get_fit_summary(run, write_input("|test\n" + "k, 1, 30, >50K.\nk, ?, 40, <=50K.\n" * 5), "--names", names)
    assert (summary["columns"], summary["classes"]) == ({"code": "category", "age": "number"}, ["<=50K", ">50K"])
    assert "'4' in line 1 is not among" in run("fit", write_input("k,4,1,>50K\n"), "--names", names, status=1).err
    assert read_table(write_input("1,2\n"), names=write_input("a\nb\n", "list")).to_dicts() == [{"a": 1, "b": 2}]


def test_mostly_alphabetic_column_is_categorical():
    codes = read_table(INPUTS / "mostly_letters.csv")["code"]
    assert (codes.dtype, codes.null_count()) == (pl.String, 0)


@pytest.mark.parametrize(("name", "cell"), [("censored.csv", "'<0.5'"), ("million.csv", "million'")])
def test_fit_rejects_lossy_numeric_conversion(run, name, cell):
    assert re.search(f"{cell} in column .*, line \\d+.*--categorical", run("fit", INPUTS / name, status=1).err)


def test_categorical_or_na_option_resolves_censored_values(run):
    assert get_fit_summary(run, INPUTS / "censored.csv", "--categorical", "conc")["columns"] == {"conc": "category"}
    assert get_fit_summary(run, INPUTS / "censored.csv", "--na", "<0.5", "--na", ">100")["columns"] == {
        "conc": "number"
    }


@pytest.mark.parametrize(
    ("counts_by_text", "levels"),
    [
        ({"AA": 50, "Aa": 100, "aa": 40}, {"AA", "Aa", "aa"}),
        ({"AABB": 50, "AaBb": 100, "aabb": 40}, {"AABB", "AaBb", "aabb"}),
        ({"Yes": 50, "yes": 40, "NO": 30, "No": 40}, {"Yes", "No"}),
        ({"NY": 99, "Ny": 1, "LA ": 30, "LA": 40}, {"NY", "LA"}),
    ],
)
def test_only_case_and_whitespace_variants_of_one_level_are_merged(counts_by_text, levels):
    content = "x,y\n" + "".join(f"{text},1\n" * count for text, count in counts_by_text.items())
    assert set(read_table(write_input(content))["x"]) == levels


def test_single_zero_padded_number_does_not_make_column_categorical():
    assert read_table(INPUTS / "one_padded_number.csv")["amt"][:2].to_list() == [5, 1348]
    assert read_table(write_input("zip,y\n02134,a\n" + "90210,b\n" * 50))["zip"][0] == "02134"


def test_two_digit_years_resolve_to_plausible_century():
    years = read_table(INPUTS / "two_digit_years.csv")["dob"].dt.year()
    assert (years[1], years.min() > 1920, years.max() < 2020) == (1956, True, True)
    assert read_table(write_input("due\n31/12/24\n31/12/56\n"))["due"].dt.year().to_list() == [2024, 2056]
    assert read_table(write_input("@relation r\n@attribute d date yy-MM-dd\n@data\n56-04-01\n"))["d"][0].year == 1956


def test_a_time_of_day_gets_a_threshold(run):
    assert re.match(r"clock <= \d\d:\d\d:00: shut", get_fit_summary(run, INPUTS / "clock.csv")["tree"])
    assert run("predict", "m.json", write_input("clock\n3:10 am\n3:10 PM\n")).out.split()[1:] == ["shut", "open"]


@pytest.mark.parametrize("learner", LEARNERS)
def test_time_of_day_dataframe_column_gets_threshold_split(learner):
    times = [dt.time(8, 30), dt.time(17, 30), None] * 10
    for X in (pl.DataFrame({"t": times}), pd.DataFrame({"t": times}), pl.DataFrame({"t": times}).to_arrow()):
        assert re.match("t <= (13:00|08:30):00", export_text(learner().fit(X, [0, 1, 0] * 10)))


def test_a_column_named_like_a_target_gets_a_hint(run):
    err = run("fit", INPUTS / "class_first.csv").err
    assert "Target: ground (the last column)" in err
    assert "Did you mean --target class?" in err


def write_workbook(populate):
    with xlsxwriter.Workbook("t.xlsx") as book:
        populate(book, book.add_worksheet("Data"))
    return "t.xlsx"


def test_typed_numbers_are_not_reparsed_with_text_format(run):
    rows = [["a", "b", "c"], [1.125, "1,50", 2.375], [2.25, "2,50", "1.200,5"]]
    excel_path = write_workbook(lambda _, sheet: [sheet.write_row(i, 0, row) for i, row in enumerate(rows)])
    jsonl_path = write_input("\n".join(json.dumps(dict(zip(rows[0], row))) for row in rows[1:]))
    assert read_table(excel_path).rows() == read_table(jsonl_path).rows() == [(1.125, 1.5, 2.375), (2.25, 2.5, 1200.5)]
    get_fit_summary(run, INPUTS / "decimal_comma.csv")
    assert read_table(write_input('{"x": 4.125}\n{"x": "4.125"}'.replace('"4.125"', '"4.200"')), load("m.json"))[
        "x"
    ].to_list() == [4.125, 4200]


def test_merged_cells_are_filled_and_hidden_sheet_is_skipped():
    def populate(book, sheet):
        sheet.merge_range(0, 0, 0, 2, "A title")
        sheet.write_row(1, 0, ["region", "a", "b"])
        sheet.merge_range(2, 0, 4, 0, "north")
        sheet.write_column(2, 1, [1, 2])
        sheet.write_column(2, 2, [4, 5])
        sheet.merge_range(4, 1, 4, 2, 7)
        hidden = book.add_worksheet("Lookup")
        hidden.write_column(0, 0, range(100))
        hidden.hide()

    assert read_table(write_workbook(populate)).rows() == [("north", 1, 4), ("north", 2, 5), ("north", 7, 7)]


@pytest.mark.parametrize("cached_value_xml", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_formula_without_cached_value_is_rejected(cached_value_xml):
    def make_formula_writer(value):
        return lambda _, sheet: (
            sheet.write_row(0, 0, ["a", "b"]),
            sheet.write(1, 0, 2),
            sheet.write_formula(1, 1, "=A2*2", value=value),
        )

    assert read_table(write_workbook(make_formula_writer(4))).rows() == [(2, 4)]
    original = zipfile.ZipFile(write_workbook(make_formula_writer(0)))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as modified:
        for name in original.namelist():
            modified.writestr(name, original.read(name).replace(b"</f><v>0</v>", b"</f>" + cached_value_xml))
    with pytest.raises(ValueError, match="formula in cell B2 has no saved value"):
        read_table(write_input(buffer.getvalue()))


@pytest.mark.parametrize("names", [[None, None], ["shop", "week"]])
def test_pandas_index_is_excluded_and_category_order_is_preserved(run, names):
    grades = pd.Categorical(["top", "low", "mid"] * 10, ["low", "mid", "top"], ordered=True)
    index = pd.MultiIndex.from_arrays([[1, 2] * 15, range(30)], names=names)
    pd.DataFrame({"grade": grades, "y": list("abb") * 10}, index).to_parquet("t.parquet")
    summary = get_fit_summary(run, "t.parquet")
    assert (summary["target"], summary["columns"]) == ("y", {"grade": "ordered"})
    assert summary["tree"].startswith("grade <= mid")


def test_unmatched_quote_does_not_merge_rows():
    assert read_table(write_input('a\tb\n"big\t1\nsmall\t2\n5" pipe\t3\n'))["a"].to_list() == [
        '"big',
        "small",
        '5" pipe',
    ]
    assert read_table(write_input('a,b\n5" pipe,1\nx,2\n "y, z" ,3\n'))["a"].to_list() == ['5" pipe', "x", "y, z"]
    with pytest.raises(ValueError, match="quote that opens in line 2"):
        read_table(write_input('a\tb\tc\nx\t"big\t1\nx\tsmall\t2\nx\t5"\t3\n'))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("M/d/yyyy", "4/1/2024", dt.datetime(2024, 4, 1)),
        ("yyyy-MM-dd hh:mm a", "2024-04-01 02:30 PM", dt.datetime(2024, 4, 1, 14, 30)),
        ("d MMMM yyyy", "1 April 2024", dt.datetime(2024, 4, 1)),
        ("yyyy-MM-dd'T'HH:mmXXX", "2024-04-01T12:00+02:00", dt.datetime(2024, 4, 1, 10)),
    ],
)
def test_arff_date_patterns_are_parsed(pattern, text, expected):
    assert read_table(write_input(f'@relation r\n@attribute d date "{pattern}"\n@data\n"{text}"\n'))["d"][0] == expected


def write_two_class_file(words, encoding):
    rows = "".join(f"{x:.3f},{words[x > 0]}\n" for x in np.random.default_rng(0).normal(size=60).tolist())
    return write_input(f"x,y\n{rows}".encode(encoding))


def test_legacy_encoding_is_detected_from_short_text():
    assert set(read_table(write_two_class_file(["año", "niño"], "cp1252"))["y"]) == {"año", "niño"}


@pytest.mark.parametrize("words", [["女", "男"], ["否", "是"]])
def test_ambiguous_encoding_is_reported_and_can_be_overridden(run, words):
    path = write_two_class_file(words, "gbk")
    assert re.search("Took the text for .*, in which it has .*--encoding", run("fit", path, "--no-estimate").err)
    assert get_fit_summary(run, path, "--encoding", "gbk")["classes"] == words
