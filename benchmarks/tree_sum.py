"""The default tree sum's accuracy, size and speed, beside the peers' on the same folds."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from benchmarks import accuracy, report, tables, timing
from hornbeam import CARTClassifier, TreeSumClassifier

FOLD_COUNT, NOISE_TABLE_COUNT = 5, 100
MIN_RARE_AUC, MIN_RARE_SKILL, MAX_RARE_SPLITS = 0.775, 0.175, 16
MAX_AUC_GAP_TO_EBM, MIN_SPEEDUP_OVER_EBM, MIN_SPEEDUP_OVER_LIGHTGBM, MIN_EMPTY_SHARE = 0.01, 5, 1, 0.9


def list_text_columns(X):
    return [name for name, column in X.items() if column.dtype.kind not in "fiub"]


def to_categorical(X):
    """Return `X` with categorical text columns, and with names that LightGBM accepts."""
    encoded = X.astype(dict.fromkeys(list_text_columns(X), "category"))
    return encoded.set_axis(range(X.shape[1]), axis=1).add_prefix("x")


def fit_lightgbm(X, y, n_jobs):
    """Fit LightGBM with the number of rounds that five-fold early stopping selects."""
    import lightgbm

    settings = {"objective": "binary", "verbose": -1, "num_threads": n_jobs}
    stopping = lightgbm.early_stopping(20, verbose=False)
    history = lightgbm.cv(settings, lightgbm.Dataset(X, y), 1000, nfold=FOLD_COUNT, callbacks=[stopping])
    return lightgbm.train(settings, lightgbm.Dataset(X, y), len(history["valid binary_logloss-mean"]))


def fit_ebm(X, y, n_jobs):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(interactions=0, n_jobs=n_jobs).fit(X, y)


def predict_with_figs(X, y, X_test, split_count):
    from imodels import FIGSClassifier

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list_text_columns(X)),
        remainder=SimpleImputer(strategy="median", add_indicator=True),
    )
    model = FIGSClassifier(max_rules=split_count).fit(encoder.fit_transform(X), y)
    # By default it applies a softmax to sums that are already probabilities, which ruins its log loss.
    return model.predict_proba(encoder.transform(X_test), use_clipped_prediction=True)


def score_learners(table, train, test, with_peers):
    """Return a flat dict by learner and metric. The single tree and FIGS get as many splits as the sum chose."""
    X, y, X_test = table.X.iloc[train], np.unique(table.y[train], return_inverse=True)[1], table.X.iloc[test]
    with warnings.catch_warnings(action="ignore"):
        model = TreeSumClassifier(n_jobs=1).fit(X, y)
        results = {"**Tree sum**": (model.predict_proba(X_test), model.n_splits_)}
        if with_peers:
            split_count, default_tree = max(model.n_splits_, 1), CARTClassifier(n_jobs=1).fit(X, y)
            equal_tree = CARTClassifier(pruning=None, max_leaf_nodes=split_count + 1, shrinkage=default_tree.shrinkage_)
            additive, categorical = TreeSumClassifier(max_depth=1, n_jobs=1).fit(X, y), to_categorical(table.X)
            booster = fit_lightgbm(categorical.iloc[train], y, 1)
            boosted = booster.predict(categorical.iloc[test])
            results |= {
                "**Tree sum**, `max_depth=1`": (additive.predict_proba(X_test), additive.n_splits_),
                "Hornbeam's default tree": (default_tree.predict_proba(X_test), default_tree.get_n_leaves() - 1),
                "One tree, equal splits": (equal_tree.fit(X, y).predict_proba(X_test), equal_tree.get_n_leaves() - 1),
                "FIGS, equal splits": (predict_with_figs(X, y, X_test, split_count), split_count),
                "Additive EBM": (fit_ebm(X, y, 1).predict_proba(X_test), np.nan),
                "LightGBM": (
                    np.column_stack([1 - boosted, boosted]),
                    sum(tree["num_leaves"] - 1 for tree in booster.dump_model()["tree_info"]),
                ),
            }
    return {
        (learner, metric): value
        for learner, (predicted, size) in results.items()
        for metric, value in accuracy.compute_scores(predicted, size, table, train, test).items()
    }


def summarize_learners(datasets, with_peers):
    """Return a frame by learner of the mean AUC, the mean skill and the median splits over `datasets`."""
    results = accuracy.cross_validate(score_learners, datasets, FOLD_COUNT, with_peers=with_peers)
    learners = dict.fromkeys(learner for learner, _ in results)
    records = [
        (results[name, "auc"].mean(), results[name, "skill"].mean(), np.median(results[name, "leaves"]))
        for name in learners
    ]
    return pd.DataFrame(records, list(learners), ["auc", "skill", "splits"])


def format_summary(summary):
    rows = [
        [learner, f"{auc:.3f}", f"{skill:.3f}", "" if np.isnan(splits) else f"{splits:,.0f}"]
        for learner, auc, skill, splits in summary.itertuples()
    ]
    return report.format_table(["Learner", "AUC", "Skill", "Splits"], rows)


def print_target(name, is_met):
    print(f"{name}: {'met' if is_met else 'MISSED'}")


def benchmark_tuning():
    summary = summarize_learners(list(tables.load_rdatasets(tables.RARE, True)), with_peers=False)
    auc, skill, splits = summary.iloc[0]
    print_target(f"AUC {auc:.4f}", auc >= MIN_RARE_AUC)
    print_target(f"skill {skill:.4f}", skill >= MIN_RARE_SKILL)
    print_target(f"splits {splits:.1f}", splits <= MAX_RARE_SPLITS)
    return format_summary(summary)


def benchmark_set_aside():
    listings = tables.HELD_OUT_RARE, tables.HELD_OUT_COMMON
    datasets = [t for listing in listings for t in tables.load_rdatasets(listing, True) if len(set(t.y)) == 2]
    summary = summarize_learners(datasets, with_peers=True)
    own = summary.iloc[0]
    for peer in ("One tree, equal splits", "FIGS, equal splits"):
        print_target(f"skill above {peer}", own["skill"] > summary["skill"][peer])
    gap = summary["auc"]["Additive EBM"] - own["auc"]
    print_target(f"AUC {gap:.4f} below the EBM", gap <= MAX_AUC_GAP_TO_EBM)
    return f"The means are over {len(datasets)} tables.\n\n{format_summary(summary)}"


def benchmark_noise():
    rows = []
    for row_count, column_count, event_share in ((300, 10, 0.3), (2000, 20, 0.05), (5000, 5, 0.5)):
        empty_count = 0
        for seed in range(1000, 1000 + NOISE_TABLE_COUNT):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame(rng.normal(size=(row_count, column_count - 1))).add_prefix("x")
            X["level"] = rng.choice(list("abcdefgh"), row_count)
            empty_count += not TreeSumClassifier(n_jobs=1).fit(X, rng.random(row_count) < event_share).n_splits_
        share = empty_count / NOISE_TABLE_COUNT
        print_target(f"no split in {share:.0%} at {row_count} rows", share >= MIN_EMPTY_SHARE)
        rows.append([f"{row_count:,}", column_count, f"{event_share:.0%}", f"{share:.0%}"])
    return report.format_table(["Rows", "Columns", "Events", "Fits with no split"], rows)


def benchmark_speed():
    listing = "\n".join([tables.HELD_OUT_RARE.strip(), tables.HELD_OUT_COMMON.strip(), "AER/Fertility2 morekids"])
    rows = []
    for table in tables.load_rdatasets(listing, True):
        if len(table.y) < 10_000 or len(set(table.y)) > 2:
            continue
        X, y, categorical = table.X, np.unique(table.y, return_inverse=True)[1], to_categorical(table.X)
        with warnings.catch_warnings(action="ignore"):
            own = timing.time_call(partial(TreeSumClassifier().fit, X, y), 3)
            ebm = timing.time_call(partial(fit_ebm, X, y, -1))
            boosted = timing.time_call(partial(fit_lightgbm, categorical, y, 0), 3)
        timing.check_target(f"{table.name} against the EBM", ebm / own, MIN_SPEEDUP_OVER_EBM)
        timing.check_target(f"{table.name} against LightGBM", boosted / own, MIN_SPEEDUP_OVER_LIGHTGBM)
        rows.append([table.name, f"{len(y):,}", *map(timing.format_duration, (own, ebm, boosted))])
    table = report.format_table(["Table", "Rows", "**Tree sum**", "Additive EBM", "LightGBM"], rows)
    return f"{table}\n\n{report.describe_machine('interpret-core', 'lightgbm')}"


SECTIONS = {
    "set-aside": benchmark_set_aside,
    "tuning": benchmark_tuning,
    "noise": benchmark_noise,
    "speed": benchmark_speed,
}


if __name__ == "__main__":
    report.run_sections(__doc__, "tree-sums.md", SECTIONS)
