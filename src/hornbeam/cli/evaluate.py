"""hornbeam evaluate"""

from hornbeam.cli import options
from hornbeam.cli.console import print_json
from hornbeam.evaluation.evaluate import evaluate
from hornbeam.workflows.labeled_table import read_labeled_table
from hornbeam.workflows.roles import RoleRequest

EXAMPLES = """
  hornbeam evaluate model.json next_month.csv
  hornbeam evaluate model.json test.parquet --json
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    target: options.EvaluationTarget = None,
    weight: options.Weight = None,
    exposure: options.Exposure = None,
    as_json: options.Json = False,
    *,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Score a model on a table whose answers are known."""
    model = decision_options.load_model(model_file)
    _, rows = read_labeled_table(
        model, data, reader_options.build_read_options(), RoleRequest(target, weight=weight, exposure=exposure)
    )
    result = evaluate(model, rows.X, rows.y, rows.weight, exposure=rows.exposure)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
