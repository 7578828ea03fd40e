"""How a tree, a tree sum or a scorecard gives reasons.

A column has a *weight*, which is what it adds to the row's risk, and a *text*. Both come from lookups that SQL can
repeat. Weights are integers and texts are indices, so that every engine ranks and compares them alike.
"""

import difflib
import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from hornbeam.data.schema import Array, Column, Schema
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel
from hornbeam.model.conditions import Condition, Splits, iter_branches
from hornbeam.model.ensemble import Ensemble, TreeSum
from hornbeam.model.model import Model
from hornbeam.presentation.scorecard import Scorecard
from hornbeam.utils.errors import ParameterError

_WEIGHT_RANGE = 10**9  # fits a 32-bit integer
_MAX_LISTED_LEVELS = 8  # with more, a reason names the row's own level

type ReasonCodes = Mapping[str, str]


class LeafLookup(NamedTuple):
    tree_index: int
    results: Array  # by node


class ValueLookup(NamedTuple):
    """The result of the first condition that holds, or else `default`."""

    cases: list[tuple[Condition, int]]
    default: int | LeafLookup


class ColumnReason(NamedTuple):
    feature: int
    weights: list[LeafLookup | ValueLookup]  # they add up
    text: ValueLookup


class ReasonPlan(NamedTuple):
    trees: list[Model]  # whose leaves the lookups need
    columns: list[ColumnReason]
    texts: list[str]


def _list_unknown_conditions(feature: int, column: Column) -> list[tuple[Condition, str]]:
    """Return the conditions for a missing value and for a new level, which a split's own condition does not cover."""
    conditions = [(Condition(feature, column, above=math.inf, missing=True), f"{column.name} is missing")]
    if column.has_levels:
        is_new = Condition(feature, column, levels=frozenset(range(len(column.levels))), negated=True)
        conditions.append((is_new, f"{column.name} is a new level"))
    return conditions


def _partition_values(feature: int, column: Column, trees: list[Model]) -> list[Condition]:
    """Return the ranges or groups of levels of `column` that the splits of `trees` tell apart."""
    sides = [
        side
        for model in trees
        for test in np.flatnonzero(model.tree.tests["feature"] == feature).tolist()
        for side in Splits(model).get_child_conditions(test)[:-1]
    ]
    if not column.has_levels:
        bounds = [None, *sorted({side.at_most for side in sides if side.at_most is not None}), None]
        return [Condition(feature, column, above, at_most) for above, at_most in pairwise(bounds)]
    groups: dict[object, list[int]] = {}
    for level in range(len(column.levels)):
        key = level if len(column.levels) > _MAX_LISTED_LEVELS else tuple(level in side.levels for side in sides)
        groups.setdefault(key, []).append(level)
    return [Condition(feature, column, levels=frozenset(levels)) for levels in groups.values()]


def check_reason_target(model: BaseModel) -> None:
    if model.target.n_classes and model.target.event is None:
        raise ParameterError(t"reasons are for one class, so name it with `event`")
    if isinstance(model, Ensemble) and model.link_name == "softmax":
        name = ALGORITHM_NAMES[model.algorithm].lower()
        raise ParameterError(t"reasons for a {name} need two classes or a number; use Shapley values instead")


def _get_risks(model: Model) -> Array:
    return model.values[:, model.target.event or 0]


class TextTable:
    """The distinct texts, after the user's `codes` have replaced those that they name."""

    def __init__(self, codes: ReasonCodes, schema: Schema) -> None:
        if not all(isinstance(part, str) for pair in codes.items() for part in pair):
            raise ParameterError(t"`reason_codes` must be a dict from text to text")
        self.codes, self.indices, self.known_keys = codes, dict[str, int](), set(schema.names)

    def add(self, column: Column, text: str) -> int:
        self.known_keys.add(text)
        return self.indices.setdefault(self.codes.get(text, self.codes.get(column.name, text)), len(self.indices))

    def check_keys(self) -> None:
        if unknown := [key for key in self.codes if key not in self.known_keys]:
            nearest = "".join(
                f"; the nearest is {key!r}" for key in difflib.get_close_matches(unknown[0], self.known_keys, 1)
            )
            raise ParameterError(
                t"`reason_codes` has {unknown[0]!r}, which is no column and no condition of this model{nearest}"
            )


def _plan_weights(trees: list[Model]) -> dict[int, list[LeafLookup | ValueLookup]]:
    """Return, by column, the changes in risk along each tree's paths."""
    changes = []
    for index, model in enumerate(trees):
        tree, risks = model.tree, _get_risks(model)
        for feature in np.unique(tree.feature[~tree.is_leaf]).tolist():
            parents, by_node = tree.nodes["parent"], np.zeros(len(tree))
            steps = (risks - risks[parents]) * (tree.feature[parents] == feature)
            for nodes in tree.get_depth_slices()[1:]:
                by_node[nodes] = by_node[parents[nodes]] + steps[nodes]
            changes.append((feature, index, by_node))
    scale = _WEIGHT_RANGE / (sum(float(abs(by_node).max()) for *_, by_node in changes) or 1.0)
    weights: dict[int, list[LeafLookup | ValueLookup]] = {}
    for feature, index, by_node in changes:
        weights.setdefault(feature, []).append(LeafLookup(index, np.rint(scale * by_node).astype(np.int64)))
    return weights


def _plan_path_texts(model: Model, table: TextTable) -> dict[int, Array]:
    """Return, by column, the text of all its conditions on the path to each leaf."""
    texts: dict[int, Array] = defaultdict(lambda: np.full(len(model.tree), -1))
    for branch in (branch for branch in iter_branches(model) if model.tree.is_leaf[branch.node]):
        for feature, condition in branch.merged.items():
            if not condition.only_missing and len(condition.column.levels) <= _MAX_LISTED_LEVELS:
                texts[feature][branch.node] = table.add(
                    condition.column, condition.with_missing(False).text(is_exact=True)
                )
    return texts


def plan_reasons(explained: Model | TreeSum | Scorecard, codes: ReasonCodes | None) -> ReasonPlan:
    model = explained.model if isinstance(explained, Scorecard) else explained
    check_reason_target(model)
    trees, table, columns = (
        model.member_models if isinstance(model, TreeSum) else [model],
        TextTable(codes or {}, model.schema),
        [],
    )
    weights = _plan_weights(trees)
    if isinstance(explained, Scorecard):
        cases = ([(row.condition, -row.points) for row in entry.rows] for entry in explained.characteristics)
        weights = {rows[0][0].feature: [ValueLookup(rows, 0)] for rows in cases}
    path_texts = _plan_path_texts(model, table) if isinstance(model, Model) else None
    # Where other columns or all the branches decide, the lack of a value is not what raises the risk.
    ignores_unknown = isinstance(model, Model) and (model.has_surrogates or model.predictor.is_fractional)
    for feature, lookups in sorted(weights.items()):
        column = model.schema.columns[feature]
        texts, default = (
            _list_unknown_conditions(feature, column),
            0 if path_texts is None else LeafLookup(0, path_texts[feature]),
        )
        if ignores_unknown:
            lookups = [ValueLookup([(condition, 0) for condition, _ in texts], cast(LeafLookup, lookups[0]))]
        if path_texts is None or len(column.levels) > _MAX_LISTED_LEVELS:
            texts += [
                (condition, condition.text(is_exact=True)) for condition in _partition_values(feature, column, trees)
            ]
        text_cases = [(condition, table.add(column, text)) for condition, text in texts]
        columns.append(ColumnReason(feature, lookups, ValueLookup(text_cases, default)))
    table.check_keys()
    return ReasonPlan([] if isinstance(explained, Scorecard) else trees, columns, list(table.indices))


def copy_texts(plan: ReasonPlan, worded: ReasonPlan) -> ReasonPlan:
    """Return `plan` with the texts of `worded`, which is for the same splits in other units."""
    columns = []
    for column, (_, _, text) in zip(plan.columns, worded.columns):
        cases = [(condition, index) for (condition, _), (_, index) in zip(column.text.cases, text.cases)]
        columns.append(column._replace(text=ValueLookup(cases, text.default)))
    return ReasonPlan(plan.trees, columns, worded.texts)
