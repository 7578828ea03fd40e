"""Datasets and assertions shared by several test modules."""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
CLASSIFIERS = [ID3Classifier, C45Classifier, CARTClassifier]
LEARNERS = [*CLASSIFIERS, CARTRegressor]


def require(dependency, description):
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it in CI, which installs every oracle."""
    if not dependency:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return dependency


@functools.cache
def _has_r_package(package):
    return not subprocess.run([require_program("Rscript"), "-e", f"library({package})"], capture_output=True).returncode


def run_rscript(*arguments):
    """Run Rscript with `arguments` and return its parsed JSON output. Requires rpart and jsonlite."""
    for package in ("rpart", "jsonlite"):
        require(_has_r_package(package), f"the R package {package}")
    return json.loads(subprocess.run([require_program("Rscript"), *arguments], capture_output=True, check=True).stdout)


def import_onnxruntime():
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")
    return importlib.import_module("onnxruntime")


def require_program(name):
    return require(shutil.which(name), f"the program {name}")


def load_penguins(target="species"):
    table = pd.read_csv(ROOT / "examples" / "penguins.csv").dropna(subset=[target])
    return table.drop(columns=target), table[target]


def make_mixed_table(seed, n_rows=120, missing=0.1, n_classes=3, n_levels=5):
    """Return (X, y) with every column kind that the engine distinguishes. `n_classes=0` gives a numeric target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows).round(3),
            "steps": rng.integers(0, 6, n_rows).astype(float),
            "colour": rng.choice([f"c{i:02}" for i in range(n_levels)], n_rows),
            "flag": rng.choice(["no", "yes"], n_rows),
            "size": pd.Categorical.from_codes(rng.integers(0, 4, n_rows), ["S", "M", "L", "XL"], ordered=True),
        }
    )
    effects = dict(zip(sorted(set(X["colour"])), rng.normal(size=n_levels)))
    signal = (
        X["smooth"] + 0.4 * X["steps"] + X["colour"].map(effects) + (X["flag"] == "yes") + 0.4 * X["size"].cat.codes
    )
    signal = signal.to_numpy(float) + rng.normal(size=n_rows)
    y = signal.round(2)
    if n_classes:
        y = np.array([f"k{k:02}" for k in signal.argsort().argsort() * n_classes // n_rows])
    return X.mask(rng.random(X.shape) < missing), y


def make_survival_table(seed, row_count=300):
    """Return (X, whether the event was seen, duration). Durations are in tenths, so that some are tied."""
    X, signal = make_mixed_table(seed, row_count, n_classes=0)
    rng = np.random.default_rng(seed)
    times, censoring_times = rng.weibull(1.5, row_count) * 9 * np.exp(-signal / 2), rng.uniform(0, 12, row_count)
    return X, times <= censoring_times, np.ceil(10 * np.minimum(times, censoring_times)) / 10


def make_table_for_learner(learner, seed=0, **options):
    return make_mixed_table(seed, **({"n_classes": 0} if learner.task == "regression" else {}) | options)


def predict_outputs(model, X):
    """Return the class probabilities of `model` for `X`, or its predictions if it is a regressor."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same_tree(a, b, thresholds=True, exact=False):
    assert_same_nodes(a.tree_, b.tree_, thresholds, exact)


def assert_same_nodes(a, b, thresholds=True, exact=False):
    for field in ("parent", "n_tests", "missing_child", "other_child"):
        np.testing.assert_array_equal(a.nodes[field], b.nodes[field])
    np.testing.assert_array_equal(a.tests["feature"], b.tests["feature"])
    np.testing.assert_array_equal(a.routes, b.routes)
    np.testing.assert_allclose(a.totals, b.totals, rtol=0 if exact else 1e-9, atol=0 if exact else 1e-9)
    if thresholds:
        np.testing.assert_array_equal(a.tests["threshold"], b.tests["threshold"])


SPECIAL_STRINGS = [
    "<50K",
    "R&D",
    "$x$",
    "</script>",
    "it's",
    'say "hi"',
    "a,b",
    "back\\slash",
    "two\nlines",
    "=1+1",
    "纹理",
    "да",
    "%s ?",
    "-- ;",
]


def make_special_character_table(n_rows=200):
    """Return (X, y) whose column names, levels and classes contain metacharacters of the output formats."""
    rng = np.random.default_rng(0)
    level = rng.integers(0, len(SPECIAL_STRINGS), n_rows)
    X = pd.DataFrame(
        {
            'it\'s "a"\n</script>; --': np.array(SPECIAL_STRINGS, object)[level],
            "$x$ <b> 纹理": rng.normal(size=n_rows),
            "leaf": level % 3.0,
        }
    )
    return X, np.array(SPECIAL_STRINGS[:6], object)[(level + (X.iloc[:, 1] > 0)) % 6]


def make_chain_table(depth=5000):
    """Return (X, y) on which each split separates one row, so that the full tree has depth `depth`."""
    return pd.DataFrame({"x": np.arange(depth + 1.0)}), np.arange(depth + 1) % 2


def make_edge_case_rows(model, X):
    """Return `X` plus rows with missing values, unseen levels, and values at and just above `model`'s thresholds."""
    rng = np.random.default_rng(1)
    parts = [X, X.mask(rng.random(X.shape) < 0.35)]
    for feature, (name, column) in enumerate(X.items()):
        by_tree = [tree.tests["threshold"][tree.tests["feature"] == feature] for tree in model.model_.trees]
        thresholds = np.concatenate([[], *by_tree])
        if column.dtype.kind == "f":
            exact = thresholds[np.isfinite(thresholds)][:40]
            values = [*exact, *np.nextafter(exact, np.inf), np.inf, -np.inf]
        else:
            values = ["never seen"] * 20 if column.dtype.kind == "O" else []
        parts.append(X.sample(len(values), replace=True, random_state=0).assign(**{name: values}))
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def make_sum_table(kind, row_count=1500, seed=0):
    """Return rows whose target depends on a slope, a level, a missing value and one interaction."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.normal(size=row_count) for name in ("slope", "step", "unrelated")})
    X["level"] = rng.choice(list("pqrst"), row_count)
    X["gappy"] = np.where(rng.random(row_count) < 0.2, np.nan, rng.integers(0, 5, row_count))
    score = X["slope"] + (X["level"] < "r") + X["gappy"].isna() + 2 * (X["step"] > 0) * (X["slope"] > 0) - 2
    noisy = score.to_numpy() + rng.logistic(size=row_count)
    targets = {
        "event": np.where(noisy > 1, "yes", "no"),
        "classes": np.array(["low", "mid", "top"])[np.digitize(noisy, [-2, 0.5])],
        "mean": 100 + 10 * noisy,
        "count": rng.poisson(np.exp(score / 2)),
        "noise": rng.random(row_count) < 0.3,
    }
    return X, targets[kind]
