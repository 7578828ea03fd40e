"""A test with a list of thresholds, or with more than two groups of levels, works wherever a tree is used."""

from dataclasses import replace

import engines
import numpy as np
import pandas as pd
import pytest

import hornbeam
from hornbeam.model.layout import INTERVALS, NODE, ROUTE, SUBSET, TEST
from hornbeam.model.tree import Tree

X = pd.DataFrame({"x": [-np.inf, 1.0, 1.5, 4.0, 4.5, np.nan], "c": ["p", "q", "r", "s", "new", None]})
TESTS = {
    "intervals": (0, INTERVALS, [(-np.inf, 0), (1.0, 1), (4.0, 2)], [0, 0, 1, 1, 2, 1], "1 < x <= 4"),
    "groups": (1, SUBSET, [(0, 0), (1, 2), (2, 1), (3, 0)], [0, 2, 1, 0, 1, 1], "c in {p, s}"),
}


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("name", TESTS)
def test_three_children_survive_saving_views_and_exports(name):
    feature, kind, routes, children, condition = TESTS[name]
    model = hornbeam.CARTRegressor(pruning=None, first_splits=["c", "x"]).fit(
        pd.DataFrame({"x": np.arange(8.0), "c": list("pqrspqrs")}), np.arange(8.0)
    )
    nodes, tests = np.zeros(4, NODE), np.zeros(1, TEST)
    nodes["weight"] = nodes["count"] = 6, 1, 3, 2
    nodes["value"], nodes["parent"], nodes["depth"] = (1, 0, 1, 2), (-1, 0, 0, 0), (0, 1, 1, 1)
    nodes[["first_child", "n_children", "n_tests", "missing_child", "other_child"]][0] = 1, 3, 1, 1, 1
    tests[["feature", "kind", "threshold", "n_routes"]] = feature, kind, np.nan, len(routes)
    tree = Tree(nodes, tests, np.array(routes, ROUTE), model.tree_.class_totals.copy(), 0)
    hornbeam.save(replace(model.model_, tree=tree), "model.json")
    model = hornbeam.load("model.json")
    assert model.predict(X).tolist() == children
    assert condition in hornbeam.export_text(model)
    assert list(engines.run_python(model, X)[0]) == children
    with engines.connect("duckdb") as database:
        assert list(engines.run_sql(database, "duckdb", model, X)[0]) == children
    with pytest.raises(ValueError, match="multiway"):
        hornbeam.export_onnx(model)
