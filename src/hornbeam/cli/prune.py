"""hornbeam prune"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_json, print_note, save_and_draw
from hornbeam.explanation.overview import describe_held_out_losses, format_tree, list_held_out_losses, summarize_model
from hornbeam.learners.resize import prune
from hornbeam.model.model import Model
from hornbeam.workflows.destinations import check_destinations

EXAMPLES = """
  hornbeam prune model.json --leaves 8 --output small.json
  hornbeam prune model.json --node 4 --node 11 --plot tree.svg
  hornbeam prune model.json --threshold 0.1 --output model.json
"""


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    leaves: Annotated[
        int | None,
        Option(metavar="N", help=("Take the best tree of this many leaves, which may be more than it has now.")),
    ] = None,
    alpha: Annotated[
        float | None, Option(metavar="NUMBER", help="Take the tree for this alpha. show --sequence lists the alphas.")
    ] = None,
    node: Annotated[
        list[int] | None,
        Option(metavar="N", help="Turn this node into a leaf. show --numbers gives the nodes' numbers."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save the result to this file.")
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    *,
    decision_options: options.DecisionOptions,
) -> None:
    """Give a saved model another size or threshold, without a new fit."""
    check_destinations([], output, plots=[plot])
    model = decision_options.load_model(model_file)
    if decision_options == options.DecisionOptions() or node or leaves is not None or alpha is not None:
        model = prune(model, alpha=alpha, leaves=leaves, nodes=node or None)
    if output is None:
        print_note("Nothing is saved without --output.")
    save_and_draw(model, output, plot)
    if as_json:
        held_out = {"held_out": list_held_out_losses(model)} if isinstance(model, Model) else {}
        print_json(summarize_model(model) | held_out)
    else:
        print(format_tree(model, None, output))
        if isinstance(model, Model):
            print(f"\n{describe_held_out_losses(model)}")
