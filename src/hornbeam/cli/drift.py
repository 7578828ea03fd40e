"""hornbeam drift"""

from typing import Annotated

import typer

from hornbeam.cli import options
from hornbeam.cli.console import print_json, print_note
from hornbeam.model.model_file import read_model
from hornbeam.workflows.drift import measure_file_drift

EXAMPLES = """
  hornbeam drift model.json this_month.csv
  hornbeam drift model.json this_month.parquet --fail-above 0.25 --json
"""

_DRIFT_EXIT_CODE = 3  # distinct, so that a scheduled job can distinguish drift from an error


@options.expand_option_groups
def run(
    model_file: options.ModelFile,
    data: options.Data,
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PSI", min=0, help="Exit with code 3 if the population stability index is above this."),
    ] = None,
    weight: options.Weight = None,
    as_json: options.Json = False,
    *,
    reader_options: options.ReaderOptions,
) -> None:
    """Show how new rows differ from the training rows. They need no target."""
    result = measure_file_drift(read_model(model_file), data, reader_options.build_read_options(), weight)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
    if fail_above is not None and result.psi > fail_above:
        print_note(f"hornbeam: the PSI is {result.psi:.3f}, which is above {fail_above:g}")
        raise typer.Exit(_DRIFT_EXIT_CODE)
