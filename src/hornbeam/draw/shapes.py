"""Drawing primitives and their SVG serialization. Coordinates are in pixels, with the origin at the top left."""

import unicodedata
from html import escape
from typing import Literal, NamedTuple

from hornbeam.draw.palette import BACKGROUND_COLOUR, TEXT_COLOUR

_FONT_FAMILIES = "'DejaVu Sans', Verdana, 'Noto Sans', 'Noto Sans CJK SC', 'PingFang SC', 'Microsoft YaHei', sans-serif"

# Upper bounds on the widths of DejaVu Sans, in ems. Other common fonts are narrower.
_CHARACTER_WIDTHS = {
    c: w
    for w, group in {
        0.34: " .,:;'ijlI|/·",
        0.43: 'frt()[]-!"',
        0.56: "sczJ_?",
        0.85: "w<>=+≤≥≠±&#~^GOQD",
        1.0: "mMW%@…✎",
    }.items()
    for c in group
}


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    edge: str | None = None
    radius: float = 0.0


class Label(NamedTuple):
    x: float
    y: float  # baseline coordinate
    text: str
    size: float
    colour: str = TEXT_COLOUR
    bold: bool = False
    anchor: Literal["start", "middle", "end"] = "middle"


class Ribbon(NamedTuple):
    """A thick curve with vertical tangents at both endpoints. If `sideways` is true, x and y are swapped."""

    top_x: float
    top_y: float
    bottom_x: float
    bottom_y: float
    width: float
    colour: str
    sideways: bool = False

    @property
    def points(self) -> list[tuple[float, float]]:
        """The four control points of the cubic Bézier curve."""
        middle = (self.top_y + self.bottom_y) / 2
        points = [
            (self.top_x, self.top_y),
            (self.top_x, middle),
            (self.bottom_x, middle),
            (self.bottom_x, self.bottom_y),
        ]
        return [(y, x) for x, y in points] if self.sideways else points


type Shape = Box | Label | Ribbon


def estimate_text_width(text: str, size: float, bold: bool = False) -> float:
    """Estimate an upper bound on the width of `text` at font size `size`, in the same unit as `size`."""
    width_in_ems = sum(
        _CHARACTER_WIDTHS.get(c) or (1.0 if unicodedata.east_asian_width(c) in "WF" else 0.74 if c.isupper() else 0.65)
        for c in text
    )
    return width_in_ems * size * (1.14 if bold else 1.0)


class Picture(NamedTuple):
    """A drawing of a tree. Jupyter displays it, and `svg()` returns its SVG source."""

    width: float
    height: float
    shapes: list[Shape]
    title: str

    def __repr__(self) -> str:
        return f"<Picture: {self.title}>"

    def _repr_svg_(self) -> str:
        return self.svg()

    def svg(self) -> str:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}" viewBox="0 0 {self.width:.0f} {self.height:.0f}"'
        start_tag = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="{_FONT_FAMILIES}" '
            'style="max-width:100%;height:auto">'
        )
        background = Box(0, 0, self.width, self.height, BACKGROUND_COLOUR)
        return "\n".join(
            [
                start_tag,
                f"<title>{escape(self.title)}</title>",
                *map(_render_svg_element, [background, *self.shapes]),
                "</svg>\n",
            ]
        )


def _render_svg_element(shape: Shape) -> str:
    if isinstance(shape, Box):
        radius = f' rx="{shape.radius:g}"' if shape.radius else ""
        stroke = f' stroke="{shape.edge}"' if shape.edge else ""
        return (
            f'<rect x="{shape.x:.1f}" y="{shape.y:.1f}" width="{shape.width:.1f}" height="{shape.height:.1f}" '
            f'fill="{shape.fill}"{radius}{stroke}/>'
        )
    if isinstance(shape, Label):
        style = (
            f'font-size="{shape.size:g}" fill="{shape.colour}" text-anchor="{shape.anchor}"'
            + ' font-weight="bold"' * shape.bold
        )
        return f'<text x="{shape.x:.1f}" y="{shape.y:.1f}" {style}>{escape(shape.text, quote=False)}</text>'
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in shape.points)
    return f'<path d="M{start}C{" ".join(rest)}" fill="none" stroke="{shape.colour}" stroke-width="{shape.width:.1f}"/>'
