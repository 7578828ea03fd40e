"""The limits on running kernels as plain Python, which serves a small table sooner than the compiler could."""

import contextlib
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_MAX_ARRAY_SIZE = 10_000  # one call on a larger array could take seconds
_MAX_CELL_COUNT = 25_000  # over all the trees of a fit
_MAX_SECONDS_PER_PROCESS = 8.0
_MAX_LOGGED_SECONDS = 15  # for one kernel, over all processes; by then, compiling would have paid off


def _get_max_array_size(arguments: tuple[Any, ...]) -> int:
    sizes = (_get_max_array_size(item) if isinstance(item, tuple) else getattr(item, "size", 1) for item in arguments)
    return max(sizes, default=0)


class Interpreter:
    """Runs kernels uncompiled, within a time budget. A kernel's log file gains one byte for each second."""

    def __init__(self) -> None:
        self.used_seconds = 0.0

    def declare_work_size(self, cell_count: float) -> None:
        """Use up the budget if `cell_count` cells are too many for it, so that compilation starts at once."""
        if cell_count > _MAX_CELL_COUNT:
            self.used_seconds = math.inf

    def can_run(self, arguments: tuple[Any, ...], log_path: Path | None) -> bool:
        logged_seconds = log_path.stat().st_size if log_path and log_path.exists() else 0
        has_time = self.used_seconds < _MAX_SECONDS_PER_PROCESS and logged_seconds < _MAX_LOGGED_SECONDS
        return has_time and _get_max_array_size(arguments) <= _MAX_ARRAY_SIZE

    def run_kernel(self, function: Callable[..., Any], arguments: tuple[Any, ...], log_path: Path | None) -> Any:
        start, used_before = time.thread_time(), self.used_seconds
        with np.errstate(all="ignore"):  # as in machine code, integers wrap and floats may be infinite
            result = function(*arguments)
        duration = time.thread_time() - start
        self.used_seconds += duration
        if log_path and (new_seconds := used_before % 1 + duration) >= 1:
            with contextlib.suppress(OSError), log_path.open("ab") as log:
                log.write(b"." * int(new_seconds))
        return result


INTERPRETER = Interpreter()
