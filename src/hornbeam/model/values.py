"""The predicted values and classes of nodes."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.model.layout import NODE
from hornbeam.model.monotonic import clip_to_midpoints, pool_violators
from hornbeam.model.tree import Tree
from hornbeam.objectives.scores import TIE
from hornbeam.utils.arrays import Float64Array, Float64Array3D, ReadOnlyFloat64Array2D
from hornbeam.utils.jit import kernel

_MAX_BLOCK_VALUES = 1 << 22


def split_class_blocks(tree: Tree, n_shrinkages: int = 1) -> list[range]:
    """Split the classes of `tree` into blocks whose values fit in tens of megabytes. Most trees need only one."""
    size = max(_MAX_BLOCK_VALUES // (len(tree) * n_shrinkages), 2)
    return [range(first, min(first + size, tree.n_classes)) for first in range(0, max(tree.n_classes, 1), size)]


def compute_node_values(tree: Tree, shrinkages: Sequence[float], classes: range | None = None) -> Array:
    """Return, by node and shrinkage, the probabilities of `classes` (by default all), or the numeric prediction."""
    totals = tree.totals if classes is None else as_read_only(tree.build_totals(classes))
    values = np.empty((len(tree), len(shrinkages), totals.shape[1]))
    _shrink_values(tree.nodes, totals, tree.n_classes > 0, np.array(shrinkages, np.float64), values)
    return values


def compute_predictions(tree: Tree, shrinkage: float, clips_to_midpoints: bool = False) -> Array:
    """Return a row of probabilities, or of one number, for each node of `tree`, within any monotonic constraints."""
    values = compute_node_values(tree, [shrinkage])[:, 0]
    if any(tree.directions):
        values[:, -1] = (clip_to_midpoints if clips_to_midpoints else pool_violators)(tree, values[:, -1])
        if tree.n_classes == 2:
            values[:, 0] = 1 - values[:, 1]
    return values


def compute_node_labels(tree: Tree, shrinkages: Sequence[float], costs: Array | None) -> Array:
    """Return the index of the predicted class, by node and by entry of `shrinkages`."""
    shape = len(tree), len(shrinkages)
    if costs is not None:
        return select_classes(compute_node_values(tree, shrinkages).reshape(-1, tree.n_classes), costs).reshape(shape)
    labels = np.zeros(shape, np.intp).ravel()
    highest = np.full(len(labels), -np.inf)
    for classes in split_class_blocks(tree, len(shrinkages)):
        values = compute_node_values(tree, shrinkages, classes).reshape(len(labels), -1)
        best = values.max(axis=1)
        is_better = best > highest + TIE
        labels[is_better] = classes.start + select_classes(values, None)[is_better]
        highest[is_better] = best[is_better]
    return labels.reshape(shape)


@kernel
def _shrink_values(
    nodes: Annotated[Array, NODE],
    totals: ReadOnlyFloat64Array2D,
    is_classification: bool,
    shrinkages: Float64Array,
    values: Float64Array3D,
) -> None:
    """Apply hierarchical shrinkage (Agarwal et al., 2022), which damps the step from each parent to its child."""
    for node in range(len(nodes)):
        parent = max(nodes[node].parent, 0)
        weight, parent_weight = nodes[node].weight, nodes[parent].weight
        for k in range(totals.shape[1]):
            raw_value = totals[node, k] / weight if is_classification else totals[node, k]
            step = raw_value - (totals[parent, k] / parent_weight if is_classification else totals[parent, k])
            for s in range(len(shrinkages)):
                if weight == 0:
                    values[node, s, k] = values[parent, s, k]
                elif node == 0 or shrinkages[s] == 0:
                    values[node, s, k] = raw_value
                else:
                    values[node, s, k] = values[parent, s, k] + step * (parent_weight / (parent_weight + shrinkages[s]))


def compute_expected_costs(by_class: Array, costs: Array) -> Array:
    """Return the expected cost of each prediction. `@` would leave BLAS threads busy-waiting beside the pool's."""
    expected: Array = np.einsum("it,tp->ip", by_class, costs)
    return expected


def select_classes(probabilities: Array, costs: Array | None) -> Array:
    """Return each row's class of minimum expected cost, which is the most probable class if `costs` is None."""
    utility = probabilities if costs is None else -compute_expected_costs(probabilities, costs) / costs.max()
    chosen: Array = np.argmax(utility >= utility.max(axis=1, keepdims=True) - TIE, axis=1)
    return chosen


def select_classes_by_threshold(probabilities: Array, event: int, threshold: float) -> Array:
    """Return `event` where its probability is at least `threshold`, and otherwise the most probable other class."""
    others = probabilities.copy()
    others[:, event] = -1.0
    return np.where(probabilities[:, event] >= threshold - TIE, event, select_classes(others, None))
