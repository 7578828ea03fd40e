"""The accuracy, speed and memory of forests and boosting, beside the peers', on tables that were not tuned on."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn import ensemble, metrics

import hornbeam
from benchmarks import accuracy, report, tables, timing
from benchmarks.tree_sum import to_categorical

FOLD_COUNT, THREAD_COUNT, PREDICTED_ROW_COUNT = 5, 2, 1_000_000
MIN_BOOSTING_SPEEDUP, MIN_FOREST_SPEEDUP, MIN_PREDICTION_SPEEDUP, MIN_TIMED_ROWS = 1.5, 4, 2, 1_000
KINDS = TWO_CLASSES, MANY_CLASSES, NUMBERS, COUNTS = "Two classes", "Many classes", "Numbers", "Counts"
LIGHTGBM_OBJECTIVES = dict(zip(KINDS, ("binary", "multiclass", "regression", "poisson")))
EQUAL_SETTINGS = {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": THREAD_COUNT}


def load_tables(mixed_listings, number_listing, count_listing):
    """Return pairs of a kind of target and a table."""
    pairs = [(COUNTS, table) for table in tables.load_rdatasets(count_listing, False)]
    pairs += [(NUMBERS, table) for table in tables.load_rdatasets(number_listing, False)]
    for table in (table for listing in mixed_listings for table in tables.load_rdatasets(listing)):
        class_kind = TWO_CLASSES if table.is_classification and len(set(table.y)) == 2 else MANY_CLASSES
        pairs.append((class_kind if table.is_classification else NUMBERS, table))
    return pairs


def load_held_out_tables():
    listings = tables.HELD_OUT_RARE, tables.HELD_OUT_COMMON, tables.HELD_OUT_FOR_SPEED
    return load_tables(listings, tables.HELD_OUT_NUMBERS, tables.HELD_OUT_COUNTS)


def create_estimator(module, prefix, kind, **settings):
    is_classifier = kind in (TWO_CLASSES, MANY_CLASSES)
    return getattr(module, prefix + ("Classifier" if is_classifier else "Regressor"))(**settings)


def create_own_estimator(prefix, kind, **settings):
    return create_estimator(hornbeam, prefix, kind, **settings, **{"criterion": "poisson"} if kind == COUNTS else {})


def predict_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def compute_loss(kind, y, predicted):
    """Return the log loss, the squared error or the Poisson deviance. Probabilities are clipped alike for all."""
    if kind == NUMBERS:
        return metrics.mean_squared_error(y, predicted)
    if kind == COUNTS:
        return metrics.mean_poisson_deviance(y, np.maximum(predicted, 1e-4))
    return -np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-4)).mean()


def predict_with_hornbeam(prefix, kind, table, y, train, test, **settings):
    model = create_own_estimator(prefix, kind, n_jobs=1, **settings).fit(table.X.iloc[train], y[train])
    return predict_values(model, table.X.iloc[test])


def predict_with_lightgbm(kind, table, y, train, test):
    """Stop early on five folds, and then fit all the training rows."""
    import lightgbm

    settings = {"objective": LIGHTGBM_OBJECTIVES[kind], "learning_rate": 0.05, "num_leaves": 16}
    settings |= {"verbose": -1, "num_threads": 1, "num_class": y.max() + 1 if kind == MANY_CLASSES else 1}
    X, callbacks = to_categorical(table.X), [lightgbm.early_stopping(30, verbose=False)]
    rows = partial(lightgbm.Dataset, X.iloc[train], y[train])
    history = lightgbm.cv(settings, rows(), 2000, stratified=table.is_classification, callbacks=callbacks)
    predicted = lightgbm.train(settings, rows(), len(next(iter(history.values())))).predict(X.iloc[test])
    return np.column_stack([1 - predicted, predicted]) if kind == TWO_CLASSES else predicted


def predict_with_sklearn_forest(kind, table, y, train, test):
    X, criterion = table.to_arrays()[0], {"criterion": "poisson"} if kind == COUNTS else {}
    model = create_estimator(ensemble, "RandomForest", kind, random_state=0, **criterion)
    return predict_values(model.fit(X[train], y[train]), X[test])


def predict_constant(kind, table, y, train, test):
    return np.array([np.bincount(y[train]) / len(train) if table.is_classification else y[train].mean()] * len(test))


def measure_loss(predict, kind, table):
    """Return the mean loss over five folds or, on a large table, over the first."""
    y, losses = table.to_arrays()[1], []
    with warnings.catch_warnings(action="ignore"):
        for train, test in list(accuracy.make_folds(table, FOLD_COUNT))[: 1 if len(y) > 20_000 else None]:
            losses.append(compute_loss(kind, y[test], predict(kind, table, y, train, test)))
    return np.mean(losses)


def measure_losses(predict, pairs):
    return np.array(Parallel(n_jobs=-1)(delayed(measure_loss)(predict, *pair) for pair in pairs))


def average_by_kind(ratios, pairs):
    kinds = np.array([kind for kind, _ in pairs])
    return [report.compute_geometric_mean(ratios[kinds == kind]) for kind in KINDS]


def benchmark_accuracy():
    pairs = load_held_out_tables()
    learners = {
        "One tree": partial(predict_with_hornbeam, "CART"),
        "Tree sum": partial(predict_with_hornbeam, "TreeSum"),
        "Forest": partial(predict_with_hornbeam, "RandomForest"),
        "Boosting": partial(predict_with_hornbeam, "GradientBoosting"),
        "scikit-learn's forest": predict_with_sklearn_forest,
        "LightGBM": predict_with_lightgbm,
    }
    constant = measure_losses(predict_constant, pairs)
    means = {
        name: average_by_kind(measure_losses(predict, pairs) / constant, pairs) for name, predict in learners.items()
    }
    for own, peer in (("Boosting", "LightGBM"), ("Forest", "scikit-learn's forest")):
        for kind, own_loss, peer_loss in zip(KINDS, means[own], means[peer]):
            timing.check_target(f"{peer}'s loss over ours, {kind.lower()}", round(peer_loss / own_loss, 4), 1)
    rows = [[name, *(f"{loss:.3f}" for loss in losses)] for name, losses in means.items()]
    table_counts = [sum(kind == other for other, _ in pairs) for kind in KINDS]
    return report.format_table(["Learner", *map("{} ({} tables)".format, KINDS, table_counts, strict=True)], rows)


def create_boosters(kind):
    """Return ours and the peers', with 100 trees of 31 leaves, 20 rows in a leaf where they have that limit."""
    import lightgbm
    import xgboost

    leaves = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    own = {
        "max_leaf_nodes": 31,
        "min_samples_leaf": 20,
        "subsample": 1.0,
        "max_features": None,
        "l2_regularization": 1.0,
    }
    return [
        create_estimator(hornbeam, "GradientBoosting", kind, **own, **EQUAL_SETTINGS),
        create_estimator(lightgbm, "LGBM", kind, reg_lambda=1.0, verbose=-1, **EQUAL_SETTINGS),
        create_estimator(xgboost, "XGB", kind, **leaves, **EQUAL_SETTINGS),
    ]


def create_forests(kind):
    settings = {"n_estimators": 100, "n_jobs": THREAD_COUNT, "max_features": 1.0 if kind == NUMBERS else "sqrt"}
    return [
        create_estimator(hornbeam, "RandomForest", kind, shrinkage=0, **settings),
        create_estimator(ensemble, "RandomForest", kind, **settings),
    ]


def time_models(create_models, kind, table, predicted_row_count):
    """Return the best peer's time over ours for a fit, for many rows and for one; then our loss over its."""
    X, y = table.to_arrays()
    train, test = next(iter(accuracy.make_folds(table, FOLD_COUNT)))
    many_rows, results = X[np.random.default_rng(0).choice(test, predicted_row_count)], []
    for model in create_models(kind):
        seconds = [timing.time_call(partial(model.fit, X[train], y[train]))]
        seconds += [timing.time_call(partial(predict_values, model, rows)) for rows in (many_rows, many_rows[:1])]
        results.append([*seconds, compute_loss(kind, y[test], predict_values(model, X[test]))])
    own, *peers = np.array(results)
    return [*np.min(peers, axis=0)[:3] / own[:3], own[3] / min(peers, key=lambda peer: peer[0])[3]]


def benchmark_speed():
    pairs = [(NUMBERS if kind == COUNTS else kind, table) for kind, table in load_held_out_tables()]
    pairs, rows = [(kind, table) for kind, table in pairs if len(table.y) >= MIN_TIMED_ROWS], []
    for name, create_models, fit_target, row_count in (
        ("Boosting", create_boosters, MIN_BOOSTING_SPEEDUP, PREDICTED_ROW_COUNT),
        ("Forest", create_forests, MIN_FOREST_SPEEDUP, PREDICTED_ROW_COUNT // 5),
    ):
        ratios = []
        for kind, table in pairs:
            with warnings.catch_warnings(action="ignore"):
                ratios.append(time_models(create_models, kind, table, row_count))
            print(name, table.name, table.X.shape, np.round(ratios[-1], 2), flush=True)
        works = "fit", f"predict {row_count:,} rows", "predict one row"
        for work, column, target in zip(works, np.transpose(ratios), (fit_target, *[MIN_PREDICTION_SPEEDUP] * 2)):
            mean = report.compute_geometric_mean(column)
            timing.check_target(f"{name}, {work}", mean, target)
            rows.append([f"{name}: {work}", *map(timing.format_ratio, (mean, column.min(), column.max()))])
        loss_ratio = report.compute_geometric_mean(np.transpose(ratios)[3])
        rows.append([f"{name}: our held-out loss over the peer's", f"{loss_ratio:.3f}", "", ""])
    table = report.format_table([f"Over {len(pairs)} tables", "Geometric mean", "Least", "Greatest"], rows)
    return f"{table}\n\n{report.describe_machine('lightgbm', 'xgboost-cpu', 'scikit-learn')}"


def print_peak_memory(creator_name, model_index, table_index):
    """Print the megabytes that one fit adds to this process, after a small fit has loaded all the code."""
    from pathlib import Path

    def read_megabytes(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    table = list_memory_tables()[table_index]()
    (X, y), model = table.to_arrays(), globals()[creator_name](TWO_CLASSES)[model_index]
    model.fit(X[:3000], y[:3000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_megabytes("VmRSS")
    model.fit(X, y)
    print(read_megabytes("VmHWM") - before)


def list_memory_tables():
    return [partial(tables.generate_continuous, 1_000_000), partial(tables.generate_continuous, 100_000)]


def benchmark_memory():
    rows = []
    for name, creator, table_index in (
        ("Boosting, 1,000,000", create_boosters, 0),
        ("Forest, 100,000", create_forests, 1),
    ):
        sizes = []
        for index in range(len(creator(TWO_CLASSES))):
            call = (
                f"from benchmarks.ensembles import *; print_peak_memory({creator.__name__!r}, {index}, {table_index})"
            )
            sizes.append(float(subprocess.run([sys.executable, "-c", call], check=True, capture_output=True).stdout))
        timing.check_target(f"{name} rows: the peer's memory over ours", min(sizes[1:]) / sizes[0], 1)
        rows.append([f"{name} rows", f"{sizes[0]:,.0f} MB", f"{min(sizes[1:]):,.0f} MB"])
    return report.format_table(["Memory that a fit on 20 columns adds", "Hornbeam", "The leaner peer"], rows)


SECTIONS = {"accuracy": benchmark_accuracy, "speed": benchmark_speed, "memory": benchmark_memory}


if __name__ == "__main__":
    report.run_sections(__doc__, "ensembles.md", SECTIONS)
