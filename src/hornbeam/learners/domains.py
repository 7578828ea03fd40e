"""The values that a setting can take: how each is checked, described, and parsed from a command line."""

import csv
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam.utils.errors import ParameterError


class Domain(NamedTuple):
    contains: Callable[[Any], bool]
    description: str  # completes "... must be"
    metavar: str = "NUMBER"
    option_type: Any = str  # as which the command line gives the value to `parse`
    parse: Callable[[Any], Any] = lambda value: value
    usage: str = ""  # a sentence on the option's syntax
    allows_none: bool = False
    choices: tuple[str, ...] = ()  # as the command line spells them

    def or_none(self) -> Domain:
        return self._replace(allows_none=True)

    def check(self, name: str, value: Any) -> None:
        if not (self.allows_none if value is None else self.contains(value)):
            none = "None or " * self.allows_none
            raise ParameterError(t"{name:parameter} must be {none:python}{self.description}, not {value!r}")


def _is_integer(value: Any, minimum: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= minimum


def _is_real(value: Any, low: float = 0.0, high: float = math.inf) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and low <= float(value) <= high and math.isfinite(value)


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float | np.floating) and 0 < float(value) <= 1


def _is_choice(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _is_mapping_to(value: Any, contains: Callable[[Any], bool]) -> bool:
    return isinstance(value, Mapping) and all(map(contains, value.values()))


def _is_level_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple | np.ndarray | range)
    return is_list and all(isinstance(level, str | numbers.Real) and level == level for level in value)


def _parse_number_or_string(text: str) -> Any:
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return text


def _parse_pairs(entries: list[str], name: str, are_lists: bool = False) -> dict[str, str]:
    """Parse `entries` such as "a=1" and, unless the values are lists, "a=1,b=2"."""
    pairs = {}
    for entry in entries:
        for pair in entry.split(",") if entry.count("=") > 1 and not are_lists else [entry]:
            column, sign, value = pair.partition("=") if are_lists else pair.rpartition("=")
            if not (sign and value.strip()):
                raise ParameterError(t"{name:parameter} takes a column's name, '=' and a value, not {pair!r}")
            pairs[column.strip()] = value.strip()
    return pairs


def _parse_class_weights(text: str) -> Any:
    pairs = (pair.rpartition("=") for pair in text.split(","))
    return {label.strip(): _parse_number_or_string(weight) for label, _, weight in pairs} if "=" in text else text


def _parse_directions(entries: list[str]) -> dict[str, str]:
    directions = {column: text.lower() for column, text in _parse_pairs(entries, "monotonic").items()}
    if unknown := set(directions.values()) - {"increasing", "decreasing"}:
        raise ParameterError(t"`monotonic` takes COL=increasing or COL=decreasing, not {min(unknown)!r}")
    return directions


def _parse_orders(entries: list[str]) -> dict[str, list[str]]:
    lists = _parse_pairs(entries, "ordered", are_lists=True)
    return {column: next(csv.reader([text], skipinitialspace=True)) for column, text in lists.items()}


def _parse_step(text: str) -> float:
    """Parse `text` as a rounding step. A percentage becomes a fraction, as it does in a data file."""
    step = _parse_number_or_string(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    if isinstance(step, str) or not step > 0:
        raise ParameterError(t"`rounding` takes a positive step, such as 1000 or 0.5%, not {text!r}")
    return float(step)


def parse_named_costs(entries: list[str]) -> dict[tuple[str, str], Any]:
    costs = {}
    for key, text in _parse_pairs(entries, "cost").items():
        actual, *others = next(csv.reader([key], delimiter=":"), [""])
        if len(others) != 1 or isinstance(cost := _parse_number_or_string(text), str):
            raise ParameterError(t"`cost` takes ACTUAL:PREDICTED=NUMBER, such as bad:good=8, not {f'{key}={text}'!r}")
        costs[actual.strip(), others[0].strip()] = cost
    return costs


def define_integers(minimum: int, maximum: float = math.inf) -> Domain:
    description = f"a whole number from {minimum}" + f" to {maximum:,}" * (maximum < math.inf)
    return Domain(lambda value: _is_integer(value, minimum) and value <= maximum, description, "N", int)


def define_reals(low: float, high: float, description: str, metavar: str = "NUMBER") -> Domain:
    return Domain(lambda value: _is_real(value, low, high), description, metavar, float)


def define_choices(*words: str, allows_none: bool = False) -> Domain:
    def parse(text: str) -> str | None:
        return None if allows_none and text.lower() == "none" else text.replace("-", "_")

    description, choices = " or ".join(map(repr, words)), ("none",) * allows_none + words
    return Domain(lambda value: _is_choice(value, *words), description, "KIND", str, parse, "", allows_none, choices)


def define_row_counts(minimum: int, max_share: float) -> Domain:
    return Domain(
        lambda value: _is_integer(value, minimum) or (_is_fraction(value) and value <= max_share),
        f"a whole number from {minimum}, or a share of the rows",
        "N",
        parse=_parse_number_or_string,
    )


BELOW_ONE = math.nextafter(1, 0)
FLAG = Domain(lambda value: isinstance(value, bool | np.bool_), "True or False", "", bool)
NON_NEGATIVE = define_reals(0, math.inf, "a number from 0")
COLUMN_COUNT = Domain(
    lambda value: _is_choice(value, "sqrt", "log2") or _is_integer(value, 1) or _is_fraction(value),
    "'sqrt', 'log2', a whole number from 1, or a share of the columns",
    "N",
    parse=_parse_number_or_string,
).or_none()
SEED = Domain(
    lambda v: isinstance(v, np.random.RandomState | np.random.Generator) or (_is_integer(v, 0) and v < 2**64),
    "a whole number from 0 or a NumPy random generator",
    "N",
    int,
).or_none()
THREAD_COUNT = Domain(
    lambda value: _is_integer(value, -4096) and 0 != value <= 4096, "a whole number other than 0", "N", int
).or_none()
FOLDS = Domain(
    lambda v: _is_integer(v, 2) or (not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable))),
    "a number of folds from 2, a splitter or a list of (train, test) pairs",
    "N",
    int,
).or_none()
SHRINKAGE = Domain(
    lambda value: _is_real(value) or _is_choice(value, "auto"),
    "'auto' or a number from 0",
    parse=_parse_number_or_string,
)
CLASS_LABEL = Domain(
    lambda value: isinstance(value, str | numbers.Real | np.bool_), "one of the classes", "CLASS"
).or_none()
CLASS_WEIGHTS = Domain(
    lambda value: _is_choice(value, "balanced") or _is_mapping_to(value, _is_real),
    "'balanced' or a dict from class to a weight that is not negative",
    "SPEC",
    parse=_parse_class_weights,
    usage="Write them as yes=5,no=1, or as the word balanced.",
).or_none()
COST_MATRIX = Domain(
    lambda _: True,  # it is checked against the classes
    "a matrix",
    "ROWS",
    parse=lambda text: [list(map(_parse_number_or_string, row.split(","))) for row in text.split(";")],
    usage="Write it as '0,1;5,0', with the classes in sorted order. --cost is harder to get wrong.",
).or_none()
DIRECTIONS = Domain(
    lambda value: _is_mapping_to(value, lambda direction: _is_choice(direction, "increasing", "decreasing")),
    "a dict from column to 'increasing' or 'decreasing'",
    "COL=WAY",
    list[str],
    _parse_directions,
    "Write COL=increasing or COL=decreasing.",
).or_none()
LEVEL_ORDERS = Domain(
    lambda value: _is_mapping_to(value, _is_level_list),
    "a dict from column to a list of its levels",
    "COL=A,B,C",
    list[str],
    _parse_orders,
).or_none()
ROUNDING_STEPS = Domain(
    lambda value: _is_mapping_to(value, lambda step: _is_real(step, 1e-12, 1e15)),
    "a dict from column to a positive number",
    "COL=STEP",
    list[str],
    lambda entries: {column: _parse_step(text) for column, text in _parse_pairs(entries, "rounding").items()},
    "A step is a number such as 1000 or 0.5%.",
).or_none()
SPLITS = Domain(
    lambda value: isinstance(value, list | tuple) and all(isinstance(part, str) for part in value),
    "a list of columns' names and conditions, such as ['region', 'age <= 30']",
    "SPLIT",
    list[str],
    usage="Give a column or a condition such as 'age <= 30', and repeat the option for each level.",
).or_none()
