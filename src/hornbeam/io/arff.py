"""Weka's ARFF, dense or sparse. A nominal attribute keeps its declared levels, in their order."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.io.raw_table import RawTable
from hornbeam.utils import limits

_TOKEN = re.compile(
    r"""[\s,]*+(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|(%.*)|([{}]|[^\s,{}%'"][^\s,{}%]*+)|(\S)|$)"""
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_STRPTIME_CODES = {"y": "Y", "yy": "y", "M": "m", "MMM": "b", "MMMM": "B", "d": "d", "E": "a", "EEEE": "A", "D": "j"}
_STRPTIME_CODES |= {"H": "H", "h": "I", "a": "p", "m": "M", "s": "S", "S": "f", "Z": "z", "X": "z", "z": "Z", "%": "%"}
_MAX_YEARS_AHEAD = 20  # Java's upper bound for a two-digit year, relative to the current year
_MAX_CELLS = 500_000_000  # after a sparse file is expanded


class _QuotedToken(str):
    """A quoted token, which is a literal even if it equals ?, { or }."""


class _Attribute(NamedTuple):
    name: str
    dtype: Any
    parse: Callable[[str], Any]
    zero: Any  # the value of an entry that a sparse row omits


def _tokenize_line(line: str) -> list[str]:
    tokens: list[str] = []
    for single_quoted, double_quoted, comment, unquoted, unmatched_quote in (
        match.groups() for match in _TOKEN.finditer(line)
    ):
        if unmatched_quote:
            raise ValueError("a quote is never closed")
        if unquoted:
            tokens.append(unquoted)
        elif comment is None and (quoted := double_quoted if single_quoted is None else single_quoted) is not None:
            tokens.append(_QuotedToken(re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), quoted)))
    return tokens


def _is_symbol(token: str, symbol: str) -> bool:
    return token == symbol and not isinstance(token, _QuotedToken)


def _convert_date_directive(match: re.Match[str]) -> str:
    """Convert `match`, one part of a Java SimpleDateFormat pattern, to `strptime` syntax."""
    part = match[0]
    if part.startswith("'"):
        return part[1:-1].replace("%", "%%") or "'"
    code = _STRPTIME_CODES.get(part[:4], _STRPTIME_CODES.get(part[0]))
    if code is None:
        raise ValueError(f"the letter {part[0]!r} in a date pattern is not supported")
    return f"%{code}"


def _parse_attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, type_name, arguments = str(tokens[0]), tokens[1].lower(), tokens[2:]
    if type_name == "{":
        levels = {str(level): str(level) for level in arguments[:-1]}
        if not arguments or not _is_symbol(arguments[-1], "}") or not levels:
            raise ValueError(f"the levels of {name!r} must be listed between braces")
        return _Attribute(name, pl.Enum(list(levels)), levels.__getitem__, next(iter(levels)))
    if type_name in ("numeric", "real", "integer"):
        return _Attribute(name, pl.Float64, float, 0.0)
    if type_name == "string":
        return _Attribute(name, pl.String, str, None)
    if type_name != "date":
        raise ValueError(f"attribute {name!r} has the type {type_name!r}, which is not supported")
    pattern = _JAVA_DATE_PART.sub(_convert_date_directive, arguments[0]) if arguments else None

    def parse(text: str) -> dt.datetime:
        timestamp = dt.datetime.fromisoformat(text) if pattern is None else dt.datetime.strptime(text, pattern)
        if pattern and "%y" in pattern:
            max_year = dt.date.today().year + _MAX_YEARS_AHEAD
            timestamp = timestamp.replace(year=max_year - (max_year - timestamp.year) % 100)
        return timestamp.astimezone(dt.UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp

    return _Attribute(name, pl.Datetime, parse, None)


def _parse_value(attribute: _Attribute, token: str) -> Any:
    try:
        return None if _is_symbol(token, "?") else attribute.parse(token)
    except KeyError, ValueError, OverflowError, re.error:
        raise ValueError(f"attribute {attribute.name!r} cannot hold {token!r}") from None


def _parse_row(tokens: list[str], attributes: list[_Attribute]) -> list[Any]:
    if any(_is_symbol(token, "{") for token in tokens[1:]):
        raise ValueError("weights in braces are not supported; put them in a column and use --weight")
    if not _is_symbol(tokens[0], "{"):
        if len(tokens) != len(attributes):
            raise ValueError(f"there are {len(tokens):,} values for {len(attributes):,} attributes")
        return list(map(_parse_value, attributes, tokens, strict=False))
    row = [attribute.zero for attribute in attributes]
    if len(tokens) % 2 or not _is_symbol(tokens[-1], "}"):
        raise ValueError("a sparse row must be pairs of an index and a value, between braces")
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2]):
        if not index.isdecimal() or int(index) >= len(row):
            raise ValueError(f"there is no attribute with index {index}")
        row[int(index)] = _parse_value(attributes[int(index)], token)
    return row


def parse_arff(text: str) -> RawTable:
    attributes: list[_Attribute] = []
    rows, line_numbers, in_data = [], [], False
    for line_number, line in enumerate(text.split("\n"), 1):
        try:
            if not (tokens := _tokenize_line(line)):
                continue
            if in_data:
                rows.append(_parse_row(tokens, attributes))
                line_numbers.append(line_number)
                limits.check_count(len(rows) * len(attributes), _MAX_CELLS, "cells")
            elif tokens[0].lower() == "@attribute":
                attributes.append(_parse_attribute(tokens[1:]))
                limits.check_count(len(attributes), limits.MAX_COLUMNS, "columns")
            elif tokens[0].lower() == "@data":
                in_data = True
            elif tokens[0].lower() != "@relation":
                raise ValueError(f"{tokens[0]!r} is not part of an ARFF header")
        except ValueError as error:
            raise ValueError(f"in line {line_number:,}, {error}") from None
    if not rows or not attributes:
        raise ValueError("it has no attributes, or no rows after @data")
    if len({attribute.name for attribute in attributes}) < len(attributes):
        raise ValueError("two attributes have the same name")
    frame = pl.DataFrame({a.name: pl.Series(column, dtype=a.dtype) for a, column in zip(attributes, zip(*rows))})
    return RawTable(frame, declares_types=True, lines=np.array(line_numbers))
