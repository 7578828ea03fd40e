"""Properties that hold for any table and any settings."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from support import (
    CLASSIFIERS,
    LEARNERS,
    assert_same_tree,
    make_edge_case_rows,
    make_table_for_learner,
    predict_outputs,
)

from hornbeam import CARTClassifier, CARTRegressor, explain, export_text, load, prune, rules, save
from hornbeam.objectives.registry import get_criteria


@st.composite
def cases(draw, pruned=True):
    learner = draw(st.sampled_from(LEARNERS))
    choices = {
        "max_depth": [None, 2, 5],
        "min_samples_leaf": [1, 1, 4],
        "max_leaf_nodes": [None, None, 9],
        "pruning": [None],
    }
    if pruned:
        choices["pruning"] += ["pre", "reduced_error", "cost_complexity"] + ["pessimistic"] * (learner in CLASSIFIERS)
    if learner in CLASSIFIERS:
        choices |= {"class_weight": [None, "balanced"], "risk": ["impurity", "error"]}
    if learner in (CARTClassifier, CARTRegressor):
        choices |= {
            "missing": ["learn", "surrogate"],
            "shrinkage": ["auto", 5],
            "textbook": [False, True],
            "criterion": list(get_criteria(learner.task)),
        }
    model = learner(**{name: draw(st.sampled_from(values)) for name, values in choices.items()})
    shape = {
        "n_rows": draw(st.sampled_from([12, 90])),
        "missing": draw(st.sampled_from([0, 0.2])),
        "n_levels": draw(st.sampled_from([3, 8])),
    }
    classes = {"n_classes": draw(st.integers(2, 4))} if learner in CLASSIFIERS else {}
    X, y = make_table_for_learner(learner, draw(st.integers(0, 9999)), **shape, **classes)
    return model, X, np.abs(y) + 0.5 if getattr(model, "criterion", None) in ("poisson", "gamma", "tweedie") else y


@given(cases())
def test_probabilities_sum_to_one_and_contributions_sum_to_prediction(case):
    model, X, y = case
    rows = make_edge_case_rows(model.fit(X, y), X)
    outputs, explanation = predict_outputs(model, rows), explain(model, rows)
    np.testing.assert_allclose(explanation.base + explanation.contributions.sum(axis=1), outputs, atol=1e-9)
    if outputs.ndim == 2:
        np.testing.assert_allclose(outputs.sum(axis=1), 1)
        assert outputs.min() > -1e-12


@given(cases(pruned=False))
def test_row_order_does_not_change_an_unpruned_tree(case):
    model, X, y = case
    order = np.random.default_rng(0).permutation(len(y))
    assert_same_tree(clone(model).fit(X, y), model.fit(X.iloc[order], y[order]))


@given(cases(pruned=False))
def test_a_monotone_rescaling_does_not_change_the_partition(case):
    model, X, y = case
    rescaled = X.assign(smooth=np.exp(3 * X["smooth"]) * 1e-12, steps=X["steps"] ** 3 + 1e9)
    np.testing.assert_array_equal(clone(model).fit(X, y).apply(X), model.fit(rescaled, y).apply(rescaled))


@given(cases())
def test_frequency_weights_match_repeated_rows(case):
    model, X, y = case
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    repeated = clone(model).fit(X.iloc[rows], y[rows])
    weighted = model.set_params(weights="counts").fit(X, y, counts)
    np.testing.assert_array_equal(weighted.tree_.feature, repeated.tree_.feature)
    assert weighted.predict(X).tolist() == repeated.predict(X).tolist() or np.allclose(
        weighted.predict(X), repeated.predict(X)
    )


@given(cases())
def test_pruned_trees_are_nested(case):
    model, X, y = case
    table, previous_paths = model.fit(X, y).pruning_table_, set()
    for alpha, leaves in zip(table["alpha"], table["leaves"]):
        tree = prune(model, alpha=alpha).tree_
        paths = {
            tuple(step - tree.children(tree.parents[step]).start for step in tree.get_path_to(node)[1:])
            for node in range(len(tree))
        }
        assert previous_paths < paths
        assert tree.n_leaves == leaves
        previous_paths = paths


@given(cases())
def test_save_load_round_trip_preserves_model(case):
    model, X, y = case
    save(model.fit(X, y), "model.json")
    loaded, rows = load("model.json"), make_edge_case_rows(model, X)
    np.testing.assert_array_equal(predict_outputs(loaded, rows), predict_outputs(model, rows))
    np.testing.assert_equal(loaded.pruning_table_, model.pruning_table_)
    assert (export_text(loaded), loaded.get_params()) == (export_text(model), model.get_params())
    assert loaded.tree_.nodes.tolist() == model.tree_.nodes.tolist()


@given(cases())
def test_rules_reproduce_predict_on_complete_rows(case):
    model, X, y = case
    rule_set, rng = rules(model.fit(X, y)), np.random.default_rng(0)
    if X.isna().all().any():
        return
    rows = X.iloc[[0] * 300].assign(
        **{name: column.dropna().sample(300, replace=True, random_state=rng).array for name, column in X.items()}
    )
    matches = rule_set.matches(rows)
    assert (matches.sum(axis=1) == 1).all()
    assert [rule_set[i].prediction for i in matches.argmax(axis=1)] == model.predict(rows).tolist()
