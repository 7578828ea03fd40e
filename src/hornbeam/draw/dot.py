"""The tree in Graphviz's DOT language."""

from typing import Any

from hornbeam.draw.captions import NodeColors, format_split_label
from hornbeam.draw.palette import BACKGROUND_COLOUR, MUTED_COLOUR, blend_colours
from hornbeam.draw.view import build_cards
from hornbeam.model.model import get_fitted_model
from hornbeam.presentation.descriptions import describe_missing_values
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.utils.files import FilePath, emit_text
from hornbeam.utils.formatting import escape_control_characters


def _quote_label(*lines: str) -> str:
    # Graphviz reads backslash escapes and HTML entities even in a plain label.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'


def export_graphviz(
    model: Any,
    path: FilePath | None = None,
    *,
    max_leaves: int | None = None,
    max_depth: int | None = None,
    labels: Labels | None = None,
    units: Units | None = None,
    reverse_colors: bool = False,
) -> str:
    """Return the tree of `model` as Graphviz DOT text.

    Args:
        model: A fitted estimator.
        path: Also write the text here.
        max_leaves: Abridge the tree to this many.
        max_depth: Abridge the tree at this depth.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.
        reverse_colors: Reverse the colour scale, as for an event that is good.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_graphviz
        >>> export_graphviz(ID3Classifier().fit(*datasets.load_tennis())).count("->")
        7
    """
    fitted = apply_display_names(get_fitted_model(model, "the export to Graphviz"), labels, units)
    summary = summarize_nodes(fitted)
    cards, colors = (
        build_cards(fitted, max_leaves, max_depth, summary.statistics.weight),
        NodeColors(summary, reverse_colors),
    )
    legend = _quote_label(escape_control_characters(colors.describe_scale()), describe_missing_values(fitted))
    lines = [
        "digraph tree {",
        f"  graph [ordering=out, fontname=Helvetica, fontsize=10, label={legend}];",
        f'  node [shape=box, style="rounded,filled", fillcolor=white, color="{MUTED_COLOUR}", fontname=Helvetica];',
        f'  edge [arrowhead=none, color="{MUTED_COLOUR}", fontname=Helvetica];',
    ]
    for card_index, card in enumerate(cards):
        hidden_label = f"+ {card.hidden_leaves:,} leaves" * bool(card.hidden_leaves)
        if card.node is None:
            style = f"label={_quote_label(hidden_label)}"
        else:
            title = format_split_label(fitted, card.node) if card.children else summary.format_outcome(card.node)
            details = summary.list_card_lines(card.node, bool(card.children))
            details += map(" ".join, summary.list_class_shares(card.node))
            style = f"label={_quote_label(title, *details, hidden_label)}"
            if not card.children:
                style += f', fillcolor="{blend_colours(colors.get_node_color(card.node), BACKGROUND_COLOUR, 0.7)}"'
        lines.append(f"  {card_index} [{style}];")
        if card_index:
            width = 1 + 7 * card.weight / cards[0].weight
            branch_label = f" {card.answer}{' or missing' * card.or_missing}"
            lines.append(f"  {card.parent} -> {card_index} [label={_quote_label(branch_label)}, penwidth={width:.1f}];")
    return emit_text("\n".join([*lines, "}\n"]), path)
