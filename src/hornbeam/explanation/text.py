"""The tree as indented text and as nested dicts."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.explanation.sum_text import format_sum
from hornbeam.model.conditions import iter_branches
from hornbeam.model.ensemble import TreeSum, get_readable_model
from hornbeam.model.model import get_fitted_model
from hornbeam.model.tree import Tree
from hornbeam.presentation.descriptions import list_split_marks
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import escape_control_characters


def find_readable_depth(tree: Tree, max_nodes: int) -> int:
    """Return the greatest depth, at least 1, to which `tree` has at most `max_nodes` nodes."""
    return tree.depth if len(tree) <= max_nodes else max(int(tree.nodes["depth"][max_nodes]) - 1, 1)


def _mark_truncated_nodes(tree: Tree, max_depth: int | None) -> Array:
    """Return a mask of the internal nodes of `tree` at or below `max_depth`."""
    if max_depth is not None and (not isinstance(max_depth, int | np.integer) or max_depth < 0):
        raise ParameterError(t"`max_depth` must be None or a whole number from 0, not {max_depth!r}")
    cut: Array = ~tree.is_leaf & (tree.nodes["depth"] >= (len(tree) if max_depth is None else max_depth))
    return cut


def export_text(
    model: Any,
    *,
    max_depth: int | None = None,
    max_levels: int | None = None,
    node_numbers: bool = False,
    labels: Labels | None = None,
    units: Units | None = None,
) -> str:
    """Format `model` as text, a line per branch. A leaf shows its prediction and training rows, or the event rate.

    A tree sum is shown as its parts side by side, with what each leaf adds.

    Args:
        model: A fitted estimator.
        max_depth: Summarize each subtree below this depth in one line.
        max_levels: List at most this many levels in a condition.
        node_numbers: Begin each line with its node number, as `prune` and `split_table` take it.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_text
        >>> print(export_text(ID3Classifier().fit(*datasets.load_tennis())))
        outlook = overcast: yes (4 of 4)
        outlook = rain
        |   wind = strong: no (2 of 2)
        |   wind = weak: yes (3 of 3)
        outlook = sunny
        |   humidity = high: no (3 of 3)
        |   humidity = normal: yes (2 of 2)
    """
    any_model = apply_display_names(get_readable_model(model, "the text form"), labels, units)
    if isinstance(any_model, TreeSum) and max_depth is None and not node_numbers:
        return format_sum(any_model, max_levels)
    fitted_model = get_fitted_model(any_model, "showing a depth or node numbers")
    full_tree, cut = fitted_model.tree, _mark_truncated_nodes(fitted_model.tree, max_depth)
    tree, original_indices = full_tree.cut_at(cut)
    fitted_model, hidden_leaves = (
        replace(fitted_model, tree=tree),
        full_tree.subtree_leaf_counts[original_indices] * cut[original_indices] if cut.any() else cut,
    )
    summary, marks = summarize_nodes(fitted_model), list_split_marks(fitted_model)
    lines, leaf_flags, hidden_leaf_counts = [], tree.is_leaf.tolist(), hidden_leaves.tolist()
    for node, depth, condition, _, _ in iter_branches(fitted_model, merging=False):
        details = summary.format_line(node, leaf_flags[node])
        if condition is None and not details:
            continue
        line = f"[{original_indices[node]}] " if node_numbers else ""
        line += condition.text(max_levels) + marks[node] if condition else summary.root_name
        if details:
            line += f": {details}"
        if hidden_leaf_counts[node]:
            line += f" ... {hidden_leaf_counts[node]:,} leaves below"
        lines.append("|   " * (depth - 1) + escape_control_characters(line))
    return "\n".join(lines)


def export_dict(model: Any) -> Any:
    """Return the tree of `model` as nested dicts, `{column: {answer: subtree}}`, with predictions at the leaves.

    An answer is the level itself where a branch has just one, and otherwise a text such as `"<= 75"`.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_dict
        >>> export_dict(ID3Classifier().fit(*datasets.load_tennis()))["outlook"]["rain"]
        {'wind': {'strong': 'no', 'weak': 'yes'}}
    """
    fitted_model = get_fitted_model(model, "the export as a dict")
    unitless_columns = tuple(replace(column, format=None) for column in fitted_model.schema.columns)
    fitted_model = replace(fitted_model, schema=replace(fitted_model.schema, columns=unitless_columns))
    outcomes, tree = fitted_model.outcomes.tolist(), fitted_model.tree
    subtrees: list[Any] = [outcome if is_leaf else {} for outcome, is_leaf in zip(outcomes, tree.is_leaf.tolist())]
    for node, _, condition, _, _ in iter_branches(fitted_model, merging=False):
        if condition is not None:
            is_single_level = condition.column.has_levels and condition.n_levels == 1 and not condition.missing
            key = (
                condition.column.levels[condition.known_levels[0]]
                if is_single_level
                else condition.format_comparison(is_exact=True)
            )
            subtrees[tree.parents[node]].setdefault(condition.column.name, {})[key] = subtrees[node]
    return subtrees[0]
