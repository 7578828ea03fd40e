"""Exact Shapley values of a tree, by quadrature (after Yu et al., 2022).

Take a leaf of value v. For each distinct column j on its path, let c_j be the product of the training shares of j's
branches, and s_j that of the row's routing weights. With p_j(t) = t s_j + (1 - t) c_j, the leaf adds to column i

    v * integral from 0 to 1 of (s_i - c_i) / p_i(t) * (the product of all the p_j(t)) dt

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. One depth-first pass carries the product down, and
its sums over the leaves up. Where a column recurs on a path, the lower branch takes back the upper one's term.
"""

import functools
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, to_dense
from hornbeam.data.matrix import Matrix, get_dense_value, to_matrix
from hornbeam.data.schema import Array
from hornbeam.model.layout import EVERY_CHILD, TreeArrays
from hornbeam.model.predictor import apply_test, select_child
from hornbeam.model.tree import Tree
from hornbeam.utils.arrays import ArrayType, Float64Array, Float64Array2D, Float64Array3D, Int64Array2D
from hornbeam.utils.jit import Record, inline, int64, kernel, record
from hornbeam.utils.threads import ThreadPool

_BATCH_SIZE = 64  # rows, along which the loops are vectorized
_MAX_ROWS_PER_TASK, _CELLS_PER_TASK = 2048, 1 << 20
_MIN_FACTOR = 1e-100  # a branch with no training rows would otherwise divide 0 by 0

# The branch into a node.
_BRANCH = record(
    share="f8",  # of its parent's training weight
    column_share="f8",  # c: the product of the shares of this column's branches so far
    earlier="i4",  # the nearest ancestor whose branch is on the same column, or else the root
    column_count="i4",  # distinct columns so far
)


class _PathState(NamedTuple):
    """By depth first, and by row of the batch last."""

    children: Int64Array2D
    weights: Float64Array2D  # s
    inverses: Float64Array3D  # 1 / p, by point
    products: Float64Array3D  # by point
    sums: Float64Array3D  # of v * product over the leaves below, by output and point
    points: Float64Array
    point_weights: Float64Array


@kernel
def _describe_branches(tree: TreeArrays, branches: Annotated[Array, _BRANCH], reach: Float64Array) -> None:
    """Fill the zeroed `branches`, and each node's share of the training weight in `reach`."""
    nodes = tree.nodes
    branches[0].column_share = reach[0] = total = 1.0
    for index in range(1, len(nodes)):
        branch, parent = branches[index], nodes[nodes[index].parent]
        if index == parent.first_child:
            total = 0.0
            for sibling in range(index, index + parent.n_children):
                total += nodes[sibling].weight
        branch.share = nodes[index].weight / total if total > 0 else 1 / parent.n_children
        earlier, feature = nodes[index].parent, tree.tests[parent.first_test].feature
        while earlier and tree.tests[nodes[nodes[earlier].parent].first_test].feature != feature:
            earlier = nodes[earlier].parent
        branch.earlier, branch.column_share = earlier, branches[earlier].column_share * branch.share
        branch.column_count = branches[nodes[index].parent].column_count + (earlier == 0)
        reach[index] = reach[nodes[index].parent] * branch.share


@inline
def _descend(branch: Record, child: int, depth: int, earlier_depth: int, n: int, state: _PathState) -> None:
    weights, earlier_weights, children = state.weights[depth], state.weights[earlier_depth], state.children[depth - 1]
    share = branch.share
    for i in range(n):
        weights[i] = earlier_weights[i] * ((children[i] == child) + share * (children[i] == EVERY_CHILD))
    for point in range(len(state.points)):
        t = state.points[point]
        offset = (1 - t) * branch.column_share + _MIN_FACTOR
        inverses, earlier_inverses = state.inverses[depth, point], state.inverses[earlier_depth, point]
        products, parent_products = state.products[depth, point], state.products[depth - 1, point]
        for i in range(n):
            factor = t * weights[i] + offset
            inverses[i] = 1 / factor
            products[i] = parent_products[i] * (factor * earlier_inverses[i])


@inline
def _ascend(shares: tuple[float, float], depth: int, earlier_depth: int, n: int, state: _PathState, out: Array) -> None:
    """Add the term of the branch at `depth` to `out`, which is by output and row, and its sums to its parent's."""
    weights, earlier_weights, (share, earlier_share) = state.weights[depth], state.weights[earlier_depth], shares
    for output in range(len(out)):
        terms = out[output]
        for point in range(len(state.points)):
            inverses, earlier_inverses = state.inverses[depth, point], state.inverses[earlier_depth, point]
            index, point_weight = output * len(state.points) + point, state.point_weights[point]
            sums, parent_sums = state.sums[depth, index], state.sums[depth - 1, index]
            for i in range(n):
                slope = (weights[i] - share) * inverses[i] - (earlier_weights[i] - earlier_share) * earlier_inverses[i]
                terms[i] += point_weight * sums[i] * slope
            for i in range(n):
                parent_sums[i] += sums[i]


@inline
def _start_sums(values: Array, is_leaf: bool, depth: int, n: int, state: _PathState) -> None:
    for output in range(len(values)):
        value = values[output] if is_leaf else 0.0
        for point in range(len(state.points)):
            sums, products = state.sums[depth, output * len(state.points) + point], state.products[depth, point]
            for i in range(n):
                sums[i] = value * products[i]


@kernel
def _add_tree(
    tree: TreeArrays,
    branches: Annotated[Array, _BRANCH],
    values: Float64Array2D,
    matrix: Matrix,
    row_count: int,
    first_output: int,
    state: _PathState,
    out: Annotated[Array, ArrayType(np.float64, 4)],
) -> None:
    """Add to `out`, which is by batch, column, output and row."""
    nodes, outputs = tree.nodes, slice(first_output, first_output + values.shape[1])
    for batch in range(len(out)):
        first_row, index = batch * _BATCH_SIZE, 0
        n = min(row_count - first_row, _BATCH_SIZE)
        while True:
            node = nodes[index]
            if index:
                child, earlier_depth = index - nodes[node.parent].first_child, nodes[branches[index].earlier].depth
                _descend(branches[index], child, int64(node.depth), int64(earlier_depth), n, state)
            _start_sums(values[index], node.n_children == 0, int64(node.depth), n, state)
            if node.n_children:
                test, children = tree.tests[node.first_test], state.children[node.depth]
                for i in range(n):
                    child = apply_test(test, tree.routes, get_dense_value(matrix, first_row + i, int64(test.feature)))
                    children[i] = (
                        child if child >= 0 else select_child(node, tree.tests, tree.routes, matrix, first_row + i)
                    )
                index = int64(node.first_child)
                continue
            while index:
                node, parent, earlier = nodes[index], nodes[nodes[index].parent], branches[index].earlier
                shares, terms = (
                    (branches[index].column_share, branches[earlier].column_share),
                    out[batch, tree.tests[parent.first_test].feature],
                )
                _ascend(shares, int64(node.depth), int64(nodes[earlier].depth), n, state, terms[outputs])
                if index + 1 < parent.first_child + parent.n_children:
                    break
                index = int64(node.parent)
            if not index:
                break
            index += 1


@functools.cache
def _get_quadrature(point_count: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(point_count)
    return (points + 1) / 2, weights / 2


def _allocate_state(depth: int, point_count: int, output_count: int) -> _PathState:
    """Every array holds 1 at depth 0, which stands for a column that is not yet on the path."""
    return _PathState(
        np.empty((depth + 1, _BATCH_SIZE), np.int64),
        np.ones((depth + 1, _BATCH_SIZE)),
        np.ones((depth + 1, point_count, _BATCH_SIZE)),
        np.ones((depth + 1, point_count, _BATCH_SIZE)),
        np.empty((depth + 1, output_count * point_count, _BATCH_SIZE)),
        *_get_quadrature(point_count),
    )


class ShapleyTree:
    """A tree whose nodes have `values` for the outputs from `first_output` on."""

    def __init__(self, tree: Tree, values: Array, first_output: int = 0) -> None:
        self.tree, self.values, self.first_output = tree, np.array(values, order="C"), first_output
        self._branches, reach = np.zeros(len(tree), _BRANCH), np.empty(len(tree))
        _describe_branches(tree.arrays, self._branches, reach)
        self.mean = np.einsum("i,ik->k", reach * tree.is_leaf, self.values)
        self.state_shape = tree.depth, max((int(self._branches["column_count"].max()) + 1) // 2, 1), values.shape[1]

    def add_values(self, matrix: Matrix, row_count: int, state: _PathState, out: Array) -> None:
        _add_tree(self.tree.arrays, self._branches, self.values, matrix, row_count, self.first_output, state, out)


def compute_shapley_values(
    trees: list[ShapleyTree], output_count: int, cells: FeatureMatrix, threads: ThreadPool
) -> Array:
    """Return the sum of the values of `trees`, by row of `cells`, column and output."""
    result = np.empty((*cells.shape, output_count))

    def explain_part(part: slice) -> None:
        rows, allocate_state = np.asfortranarray(to_dense(cells[part])), functools.lru_cache(16)(_allocate_state)
        matrix, out = to_matrix(rows), np.zeros((-(-len(rows) // _BATCH_SIZE), *result.shape[1:], _BATCH_SIZE))
        for tree in trees:
            threads.raise_if_cancelled()
            tree.add_values(matrix, len(rows), allocate_state(*tree.state_shape), out)
        result[part] = out.transpose(0, 3, 1, 2).reshape(-1, *result.shape[1:])[: len(rows)]

    rows_per_task = (
        int(np.clip(_CELLS_PER_TASK // result[:1].size, _BATCH_SIZE, _MAX_ROWS_PER_TASK)) if len(cells) else 1
    )
    threads.map(explain_part, threads.split_range(len(cells), rows_per_task))
    return result
