"""Speed on unusual tables and settings, and of every operation on a large tree. None may be slow."""

import contextlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn import tree as sklearn_trees

import hornbeam
from benchmarks import peers, tables
from benchmarks.timing import Comparison, check_target, time_call
from hornbeam import C45Classifier, CARTClassifier, CARTRegressor

MAX_TIME_RATIO = 14  # of the fit times, for ten times the rows


def _make_cart_case(table, weights=None, convert_frame=None, **settings):
    """Return Hornbeam's fit function for `table`, the peer's name, and a function that times scikit-learn's fit.

    With `convert_frame`, Hornbeam gets a frame, and scikit-learn gets codes, marked as categorical where supported.
    """
    X, y = table.to_arrays()
    model = (CARTClassifier if table.is_classification else CARTRegressor)(pruning=None, **settings)
    native = peers.find_native_categories(table.X, y, table.is_classification) if convert_frame else []
    peer_model = peers.build_sklearn_tree(
        table.is_classification, categorical_features=table.X.columns.isin(native), **settings
    )
    return (
        partial(model.fit, convert_frame(table.X) if convert_frame else X, y, weights),
        "scikit-learn",
        lambda: time_call(partial(peer_model.fit, X, y, weights)),
    )


def _generate_with_missing(n_rows):
    table = tables.generate_continuous(n_rows, 10, seed=1)
    return table._replace(X=table.X.mask(np.random.default_rng(1).random(table.X.shape) < 0.3))


def _make_c45_case(table, **settings):
    peer = peers.WEKA_JAR.exists() and (lambda: peers.time_weka_fit("J48", table.X, table.y))
    return partial(C45Classifier(**settings).fit, table.X, table.y), "J48", peer


def _make_surrogate_case(table):
    model = CARTClassifier(missing="surrogate", min_samples_split=20, min_samples_leaf=7, cv=10)  # as rpart's defaults
    return (
        partial(model.fit, table.X, table.y),
        "rpart",
        peers.has_r("rpart") and (lambda: peers.run_r("rpart", table.X, table.y, True)[0]),
    )


def _generate_positive_target(n_rows):
    table = tables.generate_continuous(n_rows, 10, 0, seed=2)
    return table._replace(y=np.exp(table.y / 3).round(2) + 0.01)


def _generate_alternating_bands(n_rows):
    """Generate `n_rows` rows in single-class intervals of `x0`, which the tree must split off one at a time."""
    table = tables.generate_continuous(n_rows, 5, seed=3)
    bands = table.X["x0"].rank().to_numpy() * 200 // n_rows % 2
    return table._replace(y=(bands != (np.random.default_rng(3).random(n_rows) < 0.02)).astype(int))


CASES = {
    "5,000 columns": (2_000, lambda n: _make_cart_case(tables.generate_continuous(n, 5000, seed=4), max_depth=8)),
    "100 classes": (100_000, lambda n: _make_cart_case(tables.generate_continuous(n, 10, 100, seed=5), max_depth=12)),
    "A category of 10,000 levels": (
        300_000,
        lambda n: _make_cart_case(tables.generate_mixed(n, 10_000), convert_frame=lambda X: X),
    ),
    "30% missing, learned": (100_000, lambda n: _make_cart_case(_generate_with_missing(n))),
    "30% missing, surrogates": (100_000, lambda n: _make_surrogate_case(_generate_with_missing(n))),
    "30% missing, fractional": (100_000, lambda n: _make_c45_case(_generate_with_missing(n))),
    "Weights": (
        200_000,
        lambda n: _make_cart_case(tables.generate_mixed(n), np.random.default_rng(6).lognormal(size=n)),
    ),
    "Entropy": (200_000, lambda n: _make_cart_case(tables.generate_continuous(n, 10, 3, seed=7), criterion="entropy")),
    "Absolute error": (
        100_000,
        lambda n: _make_cart_case(_generate_positive_target(n), criterion="absolute_error", max_depth=12),
    ),
    "Poisson": (100_000, lambda n: _make_cart_case(_generate_positive_target(n), criterion="poisson")),
    "Subtree raising, deep tree": (100_000, lambda n: _make_c45_case(_generate_alternating_bands(n))),
    "`max_leaf_nodes=32`": (
        300_000,
        lambda n: _make_cart_case(tables.generate_continuous(n, 10, seed=8), max_leaf_nodes=32),
    ),
    "pandas input": (
        500_000,
        lambda n: _make_cart_case(tables.generate_mixed(n), convert_frame=lambda X: X, max_depth=8),
    ),
    "Polars input": (
        500_000,
        lambda n: _make_cart_case(tables.generate_mixed(n), convert_frame=pl.from_pandas, max_depth=8),
    ),
    "Arrow input": (500_000, lambda n: _make_cart_case(tables.generate_mixed(n), convert_frame=pa.table, max_depth=8)),
}


def benchmark_fits(*_):
    comparisons = []
    for name, (n_rows, make_case) in CASES.items():
        (small_fit, _, _), (fit, peer, time_peer) = make_case(n_rows // 10), make_case(n_rows)
        small_duration, duration = time_call(small_fit), time_call(fit)
        check_target(f"{name}, scaling", MAX_TIME_RATIO * small_duration / duration, 1)
        if time_peer:
            comparisons.append(Comparison(name, duration, peer, time_peer(), 1))
    return comparisons


def _compare_serialization(model, X, y, directory):
    """Time saving and loading `model` against XGBoost's JSON."""
    path, peer_path = Path(directory, "model.json"), Path(directory, "booster.json")
    save_duration, load_duration = (
        time_call(partial(hornbeam.save, model, path)),
        time_call(partial(hornbeam.load, path)),
    )
    check_target("Saves or loads in a second", 1 / max(save_duration, load_duration), 1)
    with contextlib.suppress(ImportError):
        booster = peers.fit_xgboost_tree(X, y, model.get_n_leaves())
        yield Comparison("`save`", save_duration, "XGBoost's JSON", time_call(partial(booster.save_model, peer_path)))
        yield Comparison(
            "`load`", load_duration, "XGBoost's JSON", time_call(partial(type(booster), model_file=peer_path))
        )


def benchmark_outputs(*_):
    """Time each output of a large tree against the most similar output of a peer."""
    X, y = tables.generate_continuous(500_000, 10, seed=9).to_arrays()
    model, peer_model = (
        CARTClassifier(pruning=None, max_leaf_nodes=50_000).fit(X, y),
        peers.build_sklearn_tree(True, max_leaf_nodes=50_000).fit(X, y),
    )
    text_baseline = "`export_text`", time_call(partial(sklearn_trees.export_text, peer_model, max_depth=1000))
    with tempfile.TemporaryDirectory() as directory:
        page_model = CARTClassifier(pruning=None, max_leaf_nodes=2500).fit(X[:50_000], y[:50_000])
        pruned_model = hornbeam.prune(page_model, leaves=100)
        cases = {
            "`export_text`": (partial(hornbeam.export_text, model), *text_baseline),
            "`rules`": (partial(hornbeam.rules, model), *text_baseline),
            "`explain`, 100,000 rows": (
                partial(hornbeam.explain, model, X[:100_000]),
                "paths and sums",
                time_call(partial(_compute_saabas_contributions, peer_model, X[:100_000])),
            ),
            "`export_dict`": (partial(hornbeam.export_dict, model), *text_baseline),
            "`export_sql`": (partial(hornbeam.export_sql, model), *text_baseline),
            "`export_pmml`": (partial(hornbeam.export_pmml, model), *text_baseline),
            "`export_python`": (partial(hornbeam.export_python, model), *text_baseline),
            "`export_onnx`": (partial(hornbeam.export_onnx, model), *text_baseline),
            "`export_graphviz`": (
                partial(hornbeam.export_graphviz, model),
                "`export_graphviz`",
                time_call(partial(sklearn_trees.export_graphviz, peer_model, filled=True)),
            ),
            "A 100-leaf PNG": (
                partial(hornbeam.plot_tree, pruned_model, Path(directory, "tree.png"), max_leaves=None),
                None,
                2,
            ),
            "The page for 5,000 nodes": (partial(hornbeam.export_html, page_model), None, 2),
        }
        comparisons = [
            Comparison(name, time_call(function), peer, peer_duration, 1)
            for name, (function, peer, peer_duration) in cases.items()
        ]
        return [*_compare_serialization(model, X, y, directory), *comparisons]


def _compute_saabas_contributions(model, X):
    """Compute contributions for `X` as scikit-learn's users do: decision paths times a sparse matrix of steps."""
    from scipy import sparse

    tree = model.tree_
    internal_nodes = np.flatnonzero(tree.children_left >= 0)
    children, parents = (
        np.concatenate([tree.children_left[internal_nodes], tree.children_right[internal_nodes]]),
        np.tile(internal_nodes, 2),
    )
    paths, steps = model.decision_path(X), tree.value[children, 0] - tree.value[parents, 0]
    shape = (tree.node_count, X.shape[1])
    return [(paths @ sparse.csr_array((step, (children, tree.feature[parents])), shape)).toarray() for step in steps.T]
