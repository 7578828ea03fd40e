"""Notes on what was assumed in reading a file. They go to the logger "hornbeam", which the command prints."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import override

_LOGGER = logging.getLogger("hornbeam")


def log_notes(*texts: str) -> None:
    for text in texts:
        _LOGGER.info("%s", text)


@contextlib.contextmanager
def forward_notes(callback: Callable[[str], None]) -> Iterator[None]:
    """Pass each note that is logged within the block to `callback`."""

    class Handler(logging.Handler):
        @override
        def emit(self, record: logging.LogRecord) -> None:
            callback(record.getMessage())

    handler, previous_level = Handler(), _LOGGER.level
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(previous_level)
