"""Fitting all the values of a sum together, by Newton's method under a ridge penalty.

Each split has one coefficient, the difference between its sides. Rows that share every leaf form a *group*, and the
loss depends only on each group's sums.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.links import Link

_INTERCEPT_RIDGE = 1e-6  # keeps the score of a class without rows finite
_MAX_HALVINGS = 30
_TOLERANCE = 1e-3  # nats
_MIN_DISPERSION = 1e-12


class GroupSums(NamedTuple):
    weight: Array
    targets: Array  # by group and score: the weighted sum of the targets, or the weight of the class
    squares: Array  # of a numeric target
    loss_constant: float


class Design(NamedTuple):
    """A column for each score's intercept, and then one for each split."""

    matrix: Array  # by group; a split's column has a weighted mean of 0 over its node, and is 0 elsewhere
    score_indices: Array
    signs: Array  # that `monotonic` requires, or 0
    score_count: int

    def compute_scores(self, coefficients: Array) -> Array:
        by_score = np.zeros((len(coefficients), self.score_count))
        by_score[np.arange(len(coefficients)), self.score_indices] = coefficients
        scores: Array = self.matrix @ by_score
        return scores


def compute_loss(link: Link, scores: Array, sums: GroupSums) -> float:
    """Return half the deviance of the rows in `sums`."""
    products = sums.targets * link.compute_natural_parameters(scores)
    loss = (sums.weight * link.compute_cumulants(scores)).sum() - products.sum() + sums.loss_constant
    return max(float(loss), 0.0)


def estimate_dispersion(link: Link, scores: Array, sums: GroupSums, degrees: float) -> float:
    """Return Pearson's estimate, on `degrees` of freedom, of the factor by which losses exceed log-likelihoods."""
    if not link.has_dispersion:
        return 1.0
    means = link.compute_means(scores)[:, 0]
    squared_errors = sums.squares - 2 * means * sums.targets[:, 0] + sums.weight * means**2
    squared_errors *= link.compute_residual_factors(means) ** 2
    return max(float((squared_errors / link.compute_variances(means)).sum()) / max(degrees, 1), _MIN_DISPERSION)


class Quadratic(NamedTuple):
    """The loss near some coefficients, as x'Hx / 2 - b'x."""

    hessian: Array
    linear_term: Array

    def minimize(self, ridges: Array, signs: Array) -> Array:
        """Return the coefficients of least penalized loss. One that would break its sign is held at 0."""
        is_free, coefficients = np.ones(len(ridges), bool), np.zeros(len(ridges))
        while True:
            matrix = self.hessian[np.ix_(is_free, is_free)] + np.diag(ridges[is_free])
            coefficients[is_free] = np.linalg.solve(matrix, self.linear_term[is_free])
            worst = int((signs * coefficients).argmin())
            if signs[worst] * coefficients[worst] >= 0:
                return coefficients
            is_free[worst], coefficients[worst] = False, 0.0


def approximate_loss(link: Link, design: Design, sums: GroupSums, coefficients: Array, scores: Array) -> Quadratic:
    matrix, indices = design.matrix, design.score_indices
    means, root_weights = link.compute_means(scores), np.sqrt(sums.weight)[:, None]
    residuals = (sums.weight[:, None] * means - sums.targets) * link.compute_residual_factors(means)
    gradient = (matrix.T @ residuals)[np.arange(len(indices)), indices]
    if link.are_scores_coupled:
        root_means = np.sqrt(means)[:, indices]
        scaled = matrix * root_weights * root_means
        coupled = scaled * root_means
        hessian = (scaled.T @ scaled) * (indices[:, None] == indices) - coupled.T @ coupled
    else:
        scaled = matrix * (root_weights * np.sqrt(link.compute_variances(means)))
        hessian = scaled.T @ scaled
    return Quadratic(hessian, hessian @ coefficients - gradient)


class JointFit(NamedTuple):
    coefficients: Array
    scores: Array
    loss: float  # without the penalty
    quadratic: Quadratic  # from the last step


def build_ridges(design: Design, ridge: float) -> Array:
    return np.where(np.arange(len(design.signs)) < design.score_count, _INTERCEPT_RIDGE, ridge)


def fit_coefficients(
    link: Link, design: Design, sums: GroupSums, start: Array, ridge: float, min_gain: float = _TOLERANCE
) -> JointFit:
    """Take damped Newton steps from `start`, until one lowers the penalized loss by less than `min_gain`."""
    ridges = build_ridges(design, ridge)

    def evaluate_point(coefficients: Array) -> tuple[Array, float, float]:
        scores = design.compute_scores(coefficients)
        with np.errstate(over="ignore", invalid="ignore"):
            loss = compute_loss(link, scores, sums)
        return scores, loss, loss + float((ridges * coefficients**2).sum()) / 2

    coefficients, (scores, loss, objective) = start, evaluate_point(start)
    while True:
        quadratic = approximate_loss(link, design, sums, coefficients, scores)
        step, previous_objective = quadratic.minimize(ridges, design.signs) - coefficients, objective
        for halvings in range(_MAX_HALVINGS):
            trial = coefficients + step / 2**halvings
            if (result := evaluate_point(trial))[2] <= objective:
                coefficients, (scores, loss, objective) = trial, result
                break
        if link.name == "identity" or previous_objective - objective < min_gain:  # one step solves a quadratic
            return JointFit(coefficients, scores, loss, quadratic)
