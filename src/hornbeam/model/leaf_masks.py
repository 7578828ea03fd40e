"""Scoring a row by many small trees at once, after QuickScorer (Lucchese et al., 2015).

For each range or level of a column, a table has one mask per tree, with a bit for each leaf that the value can reach.
The masks of a row's values are combined by AND, in vectors, which leaves one bit for each tree.
"""

from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.bin_codes import BATCH_SIZE, find_bins
from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.matrix import Matrix, get_dense_value, to_matrix
from hornbeam.data.schema import Array, Schema
from hornbeam.model.layout import TreeArrays
from hornbeam.model.predictor import NO_CHILD, apply_test
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import Float64Array, Float64Array2D, Int64Array, Int64Array2D, UInt32Array, UInt32Array2D
from hornbeam.utils.intrinsics import count_trailing_zeros
from hornbeam.utils.jit import Record, inline, kernel, record

MAX_MASKED_LEAVES = 32
_MAX_MASKS = 1 << 26
_VECTOR_LENGTH = 32  # a row of masks is padded, so that its loop has no remainder

_MASKED_COLUMN = record(feature="i8", start="i8", stop="i8", has_levels="?")  # its rows in the table


class LeafMasks(NamedTuple):
    columns: Annotated[Array, _MASKED_COLUMN]
    values: Float64Array  # by table row; see `Ensemble.list_table_values`
    masks: UInt32Array2D  # by table row and tree
    leaf_values: Float64Array2D  # by tree and bit
    score_starts: Int64Array  # the trees are in order of their scores


@kernel
def _add_tree(
    tree: TreeArrays, column_indices: Int64Array, index: int, subtree_bits: UInt32Array, out: LeafMasks
) -> None:
    """Clear the bits of the leaves that each value cannot reach. The leaves are numbered from the last."""
    leaf_count = 0
    for node_index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[node_index]
        if not node.n_children:
            subtree_bits[node_index] = 1 << leaf_count
            leaf_count += 1
            continue
        subtree_bits[node_index] = subtree_bits[node.first_child] | subtree_bits[node.first_child + 1]
        test = tree.tests[node.first_test]
        column = out.columns[column_indices[test.feature]]
        for row in range(column.start, column.stop):
            child = apply_test(test, tree.routes, out.values[row])
            if child == NO_CHILD:
                child = node.missing_child if np.isnan(out.values[row]) else node.other_child
            out.masks[row, index] &= ~subtree_bits[node.first_child + 1 - child]


def build_leaf_masks(
    trees: list[tuple[Tree, int, Array]], score_count: int, table_values: dict[int, Array], schema: Schema
) -> LeafMasks | None:
    """Return the table for `trees`, each with its score index and node values, or None if it would be too large."""
    values = np.concatenate([np.empty(0), *table_values.values()]) + 0.0
    if len(values) * len(trees) > _MAX_MASKS:
        return None
    columns, column_indices = np.zeros(len(table_values), _MASKED_COLUMN), np.zeros(len(schema.columns), np.int64)
    columns["feature"], columns["stop"] = list(table_values), np.cumsum(list(map(len, table_values.values())))
    columns["start"][1:] = columns["stop"][:-1]
    columns["has_levels"] = [schema.columns[feature].has_levels for feature in table_values]
    column_indices[columns["feature"]] = np.arange(len(columns))
    trees = sorted(trees, key=lambda entry: entry[1])
    table = LeafMasks(
        columns,
        values,
        np.full((len(values), -(-len(trees) // _VECTOR_LENGTH) * _VECTOR_LENGTH), 2**MAX_MASKED_LEAVES - 1, np.uint32),
        np.zeros((len(trees), MAX_MASKED_LEAVES)),
        np.searchsorted([score_index for _, score_index, _ in trees], np.arange(score_count + 1)),
    )
    subtree_bits = np.empty(2 * MAX_MASKED_LEAVES, np.uint32)
    for index, (tree, _, node_values) in enumerate(trees):
        _add_tree(tree.arrays, column_indices, index, subtree_bits, table)
        table.leaf_values[index, : tree.n_leaves] = node_values[tree.is_leaf][::-1]
    return table


@inline
def _find_table_rows(column: Record, table_values: Array, values: Array, indices: Array) -> None:
    """Write the index of each of `values` among the table rows of `column`."""
    missing_index = column.stop - column.start - 1
    if not column.has_levels:
        find_bins(values, table_values[column.start : column.stop - 1], indices)
        return
    for i in range(len(indices)):
        indices[i] = int(values[i]) if values[i] >= 0 else missing_index - (values[i] == values[i])


@kernel
def _add_scores(
    table: LeafMasks,
    matrix: Matrix,
    first_row: int,
    values: Float64Array,
    indices: Int64Array2D,
    bits: UInt32Array,
    all_scores: Float64Array2D,
) -> bool:
    has_met_missing = False
    for start in range(0, len(all_scores), BATCH_SIZE):
        scores = all_scores[start : start + BATCH_SIZE]
        for j in range(len(indices)):
            for i in range(len(scores)):
                values[i] = get_dense_value(matrix, first_row + start + i, table.columns[j].feature)
                has_met_missing |= values[i] != values[i]
            _find_table_rows(table.columns[j], table.values, values, indices[j][: len(scores)])
        for i in range(len(scores)):
            for tree in range(len(bits)):
                bits[tree] = 2**MAX_MASKED_LEAVES - 1
            for j in range(len(indices)):
                masks = table.masks[table.columns[j].start + indices[j, i]]
                for tree in range(len(bits)):
                    bits[tree] &= masks[tree]
            for index in range(scores.shape[1]):
                score = scores[i, index]
                for tree in range(table.score_starts[index], table.score_starts[index + 1]):
                    score += table.leaf_values[np.uint32(tree), count_trailing_zeros(bits[np.uint32(tree)])]
                scores[i, index] = score
    return has_met_missing


def add_masked_scores(table: LeafMasks, cells: FeatureMatrix, first_row: int, scores: Array) -> bool:
    """Add to `scores` those of the dense rows from `first_row`. Return whether any has a missing value."""
    indices, bits = np.empty((len(table.columns), BATCH_SIZE), np.int64), np.empty(table.masks.shape[1], np.uint32)
    return _add_scores(table, to_matrix(cells), first_row, np.empty(BATCH_SIZE), indices, bits, scores)
