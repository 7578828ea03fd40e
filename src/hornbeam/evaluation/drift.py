"""Drift between the training rows and new rows. It needs only the model, and accumulates over batches."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.data_warnings import WarningCollector, format_list
from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.data.table import to_nonempty_frame
from hornbeam.data.targets import read_weights
from hornbeam.evaluation.verdicts import (
    FAILED,
    HELD,
    LARGE_PSI,
    MODERATE_PSI,
    ShareComparison,
    compare_shares,
    compute_psi,
)
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.conditions import collect_branches_to
from hornbeam.model.ensemble import Ensemble, get_segment_model
from hornbeam.model.model import Model
from hornbeam.model.statistics import compute_node_statistics
from hornbeam.presentation.tables import Figures, format_text_table
from hornbeam.utils.formatting import describe_p_value, format_count, format_percent

_MIN_NODE_SHARE = 0.05  # a smaller node's branch shares are mostly noise


class ColumnDrift(NamedTuple):
    """The drift of one column. `branch` is its branch whose share of the parent's rows changed most."""

    column: str
    training_missing: float  # a share of the rows; NaN if the model does not know it
    missing: float
    new_levels: dict[str, int]  # the row count of each level
    branch: str
    training_share: float
    share: float


@dataclass(frozen=True, repr=False)
class Drift(Figures):
    """The `psi` over the leaves, and a `ColumnDrift` for each column that the tree uses."""

    rows: int
    psi: float
    columns: list[ColumnDrift]
    leaves: dict[int, tuple[float, float]]  # each leaf's share of the training rows, and of the new ones
    comparison: ShareComparison  # of the PSI with its sampling distribution
    segment_name: str = "leaves"  # for a tree sum, `leaves` are its score bands

    @property
    def verdict(self) -> str:
        if self.comparison.outcome == FAILED:
            return "some change" if self.psi - self.comparison.chance_psi < LARGE_PSI else "a large change"
        return "little change" if self.comparison.outcome == HELD else self.comparison.outcome

    def describe_psi(self, separator: str = " ") -> str:
        """Return the PSI with its verdict, and after `separator` a sentence on what chance would give."""
        chance_psi, p_value, outcome = self.comparison
        verdict = f"which is {self.verdict}" if outcome in (HELD, FAILED) else f"but there are {self.verdict}"
        chance = f"Chance alone would give about {chance_psi:.3f} ({describe_p_value(p_value)})."
        return f"{self.psi:.3f}, {verdict}.{separator}{chance}"

    def to_dict(self) -> dict[str, Any]:
        """Return `rows`, `psi`, `chance_psi`, `p_value`, `verdict`, and a list each for `columns` and `leaves`."""
        leaves = [
            {"leaf": leaf, "training_share": training_share, "share": share}
            for leaf, (training_share, share) in self.leaves.items()
        ]
        return {
            "rows": self.rows,
            "psi": self.psi,
            "chance_psi": self.comparison.chance_psi,
            "p_value": self.comparison.p_value,
            "verdict": self.verdict,
            "columns": [column_drift._asdict() for column_drift in self.columns],
            "leaves": leaves,
        }

    def table(self) -> list[list[str]]:
        rows = [["column", "missing before", "now", "branch that moved most", "share before", "now", "new levels"]]
        for column_drift in self.columns:
            missing_cells = (
                format_percent(column_drift.training_missing) or "unknown",
                format_percent(column_drift.missing),
            )
            shares = format_percent(column_drift.training_share), format_percent(column_drift.share)
            levels = format_list([f"{level} ({count:,})" for level, count in column_drift.new_levels.items()], 3)
            rows.append([column_drift.column, *missing_cells, column_drift.branch, *shares, levels])
        return rows

    def __repr__(self) -> str:
        heading = (
            f"PSI over the {self.segment_name}, for {format_count(self.rows, 'row')}: {self.describe_psi('\n')}\n"
            f"Beyond that, {MODERATE_PSI} or more counts as some change, and {LARGE_PSI} or more as a large one."
        )
        return f"{heading}\n\n{format_text_table(self.table())}" if self.columns else heading


class DriftCounter:
    """Accumulates the counts of new rows, one batch at a time."""

    def __init__(self, model: BaseModel, findings: WarningCollector) -> None:
        if isinstance(model, Ensemble) and not model.is_reproducible:
            raise ValueError(
                "drift needs the training rows' scores, which an imported forest lacks; fit it in Hornbeam"
            )
        self.model = model
        self.findings = findings  # populated while the rows are read
        self.n_rows = self.squared_weight = 0.0
        # The PSI is over the leaves of `_segments`, and the branches are those of `_members`.
        self._segments = get_segment_model(model)
        self._members = model.member_models if isinstance(model, Ensemble) else [self._segments]
        self._leaf_weights = {part: np.zeros(len(part.tree)) for part in (self._segments, *self._members)}
        self.n_missing = dict.fromkeys(model.used_features, 0.0)
        # A table without the model's recorded weight column is treated as the population itself.
        self._is_weighted = model.source is not None and model.source.roles.weight is not None

    def _select_sizes(self, weights: Array, counts: Array) -> Array:
        return self.model.objective.select_population_sizes(weights, counts) if self._is_weighted else counts

    def add_batch(self, cells: FeatureMatrix, weights: Array | None = None) -> None:
        self._is_weighted |= weights is not None
        weights = np.ones(len(cells)) if weights is None else weights
        counts = weights if self.model.weights_are_counts else (weights > 0) * 1.0
        sizes = self._select_sizes(weights, counts)
        self.n_rows += float(counts.sum())
        self.squared_weight += float((sizes**2 / np.where(counts > 0, counts, 1)).sum())
        for part, leaf_weights in self._leaf_weights.items():
            part_cells = cells
            if isinstance(self.model, Ensemble) and part is self._segments:
                part_cells = self.model.compute_band_cells(cells)
            for rows, leaves, shares in part.predictor.iter_leaf_assignments(part_cells):
                leaf_weights += np.bincount(leaves, shares * sizes[rows], len(leaf_weights))
        for feature in self.n_missing:
            self.n_missing[feature] += float(counts[np.isnan(cells[:, feature])].sum())

    def _compute_node_sizes(self, part: Model) -> tuple[Array, Array]:
        """Return the training rows and the new rows at each node of `part`."""
        statistics, leaf_weights = compute_node_statistics(part), self._leaf_weights[part]
        training_sizes = self._select_sizes(statistics.share * statistics.rows[0], statistics.rows)
        return training_sizes, part.tree.sum_upwards(leaf_weights) * (self.n_rows / leaf_weights.sum())

    def _find_largest_branch_shift(
        self, feature: int, part: Model, training_sizes: Array, new_sizes: Array
    ) -> tuple[float, str, float, float]:
        """Return the size of the largest shift among the branches of `part` on `feature`, its text, and its shares."""
        tree = part.tree
        parents = tree.nodes["parent"][1:]
        children = 1 + np.flatnonzero(
            (tree.feature[parents] == feature) & (training_sizes[parents] > 0) & (new_sizes[parents] > 0)
        )
        if not len(children):
            return -1.0, "", math.nan, math.nan
        child_parents = tree.nodes["parent"][children]
        training_shares, new_shares = (
            training_sizes[children] / training_sizes[child_parents],
            new_sizes[children] / new_sizes[child_parents],
        )
        shifts = np.round(
            np.abs(new_shares - training_shares)
            * np.minimum(training_sizes[child_parents] / training_sizes[0] / _MIN_NODE_SHARE, 1),
            12,
        )
        max_index = int(shifts.argmax())
        node = int(children[max_index])
        condition = collect_branches_to(part, [node])[node].condition
        assert condition is not None
        location = f"node {node}" if part is self._segments else f"tree {self._members.index(part)}"
        return (
            float(shifts[max_index]),
            f"{condition.text(4)} ({location})",
            float(training_shares[max_index]),
            float(new_shares[max_index]),
        )

    def compute_drift(self) -> Drift:
        if not self.n_rows:
            raise ValueError("the table has no rows")
        schema, tree = self.model.schema, self._segments.tree
        sizes = {part: self._compute_node_sizes(part) for part in self._leaf_weights}
        training_sizes, new_sizes = sizes[self._segments]
        columns = []
        for feature, n_missing in self.n_missing.items():
            name = schema.names[feature]
            share = None if schema.missing_shares is None else schema.missing_shares[feature]
            training_missing = math.nan if share is None else share
            new_levels = dict(self.findings.new_levels[name].most_common()) if name in self.findings.new_levels else {}
            shifts = (self._find_largest_branch_shift(feature, part, *sizes[part]) for part in self._members)
            branch_shift = max(shifts)[1:]
            columns.append(ColumnDrift(name, training_missing, n_missing / self.n_rows, new_levels, *branch_shift))
        leaves = np.flatnonzero(tree.is_leaf)
        shares = zip((training_sizes[leaves] / training_sizes[0]).tolist(), (new_sizes[leaves] / new_sizes[0]).tolist())
        return Drift(
            round(self.n_rows),
            compute_psi(training_sizes[leaves], new_sizes[leaves]),
            columns,
            dict(zip(leaves.tolist(), shares)),
            self._compare_shares(training_sizes[leaves], new_sizes[leaves]),
            "score bands" if isinstance(self.model, Ensemble) else "leaves",
        )

    def _compare_shares(self, training_sizes: Array, new_sizes: Array) -> ShareComparison:
        """Compare the leaves' sizes, after scaling each table to the independent rows that it is worth."""
        effects = (1.0,) if self.model.design is None else self.model.design.effects
        effective_rows = float(self._leaf_weights[self._segments].sum()) ** 2 / self.squared_weight
        training_effect = min(effects) if self._is_weighted and self.model.has_sample_weights else 1.0
        if self.model.validation_kind == "grouped":
            training_effect = max(effects)
            effective_rows = min(effective_rows, self.n_rows / training_effect)
        return compare_shares(training_sizes / training_effect, new_sizes * (effective_rows / new_sizes.sum()))


def drift(model: Any, X: Any, sample_weight: Any = None) -> Drift:
    """Measure how the rows of `X` differ from the training rows of `model`. No target is needed.

    The result has the population stability index (PSI) over the leaves. For each column that the tree uses, it has the
    change in missing values, the new levels, and the branch whose share changed most.

    With `sample_weight`, the shares of both the new rows and the training rows are weighted.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, drift
        >>> X, y = datasets.load_tennis()
        >>> drift(ID3Classifier().fit(X, y), X).to_dict()["psi"]
        0.0
    """
    fitted_model = get_any_model(model)
    counter = DriftCounter(fitted_model, WarningCollector())
    cells = fitted_model.read(to_nonempty_frame(X), findings=counter.findings)
    counter.add_batch(cells, read_weights(sample_weight, len(cells)))
    return counter.compute_drift()
