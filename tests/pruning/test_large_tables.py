"""The default fit from 20,000 rows: one held-out fold, and no weak splits in small nodes."""

import numpy as np
import pytest
from support import assert_same_tree, make_table_for_learner, predict_outputs

from hornbeam import CARTClassifier, CARTRegressor, prune
from hornbeam.learners.in_memory import InMemoryTable

ROW_COUNT = 20_000


@pytest.fixture
def grown_trees(monkeypatch):
    """The list of the trees that have been grown, before any pruning."""
    trees, original_grow = [], InMemoryTable.grow

    def grow(*arguments):
        trees.append(tree := original_grow(*arguments))
        return tree

    monkeypatch.setattr(InMemoryTable, "grow", grow)
    return trees


@pytest.mark.parametrize(
    ("row_count", "event_count", "settings", "fit_params", "fold_count"),
    [
        (ROW_COUNT, 1_000, {}, {}, 1),
        (ROW_COUNT, 400, {}, {}, 3),
        (ROW_COUNT, 100, {}, {}, 5),
        (ROW_COUNT - 1, 1_000, {}, {}, 5),
        (ROW_COUNT, 1_000, {"cv": 5}, {}, 5),
        (ROW_COUNT, 1_000, {}, {"groups": np.arange(ROW_COUNT) % 10}, 5),
        (ROW_COUNT // 2, 500, {"weights": "counts"}, {"sample_weight": np.full(ROW_COUNT // 2, 2)}, 1),
    ],
)
def test_fold_count_follows_rows_and_events(row_count, event_count, settings, fit_params, fold_count, grown_trees):
    X = np.random.default_rng(0).normal(size=(row_count, 2))
    CARTClassifier(**settings).fit(X, np.arange(row_count) < event_count, **fit_params)
    assert len(grown_trees) == 1 + fold_count


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_growth_stops_exactly_at_weak_splits_in_small_nodes(learner, grown_trees):
    X, y = make_table_for_learner(learner, n_rows=ROW_COUNT, missing=0.01)
    learner(ccp_alpha=0).fit(X, y)
    learner(ccp_alpha=1e-12).fit(X, y)
    full, stopped = grown_trees
    gain_per_nat = 1 / np.log(2) if full.n_classes else 2 * full.nodes["impurity"]
    is_weak = full.gain < full.penalty + np.log(X.shape[1]) * gain_per_nat
    is_weak &= full.gain < 0.25 * full.nodes["impurity"] * full.nodes["weight"]
    expected = full.cut_at(is_weak & (full.nodes["count"] < ROW_COUNT / 128))[0]
    assert len(stopped) < len(full)
    np.testing.assert_array_equal(stopped.threshold, expected.threshold)


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_chosen_alpha_and_shrinkage_reproduce_model(learner):
    X, y = make_table_for_learner(learner, n_rows=ROW_COUNT)
    model = learner().fit(X, y)
    repeated = learner(ccp_alpha=model.ccp_alpha_, shrinkage=model.shrinkage_, n_jobs=1).fit(X, y)
    assert_same_tree(model, repeated, exact=True)
    np.testing.assert_array_equal(predict_outputs(model, X), predict_outputs(repeated, X))
    assert np.isfinite(model.pruning_table_["held_out_loss"]).all()


def test_interaction_without_main_effects_is_found():
    X, X_test = np.random.default_rng(0).normal(size=(2, ROW_COUNT, 5))
    y, y_test = ((rows[:, 0] > 0) ^ (rows[:, 1] > 0) for rows in (X, X_test))
    model = CARTClassifier().fit(X, y)
    assert model.score(X_test, y_test) > 0.99
    assert_same_tree(model, CARTClassifier(ccp_alpha=model.ccp_alpha_).fit(X, y), exact=True)


def test_model_of_noise_can_still_grow_back():
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 4))
    model = CARTRegressor().fit(X[:, 1:], X[:, 0])
    assert (model.get_n_leaves(), prune(model, leaves=100).get_n_leaves()) == (1, 100)
