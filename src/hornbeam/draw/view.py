"""Select the nodes of a tree that a picture displays."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.draw.captions import format_branch_label
from hornbeam.model.conditions import Condition, Splits, iter_branches
from hornbeam.model.model import Model
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import escape_control_characters

MAX_UNABRIDGED_LEAVES, ABRIDGED_LEAF_COUNT = 32, 20
_MIN_LISTED_LEVELS, _MAX_LEVEL_LIST_LENGTH = 4, 90  # levels; characters


@dataclass
class Card:
    """A node in a picture or, if `node` is None, a placeholder for omitted branches."""

    node: int | None
    parent: int  # the index of the parent card
    depth: int
    answer: str = ""
    full_answer: str = ""  # with every level
    or_missing: bool = False  # the branch label ends in "or missing"
    takes_missing: bool = False  # the default branch of a column with missing values; its label omits this
    hidden_leaves: int = 0
    weight: float = 0.0
    children: list[int] = field(default_factory=list)


def _select_visible_children(model: Model, max_leaves: int, max_depth: int | None) -> dict[int, list[int]]:
    """Expand nodes in descending order of their subtree's impurity decrease, up to `max_leaves` and `max_depth`."""
    tree, weight = model.tree, model.tree.nodes["weight"]
    risk = tree.nodes["impurity"] * weight
    risk_reduction = risk - tree.sum_upwards(risk * tree.is_leaf)
    visible_children, leaf_budget, heap = {}, max_leaves - 1, [(0.0, 0)]
    while heap and leaf_budget > 0:
        node = heapq.heappop(heap)[1]
        children = list(tree.children(node))
        if not children or (max_depth is not None and tree.nodes[node].depth >= max_depth):
            continue
        if len(children) - 1 > leaf_budget:
            if node and leaf_budget < 3:
                continue
            children = sorted(sorted(children, key=lambda child: -weight[child])[: max(leaf_budget // 2, 1)])
            leaf_budget -= 1
        visible_children[node], leaf_budget = children, leaf_budget - len(children) + 1
        for child in children:
            heapq.heappush(heap, (-float(risk_reduction[child]), child))
    return visible_children


def _abridge_levels(condition: Condition) -> str:
    """Return a label that starts with the number of levels, since its end may be cut."""
    parts = condition.describe(_MIN_LISTED_LEVELS)
    if (count := condition.listed_level_count) <= _MIN_LISTED_LEVELS:
        return format_branch_label(parts)
    return f"{'all but ' * (parts.operator == 'not in')}{count:,} levels: {escape_control_characters(parts.operand)}"


def build_cards(model: Model, max_leaves: int | str | None, max_depth: int | None, weight: Array) -> list[Card]:
    """Return the cards of `model`, each after its parent. `weight` holds each node's displayed row weight."""
    tree = model.tree
    if max_leaves == "auto":
        max_leaves = None if tree.n_leaves <= MAX_UNABRIDGED_LEAVES else ABRIDGED_LEAF_COUNT
    if not isinstance(max_leaves, int | np.integer | None) or (max_leaves is not None and max_leaves < 1):
        raise ValueError(f"max_leaves must be 'auto', None or a whole number from 1, not {max_leaves!r}")
    if not isinstance(max_depth, int | np.integer | None) or (max_depth or 0) < 0:
        raise ParameterError(t"`max_depth` must be None or a whole number from 0, not {max_depth!r}")
    visible_children = _select_visible_children(model, int(max_leaves or tree.n_leaves), max_depth)
    visible, is_cut = {0}.union(*visible_children.values()), np.ones(len(tree), bool)
    is_cut[list(visible_children)] = False
    leaves_below, splits = tree.subtree_leaf_counts, Splits(model)
    cards: list[Card] = []
    card_indices = {-1: -1}
    missing_shares = model.schema.missing_shares
    for node, depth, condition, *_ in iter_branches(model, is_cut, merging=False):
        if node in visible:
            parent, card_indices[node] = tree.parents[node], len(cards)
            card = Card(node, card_indices[parent], depth, weight=float(weight[node]))
            card.hidden_leaves = int(leaves_below[node]) if is_cut[node] and not tree.is_leaf[node] else 0
            if condition is not None:
                card.answer = card.full_answer = format_branch_label(condition.describe())
                if condition.above is not None and condition.at_most is not None:
                    lower_bound = format_branch_label(condition._replace(at_most=None).describe())
                    card.answer = card.full_answer = f"{lower_bound}, {card.answer}"
                if len(card.answer) > _MAX_LEVEL_LIST_LENGTH:
                    card.answer = _abridge_levels(condition)
                card.or_missing = condition.adds_missing
                had_missing_values = missing_shares is None or missing_shares[condition.feature] != 0
                is_default = node == tree.children(parent).start + splits[parent].missing_child
                card.takes_missing = had_missing_values and is_default and not condition.missing
                cards[card.parent].children.append(len(cards))
            cards.append(card)
    meaning_counts = Counter(answer for answer, _ in {(card.answer, card.full_answer) for card in cards})
    for card in cards:
        card.answer = card.full_answer if meaning_counts[card.answer] > 1 else card.answer
    for node in visible_children:
        if hidden_children := [child for child in tree.children(node) if child not in visible]:
            parent_card = cards[card_indices[node]]
            parent_card.children.append(len(cards))
            label = f"{len(hidden_children):,} other branches"
            cards.append(
                Card(
                    None,
                    card_indices[node],
                    parent_card.depth + 1,
                    label,
                    label,
                    hidden_leaves=int(leaves_below[hidden_children].sum()),
                    weight=float(weight[hidden_children].sum()),
                )
            )
    return cards
