"""hornbeam compare"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_note, print_report
from hornbeam.evaluation.comparison import compare_algorithms
from hornbeam.learners.domains import parse_named_costs
from hornbeam.utils.progress import show_progress
from hornbeam.workflows.destinations import check_destinations
from hornbeam.workflows.training_table import read_training_file

EXAMPLES = """
  hornbeam compare penguins.csv
  hornbeam compare sales.csv --target churned --cv 5 --plot comparison.png
"""


@options.expand_option_groups
def run(
    data: options.Data,
    cv: Annotated[int | None, Option(min=2, metavar="N", help="The number of folds. By default there are ten.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Chart the result in a .svg, .png or .pdf file.")] = None,
    challenger: Annotated[
        bool, Option("--challenger", help="Also score a forest and boosting, to see what a readable model gives up.")
    ] = False,
    cost: options.Cost = None,
    as_json: options.Json = False,
    markdown: options.Markdown = False,
    *,
    roles: options.RoleOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Cross-validate ID3, C4.5, CART and a tree sum on the same folds, beside a baseline."""
    check_destinations([data], plots=[plot])
    training = read_training_file(data, reader_options.build_read_options(), roles, {})
    inputs = training.build_inputs(training.build_settings("cart", {}))
    with show_progress("Comparing") as on_progress:
        comparison = compare_algorithms(inputs, cv, challenger, parse_named_costs(cost) if cost else None, on_progress)
    print_report(comparison, as_json, markdown)
    if plot is not None:
        from hornbeam.draw.charts import plot_comparison

        plot_comparison(comparison, plot)
        print_note(f"Drew {plot}.")
