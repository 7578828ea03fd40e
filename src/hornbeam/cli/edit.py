"""hornbeam edit"""

import contextlib
import webbrowser
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_note
from hornbeam.workflows.destinations import check_destinations

EXAMPLES = """
  hornbeam edit loans.csv --target defaulted --output model.json
  hornbeam edit loans.csv --target defaulted --start tree --monotonic debt_ratio=increasing
  hornbeam edit loans.csv --model model.json --output edited.json
"""


@options.expand_option_groups
def run(
    data: options.Data,
    model: Annotated[Path | None, Option(metavar="FILE", help="Start from this saved model.")] = None,
    start: Annotated[
        Literal["leaf", "tree"], Option(help="Without --model, whether to start from one leaf or from the fitted tree.")
    ] = "leaf",
    algorithm: Annotated[options.Algorithm, Option(help="The algorithm that grows the tree.")] = "cart",
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Save the model to this file after every edit. If it exists, resume the edits that it holds.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start again, and replace the model in --output.")] = False,
    hold_out: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of the rows to hold out for validation. The default is 0.2."),
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="Validate on this table, and hold no rows out.")
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port to listen on. By default it is any free one.")
    ] = 0,
    browser: Annotated[bool, Option(help="Whether to open the workbench in your browser.")] = True,
    *,
    roles: options.RoleOptions,
    learner_options: options.LearnerOptions,
    reader_options: options.ReaderOptions,
) -> None:
    """Build or change a tree by hand, in your browser."""
    from hornbeam.workbench.server import Server
    from hornbeam.workbench.startup import EditRequest, start_session

    check_destinations([data, validation, model], output)
    server = Server(port)
    request = EditRequest(data, validation, model, algorithm, start == "tree", hold_out, output, overwrite)
    session = start_session(request, reader_options.build_read_options(), roles, learner_options)
    session.get_state()
    print(server.address, flush=True)
    print_note("The workbench is at that address. Ctrl-C stops it.")
    if browser:
        webbrowser.open(server.address)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_session(session)
    finally:
        if session.editor.history:
            print_note("This Python repeats your edits:")
            print(session.python, flush=True)
