"""Render the report's line charts as inline SVG with matplotlib."""

import io
import warnings
from typing import Any
from xml.etree import ElementTree

import numpy as np
from matplotlib import style, ticker
from matplotlib.figure import Figure

from hornbeam.draw.palette import GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR, get_class_colour
from hornbeam.reporting.document import Chart
from hornbeam.utils.formatting import escape_control_characters

_WIDTH, _HEIGHT = 440, 310  # in SVG user units, 72 per inch
_AXES_RECTANGLE = (0.18, 0.155, 0.775, 0.735)  # left, bottom, width, height; a layout engine is much slower
_MAX_MARKERS = 20
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbeam",
    "text.parse_math": False,
    "font.size": 12,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": GRID_COLOUR,
    "grid.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),  # longer tick labels would exceed the left margin
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], TEXT_COLOUR),
    **dict.fromkeys(["xtick.bottom", "ytick.left", "legend.frameon"], False),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}


def _build_figure(chart: Chart) -> Figure:
    figure = Figure((_WIDTH / 72, _HEIGHT / 72))
    axes = figure.add_axes(
        _AXES_RECTANGLE, xlabel=escape_control_characters(chart.x.name), ylabel=escape_control_characters(chart.y.name)
    )
    for index, line in enumerate(chart.lines):
        points = np.column_stack([line.x, line.y])
        x, y = points[~np.isnan(points[:, 1])].T
        if line.is_reference:
            axes.plot(x, y, color=MUTED_COLOUR, linewidth=1, dashes=(5, 4))
        else:
            axes.plot(x, y, color=get_class_colour(index), linewidth=2, marker="o" if len(x) <= _MAX_MARKERS else "")
    if chart.has_log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.update_datalim([(1, 0), (2, 0)], updatey=False)
        axes.autoscale_view()
    else:
        axes.update_datalim([(0, 0)])
        axes.locator_params(nbins=6)
    for axis, field in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        if field.kind == "percent":
            axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    names = [escape_control_characters(line.name) for line in chart.lines]
    axes.legend(axes.lines, names, loc="lower right", bbox_to_anchor=(1, 1.03), ncols=len(names), columnspacing=1)
    return figure


def _convert_to_inline_svg(document: str, label: str, id_prefix: str) -> str:
    """Remove the prolog, namespaces and style sheet from the SVG `document`, and prefix its ids with `id_prefix`."""
    root = ElementTree.fromstring(document)
    for definitions in root.findall("{*}defs/{*}style/.."):
        root.remove(definitions)  # its `*` selector would apply to the entire page
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
        for name, marker in (("id", ""), ("href", "#"), ("clip-path", "#")):
            if value := element.get(name):
                element.set(name, value.replace(marker, f"{marker}{id_prefix}-", 1))
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label, "stroke-linejoin": "round"}
    return ElementTree.tostring(root, encoding="unicode")


def render_chart(chart: Chart, id_prefix: str) -> str:
    """Return `chart` as an `<svg>` element. `id_prefix` must be unique within the page."""
    buffer = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the browser selects a fallback font
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        _build_figure(chart).savefig(buffer, format="svg", metadata=metadata)
    return _convert_to_inline_svg(buffer.getvalue(), chart.title, id_prefix)
