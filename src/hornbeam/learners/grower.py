"""A dataset prepared for growth. Every fold, resample and edit starts from the same preparation."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hornbeam.builders.best_first import grow_best_first, prune_best_first
from hornbeam.builders.depth_first import OpenNode, PartialTree, complete_tree, grow_subtree
from hornbeam.builders.lookahead import improve_with_lookahead
from hornbeam.data.feature_matrix import SparseFeatureMatrix, has_missing, take_rows, to_dense
from hornbeam.data.schema import Array
from hornbeam.engine.criteria import ABSOLUTE_ERROR, SQUARED_ERROR
from hornbeam.engine.given_splits import AppliedSplit
from hornbeam.engine.merging import find_equal_rows, merge_targets
from hornbeam.engine.nodes import Node, Targets, build_root_node, presort_columns
from hornbeam.engine.params import FRACTIONAL, SURROGATES, GrowthParams
from hornbeam.engine.ranking import estimate_bin_cost, rank_columns
from hornbeam.engine.steps import build_leaf, build_split, find_candidates
from hornbeam.learners.chaid.search import CHAIDSearch
from hornbeam.learners.configuration import resolve_seed
from hornbeam.learners.constraints import Constraints
from hornbeam.learners.params import (
    adapt_params_to_exposure,
    build_growth_params,
    compute_cost_factors,
    mark_many_levels,
    uses_lookahead,
)
from hornbeam.learners.postprocessing import remove_cost_factors
from hornbeam.learners.requested_splits import apply_first_splits, apply_requested_split
from hornbeam.learners.settings import CHAIDSettings, Settings
from hornbeam.model.grafting import join_trees
from hornbeam.model.multiway_splits import RequestedSplit
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.pruning.exact_size import BestSubtrees
from hornbeam.pruning.weakest_link import Risks, compute_node_risks
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import SINGLE_THREAD_POOL, ThreadPool

_IMPURITY_TIE_BREAK_WEIGHT = 1e-6
# With more columns for each one that a node draws, sorting the drawn ones is faster than keeping all sorted, or binned.
_MAX_SORTED_COLUMNS_PER_DRAW, _MAX_BINNED_COLUMNS_PER_DRAW = 5, 15


def _needs_dense_cells(cells: SparseFeatureMatrix, params: GrowthParams) -> bool:
    missing = params.algorithm.missing
    return params.criterion == ABSOLUTE_ERROR or missing == SURROGATES or (missing == FRACTIONAL and has_missing(cells))


class Grower:
    """Grows trees on a dataset's rows, or on a share of each."""

    def __init__(
        self, dataset: Dataset, settings: Settings, costs: Array | None, threads: ThreadPool, searches: bool = True
    ) -> None:
        """Prepare `dataset`. If `searches` is false, the grower can only apply splits, and is cheap to construct."""
        self.dataset = dataset
        self.settings = settings
        uses_engine_search = searches and not isinstance(settings, CHAIDSettings)
        self.costs = costs
        self.seed = resolve_seed(settings)
        n_classes = dataset.target.n_classes
        y, weights = dataset.y, dataset.weight
        self.cost_factors = np.ones(max(n_classes, 1))
        if costs is not None:
            self.cost_factors = compute_cost_factors(costs, np.bincount(y, weights, n_classes))
            weights = dataset.weights * self.cost_factors[y]
        class_factors = self.cost_factors * (1.0 if dataset.class_weight is None else dataset.class_weight)
        # A class whose rows all have zero weight must not affect the search.
        self.present_classes = np.arange(n_classes)
        if n_classes and dataset.kept is not None:
            self.present_classes, y = np.unique(y, return_inverse=True)
        self.class_factors = class_factors[self.present_classes]
        self.targets = Targets(y, weights, dataset.count)
        self.params = self._build_params(dataset.n_rows)

        self.constraints = Constraints(settings, dataset)
        cells = self.constraints.round_cells(dataset.cells)
        if isinstance(cells, SparseFeatureMatrix) and _needs_dense_cells(cells, self.params):
            cells = to_dense(cells)
        self.equal_rows = None
        if (
            uses_engine_search
            and not isinstance(cells, SparseFeatureMatrix)
            and (n_classes or self.params.criterion == SQUARED_ERROR)
        ):
            self.equal_rows = find_equal_rows(
                cells, y if n_classes else None, threads.limit_by_work_size(cells.size // 4)
            )
        if self.equal_rows is not None:
            cells = take_rows(cells, self.equal_rows.first_rows)
        self.ranked_cells = cells
        columns_per_draw = len(dataset.schema.columns) / self.params.max_features if uses_engine_search else math.inf
        bin_cost = math.inf if columns_per_draw > _MAX_BINNED_COLUMNS_PER_DRAW else estimate_bin_cost(self.params)
        self.ranked = rank_columns(cells, dataset.schema, bin_cost, threads.limit_by_work_size(cells.size))
        if columns_per_draw > _MAX_SORTED_COLUMNS_PER_DRAW:
            self.ranked = self.ranked._replace(n_unsorted=len(dataset.schema.columns))
        if searches:
            mark_many_levels(
                self.ranked.columns, self.params.algorithm, dataset.schema, dataset.n_rows, dataset.count_level_rows
            )
        if self.constraints.directions:
            self.ranked.columns["monotonic"] = self.constraints.directions
        self.presorted: Array | None = None
        self.chaid: CHAIDSearch | None = None
        if searches and isinstance(settings, CHAIDSettings):
            is_excluded = self.ranked.columns["is_excluded"]
            self.chaid = CHAIDSearch(settings, dataset.schema, cells, dataset.weights, is_excluded)

    def _build_params(self, weight: float) -> GrowthParams:
        n_columns = len(self.dataset.schema.columns)
        params = build_growth_params(
            self.settings, len(self.present_classes), n_columns, self.dataset.class_rows, weight
        )
        if self.dataset.exposure is None:
            return params
        return adapt_params_to_exposure(params, self.settings, self.dataset.duration is not None)

    def presort(self, threads: ThreadPool) -> None:
        """Presort the columns, so that several root nodes can share the order."""
        if self.presorted is None and self.params.criterion != ABSOLUTE_ERROR:
            self.presorted = presort_columns(self.ranked, len(self.ranked_cells), threads)

    def _select_targets(self, shares: Array | None) -> tuple[Targets, Array | None]:
        """Return the targets by ranked row, and the indices of the rows with positive `shares` (None for all)."""
        targets = self.targets
        rows = None if shares is None else np.flatnonzero(shares > 0)
        if shares is not None and (self.equal_rows is not None or (shares[rows] != 1).any()):
            weights = shares if targets.weights is None else shares * targets.weights
            counts = shares if targets.counts is None else shares * targets.counts
            targets = Targets(targets.y, weights, counts)
        if self.equal_rows is None:
            return targets, rows
        targets = merge_targets(self.equal_rows, targets, self.params.n_classes > 0)
        return targets, None if shares is None else np.flatnonzero(np.asarray(targets.weights))

    def build_root(self, shares: Array | None = None, threads: ThreadPool = SINGLE_THREAD_POOL) -> Node:
        """Return a root node that holds the given `shares`, from 0 to 1, of the rows."""
        params = self.params
        if shares is not None and (params.min_gain or params.min_leaf_weight):
            # Not a dot product: BLAS would leave threads spinning on the cores that growth needs.
            weight = float((self.dataset.weights * shares).sum())
            params = self._build_params(weight)
        targets, rows = self._select_targets(shares)
        root = build_root_node(
            self.ranked,
            params,
            targets,
            rows,
            presorted=self.presorted,
            class_factors=self.class_factors,
            cost_factors=np.empty(0) if self.costs is None else self.cost_factors[self.present_classes],
            threads=threads,
        )
        root.state["seed"] = self.seed
        return root

    def rebuild_node(
        self, tree: Tree, node_index: int, shares: Array | None, threads: ThreadPool = SINGLE_THREAD_POOL
    ) -> Node:
        """Rebuild node `node_index` of `tree` from `shares` of the rows, at its depth."""
        node = self.build_root(shares, threads)
        node.context.params = self.params
        node.state["depth"] = tree.nodes["depth"][node_index]
        return node

    def grow_subtree(self, node: Node, threads: ThreadPool) -> Tree:
        if self.chaid is None:
            return grow_subtree(node, threads)
        return self.chaid.complete_tree(PartialTree(), [OpenNode(node, None)], threads)

    def find_winning_split(self, node: Node) -> Tree | None:
        """Return the split of the column that the algorithm prefers at `node`, ignoring limits on depth and gain."""
        if self.chaid is not None:
            results = self.chaid.search_node(node)
            return self.chaid.apply_result(node, results[0], SINGLE_THREAD_POOL).split if results else None
        candidates = find_candidates(node)
        if candidates.winner < 0 or node.record.n_present < 2:
            return None
        return self.constraints.apply_to_tree(build_split(node, candidates, candidates.winner))

    def apply_requested_split(self, node: Node, request: RequestedSplit, threads: ThreadPool) -> AppliedSplit:
        return apply_requested_split(node, request, self.dataset.schema, self.ranked_cells, self.chaid, threads)

    def _apply_first_splits(
        self, root: Node, is_strict: bool, threads: ThreadPool
    ) -> tuple[PartialTree, list[OpenNode]]:
        apply = partial(self.apply_requested_split, threads=threads)
        return apply_first_splits(root, self.constraints.first_splits, apply, is_strict)

    def build_required_tree(self, threads: ThreadPool) -> Tree:
        """Return the tree that has only `first_splits`. If there are none, it is one leaf."""
        partial_tree, open_nodes = self._apply_first_splits(self.build_root(None, threads), True, threads)
        for open_node in open_nodes:
            partial_tree.add(build_leaf(open_node.node), open_node.graft_point)
        return join_trees(partial_tree.trees, partial_tree.grafts)

    def grow(
        self,
        shares: Array | None,
        threads: ThreadPool,
        progress: Progress | None,
        seed: int | None = None,
        is_strict: bool = False,
    ) -> Tree:
        """Grow an unpruned tree on `shares` of the rows. Its class weights still include the cost factors.

        An entry of `first_splits` that cannot be applied raises if `is_strict`, and is otherwise skipped.
        """
        root = self.build_root(shares, threads)
        root.state["seed"] = self.seed if seed is None else seed
        n_samples = len(root.rows)
        expected_visits = n_samples * min(self.params.max_depth + 1, 1.3 * math.log2(n_samples + 1))
        fraction_done = 0.0

        def report_progress(visit_count: int) -> None:
            nonlocal fraction_done
            fraction_done = min(fraction_done + visit_count / expected_visits, 1.0)
            if progress:
                progress(fraction_done)

        max_leaves = self.settings.max_leaf_nodes
        unsplit_root = root.copy() if uses_lookahead(self.settings, self.dataset.n_rows) else None
        partial_tree, open_nodes = self._apply_first_splits(root, is_strict, threads)
        if len(open_nodes) > (max_leaves or math.inf):
            raise ParameterError(t"`first_splits` makes {len(open_nodes)} leaves, but `max_leaf_nodes` is {max_leaves}")
        if self.chaid is not None:
            tree = self.chaid.complete_tree(partial_tree, open_nodes, threads)
            tree = tree if max_leaves is None else prune_best_first(tree, max_leaves)
        elif max_leaves is None:
            tree = complete_tree(partial_tree, open_nodes, threads, report_progress)
        elif unsplit_root is None:
            tree = grow_best_first(partial_tree, open_nodes, max_leaves, threads, report_progress)
        else:
            tree = self._apply_lookahead(
                unsplit_root, complete_tree(partial_tree, open_nodes, threads, report_progress), max_leaves, threads
            )
        return self.constraints.apply_to_tree(self.restore_class_codes(tree))

    def _compute_risks(self, tree: Tree, penalized: bool) -> Risks:
        """Return the node risks that lookahead minimizes, times the weight. Impurity breaks ties in the errors."""
        impurity = tree.nodes["impurity"] * tree.nodes["weight"]
        if getattr(self.settings, "risk", "") != "error":
            return Risks(impurity, tree.penalty * penalized, tree.is_required)
        unscaled_tree = remove_cost_factors(self.restore_class_codes(tree), self.cost_factors)
        errors = compute_node_risks(unscaled_tree, True, False, self.costs).as_leaf * unscaled_tree.nodes[0].weight
        return Risks(errors + _IMPURITY_TIE_BREAK_WEIGHT * impurity, np.zeros(len(tree)), tree.is_required)

    def _apply_lookahead(self, root: Node, greedy: Tree, n_leaves: int, threads: ThreadPool) -> Tree:
        """Return the lookahead tree, or `greedy` cut to `n_leaves` if its risk without penalties is lower."""
        improved = improve_with_lookahead(root, greedy, n_leaves, partial(self._compute_risks, penalized=True), threads)
        improved_subtrees, greedy_subtrees = (
            BestSubtrees(tree, self._compute_risks(tree, False), n_leaves) for tree in (improved, greedy)
        )
        return (
            improved
            if improved_subtrees.risks[-1] <= greedy_subtrees.risks[-1]
            else greedy_subtrees.get_subtree(greedy_subtrees.max_leaves)
        )

    def restore_class_codes(self, tree: Tree) -> Tree:
        """Return the engine's `tree` with any prior, and with codes that count the classes without rows."""
        if len(self.present_classes) == self.dataset.target.n_classes:
            return self.dataset.objective.apply_prior(tree)
        totals = tree.class_totals.copy()
        totals["label"] = self.present_classes[totals["label"]]
        return replace(tree, class_totals=totals, n_classes=self.dataset.target.n_classes)
