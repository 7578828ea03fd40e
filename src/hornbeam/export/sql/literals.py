"""Quoting of strings and identifiers, and formatting of numbers, for each database engine."""

import math
from fractions import Fraction


def quote_standard_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_text_with_backslashes(text: str) -> str:
    return "'" + text.translate(str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})) + "'"


def quote_postgres_text(text: str) -> str:
    """Quote `text`. One with a backslash becomes an E-string, which is independent of `standard_conforming_strings`."""
    return "E" + quote_standard_text(text.replace("\\", "\\\\")) if "\\" in text else quote_standard_text(text)


def quote_mysql_text(text: str) -> str:
    """Quote `text`, in hexadecimal where it would depend on `sql_mode` (a backslash) or the connection's charset."""
    return quote_standard_text(text) if text.isascii() and "\\" not in text else f"_utf8mb4 X'{text.encode().hex()}'"


def quote_spark_text(text: str) -> str:
    """Quote `text`, escaping ${name}, which Spark substitutes before parsing, even inside quotes."""
    return quote_text_with_backslashes(text).replace("${", "\\u0024{")


def quote_snowflake_text(text: str) -> str:
    """Quote `text`, escaping &name and <% name %>, which Snowflake's command-line client substitutes."""
    return quote_text_with_backslashes(text).replace("&", "\\x26").replace("<%", "<\\x25")


def quote_tsql_text(text: str) -> str:
    """Quote `text`, escaping $(name), which sqlcmd substitutes."""
    return "N" + quote_standard_text(text).replace("$(", "$' + N'(")


def quote_oracle_text(text: str) -> str:
    """Quote `text`, escaping &name, which SQL*Plus substitutes, and newlines, at which it can end a statement."""
    return quote_standard_text(text).replace("&", "' || CHR(38) || '").replace("\n", "' || CHR(10) || '")


def quote_standard_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_backtick_identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote_escaped_backtick_identifier(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def format_with_exponent(number: float) -> str:
    """Format `number` with an exponent, so that it is parsed as a double and not as a decimal."""
    text = repr(number).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def format_exact_quotient(number: float) -> str:
    """Format `number` with exact operands: SQLite can misparse a decimal's last bit, but divides correctly."""
    decimal = Fraction(repr(number))
    if decimal == Fraction(number) and abs(decimal.numerator) < 10**15:
        return format_with_exponent(number)
    decimal_places = next((n for n in range(1, 16) if (decimal * 10**n).denominator == 1), None)
    if decimal_places is not None and abs(decimal * 10**decimal_places) < 2**53:
        return f"{decimal * 10**decimal_places} / 1e{decimal_places}"
    mantissa, exponent = math.frexp(number)
    factor_count, remainder = divmod(abs(exponent - 53), 60)
    operator = " * " if exponent >= 53 else " / "
    return operator.join([f"CAST({int(mantissa * 2**53)} AS REAL)", *[str(2**60)] * factor_count, str(2**remainder)])
