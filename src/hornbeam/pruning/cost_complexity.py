"""Choosing alpha, and with it the shrinkage, by the loss on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.model import PruningSequence
from hornbeam.model.tree import Tree
from hornbeam.objectives.losses import ERROR, LOSS_NAMES
from hornbeam.pruning import losses
from hornbeam.pruning.default_size import MAX_LIGHT_SHRINKAGE, HeldOutSummary, select_default_tree
from hornbeam.pruning.significance import SplitOrder
from hornbeam.pruning.weakest_link import ALPHA_TOLERANCE, MAX_ALPHA, Curve, Risks, compute_curve, compute_node_risks

SHRINKAGES = (0.0, 1.5, 6.0, 16.0, 64.0, 256.0)


class HoldoutSize(NamedTuple):
    """The size of the held-out data."""

    rows: float  # each counted once, however often the folds were repeated
    independent_share: float  # below 1 where rows are copies, which add no precision


class FoldLossCurve(NamedTuple):
    """A tree's losses on some held-out rows, at every alpha."""

    curve: Curve  # of `HeldOutLosses.sums`, flattened
    weight: float  # of the held-out rows
    rows: float
    order: SplitOrder


class PruningChoice(NamedTuple):
    sequence: PruningSequence  # with any held-out losses
    alpha: float
    shrinkage: float
    fold_alphas: Sequence[float] = ()  # at which each fold's tree stood for the chosen one


def _match_alphas(alphas: Array, bonus: float, significant: int, fold_order: SplitOrder) -> Array:
    """Return the alpha at which a fold's tree stands for each tree of a sequence with `alphas`.

    That is the geometric midpoint of the tree's range of alpha. The tree at index `significant` is matched with
    the fold's own significant splits.
    """
    roots = np.sqrt(np.maximum(alphas - bonus * (np.arange(len(alphas)) < significant), 0))
    matched = np.append(MAX_ALPHA, roots[:-1] * roots[1:] * (1 + ALPHA_TOLERANCE))
    if significant >= 0:
        matched[1:significant] = np.maximum(matched[1:significant] + fold_order.bonus, fold_order.boundary)
        matched[significant + 1 :] = np.minimum(matched[significant + 1 :], fold_order.boundary)
        matched[max(significant, 1) : significant + 1] = fold_order.boundary
    return matched


@dataclass(frozen=True)
class AlphaSelection:
    """How pruned trees are measured, and one is chosen."""

    loss: losses.Loss
    counts_penalties: bool  # the sequence counts each split's search penalty
    one_standard_error: bool
    tests_splits: bool  # the rule of `default_size.py` applies

    def compute_risks(self, tree: Tree) -> Risks:
        return compute_node_risks(tree, self.loss.kind == ERROR, self.counts_penalties, self.loss.costs)

    def compute_fold_curve(self, tree: Tree, order: SplitOrder, held_out: losses.HeldOutLosses) -> FoldLossCurve:
        curve = compute_curve(tree, order.complexity, held_out.sums.reshape(len(tree), -1))
        return FoldLossCurve(curve, held_out.weight, held_out.rows, order)

    def select_alpha(
        self,
        sequence: PruningSequence,
        boundary: float,
        folds: Sequence[FoldLossCurve],
        holdout_size: HoldoutSize,
    ) -> PruningChoice:
        """Select a tree of `sequence`. `boundary` is as in `SplitOrder`."""
        alphas, bonus = sequence.alpha, sequence.significance_bonus
        significant = int(np.argmax(sequence.alpha <= boundary)) if self.tests_splits else -1
        fold_alphas = [_match_alphas(alphas, bonus, significant, fold.order) for fold in folds]
        totals = sum((fold.curve.at(matched) for fold, matched in zip(folds, fold_alphas)), np.zeros(1)).T.reshape(
            len(self.loss.shrinkages), 2, -1
        )
        weight = sum(fold.weight for fold in folds)
        rows = sum(fold.rows for fold in folds)
        mean = np.maximum(totals[:, 0], 0) / weight
        variance = np.maximum(totals[:, 1] - totals[:, 0] ** 2 / rows, 0) * max(1.0, rows / holdout_size.rows)
        error = np.sqrt(variance) / weight
        min_loss, tolerance = mean.min(axis=0), ALPHA_TOLERANCE * mean[0, 0]
        step = len(alphas) - 1
        if self.tests_splits:
            is_light = np.array(self.loss.shrinkages) <= max(MAX_LIGHT_SHRINKAGE, self.loss.shrinkages[0])
            precision = holdout_size.independent_share * _compute_precision(mean[0], error[0], holdout_size.rows)
            root_loss = sum(fold.curve.sums[0, 0] for fold in folds) / weight
            row_share = min(holdout_size.rows / sequence.tree.nodes["count"][0], 1.0)
            summary = HeldOutSummary(
                sequence.leaves, min_loss, mean[is_light].min(axis=0), precision, root_loss, row_share
            )
            step = select_default_tree(summary, significant, int(sequence.tree.nodes["n_totals"][0]))
        if self.one_standard_error or not self.tests_splits:
            best = int(np.argmax(min_loss <= min_loss.min() + tolerance))
            margin = error[mean[:, best].argmin(), best] if self.one_standard_error else 0.0
            step = min(step, int(np.argmax(min_loss <= min_loss[best] + margin + tolerance)))
        shrinkage = int(np.argmax(mean[:, step] <= min_loss[step] + tolerance))
        scored = replace(
            sequence, held_out_loss=mean[shrinkage], standard_error=error[shrinkage], loss=LOSS_NAMES[self.loss.kind]
        )
        return PruningChoice(
            scored,
            float(sequence.alpha[step]),
            self.loss.shrinkages[shrinkage],
            [matched[step] for matched in fold_alphas],
        )


def _compute_precision(loss: Array, error: Array, row_count: float) -> Array:
    """Return (`loss` / `error`) squared, up to `row_count`. A single leaf's loss may be the same in every row."""
    squared_ratio = np.divide(loss, error, out=np.full(len(loss), np.inf), where=error > 0) ** 2
    precision: Array = np.minimum(squared_ratio, row_count)
    return precision
