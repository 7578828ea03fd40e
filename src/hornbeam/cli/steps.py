"""hornbeam steps"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hornbeam.cli import options
from hornbeam.cli.console import convert_to_records, print_json, print_note, print_report
from hornbeam.data.schema import Source
from hornbeam.explanation.merge_table import MergeTable
from hornbeam.explanation.pruning_trace import trace_fit
from hornbeam.explanation.steps import SplitTable, iter_split_tables
from hornbeam.explanation.text import export_text
from hornbeam.learners.configuration import check_settings, get_model_settings, list_algorithms
from hornbeam.learners.fit import fit_inputs
from hornbeam.model.model import get_fitted_model
from hornbeam.model.model_file import read_model
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count
from hornbeam.workflows.labeled_table import add_validation_table, read_labeled_table
from hornbeam.workflows.training_table import read_training_file

EXAMPLES = """
  hornbeam steps tennis
  hornbeam steps watermelon3 --algorithm c45 --node 0 --detail
  hornbeam steps train.csv --pruning reduced_error --validation held_out.csv
  hornbeam steps model.json sales.csv --node 2 --markdown

With --pruning, it shows each pruning decision in place of the nodes' scores.

The tables tennis, tennis_numeric, tennis_missing, tennis_coded, watermelon2, watermelon2_missing,
watermelon3 and watermelon3_zh are built in.
"""

_MAX_DISPLAYED_NODES = 20


@options.expand_option_groups
def run(
    files: Annotated[
        list[str],
        Argument(metavar="[MODEL] DATA", help="A table, or a saved model followed by the table that it was fitted on."),
    ],
    algorithm: Annotated[
        options.Algorithm | None,
        Option(help="The default is ID3, or CART for a number. Each runs unpruned, in the textbook's form."),
    ] = None,
    node: Annotated[list[int] | None, Option(metavar="N", help="Show only this node. The root is node 0.")] = None,
    detail: Annotated[
        bool, Option("--detail", help="Show every cut and grouping, and each branch's counts and impurity.")
    ] = False,
    validation: Annotated[str | None, Option(metavar="DATA", help="The table on which --pruning decides.")] = None,
    model_file: Annotated[
        Path | None, Option("--model", metavar="FILE", help="Another way to name the saved model.")
    ] = None,
    as_json: options.Json = False,
    markdown: options.Markdown = False,
    *,
    roles: options.RoleOptions,
    learner_options: options.LearnerOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Show each column's score at each node and why the winner won, or each pruning decision."""
    *models, data = files if model_file is None else [str(model_file), *files]
    if len(models) > 1:
        raise ValueError("steps takes a table, or a saved model and a table")
    read_options, pruning = reader_options.build_read_options(), learner_options.get("pruning")
    traces_pruning = not (node or detail) and (pruning is not None or validation is not None)
    saved_model = get_fitted_model(read_model(models[0]), "steps") if models else None
    if saved_model is None:
        if validation is not None and pruning is None:
            raise ValueError("--validation names the rows on which pruning decides, so it needs --pruning")
        training = read_training_file(data, read_options, roles, learner_options)
        algorithm_name = algorithm or list_algorithms(training.task)[0]
        settings = training.build_settings(algorithm_name, learner_options, pruning=None, textbook=True)
        rows, source, inputs = training.rows, training.source, training.build_inputs(settings)
    else:
        settings = get_model_settings(saved_model)
        if algorithm is not None or learner_options not in ({}, {"pruning": settings.pruning}):
            raise ParameterError(
                t"a saved model is explained as it is, so it takes no `algorithm` or other settings "
                t"than its own {f'pruning={settings.pruning!r}':parameter}"
            )
        table, rows = read_labeled_table(saved_model, data, read_options, roles, for_fit=True, holds_out=traces_pruning)
        source = saved_model.source or Source(tuple(table.frame.columns), table.has_header)
        inputs = rows.build_inputs(settings, saved_model)
    check_settings(settings, has_validation=validation is not None)
    if validation is not None:
        inputs = add_validation_table(inputs, validation, read_options, source)
    if traces_pruning:
        print_report(trace_fit(settings, inputs, saved_model), as_json, markdown)
        return
    model = saved_model or fit_inputs(settings, inputs, ThreadPool(resolve_thread_count(settings.n_jobs)))
    is_small = len(model.tree) <= _MAX_DISPLAYED_NODES
    nodes = node or (model.tree.iter_depth_first() if is_small else [0])
    tables = list(iter_split_tables(model, rows.X, rows.y, nodes, rows.weight, rows.exposure, detail))
    if as_json:
        print_json(list(map(_serialize_table, tables)))
        return
    print("\n\n\n".join(table.to_markdown() if markdown else str(table) for table in tables))
    if not node:
        tree = export_text(model, max_depth=None if is_small else 2, max_levels=8, node_numbers=True)
        print("\n\nThe tree:\n\n" + "\n".join("    " * markdown + line for line in tree.split("\n")))
        if not is_small:
            print_note(f"Only the root is worked through, of {len(model.tree):,} nodes; --node N shows another.")
    if settings.pruning is not None:
        print_note(f"Without --node and --detail, --pruning {settings.pruning} shows each pruning decision.")


def _serialize_table(table: SplitTable | MergeTable) -> dict[str, Any]:
    if isinstance(table, MergeTable):
        merges = {name: [step._asdict() for step in steps] for name, steps in table.merges.items()}
        document = {name: getattr(table, name) for name in ("node", "heading", "verdict")}
        return document | {"columns": convert_to_records(table.to_dict()), "merges": merges}
    names = ("node", "heading", "criterion", "impurity", "verdict", "notes", "average_gain")
    document = {name: getattr(table, name) for name in names}
    document["columns"] = [candidate._asdict() for candidate in table.candidates]
    return document if table.details is None else document | {"branches": convert_to_records(table.to_dict())}
