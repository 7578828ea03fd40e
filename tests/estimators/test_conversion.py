"""Compare the result of `from_sklearn` with the source tree."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import AdaBoostRegressor, ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from hornbeam import (
    CARTClassifier,
    DataWarning,
    drift,
    edit,
    estimate,
    export_html,
    export_python,
    export_text,
    from_sklearn,
    load,
    prune,
    report,
    save,
)
from hornbeam.estimators import conversion


def build_numeric_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)) * [1, 1e6, 1e-3], columns=["a", "b", "c"])
    y = (X["a"] + rng.normal(size=600) > 0) * 1 + (X["c"] > 0)
    X.loc[rng.random(600) < 0.1 * y, "a"] = np.nan
    return X, y


def build_threshold_rows(tree, X):
    """Return rows that reach each split of `tree`, with values at and next to its threshold and float32 midpoints."""
    paths, rows = tree.decision_path(X).toarray(), []
    for node in np.flatnonzero((tree.tree_.feature >= 0) & np.isfinite(tree.tree_.threshold)):
        threshold = tree.tree_.threshold[node]
        float32_values = np.float32(threshold) + np.spacing(np.float32(threshold)).astype(float) * np.arange(-3, 4) / 2
        for value in [
            np.nan,
            threshold,
            *float32_values,
            *np.nextafter(float32_values, np.inf),
            *np.nextafter(float32_values, -np.inf),
        ]:
            rows.append(X.to_numpy()[paths[:, node].argmax()].copy())
            rows[-1][tree.tree_.feature[node]] = value
    return pd.DataFrame(rows, columns=X.columns)


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeClassifier(max_depth=7),
        DecisionTreeClassifier(criterion="log_loss", class_weight="balanced", max_leaf_nodes=30),
        DecisionTreeRegressor(min_samples_leaf=5),
        DecisionTreeRegressor(criterion="poisson", max_depth=5),
    ],
)
def test_predictions_match_sklearn_after_save_and_export(tree):
    X, y = build_numeric_table()
    tree.set_params(random_state=0).fit(X, y)
    save(from_sklearn(tree), "model.json")
    model, rows = load("model.json"), pd.concat([X, build_threshold_rows(tree, X)])
    for batch in (rows, rows.astype(np.float32)):
        np.testing.assert_array_equal(model.predict(batch), tree.predict(batch))
    if hasattr(tree, "classes_"):
        np.testing.assert_allclose(model.predict_proba(rows), tree.predict_proba(rows), atol=1e-12)
    exported = {}
    exec(export_python(model), exported)
    assert [exported["predict"](row) for row in rows.to_dict("records")] == tree.predict(rows).tolist()


def test_converted_model_supports_export_pruning_editing_and_report():
    X, y = build_numeric_table()
    model = from_sklearn(DecisionTreeClassifier(max_depth=3).fit(X, y > 1), target_name="late")
    assert "late" in export_text(model)
    assert "late" in export_html(model)
    assert prune(model, leaves=2).get_n_leaves() == edit(model, X, y > 1).grow(0, depth=1).model.get_n_leaves() == 2
    report(model, X, y > 1, "report.html", challenger=False)


def build_categorical_table(missing):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, 900)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=900),
            "region": pd.Series([f"r{code}" for code in codes], dtype=object).mask(codes == 7, missing),
            "plan": pd.Categorical(rng.choice([30, 10, 20], 900)),
        }
    )
    return X, (rng.normal(size=40)[codes] + X["x"] + (X["plan"] == 20) + rng.normal(size=900)).to_numpy()


@pytest.mark.parametrize("missing", [np.nan, None, "r7"])
@pytest.mark.parametrize("learner", [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier])
def test_categorical_splits_give_the_same_predictions(learner, missing):
    X, y = build_categorical_table(np.nan if missing is None else missing)
    if missing is None:
        X["region"] = pd.Series([None if pd.isna(level) else level for level in X["region"]], dtype=object)
    tree = learner(categorical_features=["region", "plan"], random_state=0)
    tree.fit(X, y if learner is DecisionTreeRegressor else y > 0)
    save(from_sklearn(tree), "model.json")
    shuffled = X.assign(region=X["region"].iloc[::-1].set_axis(X.index))
    rows = pd.concat([X, shuffled, X.assign(region=pd.Series(["new"] * len(X), dtype=object))])
    with pytest.warns(DataWarning, match="never saw"):
        np.testing.assert_array_equal(load("model.json").predict(rows), tree.predict(rows))
    assert "region in {" in export_text(load("model.json"))


def test_unknown_node_field_is_rejected(monkeypatch):
    monkeypatch.setattr(conversion, "_KNOWN_NODE_FIELDS", conversion._KNOWN_NODE_FIELDS - {"left_cat_bitset"})
    with pytest.raises(ValueError, match="the field 'left_cat_bitset', which Hornbeam does not know"):
        from_sklearn(DecisionTreeClassifier().fit(*build_numeric_table()))


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 2},
        {"max_leaf_nodes": 6, "class_weight": "balanced"},
        {"min_samples_leaf": 0.1, "criterion": "log_loss"},
        {"ccp_alpha": 0.01},
        {"min_impurity_decrease": 0.01},
        {"max_depth": 2, "monotonic_cst": [1, 0, 0]},
    ],
)
def test_converted_settings_reproduce_fit(settings):
    X, y = build_numeric_table()
    X, y = X.fillna(0), y > 0
    tree = DecisionTreeClassifier(random_state=0, **settings).fit(X, y)
    save(from_sklearn(tree), "model.json")
    np.testing.assert_allclose(clone(load("model.json")).fit(X, y).predict_proba(X), tree.predict_proba(X))
    expected = cross_val_score(tree, X, y, scoring="roc_auc").mean()
    assert estimate(load("model.json"), X, y).to_dict()["auc"] == pytest.approx(expected, abs=0.04)


def test_estimate_and_report_reject_irreproducible_fit():
    X, y = build_numeric_table()
    save(from_sklearn(ExtraTreeClassifier(max_depth=2).fit(X, y)), "model.json")
    with pytest.raises(ValueError, match="splitter='random'"):
        estimate(load("model.json"), X, y)
    with pytest.raises(ValueError, match="splitter='random'"):
        report(load("model.json"), X, y, "report.html")


def test_grid_search_is_unwrapped_and_pipeline_error_suggests_last_step():
    X, y = build_numeric_table()
    grid = {"max_depth": [1, 2]}
    search = GridSearchCV(CARTClassifier(pruning=None), grid).fit(X, y)
    assert export_text(search) == export_text(search.best_estimator_)
    assert prune(search, leaves=2).get_n_leaves() == 2
    converted = from_sklearn(GridSearchCV(DecisionTreeClassifier(), grid).fit(X.to_numpy(), y), ["p", "q", "r"])
    assert (converted.max_depth, converted.feature_names_in_.tolist()) == (2, ["p", "q", "r"])
    with pytest.raises(ValueError, match=r"not Pipeline; pass its last step, pipeline\[-1\]"):
        export_text(make_pipeline(CARTClassifier()).fit(X, y))
    with pytest.raises(ValueError, match=r"hornbeam\.from_sklearn"):
        export_text(DecisionTreeClassifier().fit(X, y))


@pytest.mark.parametrize("value", ["from_dtype", None])
def test_categorical_features_accepts_sklearn_values(value):
    X, y = build_categorical_table(np.nan)
    expected = export_text(CARTClassifier().fit(X, y > 0))
    assert export_text(CARTClassifier(categorical_features=value).fit(X, y > 0)) == expected


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (AdaBoostRegressor(), "not AdaBoostRegressor"),
        (DecisionTreeRegressor(), "not fitted"),
        (DecisionTreeRegressor().fit([[0], [1]], [[0, 1], [1, 0]]), "one target"),
    ],
)
def test_unsupported_estimators_are_rejected(estimator, message):
    with pytest.raises(ValueError, match=message):
        from_sklearn(estimator)


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(25, oob_score=True, class_weight="balanced_subsample"),
        RandomForestRegressor(8, categorical_features=["level"]),
        ExtraTreesClassifier(8, max_leaf_nodes=20),
        RandomForestRegressor(8, max_samples=0.5),
        RandomForestRegressor(8, max_depth=3, monotonic_cst=[1, 0, 0, 0]),
    ],
)
def test_converted_forest_predicts_the_same_after_saving(forest):
    X, y = build_numeric_table()
    X["level"] = (y + np.arange(len(y)) % 3) % 4
    X = X if forest.monotonic_cst is None else X.fillna(0)
    save(from_sklearn(forest.set_params(random_state=0).fit(X[::2], y[::2])), "model.json")
    converted, method = load("model.json"), "predict_proba" if hasattr(forest, "classes_") else "predict"
    np.testing.assert_allclose(getattr(converted, method)(X), getattr(forest, method)(X), atol=1e-12)
    assert getattr(converted, "oob_score_", None) == getattr(forest, "oob_score_", None)
    assert [tree.get_n_leaves() for tree in converted.estimators_] == [tree.get_n_leaves() for tree in forest]
    with pytest.raises(ValueError, match="imported forest"):
        drift(converted, X)
