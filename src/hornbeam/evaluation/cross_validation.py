"""Cross-validation of the complete fit, including pruning, one fold at a time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hornbeam.data.schema import Array
from hornbeam.evaluation.scoring import score_model
from hornbeam.learners.fit import fit_any_model
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.resize import prune
from hornbeam.learners.settings import AnySettings
from hornbeam.model.base import BaseModel
from hornbeam.objectives.scores import Scores
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.folds import LazyFold


class FoldResult(NamedTuple):
    scores: Scores
    leaves: float
    depth: float
    seconds: float
    model: BaseModel


def evaluate_fold(
    lazy_fold: LazyFold,
    settings: AnySettings,
    inputs: FitInputs,
    threads: ThreadPool,
    progress: Progress | None,
    costs: Array | None = None,
) -> FoldResult | None:
    """Fit and score `lazy_fold`, by any `costs`. Return None if it has no training rows or no held-out rows."""
    training_shares, held_out_shares = lazy_fold()
    if not training_shares.any() or not held_out_shares.any():
        return None
    training_inputs = inputs.take_fold(training_shares)
    start = time.perf_counter()
    model = fit_any_model(settings, training_inputs, threads, progress)
    seconds, model = time.perf_counter() - start, model if costs is None else replace(model, costs=costs)
    scores = score_model(model, inputs.dataset.take_fractions(held_out_shares), threads.size)
    return FoldResult(
        scores,
        sum(tree.n_leaves for tree in model.trees) or 1,
        max((tree.depth for tree in model.trees), default=0),
        seconds,
        model,
    )


def score_pruned_model(
    lazy_fold: LazyFold, inputs: FitInputs, model: BaseModel, leaf_counts: Sequence[int]
) -> list[Scores]:
    """Score `model`, which was fitted for `lazy_fold`, at each of `leaf_counts`."""
    held_out = inputs.dataset.take_fractions(lazy_fold().held_out)
    return [score_model(prune(model, leaves=leaf_count), held_out) for leaf_count in leaf_counts]
