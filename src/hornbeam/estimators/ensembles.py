"""The estimators of tree sums, forests and boosting."""

from typing import Any

from hornbeam.estimators.base import Classifier, Estimator, Regressor
from hornbeam.estimators.descriptions import document_estimator
from hornbeam.estimators.trees import CARTClassifier, CARTRegressor
from hornbeam.learners.settings import (
    BoostingClassifierSettings,
    BoostingRegressorSettings,
    ForestClassifierSettings,
    ForestRegressorSettings,
    TreeSumClassifierSettings,
    TreeSumRegressorSettings,
)
from hornbeam.model.ensemble import Ensemble, Forest, TreeSum


class _EnsembleEstimator[E: Ensemble](Estimator[E]):
    @property
    def estimators_(self) -> list[Any]:
        """An ensemble's trees. In a forest each predicts the target; elsewhere, what it adds to the score."""
        estimators = []
        for model in self._get_model().member_models:
            estimators.append((CARTClassifier if model.target.n_classes else CARTRegressor)(**model.settings))
            estimators[-1].model_ = model
        return estimators


class _BoostingEstimator(_EnsembleEstimator[Ensemble]):
    @property
    def n_estimators_(self) -> int:
        """The number of rounds of boosting. With three or more classes, a round has a tree for each."""
        return len(self._get_model().members) // len(self.model_.base_scores)


class _ForestEstimator(_EnsembleEstimator[Forest]):
    @property
    def oob_score_(self) -> float:
        """A forest's `score` on the training rows, each predicted by the trees that did not train on it."""
        if (score := self._get_model().out_of_bag_score) is None:
            raise AttributeError("this forest has no out-of-bag score, which needs bootstrap samples and enough trees")
        return score

    @property
    def shrinkage_(self) -> float:
        """The shrinkage that predictions use."""
        return self._get_model().shrinkage


class _TreeSumEstimator(_EnsembleEstimator[TreeSum]):
    @property
    def n_splits_(self) -> int:
        """The number of splits in all the trees of a sum."""
        return self._get_model().split_count


@document_estimator
class TreeSumClassifier(TreeSumClassifierSettings, Classifier[TreeSum], _TreeSumEstimator):
    """A sum of a few small trees, which add up to the log-odds of the event, or to a score for each class.

    Examples:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from hornbeam import TreeSumClassifier
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> model = TreeSumClassifier(max_splits=5).fit(X, y)
        >>> model.n_splits_, model.score(X, y) > 0.95
        (5, True)
    """


@document_estimator
class TreeSumRegressor(TreeSumRegressorSettings, Regressor[TreeSum], _TreeSumEstimator):
    """A sum of a few small trees, which add up to a number, or to the logarithm of a count or a rate.

    Examples:
        >>> from hornbeam import TreeSumRegressor
        >>> model = TreeSumRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [1.0, 3.0, 6.0, 8.0] * 10)
        >>> len(model.estimators_), model.predict([[1, 1]]).round(2)
        (2, array([8.]))
    """


@document_estimator
class RandomForestClassifier(ForestClassifierSettings, Classifier[Forest], _ForestEstimator):
    """The mean class probabilities of trees that are each grown on a bootstrap sample.

    Examples:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from hornbeam import RandomForestClassifier
        >>> RandomForestClassifier().fit(*load_breast_cancer(return_X_y=True)).oob_score_ > 0.95
        True
    """


@document_estimator
class RandomForestRegressor(ForestRegressorSettings, Regressor[Forest], _ForestEstimator):
    """The mean prediction of regression trees that are each grown on a bootstrap sample.

    Examples:
        >>> from hornbeam import RandomForestRegressor
        >>> RandomForestRegressor().fit([[0], [1]] * 20, [1.0, 3.0] * 20).predict([[1]]).round(2)
        array([3.])
    """


@document_estimator
class GradientBoostingClassifier(BoostingClassifierSettings, Classifier[Ensemble], _BoostingEstimator):
    """Small trees that each correct the log-odds of the event, or one class's score, of those before them.

    Examples:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from hornbeam import GradientBoostingClassifier
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> GradientBoostingClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
        True
    """


@document_estimator
class GradientBoostingRegressor(BoostingRegressorSettings, Regressor[Ensemble], _BoostingEstimator):
    """Small trees that each correct the number, or the logarithm of the count or rate, of those before them.

    Examples:
        >>> from hornbeam import GradientBoostingRegressor
        >>> GradientBoostingRegressor().fit([[0], [1]] * 50, [1.0, 3.0] * 50).predict([[1]]).round(1)
        array([3.])
    """
