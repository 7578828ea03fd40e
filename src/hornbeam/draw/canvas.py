"""Render with matplotlib: font fallback, file output, and drawing the shapes of a `Picture`."""

import contextlib
import functools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager, patches
from matplotlib.collections import PatchCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.path import Path as MatplotlibPath

from hornbeam.draw.shapes import Box, Label, Picture, Ribbon
from hornbeam.utils.files import open_atomic

_DEFAULT_FONT = "DejaVu Sans"
_PIXELS_PER_INCH = 96
_MAX_PIXEL_COUNT, _MAX_SIDE_LENGTH = 12e6, 30_000  # limits for PNG output


@functools.cache
def _find_font_families(characters: frozenset[str]) -> list[str]:
    families, default_font = [_DEFAULT_FONT], FT2Font(str(font_manager.findfont(_DEFAULT_FONT)))
    missing_characters = {c for c in characters if not default_font.get_char_index(ord(c))}
    for path in sorted(
        font_manager.findSystemFonts() if missing_characters else [],
        key=lambda name: ("Sans" not in name, "Regular" not in name, name),
    ):
        with contextlib.suppress(RuntimeError, OSError):  # not every font file can be read
            font = FT2Font(path)
            if font.scalable and (
                supported_characters := {c for c in missing_characters if font.get_char_index(ord(c))}
            ):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing_characters -= supported_characters
        if not missing_characters:
            break
    return families


def get_text_properties(texts: Iterable[str]) -> dict[str, Any]:
    """Return text properties that render `texts` literally, with system fonts as fallbacks for missing glyphs."""
    return {"fontfamily": _find_font_families(frozenset("".join(texts))), "parse_math": False, "usetex": False}


def create_axes(height: float) -> Any:
    return Figure((6.4, height), layout="constrained").add_subplot()


def save_figure(figure: Figure, path: Any, dpi: float = 192) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png", ".pdf"):
        raise ValueError(f"cannot draw to {str(path)!r}: the name must end in .svg, .png or .pdf")
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if suffix == ".png" else {}
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hornbeam"}), open_atomic(path, "picture") as file:
        figure.savefig(file, format=suffix[1:], dpi=dpi, facecolor="white", **options)


def draw_picture(picture: Picture, path: Any, ax: Any) -> None:
    """Draw `picture` on the axes `ax` and save it to `path`. Either may be None."""
    if ax is not None:
        _draw_on_axes(picture, ax)
    if path is not None:
        figure = Figure((picture.width / _PIXELS_PER_INCH, picture.height / _PIXELS_PER_INCH))
        _draw_on_axes(picture, figure.add_axes((0, 0, 1, 1)))
        scale = min(
            2,
            math.sqrt(_MAX_PIXEL_COUNT / (picture.width * picture.height)),
            _MAX_SIDE_LENGTH / max(picture.width, picture.height),
        )
        save_figure(figure, path, _PIXELS_PER_INCH * scale)


def _draw_on_axes(picture: Picture, ax: Any) -> None:
    ax.set(xlim=(0, picture.width), ylim=(picture.height, 0), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    points_per_pixel = ax.get_window_extent().width * 72 / ax.figure.dpi / picture.width
    ribbons = [shape for shape in picture.shapes if isinstance(shape, Ribbon)]
    boxes = [shape for shape in picture.shapes if isinstance(shape, Box)]
    labels = [shape for shape in picture.shapes if isinstance(shape, Label)]
    curves = [
        MatplotlibPath(ribbon.points, [MatplotlibPath.MOVETO, *[MatplotlibPath.CURVE4] * 3]) for ribbon in ribbons
    ]
    colours, widths = [ribbon.colour for ribbon in ribbons], [ribbon.width * points_per_pixel for ribbon in ribbons]
    ax.add_collection(
        PathCollection(curves, facecolors="none", edgecolors=colours, linewidths=widths, capstyle="butt"), autolim=False
    )
    box_patches = [
        patches.FancyBboxPatch(box[:2], box.width, box.height, f"round,pad=0,rounding_size={box.radius:f}")
        for box in boxes
    ]
    fill_colours, edge_colours = [box.fill for box in boxes], [box.edge or "none" for box in boxes]
    ax.add_collection(
        PatchCollection(box_patches, facecolors=fill_colours, edgecolors=edge_colours, linewidths=points_per_pixel),
        autolim=False,
    )
    style, alignments = (
        get_text_properties(label.text for label in labels),
        {"start": "left", "middle": "center", "end": "right"},
    )
    for label in labels:
        weight = "bold" if label.bold else "normal"
        ax.text(
            *label[:3],
            size=label.size * points_per_pixel,
            color=label.colour,
            weight=weight,
            ha=alignments[label.anchor],
            **style,
        )
