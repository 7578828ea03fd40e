"""Distributed tree growth: one pass per level for the top of the tree, then one local subtree per small node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from hornbeam.builders.depth_first import grow_subtree
from hornbeam.builders.level_by_level import HistogramRequest, Histograms, LevelWiseBuilder, OpenLeaf
from hornbeam.data.schema import Array
from hornbeam.distributed import blocks
from hornbeam.distributed.blocks import BinMapper, Block
from hornbeam.distributed.cluster import ClusterSession, create_task, reduce_tasks, wrap_constant
from hornbeam.distributed.histograms import (
    HistogramLayout,
    compute_block_histograms,
    iter_leaf_assignments,
    merge_histograms,
)
from hornbeam.engine.criteria import get_x_log_x_table
from hornbeam.engine.nodes import GrowthContext, Targets, build_root_node
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.ranking import estimate_bin_cost, rank_columns
from hornbeam.engine.records import RankedColumns, copy_constraints
from hornbeam.model.grafting import graft_subtrees
from hornbeam.model.predictor import LeafAssignments
from hornbeam.model.tree import Tree
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import SINGLE_THREAD_POOL

_MAX_GATHERED_VALUES = 4_000_000  # rows times columns, per subtree task
_MIN_LEVELS_TO_GATHER = 4  # with fewer levels remaining, another pass is cheaper than moving the rows


@dataclass
class DistributedTreeBuilder:
    """Grows one tree on a cluster, with feature values represented by their bin indices."""

    session: ClusterSession
    blocks: Sequence[Any]
    mapper: BinMapper
    ranked: RankedColumns
    params: GrowthParams
    weighting: int
    cost_factors: Array  # empty if there are no costs
    with_held_out: bool

    def __post_init__(self) -> None:
        self.shared_mapper = wrap_constant(self.mapper)
        self.max_gathered_rows = dask.config.get(
            "hornbeam.gathered-rows", _MAX_GATHERED_VALUES // len(self.ranked.columns)
        )
        context = GrowthContext(
            self.ranked, self.params, 0, get_x_log_x_table(self.params.criterion, 0), np.empty(0), self.cost_factors
        )
        self.builder = LevelWiseBuilder(context, self.weighting, self.compute_histograms)

    def grow(self, n_rows: int, center: float, progress: Progress) -> Tree:
        expected_levels = min(
            self.params.max_depth + 1, 4 + 1.5 * math.log2(1 + n_rows / max(self.max_gathered_rows, 1))
        )

        def is_small(leaf: OpenLeaf) -> bool:
            progress(min(leaf.depth / expected_levels, 0.9))
            has_enough_depth_left = self.params.max_depth - leaf.depth >= _MIN_LEVELS_TO_GATHER
            return bool(leaf.n_rows <= self.max_gathered_rows and has_enough_depth_left)

        top_tree, small_leaves = self.builder.grow(OpenLeaf(0, 0, center, n_rows), is_small)
        return self._grow_small_leaves(top_tree, small_leaves) if small_leaves else top_tree

    def compute_histograms(self, request: HistogramRequest) -> Histograms:
        layout = HistogramLayout(self.params.criterion, self.weighting, self.builder.bin_width, self.with_held_out)
        shared_request = wrap_constant(request)
        block_tasks = [
            create_task(compute_block_histograms, block, self.shared_mapper, layout, shared_request)
            for block in self.blocks
        ]
        return Histograms(*self.session.run([reduce_tasks(merge_histograms, block_tasks)])[0])

    def _grow_small_leaves(self, top_tree: Tree, small_leaves: list[OpenLeaf]) -> Tree:
        nodes = np.array([leaf.node for leaf in small_leaves])
        ends = np.cumsum([leaf.n_rows for leaf in small_leaves])
        rows_per_task = max(min(self.max_gathered_rows, ends[-1] / (2 * self.session.n_threads)), 1)
        boundaries = [*np.flatnonzero(np.diff(ends // rows_per_task, prepend=-1)).tolist(), len(small_leaves)]
        tree = wrap_constant(top_tree)
        routing_tasks = [
            create_task(_route_block, block, self.shared_mapper, tree, nodes, self.with_held_out)
            for block in self.blocks
        ]
        config = wrap_constant((self.params, self.ranked.columns, self.cost_factors))
        subtree_tasks = []
        for start, stop in pairwise(boundaries):
            partitions = [
                create_task(_select_leaf_rows, block, visits, start, stop)
                for block, visits in zip(self.blocks, routing_tasks)
            ]
            subtree_tasks.append(
                create_task(_grow_subtrees, self.shared_mapper, config, small_leaves[start:stop], start, *partitions)
            )
        subtrees = [subtree for batch in self.session.run(subtree_tasks) for subtree in batch]
        return graft_subtrees(top_tree, dict(zip(nodes.tolist(), subtrees)))


def _route_block(block: Block, mapper: BinMapper, tree: Tree, nodes: Array, with_held_out: bool) -> LeafAssignments:
    batches = [
        [array.copy() for array in visits]
        for visits in iter_leaf_assignments(block, mapper, tree, nodes, with_held_out)
    ]
    rows, leaf_indices, shares = (np.concatenate(arrays) for arrays in zip(*batches))
    order = np.argsort(leaf_indices, kind="stable")
    return LeafAssignments(rows[order].astype(np.int32), leaf_indices[order].astype(np.int32), shares[order])


def _select_leaf_rows(block: Block, visits: LeafAssignments, start: int, stop: int) -> tuple[Block, Array, Array]:
    selection = slice(*visits.leaves.searchsorted([start, stop]))
    return (
        blocks.take_rows(block, visits.rows[selection]),
        visits.leaves[selection].copy(),
        visits.shares[selection].copy(),
    )


def _grow_subtrees(
    mapper: BinMapper,
    config: tuple[GrowthParams, Array, Array],
    leaves: list[OpenLeaf],
    first_leaf_index: int,
    *partitions: tuple[Block, Array, Array],
) -> list[Tree]:
    params, columns, cost_factors = config
    partition_blocks, leaf_indices, shares = zip(*partitions)
    block, row_leaves, row_shares = (
        blocks.join_blocks(*partition_blocks),
        np.concatenate(leaf_indices),
        np.concatenate(shares),
    )
    order = np.argsort(row_leaves, kind="stable")
    starts = row_leaves[order].searchsorted(first_leaf_index + np.arange(1, len(leaves)))
    trees = []
    for leaf, rows in zip(leaves, np.split(order, starts)):
        dataset = mapper.to_dataset(blocks.take_rows(block, rows), row_shares[rows])
        ranked = rank_columns(dataset.cells, dataset.schema, estimate_bin_cost(params), SINGLE_THREAD_POOL)
        copy_constraints(columns, ranked.columns)
        root = build_root_node(
            ranked, params, Targets(dataset.y, dataset.weight, dataset.count), cost_factors=cost_factors
        )
        root.state["depth"] = leaf.depth
        trees.append(grow_subtree(root))
    return trees
