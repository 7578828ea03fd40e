"""The speed of Shapley values, beside shap's `TreeExplainer` and XGBoost's `pred_contribs` on models of equal size."""

import warnings
from functools import partial

import numpy as np

import hornbeam
from benchmarks import ensembles, report, tables, timing

MIN_SPEEDUP, ROW_COUNT, FOREST_ROW_COUNT = 2, 5_000, 200


def time_boosters(kind, X, y):
    import shap
    import xgboost

    own, _, peer = (model.fit(X, y) for model in ensembles.create_boosters(kind))
    rows, booster = X[:ROW_COUNT], peer.get_booster()
    explain_by_shap = partial(shap.TreeExplainer(peer).shap_values, rows, check_additivity=False)
    peer_calls = explain_by_shap, lambda: booster.predict(xgboost.DMatrix(rows), pred_contribs=True)
    return min(map(timing.time_call, peer_calls)) / timing.time_call(partial(hornbeam.compute_shap_values, own, rows))


def time_forests(kind, X, y):
    """Both explain the same forest, and the time includes preparing it."""
    import shap

    peer, rows = (
        ensembles.create_forests(kind)[1].set_params(n_estimators=20, max_depth=12).fit(X, y),
        X[:FOREST_ROW_COUNT],
    )
    own_seconds = timing.time_call(partial(hornbeam.compute_shap_values, hornbeam.from_sklearn(peer), rows))
    return timing.time_call(lambda: shap.TreeExplainer(peer).shap_values(rows, check_additivity=False)) / own_seconds


def benchmark_speed():
    pairs, rows = ensembles.load_tables([tables.HELD_OUT_FOR_SPEED], "Ecdat/Wages lwage", "AER/NMES1988 visits"), []
    for name, time_models in (
        ("100 boosted trees of 31 leaves", time_boosters),
        ("20 trees of depth 12", time_forests),
    ):
        with warnings.catch_warnings(action="ignore"):
            ratios = np.array([time_models(kind, *table.to_arrays()) for kind, table in pairs])
        timing.check_target(name, mean := report.compute_geometric_mean(ratios), MIN_SPEEDUP)
        rows.append([name, *map(timing.format_ratio, (mean, ratios.min(), ratios.max()))])
    table = report.format_table([f"Over {len(pairs)} tables", "Geometric mean", "Least", "Greatest"], rows)
    return f"{table}\n\n{report.describe_machine('shap', 'xgboost-cpu')}"


if __name__ == "__main__":
    report.run_sections(__doc__, "ensembles.md", {"shapley": benchmark_speed})
