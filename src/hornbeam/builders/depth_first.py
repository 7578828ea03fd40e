"""Multithreaded depth-first growth of complete subtrees.

The largest nodes are split by the engine's steps, parallelized over columns. Below them each thread runs the fused
kernel, and busy threads transfer open nodes to idle ones.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hornbeam.builders import fused
from hornbeam.data.schema import Array
from hornbeam.engine.histograms import get_bin_width
from hornbeam.engine.nodes import GrowthContext, Node, allocate_buffer_like
from hornbeam.engine.output import SIZES, Output, allocate_output, get_output_tree
from hornbeam.engine.params import FRACTIONAL, SUBSETS, SURROGATES
from hornbeam.engine.records import ANY, LEVELS, OPEN_NODE, SampleBuffer
from hornbeam.engine.scratch import Scratch
from hornbeam.engine.steps import apply_split, build_leaf, find_best_split
from hornbeam.engine.surrogates import MAX_SURROGATES
from hornbeam.model.grafting import NodeReference, join_trees
from hornbeam.model.layout import TreeArrays
from hornbeam.model.tree import Tree
from hornbeam.utils import limits
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

MIN_CELLS_FOR_PARALLEL_SPLIT = 2_500_000  # in a smaller node, the overhead of the steps exceeds their parallel speedup
_CELLS_PER_CALL = 8_000_000  # tens of milliseconds between checks for Ctrl-C
_BUFFER_GROWTH_FACTOR = 3  # multiplies a buffer's sample count; untouched pages use no memory
_MIN_VISITS_TO_SHARE = 120_000  # a subtree's cell count times its maximum depth
_MAX_RESERVED_NODES = 1 << 23

ProgressCallback = Callable[
    [int], None
]  # progress callback; receives the number of samples visited since the last call


class OpenNode(NamedTuple):
    node: Node
    graft_point: NodeReference | None  # the empty leaf that its subtree replaces; None for the root


@dataclass
class PartialTree:
    """The subtrees of a tree under construction, and the grafts that join them."""

    trees: list[Tree] = field(default_factory=list)
    grafts: dict[NodeReference, NodeReference] = field(default_factory=dict)

    def add(self, tree: Tree, graft_point: NodeReference | None) -> int:
        if graft_point is not None:
            self.grafts[graft_point] = len(self.trees), 0
        self.trees.append(tree)
        return len(self.trees) - 1

    def add_split(self, split: Tree, graft_point: NodeReference | None, children: list[Node]) -> list[OpenNode]:
        part_index = self.add(split, graft_point)
        return [OpenNode(child, (part_index, child_index)) for child_index, child in enumerate(children, 1)]


def _ensure_capacity(array: Array, used_count: int, extra_count: int) -> Array:
    if used_count + extra_count <= len(array):
        return array
    larger = np.empty(3 * (used_count + extra_count), array.dtype)
    larger[:used_count].view(np.uint8)[:] = array[:used_count].view(np.uint8)  # NumPy would copy records field by field
    return larger


def _allocate_histogram_pool(context: GrowthContext) -> Array:
    """Allocate space for one histogram per halving of `context.n_samples`."""
    ranked = context.ranked
    sizes = context.n_samples >> np.arange(context.n_samples.bit_length())
    n_bins = ranked.first_bins[ranked.min_samples.searchsorted(sizes, side="right")]
    return np.empty((int(n_bins.sum()) + int(n_bins[0])) * get_bin_width(context.params, ANY))


class Worker:
    """One thread's buffers and the nodes that it has grown."""

    def __init__(
        self, context: GrowthContext, scratch: Scratch, part_index: int, n_samples: int, n_idle: Array
    ) -> None:
        """Allocate buffers for about `n_samples` samples. `part_index` is the index of the output among the parts."""
        self.context = context
        self.scratch = scratch
        self.part_index = part_index
        params, columns = context.params, context.ranked.columns
        n_levels = int(columns["missing_rank"].max(initial=0, where=columns["kind"] == LEVELS))
        n_children = 2 if params.algorithm.level_splits == SUBSETS else max(n_levels, 2)
        n_tests = 1 + MAX_SURROGATES if params.algorithm.missing == SURROGATES else 1
        self.max_node_output = n_children + 1, n_tests, n_tests * n_levels, params.n_classes + 1, n_children + 1
        self.workspace = fused.Workspace(
            node=np.empty(1, OPEN_NODE),
            histogram_pool=_allocate_histogram_pool(context),
            class_factors=context.class_factors,
            top_gains=np.zeros(context.split_limit),
            max_node_output=np.array([self.max_node_output], SIZES),
            sample_budget=int(_CELLS_PER_CALL / context.cells_per_sample) + 1,
            n_idle=n_idle,
            min_samples_to_share=int(_MIN_VISITS_TO_SHARE / (context.cells_per_sample * min(params.max_depth, 32))) + 2,
        )
        n_nodes = min(2 * n_samples, 2 << min(params.max_depth, 30), _MAX_RESERVED_NODES)
        expected = n_nodes, n_nodes // 2, n_nodes if n_levels else 0, n_nodes * min(params.n_classes, 2), 64
        self.out = allocate_output(*(size + margin for size, margin in zip(expected, self.max_node_output)))
        self.used = self.out.used[0]
        self.large_buffer: SampleBuffer | None = None
        self.grafts: dict[NodeReference, NodeReference] = {}

    def _enlarge_output(self) -> None:
        limits.check_count(self.used.nodes, limits.MAX_NODES, "nodes (set max_depth or min_samples_leaf)")
        arrays = (*self.out.tree, self.out.open_nodes)
        *tree, open_nodes = map(_ensure_capacity, arrays, self.used.item(), self.max_node_output, strict=False)
        self.out = Output(TreeArrays(*tree), open_nodes, self.out.used)

    def start_job(self, job: OpenNode) -> None:
        if self.used.nodes == len(self.out.tree.nodes):
            self._enlarge_output()
        root = int(self.used.nodes)
        self.buffer = job.node.buffer
        self.out.open_nodes[0] = job.node.record
        state = self.out.open_nodes[0]
        state.index = root
        state.histogram_start = 0
        self.workspace.histogram_pool[: len(job.node.histogram)] = job.node.histogram
        self.used.nodes += 1
        self.used.open_nodes = 1
        if job.graft_point is not None:
            self.grafts[job.graft_point] = self.part_index, root

    def advance(self) -> tuple[int, int]:
        context = self.context
        status, visited = fused.grow_open_nodes(
            context.ranked, context.params, self.buffer, self.scratch, self.workspace, self.out
        )
        if status == fused.NEEDS_OUTPUT:
            self._enlarge_output()
        elif status == fused.NEEDS_BUFFER:
            self._move_to_larger_buffer()
        return status, visited

    def _move_to_larger_buffer(self) -> None:
        """Make space for fractional instances. The buffer is reused across jobs, since page faults are slow."""
        old_buffer = self.buffer
        used_count = int(self.out.open_nodes["free"][: self.used.open_nodes].max())
        if self.large_buffer is None or len(self.large_buffer.samples.rows) <= len(old_buffer.samples.rows):
            self.large_buffer = allocate_buffer_like(old_buffer, _BUFFER_GROWTH_FACTOR * len(old_buffer.samples.rows))
        for target, source in zip(self.large_buffer.samples, old_buffer.samples):
            target[:used_count] = source[:used_count]
        first_keys = self.out.open_nodes["first_sorted"][: self.used.open_nodes].min() - self.context.ranked.n_unsorted
        self.large_buffer.keys[first_keys:, :used_count] = old_buffer.keys[first_keys:, :used_count]
        self.buffer = self.large_buffer

    def release_open_node(self) -> OpenNode:
        """Remove and return the second open node. The first is the largest, so delaying it would delay all threads."""
        stack = self.out.open_nodes[: self.used.open_nodes]
        node = Node(self.context, self.buffer, stack[1:2].copy())
        stack[1:-1] = stack[2:]
        self.used.open_nodes -= 1
        if node.record.has_histogram:
            node.histogram = self.workspace.histogram_pool[node.record.histogram_start :][: node.histogram_size].copy()
        if self.context.params.algorithm.missing == FRACTIONAL and len(self.buffer.samples.weights):
            node = node.copy()  # fractional instances reuse a buffer's space, so it cannot be shared
        return OpenNode(node, (self.part_index, int(node.record.index)))


def _split_large_nodes(
    parts: PartialTree, jobs: list[OpenNode], threads: ThreadPool, report_progress: ProgressCallback
) -> list[OpenNode]:
    """Split each node in `jobs` that clearly exceeds one thread's share of the work, and return the open nodes."""
    while True:
        cells_per_thread = sum(job.node.n_cells for job in jobs) / threads.size
        large_jobs = [
            job for job in jobs if job.node.n_cells > max(1.3 * cells_per_thread, MIN_CELLS_FOR_PARALLEL_SPLIT)
        ]
        if not large_jobs:
            return jobs
        jobs = [job for job in jobs if not any(job is other for other in large_jobs)]
        node_threads = threads.limit_size(-(-threads.size // len(large_jobs)))

        def split_node(job: OpenNode, node_threads: ThreadPool = node_threads) -> tuple[Tree, list[Node]]:
            threads.raise_if_cancelled()
            report_progress(len(job.node.rows))
            split = find_best_split(job.node, node_threads)
            if split is None:
                return build_leaf(job.node), []
            job.node.state["path_gain"] = min(job.node.record.path_gain, split.tests[0].gain)
            return split, apply_split(job.node, split, node_threads)

        for job, (tree, children) in zip(large_jobs, threads.map(split_node, large_jobs)):
            jobs += parts.add_split(tree, job.graft_point, children)


def _run_workers(
    parts: PartialTree, jobs: list[OpenNode], threads: ThreadPool, report_progress: ProgressCallback
) -> None:
    context = jobs[0].node.context
    n_samples = sum(len(job.node.rows) for job in jobs)
    n_idle = np.zeros(16, np.int64)  # on a cache line of its own
    n_unfinished = len(jobs)
    jobs = sorted(jobs, key=lambda job: len(job.node.rows))
    first_job = jobs.pop()
    queue_changed = threading.Condition()

    def wait_for_job() -> OpenNode | None:
        with queue_changed:
            while n_unfinished and not jobs:
                n_idle[0] += 1
                queue_changed.wait(0.05)
                n_idle[0] -= 1
                threads.raise_if_cancelled()
            return jobs.pop() if jobs else None

    def run_worker(worker_index: int) -> Worker:
        nonlocal n_unfinished
        with context.scratch() as scratch:
            worker = Worker(context, scratch, len(parts.trees) + worker_index, n_samples, n_idle)
            job = first_job if worker_index == 0 else None
            while job := job or wait_for_job():
                worker.start_job(job)
                job = None
                status = fused.PAUSED
                while status != fused.FINISHED:
                    threads.raise_if_cancelled()
                    status, visited = worker.advance()
                    report_progress(visited)
                    with queue_changed:
                        if status == fused.CAN_SHARE and n_idle[0] > len(jobs):
                            jobs.append(worker.release_open_node())
                            n_unfinished += 1
                            queue_changed.notify()
                        elif status == fused.FINISHED:
                            n_unfinished -= 1
                            queue_changed.notify_all()
        return worker

    for worker in threads.map(run_worker, range(threads.size)):
        parts.trees.append(get_output_tree(worker.out, context.params.n_classes))
        parts.grafts |= worker.grafts


def complete_tree(
    parts: PartialTree, jobs: list[OpenNode], threads: ThreadPool, report_progress: ProgressCallback
) -> Tree:
    """Grow the subtrees of the open nodes in `jobs`, and join them to `parts`."""
    threads = threads.limit_by_work_size(2 * sum(job.node.n_cells for job in jobs))
    if threads.size > 1:
        jobs = _split_large_nodes(parts, jobs, threads, report_progress)
    if jobs:
        _run_workers(parts, jobs, threads, report_progress)
    return join_trees(parts.trees, parts.grafts, threads)


def grow_subtree(
    node: Node, threads: ThreadPool = SINGLE_THREAD_POOL, report_progress: ProgressCallback = lambda _: None
) -> Tree:
    """Grow `node` until its stopping criteria apply. `node` is consumed and cannot be reused."""
    return complete_tree(PartialTree(), [OpenNode(node, None)], threads, report_progress)
