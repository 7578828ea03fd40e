"""A query that verifies an export on the user's engine: it scores boundary rows and counts the mismatches."""

import math
from collections.abc import Iterator

import numpy as np

from hornbeam.data.schema import DAY, UNSEEN, Array, Column, level_to_text
from hornbeam.export.sql.outputs import QueryOutputs
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.sql.scoring import build_scoring_query, format_select, format_with_clause
from hornbeam.model.base import BaseModel
from hornbeam.model.conditions import Condition, Splits, collect_branches_to
from hornbeam.model.model import Model

_MAX_SPLITS = 30
_MAX_LEVELS = 8  # tested per split
_MAX_ROWS = 100  # SQLite allows at most 500 terms in one UNION
_TOLERANCE = 1e-9
_NO_TEXT = "no reason"
_MIN_STEP = 1e-120  # the smallest positive double underflows on some engines


def build_proof_query(outputs: QueryOutputs, renderer: SqlRenderer) -> str:
    model = outputs.model
    blocks = [generate_boundary_rows(tree_model) for tree_model in outputs.tree_models[:_MAX_ROWS]]
    X = np.concatenate(
        [block[2 * bool(i) :] for i, block in enumerate(blocks)] or [np.zeros((1, len(model.schema.columns)))]
    )
    X = X[:: math.ceil(len(X) / _MAX_ROWS)]
    expected_outputs = [
        np.array([_NO_TEXT if text is None else text for text in column], object) if column.dtype == object else column
        for column in outputs.compute_expected(X)
    ]
    expected = {f"hornbeam_expected_{i}": column for i, column in enumerate(expected_outputs)}
    stages = outputs.build_stages(renderer)
    query = build_scoring_query(model, renderer, "hornbeam_proof", list(expected), outputs.build_routing, stages)
    comparisons = [
        _format_equality_check(*operands, renderer)
        for operands in zip(query.outputs, query.kept_columns, expected_outputs)
    ]
    all_match = "\n    AND ".join(comparisons)
    counts = ["COUNT(*) AS rows_checked", f"SUM(CASE WHEN {all_match} THEN 0 ELSE 1 END) AS differences"]
    ctes = {"hornbeam_proof": _format_constant_table(model, X, expected, renderer), **query.ctes}
    return format_with_clause(ctes) + format_select(counts, query.last_cte)


def _format_equality_check(actual: str, expected: str, values: Array, renderer: SqlRenderer) -> str:
    if values.dtype == object and _NO_TEXT in values:
        return f"COALESCE({actual}, {renderer.text(_NO_TEXT)}) = {expected}"
    if values.dtype.kind != "f":
        return f"{actual} = {expected}"
    tolerance = max(_TOLERANCE * float(np.abs(values).max()), _MIN_STEP)
    return f"ABS({actual} - {expected}) <= {renderer.format_value(tolerance)}"


def _format_constant_table(model: BaseModel, X: Array, expected: dict[str, Array], renderer: SqlRenderer) -> str:
    """Return the rows of `X` and their `expected` outputs as a union of constants."""
    literals, is_text = {}, {}
    for feature in model.used_features:
        column = model.schema.columns[feature]
        literals[column.name] = [
            _format_literal(column, encoded_value, renderer, row)
            for row, encoded_value in enumerate(X[:, feature].tolist())
        ]
        is_text[column.name] = column.is_text
    for name, values in expected.items():
        literals[name] = list(map(renderer.format_value, values.tolist()))
        is_text[name] = isinstance(values.item(0), str)
    for name, column_literals in literals.items():  # the first row gives each column its type and its name
        typed_literal = renderer.dialect.text_cast.format(column_literals[0]) if is_text[name] else column_literals[0]
        column_literals[0] = f"{typed_literal} AS {renderer.quote_identifier(name)}"
    rows = [f"SELECT {', '.join(row)}{renderer.dialect.dummy_from_clause}" for row in zip(*literals.values())]
    return "(\n  " + "\n  UNION ALL ".join(rows) + "\n)"


def generate_boundary_rows(model: Model) -> Array:
    """Return rows that reach the top splits of `model` with a value on each side, a missing one, or an unseen level."""
    columns, splits = model.schema.columns, Splits(model)
    base_row = np.zeros(len(columns))
    rows = [base_row, np.full(len(columns), np.nan)]
    internal_nodes = np.flatnonzero(~model.tree.is_leaf)[:_MAX_SPLITS].tolist()
    paths = collect_branches_to(model, internal_nodes)
    for node in internal_nodes:
        row = base_row.copy()
        for feature, condition in paths[node].merged.items():
            row[feature] = next(_iter_boundary_values(condition), np.nan)
        for sides in splits[node].tests:
            feature, column = sides[0].feature, sides[0].column
            values = [value for side in sides for value in _iter_boundary_values(side)]
            values = values[:: math.ceil(len(values) / _MAX_LEVELS) or 1]
            for value in [*values, *([UNSEEN] if column.is_text else []), np.nan]:
                row[feature] = value  # the last value is NaN, so that the next surrogate is evaluated
                rows.append(row.copy())
    return np.array(rows[:_MAX_ROWS])


def _iter_boundary_values(condition: Condition) -> Iterator[float]:
    """Yield the levels of `condition`, or the values at the bounds of its interval."""
    column = condition.column
    if column.has_levels:
        yield from condition.known_levels
        return
    if condition.at_most is not None and math.isfinite(condition.at_most):
        yield (
            condition.at_most // _get_time_resolution(column) * _get_time_resolution(column)
            if column.is_time
            else condition.at_most
        )
    if condition.above is not None and math.isfinite(condition.above):
        if column.is_time:
            yield (condition.above // _get_time_resolution(column) + 1) * _get_time_resolution(column)
        else:
            yield max(math.nextafter(condition.above, math.inf), condition.above + _MIN_STEP)


def _get_time_resolution(column: Column) -> int:
    return DAY if column.kind == "date" else 1


def _format_literal(column: Column, encoded_value: float, renderer: SqlRenderer, row_index: int) -> str:
    if math.isnan(encoded_value):
        is_nan = column.kind == "number" and row_index % 2 == 0  # engines that store NaN must treat it as missing
        return (is_nan and renderer.dialect.nan) or "NULL"
    if column.is_time:
        return renderer.format_time(column, encoded_value)
    if not column.has_levels:
        return renderer.format_exact_number(encoded_value)
    if encoded_value == UNSEEN:
        return renderer.text(f"not {max(map(level_to_text, column.levels), key=len)}")  # longer than any level
    level = column.levels[int(encoded_value)]
    return renderer.text(level_to_text(level)) if column.is_text else renderer.format_level(column, level)
