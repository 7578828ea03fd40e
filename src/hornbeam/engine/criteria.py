"""The criteria, in a form that one more sample updates in constant time.

Each defines the *purity* of a set of samples, so that a split's gain is the purity of its children minus the purity
of the parent. Purity is a function of the set's weight W and of one sum, its *term*:

criterion          a sample's amount   term                         purity
SQUARED_ERROR      w (y - node mean)   the sum S of the amounts     S^2 / W
TWEEDIE            w y                 S                            W (S / W)^(2 - p) / ((1 - p) (2 - p))
                   for power 1 (Poisson) that is S ln(S / W), and for power 2 (gamma) it is -W ln(S / W)
POISSON_WITH_ZEROS the same as power 1, but a side may have no events, as in rpart
GRADIENT           -gradient           S                            S^2 / (W + ridge), with Hessians for weights
ABSOLUTE_ERROR     w (y - median)      deviations from its median   -term
GINI               w                   sum of squared class sums    term / W
ENTROPY            w                   sum of f(class sum)          term - f(W)
TWO_CLASS_GINI     w if of class 1     S                            2 S^2 / W
TWO_CLASS_ENTROPY  w if of class 1     S                            f(S) + f(W - S) - f(W)

where f(x) = x log2 x. The two-class criteria are only faster forms of GINI and ENTROPY.
"""

import functools
import math

import numpy as np

from hornbeam.data.matrix import as_read_only
from hornbeam.data.schema import Array
from hornbeam.utils.jit import create_enum_codes, inline, routine

(
    SQUARED_ERROR,
    TWEEDIE,
    POISSON_WITH_ZEROS,
    ABSOLUTE_ERROR,
    GINI,
    ENTROPY,
    TWO_CLASS_GINI,
    TWO_CLASS_ENTROPY,
    GRADIENT,
) = create_enum_codes(9)

_CRITERIA_BY_NAME = {
    "squared_error": SQUARED_ERROR,
    "tweedie": TWEEDIE,
    "absolute_error": ABSOLUTE_ERROR,
    "gini": GINI,
    "entropy": ENTROPY,
}
_TWO_CLASS_CRITERIA = {GINI: TWO_CLASS_GINI, ENTROPY: TWO_CLASS_ENTROPY}
_MAX_LOOKUP_BITS = 21


def get_criterion_code(name: str, n_classes: int) -> int:
    code = _CRITERIA_BY_NAME[name]
    return _TWO_CLASS_CRITERIA.get(code, code) if n_classes <= 2 else code


def get_x_log_x_table(criterion: int, n_rows: float) -> Array:
    """Return a lookup table of f(x) for the integers up to `n_rows`, if `criterion` is an entropy."""
    is_needed = criterion in (ENTROPY, TWO_CLASS_ENTROPY)
    return _build_x_log_x_table(min(int(n_rows).bit_length(), _MAX_LOOKUP_BITS) if is_needed else 0)


@functools.lru_cache(4)  # every fold requests the same table
def _build_x_log_x_table(n_bits: int) -> Array:
    integers = np.arange(float(1 << n_bits))
    return as_read_only(integers * np.log2(np.maximum(integers, 1)))


@inline
def uses_class_sums(criterion: int) -> bool:
    """Return whether the term of `criterion` needs per-class sums, rather than one amount per sample."""
    return criterion in (GINI, ENTROPY)


@inline
def is_entropy(criterion: int) -> bool:
    return criterion in (ENTROPY, TWO_CLASS_ENTROPY)


@inline
def is_tweedie(criterion: int) -> bool:
    return criterion in (TWEEDIE, POISSON_WITH_ZEROS)


@inline
def is_sum_of_squares(criterion: int) -> bool:
    return criterion in (SQUARED_ERROR, TWO_CLASS_GINI)


@inline
def get_squares_factor(criterion: int) -> float:
    """Return 2 if `criterion` is two-class Gini, which is twice the squared error of a 0/1 target, else 1."""
    return 2.0 if criterion == TWO_CLASS_GINI else 1.0


@routine
def x_log_x(x: float, table: Array) -> float:
    if x <= 0:
        return 0.0
    if x < len(table) and x == int(x):
        return float(table[np.uint32(x)])
    return x * math.log2(x)


@inline
def compute_class_term(criterion: int, weight: float, table: Array) -> float:
    """Return the contribution to the term of a class with the given `weight`."""
    if criterion == ENTROPY:
        return x_log_x(weight, table)
    return weight * weight


@routine
def _compute_tweedie_purity(term: float, weight: float, power: float) -> float:
    if term <= 0:
        return 0.0
    if power == 1:
        return term * math.log(term / weight)
    if power == 2:
        return -weight * math.log(term / weight)
    return weight * math.pow(term / weight, 2 - power) / ((1 - power) * (2 - power))


@routine
def compute_purity(criterion: int, term: float, weight: float, table: Array, power: float) -> float:
    if criterion == GINI:
        return min(term / weight, weight)  # rounding must not raise a low-weight side's purity above the maximum
    if criterion == TWO_CLASS_ENTROPY:
        return x_log_x(term, table) + x_log_x(weight - term, table) - x_log_x(weight, table)
    if criterion == ENTROPY:
        return term - x_log_x(weight, table)
    if is_tweedie(criterion):
        return _compute_tweedie_purity(term, weight, power)
    if criterion == ABSOLUTE_ERROR:
        return -term
    return get_squares_factor(criterion) * term * term / weight


@routine
def compute_class_impurity(criterion: int, class_weights: Array, weight: float, table: Array) -> float:
    """Return the impurity of a node with `class_weights`, multiplied by its `weight`."""
    impurity = 0.0
    if is_entropy(criterion):
        for class_weight in class_weights:
            impurity += x_log_x(class_weight, table)
        return x_log_x(weight, table) - impurity
    for class_weight in class_weights:
        impurity += class_weight * (weight - class_weight)
    return impurity / weight


@inline
def compute_gain_per_nat(criterion: int, impurity: float, weight: float, count: float, n_classes: int) -> float:
    """Return the gain that corresponds to one nat of log-likelihood at a node with `n_classes` present."""
    if is_entropy(criterion):
        return weight / count / math.log(2)
    if criterion == ABSOLUTE_ERROR:
        return impurity / count
    return 2 * (impurity / count) / max(n_classes - 1, 1)


@inline
def is_entropy_gain_within(limit: float, left: float, left_weight: float, total: float, weight: float) -> bool:
    """Return True only if a two-class cut provably gains at most `limit` bits. Computes no logarithm.

    By Taylor's theorem, a side's divergence from the node is at most (p - q)^2 / 2v nats, where v is
    the minimum of p (1 - p) on either side. `left` and `total` are weights of class 1.
    """
    right = total - left
    right_weight = weight - left_weight
    excess = left - left_weight * (total / weight)
    spread = excess * excess * weight
    bound = 2 * math.log(2) * limit
    return (
        (bound > 0)
        & (spread * left_weight < bound * right_weight * left * (left_weight - left))
        & (spread * right_weight < bound * left_weight * right * (right_weight - right))
    )
