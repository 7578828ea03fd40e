"""The report's document model, from which both the HTML page and the workbook are rendered."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from hornbeam.draw.shapes import Picture
from hornbeam.utils.formatting import (
    escape_control_characters,
    format_amount,
    format_number,
    format_percent,
    format_ratio,
)

type Kind = Literal["text", "rule", "count", "percent", "ratio", "score", "number"]


class Field(NamedTuple):
    """A table column. On the HTML page, a value of kind "rule" is rendered on its own line above its row."""

    name: str
    kind: Kind = "text"


class ReportTable(NamedTuple):
    title: str
    fields: list[Field]
    rows: Sequence[Sequence[object]]


class ChartLine(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]
    is_reference: bool = False


class Chart(NamedTuple):
    title: str
    x: Field
    y: Field
    lines: list[ChartLine]
    has_log_x: bool = False


class TreeFigure(NamedTuple):
    """A picture of the tree, with a text fallback for formats that cannot embed it."""

    picture: Picture
    text: str


class Cautions(NamedTuple):
    """Findings that a reader must not miss."""

    items: list[str]


type Block = str | Cautions | ReportTable | Chart | TreeFigure


class Section(NamedTuple):
    title: str
    short_title: str
    blocks: list[Block]


def format_cell(value: object, kind: Kind) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if kind in ("text", "rule") or not isinstance(value, int | float):
        return escape_control_characters(str(value))
    formatters = {"count": format_amount, "percent": format_percent, "ratio": format_ratio, "score": "{:z.3f}".format}
    return str(formatters.get(kind, format_number)(value))  # type: ignore[operator]
