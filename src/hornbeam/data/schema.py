"""The description of the table that a model was fitted on."""

import contextlib
import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam.utils.formatting import attach_unit, shorten_decimal

type Array = NDArray[Any]
type Level = str | int | float | bool
type Kind = Literal["number", "date", "datetime", "time", "duration", "category", "ordered"]

# Every cell is a float64: a number as itself, a time in microseconds, a level as its index,
# a missing value as NaN, and a level that training never saw as UNSEEN.
UNSEEN = -1.0
SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_TIME_RANGE = (dt.datetime.min - EPOCH) / _MICROSECOND, (dt.datetime.max - EPOCH) / _MICROSECOND
_DURATION_RANGE = -1e19, 1e19  # a little beyond what 64 bits hold

# In lower case. The first stand for a missing value in any column of a file, and all of them do among numbers or times.
MISSING_WORDS = (
    *("?", "na", "n/a", "<na>", "nan", "nat", "null", "\\n"),
    *("#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!"),
)
NUMERIC_MISSING_WORDS = (*MISSING_WORDS, "-", "--", "---", "—", "–", ".", "none", "nil", "missing", "unknown", "n.a.")
_MAX_SCALED_RATIO = 30  # to the largest training value; a number that lacks "k" or "‰" is 1,000 times off
_SCALES = ("%", "‰", "k", "m", "b", "mn", "bn", "mio", "mrd", "thousand", "million", "millions", "billion", "billions")


def level_to_text(level: object) -> str:
    """Format `level`, which may be a number: 3 for 3.0, and otherwise with every digit."""
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e16:
        return str(int(level))
    return str(level)


@lru_cache(256)  # a threshold is written once for each side
def _format_float(number: float) -> str:
    return level_to_text(float(number))


@dataclass(frozen=True)
class ColumnFormat:
    """How a training file wrote a column. It is decided once, and text that is scored later must follow it."""

    unit: str = ""  # such as "$", "kg" or "%"
    decimal: str = "."
    groups_thousands: bool = False  # with the other mark
    largest: float = 0.0  # magnitude in training, if the unit is a scale; it tells 12 from 0.12 later
    date_order: str | None = None  # "dmy" or "mdy"
    first_year: int = 1950  # of the hundred years in which a year of two digits falls
    missing_words: tuple[str, ...] | None = None  # in place of the usual ones
    exact_spellings: bool = False

    @property
    def is_scaled(self) -> bool:
        """Whether a number would mean something else without its unit."""
        return self.unit.lower() in _SCALES

    @property
    def takes_plain_text(self) -> bool:
        """Whether any text that looks like a plain number means just that number."""
        return self.decimal == "." and not self.is_scaled

    def is_missing(self, text: str) -> bool:
        """Return whether the category text `text` denotes a missing value. "Na", for sodium, does not."""
        text = text.strip()
        if self.missing_words is not None:
            return not text or text in self.missing_words
        return not text or (text.lower() in MISSING_WORDS and text != "Na")


@dataclass(frozen=True)
class Column:
    """One feature."""

    name: str
    kind: Kind = "number"
    levels: tuple[Level, ...] = ()
    spellings: Mapping[str, Level | None] = field(default_factory=dict)
    """Other ways in which the training file wrote a level, or (for None) a missing value."""
    utc: bool = False
    """Whether the times came with a zone. They are then held, and printed, in UTC."""
    is_indicator: bool = False
    """Whether it held only 0 and 1, so that a split at 0 reads "= 0" and "= 1"."""
    format: ColumnFormat | None = None
    """None unless the column was read from text in a file."""
    is_redacted: bool = False
    """Whether the model cannot use the column, and so has dropped its levels, spellings and format."""
    had_text_levels: bool = False
    """Whether the levels that were dropped were text."""

    def redact(self) -> Column:
        """Return the column with only its name and kind."""
        if not (self.levels or self.spellings or self.format or self.is_indicator):
            return self
        return Column(self.name, self.kind, utc=self.utc, is_redacted=True, had_text_levels=self.is_text)

    @cached_property
    def max_magnitude(self) -> float | None:
        """The magnitude beyond which a number that comes without its unit must be on another scale."""
        if self.format is None or not self.format.is_scaled:
            return None
        if self.format.unit == "%":
            return max(2 * self.format.largest, 1.0)
        return _MAX_SCALED_RATIO * self.format.largest or None

    @cached_property
    def has_levels(self) -> bool:
        return self.kind in ("category", "ordered")

    @property
    def unit(self) -> str:
        return "" if self.format is None else self.format.unit

    def as_indicator(self) -> Column:
        return Column(self.name, self.kind, self.levels, self.spellings, self.utc, True, self.format)

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "datetime", "time", "duration")

    def is_in_range(self, cells: Any) -> Any:
        """Return a mask of the `cells` whose decoded value Python can represent. Only times have limits."""
        if not self.is_time:
            return np.ones(np.shape(cells), bool)
        earliest, latest = _DURATION_RANGE if self.kind == "duration" else _TIME_RANGE
        return (earliest <= cells) & (cells < latest)

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numbers, such as -999, that the training file used for a missing value."""
        numbers = set()
        for text, level in self.spellings.items():
            with contextlib.suppress(ValueError):
                numbers |= {float(text)} if level is None and math.isfinite(float(text)) else set()
        return sorted(numbers) if not (self.is_text or self.is_time) else []

    @property
    def missing_texts(self) -> list[str]:
        """For exports: the usual spellings of the texts that Hornbeam would take for a missing value here."""
        if self.has_levels and self.format is None:
            return []
        words = MISSING_WORDS if self.has_levels else NUMERIC_MISSING_WORDS
        texts = {"", "NaN", "NaT", "None", "Null", *words, *map(str.upper, words)}
        if self.format is not None:
            texts |= set(self.format.missing_words or ())
            texts = set(filter(self.format.is_missing, texts)) if self.has_levels else texts
        return sorted(texts.difference(self.levels))

    @cached_property
    def is_text(self) -> bool:
        return self.had_text_levels or any(isinstance(level, str) for level in self.levels)

    @cached_property
    def _codes(self) -> dict[object, float]:
        codes: dict[object, float] = {level: code for code, level in enumerate(self.levels)}
        alias_codes = {text: np.nan if level is None else codes[level] for text, level in self.spellings.items()}
        return {level_to_text(level): code for level, code in codes.items()} | alias_codes | codes

    def encode_level(self, level: object) -> float:
        """Return the code of `level`, or UNSEEN. The level 3 also matches 3.0 and "3"."""
        code = self._codes.get(level)
        return self._codes.get(level_to_text(level), UNSEEN) if code is None else code

    def decode_value(self, cell: float) -> Any:
        """Return the decoded value of `cell`, or None for a missing value or an unseen level."""
        if math.isnan(cell) or (self.has_levels and cell == UNSEEN):
            return None
        if self.has_levels:
            return self.levels[int(cell)]
        if not self.is_time:
            return float(cell)
        elapsed = dt.timedelta(microseconds=int(cell))
        if self.kind == "duration":
            return elapsed
        if self.kind == "time":
            return (EPOCH + elapsed).time()
        timestamp = (EPOCH + elapsed).replace(tzinfo=dt.UTC if self.utc else None)
        return timestamp.date() if self.kind == "date" else timestamp

    def format_for_reading(self, cell: float, scale: float = math.inf) -> str:
        """Format `cell` with its unit, and with only the digits that resolve `scale` if it has many."""
        text = self.format_encoded_value(cell)
        if self.kind != "number" or not math.isfinite(cell):
            return text
        if self.format is not None and self.format.unit == "%":
            text, scale = _format_float(float(Decimal(text).scaleb(2))), 100 * scale
        text = shorten_decimal(text, scale)
        return attach_unit(text, self.unit) if self.unit else text

    def format_encoded_value(self, cell: float) -> str:
        if self.kind == "number" and cell == cell:
            return _format_float(cell)
        value = self.decode_value(cell)
        if value is None:
            return "missing" if math.isnan(cell) else "a new level"
        return level_to_text(value)


@dataclass(frozen=True)
class Schema:
    """The features, in order."""

    columns: tuple[Column, ...]
    named: bool
    """Whether the user named the columns. Otherwise they are x0, x1, ... and matched by position."""
    missing_shares: tuple[float | None, ...] | None = None
    """The share of the training rows that lacked each column. None means unknown, or a redacted column."""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def needs_encoding(self) -> bool:
        """Whether a numeric matrix must be encoded before use."""
        return any(column.has_levels or column.missing_numbers or column.format for column in self.columns)


@dataclass(frozen=True)
class FollowUp:
    """What a survival model knows of its training rows as a whole."""

    statuses: tuple[Level, ...]  # the values of the target
    event: int | None = None  # the index of the status that is the event; any other means censored
    event_times: tuple[float, ...] = ()  # at which the curves step
    knots: tuple[float, ...] = ()  # times from 0, between which the baseline hazard is constant
    hazards: tuple[float, ...] = ()  # the cumulative baseline hazard at each knot


@dataclass(frozen=True)
class Target:
    """What is predicted."""

    name: str
    objective: str  # the `name` of a class in `objectives/registry.py`
    classes: Array = field(default_factory=lambda: np.empty(0, object))  # empty for a number
    spellings: Mapping[str, Level | None] = field(default_factory=dict)
    format: ColumnFormat | None = None
    event: int | None = None  # the index of the class of interest
    is_event_named: bool = False  # by the user, and not by default
    exposure_unit: float = 1.0  # of a rate: the training rows' exposure per unit of their weight
    power: float = 1.0  # of the mean in the variance, where the loss is a deviance
    follow_up: FollowUp | None = None

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def label_count(self) -> int:
        """The number of labels in a tree's `class_totals`. See `objectives/follow_up.py` for a survival tree's."""
        return self.n_classes if self.follow_up is None else 2 * len(self.follow_up.event_times) + 1

    @cached_property
    def class_names(self) -> list[str]:
        return [level_to_text(label) for label in self.classes.tolist()]

    @property
    def event_class(self) -> str | None:
        return None if self.event is None else self.class_names[self.event]

    @property
    def event_name(self) -> str:
        """The event with the target's name, without which a class such as 1 or yes says nothing."""
        is_redundant = self.name.casefold() == str(self.event_class).casefold()
        return self.name if is_redundant else f"{self.name} = {self.event_class}"

    def as_column(self) -> Column:
        """Return the target as a column, whose levels are the classes or the statuses."""
        levels = tuple(self.classes.tolist()) if self.follow_up is None else self.follow_up.statuses
        return Column(self.name, "category" if levels else "number", levels, self.spellings, format=self.format)


CELL_OPTIONS = ("na", "decimal", "dates", "exact_spellings")


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the columns that are neither features nor the target."""

    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None


@dataclass(frozen=True)
class Source:
    """The file that the command fitted."""

    columns: tuple[str, ...]
    has_header: bool
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    extra_header_digests: tuple[str, ...] = ()
    cell_options: Mapping[str, Any] = field(default_factory=dict)
    """The `CELL_OPTIONS` that were given to the fit, by which the redacted columns are read again."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The file's variable labels by column, which the views show in place of the names."""
