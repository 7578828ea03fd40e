"""Rows with their targets and weights, as a learner or a score takes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.encoding import encode_table
from hornbeam.data.feature_matrix import FeatureMatrix, take_rows
from hornbeam.data.schema import Array, Schema, Target
from hornbeam.data.table import to_nonempty_frame
from hornbeam.data.targets import validate_weights
from hornbeam.objectives.base import Objective
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.errors import ParameterError

_COUNT_TOLERANCE = 1e-3  # a fold rounds its shares, so its counts are not exact integers


@dataclass(frozen=True)
class Dataset:
    """Rows of positive weight. Weights average 1 per row counted; None stands for all ones."""

    schema: Schema
    target: Target
    cells: FeatureMatrix
    y: Array
    weight: Array | None = None  # class weights included
    count: Array | None = None  # how many rows each stands for
    class_weight: Array | None = None
    kept: Array | None = None  # their indices in the user's table, if some were left out
    exposure: Array | None = None  # if the targets are rates; `weight` includes it
    duration: Array | None = None  # of a survival target, whose exposure is the baseline hazard up to this time

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def objective(self) -> Objective:
        return get_objective(self.target)

    @property
    def n_rows(self) -> float:
        return len(self) if self.count is None else float(self.count.sum())

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def counts(self) -> Array:
        return np.ones(len(self)) if self.count is None else self.count

    @property
    def sample_weights(self) -> Array:
        """The weights without the class weights."""
        return self.weights if self.class_weight is None else self.weights / np.append(self.class_weight, 1.0)[self.y]

    @property
    def class_factors(self) -> Array | None:
        """The class weights as a model keeps them: 1 for a class that has no rows."""
        return None if self.class_weight is None else np.where(self.class_weight > 0, self.class_weight, 1.0)

    @property
    def squared_weights(self) -> Array:
        """For each row, the sum of the squared sample weights of the rows that it stands for."""
        squares: Array = self.sample_weights**2 / np.where(self.counts > 0, self.counts, 1)
        return squares

    @property
    def population_weights(self) -> Array:
        """The sample weights without the exposure."""
        if self.exposure is None:
            return self.sample_weights
        return self.sample_weights / np.where(self.exposure > 0, self.exposure, 1)

    @property
    def has_sample_weights(self) -> bool:
        """Whether some rows stand for more of the population than others do, apart from their counts."""
        if self.weight is None:
            return False
        is_used = self.weight > 0
        return are_unequal(self.population_weights[is_used] / self.counts[is_used])

    @property
    def has_fractional_counts(self) -> bool:
        """Whether the counts are survey weights, and not numbers of cases."""
        return self.count is not None and bool(np.abs(self.count - np.rint(self.count)).max() > _COUNT_TOLERANCE)

    @cached_property
    def class_rows(self) -> Array:
        """The rows of each class. For a number, all are of one class."""
        return self.objective.count_class_rows(self.y, self.count)

    @property
    def baseline(self) -> Array:
        """The best prediction that ignores the columns: each class's share, or the mean."""
        return self.objective.compute_baseline(self)

    def count_level_rows(self, feature: int) -> Array:
        """Return the rows that have each level of the column `feature`."""
        codes = self.cells[:, feature]
        is_known = codes >= 0
        return np.bincount(
            codes[is_known].astype(np.intp), self.counts[is_known], len(self.schema.columns[feature].levels)
        )

    def compute_effective_rows(self, copies: Array | None) -> float:
        """Return the effective sample size (Kish, 1965). Rows in one group of `copies` are not independent."""
        if self.weight is None and copies is None:
            return len(self)
        squares = self.weights**2 / self.counts if copies is None else np.bincount(copies, self.weights) ** 2
        return float(self.weights.sum() ** 2 / squares.sum())

    def take_fractions(self, shares: Array) -> Dataset:
        """Return the rows with weights and counts scaled by `shares`, from 0 to 1. Rows of share 0 are dropped."""
        rows = np.flatnonzero(shares > 0)
        weight = shares[rows] * (1.0 if self.weight is None else self.weight[rows])
        count = shares[rows] * (1.0 if self.count is None else self.count[rows])
        return replace(self.take(rows), weight=weight, count=count)

    def take(self, rows: Array) -> Dataset:
        """Return the rows at the indices `rows`."""
        columns = {name: getattr(self, name) for name in ("y", "weight", "count", "exposure", "duration")}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, cells=take_rows(self.cells, rows), kept=None, **taken)

    def encode_validation_rows(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Dataset:
        """Encode `X` and `y` with this dataset's schema and class weights."""
        cells = encode_table(to_nonempty_frame(X), self.schema)
        encoded = self.objective.encode(y, len(cells))
        self.objective.check_known(encoded, y, is_training=False)
        weight = validate_weights(sample_weight, len(cells))
        count = weight if self.count is not None else None
        if (exposure is None) != (self.exposure is None):
            raise ParameterError(t"`exposure_val` must be given with `X_val` if, and only if, `exposure` is given")
        encoded, exposures = self.objective.apply_exposure(encoded, exposure)
        if exposures is not None:
            weight = exposures / self.target.exposure_unit * (1.0 if weight is None else weight)
        if self.class_weight is not None:
            weight = np.append(self.class_weight, 1.0)[encoded] * (1.0 if weight is None else weight)
        other = replace(self, cells=cells, y=encoded, weight=weight, count=count, kept=None, exposure=exposures)
        other = replace(other, duration=self.objective.read_durations(exposure, len(cells)))
        other = other if weight is None or weight.all() else other.take_fractions(weight > 0)
        self.objective.check_range(other.y)
        return other


def are_unequal(weights: Array) -> bool:
    """Return whether the positive `weights` differ by more than rounding."""
    return bool(len(weights) and np.ptp(weights) > 1e-9 * weights.max())
