"""Every view gives the same figures for each node, in any combination of features. Each new feature joins this test."""

import html
import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import engines
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from support import make_survival_table, predict_outputs

import hornbeam
from hornbeam.learners.inputs import read_inputs
from hornbeam.presentation.terms import list_terms
from hornbeam.reporting.document import ReportTable
from hornbeam.reporting.segments import build_ensemble_section, build_tree_section
from hornbeam.reporting.validation import build_report_context
from hornbeam.utils.formatting import describe_p_value, format_amount, format_p_value, format_percent
from hornbeam.workbench.session import Session

ROW_COUNT = 300
KINDS = ("event", "classes", "mean", "median", "rate")
NUMERIC_KINDS = ("mean", "median", "rate", "amount")


@dataclass
class Case:
    kind: str
    model: Any
    X: pd.DataFrame
    y: np.ndarray
    columns: dict  # `sample_weight` and `exposure`, where they are drawn


def draw_rows(rng, kind, weighting, has_missing):
    X = pd.DataFrame({"a": rng.normal(size=ROW_COUNT), "b": rng.choice(list("pqrs"), ROW_COUNT)})
    X["c"] = X["a"].round() + rng.integers(0, 3, ROW_COUNT)
    signal = (X["a"] + (X["b"] < "r") + rng.normal(size=ROW_COUNT)).to_numpy()
    columns = {}
    if weighting is not None:
        columns["sample_weight"] = rng.integers(0, 5, ROW_COUNT) * (1 if weighting == "counts" else 2.5)
    if kind == "amount":
        y = rng.gamma(2, np.exp(signal / 2))
    elif kind == "rate":
        columns["exposure"] = rng.uniform(0.1, 3, ROW_COUNT)
        y = rng.poisson(np.exp(signal / 2) * columns["exposure"])
    else:
        y = {"event": np.where(signal > 1.5, "yes", "no"), "classes": np.digitize(signal, [0, 1])}.get(kind, signal + 9)
    if kind == "mean" and rng.random() < 0.5:
        y[np.flatnonzero(columns.get("sample_weight", y))[0]] = 900.0  # an outlier, which the search caps
    return X.mask(rng.random(X.shape) < 0.1 * has_missing), y, columns


def draw_case(seed, kind, is_chaid):
    rng = np.random.default_rng(seed)
    weighting, has_missing = (None, "relative", "counts")[rng.integers(3)], rng.random() < 0.5
    X, y, columns = draw_rows(rng, kind, weighting, has_missing)
    settings = {"max_depth": 3, "cv": 3, "weights": weighting or "relative"}
    optional = {"missing": "surrogate", "rounding": {"a": 0.25}, "first_splits": ["b in {p, q}"], "shrinkage": 5}
    optional |= {"min_weight_fraction_leaf": 0.05} | ({} if kind == "classes" else {"monotonic": {"a": "increasing"}})
    if kind in ("event", "classes"):
        optional |= {"class_weight": "balanced", "costs": (1 - np.eye(len(set(y)))) * np.arange(1, len(set(y)) + 1)}
    elif kind == "median":
        settings["criterion"] = "absolute_error"
    elif kind == "amount":
        settings["criterion"] = rng.choice(["gamma", "tweedie"]).item()
    settings |= {name: value for name, value in optional.items() if rng.random() < 0.3}
    learner = hornbeam.CARTClassifier if kind in ("event", "classes") else hornbeam.CARTRegressor
    groups = rng.integers(0, 20, ROW_COUNT) if rng.random() < 0.3 else None
    if is_chaid:
        learner = hornbeam.CHAIDClassifier if kind in ("event", "classes") else hornbeam.CHAIDRegressor
        settings = {name: value for name, value in settings.items() if name in learner().get_params()}
        settings |= {"min_samples_leaf": 15, "min_samples_split": 30, "pruning": "cost_complexity"}
    model = learner(**settings).fit(X, y, groups=groups, **columns)
    if not is_chaid:
        check_trace_and_details(model, X, y, groups, columns)
    change = rng.choice(["none", "prune", "refit", "edit"])
    if change == "prune":
        model = hornbeam.prune(model, leaves=3)
    elif change == "refit":
        X, y, columns = draw_rows(rng, kind, weighting, has_missing)
        model = hornbeam.refit(model, X, y, **columns)
    elif change == "edit":
        editor, leaves = hornbeam.edit(model, X, y, **columns), np.flatnonzero(model.tree_.is_leaf)
        model = editor.grow(int(max(leaves, key=lambda leaf: model.tree_.nodes[leaf].count)), depth=1).model
    hornbeam.save(model, "model.json")
    return Case(kind, hornbeam.load("model.json"), X, y, columns)


def check_trace_and_details(model, X, y, groups, columns):
    trace = hornbeam.trace_pruning(model, X, y, groups=groups, **columns)
    assert f"After pruning: {model.get_n_leaves()} lea" in repr(trace)
    assert set(trace.to_frame().filter("chosen")["leaves"]) == {model.get_n_leaves()}
    table = hornbeam.split_table(model, X, y, len(model.tree_) // 2, detail=True, **columns)
    for column, candidate in zip(table.details, table.candidates):
        best_gains = [split.gain for split in column.splits if split.is_best and not split.obstacle]
        assert best_gains == pytest.approx([] if candidate.gain is None else [candidate.gain], abs=1e-9)


def compute_expected(case):
    """Return a frame by node, from the rows alone. Only a median tree's `observed` differs from its `mean`."""
    weights = case.columns.get("sample_weight", np.ones(ROW_COUNT))
    counts = weights if case.model.weights == "counts" else weights > 0
    sizes = weights * case.columns.get("exposure", 1.0)
    is_weighted = "sample_weight" in case.columns and case.model.weights == "relative"
    records = []
    for node, reaches in enumerate(case.model.decision_path(case.X).toarray().T > 0):
        values = case.y / case.columns.get("exposure", 1.0) if case.kind in NUMERIC_KINDS else None
        if values is None:
            values = case.y == ("yes" if case.kind == "event" else case.model.model_.outcomes[node])
        mean = observed = np.average(values[reaches], weights=sizes[reaches])
        if case.kind == "median":
            observed = np.median(np.repeat(values[reaches], (2 * weights[reaches]).astype(int)))
        population = sizes if is_weighted else counts
        lift, share = mean / np.average(values, weights=sizes), population[reaches].sum() / population.sum()
        records.append((counts[reaches].sum(), sizes[reaches].sum() / sizes.sum(), share, mean, observed, lift))
    return pd.DataFrame(records, columns=["rows", "support", "share", "mean", "observed", "lift"])


def check_rules(case, expected):
    table = hornbeam.rules(case.model, case.X, case.y, **case.columns).to_pandas()
    by_leaf = expected.loc[table["leaf"]]
    pairs = {"rows": "rows", "new_rows": "rows", "support": "support", "rate": "mean", "mean": "mean", "lift": "lift"}
    pairs |= {"training_rate": "observed", "training_lift": "lift"}
    pairs |= {"confidence": "observed"} if case.kind == "classes" else {}
    for name in pairs.keys() & set(table):
        np.testing.assert_allclose(table[name], by_leaf[pairs[name]], atol=1e-9, err_msg=name)
    if "cumulative_rows" in table:
        assert table["training_rate"].is_monotonic_decreasing
        np.testing.assert_allclose(table["cumulative_rows"], by_leaf["share"].cumsum())


def check_texts(case, expected):
    """The text tree, the page's data, and the pictures of the training rows and of the same rows given again."""
    lines = dict(re.findall(r"\[(\d+)\] (.*)", hornbeam.export_text(case.model, node_numbers=True)))
    page = re.search(r'<script id="data"[^>]*>(.*?)</script>', hornbeam.export_html(case.model), re.DOTALL)[1]
    data = json.loads(page)
    size = next(size for size in data["sizes"] if size["isOwn"])
    page_nodes = [
        node | size["changes"].get(str(index), {})
        for index, node in enumerate(data["tree"]["nodes"])
        if node["parent"] in (-1, *size["splits"])
    ]
    np.testing.assert_allclose([node["values"] for node in page_nodes], case.model.model_.values)
    np.testing.assert_allclose([node["rows"] for node in page_nodes], expected["rows"])
    assert [node["share"] for node in page_nodes] == list(map(format_percent, expected["share"]))
    pictures = [
        html.unescape(hornbeam.plot_tree(case.model, **arguments).svg())
        for arguments in ({}, {"X": case.X, "y": case.y, **case.columns})
    ]
    for leaf in np.flatnonzero(case.model.tree_.is_leaf):
        rows, _, share, _, observed, lift = expected.loc[leaf]
        parts = [f"of {format_amount(rows)}" if case.kind in ("event", "classes") else f"{format_amount(rows)} row"]
        if case.kind == "event":
            parts += [format_percent(observed), f"lift {lift:.2f}, {format_percent(share)}"]
        line = lines.get(str(leaf))
        for text in (line, page_nodes[leaf]["summary"], *pictures, hornbeam.export_graphviz(case.model)):
            assert all(part in text for part in parts), (parts, text)
        if match := re.search(r"observed \w+ ([\d.]+)", line):
            assert float(match[1]) == pytest.approx(observed, rel=1e-3)


def check_display_names(case, _):
    """Labels change the names in each view, and nothing else."""
    labels = {"c": "@c@", ("b", "q"): "@q@"}
    for export in (hornbeam.export_text, hornbeam.export_graphviz, lambda *a, **k: hornbeam.rules(*a, **k).to_dict()):
        assert str(export(case.model, labels=labels)).replace("@", "") == str(export(case.model))


def check_workbench_and_report(case, expected):
    validation = {f"{name}_val": column for name, column in case.columns.items()}
    editor = hornbeam.edit(case.model, case.X, case.y, X_val=case.X, y_val=case.y, **case.columns, **validation)
    outline = editor.to_pandas().set_index("node").sort_index()
    for kind in ("training", "validation"):
        np.testing.assert_allclose(outline[[f"{kind}_rows", f"{kind}_rate"]], expected[["rows", "mean"]], atol=1e-9)
    nodes = Session(editor).get_state()["tree"]["nodes"]
    actual = [(node["rows"], node["validation"]["rows"], node["validation"]["order"]) for node in nodes]
    np.testing.assert_allclose(actual, expected[["rows", "rows", "mean"]], atol=1e-9)
    study = build_report_context(editor.current, editor.table.inputs, editor.validation, [])
    table, *split_tables = (block for block in build_tree_section(study).blocks if isinstance(block, ReportTable))
    frame = pd.DataFrame(table.rows, columns=[field.name for field in table.fields])
    for kind in ("Training", "Test"):
        actual = frame[[f"{kind} rows", f"{kind} {editor.current.objective.measure_name}"]]
        np.testing.assert_allclose(actual, expected.loc[frame["Leaf"], ["rows", "mean"]], atol=1e-9)
    assert not frame["Verdict"].str.startswith("did not hold").any()  # the test rows are the training rows
    check_p_values(editor.model, nodes, [row for table in split_tables for row in table.rows])


def check_p_values(model, workbench_nodes, report_rows):
    """Each split has the same p-value in the rules, the workbench and the report."""
    by_node = {}
    for rule in hornbeam.rules(model):
        by_node |= zip(model.tree_.get_path_to(rule.leaf)[:-1], rule.p_values, strict=True)
    assert all(0 <= p_value <= 1 for p_value in by_node.values())
    assert {row[0]: row[-1] for row in report_rows} == {node: format_p_value(p) for node, p in by_node.items()}
    assert all(describe_p_value(p) in workbench_nodes[node]["evidence"] for node, p in by_node.items())


def check_predictions_and_exports(case, expected):
    model, leaves = case.model, case.model.apply(case.X)
    if case.kind in NUMERIC_KINDS:
        np.testing.assert_allclose(model.tree_.nodes["value"], expected["observed"], atol=1e-9)
    elif case.kind == "event" and not (
        model.shrinkage_ or any(map(model.get_params().get, ("monotonic", "class_weight")))
    ):
        np.testing.assert_allclose(model.predict_proba(case.X)[:, 1], expected["observed"][leaves], atol=1e-9)
    with engines.connect("sqlite") as database:
        results = engines.run_python(model, case.X), engines.run_sql(database, "sqlite", model, case.X)
    for predictions, _, exported_leaves in results:
        assert list(exported_leaves) == leaves.tolist()
        assert list(predictions) == pytest.approx(model.predict(case.X).tolist())
    counts = dict(re.findall(r'<Node id="(\d+)" score="[^"]*" recordCount="([^"]*)"', hornbeam.export_pmml(model)))
    assert [float(counts[str(node)]) for node in expected.index] == pytest.approx(expected["rows"].tolist())


@pytest.mark.filterwarnings("ignore:in row", "ignore::hornbeam.DataWarning")
@pytest.mark.parametrize(
    ("seed", "kind", "is_chaid"),
    [
        *((seed, KINDS[seed % len(KINDS)], False) for seed in range(60)),
        *((seed, "amount", False) for seed in range(8)),
        *((seed, KINDS[seed % 3], True) for seed in range(12)),
    ],
)
def test_every_view_agrees_with_the_rows(seed, kind, is_chaid):
    case = draw_case(seed, kind, is_chaid)
    expected = compute_expected(case)
    for check in (
        check_rules,
        check_texts,
        check_display_names,
        check_workbench_and_report,
        check_predictions_and_exports,
    ):
        check(case, expected)
    assert hornbeam.drift(case.model, case.X, case.columns.get("sample_weight")).psi == pytest.approx(0, abs=1e-12)


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("seed", range(12))
def test_every_view_of_a_survival_tree_agrees_with_the_rows(seed):
    rng, (X, y, duration) = np.random.default_rng(seed), make_survival_table(seed, ROW_COUNT)
    weighting = (None, "relative", "counts")[seed % 3]
    weights = np.ones(ROW_COUNT) if weighting is None else rng.integers(0, 4, ROW_COUNT)
    optional = {"missing": "surrogate", "monotonic": {"smooth": "increasing"}, "first_splits": ["flag"], "shrinkage": 5}
    settings = {name: value for name, value in optional.items() if rng.random() < 0.3}
    groups = rng.integers(0, 20, ROW_COUNT) if rng.random() < 0.3 else None
    columns = {"sample_weight": weights, "duration": duration}
    model = hornbeam.SurvivalTree(max_depth=3, cv=3, weights=weighting or "relative", **settings)
    check_trace_and_details(model.fit(X, y, groups=groups, **columns), X, y, groups, columns)
    if seed % 4 == 1:
        model = hornbeam.prune(model, leaves=5)
    elif seed % 4 == 2:
        X, y, duration = make_survival_table(seed + 100, ROW_COUNT)
        model = hornbeam.refit(model, X, y, **(columns := columns | {"duration": duration}))
    elif seed % 4 == 3:
        model = hornbeam.edit(model, X, y, **columns).grow(len(model.tree_) - 1, depth=1).model
    hornbeam.save(model, "model.json")
    model = hornbeam.load("model.json")
    counts, leaves = weights if weighting == "counts" else weights > 0, model.apply(X)
    pictures = [hornbeam.plot_tree(model, **arguments).svg() for arguments in ({}, {"X": X, "y": y, **columns})]
    views = hornbeam.export_text(model), hornbeam.export_graphviz(model), hornbeam.export_html(model), *pictures
    for rule in hornbeam.rules(model, X, y, **columns):
        rows = (leaves == rule.leaf) & (weights > 0)
        hazards = [
            weights[rows & y & (duration == time)].sum() / weights[rows & (duration >= time)].sum()
            for time in np.unique(duration[rows & (duration <= 3)])
        ]
        assert model.predict_survival(X[rows], [3]) == pytest.approx(np.prod(1 - np.array(hazards)))
        assert rule.standing.rate == pytest.approx(rule.segment.rate, abs=1e-8)
        assert all(
            re.search(rf"(?<!\d){counts[rows & y].sum()} events? in {counts[rows].sum()} row", view) for view in views
        )
    assert engines.run_python(model, X)[0] == pytest.approx(model.predict(X).tolist())
    state = Session(hornbeam.edit(model, X, y, hold_out=0.0, **columns)).get_state()
    assert all(node["curve"] for node in state["tree"]["nodes"])


def draw_sum_case(seed):
    rng, kind = np.random.default_rng(seed), ("event", "classes", "mean", "rate")[seed % 4]
    weighting, has_missing = (None, "relative", "counts")[rng.integers(3)], rng.random() < 0.5
    X, y, columns = draw_rows(rng, kind, weighting, has_missing)
    optional = {"max_depth": 1, "rounding": {"a": 0.25}, "ordered": {"b": list("pqrs")}}
    optional |= {} if kind == "classes" else {"monotonic": {"a": "increasing"}}
    if kind in ("event", "classes"):
        optional |= {"class_weight": "balanced", "costs": (1 - np.eye(len(set(y)))) * np.arange(1, len(set(y)) + 1)}
    settings = {name: value for name, value in optional.items() if rng.random() < 0.35}
    learner = hornbeam.TreeSumClassifier if kind in ("event", "classes") else hornbeam.TreeSumRegressor
    held_out = ({}, {"groups": rng.integers(0, 20, ROW_COUNT)}, {"time": np.arange(ROW_COUNT)})[rng.integers(3)]
    model = learner(weights=weighting or "relative", **settings).fit(X, y, **held_out, **columns)
    if rng.random() < 0.3:
        X, y, columns = draw_rows(rng, kind, weighting, has_missing)
        model = hornbeam.refit(model, X, y, **columns)
    hornbeam.save(model, "model.json")
    loaded = hornbeam.load("model.json")
    assert hornbeam.export_text(loaded) == hornbeam.export_text(model)
    return Case(kind, loaded, X, y, columns), held_out


def check_sum_scores(case, counts):
    """The parts that are shown, the explanation and the exports all add up to the prediction."""
    ensemble, cells = case.model.model_, case.model.model_.read(case.X)
    scores = np.tile(ensemble.base_scores * ensemble.display_sign, (ROW_COUNT, 1))
    for term in list_terms(ensemble):
        masks = [np.ones(ROW_COUNT, bool)]
        for node in term.nodes[1:]:
            siblings = [other for other in term.nodes if other.parent == node.parent]
            takes_missing = siblings.index(node) == term.nodes[node.parent].split.missing_child
            masks.append(masks[node.parent] & node.condition.with_missing(takes_missing).compute_mask(cells))
            assert node.rows == pytest.approx(counts[masks[-1]].sum())
            scores[:, term.score_index] += masks[-1] * node.value * (node.split is None)
    explanation = hornbeam.explain(case.model, case.X)
    explained = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(explained.reshape(scores.shape), scores, atol=1e-9)
    if case.kind in ("event", "classes"):
        odds = np.exp(scores if case.kind == "classes" else np.column_stack([0 * scores, scores]))
        np.testing.assert_allclose(case.model.predict_proba(case.X), odds / odds.sum(axis=1, keepdims=True))
    else:
        np.testing.assert_allclose(
            case.model.predict(case.X), (np.exp(scores) if case.kind == "rate" else scores)[:, 0]
        )
    with engines.connect("sqlite") as database:
        results = engines.run_python(case.model, case.X), engines.run_sql(database, "sqlite", case.model, case.X)
    for predictions, *_ in results:
        assert list(predictions) == pytest.approx(case.model.predict(case.X).tolist())


def check_score_bands(case, counts, held_out):
    """The report's bands have the rows and rates of the table, and the model's own record of them agrees."""
    ensemble = case.model.model_
    inputs = read_inputs(
        case.model, case.X, case.y, **{"sample_weight": None} | case.columns, **held_out, like=ensemble
    )
    context = build_report_context(ensemble, inputs, None, [])
    table = next(block for block in build_ensemble_section(context, ensemble).blocks if isinstance(block, ReportTable))
    bands = ensemble.band_model.apply(ensemble.compute_band_cells(ensemble.read(case.X)))
    sizes = case.columns.get("sample_weight", np.ones(ROW_COUNT)) * case.columns.get("exposure", 1.0)
    values = case.y / case.columns.get("exposure", 1.0) if case.kind in ("mean", "rate") else case.y == "yes"
    for _, row in pd.DataFrame(table.rows, columns=[field.name for field in table.fields]).iterrows():
        is_inside = bands == row["Band"]
        assert row["Training rows"] == ensemble.bands.nodes[row["Band"]].count == counts[is_inside].sum()
        if case.kind != "classes":
            expected = np.average(values[is_inside], weights=sizes[is_inside])
            assert row[f"Training {ensemble.objective.measure_name}"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:in row", "ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("seed", range(40))
def test_every_view_of_a_sum_agrees_with_the_rows(seed):
    case, held_out = draw_sum_case(seed)
    weights = case.columns.get("sample_weight", np.ones(ROW_COUNT))
    counts = weights if case.model.weights == "counts" else weights > 0
    check_sum_scores(case, counts)
    check_score_bands(case, counts, held_out)
    labelled = hornbeam.export_text(case.model, labels={"c": "@c@", ("b", "q"): "@q@"})
    assert sorted(labelled.replace("@", "").split()) == sorted(hornbeam.export_text(case.model).split())
    assert hornbeam.drift(case.model, case.X, case.columns.get("sample_weight")).psi == pytest.approx(0, abs=1e-12)
    if seed < 12:
        test_columns = {f"{name}_test": column for name, column in case.columns.items()}
        arguments = case.columns | test_columns | held_out
        hornbeam.report(case.model, case.X, case.y, "report.html", case.X, case.y, challenger=False, **arguments)


def draw_large_ensemble_case(seed):
    rng, kind, is_forest = np.random.default_rng(seed), ("event", "classes", "mean", "rate")[seed % 4], seed % 8 < 4
    weighting, has_missing = (None, "relative", "counts")[rng.integers(3)], rng.random() < 0.5
    X, y, columns = draw_rows(rng, kind, weighting, has_missing)
    optional = {"max_depth": 2, "rounding": {"a": 0.25}, "ordered": {"b": list("pqrs")}, "max_features": 1}
    optional |= (
        {"max_samples": 0.6, "shrinkage": 4} if is_forest else {"max_bins": 8, "subsample": 0.5, "n_estimators": 7}
    )
    optional |= {} if kind == "classes" or is_forest else {"monotonic": {"a": "increasing"}}
    if is_classifier := kind in ("event", "classes"):
        optional |= {"class_weight": "balanced", "costs": (1 - np.eye(len(set(y)))) * np.arange(1, len(set(y)) + 1)}
        optional |= {"event": "no"} if kind == "event" else {}
    settings = {"n_estimators": 8} if is_forest else {"learning_rate": 0.4}
    settings |= {name: value for name, value in optional.items() if rng.random() < 0.35}
    name = ("RandomForest" if is_forest else "GradientBoosting") + ("Classifier" if is_classifier else "Regressor")
    held_out = ({}, {"groups": rng.integers(0, 20, ROW_COUNT)}, {"time": np.arange(ROW_COUNT)})[rng.integers(3)]
    model = getattr(hornbeam, name)(weights=weighting or "relative", **settings).fit(X, y, **held_out, **columns)
    hornbeam.save(model, "model.json")
    loaded = hornbeam.load("model.json")
    np.testing.assert_array_equal(predict_outputs(loaded, X), predict_outputs(model, X))
    return Case(kind, loaded, X, y, columns), held_out


def check_large_ensemble_scores(case):
    """The trees, the explanation and the exports all give the prediction."""
    model, outputs = case.model, predict_outputs(case.model, case.X).reshape(ROW_COUNT, -1)
    explanation = hornbeam.explain(model, case.X)
    explained = (explanation.base + explanation.contributions.sum(axis=1)).reshape(ROW_COUNT, -1)
    if hasattr(model, "bootstrap"):
        by_tree = [predict_outputs(tree, case.X).reshape(ROW_COUNT, -1) for tree in model.estimators_]
        np.testing.assert_allclose(np.mean(by_tree, axis=0), outputs, atol=1e-9)
    else:
        explained = {"event": expit, "classes": partial(softmax, axis=1), "rate": np.exp}.get(case.kind, np.array)(
            explained
        )
    np.testing.assert_allclose(
        explained, outputs[:, [model.model_.target.event]] if case.kind == "event" else outputs, atol=1e-9
    )
    assert str(model.predict(case.X)[0])[:1] in repr(explanation[0])
    with engines.connect("sqlite") as database:
        results = engines.run_python(model, case.X), engines.run_sql(database, "sqlite", model, case.X)
    for predictions, *_ in results:
        assert list(predictions) == pytest.approx(model.predict(case.X).tolist())


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("seed", range(40))
def test_every_view_of_a_forest_or_booster_agrees_with_its_trees(seed):
    case, held_out = draw_large_ensemble_case(seed)
    check_large_ensemble_scores(case)
    weights = case.columns.get("sample_weight", np.ones(ROW_COUNT))
    row_count = (weights if case.model.weights == "counts" else weights > 0).sum()
    assert case.model.model_.row_count == pytest.approx(row_count)
    assert hornbeam.drift(case.model, case.X, case.columns.get("sample_weight")).rows == row_count
    if case.kind in ("event", "classes"):
        accuracy = hornbeam.evaluate(case.model, case.X, case.y, **case.columns).to_dict()["accuracy"]
        assert accuracy == pytest.approx(np.average(case.model.predict(case.X) == case.y, weights=weights))
    for tree in case.model.estimators_[:1]:
        assert len(hornbeam.rules(tree)) == tree.get_n_leaves() <= len(hornbeam.export_text(tree).splitlines())
    for view in (hornbeam.export_text, hornbeam.plot_tree, hornbeam.export_html, hornbeam.rules, hornbeam.export_pmml):
        with pytest.raises(hornbeam.ParameterError, match=r"this model is a (random forest|boosted model)"):
            view(case.model)
    if seed < 8:
        arguments = case.columns | {f"{name}_test": column for name, column in case.columns.items()} | held_out
        hornbeam.report(case.model, case.X, case.y, "report.html", case.X, case.y, challenger=False, **arguments)
        assert "which are not the" not in Path("report.html").read_text()
