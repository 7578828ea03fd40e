"""`trace_pruning` and `steps --pruning`, against the textbooks and against arithmetic done here."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone
from support import make_mixed_table

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, prune, trace_pruning
from hornbeam.datasets import load_tennis, load_watermelon


@pytest.fixture
def watermelons():
    X, y = load_watermelon(as_pandas=True)
    X = X[["navel", "color", "root", "sound", "texture", "touch"]]
    is_training = (X.index + 1).isin([1, 2, 3, 6, 7, 10, 14, 15, 16, 17])
    for name, rows in (("train.csv", is_training), ("validation.csv", ~is_training)):
        X.assign(ripe=y)[rows].to_csv(name, index=False)
    return X[is_training], y[is_training], X[~is_training], y[~is_training]


@pytest.mark.parametrize(
    ("pruning", "expected"),
    [
        ("pre", [("navel", 4, 5, "split"), ("color", 5, 4, "leaf"), ("root", 5, 5, "leaf")]),
        (
            "reduced_error",
            [
                ("texture", 4, 3, "leaf"),
                ("color", 4, 4, "leaf"),
                ("color", 5, 4, "leaf"),
                ("root", 5, 5, "leaf"),
                ("navel", 4, 5, "keep"),
            ],
        ),
    ],
)
def test_watermelon_decisions_match_the_book(watermelons, run, pruning, expected):
    X, y, X_val, y_val = watermelons
    trace = trace_pruning(ID3Classifier(pruning=pruning).fit(X, y, X_val=X_val, y_val=y_val), *watermelons)
    names = ["column", "tree_right_as_leaf", "tree_right_with_split", "decision"]
    assert trace.to_frame()[names].rows() == expected
    arguments = "train.csv", "--algorithm", "id3", "--pruning", pruning, "--validation", "validation.csv"
    assert run("steps", *arguments).out == f"{trace}\n"
    assert "5 of 7 are right" in run("fit", *arguments, "--output", "model.json").out
    assert json.loads(run("fit", *arguments, "--json").out)["validation"]["accuracy"] == pytest.approx(5 / 7)
    records = json.loads(run("steps", "model.json", "train.csv", "--validation", "validation.csv", "--json").out)
    assert [tuple(record[name] for name in names) for record in records] == expected
    assert "whole tree as leaf" in trace._repr_html_()


@pytest.mark.parametrize("pruning", ["pre", "reduced_error"])
@pytest.mark.parametrize("kind", ["accuracy", "cost", "number"])
def test_validation_figures_match_scores_of_cut_trees(pruning, kind):
    X, y = make_mixed_table(2, 200, n_classes=0 if kind == "number" else 2)
    X_val, y_val, weights = X[120:], y[120:], np.arange(80) % 3 + 1.0
    costs = np.array([[0, 3], [2, 0]]) if kind == "cost" else 1 - np.eye(2)
    settings = {"textbook": True, "max_depth": 4} | ({"costs": costs} if kind == "cost" else {})
    learner = CARTRegressor if kind == "number" else CARTClassifier
    grown = learner(pruning=None, **settings).fit(X[:120], y[:120])
    reaches = grown.decision_path(X_val).toarray() > 0

    def compute_scores(cut_nodes):
        predicted = prune(grown, nodes=cut_nodes).predict(X_val)
        if kind == "number":
            return weights * (predicted - y_val) ** 2
        losses = costs[(y_val == "k01") * 1, (predicted == "k01") * 1]
        return weights * (1 - losses if kind == "accuracy" else losses)

    trace = trace_pruning(
        learner(pruning=pruning, **settings), X[:120], y[:120], X_val, y_val, sample_weight_val=weights
    )
    key, cut_nodes = "right" if kind == "accuracy" else "loss", {0} if pruning == "pre" else set()
    assert len(trace.to_frame()) > 2
    for row in trace.to_frame().iter_rows(named=True):
        node = row["node"]
        with_split = cut_nodes - {node} | set(grown.tree_.children(node) if pruning == "pre" else ())
        assert row["validation_rows"] == pytest.approx(weights[reaches[:, node]].sum())
        for name, nodes in (("as_leaf", cut_nodes | {node}), ("with_split", with_split)):
            scores = compute_scores(nodes)
            assert row[f"{key}_{name}"] == pytest.approx(scores[reaches[:, node]].sum(), abs=1e-9)
            assert row[f"tree_{key}_{name}"] == pytest.approx(scores.sum())
        gain = (row[f"{key}_with_split"] - row[f"{key}_as_leaf"]) * (1 if kind == "accuracy" else -1)
        assert (row["decision"] == "leaf") == (gain <= 1e-9)
        cut_nodes = cut_nodes | {node} if row["decision"] == "leaf" else with_split


def estimate_errors(labels):
    count, errors, z = len(labels), len(labels) - np.bincount(labels, minlength=1).max(), norm.ppf(0.75)
    if not errors:
        return count and count * (1 - 0.25 ** (1 / count))
    a = errors + 0.5
    return count * (a + z * z / 2 + z * math.sqrt(a * (1 - a / count) + z * z / 4)) / (count + z * z)


def prune_recursively(subtree, X, y, log, raises):
    """Prune `subtree`, which is None or (feature, threshold, low, high), and log what the trace should show."""

    def sum_estimates(subtree, X, y):
        if subtree is None:
            return estimate_errors(y)
        is_low = X[:, subtree[0]] <= subtree[1]
        return sum_estimates(subtree[2], X[is_low], y[is_low]) + sum_estimates(subtree[3], X[~is_low], y[~is_low])

    as_leaf, errors = estimate_errors(y), len(y) - np.bincount(y, minlength=1).max()
    if subtree is None:
        log.append((len(y), errors, as_leaf, np.nan, np.nan))
        return None
    is_low = X[:, subtree[0]] <= subtree[1]
    children = [
        prune_recursively(child, X[rows], y[rows], log, raises) for child, rows in zip(subtree[2:], (is_low, ~is_low))
    ]
    subtree, largest = (*subtree[:2], *children), children[int(2 * is_low.sum() <= len(y))]
    as_subtree, if_raised = sum_estimates(subtree, X, y), sum_estimates(largest, X, y) if largest and raises else np.nan
    log.append((len(y), errors, as_leaf, as_subtree, if_raised))
    if as_leaf <= np.fmin(as_subtree, if_raised) + 0.1:
        return None
    return prune_recursively(largest, X, y, log, raises) if if_raised <= as_subtree + 0.1 else subtree


@pytest.mark.parametrize("raises", [False, True])
def test_pessimistic_estimates_match_recursive_pruning(raises):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=400) > 0) * 1
    tree, expected = CARTClassifier(textbook=True, pruning=None, min_samples_leaf=3).fit(X, y).tree_, []

    def nest(node):
        return (
            None if tree.is_leaf[node] else (tree.feature[node], tree.threshold[node], *map(nest, tree.children(node)))
        )

    prune_recursively(nest(0), X, y, expected, raises)
    model = CARTClassifier(textbook=True, pruning="pessimistic", min_samples_leaf=3, subtree_raising=raises).fit(X, y)
    actual = trace_pruning(model, X, y).to_pandas()
    names = ["rows", "errors", "estimate_as_leaf", "estimate_as_subtree", "estimate_if_raised"]
    np.testing.assert_allclose(actual[names].astype(float), expected, rtol=1e-6)
    np.testing.assert_allclose(actual["upper_rate"] * actual["rows"], actual["estimate_as_leaf"])
    assert ("raise" in set(actual["decision"])) == raises


@pytest.mark.parametrize("is_regression", [False, True])
def test_weakest_links_match_direct_arithmetic(is_regression):
    X, y = make_mixed_table(3, 160, n_classes=0 if is_regression else 3)
    X, y, X_val, y_val = X[:100], y[:100], X[100:], y[100:]
    model = (CARTRegressor if is_regression else CARTClassifier)(textbook=True, min_samples_leaf=4)
    grown = clone(model).set_params(pruning=None).fit(X, y)
    tree, reaches = grown.tree_, grown.decision_path(X).toarray().T > 0
    targets, validation_targets = (
        pd.get_dummies(a).to_numpy(float) if a.dtype.kind == "U" else a[:, None] for a in (y, y_val)
    )
    costs = [targets[rows].var(axis=0).sum() * rows.mean() for rows in reaches]  # for classes, that sum is Gini
    cut_nodes, alpha = set(), 0.0

    def list_leaves(node):
        is_leaf = tree.is_leaf[node] or node in cut_nodes
        return [node] if is_leaf else [leaf for child in tree.children(node) for leaf in list_leaves(child)]

    trace = trace_pruning(model.fit(X, y, X_val=X_val, y_val=y_val), X, y, X_val, y_val).to_pandas()
    for _, rows in trace.groupby("tree"):
        subtree, first = prune(grown, nodes=cut_nodes), rows.iloc[0]
        values = subtree.predict(X_val)[:, None] if is_regression else subtree.predict_proba(X_val)
        losses = ((values - validation_targets) ** 2).sum(axis=1)
        assert (first["alpha"], first["leaves"]) == pytest.approx((alpha, len(list_leaves(0))))
        assert first["training_loss"] == pytest.approx(sum(costs[leaf] for leaf in list_leaves(0)))
        assert (first["held_out_loss"], first["standard_error"]) == pytest.approx(
            (losses.mean(), losses.std() / 60**0.5)
        )
        assert first["chosen"] == (first["leaves"] == model.get_n_leaves())
        rows = rows.dropna(subset="node").astype({"node": int})
        assert len(rows) == first["leaves"] - 1
        for row in rows.itertuples():
            leaves = list_leaves(row.node)
            subtree_cost = sum(costs[leaf] for leaf in leaves)
            expected = costs[row.node], subtree_cost, len(leaves), (costs[row.node] - subtree_cost) / (len(leaves) - 1)
            assert (row.leaf_cost, row.subtree_cost, row.subtree_leaves, row.g) == pytest.approx(expected, abs=1e-12)
        alpha, weakest = rows["g"].min(), rows[rows["decision"] == "leaf"]
        np.testing.assert_allclose(weakest["g"], alpha)
        cut_nodes |= set(weakest["node"])
    assert trace["tree"].max() > 8


def test_splits_without_gain_are_cut_in_a_round_of_their_own():
    X, y = [[0], [0], [1], [1], [2], [2]] * 3, [0, 1, 0, 1, 1, 1] * 3
    trace = trace_pruning(CARTClassifier(textbook=True, ccp_alpha=0.01), X, y)
    assert trace.to_frame()["tree", "leaves", "g", "decision"].rows()[1] == (0, 3, 0.0, "leaf")
    assert "the last tree whose alpha is at most ccp_alpha=0.01" in repr(trace)


def test_long_trace_is_abridged_in_print_only():
    X, y = make_mixed_table(0, 1500, n_classes=2)
    trace = trace_pruning(CARTClassifier().fit(X, y), X, y)
    assert len(repr(trace).splitlines()) < 700 < len(trace.to_frame())
    assert "are left out" in repr(trace)
    assert "keeps the splits that pass their tests" in repr(trace)


def test_trace_refuses_other_rows_and_unpruned_or_resized_trees(watermelons):
    X, y, X_val, y_val = watermelons
    with pytest.raises(ValueError, match="does not give the model's tree"):
        trace_pruning(ID3Classifier(pruning="pre").fit(X, y, X_val=X_val, y_val=y_val), X, y)
    with pytest.raises(ValueError, match="pruning=None"):
        trace_pruning(ID3Classifier().fit(X, y), X, y)
    with pytest.raises(ValueError, match="edited, resized or imported"):
        trace_pruning(prune(C45Classifier().fit(*load_tennis()), nodes=[2]), *load_tennis())
    assert "nothing to prune" in repr(trace_pruning(C45Classifier(), [[0], [0]], [0, 1]))


def test_validation_trace_does_not_call_weights_rows():
    X, y = make_mixed_table(0, 200)
    model = CARTClassifier(pruning="reduced_error", class_weight={"k00": 3})
    assert re.search(r"weight +right as leaf", repr(trace_pruning(model, X[:100], y[:100], X[100:], y[100:])))


def test_validation_table_needs_a_pruning(run):
    assert "needs --pruning" in run("steps", "tennis", "--validation", "tennis", status=1).err
