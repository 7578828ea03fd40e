import importlib
import math
import signal

import numba
import pytest
from hypothesis import HealthCheck, settings

from hornbeam.cli import main
from hornbeam.utils.compilation import compile_in_parallel
from hornbeam.utils.interpreter import INTERPRETER

# A background job starts with SIGINT ignored, and so would its subprocesses. The Ctrl-C tests need the signal.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Compile before any test runs, so that the tests exercise machine code and not the first run's interpreter."""
    for name in (
        "learners.fit",
        "learners.forest",
        "learners.boosting.fit",
        "editing.profile",
        "model.shapley",
        "distributed.histograms",
    ):
        importlib.import_module(f"hornbeam.{name}")  # only imported kernels are compiled
    INTERPRETER.declare_work_size(math.inf)
    if not numba.config.DISABLE_JIT:
        compile_in_parallel(lambda _: None)


@pytest.fixture
def run(capsys):
    """Return a function that runs the CLI, asserts that it exits with `status`, and returns the captured output."""

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run
