"""Excel and OpenDocument workbooks."""

import io
import posixpath
import re
import zipfile
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl
import python_calamine as calamine

from hornbeam.io.header import SAMPLE_ROWS, Header, Row, find_header
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable, collect_typed_numbers, format_cell

_FORMULA_CELL = re.compile(rb'<c r="(\w+)"([^>]*)><f\b(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*)</v>)?')


def _select_sheet(workbook: Any, sheet_name: str | None) -> tuple[Any, list[str]]:
    if sheet_name is not None:
        if sheet_name not in workbook.sheet_names:
            raise ValueError(f"it has no sheet {sheet_name!r}, only {', '.join(workbook.sheet_names)}")
        return workbook.get_sheet_by_name(sheet_name), []
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    sheets = [workbook.get_sheet_by_name(name) for name in visible or workbook.sheet_names]
    largest_sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    return largest_sheet, [f"Read the largest sheet, {largest_sheet.name!r}; --sheet names another."] if len(
        sheets
    ) > 1 else []


def _check_formulas(content: bytes, sheet_name: str) -> None:
    """Reject formulas in `sheet_name` with no cached value. Libraries leave them empty, or write a column of zeros."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        return
    workbook = archive.read("xl/workbook.xml")
    sheet = next(
        element
        for element in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
        if element.get("name") == sheet_name
    )
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.get("Target", "") for element in relationships if element.get("Id") == relationship_id)
    formulas = _FORMULA_CELL.findall(archive.read(posixpath.join("xl", target).lstrip("/")))
    may_have_placeholders = b'fullCalcOnLoad="1"' in workbook
    computed_columns = {cell.rstrip(b"0123456789") for cell, _, value in formulas if value != b"0"}
    for cell, attributes, value in formulas:
        is_placeholder = may_have_placeholders and cell.rstrip(b"0123456789") not in computed_columns
        if is_placeholder or (not value and b't="str"' not in attributes):
            raise ValueError(
                f"the formula in cell {cell.decode()} has no saved value; open the file in a spreadsheet and save it"
            )


def _fill_merged_cells(grid: list[list[Any]], sheet: Any, first_row: int, fill_columns: bool) -> None:
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if first_row <= top < len(grid) and left < len(grid[top]):
            for row in grid[top : bottom + 1]:
                span = slice(left, right + 1 if fill_columns else left + 1)
                row[span] = [grid[top][left]] * len(row[span])


def read_workbook(content: bytes, options: ReadOptions, expected: ExpectedColumns | None) -> tuple[RawTable, Header]:
    try:
        sheet, notes = _select_sheet(calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)), options.sheet)
        grid = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise ValueError(str(error)) from None
    _check_formulas(content, sheet.name)
    first_column = sheet.start[1] if sheet.start else 0
    # A title that was filled across columns would be detected as a header.
    _fill_merged_cells(grid, sheet, 0, fill_columns=False)
    sample = [  # a line break in a cell starts no new row here
        Row(line, [(format_cell(cell) or "").strip().replace("\n", " ") for cell in row[first_column:]])
        for line, row in enumerate(grid[:SAMPLE_ROWS], 1)
    ]
    header = find_header(sample, options, expected)
    first_row = max(header.first_line - 1, sheet.start[0])
    _fill_merged_cells(grid, sheet, first_row, fill_columns=True)
    columns = {name: [row[first_column + i] for row in grid[first_row:]] for i, name in enumerate(header.names)}
    table = RawTable(
        pl.DataFrame(
            {name: pl.Series(list(map(format_cell, cells)), dtype=pl.String) for name, cells in columns.items()}
        ),
        typed_numbers={name: collect_typed_numbers(cells) for name, cells in columns.items()},
        has_header=header.cells is not None,
        extra_header_digests=header.extra_digests,
        lines=np.arange(first_row, len(grid)) + 1,
        notes=notes + header.notes,
    )
    return table, header
