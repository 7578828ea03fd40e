"""hornbeam show"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import convert_to_records, print_json, print_note, print_report, save_and_draw
from hornbeam.evaluation.cutoffs import get_cutoff_counts, tabulate_cutoffs
from hornbeam.explanation.overview import (
    format_columns,
    format_sequence,
    format_tree,
    summarize_model,
    tabulate_importances,
    tabulate_sequence,
)
from hornbeam.explanation.rules import rules as extract_rules
from hornbeam.model.ensemble import get_member_model
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.presentation.display_names import apply_display_names
from hornbeam.workflows.destinations import check_destinations
from hornbeam.workflows.labeled_table import read_labeled_table
from hornbeam.workflows.roles import RoleRequest

EXAMPLES = """
  hornbeam show model.json --depth 3
  hornbeam show model.json --rules --data next_month.csv
  hornbeam show model.json --plot tree.png --plot-pruning pruning.png
  hornbeam show model.json --plot slide.png --sideways --label grade:A=Prime --unit income=EUR
"""


def _parse_texts(entries: list[str] | None, names: list[str], option: str) -> dict[Any, str]:
    """Parse each of `entries` as COL=TEXT or COL:LEVEL=TEXT. A column in `names` may have these signs in its name."""
    texts: dict[Any, str] = {}
    for entry in entries or ():
        name = max((name for name in names if entry.startswith((f"{name}=", f"{name}:"))), key=len, default="")
        key, sign, text = entry.removeprefix(name).partition("=")
        if not sign:
            raise ValueError(f"{option} must be written as COL=TEXT, not {entry!r}")
        name_end, colon, level = key.partition(":")
        texts[(name + name_end, level) if colon else name + name_end] = text
    return texts


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    depth: Annotated[int | None, Option(min=0, metavar="N", help="Show the tree to this depth.")] = None,
    whole: Annotated[bool, Option("--all", help="Show and draw the whole tree, however large.")] = False,
    numbers: Annotated[bool, Option("--numbers", help="Show the nodes' numbers.")] = False,
    tree: Annotated[
        int | None, Option(min=0, metavar="N", help="Show this tree of an ensemble by itself. The first is 0.")
    ] = None,
    rules: Annotated[bool, Option("--rules", help="Show one rule for each leaf.")] = False,
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="Show how each rule holds up on this table, and draw its counts."),
    ] = None,
    of_class: Annotated[
        str | None,
        Option("--class", metavar="NAME", help="The class whose rate each rule shows on the rows of --data."),
    ] = None,
    weight: options.Weight = None,
    scorecard: Annotated[bool, Option("--scorecard", help="Show the points table of an additive tree sum.")] = False,
    cutoffs: Annotated[
        bool, Option("--cutoffs", help="Show what each cut-off accepts and costs, on held-out rows or on --data.")
    ] = False,
    sequence: Annotated[
        bool, Option("--sequence", help="Show the trees that pruning chose from, with their losses.")
    ] = False,
    importances: Annotated[bool, Option("--importances", help="Show each column's importance.")] = False,
    plot: options.Plot = None,
    plot_pruning: Annotated[
        Path | None, Option(metavar="FILE", help="Chart the held-out loss by size in a .svg, .png or .pdf file.")
    ] = None,
    plot_importances: Annotated[
        Path | None, Option(metavar="FILE", help="Chart the importances in a .svg, .png or .pdf file.")
    ] = None,
    sideways: options.Sideways = False,
    title: Annotated[str | None, Option(metavar="TEXT", help="The title of the picture.")] = None,
    label: Annotated[
        list[str] | None,
        Option(
            metavar="COL[:LEVEL]=TEXT",
            help="Show this text in place of a column's name, or of a level or class. Repeat it for more.",
        ),
    ] = None,
    unit: Annotated[
        list[str] | None, Option(metavar="COL=UNIT", help="Show this column's numbers with a unit. Repeat it for more.")
    ] = None,
    reverse_colors: Annotated[
        bool, Option("--reverse-colors", help="Reverse the picture's colour scale, as for an event that is good.")
    ] = False,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the rules, the cut-offs or the scorecard to a .csv or .xlsx file.",
        ),
    ] = None,
    as_json: options.Json = False,
    markdown: options.Markdown = False,
    *,
    scorecard_options: options.ScorecardOptions,
    decision_options: options.DecisionOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Show a saved model as a tree, as rules or as a picture."""
    if (rules or (data is not None and not cutoffs)) + cutoffs + sequence + importances + scorecard > 1:
        raise ValueError("choose one of --rules, --cutoffs, --scorecard, --sequence and --importances")
    model = decision_options.load_model(model_file)
    if tree is not None:
        model = get_member_model(model, tree)
    if output is not None and not (rules or scorecard or cutoffs or data is not None):
        raise ValueError("--output writes a table, so it needs --rules or --data, --cutoffs or --scorecard")
    if of_class is not None and data is None:
        raise ValueError("--class names the class whose rate is shown on other rows, so it needs --data")
    check_destinations([data, model_file], output, "table", [plot, plot_pruning, plot_importances])
    names = [*model.schema.names, model.target.name]
    display: dict[str, Any] = {
        "labels": _parse_texts(label, names, "--label"),
        "units": _parse_texts(unit, names, "--unit"),
    }
    displayed_model = apply_display_names(model, **display)
    data_arguments: dict[str, Any] = {}
    if data is not None:
        _, rows = read_labeled_table(model, data, reader_options.build_read_options(), RoleRequest(weight=weight))
        data_arguments = {"X": rows.X, "y": rows.y, "sample_weight": rows.weight, "exposure": rows.exposure}
    is_page = plot is not None and plot.suffix.lower().startswith(".htm")
    abridgement = {"max_depth": depth, "max_leaves": None if whole or depth is not None else "auto"}
    picture_options = {"sideways": sideways, "title": title, "reverse_colors": reverse_colors, **abridgement, **display}
    if is_page and data is not None and model.target.event is not None:
        model = replace(model, cutoffs=get_cutoff_counts(model, rows.X, rows.y, rows.weight))
    save_and_draw(model, None, plot, **picture_options, **{} if is_page else data_arguments)
    for name, path in (("plot_pruning", plot_pruning), ("plot_importances", plot_importances)):
        if path is not None:
            from hornbeam.draw import charts

            getattr(charts, name)(displayed_model, path)
            print_note(f"Drew {path}.")
    if rules or scorecard or cutoffs or data is not None:
        if scorecard:
            table = scorecard_options.build_scorecard(model, **display)
        elif cutoffs:
            table = tabulate_cutoffs(model, *map(data_arguments.get, ("X", "y", "sample_weight")))
        else:
            table = extract_rules(model, of_class=of_class, **data_arguments, **display)
        if output is None:
            print_report(table, as_json, markdown)
        else:
            table.save(output)
            print_note(f"Wrote the {'scorecard' if scorecard else 'cut-offs' if cutoffs else 'rules'} to {output}.")
    elif as_json and (sequence or importances):
        print_json(
            convert_to_records(
                tabulate_sequence(get_fitted_model(model, "--sequence")) if sequence else tabulate_importances(model)
            )
        )
    elif sequence or importances:
        print(
            format_sequence(get_fitted_model(model, "--sequence"))
            if sequence
            else format_columns(tabulate_importances(displayed_model))
        )
    elif as_json:
        print_json(summarize_model(model))
    else:
        print(
            format_tree(
                displayed_model,
                model.tree.depth if whole and depth is None and isinstance(model, Model) else depth,
                model_file,
                numbers,
            )
        )
