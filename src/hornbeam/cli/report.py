"""hornbeam report"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_note
from hornbeam.reporting.validation import check_report_suffix, report
from hornbeam.utils.notes import forward_notes
from hornbeam.workflows.destinations import check_destinations
from hornbeam.workflows.labeled_table import read_labeled_table
from hornbeam.workflows.roles import RoleRequest

EXAMPLES = """
  hornbeam report model.json train.csv --test test.csv --output report.html
  hornbeam report model.json train.csv --output report.xlsx
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .html or .xlsx file to write.")],
    test: Annotated[
        str | None, Option(metavar="DATA", help="A table of test rows, which played no part in the fit.")
    ] = None,
    target: options.EvaluationTarget = None,
    weight: options.Weight = None,
    exposure: options.Exposure = None,
    group: options.Group = None,
    time: options.Time = None,
    challenger: Annotated[bool, Option(help="Whether to fit a boosted model and a tree sum for comparison.")] = True,
    *,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Write the validation report for a model and the table that it was fitted on."""
    check_report_suffix(output)
    check_destinations([model_file, data, test], output, "report")
    model = decision_options.load_model(model_file)
    request, notes = RoleRequest(target, weight=weight, exposure=exposure, group=group, time=time), list[str]()
    with forward_notes(notes.append):
        _, rows = read_labeled_table(
            model, data, reader_options.build_read_options(), request, for_fit=True, holds_out=True
        )
        report_arguments: dict[str, Any] = {
            "sample_weight": rows.weight,
            "exposure": rows.exposure,
            "groups": rows.group,
            "time": rows.time,
        }
        if test is not None:
            _, test_rows = read_labeled_table(model, test, reader_options.build_read_options(), request, for_fit=True)
            report_arguments |= {
                "X_test": test_rows.X,
                "y_test": test_rows.y,
                "sample_weight_test": test_rows.weight,
                "exposure_test": test_rows.exposure,
            }
    report(model, rows.X, rows.y, output, challenger=challenger, notes=notes, **report_arguments)
    print_note(f"Wrote the report to {output}.")
