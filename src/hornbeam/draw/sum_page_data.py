"""Serialize an ensemble for its web page. `web/types.d.ts` declares the same structures."""

from typing import Any

from hornbeam.data.schema import Schema
from hornbeam.draw.page_data import serialize_form, serialize_split
from hornbeam.draw.palette import get_gradient_colour
from hornbeam.model.conditions import MATH_SIGNS
from hornbeam.model.ensemble import TreeSum
from hornbeam.presentation.terms import SumSummary, Term, TermNode
from hornbeam.utils.formatting import escape_control_characters, format_amount


def _serialize_node(term: Term, node: TermNode) -> dict[str, Any]:
    label = "" if node.condition is None else escape_control_characters(term.format_label(node, 40, MATH_SIGNS))
    entry = {
        "parent": node.parent,
        "depth": node.depth,
        "label": label,
        "value": node.value,
        "rows": format_amount(node.rows),
    }
    return entry if node.split is None else entry | serialize_split(node.split)


def build_sum_page_data(
    model: TreeSum, input_schema: Schema, title: str | None, reverse_colors: bool
) -> dict[str, Any]:
    summary = SumSummary(model)
    terms = [
        {
            "title": escape_control_characters(term.title),
            "score": term.score_index,
            "nodes": [_serialize_node(term, node) for node in term.nodes],
        }
        for term in summary.terms
    ]
    scores = [
        {
            "name": escape_control_characters(name),
            "base": base,
            "start": escape_control_characters(summary.describe_start(index)),
        }
        for index, (name, base) in enumerate(zip(model.score_names, summary.base_scores))
    ]
    return {
        "title": escape_control_characters(summary.title if title is None else title),
        "heading": summary.heading,
        "link": model.link_name,
        "linkNote": summary.link_note,
        "classNames": list(map(escape_control_characters, model.target.class_names)),
        "decimals": min(summary.decimals, 100),
        "maxValue": summary.max_value,
        "colours": [get_gradient_colour(float(is_positive != reverse_colors), True) for is_positive in (False, True)],
        "scores": scores,
        "terms": terms,
        **serialize_form(
            model, input_schema, model.used_features, None if model.target.event is None else model.target.event_name
        ),
    }
