"""Large tables, each fitted in a subprocess with limits on memory and CPU time."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the resource limits require Linux")

# The limit is 1 GB of address space beyond what the interpreter and the compiled kernels already use.
SCRIPT = """
import resource, numpy as np
from scipy import sparse
from hornbeam import C45Classifier, CARTClassifier, load, save
from hornbeam.utils import limits
rng = np.random.default_rng(0)

def make_dense_table(n_rows, n_classes):
    X = rng.normal(size=(n_rows, 5))
    return X, (X[:, 0] + X[:, 1] / 10).argsort().argsort() * n_classes // n_rows

def make_sparse_table(n_rows, n_columns):
    X = sparse.random_array((n_rows, n_columns), density=20 / n_columns, format="csr", random_state=rng)
    return X, X[:, : n_columns // 10].sum(axis=1) > 1

def check_fit(model, X, y):
    model.set_params(n_jobs=2).fit(X, y)
    save(model, "model.json")
    assert (load("model.json").predict(X[:500]) == model.predict(X[:500])).all()
    assert model.get_n_leaves() > 1

def is_rejected(model, X, y):
    try:
        model.fit(X, y)
    except ValueError as error:
        return "too many" in str(error)

check_fit(CARTClassifier(), *make_dense_table(60_000, 3))
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 10**9,) * 2)
seconds = int(resource.getrusage(resource.RUSAGE_SELF).ru_utime) + 240
resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)
"""


@pytest.mark.heavy
@pytest.mark.parametrize(
    "statement",
    [
        "check_fit(CARTClassifier(), *make_dense_table(100_000, 1_000))",
        "check_fit(CARTClassifier(cv=2), *make_dense_table(50_000, 5_000))",
        "check_fit(C45Classifier(), *make_dense_table(50_000, 5_000))",
        "check_fit(CARTClassifier(max_depth=10), *make_dense_table(30_000, limits.MAX_CLASSES))",
        "check_fit(CARTClassifier(max_depth=30), *make_sparse_table(100_000, 50_000))",
        "check_fit(CARTClassifier(pruning=None), rng.normal(size=(40, limits.MAX_COLUMNS)), [0, 1] * 20)",
        "assert is_rejected(CARTClassifier(), *make_dense_table(30_000, limits.MAX_CLASSES + 1))",
        "assert is_rejected(CARTClassifier(), sparse.csr_array((1_000, limits.MAX_COLUMNS + 1)), [0, 1] * 500)",
    ],
)
def test_large_inputs_stay_under_memory_limit(statement):
    result = subprocess.run([sys.executable, "-c", SCRIPT + statement], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
