"""hornbeam refit"""

from hornbeam.cli import options
from hornbeam.cli.console import print_json, print_note, save_and_draw
from hornbeam.editing.refit import refit
from hornbeam.explanation.overview import format_tree, summarize_model
from hornbeam.workflows.destinations import check_destinations
from hornbeam.workflows.labeled_table import read_labeled_table
from hornbeam.workflows.roles import RoleRequest

EXAMPLES = """
  hornbeam refit model.json this_year.csv --output model_2.json
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    output: options.Output = None,
    plot: options.Plot = None,
    target: options.EvaluationTarget = None,
    weight: options.Weight = None,
    exposure: options.Exposure = None,
    as_json: options.Json = False,
    *,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Keep a model's splits, and take its counts and predictions from other rows."""
    check_destinations([data], output, plots=[plot])
    model = decision_options.load_model(model_file)
    request = RoleRequest(target, weight=weight, exposure=exposure)
    _, rows = read_labeled_table(model, data, reader_options.build_read_options(), request, for_fit=True)
    model = refit(model, rows.X, rows.y, rows.weight, exposure=rows.exposure)
    if output is None:
        print_note("Nothing is saved without --output.")
    save_and_draw(model, output, plot)
    if as_json:
        print_json(summarize_model(model))
    else:
        print(format_tree(model, None, output))
