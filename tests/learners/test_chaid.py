"""CHAID equals a slow twin on SciPy's tests, and its multiway splits work in every view."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import make_mixed_table

import hornbeam
from hornbeam import CARTClassifier, CARTRegressor, CHAIDClassifier, CHAIDRegressor
from hornbeam.objectives.significance import Sample, compute_f_test, compute_pearson_test

MIN_LEAF, MIN_SPLIT, MISSING = 15, 40, -1


def compute_test(y, masks):
    """Return the statistic and the p-value of the difference between the rows of `masks`."""
    if y.dtype.kind == "f":
        return stats.f_oneway(*(y[mask] for mask in masks))[:2]
    table = np.array([[(y[mask] == label).sum() for label in np.unique(y[np.any(masks, axis=0)])] for mask in masks])
    return stats.chi2_contingency(table, correction=False)[:2]


def categorize(column):
    if column.dtype.kind == "f":
        return np.floor(10 * column.rank() / (column.count() + 1)).fillna(MISSING).to_numpy(int)
    return column.astype("category").cat.codes.to_numpy()


def merge_categories(codes, y, is_ordered):
    def get_p_value(groups):
        p_value = compute_test(y, [np.isin(codes, group) for group in groups])[1] if len(groups) > 1 else 1.0
        return 1.0 if np.isnan(p_value) else p_value

    def find_closest(pairs):
        return max(pairs, key=lambda pair: round(math.log(get_p_value([groups[index] for index in pair])), 9))

    def list_pairs():
        return [(i, j) for i, j in itertools.combinations(range(len(groups)), 2) if j == i + 1 or not is_ordered]

    def merge_pair(i, j):
        return [group + groups[j] * (index == i) for index, group in enumerate(groups) if index != j]

    def count_rows(group):
        return np.isin(codes, group).sum()

    groups = [[code] for code in np.unique(codes[codes != MISSING])]
    groups += [[MISSING]] * (MISSING in codes and not is_ordered)
    while len(groups) > 2 and get_p_value([groups[index] for index in find_closest(list_pairs())]) > 0.05:
        groups = merge_pair(*find_closest(list_pairs()))
    while len(groups) > 1 and count_rows(smallest := min(groups, key=count_rows)) < MIN_LEAF:
        groups = merge_pair(*find_closest([pair for pair in list_pairs() if groups.index(smallest) in pair]))
    if MISSING in codes and is_ordered:
        groups = [*groups, [MISSING]]
        if len(groups) > 1:
            joined = merge_pair(*find_closest([(index, len(groups) - 1) for index in range(len(groups) - 1)]))
            if min(map(count_rows, groups)) < MIN_LEAF or get_p_value(joined) <= get_p_value(groups):
                groups = joined
    count, size = len(np.unique(codes)), len(groups)
    multiplier = special.comb(count - 1, size - 1) if is_ordered else special.stirling2(count, size, exact=True)
    if is_ordered and MISSING in codes:
        multiplier = special.comb(count - 2, size - 2) + size * special.comb(count - 2, size - 1)
    return get_p_value(groups) * multiplier if size > 1 else math.inf, groups


def grow_twin(columns, y, rows, depth=0):
    """Yield the rows, the column, the statistic and the adjusted p-value of each split."""
    if depth == 3 or len(rows) < MIN_SPLIT:
        return
    results = {
        name: merge_categories(codes[rows], y[rows], is_ordered) for name, (codes, is_ordered) in columns.items()
    }
    name = min(results, key=lambda name: results[name][0])
    if (p_value := results[name][0]) <= 0.05:
        masks = [np.isin(columns[name][0][rows], group) for group in results[name][1]]
        yield tuple(rows), (name, len(masks), compute_test(y[rows], masks)[0], math.log(p_value))
        for mask in masks:
            yield from grow_twin(columns, y, rows[mask], depth + 1)


def fit_chaid(X, y, *arguments, **settings):
    learner = CHAIDRegressor if y.dtype.kind == "f" else CHAIDClassifier
    return learner(min_samples_leaf=MIN_LEAF, min_samples_split=MIN_SPLIT, **settings).fit(X, y, *arguments)


@pytest.mark.filterwarnings("ignore:all input arrays have length 1", "ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(9))
def test_tree_equals_twin(seed):
    X, y = make_mixed_table(seed, 500, (0.0, 0.1, 0.2)[seed // 3], (0, 2, 3)[seed % 3], n_levels=(4, 12)[seed % 2])
    X = X.assign(steps=X["steps"].mask((y >= np.sort(y)[400]) & (X.index % 3 == 0))) if seed > 5 else X
    model = fit_chaid(X, y)
    columns = {name: (categorize(X[name]), name not in ("colour", "flag")) for name in X}
    expected = dict(grow_twin(columns, y, np.arange(len(y))))
    paths, tree = model.decision_path(X).toarray().T, model.tree_
    assert len(expected) == (~tree.is_leaf).sum() > 1
    for node in np.flatnonzero(~tree.is_leaf):
        name, child_count, statistic, log_p_value = expected[tuple(np.flatnonzero(paths[node]))]
        best = hornbeam.split_table(model, X, y, int(node)).candidates[0]
        assert (X.columns[tree.feature[node]], best.column, len(tree.children(node))) == (name, name, child_count)
        assert best.statistic == pytest.approx(statistic)
        assert np.log([model.model_.p_values[node], best.adjusted_p_value]) == pytest.approx([log_p_value] * 2)


@pytest.mark.parametrize("class_count", [0, 3])
def test_weights_count_as_repeated_rows(class_count):
    X, y = make_mixed_table(1, 400, n_classes=class_count)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = np.arange(len(y)).repeat(weights)
    expected = fit_chaid(X.iloc[repeated], y[repeated])
    assert hornbeam.export_text(fit_chaid(X, y, weights)) == hornbeam.export_text(expected)


def test_estimate_holds_out_a_row_with_a_survey_weight_whole():
    X, y = make_mixed_table(1, 400, n_classes=2)
    weights = np.random.default_rng(0).uniform(4, 12, len(y))
    figures = hornbeam.estimate(CHAIDClassifier(), X, y[::-1], weights).to_dict()
    assert (figures["shares_rows"], figures["auc"] < 0.6) == (False, True)
    with pytest.raises(ValueError, match="pass weights='relative' if they add up to a population"):
        CHAIDClassifier().fit(X, y, 1000.1 * weights)


def test_log_p_values_stay_accurate_where_p_values_underflow():
    test = compute_pearson_test(np.array([[5000.0, 1000], [1000, 5000], [3000, 3000]]))
    assert test.log_p_value == pytest.approx(-test.statistic / 2)  # exact for two degrees of freedom
    rows = np.full(3, 5000.0)
    test = compute_f_test(Sample(rows, rows, np.arange(3.0), np.ones(3)))
    degrees = test.error_degrees
    assert test.log_p_value == pytest.approx(-degrees / 2 * np.log1p(2 * test.statistic / degrees))


def test_picture_gives_both_bounds_of_a_range():
    model = CHAIDClassifier().fit({"age": [20, 40, 60] * 50}, list("abc") * 50)
    assert "&gt; 20, ≤ 40" in hornbeam.plot_tree(model).svg()


def test_missing_values_get_their_own_branch():
    X = pd.DataFrame({"age": [20, 40, 60, None] * 50})
    for table in (X, X.astype(str).mask(X.isna()), X.astype(pd.CategoricalDtype([20, 40, 60], ordered=True))):
        hornbeam.save(CHAIDClassifier().fit(table, list("abcd") * 50), "model.json")
        model = hornbeam.load("model.json")
        assert model.predict(table[:4]).tolist() == list("abcd")
        assert "[χ² 600, df 9, p < 0.001]: a" in hornbeam.export_text(model)
        assert hornbeam.rules(model)[3].text() == "age is missing"


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity"])
def test_pruning_and_first_splits_apply(pruning):
    X, y = make_mixed_table(0, 900)
    hornbeam.save(fit_chaid(X, y, pruning=pruning, first_splits=["steps <= 1 | 3"], max_leaf_nodes=7), "model.json")
    tree = hornbeam.load("model.json").tree_
    assert (tree.feature[0], len(tree.children(0)), tree.n_leaves <= 7) == (1, 3, True)


def test_commands_show_the_tests_and_the_merges(run):
    X, y = make_mixed_table(0, 900, n_classes=2)
    X.assign(y=y).to_csv("t.csv", index=False)
    assert "χ² " in run("fit", "t.csv", "--algorithm", "chaid", "-o", "model.json", "--plot", "tree.svg").out
    assert "Merging smooth" in run("steps", "model.json", "t.csv", "--node", "0").out
    assert json.loads(run("steps", "t.csv", "--algorithm", "chaid", "--json").out)[0]["merges"]["smooth"]
    run("report", "model.json", "t.csv", "-o", "report.html", "--no-challenger")
    assert all("χ² " in Path(name).read_text() for name in ("tree.svg", "report.html"))
    for options, message in (
        (["--max-features", "2"], "CHAID has no setting --max-features"),
        (["--pruning", "pessimistic"], "CHAID cannot take"),
        (["--dask"], "a CHAID tree does not work on a Dask cluster"),
    ):
        assert message in run("fit", "t.csv", "--algorithm", "chaid", *options, status=1).err


def test_editor_grows_and_suggests_as_chaid_does():
    X, y = make_mixed_table(0, 900)
    model, editor = CHAIDClassifier().fit(X, y), hornbeam.edit(CHAIDClassifier(), X, y)
    assert hornbeam.export_text(editor.grow().model) == hornbeam.export_text(model)
    for candidate in editor.candidates(0):
        by_text, by_name = (editor.preview(0, text).apply(model.model_.read(X)) for text in candidate[1::-1])
        assert len(set(zip(by_text, by_name))) == len(set(by_text)) == len(set(by_name))


@pytest.mark.parametrize(("learner", "class_count"), [(CARTClassifier, 2), (CARTRegressor, 0)])
@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("steps <= 1 or missing | 3", ["steps <= 1 or missing", "1 < steps <= 3", "steps > 3"]),
        ("steps <= 1 | rest | missing", ["steps <= 1", "steps > 1", "steps is missing"]),
        ("flag in {no} | {yes} | missing", ["flag = no", "flag = yes", "flag is missing"]),
        (
            "colour in {c00} or missing | {c01}",
            ["colour = c00 or missing", "colour = c01", "colour in {c02, c03, c04}"],
        ),
        ("size <= S | M or missing", ["size = S", "size = M or missing", "size >= L"]),
    ],
)
def test_editor_makes_multiway_splits(learner, class_count, split, expected):
    X, y = make_mixed_table(0, 400, n_classes=class_count)
    hornbeam.save(hornbeam.edit(learner(), X, y).split(0, split).model, "model.json")
    model = hornbeam.refit(hornbeam.load("model.json"), X, y)
    rules = hornbeam.rules(model)
    assert [rule.text() for rule in sorted(rules)] == expected
    assert rules.matches(X).sum(axis=0).tolist() == [rule.rows for rule in rules]
    assert 0 <= model.model_.p_values[0] <= 1


@pytest.mark.parametrize(
    ("model", "split", "message"),
    [
        (CARTClassifier(), "steps <= 3 | 1", "must ascend"),
        (CARTClassifier(), "steps <= 3 | 99", "branch 3 would have no rows"),
        (CARTClassifier(), "steps > 1 | 3", "must be like"),
        (CARTClassifier(), "colour in {c00} | {c00, c01}", "a level into two branches"),
        (CARTClassifier(), "steps <= 1 or missing | 3 | missing", "missing values into two"),
        (CARTClassifier(rounding={"steps": 2}), "steps <= 2 | 3", "breaks rounding"),
        (CARTClassifier(monotonic={"steps": "increasing"}, event="k01"), "steps <= 1 | 3", "only binary splits"),
        (hornbeam.C45Classifier(), "steps <= 1 | 3", "cut a number once"),
    ],
)
def test_invalid_multiway_split_is_refused(model, split, message):
    with pytest.raises(ValueError, match=message):
        hornbeam.edit(model, *make_mixed_table(0, 400, n_classes=2)).split(0, split)
