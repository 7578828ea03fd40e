"""Rendering of identifiers, values and conditions in one SQL dialect. All user text is quoted by this module."""

import datetime as dt
import functools
import math
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from hornbeam.data.schema import EPOCH, Column, level_to_text
from hornbeam.export.sql.dialects import Dialect, TimeType
from hornbeam.model.conditions import Condition

_MAX_IN_LIST_LENGTH = 1000  # Oracle's limit
_TIME_KIND_NAMES = {"time": "times of day", "duration": "durations"}


class SqlRenderer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        # A large tree repeats the same few identifiers and levels many times.
        self.quote_identifier = functools.cache(self._quote_identifier)
        self.text = functools.cache(self._quote_text)

    def _quote_identifier(self, name: str) -> str:
        if not 0 < len(name.encode()) <= self.dialect.max_identifier_bytes or re.search(
            self.dialect.invalid_identifier_pattern, name
        ):
            raise ValueError(
                f"{self.dialect.engine} cannot hold the name {name!r}; rename that column or class, and fit again"
            )
        return self.dialect.quote_identifier(name)

    def can_quote_text(self, text: str) -> bool:
        return not re.search(self.dialect.invalid_text_pattern, text)

    def _quote_text(self, text: str) -> str:
        if not self.can_quote_text(text):
            raise ValueError(
                f"a query for {self.dialect.engine} cannot hold the text {text!r}; export to Python instead"
            )
        return self.dialect.quote_text(text)

    def format_value(self, value: Any) -> str:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool):
            return self.dialect.booleans[value]
        return self.dialect.format_number(value) if isinstance(value, float) else str(value)

    def format_exact_number(self, number: float) -> str:
        min_magnitude, max_magnitude = self.dialect.magnitude_range
        if number and not min_magnitude <= abs(number) <= max_magnitude:
            raise ValueError(
                f"a query for {self.dialect.engine} cannot hold the number {number}; export to Python instead"
            )
        return (self.dialect.format_exact_number or self.dialect.format_number)(number)

    def format_level(self, column: Column, level: Any) -> str:
        """Format `level` for comparison with the preprocessed value of `column`."""
        if column.is_text:
            return self.text(level_to_text(level) + self.dialect.text_terminator)
        return self.format_exact_number(level) if isinstance(level, float) else self.format_value(level)

    def get_time_type(self, column: Column) -> TimeType:
        time_type = self.dialect.time_types.get("instant" if column.utc else column.kind)
        if time_type is None:
            raise ValueError(
                f"a query for {self.dialect.engine} cannot compare {_TIME_KIND_NAMES[column.kind]}; "
                f"convert the column {column.name!r} to a number of seconds, and fit again"
            )
        return time_type

    def format_time(self, column: Column, encoded_value: float) -> str:
        """Format `encoded_value`, in microseconds, as a literal of the engine's type for `column`."""
        microseconds = math.floor(encoded_value)
        fields = {"microseconds": str(microseconds), "seconds": f"{Decimal(microseconds).scaleb(-6):f}"}
        if column.kind != "duration":
            timestamp = EPOCH + dt.timedelta(microseconds=microseconds)
            fields["day"] = timestamp.date().isoformat()
            fields["clock"] = timestamp.time().isoformat("microseconds")
            parts = {"date": timestamp.date(), "time": timestamp.time()}
            fields["text"] = str(timestamp if column.utc else parts.get(column.kind, timestamp))
        return self.get_time_type(column).literal.format_map(fields)

    def _format_threshold(self, column: Column, threshold: float) -> str:
        if not column.is_time:
            return self.format_exact_number(threshold)
        if self.get_time_type(column).as_microseconds:
            return f"{math.floor(threshold)} /* {column.format_encoded_value(threshold)} */"
        return self.format_time(column, threshold)

    def _format_comparison(self, name: str, column: Column, operator: str, threshold: float) -> str:
        if threshold == -math.inf:  # not every engine has a literal for infinity
            operator = "<" if operator == "<=" else ">="
            threshold = -sys.float_info.max
        return f"{name} {operator} {self._format_threshold(column, threshold)}"

    def format_membership(self, value: str, literals: Sequence[str], negated: bool = False) -> str:
        operator, separator = ("NOT IN", " AND ") if negated else ("IN", " OR ")
        tests = [
            f"{value} {operator} ({', '.join(literals[start : start + _MAX_IN_LIST_LENGTH])})"
            for start in range(0, len(literals), _MAX_IN_LIST_LENGTH)
        ]
        return tests[0] if len(tests) == 1 else f"({separator.join(tests)})"

    def format_condition(self, condition: Condition) -> str:
        """Return a predicate that is true where `condition` holds, and false or NULL elsewhere."""
        column, name = condition.column, self.quote_identifier(condition.column.name)
        if condition.only_missing and not condition.negated:
            return f"{name} IS NULL" if condition.missing else "1 = 0"
        tests = []
        if condition.levels:
            levels = [self.format_level(column, column.levels[level]) for level in sorted(condition.levels)]
            tests.append(self.format_membership(name, levels, condition.negated))
        if condition.above is not None:
            tests.append(self._format_comparison(name, column, ">", condition.above))
        if condition.at_most is not None:
            tests.append(self._format_comparison(name, column, "<=", condition.at_most))
        test = " AND ".join(tests) or f"{name} IS NOT NULL"
        return f"{test} OR {name} IS NULL" if condition.missing else test
