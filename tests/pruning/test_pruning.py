import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import compute_pruning_sequence
from support import (
    CLASSIFIERS,
    LEARNERS,
    assert_same_tree,
    load_penguins,
    make_mixed_table,
    make_table_for_learner,
    predict_outputs,
)

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, load, prune, save
from hornbeam.learners.inputs import read_dataset
from hornbeam.pruning.default_size import HeldOutSummary, select_default_tree
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation import folds


@given(
    st.integers(0, 9999),
    st.sampled_from([ID3Classifier(), CARTClassifier(textbook=True, pruning=None), CARTRegressor(pruning=None)]),
)
def test_pruning_sequence_matches_reference(seed, model):
    X, y = make_table_for_learner(type(model), seed, n_rows=40)
    nodes = model.fit(X, y).tree_.nodes
    alphas, leaves = compute_pruning_sequence(nodes["parent"].tolist(), nodes["impurity"] * nodes["weight"] / len(y))
    np.testing.assert_allclose(model.pruning_table_["alpha"][::-1], alphas, atol=1e-12)
    assert model.pruning_table_["leaves"][::-1].tolist() == leaves


def test_zero_gain_split_above_high_gain_splits_has_exact_alpha():
    # On XOR the root gains nothing and each child gains 1, so the three splits collapse together: 2 / 3, over 4 rows.
    model = CARTClassifier(textbook=True, pruning=None).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.tree_.gain[:3] == pytest.approx([0, 1, 1])
    assert model.pruning_table_["leaves"].tolist() == [1, 4]
    assert model.pruning_table_["alpha"] == pytest.approx([2 / 3 / 4, 0])


@pytest.mark.parametrize("shrinkage", [0, 7.0])
@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (
            CARTClassifier(),
            lambda model, X, y: ((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2).sum(axis=1),
        ),
        (CARTClassifier(risk="error"), lambda model, X, y: model.predict(X) != y),
        (CARTRegressor(), lambda model, X, y: (model.predict(X) - y) ** 2),
        (CARTRegressor(criterion="absolute_error"), lambda model, X, y: abs(model.predict(X) - y)),
        (
            CARTRegressor(criterion="poisson"),
            lambda model, X, y: 2 * (y * np.log(y / model.predict(X)) - y + model.predict(X)),
        ),
    ],
)
def test_held_out_losses_match_predictions_of_each_subtree(model, loss, shrinkage):
    X, y = make_table_for_learner(type(model), n_rows=300)
    y = abs(y) + 0.1 if y.dtype.kind == "f" else y
    table = model.set_params(shrinkage=shrinkage).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:]).pruning_table_
    losses = [loss(prune(model, alpha=alpha), X[150:], y[150:]) for alpha in table["alpha"]]
    np.testing.assert_allclose(table["held_out_loss"], np.mean(losses, axis=1))
    np.testing.assert_allclose(table["standard_error"], np.std(losses, axis=1) / np.sqrt(150))


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_cv_rules_select_expected_leaf_count(learner):
    X, y = make_table_for_learner(learner, n_rows=800)
    for rule in ("min", "1se"):
        model = learner(textbook=True, cv_rule=rule).fit(X, y)
        table = model.pruning_table_
        loss, best_index = table["held_out_loss"], table["held_out_loss"].argmin()
        max_loss = loss[best_index] + (table["standard_error"][best_index] if rule == "1se" else 0)
        assert model.get_n_leaves() == table["leaves"][loss <= max_loss + 1e-12][0]


@pytest.mark.parametrize(
    ("loss", "lightly_shrunk_loss", "precision", "expected"),
    [
        ([1, 0.79, 0.8, 0.79], [1, 0.79, 0.8, 0.79], 50, 2),  # no rival is clearly better
        ([1, 0.7, 0.8, 0.8], [1, 0.7, 0.8, 0.8], 50, 1),
        ([1, 0.9, 0.8, 0.4], [1, 0.9, 0.8, 0.85], 500, 2),  # only shrinkage makes the larger tree better
        ([1, 0.9, 0.8, 0.4], [1, 0.9, 0.8, 0.4], 500, 3),
        ([1, 0.9, 0.8, 0.4], [1, 0.9, 0.8, 0.4], 50, 2),  # 35 nats do not pay for 64 more leaves
        ([1, 0.801, 0.8, 0.8], [1, 0.801, 0.8, 0.8], 5000, 1),  # nor does this gain for four times the leaves
    ],
)
def test_held_out_rows_overrule_the_significant_tree_only_on_clear_evidence(
    loss, lightly_shrunk_loss, precision, expected
):
    leaves = np.array([1, 16, 64, 128])
    summary = HeldOutSummary(leaves, np.array(loss), np.array(lightly_shrunk_loss), np.full(4, precision), 1.0, 1.0)
    assert select_default_tree(summary, significant=2, n_classes=2) == expected


@given(st.integers(0, 9999))
def test_default_sequence_minimizes_cost_including_search_penalties(seed):
    model = CARTClassifier(pruning=None).fit(*make_mixed_table(seed, 60))
    tree = model.tree_
    risk, penalty = tree.nodes["impurity"] * tree.nodes["weight"] / 60, tree.penalty / 60

    def compute_min_cost(node, alpha):
        """Return the minimum cost at `alpha` of a subtree rooted at `node`, and its leaf count."""
        costs, leaves = np.sum(
            [compute_min_cost(child, alpha) for child in tree.children(node)] or [(np.inf, 0)], axis=0
        )
        leaf_cost, subtree_cost = risk[node] + alpha, costs + penalty[node]
        return (leaf_cost, 1) if leaf_cost <= subtree_cost + 1e-12 else (subtree_cost, leaves)

    for alpha in (0, 0.003, 0.01, 0.03, 0.1):
        assert prune(model, alpha=alpha).get_n_leaves() == compute_min_cost(0, alpha)[1]


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_refit_with_selected_alpha_and_shrinkage_gives_same_model(learner):
    X, y = make_table_for_learner(learner, n_rows=400)
    model = learner().fit(X, y)
    assert model.shrinkage_ > 0
    np.testing.assert_array_equal(
        predict_outputs(learner(ccp_alpha=model.ccp_alpha_, shrinkage=model.shrinkage_).fit(X, y), X),
        predict_outputs(model, X),
    )
    assert learner(ccp_alpha=model.ccp_alpha_).fit(X, y).shrinkage_ == 0


def test_shrinkage_scales_each_increment_by_parent_weight():
    model = CARTRegressor(pruning=None, shrinkage=4).fit([[0], [1], [2], [2]], [0.0, 2.0, 9.0, 9.0])
    assert model.predict([[0], [2]]) == pytest.approx([5 + (1 - 5) / 2 + (0 - 1) / 3, 5 + (9 - 5) / 2])


@pytest.mark.parametrize(
    ("learner", "pruning"),
    [
        *itertools.product(LEARNERS, ["pre", "reduced_error", "cost_complexity"]),
        *itertools.product(CLASSIFIERS, ["pessimistic"]),
    ],
)
def test_every_pruning_method_reduces_leaf_count(learner, pruning):
    X, y = make_table_for_learner(learner, n_rows=1500, missing=0.03)
    pruned, full = (learner(pruning=kind).fit(X[:700], y[:700]) for kind in (pruning, None))
    assert 1 < pruned.get_n_leaves() < full.get_n_leaves()
    assert pruned.score(X[700:], y[700:]) > full.score(X[700:], y[700:]) - 0.08


def test_reduced_error_pruning_finds_the_best_subtree():
    X, y = make_mixed_table(5, 60, missing=0, n_classes=2)
    full = CARTClassifier(pruning=None, max_depth=3).fit(X[:30], y[:30])
    inner = np.flatnonzero(~full.tree_.is_leaf)
    subtrees = [prune(full, nodes=nodes) for n in range(len(inner) + 1) for nodes in itertools.combinations(inner, n)]
    best = max((model.score(X[30:], y[30:]), -model.get_n_leaves()) for model in subtrees)
    pruned = CARTClassifier(pruning="reduced_error", max_depth=3).fit(X[:30], y[:30], X_val=X[30:], y_val=y[30:])
    assert (pruned.score(X[30:], y[30:]), -pruned.get_n_leaves()) == best


def test_prune_returns_copy_and_is_reversible_after_load():
    X, y = make_mixed_table(0, 600)
    model = CARTClassifier().fit(X, y)
    leaves = model.get_n_leaves()
    save(prune(model, leaves=2), "small.json")
    small = load("small.json")
    assert (small.get_n_leaves(), model.get_n_leaves()) == (2, leaves)
    assert_same_tree(prune(small, alpha=model.ccp_alpha_), model, exact=True)
    assert prune(small, leaves=10**6).get_n_leaves() == model.pruning_table_["leaves"][-1] > leaves
    assert prune(model, nodes=[0]).get_n_leaves() == 1


@pytest.mark.parametrize(
    "arguments", [{}, {"alpha": 1, "leaves": 2}, {"alpha": -1}, {"leaves": 0}, {"nodes": [999]}, {"nodes": [-1]}]
)
def test_prune_rejects_invalid_arguments(arguments):
    with pytest.raises(ValueError, match=r"alpha|leaves|no node"):
        prune(C45Classifier().fit(*load_penguins()), **arguments)


def test_folds_are_stratified_and_keep_groups_together():
    y = np.repeat([0, 1, 2], [100, 20, 10])
    dataset, groups = read_dataset(ID3Classifier(), np.zeros((130, 1)), y, None, ThreadPool()), np.arange(130) % 13
    held_out_masks = np.array([fold().held_out for fold in folds.build_random_folds(dataset, None, 10, 0)])
    assert (held_out_masks.sum(axis=0) == 1).all()
    assert [np.bincount(y, fold).tolist() for fold in held_out_masks] == [[10, 2, 1]] * 10
    assert np.bincount(y, folds.build_validation_fold(dataset, None, 0.3, 0).held_out).tolist() == [30, 6, 3]
    for fold in folds.build_random_folds(dataset, groups, 5, 0):
        assert set(np.bincount(groups, fold().held_out)) == {0, 10}
    assert len(folds.build_random_folds(dataset.take_fractions(np.arange(130) < 3), None, 10, 0)) == 3


def test_groups_prevent_leakage_from_near_duplicate_rows():
    rng = np.random.default_rng(0)
    X, y, groups = (
        np.repeat(part, 8, axis=0) for part in (rng.normal(size=(150, 3)), rng.integers(0, 2, 150), np.arange(150))
    )
    X += rng.normal(scale=1e-6, size=X.shape)  # avoid exact duplicates
    assert CARTClassifier().fit(X, y, groups=groups).get_n_leaves() == 1
    assert CARTClassifier().fit(X, y).get_n_leaves() > 20


@pytest.mark.parametrize("n_rows", [60, 300])
@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_noise_gives_single_leaf_for_90_percent_of_seeds(learner, n_rows):
    def fit_noise(seed):
        X, y = make_table_for_learner(
            learner, seed, n_rows=n_rows, **{"n_classes": 2} if learner is CARTClassifier else {}
        )
        return learner().fit(X, np.random.default_rng(seed).permutation(y))

    assert sum(fit_noise(seed).get_n_leaves() == 1 for seed in range(50)) >= 45


@pytest.mark.parametrize("seed", range(10))
def test_informative_binary_column_is_preferred_to_high_cardinality_noise(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"useless": rng.integers(0, 100, 500).astype(str), "useful": rng.choice(["a", "b"], 500)})
    y = rng.random(500) < np.where(X["useful"] == "a", 0.35, 0.65)
    assert (
        CARTClassifier().fit(X, y).tree_.used_features[-1:]
        == [CARTClassifier(pruning=None).fit(X, y).tree_.feature[0]]
        == [1]
    )


@pytest.mark.parametrize("leaf_count", [40, 151, 333])
def test_large_leaf_count_uses_pruning_sequence_and_is_near_optimal(leaf_count, monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X[:, 0] + np.random.default_rng(1).normal(size=3000) > 0
    model = CARTClassifier(pruning=None, textbook=True).fit(X, y)  # its risk is the impurity, with no penalties
    best = prune(model, leaves=leaf_count).model_.tree
    monkeypatch.setattr("hornbeam.learners.resize._MAX_EXACT_LEAVES", 10)
    monkeypatch.setattr("hornbeam.learners.resize.BestSubtrees", None)
    tree = prune(model, leaves=leaf_count).model_.tree
    risk, best_risk = (
        (subtree.nodes["impurity"] * subtree.nodes["weight"])[subtree.is_leaf].sum() for subtree in (tree, best)
    )
    assert tree.n_leaves == leaf_count
    assert best_risk - 1e-6 <= risk <= 1.01 * best_risk
