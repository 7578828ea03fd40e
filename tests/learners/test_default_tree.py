"""Default CART on rare events, weak signals, outliers and duplicate rows, and its threshold rounding."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import INPUTS, LEARNERS, assert_same_tree, load_penguins, make_mixed_table, make_table_for_learner

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, export_text, load, plot_tree, refit, save
from hornbeam.data.duplicates import find_duplicates
from hornbeam.data.float32 import widen_rounding_down, widen_rounding_up
from hornbeam.data.table import infer_table
from hornbeam.engine.thresholds import find_shortest_decimals


def test_rare_event_with_frequency_weights_gives_two_leaves(run):
    out, _ = run("fit", INPUTS / "rare_class_counts.csv", "--weight", "n", "--weights", "counts")
    assert "2 leaves" in out


@pytest.mark.parametrize("seed", range(10))
def test_event_rates_of_1_and_4_percent_give_two_leaves(seed):
    order = np.random.default_rng(seed).permutation(2000)
    group, y = np.repeat(["a", "b"], 1000), np.repeat([1, 0, 1, 0], [10, 990, 40, 960])
    assert CARTClassifier().fit({"group": group[order]}, y[order]).get_n_leaves() == 2


@pytest.mark.parametrize("rate", [0.5, 0.05])
def test_noise_gives_one_leaf_at_any_event_rate(rate):
    def count_leaves(seed):
        y = np.random.default_rng(seed + 1000).random(1000) < rate
        return CARTClassifier().fit(make_mixed_table(seed, 1000)[0], y).get_n_leaves()

    assert sum(count_leaves(seed) == 1 for seed in range(40)) >= 36


def test_criterion_defaults_to_entropy_and_to_gini_in_textbook_mode():
    X, y = make_table_for_learner(CARTClassifier)
    assert CARTClassifier().fit(X, y).tree_.nodes[0].impurity == pytest.approx(np.log2(3))
    for settings in ({"criterion": "gini"}, {"textbook": True}):
        assert CARTClassifier(**settings).fit(X, y).tree_.nodes[0].impurity == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("outlier", [999, -1e6])
def test_single_outlier_warns_and_does_not_degrade_the_splits(seed, outlier):
    x = np.random.default_rng(seed).random((200, 1))
    y = 100 * x[:, 0]
    y[7] = outlier
    with pytest.warns(UserWarning, match=f"in row 7, the target is {outlier:.0f}, far outside"):
        model = CARTRegressor().fit(x, y)
    assert refit(model, x, 100 * x[:, 0]).score(x, 100 * x[:, 0]) > 0.9
    assert model.predict(x).mean() == pytest.approx(y.mean())
    assert y[7] == outlier


def test_cli_reports_outlier_line_number(run):
    _, err = run("fit", INPUTS / "unlabelled_total.csv", "-o", "m.json")
    assert "In line 202, the target is 10792.4, far outside" in err
    assert load("m.json").predict({"region": ["N", "S"], "a": [0.2, 0.8]}) == pytest.approx([20, 80], abs=5)


@pytest.mark.parametrize("settings", [{"textbook": True}, {"criterion": "poisson"}, {"pruning": None}])
def test_non_default_settings_do_not_clip_outliers(settings):
    y = np.append(np.arange(1.0, 100), 9999)
    assert CARTRegressor(**settings).fit(np.arange(100)[:, None], y).tree_.totals[0, 0] == pytest.approx(y.mean())


def test_small_segment_of_large_values_is_not_clipped():
    x = np.arange(300)[:, None]
    y = np.where(x[:, 0] < 5, 1e4, x[:, 0] % 7)
    with warnings.catch_warnings(action="error"):
        assert CARTRegressor().fit(x, y).tree_.totals[1, 0] == 1e4


def test_duplicated_noise_gives_one_leaf():
    table = pd.read_csv(INPUTS / "noise_three_times.csv")
    X, y = table.drop(columns="y"), table["y"]
    assert CARTClassifier().fit(X, y).get_n_leaves() == 1
    assert CARTClassifier().fit(X.assign(tag=[f"row {i}" for i in X.index]), y).get_n_leaves() == 1
    assert CARTRegressor().fit(X.drop(columns="x0"), X["x0"]).get_n_leaves() == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_oversampled_rare_class_gives_one_leaf(seed):
    X, _ = make_mixed_table(seed, 1000, missing=0)
    rows = np.concatenate([np.arange(1000), np.random.default_rng(seed).integers(0, 50, 900)])
    assert CARTClassifier().fit(X.iloc[rows], rows < 50).get_n_leaves() == 1


def has_duplicates(X, y):
    table = infer_table(X)
    return find_duplicates(table.cells, table.schema, np.asarray(y), None).copies is not None


def test_coincidentally_equal_rows_are_not_flagged_as_duplicates():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 4, (5000, 5))
    assert not has_duplicates(codes, codes[:, 0] > 1)
    assert not has_duplicates(np.eye(80)[level := rng.integers(0, 80, 2000)], level % 2)
    assert not has_duplicates(rng.normal(size=(80, 6))[level], rng.random(2000) < level / 80)  # group-level features
    thousandths = rng.integers(0, 1000, (100, 1)) / 1000
    assert not has_duplicates(thousandths, 100 * thousandths[:, 0])
    assert not has_duplicates(rng.integers(0, 40, (60_000, 3)), np.zeros(60_000))


def test_duplicates_are_detected_in_low_cardinality_columns():
    rng = np.random.default_rng(0)
    flags, y = rng.integers(0, 2, (300, 30)), rng.integers(0, 2, 300)
    assert has_duplicates(np.tile(flags, (3, 1)), np.tile(y, 3))
    assert has_duplicates(np.tile(np.column_stack([rng.normal(size=300), flags[:, 0]]), (3, 1)), np.tile(y, 3))


def test_duplicate_groups_match_distinct_rows():
    rng = np.random.default_rng(0)
    distinct = np.where(rng.random((200, 4)) < 0.1, np.nan, rng.normal(size=(200, 4)))
    rows = rng.integers(0, 200, 700)
    table = infer_table(distinct[rows])
    assert find_duplicates(table.cells, table.schema, rows % 2, None).copies.tolist() == pd.factorize(rows)[0].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_default_leaf_has_at_least_three_rows(seed):
    assert CARTClassifier(random_state=seed).fit(*load_penguins()).tree_.nodes["count"].min() >= 3
    assert CARTRegressor(random_state=seed).fit(*load_penguins("body_mass_g")).tree_.nodes["count"].min() >= 3


@pytest.mark.parametrize(
    ("low", "high", "branches"),
    [
        (53.87123, 54.59952, ["x <= 54", "x > 54"]),
        (5, 6, ["x <= 5", "x > 5"]),
        (-6, -5, ["x <= -6", "x > -6"]),
        (43.3, 43.4, ["x <= 43.35", "x > 43.35"]),
        (1234, 1890, ["x <= 1600", "x > 1600"]),
        (-0.37, 2.1, ["x <= 0", "x > 0"]),
        (0, 1, ["x = 0", "x = 1"]),
    ],
)
def test_thresholds_use_fewest_digits(low, high, branches):
    save(CARTClassifier().fit({"x": [low, high] * 20}, ["a", "b"] * 20), "m.json")
    assert [line.partition(":")[0] for line in export_text(load("m.json")).splitlines()] == branches
    textbook = CARTClassifier(textbook=True).fit({"x": [low, high] * 20}, ["a", "b"] * 20)
    assert textbook.tree_.threshold[0] == pytest.approx((low + high) / 2)


def test_only_binary_columns_are_formatted_with_equality():
    assert "\nx <= 0:" in export_text(CARTClassifier().fit({"x": [0, 1, 2] * 20}, ["a", "b", "b"] * 20))


@given(st.lists(st.floats(allow_nan=False) | st.floats(-99, 99, width=32), min_size=2, max_size=2, unique=True))
def test_a_short_threshold_separates_any_two_values(pair):
    low, high = np.sort(pair)[:, None]
    find_shortest_decimals(low, high, threshold := np.empty(1))
    assert low[0] <= threshold[0] < high[0] or high[0] == np.finfo(float).min
    assert np.isfinite(threshold[0])


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("cut", range(1, 9))
def test_float32_and_float64_inputs_give_same_predictions(learner, cut):
    tenths = np.tile(np.arange(10), 10)
    float64_values = (tenths / 10)[:, None]
    variants = [
        float64_values,
        float64_values.astype(np.float32),
        pl.DataFrame({"x": float64_values[:, 0]}).cast(pl.Float32),
    ]
    variants += [
        pd.DataFrame(float64_values).astype("Float32"),
        pd.DataFrame(float64_values).astype("float32[pyarrow]"),
    ]
    for X_train in variants[:2]:
        model = learner().fit(X_train, (tenths > cut) * 1)
        assert [model.predict(X).round().tolist() for X in variants] == [((tenths > cut) * 1).tolist()] * len(variants)


def test_float32_parquet_and_csv_give_same_predictions(run):
    run("fit", INPUTS / "tenths.csv", "--algorithm", "c45", "-o", "m.json")
    assert (
        run("predict", "m.json", INPUTS / "tenths_float32.parquet").out
        == run("predict", "m.json", INPUTS / "tenths.csv").out
    )


@given(st.integers(-999_999, 999_999), st.integers(1, 12))
def test_float32_bounds_are_exact_value_and_shortest_decimal(digits, decimals):
    float32_values = np.array([digits / 10**decimals], np.float32)
    exact, decimal = float(float32_values[0]), float(str(float32_values[0]))
    assert (widen_rounding_down(float32_values)[0], widen_rounding_up(float32_values.astype(float))[0]) == (
        min(exact, decimal),
        max(exact, decimal),
    )


@pytest.mark.parametrize("criterion", ["poisson", "squared_error"])
def test_plot_shows_standard_deviation(criterion):
    y = np.random.default_rng(0).lognormal(5, 1.2, 500)
    model = CARTRegressor(criterion=criterion, textbook=True).fit(np.zeros((500, 1)), y)
    assert model.tree_.nodes[0].spread == pytest.approx(y.std())
    assert f"± {y.std():.0f}<" in plot_tree(model).svg()


@pytest.mark.parametrize("learner", [CARTRegressor, CARTClassifier])
def test_best_subset_under_min_samples_leaf_can_be_non_prefix(learner):
    X = {"level": ["a"] * 3 + ["b"] * 10 + ["c"] * 3}
    y = [-1] * 3 + [0] * 10 + [50] * 3 if learner is CARTRegressor else [0] * 3 + [0] * 9 + [1] + [1] * 3
    assert export_text(learner(min_samples_leaf=5, pruning=None).fit(X, y)).startswith("level in {a, c}")


def test_poisson_criterion_treats_small_counts_as_regression_target(run):
    pd.DataFrame({"x": np.arange(200) % 20, "claims": np.arange(200) % 20 // 2}).to_csv("t.csv", index=False)
    assert "Target: claims (the last column); regression" in run("fit", "t.csv", "--criterion", "poisson").err


def test_mutating_fitted_attributes_does_not_affect_model():
    X, y = load_penguins()
    model, expected = CARTClassifier().fit(X, y), CARTClassifier().fit(X, y)
    model.pruning_table_["alpha"] /= 2
    model.classes_[0] = "changed"
    model.tree_.threshold[0] = 0
    tree = model.tree_
    for array in (tree.tests["threshold"], tree.nodes["weight"], tree.totals, tree.routes, tree.is_leaf):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert_same_tree(model, expected, exact=True)
    np.testing.assert_equal(model.pruning_table_, expected.pruning_table_)
    assert model.predict(X).tolist() == expected.predict(X).tolist()


def test_time_argument_selects_alpha_on_later_rows():
    rng = np.random.default_rng(0)
    month = np.repeat(np.arange(24), 50)
    X = pd.DataFrame({"index_of_the_month": rng.normal(size=24)[month], "size": rng.normal(size=len(month))})
    y = 3 * rng.normal(size=24)[month] + rng.normal(size=len(month))
    assert CARTRegressor().fit(X, y).get_n_leaves() > 10
    periods = [f"{2020 + m // 12}-{m % 12 + 1:02}" for m in month]
    for time in (month, periods, pd.to_datetime(periods)):
        assert CARTRegressor().fit(X, y, time=time).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (CARTClassifier(), {"time": [1] * 120}, "the same time"),
        (CARTClassifier(), {"time": ["May", "June"] * 60}, "not text like 'May'"),
        (CARTClassifier(), {"time": [1, None] * 60}, "missing in 60 rows"),
        (CARTClassifier(), {"time": range(120), "groups": range(120)}, "cannot be given with groups"),
        (C45Classifier(), {"time": range(120)}, "no use for time"),
    ],
)
def test_invalid_time_argument_is_rejected(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_mixed_table(0), **arguments)
