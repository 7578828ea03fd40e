"""Draw an ensemble as a grid of cards, one for each table or tree, with a bar for what each leaf adds."""

from collections.abc import Iterator

from hornbeam.draw.labels import shorten_labels
from hornbeam.draw.palette import BACKGROUND_COLOUR, GRID_COLOUR, MUTED_COLOUR, get_gradient_colour
from hornbeam.draw.shapes import Box, Label, Picture, Shape, estimate_text_width
from hornbeam.model.conditions import MATH_SIGNS
from hornbeam.model.ensemble import TreeSum
from hornbeam.presentation.terms import SumSummary, Term
from hornbeam.utils.formatting import escape_control_characters, format_amount

_MARGIN, _GAP, _PADDING, _INDENT = 24, 12, 10, 13
_ROW_HEIGHT, _HEADER_HEIGHT, _BAR_WIDTH = 18, 27, 70
_FONT_SIZE, _SMALL_FONT_SIZE, _TITLE_FONT_SIZE = 11.5, 10, 12.5
_MAX_LABEL_WIDTH, _MAX_LISTED_LEVELS = 22, 12  # ems; levels
_SLIDE_ASPECT_RATIO = 16 / 9


class _Cards:
    """All the cards have one width, and their bars one scale."""

    def __init__(self, summary: SumSummary, reverse_colors: bool) -> None:
        self.summary, self.reverse_colors = summary, reverse_colors
        pairs = [(term, node) for term in summary.terms for node in term.list_shown_nodes()]
        texts = [
            escape_control_characters(term.format_label(node, _MAX_LISTED_LEVELS, MATH_SIGNS)) for term, node in pairs
        ]
        titles = [escape_control_characters(term.title) for term in summary.terms]
        self.labels = shorten_labels([*texts, *titles], _MAX_LABEL_WIDTH)
        label_widths = [
            *(
                estimate_text_width(self.labels[text], _FONT_SIZE) + _INDENT * node.depth
                for text, (_, node) in zip(texts, pairs)
            ),
            *(estimate_text_width(self.labels[title], _TITLE_FONT_SIZE, True) - _BAR_WIDTH for title in titles),
        ]
        self.bar_left = _PADDING + max(label_widths, default=0)
        self.value_right = (
            self.bar_left
            + _BAR_WIDTH
            + 8
            + estimate_text_width(summary.format_value(summary.max_value), _FONT_SIZE, True)
        )
        self.width = (
            self.value_right
            + 10
            + estimate_text_width(format_amount(summary.ensemble.row_count).ljust(4, "0"), _SMALL_FONT_SIZE)
            + _PADDING
        )

    @staticmethod
    def measure_height(term: Term) -> float:
        return _HEADER_HEIGHT + _ROW_HEIGHT * len(term.list_shown_nodes()) + 6

    def _draw_value(self, value: float, left: float, y: float) -> Iterator[Shape]:
        middle, length = left + self.bar_left + _BAR_WIDTH / 2, _BAR_WIDTH / 2 * value / self.summary.max_value
        colour = get_gradient_colour(float((value > 0) != self.reverse_colors), for_rates=True)
        yield Box(middle + min(length, 0), y - 9, max(abs(length), 0.5), 10, colour)
        yield Label(left + self.value_right, y, self.summary.format_value(value), _FONT_SIZE, bold=True, anchor="end")

    def draw_card(self, term: Term, left: float, top: float) -> Iterator[Shape]:
        height, right = self.measure_height(term), left + self.width - _PADDING
        yield Box(left, top, self.width, height, BACKGROUND_COLOUR, GRID_COLOUR, 7)
        yield Box(
            left + self.bar_left + _BAR_WIDTH / 2 - 0.5,
            top + _HEADER_HEIGHT,
            1,
            height - _HEADER_HEIGHT - 5,
            GRID_COLOUR,
        )
        yield Label(
            left + _PADDING,
            top + 19,
            self.labels[escape_control_characters(term.title)],
            _TITLE_FONT_SIZE,
            bold=True,
            anchor="start",
        )
        yield Label(left + self.value_right, top + 19, "adds", _SMALL_FONT_SIZE, MUTED_COLOUR, anchor="end")
        yield Label(right, top + 19, "rows", _SMALL_FONT_SIZE, MUTED_COLOUR, anchor="end")
        for index, node in enumerate(term.list_shown_nodes(), 1):
            x, y = left + _PADDING + _INDENT * (node.depth - 1), top + _HEADER_HEIGHT + _ROW_HEIGHT * index - 5
            if node.parent > 0:  # a line from the parent, whose row has the same index as its node
                rise = _ROW_HEIGHT * (index - node.parent) - 8
                yield from (Box(x - 9, y - 4 - rise, 1, rise, MUTED_COLOUR), Box(x - 9, y - 4.5, 6, 1, MUTED_COLOUR))
            text = escape_control_characters(term.format_label(node, _MAX_LISTED_LEVELS, MATH_SIGNS))
            yield Label(x, y, self.labels[text], _FONT_SIZE, anchor="start")
            yield Label(right, y, format_amount(node.rows), _SMALL_FONT_SIZE, MUTED_COLOUR, anchor="end")
            if node.split is None:
                yield from self._draw_value(node.value, left, y)

    def draw_scores(self, column_count: int, top: float) -> tuple[list[Shape], float]:
        """Return the shapes of every score, with each card in the shortest column so far, and their lower edge."""
        shapes: list[Shape] = []
        for score_index in range(len(self.summary.base_scores)):
            sentence = escape_control_characters(self.summary.describe_start(score_index))
            shapes.append(Label(_MARGIN, top + 14, sentence, _TITLE_FONT_SIZE, anchor="start"))
            bottoms = [top + 26] * column_count
            for term in (term for term in self.summary.terms if term.score_index == score_index):
                column = bottoms.index(min(bottoms))
                shapes += self.draw_card(term, _MARGIN + column * (self.width + _GAP), bottoms[column])
                bottoms[column] += self.measure_height(term) + _GAP
            top = max(bottoms)
        return shapes, top


def build_sum_picture(
    ensemble: TreeSum, title: str | None = None, reverse_colors: bool = False, max_width: float | None = None
) -> Picture:
    """Draw `ensemble` as near to the shape of a slide as its cards allow, or else as wide as `max_width` allows."""
    summary = SumSummary(ensemble)
    cards, title = _Cards(summary, reverse_colors), escape_control_characters(summary.title if title is None else title)
    pictures = []
    for column_count in range(1, min(max(len(summary.terms), 1), 6) + 1):
        shapes, bottom = cards.draw_scores(column_count, _MARGIN + 42)
        shapes += [
            Label(_MARGIN, _MARGIN + 12, title, 17, bold=True, anchor="start"),
            Label(_MARGIN, _MARGIN + 31, summary.heading, _FONT_SIZE, MUTED_COLOUR, anchor="start"),
            Label(_MARGIN, bottom + 8, summary.link_note, _SMALL_FONT_SIZE, MUTED_COLOUR, anchor="start"),
        ]
        sentences = (shape for shape in shapes if isinstance(shape, Label) and shape.x == _MARGIN)
        text_width = max(estimate_text_width(label.text, label.size, label.bold) for label in sentences)
        width = 2 * _MARGIN + max(column_count * (cards.width + _GAP) - _GAP, text_width)
        pictures.append(Picture(width, bottom + _MARGIN, shapes, f"{title}. {summary.heading}"))
    if max_width is not None:
        return next((picture for picture in reversed(pictures) if picture.width <= max_width), pictures[0])
    return min(pictures, key=lambda picture: max(picture.width / _SLIDE_ASPECT_RATIO, picture.height))
