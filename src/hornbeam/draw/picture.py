"""Draw a tree as cards joined by ribbons, under a heading and a legend."""

import math
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.draw.captions import MANUAL_SPLIT_MARK, NodeColors, format_split_label
from hornbeam.draw.labels import shorten_labels, truncate_labels, wrap_labels
from hornbeam.draw.palette import (
    BACKGROUND_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    blend_colours,
    get_class_colour,
)
from hornbeam.draw.shapes import Box, Label, Picture, Ribbon, Shape, estimate_text_width
from hornbeam.draw.sum_picture import build_sum_picture
from hornbeam.draw.tree_layout import compute_tidy_layout
from hornbeam.draw.view import Card, build_cards
from hornbeam.model.durations import accept_duration
from hornbeam.model.ensemble import TreeSum, get_readable_model
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.model.layout import SEARCHED
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.statistics import NodeStatistics, compute_node_statistics
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.descriptions import describe_missing_values, format_heading
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.presentation.node_summary import CURVE_STEP_COUNT
from hornbeam.presentation.summaries import summarize_statistics
from hornbeam.utils.files import write_atomic
from hornbeam.utils.formatting import escape_control_characters, format_count

_MARGIN, _GAP, _PADDING = 24, 12, 9
_TITLE_FONT_SIZE, _LABEL_FONT_SIZE, _SMALL_FONT_SIZE, _LINE_HEIGHT = 13, 11.5, 10, 14
_BAR_HEIGHT, _LEVEL_GAP, _MAX_RIBBON_WIDTH = 7, 50, 30
_CURVE_HEIGHT = 34
_MAX_LEGEND_CLASSES, _MAX_LEVEL_LINES = 30, 8
_MISSING_MARK = "*"
_SLIDE_ASPECT_RATIO = 16 / 9


class _Drawing:
    """The layout of `cards`. `along` is the coordinate on the depth axis, and `across` that within a level."""

    def __init__(self, statistics: NodeStatistics, cards: list[Card], sideways: bool, reverse_colors: bool) -> None:
        self.model, self.cards, self.sideways = statistics.model, cards, sideways
        self.nodes = [card.node for card in cards if card.node is not None]
        self.summary = summarize_statistics(statistics, self.nodes)
        self.colors = NodeColors(self.summary, reverse_colors)
        self.bar_height = _CURVE_HEIGHT if self.summary.bar_style == "curve" else _BAR_HEIGHT
        self.class_shares = {node: self.summary.list_class_shares(node) for node in self.nodes}
        self.class_names = shorten_labels((name for shares in self.class_shares.values() for name, _ in shares), 13)
        titles = wrap_labels(map(self._format_title, cards), 22, 3)
        self.titles = [titles[self._format_title(card)] for card in cards]
        self.details = [self._list_details(card) for card in cards]
        branch_labels = wrap_labels((card.answer for card in cards), 16 if sideways else 22, 6)
        self.branch_labels = [self._format_branch_lines(card, branch_labels) for card in cards]
        self.widths: list[float] = []
        self.heights: list[float] = []
        for title, details in zip(self.titles, self.details):
            lines = [
                *(estimate_text_width(line, _TITLE_FONT_SIZE, True) for line in title),
                *(estimate_text_width(line, _SMALL_FONT_SIZE) for line in details),
            ]
            self.widths.append(2 * _PADDING + max(48, *lines))
            self.heights.append(2 * _PADDING + self.bar_height + 4 + 16 * len(title) + 13 * len(details))
        self.label_widths = [
            12 + max((estimate_text_width(line, _LABEL_FONT_SIZE) for line in lines), default=0)
            for lines in self.branch_labels
        ]
        self.label_heights = [_LINE_HEIGHT * len(lines) + 4.0 for lines in self.branch_labels]
        self.breadths, self.lengths = (self.heights, self.widths) if sideways else (self.widths, self.heights)
        extents = list(map(max, self.breadths, self.label_heights if sideways else self.label_widths, strict=False))
        self.centres = compute_tidy_layout([card.children for card in cards], extents, _GAP)
        self._lay_out_levels()
        breadth = max(centre + extent / 2 for centre, extent in zip(self.centres, extents))
        length = float(self.starts[-1] + self.card_lengths[-1])
        self.width, self.height = (length, breadth + 6) if sideways else (breadth, length)

    def _lay_out_levels(self) -> None:
        n_levels = max(card.depth for card in self.cards) + 1
        self.label_lengths, self.card_lengths, max_offsets = np.zeros((3, n_levels))
        for i, card in enumerate(self.cards):
            label_length = (self.label_widths if self.sideways else self.label_heights)[i] + 6
            self.label_lengths[card.depth] = max(self.label_lengths[card.depth], label_length)
            self.card_lengths[card.depth] = max(
                self.card_lengths[card.depth], self.lengths[i] + 6 * bool(card.hidden_leaves)
            )
            max_offsets[card.depth] = max(max_offsets[card.depth], abs(self.centres[i] - self.centres[card.parent]))
        curve_lengths = _LEVEL_GAP * (0.7 if self.sideways else 1) + np.minimum(max_offsets / 12, 60)
        gaps = (curve_lengths + self.label_lengths) * (np.arange(n_levels) > 0)
        self.starts = np.cumsum(gaps + self.card_lengths) - self.card_lengths

    def _format_title(self, card: Card) -> str:
        if card.node is None:
            return "…"
        return format_split_label(self.model, card.node) if card.children else self.summary.format_outcome(card.node)

    def _list_details(self, card: Card) -> list[str]:
        facts = [] if card.node is None else self.summary.list_card_lines(card.node, bool(card.children))
        if card.node is not None:
            facts += [f"{self.class_names[name]} {share}" for name, share in self.class_shares[card.node]]
        if card.hidden_leaves:
            facts.append(f"+ {format_count(card.hidden_leaves, 'leaf', 'leaves')}")
        return facts

    def _format_branch_lines(self, card: Card, branch_labels: dict[str, list[str]]) -> list[str]:
        if card.parent < 0:
            return []
        lines = branch_labels[card.answer]
        if card.or_missing:
            return [*lines, "or missing"]
        return [*lines[:-1], f"{lines[-1]} {_MISSING_MARK}"] if self._has_missing_mark(card) else lines

    def _has_missing_mark(self, card: Card) -> bool:
        return card.takes_missing and not self.model.predictor.is_fractional

    def _draw_ribbons(self, i: int, across: list[float], along: list[float]) -> Iterator[Shape]:
        card = self.cards[i]
        widths = [
            max(1.2, _MAX_RIBBON_WIDTH * self.cards[child].weight / self.cards[0].weight) for child in card.children
        ]
        scale = min(1.0, (self.breadths[i] - 2 * _PADDING) / (sum(widths) or 1))
        edge = across[i] - scale * sum(widths) / 2
        level_end = along[i] + self.card_lengths[card.depth]
        for child, width in zip(card.children, widths):
            node = self.cards[child].node
            colour = (
                GRID_COLOUR
                if node is None
                else blend_colours(self.colors.get_node_color(node), BACKGROUND_COLOUR, 0.45)
            )
            start = edge + scale * width / 2
            end = along[child] - self.label_lengths[card.depth + 1]
            yield Ribbon(start, along[i] + _PADDING, start, level_end + 0.5, width, colour, self.sideways)
            yield Ribbon(start, level_end, across[child], end, width, colour, self.sideways)
            yield Ribbon(across[child], end - 0.5, across[child], along[child], width, colour, self.sideways)
            edge += scale * width

    def draw_tree(self, left: float, top: float) -> list[Shape]:
        across = [(top if self.sideways else left) + centre for centre in self.centres]
        along = [(left if self.sideways else top) + float(self.starts[card.depth]) for card in self.cards]
        ribbons: list[Shape] = []
        shapes: list[Shape] = []
        for i in range(len(self.cards)):
            ribbons += self._draw_ribbons(i, across, along)
            if self.sideways:
                shapes += self._draw_branch_label(
                    i, along[i] - 5 - self.label_widths[i] / 2, across[i] - self.label_heights[i] / 2
                )
                shapes += self._draw_card(i, along[i] + self.widths[i] / 2, across[i] - self.heights[i] / 2)
            else:
                shapes += self._draw_branch_label(i, across[i], along[i] - 5 - self.label_heights[i])
                shapes += self._draw_card(i, across[i], along[i])
        return ribbons + shapes

    def _draw_branch_label(self, i: int, x: float, top: float) -> Iterator[Shape]:
        if lines := self.branch_labels[i]:
            yield Box(
                x - self.label_widths[i] / 2,
                top,
                self.label_widths[i],
                self.label_heights[i],
                BACKGROUND_COLOUR,
                None,
                6,
            )
            yield from (Label(x, top + _LINE_HEIGHT * n - 1, line, _LABEL_FONT_SIZE) for n, line in enumerate(lines, 1))

    def _draw_card(self, i: int, x: float, y: float) -> Iterator[Shape]:
        card, width, height = self.cards[i], self.widths[i], self.heights[i]
        colour = None if card.node is None or card.children else self.colors.get_node_color(card.node)
        fill, left = (
            BACKGROUND_COLOUR if colour is None else blend_colours(colour, BACKGROUND_COLOUR, 0.86),
            x - width / 2,
        )
        for step in (6, 3) if card.hidden_leaves else ():  # stacked cards mark a collapsed subtree
            yield Box(left + step, y + step, width - 2 * step, height, fill, colour or GRID_COLOUR, 7)
        yield Box(left, y, width, height, fill, colour or blend_colours(GRID_COLOUR, TEXT_COLOUR, 0.25), 7)
        if card.node is not None:
            yield Label(left + width - 4, y + 8, str(card.node), 7, MUTED_COLOUR, anchor="end")
        y += _PADDING
        for line in self.titles[i]:
            y += 16
            yield Label(x, y - 3, line, _TITLE_FONT_SIZE, bold=True)
        if card.node is not None and card.weight:
            bars = {
                "rate": self._draw_rate_bar,
                "classes": self._draw_class_bar,
                "range": self._draw_range_bar,
                "curve": self._draw_curve,
            }
            yield from bars[self.summary.bar_style](card.node, left + _PADDING, y + 3, width - 2 * _PADDING)
        for n, line in enumerate(self.details[i], 1):
            yield Label(x, y + self.bar_height + 5 + 13 * n - 1, line, _SMALL_FONT_SIZE, MUTED_COLOUR)

    @cached_property
    def _full_bar_value(self) -> float:
        """The rate that fills a bar: a power of ten, so that a bar can be read as a share of it."""
        return float(10.0 ** math.ceil(math.log10(self.summary.color_value_range[1] or 1)))

    def _draw_rate_bar(self, node: int, x: float, y: float, width: float) -> Iterator[Shape]:
        yield Box(x, y, width, _BAR_HEIGHT, blend_colours(GRID_COLOUR, BACKGROUND_COLOUR, 0.5))
        share = self.summary.color_values[node] / self._full_bar_value
        yield Box(x, y, width * share, _BAR_HEIGHT, self.colors.get_node_color(node))

    def _draw_class_bar(self, node: int, x: float, y: float, width: float) -> Iterator[Shape]:
        shares = self.summary.statistics.compute_class_shares(node)
        for label in np.flatnonzero(shares).tolist():
            yield Box(x, y, width * shares[label], _BAR_HEIGHT, get_class_colour(label))
            x += width * shares[label]

    def _draw_curve(self, node: int, x: float, y: float, width: float) -> Iterator[Shape]:
        yield Box(x, y, width, _CURVE_HEIGHT, blend_colours(GRID_COLOUR, BACKGROUND_COLOUR, 0.5))
        colour, step = self.colors.get_node_color(node), width / CURVE_STEP_COUNT
        for count, height in enumerate(self.summary.sample_curve(node), 1):  # the boxes overlap, so no seams show
            yield Box(x, y + _CURVE_HEIGHT * (1 - height), count * step, _CURVE_HEIGHT * height, colour)

    def _draw_range_bar(self, node: int, x: float, y: float, width: float) -> Iterator[Shape]:
        statistics = self.summary.statistics
        nonempty_nodes = [index for index in self.nodes if statistics.weight[index]]
        centres, spreads = statistics.observed[nonempty_nodes], np.nan_to_num(statistics.spread[nonempty_nodes])
        low, high = (centres - spreads).min(), (centres + spreads).max()
        scale, colour = width / (high - low or 1), self.colors.get_node_color(node)
        centre, spread = x + (statistics.observed[node] - low) * scale, np.nan_to_num(statistics.spread[node]) * scale
        yield Box(x, y + _BAR_HEIGHT / 2 - 0.5, width, 1, GRID_COLOUR)
        yield Box(
            centre - spread,
            y,
            2 * spread,
            _BAR_HEIGHT,
            blend_colours(colour, BACKGROUND_COLOUR, 0.3),
            None,
            min(spread, _BAR_HEIGHT / 2),
        )
        yield Box(centre - 1, y - 1, 2, _BAR_HEIGHT + 2, TEXT_COLOUR)

    def draw_legend(self, width: float, y: float) -> tuple[list[Shape], float]:
        if self.summary.has_color_scale:
            low, high = map(self.summary.format_color_value, self.summary.color_value_range)
            x = _MARGIN + estimate_text_width(low, _LABEL_FONT_SIZE) + 6
            gradient = [
                Box(x + 4 * step, y - 10, 4.5, 11, self.colors.get_scale_color(step / 29)) for step in range(30)
            ]
            return [
                Label(_MARGIN, y, low, _LABEL_FONT_SIZE, anchor="start"),
                *gradient,
                Label(x + 127, y, high, _LABEL_FONT_SIZE, anchor="start"),
            ], y
        names = truncate_labels(map(escape_control_characters, self.model.target.class_names), 30)
        x = float(_MARGIN)
        if len(names) > _MAX_LEGEND_CLASSES:
            names[_MAX_LEGEND_CLASSES:] = [f"+ {len(names) - _MAX_LEGEND_CLASSES:,} more"]
        shapes: list[Shape] = []
        for label, name in enumerate(names):
            entry_width = estimate_text_width(name, _LABEL_FONT_SIZE) + 30
            x, y = (_MARGIN, y + 18) if x + entry_width > width - _MARGIN + 14 else (x, y)
            colour = get_class_colour(label) if label < _MAX_LEGEND_CLASSES else BACKGROUND_COLOUR
            shapes += [
                Box(x, y - 10, 11, 11, colour, None, 2),
                Label(x + 16, y, name, _LABEL_FONT_SIZE, anchor="start"),
            ]
            x += entry_width
        return shapes, y

    def _list_abridged_levels(self) -> list[str]:
        """Return lines with the levels that the branch labels leave out, unless there are too many to read."""
        texts = [f"To node {card.node}: {card.full_answer}" for card in self.cards if card.answer != card.full_answer]
        lines = [line for text in texts for line in textwrap.wrap(text, max(int(self.width / 6), 90))]
        return lines if len(lines) <= _MAX_LEVEL_LINES else ["The rules list the levels that are left out here."]

    def list_notes(self) -> list[str]:
        model, notes = self.model, self._list_abridged_levels()
        if self.summary.bar_style == "rate" and (self._full_bar_value != 1 or self.summary.event_name is None):
            notes.append(f"A full bar is a rate of {self.summary.format_color_value(self._full_bar_value)}.")
        if any(card.hidden_leaves for card in self.cards):
            notes.append("Abridged: a stack of cards stands for a subtree.")
        if (model.tree.origin[self.nodes] != SEARCHED).any():
            notes.append(f"{MANUAL_SPLIT_MARK} A person chose this split.")
        notes += self.summary.list_picture_notes()
        if any(map(self._has_missing_mark, self.cards)):
            surrogates = " that no surrogate places" * model.has_surrogates
            return [*notes, f"{_MISSING_MARK} also takes missing values{surrogates}."]
        return [*notes, describe_missing_values(model)] if model.predictor.is_fractional else notes


def build_picture(
    model: Model,
    max_leaves: int | str | None = "auto",
    max_depth: int | None = None,
    title: str | None = None,
    sideways: bool = False,
    dataset: Dataset | None = None,
    fills_slide: bool = True,
    reverse_colors: bool = False,
) -> Picture:
    """Draw `model` with the node statistics of `dataset` or, if it is None, of the training rows."""
    statistics = compute_node_statistics(model, dataset)
    subtitle = format_heading(model)
    if dataset is not None:
        subtitle += f". The counts are of {format_count(statistics.rows[0], 'other row')}."
    drawing = _Drawing(
        statistics, build_cards(model, max_leaves, max_depth, statistics.weight), sideways, reverse_colors
    )
    title = escape_control_characters(drawing.summary.title if title is None else title)
    notes = drawing.list_notes()
    text_widths = [
        estimate_text_width(title, 17, True),
        estimate_text_width(subtitle, _LABEL_FONT_SIZE),
        *(estimate_text_width(note, _SMALL_FONT_SIZE) for note in notes),
    ]
    width = 2 * _MARGIN + max(drawing.width, 260, *text_widths)
    legend, y = drawing.draw_legend(width, _MARGIN + 53)
    top, footer_height = y + 18, 15 * len(notes) + _MARGIN + 4
    height = top + drawing.height + footer_height
    if sideways and fills_slide:
        width = max(width, height * _SLIDE_ASPECT_RATIO)
        top += (width / _SLIDE_ASPECT_RATIO - height) / 2
        height = width / _SLIDE_ASPECT_RATIO
    shapes: list[Shape] = [
        Label(_MARGIN, _MARGIN + 12, title, 17, bold=True, anchor="start"),
        Label(_MARGIN, _MARGIN + 31, subtitle, _LABEL_FONT_SIZE, MUTED_COLOUR, anchor="start"),
        *legend,
        *drawing.draw_tree((width - drawing.width) / 2, top),
        *(
            Label(_MARGIN, height - footer_height + 10 + 15 * n, note, _SMALL_FONT_SIZE, MUTED_COLOUR, anchor="start")
            for n, note in enumerate(notes, 1)
        ),
    ]
    return Picture(width, height, shapes, f"{title}. {subtitle}")


@accept_duration
def plot_tree(
    model: Any,
    path: Any = None,
    *,
    ax: Any = None,
    max_leaves: int | str | None = "auto",
    max_depth: int | None = None,
    title: str | None = None,
    sideways: bool = False,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    labels: Labels | None = None,
    units: Units | None = None,
    reverse_colors: bool = False,
) -> Any:
    """Draw the tree, or the parts of a sum. Returns the axis if one is given, or else a picture that Jupyter shows.

    Args:
        model: A fitted estimator.
        path: A file ending in `.svg`, `.png`, `.pdf` or (for the web page) `.html`.
        ax: A matplotlib axis to draw on.
        max_leaves: Abridge the tree to this many. By default one of over 32 is abridged to 20; None draws all.
        max_depth: Abridge the tree at this depth.
        title: The heading; by default the target's name.
        sideways: Lay the tree out from left to right, in the shape of a 16:9 slide.
        X: Other rows, whose counts are shown in place of the training rows'.
        y: Their target.
        sample_weight: Their weights.
        exposure: Their exposure, if the model predicts rates.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.
        reverse_colors: Reverse the colour scale, as for an event that is good.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, plot_tree
        >>> plot_tree(ID3Classifier().fit(*datasets.load_tennis()), "tennis.svg")
        <Picture: play. ID3 tree from 14 rows: 5 leaves, depth 2>
    """
    if hasattr(path, "add_patch"):
        path, ax = None, path
    fitted, suffix = get_readable_model(model, "a picture"), None if path is None else Path(path).suffix.lower()
    if (X is None) != (y is None):
        raise ValueError("to show the counts of other rows, give both X and y")
    if suffix in (".html", ".htm") and (sideways or X is not None):
        raise ValueError("the web page cannot be laid out sideways or show other rows; draw to .svg, .png or .pdf")
    dataset = None if X is None else read_labeled_rows(fitted, X, y, sample_weight, exposure)
    displayed = apply_display_names(fitted, labels, units)
    if isinstance(displayed, TreeSum) and (max_leaves in ("auto", None)) and max_depth is None and dataset is None:
        picture = build_sum_picture(displayed, title, reverse_colors)
    else:
        tree_model = get_fitted_model(displayed, "a picture that is abridged or shows other rows")
        picture = build_picture(
            tree_model, max_leaves, max_depth, title, sideways, dataset, reverse_colors=reverse_colors
        )
    if suffix == ".svg":
        write_atomic(path, picture.svg(), "picture")
    elif suffix in (".html", ".htm"):
        from hornbeam.draw.page import export_html

        export_html(model, path, title=title, labels=labels, units=units, reverse_colors=reverse_colors)
    elif suffix is not None or ax is not None:
        check_suffix(path)
        from hornbeam.draw.canvas import draw_picture

        draw_picture(picture, path, ax)
    return picture if ax is None else ax


def check_suffix(path: Any) -> None:
    if path is not None and Path(path).suffix.lower() not in (".svg", ".png", ".pdf", ".html", ".htm"):
        raise ValueError(f"cannot draw to {str(path)!r}: the name must end in .svg, .png, .pdf or .html")
