"""Edge-case inputs that other tree libraries mishandle, tested on every learner."""

import datetime as dt
import decimal
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import (
    CLASSIFIERS,
    LEARNERS,
    assert_same_tree,
    load_penguins,
    make_chain_table,
    make_mixed_table,
    make_table_for_learner,
    predict_outputs,
)

import hornbeam
from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, export_dict, export_text
from hornbeam.utils import limits


@pytest.fixture(params=LEARNERS)
def learner(request):
    return request.param


def make_two_value_table(low, high, dtype=None):
    return pd.DataFrame({"x": pd.Series([low, high] * 20, dtype=dtype)}), np.array([0, 1] * 20)


@pytest.mark.parametrize(
    "pair",
    [
        (1_700_000_000, 1_700_000_030),
        (20240103, 20240104),
        (1, 1 + 1e-9),
        (1.0, np.nextafter(1, 2)),
        (1e-6, 1.1e-6),
        (1e300, 1.7e308),
        (0, 5e-324),
        (-np.inf, -5.0),
        (-np.inf, 5.0),
        (5.0, np.inf),
        (-np.inf, np.inf),
        (-np.inf, -1.5e308),
    ],
)
def test_close_and_extreme_values_are_separated_by_printed_threshold(learner, pair):
    X, y = make_two_value_table(*pair)
    model = learner().fit(X, y)
    assert model.predict(X).round().tolist() == y.tolist()
    threshold = float(export_text(model).split("<= ")[1].split(":")[0])
    assert pair[0] <= threshold < pair[1]
    assert np.isfinite(threshold)


@pytest.mark.parametrize(
    "wrap",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        dict,
        lambda c: pd.DataFrame(c, dtype="Int64"),
        lambda c: pl.DataFrame({"big": [*c["big"][:3], None]}),
    ],
)
def test_integers_beyond_float64_precision_are_rejected(learner, wrap):
    with pytest.raises(ValueError, match="'big'"):
        learner().fit(wrap({"big": [2**53, 2**53 + 1] * 2}), [0, 1] * 2)


def test_integer_array_beyond_float64_precision_is_rejected_unless_categorical():
    with pytest.raises(ValueError, match="'x0'"):
        ID3Classifier().fit(np.array([[2**53], [2**53 + 1]]), [0, 1])
    assert ID3Classifier(categorical_features="all").fit(np.array([[2**53], [2**53 + 1]]), [0, 1]).get_n_leaves() == 2


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("rescale", [lambda y: y + 1e9, lambda y: y * 1e-9])
def test_splits_are_invariant_to_target_offset_and_scale(criterion, rescale):
    X, y = make_mixed_table(0, 300, n_classes=0)
    y = (y > np.median(y)) * 1.0
    for pruning in (None, "cost_complexity"):
        original, rescaled = (
            CARTRegressor(criterion=criterion, pruning=pruning).fit(X, target) for target in (y, rescale(y))
        )
        np.testing.assert_array_equal(original.apply(X), rescaled.apply(X))


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, pa.table])
def test_levels_resembling_missing_markers_or_numbers_are_preserved(learner, wrap):
    levels = ["NA", "None", "nan", "007", "7", ""]
    model = learner(pruning=None).fit(wrap({"x": levels * 5}), [0, 1, 2, 3, 4, 5] * 5)
    assert model.predict(wrap({"x": levels})).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("pair", [("a", "b"), (1.5, 2.5), (dt.date(2024, 1, 1), dt.date(2024, 3, 1))])
def test_all_missing_value_sentinels_are_equivalent(learner, missing, pair):
    y, rows = [0, 0, 1, 1] * 10, [pair[0], pair[0], pair[1], None] * 10
    expected = learner().fit(pa.table({"x": rows}), y)
    X = pd.DataFrame({"x": pd.Series([missing if cell is None else cell for cell in rows], dtype=object)})
    assert_same_tree(learner().fit(X, y), expected)
    np.testing.assert_array_equal(
        predict_outputs(expected, [[missing]]), predict_outputs(expected, pl.DataFrame({"x": [None]}))
    )


@pytest.mark.parametrize(
    ("low", "high", "dtype", "printed"),
    [
        (1, 2, "Int64", "x <= 1"),
        (False, True, "boolean", "x = False"),
        (decimal.Decimal("1.10"), decimal.Decimal("1.30"), object, "x <= 1."),
        (dt.date(2024, 1, 3), dt.date(2024, 1, 4), object, "x <= 2024-01-03:"),
        (dt.datetime(2024, 1, 3, 8), dt.datetime(2024, 1, 3, 8, 0, 1), "datetime64[ns]", "x <= 2024-01-03 08:00:00:"),
        (
            pd.Timestamp("2024-01-03 08:00+01:00"),
            pd.Timestamp("2024-01-03 08:00:01+01:00"),
            None,
            "x <= 2024-01-03 07:00:00+00:00:",
        ),
        (dt.timedelta(days=1), dt.timedelta(days=2), None, "x <= 1 day, 0:00:00:"),
        ("low", "high", pd.CategoricalDtype(["low", "high"], ordered=True), "x = low"),
    ],
)
def test_column_dtypes_need_no_preprocessing(learner, low, high, dtype, printed):
    X, y = make_two_value_table(low, high, dtype)
    model = learner().fit(X, y)
    assert export_text(model).startswith(printed)
    for variant in (X, pl.from_pandas(X), pa.table(X), X.to_numpy(object).tolist()):
        assert model.predict(variant).round().tolist() == y.tolist()
        assert learner().fit(variant, y).get_n_leaves() == 2


def test_period_columns_are_treated_as_dates():
    X = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M").repeat(9)})
    assert export_text(CARTClassifier().fit(X, X.index > 8)).startswith("month <= 2024-01-16")


def test_declared_levels_are_preserved_and_ordered_categories_split_by_order():
    X = pd.DataFrame({"x": pd.Categorical(["S", "L", "M"] * 9, ["S", "M", "L", "XL"])})
    assert list(export_dict(ID3Classifier().fit(X, [0, 0, 1] * 9))["x"]) == ["S", "M", "L", "XL"]
    assert CARTClassifier().fit(X, [0, 0, 1] * 9).get_n_leaves() == 2
    assert CARTClassifier().fit(X.assign(x=X["x"].cat.as_ordered()), [0, 0, 1] * 9).get_n_leaves() == 3


def test_mixed_numeric_and_text_column_is_categorical_and_warns(learner):
    X, y = make_two_value_table(1, "many", object)
    with pytest.warns(UserWarning, match="'x' mixes"):
        model = learner().fit(X, y)
    assert model.predict(pd.DataFrame({"x": [1.0]})).round().tolist() == [0]


def test_integer_levels_match_floats_at_prediction(learner):
    X, y = np.array([[1], [2], [3]] * 10), [0, 1, 0] * 10
    assert learner(categorical_features=[0]).fit(X, y).predict(X.astype(float)).round().tolist() == y


def test_unseen_level_is_split_fractionally_or_routed_to_heavier_child():
    X, y = [["a"]] * 10 + [["b"]] * 30 + [[None]] * 10, [0] * 10 + [1] * 30 + [0] * 10
    for learner in (ID3Classifier, C45Classifier):
        np.testing.assert_allclose(learner().fit(X, y).predict_proba([["new"], [None]]), [[0.4, 0.6]] * 2)
    assert CARTClassifier().fit(X, y).predict([["new"], [None]]).tolist() == [1, 0]


def test_columns_are_matched_by_name(learner):
    X, y = make_table_for_learner(learner)
    model = learner().fit(X, y)
    np.testing.assert_array_equal(
        predict_outputs(model, X[X.columns[::-1]].assign(extra=[[1]] * len(X))), predict_outputs(model, X)
    )
    with pytest.raises(ValueError, match="lacks: 'steps'"):
        model.predict(X.drop(columns="steps"))
    with pytest.raises(ValueError, match="'smooth' held numbers in training, but now holds 'c0"):
        learner(pruning=None).fit(X, y).predict(X.assign(smooth=X["colour"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.rename(columns={"flag": "steps"}), y), "2 columns are named 'steps'"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, y[1:]), "120 rows but y has 119"),
        (lambda X, y: (X, pd.Series(y).mask(X.index < 3)), "missing .* in 3 of 120"),
        (lambda X, y: (X.assign(flag=[[1]] * len(X)), y), "'flag' holds lists"),
        (lambda X, y: (X, y, -np.ones(len(y))), "row 0 has -1"),
        (lambda X, y: (X, y, np.where(X.index == 4, np.nan, 1)), "row 4 has nan"),
        (lambda X, y: ("table.csv", y), "not str"),
    ],
)
def test_invalid_data_raises_and_preserves_fitted_model(learner, change, message):
    X, y = make_table_for_learner(learner)
    model = learner().fit(X, y)
    before = predict_outputs(model, X)
    with pytest.raises(ValueError, match=message):
        model.fit(*change(X, y))
    np.testing.assert_array_equal(predict_outputs(model, X), before)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (ID3Classifier(max_depth=0), {}, "max_depth must be"),
        (ID3Classifier(min_samples_leaf=2.5), {}, "min_samples_leaf must be"),
        (CARTClassifier(criterion="poisson"), {}, "'gini' or 'entropy'"),
        (CARTRegressor(pruning="pessimistic"), {}, "pruning must be"),
        (CARTClassifier(costs=[[0, 1], [1, 0]]), {}, "3 x 3"),
        (CARTClassifier(class_weight={"k": 2}), {}, "not one of the classes"),
        (CARTClassifier(categorical_features=["nope"]), {}, "'nope'"),
        (CARTClassifier(cv=[([0], [999])]), {}, "cv must hold"),
        (CARTRegressor(criterion="poisson"), {}, "never negative"),
        (C45Classifier(ccp_alpha=0.1), {}, "pruning='cost_complexity' does"),
        (ID3Classifier(), {"X_val": [[0] * 5], "y_val": ["k00"]}, "'reduced_error'"),
        (CARTClassifier(ccp_alpha=0.1), {"X_val": [[0] * 5], "y_val": ["k00"]}, "when ccp_alpha is given"),
        (CARTClassifier(), {"X_val": [[0] * 5]}, "together"),
    ],
)
def test_invalid_settings_raise_descriptive_errors(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_table_for_learner(type(model)), **arguments)


def test_unused_setting_warns():
    with pytest.warns(UserWarning, match="no use for confidence"):
        CARTClassifier(confidence=0.1).fit(*load_penguins())


@pytest.mark.parametrize("pruning", ["default", "pre", "reduced_error", "cost_complexity"])
def test_degenerate_data_gives_single_leaf(learner, pruning):
    model = learner(**{} if pruning == "default" else {"pruning": pruning})
    X = pd.DataFrame({"constant": 1.0, "empty": [None] * 40, "nan": np.nan, "word": "a", "useful": np.arange(40) % 2})
    assert model.fit(X[:1], [1]).get_n_leaves() == model.fit(X, [1] * 40).get_n_leaves() == 1
    assert model.fit(X.drop(columns="useful"), X["useful"]).get_n_leaves() == 1
    assert model.fit(X, X["useful"]).tree_.used_features == [4]


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_continuous_target_error_suggests_regressor(learner):
    with pytest.raises(ValueError, match="CARTRegressor"):
        learner().fit(*make_mixed_table(0, n_classes=0))


@pytest.mark.parametrize("column", ["smooth", "colour", "size"])
def test_split_on_missingness_alone(column):
    X, _ = make_mixed_table(0, 300, missing=0.3)
    text = export_text(CARTClassifier().fit(X, X[column].isna()))
    assert [line.partition(" (")[0] for line in text.splitlines()[1:]] == [
        f"{column} is not missing: 0.0%",
        f"{column} is missing: 100.0%",
    ]


def test_identifier_column_is_unused_except_by_id3_which_warns():
    X, y = load_penguins()
    X.insert(0, "tag", [f"bird {i}" for i in range(len(X))])
    for model in (CARTClassifier(), CARTClassifier(pruning=None, missing="surrogate"), C45Classifier()):
        assert 0 not in model.fit(X, y).tree_.used_features
    with pytest.warns(UserWarning, match="'tag'"):
        assert ID3Classifier().fit(X, y).tree_.used_features == [0]


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_levels", "n_classes"),
    [(2000, 2, 40, 5), (30_000, 1, 10_000, 3), (3000, 2, 0, 1000), (100, 5000, 0, 2)],
)
def test_high_cardinality_and_wide_data_fit_within_memory_limit(learner, n_rows, n_columns, n_levels, n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(0, n_levels or 1000, (n_rows, n_columns))
    y = X[:, 0] % n_classes if n_levels else X[:, 0] * n_classes // 1000
    model = learner(categorical_features="all" if n_levels else "auto")
    assert measure_peak_bytes(lambda: model.fit(X, y)) < 400e6
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize(
    "model", [ID3Classifier(), CARTClassifier(textbook=True, pruning=None), CARTRegressor(textbook=True, pruning=None)]
)
def test_tree_of_depth_5000_supports_serialization_pruning_and_export(model):
    X, y = make_chain_table()
    assert model.fit(X, y).get_depth() == 5000
    hornbeam.save(model, "deep.json")
    for restored in (hornbeam.load("deep.json"), pickle.loads(pickle.dumps(model))):
        assert restored.predict(X).tolist() == y.tolist()
    assert len(re.findall(r"x [<>]", export_text(model))) == 10_000
    assert hornbeam.prune(model, nodes=[4000]).get_depth() == 2000
    assert hornbeam.prune(model, leaves=9).get_n_leaves() <= 9
    assert len(hornbeam.rules(model)) == len(hornbeam.explain(model, X[-1:])[0].path) == 5001
    assert "x" in export_dict(model)
    assert hornbeam.export_graphviz(model).count("->") == 10_000
    assert hornbeam.plot_tree(model).height < 5000


def test_subtree_raising_handles_depth_5000():
    X, y = make_chain_table()
    assert ID3Classifier(pruning="pessimistic", weights="counts").fit(X, y, [9] * len(y)).get_depth() == 5000


def test_xor_is_learned():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for model in (ID3Classifier(), ID3Classifier(categorical_features="all"), CARTClassifier(pruning=None)):
        assert model.fit(X, y).score(X, y) == 1
    assert CARTClassifier().fit(X * 75, y * 75).score(X, y) == 1
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    assert (
        CARTClassifier().fit(points[:400], points[:400].prod(axis=1) > 0).score(points, points.prod(axis=1) > 0) > 0.95
    )


@pytest.mark.parametrize("seed", range(5))
def test_rare_class_split_survives_pruning(seed):
    X, _ = make_mixed_table(seed, 3000, missing=0, n_levels=10)
    y = np.random.default_rng(seed + 100).random(3000) < np.where(X["colour"] == "c03", 0.3, 0.02)
    assert "colour = c03" in export_text(CARTClassifier().fit(X, y))


@pytest.mark.parametrize("leaves", [2, 3, 17, 40])
def test_max_leaf_nodes_is_met_exactly(learner, leaves):
    X, y = make_table_for_learner(learner, n_rows=600, missing=0)
    textbook = {"textbook": True} if learner is C45Classifier else {}
    assert (
        learner(max_leaf_nodes=leaves, pruning=None, **textbook).fit(X[["smooth", "steps"]], y).get_n_leaves() == leaves
    )


def test_weights_are_scale_invariant_and_zero_weight_rows_are_ignored(learner):
    X, y = make_table_for_learner(learner, n_rows=300)
    weights = np.random.default_rng(0).uniform(1, 5, 300) * (X["colour"] != "c01") * (y != y[0])
    expected = learner().fit(X[weights > 0], y[weights > 0], weights[weights > 0])
    for scale in (1 / weights.sum(), 40_000):
        model = learner().fit(X, y, weights * scale)
        np.testing.assert_array_equal(model.apply(X), expected.apply(X))
    assert_same_tree(learner().fit(X, y, np.full(300, 1 / 300)), learner().fit(X, y))


def test_large_frequency_weights_give_exact_node_counts(learner):
    model = learner(weights="counts").fit(
        [["a"], ["a"], ["b"], ["b"]], [0, 1, 0, 1], [200_000, 50_000, 60_000, 140_000]
    )
    assert model.tree_.nodes["count"].tolist() == [450_000, 250_000, 200_000]


@pytest.mark.parametrize("model", [C45Classifier(), C45Classifier(textbook=True), ID3Classifier()])
def test_memory_is_bounded_with_missing_values_in_every_column(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 12))
    y, X[rng.random(X.shape) < 0.3] = X[:, :4].sum(axis=1) + rng.normal(size=5000) > 0, np.nan
    assert measure_peak_bytes(lambda: model.fit(X, y)) < 100 * X.nbytes


def test_array_layout_does_not_affect_tree_and_input_is_not_mutated(learner):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 8, (200, 3)) / 4, rng.integers(0, 2, 200)
    read_only, before = X.copy(), (X.copy(), y.copy())
    read_only.flags.writeable = False
    expected = learner(pruning=None).fit(X, y)
    for variant in (
        read_only,
        np.repeat(X, 2, axis=1)[:, ::2],
        np.asfortranarray(X),
        X.astype(np.float32),
        X.astype(">f8"),
        sparse.csr_array(X),
        X.tolist(),
    ):
        assert_same_tree(learner(pruning=None).fit(variant, y.astype(">i4")), expected, exact=True)
        np.testing.assert_array_equal(expected.predict(variant), expected.predict(X))
    np.testing.assert_equal((X, y), before)


def test_exceeding_size_limits_raises(monkeypatch):
    for shape, dimension in (((limits.MAX_ROWS + 1, 1), "rows"), ((2, limits.MAX_COLUMNS + 1), "columns")):
        with pytest.raises(ValueError, match=f"too many {dimension}"):
            ID3Classifier().fit(np.broadcast_to(0.0, shape), [0, 1])
    with pytest.raises(ValueError, match="too many classes"):
        ID3Classifier().fit(np.zeros((limits.MAX_CLASSES + 1, 1)), np.arange(limits.MAX_CLASSES + 1))
    monkeypatch.setattr(limits, "MAX_NODES", 500)
    monkeypatch.setattr(limits, "MAX_LEVELS", 100)
    X = np.random.default_rng(0).integers(0, 100, (300, 2))
    with pytest.raises(ValueError, match="too many nodes"):
        ID3Classifier(categorical_features="all").fit(X, np.arange(300) % 2)
    with pytest.raises(ValueError, match="too many levels in column 'x0'"):
        ID3Classifier(categorical_features="all").fit(X + np.arange(300)[:, None], np.arange(300) % 2)
