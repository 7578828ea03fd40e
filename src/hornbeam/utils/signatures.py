"""Deriving a function's Numba signature from its annotations, so that it can be compiled before it is called."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, TypeAliasType, get_args, get_origin

import numba
import numpy as np

from hornbeam.utils.arrays import ArrayType


class UndeclaredTypeError(TypeError):
    """An annotation does not determine one machine type."""


def _build_example(annotation: Any) -> Any:
    """Return a value of the type that `annotation` declares."""
    if isinstance(annotation, TypeAliasType):
        return _build_example(annotation.__value__)
    if annotation is None:
        return None
    if annotation in (int, float, bool, np.uint64):
        return annotation(0)
    if hasattr(annotation, "_fields"):
        return annotation(*map(_build_example, annotation.__annotations__.values()))
    if get_origin(annotation) is tuple:
        return tuple(map(_build_example, get_args(annotation)))
    if get_origin(annotation) is not Annotated:
        raise UndeclaredTypeError(f"{annotation} has no dtype")
    base, declaration = get_args(annotation)
    dtype, ndim, is_writable = declaration if isinstance(declaration, ArrayType) else ArrayType(declaration)
    array = np.zeros((1,) * ndim, dtype)
    array.flags.writeable = is_writable
    return array[0] if getattr(base, "__name__", "") == "Record" else array


@functools.cache
def _get_numba_type(annotation: Any) -> Any:
    return numba.typeof(_build_example(annotation))


def build_signature(function: Callable[..., Any]) -> Any:
    """Return the signature that the annotations of `function` declare."""
    *argument_types, return_type = map(_get_numba_type, function.__annotations__.values())
    return return_type(*argument_types)
