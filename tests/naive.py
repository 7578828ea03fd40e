"""Reference implementation of the engine: it recurses, copies rows, and scores each candidate independently."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from sklearn.metrics import mean_tweedie_deviance

from hornbeam.data.table import infer_table
from hornbeam.model.conditions import Splits
from hornbeam.objectives.registry import get_criteria


@dataclass
class Node:
    totals: np.ndarray
    feature: int | None = None
    rule: object = None  # a threshold, the set of levels that go left, or None for a branch per level
    missing_child: int | None = None
    gain: float = 0.0
    children: list = field(default_factory=list)


@dataclass
class Candidate:
    feature: int
    gain: float
    penalized_gain: float
    rule: object
    sides: list  # a mask per child
    missing_child: int | None = None


def compute_weighted_median(y, w):
    order = np.argsort(y)
    cumulative_share = np.cumsum(w[order]) / w.sum()
    return (
        y[order][np.searchsorted(cumulative_share, 0.5 - 1e-10)]
        + y[order][np.searchsorted(cumulative_share, 0.5 + 1e-10)]
    ) / 2


def compute_entropy(weights):
    weights = np.array([w for w in weights if w > 0])
    return float(-(weights * np.log2(weights / weights.sum())).sum())


def compute_impurity(criterion, y, w):
    """Return the `criterion` impurity of `y`, multiplied by the sum of the weights `w`."""
    if not len(y):
        return 0.0
    if criterion == "entropy":
        return compute_entropy(np.bincount(y, w))
    if criterion == "gini":
        return w.sum() * (1 - ((np.bincount(y, w) / w.sum()) ** 2).sum())
    if criterion == "absolute_error":
        return (w * abs(y - compute_weighted_median(y, w))).sum()
    mean = np.average(y, weights=w)
    if criterion == "poisson":
        return (w * y * np.log(np.where(y > 0, y, 1) / mean)).sum() if mean else math.inf
    if criterion in ("gamma", "tweedie"):
        power = 2 if criterion == "gamma" else 1.5
        return mean_tweedie_deviance(y, np.full(len(y), mean), sample_weight=w, power=power) * w.sum() / 2
    return (w * (y - mean) ** 2).sum()


def compute_short_threshold(low, high):
    """Return the midpoint of `low` and `high`, rounded to the fewest digits that separate them."""
    if low < 0 < high:
        return 0.0
    midpoint = round((low + high) / 2, 9)
    for decimals in range(-math.floor(math.log10(abs(midpoint))), 10):
        if decimals > 0 and low % 1 == 0:
            return float(low)
        rounded = float(np.round(midpoint, decimals))
        if low < rounded < high or (rounded == low and low % 1 == 0):
            return rounded
    return midpoint


def find_first_max(items, key, tolerance):
    best = None
    for item in items:
        if best is None or key(item) > key(best) + tolerance:
            best = item
    return best


class ReferenceTree:
    """ID3, textbook C4.5, or CART with learned missing-value routing and an optional search penalty."""

    def __init__(self, algorithm, X, y, criterion="entropy", weights=None, min_leaf=0, max_depth=99, penalty=False):
        table = infer_table(X)
        self.algorithm, self.criterion, self.columns, self.cells = (
            algorithm,
            criterion,
            table.schema.columns,
            table.cells,
        )
        self.min_leaf, self.max_depth, self.penalty = min_leaf, max_depth, penalty
        self.classifies = criterion in get_criteria("classification")
        self.y = np.unique(y, return_inverse=True)[1] if self.classifies else np.asarray(y, float)
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        self.root = self.grow(np.arange(len(y)), weights, np.ones(len(y)), 0)

    def grow(self, rows, w, count, depth):
        y = self.y[rows]
        if self.classifies:
            node = Node(np.bincount(y, w, self.y.max() + 1))
        else:
            node = Node(
                np.array(
                    [compute_weighted_median(y, w) if self.criterion == "absolute_error" else np.average(y, weights=w)]
                )
            )
        if len(set(y)) < 2 or count.sum() < max(2, 2 * self.min_leaf) - 1e-9 or depth == self.max_depth:
            return node
        tolerance = 1e-10 * compute_impurity(self.criterion, y, w) + 1e-13
        column_candidates = [
            self.find_best_split(f, self.cells[rows, f], y, w, count, tolerance) for f in range(len(self.columns))
        ]
        best = self.select_candidate([candidate for candidate in column_candidates if candidate], w, tolerance)
        if best is None:
            return node
        node.feature, node.rule, node.missing_child, node.gain = best.feature, best.rule, best.missing_child, best.gain
        is_assigned = np.any(best.sides, axis=0)
        for side in best.sides:
            share = np.where(is_assigned, side, w[side].sum() / w[is_assigned].sum())
            node.children.append(
                self.grow(rows[share > 0], (w * share)[share > 0], (count * share)[share > 0], depth + 1)
            )
        return node

    def select_candidate(self, column_candidates, w, tolerance):
        if self.algorithm != "c45":
            return find_first_max(column_candidates, lambda candidate: candidate.penalized_gain, tolerance)

        def compute_gain_ratio(candidate):
            return candidate.gain / compute_entropy(
                [w[side].sum() for side in [*candidate.sides, ~np.any(candidate.sides, axis=0)]]
            )

        average = np.mean([candidate.gain for candidate in column_candidates] or [0])
        return find_first_max(
            [c for c in column_candidates if c.gain >= average - 1e-10 * w.sum() and c.gain > 1e-10],
            compute_gain_ratio,
            1e-10,
        )

    def enumerate_splits(self, column, x):
        missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
        learns_missing = self.algorithm == "cart" and missing.any()
        if column.kind != "category":
            is_short = self.penalty and column.kind == "number"
            thresholds = [
                compute_short_threshold(a, b) if is_short else round((a + b) / 2, 9)
                for a, b in itertools.pairwise(values)
            ]
            for missing_child in (1, 0) if learns_missing else (None,):
                for threshold in thresholds + [math.inf] * (missing_child == 1):
                    yield (
                        threshold,
                        [
                            (x <= threshold) | missing & (missing_child == 0),
                            (x > threshold) | missing & (missing_child == 1),
                        ],
                        missing_child,
                    )
        elif self.algorithm != "cart":
            yield None, [x == level for level in range(len(column.levels))], None
        else:
            others = [*values[1:], *["missing"] * bool(learns_missing)] if len(values) else []
            for size in range(len(others)):
                for chosen in itertools.combinations(others, size):
                    levels = {int(level) for level in (values[0], *chosen) if level != "missing"}
                    left = np.isin(x, list(levels)) | missing & ("missing" in chosen)
                    yield levels, [left, ~left], int("missing" not in chosen) if learns_missing else None

    def find_best_split(self, feature, x, y, w, count, tolerance):
        candidates = []
        for rule, sides, missing_child in self.enumerate_splits(self.columns[feature], x):
            sizes = [count[side].sum() for side in sides if side.any()]
            n_large_children = sum(size >= self.min_leaf - 1e-9 for size in sizes)
            if n_large_children >= 2 and (n_large_children == len(sizes) or self.algorithm == "c45"):
                is_assigned = np.any(sides, axis=0)
                gain = compute_impurity(self.criterion, y[is_assigned], w[is_assigned]) - sum(
                    compute_impurity(self.criterion, y[s], w[s]) for s in sides
                )
                candidates.append(Candidate(feature, gain, gain, rule, sides, missing_child))
        if self.penalty:
            for candidate in candidates:
                candidate.penalized_gain -= self.compute_penalty(candidate, len(candidates), x, y, w)
        return find_first_max(
            [c for c in candidates if c.gain > -math.inf], lambda candidate: candidate.penalized_gain, tolerance
        )

    def compute_penalty(self, candidate, n_candidates, x, y, w):
        per_nat = 2 * compute_impurity(self.criterion, y, w) / len(y) / (len(set(y)) - 1 if self.classifies else 1)
        if self.criterion == "entropy":
            per_nat = 1 / math.log(2)
        if self.columns[candidate.feature].kind != "category":
            return per_nat * math.log(n_candidates)
        n_levels, nats = len(np.unique(x)), math.inf
        if min(len(np.unique(x[side])) for side in candidate.sides) == 1:
            nats = math.log(n_levels)
        return per_nat * min(nats, (n_levels - 2) * math.log(2))

    def predict(self, row, node=None, parent=None):
        node = node or self.root
        if not node.children:
            totals = node.totals if node.totals.any() or not self.classifies else parent.totals
            return totals / totals.sum() if self.classifies else totals[0]
        value = row[node.feature]
        if np.isnan(value) and self.algorithm != "cart":
            return sum(c.totals.sum() / node.totals.sum() * self.predict(row, c, node) for c in node.children)
        if np.isnan(value):
            child = node.missing_child
        elif isinstance(node.rule, set):
            child = int(value not in node.rule)
        else:
            child = int(value) if node.rule is None else int(value > node.rule)
        return self.predict(row, node.children[child], node)


def assert_matches_reference(estimator, reference):
    """Assert that `estimator` has the splits and totals of `reference`. Tied subsets of one column may differ."""
    tree, splits, pending = estimator.tree_, Splits(estimator.model_), [(0, reference.root)]
    while pending:
        node_index, node = pending.pop()
        np.testing.assert_allclose(tree.totals[node_index], node.totals, atol=1e-9)
        assert tree.feature[node_index] == (-1 if node.feature is None else node.feature), f"node {node_index}"
        if not node.children:
            continue
        split = splits[node_index]
        missing_child = split.missing_child if split.learned_missing else None
        if isinstance(node.rule, set) and (split.tests[0][0].levels, missing_child) != (node.rule, node.missing_child):
            assert math.isclose(tree.tests[tree.nodes[node_index].first_test].gain, node.gain, abs_tol=1e-9)
            continue
        assert missing_child == node.missing_child
        if isinstance(node.rule, float):
            assert tree.threshold[node_index] == node.rule
        pending += zip(tree.children(node_index), node.children, strict=True)


def compute_pruning_sequence(parents, risk):
    """Collapse the weakest link repeatedly, and return the alpha and the leaf count of each step."""
    children = {node: [c for c, parent in enumerate(parents) if parent == node] for node in range(len(parents))}

    def list_leaves(node):
        return [leaf for child in children[node] for leaf in list_leaves(child)] or [node]

    def list_internal_nodes(node):
        return [node, *(n for child in children[node] for n in list_internal_nodes(child))] if children[node] else []

    steps = {0.0: len(list_leaves(0))}
    while children[0]:
        link_strength = {
            node: (risk[node] - risk[list_leaves(node)].sum()) / (len(list_leaves(node)) - 1)
            for node in list_internal_nodes(0)
        }
        weakest = min(link_strength, key=link_strength.get)
        children[weakest] = []
        steps[link_strength[weakest] if link_strength[weakest] > max(steps) * (1 + 1e-9) + 1e-14 else max(steps)] = len(
            list_leaves(0)
        )
    return list(steps), list(steps.values())
