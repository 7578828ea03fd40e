"""The estimators' `help()`, and the same texts for the manual's page of settings."""

import inspect
import textwrap
from dataclasses import fields
from typing import Any, get_args

from hornbeam.learners.settings import DECLARATIONS, Group

_INDENT = "    "


def describe_settings() -> dict[str, dict[str, str]]:
    """Return each setting's meaning, by group and name."""
    return {
        group: {
            name: f"{declaration.summary} {declaration.details}".strip()
            for name, declaration in DECLARATIONS.items()
            if declaration.group == group
        }
        for group in get_args(Group.__value__)
    }


def _describe_fitted_attributes(estimator: type[Any]) -> dict[str, str]:
    """Return the docstring of each fitted attribute of `estimator`, by name. Each is a property."""
    properties = inspect.getmembers(estimator, lambda member: isinstance(member, property))
    names = [name for name, _ in properties if name.endswith("_") and not name.startswith("_")]
    return {name: " ".join((inspect.getdoc(getattr(estimator, name)) or "").split()) for name in names}


def _format_section(title: str, entries: dict[str, str]) -> str:
    lines = [
        textwrap.fill(f"{name}: {text}", 100, initial_indent=_INDENT, subsequent_indent=2 * _INDENT)
        for name, text in entries.items()
    ]
    return "\n".join([f"{title}:", *lines, "", ""])


def document_estimator[Estimator: type[Any]](estimator: Estimator) -> Estimator:
    """Add the settings and fitted attributes of `estimator` to its docstring, before the examples."""
    defaults = {field.name: field.default for field in fields(estimator)}
    descriptions = {name: description for group in describe_settings().values() for name, description in group.items()}
    settings = {f"{name} (default {defaults[name]!r})": descriptions[name] for name in descriptions if name in defaults}
    summary, heading, examples = inspect.cleandoc(estimator.__doc__ or "").partition("Examples:")
    sections = _format_section("Args", settings) + _format_section("Attributes", _describe_fitted_attributes(estimator))
    estimator.__doc__ = summary + sections + heading + examples
    return estimator
