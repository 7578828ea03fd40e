"""An amount that is never negative, such as the cost of a claim. Its variance grows as a power of its mean."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.base import Criterion, Metrics
from hornbeam.objectives.losses import (
    GAMMA_DEVIANCE,
    LOSS_NAMES,
    POISSON_DEVIANCE,
    TWEEDIE_DEVIANCE,
    compute_row_losses,
)
from hornbeam.objectives.mean import Mean
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_number

if TYPE_CHECKING:
    from hornbeam.objectives.dataset import Dataset


class Amount(Mean):
    name = "amount"
    criteria: ClassVar[Mapping[str, Criterion]] = {
        "gamma": Criterion("tweedie", GAMMA_DEVIANCE, "half gamma deviance", "half gamma deviance"),
        "tweedie": Criterion("tweedie", TWEEDIE_DEVIANCE, "half Tweedie deviance", "half Tweedie deviance"),
    }
    main_loss = "deviance"
    score_name = "D²"

    @property
    def _loss_kind(self) -> int:
        return {1.0: POISSON_DEVIANCE, 2.0: GAMMA_DEVIANCE}.get(self.target.power, TWEEDIE_DEVIANCE)

    @override
    def check_range(self, y: Array) -> None:
        if self._loss_kind == GAMMA_DEVIANCE and (y <= 0).any():
            raise ParameterError(
                t"the gamma deviance needs a target that is always above 0, but its least value is {y.min():g}; "
                t"a fit with `criterion='tweedie'` takes zeros"
            )
        if (y < 0).any():
            raise ValueError(
                f"the {LOSS_NAMES[self._loss_kind]} needs a target that is never negative, not {y.min():g}"
            )

    @override
    def find_outliers(self, dataset: Dataset) -> tuple[Array, Array]:
        """Find none, since the loss expects a long tail."""
        return np.empty(0, np.intp), np.empty(0)

    @override
    def compute_variance_function(self, mean: Array) -> Array:
        return mean**self.target.power

    @override
    def compute_material_change(self, mean: Array, variance: Array) -> Array:
        return math.log(2) * mean

    @override
    def compute_losses(self, values: Array, labels: Array, y: Array) -> dict[str, Array]:
        deviances = compute_row_losses(self._loss_kind, y, values[:, 0], self.target.power)
        return {"residual": y - values[:, 0], "deviance": deviances}

    @override
    def compute_metrics(self, scores: Scores) -> Metrics:
        mean, baseline = scores.compute_means()
        return {"deviance": mean["deviance"], "baseline_deviance": baseline["deviance"], "d2": scores.skill}

    @override
    def describe_estimate(self, metrics: Metrics, rows: str) -> list[str]:
        deviance, baseline = format_number(metrics["deviance"]), format_number(metrics["baseline_deviance"])
        return [
            f"On {rows}: {LOSS_NAMES[self._loss_kind]} {deviance} (the {self.baseline_name}'s: {baseline}), "
            f"{metrics['d2']:z.1%} explained,"
        ]

    @override
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        outcome = "count" if self._loss_kind == POISSON_DEVIANCE else "amount"
        return (
            f"On {rows}, the model explains {metrics['d2']:z.1%} of the {LOSS_NAMES[self._loss_kind]}. "
            f"Much of the rest is the chance in any {outcome}."
        )
