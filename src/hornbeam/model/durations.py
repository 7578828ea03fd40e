"""The keyword `duration`. A survival tree's duration takes the place of a rate's exposure in every function."""

import functools
from collections.abc import Callable
from typing import Any

from hornbeam.model.base import unwrap_search
from hornbeam.utils.errors import ParameterError


def accept_duration[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Let `function` take `duration`, `duration_val` and `duration_test` for its keywords that begin `exposure`."""

    @functools.wraps(function)
    def wrapper(model: Any, *arguments: Any, **keywords: Any) -> Result:
        for name in [name for name in keywords if name.startswith("duration")]:
            if getattr(unwrap_search(model), "algorithm", None) != "survival":
                raise ParameterError(t"{name:parameter} is for a survival tree, and this model is not one")
            keywords[name.replace("duration", "exposure")] = keywords.pop(name)
        return function(model, *arguments, **keywords)

    return wrapper
