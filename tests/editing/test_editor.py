import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    LEARNERS,
    assert_same_tree,
    make_mixed_table,
    make_special_character_table,
    make_table_for_learner,
)

import hornbeam
from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, edit, load, refit, save

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")


@pytest.mark.parametrize("learner", LEARNERS)
def test_refit_on_training_rows_preserves_tree(learner):
    X, y = make_table_for_learner(learner, n_rows=300)
    model = learner(**{"subtree_raising": False} if learner is C45Classifier else {}).fit(X, y)
    assert_same_tree(refit(model, X, y), model)
    np.testing.assert_allclose(refit(model, X, y).tree_.nodes["impurity"], model.tree_.nodes["impurity"], atol=1e-9)


def test_refit_recomputes_leaf_statistics_with_unseen_levels_and_empty_leaves():
    model = CARTRegressor(pruning=None, max_depth=5).fit(*make_mixed_table(0, 500, n_classes=0))
    X, y = make_mixed_table(1, 25, n_classes=0, n_levels=8)
    save(refit(model, X, y), "model.json")
    refitted = load("model.json")
    np.testing.assert_array_equal(refitted.apply(X), model.apply(X))
    np.testing.assert_allclose(refitted.predict(X), pd.Series(y).groupby(model.apply(X)).transform("mean"))
    assert (refitted.tree_.nodes["count"][~refitted.tree_.is_leaf] == 0).any()
    assert np.isfinite(refitted.predict(make_mixed_table(2, 500, n_classes=0)[0])).all()
    assert np.isnan(refitted.pruning_table_["held_out_loss"]).all()
    assert "no rows" in hornbeam.export_text(refitted)
    assert hornbeam.export_html(refitted)


@pytest.mark.parametrize(
    ("expression", "get_first_branch_mask"),
    [
        ("steps <= 2", lambda X: X["steps"] <= 2),
        ("Steps<=2 or missing", lambda X: ~(X["steps"] > 2)),
        ("steps > 2", lambda X: ~(X["steps"] > 2)),
        ("steps < 2", lambda X: X["steps"] < 2),
        ("smooth >= 0.5 or missing", lambda X: X["smooth"] < 0.5),
        ("smooth is missing", lambda X: X["smooth"].notna()),
        ("colour is missing", lambda X: X["colour"].notna()),
        ("colour in {c01, C03}", lambda X: X["colour"].isin(["c01", "c03"])),
        ("colour not in ['c01', 'c03']", lambda X: X["colour"].isin(["c01", "c03", np.nan])),
        ("flag = yes or missing", lambda X: X["flag"] != "no"),
        ("size <= M", lambda X: X["size"].isin(["S", "M"])),
        ("size in {L, XL} or missing", lambda X: X["size"].isin(["S", "M"])),
        ("day < 2024-02-01", lambda X: X["day"] < "2024-02-01"),
    ],
)
def test_split_expression_routes_rows_as_specified(expression, get_first_branch_mask):
    X, y = make_mixed_table(0, 300)
    X["day"] = pd.date_range("2024-01-01", periods=300)
    save(edit(CARTClassifier(), X, y).split(0, expression).model, "model.json")
    model = load("model.json")
    np.testing.assert_array_equal(model.apply(X) == 1, get_first_branch_mask(X))
    assert model.tree_.nodes["count"][1] == get_first_branch_mask(X).sum()
    assert "[edited]" in hornbeam.export_text(model)


@given(st.integers(0, 999))
def test_applied_candidate_has_its_reported_gain(seed):
    X, y = make_special_character_table() if seed % 4 == 0 else make_mixed_table(seed, 200)
    editor = edit(CARTClassifier(), X, y).grow(0, depth=1)
    node = int(editor.model.tree_.nodes["count"][1:].argmax()) + 1
    candidates = editor.candidates(node)
    assert len(candidates) > 1
    assert np.all(np.diff([entry.gain - entry.penalty for entry in candidates]) <= 1e-12)
    for candidate in candidates:
        tree = editor.split(node, candidate.split).model.tree_
        assert tree.gain[node] / tree.nodes[node].weight == pytest.approx(candidate.gain, abs=1e-9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_growing_the_root_gives_the_fitted_tree(learner):
    X, y = make_table_for_learner(learner, n_rows=400)
    settings = {"subtree_raising": False} if learner is C45Classifier else {}
    assert_same_tree(edit(learner(**settings), X, y).grow(0).model, learner(**settings).fit(X, y))


def test_undo_redo_and_history_do_not_mutate_original_model():
    X, y = make_mixed_table(0, 400, n_classes=0)
    model = CARTRegressor().fit(X, y)
    original_predictions, editor = model.predict(X), edit(model, X, y)
    edited = editor.prune(1).split(1, "steps <= 3").grow(3, depth=1).model
    assert repr(editor.history) == "[prune(1), split(1, 'steps <= 3'), grow(3, 1)]"
    np.testing.assert_array_equal(editor.undo().undo().undo().model.predict(X), original_predictions)
    np.testing.assert_array_equal(editor.redo().redo().redo().model.predict(X), edited.predict(X))
    np.testing.assert_array_equal(model.predict(X), original_predictions)
    save(edited, "model.json")
    assert load("model.json").model_.edits == tuple(map(repr, editor.history))
    assert np.isnan(edited.pruning_table_["held_out_loss"]).all()
    with pytest.raises(ValueError, match="held out"):
        edited.predict_interval(X)
    with pytest.raises(ValueError, match="no edit"):
        editor.redo()


def test_editor_reports_validation_and_training_statistics():
    X, y = make_mixed_table(0, 600, 0, n_classes=2)
    editor = edit(CARTClassifier(event="k01"), X[:400], y[:400], X_val=X[400:], y_val=y[400:]).split(0, "flag = no")
    statistics, is_no = editor.to_dict(), (X["flag"] == "no")[400:]
    assert statistics["validation_rows"] == [200, is_no.sum(), (~is_no).sum()]
    assert statistics["validation_rate"][1] == pytest.approx((y[400:][is_no] == "k01").mean())
    assert statistics["training_rate"][1] == pytest.approx((y[:400][X["flag"][:400] == "no"] == "k01").mean())
    assert "On the validation rows: AUC" in repr(editor)


def test_edit_that_violates_constraint_raises_and_preserves_state():
    X, y = make_mixed_table(0, 500, 0, n_classes=0)
    editor = edit(CARTRegressor(monotonic={"steps": "decreasing"}, first_splits=["flag"], rounding={"smooth": 1}), X, y)
    for node, expression, message in [
        (1, "steps <= 2", "monotonic"),
        (0, "size", "first_splits"),
        (1, "smooth > .5", "rounding"),
    ]:
        with pytest.raises(ValueError, match=message):
            editor.split(node, expression)
    assert (editor.history, editor.model.get_n_leaves()) == ([], 2)


@pytest.mark.parametrize("split", ["wait > 1e40", "wait < -999999999 days, 0:00:00", "day < 0001-01-01"])
def test_out_of_range_time_threshold_is_rejected(split):
    wait = pd.to_timedelta(range(20), "D")
    editor = edit(CARTClassifier(), pd.DataFrame({"wait": wait, "day": pd.Timestamp("2024") + wait}), [0, 1] * 10)
    with pytest.raises(ValueError, match="cannot read the split"):
        editor.split(0, split)
