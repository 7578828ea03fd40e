"""hornbeam export"""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import hornbeam
from hornbeam.cli import options
from hornbeam.cli.console import print_note
from hornbeam.export.sql.dialects import DIALECTS
from hornbeam.export.units import convert_percentages, format_unit_notes
from hornbeam.utils.files import write_atomic
from hornbeam.workflows.destinations import check_destinations

EXAMPLES = """
  hornbeam export model.json --to sql --dialect postgres --table customers --keep id
  hornbeam export model.json --to sql --dialect snowflake --proof
  hornbeam export model.json --to pmml --output tree.pmml
  hornbeam export model.json --to python --output tree.py
  hornbeam export model.json --to onnx --output tree.onnx
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    to: Annotated[Literal["sql", "python", "pmml", "onnx", "dot", "dict"], Option(help="The format to write.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file, and not to standard output.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help=f"For SQL, the database: {', '.join(DIALECTS)}. The default is duckdb.")
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="For SQL, the table to score. The default is t.")] = None,
    keep: options.Keep = None,
    proof: Annotated[
        bool,
        Option("--proof", help="For SQL, write a query that tests the export on your database, with its own rows."),
    ] = False,
    scorecard: Annotated[
        bool, Option("--scorecard", help="For SQL, score by the points table of an additive tree sum.")
    ] = False,
    percentages: options.Percentages = None,
    *,
    reason_options: options.ReasonOptions,
    scorecard_options: options.ScorecardOptions,
    decision_options: options.DecisionOptions,
) -> None:
    """Write a saved model for another program to run or to read."""
    check_destinations([model_file, reason_options.reason_codes], output, "export")
    sql_options: dict[str, Any] = {
        name: value
        for name, value in {
            "dialect": dialect,
            "table": table,
            "keep": keep,
            "proof": proof,
            "reasons": reason_options.reasons,
        }.items()
        if value
    }
    if (sql_options or scorecard) and to != "sql":
        raise ValueError(f"--{min(sql_options, default='scorecard')} is for --to sql")
    if to == "onnx" and output is None and sys.stdout.isatty():
        raise ValueError("ONNX is not text; name a file with --output")
    original, codes = decision_options.load_model(model_file), reason_options.read_codes()
    model = convert_percentages(original, percentages or "shares")
    if to == "sql":  # the reasons keep the original's units
        exported = scorecard_options.build_scorecard(original) if scorecard else original
        sql_options |= {"reason_count": sql_options.pop("reasons", 0), "reason_codes": codes}
        content = hornbeam.export_sql(exported, percentages=percentages or "shares", **sql_options).encode()
    else:
        content = _export_model(model, to)
    for text in format_unit_notes(model) if to not in ("dot", "dict") else ():
        print_note(text)
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        write_atomic(output, content, "export")


def _export_model(model: Any, output_format: str) -> bytes:
    if output_format == "onnx":
        return bytes(hornbeam.export_onnx(model).SerializeToString())
    if output_format == "dict":
        try:
            return json.dumps(hornbeam.export_dict(model), ensure_ascii=False, indent=2).encode() + b"\n"
        except RecursionError:
            raise ValueError(f"a tree {model.tree.depth:,} deep nests too far for JSON; use another format") from None
    if output_format == "pmml":
        return hornbeam.export_pmml(model).encode()
    return (hornbeam.export_python(model) if output_format == "python" else hornbeam.export_graphviz(model)).encode()
