"""Write the report as an Excel workbook with one sheet per section. Cells keep their numeric or string type."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, BinaryIO

from hornbeam.draw.palette import GRID_COLOUR, MUTED_COLOUR, get_class_colour
from hornbeam.io.excel_output import open_workbook, write_cell
from hornbeam.reporting.document import Cautions, Chart, Field, ReportTable, Section, TreeFigure
from hornbeam.utils.formatting import escape_control_characters

_NUMBER_FORMATS = {"count": "#,##0", "percent": "0.0%", "ratio": "0.00", "score": "0.000", "number": "#,##0.0###"}
_TEXT_COLUMN_COUNT = 8  # columns that a paragraph spans
_COLUMN_WIDTH, _WIDE_COLUMN_WIDTH = 14, 44  # in characters
_LINE_HEIGHT, _MAX_ROW_HEIGHT, _CHART_ROW_COUNT = 15, 409, 16
_CHART_DATA_SHEET = "Chart data"


class _WorkbookWriter:
    def __init__(self, workbook: Any, sections: list[Section]) -> None:
        self.workbook = workbook
        self.sheets = [workbook.add_worksheet(section.short_title) for section in sections]
        self.data_sheet = workbook.add_worksheet(_CHART_DATA_SHEET)
        self.data_sheet.set_column(0, 40, 30)
        self.n_data_columns = 0
        self.wide_columns: set[int] = set()  # column indices in the current sheet
        wrapped_format = {"valign": "top", "text_wrap": True}
        self.styles = {
            kind: workbook.add_format({"valign": "top", "num_format": number_format})
            for kind, number_format in _NUMBER_FORMATS.items()
        }
        self.styles |= {
            "text": workbook.add_format(wrapped_format | {"indent": 1, "align": "left"}),
            "rule": workbook.add_format(wrapped_format | {"indent": 1, "align": "left"}),
            "paragraph": workbook.add_format(wrapped_format),
            "title": workbook.add_format({"bold": True, "font_size": 15}),
            "caption": workbook.add_format({"bold": True}),
            "text header": workbook.add_format(
                wrapped_format | {"bold": True, "bottom": 1, "indent": 1, "align": "left"}
            ),
            "header": workbook.add_format(wrapped_format | {"bold": True, "bottom": 1, "align": "right"}),
            "tree": workbook.add_format({"font_name": "Consolas", "font_size": 9}),
        }

    def write_paragraph(self, sheet: Any, row: int, text: str, first_column: int = 0) -> None:
        sheet.merge_range(row, first_column, row, _TEXT_COLUMN_COUNT - 1, "", self.styles["paragraph"])
        write_cell(sheet, row, first_column, escape_control_characters(text), self.styles["paragraph"])
        sheet.set_row(
            row, _LINE_HEIGHT * math.ceil(len(text) / ((_TEXT_COLUMN_COUNT - first_column) * _COLUMN_WIDTH) + 0.01)
        )

    def _set_row_height(self, sheet: Any, row: int, values: Sequence[object]) -> None:
        """Set the height of `row` to fit the wrapped `values`, which LibreOffice does not do automatically."""
        widths = [
            (_WIDE_COLUMN_WIDTH if column in self.wide_columns else _COLUMN_WIDTH) - 3 for column in range(len(values))
        ]
        line_counts = [
            len(textwrap.wrap(value, width)) for value, width in zip(values, widths) if isinstance(value, str)
        ]
        sheet.set_row(row, min(_LINE_HEIGHT * max([1, *line_counts]), _MAX_ROW_HEIGHT))

    def write_table(self, sheet: Any, row: int, table: ReportTable) -> int:
        """Write `table` to `sheet` starting at `row`, and return the index of the next free row."""
        write_cell(sheet, row, 0, table.title, self.styles["caption"])
        has_header = any(field.name for field in table.fields)
        for column, field in enumerate(table.fields if has_header else ()):
            write_cell(
                sheet,
                row + 1,
                column,
                field.name,
                self.styles["text header" if field.kind in ("text", "rule") else "header"],
            )
        if has_header:
            self._set_row_height(sheet, row + 1, [field.name for field in table.fields])
        row += 1 + has_header
        for values in table.rows:
            self._set_row_height(sheet, row, values)
            for column, (value, field) in enumerate(zip(values, table.fields)):
                if not has_header and column == len(values) - 1:
                    self.write_paragraph(sheet, row, str(value), column)
                else:
                    write_cell(
                        sheet,
                        row,
                        column,
                        escape_control_characters(value) if isinstance(value, str) else value,
                        self.styles[field.kind],
                    )
            row += 1
        return row

    def write_chart(self, sheet: Any, row: int, chart: Chart) -> None:
        excel_chart = self.workbook.add_chart({"type": "scatter", "subtype": "straight"})
        for line_index, line in enumerate(chart.lines):
            first_column = self.n_data_columns
            for column, (name, values) in enumerate(
                ((chart.x.name, line.x), (f"{chart.y.name}: {line.name}", line.y)), first_column
            ):
                for data_row, value in enumerate([name, *values]):
                    write_cell(self.data_sheet, data_row, column, value)
            self.n_data_columns += 2
            line_format = (
                {"color": MUTED_COLOUR, "dash_type": "dash", "width": 1}
                if line.is_reference
                else {"color": get_class_colour(line_index)}
            )
            x, y = ([_CHART_DATA_SHEET, 1, column, len(line.x), column] for column in (first_column, first_column + 1))
            excel_chart.add_series({"name": line.name, "categories": x, "values": y, "line": line_format})

        def build_axis_options(field: Field) -> dict[str, Any]:
            number_format = "0%" if field.kind == "percent" else "General"
            grid = {"visible": True, "line": {"color": GRID_COLOUR}}
            return {"name": field.name, "num_format": number_format, "major_gridlines": grid, "label_position": "low"}

        excel_chart.set_title({"name": chart.title, "name_font": {"size": 11}})
        excel_chart.set_x_axis(
            build_axis_options(chart.x)
            | ({"log_base": 2} if chart.has_log_x else {"min": 0, "max": max(max(line.x) for line in chart.lines)})
        )
        is_near_full_scale = chart.y.kind == "percent" and max(max(line.y) for line in chart.lines) > 0.9
        excel_chart.set_y_axis(build_axis_options(chart.y) | ({"max": 1} if is_near_full_scale else {}))
        excel_chart.set_size({"width": 600, "height": 300})
        sheet.insert_chart(row, 0, excel_chart)

    def write_section(self, sheet: Any, title: str, section: Section) -> None:
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_column(0, 15, _COLUMN_WIDTH)
        write_cell(sheet, 0, 0, escape_control_characters(title), self.styles["title"])
        tables = [block for block in section.blocks if isinstance(block, ReportTable) and block.fields[0].name]
        cells = (cell for table in tables for values in table.rows for cell in enumerate(values))
        self.wide_columns = {column for column, value in cells if isinstance(value, str) and len(value) > _COLUMN_WIDTH}
        for column in self.wide_columns:
            sheet.set_column(column, column, _WIDE_COLUMN_WIDTH)
        row = 2
        for block in section.blocks:
            if isinstance(block, ReportTable):
                row = self.write_table(sheet, row, block)
            elif isinstance(block, Cautions):
                row = self.write_table(
                    sheet, row, ReportTable("Cautions", [Field("")], [[item] for item in block.items])
                )
            elif isinstance(block, Chart):
                self.write_chart(sheet, row, block)
                row += _CHART_ROW_COUNT
            elif isinstance(block, TreeFigure):
                for line in block.text.split("\n"):
                    write_cell(sheet, row, 0, line, self.styles["tree"])
                    row += 1
            else:
                self.write_paragraph(sheet, row, block)
                row += 1
            row += 1


def write_workbook(file: BinaryIO, title: str, sections: list[Section]) -> None:
    with open_workbook(file) as workbook:
        writer = _WorkbookWriter(workbook, sections)
        for section_index, (sheet, section) in enumerate(zip(writer.sheets, sections)):
            writer.write_section(sheet, section.title if section_index else title, section)
