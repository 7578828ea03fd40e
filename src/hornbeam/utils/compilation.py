"""Filling Numba's cache from several subprocesses, since one process can compile only one function at a time."""

import abc
import contextlib
import functools
import gc
import hashlib
import importlib
import itertools
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from hornbeam.utils.progress import Progress
from hornbeam.utils.signatures import UndeclaredTypeError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count

# `_nrt=False` is how the docstring of `numba.extending.register_jitable` says to turn allocation off.
OPTIONS = {"_nrt": False, "error_model": "numpy"}

_MAX_WORKER_COUNT = 6  # each holds a compiler in memory
_WORKER_COMMAND = "from hornbeam.utils.compilation import run_worker; run_worker()"


@functools.cache
def _compute_build_id() -> str:
    """Hash all kernel sources and the compiler's target. Numba's cache would miss an edit to a callee's file."""
    cpu_name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    target = numba.__version__, sys.implementation.cache_tag, cpu_name, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr(target).encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source = path.read_bytes()
        if b"hornbeam.utils.jit" in source or b"import numba" in source:
            digest.update(source)
    return digest.hexdigest()[:12]


class CompilationUnit(abc.ABC):
    """A function that has a cache file of its own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = function.__name__
        function.__qualname__ += f"_{_compute_build_id()}"  # the cache file is named after it
        self.function = function
        self.name = f"{function.__module__}.{function.__qualname__}"
        _UNITS[self.name] = self

    @abc.abstractmethod
    def compile(self) -> Any:
        """Compile the function for the signature that its annotations declare, and cache the result."""

    @functools.cached_property
    def dispatcher(self) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)(self.function)
        except RuntimeError:  # no cache directory is writable
            return numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(self.function)

    @functools.cached_property
    def marker_path(self) -> Path | None:
        """The empty file that records the compilation, or None if there is no cache."""
        directory = self.dispatcher.stats.cache_path
        return directory and Path(directory, f"{self.name}.compiled")

    @property
    def is_cached(self) -> bool:
        return self.marker_path is not None and self.marker_path.exists()


_UNITS: dict[str, CompilationUnit] = {}  # those of the imported modules


def run_worker() -> None:
    """Compile the units whose names arrive on standard input, and print a line after each."""
    gc.disable()
    for name in map(str.strip, sys.stdin):
        importlib.import_module(name.rpartition(".")[0])
        for symbol in _UNITS:
            binding.add_symbol(symbol, 1)  # a placeholder: this process never runs the code
        unit = _UNITS[name]
        with contextlib.suppress(UndeclaredTypeError):  # such a kernel is compiled for each caller's dtypes
            unit.compile()
        assert unit.marker_path is not None
        unit.marker_path.touch()
        print(flush=True)
    os._exit(0)  # freeing the compiler's objects would take a second


def compile_in_parallel(report_progress: Progress) -> None:
    """Compile the imported units that are not cached. Any that a worker fails on is left for its first call."""
    units = [unit for unit in list(_UNITS.values()) if unit.marker_path and not unit.is_cached]
    # Neighbours share callees, so two workers start from opposite ends to avoid compiling those twice.
    pending = deque(units)
    finished_counts = itertools.count(1)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    threads = ThreadPool(resolve_thread_count(None)).limit_size(min(_MAX_WORKER_COUNT, len(units) // 4))

    def feed_worker(worker_index: int) -> None:
        pop_unit = pending.pop if worker_index % 2 else pending.popleft
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with (
            contextlib.suppress(OSError, IndexError),  # the worker has failed, or `pending` is empty
            subprocess.Popen([sys.executable, "-P", "-c", _WORKER_COMMAND], env=environment, **pipes) as worker,
        ):
            assert worker.stdin is not None
            assert worker.stdout is not None
            while not threads.stopped.is_set():
                worker.stdin.write(f"{pop_unit().name}\n".encode())
                worker.stdin.flush()
                if not worker.stdout.readline():
                    return
                report_progress(next(finished_counts) / len(units))

    if units and not hasattr(sys, "frozen"):  # a frozen program's executable is not Python
        threads.map(feed_worker, range(threads.size))
