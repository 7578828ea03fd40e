"""Computing the sums over a node's samples, and deciding whether it may split."""

import math
from typing import Annotated

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.criteria import (
    ABSOLUTE_ERROR,
    GRADIENT,
    compute_class_impurity,
    compute_class_term,
    is_entropy,
    is_tweedie,
    uses_class_sums,
)
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.records import (
    OPEN_NODE,
    UNIT,
    Samples,
    Stats,
    Terms,
    copy_into,
    fill_zeros,
    get_sample_count,
    get_sample_weight,
)
from hornbeam.engine.scratch import NODE_COUNTS, NODE_WEIGHTS
from hornbeam.objectives.losses import compute_deviance
from hornbeam.utils.arrays import Float64Array, Float64Array2D
from hornbeam.utils.jit import Record, inline, linked, routine

TIE_TOLERANCE = 1e-10  # of a node's impurity: well above rounding, and well below any difference that matters
_ROUNDING_ERROR = 1e-14  # of a node's weight: the rounding error of a purity, which scales with the weight
_LOG_ROUNDING_ERROR = 32 * _ROUNDING_ERROR
_POWER_ROUNDING_ERROR = 128 * _ROUNDING_ERROR  # the purity's divisor is at least 1 / 128


@routine
def summarize_class_sums(node: Record, criterion: int, by_class: Array, table: Array) -> None:
    """Set the sums of `node` from the per-class weights and counts in `by_class`."""
    class_weights = by_class[NODE_WEIGHTS]
    node.weight = node.count = node.term = node.centre = 0.0
    node.n_present = 0
    for label in range(len(class_weights)):
        node.weight += class_weights[label]
        node.count += by_class[NODE_COUNTS, label]
        node.n_present += class_weights[label] > 0
        node.term += compute_class_term(criterion, class_weights[label], table)
    node.amount = node.weight
    if not uses_class_sums(criterion):
        node.amount = node.term = class_weights[1] if len(class_weights) > 1 else 0.0
    node.impurity = 0.0
    if node.n_present > 1:
        node.impurity = max(compute_class_impurity(criterion, class_weights, node.weight, table), 0.0)
    node.tolerance = TIE_TOLERANCE * node.impurity + node.weight * (
        _LOG_ROUNDING_ERROR if is_entropy(criterion) else _ROUNDING_ERROR
    )


@linked
def sum_class_targets(
    node: Annotated[Record, OPEN_NODE], samples: Samples, by_class: Float64Array2D, amounts: Float64Array
) -> None:
    class_weights = by_class[NODE_WEIGHTS]
    class_counts = by_class[NODE_COUNTS]
    targets = samples.targets
    fill_zeros(class_weights)
    if node.weighting != UNIT:
        fill_zeros(class_counts)
        for i in range(len(targets)):
            label = np.uint32(targets[i])
            class_weights[label] += samples.weights[i]
            class_counts[label] += samples.counts[i]
            amounts[i] = targets[i] * samples.weights[i]
        return
    if len(class_weights) == 2:  # integer addition can be vectorized
        n_ones = 0
        for target in targets:
            n_ones += target > 0
        class_weights[0] = len(targets) - n_ones
        class_weights[1] = n_ones
    else:
        for target in targets:
            class_weights[np.uint32(target)] += 1
    copy_into(class_counts, class_weights)


@inline
def set_impurity(node: Record, criterion: int, power: float, impurity: float, varies: bool) -> None:
    """Set the term, impurity and tolerance of `node`, which has a numeric target."""
    node.term = node.amount
    node.n_present = 2 if varies else 1
    node.impurity = max(impurity, 0.0) if varies else 0.0
    node.tolerance = TIE_TOLERANCE * impurity
    if is_tweedie(criterion) and power == 1:
        node.tolerance += _LOG_ROUNDING_ERROR * node.amount
    elif is_tweedie(criterion):
        node.tolerance += _POWER_ROUNDING_ERROR * node.weight * math.pow(node.amount / node.weight, 2 - power)


@inline
def _compute_median(samples: Samples, weight: float) -> float:
    """Return the weighted median of `samples`, which are sorted by target under absolute error."""
    position = 0
    cumulative_weight = get_sample_weight(samples, position)
    while 2 * cumulative_weight < weight * (1 - TIE_TOLERANCE):
        position += 1
        cumulative_weight += get_sample_weight(samples, position)
    if 2 * cumulative_weight <= weight * (1 + TIE_TOLERANCE) and position + 1 < len(samples.targets):
        return float(samples.targets[position] / 2 + samples.targets[position + 1] / 2)
    return float(samples.targets[position])


@linked
def sum_numeric_targets(
    node: Annotated[Record, OPEN_NODE],
    samples: Samples,
    variances: Float64Array,
    criterion: int,
    power: float,
    amounts: Float64Array,
) -> tuple[float, float]:
    """Set the sums of `node`, and return its value and spread. Targets are centred to preserve precision."""
    targets = samples.targets
    first = targets[0]
    offset = weight = count = 0.0
    varies = False
    for i in range(len(targets)):
        varies |= targets[i] != first
        offset += get_sample_weight(samples, i) * (targets[i] - first)
        weight += get_sample_weight(samples, i)
        count += get_sample_count(samples, i)
    offset = _compute_median(samples, weight) - first if criterion == ABSOLUTE_ERROR else offset / weight
    value = first + offset
    amount = squares = 0.0
    for i in range(len(targets)):
        deviation = targets[i] - first - offset
        amounts[i] = get_sample_weight(samples, i) * deviation
        amount += amounts[i]
        squares += amounts[i] * deviation
    if len(variances):
        for i in range(len(targets)):
            squares += get_sample_weight(samples, i) * variances[samples.rows[i]]
        varies = squares > 0
    impurity = squares
    spread = math.sqrt(squares / weight)
    node.centre = value
    if criterion == ABSOLUTE_ERROR:
        impurity = 0.0
        for i in range(len(targets)):
            impurity += abs(amounts[i])
        spread = impurity / weight
    elif is_tweedie(criterion):
        node.centre = amount = impurity = 0.0
        for i in range(len(targets)):
            amounts[i] = get_sample_weight(samples, i) * targets[i]
            amount += amounts[i]
            if power != 1:
                impurity += get_sample_weight(samples, i) * compute_deviance(targets[i], value, power) / 2
            elif amounts[i] > 0:  # the deviance's other terms add up to 0
                impurity += amounts[i] * math.log(targets[i] / value)
    node.amount = amount
    node.weight = weight
    node.count = count
    set_impurity(node, criterion, power, impurity, varies)
    return value, spread


@inline
def get_node_terms(node: Record, samples: Samples, params: GrowthParams, amounts: Array) -> Terms:
    """Return the terms that a search of the summarized `node` sums. Class labels are used directly where possible."""
    uses_classes = uses_class_sums(params.criterion) or (params.n_classes > 0 and node.weighting == UNIT)
    term_amounts = samples.targets if uses_classes else amounts[: len(samples.targets)]
    return Terms(term_amounts, samples.weights, samples.counts, np.int64(node.weighting))  # type: ignore[arg-type]


@inline
def may_split(node: Record, params: GrowthParams, class_weights: Array) -> bool:
    if node.n_present < 2 or node.depth >= params.max_depth or node.count < params.min_split:
        return False
    if params.algorithm.epsilon > 0:
        for class_weight in class_weights:
            if node.weight - class_weight < params.algorithm.epsilon:
                return False
    return True


@inline
def load_gradient_sums(node: Record, total: Stats, squares: float, ridge: float) -> float:
    """Set the sums of `node` under GRADIENT, and return its Newton step. `squares` sums the squared amounts.

    By chance alone, a split gains about `squares / weight`, so that takes the place of the impurity per row.
    """
    node.amount, node.weight, node.count = total
    node.centre = node.histogram_centre = 0.0
    set_impurity(node, GRADIENT, 0.0, total.count * max(squares, 0.0) / max(total.weight, 1e-300), total.weight > 0)
    return total.amount / max(total.weight + ridge, 1e-300)
