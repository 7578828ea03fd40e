"""Growing below manual splits, tests for missing values, and levels that a model never saw."""

import numpy as np
import pandas as pd
import pytest
from support import LEARNERS, make_mixed_table, make_table_for_learner

from hornbeam import CARTClassifier, CARTRegressor, ID3Classifier, edit, export_text, load, save


@pytest.mark.parametrize("learner", LEARNERS)
def test_grow_keeps_manual_splits_and_regrow_replaces_them(learner):
    X, y = make_table_for_learner(learner, n_rows=600, missing=0)
    editor = edit(learner(), X, y).grow(0, depth=1).split(2, "steps <= 0")
    kept_tests = editor.model.tree_.tests[["feature", "origin"]].tolist()
    tree = editor.grow(0).model.tree_
    assert tree.tests[["feature", "origin"]][tree.nodes["first_test"][[0, 2]]].tolist() == kept_tests
    assert tree.n_leaves > 3
    assert len(editor.grow(0).history) == 3
    assert export_text(editor.regrow(0).model) == export_text(edit(learner(), X, y).grow(0).model)


@pytest.mark.parametrize("leaf_count", [2, 3, 9])
def test_subtrees_share_the_leaf_limit_as_under_first_splits(leaf_count):
    X, y = make_mixed_table(0, 300, n_classes=0)
    settings = {"pruning": None, "max_leaf_nodes": leaf_count}
    edited = edit(CARTRegressor(**settings), X, y).split(0, "flag = yes").grow(0).model
    expected = CARTRegressor(first_splits=["flag = yes"], **settings).fit(X, y)
    np.testing.assert_allclose(edited.predict(X), expected.predict(X))


def test_tree_built_from_one_leaf_has_the_shrinkage_of_a_fit():
    X, y = make_mixed_table(0, 600, n_classes=2)
    editor = edit(CARTClassifier(), X, y).split(0, "smooth <= -2.3")
    assert editor.model.shrinkage_ == CARTClassifier().fit(X, y).shrinkage_ > 0
    assert editor.model.predict_proba(X).max() < 1
    assert edit(CARTClassifier(shrinkage=0), X, y).model.shrinkage_ == 0


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_new_level_is_not_routed_as_missing(is_edited, is_ordered):
    X = pd.DataFrame({"wind": ["weak", "strong", None, None, None] * 20})
    model, y = CARTClassifier(ordered={"wind": ["weak", "strong"]} if is_ordered else None), X["wind"].isna()
    assert edit(model, X, y).candidates()[0].split == "wind is missing"
    model = edit(model, X, y).split(0, "wind is missing").model if is_edited else model.fit(X, y)
    save(model, "model.json")
    with pytest.warns(UserWarning, match="never saw"):
        assert load("model.json").predict(pd.DataFrame({"wind": ["gale", None]})).tolist() == [False, True]


@pytest.mark.parametrize("levels", [["b", "c", "a"], [2, 3, 1]])
def test_new_level_gets_a_branch_of_its_own(levels):
    X = pd.DataFrame({"level": levels * 8, "side": [0, 1] * 12})
    y, is_old = np.array([0, 1, 2] * 8) + (X["level"] == levels[0]) * X["side"] * 2, X["level"] != levels[2]
    model = ID3Classifier(categorical_features="all").fit(X[is_old], y[is_old])
    save(edit(model, X, y).model, "model.json")
    assert load("model.json").score(X, y) == 1
