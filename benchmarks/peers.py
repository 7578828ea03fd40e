"""The peer libraries' tree learners, each called through its usual API."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.timing import time_call

WEKA_JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
RSCRIPTS = {"rpart": "Rscript", "ctree": "Rscript", "c50": os.environ.get("C50_RSCRIPT", "Rscript")}
# By default, the boosting libraries cache a histogram for each leaf, and run out of memory on a wide table.
_HISTOGRAM_MEGABYTES = 4096
_MAX_LEVELS = 255  # of a category in scikit-learn's tree


def build_sklearn_tree(is_classification, **settings):
    return (DecisionTreeClassifier if is_classification else DecisionTreeRegressor)(random_state=0, **settings)


def find_native_categories(X, y, is_classification):
    """Return the text columns that scikit-learn can split as categories, which needs two classes or a number."""
    if is_classification and len(np.unique(y)) > 2:
        return []
    return [name for name, column in X.items() if column.dtype.kind not in "fiub" and column.nunique() <= _MAX_LEVELS]


def build_sklearn_pipeline(X, y, is_classification, **settings):
    """Return a tree for the frame `X`, with native categories where it supports them, and else one-hot columns."""
    native = find_native_categories(X, y, is_classification)
    one_hot_columns = [name for name, column in X.items() if column.dtype.kind not in "fiub" and name not in native]
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), one_hot_columns),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    tree = build_sklearn_tree(is_classification, categorical_features=native or None, **settings)
    return make_pipeline(encoder if one_hot_columns else FunctionTransformer(), tree)


def _search_grid(X, y, is_classification, settings, grid, **options):
    encoder, tree = build_sklearn_pipeline(X, y, is_classification, **settings)
    folds = (StratifiedKFold if is_classification else KFold)(5, shuffle=True, random_state=0)
    search = GridSearchCV(tree, grid, cv=folds, **options).fit(encoder.fit_transform(X), y)
    return make_pipeline(encoder, search.best_estimator_)


def tune_sklearn_by_log_loss(X, y, **settings):
    """Fit an entropy tree to `X` and `y` with a grid search over `max_leaf_nodes` and `min_samples_leaf`."""
    grid = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128], "min_samples_leaf": [1, 0.005, 0.02, 0.05]}
    return _search_grid(X, y, True, {"criterion": "entropy", **settings}, grid, scoring="neg_log_loss")


def has_r(learner):
    package = {"rpart": "rpart", "ctree": "partykit", "c50": "C50"}[learner]
    program = shutil.which(RSCRIPTS[learner])
    return bool(program) and not subprocess.run([program, "-e", f"library({package})"], capture_output=True).returncode


def _encode_table(X, y, is_classification):
    """Join `X` and `y`, with level names that every peer can parse. Encode ordered columns as ranks."""
    table = X.assign(target=pd.Categorical(y) if is_classification else y)
    for name, column in table.items():
        if column.dtype.kind not in "fiu":
            coded = column.astype("category").cat
            table[name] = (coded.codes if coded.ordered else "v" + coded.codes.astype(str).str.zfill(6)).where(
                coded.codes >= 0
            )
    return table


def run_r(learner, X, y, is_classification, train=slice(None), test=None, n_folds=10, n_runs=1):
    """Fit `learner` in R. Return the fit time in seconds, the leaf count, and the predictions for the `test` rows."""
    table = _encode_table(X, y, is_classification)
    with tempfile.TemporaryDirectory() as directory:
        files = {
            Path(directory, name): rows for name, rows in (("train.csv", train), ("test.csv", test)) if rows is not None
        }
        for path, rows in files.items():
            table.iloc[rows].to_csv(path, index=False)
        command = [RSCRIPTS[learner], Path(__file__).with_suffix(".R"), learner, str(n_folds), str(n_runs), *files]
        duration, leaves, *predicted = subprocess.run(
            command, capture_output=True, text=True, check=True
        ).stdout.split()
    shape = (-1, len(np.unique(y))) if is_classification else (-1,)
    return float(duration), int(leaves), np.array(predicted, float).reshape(shape)


def time_r_fit(learner, X, y, is_classification):
    """Return the minimum time of two fits of `learner` in one R process, with Hornbeam's default fold count."""
    return run_r(learner, X, y, is_classification, n_folds=5 if len(y) >= 10_000 else 10, n_runs=2)[0]


def time_weka_fit(learner, X, y, timeout=120):
    """Return Weka's reported build time for `learner`. It is rounded to 10 ms, so average nine runs below 0.1 s."""
    first_duration = _run_weka(learner, X, y, timeout)
    return (
        first_duration
        if first_duration >= 0.1
        else np.mean([first_duration, *(_run_weka(learner, X, y, timeout) for _ in range(8))])
    )


def _run_weka(learner, X, y, timeout):
    table = _encode_table(X, y, is_classification=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "train.arff")
        kinds = [
            "numeric" if c.dtype.kind in "fiu" else "{" + ",".join(c.dropna().unique()) + "}" for _, c in table.items()
        ]
        header = "".join(f"@attribute x{i} {kind}\n" for i, kind in enumerate(kinds))
        path.write_text(f"@relation t\n{header}@data\n" + table.to_csv(index=False, header=False, na_rep="?"))
        command = [
            "java",
            "-Xmx8g",
            "-Xss64m",
            "-cp",
            WEKA_JAR,
            f"weka.classifiers.trees.{learner}",
            "-t",
            path,
            "-no-cv",
            "-o",
        ]
        try:
            output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=timeout + 5).stdout
        except subprocess.TimeoutExpired:
            return timeout
    return float(output.partition("Time taken to build model:")[2].split()[0])


def _prepare_ydf(X, y, is_classification, depth):
    import ydf

    task = ydf.Task.CLASSIFICATION if is_classification else ydf.Task.REGRESSION
    # YDF counts the root as depth 1.
    learner = ydf.CartLearner(label="y", task=task, max_depth=depth + 1, min_examples=1, validation_ratio=0.0)
    columns = {f"x{i}": X[:, i] for i in range(X.shape[1])} | {"y": y}
    return lambda: learner.train(columns, verbose=0)


def _prepare_lightgbm(X, y, is_classification, depth):
    import lightgbm

    if is_classification and y.max() > 1:  # it would grow a tree per class
        return None
    settings = {"objective": "l2", "max_depth": depth, "num_leaves": 2**depth, "min_data_in_leaf": 1, "verbose": -1}
    settings["histogram_pool_size"] = _HISTOGRAM_MEGABYTES
    return lambda: lightgbm.train(settings, lightgbm.Dataset(X, y), 1)


def _prepare_xgboost(X, y, is_classification, depth):
    import xgboost

    if is_classification and y.max() > 1:
        return None
    settings = {"max_depth": depth, "min_child_weight": 0, "lambda": 0, "tree_method": "hist"}
    settings["max_cached_hist_node"] = min(_HISTOGRAM_MEGABYTES * 2**20 // (X.shape[1] * 256 * 16), 65_536)
    return lambda: xgboost.train(settings, xgboost.QuantileDMatrix(X, y), 1)


def fit_xgboost_tree(X, y, n_leaves):
    import xgboost

    settings = {"max_depth": 0, "max_leaves": n_leaves, "grow_policy": "lossguide", "min_child_weight": 0, "lambda": 0}
    return xgboost.train(settings, xgboost.QuantileDMatrix(X, y), 1)


def _prepare_intelex(X, y, is_classification, depth):
    from sklearnex.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = (RandomForestClassifier if is_classification else RandomForestRegressor)(
        1, max_depth=depth, max_features=None, bootstrap=False
    )
    imputed = np.nan_to_num(X, nan=-1)  # with a missing value it would fall back on scikit-learn
    return lambda: forest.fit(imputed, y)


def time_fastest_peer(X, y, is_classification, depth):
    """Return the fit time of the fastest installed peer at `depth`, or infinity if there is none."""
    durations = [np.inf]
    for prepare in (_prepare_intelex, _prepare_lightgbm, _prepare_xgboost, _prepare_ydf):
        with contextlib.suppress(ImportError):
            if fit := prepare(X, y, is_classification, depth):
                durations.append(time_call(fit, time_budget=0.3))
    return min(durations)
