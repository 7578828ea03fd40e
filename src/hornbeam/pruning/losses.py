"""The held-out loss at each node if it were a leaf. One descent per row serves every subtree."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.layout import NODE
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.model.values import compute_node_labels, compute_node_values, split_class_blocks
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.losses import BRIER, compute_loss
from hornbeam.utils.arrays import Float64Array, Float64Array2D, Float64Array3D, Int32Array, Int64Array
from hornbeam.utils.jit import kernel

_UNSEEN_CLASS = range(-1, 0)


class Loss(NamedTuple):
    kind: int
    costs: Array | None
    shrinkages: Sequence[float]  # each is tried


class HeldOutLosses(NamedTuple):
    """Each field is additive over the partitions of a table."""

    sums: Array  # by node and shrinkage: the weighted sum of the rows' losses, and the sum of their squares
    weight: float
    rows: float


class _LeafRows(NamedTuple):
    """Rows, or fractions of rows, at their leaves."""

    leaves: Int64Array
    y: Float64Array
    weight: Float64Array
    squared_weight: Float64Array


def _iter_leaf_rows(tree: Tree, held_out: Dataset) -> Iterator[_LeafRows]:
    y, weights = held_out.y.astype(np.float64), held_out.weights
    squared_weights = weights * weights / held_out.counts
    for rows, leaves, shares in Predictor(tree).iter_leaf_assignments(held_out.cells):
        yield _LeafRows(leaves, y[rows], weights[rows] * shares, squared_weights[rows] * shares)


@kernel
def _add_regression_losses(
    parents: Int32Array, values: Float64Array2D, kind: int, power: float, leaf_rows: _LeafRows, sums: Float64Array2D
) -> None:
    for i in range(len(leaf_rows.y)):
        node = leaf_rows.leaves[i]
        y = leaf_rows.y[i]
        weight = leaf_rows.weight[i]
        squared_weight = leaf_rows.squared_weight[i]
        while node >= 0:
            predictions = values[np.uint32(node)]
            node_sums = sums[np.uint32(node)]
            for s in range(len(predictions)):
                loss = compute_loss(kind, power, y, predictions[s])
                node_sums[2 * s] += weight * loss
                node_sums[2 * s + 1] += squared_weight * loss * loss
            node = parents[np.uint32(node)]


def _compute_regression_losses(tree: Tree, held_out: Dataset, loss: Loss) -> Array:
    values = compute_node_values(tree, loss.shrinkages).reshape(len(tree), -1)
    sums = np.zeros((len(tree), 2 * len(loss.shrinkages)))
    parents = tree.nodes["parent"].copy()
    for leaf_rows in _iter_leaf_rows(tree, held_out):
        _add_regression_losses(parents, values, loss.kind, held_out.target.power, leaf_rows, sums)
    return sums.reshape(len(tree), -1, 2)


@kernel
def _add_leaf_rows(leaf_rows: _LeafRows, first_class: int, totals: Float64Array3D) -> None:
    for i in range(len(leaf_rows.y)):
        k = int(leaf_rows.y[i]) - first_class
        if 0 <= k < totals.shape[1]:
            totals[leaf_rows.leaves[i], k, 0] += leaf_rows.weight[i]
            totals[leaf_rows.leaves[i], k, 1] += leaf_rows.squared_weight[i]


@kernel
def _add_class_losses(
    nodes: Annotated[Array, NODE], totals: Float64Array3D, losses: Float64Array3D, sums: Float64Array3D
) -> None:
    """Add `totals`, which are of the rows at the leaves, times `losses` (by node, shrinkage and class) to `sums`."""
    for node in range(len(nodes) - 1, -1, -1):
        for k in range(totals.shape[1]):
            weight = totals[node, k, 0]
            squared_weight = totals[node, k, 1]
            if weight == 0:
                continue
            for s in range(losses.shape[1]):
                sums[node, s, 0] += weight * losses[node, s, k]
                sums[node, s, 1] += squared_weight * losses[node, s, k] ** 2
            if node:
                totals[nodes[node].parent, k, 0] += weight
                totals[nodes[node].parent, k, 1] += squared_weight


@kernel
def _add_squares(values: Float64Array2D, sums: Float64Array) -> None:
    for i in range(len(sums)):
        for k in range(values.shape[1]):
            sums[i] += values[i, k] ** 2


def _iter_brier_scores(tree: Tree, loss: Loss, blocks: list[range]) -> Iterator[Array]:
    """Yield, for each of `blocks` of true classes, 1 - 2 p(true class) + the sum of the squared probabilities."""
    squares = np.ones((len(tree), len(loss.shrinkages), 1))
    for classes in reversed([classes for classes in blocks if classes != _UNSEEN_CLASS]):
        values = compute_node_values(tree, loss.shrinkages, classes)
        _add_squares(values.reshape(-1, len(classes)), squares.ravel())
    for block_index, classes in enumerate(blocks):
        if classes == _UNSEEN_CLASS:
            yield squares
        else:
            yield squares - 2 * (values if block_index == 0 else compute_node_values(tree, loss.shrinkages, classes))


def _iter_decision_costs(tree: Tree, loss: Loss, blocks: list[range]) -> Iterator[Array]:
    labels = compute_node_labels(tree, loss.shrinkages, loss.costs)
    for classes in blocks:
        if loss.costs is None or classes == _UNSEEN_CLASS:
            yield np.not_equal(labels[..., None], classes).astype(np.float64)
        else:
            yield loss.costs[classes.start : classes.stop].T.take(labels, axis=0)


def _compute_class_losses(tree: Tree, held_out: Dataset, loss: Loss) -> Array:
    """Sum the `held_out` rows by node and class, and then apply `loss`, which depends only on a row's class."""
    blocks = split_class_blocks(tree, len(loss.shrinkages))
    if (held_out.y < 0).any():
        blocks.append(_UNSEEN_CLASS)
    sums = np.zeros((len(tree), len(loss.shrinkages), 2))
    iter_losses = _iter_brier_scores if loss.kind == BRIER else _iter_decision_costs
    for classes, losses in zip(blocks, iter_losses(tree, loss, blocks)):
        totals = np.zeros((len(tree), len(classes), 2))
        for leaf_rows in _iter_leaf_rows(tree, held_out):
            _add_leaf_rows(leaf_rows, classes.start, totals)
        _add_class_losses(tree.nodes, totals, losses, sums)
    return sums


def compute_held_out_losses(held_out: Dataset, tree: Tree, loss: Loss) -> HeldOutLosses:
    sums = (
        _compute_class_losses(tree, held_out, loss)
        if tree.n_classes
        else _compute_regression_losses(tree, held_out, loss)
    )
    return HeldOutLosses(sums, float(held_out.weights.sum()), held_out.n_rows)
