"""The `hornbeam` command. Nothing slow is imported here, so that Ctrl-C is handled from the start."""

import gc
import os
import signal
import sys
from collections.abc import Sequence


def run() -> int:
    """Run the command in `sys.argv` and return its exit status. This is the console script's entry point."""
    gc.set_threshold(200_000)  # imports and compilation make many objects and little garbage
    os.environ.setdefault(
        "OPENBLAS_NUM_THREADS", "1"
    )  # its idle threads would busy-wait and compete with the thread pool
    # Exit through SystemExit, so that partially written files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return main(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # skips garbage collection of these objects at exit


def main(arguments: Sequence[str]) -> int:
    from hornbeam.cli.app import run_command

    return run_command(arguments)
