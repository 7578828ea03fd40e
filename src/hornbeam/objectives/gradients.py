"""The gradients and Hessians of the links' losses, for boosting.

A row holds exp(score) under every link but the identity, so that adding a tree takes no exponential per row.
Gradients are rounded to multiples of one power of two. Their sums are then exact, and so cannot depend on how the rows
are divided among threads or machines.
"""

import math
from typing import NamedTuple

from hornbeam.data.schema import Array
from hornbeam.utils.arrays import Float64Array, Float64Array2D
from hornbeam.utils.jit import create_enum_codes, inline, routine

IDENTITY, LOG, LOGIT, SOFTMAX = create_enum_codes(4)
LINK_CODES = {"identity": IDENTITY, "log": LOG, "logit": LOGIT, "softmax": SOFTMAX}

_HEADROOM_BITS = 6  # for targets of unit scale, the absolute gradients add up to about the row count at most


class BoostedRows(NamedTuple):
    link: int
    power: float  # of the variance, under LOG
    y: Float64Array
    weights: Float64Array  # empty for all ones
    predictions: Float64Array2D  # by score and row
    totals: Float64Array  # under SOFTMAX: each row's sum of `predictions` at the start of the round
    grid_step: float


def compute_grid_step(row_count: float) -> float:
    return 2.0 ** (round(row_count).bit_length() + _HEADROOM_BITS - 53)


@inline
def round_to_grid[T: (float, Array)](value: T, grid_step: float) -> T:
    shift = 1.5 * 2.0**52 * grid_step  # floats of this size are `grid_step` apart
    return (value + shift) - shift


@routine
def fill_gradients(rows: BoostedRows, score_index: int, start: int, gradients: Array) -> None:
    """Write the negative gradient and the Hessian of each row from `start` to `gradients`."""
    link, power, y, weights, all_predictions, totals, grid_step = rows
    y, weights, totals, predictions = y[start:], weights[start:], totals[start:], all_predictions[score_index][start:]
    # One score is redundant under SOFTMAX, which Friedman (2001) corrects by this factor.
    factor = len(all_predictions) / max(len(all_predictions) - 1, 1)
    for i in range(len(gradients)):
        target, mean, variance = y[i], predictions[i], 1.0
        if link == LOG and power != 1:
            variance = math.pow(mean, 2 - power)
            target, mean = target / mean * variance, variance
        elif link == LOG:
            variance = mean
        elif link == LOGIT:
            mean /= 1 + mean
            variance = mean * (1 - mean)
        elif link == SOFTMAX:
            target, mean = 1.0 * (target == score_index), mean / totals[i]
            variance = factor * mean * (1 - mean)
        weight = weights[i] if len(weights) else 1.0
        gradients[i, 0] = round_to_grid(weight * (target - mean), grid_step)
        gradients[i, 1] = max(round_to_grid(weight * variance, grid_step), grid_step)
