"""How often the default tree, its p-values and the report's verdicts mistake chance for a finding."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score

from benchmarks import accuracy, peers, report, tables
from hornbeam import CARTClassifier, CARTRegressor
from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.inputs import read_inputs
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.reporting.robustness import run_checks
from hornbeam.reporting.summary import list_cautions
from hornbeam.reporting.validation import build_report_context
from hornbeam.reporting.verdicts import collect_verdicts

MAX_DECOY_SHARE, MAX_FALSE_ALARM_SHARE, MIN_DETECTED_SHARE = 0.03, 0.1, 0.75
MAX_LEAVES = {"kyphosis": 5, "indo_rct": 4, "MedExp": 8}
SAMPLE_SIZES = (100, 300, 1_000)

# For each table, the bad outcome, and the columns that raise and that lower its probability.
CREDIT = {
    "modeldata/credit_data Status": ("bad", "Amount Expenses Debt", "Income Seniority Assets"),
    "modeldata/lending_club Class": ("bad", "int_rate inq_last_6mths inq_last_12m all_util", "annual_inc"),
    "ISLR/Default default": ("Yes", "balance", ""),
    "AER/CreditCard card expenditure share": ("no", "reports", "income majorcards"),
    "AER/HMDA deny": ("yes", "pirat hirat lvrat chist mhist", ""),
}


def fit_default(table, **settings):
    with warnings.catch_warnings(action="ignore"):
        return (CARTClassifier if table.is_classification else CARTRegressor)(**settings).fit(table.X, table.y)


def count_decoy_splits(table, n_rows, seed):
    """Fit `n_rows` of `table` with a shuffled copy of each column. Return the splits on the copies, and all splits."""
    rng = np.random.default_rng([seed, n_rows])
    rows = rng.permutation(len(table.y))[:n_rows]
    X = table.X.iloc[rows].reset_index(drop=True)
    decoys = {f"decoy of {name}": column.take(rng.permutation(n_rows)).array for name, column in X.items()}
    tree = fit_default(table._replace(X=X.join(pd.DataFrame(decoys)), y=table.y[rows])).tree_
    return np.count_nonzero(tree.feature >= X.shape[1]), tree.n_leaves - 1


def benchmark_decoys():
    suites = {
        "7 with a rare event": tables.load_rdatasets(tables.HELD_OUT_RARE, True),
        "14 others with classes": tables.load_rdatasets(tables.HELD_OUT_COMMON, True),
        "8 with a number": tables.load_rdatasets(tables.HELD_OUT_NUMBERS, False),
    }
    counts = {}
    for name, datasets in suites.items():
        jobs = [(table, size, seed) for table in datasets for size in SAMPLE_SIZES for seed in range(5)]
        counts[name] = np.sum([count_decoy_splits(*job) for job in jobs if job[1] <= len(job[0].y)], axis=0)
    counts["**All**"] = sum(counts.values())
    print(f"decoys: {np.divide(*counts['**All**']):.3f}, target at most {MAX_DECOY_SHARE}")
    rows = [[name, f"{total:,}", f"{decoys / total:.1%}"] for name, (decoys, total) in counts.items()]
    return report.format_table(["Tables", "Splits", "On decoys"], rows)


def benchmark_small_tables():
    datasets = [
        *tables.load_rdatasets("rpart/kyphosis Kyphosis\nmedicaldata/indo_rct outcome id bleed", True),
        *tables.load_rdatasets("Ecdat/MedExp med", False),
    ]
    rows = []
    for table in datasets:
        leaves = [fit_default(table, random_state=seed).get_n_leaves() for seed in range(10)]
        print(f"{table.name}: {max(leaves)} leaves, target at most {MAX_LEAVES[table.name]}")
        rows.append([table.name, f"{len(table.y):,}", min(leaves), max(leaves)])
    return report.format_table(["Table", "Rows", "Fewest leaves", "Most leaves"], rows)


def is_root_significant(target, columns, n_rows, seed):
    rng = np.random.default_rng([seed, n_rows])
    X = tables.generate_mixed(n_rows, seed=seed).X if columns == "mixed" else rng.integers(0, 2, (n_rows, 2))
    exposure = rng.uniform(0.1, 1, n_rows)
    learner, y, arguments = {
        "Two equal classes": (CARTClassifier, rng.random(n_rows) < 0.5, {}),
        "An event in 5% of the rows": (CARTClassifier, rng.random(n_rows) < 0.05, {}),
        "Ten classes": (CARTClassifier, rng.integers(0, 10, n_rows), {}),
        "Two classes, with weights": (CARTClassifier, rng.random(n_rows) < 0.3, {"sample_weight": 1 / exposure}),
        "A normal number": (CARTRegressor, rng.normal(size=n_rows), {}),
        "A skewed amount": (CARTRegressor, rng.lognormal(0, 2, n_rows), {}),
        "A count, with exposure": (CARTRegressor, rng.poisson(0.2 * exposure), {"exposure": exposure}),
    }[target]
    with warnings.catch_warnings(action="ignore"):
        model = learner(max_depth=1, ccp_alpha=0.0, n_jobs=1).fit(X, y, **arguments).model_
    return model.p_values[0] < 0.05


def benchmark_p_values():
    targets = "Two equal classes", "An event in 5% of the rows", "Ten classes", "Two classes, with weights"
    targets += "A normal number", "A skewed amount", "A count, with exposure"
    cases = [(columns, n_rows) for columns in ("mixed", "0/1") for n_rows in (100, 2_000)]
    with Parallel(n_jobs=-1) as parallel:
        shares = [
            [
                np.mean(parallel(delayed(is_root_significant)(target, *case, seed) for seed in range(1_000)))
                for case in cases
            ]
            for target in targets
        ]
    header = ["Target", *(f"{columns}, {n_rows:,} rows" for columns, n_rows in cases)]
    return report.format_table(header, [[name, *(f"{s:.1%}" for s in row)] for name, row in zip(targets, shares)])


def score_monotonic_trees(X, y, train, test, directions):
    """Return the AUC of our constrained tree, of our unconstrained one, and of scikit-learn's constrained one."""
    names = {1: "increasing", -1: "decreasing"}
    monotonic = {name: names[sign] for name, sign in directions.items()}
    encoded = pd.get_dummies(X, dtype=float).astype(float)
    signs = [directions.get(name, 0) for name in encoded]
    with warnings.catch_warnings(action="ignore"):
        models = [CARTClassifier(monotonic=constraints, n_jobs=1) for constraints in (monotonic, None)]
        scores = [model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test]) for model in models]
        peer = peers.tune_sklearn_by_log_loss(encoded.iloc[train], y[train], monotonic_cst=signs)
        scores.append(peer.predict_proba(encoded.iloc[test]))
    return [roc_auc_score(y[test], probabilities[:, 1]) for probabilities in scores]


def benchmark_monotonic():
    scores = {}
    for listing, (event, rising, falling) in CREDIT.items():
        (table,) = tables.load_rdatasets(listing, True)
        directions = dict.fromkeys(rising.split(), 1) | dict.fromkeys(falling.split(), -1)
        jobs = (
            delayed(score_monotonic_trees)(table.X, table.y == event, *fold, directions)
            for fold in accuracy.make_folds(table, 5)
        )
        scores[table.name] = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    scores["**Mean**"] = np.mean(list(scores.values()), axis=0)
    rows = [[name, *(f"{auc:.3f}" for auc in row)] for name, row in scores.items()]
    return report.format_table(["AUC", "**Hornbeam**", "Hornbeam, unconstrained", "scikit-learn, tuned"], rows)


def has_cautions(table, seed):
    """Return whether a report has a caution on a random quarter of `table`, and after a shift in that part's rate."""
    rng = np.random.default_rng(seed)
    test, train = np.split(rng.permutation(len(table.y)), [len(table.y) // 4])
    X, y = table.X.iloc[train], table.y[train]
    model = fit_default(table._replace(X=X, y=y), n_jobs=1).model_
    inputs = read_inputs(get_model_settings(model), X, y, None, like=model)
    event, shifted = np.unique(y)[model.target.event], table.y[test].copy()
    rate = np.mean(table.y == event)
    shift = 3 * np.sqrt(rate * (1 - rate) * (1 / len(test) + 1 / len(train)))
    shifted[rng.choice(np.flatnonzero(shifted != event), round(shift * len(test)), replace=False)] = event
    results, checks = [], None
    with warnings.catch_warnings(action="ignore"):
        for y_test in (table.y[test], shifted):
            context = build_report_context(model, inputs, read_labeled_rows(model, table.X.iloc[test], y_test), [])
            checks = checks or run_checks(context)  # they do not depend on the shift
            results.append(bool(list_cautions(context, collect_verdicts(context), checks)))
    return results


def benchmark_verdicts():
    rows = []
    for table in tables.load_rdatasets("survival/nwtco rel seqno edrel in.subcohort\nAER/NMES1988 insurance", True):
        shares = np.mean(Parallel(n_jobs=-1)(delayed(has_cautions)(table, seed) for seed in range(200)), axis=0)
        print(f"{table.name}: {shares}, targets at most {MAX_FALSE_ALARM_SHARE} and at least {MIN_DETECTED_SHARE}")
        rows.append([table.name, *(f"{share:.1%}" for share in shares)])
    return report.format_table(["Table", "As they are", "With the rate shifted"], rows)


SECTIONS = {
    "decoys": benchmark_decoys,
    "small tables": benchmark_small_tables,
    "p-values": benchmark_p_values,
    "monotonic": benchmark_monotonic,
    "verdicts": benchmark_verdicts,
}


if __name__ == "__main__":
    report.run_sections(__doc__, "evidence.md", SECTIONS)
