"""Threads, processes and interrupts."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from support import ROOT, assert_same_tree, make_mixed_table

from hornbeam import CARTClassifier, CARTRegressor
from hornbeam.builders.depth_first import Worker
from hornbeam.utils import threads as threads_module
from hornbeam.utils.threads import ThreadPool, resolve_thread_count


def fit_model(_=None):
    return CARTClassifier(n_jobs=2, max_depth=8).fit(*make_mixed_table(0, 20_000))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_forks_and_joblib_give_the_same_tree():
    expected = fit_model()
    method = "fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn"
    with ThreadPoolExecutor(3) as threads, multiprocessing.get_context(method).Pool(1) as processes:
        models = [*processes.map(fit_model, [0]), *threads.map(fit_model, range(3))]
    for model in [*models, *joblib.Parallel(2)(joblib.delayed(fit_model)() for _ in range(2))]:
        assert_same_tree(model, expected, exact=True)


def test_thread_count_respects_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (
        resolve_thread_count(None),
        resolve_thread_count(-1),
        resolve_thread_count(-5),
        resolve_thread_count(3),
    ) == (1, 1, 1, 3)


@pytest.mark.parametrize("pruning", [None, "cost_complexity"])
def test_keyboard_interrupt_stops_all_threads_and_preserves_fitted_model(monkeypatch, pruning):
    X = np.random.default_rng(0).normal(size=(200_000, 10))
    model, original_advance, calls = CARTRegressor(pruning=pruning, n_jobs=2).fit(X[:50], X[:50, 0]), Worker.advance, []
    previous_model, active_workers = model.model_, set()

    def advance(worker):
        calls.append(None)
        if len(calls) == 2:
            _thread.interrupt_main()
        active_workers.add(worker)
        try:
            return original_advance(worker)
        finally:
            active_workers.remove(worker)

    monkeypatch.setattr(Worker, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X.sum(axis=1))
    assert len(calls) <= 6
    assert (model.model_, active_workers) == (previous_model, set())


def run_python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)


def test_importing_is_lazy():
    assert (
        run_python("-c", "import sys, hornbeam; print({'numba', 'sklearn', 'polars'} & set(sys.modules))").stdout
        == "set()\n"
    )


@pytest.mark.parametrize(
    "statement",
    [
        "import hornbeam; hornbeam.load(model).predict([['Dream', 40, 18, 190, 3800, 'male', 2007]])",
        "from hornbeam.cli import main; assert main(['predict', model, table]) == 0",
    ],
)
def test_loading_and_predicting_import_no_training_code(statement):
    model, table = ROOT / "tests" / "models" / "v1_c45.json", ROOT / "examples" / "penguins.csv"
    script = f"import sys; model, table = sys.argv[1:]; {statement}; print(*sys.modules)"
    imported = run_python("-c", script, str(model), str(table)).stdout.splitlines()[-1].split()
    training = tuple(f"hornbeam.{package}." for package in ("engine", "builders", "pruning", "learners"))
    assert "hornbeam.model.predictor" in imported
    settings_modules = {f"hornbeam.learners.{name}" for name in ("settings", "domains", "configuration")}
    assert {name for name in imported if name.startswith(training)} <= settings_modules


def test_worker_thread_exception_propagates_to_caller():
    both_started = threading.Barrier(2, timeout=30)

    def job(divisor):
        both_started.wait()
        return 1 / divisor

    with pytest.raises(ZeroDivisionError):
        ThreadPool(2).map(job, [1, 0])


def test_pool_raises_original_exception_instead_of_cancellation():
    threads, both_started, cancelled = ThreadPool(2), threading.Barrier(2, timeout=30), threading.Event()

    def job(fails):
        both_started.wait()
        if fails:
            threads.stopped.set()  # as a nested pool does before it shuts down
            cancelled.wait(30)
            time.sleep(0.05)
            raise MemoryError
        threads.stopped.wait(30)
        cancelled.set()
        threads.raise_if_cancelled()

    with pytest.raises(MemoryError):
        threads.map(job, [True, False])


def test_eof_error_is_not_reported_as_interrupt(run, monkeypatch):
    def raise_eof_error(_):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("hornbeam.cli.options.read_model", raise_eof_error)
    assert "Ran out of input" in run("show", "model.json", status=1).err


def test_sigterm_during_a_write_leaves_no_file():
    script = """if True:
        import os, signal, sys
        from hornbeam.cli import run
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
        sys.argv[1:] = ["fit", "tennis", "--output", "model.json"]
        sys.exit(run())
    """
    result = run_python("-c", script)
    assert (result.returncode, os.listdir(), "Traceback" in result.stderr) == (143, [], False)


@pytest.mark.parametrize("module", ["typer", "numpy", "numba", "polars"])
def test_ctrl_c_during_imports_gives_no_traceback(module):
    script = f"""if True:
        import signal, sys
        sys.addaudithook(lambda event, what: event == "import" and what[0] == {module!r} and signal.raise_signal(2))
        from hornbeam.cli import run
        sys.argv[1:] = ["fit", "tennis"]
        sys.exit(run())
    """
    result = run_python("-c", script)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_thread_count_respects_cgroup_cpu_quota(files, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(threads_module, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(threads_module, "_read_cpu_quota", threads_module._read_cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert resolve_thread_count(None) == threads
