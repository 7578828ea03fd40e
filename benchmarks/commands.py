"""The time of whole commands, from the start of the process to its exit, and a fit's peak memory."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import hornbeam
from benchmarks import tables
from benchmarks.timing import Comparison, check_target, report_comparisons, time_call, time_command

HORNBEAM_EXECUTABLE = Path(sys.executable).with_name("hornbeam")
PENGUINS_PATH = Path(__file__).parent.parent / "examples" / "penguins.csv"

_MEMORY_SCRIPT = """
import resource, numpy as np
from hornbeam import CARTClassifier
X = np.random.default_rng(0).standard_normal((3_000_000, 20))
y = X[:, 0] + X[:, 1] * X[:, 2] > X[:, 3]
model = CARTClassifier(pruning=None, max_depth=12).fit(X[:5000], y[:5000])
resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
model.fit(X, y)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print((peak * 1024 - resident) / X.nbytes)
"""

_PANDAS_SCRIPT = """
import sys, pandas as pd
from sklearn.tree import DecisionTreeClassifier
table = pd.read_csv(sys.argv[1], dtype=dict.fromkeys(["region", "plan", "channel"], "category"))
tree = DecisionTreeClassifier(categorical_features="from_dtype")
tree.fit(table.iloc[:, :-1], table.iloc[:, -1])
"""


def _time_first_run(*arguments):
    """Time the command with `arguments`, starting each run from an empty cache."""

    def run_command():
        with tempfile.TemporaryDirectory() as directory:
            environment = os.environ | {"NUMBA_CACHE_DIR": directory}
            subprocess.run([HORNBEAM_EXECUTABLE, *arguments], check=True, capture_output=True, env=environment)

    return time_call(run_command, time_budget=5)


def benchmark_commands(*_):
    compileall.compile_dir(Path(hornbeam.__file__).parent, quiet=1)  # as pip has done for the peers
    baseline = "`import sklearn.tree`", time_command(sys.executable, "-c", "import sklearn.tree", runs=9)
    with tempfile.TemporaryDirectory() as directory:
        small_path, large_path = Path(directory, "thousand.csv"), Path(directory, "million.csv")
        for path, row_count in ((small_path, 1_000), (large_path, 1_000_000)):
            table = tables.generate_mixed(row_count, seed=1)
            table.X.assign(y=table.y).to_csv(path, index=False)
        comparisons = [
            Comparison("The first `steps tennis`", _time_first_run("steps", "tennis"), *baseline, 1 / 2),
            Comparison(
                "The first `fit tennis --algorithm c45`",
                _time_first_run("fit", "tennis", "--algorithm", "c45"),
                *baseline,
                1 / 2,
            ),
            Comparison("The first `fit` of penguins", _time_first_run("fit", PENGUINS_PATH), *baseline, 1 / 12),
            Comparison(
                "A later `fit` of 1,000 rows", time_command(HORNBEAM_EXECUTABLE, "fit", small_path), *baseline, 1 / 1.2
            ),
            Comparison(
                "A later `fit` of a million rows",
                time_command(HORNBEAM_EXECUTABLE, "fit", large_path),
                "pandas and one scikit-learn tree",
                time_command(sys.executable, "-c", _PANDAS_SCRIPT, large_path),
                5,
            ),
        ]
    text = report_comparisons(comparisons)
    if sys.platform == "linux":
        memory_ratio = float(
            subprocess.run([sys.executable, "-c", _MEMORY_SCRIPT], capture_output=True, check=True).stdout
        )
        check_target("The input's size over the peak memory", 1 / memory_ratio, 1 / 1.5)
        text += (
            f"\n\nOn 3,000,000 x 20 at depth 12, peak memory beyond the input is **{memory_ratio:.2f}** times its size."
        )
    return text
