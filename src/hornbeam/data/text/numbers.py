"""Parsing of formatted numbers, such as 1.234,5 and $1,234.50 and (12) and 39.1 mm."""

import polars as pl

from hornbeam.data.schema import ColumnFormat

CURRENCY = r"[$€£¥₹₽₩]|R\$|(?:USD|EUR|GBP|CHF) ?"
MEASUREMENT_UNIT = r"[mck]m|[mk]?g|ml|lbs?|°[CF]?"
_INFINITY = "[iI][nN][fF](?:[iI][nN][iI][tT][yY])?"
_UNIT = rf" ?(?:%|{CURRENCY}|{MEASUREMENT_UNIT})| [^\d\s.,+-][^\s]{{0,7}}"
_PARTS = (
    rf"^(?<sign>[-+]?)(?<before>{CURRENCY})? ?(?<inner>[-+]?)"
    rf"(?<digits>[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?|{_INFINITY})(?<after>{_UNIT})?$"
)


def _build_number_pattern(decimal: str, group: str) -> str:
    integer_part = rf"\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^(?:(?:{integer_part})(?:[{decimal}]\d*)?(?:[eE].*)?|{_INFINITY})$"


# The web page parses numeric input with the same patterns, so they must also be valid in JavaScript.
NUMBER_PATTERNS = {"parts": _PARTS, ".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}


def _normalize_number_texts(texts: pl.Series) -> pl.Series:
    """Normalize the digits and signs of `texts`, convert accounting negatives, and remove spaces between thousands."""
    normalized = texts.str.normalize("NFKC").str.strip_chars().str.replace_all("[−–]", "-")
    normalized = normalized.str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^([^-]+)-$", "-$1")
    is_spaced = normalized.str.contains(r"^\D*[1-9]\d{0,2}(?:[ '’]\d{3})+(?:\D|$)")
    return normalized.str.replace_all(r"[ '’](\d{3})", "$1").zip_with(is_spaced, normalized)


def parse_number_candidates(texts: pl.Series) -> pl.DataFrame:
    """Parse `texts` into a `unit` and a value for each decimal separator, `.` and `,`; null where invalid."""
    parts = _normalize_number_texts(texts).str.extract_groups(_PARTS).struct.unnest()
    digits = pl.col("digits")
    unit = (pl.col("before").fill_null("") + pl.col("after").fill_null("")).str.strip_chars()
    exponent = pl.when(unit == "%").then(pl.lit("e-2")).otherwise(pl.lit(""))

    def parse_with_separators(decimal: str, group: str) -> pl.Expr:
        normalized = digits.str.replace_all(group, "", literal=True).str.replace(decimal, ".", literal=True)
        value = (pl.col("sign") + pl.col("inner") + normalized + exponent).cast(pl.Float64, strict=False)
        return pl.when(digits.str.contains(NUMBER_PATTERNS[decimal])).then(value).alias(decimal)

    return parts.select(unit.alias("unit"), parse_with_separators(".", ","), parse_with_separators(",", "."))


def parse_numbers(texts: pl.Series, column_format: ColumnFormat) -> pl.Series:
    """Parse `texts` as floats. A text that neither matches `column_format` nor is an unambiguous number is null."""
    candidates = parse_number_candidates(texts)
    point, comma = pl.col("."), pl.col(",")
    is_ambiguous = (point != comma).fill_null(False)
    value = point if column_format.decimal == "." else comma.fill_null(point)
    # 1.250 has a thousands separator only if the training data did, and no other text has a decimal point.
    groups_thousands = is_ambiguous & (value.abs() == pl.max_horizontal(point.abs(), comma.abs()))
    has_other_separator = pl.lit(column_format.decimal == ",") & (comma.is_null() & point.is_not_null()).any()
    matches_separators = ~groups_thousands | (pl.lit(column_format.groups_thousands) & ~has_other_separator)
    is_unitless = (pl.col("unit") == "") & (pl.lit(not column_format.is_scaled) | (value == 0))
    return candidates.select(
        pl.when(matches_separators & (is_unitless | (pl.col("unit") == column_format.unit))).then(value)
    ).to_series()
