"""SQL that preprocesses a column as the model does: missing values to NULL, spellings merged, numbers to doubles."""

import numpy as np

from hornbeam.data.float32 import widen_rounding_down
from hornbeam.data.schema import Array, Column
from hornbeam.export.sql.dialects import SQLITE
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.units import PERCENTAGE_NOTE, is_percentage_column
from hornbeam.model.base import BaseModel


def format_source_column(column: Column, renderer: SqlRenderer) -> str:
    return f"source.{renderer.quote_identifier(column.name)}"


def build_input_expression(model: BaseModel, feature: int, renderer: SqlRenderer) -> str:
    column = model.schema.columns[feature]
    if column.is_time:
        return _build_time_expression(column, renderer)
    if not column.has_levels:
        thresholds = [tree.tests["threshold"][tree.tests["feature"] == feature] for tree in model.trees]
        return _build_number_expression(column, np.concatenate(thresholds), renderer)
    return (
        _build_text_level_expression(column, renderer)
        if column.is_text
        else _build_non_text_level_expression(column, renderer)
    )


def _format_case(branches: list[tuple[str, str]], default: str) -> str:
    if not branches:
        return default
    lines = [f"\n      WHEN {test} THEN {result}" for test, result in branches]
    return f"CASE{''.join(lines)}\n      ELSE {default}\n    END"


def _build_spelling_branches(column: Column, renderer: SqlRenderer) -> tuple[str, list[tuple[str, str]]]:
    """Return `column` as text, and the CASE branches that map alternative spellings to their level or to NULL."""
    dialect = renderer.dialect
    text = dialect.text_cast.format(format_source_column(column, renderer))
    spellings = dict(column.spellings)
    if column.format is not None and not column.format.exact_spellings:
        text = dialect.trim_template.format(text)
        spellings = {
            spelling.strip(" "): level for spelling, level in spellings.items() if spelling.strip(" ") != level
        }
    text = dialect.binary_collation.format(text)
    missing = sorted({*column.missing_texts, *(spelling for spelling, level in spellings.items() if level is None)})
    branches = (
        [(renderer.format_membership(text, _quote_missing_tokens(missing, renderer, dialect.text_terminator)), "NULL")]
        if missing
        else []
    )
    for spelling, level in spellings.items():
        if level is not None:
            branches.append(
                (f"{text} = {renderer.text(spelling + dialect.text_terminator)}", renderer.format_level(column, level))
            )
    return text, branches


def _quote_missing_tokens(tokens: list[str], renderer: SqlRenderer, text_terminator: str = "") -> list[str]:
    """Quote the missing-value `tokens`, omitting the default ones that the dialect cannot represent."""
    return [
        renderer.text(token + text_terminator) for token in tokens if renderer.can_quote_text(token + text_terminator)
    ] or ["NULL"]


def _build_text_level_expression(column: Column, renderer: SqlRenderer) -> str:
    text, branches = _build_spelling_branches(column, renderer)
    return _format_case(branches, text)


def _build_non_text_level_expression(column: Column, renderer: SqlRenderer) -> str:
    """Return the expression for a `column` with numeric or boolean levels."""
    source = format_source_column(column, renderer)
    branches = _build_spelling_branches(column, renderer)[1] if renderer.dialect.converts_text else []
    if not any(isinstance(level, bool) for level in column.levels):
        branches += _build_missing_number_branches(column, renderer)
    return _format_case(branches, source)


def _build_missing_token_branches(column: Column, renderer: SqlRenderer) -> list[tuple[str, str]]:
    """Return CASE branches for missing-value tokens in a numeric or temporal `column` that may be stored as text.

    That is always possible in SQLite, and elsewhere only if the training file had such tokens in the column.
    """
    source = format_source_column(column, renderer)
    if renderer.dialect is SQLITE:
        tokens = sorted({*column.missing_texts, *(spelling.strip(" ") for spelling in column.spellings)})
        return [(renderer.format_membership(f"TRIM({source})", _quote_missing_tokens(tokens, renderer)), "NULL")]
    if not (column.spellings and renderer.dialect.converts_text):
        return []
    return [
        (
            renderer.format_membership(
                renderer.dialect.text_cast.format(source), _quote_missing_tokens(list(column.spellings), renderer)
            ),
            "NULL",
        )
    ]


def _build_missing_number_branches(column: Column, renderer: SqlRenderer) -> list[tuple[str, str]]:
    dialect = renderer.dialect
    double = dialect.double_cast.format(format_source_column(column, renderer))
    tests = [] if dialect.is_nan is None else [dialect.is_nan.format(double)]
    tests += [f"{double} = {renderer.format_exact_number(number)}" for number in column.missing_numbers]
    return [(test, "NULL") for test in tests]


def _build_number_expression(column: Column, thresholds: Array, renderer: SqlRenderer) -> str:
    dialect, source = renderer.dialect, format_source_column(column, renderer)
    double = dialect.double_cast.format(source)
    branches = _build_missing_token_branches(column, renderer) + _build_missing_number_branches(column, renderer)
    replacements = _find_float32_crossings(thresholds)
    if replacements and dialect.is_float32 is not None:
        branches.append((f"NOT ({dialect.is_float32.format(source)})", double))
        for stored, decimal in replacements.items():
            branches.append(
                (f"{double} = {renderer.format_exact_number(stored)}", renderer.format_exact_number(decimal))
            )
    comment = f"/* {PERCENTAGE_NOTE} */ " if is_percentage_column(column) else ""
    return comment + _format_case(branches, double)


def _find_float32_crossings(thresholds: Array) -> dict[float, float]:
    """Map each float32 just above one of `thresholds` to its decimal value, where that is not above the threshold."""
    with np.errstate(over="ignore"):
        stored = thresholds.astype(np.float32)
    decimals = widen_rounding_down(stored)
    crosses_threshold = (decimals <= thresholds) & (thresholds < stored)
    return dict(zip(stored[crosses_threshold].tolist(), decimals[crosses_threshold].tolist()))


def _build_time_expression(column: Column, renderer: SqlRenderer) -> str:
    time_type, source = renderer.get_time_type(column), format_source_column(column, renderer)
    missing_branches = _build_missing_token_branches(column, renderer)
    if missing_branches and time_type.text_cast_type is not None:
        source = f"CAST({source} AS {time_type.text_cast_type})"
    return _format_case(missing_branches, time_type.conversion.format(source))


def build_validity_check(column: Column, renderer: SqlRenderer) -> str | None:
    """Return a predicate that is false where SQLite would silently coerce text in `column` to a wrong number."""
    if renderer.dialect is not SQLITE or column.has_levels:
        return None
    value = format_source_column(column, renderer)
    if column.kind in ("number", "duration"):
        is_valid = f"TYPEOF({value}) <> 'text'"
        if column.format is None or column.format.takes_plain_text:
            is_valid += f" OR CAST({value} AS NUMERIC) = {value}"
    else:
        prefix_pattern = "[0-9][0-9]:*" if column.kind == "time" else "[0-9][0-9][0-9][0-9]-*"
        has_zone = f"({value} GLOB '*:*[-+]*' OR {value} GLOB '*Z')"
        is_valid = f"{value} GLOB '{prefix_pattern}' AND STRFTIME('%s', {value}) IS NOT NULL"
        is_valid += f" AND {has_zone} = {int(column.utc)}"
    [(is_missing_token, _)] = _build_missing_token_branches(column, renderer)
    return f"({is_valid} OR {value} IS NULL OR {is_missing_token})"
