"""A training table that is encoded on a cluster."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.identifiers import has_mostly_unique_levels
from hornbeam.data.schema import Array, Column, Schema, Target
from hornbeam.distributed import blocks
from hornbeam.distributed.blocks import BinMapper, Block
from hornbeam.distributed.cluster import ClusterSession, create_task, wrap_constant
from hornbeam.distributed.sketch import (
    ColumnSketch,
    TableSketch,
    rows_repeat_by_chance,
)
from hornbeam.learners.configuration import (
    get_criterion_name,
    is_default_cart,
    resolve_seed,
    should_cap_outliers,
)
from hornbeam.learners.inputs import check_deviance_target, compute_class_weights, configure_target
from hornbeam.learners.params import (
    compute_cost_factors,
)
from hornbeam.learners.settings import BoostingSettings, Settings
from hornbeam.model.base import ValidationKind
from hornbeam.model.p_values import SampleDesign
from hornbeam.objectives.costs import read_costs
from hornbeam.objectives.dataset import are_unequal
from hornbeam.objectives.outliers import compute_inlier_range, describe_outlier
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.errors import ParameterError

_SHARE_HELD_OUT, _MAX_HELD_OUT_ROWS = 0.2, 1_000_000  # rows, for choosing the size
_REGROW_SHARE_THRESHOLD = 0.05
_TARGET_BLOCK_COUNT, _MIN_BLOCK_CELLS, _MAX_BLOCK_CELLS = 8, 5_000_000, 100_000_000  # cells


class EncodedTable[S: Settings | BoostingSettings](ABC):
    """What is known of the whole table from its sketch and, after `encode`, its blocks on the workers."""

    def __init__(self, session: ClusterSession, settings: S, sketch: TableSketch, target: Target) -> None:
        self.session = session
        self.settings = settings
        self.sketch = sketch
        self.validation_kind: ValidationKind = "grouped" if sketch.has_groups else "random"
        self.has_sample_weights = settings.weights != "counts" and are_unequal(np.array(sketch.weight_range))
        self.is_never_negative = False  # used only for intervals, which a cluster fit lacks
        self.size = sum(sketch.sizes)
        columns = tuple(column.to_column(name) for name, column in zip(sketch.names, sketch.columns))
        missing_shares = tuple(1 - column.n_known / self.size for column in sketch.columns)
        self.schema = Schema(columns, sketch.named, missing_shares)
        rows, weights = (
            get_objective(target).arrange_totals(sketch.class_rows),
            get_objective(target).arrange_totals(sketch.class_weights),
        )
        self.target = target = configure_target(target, settings, rows)
        requested_weights = getattr(settings, "class_weight", None)
        self.class_weight = (
            np.ones(len(rows)) if requested_weights is None else compute_class_weights(requested_weights, target, rows)
        )
        self.class_factors = (
            None if requested_weights is None else np.where(self.class_weight > 0, self.class_weight, 1.0)
        )
        self.class_rows = rows * (self.class_weight > 0)
        self.n_rows = float(self.class_rows.sum())
        if not self.n_rows:
            raise ParameterError(t"`class_weight` is zero for every row, so there are no rows to learn from")
        self.costs = read_costs(getattr(settings, "costs", None), target)
        scale = self.class_weight * self.n_rows / (self.class_weight @ weights)
        self.cost_factors = compute_cost_factors(
            self.costs if isinstance(settings, Settings) else None, weights * scale
        )
        self.baseline = get_objective(target).compute_baseline_from_sums(weights, sketch.y_sum)
        edges, is_cut = map(list, zip(*map(self._compute_edges, columns, sketch.columns, strict=True)))
        weights_count = settings.weights == "counts"
        low, high = self._compute_y_range()
        has_outliers = bool(((sketch.y_extremes < low) | (sketch.y_extremes > high)).any())
        self.mapper = BinMapper(
            self.schema, target, edges, is_cut, scale * self.cost_factors, weights_count, (low, high), has_outliers
        )
        if get_criterion_name(settings) == "poisson":
            check_deviance_target(settings, *self.mapper.y_range)

    @abstractmethod
    def _compute_edges(self, column: Column, sketch: ColumnSketch) -> tuple[Array, bool]:
        """Return the greatest value of each bin of `column`, and whether trees grow on the bins' indices."""

    @abstractmethod
    def _get_share_to_hold_out(self) -> float: ...

    @property
    def _default_share(self) -> float:
        return min(_SHARE_HELD_OUT, _MAX_HELD_OUT_ROWS / self.size)

    def _compute_y_range(self) -> tuple[float, float]:
        extremes = self.sketch.y_extremes
        if not len(extremes):
            return 0.0, 0.0
        if not should_cap_outliers(self.settings):
            return float(extremes[0]), float(extremes[-1])
        low, high = compute_inlier_range(extremes, self.n_rows)
        for value in extremes[(extremes < low) | (extremes > high)].tolist():
            warnings.warn(f"in one row, {describe_outlier(value, min(max(value, low), high), True)}", stacklevel=2)
        return low, high

    def _configure_holdout(self, parts: Sequence[Any], share: float, has_groups: bool) -> blocks.HoldoutOptions:
        by_content = False
        if share and (is_default_cart(self.settings) or self.settings.algorithm == "boosting") and not has_groups:
            largest = parts[int(np.argmax(self.sketch.sizes))]
            by_content = not self.session.run([create_task(rows_repeat_by_chance, largest)])[0]
        level_rows = (np.array(list(column.level_rows.values())) for column in self.sketch.columns)
        identifiers = np.array([has_mostly_unique_levels(rows, self.n_rows) for rows in level_rows])
        return blocks.HoldoutOptions(share, resolve_seed(self.settings), by_content, identifiers)

    def encode(self, parts: Sequence[Any], validation: Sequence[Any] | None) -> None:
        """Sample the held-out rows, and persist the encoded `parts` on the workers."""
        share = self._get_share_to_hold_out()
        self.share_held_out = share if validation is None and self.size * share > 1 else 0.0
        self.grows_once = self.share_held_out <= _REGROW_SHARE_THRESHOLD
        self.validation = validation
        options = self._configure_holdout(parts, self.share_held_out, self.sketch.has_groups)
        self.blocks = self._encode_blocks(parts, options)
        self._copy_effect = self._measure_copy_effect() if options.by_content else 1.0
        self.design = None if self.sketch.has_groups else self._compute_design()

    def _measure_copy_effect(self) -> float:
        """Return how many equal rows a held-out row has in the mean, itself included."""
        by_block = self.session.run([create_task(_get_held_out_hashes, block) for block in self.blocks])
        counts = np.unique(np.concatenate(by_block), return_counts=True)[1]
        return float(np.average(counts, weights=counts)) if len(counts) else 1.0

    def _compute_design(self) -> SampleDesign:
        """Return the design of ungrouped rows, with Kish's effect of unequal weights."""
        weight, effect = sum(self.sketch.class_weights.values()), 1.0
        if self.has_sample_weights:
            effect = max(self.sketch.weight_norm / weight * math.sqrt(self.size), 1.0) ** 2
        return SampleDesign((effect * self._copy_effect,) * len(self.schema.columns), self.mapper.has_outliers)

    def _encode_blocks(self, parts: Sequence[Any], hold_out: blocks.HoldoutOptions) -> list[Any]:
        """Encode `parts` and join adjacent ones into blocks, by size alone, so that each pass has few counts to sum."""
        cells = np.array(self.sketch.sizes) * len(self.schema.columns)
        mapper = wrap_constant(self.mapper)
        per_block = np.clip(cells.sum() / _TARGET_BLOCK_COUNT, _MIN_BLOCK_CELLS, _MAX_BLOCK_CELLS)
        groups: dict[int, list[Any]] = {}
        for i, block in zip(
            np.flatnonzero(cells).tolist(), ((np.cumsum(cells) - cells / 2) // per_block)[cells > 0].tolist()
        ):
            groups.setdefault(block, []).append(create_task(blocks.encode_part, parts[i], i, mapper, hold_out))
        return self.session.keep([create_task(blocks.join_blocks, *group) for group in groups.values()])

    def is_indicator(self, feature: int) -> bool:
        distinct = self.sketch.columns[feature].distinct
        return distinct is not None and set(distinct.tolist()) <= {0, 1}

    def count_level_rows(self, feature: int) -> Array:
        return np.array(list(self.sketch.columns[feature].level_rows.values()))

    def build_uncut_mapper(self) -> BinMapper:
        """Return a mapper for trees with real thresholds. A bin's greatest value goes where all its values go."""
        return replace(
            self.mapper, is_cut=[False] * len(self.mapper.edges), scale=self.mapper.scale / self.cost_factors
        )


def _get_held_out_hashes(block: Block) -> Array:
    return block.held_out_hashes
