"""Progress reporting on standard error for long-running operations."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

type Progress = Callable[[float], None]  # called with the completed fraction

_INITIAL_DELAY = 1.0  # seconds before the first update
_LOG_INTERVAL = 5.0  # seconds between updates if standard error is not a terminal


@contextlib.contextmanager
def show_progress(label: str) -> Iterator[Progress]:
    """Yield a thread-safe callback that takes the completed fraction and prints it after `label`."""
    is_terminal, next_update_time, has_printed, lock = (
        sys.stderr.isatty(),
        time.monotonic() + _INITIAL_DELAY,
        False,
        threading.Lock(),
    )

    def report_progress(fraction: float) -> None:
        nonlocal next_update_time, has_printed
        with lock:
            if time.monotonic() >= next_update_time:
                next_update_time, has_printed = time.monotonic() + (0.1 if is_terminal else _LOG_INTERVAL), True
                bar = f"[{'#' * round(24 * fraction):<24}] " * is_terminal
                print(f"{label} {bar}{fraction:4.0%}", end="\r" if is_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield report_progress
    finally:
        if has_printed and is_terminal:
            print(" " * (len(label) + 33), end="\r", file=sys.stderr, flush=True)


def split_progress(report_total: Progress | None, n_parts: int) -> list[Progress]:
    """Return a callback for each of `n_parts` equal, possibly concurrent parts. `report_total` receives their mean."""
    fractions = [0.0] * n_parts

    def report_progress(part_index: int, fraction: float) -> None:
        fractions[part_index] = fraction
        if report_total:
            report_total(sum(fractions) / n_parts)

    return [partial(report_progress, part_index) for part_index in range(n_parts)]
