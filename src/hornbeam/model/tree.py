"""The one tree that every learner produces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.model.layout import CLASS_TOTAL, EVERY_CHILD, NODE, REQUIRED, ROUTE, SEARCHED, TEST, TreeArrays
from hornbeam.utils import limits
from hornbeam.utils.arrays import BoolArray, Int32Array
from hornbeam.utils.intrinsics import prefetch
from hornbeam.utils.jit import Record, int64, kernel, routine

_PREFETCH_DISTANCE = 16


@dataclass(frozen=True, eq=False)
class Tree:
    """Flat arrays of the records in `layout.py`. Nodes are in breadth-first order, so parents precede children."""

    nodes: Array
    tests: Array
    routes: Array
    class_totals: Array
    n_classes: int  # 0 for a numeric target
    directions: tuple[
        int, ...
    ] = ()  # by column: 1 if the number, or class 1's probability, must not fall as it rises; or -1

    def __len__(self) -> int:
        return len(self.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_tree, (*self.arrays, self.n_classes, self.directions)

    @property
    def arrays(self) -> TreeArrays:
        return TreeArrays(self.nodes, self.tests, self.routes, self.class_totals)

    @cached_property
    def totals(self) -> Array:
        """A row per node: the weight of each class or, for regression, the mean or median."""
        limits.check_count(
            len(self) * self.n_classes, limits.MAX_NODE_VALUES, "nodes times classes (prune the tree first)"
        )
        return as_read_only(self.build_totals(range(self.n_classes)))

    def has_same_totals(self, other: Tree) -> bool:
        return len(self) == len(other) and np.allclose(self.totals, other.totals, rtol=1e-9, atol=1e-9)

    def build_totals(self, classes: range, field: str = "weight") -> Array:
        """Return the columns `classes` of `totals` or, if `field` is "count", those classes' row counts."""
        if not self.n_classes:
            return self.nodes["value"][:, None].copy()
        labels = self.class_totals["label"]
        selection = (
            slice(None) if len(classes) == self.n_classes else (classes.start <= labels) & (labels < classes.stop)
        )
        dense = np.zeros((len(self), len(classes)))
        dense[self.node_of_total[selection], labels[selection] - classes.start] = self.class_totals[field][selection]
        return dense

    @cached_property
    def node_of_total(self) -> Array:
        """The node to which each of `class_totals` belongs."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.nodes["n_totals"])

    def compute_class_total(self, labels: Array, field: str = "weight") -> Array:
        """Return the `field` ("weight" or "count") of the class `labels[i]` at each node `i`."""
        is_given = self.class_totals["label"] == labels[self.node_of_total]
        return np.bincount(self.node_of_total[is_given], self.class_totals[field][is_given], len(self))

    @property
    def errors(self) -> Array:
        """The weight at each node that is not of its majority class."""
        max_weights = np.zeros(len(self))
        has_rows = self.nodes["n_totals"] > 0
        max_weights[has_rows] = np.maximum.reduceat(self.class_totals["weight"], self.nodes["first_total"][has_rows])
        errors: Array = self.nodes["weight"] - max_weights
        return errors

    @cached_property
    def is_leaf(self) -> Array:
        leaves: Array = self.nodes["n_children"] == 0
        return leaves

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @property
    def depth(self) -> int:
        return int(self.nodes["depth"][-1])

    @property
    def feature(self) -> Array:
        """The column that each node splits on; -1 at a leaf."""
        return self._get_split_field("feature", -1)

    @property
    def threshold(self) -> Array:
        """The threshold of each node's split; NaN where there is none."""
        return self._get_split_field("threshold", np.nan)

    @property
    def penalty(self) -> Array:
        """The search penalty of each node's split; 0 at a leaf."""
        return self._get_split_field("penalty", 0.0)

    @property
    def gain(self) -> Array:
        """The decrease in weighted impurity that each node's split brings; 0 at a leaf."""
        return self._get_split_field("gain", 0.0)

    @property
    def origin(self) -> Array:
        """The origin of each node's split: SEARCHED, REQUIRED or EDITED."""
        return self._get_split_field("origin", SEARCHED)

    @property
    def is_required(self) -> Array:
        """The nodes whose splits `first_splits` demands, and which are never pruned."""
        required: Array = self.origin == REQUIRED
        return required

    @property
    def min_leaf_count(self) -> int:
        """The number of leaves that the required splits make."""
        return 1 + int((self.nodes["n_children"][self.is_required] - 1).sum())

    def get_routes(self, test: int) -> Array:
        """Return the `ROUTE` records of the test at index `test`."""
        first = self.tests["first_route"][test]
        return self.routes[first : first + self.tests["n_routes"][test]]

    def get_class_totals(self, node: int) -> Array:
        first = self.nodes["first_total"][node]
        return self.class_totals[first : first + self.nodes["n_totals"][node]]

    def extract_subtree(self, node: int) -> Tree:
        """Return the subtree whose root is `node`."""
        nodes = self.nodes.copy()
        nodes[0] = nodes[node]
        return replace(self, nodes=nodes).cut_at()[0]

    def to_read_only(self) -> Tree:
        """Return a read-only view of the tree."""
        nodes, tests, routes, class_totals = map(as_read_only, self.arrays)
        view = Tree(nodes, tests, routes, class_totals, self.n_classes, self.directions)
        view.is_leaf.flags.writeable = False
        return view

    def _get_split_field(self, name: str, leaf_value: float) -> Array:
        values = np.full(len(self), leaf_value)
        values[~self.is_leaf] = self.tests[name][self.nodes["first_test"][~self.is_leaf]]
        return values

    @cached_property
    def used_features(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.tests["feature"])).tolist()

    @cached_property
    def parents(self) -> list[int]:
        indices: list[int] = self.nodes["parent"].tolist()
        return indices

    @cached_property
    def _children(self) -> list[range]:
        first, count = self.nodes["first_child"].tolist(), self.nodes["n_children"].tolist()
        return [range(start, start + n) for start, n in zip(first, count)]

    def children(self, node: int) -> range:
        return self._children[node]

    def get_path_to(self, node: int) -> list[int]:
        """Return the nodes from the root to `node`."""
        path = [node]
        while path[-1] > 0:
            path.append(self.parents[path[-1]])
        return path[::-1]

    def iter_depth_first(self, cut: Array | None = None) -> Iterator[int]:
        """Yield the nodes in preorder, without the descendants of the nodes that `cut` marks."""
        pending = [0]
        while pending:
            node = pending.pop()
            yield node
            if cut is None or not cut[node]:
                pending.extend(reversed(self.children(node)))

    def get_depth_slices(self) -> list[slice]:
        """Return the slice of the nodes at each depth, from the root down."""
        starts = np.searchsorted(self.nodes["depth"], np.arange(self.depth + 2)).tolist()
        return [slice(a, b) for a, b in pairwise(starts)]

    def sum_upwards(self, values: Array) -> Array:
        """Return the sum of `values` over each node and its descendants."""
        sums = values.copy()
        for depth_slice in self.get_depth_slices()[:0:-1]:
            np.add.at(sums, self.nodes["parent"][depth_slice], sums[depth_slice])
        return sums

    @property
    def subtree_leaf_counts(self) -> Array:
        return self.sum_upwards(self.is_leaf.astype(np.int64))

    def disable_fractional_routing(self) -> Tree:
        """Return a copy that routes each fractional instance to the first child of greatest weight."""
        nodes = self.nodes.copy()
        by_weight = 1 + np.lexsort((-nodes["weight"][1:], nodes["parent"][1:]))
        dividing = np.flatnonzero(nodes["missing_child"] == EVERY_CHILD)
        first = nodes["first_child"][dividing]
        nodes["missing_child"][dividing] = nodes["other_child"][dividing] = by_weight[first - 1] - first
        return replace(self, nodes=nodes)

    def cut_at(self, cut: Array | None = None) -> tuple[Tree, Array]:
        """Return a copy in which the nodes that `cut` marks are leaves, and the original index of each of its nodes.

        Whatever order the nodes were in, the copy holds just those that the root reaches, breadth first.
        """
        new = TreeArrays(*(np.empty_like(array) for array in self.arrays))
        origin = np.empty(len(self), np.int32)
        sizes = _copy_reachable(self.arrays, np.zeros(len(self), bool) if cut is None else cut, new, origin)
        kept = (array[:n] if 2 * n > len(array) else array[:n].copy() for array, n in zip(new, sizes))
        nodes, tests, routes, class_totals = kept
        return Tree(nodes, tests, routes, class_totals, self.n_classes, self.directions), origin[: len(nodes)]


def build_level_routes(children: Array) -> Array:
    """Return the routes that send level `i` to `children[i]`."""
    routes = np.zeros(len(children), ROUTE)
    routes["value"], routes["child"] = np.arange(len(children)), children
    return routes


@routine
def write_class_totals(node: Record, weights: Array, counts: Array, class_totals: Array, first: int) -> int:
    """Write an entry of `node` for each class that is present, from index `first`. Return the next free index."""
    index = first
    for label in range(len(weights)):
        total = class_totals[index]
        total.label = label
        total.weight = weights[label]
        total.count = counts[label]
        index += weights[label] > 0
    node.first_total = first
    node.n_totals = index - first
    return index


def _unpickle_tree(
    nodes: Array, tests: Array, routes: Array, class_totals: Array, n_classes: int, directions: tuple[int, ...]
) -> Tree:
    # Copies, because joblib may hand over read-only memory maps, which would be compiled for anew.
    nodes, tests, routes, class_totals = map(np.array, (nodes, tests, routes, class_totals))
    return Tree(
        nodes.view(NODE), tests.view(TEST), routes.view(ROUTE), class_totals.view(CLASS_TOTAL), n_classes, directions
    )


@kernel
def _copy_reachable(old: TreeArrays, cut: BoolArray, new: TreeArrays, origin: Int32Array) -> tuple[int, int, int, int]:
    """Copy `old` to `new`, whose nodes are also the breadth-first queue. Return the sizes of the new arrays."""
    new.nodes[0] = old.nodes[0]
    new.nodes[0].parent = -1
    new.nodes[0].depth = 0
    origin[0] = 0
    n_nodes = 1
    node_index = n_tests = n_routes = n_totals = 0
    while node_index < n_nodes:
        node: Record = new.nodes[node_index]
        ahead: Record = new.nodes[min(node_index + _PREFETCH_DISTANCE, n_nodes - 1)]
        prefetch(old.class_totals, int64(ahead.first_total))
        prefetch(old.tests, int64(ahead.first_test))
        for child in range(3):  # two records lie across up to three cache lines
            prefetch(old.nodes, int64(ahead.first_child + child))
        for entry in range(node.n_totals):
            new.class_totals[n_totals + entry] = old.class_totals[node.first_total + entry]
        node.first_total = n_totals
        n_totals += node.n_totals
        if node.n_children == 0 or cut[origin[node_index]]:
            node.first_child = node.n_children = node.first_test = node.n_tests = 0
            node.missing_child = node.other_child = 0
        else:
            for child in range(node.n_children):
                origin[n_nodes + child] = node.first_child + child
                new.nodes[n_nodes + child] = old.nodes[node.first_child + child]
                new.nodes[n_nodes + child].parent = node_index
                new.nodes[n_nodes + child].depth = node.depth + 1
            for test_index in range(node.n_tests):
                new.tests[n_tests + test_index] = old.tests[node.first_test + test_index]
                test: Record = new.tests[n_tests + test_index]
                for entry in range(test.n_routes):
                    new.routes[n_routes + entry] = old.routes[test.first_route + entry]
                test.first_route = n_routes
                n_routes += test.n_routes
            node.first_child = n_nodes
            node.first_test = n_tests
            n_nodes += node.n_children
            n_tests += node.n_tests
        node_index += 1
    return n_nodes, n_tests, n_routes, n_totals
