"""A count or an amount per unit of exposure. A row's target is its rate, and its weight includes its exposure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.data.targets import validate_weights
from hornbeam.objectives.amount import Amount
from hornbeam.objectives.base import Criterion
from hornbeam.objectives.mean import POISSON_CRITERION
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_number

if TYPE_CHECKING:
    from hornbeam.model.statistics import NodeStatistics


class Rate(Amount):
    name = "rate"
    criteria: ClassVar[Mapping[str, Criterion]] = {"poisson": POISSON_CRITERION, **Amount.criteria}
    takes_exposure = True

    summary_style = "rate"
    measure_name = "rate"
    weight_name = "exposure"
    size_columns = ("exposure",)
    baseline_name = "overall rate"

    @override
    def check_exposure(self, exposure: Any) -> None:
        if exposure is None:
            raise ParameterError(t"`exposure` must be given, because the model was fitted with one")

    @override
    def apply_exposure(self, y: Array, exposure: Any) -> tuple[Array, Array | None]:
        self.check_exposure(exposure)
        exposures = validate_weights(exposure, len(y), "exposure")
        assert exposures is not None
        if len(invalid := np.flatnonzero(y < 0)):
            raise ValueError(
                f"with an exposure the target must not be negative, but row {invalid[0]} has {y[invalid[0]]:g}"
            )
        if len(invalid := np.flatnonzero((exposures == 0) & (y > 0))):
            raise ValueError(f"row {invalid[0]} has a target of {y[invalid[0]]:g} but no exposure, so it has no rate")
        if not exposures.any():
            raise ValueError("every exposure is zero, so there are no rates")
        return y / np.where(exposures > 0, exposures, 1), exposures

    @override
    def select_population_sizes(self, weights: Array, counts: Array) -> Array:
        """Return `counts`, since a fitted tree holds only the products of weight and exposure."""
        return counts

    @override
    def check_outputs(self, with_probabilities: bool, with_totals: bool) -> list[str]:
        super().check_outputs(with_probabilities, with_totals=False)
        note = "Each prediction is a rate per unit of exposure. --exposure COL adds the expected total for each row."
        return [] if with_totals else [note]

    def _estimate_dispersion(self, statistics: NodeStatistics) -> float:
        """Return Pearson's estimate. A count's is at least 1, and an amount's depends on its unit."""
        rate, exposure, rows = statistics.observed, statistics.weight, statistics.rows
        has_events = statistics.tree.is_leaf & (rate > 0) & (rows > 1)
        pearson = (statistics.spread**2 * exposure / rate)[has_events].sum() / max((rows - 1)[has_events].sum(), 1)
        return float(max(pearson, 1.0) if self.target.power == 1 else pearson or 1.0)

    @override
    def compute_confidence_interval(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        """Apply Garwood's exact interval for a count. An amount is first scaled by its dispersion."""
        from scipy.special import gammaincinv

        rate, exposure, dispersion = statistics.observed, statistics.weight, self._estimate_dispersion(statistics)
        count = rate * exposure / dispersion
        low = np.where(count > 0, gammaincinv(np.maximum(count, 1e-300), 0.025), 0.0)
        return low * dispersion / exposure, gammaincinv(count + 1, 0.975) * dispersion / exposure

    @override
    def describe_task(self, exposure_name: str | None) -> list[str]:
        return [f"a rate per unit of {exposure_name}"]

    @override
    def describe_purpose(self, rows: str, overall: float) -> str:
        return (
            f"to predict {self.target.name} per unit of exposure. "
            f"Among the {rows}, the rate was {format_number(overall)}."
        )
