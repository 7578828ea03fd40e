"""SQL dialects with no local engine, the proof query, and unsupported inputs."""

import datetime as dt
import re

import engines
import pandas as pd
import pytest
import sqlglot
from databases import TABLE, convert_to_arrow
from support import SPECIAL_STRINGS, load_penguins, make_edge_case_rows, make_mixed_table, make_special_character_table

from hornbeam import C45Classifier, CARTClassifier, export_sql
from hornbeam.export.sql.dialects import DIALECTS, get_dialect
from hornbeam.export.sql.renderer import SqlRenderer

DOCUMENTATION_ONLY_DIALECTS = ["bigquery", "snowflake", "tsql", "oracle", "redshift", "trino"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("proof", [False, True])
@pytest.mark.parametrize("model", [C45Classifier(), CARTClassifier(missing="surrogate", pruning=None, max_depth=4)])
def test_sqlglot_parses_every_dialect(dialect, model, proof):
    X, y = make_mixed_table(0)
    X["day"] = pd.Timestamp("1969-12-25") + pd.to_timedelta((y == "k00") + X["steps"], "D")
    X["moment"] = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta((y == "k02") + X["steps"], "ms")
    query = export_sql(model.fit(X, y), dialect, "db.t", keep=["id"], proof=proof)
    query = re.sub(r"(?<=\d)d\b", "", query) if dialect == "oracle" else query  # sqlglot lacks the suffix of a double
    names = sqlglot.parse_one(query, read=dialect).named_selects
    assert names[:2] == (["rows_checked", "differences"] if proof else ["id", "prediction"])
    assert not any(word in query for word in ("ROW_NUMBER", "RECURSIVE", "JOIN"))


@pytest.mark.parametrize("dialect", ["snowflake", "trino", "bigquery"])
def test_query_transpiled_to_duckdb_gives_same_leaves(dialect):
    X, y = make_mixed_table(0)
    X = X.select_dtypes("number")
    model = C45Classifier().fit(X, y)
    X = make_edge_case_rows(model, X)
    [query] = sqlglot.transpile(export_sql(model, dialect, TABLE), read=dialect, write="duckdb")
    with engines.connect("duckdb") as database:
        database.load(convert_to_arrow(X))
        assert [row[-1] for row in database.rows(query)] == model.apply(X).tolist()


@pytest.mark.parametrize("dialect", DOCUMENTATION_ONLY_DIALECTS)
def test_string_literals_round_trip_through_sqlglot(dialect):
    terms = SqlRenderer(get_dialect(dialect))
    for text in filter(terms.can_quote_text, SPECIAL_STRINGS):
        if "&" not in text and (dialect != "oracle" or "\n" not in text):
            assert sqlglot.parse_one(terms.text(text), read=dialect).this == text


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("oracle", "R&D", "'R' || CHR(38) || 'D'"),
        ("snowflake", "R&D <%x%>", r"'R\x26D <\x25x%>'"),
        ("tsql", "$(x)", "N'$' + N'(x)'"),
    ],
)
def test_string_literals_escape_client_variable_syntax(dialect, text, expected):
    assert SqlRenderer(get_dialect(dialect)).text(text) == expected


@pytest.mark.parametrize(
    ("dialect", "column", "message"),
    [
        ("spark", {"${x}": [1, 2]}, "cannot hold the name"),
        ("bigquery", {"price (net)": [1, 2]}, "cannot hold the name"),
        ("oracle", {"é" * 65: [1, 2]}, "cannot hold the name"),
        ("oracle", {"x": ["", "a"]}, "cannot hold the text"),
        ("oracle", {"x": [1e200, 2e200]}, "cannot hold the number"),
        ("redshift", {"x": ["a\\b", "c\\d"]}, "cannot hold the text"),
        ("oracle", {"x": [dt.time(1), dt.time(2)]}, "times of day.*'x'"),
        *((name, {"x": pd.to_timedelta([1, 2], "s")}, "durations.*'x'") for name in DOCUMENTATION_ONLY_DIALECTS),
        ("hive", {"x": [1, 2]}, "choose from sqlite"),
    ],
)
def test_unsupported_names_values_and_dialects_are_rejected(dialect, column, message):
    model = CARTClassifier(pruning=None).fit(pd.DataFrame(column), ["a", "b"])
    with pytest.raises(ValueError, match=message):
        export_sql(model, dialect, proof=True)


@pytest.mark.parametrize(
    ("table", "original", "replacement"),
    [
        (load_penguins, " <= ", " < "),
        (load_penguins, "IS NULL", "IS NOT NULL"),
        (make_special_character_table, "COLLATE BINARY", "|| ' '"),
    ],
)
@pytest.mark.parametrize("learner", [CARTClassifier, C45Classifier])
def test_proof_query_detects_mutated_scoring_logic(learner, table, original, replacement):
    query = export_sql(learner().fit(*table()), "sqlite", proof=True)
    rows_sql, _, scoring_sql = query.partition("hornbeam_input AS")
    scoring_sql, _, count_sql = scoring_sql.partition("COUNT(*)")
    with engines.connect("sqlite") as database:
        [(_, differences)] = database.rows(
            f"{rows_sql}hornbeam_input AS{scoring_sql.replace(original, replacement)}COUNT(*){count_sql}"
        )
    assert differences > 0
