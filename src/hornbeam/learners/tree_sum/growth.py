"""Growing a sum one split at a time, in any leaf or as the root of a new tree (after Tan et al., 2022).

The second-order gain of a split is the weighted squared error that it saves on the targets -gradient / Hessian, with
the Hessians as weights. So the engine's own criterion finds it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Column, Schema
from hornbeam.engine.criteria import SQUARED_ERROR, compute_gain_per_nat
from hornbeam.engine.nodes import Targets, build_root_node
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.ranking import estimate_bin_cost, rank_columns
from hornbeam.engine.steps import build_split, find_candidates
from hornbeam.learners.binning import bin_values, compute_thresholds
from hornbeam.learners.cart import CART
from hornbeam.learners.constraints import Constraints
from hornbeam.learners.params import mark_many_levels, resolve_row_count
from hornbeam.learners.settings import TreeSumSettings
from hornbeam.learners.tree_sum import joint_fit
from hornbeam.learners.tree_sum.structure import Leaf, SumStructure
from hornbeam.model.layout import SUBSET, THRESHOLD
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.significance import compute_chi_square_tail
from hornbeam.utils.threads import ThreadPool

RIDGE = 2.5  # on each coefficient, in units of the dispersion
_GROWTH_RIDGE = 0.3  # lighter, or the gradient that it leaves would make the search repeat a split
_SEARCH_PENALTY_SHARE = 0.3  # of the nats that encode a column's candidate
_INTERACTION_NATS = 4.0  # that a split inside a tree must also gain
_MIN_HESSIAN, _MIN_HESSIAN_SHARE = 1.0, 1 / 8  # of a side; with less, a second-order gain is far too large
_STALE_GAIN_MARGIN = 1.5
_MIN_VARIANCE = 1e-9
_NEWTON_TOLERANCE = 2.0  # nats; the next split's fit takes the step that would follow


class SearchSpace:
    """The binned and ranked columns of a dataset, which every fold shares."""

    def __init__(
        self, dataset: Dataset, settings: TreeSumSettings, constraints: Constraints, threads: ThreadPool
    ) -> None:
        columns, cells = dataset.schema.columns, np.array(dataset.cells, np.float64, order="F")
        self.thresholds: dict[int, Array] = {}

        def bin_column(feature: int) -> None:
            step = constraints.steps.get(feature)
            self.thresholds[feature] = compute_thresholds(cells[:, feature], dataset.count, columns[feature], step)
            cells[:, feature] = bin_values(cells[:, feature], self.thresholds[feature])

        threads.map(bin_column, [feature for feature, column in enumerate(columns) if not column.has_levels])
        min_leaf = resolve_row_count(settings.min_samples_leaf or 1, dataset.n_rows) - 1e-9
        self.params = GrowthParams(CART, SQUARED_ERROR, 0, min_leaf=min_leaf)
        schema = Schema(tuple(column if column.has_levels else Column(column.name) for column in columns), named=True)
        self.ranked = rank_columns(cells, schema, estimate_bin_cost(self.params), threads)
        self.ranked = self.ranked._replace(n_unsorted=len(columns))
        categories = (feature for feature, column in enumerate(columns) if column.kind == "category")
        self.level_rows = {feature: dataset.count_level_rows(feature) for feature in categories}
        mark_many_levels(self.ranked.columns, CART, schema, dataset.n_rows, self.level_rows.__getitem__)
        self.ranked.columns["monotonic"] = constraints.directions or 0
        # A monotonic column is split only in trees of one split, whose sum is then monotonic too.
        self.inner_features = np.flatnonzero(self.ranked.columns["monotonic"] == 0)

    def restore_split(self, split: Tree, is_root: bool) -> Tree:
        """Return `split`, which was found among the bins, as a test on the real values."""
        tests, nodes = split.tests.copy(), split.nodes.copy()
        test, routes = tests[0], split.routes
        if test.kind == THRESHOLD and test.threshold < np.inf:
            test.threshold = self.thresholds[test.feature][math.floor(test.threshold)]
        elif test.kind == SUBSET and is_root and len(set(routes["child"])) > 1:
            # A new level then scores as the commonest does, and not as a mixture of several splits' larger sides.
            nodes["other_child"][0] = routes["child"][
                self.level_rows[test.feature][routes["value"].astype(np.intp)].argmax()
            ]
            nodes["missing_child"][0] = nodes[0].missing_child if test.learned_missing else nodes[0].other_child
        return replace(split, nodes=nodes, tests=tests)


class _Proposal(NamedTuple):
    net_gain: float  # in nats, less the penalty for the candidates of its column
    candidate_nats: float
    split: Tree | None


class GrowthStep(NamedTuple):
    """The result of one more split."""

    gain: float  # the fall in the loss
    log_p_value: float  # adjusted for the search, so that it may exceed 0


@dataclass
class SumGrower:
    structure: SumStructure
    space: SearchSpace
    max_depth: int | None
    design_effects: Array  # by column
    threads: ThreadPool

    def __post_init__(self) -> None:
        structure = self.structure
        self._is_trained = None if structure.shares.all() else structure.shares > 0
        self._proposals = {
            structure.create_root(k): _Proposal(math.inf, 0.0, None) for k in range(structure.score_count)
        }
        self._stale_leaves = set(self._proposals)
        self._applied: set[tuple[object, ...]] = set()
        self._targets: dict[int, Targets] = {}
        self.dispersion = 1.0
        self._refit(structure.estimate_intercepts())

    def _refit(self, start: Array) -> None:
        structure = self.structure
        sums, ridge = structure.sum_by_group(structure.weights), _GROWTH_RIDGE * self.dispersion
        tolerance = _NEWTON_TOLERANCE * self.dispersion
        self.fit = joint_fit.fit_coefficients(structure.link, structure.design, sums, start, ridge, tolerance)
        degrees = float(structure.counts.sum()) - len(start)
        self.dispersion = joint_fit.estimate_dispersion(structure.link, self.fit.scores, sums, degrees)
        self._targets.clear()

    def estimate_final_scores(self) -> Array:
        """Return each group's scores under the full penalty, to second order."""
        design = self.structure.design
        ridges = joint_fit.build_ridges(design, RIDGE * self.dispersion)
        return design.compute_scores(self.fit.quadratic.minimize(ridges, design.signs))

    def _get_targets(self, score_index: int) -> Targets:
        if score_index not in self._targets:
            structure, y = self.structure, self.structure.dataset.y
            means = structure.link.compute_means(self.fit.scores)[:, score_index]
            variances = np.maximum(structure.link.compute_variances(means), _MIN_VARIANCE)[structure.groups]
            means = means[structure.groups]
            residuals = (y == score_index if structure.link.are_scores_coupled else y) - means
            residuals *= structure.link.compute_residual_factors(means)
            self._targets[score_index] = Targets(residuals / variances, structure.weights * variances, structure.counts)
        return self._targets[score_index]

    def _search_leaf(self, leaf: Leaf) -> _Proposal:
        targets, space = self._get_targets(leaf.score_index), self.space
        rows = leaf.rows if self._is_trained is None else leaf.rows[self._is_trained[leaf.rows]]
        min_hessian = min(_MIN_HESSIAN * self.dispersion, _MIN_HESSIAN_SHARE * float(np.asarray(targets.weights).sum()))
        params = space.params._replace(min_leaf_weight=min_hessian)
        node = build_root_node(space.ranked, params, targets, None if len(rows) == len(targets.y) else rows)
        candidates = find_candidates(node, None if leaf.parent is None else space.inner_features, self.threads)
        record, scores = node.record, candidates.scores
        if record.n_present < 2:
            return _Proposal(-math.inf, 0.0, None)
        nats = scores["penalty"] / compute_gain_per_nat(SQUARED_ERROR, record.impurity, record.weight, record.count, 0)
        gains = scores["gain"] / (2 * self.dispersion * self.design_effects[scores["feature"]])
        net_gains = gains - _SEARCH_PENALTY_SHARE * nats
        for index in np.argsort(-net_gains.astype(np.float32), kind="stable").tolist():  # near ties go to the first
            split = space.restore_split(build_split(node, candidates, index), leaf.parent is None)
            if _identify_split(leaf, split) not in self._applied:
                return _Proposal(float(net_gains[index]), float(nats[index]), split)
        return _Proposal(-math.inf, 0.0, None)

    def _count_leaf_nats(self, leaf: Leaf) -> float:
        """Return the nats that encode the choice of `leaf`."""
        root_count = self.structure.score_count
        return math.log(root_count if leaf.parent is None else len(self._proposals) - root_count)

    def _select_leaf(self) -> Leaf | None:
        """Return the leaf of greatest net gain. A leaf is searched again only if its earlier gain comes close."""

        def get_priority(leaf: Leaf) -> float:
            net_gain = self._proposals[leaf].net_gain
            net_gain = max(net_gain * _STALE_GAIN_MARGIN, net_gain) + 1 if leaf in self._stale_leaves else net_gain
            return net_gain - (0.0 if leaf.parent is None else _INTERACTION_NATS + self._count_leaf_nats(leaf))

        while (leaf := max(self._proposals, key=get_priority)) in self._stale_leaves:
            self.threads.raise_if_cancelled()
            self._proposals[leaf] = self._search_leaf(leaf)
            self._stale_leaves.remove(leaf)
        return leaf if get_priority(leaf) > 0 else None

    def iter_steps(self) -> Iterator[GrowthStep]:
        """Add splits while any has a net gain. `structure` and `fit` are those of the step that was last yielded."""
        while (leaf := self._select_leaf()) is not None:
            _, search_nats, split = self._proposals[leaf]
            assert split is not None
            feature = split.tests[0].feature
            search_nats += self._count_leaf_nats(leaf) + math.log(len(self.design_effects))
            self._applied.add(_identify_split(leaf, split))
            children = self.structure.add_split(leaf, split)
            if leaf.parent is not None:
                del self._proposals[leaf]
            if leaf.depth + 1 != self.max_depth and not self.space.ranked.columns["monotonic"][feature]:
                self._proposals |= dict.fromkeys(children, _Proposal(math.inf, 0.0, None))
            self._stale_leaves = set(self._proposals)
            previous_loss = self.fit.loss
            self._refit(np.append(self.fit.coefficients, 0.0))
            gain = max(previous_loss - self.fit.loss, 0.0)
            statistic = 2 * gain / (self.dispersion * self.design_effects[feature])
            yield GrowthStep(gain, float(compute_chi_square_tail(statistic, 1)) + search_nats)


def _identify_split(leaf: Leaf, split: Tree) -> tuple[object, ...]:
    test = split.tests[0]
    partition = str(test.threshold), tuple(split.routes.tolist()), split.nodes[0].missing_child
    return leaf.score_index, leaf.parent, leaf.side, test.feature, *partition
