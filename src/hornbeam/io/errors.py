"""Translation of the file libraries' exceptions into one-line `ValueError`s."""

import contextlib
import sys
from collections.abc import Iterator

_LIBRARY_ERRORS = {
    "polars.exceptions": ("PolarsError", "PanicException"),
    "xlsxwriter.exceptions": ("XlsxWriterException",),
}


def _get_library_error_types() -> tuple[type[BaseException], ...]:
    """Return the exception types of the libraries already imported. Any other cannot have raised."""
    modules = {name: sys.modules[name] for name in _LIBRARY_ERRORS if name in sys.modules}
    return tuple(getattr(module, error) for name, module in modules.items() for error in _LIBRARY_ERRORS[name])


@contextlib.contextmanager
def translate_errors(action: str, *other_types: type[Exception]) -> Iterator[None]:
    """Raise "cannot `action`: cause" in place of an error from Polars or XlsxWriter, or one of `other_types`."""
    try:
        yield
    except (*_get_library_error_types(), *other_types) as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"cannot {action}: {cause}") from None
