"""The predictor's fast loop, against routing one row at a time."""

import warnings

import numpy as np
import pytest

from hornbeam import C45Classifier, CARTClassifier, DataWarning, ID3Classifier
from hornbeam.data.matrix import to_matrix
from hornbeam.model.layout import EVERY_CHILD
from hornbeam.model.predictor import select_child


def find_end_node(tree, cells, row):
    index = 0
    while not tree.is_leaf[index]:
        child = select_child(tree.nodes[index], tree.tests, tree.routes, to_matrix(cells), row)
        if child == EVERY_CHILD:
            break
        index = tree.nodes["first_child"][index] + child
    return index


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize(
    "estimator",
    [
        CARTClassifier(pruning=None),
        CARTClassifier(pruning=None, missing="surrogate"),
        C45Classifier(pruning=None),
        ID3Classifier(max_depth=3),
    ],
    ids=repr,
)
def test_fast_loop_matches_single_rows(estimator, missing_share, order):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(5, size=800), rng.integers(90, size=800), rng.normal(size=(800, 2))])
    y = (X[:, 0] % 2 + X[:, 1] % 3 + X[:, 2] + rng.normal(size=800)) > 1.5
    X[rng.random(X.shape) < missing_share] = np.nan
    model = estimator.set_params(categorical_features=[0, 1]).fit(X, y).model_
    cells = model.read(X[:300]).copy(order)
    cells[rng.random(cells.shape) < 0.05] = np.nan
    cells[::17, :2], cells[::19, 2], cells[::23, 3] = -1, np.inf, -np.inf  # -1 is a new level
    expected = [find_end_node(model.tree, cells, row) for row in range(len(cells))]
    assert model.predictor.find_end_nodes(cells).tolist() == expected


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
@pytest.mark.parametrize("learner", [CARTClassifier, C45Classifier])
def test_new_missing_values_are_reported_if_a_path_meets_one(learner, method):
    X = np.array([[0, 0], [0, 1], [0, 1], [1, 0], [1, 1]] * 40, float)
    predict = getattr(learner().fit(X, X.sum(axis=1) * X[:, 0]), method)
    with pytest.warns(DataWarning, match="'x1' is missing in 2 rows"):
        predict(np.array([[1, np.nan], [0, np.nan]]))
    with warnings.catch_warnings(action="error"):
        predict(np.array([[0, np.nan]]))
