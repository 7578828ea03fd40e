"""Errors and warnings that name parameters, so that the command can name the matching options instead.

A message is a template string. In its literal text, backticks mark a parameter: `max_depth` or `pruning=None`. An
interpolation can have the format `parameter`, which marks it likewise, or `python`, which the command omits.
Other interpolations, which may hold a user's text, are never examined.
"""

from collections.abc import Callable, Iterator
from string.templatelib import Template, convert
from typing import NamedTuple


class _Part(NamedTuple):
    text: str
    role: str = "text"  # or "parameter" or "python"


def _split_template(template: Template) -> Iterator[_Part]:
    for item in template:
        if isinstance(item, str):
            yield from (_Part(text, "parameter" if i % 2 else "text") for i, text in enumerate(item.split("`")))
        elif isinstance(item.value, Template):
            yield from _split_template(item.value)
        elif isinstance(item.value, ParameterMessage):
            yield from item.value.parts
        elif item.format_spec in ("parameter", "python"):
            yield _Part(item.value, item.format_spec)
        else:
            yield _Part(format(convert(item.value, item.conversion), item.format_spec))


class ParameterMessage(Exception):
    """A message that keeps the parameters that it names apart from its other text."""

    def __init__(self, message: Template | str) -> None:
        self.parts = [_Part(message)] if isinstance(message, str) else list(_split_template(message))
        super().__init__("".join(part.text for part in self.parts))

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter in the message."""
        return next((part.text.partition("=")[0] for part in self.parts if part.role == "parameter"), None)

    def render(self, format_parameter: Callable[[str], str]) -> str:
        """Return the message with each parameter passed through `format_parameter`."""
        parts = (part for part in self.parts if part.role != "python")
        return "".join(format_parameter(text) if role == "parameter" else text for text, role in parts)


class ParameterError(ParameterMessage, ValueError):
    """A `ValueError` for a bad value or an unsupported combination. Its `parameter` is the parameter's name.

    Examples:
        >>> from hornbeam import CARTRegressor, ParameterError
        >>> try:
        ...     CARTRegressor(max_depth=0).fit([[0], [1]], [5.0, 7.0])
        ... except ParameterError as error:
        ...     print(error.parameter)
        max_depth
    """


class ParameterWarning(ParameterMessage, UserWarning):
    """A parameter has no effect."""
