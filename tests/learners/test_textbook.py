"""The split metrics and trees in Quinlan's and Zhou's worked examples."""

import numpy as np
import polars as pl
import pytest

from hornbeam import C45Classifier, ID3Classifier, export_dict, export_text, split_table
from hornbeam.datasets import load_tennis, load_watermelon


def compute_split_metrics(X, y, name, node=0):
    table = split_table(ID3Classifier().fit(X, y), X, y, node)
    return {"entropy": table.impurity} | {candidate.column: getattr(candidate, name) for candidate in table.candidates}


def assert_metrics(actual, decimals=4, **expected):
    assert {name: round(actual[name], decimals) for name in expected} == expected


def test_tennis_gains_and_tree_match_textbook():
    X, y = load_tennis()
    assert_metrics(
        compute_split_metrics(X, y, "gain"),
        entropy=0.9403,
        outlook=0.2467,
        temperature=0.0292,
        humidity=0.1518,
        wind=0.0481,
    )
    assert_metrics(compute_split_metrics(X, y, "split_information"), outlook=1.5774)
    sunny, rain = {"humidity": {"high": "no", "normal": "yes"}}, {"wind": {"strong": "no", "weak": "yes"}}
    for model in (ID3Classifier(), C45Classifier(), C45Classifier(textbook=True)):
        assert export_dict(model.fit(X, y)) == {"outlook": {"sunny": sunny, "overcast": "yes", "rain": rain}}


def test_tennis_numeric_gain_and_threshold_match_textbook():
    X, y = load_tennis("numeric")
    assert_metrics(compute_split_metrics(X, y, "gain"), humidity=0.1022)
    assert compute_split_metrics(X, y, "threshold")["humidity"] == 82.5
    assert list(export_dict(ID3Classifier().fit(X, y))) == list(export_dict(C45Classifier().fit(X, y))) == ["outlook"]


def test_tennis_gain_with_missing_value_matches_textbook():
    X, y = load_tennis("missing")
    assert_metrics(compute_split_metrics(X, y, "gain"), outlook=0.1990)
    assert_metrics(compute_split_metrics(X, y, "split_information"), outlook=1.8092)


@pytest.mark.parametrize("model", [ID3Classifier(), C45Classifier(textbook=True, pruning=None)])
def test_tennis_integer_coded_levels_give_expected_tree(model):
    model.set_params(categorical_features="all").fit(*load_tennis("coded"))
    assert repr(export_dict(model)) == repr({"outlook": {0: "N", 1: "Y", 2: {"windy": {0: "Y", 1: "N"}}}})


def test_watermelon_gains_match_textbook():
    X, y = load_watermelon()
    gains = {"color": 0.1081, "root": 0.1427, "sound": 0.1408, "texture": 0.3806, "navel": 0.2892, "touch": 0.0060}
    assert_metrics(compute_split_metrics(X, y, "gain"), entropy=0.9975, **gains)
    assert_metrics(compute_split_metrics(X, y, "split_information"), 3, color=1.580, touch=0.874)
    clear = compute_split_metrics(X, y, "gain", node=2)
    assert_metrics(clear, 3, color=0.043, root=0.458, sound=0.331, navel=0.458, touch=0.458)


def test_watermelon_identifier_column_has_maximal_gain_and_warns():
    X, y = load_watermelon()
    X = X.with_columns(number=pl.int_range(17).cast(pl.String))
    with pytest.warns(UserWarning, match="'number'"):
        gains, information = compute_split_metrics(X, y, "gain"), compute_split_metrics(X, y, "split_information")
    assert (round(gains["number"], 4), round(information["number"], 3)) == (0.9975, 4.087)


def test_watermelon_tree_matches_textbook():
    color = {"green": "yes", "dark": {"touch": {"hard": "yes", "soft": "no"}}, "pale": "yes"}
    clear = {"root": {"curled": "yes", "slightly_curled": {"color": color}, "straight": "no"}}
    expected = {
        "texture": {"clear": clear, "slightly_blurry": {"touch": {"hard": "no", "soft": "yes"}}, "blurry": "no"}
    }
    model = ID3Classifier().fit(*load_watermelon(as_pandas=True))
    assert export_dict(model) == expected
    assert "color = pale: yes (no rows)" in export_text(model)


def test_watermelon_numeric_splits_match_textbook_in_english_and_chinese():
    X, y = load_watermelon("numeric")
    assert_metrics(compute_split_metrics(X, y, "gain"), density=0.2624, sugar=0.3493)
    assert (compute_split_metrics(X, y, "threshold")["density"], compute_split_metrics(X, y, "threshold")["sugar"]) == (
        0.3815,
        0.126,
    )
    assert compute_split_metrics(X, y, "candidates")["density"] == 16
    clear, slightly_blurry = {"密度": {"<= 0.3815": "否", "> 0.3815": "是"}}, {"触感": {"硬滑": "否", "软粘": "是"}}
    assert export_dict(ID3Classifier().fit(*load_watermelon("chinese"))) == {
        "纹理": {"清晰": clear, "稍糊": slightly_blurry, "模糊": "否"}
    }
    assert export_dict(ID3Classifier().fit(X, y))["texture"]["clear"] == {
        "density": {"<= 0.3815": "no", "> 0.3815": "yes"}
    }


def test_watermelon_gains_with_missing_values_match_textbook():
    X, y = load_watermelon("missing")
    assert_metrics(
        compute_split_metrics(X, y, "gain"),
        color=0.2520,
        root=0.1712,
        sound=0.1448,
        texture=0.4236,
        navel=0.2888,
        touch=0.0057,
    )
    weights = ID3Classifier().fit(X, y).tree_.nodes["weight"][1:4]
    np.testing.assert_allclose(weights, np.array([3, 7, 5]) * (1 + 2 / 15))  # two rows have no texture


@pytest.mark.parametrize(("pruning", "n_correct"), [(None, 3), ("pre", 5), ("reduced_error", 5)])
def test_watermelon_validation_accuracy_after_pruning_matches_textbook(pruning, n_correct):
    X, y = load_watermelon(as_pandas=True)
    X, is_train = (
        X[["navel", "color", "root", "sound", "texture", "touch"]],
        (X.index + 1).isin([1, 2, 3, 6, 7, 10, 14, 15, 16, 17]),
    )
    held_out = {"X_val": X[~is_train], "y_val": y[~is_train]} if pruning else {}
    model = ID3Classifier(pruning=pruning).fit(X[is_train], y[is_train], **held_out)
    assert round(7 * model.score(X[~is_train], y[~is_train])) == n_correct
    assert pruning is None or (list(export_dict(model)), model.get_depth()) == (["navel"], 1)
