"""An ensemble as the views lay it out: its trees, with those on one single column merged into a table."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.conditions import Condition, Split, Splits, iter_branches
from hornbeam.model.ensemble import TreeSum
from hornbeam.model.model import Model
from hornbeam.model.predictor import Predictor
from hornbeam.presentation.descriptions import format_heading
from hornbeam.utils.formatting import format_number, format_percent

_MIN_PLAIN_VALUE, _MAX_PLAIN_VALUE = 1e-6, 1e12  # beyond them, values have an exponent


class TermNode(NamedTuple):
    parent: int  # the index in the term's nodes, or -1 at the root
    depth: int
    condition: Condition | None
    value: float  # what it adds to the score
    rows: float
    split: Split | None = None


class Term(NamedTuple):
    """`nodes` are in preorder. A table is a root with one child for each range or group of levels."""

    title: str
    score_index: int
    nodes: list[TermNode]
    is_table: bool

    def list_table_conditions(self) -> list[Condition]:
        """Return a condition for each child of a table. Every value, including a missing one, meets exactly one."""
        missing_child = self.nodes[0].split and self.nodes[0].split.missing_child
        conditions = (node.condition for node in self.nodes if node.condition is not None)
        return [condition.with_missing(index == missing_child) for index, condition in enumerate(conditions)]

    def list_shown_nodes(self) -> list[TermNode]:
        """Return the nodes below the root, less the rows of a table that only values unknown to training take."""
        return [
            node
            for node in self.nodes[1:]
            if node.rows or not (self.is_table and node.condition and node.condition.only_missing)
        ]

    def format_label(self, node: TermNode, most_levels: int | None, signs: Mapping[str, str] | None = None) -> str:
        assert node.condition is not None
        is_range = node.condition.above is not None and node.condition.at_most is not None
        format_text = node.condition.text if is_range or not self.is_table else node.condition.format_comparison
        return format_text(most_levels, signs or {})


def _build_tree_term(model: Model, score_index: int) -> Term:
    tree, splits, positions, nodes = model.tree, Splits(model), {-1: -1}, list[TermNode]()
    for node, depth, condition, *_ in iter_branches(model, merging=False):
        positions[node], record, split = len(nodes), tree.nodes[node], None if tree.is_leaf[node] else splits[node]
        nodes.append(
            TermNode(positions[tree.parents[node]], depth, condition, float(record.value), float(record.count), split)
        )
    features = dict.fromkeys(tree.tests["feature"].tolist())
    return Term(", ".join(model.schema.names[feature] for feature in features), score_index, nodes, False)


def _find_leaves(model: Model, values: Array) -> Array:
    """Return the leaf for each of `values`, in a `model` that splits on one column."""
    tests = model.tree.tests.copy()
    tests["feature"] = 0
    return Predictor(replace(model.tree, tests=tests)).find_end_nodes(values[:, None].copy())


def _build_table_term(ensemble: TreeSum, score_index: int, feature: int, models: list[Model]) -> Term:
    column, values, counts = (
        ensemble.schema.columns[feature],
        ensemble.list_table_values(feature),
        ensemble.value_counts[feature],
    )
    leaves = [_find_leaves(model, values) for model in models]
    sums = np.sum([model.tree.nodes["value"][found] for model, found in zip(models, leaves)], axis=0)
    groups: dict[tuple[int, ...], list[int]] = {}  # the indices of the values that reach the same leaves
    for index, signature in enumerate(zip(*leaves)):
        groups.setdefault(signature, []).append(index)
    missing_index, children, other_child = len(values) - 1, list[TermNode](), 0
    scale = float(np.diff(values[np.isfinite(values)]).min(initial=np.inf))
    for indices in groups.values():
        known = [index for index in indices if index != missing_index]
        condition = Condition(feature, column, scale=scale)
        if not column.has_levels:
            above = float(values[known[0] - 1]) if known and known[0] else None if known else math.inf
            at_most = float(values[known[-1]]) if known and values[known[-1]] < math.inf else None
            condition = condition._replace(above=above, at_most=at_most)
        elif len(column.levels) in known:  # it takes new levels
            other_child, excluded = len(children), frozenset(range(len(column.levels))).difference(known)
            condition = condition._replace(levels=excluded, negated=True)
        else:
            condition = condition._replace(levels=frozenset(known))
        shows_missing = missing_index in indices and bool(counts[missing_index] or not known)
        children.append(
            TermNode(0, 1, condition.with_missing(shows_missing), float(sums[indices[0]]), float(counts[indices].sum()))
        )
    missing_child = next(child for child, indices in enumerate(groups.values()) if missing_index in indices)
    split = Split(
        [[child.condition for child in children if child.condition]], missing_child, other_child, bool(counts[-1])
    )
    return Term(column.name, score_index, [TermNode(-1, 0, None, 0.0, float(counts.sum()), split), *children], True)


def list_terms(ensemble: TreeSum) -> list[Term]:
    """Return the terms by score, and then in descending order of how much they vary over the training rows."""
    models = ensemble.member_models
    terms = [
        _build_table_term(ensemble, *key, [models[i] for i in indices]) for key, indices in ensemble.tables.items()
    ]
    terms += [
        _build_tree_term(model, member.score_index)
        for model, member in zip(models, ensemble.members)
        if len(member.tree.used_features) > 1
    ]
    return sorted(
        terms, key=lambda term: (term.score_index, -sum(n.rows * n.value**2 for n in term.nodes if n.split is None))
    )


class SumSummary:
    """The words that the views of `ensemble` share."""

    def __init__(self, ensemble: TreeSum) -> None:
        self.ensemble, self.terms = ensemble, list_terms(ensemble)
        self.base_scores = (ensemble.base_scores * ensemble.display_sign).tolist()
        values = [abs(node.value) for term in self.terms for node in term.nodes if node.split is None]
        self.max_value = max(values, default=abs(self.base_scores[0])) or 1.0
        self.decimals = 2 if ensemble.link_name != "identity" else max(2 - math.floor(math.log10(self.max_value)), 0)
        is_extreme = ensemble.link_name == "identity" and not _MIN_PLAIN_VALUE <= self.max_value < _MAX_PLAIN_VALUE
        self._number_format = "z.4g" if is_extreme else f"z,.{self.decimals}f"

    def format_value(self, value: float) -> str:
        return f"{value:+{self._number_format}}"

    @property
    def title(self) -> str:
        target = self.ensemble.target
        return f"Chance of {target.event_name}" if self.ensemble.link_name == "logit" else target.name

    @property
    def heading(self) -> str:
        return format_heading(self.ensemble)

    def describe_start(self, score_index: int) -> str:
        """Return a sentence on the base score at `score_index`, and on what is added to it."""
        ensemble, base = self.ensemble, self.base_scores[score_index]
        text = f"{ensemble.score_names[score_index]} = {base:{self._number_format}}"
        if ensemble.link_name in ("logit", "log"):
            mean = float(ensemble.link.compute_means(np.array([[base]]))[0, 0])
            text += f" (that is {format_percent(mean) if ensemble.link_name == 'logit' else format_number(mean)})"
        has_terms = any(term.score_index == score_index for term in self.terms)
        return text + " + one line from each part below" * has_terms

    @property
    def link_note(self) -> str:
        return {
            "logit": "The probability is 1 / (1 + exp(−sum)). Adding 0.69 doubles the odds.",
            "log": "The prediction is exp(sum). Adding 0.69 doubles it.",
            "softmax": "Each class's probability is in proportion to exp(its score).",
        }.get(self.ensemble.link_name, "")
