"""Shapley values beside the enumeration of subsets, and beside shap's."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
import shap
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import make_chain_table, make_edge_case_rows, make_mixed_table, predict_outputs

import hornbeam as hb
from hornbeam.model.conditions import Splits
from hornbeam.model.ensemble import Ensemble

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")

MODELS = [
    (3, hb.ID3Classifier(max_depth=3)),
    (2, hb.C45Classifier(pruning=None, max_depth=4)),
    (2, hb.CARTClassifier(pruning=None, max_depth=5, shrinkage=9, event="k00", class_weight="balanced")),
    (3, hb.CARTClassifier(pruning=None, max_depth=4, missing="surrogate")),
    (0, hb.CARTRegressor(pruning=None, max_depth=6, monotonic={"smooth": "increasing"})),
    (2, hb.TreeSumClassifier(event="k00")),
    (0, hb.RandomForestRegressor(n_estimators=3, max_depth=4)),
    (2, hb.RandomForestClassifier(n_estimators=3, max_depth=4, event="k00")),
    (3, hb.GradientBoostingClassifier(n_estimators=2, min_samples_leaf=5)),
]


def compute_expectation(model, splits, row, known_features, node=0):
    """Route `row` by the splits on `known_features`, and by the training weights at all others."""
    tree = model.tree
    if tree.is_leaf[node]:
        return model.values[node]
    split, weights = splits[node], tree.nodes["weight"][tree.children(node)]
    if (feature := tree.feature[node]) in known_features:
        matches = (child for sides in split.tests for child, side in enumerate(sides) if side.compute_mask(row[None]))
        child = next(matches, split.missing_child if np.isnan(row[feature]) else split.other_child)
        weights = weights if child < 0 else np.arange(len(weights)) == child
    parts = (compute_expectation(model, splits, row, known_features, child) for child in tree.children(node))
    return sum(weight * part for weight, part in zip(weights, parts)) / weights.sum()


def enumerate_subsets(model, row):
    """Return the base and the Shapley values of one tree by column and output, from their definition."""
    features, splits = range(len(row)), Splits(model)
    subsets = [frozenset(s) for size in range(len(row) + 1) for s in itertools.combinations(features, size)]
    worth = {subset: compute_expectation(model, splits, row, subset) for subset in subsets}
    values = [
        sum((worth[s | {i}] - worth[s]) / math.comb(len(row) - 1, len(s)) for s in subsets if i not in s) / len(row)
        for i in features
    ]
    return worth[frozenset()], np.array(values)


def compute_expected_values(model, row):
    if not isinstance(model, Ensemble):
        base, values = enumerate_subsets(model, row)
    elif model.algorithm == "forest":
        base, values = (
            np.mean(part, axis=0) for part in zip(*(enumerate_subsets(m, row) for m in model.member_models))
        )
    else:
        base, values = model.base_scores * model.display_sign, np.zeros((len(row), len(model.base_scores)))
        for member, tree in zip(model.members, model.member_models):
            tree_base, tree_values = enumerate_subsets(tree, row)
            base[member.score_index] += tree_base[0]
            values[:, member.score_index] += tree_values[:, 0]
    index = slice(None) if len(base) > 2 else (model.target.event or 0) * (len(base) - 1)
    return base[index], values[:, index]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("class_count", "model"), MODELS)
def test_values_equal_the_enumeration_of_subsets(class_count, model, seed):
    X, y = make_mixed_table(seed, 200, n_classes=class_count)
    model.fit(X, y, np.random.default_rng(seed).uniform(0.5, 2, len(y)))
    X = make_edge_case_rows(model, X).sample(150, random_state=seed)
    result = hb.compute_shap_values(model, X)
    for index in range(0, len(X), 30):
        base, values = compute_expected_values(model.model_, result.cells[index])
        np.testing.assert_allclose(result.base_values[index], base, atol=1e-12)
        np.testing.assert_allclose(result.values[index], values, atol=1e-12)
    fitted, total = model.model_, result.base_values + result.values.sum(axis=1)
    assert result.is_before_link == (fitted.algorithm in ("tree_sum", "boosting"))
    outputs = (
        fitted.compute_scores(result.cells) * fitted.display_sign
        if result.is_before_link
        else predict_outputs(model, X)
    )
    outputs = outputs.reshape(len(X), -1)
    np.testing.assert_allclose(
        total,
        outputs if class_count == 3 else outputs[:, min(fitted.target.event or 0, outputs.shape[1] - 1)],
        atol=1e-12,
    )


def test_values_add_up_with_empty_branches():
    X, y = make_mixed_table(0, 300, n_classes=2)
    model = hb.refit(hb.CARTClassifier(pruning=None, max_depth=3).fit(X, y), X[:12], y[:12])
    assert (model.tree_.nodes["weight"][model.tree_.is_leaf] == 0).any()
    result = hb.compute_shap_values(model, X)
    np.testing.assert_allclose(
        result.base_values + result.values.sum(axis=1), model.predict_proba(X)[:, model.model_.target.event], atol=1e-12
    )


@pytest.mark.parametrize(
    ("source", "class_count"),
    [
        (DecisionTreeRegressor(), 0),
        (DecisionTreeClassifier(max_depth=6), 3),
        (RandomForestClassifier(10), 2),
        (RandomForestRegressor(10, max_depth=7), 0),
    ],
)
def test_values_equal_shaps_on_converted_models(source, class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 9)).round(2)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=400)
    source.set_params(random_state=0).fit(X, np.digitize(y, [0, 1][: class_count - 1]) if class_count else y)
    actual, expected = hb.compute_shap_values(hb.from_sklearn(source), X[:100]), shap.TreeExplainer(source)(X[:100])
    expected = expected[:, :, 1] if class_count == 2 else expected
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-9)
    np.testing.assert_allclose(actual.base_values, expected.base_values, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("class_count", [2, 3])
def test_shaps_plots_accept_the_result(class_count):
    import matplotlib.pyplot as plt

    X, y = make_mixed_table(0, 200, n_classes=class_count)
    explanation = hb.compute_shap_values(hb.GradientBoostingClassifier(n_estimators=5).fit(X, y), X).to_shap()
    explanation = explanation[:, :, "k01"] if class_count == 3 else explanation
    for plot in (shap.plots.bar, shap.plots.beeswarm):
        assert "colour" in [label.get_text() for label in plot(explanation, show=False).get_yticklabels()]
        plt.close("all")
    labels = [
        label.get_text() for label in shap.plots.waterfall(explanation[1], show=False).figure.axes[0].get_yticklabels()
    ]
    plt.close("all")
    assert f"{X['colour'][1]} = colour" in labels


def test_very_deep_tree_adds_up():
    X, y = make_chain_table(2000)
    model = hb.CARTClassifier(pruning=None, textbook=True).fit(X, y)
    result = hb.compute_shap_values(model, X[::50])
    expected = model.predict_proba(X[::50])[:, model.model_.target.event]
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=1e-9)


def test_memory_is_little_more_than_the_result():
    X = np.random.default_rng(0).normal(size=(300_000, 10))
    model = hb.CARTRegressor(pruning=None, max_depth=4).fit(X[:1000], X[:1000].sum(axis=1))
    tracemalloc.start()
    result = hb.compute_shap_values(model, X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.4 * result.values.nbytes


def test_commands_give_the_librarys_values(run):
    X, y = make_mixed_table(0, 200, n_classes=2)
    X.assign(y=y).to_csv("rows.csv", index=False)
    run("fit", "rows.csv", "--algorithm", "tree-sum", "--no-estimate", "--output", "model.json")
    model = hb.load("model.json")
    result = hb.compute_shap_values(model, hb.read_table("rows.csv", model))
    assert (
        "add up to the log-odds of y = k01"
        in run("predict", "model.json", "rows.csv", "--shap", "-o", "out.parquet").err
    )
    np.testing.assert_allclose(hb.read_table("out.parquet").select("^shap_.*$"), result.values)
    assert run("explain", "model.json", "rows.csv", "--shap").out.strip() == repr(result).split("\n\nThe log")[0]
