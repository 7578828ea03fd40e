"""Selection of the held-out rows for pruning, the estimate, the report and the editor."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hornbeam.data.duplicates import find_duplicates
from hornbeam.data.schema import Array
from hornbeam.data.targets import read_groups, read_times
from hornbeam.model.base import ValidationKind
from hornbeam.objectives.dataset import Dataset
from hornbeam.utils.errors import ParameterError
from hornbeam.validation import folds
from hornbeam.validation.folds import Fold, LazyFold

TEST_SHARE = 0.2  # where an estimate has only one fold
_EVALUATION_SEED = 1  # so that these folds are not the ones by which the pruning chose its tree
_ESTIMATE_FOLDS = 5
MIN_ROWS, MIN_GROUPS = 10, 3  # for any evaluation


@dataclass(frozen=True)
class ValidationPlan:
    """How the rows of `dataset` are held out. A model saves the `kind`, and never the groups or the times."""

    dataset: Dataset
    kind: ValidationKind = "random"
    groups: Array | None = None
    time: Array | None = None  # for "row_order", each row's index
    given_folds: list[LazyFold] | None = None  # from the user's splitter
    fold_count: int | None = None  # for pruning; None for the default

    @cached_property
    def duplicate_groups(self) -> Array | None:
        """A group per row, if some rows are duplicates of others and the user has not grouped them."""
        dataset = self.dataset
        if self.groups is not None:
            return None
        return find_duplicates(dataset.cells, dataset.schema, dataset.y, dataset.count).copies

    @property
    def independent_share(self) -> float:
        """The share of the rows' precision that remains when duplicates are not counted as independent."""
        if self.duplicate_groups is None:
            return 1.0
        return self.dataset.compute_effective_rows(self.duplicate_groups) / self.dataset.compute_effective_rows(None)

    @property
    def is_forward(self) -> bool:
        """Whether the held-out rows come after the training rows."""
        return self.time is not None

    @property
    def has_enough_rows(self) -> bool:
        if self.groups is not None and len(np.unique(self.groups)) < MIN_GROUPS:
            return False
        return self.dataset.n_rows >= MIN_ROWS

    def follow(self, fitted_kind: ValidationKind | None) -> ValidationPlan:
        """Return the plan that repeats a fit of `fitted_kind`, or this plan if its `kind` is not "random"."""
        if self.kind != "random":
            return self
        if fitted_kind == "row_order":
            return replace(self, kind="row_order", time=np.arange(float(len(self.dataset))))
        if fitted_kind in ("grouped", "time"):
            name = "groups" if fitted_kind == "grouped" else "time"
            raise ParameterError(
                t"{name:parameter} must be given, because the model was fitted with it, "
                t"and rows that are held out at random would give optimistic scores"
            )
        return self

    def take(self, shares: Array) -> ValidationPlan:
        """Return the plan for the given `shares`, from 0 to 1, of the rows."""
        rows = shares > 0
        given_folds: list[LazyFold] | None = None
        if self.given_folds is not None and not self.is_forward:
            restricted = (partial(folds.restrict_fold, fold, rows) for fold in self.given_folds)
            given_folds = [fold for fold in restricted if fold().has_both_sides] or None
        groups, time = (None if column is None else column[rows] for column in (self.groups, self.time))
        return replace(
            self, dataset=self.dataset.take_fractions(shares), groups=groups, time=time, given_folds=given_folds
        )

    def _get_groups(self, groups_duplicates: bool) -> Array | None:
        return self.duplicate_groups if self.groups is None and groups_duplicates else self.groups

    def split_holdout(self, share: float, seed: int, groups_duplicates: bool) -> Fold:
        """Hold out `share` of the rows: the latest if there is a time, and otherwise some at random."""
        if self.time is not None and (forward := folds.build_forward_folds(self.dataset, self.time, 1, share)):
            return forward[0]()
        return folds.build_validation_fold(self.dataset, self._get_groups(groups_duplicates), share, seed)

    def split_for_pruning(
        self, seed: int, groups_duplicates: bool, may_skip_folds: bool, default_count: int | None = None
    ) -> list[LazyFold]:
        """Return the folds that choose a size. With `may_skip_folds`, a large table gets only as many as it needs."""
        fold_count = self.fold_count or default_count
        if self.given_folds is not None:
            return self.given_folds
        if self.time is not None and (forward := folds.build_forward_folds(self.dataset, self.time, fold_count)):
            return forward

        def build_folds() -> list[LazyFold]:
            groups = self._get_groups(groups_duplicates)
            return folds.build_cross_validation_folds(self.dataset, groups, fold_count, seed, may_skip_folds)

        skips_folds = may_skip_folds and self.fold_count is None and self.groups is None
        needed_count = folds.count_needed_folds(self.dataset) if skips_folds else None
        if needed_count == 1:
            return [lambda: build_folds()[0]()]  # so that it is drawn while the full tree grows
        return build_folds()[:needed_count]

    def split_for_evaluation(self, fold_count: int) -> list[LazyFold]:
        """Return the folds on which a whole fit is repeated. A user's splitter overrides `fold_count`."""
        if self.given_folds is not None:
            return self.given_folds
        if self.time is not None:
            return folds.build_forward_folds(self.dataset, self.time, fold_count)
        return folds.build_random_folds(self.dataset, self._get_groups(True), fold_count, _EVALUATION_SEED)

    def split_for_estimate(self) -> list[LazyFold]:
        """Return as few folds as give a precise estimate."""
        if self.time is not None and self.given_folds is None:
            return folds.build_forward_folds(self.dataset, self.time, 1, TEST_SHARE)
        lazy_folds = self.split_for_evaluation(_ESTIMATE_FOLDS)
        return (
            lazy_folds[:1] if self.kind == "random" and len(self.dataset) >= folds.MIN_ROWS_FOR_ONE_FOLD else lazy_folds
        )


def _is_in_row_order(fold: Fold) -> bool:
    return not fold.has_both_sides or np.flatnonzero(fold.trained)[-1] < np.flatnonzero(fold.held_out)[0]


def build_validation_plan(dataset: Dataset, row_count: int, cv: Any, y: Any, groups: Any, time: Any) -> ValidationPlan:
    """Read the user's `cv`, `groups` and `time`, for a table of `row_count` rows from which `dataset` came."""
    groups, time = read_groups(groups, row_count), read_times(time, row_count)
    given_folds = folds.build_custom_folds(cv, y, groups, row_count, dataset)
    if time is not None and (groups is not None or given_folds is not None):
        raise ParameterError(t"`time` decides the folds by itself, so it cannot be given with `groups` or a splitter")
    if dataset.kept is not None:
        groups, time = (None if column is None else column[dataset.kept] for column in (groups, time))
    kind: ValidationKind = "time" if time is not None else "grouped" if groups is not None else "random"
    if given_folds is not None and kind == "random":
        kind = "custom"
        if all(_is_in_row_order(fold()) for fold in given_folds):
            kind, time = "row_order", np.arange(float(len(dataset)))
    return ValidationPlan(dataset, kind, groups, time, given_folds, cv if given_folds is None else None)
