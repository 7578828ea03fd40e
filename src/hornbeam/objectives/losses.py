"""The losses, by code. Pruning and scoring compute a numeric target's loss with the one function here."""

import math

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.utils.arrays import Float64Array, ReadOnlyFloat64Array
from hornbeam.utils.jit import inline, kernel, routine

LOSS_NAMES = (
    *("squared error", "absolute error", "Brier score", "error"),
    *("Poisson deviance", "gamma deviance", "Tweedie deviance"),
)
SQUARED, ABSOLUTE, BRIER, ERROR, POISSON_DEVIANCE, GAMMA_DEVIANCE, TWEEDIE_DEVIANCE = range(7)
_MIN_RATE = 1e-12  # keeps the deviance finite where a leaf predicts 0
_MIN_RATIO = 1e-300  # the same for a row of weight 0, whose target may be 0 under the gamma deviance


@routine
def compute_deviance(y: float, predicted: float, power: float) -> float:
    """Return the Tweedie deviance of one row, for a `power` from 1 (Poisson) to 2 (gamma)."""
    mean = predicted if predicted > 0 and power > 1 else max(predicted, _MIN_RATE)
    ratio = y / mean
    if power == 1:
        return 2 * ((y * math.log(ratio) if y > 0 else 0.0) - y + predicted)
    if power == 2:
        return 2 * (ratio - 1 - math.log(max(ratio, _MIN_RATIO)))
    relative = (math.pow(ratio, 2 - power) - 1) / (2 - power) - (ratio - 1)
    return 2 * math.pow(mean, 2 - power) * relative / (1 - power)


@inline
def compute_loss(kind: int, power: float, y: float, predicted: float) -> float:
    """Return one row's squared error, absolute error, or deviance of the given `power`."""
    error = y - predicted
    if kind == SQUARED:
        return error * error
    return abs(error) if kind == ABSOLUTE else compute_deviance(y, predicted, power)


@kernel
def _fill_losses(
    kind: int, power: float, y: ReadOnlyFloat64Array, predicted: ReadOnlyFloat64Array, losses: Float64Array
) -> None:
    for i in range(len(y)):
        losses[i] = compute_loss(kind, power, y[i], predicted[i])


def compute_row_losses(kind: int, y: Array, predicted: Array, power: float = 1.0) -> Array:
    """Return each row's loss. `predicted` may be one value for all the rows."""
    losses = np.empty(len(y))
    y, predicted = (
        as_read_only(np.ascontiguousarray(array, np.float64)) for array in np.broadcast_arrays(y, predicted)
    )
    _fill_losses(kind, power, y, predicted, losses)
    return losses
