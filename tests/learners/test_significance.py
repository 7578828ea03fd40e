"""The splits' p-values against SciPy, their validity on noise, and the default tree that follows from them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, assert_same_tree, make_mixed_table

from hornbeam import CARTClassifier, CARTRegressor, ID3Classifier, datasets, edit, load, refit, rules, save


def compute_g_test_p_value(table):
    if table.size == 4:
        return stats.chi2_contingency(table, correction=True, lambda_="log-likelihood").pvalue
    statistic, _, degrees, _ = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
    total = table.sum()
    margins = [total * (1 / table.sum(axis=axis)).sum() - 1 for axis in (0, 1)]
    return stats.chi2.sf(statistic / (1 + margins[0] * margins[1] / (6 * total * degrees)), degrees)


def fit_stump(learner, X, y, settings=None, **arguments):
    return learner(max_depth=1, pruning=None, **settings or {}).fit(X, y, **arguments)


def get_root_p_value(model):
    return model.model_.p_values[0]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"criterion": "gini"}, {"textbook": True}])
def test_class_p_value_is_g_test_times_cuts_and_columns(n_classes, settings):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (400, 3))
    y = np.where(rng.random(400) < 0.25 * (X[:, 1] > 2), 0, rng.integers(0, n_classes, 400))
    model = fit_stump(CARTClassifier, X, y, settings)
    table = pd.crosstab(model.apply(X), y).to_numpy()
    assert get_root_p_value(model) == pytest.approx(min(compute_g_test_p_value(table) * 5 * 3, 1))
    assert get_root_p_value(model) < 1


def test_multiway_p_value_is_adjusted_only_for_columns():
    X, y = datasets.load_tennis()
    expected = 4 * compute_g_test_p_value(np.array([[0, 4], [2, 3], [3, 2]]))
    assert rules(ID3Classifier().fit(X, y))[0].p_values == pytest.approx([expected])


@pytest.mark.parametrize(("shifted_levels", "candidate_count"), [("a", 5), ("ab", 15)])
def test_numeric_p_value_is_larger_t_test_times_partitions(shifted_levels, candidate_count):
    rng = np.random.default_rng(0)
    level = rng.choice(list("abcde"), 300)
    is_shifted = np.isin(level, list(shifted_levels))
    y = rng.normal(size=300) * (1 + is_shifted) + 2 * is_shifted
    expected = max(stats.ttest_ind(y[is_shifted], y[~is_shifted], equal_var=flag).pvalue for flag in (True, False))
    model = fit_stump(CARTRegressor, {"level": level}, y)
    assert get_root_p_value(model) == pytest.approx(expected * candidate_count, rel=1e-9, abs=0)


def test_tied_values_in_few_rows_give_the_permutation_p_value():
    model = fit_stump(CARTRegressor, {"x": [0] * 3 + [1] * 4}, [5.0] * 3 + [9.0] * 4)
    assert get_root_p_value(model) == pytest.approx(2 / 35)


def test_tiny_class_that_is_separated_exactly_is_significant():
    x = np.arange(1000)
    assert get_root_p_value(fit_stump(CARTClassifier, {"x": x}, x < 4)) < 0.001


def test_counts_give_the_p_value_of_repeated_rows():
    X, y, counts = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1]), np.array([30, 10, 15, 25])
    expected = fit_stump(CARTClassifier, X.repeat(counts, axis=0), y.repeat(counts))
    actual = fit_stump(CARTClassifier, X, y, {"weights": "counts"}, sample_weight=counts)
    assert get_root_p_value(actual) == pytest.approx(get_root_p_value(expected))


def draw_noise(kind, rng, n_rows=200):
    """Return a learner, settings, columns, a target that is independent of them, and arguments for `fit`."""
    X, sizes = rng.normal(size=(n_rows, 3)).round(1), rng.uniform(0.05, 1, n_rows)
    groups = np.arange(n_rows) // 20
    medians = {"criterion": "absolute_error"}
    return {
        "rare": (CARTClassifier, {}, X, rng.random(n_rows) < 0.05, {}),
        "classes": (CARTClassifier, {}, X, rng.integers(0, 8, n_rows), {}),
        "weights": (CARTClassifier, {}, X, rng.random(n_rows) < 0.4, {"sample_weight": sizes**-1}),
        "skewed": (CARTRegressor, {"textbook": True}, X, rng.lognormal(0, 2, n_rows), {}),
        "rate": (CARTRegressor, {}, X, rng.poisson(sizes / 3), {"exposure": sizes}),
        "median": (CARTRegressor, medians, X, rng.normal(size=n_rows), {}),
        "tied median": (CARTRegressor, medians, X, rng.integers(0, 2, n_rows), {}),
        "groups": (CARTRegressor, {}, X[groups], sizes[groups] + sizes / 9, {"groups": groups}),
    }[kind]


@pytest.mark.parametrize("kind", ["rare", "classes", "weights", "skewed", "rate", "median", "tied median", "groups"])
@pytest.mark.filterwarnings("ignore:in row")
def test_root_is_significant_in_at_most_5_percent_of_noise_tables(kind):
    def is_significant(seed):
        learner, settings, X, y, arguments = draw_noise(kind, np.random.default_rng(seed))
        model = learner(max_depth=1, cv=2, **settings).fit(X, y, **arguments).model_
        return replace_tree_by_largest(model).p_values[0] < 0.05

    assert sum(map(is_significant, range(200))) <= 10


def replace_tree_by_largest(model):
    return replace(model, tree=model.sequence.tree)


def test_capped_outlier_does_not_hide_a_strong_split():
    x = np.arange(200.0)
    y = (x > 100) * 5 + np.random.default_rng(0).normal(size=200)
    y[7] = 1e6
    with pytest.warns(UserWarning, match="far outside"):
        assert get_root_p_value(CARTRegressor().fit({"x": x}, y)) < 1e-6


def test_p_values_are_saved_and_follow_refit_and_edit():
    X, y = make_mixed_table(0, 400)
    save(model := CARTClassifier().fit(X, y), "model.json")
    np.testing.assert_array_equal(load("model.json").model_.p_values, model.model_.p_values)
    assert get_root_p_value(model) < 0.001 < get_root_p_value(refit(model, X, np.random.default_rng(0).permutation(y)))
    editor = edit(model, X, y)
    searched, written = (editor.preview(0, split).p_values[0] for split in ("smooth", "smooth <= 0"))
    assert max(searched, written) < 0.001


def test_older_model_files_have_unknown_p_values():
    model = load(ROOT / "tests" / "models" / "v2_steered.json")
    assert np.isnan(model.model_.p_values).all()
    assert "p of each split" not in repr(rules(model))


def test_few_splits_are_on_decoy_columns():
    decoy_count = split_count = 0
    for seed in range(30):
        X, y = make_mixed_table(seed, 300)
        decoys = X.sample(frac=1, random_state=seed).reset_index(drop=True).add_prefix("decoy ")
        tree = CARTClassifier().fit(X.join(decoys), y).tree_
        decoy_count += np.count_nonzero(tree.feature >= X.shape[1])
        split_count += tree.n_leaves - 1
    assert split_count >= 90
    assert decoy_count <= 0.03 * split_count


def test_weak_signal_gives_the_same_small_tree_for_every_seed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 12))
    y = rng.random(600) < np.where(X[:, 0] > 0.5, 0.3, 0.08)
    models = [CARTClassifier(random_state=seed).fit(X, y) for seed in range(10)]
    assert [model.tree_.feature.tolist() for model in models] == [[0, -1, -1]] * 10


def test_skewed_amounts_give_few_leaves_with_predictions_near_their_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8))
    model = CARTRegressor().fit(X, y := rng.lognormal(4 + (X[:, 0] > 0), 1.6))
    assert 2 <= model.get_n_leaves() <= 8
    observed = pd.Series(y).groupby(model.apply(X)).transform("mean")
    np.testing.assert_allclose(model.predict(X), observed, rtol=0.3)


def test_weak_split_stays_if_strong_splits_lie_below_it():
    X = np.random.default_rng(0).integers(0, 2, (400, 2))
    model = CARTClassifier().fit(X, X[:, 0] ^ X[:, 1])
    assert model.get_n_leaves() == 4
    assert get_root_p_value(model) > 0.05


@pytest.mark.parametrize("seed", range(8))
def test_selected_alpha_repeats_a_tree_whose_splits_were_reordered(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 4))
    y = np.where(X[:, 0] > 0, 100 + 30 * rng.normal(size=600), X[:, 1].round())
    model = CARTRegressor().fit(X, y)
    assert model.model_.sequence.significance_bonus > 0
    assert 1 in model.tree_.feature
    assert_same_tree(CARTRegressor(ccp_alpha=model.ccp_alpha_).fit(X, y), model)
    assert_same_tree(edit(model, X, y).grow(0).model, model)
