"""hornbeam predict"""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_note
from hornbeam.io.writing import get_output_format, write_table
from hornbeam.presentation.reasons import create_reason_finder
from hornbeam.presentation.shap_values import ShapleyExplainer
from hornbeam.utils.files import open_atomic
from hornbeam.utils.notes import log_notes
from hornbeam.workflows.batch_prediction import (
    OutputOptions,
    predict_file,
    tabulate_points,
    tabulate_shap_values,
    tabulate_survival,
)
from hornbeam.workflows.destinations import check_destinations

EXAMPLES = """
  hornbeam predict model.json new.csv
  hornbeam predict model.json new.xlsx --proba --keep customer_id --output scores.csv
  hornbeam predict model.json new.csv --reasons 4 --reason-codes wording.csv
  cat new.csv | hornbeam predict model.json - --json
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write to a .csv, .tsv, .xlsx, .jsonl or .parquet file."),
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add a column proba_CLASS for each class.")] = False,
    leaf: Annotated[bool, Option("--leaf", help="Add a column with the number of each row's leaf.")] = False,
    interval: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Add the columns lower and upper, between which this share of the true numbers should lie.",
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(metavar="COL", help="For a rate, add the column expected: the predicted rate times this column."),
    ] = None,
    survival_at: Annotated[
        list[float] | None,
        Option(
            metavar="T",
            help="For a survival tree, add the probability of no event up to this time. Repeat it for more.",
        ),
    ] = None,
    shap: Annotated[
        bool, Option("--shap", help="Add the base and a column shap_COL of Shapley values for each.")
    ] = False,
    scorecard: Annotated[
        bool, Option("--scorecard", help="Add the points of an additive tree sum, and take any reasons from them.")
    ] = False,
    keep: options.Keep = None,
    raw: Annotated[
        bool, Option("--raw", help="Do not put an apostrophe before text that a spreadsheet would run as a formula.")
    ] = False,
    as_json: options.Json = False,
    *,
    reason_options: options.ReasonOptions,
    scorecard_options: options.ScorecardOptions,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
    cluster: options.ClusterOptions,
) -> None:
    """Write a prediction for each row of a table, in the rows' order."""
    check_destinations([data, model_file, reason_options.reason_codes], output, "table")
    output_format = "jsonl" if as_json else "csv" if output is None else get_output_format(output)
    model = decision_options.load_model(model_file)
    card, codes = scorecard_options.build_scorecard(model) if scorecard else None, reason_options.read_codes()
    explainers: list[Callable[..., Any]] = [partial(tabulate_points, card)] if card else []
    if survival_at:
        explainers.append(partial(tabulate_survival, model, survival_at))
    if reason_options.reasons is not None:
        explainers.append(create_reason_finder(card or model, reason_options.reasons, codes))
    if shap:
        explainer = ShapleyExplainer(model)
        log_notes(f"The base and the Shapley values add up to the {explainer.output_name}.")
        explainers.append(partial(tabulate_shap_values, explainer))
    outputs = OutputOptions(proba, leaf, interval, keep, exposure, explainers)
    log_notes(*model.objective.check_outputs(with_probabilities=proba, with_totals=exposure is not None))
    if cluster:
        from hornbeam.distributed.file_jobs import predict_files

        batches = predict_files(model, data, reader_options.build_read_options(), outputs, cluster.scheduler)
    else:
        batches = predict_file(model, data, reader_options.build_read_options(), outputs)
    with contextlib.nullcontext(sys.stdout.buffer) if output is None else open_atomic(output, "table") as file:
        has_escaped_formulas = write_table(batches, file, output_format, raw)
    if has_escaped_formulas:
        print_note("Put an apostrophe before text that a spreadsheet would run as a formula; --raw leaves it out.")
