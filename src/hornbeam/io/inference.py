"""Inference of each column's kind and format from its sketch. A guess that would lose or change data is an error."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Column, ColumnFormat, Kind, Level
from hornbeam.data.text.dates import MONTH_PATTERN, parse_date_candidates, parse_times_of_day
from hornbeam.data.text.levels import merge_spellings
from hornbeam.data.text.numbers import CURRENCY, MEASUREMENT_UNIT, parse_number_candidates
from hornbeam.data.text.values import CellError, get_missing_mask
from hornbeam.io.options import ReadOptions
from hornbeam.objectives.class_labels import MAX_NUMERIC_CLASSES

type Conventions = dict[str, set[str]]  # by option: the values detected in a file

_MAX_INVALID_FRACTION, _MAX_INVALID_TEXTS = 0.1, 5  # this little text does not imply a categorical column
_MIN_PADDED_FRACTION = 0.1
_BOUNDED_NUMBER = r"^\s*(?:[<>≤≥~≈]=?|approx\.?|about|ca\.?)\s*[-+]?[\d.,]+\s*$"
_OPTIONAL_UNIT = re.compile(f"{CURRENCY}|{MEASUREMENT_UNIT}")  # a unitless number in the column has the same unit
_DATE_CANDIDATE = rf"\w+[-/. 年]+\w+[-/., 月]+\d|(?i){MONTH_PATTERN}"
_ROW_COUNT = pl.col("rows").sum()
_CONVENTION_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy")}


def _find_exclusive_conventions(parsed: pl.DataFrame, conventions: tuple[str, str]) -> set[str]:
    """Return each of the two `conventions` that parses some text in `parsed` which the other cannot."""
    return {a for a, b in (conventions, conventions[::-1]) if (parsed[a].is_not_null() & parsed[b].is_null()).any()}


def _infer_first_year(short_years: list[int]) -> int:
    """Return the start of the 100-year window nearest to the year 2000 that keeps `short_years` contiguous."""
    years = np.unique(short_years)
    if not len(years):
        return ColumnFormat.first_year
    gaps = np.diff(years, append=years[0] + 100)
    widest_gap_index = int(gaps.argmax())
    middle = (years[widest_gap_index] + gaps[widest_gap_index] // 2 + 50) % 100
    return int(middle + (2000 if middle < 50 else 1900) - 50)


def detect_conventions(texts: Mapping[str, pl.Series], typed_numbers: Mapping[str, Collection[str]]) -> Conventions:
    """Return the decimal marks and date orders detected in the first 200 `texts` of each column."""
    heads = {name: column.head(200) for name, column in texts.items()}
    cells = pl.concat(head.filter(~head.is_in(list(typed_numbers.get(name, ())))) for name, head in heads.items())
    dates = parse_date_candidates(cells.filter(cells.str.contains(_DATE_CANDIDATE)), ColumnFormat.first_year)
    numbers = parse_number_candidates(cells.filter(cells.str.contains(r"[.,]\d")))
    return {
        "decimal": _find_exclusive_conventions(numbers, (".", ",")),
        "dates": _find_exclusive_conventions(dates, ("dmy", "mdy")),
    }


class TypeInference:
    """Infers the column types of one table, and records its assumptions in `notes`."""

    def __init__(
        self,
        sketches: Mapping[str, pl.DataFrame],
        options: ReadOptions,
        separator: str,
        typed_numbers: Mapping[str, Collection[str]],
        conventions: Conventions | None = None,
    ) -> None:
        self.conventions = conventions  # if None, detected from `sketches`
        self.sketches, self.options, self.separator, self.typed_numbers = sketches, options, separator, typed_numbers
        missing_words = None if options.na is None else tuple(options.na)
        self.base_format = ColumnFormat(missing_words=missing_words, exact_spellings=options.exact_spellings)
        self._notes: dict[str, list[str]] = defaultdict(list)
        self._missing_texts: dict[str, list[str]] = {}

    @property
    def notes(self) -> list[str]:
        columns_by_text = defaultdict(list)
        for name in self.sketches:
            for text in dict.fromkeys(filter(None, map(str.strip, self._missing_texts.get(name, ())))):
                columns_by_text[text].append(name)
        descriptions = [f"{text!r} in {format_list(names, 4)}" for text, names in columns_by_text.items()]
        missing_notes = (
            [f"Took for missing values: {format_list(descriptions, 8)}. --na names other words."]
            if descriptions
            else []
        )
        return [*missing_notes, *dict.fromkeys(text for name in self.sketches for text in self._notes[name])]

    def column(self, name: str, categorical: bool = False, kind: Kind | None = None) -> Column:
        """Infer the kind and format of column `name`, without levels. If `kind` is given, infer only the format."""
        sketch = self.sketches[name]
        is_missing = get_missing_mask(sketch["text"], Column(name, format=self.base_format))
        non_missing, inferred = sketch.filter(~is_missing), None
        if kind is not None:
            inferred = self._infer_format(name, non_missing, kind)
        elif (
            non_missing.is_empty()
            and sketch["text"].to_list()
            and not all(map(self.base_format.is_missing, sketch["text"]))
        ):
            inferred = None  # such as a column of only "none"
        elif not categorical or non_missing["text"].str.strip_chars().cast(pl.Float64, strict=False).null_count() == 0:
            inferred = self._infer_numeric_or_temporal(name, non_missing)
        if inferred is None:
            return self._infer_category_column(name, sketch)
        self._missing_texts[name] = sketch.filter(is_missing)["text"].to_list()
        return replace(inferred, spellings=dict.fromkeys(self._missing_texts[name]))

    def _infer_format(self, name: str, non_missing: pl.DataFrame, kind: Kind) -> Column:
        if kind in ("date", "datetime"):
            return self._infer_date_column(name, self._parse_dates(non_missing))
        if kind == "time":
            return Column(name, kind, format=self.base_format)
        return self._infer_number_column(name, self._parse_numbers(name, non_missing))

    def _parse_numbers(self, name: str, non_missing: pl.DataFrame) -> pl.DataFrame:
        """Return the texts of `non_missing` that parse with either decimal mark. Typed numbers imply no format."""
        parsed = non_missing.hstack(parse_number_candidates(non_missing["text"]))
        is_typed = pl.col("text").is_in(list(self.typed_numbers.get(name, ())))
        typed_value = pl.col("text").cast(pl.Float64, strict=False)
        parsed_by_mark = [pl.when(is_typed).then(typed_value).otherwise(pl.col(mark)).alias(mark) for mark in ".,"]
        return parsed.with_columns(*parsed_by_mark, is_typed=is_typed).filter(pl.coalesce(".", ",").is_not_null())

    def _parse_dates(self, non_missing: pl.DataFrame) -> pl.DataFrame:
        parsed = non_missing.hstack(parse_date_candidates(non_missing["text"], ColumnFormat.first_year))
        return parsed.filter(pl.coalesce("dmy", "mdy").is_not_null())

    def _infer_numeric_or_temporal(self, name: str, non_missing: pl.DataFrame) -> Column | None:
        """Return column `name` as a number, date or time column, or None if it is categorical."""
        with_digits = non_missing.filter(pl.col("text").str.contains(r"\d|(?i)inf"))
        if non_missing.height and with_digits.is_empty():
            return None
        numbers = self._parse_numbers(name, with_digits)
        if not self._are_codes(numbers):
            same_unit_numbers = self._filter_by_dominant_unit(numbers)
            if same_unit_numbers.height == non_missing.height:
                return self._infer_number_column(name, numbers)
            self._check_invalid_texts(name, non_missing, same_unit_numbers, "number", numbers)
        if with_digits["text"].str.contains(_DATE_CANDIDATE).any():
            dates = self._parse_dates(with_digits)
            if dates.height == non_missing.height:
                return self._infer_date_column(name, dates)
            self._check_invalid_texts(name, non_missing, dates, "date", dates)
        if with_digits["text"].str.contains(":", literal=True).any():
            times = with_digits.filter(parse_times_of_day(with_digits["text"]).is_not_null())
            if times.height == non_missing.height:
                return Column(name, "time", format=self.base_format)
        return None

    def _are_codes(self, numbers: pl.DataFrame) -> bool:
        """Return whether `numbers` are identifiers: too long for a float, or routinely zero-padded."""
        text = pl.col("text").str.strip_chars()
        integers = numbers.filter(text.str.contains(r"^-?\d+$") & ~pl.col("is_typed"))
        if integers.select((pl.col(".").abs() >= 2**53).any()).item():
            return True
        padded = integers.filter(text.str.contains(r"^0\d"))
        if padded.is_empty() or integers.height < numbers.filter(~pl.col("is_typed")).height:
            return False
        widths = numbers.select(text.str.len_chars()).to_series().unique().to_list()
        is_common = padded.select(_ROW_COUNT).item() > _MIN_PADDED_FRACTION * numbers.select(_ROW_COUNT).item()
        return bool(is_common or (len(widths) == 1 and widths[0] > 2))

    def _find_dominant_unit(self, numbers: pl.DataFrame) -> str:
        """Return the most frequent unit in `numbers`. Unitless rows count only against a unit that scales values."""
        row_counts = dict(numbers.filter(~pl.col("is_typed")).group_by("unit").agg(_ROW_COUNT).sort("unit").rows())
        unit = max((unit for unit in row_counts if unit), key=row_counts.__getitem__, default="")
        return (
            "" if not _OPTIONAL_UNIT.fullmatch(unit) and row_counts.get("", 0) > row_counts.get(unit, 0) else str(unit)
        )

    def _filter_by_dominant_unit(self, numbers: pl.DataFrame) -> pl.DataFrame:
        unit = self._find_dominant_unit(numbers)
        may_omit_unit = pl.col("is_typed") | (pl.col(".") == 0) | bool(_OPTIONAL_UNIT.fullmatch(unit))
        return numbers.filter((pl.col("unit") == unit) | ((pl.col("unit") == "") & may_omit_unit))

    def _check_invalid_texts(
        self, name: str, non_missing: pl.DataFrame, values: pl.DataFrame, kind: str, parsable_values: pl.DataFrame
    ) -> None:
        """Raise if column `name` is mostly `values` but has other texts. As a category, it would lose their order."""
        if parsable_values.height <= MAX_NUMERIC_CLASSES:
            return
        invalid_texts = non_missing.filter(~pl.col("text").is_in(values["text"].implode()))
        words = invalid_texts.filter(~pl.col("text").is_in(parsable_values["text"].implode()))
        words = words.filter(~pl.col("text").str.contains(_BOUNDED_NUMBER))
        word_fraction = words.select(_ROW_COUNT).item() / non_missing.select(_ROW_COUNT).item()
        examples = format_list([repr(text.strip()) for text in invalid_texts["text"]], 4)
        if word_fraction > (0.5 if words.height <= _MAX_INVALID_TEXTS else _MAX_INVALID_FRACTION):
            self._notes[name].append(
                f"Read {name} as categories, because in addition to {kind}s it contains {examples}."
            )
            return
        raise self._build_error(
            name,
            invalid_texts,
            f"is not a {kind} like the rest of its column. If {examples} can count as missing, pass each to --na; "
            f"otherwise write plain {kind}s, or pass --categorical or --ignore for the column. "
            "If that line is a header, pass --header-rows",
        )

    def _build_error(self, name: str, texts: pl.DataFrame, problem: str) -> CellError:
        return CellError(name, texts["text"][0], problem)

    @cached_property
    def _file_conventions(self) -> Conventions:
        texts = {name: sketch["text"] for name, sketch in self.sketches.items()}
        return self.conventions or detect_conventions(texts, self.typed_numbers)

    def _resolve_convention(self, option: str, parsed: pl.DataFrame) -> tuple[str | None, pl.DataFrame]:
        """Return the value of `option` (from the user, `parsed` or the other columns) and the ambiguous texts."""
        first, second = _CONVENTION_CHOICES[option]
        ambiguous = parsed.filter(pl.col(first) != pl.col(second))
        if requested := getattr(self.options, option):
            return requested, ambiguous
        detected = _find_exclusive_conventions(parsed, (first, second)) or self._file_conventions[option]
        return (min(detected) if len(detected) == 1 else None), ambiguous

    def _infer_number_column(self, name: str, numbers: pl.DataFrame) -> Column:
        decimal_mark, ambiguous = self._resolve_convention("decimal", numbers)
        has_commas = ambiguous["text"].str.contains(",", literal=True).any()
        is_mixed = len(_find_exclusive_conventions(numbers, (".", ","))) == 2
        if decimal_mark is None and ambiguous.height:
            if is_mixed or self.separator == ";" or (has_commas and self.separator not in (",", "")):
                hint = "specify --decimal . or --decimal ,"
                raise self._build_error(name, ambiguous, f"may be a fraction or thousands; {hint}")
            if has_commas:
                self._notes[name].append("Read commas in numbers as thousands separators; --decimal , overrides this.")
        decimal_mark = decimal_mark or ("," if is_mixed else ".")
        if decimal_mark == "," and numbers["text"].str.contains("[.,]").any():
            self._notes[name].append("Read commas in numbers as decimal marks.")
        unit = self._find_dominant_unit(numbers)
        if unit:
            unit_description = "with 1% as 0.01" if unit == "%" else f"without the {unit!r}"
            self._notes[name].append(f"Read {name} as numbers, {unit_description}.")
        formatted_texts = numbers.filter(~pl.col("is_typed") & pl.col(decimal_mark).is_not_null())["text"]
        groups_thousands = (
            self.options.decimal is not None
            or formatted_texts.str.contains("," if decimal_mark == "." else ".", literal=True).any()
        )
        column_format = replace(self.base_format, unit=unit, decimal=decimal_mark, groups_thousands=groups_thousands)
        if column_format.is_scaled:
            column_format = replace(
                column_format,
                largest=numbers.select(pl.col(decimal_mark).abs().max().clip(upper_bound=1e300)).item() or 0.0,
            )
        return Column(name, format=column_format)

    def _infer_date_column(self, name: str, dates: pl.DataFrame) -> Column:
        order, ambiguous = self._resolve_convention("dates", dates)
        if order is None and len(_find_exclusive_conventions(dates, ("dmy", "mdy"))) == 2:
            ambiguous = dates.filter(pl.col("dmy").ne_missing(pl.col("mdy")))
        if order is None and ambiguous.height:
            problem = "may have its day or its month first; specify --dates dmy or --dates mdy"
            raise self._build_error(name, ambiguous, problem)
        short_years = dates["short_year"].drop_nulls().to_list()
        first_year = _infer_first_year(short_years)
        if short_years:
            self._notes[name].append(f"In {name}, read years of two digits as {first_year} to {first_year + 99}.")
        has_zone = 2 * dates.filter("has_zone").select(_ROW_COUNT).item() > dates.select(_ROW_COUNT).item()
        return Column(
            name, "datetime", utc=has_zone, format=replace(self.base_format, date_order=order, first_year=first_year)
        )

    def _infer_category_column(self, name: str, sketch: pl.DataFrame) -> Column:
        rows_by_text = dict(sketch.select("text", "rows").rows())
        self._missing_texts[name] = list(filter(self.base_format.is_missing, rows_by_text))
        for text in self._missing_texts[name]:
            del rows_by_text[text]
        levels = {} if self.options.exact_spellings else merge_spellings(rows_by_text)
        spellings: dict[str, Level | None] = {text: level for text, level in levels.items() if text != level}
        merges = [
            f"{text!r} as {level!r}" for text, level in spellings.items() if level in levels or text.strip() != level
        ]
        if merges:
            self._notes[name].append(f"In {name}, read {format_list(merges, 4)}. --exact-spellings keeps them apart.")
        return Column(
            name, "category", spellings=spellings | dict.fromkeys(self._missing_texts[name]), format=self.base_format
        )
