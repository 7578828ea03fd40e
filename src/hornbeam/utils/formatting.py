"""Formatting numbers and users' text for display."""

import functools
import math
import re
import textwrap
import unicodedata

_DECIMAL = re.compile(r"(-?\d+\.)(0*)(\d+)(e-\d+)?")
_LONG_DECIMAL_DIGITS = 13  # more than any measurement has
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Escape the characters of `text` that would break a line or control a terminal."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@functools.lru_cache(1024)
def format_amount(amount: float) -> str:
    """Format a row count or a weight, which may be fractional."""
    return f"{amount:,.0f}" if amount >= 1000 or amount % 1 == 0 else f"{amount:.2f}".rstrip("0").rstrip(".")


def format_number(value: float, scale: float = 0.0, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, or to as many more as tell it from values `scale` away."""
    if not math.isfinite(value) or value == 0:
        return f"{value + 0.0:g}"
    digits = min(digits + max(math.floor(math.log10(abs(value) / scale)), 0), 17) if 0 < scale < abs(value) else digits
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def format_count(count: float, noun: str, plural: str = "") -> str:
    """Format `count` with the singular or plural of `noun`."""
    text = format_amount(count)
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def format_percent(share: float) -> str:
    """Format `share` to one decimal, or to two significant digits below 1%. NaN gives an empty text."""
    if math.isnan(share):
        return ""
    return (
        f"{100 * share:.{min(1 - math.floor(math.log10(100 * share)), 6)}f}%" if 0 < share < 0.01 else f"{share:z.1%}"
    )


def format_ratio(value: float) -> str:
    return f"{value:.2f}" if math.isfinite(value) else ""


def format_p_value(p_value: float) -> str:
    """Format `p_value` to three decimals, or to two from 0.1. NaN gives an empty text."""
    if math.isnan(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def describe_p_value(p_value: float) -> str:
    """Return a text such as "p = 0.012" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {format_p_value(p_value)}"


def shorten_decimal(text: str, scale: float = math.inf) -> str:
    """Cut a number of 13 or more digits in `text` to four decimals, or to those that resolve `scale`, and add "…"."""
    if not scale or len(text) < _LONG_DECIMAL_DIGITS or not (match := _DECIMAL.fullmatch(text)):
        return text
    integer, zeros, decimals, exponent = match.groups("")
    resolving_count = math.ceil(int(exponent[1:] or 0) - math.log10(scale)) if scale < math.inf else 0
    kept_count = max(4, resolving_count - len(zeros))
    is_long = len((integer + zeros + decimals).replace(".", "").lstrip("-0")) >= _LONG_DECIMAL_DIGITS
    return f"{integer}{zeros}{decimals[:kept_count]}…{exponent}" if is_long and len(decimals) > kept_count + 3 else text


def attach_unit(number: str, unit: str) -> str:
    """Return the text `number` with thousands separators and `unit`, which comes first if it is a currency sign."""
    sign, integer, rest = re.split(r"(\d+)", number, maxsplit=1)
    digits = f"{int(integer):,}{rest}"
    if unicodedata.category(unit[-1]) == "Sc":
        return f"{sign}{unit}{digits}"
    return f"{sign}{digits}{'' if unit in ('%', '‰') else ' '}{unit}"


def wrap_text(text: str) -> str:
    return textwrap.fill(escape_control_characters(text), 100, break_long_words=False, break_on_hyphens=False)
