"""An ensemble as text, with its parts side by side."""

from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from hornbeam.model.ensemble import TreeSum
from hornbeam.presentation.tables import format_text_table
from hornbeam.presentation.terms import SumSummary, Term
from hornbeam.utils.formatting import escape_control_characters, format_amount

_LINE_WIDTH, _SEPARATOR = 110, "      "


def _format_term(term: Term, summary: SumSummary, max_levels: int | None) -> list[str]:
    rows = [[term.title if term.is_table else "tree", "adds", "rows"]]
    for node in term.list_shown_nodes():
        value = summary.format_value(node.value) if node.split is None else ""
        rows.append(["|   " * (node.depth - 1) + term.format_label(node, max_levels), value, format_amount(node.rows)])
    return format_text_table(rows).split("\n")


def _join_blocks(blocks: list[list[str]]) -> str:
    widths = [cell_len(block[0]) for block in blocks]
    rows = zip_longest(*blocks, fillvalue="")
    return "\n".join(_SEPARATOR.join(map(set_cell_size, row, widths, strict=True)).rstrip() for row in rows)


def format_sum(ensemble: TreeSum, max_levels: int | None) -> str:
    summary, paragraphs = SumSummary(ensemble), []
    for score_index in range(len(summary.base_scores)):
        bands: list[list[list[str]]] = []
        for block in (
            _format_term(term, summary, max_levels) for term in summary.terms if term.score_index == score_index
        ):
            if (
                not bands
                or sum(cell_len(lines[0] + _SEPARATOR) for lines in bands[-1]) + cell_len(block[0]) > _LINE_WIDTH
            ):
                bands.append([])
            bands[-1].append(block)
        paragraphs += [escape_control_characters(summary.describe_start(score_index)), *map(_join_blocks, bands)]
    return "\n\n".join(filter(None, [*paragraphs, summary.link_note]))
