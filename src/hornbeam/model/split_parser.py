"""Parsing and formatting of split expressions, such as `age <= 30` or `grade in {A, B} or missing`."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.encoding import encode_column, find_column_name
from hornbeam.data.schema import DAY, Column, ColumnFormat, Schema, level_to_text
from hornbeam.data.series import to_series
from hornbeam.data.text.levels import find_matching_levels
from hornbeam.model.layout import ORDERED, SUBSET, THRESHOLD
from hornbeam.model.tree import Tree
from hornbeam.utils.errors import ParameterError

_MAX_TEXT_LENGTH = 1_000_000  # characters
_MAX_OPERATORS = 100  # that are tried as the end of the column's name
_OPERATOR = re.compile(r"<=|>=|==|!=|[<>=≤≥≠]|(?<=\s)(?:not\s+in|in|is\s+not|is)(?=[\s{\[(])", re.IGNORECASE)
_OPERATOR_ALIASES = {"≤": "<=", "≥": ">=", "≠": "not in", "!=": "not in", "==": "in", "=": "in"}
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?, )?(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")
OR_MISSING = " or missing"


class SplitExpression(NamedTuple):
    """A binary split on one column."""

    feature: int
    threshold: float = math.nan  # values up to this take child 0. If it is infinite, the test is "is missing".
    levels: tuple[int, ...] = ()  # of a category: those that take child 0
    missing_child: int = 1
    has_explicit_missing: bool = False  # stated in the text, and not just because a missing value meets no condition

    def text(self, schema: Schema) -> str:
        """Return the text that `parse_split` parses as this split."""
        column = schema.columns[self.feature]
        if self.threshold == math.inf:
            return f"{column.name} is missing"
        if self.levels:
            comparison = f"in {format_levels(column, self.levels)}"
        elif self.has_explicit_missing and self.missing_child == 1:
            return f"{column.name} > {format_threshold(column, self.threshold)}{OR_MISSING}"
        else:
            comparison = f"<= {format_threshold(column, self.threshold)}"
        return f"{column.name} {comparison}{OR_MISSING if self.missing_child == 0 else ''}"


def format_levels(column: Column, levels: tuple[int, ...]) -> str:
    names, line = [level_to_text(column.levels[level]) for level in levels], io.StringIO()
    if all(re.fullmatch(r'[^\s,"](?:[^,"\r\n]*[^\s,"])?', name) for name in names):
        line.write(", ".join(names))
    else:
        csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(names)
    return f"{{{line.getvalue()}}}"


def format_threshold(column: Column, threshold: float) -> str:
    text = column.format_encoded_value(math.floor(threshold) if column.has_levels else threshold)
    return '"' + text.replace('"', '""') + '"' if column.has_levels and re.search(r'[,"\s]|^$', text) else text


def to_split_expression(tree: Tree, node: int = 0) -> SplitExpression:
    """Return the binary split at `node`. A subset lists the levels of the child that unseen levels do not take."""
    inner = tree.nodes[node]
    test = tree.tests[inner.first_test]
    is_learned = bool(test.learned_missing)
    missing_child = int(inner.missing_child) if is_learned else 1
    if test.kind in (THRESHOLD, ORDERED):
        return SplitExpression(int(test.feature), float(test.threshold), (), missing_child, is_learned)
    assert test.kind == SUBSET
    routes = tree.get_routes(inner.first_test)
    listed_child = (
        1 - int(inner.other_child) if (routes["child"] != inner.other_child).any() else int(inner.other_child)
    )
    levels = tuple(routes["value"][routes["child"] == listed_child].astype(int).tolist())
    if is_learned and (routes["child"] != missing_child).all():
        return SplitExpression(int(test.feature), math.inf, levels, 1, True)
    return SplitExpression(
        int(test.feature), math.nan, levels, missing_child ^ listed_child if is_learned else 1, is_learned
    )


def _find_feature(text: str, schema: Schema) -> int | None:
    text = text.strip()
    name = find_column_name(text, schema.names) or find_column_name(text.strip("\"'`"), schema.names)
    return None if name is None else schema.names.index(name)


def _parse_level_codes(text: str, column: Column, is_list: bool) -> list[int]:
    """Return the codes of the levels that `text` lists if `is_list`, and otherwise of the one level that it names."""
    if not is_list and column.encode_level(text) >= 0:
        return [int(column.encode_level(text))]
    inside = text[1:-1] if is_list and text[:1] + text[-1:] in ("{}", "[]", "()") else text
    try:
        names = [name for line in csv.reader(io.StringIO(inside), skipinitialspace=True) for name in line]
    except csv.Error as error:
        raise ValueError(f"its levels cannot be read ({error})") from None
    codes = []
    for name in names:
        spellings = name, name.strip().strip("'"), *find_matching_levels([name.strip().strip("'")], column)
        code = next((column.encode_level(s) for s in spellings if s is not None and column.encode_level(s) >= 0), None)
        if code is None:
            level_list = format_list(list(map(level_to_text, column.levels)))
            raise ValueError(f"{name.strip()!r} is not a level of {column.name!r}, whose levels are {level_list}")
        codes.append(int(code))
    if not codes or (len(codes) > 1 and not is_list):
        raise ValueError("it needs one level or, after 'in', a list of them")
    return sorted(set(codes))


def _parse_value(text: str, column: Column) -> float:
    """Parse `text` in the format that a tree prints or, failing that, in the training file's format for `column`."""
    if column.kind == "duration" and (match := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return days * DAY + round(((hours * 60 + minutes) * 60 + seconds) * 1e6)
    if column.has_levels:
        return float(_parse_level_codes(text, column, is_list=False)[0])
    try:
        value = float(text) if column.kind == "number" else math.nan
    except ValueError:
        value = math.nan
    if math.isnan(value):
        try:
            # A person may type 30,000 whether or not the training file grouped its thousands.
            typed_column = replace(column, format=replace(column.format or ColumnFormat(), groups_thousands=True))
            value = float(encode_column(to_series([text.strip("\"'")], column.name), typed_column)[0])
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is not a {column.kind}, as the values of {column.name!r} are")
    return value


def _compute_previous_value(value: float, column: Column, is_integer: bool) -> float:
    if column.kind == "date":
        return value - DAY
    if column.kind != "number" or is_integer:
        return math.ceil(value) - 1.0
    return float(np.nextafter(value, -math.inf))


def _parse_comparison(
    feature: int, column: Column, operator: str, operand: str, is_integer: bool
) -> tuple[SplitExpression, int]:
    """Return the split for `operator` and `operand`, and the child for which the comparison is true."""
    if operator in ("is", "is not"):
        if operand.lower() != "missing":
            raise ValueError(f"'{operator}' must be followed by 'missing'")
        all_levels = tuple(range(len(column.levels))) if column.kind == "category" else ()
        return SplitExpression(feature, math.inf, all_levels, 1, True), 1
    is_list = operator.endswith("in")
    operator = _OPERATOR_ALIASES.get(operator, operator)
    if operator in ("in", "not in"):
        child = int(operator == "not in")
        if column.is_indicator and operand in ("0", "1"):
            return SplitExpression(feature, 0.0), child ^ int(operand)
        if not column.has_levels:
            raise ValueError(f"{column.name!r} holds {column.kind}s, so compare it by <= or >")
        codes = _parse_level_codes(operand, column, is_list)
        if column.kind == "category":
            return SplitExpression(feature, levels=tuple(codes)), child
        if codes[-1] == len(codes) - 1:
            return SplitExpression(feature, codes[-1] + 0.5), child
        if codes[0] == len(column.levels) - len(codes):
            return SplitExpression(feature, codes[0] - 0.5), 1 - child
        raise ValueError(
            f"the levels of {column.name!r} are ordered, so a group must run from the first or to the last"
        )
    if column.kind == "category":
        raise ParameterError(
            t"the levels of {column.name!r} have no order; write some after 'in', or list them in `ordered` first"
        )
    value = _parse_value(operand, column)
    threshold = value if operator in ("<=", ">") else _compute_previous_value(value, column, is_integer)
    if not column.is_in_range(threshold):
        raise ValueError(f"{operand[:200]!r} is beyond the range of a {column.kind}")
    return SplitExpression(feature, threshold + 0.5 * column.has_levels), int(operator[0] == ">")


def parse_split(text: str, schema: Schema, is_integer_column: Callable[[int], bool]) -> SplitExpression | int:
    """Parse `text` as a split. If it only names a column of `schema`, return that column's index."""
    if not isinstance(text, str) or len(text) > _MAX_TEXT_LENGTH:
        raise ValueError(f"a split must be a text of up to {_MAX_TEXT_LENGTH:,} characters, such as 'age <= 30'")
    if (feature := _find_feature(text, schema)) is not None:
        return feature
    for match in reversed(list(itertools.islice(_OPERATOR.finditer(text), _MAX_OPERATORS))):
        if (feature := _find_feature(text[: match.start()], schema)) is None:
            continue
        operator, operand = " ".join(match[0].lower().split()), text[match.end() :].strip()
        or_missing = operand.lower().endswith(OR_MISSING)
        operand = operand[: -len(OR_MISSING)].strip() if or_missing else operand
        is_integer = operator in ("<", ">=", "≥") and is_integer_column(feature)
        try:
            split, child = _parse_comparison(feature, schema.columns[feature], operator, operand, is_integer)
        except ValueError as error:
            raise ParameterError(t"cannot read the split {text[:200]!r}: {error}") from None
        if split.has_explicit_missing:
            return split
        return split._replace(missing_child=child if or_missing else 1 - child, has_explicit_missing=or_missing)
    raise ValueError(
        f"cannot read the split {text[:200]!r}: it must name a column, or be like 'age <= 30' or 'grade in {{A, B}}'. "
        f"The columns are {format_list(schema.names)}"
    )
