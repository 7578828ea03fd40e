"""hornbeam explain"""

from typing import Annotated

from typer import Option

import hornbeam
from hornbeam.cli import options
from hornbeam.cli.console import convert_to_records, print_json, print_report
from hornbeam.explanation.paths import explain
from hornbeam.io.model_reader import ModelReader
from hornbeam.io.tables import get_expected_columns
from hornbeam.utils.notes import log_notes
from hornbeam.workflows.sources import open_table

EXAMPLES = """
  hornbeam explain model.json customers.csv --row 17
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    row: Annotated[int, Option(metavar="N", help="The row, counted from 1 below the header.")] = 1,
    shap: Annotated[
        bool, Option("--shap", help="Show Shapley values. predict --shap gives them for every row.")
    ] = False,
    as_json: options.Json = False,
    markdown: options.Markdown = False,
    *,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Show one row's path through the tree, and what each column contributed."""
    model, reader = decision_options.load_model(model_file), ModelReader(reader_options.build_read_options())
    table = open_table(data, reader_options.build_read_options(), get_expected_columns(model))
    if not 1 <= row <= table.frame.height:
        raise ValueError(f"there is no row {row}: the rows are counted from 1 to {table.frame.height:,}")
    X = reader.read_features(table, model.schema, model.used_features)
    log_notes(*reader.findings.iter_messages())
    X = {name: series.take(slice(row - 1, row)) for name, series in X.items()}
    if shap:
        print_report(hornbeam.compute_shap_values(model, X), as_json, markdown)
        return
    explanation = explain(model, X)[0]
    if as_json:
        parts = {
            "base": explanation.base,
            "contributions": explanation.contributions,
            "path": convert_to_records(explanation.to_dict()),
        }
        print_json({"row": row, "prediction": explanation.prediction, **parts})
    else:
        print_report(explanation, as_json, markdown)
