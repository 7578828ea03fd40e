"""The decisions of each pruning method, as a table with its arithmetic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.learners.configuration import is_default_cart
from hornbeam.learners.params import get_algorithm, get_training_loss_name, searches_for_alpha
from hornbeam.learners.settings import Settings
from hornbeam.model.conditions import iter_branches
from hornbeam.model.model import Model
from hornbeam.model.predictor import Predictor
from hornbeam.objectives.losses import ERROR, LOSS_NAMES
from hornbeam.presentation.tables import Layout
from hornbeam.pruning.pessimistic import KEEP_SUBTREE, MAKE_LEAF, RAISE_SUBTREE
from hornbeam.pruning.records import CostComplexityRecord, PessimisticRecord, ValidationRecord
from hornbeam.pruning.weakest_link import ALPHA_TOLERANCE, prune_at_alpha
from hornbeam.utils import limits
from hornbeam.utils.formatting import format_amount, format_count, format_number

MAX_PRINTED_ROWS = 300

type Row = dict[str, Any]


def _format_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,}" if isinstance(value, int) else format_number(value)


def _format_rows(rows: list[Row], headings: dict[str, str]) -> list[list[str]]:
    """Format the keys of `rows` that `headings` names, leaving out those that are None in every row."""
    keys = [key for key in headings if any(row[key] is not None for row in rows)]
    return [[headings[key] for key in keys], *([_format_cell(row[key]) for key in keys] for row in rows)]


@dataclass
class DecisionTable(ABC):
    """`grown` is the model with its tree as it was before pruning."""

    grown: Model
    settings: Settings

    @abstractmethod
    def list_rows(self) -> list[Row]:
        """Return every decision, in order."""

    @abstractmethod
    def list_layouts(self) -> list[Layout]: ...

    @cached_property
    def _branch_texts(self) -> dict[int, str]:
        branches = iter_branches(self.grown, merging=False)
        return {node: condition.text(4) if condition else "all rows" for node, _, condition, *_ in branches}

    def _describe_node(self, node: int, feature: int) -> Row:
        column = self.grown.schema.names[feature] if feature >= 0 else None
        return {"node": node, "branch": self._branch_texts[node], "column": column}

    def _build_abridged_layout(self, header_lines: list[str], headings: dict[str, str]) -> Layout:
        rows = self.list_rows()
        note = f"These are the last {MAX_PRINTED_ROWS} of {len(rows):,} rows. to_dict() and --json have them all."
        headings = {"node": "node", "branch": "branch", "column": "split on", **headings, "decision": "decision"}
        return header_lines, _format_rows(rows[-MAX_PRINTED_ROWS:], headings), [note] * (len(rows) > MAX_PRINTED_ROWS)


@dataclass
class ValidationTable(DecisionTable):
    """Pre-pruning or reduced-error pruning."""

    record: ValidationRecord

    @cached_property
    def _node_weights(self) -> Array:
        tree, held_out = self.record.tree, self.record.held_out
        weights = np.zeros(len(tree))
        for rows, leaves, shares in Predictor(tree).iter_leaf_assignments(held_out.cells):
            weights += np.bincount(leaves, held_out.weights[rows] * shares, len(tree))
        return tree.sum_upwards(weights)

    @property
    def _counts_errors(self) -> bool:
        return self.grown.objective.holdout_loss == ERROR and self.grown.costs is None

    def _list_tested_nodes(self) -> list[int]:
        tree = self.record.tree
        if self.settings.pruning == "pre":
            nodes = tree.cut_at(self.record.decisions.is_cut)[1]
        else:
            nodes = np.argsort(-tree.nodes["depth"], kind="stable")
        return list(nodes[~tree.is_leaf[nodes]].tolist())

    @override
    def list_rows(self) -> list[Row]:
        tree, (leaf_losses, split_losses, is_cut), _ = self.record
        is_top_down = self.settings.pruning == "pre"
        tree_loss = float(leaf_losses[0] if is_top_down else leaf_losses[tree.is_leaf].sum())
        features, is_required, total_weight, rows = tree.feature, tree.is_required, float(self._node_weights[0]), []
        for node in self._list_tested_nodes():
            weight, as_leaf, with_split = (float(a[node]) for a in (self._node_weights, leaf_losses, split_losses))
            other_loss = tree_loss - (as_leaf if is_top_down else with_split)
            tree_loss = other_loss + (as_leaf if is_cut[node] else with_split)
            row = self._describe_node(node, features[node]) | {"validation_rows": weight}
            for name, loss in (("as_leaf", as_leaf), ("with_split", with_split)):
                if self._counts_errors:  # rounded, so that fractions of rows leave no residue such as 1e-16
                    row[f"right_{name}"] = round(weight - loss, 10) + 0.0
                    row[f"tree_right_{name}"] = round(total_weight - other_loss - loss, 10) + 0.0
                else:
                    row |= {f"loss_{name}": loss, f"tree_loss_{name}": other_loss + loss}
            kept = "required" if is_required[node] else "split" if is_top_down else "keep"
            rows.append(row | {"decision": "leaf" if is_cut[node] else kept})
        return rows

    @override
    def list_layouts(self) -> list[Layout]:
        held_out, loss_kind = self.record.held_out, self.grown.objective.holdout_loss
        key, measure = "loss", "cost" if loss_kind == ERROR else LOSS_NAMES[loss_kind]
        improvement = f"it lowers their total {measure}"
        if self._counts_errors:
            key, measure, improvement = "right", "right", "more of them are right with it"
        method = "Reduced-error pruning works from the bottom up, and keeps a subtree"
        if self.settings.pruning == "pre":
            method = "Pre-pruning works from the top down, and makes a split"
        lines = [f"There are {format_count(held_out.n_rows, 'validation row')}.", f"{method} only if {improvement}."]
        if is_weighted := held_out.weight is not None and (held_out.weights != held_out.counts).any():
            lines.append("Each row counts by its weight, which includes any class weight or relative exposure.")
        if not self.grown.tree.is_leaf[self.grown.predictor.find_end_nodes(held_out.cells)].all():
            lines.append("A row that lacks a value is divided among the branches, and each fraction is scored alone.")
        headings = {"validation_rows": "weight" if is_weighted else "rows"}
        for prefix, heading in ((key, measure), (f"tree_{key}", "whole tree")):
            headings |= {f"{prefix}_as_leaf": f"{heading} as leaf", f"{prefix}_with_split": "with split"}
        return [self._build_abridged_layout(lines, headings)]


@dataclass
class PessimisticTable(DecisionTable):
    record: PessimisticRecord

    @override
    def list_rows(self) -> list[Row]:
        outcomes, rows = {MAKE_LEAF: "leaf", KEEP_SUBTREE: "keep", RAISE_SUBTREE: "raise"}, []
        for decision in self.record.decisions:
            weight, errors, as_leaf, as_subtree, if_raised, node, feature, outcome = decision.item()
            figures = {
                "rows": weight,
                "errors": errors,
                "upper_rate": as_leaf / weight if weight else None,
                "estimate_as_leaf": as_leaf,
                "estimate_as_subtree": as_subtree if feature >= 0 else None,
                "estimate_if_raised": if_raised if if_raised < math.inf else None,
                "decision": outcomes[outcome] if feature >= 0 else None,
            }
            rows.append(self._describe_node(node, feature) | figures)
        return rows

    @override
    def list_layouts(self) -> list[Layout]:
        confidence = getattr(self.settings, "confidence", None)
        lines = [
            "Pessimistic pruning works from the bottom up. A leaf with E errors in N training rows is expected to make",
            f"N × U errors, where U is the upper limit of its error rate at the confidence {confidence:g}.",
            "A subtree's estimate is the sum over its leaves. The simpler tree wins unless it is worse by over 0.1.",
        ]
        if any(decision.raised_errors < math.inf for decision in self.record.decisions):
            lines.append(
                "To raise is to put the largest branch in the node's place, with all its rows, and prune again."
            )
        if get_algorithm(self.settings).collapses:
            lines.append("Subtrees that did not lower the training errors were removed before this.")
        headings = {"rows": "N", "errors": "E", "upper_rate": "U", "estimate_as_leaf": "as leaf"}
        headings |= {"estimate_as_subtree": "as subtree", "estimate_if_raised": "if raised"}
        return [self._build_abridged_layout(lines, headings)]


@dataclass
class CostComplexityTable(DecisionTable):
    record: CostComplexityRecord

    @cached_property
    def _trees(self) -> list[Row]:
        """The nested trees, largest first. The first is the grown tree."""
        sequence, alpha = self.record.sequence, self.grown.alpha or 0.0
        chosen_index = int(np.argmax(sequence.alpha <= alpha * (1 + ALPHA_TOLERANCE / 2)))
        table = {name: column.tolist() for name, column in sequence.table().items()}
        trees = [
            {name: None if math.isnan(column[index]) else column[index] for name, column in table.items()}
            | {"chosen": index == chosen_index}
            for index in reversed(range(len(sequence.alpha)))
        ]
        if sequence.leaves[-1] < sequence.tree.n_leaves:  # some splits gain nothing
            training_loss = float(self.record.risks.as_leaf[sequence.tree.is_leaf].sum())
            grown = {"leaves": sequence.tree.n_leaves, "training_loss": training_loss, "chosen": False}
            trees.insert(0, dict.fromkeys(table) | grown)
        return [{"tree": index} | tree for index, tree in enumerate(trees)]

    def _iter_round(self, index: int) -> Iterator[Row]:
        """Yield a row for each split of tree `index`."""
        sequence, (risks, penalties, is_required) = self.record
        alpha = self._trees[index]["alpha"]
        tree, nodes = sequence.tree.cut_at() if alpha is None else prune_at_alpha(sequence, alpha)
        is_kept = ~tree.is_leaf
        if index + 1 < len(self._trees):
            next_tree, next_nodes = prune_at_alpha(sequence, self._trees[index + 1]["alpha"])
            is_kept = np.isin(nodes, next_nodes[~next_tree.is_leaf])
        subtree_risks, leaf_counts = tree.sum_upwards(risks[nodes] * tree.is_leaf), tree.subtree_leaf_counts
        subtree_penalties, features = tree.sum_upwards(penalties[nodes] * ~tree.is_leaf), tree.feature
        for position in np.flatnonzero(~tree.is_leaf).tolist():
            node, leaf_count = int(nodes[position]), int(leaf_counts[position])
            gain = float(risks[node] - subtree_risks[position] - subtree_penalties[position])
            is_weakest = not is_kept[position] and (position == 0 or is_kept[tree.parents[position]])
            yield self._describe_node(node, features[position]) | {
                "leaf_cost": float(risks[node]),
                "subtree_cost": float(subtree_risks[position]),
                "penalty": float(subtree_penalties[position]) if penalties.any() else None,
                "subtree_leaves": leaf_count,
                "g": gain / (leaf_count - 1) if abs(gain) > ALPHA_TOLERANCE * risks[node] else 0.0,
                "decision": "leaf" if is_weakest else "required" if is_required[node] else None,
            }

    @override
    def list_rows(self) -> list[Row]:
        row_count = sum(tree["leaves"] - 1 for tree in self._trees)
        limits.check_count(row_count, limits.MAX_TRACE_ROWS, "rows in the trace (limit the tree's depth)")
        return [tree | row for tree in self._trees for row in list(self._iter_round(tree["tree"])) or [{}]]

    def _list_definitions(self) -> list[str]:
        has_penalties = bool(self.record.risks.split_penalty.any())
        lines = [
            "Cost-complexity pruning makes a sequence of trees. At a node t, C(t) is its cost as a leaf: its",
            f"{get_training_loss_name(self.settings)} times its share of the rows. "
            "C(T_t) sums that cost over the |T_t| leaves below it.",
            f"Each round cuts the node of least g(t) = (C(t) − C(T_t){' − penalty' * has_penalties}) / (|T_t| − 1), "
            "which is the next tree's alpha.",
        ]
        if self.record.sequence.significance_bonus:
            lines.append(
                "But default CART first cuts the splits that fail their significance tests, and adds "
                f"{format_number(self.record.sequence.significance_bonus)} to the others' alphas."
            )
        return lines

    def _explain_choice(self) -> str:
        if not searches_for_alpha(self.settings):
            return f"It is the last tree whose alpha is at most ccp_alpha={self.settings.ccp_alpha:g}."
        rule = "has the least held-out loss"
        if is_default_cart(self.settings):
            rule = "keeps the splits that pass their tests, unless the held-out rows clearly prefer another size"
        elif self.settings.cv_rule == "1se":
            rule = "is the smallest within one standard error of the least held-out loss"
        return f"The chosen tree {rule}."

    @override
    def list_layouts(self) -> list[Layout]:
        headings = {"node": "t", "branch": "branch", "column": "split on", "leaf_cost": "C(t)"}
        headings |= {"subtree_cost": "C(T_t)", "penalty": "penalty", "subtree_leaves": "|T_t|", "g": "g(t)"}
        rounds: list[Layout] = []
        row_count, first = 0, len(self._trees) - 1
        while first and (row_count := row_count + self._trees[first - 1]["leaves"] - 1) <= MAX_PRINTED_ROWS:
            first -= 1
            heading = f"Tree {first}: {format_amount(self._trees[first]['leaves'])} leaves"
            rows = _format_rows(list(self._iter_round(first)), headings | {"decision": "decision"})
            rounds.insert(0, ([heading], rows, []))
        notes = [f"The rounds before tree {first} are left out. to_dict() and --json have them all."] * bool(first)
        chosen_index = next(tree["tree"] for tree in self._trees if tree["chosen"])
        shown_trees = self._trees[min(max(len(self._trees) - MAX_PRINTED_ROWS, 0), chosen_index) :]
        trees = [tree | {"chosen": "<- chosen" if tree["chosen"] else ""} for tree in shown_trees]
        headings = {"tree": "tree", "alpha": "alpha", "leaves": "leaves", "training_loss": "C(T)"}
        headings |= {"held_out_loss": f"held-out {self.record.sequence.loss}", "standard_error": "standard error"}
        summary = ["The sequence"], _format_rows(trees, headings | {"chosen": ""}), [self._explain_choice()]
        return [([*self._list_definitions(), *notes], [], []), *rounds, summary]
