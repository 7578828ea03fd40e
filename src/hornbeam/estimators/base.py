"""What the scikit-learn estimators share. They are thin adapters around the learners and the models."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.data.targets import read_weights
from hornbeam.model.base import BaseModel
from hornbeam.model.ensemble import TreeSum
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.model.model import Model


def _is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "columns")


class Estimator[M: BaseModel](BaseEstimator):  # type: ignore[misc]
    """A subclass also inherits a class of settings."""

    model_: M
    n_jobs: int | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        time: Any = None,
        exposure: Any = None,
        exposure_val: Any = None,
    ) -> Self:
        """Fit the model, and choose its size.

        Args:
            X: A pandas, Polars or Dask frame, an Arrow table, an array or a list of rows, as it is.
            y: The target, with no missing values.
            sample_weight: A weight per row; the setting `weights` says what it means.
            X_val: Rows on which to prune a tree or to stop boosting, in place of held-out training rows or folds.
            y_val: Their target.
            sample_weight_val: Their weights.
            groups: A label per row. Rows that share one are held out together.
            time: A date or number per row. The pruning then trains on earlier rows and tests on later ones.
            exposure: For a regressor, each row's time at risk or other size. `y` is then a count or an amount,
                and the model predicts its rate per unit of exposure.
            exposure_val: The exposure of the rows in `X_val`.

        Examples:
            >>> from hornbeam import ID3Classifier
            >>> ID3Classifier().fit([["sun", 30], ["rain", None], ["sun", 25]], ["out", "in", "out"]).get_n_leaves()
            2
        """
        fit_params = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        fit_params |= {"groups": groups, "time": time, "exposure": exposure, "exposure_val": exposure_val}
        settings: Any = self
        if _is_dask(X):
            from hornbeam.distributed.frames import fit_on_cluster

            self.model_ = cast(M, fit_on_cluster(settings, X, y, sample_weight, **fit_params))
            return self
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected", DataConversionWarning, stacklevel=2
            )
        from hornbeam.learners.fit import fit  # loading and predicting need none of the training code

        self.model_ = cast(M, fit(settings, X, y, sample_weight, **fit_params))
        return self

    def _get_model(self) -> M:
        if "model_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self.model_

    @contextlib.contextmanager
    def _name_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # scikit-learn's tools look for the estimator's name in this message
            error.args = (str(error).replace("the model is expecting", f"{type(self).__name__} is expecting"),)
            raise

    def _encode_features(self, X: Any) -> FeatureMatrix:
        with self._name_in_errors():
            return self._get_model().read(X, self.n_jobs)

    def _call_model(self, X: Any, method: str) -> Any:
        if _is_dask(X):
            from hornbeam.distributed.frames import predict_lazily

            return predict_lazily(self._get_model(), X, method)
        with self._name_in_errors():
            return self._get_model().read_and_predict(X, method, self.n_jobs)

    def _score_by_objective(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> float:
        from hornbeam.evaluation.scoring import score_model

        model = self._get_model()
        rows = read_labeled_rows(model, X, y, sample_weight, exposure)
        return model.objective.score_folds([score_model(model, rows, self.n_jobs)], rows)[0]

    def predict(self, X: Any) -> Any:
        """Return a class or a number for each row of `X`: an array or, for a Dask frame, a lazy series.

        Examples:
            >>> from hornbeam import ID3Classifier, datasets
            >>> ID3Classifier().fit(*datasets.load_tennis()).predict([["sunny", "hot", "high", "weak"]])
            array(['no'], dtype=object)
        """
        return self._call_model(X, "predict")

    def apply(self, X: Any) -> Any:
        """Return the leaf index for each row of `X`. Where a row is divided, it follows the heaviest branch.

        For an ensemble, the result has a column for each tree.

        Examples:
            >>> from hornbeam import CARTRegressor
            >>> CARTRegressor(pruning=None).fit([[0], [1]], [5.0, 7.0]).apply([[0], [1]])
            array([1, 2])
        """
        return self._call_model(X, "apply")

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the decrease in impurity, or in an ensemble's loss. Surrogates earn a share too."""
        return self._get_model().importances.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return len(self._get_model().schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training. It exists only if they had names."""
        if not self._get_model().schema.named:
            raise AttributeError("the model was fitted without column names")
        return np.array(self.model_.schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        if not isinstance(vars(self).get("model_"), Model | TreeSum):
            return super()._repr_mimebundle_(**kwargs)
        from hornbeam.draw.picture import plot_tree

        return {"text/plain": repr(self), "image/svg+xml": plot_tree(self).svg()}


class Classifier[M: BaseModel](ClassifierMixin, Estimator[M]):  # type: ignore[misc]
    threshold: float | None
    event: Any

    @property
    def classes_(self) -> Array:
        """The classes, in sorted order."""
        return self._get_model().target.classes.copy()

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    @property
    def event_(self) -> Any:
        """The class of interest, or None if there is none."""
        event = self._get_model().target.event
        return None if event is None else self.classes_.tolist()[event]

    def _get_model(self) -> M:
        """Return the fitted model with the current `threshold` and `event`, which take effect without a new fit."""
        model = super()._get_model()
        threshold, event = self.threshold, self.event
        if (threshold, event) != (model.threshold, model.settings.get("event")):
            self.model_ = model = model.with_threshold(threshold, event)
        return model

    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities for each row of `X`, in the order of `classes_`.

        Examples:
            >>> from hornbeam import ID3Classifier, datasets
            >>> ID3Classifier().fit(*datasets.load_tennis()).predict_proba([["sunny", "hot", None, "weak"]])
            array([[0.6, 0.4]])
        """
        return self._call_model(X, "predict_values")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`.

        Examples:
            >>> from hornbeam import ID3Classifier, datasets
            >>> X, y = datasets.load_tennis()
            >>> ID3Classifier().fit(X, y).score(X, y)
            1.0
        """
        predicted, objective = self.predict(X), self.model_.objective
        if _is_dask(X):
            predicted, y = predicted.compute(), y.compute()
        is_correct = objective.encode(predicted, len(predicted)) == objective.encode(y, len(predicted))
        return float(np.average(is_correct, weights=read_weights(sample_weight, len(is_correct))))


class Regressor[M: BaseModel](RegressorMixin, Estimator[M]):  # type: ignore[misc]
    __metadata_request__fit: ClassVar = {"exposure": True}
    __metadata_request__score: ClassVar = {"exposure": True}

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Return R² on `X` and `y` or, for a rate or an amount, the share of the deviance that the model explains.

        A rate needs each row's `exposure`. With scikit-learn's metadata routing turned on, a search passes it along.

        Examples:
            >>> from hornbeam import CARTRegressor
            >>> X, claims, years = [[0], [1]], [1, 6], [1.0, 2.0]
            >>> CARTRegressor(pruning=None).fit(X, claims, exposure=years).score(X, claims, exposure=years)
            1.0
        """
        model = self._get_model()
        model.objective.check_exposure(exposure)
        if model.objective.main_loss != "deviance":
            return float(super().score(X, y, sample_weight))
        return self._score_by_objective(X, y, sample_weight, exposure)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, exposure: Any = None) -> Array:
        """Return a lower and an upper bound for each row of `X`, which should hold `coverage` of new targets.

        The intervals are calibrated on the rows that the pruning held out, and are narrower in more certain leaves.
        For a rate, they are for each row's own rate, given its `exposure`. By default that is the average exposure.
        An ensemble has no intervals.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from hornbeam import CARTRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> CARTRegressor().fit(X, y).predict_interval(X[:3]).shape
            (3, 2)
        """
        model, cells = self._get_model(), self._encode_features(X)
        if exposure is not None:
            exposure = model.objective.apply_exposure(np.zeros(len(cells)), exposure)[1]
        return model.predict_interval(cells, coverage, exposure, self.n_jobs)
