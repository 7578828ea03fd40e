"""What a tree and an ensemble share: how a table is encoded, and how probabilities become decisions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np

from hornbeam.data.data_warnings import WarningCollector
from hornbeam.data.encoding import encode_table
from hornbeam.data.feature_matrix import FeatureMatrix, has_missing
from hornbeam.data.missing import count_missing_values
from hornbeam.data.schema import Array, Column, Schema, Source, Target
from hornbeam.model.cutoffs import CutoffCounts
from hornbeam.model.intervals import Calibration
from hornbeam.model.p_values import SampleDesign
from hornbeam.model.tree import Tree
from hornbeam.model.values import (
    select_classes,
    select_classes_by_threshold,
)
from hornbeam.objectives.base import Objective
from hornbeam.objectives.costs import compute_break_even, read_costs
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool, resolve_thread_count

type ValidationKind = Literal["random", "grouped", "time", "row_order", "custom"]

ALGORITHM_NAMES = {
    "id3": "ID3",
    "c45": "C4.5",
    "cart": "CART",
    "chaid": "CHAID",
    "survival": "Survival",
    "tree_sum": "Tree sum",
    "forest": "Random forest",
    "boosting": "Boosted model",
}

_MIN_ROWS_FOR_THREADS = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseModel(ABC):
    """The state that prediction, explanation and export need. It does not depend on scikit-learn."""

    schema: Schema
    target: Target
    algorithm: str
    settings: Mapping[str, Any]  # for the record, and for fitting again. No view or export reads them.
    costs: Array | None = None
    baseline: Array | None = None  # the training rows' class shares or mean, without class weights; None if unknown
    source: Source | None = None
    validation_kind: ValidationKind | None = None  # how the fit held rows out; None if unknown
    class_weight: Array | None = None  # by which the tree's weights of each class were multiplied
    has_sample_weights: bool = False  # unequal ones, other than counts
    weights_are_counts: bool = False
    threshold: float | None = None  # the probability from which the event is predicted
    calibration: Calibration | None = None
    edits: tuple[str, ...] = ()  # the manual edits since the fit
    is_reproducible: bool = True  # whether `settings` repeat the fit, which for an imported tree they may not
    cutoffs: CutoffCounts | None = None  # from the command's estimate, while the model is as it was fitted
    design: SampleDesign | None = None  # None if unknown, and then so are the p-values

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def objective(self) -> Objective:
        return get_objective(self.target)

    @property
    @abstractmethod
    def trees(self) -> tuple[Tree, ...]: ...

    @property
    @abstractmethod
    def directions(self) -> tuple[int, ...]:
        """See `Tree.directions`."""

    @property
    @abstractmethod
    def training_totals(self) -> Array:
        """The training weight of each class."""

    @cached_property
    def used_features(self) -> list[int]:
        return sorted({feature for tree in self.trees for feature in tree.used_features})

    @cached_property
    def importances(self) -> Array:
        """Each column's share of the gains. A surrogate's gain is scaled by its adjusted agreement."""
        sums = np.zeros(len(self.schema.columns))
        for tree in self.trees:
            inner, gain = tree.nodes[~tree.is_leaf], tree.tests["gain"]
            split_indices = np.repeat(inner["first_test"], inner["n_tests"])
            credit = np.where(split_indices == np.arange(len(gain)), gain, gain * gain[split_indices])
            sums += np.bincount(tree.tests["feature"], credit, len(sums))
        return sums / sums.sum() if sums.sum() > 0 else sums

    @property
    def used_columns(self) -> list[Column]:
        return [self.schema.columns[feature] for feature in self.used_features]

    def select_classes(self, probabilities: Array) -> Array:
        """Return the index of the predicted class for each row of `probabilities`."""
        if self.threshold is None:
            return select_classes(probabilities, self.costs)
        assert self.target.event is not None
        return select_classes_by_threshold(probabilities, self.target.event, self.threshold)

    def with_threshold(self, threshold: Any, event: Any = None) -> Self:
        """Return a copy with the decision `threshold` for `event`. If `event` is None, the model keeps its own."""
        target = self.target if event is None else self.objective.select_event(event, self.training_totals)
        if target.event != self.target.event and any(self.directions):
            old, new = self.target.event_class, target.event_class
            raise ParameterError(
                t"cannot change `event` from {old!r} to {new!r}: the model has `monotonic` constraints on the "
                t"probability of {old!r}, so another event needs a new fit"
            )
        get_objective(target).check_threshold(threshold)
        settings = {
            **self.settings,
            "threshold": threshold,
            "event": self.settings.get("event") if event is None else event,
        }
        cutoffs = self.cutoffs if target.event == self.target.event else None
        return replace(
            self, target=target, threshold=threshold and float(threshold), settings=settings, cutoffs=cutoffs
        )

    def with_costs(self, costs: Any) -> Self:
        """Return a copy that decides by `costs`. Its splits and its probabilities stay as they are."""
        matrix = read_costs(costs, self.target)
        if matrix is None or "costs" not in self.settings:
            raise ParameterError(t"{ALGORITHM_NAMES[self.algorithm]} has no setting `costs`; `algorithm='cart'` has")
        return replace(self, costs=matrix, settings={**self.settings, "costs": matrix.tolist()})

    @property
    def own_cutoffs(self) -> dict[str, float]:
        """The model's threshold and its break-even probability by name, where it has them."""
        cutoffs = {} if self.threshold is None else {"the model's threshold": self.threshold}
        if self.costs is not None and self.target.n_classes == 2:
            cutoffs["break-even"] = compute_break_even(self.costs, self.target.event or 0)
        return cutoffs

    @cached_property
    def _was_complete(self) -> Array:
        """Whether each column is known to have had no missing values in training."""
        shares = self.schema.missing_shares
        return np.zeros(len(self.schema.columns), bool) if shares is None else np.array(shares) == 0

    def check_reproducible(self) -> None:
        if not self.is_reproducible:
            raise ValueError(
                "an estimate or a report repeats the fit, but this model was imported with settings that are unknown "
                "or that Hornbeam lacks, such as splitter='random'; use evaluate on other rows instead"
            )

    def read(self, X: Any, n_jobs: int | None = None, findings: WarningCollector | None = None) -> FeatureMatrix:
        """Encode the columns of `X` that the tree uses. Add any data warnings to `findings`, or else issue them."""
        collector = WarningCollector() if findings is None else findings
        cells = encode_table(X, self.schema, self.used_features, n_jobs, collector)
        if has_missing(cells):
            self._count_newly_missing(cells, n_jobs, collector)
        if findings is None:
            collector.warn()
        return cells

    def _count_newly_missing(self, cells: FeatureMatrix, n_jobs: int | None, findings: WarningCollector) -> None:
        features = np.array([feature for feature in self.used_features if self._was_complete[feature]], np.intp)
        counts = count_missing_values(cells, features, None, create_thread_pool(len(cells), n_jobs))
        for feature, count in zip(features[counts > 0], counts[counts > 0]):
            findings.newly_missing[self.schema.names[feature]] += int(count)

    def read_and_predict(self, X: Any, method: str, n_jobs: int | None) -> Array:
        """Encode `X`, call `method` on it, and issue any data warnings.

        Unlike `read`, this looks for new missing values only if a row's path meets one, which saves a pass over `X`.
        """
        findings = WarningCollector()
        cells = encode_table(X, self.schema, self.used_features, n_jobs, findings)
        result: Array = getattr(self, method)(cells, n_jobs, lambda: self._count_newly_missing(cells, n_jobs, findings))
        findings.warn()
        return result

    @abstractmethod
    def predict_values(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        """Return a row of class probabilities, or of one number, for each row of `cells`."""

    @abstractmethod
    def predict(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        """Return the class or the number for each row of `cells`."""

    def predict_interval(
        self, cells: FeatureMatrix, coverage: float, exposure: Array | None = None, n_jobs: int | None = None
    ) -> Array:
        raise ParameterError(t"a {ALGORITHM_NAMES[self.algorithm].lower()} has no intervals, so it takes no `coverage`")

    @abstractmethod
    def apply(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        """Return the leaves for each row of `cells`."""


def create_thread_pool(row_count: int, n_jobs: int | None) -> ThreadPool:
    return ThreadPool(resolve_thread_count(n_jobs)) if row_count > _MIN_ROWS_FOR_THREADS else SINGLE_THREAD_POOL


def unwrap_search(estimator: Any) -> Any:
    """Return the best estimator of a fitted search such as `GridSearchCV`, and anything else as it is."""
    return getattr(estimator, "best_estimator_", estimator)


def describe_wrong_estimator(estimator: Any, expected: str) -> str:
    """Return the error message for `estimator`, with advice on how to reach a tree from it."""
    advice = ""
    if hasattr(estimator, "steps"):
        advice = "; pass its last step, pipeline[-1], which takes the columns that pipeline[:-1] gives"
    elif hasattr(estimator, "refit"):
        advice = "; fit the search with refit=True, and pass its best_estimator_"
    elif hasattr(estimator, "tree_") and not hasattr(estimator, "_get_model"):
        advice = "; convert it with hornbeam.from_sklearn"
    return f"expected {expected}, not {type(estimator).__name__}{advice}"


def get_any_model(fitted: Any) -> BaseModel:
    """Return the model of `fitted`, which is a model, a fitted estimator, or a fitted search over one."""
    if isinstance(fitted, BaseModel):
        return fitted
    estimator = unwrap_search(fitted)
    if not hasattr(estimator, "_get_model"):
        raise ValueError(describe_wrong_estimator(estimator, "a fitted Hornbeam estimator"))
    model: BaseModel = estimator._get_model()
    return model


def replace_model[Fitted](fitted: Fitted, model: BaseModel) -> Fitted:
    """Return a copy of the estimator `fitted` that holds `model`, or `model` itself if `fitted` is a model."""
    if isinstance(fitted, BaseModel):
        return cast(Fitted, model)
    estimator: Any = copy.copy(unwrap_search(fitted))
    estimator.model_ = model
    return cast(Fitted, estimator)
