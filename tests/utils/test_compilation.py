"""The first run: the interpreter, the compiling subprocesses and the cache."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from support import LEARNERS, ROOT, make_table_for_learner

import hornbeam
from hornbeam.utils.interpreter import Interpreter
from hornbeam.utils.jit import Kernel
from hornbeam.utils.signatures import build_signature

# It has one kernel and one linked routine to call, and prints how many functions this process compiled.
SCRIPT = """if True:
    import numpy as np
    from numba.core import event
    from hornbeam.engine.thresholds import find_shortest_decimals
    thresholds = np.empty(20_000)
    with event.install_recorder("numba:run_pass") as recorder:
        find_shortest_decimals(np.full(20_000, 53.9), np.full(20_000, 54.6), thresholds)
    print(set(thresholds.tolist()), "compiled here" if recorder.buffer else "loaded")
"""


def run_python(*arguments, **environment):
    result = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_kernels_are_called_with_their_declared_signatures(monkeypatch):
    """Calls are recorded here, since a dispatcher also keeps other tests' variants, such as boosting's uint16 codes."""
    signatures, call_kernel = set(), Kernel.__call__

    def record_signature(kernel, *arguments):
        signatures.add((kernel, tuple(map(numba.typeof, arguments))))
        return call_kernel(kernel, *arguments)

    monkeypatch.setattr(Kernel, "__call__", record_signature)
    for learner in LEARNERS:
        X, y = make_table_for_learner(learner, n_rows=2000)
        hornbeam.split_table(learner().fit(X, y, np.arange(2000)), X, y)
        learner(max_features=1, pruning="pre").fit(np.ones((9, 2), np.float32), y[:9]).predict(np.ones((2, 2), int))
        learner(max_leaf_nodes=np.int32(5), min_weight_fraction_leaf=np.float32(0.01)).fit(X, y)
    for single_tree, suffix in ((hornbeam.CARTClassifier, "Classifier"), (hornbeam.CARTRegressor, "Regressor")):
        X, y = make_table_for_learner(single_tree, n_rows=2000)
        for prefix in ("CHAID", "TreeSum", "RandomForest", "GradientBoosting"):
            getattr(hornbeam, prefix + suffix)().fit(X, y).predict(X)
    assert len({kernel for kernel, _ in signatures}) > 40
    for kernel, signature in signatures:
        assert signature == build_signature(kernel.function).args, kernel.name


@pytest.mark.parametrize(
    "arguments",
    [
        ["steps", "tennis"],
        ["fit", "tennis", "--algorithm", "id3"],
        ["fit", "tennis", "--algorithm", "c45"],
        ["fit", "tennis", "--no-estimate"],
    ],
)
def test_first_run_on_textbook_table_compiles_nothing(arguments, run, tmp_path):
    result = run_python("-m", "hornbeam", *arguments, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert result.stdout == run(*arguments).out
    assert list((tmp_path / "cache").rglob("*.nbi")) == []


def test_interpreter_stops_at_its_limits(monkeypatch, tmp_path):
    monkeypatch.setattr("time.thread_time", itertools.count(step=2.5).__next__)
    log_path, run_counts = tmp_path / "log", []
    for interpreter in (Interpreter(), Interpreter(), Interpreter()):  # as in three processes
        run_counts.append(0)
        while interpreter.can_run((np.empty(10),), log_path):
            run_counts[-1] += interpreter.run_kernel(abs, (-1,), log_path)
    assert run_counts == [4, 2, 0]
    assert not Interpreter().can_run((1, (np.empty(10_001),)), None)


def test_subprocesses_compile_once_and_show_progress(tmp_path):
    script = f"from hornbeam.utils import progress; progress._INITIAL_DELAY = 0\n{SCRIPT}"  # a fast machine ends sooner
    first = run_python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    second = run_python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    assert first.stdout == second.stdout == "{54.0} loaded\n"
    assert "Compiling for this machine" in first.stderr
    assert second.stderr == ""
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == modification_times


def test_process_compiles_for_itself_if_subprocesses_cannot_start(tmp_path):
    result = run_python("-c", f"import sys; sys.executable = 'missing'\n{SCRIPT}", NUMBA_CACHE_DIR=str(tmp_path))
    assert result.stdout == "{54.0} compiled here\n"


def test_kernels_run_without_writable_cache():
    # As on a read-only install with no home: Numba can create none of its cache directories.
    shutil.copytree(ROOT / "src", "installed", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(Path("installed").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    environment = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], os.path.join(os.devnull, "cache"))
    result = run_python("-c", SCRIPT, PYTHONPATH=str(Path("installed").resolve()), **environment)
    assert result.stdout == "{54.0} compiled here\n"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_corrupt_cache_file_triggers_recompilation(pattern, kept_fraction, tmp_path):
    run_python("-c", SCRIPT, NUMBA_CACHE_DIR=str(tmp_path))
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    outputs = [run_python("-c", SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert outputs == ["{54.0} compiled here\n", "{54.0} loaded\n"]
