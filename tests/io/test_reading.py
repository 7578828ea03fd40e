"""Format variants of a file parse to the same table as the clean file, or raise an error that names the cause."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from hornbeam import datasets, read_table
from hornbeam.io import compression
from hornbeam.io.columns import infer_columns
from hornbeam.io.files import read_content
from hornbeam.io.options import ReadOptions
from hornbeam.utils import limits

CLEAN_CSV = (
    "city,size,opened,kind\nZürich,1.5,2024-01-31,café\nMálaga,,2024-02-01,bar\nZürich,-1200.25,2023-12-05,café\n"
)
ROWS = [
    ["Zürich", 1.5, dt.date(2024, 1, 31), "café"],
    ["Málaga", None, dt.date(2024, 2, 1), "bar"],
    ["Zürich", -1200.25, dt.date(2023, 12, 5), "café"],
]
HEADER, *BODY = CLEAN_CSV.splitlines()


def get_reader_notes(content, **options):
    table = read_content(content.encode() if isinstance(content, str) else content, ReadOptions(**options))
    return infer_columns(table, table.frame.columns, ReadOptions(**options))[1]


def parse_content(content, **options):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    frame = read_table("table", **options)
    if frame.schema.get("opened") == pl.Datetime:  # as ARFF declares it
        frame = frame.with_columns(pl.col("opened").dt.date())
    return frame.columns, list(map(list, frame.rows()))


def parse_column(*cells, **options):
    return [row[0] for row in parse_content("x\ty\n" + "".join(f"{cell}\tb\n" for cell in cells), **options)[1]]


def compress_zip(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", text)
    return buffer.getvalue()


def build_workbook():
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("About").write(0, 0, "Notes")
        sheet = book.add_worksheet("Data")
        for row_index, row in enumerate([["Shops in 2024"], [], HEADER.split(","), *ROWS, ["Total", -1198.75]], 2):
            sheet.write_row(row_index, 3, row)
    return buffer.getvalue()


VARIANTS = {
    "clean": CLEAN_CSV,
    **{encoding: CLEAN_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "declared separator": "sep=|\n" + CLEAN_CSV.replace(",", "|"),
    "titles": "Shops,,,\nPrinted,2024\n\n" + CLEAN_CSV,
    "grouped header": "Place,,Facts,\n" + CLEAN_CSV,
    "units": "\n".join([HEADER, ",m2,,", *BODY]),
    "dashes for units": "\n".join([HEADER, ",-,-,", *BODY]),
    "empty rows": CLEAN_CSV.replace("\n", "\n,,,\n \n"),
    "total and remark": CLEAN_CSV + "Total,-1198.75,,\n# exported today",
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "spaces and case": CLEAN_CSV.replace(",", " , ").replace("Zürich", "zürich", 1).replace("zürich", "Zürich\u00a0"),
    "missing value tokens": CLEAN_CSV.replace(",,", ",?,"),
    "accounting format": CLEAN_CSV.replace("-1200.25", '"($1,200.25)"'),
    "day first": CLEAN_CSV.replace("2024-01-31", "31/1/24")
    .replace("2024-02-01", "01/02/2024")
    .replace("2023-12-05", "5 Dec 2023"),
    "month first": CLEAN_CSV.replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024")
    .replace("2023-12-05", '"December 5, 2023"'),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "bzip2": bz2.compress(CLEAN_CSV.encode(), 1),
    "Zstandard": compression.zstd.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zip": compress_zip(CLEAN_CSV),
    "workbook": build_workbook(),
    "json lines": '{"city":"Zürich","size":1.5,"opened":"2024-01-31","kind":"café"}\r'
    '{"city":"Málaga","size":NaN,"opened":"2024-02-01","kind":"bar"}\n\n'
    '{"kind":"café","city":"Zürich","size":"-1200.25","opened":"2023-12-05","tags":[1]}',
    "arff": "% shops\n@RELATION 'my shops'\n@attribute city {Zürich, 'Málaga'}\n@attribute size real\n"
    "@attribute opened date 'yyyy-MM-dd'\n"
    "@attribute kind string\n@data\nZürich,1.5,2024-01-31,café % first\n'Málaga', ?, \"2024-02-01\", bar\n"
    "{1 -1200.25, 2 2023-12-05, 3 café}\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_parse_to_same_table(variant):
    assert parse_content(VARIANTS[variant]) == (HEADER.split(","), ROWS)


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-8-sig"])
def test_chinese_encodings_are_detected(encoding):
    text = datasets.read_csv_bytes("watermelon3_zh").decode()
    assert parse_content(text.encode(encoding)) == parse_content(text)


@pytest.mark.parametrize("extra", ["", '"a,b",,,\n', '"two\nlines",,,x\n'])
def test_long_file_parses_all_rows_and_reports_error_lines(extra):
    body = "\n".join(BODY) + "\n"
    names, rows = parse_content(f"Title\n{HEADER}\n" + body * 15_000 + extra + body + ",,,\n")
    assert (names, rows[-3:], len(rows)) == (HEADER.split(","), ROWS, 45_003 + bool(extra))
    with pytest.raises(ValueError, match="line 45,002 has 2 cells"):
        parse_content(f"{HEADER}\n" + body * 15_000 + "cut,1\n" + body)
    with pytest.raises(ValueError, match="quote that opens in line 45,002"):
        parse_content(f"{HEADER}\n" + body * 15_000 + 'a,1,2024-01-01,"cut\n')


@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n", "\r\n\r\n"])
def test_long_file_ignores_leading_and_trailing_empty_lines(ending):
    assert parse_content(f"\n\n{HEADER}\n" + "\n".join(BODY * 15_000) + ending) == (HEADER.split(","), ROWS * 15_000)


def test_quoted_empty_cell_is_missing_in_long_file():
    assert parse_content(f"{HEADER}\n" + '"a",1,"",b\n' * 100_000)[1] == [["a", 1, None, "b"]] * 100_000


def test_detected_encoding_is_reported():
    assert get_reader_notes(CLEAN_CSV) == get_reader_notes(CLEAN_CSV.encode("cp1252"), encoding="cp1252") == []
    (note,) = get_reader_notes(CLEAN_CSV.encode("cp1252"))
    assert all(text in note for text in ("Took the text for", "Zürich", "--encoding"))


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, compression.zstd.compress, compress_zip])
def test_decompressed_size_over_limit_is_rejected(compress, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 10_000)
    assert parse_content(compress(CLEAN_CSV.encode()))[1] == ROWS
    with pytest.raises(ValueError, match="too many unpacked bytes"):
        parse_content(compress(b"1" * 3_000_000))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["1,5", "1.234,5", "1.000"], [1.5, 1234.5, 1000]),
        (["1 200", "−3", "4-", "１２"], [1200, -3, -4, 12]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["39.1 mm", "40 mm"], [39.1, 40]),
        (["5 kg", "300 g"], ["5 kg", "300 g"]),
        (["A1", "A2"], ["A1", "A2"]),
        (["2", "3", "5more"], ["2", "3", "5more"]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
        (["inf", "1e-3", "NaN"], [np.inf, 0.001, None]),
        (["9007199254740992", "9007199254740993"], ["9007199254740992", "9007199254740993"]),
        (["None", "Na", "NA", "big"], ["None", "Na", None, "big"]),
        (["Male", "MALE ", "Male", "female"], ["Male", "Male", "Male", "female"]),
        (list("aAbBcCdDeE"), list("aAbBcCdDeE")),
        (["01.02.2024", "2024年2月3日"], [dt.date(2024, 2, 1), dt.date(2024, 2, 3)]),
        (
            ["2024-01-01 12:05 AM", "2024-01-01T13:00:00.25"],
            [dt.datetime(2024, 1, 1, 0, 5), dt.datetime(2024, 1, 1, 13, 0, 0, 250_000)],
        ),
        (["2024-01-01T12:00+05:30", "2024-01-01T06:30Z"], [dt.datetime(2024, 1, 1, 6, 30, tzinfo=dt.UTC)] * 2),
    ],
)
def test_cell_types_and_values_are_inferred(cells, expected):
    assert parse_column(*cells) == expected


def test_reader_options_resolve_ambiguous_values():
    assert parse_column("NA", "ZA", "none", na=["none"]) == ["NA", "ZA", None]
    assert parse_column("1", "-999", na=["-999"]) == [1, None]
    assert parse_column("01/02/2024", dates="mdy") == [dt.date(2024, 1, 2)]
    assert parse_column("1,234", decimal=",") == [1.234]
    assert parse_column("a", "A", exact_spellings=True) == ["a", "A"]
    assert parse_content("a;b\n1.234;0,5\n")[1] == [[1234, 0.5]]  # column b determines the decimal separator


def test_non_numeric_tokens_in_numeric_column_require_na_option():
    content = "x,y\n" + "".join(f"{n}.5,a\n" for n in range(50)) + "approx 3,A\nrefused,a\nNA,a\n"
    with pytest.raises(ValueError, match=r"'approx 3' in column 'x', line 52.*'approx 3', 'refused'.*--na"):
        parse_content(content)
    assert parse_content(content, na=["approx 3", "refused"])[1][49:] == [[49.5, "a"], *[[None, "a"]] * 3]
    notes = " ".join(get_reader_notes(content, na=["approx 3", "refused"]))
    assert all(text in notes for text in ("'approx 3' in x", "'refused' in x", "'A' as 'a'"))


def test_headerless_file_gets_default_column_names():
    assert parse_content("5.1,3.5,setosa\n4.9,3.0,setosa\n") == (
        ["column 1", "column 2", "column 3"],
        [[5.1, 3.5, "setosa"], [4.9, 3.0, "setosa"]],
    )


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        ("a,b\n1,2\n1,2,3\n1,2\n", "line 3 has 3 cells"),
        ('a,b\n1,2\n1,"2\n3,4\n', "quote that opens in line 3"),
        ("a,b\n1,01/02/2024\n", "'01/02/2024' in column 'b', line 2.*--dates"),
        ("a,b\n1,13/02/2024\n1,02/13/2024\n", "--dates"),
        ("a;b\n1;1.234\n", "'1.234' in column 'b', line 2.*--decimal"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2 is not JSON"),
        ("@relation r\n@attribute a {x}\n@data\ny\n", "line 4, attribute 'a' cannot hold 'y'"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", "line 4, there are 2 values"),
        (b"\x89PNG\r\n\x1a\n" + bytes(100), "not text"),
    ],
)
def test_ambiguous_or_malformed_input_error_names_cause(content, message_pattern):
    with pytest.raises(ValueError, match=message_pattern):
        parse_content(content)


@pytest.mark.parametrize(
    ("id_template", "last_line", "is_skipped"),
    [("{}", "Total,17.2,", True), ("c{}", "Total,17.2,15", True), ("c{}", "Total,17.2,yes", False)],
)
def test_summary_row_of_means_and_counts_is_skipped(id_template, last_line, is_skipped):
    rows = [f"{id_template.format(i)},{i}.5,{['no', 'yes'][i % 2]}" for i in range(30)]
    assert len(parse_content("\n".join(["customer,charge,churned", *rows, last_line]))[1]) == 31 - is_skipped
