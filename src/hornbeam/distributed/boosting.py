"""Boosting on a cluster. A tree grows level by level from histograms, whose sums are exact, as they are in memory."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbeam.builders.best_first import prune_best_first
from hornbeam.builders.leaf_wise import RowSizes, is_row_sampled
from hornbeam.builders.level_by_level import (
    AMOUNT,
    COUNT,
    N_SUMS,
    SQUARES,
    WEIGHT,
    HistogramRequest,
    Histograms,
    LevelWiseBuilder,
    OpenLeaf,
)
from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array, Column
from hornbeam.distributed import blocks
from hornbeam.distributed.blocks import BinMapper, Block
from hornbeam.distributed.cluster import create_task, reduce_tasks, wrap_constant
from hornbeam.distributed.histograms import iter_leaf_assignments
from hornbeam.distributed.sketch import ColumnSketch
from hornbeam.distributed.table import EncodedTable
from hornbeam.engine.histograms import WEIGHTED_BIN_WIDTH, fill_gradient_histogram
from hornbeam.engine.records import ANY
from hornbeam.learners.binning import compute_bin_edges
from hornbeam.learners.boosting.plan import BoostingPlan, TargetSums, sum_targets
from hornbeam.learners.boosting.stopping import estimate_progress, select_round_count
from hornbeam.learners.ensembles import add_bands, build_settings_fields
from hornbeam.learners.pipeline import mark_indicators
from hornbeam.learners.settings import BoostingSettings
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.redaction import redact_columns
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.gradients import IDENTITY, BoostedRows, fill_gradients
from hornbeam.utils.jit import int64, kernel
from hornbeam.utils.progress import Progress, split_progress

_BAND_SAMPLE_SIZE = 200_000


class _BlockState(NamedTuple):
    rows: BoostedRows
    sizes: RowSizes
    held_out_weights: Array
    first_row: int  # in the whole table


def _compute_weights(block: Block, mapper: BinMapper) -> tuple[Array, Array]:
    """Return each row's weight as the user gave it, and as the fit uses it."""
    given = block.weight if len(block.weight) else np.ones(len(block.y))
    return given, given * np.append(mapper.scale, 0.0)[block.y if mapper.target.n_classes else 0]


def _sum_block_targets(block: Block, mapper: BinMapper) -> TargetSums:
    return sum_targets(block.y, _compute_weights(block, mapper)[1], mapper.target.n_classes, mapper.y_range[0])


def _start_block(
    block: Block, mapper: BinMapper, plan: BoostingPlan, class_weight: Array, first_row: int, holds_out: bool
) -> _BlockState:
    given, weights = _compute_weights(block, mapper)
    is_trained = ~(block.held_out & holds_out)
    sample_weights = weights / class_weight[block.y if mapper.target.n_classes else 0]
    sizes = plan.build_sizes(is_trained * (given if mapper.weights_count else 1.0), is_trained * sample_weights)
    return _BlockState(plan.create_rows(block.y, weights * is_trained), sizes, weights * ~is_trained, first_row)


@kernel
def _prepare_rows(
    rows: BoostedRows, sizes: RowSizes, index: int, seed: np.uint64, first_row: int, gradients: Array, is_active: Array
) -> None:
    fill_gradients(rows, index, int64(0), gradients)
    for row in range(len(is_active)):
        is_active[row] = sizes.counts[row] > 0 and is_row_sampled(seed, first_row + row, sizes.subsample)


@kernel
def _fill_histogram(codes: Array, first_bins: Array, rows: Array, gradients: Array, counts: Array, bins: Array) -> None:
    fill_gradient_histogram(codes, first_bins, rows, gradients, counts, bins)


def _compute_block_bins(
    block: Block, state: _BlockState, mapper: BinMapper, index: int, seed: np.uint64, request: HistogramRequest
) -> Array:
    gradients, is_active = np.empty((len(block.y), 2)), np.empty(len(block.y), bool)
    _prepare_rows(state.rows, state.sizes, index, seed, state.first_row, gradients, is_active)
    codes, first_bins = as_read_only(block.codes), mapper.build_ranked_columns().first_bins
    bins = np.zeros((1 + len(request.nodes), WEIGHTED_BIN_WIDTH * int(first_bins[-1])))  # the last is a buffer
    for visits in iter_leaf_assignments(block, mapper, request.tree, request.nodes, with_held_out=True):
        for i, rows in enumerate(np.split(visits.rows, visits.leaves.searchsorted(np.arange(1, len(request.nodes))))):
            _fill_histogram(codes, first_bins, rows[is_active[rows]], gradients, state.sizes.counts, bins[-1])
            bins[i] += bins[-1]
    return bins[:-1]


def _apply_round(
    block: Block, state: _BlockState, mapper: BinMapper, updates: list[tuple[Tree, Array]]
) -> tuple[_BlockState, list[Array]]:
    """Return the state after a tree for each score, and each tree's leaf counts and sample weights."""
    predictions, leaf_sizes = state.rows.predictions.copy(), []
    for score_predictions, (tree, node_updates) in zip(predictions, updates):
        leaves, row_leaves = np.flatnonzero(tree.is_leaf), np.empty(len(block.y), np.intp)
        for visits in iter_leaf_assignments(block, mapper, tree, leaves, with_held_out=True):
            row_leaves[visits.rows] = leaves[visits.leaves]
        operator = np.add if state.rows.link == IDENTITY else np.multiply
        operator(score_predictions, node_updates[row_leaves], out=score_predictions)
        leaf_sizes.append(np.array([np.bincount(row_leaves, sizes, len(tree)) for sizes in state.sizes[:2]]))
    totals = predictions.sum(axis=0) if len(state.rows.totals) else state.rows.totals
    return state._replace(rows=state.rows._replace(predictions=predictions, totals=totals)), leaf_sizes


def _sum_held_out_loss(state: _BlockState, plan: BoostingPlan) -> Array:
    indices = np.flatnonzero(state.held_out_weights)
    weights = state.held_out_weights[indices]
    return np.array([plan.compute_loss(state.rows, indices, weights), weights.sum()])


def _sample_rows(block: Block, share: float, seed: int) -> Block:
    return blocks.take_rows(block, np.flatnonzero(np.random.default_rng(seed).random(len(block.y)) < share))


class _ClusterBooster:
    def __init__(self, table: BoostingTable, plan: BoostingPlan, all_blocks: list[Any], holds_out: bool) -> None:
        self.session, self.plan, self.blocks, self.trees = table.session, plan, all_blocks, list[Tree]()
        self.mapper, self.shared_plan = wrap_constant(table.mapper), wrap_constant(plan)
        row_counts = self.session.run([create_task(_count_rows, block) for block in all_blocks])
        class_weight = np.where(table.class_weight > 0, table.class_weight, 1.0)
        self.states = self.session.keep(
            [
                create_task(_start_block, block, self.mapper, self.shared_plan, class_weight, first_row, holds_out)
                for block, first_row in zip(all_blocks, itertools.accumulate(row_counts, initial=0))
            ]
        )

    def _compute_histograms(self, index: int, seed: np.uint64, request: HistogramRequest) -> Histograms:
        shared_request = wrap_constant(request)
        tasks = [
            create_task(_compute_block_bins, block, state, self.mapper, index, seed, shared_request)
            for block, state in zip(self.blocks, self.states)
        ]
        (bins,) = self.session.run([reduce_tasks(_add_arrays, tasks)])
        first_column = bins.reshape(len(bins), -1, WEIGHTED_BIN_WIDTH)[:, : self.plan.ranked.first_bins[1]]
        sums = np.zeros((len(bins), N_SUMS))
        sums[:, [AMOUNT, WEIGHT, SQUARES, COUNT]] = first_column.sum(axis=1)
        return Histograms(sums, np.zeros((len(bins), 2)), bins)

    def _grow_tree(self, index: int, seed: np.uint64) -> Tree:
        builder = LevelWiseBuilder(self.plan.create_context(), ANY, partial(self._compute_histograms, index, seed))
        tree, _ = builder.grow(OpenLeaf(0, 0, 0.0, 0.0, seed), lambda _: False, self.plan.max_leaves)
        return prune_best_first(tree, self.plan.max_leaves)

    def compute_held_out_loss(self) -> float:
        tasks = [create_task(_sum_held_out_loss, state, self.shared_plan) for state in self.states]
        loss, weight = self.session.run([reduce_tasks(_add_arrays, tasks)])[0]
        return float(loss / weight) if weight else 0.0

    @property
    def round_count(self) -> int:
        return len(self.trees) // self.plan.score_count

    def add_round(self) -> None:
        plan = self.plan
        trees = list(itertools.starmap(self._grow_tree, enumerate(plan.derive_tree_seeds(self.round_count))))
        steps = list(map(plan.compute_steps, trees))
        updates = wrap_constant(list(zip(trees, map(plan.to_predictions, steps))))
        results = [create_task(_apply_round, *pair, self.mapper, updates) for pair in zip(self.blocks, self.states)]
        previous_states, parts = self.states, self.session.keep([result[i] for i in (0, 1) for result in results])
        self.states, size_tasks = parts[: len(results)], parts[len(results) :]
        for tree, tree_steps, *sizes in zip(trees, steps, *self.session.run(size_tasks)):
            plan.finish_tree(tree, tree_steps, _add_arrays(*sizes))
        self.session.release([*previous_states, *size_tasks])
        self.trees += trees


def _count_rows(block: Block) -> int:
    return len(block.y)


def _add_arrays(*parts: Array) -> Array:
    return sum(parts[1:], parts[0])


class BoostingTable(EncodedTable[BoostingSettings]):
    def _compute_edges(self, column: Column, sketch: ColumnSketch) -> tuple[Array, bool]:
        max_bins, distinct = self.settings.max_bins, sketch.distinct
        values = distinct if distinct is not None and len(distinct) <= max_bins else sketch.sample
        return compute_bin_edges(values, column, None, max_bins), not column.has_levels

    def _get_share_to_hold_out(self) -> float:
        return self._default_share * (self.settings.n_estimators is None)

    def _build_plan(self) -> BoostingPlan:
        mapper = wrap_constant(self.mapper)
        by_block = self.session.run([create_task(_sum_block_targets, block, mapper) for block in self.blocks])
        *terms, centers = zip(*by_block)
        sums = TargetSums._make([*(_add_arrays(*values) for values in terms), centers[0]])
        return BoostingPlan(
            self.settings, self.schema, self.target, self.mapper.edges, sums, self.n_rows, self.count_level_rows
        )

    def _encode_validation_blocks(self) -> list[Any]:
        mapper = wrap_constant(replace(self.mapper, y_range=(-math.inf, math.inf)))
        options = blocks.HoldoutOptions(math.inf, 0, False, np.empty(0))
        tasks = [create_task(blocks.encode_part, part, 0, mapper, options) for part in self.validation or ()]
        return tasks and self.session.keep(tasks)

    def _grow_trees(self, plan: BoostingPlan, progress: Progress) -> list[Tree]:
        round_count = self.settings.n_estimators
        *search_progress, final_progress = split_progress(progress, 2 if round_count is None else 1)
        if round_count is None:
            searcher = _ClusterBooster(self, plan, [*self.blocks, *self._encode_validation_blocks()], holds_out=True)

            def add_round() -> float:
                searcher.add_round()
                search_progress[0](estimate_progress(searcher.round_count))
                return searcher.compute_held_out_loss()

            round_count = select_round_count(
                searcher.compute_held_out_loss(), lambda count: [add_round() for _ in range(count)], plan.score_count
            )
            if self.grows_once:
                return searcher.trees[: round_count * plan.score_count]
            self.session.release(searcher.states)
        booster = _ClusterBooster(self, plan, self.blocks, holds_out=False)
        while booster.round_count < round_count:
            booster.add_round()
            final_progress(booster.round_count / round_count)
        return booster.trees

    def _sample_rows(self) -> Dataset:
        """Return a sample of the rows, whose counts add up to those of the whole table."""
        tasks = [
            create_task(_sample_rows, block, _BAND_SAMPLE_SIZE / self.size, i) for i, block in enumerate(self.blocks)
        ]
        rows = self.build_uncut_mapper().to_dataset(blocks.join_blocks(*self.session.run(tasks)))
        return rows.take_fractions(np.full(len(rows), self.n_rows / rows.n_rows))

    def fit(self, progress: Progress) -> Ensemble:
        plan, fields = self._build_plan(), build_settings_fields(self.settings, self.target)
        fields |= {
            name: getattr(self, name)
            for name in ("schema", "baseline", "has_sample_weights", "validation_kind", "design")
        }
        model = plan.build_model(self._grow_trees(plan, progress), fields | {"class_weight": self.class_factors})
        model, rows = (
            replace(model, schema=mark_indicators(self.schema, model.tests, self.is_indicator)),
            self._sample_rows(),
        )
        return redact_columns(add_bands(model, rows, model.predict_values(rows.cells)))
