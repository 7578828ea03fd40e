"""The Python representation of an open node, and the construction of a root from given rows."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.matrix import BLOCK_ROWS, get_value_with_prefetch
from hornbeam.data.schema import Array
from hornbeam.engine.criteria import ABSOLUTE_ERROR, GRADIENT, TWEEDIE, get_x_log_x_table
from hornbeam.engine.fractional import copy_node_samples
from hornbeam.engine.growth import write_node
from hornbeam.engine.histograms import count_binned_slots, get_bin_width
from hornbeam.engine.output import Output, allocate_leaf_output, get_output_tree
from hornbeam.engine.params import FRACTIONAL, GrowthParams
from hornbeam.engine.records import (
    ANY,
    INTEGER,
    NUMBER,
    OPEN_NODE,
    POSITION,
    UNIT,
    RankedColumns,
    SampleBuffer,
    Samples,
    Stats,
    copy_into,
)
from hornbeam.engine.scratch import COST_FACTORS, Scratch, allocate_scratch
from hornbeam.engine.sorting import SortScratch, allocate_sort_scratch, sort_levels, sort_values
from hornbeam.engine.summary import load_gradient_sums, set_impurity, summarize_class_sums
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import (
    Float64Array,
    Float64Array2D,
    Int32Array,
    Int64Array,
    Int64Array2D,
    ReadOnlyFloat64Array,
    UInt32Array,
)
from hornbeam.utils.jit import Record, int64, kernel
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

_COLUMNS_PER_JOB = 8  # this many floats fill a cache line
_ROWS_FILTERED_PER_ROW_SORTED = 8
_ABSENT = -1
_EMPTY_ARRAY = np.empty(0)
_NO_SAMPLES = Samples(np.empty(0, np.uint32), _EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY)
EMPTY_BUFFER = SampleBuffer(_NO_SAMPLES, np.empty((0, 0), np.int64), np.empty(0, np.int64), _EMPTY_ARRAY)


class Targets(NamedTuple):
    """The target values and their weights, by row of the ranked table. None means all ones."""

    y: Array
    weights: Array | None = None
    counts: Array | None = None
    variances: Array | None = None  # of the targets within each row, if equal rows were merged


@dataclass(eq=False)
class GrowthContext:
    """The state shared by all nodes of one tree."""

    ranked: RankedColumns
    params: GrowthParams
    n_samples: int  # the maximum per node
    x_log_x: Array
    class_factors: Array  # by which class weights and costs have multiplied each class's rows
    cost_factors: Array  # the costs' part of those; empty if there are no costs
    split_limit: int = 0  # if positive, splits that this many others outrank are skipped; see builders/best_first.py
    _scratch_pool: list[Scratch] = field(default_factory=list)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Scratch]:
        """Yield working memory that no other thread is using."""
        try:
            scratch = self._scratch_pool.pop()
        except IndexError:
            scratch = allocate_scratch(self.ranked, self.params, self.n_samples, self.x_log_x)
            scratch.search.by_class[COST_FACTORS, : len(self.cost_factors)] = self.cost_factors
        yield scratch
        self._scratch_pool.append(scratch)

    @property
    def cells_per_sample(self) -> float:
        """The approximate number of values that a search visits per sample."""
        if len(self.ranked.feature_at):
            return 1 + len(self.ranked.entries) / self.n_samples
        return 1 + min(len(self.ranked.columns), self.params.max_features)


class Summary(NamedTuple):
    leaf: Tree
    class_weights: Array
    amounts: Array


@dataclass(eq=False)
class Node:
    """A set of samples on which a subtree has yet to be grown."""

    context: GrowthContext
    buffer: SampleBuffer
    state: Array  # one OPEN_NODE record
    histogram: Array = field(default_factory=lambda: _EMPTY_ARRAY)
    summary: Summary | None = None  # None until computed
    found_split: tuple[Tree, Array] | None = None  # from `find_best_split`, with its one SCORE record

    @property
    def record(self) -> Record:
        return self.state[0]

    @property
    def rows(self) -> Array:
        return self.buffer.samples.rows[self.state["start"][0] : self.state["stop"][0]]

    @property
    def n_cells(self) -> int:
        return int(len(self.rows) * self.context.cells_per_sample)

    @property
    def histogram_size(self) -> int:
        """The histogram length for the slots that this node may search as histograms."""
        ranked, params = self.context.ranked, self.context.params
        return _compute_node_histogram_size(self.state, ranked.min_samples, ranked.first_bins, params)

    def copy(self) -> Node:
        """Copy the node into a new buffer, including any share of its parent's samples with a missing value."""
        record = self.record
        size = record.stop - record.start + record.missing_stop - record.missing_start
        buffer = allocate_buffer_like(self.buffer, size)._replace(
            entries=self.buffer.entries[record.entry_start : record.entry_stop].copy()
        )
        state = self.state.copy()
        _copy_node(state, self.buffer, int(record.first_sorted) - self.context.ranked.n_unsorted, buffer)
        return Node(self.context, buffer, state, self.histogram.copy(), self.summary)


@kernel
def _compute_node_histogram_size(
    state: Annotated[Array, OPEN_NODE], min_samples: Float64Array, first_bins: UInt32Array, params: GrowthParams
) -> int:
    node = state[0]
    n_slots = count_binned_slots(min_samples, node.stop - node.start, int64(node.n_binned))
    return int64(first_bins[n_slots]) * get_bin_width(params, int64(node.weighting))


@kernel
def _copy_node(state: Annotated[Array, OPEN_NODE], source: SampleBuffer, first_keys: int, target: SampleBuffer) -> None:
    node = state[0]
    copy_node_samples(node, source, first_keys, target, int64(0))
    node.free = node.stop
    node.entry_start = 0
    node.entry_stop = len(target.entries)


def allocate_buffer_like(buffer: SampleBuffer, size: int) -> SampleBuffer:
    samples = Samples(*(np.empty(size if len(array) else 0, array.dtype) for array in buffer.samples))
    return buffer._replace(samples=samples, keys=np.empty((len(buffer.keys), size), np.int64))


@kernel
def _sort_columns(
    ranked: RankedColumns, features: Int64Array, rows: UInt32Array, keys: Int64Array2D, sort: SortScratch
) -> None:
    """Sort `features` into `keys`. Values are first gathered in `keys`, so that each row is fetched only once."""
    for first in range(0, len(rows), BLOCK_ROWS):
        block = rows[first : first + BLOCK_ROWS]
        for j in range(len(features)):
            values = keys[j][first:].view(np.float64)
            for i in range(len(block)):
                values[i] = get_value_with_prefetch(ranked.matrix, int64(block[i]), features[j])
    values = sort.values[: len(rows)]
    for j in range(len(features)):
        column = ranked.columns[features[j]]
        copy_into(values, keys[j].view(np.float64))
        if column.kind == NUMBER:
            sort_values(values, keys[j], sort.temp, sort.counters)
        else:
            sort_levels(values, int64(column.missing_rank), keys[j], sort.temp, sort.counters)


@kernel
def _filter_keys(keys: Int64Array2D, positions: Int32Array, filtered: Int64Array2D) -> None:
    """Copy the `keys` of rows present in `positions` to `filtered`, replacing each row with its position."""
    for j in range(len(keys)):
        column_keys = filtered[j]
        n_kept = 0
        for key in keys[j]:
            if n_kept == len(column_keys):
                break
            position = positions[key & POSITION]
            column_keys[np.uint32(n_kept)] = key & ~POSITION | position
            n_kept += position != _ABSENT


def _get_unbinned_features(ranked: RankedColumns) -> Array:
    first = max(ranked.codes.shape[1], ranked.n_unsorted)
    return ranked.columns["slot"].argsort()[first:]


def _sort_into(keys: Array, ranked: RankedColumns, rows: Array, threads: ThreadPool) -> None:
    features = _get_unbinned_features(ranked)
    scratch_pool: list[SortScratch] = []

    def sort_part(part: slice) -> None:
        try:
            sort = scratch_pool.pop()
        except IndexError:
            sort = allocate_sort_scratch(len(rows))
        _sort_columns(ranked, features[part], rows, keys[part], sort)
        scratch_pool.append(sort)

    threads = threads.limit_by_work_size(4 * keys.size)
    threads.map(sort_part, threads.split_range(len(features), max_length=max(_COLUMNS_PER_JOB, 200_000 // len(rows))))


def presort_columns(ranked: RankedColumns, n_rows: int, threads: ThreadPool = SINGLE_THREAD_POOL) -> Array:
    """Return the sorted keys of all `n_rows` rows in the unbinned columns, for reuse by roots on large subsets."""
    keys = np.empty((len(_get_unbinned_features(ranked)), n_rows), np.int64)
    _sort_into(keys, ranked, np.arange(n_rows, dtype=np.uint32), threads)
    return keys


def _classify_weighting(weights: Array, counts: Array) -> int:
    if not len(weights):
        return UNIT
    if (weights != counts).any() or (weights != np.floor(weights)).any():
        return ANY
    return UNIT if weights.max() == 1 else INTEGER


def _build_samples(targets: Targets, rows: Array | None, may_be_fractional: bool) -> tuple[Samples, int]:
    def select_rows(values: Array | None) -> Array:
        if values is None:
            return np.ones(len(targets.y) if rows is None else len(rows))
        return values.astype(np.float64) if rows is None else values.take(rows).astype(np.float64, copy=False)

    weights = counts = _EMPTY_ARRAY
    if targets.weights is not None or targets.counts is not None:
        weights, counts = select_rows(targets.weights), select_rows(targets.counts)
    weighting = _classify_weighting(weights, counts)
    if weighting == UNIT:
        weights, counts = (select_rows(None), select_rows(None)) if may_be_fractional else (_EMPTY_ARRAY, _EMPTY_ARRAY)
    indices = np.arange(len(targets.y), dtype=np.uint32) if rows is None else rows.astype(np.uint32)
    return Samples(indices, select_rows(targets.y), weights, counts), weighting


def _map_rows_to_positions(rows: Array, n_rows: int) -> Array:
    positions = np.full(n_rows, _ABSENT, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return positions


def _select_entries(ranked: RankedColumns, rows: Array | None, n_rows: int) -> Array:
    if rows is None or not len(ranked.entries):
        return ranked.entries.copy()
    positions = _map_rows_to_positions(rows, n_rows)[ranked.entries & POSITION]
    entries: Array = (ranked.entries & ~POSITION | positions)[positions != _ABSENT]
    return entries


def build_root_state(ranked: RankedColumns, weighting: int) -> Array:
    state = np.zeros(1, OPEN_NODE)
    state["n_binned"] = ranked.codes.shape[1]
    state["first_sorted"] = max(ranked.codes.shape[1], ranked.n_unsorted)
    state["weighting"] = weighting
    return state


def build_root_node(
    ranked: RankedColumns,
    params: GrowthParams,
    targets: Targets,
    rows: Array | None = None,
    *,
    presorted: Array | None = None,
    class_factors: Array = _EMPTY_ARRAY,
    cost_factors: Array = _EMPTY_ARRAY,
    threads: ThreadPool = SINGLE_THREAD_POOL,
) -> Node:
    """Build a node from `rows` (ascending), or from all rows if None. Each row must have a positive weight."""
    n_rows = len(targets.y)
    if params.criterion == ABSOLUTE_ERROR:  # see medians.py
        rows = np.arange(n_rows) if rows is None else rows
        rows = rows[np.argsort(targets.y[rows], kind="stable")]
        presorted = None
    may_be_fractional = params.algorithm.missing == FRACTIONAL and bool(ranked.columns["has_missing"].any())
    samples, weighting = _build_samples(targets, rows, may_be_fractional)
    n_samples = len(samples.rows)
    keys = np.empty((len(ranked.columns) - ranked.n_unsorted, n_samples), np.int64)
    unbinned = keys[max(ranked.codes.shape[1] - ranked.n_unsorted, 0) :]
    if len(unbinned) and (presorted is None or n_samples * _ROWS_FILTERED_PER_ROW_SORTED < n_rows):
        _sort_into(unbinned, ranked, samples.rows, threads)
    elif len(unbinned) and presorted is not None:
        positions = _map_rows_to_positions(samples.rows, n_rows)
        parts = threads.limit_by_work_size(presorted.size // 4).split_range(len(unbinned))
        threads.map(lambda part: _filter_keys(presorted[part], positions, unbinned[part]), parts)
    variances = _EMPTY_ARRAY if targets.variances is None else targets.variances
    buffer = SampleBuffer(samples, keys, _select_entries(ranked, rows, n_rows), variances)

    state = build_root_state(ranked, weighting)
    state["stop"] = state["free"] = n_samples
    state["entry_stop"] = len(buffer.entries)
    total_weight = samples.weights.sum() if weighting == INTEGER else n_samples
    context = GrowthContext(
        ranked, params, n_samples, get_x_log_x_table(params.criterion, total_weight), class_factors, cost_factors
    )
    return Node(context, buffer, state)


class NodeSums(NamedTuple):
    """A node's sums, computed externally. All fields but `by_class` are for a numeric target."""

    by_class: Float64Array2D  # the weights, and the counts
    weight: float = 0.0
    count: float = 0.0  # type: ignore[assignment]  # it hides `tuple.count`
    value: float = 0.0  # under GRADIENT, the sum of the amounts
    squares: float = 0.0  # of the deviations from the value, or of those amounts
    impurity: float = 0.0
    varies: bool = False


@kernel
def _load_sums(
    sums: NodeSums, state: Annotated[Array, OPEN_NODE], params: GrowthParams, table: ReadOnlyFloat64Array, out: Output
) -> None:
    node = state[0]
    value, spread = sums.value, 0.0
    if params.n_classes:
        summarize_class_sums(node, params.criterion, sums.by_class, table)
    elif params.criterion == GRADIENT:
        value = load_gradient_sums(node, Stats(sums.value, sums.weight, sums.count), sums.squares, params.ridge)
    else:
        is_centred = params.criterion != TWEEDIE
        node.weight = sums.weight
        node.count = sums.count
        node.centre = sums.value if is_centred else 0.0
        node.amount = 0.0 if is_centred else sums.value * sums.weight
        node.histogram_centre *= is_centred
        set_impurity(node, params.criterion, params.power, sums.impurity, sums.varies)
        spread = math.sqrt(sums.squares / sums.weight)
    write_node(node, value, spread, params, sums.by_class, out)


def build_node_from_sums(
    context: GrowthContext, sums: NodeSums, weighting: int, histogram: Array, centre: float
) -> Node:
    """Build a node from `sums` and `histogram`, without samples. It can be searched, but not partitioned.

    The histogram's amounts are measured from `centre`.
    """
    state = build_root_state(context.ranked, weighting)
    state["has_histogram"] = True
    state["histogram_centre"] = centre
    n_classes = context.params.n_classes
    out = allocate_leaf_output(n_classes)
    _load_sums(sums, state, context.params, context.x_log_x, out)
    summary = Summary(get_output_tree(out, n_classes), sums.by_class[0] if n_classes else np.zeros(1), _EMPTY_ARRAY)
    return Node(context, EMPTY_BUFFER, state, histogram, summary)
