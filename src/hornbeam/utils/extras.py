"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Add instructions for installing `extra` to a `ModuleNotFoundError` raised in the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'this needs {error.name}: install Hornbeam with its "{extra}" extra, as in pip install ".[{extra}]"'
        raise ModuleNotFoundError(message, name=error.name) from None
