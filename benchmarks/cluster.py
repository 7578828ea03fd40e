"""Fitting from Parquet on two workers of 2 GB each, beside one round of xgboost.dask."""

import argparse
import contextlib
import logging
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import distributed
import numpy as np

from benchmarks import report, tables
from hornbeam import CARTClassifier
from hornbeam.distributed.growth import DistributedTreeBuilder

DEPTH, ROWS_PER_FILE = 10, 500_000
LOOPBACK = "127.0.0.1"


def write_table(directory, n_rows):
    for file_index in range(n_rows // ROWS_PER_FILE):
        path = directory / f"part-{file_index:04}.parquet"
        if not path.exists():
            table = tables.generate_continuous(ROWS_PER_FILE, seed=file_index)
            table.X.astype(np.float32).assign(y=table.y.astype(np.int8)).to_parquet(
                path, compression=None, use_dictionary=False
            )
    return [str(path) for path in sorted(directory.glob("part-*.parquet"))[: n_rows // ROWS_PER_FILE]]


@contextlib.contextmanager
def start_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB", "silence_logs": logging.CRITICAL}
    with distributed.Client(host=LOOPBACK, dashboard_address=None, **options) as client:
        yield client


def fit_hornbeam(_, table):
    return CARTClassifier(max_depth=DEPTH, pruning=None).fit(table.drop(columns="y"), table["y"]).predict


def fit_xgboost(client, table):
    from xgboost import DMatrix, collective
    from xgboost import dask as xgb

    settings = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": DEPTH, "eta": 1}
    table = table.persist()  # XGBoost keeps the table in memory anyway, and needs X and y partitioned identically
    X, y = table.drop(columns="y"), table["y"]
    tracker = collective.Config(tracker_host_ip=LOOPBACK)
    booster = xgb.train(client, settings, xgb.DaskQuantileDMatrix(client, X, y), 1, coll_cfg=tracker)["booster"]
    return lambda rows: booster.predict(DMatrix(rows)) > 0.5


def _get_peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class FitError(Exception):
    """A fit did not finish. The message gives the cause."""


def measure_fit(fit, paths, test, timeout):
    """Run `fit` on `paths`. Return its duration in seconds, the maximum worker RSS in bytes, and accuracy on `test`."""
    with start_cluster() as client:
        warm_up_table, full_table = dd.read_parquet(paths[:2]), dd.read_parquet(paths)
        fit(client, warm_up_table)
        workers = set(client.nthreads())
        executor = ThreadPoolExecutor(1)
        start, future = time.perf_counter(), executor.submit(fit, client, full_table)
        while not wait([future], 0.5).done:
            if set(client.nthreads()) != workers:
                logs = [message for lines in client.get_worker_logs(nanny=True).values() for _, message in lines]
                cause = next((line for line in logs if "memory" in line), "")
                raise FitError(f"A worker was lost. {cause}")
            if time.perf_counter() - start > timeout:
                raise FitError(f"Not finished after {timeout} s")
        seconds = time.perf_counter() - start
        if error := future.exception():
            raise FitError(f"It stopped with `{type(error).__name__}`.")
        peak = max(client.run(_get_peak_bytes).values())
    return seconds, peak, np.mean(future.result()(test.X) == test.y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", nargs="+", type=int, default=[5, 10, 20, 50], help="the tables' rows")
    parser.add_argument("--folder", type=Path, help="keep the generated files here (80 MB per million rows)")
    parser.add_argument("--write", action="store_true", help="put the results into the manual")
    arguments = parser.parse_args()
    test, rows, learners, pass_durations = (
        tables.generate_continuous(500_000, seed=10**6),
        [],
        {"Hornbeam": fit_hornbeam, "xgboost.dask": fit_xgboost},
        [],
    )
    original_method = DistributedTreeBuilder.compute_histograms

    def time_pass(*args):
        start = time.perf_counter()
        counts = original_method(*args)
        pass_durations.append(time.perf_counter() - start)
        return counts

    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        mock.patch.object(DistributedTreeBuilder, "compute_histograms", time_pass),
    ):
        for millions in arguments.millions:
            paths = write_table(arguments.folder or Path(temporary_directory), millions * 10**6)
            for name, fit in list(learners.items()):
                pass_durations.clear()
                try:
                    seconds, peak, accuracy = measure_fit(fit, paths, test, timeout=30 + 6 * millions)
                except FitError as error:
                    rows.append([f"{millions} million", name, str(error), "", "", ""])
                    del learners[name]
                    continue
                per_pass = f"{np.mean(pass_durations[-DEPTH - 1 :]):.2f} s" if pass_durations else ""
                cells = f"{seconds:.1f} s", per_pass, f"{peak / 1e9:.2f} GB", f"{accuracy:.4f}"
                rows.append([f"{millions} million", name, *cells])
    header = ["Rows", "Learner", "Time", "Per pass", "Peak memory of a worker", "Accuracy"]
    report.publish_section(
        "cluster.md",
        "cluster",
        f"{report.format_table(header, rows)}\n\n{report.describe_machine('dask', 'xgboost-cpu', 'xgboost')}",
        arguments.write,
    )


if __name__ == "__main__":
    main()
