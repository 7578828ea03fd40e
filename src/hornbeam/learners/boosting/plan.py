"""All that a booster needs besides its rows, and the steps from a grown tree to a member of the model."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.builders.leaf_wise import RowSizes
from hornbeam.data.schema import Array, Schema, Target
from hornbeam.engine.criteria import GRADIENT, get_x_log_x_table
from hornbeam.engine.nodes import GrowthContext
from hornbeam.engine.params import EXCLUDE, LEARNED, SEARCH_PENALTY, UNLIMITED, Algorithm, GrowthParams
from hornbeam.engine.ranking import describe_bins
from hornbeam.engine.records import RankedColumns
from hornbeam.learners.configuration import resolve_seed
from hornbeam.learners.constraints import encode_directions
from hornbeam.learners.ensembles import TargetScale, select_link
from hornbeam.learners.params import mark_many_levels, resolve_column_count, resolve_row_count
from hornbeam.learners.settings import BoostingSettings
from hornbeam.model.ensemble import Ensemble, Member
from hornbeam.model.layout import THRESHOLD, TreeArrays
from hornbeam.model.monotonic import pool_violators
from hornbeam.model.tree import Tree
from hornbeam.objectives.gradients import LINK_CODES, BoostedRows, compute_grid_step, round_to_grid
from hornbeam.utils import limits
from hornbeam.utils.arrays import Float64Array, Float64Array2D
from hornbeam.utils.jit import kernel

_ALGORITHM = Algorithm(missing=LEARNED, penalty=SEARCH_PENALTY, many_levels=EXCLUDE)
_THRESHOLD_PENALTY_SHARE = 0.3
_MAX_LOG_STEP = 4.0  # far from the fit, a Newton step on a logarithm overshoots without bound
_MIN_SHARE = 1e-12  # of a class that has no rows


class TargetSums(NamedTuple):
    """Weighted sums, which add up over the parts of a table. A number is measured from `center`."""

    weights: Array  # by class, or one for a number
    deviations: float
    squares: float
    center: float


def sum_targets(y: Array, weights: Array, class_count: int, center: float) -> TargetSums:
    if class_count:
        return TargetSums(np.bincount(y, weights, class_count), 0.0, 0.0, 0.0)
    deviations = y - center
    weighted = weights * deviations
    return TargetSums(np.array([weights.sum()]), float(weighted.sum()), float((weighted * deviations).sum()), center)


@kernel
def _finish_tree(
    tree: TreeArrays,
    steps: Float64Array,
    sizes: Float64Array2D,
    ranked: RankedColumns,
    edges: Float64Array,
    unit: float,
) -> None:
    """Give the nodes their real values, counts, weights and thresholds. `sizes` has those of the leaves."""
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        node.count, node.weight, node.value, node.impurity = sizes[0, index], sizes[1, index], unit * steps[index], 0.0
        if node.n_children:
            left, right, test = (
                tree.nodes[node.first_child],
                tree.nodes[node.first_child + 1],
                tree.tests[node.first_test],
            )
            node.count, node.weight = left.count + right.count, left.weight + right.weight
            weight = max(node.weight, 1e-300)
            node.value = left.value + (right.value - left.value) * (right.weight / weight)
            node.impurity = (test.gain + left.impurity * left.weight + right.impurity * right.weight) / weight
            test.penalty = 0.0
            if test.kind == THRESHOLD and test.threshold < np.inf:
                test.threshold = edges[ranked.columns[test.feature].offset + int(test.threshold)]


class BoostingPlan:
    """Trees grow on bin indices, and on a target of unit scale."""

    def __init__(
        self,
        settings: BoostingSettings,
        schema: Schema,
        target: Target,
        edges: list[Array],
        sums: TargetSums,
        row_count: float,
        count_level_rows: Callable[[int], Array],
    ) -> None:
        limits.check_count(target.n_classes, limits.MAX_BOOSTING_CLASSES, "classes for boosting")
        self.settings, self.link, self.seed = settings, select_link(settings, target), resolve_seed(settings)
        self._power = target.power
        self.directions = encode_directions(settings, schema, target)
        self.grid_step, self._edges = compute_grid_step(row_count), np.concatenate(edges)
        self.ranked = describe_bins(schema, [np.arange(float(len(column_edges))) for column_edges in edges])
        self.ranked.columns["monotonic"] = self.directions or 0
        mark_many_levels(self.ranked.columns, _ALGORITHM, schema, row_count, count_level_rows)
        min_leaf = resolve_row_count(settings.min_samples_leaf or 1, row_count)
        max_depth = min(settings.max_depth or UNLIMITED, UNLIMITED)
        self.max_leaves = min(
            settings.max_leaf_nodes or UNLIMITED, 2 ** min(max_depth, 31), int(row_count / min_leaf) + 1
        )
        self.params = GrowthParams(
            _ALGORITHM,
            GRADIENT,
            n_classes=0,
            max_depth=int(max_depth),
            max_features=resolve_column_count(settings.max_features, len(edges)),
            min_split=2 * min_leaf - 1e-6,
            min_leaf=min_leaf - 1e-6,
            ridge=float(settings.l2_regularization),
            threshold_penalty_share=_THRESHOLD_PENALTY_SHARE,
        )
        self.scale, self._start_scores = self._measure_target(target, sums)
        limits.check_count((settings.n_estimators or 1) * self.score_count, limits.MAX_ENSEMBLE_TREES, "trees")

    def _measure_target(self, target: Target, sums: TargetSums) -> tuple[TargetScale, Array]:
        """Return the scale of the target, and the scores before any tree on that scale."""
        weight = float(sums.weights.sum())
        if target.n_classes:
            scores = np.log(np.maximum(sums.weights / weight, _MIN_SHARE))
            return TargetScale(0.0, 1.0), np.diff(scores) if self.link.name == "logit" else scores
        shift = sums.deviations / weight
        mean, variance = sums.center + shift, max(sums.squares / weight - shift**2, 0.0)
        if self.link.name == "identity":
            return TargetScale(mean, math.sqrt(variance) or 1.0), np.zeros(1)
        unit = max(mean, variance / mean)  # so that the L2 term is in events where they are rare, and else in rows
        return TargetScale(0.0, unit), np.log([mean / unit])

    @property
    def score_count(self) -> int:
        return len(self._start_scores)

    def create_context(self) -> GrowthContext:
        return GrowthContext(self.ranked, self.params, 0, get_x_log_x_table(GRADIENT, 0), np.empty(0), np.empty(0))

    def create_rows(self, y: Array, weights: Array) -> BoostedRows:
        """Return the state of rows before any tree. `weights` is empty for all ones."""
        predictions = np.repeat(self.to_predictions(self._start_scores)[:, None], len(y), axis=1)
        totals = predictions.sum(axis=0) if self.link.are_scores_coupled else np.empty(0)
        scaled_y = (y - self.scale.center) / self.scale.unit
        return BoostedRows(
            LINK_CODES[self.link.name], self._power, scaled_y, weights, predictions, totals, self.grid_step
        )

    def build_sizes(self, counts: Array, sample_weights: Array) -> RowSizes:
        counts, sample_weights = (round_to_grid(sizes, self.grid_step) for sizes in (counts, sample_weights))
        return RowSizes(counts, sample_weights, float(self.settings.subsample))

    def to_predictions(self, scores: Array) -> Array:
        return scores if self.link.name == "identity" else np.exp(scores)

    def to_scores(self, predictions: Array) -> Array:
        """Return a row of scores for each column of `predictions`."""
        return (predictions if self.link.name == "identity" else np.log(predictions)).T

    def restore_scores(self, scores: Array) -> Array:
        """Return `scores` on the real scale of the target."""
        center, unit = self.scale
        return center + unit * scores if self.link.name == "identity" else scores + math.log(unit)

    def compute_loss(self, rows: BoostedRows, indices: Array, weights: Array) -> float:
        """Return the weighted loss of the `rows` at `indices`, less a constant."""
        scores = self.to_scores(rows.predictions.take(indices, axis=1))
        return float((weights * self.link.compute_losses(scores, rows.y.take(indices))).sum())

    def derive_tree_seeds(self, round_index: int) -> Array:
        seeds: Array = np.random.SeedSequence([self.seed, round_index]).generate_state(self.score_count, np.uint64)
        return seeds

    def compute_steps(self, tree: Tree) -> Array:
        """Return what each leaf of a grown `tree` adds to its score."""
        steps = tree.nodes["value"]
        if self.link.name != "identity":
            steps = np.minimum(np.maximum(steps, -_MAX_LOG_STEP), _MAX_LOG_STEP)
        if any(self.directions) and len(tree) > 1:
            steps = pool_violators(replace(tree, directions=self.directions), steps)
        scaled_steps: Array = self.settings.learning_rate * steps
        return scaled_steps

    def finish_tree(self, tree: Tree, steps: Array, sizes: Array) -> None:
        _finish_tree(
            tree.arrays,
            steps,
            sizes,
            self.ranked,
            self._edges,
            self.scale.unit if self.link.name == "identity" else 1.0,
        )

    def build_model(self, trees: list[Tree], fields: dict[str, Any]) -> Ensemble:
        """Return the model of the finished `trees`, which take turns by score. `fields` are its others."""
        return Ensemble(
            members=tuple(Member(tree, index % self.score_count) for index, tree in enumerate(trees)),
            base_scores=self.restore_scores(self._start_scores),
            link_name=self.link.name,
            monotonic_directions=self.directions,
            **fields,
        )
