"""Fits on a local cluster of worker processes, bound to the loopback address."""

import _thread
import datetime as dt
import decimal
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from manual import CODE_BLOCK_PATTERN
from sklearn.base import clone
from support import (
    INPUTS,
    ROOT,
    assert_same_tree,
    make_mixed_table,
    make_sum_table,
    make_table_for_learner,
    predict_outputs,
)

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    ID3Classifier,
    RandomForestClassifier,
    export_text,
    load,
    refit,
)
from hornbeam.cli import main
from hornbeam.distributed import files
from hornbeam.distributed.growth import DistributedTreeBuilder

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def _limit_gathered_rows():
    with dask.config.set({"hornbeam.gathered-rows": 150}):
        yield


def partition_table(X, y, offsets=(0, 0, 7, 400, 400, 900), **extra_columns):
    """Return `X`, `y` and `extra_columns` as Dask collections split at `offsets` (default: uneven, some empty)."""
    table = X.assign(y=y, **extra_columns).reset_index(drop=True)
    partitions = [table.iloc[start:stop] for start, stop in zip(offsets, [*offsets[1:], len(table)])]
    dask_frame = dd.from_delayed([dask.delayed(part) for part in partitions], meta=table.iloc[:0], verify_meta=False)
    return dask_frame[list(X.columns)], dask_frame["y"], *(dask_frame[name] for name in extra_columns)


def make_low_cardinality_table(learner, missing=0.05):
    X, y = make_table_for_learner(learner, n_rows=1200, missing=missing)
    order = X.assign(y=y).sort_values(["colour", "y"]).index  # so most levels are in one partition only
    return X.assign(smooth=X["smooth"].round(1), steps=X["steps"].replace({0: -np.inf, 5: np.inf})).loc[order], y[order]


@pytest.mark.parametrize("gathered_rows", [0, 150, 10**6])
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (ID3Classifier, {"max_depth": 5}),
        (C45Classifier, {"subtree_raising": False}),
        (CARTClassifier, {"pruning": None}),
        (CARTRegressor, {"pruning": None, "max_depth": 7}),
    ],
)
def test_low_cardinality_fit_matches_in_memory_tree(client, learner, settings, gathered_rows):
    X, y = make_low_cardinality_table(learner)
    with dask.config.set({"hornbeam.gathered-rows": gathered_rows}):
        assert_same_tree(learner(**settings).fit(*partition_table(X, y)), learner(**settings).fit(X, y))


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (
            CARTClassifier,
            {"class_weight": "balanced", "costs": [[0, 1, 2], [1, 0, 1], [4, 1, 0]], "criterion": "entropy"},
        ),
        (CARTClassifier, {"weights": "counts", "min_samples_leaf": 20, "categorical_features": ["smooth"]}),
        (CARTRegressor, {"criterion": "poisson", "max_leaf_nodes": 20}),
    ],
)
def test_weighted_fit_with_custom_settings_matches_in_memory_tree(client, learner, settings):
    X, y = make_low_cardinality_table(learner)
    y, weights = np.abs(y) if learner is CARTRegressor else y, np.random.default_rng(0).integers(0, 4, len(y))
    model = learner(pruning=None, max_depth=6, **settings)
    assert_same_tree(learner(**model.get_params()).fit(*partition_table(X, y, w=weights)), model.fit(X, y, weights))


def test_columns_from_parquet_directory_stay_aligned(client):
    X, y = make_low_cardinality_table(CARTClassifier)
    dd.from_pandas(X.assign(y=y).reset_index(drop=True), npartitions=12).to_parquet("table")
    table = dd.read_parquet("table")
    cluster_result = CARTClassifier(pruning=None).fit(table.drop(columns="y"), table["y"])
    assert_same_tree(cluster_result, CARTClassifier(pruning=None).fit(X, y))


def test_large_target_offset_matches_in_memory_tree(client):
    X = pd.DataFrame({"far": np.arange(1000) % 2, "near": np.arange(1000) % 3, "day": pd.Timestamp("2024-01-01")})
    y = 1e9 * X["far"] + (X["near"] == 2)
    assert_same_tree(CARTRegressor(pruning=None).fit(*partition_table(X, y)), CARTRegressor(pruning=None).fit(X, y))


@pytest.mark.parametrize("learner", [CARTClassifier, CARTRegressor])
def test_default_fit_on_continuous_columns_matches_in_memory_score(client, learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300_000, 4))).add_prefix("x")
    y = X["x0"] + np.sin(2 * X["x1"]) + 0.5 * rng.normal(size=len(X))
    X, y = X.mask(rng.random(X.shape) < 0.02), y > 0 if learner is CARTClassifier else y
    with dask.config.set({"hornbeam.gathered-rows": 20_000}):
        model = learner().fit(*partition_table(X[:100_000], y[:100_000], (0, 30_000, 60_000)))
    in_memory_model = learner().fit(X[:100_000], y[:100_000])
    assert model.score(X[100_000:], y[100_000:]) == pytest.approx(
        in_memory_model.score(X[100_000:], y[100_000:]), abs=0.002
    )


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity"])
def test_pruning_supports_validation_set_and_groups(client, pruning):
    (X, y), (X_val, y_val) = make_low_cardinality_table(CARTClassifier), make_mixed_table(0, 1000)
    expected = CARTClassifier(pruning=pruning).fit(X, y, X_val=X_val, y_val=y_val)
    validation_params = dict(zip(("X_val", "y_val"), partition_table(X_val, y_val)))
    assert_same_tree(CARTClassifier(pruning=pruning).fit(*partition_table(X, y), **validation_params), expected)
    *table, groups = partition_table(X, y, g=np.arange(len(y)) % 50)
    assert 1 < CARTClassifier(pruning=pruning).fit(*table, groups=groups).get_n_leaves() < 150


def test_duplicates_across_partitions_are_held_out_together(client):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(1000, 4))).add_prefix("x"), rng.integers(0, 2, 1000)
    assert (
        CARTClassifier().fit(*partition_table(pd.concat([X] * 3), np.tile(y, 3), (0, 1000, 2000))).get_n_leaves() == 1
    )


def test_outlier_handling_and_node_spread_match_in_memory_fit(client):
    X = pd.DataFrame({"x": np.arange(1000.0) % 100})
    y = X["x"].to_numpy() + 1
    poisson = CARTRegressor(criterion="poisson", pruning=None, max_depth=3)
    spreads = [poisson.fit(*table).tree_.nodes["spread"] for table in (partition_table(X, y), (X, y))]
    np.testing.assert_allclose(*spreads)
    with pytest.warns(UserWarning, match="far outside"):
        model = CARTRegressor().fit(*partition_table(X, np.where(X.index == 500, 1e6, y)))
    assert refit(model, X, y).score(X, y) > 0.9


def test_predictions_are_lazy(client):
    X, y = make_low_cardinality_table(CARTClassifier)
    model, (lazy_X, lazy_y) = C45Classifier().fit(X, y), partition_table(X, y)
    assert isinstance(model.predict(lazy_X), dd.Series)
    assert model.predict(lazy_X).compute().tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(model.predict_proba(lazy_X).compute(), model.predict_proba(X))
    assert model.score(lazy_X, lazy_y) == model.score(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (C45Classifier(), "subtree_raising=False"),
        (CARTClassifier(missing="surrogate"), 'missing="learn"'),
        (CARTRegressor(criterion="absolute_error"), "squared_error"),
        (CARTRegressor(cv=5), "X_val"),
        (ID3Classifier(max_features=1), "max_features does not work"),
    ],
)
def test_unsupported_settings_are_rejected_before_reading_data(model, message):
    unreadable = dd.from_delayed([dask.delayed(int)("no")], meta={"x": float, "y": float}, verify_meta=False)
    with pytest.raises(ValueError, match=message):
        model.fit(unreadable[["x"]], unreadable["y"])


def test_missing_values_in_the_target_are_counted(client):
    X, y = make_low_cardinality_table(CARTRegressor)
    y[[3, 500]] = np.nan
    with pytest.raises(ValueError, match=r"missing .* in 2 rows"):
        CARTRegressor().fit(*partition_table(X, y))


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_cli_accepts_directory_and_glob_inputs(client, file_format, capsys):
    X, y = make_low_cardinality_table(CARTClassifier)
    table = X.drop(columns="size").assign(y=y)
    os.mkdir("parts")
    for index, start in enumerate(range(0, len(y), 400)):
        getattr(table.iloc[start : start + 400], f"to_{file_format}")(f"parts/{index}.{file_format}", index=False)
    scheduler_options = ["--scheduler", client.scheduler.address]
    assert main(["fit", "parts", *scheduler_options, "--pruning", "none", "--output", "m.json", "--json"]) == 0
    assert 0.4 < json.loads(capsys.readouterr().out)["estimate"]["accuracy"] < 0.9
    assert main(["fit", "parts", *scheduler_options, "--time", "steps"]) == 1
    assert "time does not work on a Dask cluster" in capsys.readouterr().err
    expected = CARTClassifier(pruning=None).fit(table.drop(columns="y"), y)
    np.testing.assert_allclose(predict_outputs(load("m.json"), table), predict_outputs(expected, table))
    assert main(["predict", "m.json", f"parts/*.{file_format}", *scheduler_options]) == 0
    assert capsys.readouterr().out.split() == ["prediction", *expected.predict(table)]


def test_cli_starts_local_cluster_and_reports_notes_from_every_file(capsys):
    os.mkdir("parts")
    rows = "".join(f"{n},{'ab'[n % 2]},{'low' if n < 30 else 'high'}\n" for n in [*range(60)] * 3)
    Path("parts/0.csv").write_text(f"size,kind,y\n{rows}")
    Path("parts/1.csv").write_text(f"size,kind,y\n{rows}refused,A,low\n")
    assert main(["fit", "parts", "--dask", "--na", "refused", "--no-estimate", "--output", "m.json"]) == 0
    out, err = capsys.readouterr()
    assert "size <= 29 " in out
    assert "'refused' in size" in err
    assert "read 'A' as 'a'" in err
    assert main(["predict", "m.json", "parts", "--dask"]) == 0
    out, err = capsys.readouterr()
    assert (len(out.split()), out.split()[-1], "size" in err) == (362, "low", False)


def fit_and_predict(run, data, *cluster_options):
    run("fit", data, *cluster_options, "--pruning", "none", "--no-estimate", "--output", "m.json")
    model = load("m.json")
    return model.model_.schema, export_text(model), run("predict", "m.json", data, *cluster_options).out


def test_block_reading_matches_whole_file_reading(client, run, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2000)
    leading_rows = [
        f"{n % 30},{'maybe' if n % 3 else 'no'},0{1 + n % 9}/03/2024,{n % 30 > 14 and n % 3 > 0}" for n in range(400)
    ]
    trailing_rows = ['"1,250",maybe ,25/03/2024,False'] * 3
    Path("t.csv").write_text("\n".join(["Sales", "size,answer,day,y", *leading_rows, *trailing_rows]))
    cluster_result = fit_and_predict(run, "t.csv", "--scheduler", client.scheduler.address)
    assert cluster_result == fit_and_predict(run, "t.csv")
    assert (cluster_result[0].columns[0].format.groups_thousands, cluster_result[0].columns[2].format.date_order) == (
        True,
        "dmy",
    )
    assert cluster_result[0].columns[1].levels == ("maybe", "no")
    Path("t.csv").write_text("\n".join(["size,answer,day,y", *leading_rows, "refused,no,25/03/2024,True"]))
    err = run("fit", "t.csv", "--scheduler", client.scheduler.address, status=1).err
    assert re.search(r"'refused' in column 'size', line \d+ of the part of .*t.csv from byte", err)


def test_parquet_types_and_an_index_are_read_as_in_memory(client, run):
    n = np.arange(90)
    table = pd.DataFrame(
        {
            "amount": [decimal.Decimal(int(i)) / 4 for i in n],
            "day": [dt.date(2024, 1, 1 + int(i) % 9) for i in n],
            "grade": pd.Categorical.from_codes(n % 3, ["low", "mid", "high"], ordered=True),
            "y": (n > 40) * 1 + (n % 9 > 4) + (n % 3 == 2),
        },
        pd.Index(n * 7, name="customer"),
    )
    table.to_parquet("t.parquet")
    cluster_result = fit_and_predict(run, "t.parquet", "--scheduler", client.scheduler.address)
    assert cluster_result == fit_and_predict(run, "t.parquet")
    assert [column.kind for column in cluster_result[0].columns] == ["number", "date", "ordered"]


def test_target_with_mismatched_index_is_rejected(client):
    X = pd.DataFrame({"x": np.arange(100.0)})
    y = pd.Series(np.arange(100) % 2, index=np.arange(100)[::-1])
    with pytest.raises(ValueError, match="y has another index than the table"):
        CARTClassifier().fit(dd.from_pandas(X, npartitions=2), dd.from_pandas(y, npartitions=2, sort=False))


def test_dask_guide_example_runs_as_script():
    shutil.copytree(ROOT / "examples", "examples")
    Path("script.py").write_text(
        CODE_BLOCK_PATTERN.search((ROOT / "docs" / "guides" / "dask.md").read_text("utf-8"))[2]
    )
    assert "Gentoo" in subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout


def schedule_on_third_pass(monkeypatch, action):
    original, passes = DistributedTreeBuilder.compute_histograms, []

    def count_passes(self, *arguments):
        passes.append(None)
        if len(passes) == 3:
            threading.Timer(0.005, action).start()
        return original(self, *arguments)

    monkeypatch.setattr(DistributedTreeBuilder, "compute_histograms", count_passes)


def test_keyboard_interrupt_releases_all_scheduler_tasks(client, monkeypatch):
    schedule_on_third_pass(monkeypatch, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt), dask.config.set({"hornbeam.gathered-rows": 0}):
        CARTRegressor().fit(*partition_table(*make_low_cardinality_table(CARTRegressor)))
    deadline = time.monotonic() + 20
    while (
        tasks := client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
    ) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not tasks


def test_fit_recovers_from_killed_worker_with_identical_tree(client, monkeypatch):
    X, y = make_low_cardinality_table(CARTRegressor)
    expected, pids = CARTRegressor().fit(*partition_table(X, y)), client.run(os.getpid)

    def kill_worker_with_data():
        os.kill(pids[next(address for address, keys in client.has_what().items() if keys)], 9)

    schedule_on_third_pass(monkeypatch, kill_worker_with_data)
    assert_same_tree(CARTRegressor().fit(*partition_table(X, y)), expected, exact=True)
    assert set(client.run(os.getpid).values()) != set(pids.values())


def test_cluster_estimate_checks_for_leaks_and_dates(client, run):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 3000), "D")
    y = np.where((days > "2021-06-01") ^ (rng.random(3000) < 0.1), "yes", "no")
    pd.DataFrame({"day": days, "x": rng.random(3000), "y": y}).to_csv("dates.csv", index=False)
    pd.DataFrame({"refund": (y == "yes") * 5, "x": rng.random(3000), "y": y}).to_csv("leak.csv", index=False)
    options = "--scheduler", client.scheduler.address
    assert "On the latest rows" in run("fit", "dates.csv", *options).out
    assert "refund alone gives the answer away" in run("fit", "leak.csv", *options).out


@pytest.mark.filterwarnings("ignore:in one row")
def test_cluster_fit_counts_capped_outliers_in_full(client):
    table = pd.read_csv(INPUTS / "costs_with_large_claims.csv")
    frame = dd.from_pandas(table, 3)
    model = CARTRegressor().fit(frame[["x"]], frame["cost"])
    assert model.predict(table[["x"]]).mean() == pytest.approx(table["cost"].mean())


@pytest.mark.parametrize(
    ("learner", "settings", "is_weighted"),
    [
        (GradientBoostingClassifier, {"class_weight": "balanced", "max_leaf_nodes": 5, "n_estimators": 2}, True),
        (GradientBoostingRegressor, {"monotonic": {"smooth": "increasing"}, "weights": "counts"}, True),
        (GradientBoostingRegressor, {"criterion": "poisson", "max_bins": 16, "max_depth": 3}, False),
    ],
)
def test_boosting_matches_in_memory_model(client, learner, settings, is_weighted):
    X, y = make_table_for_learner(learner, n_rows=1200)
    y, weights = np.abs(y) if learner.task == "regression" else y, np.random.default_rng(0).integers(0, 4, len(y))
    model = learner(**{"n_estimators": 4, "subsample": 0.7, "max_features": 0.6} | settings)
    columns = {"w": weights} if is_weighted else {}
    expected = clone(model).fit(X, y, *columns.values())
    actual = model.fit(*partition_table(X, y, **columns))
    for actual_tree, expected_tree in zip(actual.estimators_, expected.estimators_, strict=True):
        assert export_text(actual_tree) == export_text(expected_tree)
    np.testing.assert_allclose(predict_outputs(actual, X), predict_outputs(expected, X), rtol=1e-9)
    assert actual.model_.row_count == pytest.approx(expected.model_.row_count)


def test_boosting_stops_early_on_a_cluster(client, monkeypatch):
    monkeypatch.setattr("hornbeam.learners.boosting.stopping._ROUNDS_WITHOUT_GAIN", 2)
    (X, y), (X_val, y_val) = (make_sum_table("event", 1200, seed) for seed in (0, 1))
    model = GradientBoostingClassifier(learning_rate=0.9, max_leaf_nodes=4)
    expected = clone(model).fit(X, y, X_val=X_val, y_val=y_val)
    model.fit(*partition_table(X, y), X_val=X_val, y_val=y_val)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=1e-9)
    model.fit(*partition_table(X, y))
    assert 1 < model.n_estimators_ < 20
    assert model.estimators_[0].tree_.nodes[0].count == len(y)
    assert model.apply(partition_table(X, y)[0]).compute().shape == (len(y), model.n_estimators_)


def test_forest_is_refused_on_a_cluster(client):
    with pytest.raises(ValueError, match="a random forest does not work on a Dask cluster"):
        RandomForestClassifier().fit(*partition_table(*make_sum_table("event", 1200)))
