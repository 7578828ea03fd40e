"""The differences between database engines. In each template, `{0}` is the placeholder for a value.

The tests run the first six dialects on their engines. The others follow their engines' documentation, and have not been
run. A temporal type that a dialect does not list raises `ValueError`.
"""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hornbeam.export.sql import literals


class TimeType(NamedTuple):
    """An engine's representation of one temporal type."""

    literal: str  # with the fields `text`, `day`, `clock`, `seconds` and `microseconds`
    conversion: str = "{0}"  # converts a column to the representation that is compared
    as_microseconds: bool = False  # whether that representation is an integer, not the literal's type
    text_cast_type: str | None = None  # the type to which a column of ISO text must first be cast, if any


@dataclass(frozen=True, kw_only=True)
class Dialect:
    engine: str

    quote_identifier: Callable[[str], str] = literals.quote_standard_identifier
    invalid_identifier_pattern: str = r"\0"  # a regular expression
    max_identifier_bytes: float = math.inf

    quote_text: Callable[[str], str] = literals.quote_standard_text
    invalid_text_pattern: str = r"\0"
    text_cast: str = "CAST({0} AS VARCHAR)"
    trim_template: str = "TRIM({0})"
    binary_collation: str = "{0}"  # compares by code points, whatever the column's collation
    text_terminator: str = ""  # appended to every string, where comparisons would ignore trailing spaces

    format_number: Callable[[float], str] = literals.format_with_exponent
    format_exact_number: Callable[[float], str] | None = (
        None  # for thresholds, if `format_number` can lose the last bit
    )
    magnitude_range: tuple[float, float] = (0.0, sys.float_info.max)  # of a nonzero literal
    double_cast: str = "CAST({0} AS DOUBLE)"
    nan: str | None = None  # None if the engine stores no NaN
    is_nan: str | None = None
    is_float32: str | None = None
    booleans: tuple[str, str] = ("FALSE", "TRUE")

    time_types: Mapping[str, TimeType] = field(
        default_factory=dict
    )  # by a column's kind, or "instant" if it has a zone
    converts_text: bool = False  # whether numbers and times may be stored as text, with missing-value tokens

    greatest: str = "GREATEST"
    materialized_cte: str = "({0})"  # prevents the engine from inlining a CTE's expressions at each reference
    dummy_from_clause: str = ""  # required by some engines in a SELECT of constants
    max_case_depth: float = math.inf


_STANDARD_TIMES = {
    "date": TimeType("DATE '{text}'"),
    "datetime": TimeType("TIMESTAMP '{text}'"),
    "time": TimeType("TIME '{text}'"),
}
_POSTGRES_TIMES = {
    "date": TimeType("DATE '{text}'", text_cast_type="TIMESTAMP"),
    "datetime": TimeType("TIMESTAMP '{text}'", text_cast_type="TIMESTAMP"),
    "instant": TimeType("TIMESTAMPTZ '{text}+00'", text_cast_type="TIMESTAMPTZ"),
    "time": TimeType("TIME '{text}'", text_cast_type="TIME"),
    "duration": TimeType("INTERVAL '{microseconds} microseconds'"),
}
_DURATION_IN_SECONDS = TimeType("{seconds}", "ROUND({0} * 1e6, 0)", True)


def _build_sqlite_microseconds_template(fraction_start: int, epoch_offset: str = "") -> str:
    """Return a template that parses the fraction at `fraction_start` separately, since STRFTIME rounds to 1 ms."""
    has_fraction = f"SUBSTR({{0}}, {fraction_start}, 1) = '.'"
    fraction = f"CASE WHEN {has_fraction} THEN CAST(SUBSTR({{0}}, {fraction_start}) AS REAL) ELSE 0 END"
    integer_seconds = f"SUBSTR({{0}}, 1, {fraction_start - 1}) || LTRIM(SUBSTR({{0}}, {fraction_start}), '.0123456789')"
    return f"(STRFTIME('%s', {integer_seconds}){epoch_offset}) * 1000000 + CAST(ROUND({fraction} * 1e6) AS INTEGER)"


SQLITE = Dialect(
    engine="SQLite",
    converts_text=True,
    text_cast="CAST({0} AS TEXT)",
    binary_collation="{0} COLLATE BINARY",
    format_exact_number=literals.format_exact_quotient,
    double_cast="CAST({0} AS REAL)",
    time_types={
        "date": TimeType("'{text}'", _build_sqlite_microseconds_template(20), True),
        "datetime": TimeType("'{text}'", _build_sqlite_microseconds_template(20), True),
        "instant": TimeType("'{text}+00:00'", _build_sqlite_microseconds_template(20), True),
        "time": TimeType("'{text}'", _build_sqlite_microseconds_template(9, " - STRFTIME('%s', '00:00')"), True),
        "duration": _DURATION_IN_SECONDS,
    },
    greatest="MAX",
    materialized_cte="MATERIALIZED ({0})",
)

DUCKDB = Dialect(
    engine="DuckDB",
    converts_text=True,
    binary_collation='{0} COLLATE "C"',
    nan="CAST('NaN' AS DOUBLE)",
    is_nan="ISNAN({0})",
    is_float32="TYPEOF({0}) = 'FLOAT'",
    time_types=_POSTGRES_TIMES,
)

POSTGRES = Dialect(
    engine="PostgreSQL",
    converts_text=True,
    quote_text=literals.quote_postgres_text,
    text_cast="CAST({0} AS TEXT)",
    binary_collation='{0} COLLATE "C"',
    format_number="{0!r}::float8".format,
    double_cast="CAST({0} AS DOUBLE PRECISION)",
    nan="'NaN'::float8",
    is_nan="{0} = 'NaN'",
    is_float32="PG_TYPEOF({0}) = 'real'::regtype",
    time_types=_POSTGRES_TIMES,
    materialized_cte="MATERIALIZED ({0})",
)

_MYSQL_EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"
MYSQL = Dialect(
    engine="MySQL",
    converts_text=True,
    quote_identifier=literals.quote_backtick_identifier,
    quote_text=literals.quote_mysql_text,
    text_cast="CONVERT({0} USING utf8mb4)",
    binary_collation="CAST({0} AS BINARY)",
    is_float32="CAST(CAST({0} AS CHAR) AS DOUBLE) <> {0}",  # only a double's text has all its digits
    time_types={
        **_STANDARD_TIMES,
        # A TIMESTAMP is displayed in the session's zone. UNIX_TIMESTAMP undoes that, but only within TIMESTAMP's range.
        "instant": TimeType(
            "CONVERT_TZ(TIMESTAMP '{text}', '+00:00', @@session.time_zone)",
            "COALESCE(NULLIF(UNIX_TIMESTAMP({0}), 0) * 1000000, "
            + f"TIMESTAMPDIFF(MICROSECOND, {_MYSQL_EPOCH}, {{0}}))",
            True,
        ),
        # TIME is limited to 838 hours, so a number of seconds is also accepted.
        "duration": TimeType(
            "{seconds}",
            "CASE WHEN {0} LIKE '%:%' "
            f"THEN TIMESTAMPDIFF(MICROSECOND, {_MYSQL_EPOCH}, TIMESTAMP({_MYSQL_EPOCH}, {{0}})) "
            "ELSE ROUND({0} * 1e6) END",
            True,
        ),
    },
    materialized_cte="({0}\n  LIMIT 18446744073709551615\n)",
)

# Every ClickHouse time has a zone, and is read as local time in that zone.
_CLICKHOUSE_LOCAL_MICROSECONDS = "toUnixTimestamp64Micro(toDateTime64(toString({0}), 6, 'UTC'))"
CLICKHOUSE = Dialect(
    engine="ClickHouse",
    converts_text=True,
    quote_identifier=literals.quote_escaped_backtick_identifier,
    quote_text=literals.quote_text_with_backslashes,
    text_cast="toString({0})",
    double_cast="toFloat64({0})",
    nan="nan",
    is_nan="isNaN({0})",
    is_float32="toTypeName({0}) LIKE '%Float32%'",
    time_types={
        "date": TimeType("toDate32('{text}')", _CLICKHOUSE_LOCAL_MICROSECONDS, True),
        "datetime": TimeType("toDateTime64('{text}', 6, 'UTC')", _CLICKHOUSE_LOCAL_MICROSECONDS, True),
        "instant": TimeType("toDateTime64('{text}', 6, 'UTC')", "toUnixTimestamp64Micro(toDateTime64({0}, 6))", True),
        "time": TimeType(
            "'{text}'", _CLICKHOUSE_LOCAL_MICROSECONDS.format("concat('1970-01-01 ', toString({0}))"), True
        ),
        "duration": _DURATION_IN_SECONDS,
    },
)

SPARK = Dialect(
    engine="Spark",
    converts_text=True,
    quote_identifier=literals.quote_backtick_identifier,
    invalid_identifier_pattern=r"\0|\$\{",
    quote_text=literals.quote_spark_text,
    text_cast="CAST({0} AS STRING)",
    binary_collation="DECODE(ENCODE({0}, 'UTF-8'), 'UTF-8')",
    nan="CAST('NaN' AS DOUBLE)",
    is_nan="ISNAN({0})",
    is_float32="TYPEOF({0}) = 'float'",
    time_types={
        "date": TimeType("TIMESTAMP_NTZ '{text}'", "CAST({0} AS TIMESTAMP_NTZ)"),
        "datetime": TimeType("TIMESTAMP_NTZ '{text}'", "CAST({0} AS TIMESTAMP_NTZ)"),
        "instant": TimeType("TIMESTAMP_LTZ '{text}+00:00'"),
        "time": TimeType(
            "'{text}'", "UNIX_MICROS(CAST('1970-01-01 ' || CAST({0} AS STRING) || 'Z' AS TIMESTAMP))", True
        ),
        "duration": TimeType("INTERVAL '{seconds}' SECOND"),
    },
)

BIGQUERY = Dialect(
    engine="BigQuery",
    quote_identifier=literals.quote_escaped_backtick_identifier,
    invalid_identifier_pattern=r"[^\w &%=+:'<>#|-]",
    max_identifier_bytes=300,
    quote_text=literals.quote_text_with_backslashes,
    text_cast="CAST({0} AS STRING)",
    trim_template="TRIM({0}, ' ')",
    binary_collation="COLLATE({0}, '')",
    double_cast="CAST({0} AS FLOAT64)",
    nan="CAST('NaN' AS FLOAT64)",
    is_nan="IS_NAN({0})",
    time_types={
        "date": TimeType("DATETIME '{text}'", "CAST({0} AS DATETIME)"),
        "datetime": TimeType("DATETIME '{text}'", "CAST({0} AS DATETIME)"),
        "instant": TimeType("TIMESTAMP '{text}+00'"),
        "time": TimeType("TIME '{text}'"),
    },
)

SNOWFLAKE = Dialect(
    engine="Snowflake",
    invalid_identifier_pattern=r"[\0&]|<%",
    max_identifier_bytes=255,
    quote_text=literals.quote_snowflake_text,
    binary_collation="COLLATE({0}, '')",
    format_number="'{0!r}'::DOUBLE".format,  # a bare literal is a decimal of at most 38 digits
    nan="'NaN'::DOUBLE",
    is_nan="{0} = 'NaN'",
    time_types={
        "date": TimeType("TO_DATE('{day}', 'YYYY-MM-DD')"),
        "datetime": TimeType("TO_TIMESTAMP_NTZ('{day} {clock}', 'YYYY-MM-DD HH24:MI:SS.FF6')"),
        "instant": TimeType("TO_TIMESTAMP_TZ('{day} {clock} +00:00', 'YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM')"),
        "time": TimeType("TO_TIME('{clock}', 'HH24:MI:SS.FF6')"),
    },
)

TSQL = Dialect(
    engine="SQL Server",
    quote_identifier=lambda name: "[" + name.replace("]", "]]") + "]",
    invalid_identifier_pattern=r"\0|\$\(",
    max_identifier_bytes=128,
    quote_text=literals.quote_tsql_text,
    invalid_text_pattern=r"\0|\\\r?\n",  # a backslash would continue the line
    text_cast="CAST({0} AS NVARCHAR(MAX))",
    trim_template="LTRIM(RTRIM({0}))",
    binary_collation="({0} + N'|') COLLATE Latin1_General_100_BIN2",
    text_terminator="|",
    magnitude_range=(2.23e-308, 1.79e308),
    double_cast="CAST({0} AS FLOAT)",
    is_float32="SQL_VARIANT_PROPERTY({0}, 'BaseType') = 'real'",
    booleans=("0", "1"),
    time_types={
        "date": TimeType("CAST('{text}' AS DATE)"),
        "datetime": TimeType("CAST('{day}T{clock}' AS DATETIME2)"),
        "instant": TimeType("CAST('{day}T{clock}+00:00' AS DATETIMEOFFSET)"),
        "time": TimeType("CAST('{text}' AS TIME)"),
    },
    max_case_depth=10,
)

ORACLE = Dialect(
    engine="Oracle",
    invalid_identifier_pattern=r'[\0"&]',
    max_identifier_bytes=128,
    quote_text=literals.quote_oracle_text,
    invalid_text_pattern=r"\0|\A\Z",  # the empty string is NULL
    text_cast="TO_CHAR({0})",
    binary_collation="{0} COLLATE BINARY",
    format_number="{0!r}d".format,
    magnitude_range=(1e-130, 1e125),
    double_cast="CAST({0} AS BINARY_DOUBLE)",
    nan="BINARY_DOUBLE_NAN",
    is_nan="{0} IS NAN",
    is_float32="DUMP({0}) LIKE 'Typ=100 %'",
    booleans=("0", "1"),
    time_types={
        "date": TimeType("DATE '{text}'"),
        "datetime": TimeType("TIMESTAMP '{text}'"),
        "instant": TimeType("TIMESTAMP '{text} +00:00'"),
    },
    dummy_from_clause=" FROM DUAL",
)

REDSHIFT = Dialect(
    engine="Redshift",
    invalid_identifier_pattern=r"[\0-\x1f]",
    max_identifier_bytes=127,
    invalid_text_pattern=r"[\0\\]",
    binary_collation="COLLATE({0} || '|', 'case_sensitive')",
    text_terminator="|",
    format_number="'{0!r}'::float8".format,
    double_cast="CAST({0} AS DOUBLE PRECISION)",
    is_nan="CAST({0} AS VARCHAR) = 'NaN'",
    time_types={
        "date": TimeType("'{text}'::DATE"),
        "datetime": TimeType("'{text}'::TIMESTAMP"),
        "instant": TimeType("'{text}+00'::TIMESTAMPTZ"),
        "time": TimeType("'{text}'::TIME"),
    },
)

TRINO = Dialect(
    engine="Trino",
    trim_template="TRIM(BOTH ' ' FROM {0})",
    nan="NAN()",
    is_nan="IS_NAN({0})",
    is_float32="TYPEOF({0}) = 'real'",
    time_types=_STANDARD_TIMES | {"instant": TimeType("TIMESTAMP '{text} UTC'")},
)

DIALECTS = {
    "sqlite": SQLITE,
    "duckdb": DUCKDB,
    "postgres": POSTGRES,
    "mysql": MYSQL,
    "clickhouse": CLICKHOUSE,
    "spark": SPARK,
    "bigquery": BIGQUERY,
    "snowflake": SNOWFLAKE,
    "tsql": TSQL,
    "oracle": ORACLE,
    "redshift": REDSHIFT,
    "trino": TRINO,
}
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "sqlserver": "tsql", "mssql": "tsql"}


def get_dialect(name: Any) -> Dialect:
    key = str(name).lower()
    key = _ALIASES.get(key, key)
    if key not in DIALECTS:
        raise ValueError(
            f"there is no SQL dialect {name!r}; choose from {', '.join(DIALECTS)}. "
            "If your engine is related to one of them, a proof query shows whether it gives the same predictions"
        )
    return DIALECTS[key]
