"""The decorators that every Numba function uses.

Compiled code only computes. It cannot allocate, so passing arrays requires no reference counting.
"""

import functools
import pickle
import threading
from collections.abc import Callable
from typing import Any, ClassVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import lower_builtin, type_callable, typeof_impl

from hornbeam.utils.compilation import OPTIONS, CompilationUnit, compile_in_parallel
from hornbeam.utils.interpreter import INTERPRETER
from hornbeam.utils.progress import show_progress
from hornbeam.utils.signatures import build_signature

type Record = Any  # one element of a structured array, with its fields as attributes

# Casts that limit a callee to one specialization. Numba would compile another for a constant or a narrower type.
int64 = cast(Callable[[Any], int], np.int64)
boolean = cast(Callable[[Any], bool], np.bool_)

_CORRUPT_CACHE_ERRORS = EOFError, pickle.UnpicklingError

_loading_lock = threading.Lock()


class _Callee:
    """A function that runs compiled when a kernel calls it, and interpreted when Python calls it."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool = False) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.is_inlined = is_inlined

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @functools.cached_property
    def dispatcher(self) -> Any:
        options = {"forceinline": self.is_inlined, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        return numba.njit(**options, **OPTIONS)(self.function)


typeof_impl.register(_Callee)(lambda callee, _: numba.typeof(callee.dispatcher))


class LinkedRoutine(CompilationUnit):
    """A callee that is compiled once and called by its symbol. Numba would optimize a copy in each caller."""

    instances: ClassVar[list[LinkedRoutine]] = []  # callees come before their callers

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.instances.append(self)
        type_callable(self)(lambda _: functools.wraps(function)(lambda *_: build_signature(function)))
        lower_builtin(self, numba.types.VarArg(numba.types.Any))(self._generate_call)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def _generate_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return_type = context.get_value_type(signature.return_type)
        function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        declaration = builder.module.globals.get(self.name) or ir.Function(builder.module, function_type, self.name)
        return builder.call(declaration, arguments)

    def compile(self, uses_cache: bool = True) -> Any:
        return numba.cfunc(build_signature(self.function), cache=uses_cache, **OPTIONS)(self.function)

    @functools.cached_property
    def machine_code(self) -> Any:
        """The loaded function. Reading this property defines the symbol."""
        try:
            compiled = self.compile(uses_cache=self.marker_path is not None)
        except _CORRUPT_CACHE_ERRORS:
            self.dispatcher.recompile()  # empties the cache's index
            compiled = self.compile()
        except OSError:  # it could not be saved
            compiled = self.compile(uses_cache=False)
        binding.add_symbol(self.name, compiled.address)
        return compiled


class Kernel(CompilationUnit):
    """A function for Python to call. Until machine code exists, the interpreter runs the calls that are small."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.is_loaded = False

    def __call__(self, *arguments: Any) -> Any:
        if not self.is_loaded:
            if numba.config.DISABLE_JIT:
                return INTERPRETER.run_kernel(self.function, arguments, None)
            log_path = self.marker_path and self.marker_path.with_suffix(".interpreted")
            if not self._is_ready and INTERPRETER.can_run(arguments, log_path):
                return INTERPRETER.run_kernel(self.function, arguments, log_path)
            self._load()
        try:
            return self.dispatcher(*arguments)
        except _CORRUPT_CACHE_ERRORS:
            self.dispatcher.recompile()
            return self.dispatcher(*arguments)
        except OSError:  # it was compiled, but could not be saved
            return self.dispatcher(*arguments)

    @property
    def _is_ready(self) -> bool:
        return self.is_cached and all(linked_routine.is_cached for linked_routine in LinkedRoutine.instances)

    def compile(self) -> None:
        self.dispatcher.compile(build_signature(self.function).args)

    def _load(self) -> None:
        """Compile everything that is imported and not yet cached, and link the routines."""
        with _loading_lock, show_progress("Compiling for this machine") as report_progress:
            if not self._is_ready:
                compile_in_parallel(report_progress)
            for index, linked_routine in enumerate(LinkedRoutine.instances):
                _ = linked_routine.machine_code
                if not linked_routine.is_cached:
                    report_progress(index / len(LinkedRoutine.instances))
            self.is_loaded = True


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` for calls from Python. The machine code is cached on disk."""
    return cast(F, Kernel(function))


def linked[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` once, for calls from any kernel. Its annotations must declare every dtype."""
    return cast(F, LinkedRoutine(function))


def routine[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` as a part of each kernel that calls it."""
    return cast(F, _Callee(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` like `routine`, but inline it into each caller. This affects only speed."""
    return cast(F, _Callee(function, is_inlined=True))


def record(**fields: str) -> np.dtype[Any]:
    """Return a structured dtype whose `fields` are accessible as attributes, with or without compilation."""
    assert not any(hasattr(np.record, name) for name in fields), "NumPy's own attribute would hide the field"
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def create_enum_codes(count: int) -> list[int]:
    """Return `count` enum codes as `int64`. Numba would compile a specialization for each plain `int` constant."""
    return [int64(code) for code in range(count)]
