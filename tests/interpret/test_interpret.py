import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import LEARNERS, load_penguins, make_special_character_table, make_table_for_learner

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, compare, explain, rules, split_table
from hornbeam.datasets import load_tennis


def test_rule_conditions_on_same_column_are_merged():
    ages = np.arange(20, 60).repeat(3)
    rule_list = rules(C45Classifier().fit({"age": ages}, (ages > 30) & (ages <= 45)))
    assert [(rule.text(), rule.prediction, rule.rows, rule.confidence) for rule in rule_list] == [
        ("30 < age <= 45", True, 45, 1),
        ("age <= 30", False, 33, 1),
        ("age > 45", False, 42, 1),
    ]
    assert rule_list.to_frame()["support"].sum() == pytest.approx(1)


def test_segment_statistics_on_new_data_match_scipy():
    model = CARTClassifier().fit([[0], [1]] * 20, ["a", "b"] * 20)
    X, y = [[0]] * 10 + [[1]] * 30, ["a"] * 7 + ["b"] * 30 + ["c"] * 3
    interval = stats.binomtest(7, 10).proportion_ci(method="wilson")
    assert rules(model, X, y)[0].segment == pytest.approx((10, 0.7, interval.low, interval.high, 0.7 / (7 / 40)))
    assert rules(model, X, y, of_class="b")[0].segment.rate == pytest.approx(0.3)
    y_numeric = np.arange(40.0)
    segment = rules(CARTRegressor().fit([[0], [1]] * 20, [0, 1] * 20), X, y_numeric)[-1].segment
    assert segment[1:] == pytest.approx((4.5, *stats.ttest_1samp(y_numeric[:10], 0).confidence_interval(), 4.5 / 19.5))


def test_explanation_reports_missing_value_handling():
    explanation = explain(ID3Classifier().fit(*load_tennis()), [[None, "hot", "high", "weak"]])[0]
    assert [(step.condition, round(step.share * 14)) for step in explanation.path if step.depth == 1] == [
        ("outlook = overcast", 4),
        ("outlook = rain", 5),
        ("outlook = sunny", 5),
    ]
    assert explanation.contributions["humidity"] == pytest.approx(5 / 14 * -0.4)
    X, y = load_penguins()
    assert "by the surrogate" in str(
        explain(CARTClassifier(missing="surrogate").fit(X, y), X[:1].assign(flipper_length_mm=None))
    )
    assert explain(CARTClassifier().fit(X, y), X).to_pandas().shape == (344, 9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_chosen_candidate_matches_tree_split_at_every_node(learner):
    X, y = make_table_for_learner(learner, n_rows=80)
    weights = np.arange(80) % 3
    model = learner(pruning=None).fit(X, y, weights)
    for node in np.flatnonzero(~model.tree_.is_leaf):
        table, record = split_table(model, X, y, node, sample_weight=weights), model.tree_.nodes[node]
        (chosen_candidate,) = (candidate for candidate in table.candidates if candidate.chosen)
        assert chosen_candidate.column == X.columns[model.tree_.feature[node]]
        assert (table.impurity, chosen_candidate.gain) == pytest.approx(
            (record.impurity, model.tree_.tests[record.first_test].gain / record.weight)
        )


@pytest.mark.parametrize(
    ("model", "node", "verdict"),
    [
        (ID3Classifier(), 1, "the node is pure"),
        (ID3Classifier(max_depth=1), 2, "max_depth=1"),
        (ID3Classifier(min_samples_split=6), 2, "needs 6 rows"),
        (ID3Classifier(min_impurity_decrease=0.5), 0, "min_impurity_decrease"),
        (C45Classifier(), 0, "at least the average gain (0.1190)"),
        (CARTClassifier(), 0, "pruning removed"),
    ],
)
def test_split_table_verdict_states_reason_for_decision(model, node, verdict):
    assert verdict in split_table(model.fit(*load_tennis()), *load_tennis(), node).verdict


def test_markdown_and_html_escape_column_names():
    X, y = make_special_character_table()
    table = split_table(ID3Classifier().fit(X, y), X, y)
    assert r"\$x\$ \<b> 纹理" in table.to_markdown()
    assert "</script>" not in table._repr_html_()
    assert table.to_frame()["column"].to_list() == list(X.columns)


def test_compare_scores_each_algorithm_and_baseline():
    table = compare(*load_penguins(), cv=5).to_pandas().set_index("algorithm")
    assert (table["score"][:3] > 0.9).all()
    assert table.loc["majority", "score"] == pytest.approx(152 / 344)
    assert table.loc["ID3", "leaves"] > table.loc["C4.5", "leaves"]
    regression = compare(*load_penguins("body_mass_g"), cv=5, groups=pd.Series(range(342)) // 3)
    assert regression.metric == "R²"
    assert [entry.algorithm for entry in regression.entries] == ["CART", "Tree sum", "mean"]
    assert regression.entries[0].score > 0.8 > 0.01 > regression.entries[2].score
