"""The in-memory implementation of `TrainingTable`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hornbeam.data.feature_matrix import SparseFeatureMatrix
from hornbeam.data.missing import count_missing_values
from hornbeam.data.schema import Array
from hornbeam.engine.records import MISSING_RANK
from hornbeam.learners.calibration import sample_calibration_rows
from hornbeam.learners.configuration import is_default_cart
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.params import uses_validation_set
from hornbeam.learners.pipeline import Holdout
from hornbeam.learners.settings import Settings
from hornbeam.learners.uncapping import cap_outliers, uncap_tree
from hornbeam.model.p_values import SampleDesign
from hornbeam.model.tree import Tree
from hornbeam.objectives.costs import read_costs
from hornbeam.objectives.dataset import Dataset
from hornbeam.pruning.cost_complexity import FoldLossCurve, HoldoutSize
from hornbeam.pruning.losses import compute_held_out_losses
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.design_effects import compute_design_effects
from hornbeam.validation.folds import LazyFold


def compute_missing_shares(dataset: Dataset, features: Array, threads: ThreadPool) -> tuple[float, ...]:
    """Return the fraction of missing values in each column of `dataset`. Only `features` may have any."""
    missing = np.zeros(len(dataset.schema.columns))
    missing[features] = count_missing_values(dataset.cells, features, dataset.count, threads)
    return tuple((missing / dataset.n_rows).tolist())


def is_indicator(values: Array) -> bool:
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in (values[:100], values))


def _build_holdout(trained: Array | None, held_out: Dataset, uncapped: Dataset) -> Holdout:
    calibration_sample = sample_calibration_rows(uncapped) if held_out.objective.has_intervals else None
    return Holdout(trained, partial(compute_held_out_losses, held_out), calibration_sample, held_out)


class InMemoryTable:
    """A training table in memory. Rows are selected by their shares, from 0 to 1."""

    def __init__(self, settings: Settings, inputs: FitInputs, threads: ThreadPool) -> None:
        self.settings = settings
        self.inputs = inputs
        self.dataset = cap_outliers(inputs.dataset, settings)
        self.target = self.dataset.target
        self.costs = read_costs(getattr(settings, "costs", None), self.target)
        self.grower = Grower(self.dataset, settings, self.costs, threads)
        self.cost_factors = self.grower.cost_factors
        self.baseline = inputs.dataset.baseline
        self.class_factors = self.dataset.class_factors
        self.has_sample_weights = self.dataset.has_sample_weights
        self.validation_kind = inputs.plan.kind
        self.is_never_negative = bool(inputs.dataset.y.min() >= 0)
        self.n_rows = self.dataset.n_rows
        self.grows_once = inputs.validation is not None
        incomplete_features = np.flatnonzero(self.grower.ranked.columns["has_missing"])
        self.schema = replace(
            self.dataset.schema, missing_shares=compute_missing_shares(self.dataset, incomplete_features, threads)
        )

    def _get_ranked_values(self, feature: int) -> Array | None:
        """Return the distinct values of column `feature`, or None if the ranking has not stored them."""
        ranked = self.grower.ranked
        offset, n_values = ranked.columns["offset"][feature], ranked.columns["missing_rank"][feature]
        is_rounded = feature in self.grower.constraints.steps
        return None if n_values == MISSING_RANK or is_rounded else ranked.bin_values[offset : offset + n_values]

    def get_column_values(self, feature: int) -> Array:
        values = None if isinstance(self.dataset.cells, SparseFeatureMatrix) else self._get_ranked_values(feature)
        return self.dataset.cells[:, feature] if values is None else values

    def is_indicator(self, feature: int) -> bool:
        if (values := self._get_ranked_values(feature)) is not None:
            return set(values[:3].tolist()) <= {0, 1}
        return is_indicator(self.dataset.cells[:, feature])

    def grow(self, trained: Array | None, threads: ThreadPool, progress: Progress) -> Tree:
        is_final = not self.inputs.is_fold and (trained is None or uses_validation_set(self.settings))
        return self.grower.grow(trained, threads, progress, is_strict=is_final)

    def uncap(self, tree: Tree, trained: Array | None) -> Tree:
        return uncap_tree(tree, self.dataset, self.inputs.dataset, trained)

    def get_subtree_raising_rows(self) -> Dataset:
        return replace(self.dataset, weight=self.grower.targets.weights)

    @property
    def _groups_duplicates(self) -> bool:
        """Whether duplicates are held out together: only in default CART, with no validation specified by the user."""
        return is_default_cart(self.settings) and self.inputs.validation is None and self.inputs.plan.kind == "random"

    @cached_property
    def design(self) -> SampleDesign:
        plan = self.inputs.plan
        clusters = plan.time if plan.kind == "time" else plan.groups
        if clusters is None and is_default_cart(self.settings) and self.settings.pruning is not None:
            clusters = plan.duplicate_groups
        return SampleDesign(compute_design_effects(self.dataset, clusters), self.dataset is not self.inputs.dataset)

    def _load_fold(self, lazy_fold: LazyFold) -> Holdout | None:
        trained, held_out = lazy_fold()
        if not (trained.any() and held_out.any()):
            return None
        return self._split_holdout(trained, held_out)

    def _split_holdout(self, trained: Array | None, held_out: Array) -> Holdout:
        rows = self.dataset.take_fractions(held_out)
        is_capped = self.dataset is not self.inputs.dataset
        uncapped = replace(rows, y=self.inputs.dataset.y[held_out > 0]) if is_capped else rows
        return _build_holdout(trained, rows, uncapped)

    def create_holdouts(self, threads: ThreadPool) -> Sequence[Callable[[], Holdout | None]]:
        if self.inputs.validation is not None:
            given_holdout = _build_holdout(None, self.inputs.validation, self.inputs.validation)
            return [lambda: given_holdout]
        if uses_validation_set(self.settings):
            if self.grower.constraints.first_splits and not self.inputs.is_fold:
                self.grower.build_required_tree(threads)  # a split that all the rows cannot make gets the usual error
            share = self.settings.validation_fraction
            trained, held_out = self.inputs.plan.split_holdout(share, self.grower.seed, self._groups_duplicates)
            sampled_holdout = self._split_holdout(trained if trained.any() else None, held_out)
            return [lambda: sampled_holdout]
        self.grower.presort(threads)
        plan, seed = self.inputs.plan, self.grower.seed
        lazy_folds = plan.split_for_pruning(seed, self._groups_duplicates, is_default_cart(self.settings))
        return [partial(self._load_fold, lazy_fold) for lazy_fold in lazy_folds]

    def measure_holdout_size(self, curves: list[FoldLossCurve]) -> HoldoutSize:
        source_dataset = self.dataset if self.inputs.validation is None else self.inputs.validation
        n_rows = min(sum(curve.rows for curve in curves), source_dataset.n_rows)
        return HoldoutSize(n_rows, self.inputs.plan.independent_share if self._groups_duplicates else 1.0)
