"""The Dask implementation of `TrainingTable`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.builders.best_first import prune_best_first
from hornbeam.data.schema import Array, Column
from hornbeam.distributed import blocks
from hornbeam.distributed.blocks import BinMapper, Block
from hornbeam.distributed.cluster import create_task, reduce_tasks, wrap_constant
from hornbeam.distributed.growth import DistributedTreeBuilder
from hornbeam.distributed.sketch import (
    ColumnSketch,
    Part,
)
from hornbeam.distributed.table import EncodedTable
from hornbeam.engine.params import FRACTIONAL
from hornbeam.engine.records import ANY, UNIT
from hornbeam.learners.configuration import (
    is_default_cart,
)
from hornbeam.learners.params import (
    build_growth_params,
    mark_many_levels,
    searches_for_alpha,
    uses_validation_set,
)
from hornbeam.learners.pipeline import Holdout
from hornbeam.learners.settings import Settings
from hornbeam.learners.uncapping import restore_outliers
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.pruning.cost_complexity import FoldLossCurve, HoldoutSize
from hornbeam.pruning.losses import HeldOutLosses, Loss, compute_held_out_losses
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import ThreadPool

_MIN_SPLIT_SHARE = 1 / 50_000  # of the rows: below this, a tree that is to be pruned does not split


class ClusterTable(EncodedTable[Settings]):
    """`trained` is None for all the rows, or True for all but the held-out rows."""

    def _compute_edges(self, column: Column, sketch: ColumnSketch) -> tuple[Array, bool]:
        if column.has_levels:
            return np.arange(float(len(column.levels))), False
        return sketch.compute_edges(is_default_cart(self.settings)), sketch.distinct is None

    def _get_share_to_hold_out(self) -> float:
        if uses_validation_set(self.settings):
            return self.settings.validation_fraction
        return self._default_share * searches_for_alpha(self.settings)

    def get_column_values(self, feature: int) -> Array:
        return self.mapper.edges[feature]

    def grow(self, trained: bool | None, threads: ThreadPool, progress: Progress) -> Tree:
        settings, mapper = self.settings, self.mapper
        share = 1 - self.share_held_out if trained else 1.0
        n_columns = len(self.schema.columns)
        params = build_growth_params(settings, self.target.n_classes, n_columns, self.class_rows, share * self.n_rows)
        if self._get_share_to_hold_out():
            params = params._replace(min_split=max(params.min_split, _MIN_SPLIT_SHARE * self.size))
        ranked = mapper.build_ranked_columns()
        mark_many_levels(ranked.columns, params.algorithm, self.schema, self.n_rows, self.count_level_rows)
        divides_rows = params.algorithm.missing == FRACTIONAL and any(self.schema.missing_shares or ())
        weighting = ANY if self.sketch.has_weights or divides_rows or (mapper.scale != 1).any() else UNIT
        factors = np.empty(0) if self.costs is None else self.cost_factors
        builder = DistributedTreeBuilder(
            self.session, self.blocks, mapper, ranked, params, weighting, factors, with_held_out=share == 1
        )
        centre = sum(mapper.y_range) / 2
        tree = mapper.decode_thresholds(builder.grow(self.size, centre, progress))
        return tree if settings.max_leaf_nodes is None else prune_best_first(tree, settings.max_leaf_nodes)

    def uncap(self, tree: Tree, trained: bool | None) -> Tree:
        if not self.mapper.has_outliers:
            return tree
        by_block = [create_task(_take_outliers, block, not (trained and self.share_held_out)) for block in self.blocks]
        block = blocks.join_blocks(*self.session.run(by_block))
        outliers = self.build_uncut_mapper().to_dataset(block)
        return restore_outliers(tree, outliers, outliers.y + block.excess)

    def get_subtree_raising_rows(self) -> None:
        return None

    def _create_held_out_tasks(self) -> list[Any]:
        """Return tasks that each give a `Dataset` of held-out rows."""
        if self.validation is None:
            mapper = self.build_uncut_mapper()
            return [create_task(_decode_held_out_rows, block, mapper) for block in self.blocks]
        count = np.empty(0) if self.settings.weights == "counts" else None
        class_weight = None if self.class_factors is None else self.class_weight
        template = Dataset(self.schema, self.target, np.empty(0), np.empty(0), count=count, class_weight=class_weight)
        return [create_task(_encode_validation_part, part, template) for part in self.validation]

    def _compute_losses(self, tree: Tree, loss: Loss) -> HeldOutLosses:
        shared_tree = wrap_constant(tree)
        loss_tasks = [
            create_task(compute_held_out_losses, rows, shared_tree, loss) for rows in self._create_held_out_tasks()
        ]
        return HeldOutLosses(*self.session.run([reduce_tasks(_add_losses, loss_tasks)])[0])

    def create_holdouts(self, threads: ThreadPool) -> list[Callable[[], Holdout]]:
        return [lambda: Holdout(True, self._compute_losses)]

    def measure_holdout_size(self, curves: list[FoldLossCurve]) -> HoldoutSize:
        (curve,) = curves
        return HoldoutSize(curve.rows, 1 / self._copy_effect)


def _take_outliers(block: Block, with_held_out: bool) -> Block:
    return blocks.take_rows(block, (block.excess != 0) & (with_held_out | ~block.held_out))


def _decode_held_out_rows(block: Block, mapper: BinMapper) -> Dataset:
    return mapper.to_dataset(blocks.take_rows(block, block.held_out))


def _encode_validation_part(part: Part, template: Dataset) -> Dataset:
    return (
        template.encode_validation_rows(part.X, part.y, part.weight)
        if len(part.y)
        else replace(template, cells=np.empty((0, len(template.schema.columns))))
    )


def _add_losses(*parts: HeldOutLosses) -> tuple[Any, ...]:
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*parts))
