"""The entry point of the SQL export."""

from collections.abc import Sequence
from typing import Any

from hornbeam.data.units import Percentages
from hornbeam.export.sql.dialects import get_dialect
from hornbeam.export.sql.outputs import QueryOutputs, add_reasons, plan_outputs
from hornbeam.export.sql.proof import build_proof_query
from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.sql.scoring import build_scoring_query, format_with_clause
from hornbeam.presentation.reason_plan import ReasonCodes
from hornbeam.utils.files import FilePath, emit_text


def export_sql(
    model: Any,
    dialect: str = "duckdb",
    table: str = "t",
    *,
    keep: Sequence[str] = (),
    proof: bool = False,
    path: FilePath | None = None,
    percentages: Percentages = "shares",
    reason_count: int = 0,
    reason_codes: ReasonCodes | None = None,
) -> str:
    """Export `model` as a query that returns `prediction`, `proba_CLASS` for each class, and `leaf` for each row.

    Args:
        model: A fitted estimator or a scorecard. An ensemble returns no `leaf`, and a scorecard returns `points` and
            `probability`.
        dialect: One of `"sqlite"`, `"duckdb"`, `"postgres"`, `"mysql"`, `"clickhouse"`, `"spark"`, `"bigquery"`,
            `"snowflake"`, `"tsql"`, `"oracle"`, `"redshift"` and `"trino"`.
        table: The table's name, as `name` or `schema.name`. It is quoted, so its letter case is significant.
        keep: Columns of the table, such as a key, to return before the outputs.
        proof: Return a query that tests the export on your engine instead. It contains its own boundary rows with the
            model's outputs, reads no table, and returns `rows_checked` and `differences`, which must be 0.
        path: Also write the query here.
        percentages: For a column that had percentages in training, `"shares"` takes 0.12 for 12%, and `"points"` 12.
        reason_count: Also return this many reasons, as `compute_reason_codes` gives them.
        reason_codes: Your own texts for the reasons, by condition or by column.

    Examples:
        >>> import sqlite3
        >>> from hornbeam import CARTRegressor, export_sql
        >>> model = CARTRegressor(pruning=None).fit({"age": [20, 60]}, [1.0, 3.0])
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE people AS SELECT 50 AS age")
        >>> database.execute(export_sql(model, "sqlite", "people")).fetchall()
        [(3.0, 2)]
        >>> database.execute(export_sql(model, "sqlite", proof=True)).fetchall()
        [(5, 0)]
    """
    outputs, renderer = plan_outputs(model, percentages), SqlRenderer(get_dialect(dialect))
    if reason_count or reason_codes:
        outputs = add_reasons(outputs, model, reason_count, reason_codes)
    if proof:
        return emit_text(build_proof_query(outputs, renderer), path)
    return emit_text(
        _format_scoring_query(outputs, renderer, table, [keep] if isinstance(keep, str) else list(keep)), path
    )


def _format_scoring_query(outputs: QueryOutputs, renderer: SqlRenderer, table: str, keep: list[str]) -> str:
    if collisions := set(keep).intersection(outputs.names):
        raise ValueError(f"cannot keep the column {min(collisions)!r}: the query has an output column of that name")
    table = ".".join(map(renderer.quote_identifier, table.split(".")))
    query = build_scoring_query(
        outputs.model, renderer, table, keep, outputs.build_routing, outputs.build_stages(renderer)
    )
    select_items = [
        f"{sql} AS {renderer.quote_identifier(name)}"
        for sql, name in zip([*query.kept_columns, *query.outputs], [*keep, *outputs.names])
    ]
    return format_with_clause(query.ctes) + "\nSELECT\n  " + ",\n  ".join(select_items) + f"\nFROM {query.last_cte}\n"
