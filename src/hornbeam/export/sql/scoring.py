"""The common table expressions (CTEs) of a scoring query: preprocess the columns, route each row, compute outputs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.export.control_flow import iter_statements, make_infix_syntax
from hornbeam.export.sql.fractional import ProbabilityExpressionBuilder
from hornbeam.export.sql.preprocessing import build_input_expression, build_validity_check
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.model.base import BaseModel
from hornbeam.model.model import Model
from hornbeam.objectives.scores import TIE

_MAX_GREATEST_ARGUMENTS = 100  # accepted by every engine


class ScoringQuery(NamedTuple):
    ctes: dict[str, str]  # the WITH clauses by name, each in its parentheses
    kept_columns: list[str]  # this and `outputs` are expressions over the last CTE
    outputs: list[str]  # the prediction, each class's probability, and the leaf

    @property
    def last_cte(self) -> str:
        return list(self.ctes)[-1]


def format_select(columns: Sequence[str], table: str) -> str:
    return "\n  SELECT\n    " + ",\n    ".join(columns) + f"\n  FROM {table}\n"


def format_with_clause(ctes: dict[str, str]) -> str:
    return "WITH " + ",\n".join(f"{name} AS {cte}" for name, cte in ctes.items())


type Stage = dict[str, str]  # the expressions of one CTE by name, beside the model's columns
type Routing = tuple[dict[str, str], list[str]]  # the CTEs that follow `hornbeam_input`, and the output expressions


def build_scoring_query(
    model: BaseModel,
    renderer: SqlRenderer,
    table: str,
    keep: Sequence[str],
    build_routing: Callable[[SqlRenderer, list[str]], Routing],
    stages: Sequence[Stage] = (),
) -> ScoringQuery:
    """Return the query for the columns of `model`. `build_routing` also takes the columns that it must pass on.

    Any `stages` come before the routing, and the columns of the last are passed on too.
    """
    columns = model.schema.columns
    kept_columns = [f"hornbeam_kept_{i}" for i in range(len(keep))]
    inputs = [f"source.{renderer.quote_identifier(name)} AS {alias}" for name, alias in zip(keep, kept_columns)]
    checks = []
    for feature in model.used_features:
        column, value = columns[feature], build_input_expression(model, feature, renderer)
        inputs.append(f"{value} AS {renderer.quote_identifier(column.name)}")
        if check := build_validity_check(column, renderer):
            checks.append(check)
        if column.max_magnitude is not None:
            checks.append(f"COALESCE(ABS({value}), 0) <= {renderer.format_exact_number(column.max_magnitude)}")
    passthrough_columns = list(kept_columns)
    if checks:
        inputs.append("CASE WHEN " + "\n      AND ".join(checks) + " THEN 1 ELSE 0 END AS hornbeam_readable")
        passthrough_columns.append("hornbeam_readable")

    names = [*(f"hornbeam_stage{index}" for index in range(len(stages))), "hornbeam_input"]
    ctes = {names[0]: format_select(inputs or ["1 AS hornbeam_row"], f"{table} source")}
    carried = [*passthrough_columns, *(renderer.quote_identifier(column.name) for column in model.used_columns)]
    for (previous, name), stage in zip(pairwise(names), stages):
        expressions = [sql if sql == alias else f"{sql} AS {alias}" for alias, sql in stage.items()]
        ctes[name] = format_select([*carried, *expressions] or ["1 AS hornbeam_row"], previous)
    routing_ctes, outputs = build_routing(renderer, [*passthrough_columns, *(stages[-1] if stages else ())])
    ctes |= routing_ctes
    if checks:
        outputs = [f"CASE WHEN hornbeam_readable = 1 THEN {output} END" for output in outputs]
    return ScoringQuery(
        {name: renderer.dialect.materialized_cte.format(cte) for name, cte in ctes.items()}, kept_columns, outputs
    )


def build_tree_routing(model: Model, renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
    build_routing = _build_fractional_routing if model.predictor.is_fractional else _build_single_leaf_routing
    return build_routing(model, renderer, passthrough_columns)


def _build_single_leaf_routing(model: Model, renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
    ctes = {
        "hornbeam_routed": format_select([*passthrough_columns, _format_leaf_column(model, renderer)], "hornbeam_input")
    }
    leaves = np.flatnonzero(model.tree.is_leaf)
    columns = [model.outcomes[leaves], *model.probabilities[leaves].T]
    outputs = [
        format_leaf_lookup(leaves.tolist(), list(map(renderer.format_value, column.tolist()))) for column in columns
    ]
    return ctes, [*outputs, "hornbeam_leaf"]


def _format_leaf_column(model: Model, renderer: SqlRenderer) -> str:
    return "\n    ".join(iter_case_lines(model, renderer)) + " AS hornbeam_leaf"


def iter_case_lines(model: Model, renderer: SqlRenderer, format_leaf: Callable[[int], str] = str) -> Iterator[str]:
    if len(model.tree) == 1:
        yield format_leaf(0)
        return
    yield "CASE"
    for nesting, test, leaf in iter_statements(model, make_infix_syntax(renderer.format_condition, "AND", "OR")):
        if nesting >= renderer.dialect.max_case_depth:
            raise ValueError(f"the tree nests more deeply than {renderer.dialect.engine} allows; prune it first")
        indent = "  " * nesting
        result = "CASE" if leaf is None else format_leaf(leaf)
        if test is None:
            yield f"{indent}  ELSE {result}"
            yield f"{indent}END"
        else:
            yield f"{indent}  WHEN {test} THEN {result}"


def format_leaf_lookup(leaves: list[int], values: list[str], leaf_column: str = "hornbeam_leaf") -> str:
    default_value = Counter(values).most_common(1)[0][0]
    when_clauses = "".join(
        f"\n    WHEN {leaf} THEN {value}" for leaf, value in zip(leaves, values) if value != default_value
    )
    return f"CASE {leaf_column}{when_clauses}\n    ELSE {default_value}\n  END" if when_clauses else default_value


def _build_fractional_routing(model: Model, renderer: SqlRenderer, passthrough_columns: list[str]) -> Routing:
    """Return the CTEs and output expressions for ID3 and C4.5, which derive the class from the probabilities."""
    sum_expressions = {
        f"hornbeam_p{label}": sql
        for label, sql in enumerate(ProbabilityExpressionBuilder(model, renderer).build_expressions())
    }
    probabilities = list(sum_expressions)
    if len(sum_expressions) == 2:  # one sum then gives both, which halves the query
        del sum_expressions["hornbeam_p0"]
        probabilities[0] = "ABS(1 - hornbeam_p1)"
    sums = [f"{sql} AS {name}" for name, sql in sum_expressions.items()]
    heaviest_leaf = _format_leaf_column(replace(model, tree=model.tree.disable_fractional_routing()), renderer)
    max_probability, prediction = build_decision_expressions(model, probabilities, renderer)
    ctes = {
        "hornbeam_known": format_select(
            [*passthrough_columns, *_mask_unseen_levels(model, renderer)], "hornbeam_input"
        ),
        "hornbeam_routed": format_select([*passthrough_columns, heaviest_leaf, *sums], "hornbeam_known"),
        "hornbeam_scored": format_select(
            [*passthrough_columns, "hornbeam_leaf", *sum_expressions, f"{max_probability} AS hornbeam_best"],
            "hornbeam_routed",
        ),
    }
    return ctes, [prediction, *probabilities, "hornbeam_leaf"]


def build_decision_expressions(model: BaseModel, probabilities: list[str], renderer: SqlRenderer) -> tuple[str, str]:
    """Return the maximum of the candidate `probabilities`, and the predicted class given it as `hornbeam_best`."""
    candidates = dict(zip(probabilities, model.target.classes.tolist()))
    branches = []
    if model.threshold is not None:
        assert model.target.event is not None
        event_probability = probabilities[model.target.event]
        branches.append(
            (
                f"{event_probability} >= {renderer.format_value(model.threshold - TIE)}",
                candidates.pop(event_probability),
            )
        )
    branches += [(f"{sql} >= hornbeam_best - {renderer.format_value(TIE)}", label) for sql, label in candidates.items()]
    lines = "".join(f"\n    WHEN {test} THEN {renderer.format_value(label)}" for test, label in branches)
    return _format_greatest(list(candidates) or probabilities, renderer), f"CASE{lines}\n  END"


def _mask_unseen_levels(model: Model, renderer: SqlRenderer) -> Iterator[str]:
    """Yield the columns of `model` with unseen levels as NULL, since fractional instances treat them as missing."""
    for column in model.used_columns:
        name = renderer.quote_identifier(column.name)
        if column.has_levels:
            value = f"hornbeam_input.{name}"
            is_known = renderer.format_membership(
                value, [renderer.format_level(column, level) for level in column.levels]
            )
            yield f"CASE WHEN {is_known} THEN {value} END AS {name}"
        else:
            yield name


def _format_greatest(values: list[str], renderer: SqlRenderer) -> str:
    while len(values) > 1:
        groups = [
            values[first : first + _MAX_GREATEST_ARGUMENTS] for first in range(0, len(values), _MAX_GREATEST_ARGUMENTS)
        ]
        values = [
            f"{renderer.dialect.greatest}({', '.join(group)})" if len(group) > 1 else group[0] for group in groups
        ]
    return values[0]
