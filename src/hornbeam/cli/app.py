"""Run one command and report its errors. Each command imports only the modules that it needs."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from hornbeam import __version__
from hornbeam.cli.console import format_message, print_note
from hornbeam.io.errors import translate_errors
from hornbeam.utils.notes import forward_notes

_COMMANDS = (
    "fit",
    "predict",
    "evaluate",
    "show",
    "explain",
    "prune",
    "edit",
    "refit",
    "report",
    "drift",
    "export",
    "steps",
    "compare",
)

_EXAMPLES = """Examples:

\b
  hornbeam fit sales.csv --target churned --output model.json --plot tree.svg
  hornbeam predict model.json new.csv --proba
  hornbeam export model.json --to sql --dialect postgres --table customers
  hornbeam steps tennis
"""


def _build_app(arguments: Sequence[str]) -> typer.Typer:
    """Build the application with the command named in `arguments` or, if there is none, with all commands."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, epilog=_EXAMPLES)
    app.callback(invoke_without_command=True)(_handle_root_options)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        module = importlib.import_module(f"hornbeam.cli.{name}")
        app.command(name, epilog=f"Examples:\n\n\b{module.EXAMPLES}")(module.run)
    return app


def _handle_root_options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Small, accurate decision trees from a table as it is: CART, CHAID, C4.5, ID3 and their ensembles."""
    if version or context.invoked_subcommand is None:
        print(f"hornbeam {__version__}" if version else context.get_help())
        raise typer.Exit


def run_command(arguments: Sequence[str]) -> int:
    """Run the command in `arguments` and return its exit status. User errors are reported in one line."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: print_note(f"Warning: {format_message(message)}")
            with forward_notes(print_note), translate_errors("process the table"):
                status = _build_app(arguments)(arguments, "hornbeam", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except KeyboardInterrupt:
        return 130
    except typer.Abort as error:  # Typer raises this for both KeyboardInterrupt and EOFError
        if not isinstance(error.__cause__, EOFError):
            return 130
        error_message = f"unexpected end of file ({error.__cause__})"
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as error:
        _discard_output()
        error_message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    except (ValueError, ModuleNotFoundError) as error:
        error_message = format_message(error)
    except MemoryError:
        error_message = "out of memory; try --max-depth or --min-samples-leaf, or --dask for a table that is too large"
    except Exception as error:
        if not hasattr(error, "format_message"):  # only Typer's usage errors have this method
            raise
        print_note(f"hornbeam: {' '.join(error.format_message().split())} See --help.")
        return 2
    print_note(f"hornbeam: {error_message}")
    return 1


def _discard_output() -> None:
    """Redirect standard output to the null device if flushing fails, so that it does not fail again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
