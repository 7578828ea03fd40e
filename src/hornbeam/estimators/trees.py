"""The estimators of a single tree."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from hornbeam.data.schema import Array
from hornbeam.estimators.base import Classifier, Estimator, Regressor
from hornbeam.estimators.descriptions import document_estimator
from hornbeam.learners.configuration import disable_pruning
from hornbeam.learners.settings import (
    C45Settings,
    CARTClassifierSettings,
    CARTRegressorSettings,
    CHAIDClassifierSettings,
    CHAIDRegressorSettings,
    ID3Settings,
    Settings,
    SurvivalSettings,
)
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.survival_curves import predict_survival
from hornbeam.model.tree import Tree


class _TreeEstimator(Settings, Estimator[Model]):
    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix, rows of `X` by nodes, with a 1 for each node that the row, or part of it, visits.

        Examples:
            >>> from hornbeam import CARTRegressor
            >>> CARTRegressor(pruning=None).fit([[0], [1]], [5.0, 7.0]).decision_path([[1]]).toarray()
            array([[1, 0, 1]])
        """
        cells, model = self._encode_features(X), self._get_model()
        parents, visited = model.tree.nodes["parent"], []
        for rows, nodes, _ in model.predictor.iter_leaf_assignments(cells):
            while len(rows):
                visited.append(np.stack([rows, nodes]))
                rows, nodes = rows[nodes > 0], parents[nodes[nodes > 0]]
        pairs = np.concatenate([np.empty((2, 0), np.intp), *visited], axis=1)
        return sparse.csr_matrix((np.ones(pairs.shape[1], np.int64), pairs), (len(cells), len(model.tree))).sign()

    def get_n_leaves(self) -> int:
        """Return the number of leaves, empty branches included.

        Examples:
            >>> from hornbeam import ID3Classifier, datasets
            >>> ID3Classifier().fit(*datasets.load_tennis()).get_n_leaves()
            5
        """
        return self.tree_.n_leaves

    def get_depth(self) -> int:
        """Return the maximum number of splits on any path.

        Examples:
            >>> from hornbeam import ID3Classifier, datasets
            >>> ID3Classifier().fit(*datasets.load_tennis()).get_depth()
            2
        """
        return self.tree_.depth

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Grow a full tree; return its distinct `ccp_alphas`, rising, with `impurities` and `n_leaves`.

        Examples:
            >>> from hornbeam import CARTRegressor
            >>> CARTRegressor().cost_complexity_pruning_path([[0], [1]], [5.0, 7.0]).ccp_alphas
            array([0., 1.])
        """
        from hornbeam.learners.fit import fit
        from hornbeam.learners.resize import get_pruning_sequence

        sequence = get_pruning_sequence(get_fitted_model(fit(disable_pruning(self), X, y, sample_weight)))
        return Bunch(
            ccp_alphas=sequence.alpha[::-1], impurities=sequence.training_loss[::-1], n_leaves=sequence.leaves[::-1]
        )

    @property
    def tree_(self) -> Tree:
        """The tree as read-only arrays in breadth-first order, such as `nodes`, `totals`, `feature` and `threshold`."""
        return self._get_model().read_only_tree

    @property
    def ccp_alpha_(self) -> float | None:
        """The alpha at which the tree was pruned, or None after another kind of pruning."""
        return self._get_model().alpha

    @property
    def shrinkage_(self) -> float:
        """The shrinkage that predictions use. With this and `ccp_alpha_`, a new fit gives the same tree."""
        return self._get_model().shrinkage

    @property
    def pruning_table_(self) -> dict[str, Array]:
        """The trees that pruning chose from, smallest first.

        It is a dict of the columns `alpha`, `leaves`, `training_loss`, `held_out_loss` and `standard_error`.
        """
        from hornbeam.learners.resize import get_pruning_sequence

        return get_pruning_sequence(self._get_model()).table()


@document_estimator
class ID3Classifier(ID3Settings, Classifier[Model], _TreeEstimator):
    """Quinlan's ID3: information gain, a branch per level, and no pruning unless asked.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_dict
        >>> export_dict(ID3Classifier(max_depth=1).fit(*datasets.load_tennis()))
        {'outlook': {'overcast': 'yes', 'rain': 'yes', 'sunny': 'no'}}
    """


@document_estimator
class C45Classifier(C45Settings, Classifier[Model], _TreeEstimator):
    """Quinlan's C4.5, as Weka's J48 has it: gain ratio, fractional instances and pessimistic pruning.

    Examples:
        >>> from hornbeam import C45Classifier, datasets
        >>> C45Classifier().fit(*datasets.load_tennis("numeric")).get_n_leaves()
        5
    """


@document_estimator
class CARTClassifier(CARTClassifierSettings, Classifier[Model], _TreeEstimator):
    """Breiman's CART for classes: binary splits, pruned by cross-validated cost-complexity.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from hornbeam import CARTClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> CARTClassifier().fit(X, y).score(X, y) > 0.95
        True
    """


@document_estimator
class CARTRegressor(CARTRegressorSettings, Regressor[Model], _TreeEstimator):
    """Breiman's CART for numbers: binary splits, pruned by cross-validated cost-complexity.

    Examples:
        >>> from hornbeam import CARTRegressor
        >>> CARTRegressor().fit([[1], [2], [7], [8]] * 10, [0.0, 0.0, 9.0, 9.0] * 10).predict([[3], [6]])
        array([0., 9.])
    """


@document_estimator
class CHAIDClassifier(CHAIDClassifierSettings, Classifier[Model], _TreeEstimator):
    """Kass's CHAID for classes, with SPSS's defaults: merged levels, multiway splits and chi-square tests.

    Examples:
        >>> from hornbeam import CHAIDClassifier
        >>> CHAIDClassifier().fit({"region": list("nsew") * 50}, list("aabc") * 50).get_n_leaves()
        3
    """


@document_estimator
class CHAIDRegressor(CHAIDRegressorSettings, Regressor[Model], _TreeEstimator):
    """CHAID for numbers, with SPSS's defaults: merged levels, multiway splits and F tests.

    Examples:
        >>> from hornbeam import CHAIDRegressor
        >>> CHAIDRegressor().fit([[1], [2], [3]] * 50, [4.0, 9.0, 6.0] * 50).predict([[2]])
        array([9.])
    """


@document_estimator
class SurvivalTree(SurvivalSettings, _TreeEstimator):
    """A tree for the time to an event, with censoring, by rpart's method. `predict` gives the relative hazard.

    Examples:
        >>> from hornbeam import SurvivalTree
        >>> X, months = [[0], [1]] * 20, [1, 11, 2, 12] * 10
        >>> SurvivalTree().fit(X, [True] * 40, duration=months).predict_survival([[0], [1]], [1, 12])
        array([[0.5, 0. ],
               [1. , 0. ]])
    """

    __metadata_request__fit: ClassVar = {"duration": True}
    __metadata_request__score: ClassVar = {"duration": True}

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, duration: Any, duration_val: Any = None, **holdout: Any
    ) -> Self:
        """Fit the tree, and choose its size.

        Args:
            X: The table.
            y: Whether each row's event was seen: true, 1 or yes, unless the setting `event` names another value.
            sample_weight: A weight per row.
            duration: Each row's time until its event, or until it was censored.
            duration_val: The same for `X_val`.
            **holdout: `X_val`, `y_val`, `sample_weight_val`, `groups` and `time`, as for the other estimators.

        Examples:
            >>> from hornbeam import SurvivalTree
            >>> SurvivalTree().fit([[0], [1]], [True, False], duration=[3, 5]).predict([[0]])
            array([1.])
        """
        return super().fit(X, y, sample_weight, exposure=duration, exposure_val=duration_val, **holdout)

    def predict_survival(self, X: Any, times: Any) -> Array:
        """Return, by row of `X` and entry of `times`, the Kaplan-Meier probability that there was no event yet.

        Examples:
            >>> from hornbeam import SurvivalTree
            >>> SurvivalTree().fit([[0], [1]], [True, False], duration=[3, 5]).predict_survival([[0]], [2, 4])
            array([[1. , 0.5]])
        """
        return predict_survival(self._get_model(), self._encode_features(X), times, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, duration: Any) -> float:
        """Return Harrell's concordance on `X`, `y` and `duration`.

        Examples:
            >>> from hornbeam import SurvivalTree
            >>> X, y, months = [[0], [1]], [True, False], [3, 5]
            >>> SurvivalTree(pruning=None).fit(X, y, duration=months).score(X, y, duration=months)
            1.0
        """
        return self._score_by_objective(X, y, sample_weight, duration)
