"""Parsing of dates and times of day in common formats."""

import polars as pl

from hornbeam.data.schema import SECOND, ColumnFormat

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_TIME = r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9}))?)? ?(?<half>[ap]m)?"
_ZONE = r"(?<zone>z|utc|gmt|(?<sign>[-+])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>\.? |[-/.年])"
    r"(?<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[,.]? |[-/.月])(?<c>\d{4}|\d\d?)日?"
    rf"(?:(?:,? |t){_TIME} ?{_ZONE}?)?$"
)
MONTH_PATTERN = r"^(?:([a-z]{3,9})[-/., ]{0,2}(\d{4})|(\d{4})[-/. ]?([a-z]{3,9}))$"  # such as Mar-2018: its first day
# The web page parses date input with the same patterns.
DATE_PATTERNS = {
    "date": _DATE,
    "month": MONTH_PATTERN,
    "clock": f"^{_TIME}$",
    "months": _MONTH_NUMBERS,
}


def _extract_groups(texts: pl.Series, pattern: str) -> pl.DataFrame:
    normalized = texts.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return normalized.str.replace(MONTH_PATTERN, "1 ${1}${4} ${2}${3}").str.extract_groups(pattern).struct.unnest()


def _get_integer_group(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)


def _compute_microseconds_of_day(max_hour: int) -> pl.Expr:
    meridiem = pl.col("half")
    hour = (
        pl.when(meridiem.is_null())
        .then(_get_integer_group("hour"))
        .otherwise(_get_integer_group("hour") % 12 + 12 * (meridiem == "pm"))
    )
    fraction = pl.col("fraction").str.pad_end(6, "0").str.slice(0, 6).cast(pl.Int64, strict=False).fill_null(0)
    is_valid = (hour <= max_hour) & (_get_integer_group("minute") < 60) & (_get_integer_group("second") <= 60)
    return pl.when(is_valid).then(
        ((hour * 60 + _get_integer_group("minute")) * 60 + _get_integer_group("second")) * SECOND + fraction
    )


def parse_times_of_day(texts: pl.Series) -> pl.Series:
    """Parse `texts` as microseconds since midnight. An invalid time gives null."""
    parts = _extract_groups(texts, f"^{_TIME}$")
    is_time = pl.col("hour").is_not_null() & (_get_integer_group("second") < 60)
    return parts.select(pl.when(is_time).then(_compute_microseconds_of_day(23))).to_series()


def parse_date_candidates(texts: pl.Series, first_year: int) -> pl.DataFrame:
    """Parse `texts` as both `dmy` and `mdy`, in microseconds since 1970; null where invalid in that order.

    A time with `has_zone` is in UTC. A `short_year` is mapped to the 100 years starting at `first_year`.
    """
    a, b, c, separator_text = map(pl.col, ("a", "b", "c", "mark"))
    year_is_first = a.str.contains(r"^\d{4}")
    a_is_name, b_is_name = a.str.contains("^[a-z]"), b.str.contains("^[a-z]")
    # Accept a two-digit year only if the text is almost certainly a date.
    are_padded = (a.str.len_chars() == 2) & (b.str.len_chars() == 2)
    has_short_year = (
        ~year_is_first & (c.str.len_chars() == 2) & ((separator_text == "/") | a_is_name | b_is_name | are_padded)
    )
    full_year = (first_year + (_get_integer_group("c") - first_year) % 100).cast(pl.String)
    year = pl.when(year_is_first).then(a).when(c.str.len_chars() == 4).then(c).when(has_short_year).then(full_year)
    offset = (_get_integer_group("zone_hours") * 60 + _get_integer_group("zone_minutes")) * 60 * SECOND
    elapsed = _compute_microseconds_of_day(24) - pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)

    def parse_in_order(order: str) -> pl.Expr:
        may_swap = ~b_is_name & ~separator_text.str.starts_with(".")  # dots put the day first
        month_is_first = ~year_is_first & (a_is_name | (pl.lit(order == "mdy") & may_swap))
        month = pl.when(month_is_first).then(a).otherwise(b).replace(_MONTH_NUMBERS)
        day = pl.when(year_is_first).then(c).when(month_is_first).then(b).otherwise(a)
        date = pl.concat_str(year, month, day, separator="-").str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        is_in_range = year.is_between(pl.lit("0002"), pl.lit("9998"))
        return pl.when(is_in_range).then(date.dt.epoch("us") + elapsed).alias(order)

    return _extract_groups(texts, _DATE).select(
        parse_in_order("dmy"),
        parse_in_order("mdy"),
        has_zone=pl.col("zone").is_not_null(),
        short_year=pl.when(has_short_year).then(_get_integer_group("c")),
    )


def parse_dates(texts: pl.Series, column_format: ColumnFormat, has_zone: bool) -> pl.Series:
    """Parse `texts` as microseconds since 1970. A text that is ambiguous or does not match `column_format` is null."""
    day_first, month_first = pl.col("dmy"), pl.col("mdy")
    if column_format.date_order is None:
        value = pl.when((day_first == month_first).fill_null(True)).then(day_first.fill_null(month_first))
    else:
        value = pl.when(True).then(pl.col(column_format.date_order))
    candidates = parse_date_candidates(texts, column_format.first_year)
    return candidates.select(pl.when(pl.col("has_zone") == has_zone).then(value)).to_series()
