"""One thread's working memory. Pages that a fit never touches cost nothing."""

from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import ABSOLUTE_ERROR
from hornbeam.engine.histograms import WEIGHTED_BIN_WIDTH
from hornbeam.engine.params import SURROGATES, GrowthParams
from hornbeam.engine.records import COLUMN, LEVELS, SCORE, RankedColumns
from hornbeam.engine.sorting import SortScratch, allocate_sort_scratch
from hornbeam.model.layout import ROUTE
from hornbeam.utils.arrays import (
    Float64Array,
    Float64Array2D,
    Int32Array,
    Int64Array,
    ReadOnlyFloat64Array,
    UInt32Array,
)
from hornbeam.utils.jit import record

KEYS_PER_BLOCK = 32

# The rows of `by_class`.
NODE_WEIGHTS, NODE_COUNTS, KNOWN_WEIGHTS, LEFT_WEIGHTS, RIGHT_WEIGHTS, AXIS, NEXT_AXIS, COST_FACTORS = range(8)

# A level that is present at a node.
LEVEL = record(
    start="i8",  # where it begins in the sorted keys
    projection="f8",  # onto the axis by which levels are being ordered
    order="i4",  # the level that comes at this index in that order
    side="i4",
)

# The samples that go to one child or, in the last group, to every child.
GROUP = record(n_samples="i8", start="i8", cursor="i8", weight="f8")


class SearchScratch(NamedTuple):
    """Working memory for finding one column's best split."""

    by_class: Float64Array2D
    levels: Annotated[Array, LEVEL]
    subsets: Annotated[Array, ROUTE]  # each column's best subset, in the form of `Tree.routes`
    reordered: Int64Array  # sorted keys in another order
    running_sums: Float64Array2D  # values along the keys: deviations for absolute error, or else sums by block
    x_log_x: ReadOnlyFloat64Array


class PartitionBuffers(NamedTuple):
    """Working memory for partitioning a node among its children."""

    children: Int32Array  # by position: a child index, or EVERY_CHILD
    moves: UInt32Array  # by position; see partitioner.py
    groups: Annotated[Array, GROUP]
    temp: Int64Array


class Scratch(NamedTuple):
    search: SearchScratch
    sort: SortScratch
    partition: PartitionBuffers
    scores: Annotated[Array, SCORE]
    features: Int32Array  # the columns to search
    amounts: Float64Array  # of the node's samples
    keys: Int64Array  # of a column that has none in the buffer
    bin_terms: Float64Array2D  # the amounts, weights and counts of bins that represent samples
    votes: Float64Array2D  # for surrogates: the targets, weights, counts and amounts
    bins: Float64Array  # a histogram of votes, or one sparse column's bins
    column: Annotated[Array, COLUMN]  # one record, which describes those bins


def allocate_scratch(ranked: RankedColumns, params: GrowthParams, n_samples: int, x_log_x: Array) -> Scratch:
    columns = ranked.columns
    n_levels = int(columns["missing_rank"].max(initial=0, where=columns["kind"] == LEVELS))
    max_bins = int(columns["n_bins"].max())
    n_classes = max(params.n_classes, 1)
    n_terms = min(max_bins * n_classes, n_samples + n_classes if n_samples else 2**62) + 1
    max_length = max(n_samples, n_terms) + 1
    has_surrogates = params.algorithm.missing == SURROGATES
    n_bin_sums = WEIGHTED_BIN_WIDTH * int(ranked.first_bins[-1]) if has_surrogates else 0
    if len(ranked.feature_at):
        n_bin_sums = max_bins * max(n_classes + 1, WEIGHTED_BIN_WIDTH)
    sort = allocate_sort_scratch(max_length)
    return Scratch(
        search=SearchScratch(
            by_class=np.zeros((COST_FACTORS + 1, n_classes)),
            levels=np.empty(n_levels + 2, LEVEL),
            subsets=np.empty(len(ranked.bin_values) if n_levels else 0, ROUTE),
            reordered=sort.temp,
            running_sums=np.empty(
                (4, max_length if params.criterion == ABSOLUTE_ERROR else max_length // KEYS_PER_BLOCK)
            ),
            x_log_x=x_log_x,
        ),
        sort=sort,
        partition=PartitionBuffers(
            children=np.empty(n_samples, np.int32),
            moves=np.empty(n_samples, np.uint32),
            groups=np.empty(max(n_levels, 2) + 1, GROUP),
            temp=np.empty(len(ranked.entries) + max_length, np.int64) if len(ranked.entries) else sort.temp,
        ),
        scores=np.zeros(len(columns), SCORE),
        features=np.arange(len(columns), dtype=np.int32),
        amounts=np.empty(n_samples),
        keys=np.empty(max_length, np.int64),
        bin_terms=np.empty((3, n_terms)),
        votes=np.empty((4, n_samples if has_surrogates else 0)),
        bins=np.empty(n_bin_sums),
        column=columns[:1].copy(),
    )
