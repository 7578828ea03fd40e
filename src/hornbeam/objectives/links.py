"""Links: how an ensemble's scores become predictions. A gradient is a residual, times a factor."""

from abc import ABC, abstractmethod
from typing import ClassVar, override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.significance import compute_x_log_x


class Link(ABC):
    """Arrays have a row per sample and a column per score."""

    name: ClassVar[str]  # in the model file
    has_dispersion: ClassVar[bool] = False  # the noise has a scale of its own, which must be estimated
    are_scores_coupled: ClassVar[bool] = False  # each mean depends on all the scores

    @abstractmethod
    def compute_means(self, scores: Array) -> Array: ...

    @abstractmethod
    def compute_scores(self, means: Array) -> Array: ...

    @abstractmethod
    def compute_variances(self, means: Array) -> Array:
        """Return the variance of each sample's gradient, which is also its expected Hessian."""

    def compute_natural_parameters(self, scores: Array) -> Array:
        """Return what multiplies the target in the loss. Under a canonical link it is the score itself."""
        return scores

    def compute_residual_factors(self, means: Array) -> Array | float:
        """Return the derivative of the natural parameter with respect to the score."""
        return 1.0

    @abstractmethod
    def compute_cumulants(self, scores: Array) -> Array:
        """Return each sample's A(score), so that its loss is A(score) - target * natural parameter + a constant."""

    def compute_loss_constants(self, y: Array) -> Array:
        """Return the constants with which a perfect prediction of `y` has a loss of 0."""
        return np.zeros(len(y))

    def compute_losses(self, scores: Array, y: Array) -> Array:
        """Return each sample's loss, less a constant that depends on `y` alone."""
        natural = self.compute_natural_parameters(scores)
        products = natural[np.arange(len(y)), y.astype(np.intp)] if self.are_scores_coupled else y * natural[:, 0]
        return np.asarray(self.compute_cumulants(scores) - products)

    def compute_values(self, scores: Array) -> Array:
        """Return the probability of each class, or the number."""
        return self.compute_means(scores)


class IdentityLink(Link):
    name = "identity"
    has_dispersion = True

    @override
    def compute_means(self, scores: Array) -> Array:
        return scores

    @override
    def compute_scores(self, means: Array) -> Array:
        return means

    @override
    def compute_variances(self, means: Array) -> Array:
        return np.ones_like(means)

    @override
    def compute_cumulants(self, scores: Array) -> Array:
        return np.asarray(scores[:, 0] ** 2 / 2)

    @override
    def compute_loss_constants(self, y: Array) -> Array:
        return np.asarray(y**2 / 2)


class LogLink(Link):
    name = "log"
    has_dispersion = True

    @override
    def compute_means(self, scores: Array) -> Array:
        return np.exp(scores)

    @override
    def compute_scores(self, means: Array) -> Array:
        return np.log(means)

    @override
    def compute_variances(self, means: Array) -> Array:
        return means

    @override
    def compute_cumulants(self, scores: Array) -> Array:
        return np.exp(scores[:, 0])

    @override
    def compute_loss_constants(self, y: Array) -> Array:
        constants: Array = compute_x_log_x(y) - y
        return constants


class TweedieLink(LogLink):
    """The log link under a variance of mean^`power`, for a power above 1 and up to 2."""

    def __init__(self, power: float) -> None:
        self.power = power

    @override
    def compute_variances(self, means: Array) -> Array:
        return means ** (2 - self.power)

    @override
    def compute_natural_parameters(self, scores: Array) -> Array:
        return np.exp((1 - self.power) * scores) / (1 - self.power)

    @override
    def compute_residual_factors(self, means: Array) -> Array:
        return means ** (1 - self.power)

    @override
    def compute_cumulants(self, scores: Array) -> Array:
        return scores[:, 0] if self.power == 2 else np.exp((2 - self.power) * scores[:, 0]) / (2 - self.power)

    @override
    def compute_loss_constants(self, y: Array) -> Array:
        if self.power == 2:
            return np.asarray(-np.log(y) - 1)
        return y ** (2 - self.power) / ((1 - self.power) * (2 - self.power))


class LogitLink(Link):
    """The one score is the log-odds of the second class."""

    name = "logit"

    @override
    def compute_means(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-scores)))

    @override
    def compute_scores(self, means: Array) -> Array:
        return np.asarray(np.log(means / (1 - means)))

    @override
    def compute_variances(self, means: Array) -> Array:
        return np.asarray(means * (1 - means))

    @override
    def compute_cumulants(self, scores: Array) -> Array:
        return np.logaddexp(0, scores[:, 0])

    @override
    def compute_values(self, scores: Array) -> Array:
        return self.compute_means(scores * [-1, 1])


class SoftmaxLink(Link):
    name = "softmax"
    are_scores_coupled = True

    @override
    def compute_means(self, scores: Array) -> Array:
        means: Array = np.exp(scores - self.compute_cumulants(scores)[:, None])
        return means

    @override
    def compute_scores(self, means: Array) -> Array:
        return np.log(means)

    @override
    def compute_variances(self, means: Array) -> Array:
        return np.asarray(means * (1 - means))

    @override
    def compute_cumulants(self, scores: Array) -> Array:
        largest = scores.max(axis=1)
        cumulants: Array = largest + np.log(np.exp(scores - largest[:, None]).sum(axis=1))
        return cumulants


_LINKS: dict[str, Link] = {link.name: link for link in (IdentityLink(), LogLink(), LogitLink(), SoftmaxLink())}


def get_link(name: str, power: float) -> Link:
    return TweedieLink(power) if name == "log" and power != 1 else _LINKS[name]
