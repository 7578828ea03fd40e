"""The records and buffers that the engine's kernels share."""

from typing import Annotated, NamedTuple

from hornbeam.data.matrix import Matrix
from hornbeam.data.schema import Array
from hornbeam.utils.arrays import Float64Array, Int32Array, Int64Array, Int64Array2D, UInt16Array2D, UInt32Array
from hornbeam.utils.jit import Record, create_enum_codes, inline, record

NUMBER, ORDERED_LEVELS, LEVELS = create_enum_codes(3)  # kinds of column

# How a node's samples are weighted. The simpler it is, the more fast paths apply.
# UNIT: each is one row of weight 1.  INTEGER: each is an integer number of such rows.  ANY: all else.
UNIT, INTEGER, ANY = create_enum_codes(3)

POSITION = 0x7FFFFFFF  # the part of a key that is the position
MISSING_RANK = 0x7FFFFFFF  # in a column of numbers that has no bins

COLUMN = record(
    offset="i8",  # of its entries in `bin_values` and `subsets`
    first_bin="i8",  # in a histogram
    n_bins="i4",
    missing_rank="i4",  # for levels and binned numbers, also how many values there are
    zero_rank="i4",  # in a sparse table
    slot="i4",  # its index in the slot order of `RankedColumns`
    kind="i1",
    monotonic="i1",  # 1 if the prediction must be non-decreasing in this column, -1 if non-increasing
    is_time="?",
    has_missing="?",
    is_excluded="?",
    is_left_out_of_average="?",
)

# A node that is still to be grown.
OPEN_NODE = record(
    start="i8",  # its samples in the buffer
    stop="i8",
    entry_start="i8",  # their stored values, if the table is sparse
    entry_stop="i8",
    missing_start="i8",  # its parent's samples with a missing value, of which it is still to get a `share`
    missing_stop="i8",
    share="f8",
    path_gain="f8",  # the least gain of the splits above it; see builders/best_first.py
    free="i8",  # the buffer is unused from here on
    seed="u8",
    histogram_start="i8",  # in the histogram pool
    histogram_centre="f8",  # the target from which its histogram's amounts are measured
    min_histogram_impurity="f8",  # with less, rounding errors in an inherited histogram would matter
    amount="f8",  # from here to `n_present`, the sums that `summarize` fills in
    weight="f8",
    count="f8",
    term="f8",
    impurity="f8",  # multiplied by the weight
    tolerance="f8",  # gains closer than this are tied
    centre="f8",  # the target from which its samples' amounts are measured
    n_present="i4",  # classes; for a numeric target, 1 if all the targets are equal and otherwise 2
    index="i4",  # in the output
    depth="i4",
    n_binned="i4",  # the slots below this are searched as histograms
    first_sorted="i4",  # the slots from this on have their sorted keys in the buffer
    weighting="i1",
    has_histogram="?",
    replaces_parent="?",  # it is the last of its siblings, so it may overwrite them
)

# The best split of one column at one node.
SCORE = record(
    gain="f8",  # the decrease in weighted impurity; -inf if the column has no valid split
    penalty="f8",
    penalized_gain="f8",  # -inf if the penalty rules the split out
    split_information="f8",  # in bits, times the node's weight
    low="i8",  # the keys on either side of a threshold
    high="i8",
    feature="i4",
    n_candidates="i4",  # how many cuts, or levels, there were to choose from
    n_levels="i4",  # entries in `subsets`
    missing_child="i1",  # -1 unless it was learned
    heavier_child="i1",
    flipped="i1",
)


class RankedColumns(NamedTuple):
    """A table's columns, prepared once and shared by every thread and fold. They are independent of the target.

    The columns are given *slots* in order of their number of bins:

        slot   0 .. n_unsorted .. codes.shape[1] .. len(columns)
               | always bins | bins, and sorted keys  | always sorted keys |
               |             | once a node is small   |                    |
    """

    matrix: Matrix
    columns: Annotated[Array, COLUMN]
    codes: UInt16Array2D  # ranks, by row and slot
    bin_values: Float64Array  # the value of each rank
    first_bins: UInt32Array  # by slot, and one more
    min_samples: Float64Array  # by slot: the sample count from which a histogram is faster than sorted keys
    n_unsorted: int  # the slots that have no keys in a buffer
    entries: Int64Array  # of a sparse table: `(offset + rank) << 32 | row` for each stored value, sorted
    feature_at: Int32Array  # of a sparse table: the column to which each index in `bin_values` belongs


class Samples(NamedTuple):
    """A node's samples, by position. The last two arrays are empty if no sample will ever have a weight."""

    rows: UInt32Array
    targets: Float64Array  # a number, or a class as a float
    weights: Float64Array
    counts: Float64Array  # rows, for the size limits


class SampleBuffer(NamedTuple):
    """The samples of the open nodes, and their sorted keys."""

    samples: Samples
    keys: Int64Array2D  # by slot, from `n_unsorted` on
    entries: Int64Array  # as in `RankedColumns`, with positions for rows
    variances: Float64Array  # by row: of the targets that were merged into it; empty if none were


class Terms(NamedTuple):
    """The values that a search sums, by position: of samples, or of bins that represent them."""

    amounts: Float64Array  # or classes, if the criterion keeps class sums
    weights: Float64Array  # not read under UNIT weighting
    counts: Float64Array
    weighting: int


class Stats(NamedTuple):
    """The sums over a set of samples."""

    amount: float
    weight: float
    count: float  # type: ignore[assignment]  # it hides `tuple.count`


@inline
def get_node_samples(buffer: SampleBuffer, node: Record) -> Samples:
    rows, targets, weights, counts = buffer.samples
    span = slice(node.start, node.stop)
    return Samples(rows[span], targets[span], weights[span], counts[span])


@inline
def get_sample_weight(samples: Samples, position: int) -> float:
    return float(samples.weights[position]) if len(samples.weights) else 1.0


@inline
def get_sample_count(samples: Samples, position: int) -> float:
    return float(samples.counts[position]) if len(samples.counts) else 1.0


@inline
def ranks_differ(key: int, other: int) -> bool:
    """Return whether `key` and `other` have different ranks, so that a cut may fall between them."""
    return (key ^ other) >> 32 != 0


@inline
def fill_zeros(sums: Array) -> None:
    for i in range(len(sums)):
        sums[i] = 0.0


@inline
def copy_into(target: Array, source: Array) -> None:
    """Fill all of `target` from `source`. A slice assignment would take Numba seconds to compile."""
    for i in range(len(target)):
        target[i] = source[i]


def copy_constraints(source: Array, columns: Array) -> None:
    """Copy the constraint flags that a learner set on the COLUMN records `source` to `columns`."""
    for name in ("monotonic", "is_excluded", "is_left_out_of_average"):
        columns[name] = source[name]
