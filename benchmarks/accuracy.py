"""The default CART learners' accuracy and size, beside the peers' on the same folds."""

import argparse
import contextlib
import hashlib
import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks import peers, report, tables
from hornbeam import CARTClassifier, CARTRegressor
from hornbeam.engine.params import NO_PENALTY
from hornbeam.learners.cart import CART

# Targets for default CART on its tuning tables: (metric, lower bound, upper bound).
TARGETS = {
    "rare": [("auc", 0.743, 1), ("skill", 0.148, 1), ("leaves", 0, 8)],
    "classic": [("accuracy", 0.881, 1), ("leaves", 0, 14)],
    "regression": [("relative error", 0, 0.3425)],
}

# Each ablation disables one default feature: (estimator settings, attributes to patch).
_PRUNING_PREFIX = "hornbeam.pruning.default_size."
ABLATIONS = {
    "Default": ({}, {}),
    "Gini in place of entropy": ({"criterion": "gini"}, {}),
    "No search penalty": ({}, {"hornbeam.learners.cart.CART": CART._replace(penalty=NO_PENALTY)}),
    "No penalty in the pruning": ({}, {"hornbeam.learners.params.should_count_penalties": lambda settings: False}),
    "No shrinkage": ({"shrinkage": 0}, {}),
    "Leaves of one row": ({"min_samples_leaf": 1}, {}),
    "No price for size": ({}, {_PRUNING_PREFIX + "GAIN_PER_DOUBLING": 0.0}),
    "No significance tests": ({}, {"hornbeam.pruning.significance.SIGNIFICANCE_LEVEL": 1e-310}),
    "Significance tests alone": ({}, {_PRUNING_PREFIX + "MIN_LOG_LIKELIHOOD_RATIO": 1e30}),
    "All of `textbook=True`": ({"textbook": True}, {}),
}


def make_folds(table, n_folds):
    """Return `n_folds` shuffled folds of `table`; for ten folds on over 20,000 rows, only the first three."""
    splitter = (StratifiedKFold if table.is_classification else KFold)(n_folds, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        folds = list(splitter.split(table.X, table.y))
    return folds[:3] if len(table.y) > 20_000 and n_folds == 10 else folds


def compute_scores(predicted, leaf_count, table, train, test):
    """Score `predicted`, which has a number per `test` row, or probabilities of the sorted `train` classes."""
    if not table.is_classification:
        return {"relative error": ((predicted - table.y[test]) ** 2).mean() / table.y.var(), "leaves": leaf_count}
    classes, counts = np.unique(table.y[train], return_counts=True)
    one_hot_target = table.y[test][:, None] == classes

    def compute_log_loss(probabilities):
        return -np.log(np.clip((probabilities * one_hot_target).sum(axis=1), 1e-4, 1 - 1e-4)).mean()

    return {
        "accuracy": one_hot_target[np.arange(len(one_hot_target)), predicted.argmax(axis=1)].mean(),
        "brier": (((predicted - one_hot_target) ** 2).sum(axis=1) + ~one_hot_target.any(axis=1)).mean(),
        "auc": roc_auc_score(one_hot_target[:, 1], predicted[:, 1]) if len(classes) == 2 else np.nan,
        "skill": 1 - compute_log_loss(predicted) / compute_log_loss(counts / counts.sum()),
        "leaves": leaf_count,
    }


def score_hornbeam(table, train, test, ablation="Default"):
    settings, patches = ABLATIONS[ablation]
    model = (CARTClassifier if table.is_classification else CARTRegressor)(n_jobs=1, **settings)
    with contextlib.ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        model.fit(table.X.iloc[train], table.y[train])
    predict = model.predict_proba if table.is_classification else model.predict
    return compute_scores(predict(table.X.iloc[test]), model.get_n_leaves(), table, train, test)


def score_sklearn(table, train, test):
    with warnings.catch_warnings(action="ignore"):
        model = peers.tune_sklearn_by_log_loss(table.X.iloc[train], table.y[train])
    return compute_scores(model.predict_proba(table.X.iloc[test]), model[-1].get_n_leaves(), table, train, test)


def score_r_learner(table, train, test, name):
    _, leaves, predicted = peers.run_r(name, table.X, table.y, table.is_classification, train, test)
    return compute_scores(predicted, leaves, table, train, test)


def cross_validate(learner, datasets, n_folds, **options):
    """Cross-validate `learner` on `datasets`. Return, for each metric, an array of per-table means over the folds."""
    with Parallel(n_jobs=-1) as parallel:
        scores_by_table = [
            parallel(delayed(learner)(table, *fold, **options) for fold in make_folds(table, n_folds))
            for table in datasets
        ]
    return {
        name: np.array([np.mean([fold[name] for fold in folds]) for folds in scores_by_table])
        for name in scores_by_table[0][0]
    }


def aggregate_metric(results, name):
    return np.median(results[name]) if name == "leaves" else results[name].mean()


def format_summary(results, names):
    return [f"{aggregate_metric(results, name):.{1 if name == 'leaves' else 4}f}" for name in names]


def check_targets(section, results):
    for name, lower_bound, upper_bound in TARGETS[section]:
        status = "met" if lower_bound <= aggregate_metric(results, name) <= upper_bound else "MISSED"
        print(
            f"{section}: {name} {aggregate_metric(results, name):.4f}, target {lower_bound} to {upper_bound}: {status}"
        )


def check_folds(table, expected_digest):
    fold_indices = np.empty(len(table.y), int)
    for fold_index, (_, test) in enumerate(make_folds(table, 10)):
        fold_indices[test] = fold_index
    if hashlib.sha256("".join(map(str, fold_indices)).encode()).hexdigest()[:16] != expected_digest:
        raise SystemExit(f"the folds of {table.name} are not those on which the peers were recorded")


def load_classic_tables(directory):
    return list(tables.load_schema_directory(directory / "data" / "classification"))


def benchmark_classic(directory):
    records, datasets = (
        json.loads((directory / "reference" / "accuracy.json").read_text()),
        load_classic_tables(directory),
    )
    for table in datasets:
        check_folds(table, records["datasets"][table.name]["fold_digest"])
    results = cross_validate(score_hornbeam, datasets, 10)
    check_targets("classic", results)
    rows = [["**Hornbeam**", *format_summary(results, ["accuracy", "brier", "leaves"])]]
    for key, name in {"c50": "C5.0", "j48": "J48", "sklearn": "scikit-learn, unpruned"}.items():
        rows.append(
            [name, f"{records['mean'][key]['accuracy']:.4f}", "", records["mean"][key]["median_nonempty_leaves"]]
        )
    return report.format_table(["Learner", "Accuracy", "Brier", "Leaves"], rows)


def benchmark_rare_events(_):
    results = cross_validate(score_hornbeam, list(tables.load_rdatasets(tables.RARE, True)), 5)
    check_targets("rare", results)
    rows = [["**Hornbeam**", *format_summary(results, ["auc", "skill", "leaves"])]]
    return report.format_table(["Learner", "AUC", "Skill", "Leaves"], rows)


def benchmark_regression(directory):
    datasets = [
        *tables.load_schema_directory(directory / "data" / "cart"),
        *tables.load_parquet_directory(directory / "data" / "bench"),
    ]
    datasets = [table for table in datasets if not table.is_classification]
    results = {"**Hornbeam**": cross_validate(score_hornbeam, datasets, 10)}
    check_targets("regression", results["**Hornbeam**"])
    results["rpart"] = cross_validate(score_r_learner, datasets, 10, name="rpart")
    rows = [[name, *format_summary(result, ["relative error", "leaves"])] for name, result in results.items()]
    return report.format_table(["Learner", "Relative error", "Leaves"], rows)


def benchmark_noise(_):
    def is_one_leaf(n_rows, rate, seed):
        y = np.random.default_rng([seed, n_rows]).random(n_rows) < rate
        return CARTClassifier().fit(tables.generate_mixed(n_rows, seed=seed).X, y).get_n_leaves() == 1

    sizes = (100, 500, 2_000, 10_000)
    rows = [
        [
            f"{rate:.0%}",
            *(f"{np.mean([is_one_leaf(n_rows, rate, seed) for seed in range(200)]):.0%}" for n_rows in sizes),
        ]
        for rate in (0.5, 0.05)
    ]
    return report.format_table(["Event rate", *(f"{n_rows:,} rows" for n_rows in sizes)], rows)


def benchmark_ablations(directory):
    suites = [
        (list(tables.load_rdatasets(tables.RARE + tables.MORE_RARE.lstrip(), True)), 5, ["auc", "skill", "leaves"]),
        (load_classic_tables(directory), 10, ["accuracy", "brier", "leaves"]),
        (list(tables.load_rdatasets(tables.TUNING, True)), 5, ["accuracy", "brier", "leaves"]),
    ]
    rows = []
    for name in ABLATIONS:
        results = [
            format_summary(cross_validate(score_hornbeam, datasets, n_folds, ablation=name), names)
            for datasets, n_folds, names in suites
        ]
        rows.append([name, *(cell for cells in results for cell in cells)])
    header = ["Rare: AUC", "Skill", "Leaves", "Classic: accuracy", "Brier", "Leaves", "Others: accuracy", "Brier"]
    return report.format_table(["", *header, "Leaves"], rows)


def benchmark_held_out(_):
    learners = {
        "**Hornbeam**": (score_hornbeam, {}),
        "ctree": (score_r_learner, {"name": "ctree"}),
        "C5.0": (score_r_learner, {"name": "c50"}),
        "scikit-learn, tuned": (score_sklearn, {}),
    }
    sections = []
    for listing, title, names in (
        (tables.HELD_OUT_RARE, "AUC", ["auc", "skill", "leaves"]),
        (tables.HELD_OUT_COMMON, "Accuracy", ["accuracy", "skill", "leaves"]),
    ):
        datasets = list(tables.load_rdatasets(listing, True))
        results = [cross_validate(learner, datasets, 5, **options) for learner, options in learners.values()]
        rows = [
            [table.name, *(f"{result[names[0]][i]:.3f} ({result['leaves'][i]:.0f})" for result in results)]
            for i, table in enumerate(datasets)
        ]
        labels = [f"**Mean {title if title == 'AUC' else title.lower()}**", "**Mean skill**", "**Median leaves**"]
        rows += map(list, zip(labels, *(format_summary(result, names) for result in results)))
        sections.append(report.format_table([f"{title} (leaves)", *learners], rows))
    return "\n\n".join(sections)


SECTIONS = {
    "set-aside": benchmark_held_out,
    "rare": benchmark_rare_events,
    "noise": benchmark_noise,
    "classic": benchmark_classic,
    "regression": benchmark_regression,
    "ablation": benchmark_ablations,
}
SECTIONS_WITHOUT_DIRECTORY = ["set-aside", "rare", "noise"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="reference data, for the classic and regression tables")
    parser.add_argument("--only", nargs="+", choices=SECTIONS)
    parser.add_argument("--write", action="store_true", help="put the results into the manual")
    arguments = parser.parse_args()
    for name in arguments.only or (SECTIONS if arguments.folder else SECTIONS_WITHOUT_DIRECTORY):
        report.publish_section("accuracy.md", name, SECTIONS[name](arguments.folder), arguments.write)


if __name__ == "__main__":
    main()
