"""Every export, executed by its target engine, reproduces the model's predictions."""

import contextlib
import datetime as dt
import functools
from dataclasses import replace

import engines
import numpy as np
import pandas as pd
import pytest
from databases import DATABASES, TABLE, convert_to_arrow
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    LEARNERS,
    load_penguins,
    make_chain_table,
    make_edge_case_rows,
    make_mixed_table,
    make_special_character_table,
    make_sum_table,
    make_survival_table,
    make_table_for_learner,
)

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    CHAIDClassifier,
    CHAIDRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    SurvivalTree,
    TreeSumClassifier,
    TreeSumRegressor,
    build_scorecard,
    compute_reason_codes,
    edit,
    export_onnx,
    export_python,
    export_sql,
    load,
    read_table,
    refit,
)
from hornbeam.cli import main

MODELS = {
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "cart": CARTClassifier,
    "unpruned": functools.partial(CARTClassifier, pruning=None),
    "surrogates": functools.partial(CARTClassifier, pruning=None, missing="surrogate"),
}
CONSTRAINED_MODELS = [
    CARTClassifier(
        threshold=0.2, event="k00", monotonic={"smooth": "decreasing"}, first_splits=["colour in {c01}", "steps"]
    ),
    CARTClassifier(ordered={"colour": ["c03", "c01", "c00", "c04", "c02"]}, rounding={"smooth": 0.25}),
    CARTClassifier(pruning=None, max_leaf_nodes=12, search="lookahead", min_weight_fraction_leaf=0.02),
    C45Classifier(threshold=0.2),
    C45Classifier(threshold=0.8, event="k00"),
]


def is_unsupported(engine, model):
    """Return whether exporting `model` for `engine` must raise `ValueError`."""
    has_times = any(column.is_time for column in model.model_.used_columns)
    if not hasattr(model, "tree_"):
        is_large = hasattr(model, "n_estimators")
        return engine == "pmml" and (
            is_large or has_times or (model.model_.costs is not None and len(model.classes_) > 2)
        )
    tree = model.tree_
    if engine == "onnx":
        return (
            model.model_.predictor.is_fractional or ((tree.nodes["n_tests"] > 1) | (tree.nodes["n_children"] > 2)).any()
        )
    return engine == "pmml" and (model.model_.predictor.is_fractional or has_times or tree.depth > 80)


def make_engine_param(engine, *marks):
    """Return a parameter for `engine` with `marks` and an xdist group, so that the engine starts only once."""
    return pytest.param(engine, marks=[pytest.mark.xdist_group(engine), *marks])


@pytest.fixture(
    scope="module",
    params=[
        *map(make_engine_param, ["sqlite", "duckdb", "postgres", "python", "onnx"]),
        *(make_engine_param(engine, pytest.mark.heavy) for engine in ["mysql", "clickhouse", "spark", "pmml"]),
    ],
)
def check_export(request):
    name = request.param
    with engines.connect(name) if name in DATABASES else contextlib.nullcontext() as database:
        run = functools.partial(engines.run_sql, database, name) if database else getattr(engines, f"run_{name}")

        def check_export(model, X):
            if is_unsupported(name, model):
                with pytest.raises(
                    ValueError, match=r"export to SQL(, PMML)? or Python|PMML needs a single tree or a tree sum"
                ):
                    run(model, X)
                return
            if database:
                [(rows_checked, differences)] = database.rows(export_sql(model, name, proof=True))
                assert (rows_checked > bool(model.model_.used_features), differences) == (True, 0)
                if not database.stores_infinity:
                    X = X[~np.isinf(X.select_dtypes("floating")).any(axis=1)]
            predictions, probabilities, leaves = run(model, X)
            if is_tree := hasattr(model, "tree_"):
                np.testing.assert_array_equal(leaves, model.apply(X))
            if probabilities is None:  # a sum's additions may be made in another order
                tolerances = {"rtol": 1e-15} if is_tree else {"rtol": 1e-12, "atol": 1e-12}
                np.testing.assert_allclose(np.array(predictions, float), model.predict(X), **tolerances)
            else:
                assert list(predictions) == model.predict(X).tolist()
                np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-12)

        check_export.engine, check_export.database = name, database
        yield check_export


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "table", [load_penguins, make_special_character_table, functools.partial(make_mixed_table, 3, n_levels=40)]
)
def test_export_handles_missing_values_unseen_levels_thresholds_and_special_names(check_export, kind, table):
    X, y = table()
    X = X.astype(dict.fromkeys(X.select_dtypes("integer"), float))
    model = MODELS[kind]().fit(X, y)
    check_export(model, make_edge_case_rows(model, X))


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("event", TreeSumClassifier()),
        ("event", TreeSumClassifier(event="no", threshold=0.8)),
        ("event", TreeSumClassifier(costs=[[0, 1], [5, 0]])),
        ("classes", TreeSumClassifier()),
        ("classes", TreeSumClassifier(costs=[[0, 1, 1], [3, 0, 3], [1, 1, 0]])),
        ("mean", TreeSumRegressor()),
        ("count", TreeSumRegressor(criterion="poisson")),
        ("count", TreeSumRegressor(criterion="tweedie")),
        ("count", GradientBoostingRegressor(n_estimators=3, criterion="tweedie")),
        ("noise", TreeSumClassifier()),
        ("event", GradientBoostingClassifier(n_estimators=60, max_leaf_nodes=3, event="no", threshold=0.8)),
        ("classes", GradientBoostingClassifier(n_estimators=3)),
        ("count", GradientBoostingRegressor(n_estimators=3, criterion="poisson")),
        ("mean", GradientBoostingRegressor(n_estimators=2, min_samples_leaf=1000)),
        ("event", RandomForestClassifier(n_estimators=4, max_depth=4, costs=[[0, 1], [5, 0]])),
        ("classes", RandomForestClassifier(n_estimators=3, max_depth=4)),
        ("mean", RandomForestRegressor(n_estimators=3, max_depth=5)),
    ],
)
def test_export_matches_ensemble(check_export, kind, model):
    X, y = make_sum_table(kind)
    check_export(model.fit(X, y), make_edge_case_rows(model, X[:100]))


@pytest.mark.parametrize(
    ("learner", "class_count", "split"),
    [
        (CHAIDClassifier, 3, "colour in {c00, c03} | {c01} | missing"),
        (CHAIDClassifier, 2, "size <= S | L | missing"),
        (CHAIDRegressor, 0, "steps <= 0 | 2 | 3 | missing"),
    ],
)
def test_export_matches_chaid(check_export, learner, class_count, split):
    X, y = make_mixed_table(0, 900, n_classes=class_count)
    model = learner(first_splits=[split], min_samples_leaf=10, min_samples_split=20).fit(X, y)
    check_export(model, make_edge_case_rows(model, X[:200]))


def test_export_gives_relative_hazard(check_export):
    X, y, duration = make_survival_table(0)
    model = SurvivalTree(pruning=None, max_depth=3).fit(X, y, duration=duration)
    check_export(model, make_edge_case_rows(model, X[:100]))


def test_export_of_tree_sum_handles_special_names(check_export):
    X, y = make_special_character_table()
    model = TreeSumClassifier().fit(pd.concat([X] * 5), np.tile(y, 5))
    assert model.n_splits_
    check_export(model, make_edge_case_rows(model, X))


@pytest.mark.parametrize("event", ["yes", "no"])
def test_scorecard_in_sql_equals_the_sum_of_its_table(check_export, event):
    X, y = make_sum_table("event")
    model = TreeSumClassifier(max_depth=1, event=event).fit(X, y)
    scorecard, X = build_scorecard(model), make_edge_case_rows(model, X[:100])
    if not (database := check_export.database):
        with pytest.raises(ValueError, match="not Scorecard"):
            getattr(engines, f"run_{check_export.engine}")(scorecard, X)
        return
    X = X[~np.isinf(X.select_dtypes("floating")).any(axis=1)].reset_index(drop=True)
    database.load(convert_to_arrow(X.assign(key=range(len(X)))))
    _, points, probabilities = zip(
        *sorted(database.rows(export_sql(scorecard, check_export.engine, TABLE, keep="key")))
    )
    assert list(points) == scorecard.compute_points(X).tolist()
    np.testing.assert_allclose(np.array(probabilities, float), scorecard.compute_probability(points))
    assert database.rows(export_sql(scorecard, check_export.engine, proof=True))[0][1] == 0


@pytest.mark.parametrize(
    ("model", "is_scorecard"),
    [
        (CARTClassifier(pruning=None, max_depth=4), False),
        (CARTClassifier(pruning=None, max_depth=3, missing="surrogate"), False),
        (C45Classifier(max_depth=3), False),
        (CHAIDClassifier(first_splits=["smooth <= -1 | 0 | missing"]), False),
        (CARTClassifier(min_samples_leaf=1000), False),
        (TreeSumClassifier(), False),
        (TreeSumClassifier(max_depth=1), True),
    ],
)
def test_reasons_in_sql_equal_the_librarys(check_export, model, is_scorecard):
    if not (database := check_export.database):
        pytest.skip("reasons are exported only to SQL")
    X, y = make_mixed_table(2, 900, n_classes=2, n_levels=10)
    exported = build_scorecard(model.fit(X, y)) if is_scorecard else model.fit(X, y)
    X = make_edge_case_rows(model, X[:100])
    X = X[~np.isinf(X.select_dtypes("floating")).any(axis=1)].reset_index(drop=True)
    wording = 'R1\'); DROP TABLE t; -- \\ "é" %s'
    options = {"reason_codes": {"steps": wording, "flag": wording, "size": wording.lower()}}
    database.load(convert_to_arrow(X.assign(key=range(len(X)))))
    rows = sorted(
        database.rows(export_sql(exported, check_export.engine, TABLE, keep="key", reason_count=3, **options))
    )
    assert [tuple(row[-3:]) for row in rows] == compute_reason_codes(exported, X, 3, **options).rows()
    assert database.rows(export_sql(exported, check_export.engine, proof=True, reason_count=3, **options))[0][1] == 0


def test_export_handles_high_cardinality_splits(check_export):
    X, y = make_mixed_table(0, 3000, n_levels=300)
    model = CARTClassifier(textbook=True, pruning=None, max_depth=5).fit(X, y)
    assert model.tree_.tests["n_routes"].max() > 250
    check_export(model, X[:400])


@pytest.mark.parametrize("model", CONSTRAINED_MODELS)
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_export_matches_constrained_and_edited_models(check_export, model, seed):
    X, y = make_mixed_table(seed, 200, n_classes=2)
    check_export(model.fit(X, y), make_edge_case_rows(model, X))
    leaf = int(np.argmax(model.tree_.nodes["count"] * model.tree_.is_leaf))
    editor = edit(model, X, y).grow(leaf, depth=2)
    check_export(refit(editor.model, X[:40], y[:40]), make_edge_case_rows(model, X))


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    learner=st.sampled_from(LEARNERS),
    pruning=st.sampled_from([None, "reduced_error", "cost_complexity"]),
)
def test_export_matches_model_on_random_tables(check_export, seed, learner, pruning):
    X, y = make_table_for_learner(learner, seed, n_rows=60)
    model = learner(pruning=pruning, **{"missing": "surrogate"} if seed % 2 and learner in LEARNERS[2:] else {}).fit(
        X, y
    )
    check_export(model, make_edge_case_rows(model, X))


@pytest.mark.parametrize("kind", ["c45", "unpruned"])
def test_export_handles_temporal_boolean_and_integer_coded_columns(check_export, kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 30, 300), "D"),
            "moment": pd.Timestamp("2024-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(0, 10**5, 300), "ms"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, 300), "s"),
            "flag": pd.array(rng.random(300) < 0.5),
            "code": pd.array(rng.integers(0, 5, 300)),
        }
    )
    y = (X["day"].dt.day > 15) * 1 + (X["moment"].dt.minute > 0) + (X["wait"].dt.days > 5) + X["flag"] + X["code"] % 2
    model = MODELS[kind](categorical_features=["code"]).fit(X, y)
    assert model.tree_.used_features == [0, 1, 2, 3, 4]
    check_export(model, pd.concat([X, X.mask(rng.random(X.shape) < 0.2), X.assign(code=pd.array([9] * 300))]))


@pytest.mark.parametrize("kind", ["id3", "unpruned"])
def test_export_preserves_full_threshold_precision(check_export, kind):
    values = np.array(
        [-np.inf, -1e300, -1 / 3, 1e-300, 1e-6, 0.1, 0.3, 1.0, np.nextafter(1, 2), 1 + 1e-9, 2.0**60, 1e300, np.inf]
    )
    X = pd.DataFrame({"x": values})
    model = MODELS[kind]().fit(X, np.arange(len(values)) % 2 == 0)
    check_export(model, make_edge_case_rows(model, X))


@pytest.mark.parametrize("kind", ["c45", "unpruned"])
def test_export_applies_merged_spellings(check_export, kind):
    X, y = load_penguins("island")
    model = MODELS[kind]().fit(X[["species"]], y)
    column = replace(model.model_.schema.columns[0], spellings={"GENTOO ": "Gentoo", "NA": None})
    model.model_ = replace(model.model_, schema=replace(model.model_.schema, columns=(column,)))
    rows = pd.DataFrame({"species": ["Gentoo", "GENTOO ", None, "NA", "Emperor"]})
    assert model.predict_proba(rows)[[0, 2]].tolist() == model.predict_proba(rows)[[1, 3]].tolist()
    check_export(model, rows)


@pytest.mark.parametrize("options", [[], ["--categorical", "x"], ["--algorithm", "c45"]])
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_export_treats_numeric_sentinel_as_missing(check_export, options, file_format):
    table = pd.DataFrame({"x": [1, 2, 2, 3, -999] * 20, "y": list("abbbb") * 20})
    getattr(table, f"to_{file_format}")("table", index=False)
    assert main(["fit", "table", "--na", "-999", "--no-estimate", "--output", "model.json", *options]) == 0
    model, rows = load("model.json"), pd.DataFrame({"x": [-999, np.nan, 1]})
    assert model.predict(rows).tolist() == model.predict(rows.to_numpy()).tolist() == ["b", "b", "a"]
    check_export(model, rows)


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
def test_export_handles_text_columns_with_missing_value_tokens(check_export, algorithm):
    rng = np.random.default_rng(0)
    size, day, colour = rng.integers(0, 9, 400), rng.integers(10, 19, 400), rng.choice(["red", "blue"], 400)
    table = pd.DataFrame(
        {"size": size / 10, "day": [f"1969-12-{day_number}" for day_number in day], "colour": colour}
    ).map(str)
    table = table.mask(rng.random(table.shape) < 0.1, "NA")
    table.assign(y=(size > 3) * 1 + (day > 13) + (colour == "red")).to_csv("table.csv", index=False)
    assert main(["fit", "table.csv", "--algorithm", algorithm, "--no-estimate", "--output", "model.json"]) == 0
    model = load("model.json")
    assert model.tree_.used_features == [0, 1, 2]
    typed_table = read_table("table.csv", model).to_pandas()[list(table)]
    check_export(model, typed_table)
    if check_export.database:
        check_export(model, table)


@pytest.mark.parametrize("learner", LEARNERS)
def test_export_handles_single_leaf_tree(check_export, learner):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    check_export(learner().fit(X, [7, 7]), X)


def test_export_handles_costs_and_missingness_splits(check_export):
    X, y = make_mixed_table(0, 300, missing=0.3, n_classes=2)
    y[X["colour"].isna() | X["smooth"].isna() | X["size"].isna()] = "k00"
    model = CARTClassifier(costs=[[0, 1], [5, 0]]).fit(X, y)
    check_export(model, make_edge_case_rows(model, X))


@pytest.mark.parametrize("kind", [pytest.param("id3", marks=pytest.mark.heavy), "unpruned"])
def test_export_handles_very_deep_tree(check_export, kind):
    depth = (
        300 if check_export.engine in ("clickhouse", "spark") else 5000
    )  # these two take minutes to plan a longer query
    X, y = make_chain_table(depth)
    model = MODELS[kind](**{"textbook": True} if kind == "unpruned" else {}).fit(X, y)
    assert model.get_depth() == depth
    check_export(model, X.iloc[[0, 1, 2, 200, depth - 1]])


@pytest.mark.parametrize("kind", ["id3", "unpruned"])
def test_export_distinguishes_levels_regardless_of_collation_and_escaping(check_export, kind):
    levels = ["a", "A", "á", "a ", "a  ", " a", "ss", "ß", "${x}", "$(x)", "&x", "\\", "a\\nb", "a\nb", "😀", "😁"]
    X = pd.DataFrame({"level": levels * 3})
    model = MODELS[kind]().fit(X, np.arange(len(X)) % len(levels))
    assert model.get_n_leaves() == len(levels)
    check_export(model, X)


MICROSECONDS = pd.to_timedelta([0, 1, 2, 400_000, 499_999, 500_000, 999_499, 999_999, 1_000_000], "us")
TIMES = {
    "dates": [dt.date(year, 1, day) for year in (1905, 1969, 1970, 2200) for day in (1, 2, 3)],
    "moments": (pd.Timestamp("2024-03-10 02:30") + MICROSECONDS),
    "moments_before_1970": (pd.Timestamp("1960-01-01") + MICROSECONDS),
    "instants": (pd.Timestamp("2024-11-03 05:59:59", tz="UTC") + MICROSECONDS),
    "times_of_day": (pd.Timestamp("2024-01-01 14:30") + MICROSECONDS).time,
    "durations": MICROSECONDS.append([-MICROSECONDS[1:], MICROSECONDS + pd.Timedelta(days=30)]),
}


@pytest.mark.parametrize("kind", ["id3", "unpruned"])
@pytest.mark.parametrize("times", TIMES)
def test_export_preserves_microsecond_precision(check_export, kind, times):
    X = pd.DataFrame({"when": TIMES[times]})
    model = MODELS[kind]().fit(X, np.arange(len(X)) % 2)
    assert model.get_n_leaves() == len(X)
    check_export(model, X.reindex(range(len(X) + 1)))


@pytest.mark.parametrize("kind", ["c45", "cart"])
def test_export_matches_model_on_float32_threshold_values(check_export, kind):
    X = pd.DataFrame({"x": np.repeat(np.arange(-9, 10) / 10, 40)})
    model = MODELS[kind]().fit(X, np.repeat(np.arange(19) % 3, 40))
    threshold_rows = pd.DataFrame({"x": model.tree_.tests["threshold"]}).astype("float32")
    assert (model.apply(threshold_rows) != model.apply(threshold_rows.astype(float))).any()
    check_export(model, threshold_rows.astype(float))
    if check_export.database and check_export.database.stores_float32:  # the other engines are given doubles
        check_export(model, threshold_rows)


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["c45", "cart"])
def test_export_matches_model_on_large_table(check_export, kind):
    X = make_mixed_table(1, 500_000 if check_export.database else 5_000)[
        0
    ]  # the others are called for one row at a time
    check_export(MODELS[kind]().fit(*make_mixed_table(0, 1500)), X)


def test_matrix_model_takes_one_onnx_input_or_python_sequence():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model, module = CARTRegressor(pruning=None).fit(X, X[:, 0]), {}
    session = engines.create_onnx_session(export_onnx(model))
    np.testing.assert_array_equal(session.run(["prediction"], {"X": X})[0], X[:, 0])
    exec(export_python(model), module)
    assert [module["predict"](row) for row in X] == X[:, 0].tolist()
