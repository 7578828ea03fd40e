"""Sums over scored rows, from which an objective computes its metrics. Those of folds or partitions add up."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array

TIE = 1e-9  # probabilities that are this close are tied, and of tied classes the first wins
METRIC_NAMES = {
    "expected_cost": "expected cost",
    "concordance": "concordance",
    "auc": "AUC",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "ks": "KS",
    "brier": "Brier score",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "deviance": "mean deviance",
    "d2": "share of it explained",
}
_CHANCE_METRICS = {"auc": 0.5, "ks": 0.0}


def list_metrics(metrics: dict[str, float]) -> list[tuple[str, float, float | None]]:
    """Return the key, the value and the baseline's value of each known entry of `metrics` that has a display name."""
    return [
        (key, value, metrics.get(f"baseline_{key}", _CHANCE_METRICS.get(key)))
        for key, value in metrics.items()
        if key in METRIC_NAMES and not math.isnan(value)
    ]


def select_primary_metric(metrics: dict[str, float]) -> tuple[str, float]:
    """Return the name and the value of the entry of `metrics` that compares models. Higher is better."""
    key = next(
        (key for key in ("concordance", "auc", "accuracy", "d2") if not math.isnan(metrics.get(key, math.nan))), "r2"
    )
    return "share of the deviance explained" if key == "d2" else METRIC_NAMES[key], metrics.get(key, math.nan)


class Association(NamedTuple):
    """Weighted sums over rows of how the prediction and the target deviate from their own means in each fold."""

    product: float = 0.0
    squared_product: float = 0.0  # by the squared weights
    prediction_square: float = 0.0
    target_square: float = 0.0


class Ranking(NamedTuple):
    """The weight of the events, and of the other rows, at each distinct score in ascending order."""

    scores: Array
    events: Array
    others: Array
    event_squares: Array  # the sums of the squared weights
    other_squares: Array

    @classmethod
    def from_rows(cls, scores: Array, is_event: Array, weights: Array, squared_weights: Array) -> Ranking:
        sums = (column * mask for column in (weights, squared_weights) for mask in (is_event, ~is_event))
        return cls.merge([cls(scores, *sums)])

    @classmethod
    def merge(cls, rankings: Iterable[Ranking]) -> Ranking:
        scores, *sums = map(np.concatenate, zip(*rankings))
        distinct, indices = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(indices, column) for column in sums))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.events.any() and self.others.any())

    @property
    def auc(self) -> float:
        """The probability that an event outscores another row, with ties counting half."""
        if not self.has_both_classes:
            return math.nan
        return float(np.average(_compute_share_below(self.others), weights=self.events))

    @property
    def ks(self) -> float:
        """The greatest distance between the two cumulative distributions of the score."""
        if not self.has_both_classes:
            return math.nan
        distances = np.cumsum(self.events) / self.events.sum() - np.cumsum(self.others) / self.others.sum()
        return float(np.abs(distances).max())

    @property
    def auc_standard_error(self) -> float:
        """By the method of DeLong, DeLong and Clarke-Pearson (1988), with each row's influence times its weight."""
        if not self.has_both_classes:
            return math.nan
        variance = 0.0
        for weights, squares, opposite in (
            (self.events, self.event_squares, self.others),
            (self.others, self.other_squares, self.events),
        ):
            placements = _compute_share_below(opposite)
            deviations = placements - np.average(placements, weights=weights)
            variance += (squares * deviations**2).sum() / weights.sum() ** 2
        return math.sqrt(variance)


def _compute_share_below(weights: Array) -> Array:
    shares: Array = (np.cumsum(weights) - weights / 2) / weights.sum()
    return shares


@dataclass(frozen=True)
class Scores:
    """Weighted sums of losses. The baseline gives every row the training table's class shares, or its mean."""

    rows: float
    weight: float
    squared_weight: float
    losses: dict[str, float]
    baseline_losses: dict[str, float]
    losses_by_squared_weight: dict[str, float]  # for standard errors
    main_loss: str  # the key by which `skill` is measured
    ranking: Ranking | None  # by the probability of the second of two classes
    association: Association  # computed only where there is no `ranking`

    def __add__(self, other: Scores) -> Scores:
        ranking = None
        if self.ranking is not None and other.ranking is not None:
            ranking = Ranking.merge([self.ranking, other.ranking])
        return Scores(
            self.rows + other.rows,
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            {name: total + other.losses[name] for name, total in self.losses.items()},
            {name: total + other.baseline_losses[name] for name, total in self.baseline_losses.items()},
            {
                name: total + other.losses_by_squared_weight[name]
                for name, total in self.losses_by_squared_weight.items()
            },
            self.main_loss,
            ranking,
            Association(*np.add(self.association, other.association).tolist()),
        )

    @property
    def skill(self) -> float:
        """The share of the baseline's main loss that the model saves."""
        name = self.main_loss
        return 1 - self.losses[name] / self.baseline_losses[name] if self.baseline_losses[name] else math.nan

    def compute_means(self) -> tuple[dict[str, float], dict[str, float]]:
        """Return the model's and the baseline's losses per unit of weight."""
        model, baseline = (
            {name: total / self.weight for name, total in sums.items()} for sums in (self.losses, self.baseline_losses)
        )
        return model, baseline


def add_scores(parts: Sequence[Scores]) -> Scores:
    return sum(parts[1:], parts[0])
