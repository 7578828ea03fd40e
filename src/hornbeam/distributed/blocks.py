"""The encoded table that workers hold: one or two bytes per cell.

Trees grow in *bin space*, where an exact column has its own values and a quantile-binned column has its bin
indices; `BinMapper.decode_thresholds` converts the thresholds back to the original scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbeam.data.bin_codes import allocate_codes, encode_bins
from hornbeam.data.encoding import encode_column
from hornbeam.data.frames import to_frame
from hornbeam.data.hashing import update_row_hashes
from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array, Schema, Target
from hornbeam.data.targets import read_single_column, validate_weights
from hornbeam.distributed.sketch import Part
from hornbeam.engine.ranking import describe_bins
from hornbeam.engine.records import RankedColumns
from hornbeam.model.layout import THRESHOLD
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.jit import kernel


class Block(NamedTuple):
    codes: Array  # by row and column; a missing value has the code after the column's last
    y: Array
    weight: Array  # as the user gave it; empty for all ones
    held_out: Array
    excess: Array  # of each real target over the clipped one; empty if the table has no outliers
    held_out_hashes: Array  # of the held-out rows alone, if they were chosen by their content


@dataclass(frozen=True)
class BinMapper:
    """The mapping from cells to bin codes, and the scaling of row weights."""

    schema: Schema
    target: Target
    edges: list[Array]  # by column: the greatest cell of each code
    is_cut: list[bool]
    scale: Array  # by class: class weights and costs, scaled so that weights average 1
    weights_count: bool
    y_range: tuple[float, float]  # a numeric target is clipped to this
    has_outliers: bool

    @cached_property
    def bin_values(self) -> list[Array]:
        return [np.arange(float(len(edges))) if cut else edges for edges, cut in zip(self.edges, self.is_cut)]

    @cached_property
    def _decoder(self) -> tuple[Array, Array]:
        table = np.concatenate([np.append(values, np.nan) for values in self.bin_values])
        return table, np.cumsum([0, *(len(values) + 1 for values in self.bin_values)])

    def build_ranked_columns(self) -> RankedColumns:
        return describe_bins(self.schema, self.bin_values)

    def decode(self, codes: Array, buffer: Array | None = None) -> Array:
        cells = np.empty(codes.shape) if buffer is None else buffer[: len(codes)]
        table, starts = map(as_read_only, self._decoder)
        _decode_codes(as_read_only(codes), table, starts, cells)
        return cells

    def to_dataset(self, block: Block, shares: Array | float = 1.0) -> Dataset:
        sample_weight = (block.weight if len(block.weight) else np.ones(len(block.y))) * shares
        y = block.y.astype(np.int32) if self.target.n_classes else block.y
        weight = sample_weight * self.scale[y if self.target.n_classes else 0]
        return Dataset(
            self.schema,
            self.target,
            self.decode(block.codes),
            y,
            weight,
            sample_weight if self.weights_count else np.ones(len(y)) * shares,
        )

    def decode_thresholds(self, tree: Tree) -> Tree:
        tests = tree.tests.copy()
        for feature in np.flatnonzero(self.is_cut):
            is_binned_test = (
                (tests["feature"] == feature) & (tests["kind"] == THRESHOLD) & np.isfinite(tests["threshold"])
            )
            tests["threshold"][is_binned_test] = self.edges[feature][tests["threshold"][is_binned_test].astype(np.intp)]
        return replace(tree, tests=tests)


@kernel
def _decode_codes(codes: Array, table: Array, starts: Array, cells: Array) -> None:
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            cells[row, column] = table[np.uint32(starts[column] + codes[row, column])]


class HoldoutOptions(NamedTuple):
    """The parameters for sampling the held-out rows."""

    share: float
    seed: int
    by_content: bool  # by a hash of each row's cells, so that duplicates stay together
    identifiers: Array  # by column: those that the hash leaves out


def encode_part(part: Part, partition_index: int, mapper: BinMapper, hold_out: HoldoutOptions) -> Block:
    """Encode the rows of the partition `part`, and sample the held-out rows as `hold_out` specifies."""
    frame = to_frame(part.X)
    weight = validate_weights(part.weight, frame.n_rows)
    y = get_objective(mapper.target).encode(part.y, frame.n_rows) if frame.n_rows else np.empty(0)
    rows: Array | slice = slice(None)
    if weight is not None or not mapper.scale.all():
        by_class_weight = np.append(mapper.scale, 0)[y.astype(np.intp)] if mapper.target.n_classes else 1.0
        rows = np.flatnonzero((1.0 if weight is None else weight) * by_class_weight)
    by_column = allocate_codes(mapper.edges, len(y[rows]))
    hashes = np.full(frame.n_rows, np.random.default_rng(hold_out.seed).integers(2**63), np.uint64)
    for feature, (column, edges) in enumerate(zip(mapper.schema.columns, mapper.edges)):
        cells = encode_column(frame[feature], column)
        if hold_out.by_content and not hold_out.identifiers[feature]:
            update_row_hashes(hashes, cells[:, None], np.zeros(1, np.intp))
        encode_bins(cells[rows], column, edges, by_column[feature])
    if hold_out.by_content:
        draws: Array = hashes / 2.0**64
    elif part.groups is None:
        draws = np.random.default_rng([hold_out.seed, partition_index]).random(len(y), np.float32)
    else:
        from pandas.util import hash_array

        groups = read_single_column(part.groups, len(y), "groups").as_category()
        draws = groups.map_levels(hash_array(np.array(list(map(str, groups.levels)), object)) / 2.0**64)
    real_targets = y
    y = y.astype(np.int16) if mapper.target.n_classes else np.clip(y, *mapper.y_range)
    held_out = draws[rows] < hold_out.share
    return Block(
        np.ascontiguousarray(by_column.T),
        y[rows],
        np.empty(0) if weight is None else weight[rows],
        held_out,
        (real_targets - y)[rows] if mapper.has_outliers else np.empty(0),
        hashes[rows][held_out & hold_out.by_content],
    )


def join_blocks(*blocks: Block) -> Block:
    return Block(*(np.concatenate(arrays) for arrays in zip(*blocks)))


def take_rows(block: Block, rows: Array | slice) -> Block:
    block = block._replace(held_out_hashes=block.held_out_hashes[:0])
    return Block(*(array[rows] if len(array) else array for array in block))
