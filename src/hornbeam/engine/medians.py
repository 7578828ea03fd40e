"""Absolute error: the deviations from the median of every prefix and every suffix of some sorted keys.

For this criterion the samples are sorted by target before growth. Partitions are stable, so a sample's position
in its node is the rank of its target. The samples are linked in that order, and then removed one by one, which moves
the median by about one link each time:

    1 - 2 - [4] - 7 - 9     remove 9      1 - [2] - 4 - 7     remove 1      2 - [4] - 7
"""

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.records import POSITION, UNIT, Terms
from hornbeam.utils.jit import inline, routine

PREFIX, SUFFIX, _LOWER, _HIGHER = range(4)  # the rows of `deviations`
_END = -1  # as an index, the sentinel link at the end


@inline
def _get_weight(terms: Terms, position: int) -> float:
    return 1.0 if terms.weighting == UNIT else float(terms.weights[position])


@routine
def fill_deviations(keys: Array, terms: Terms, deviations: Array) -> None:
    """Set `deviations[PREFIX, i]` for `keys[: i + 1]` and `deviations[SUFFIX, i]` for `keys[i:]`."""
    amounts = terms.amounts
    lower = deviations[_LOWER].view(np.int64)
    higher = deviations[_HIGHER].view(np.int64)
    for direction in range(2):
        # The keys may be of only some of the node's samples, so those are marked first.
        for position in range(len(amounts)):
            lower[position] = 0
        for key in keys:
            lower[key & POSITION] = 1
        last = _END
        amount = weight = 0.0
        for position in range(len(amounts)):
            if lower[position]:
                lower[position] = last
                higher[last] = position
                last = position
                amount += amounts[position]
                weight += _get_weight(terms, position)
        higher[last] = _END

        middle = higher[_END]
        amount_below = weight_below = 0.0
        for step in range(len(keys)):
            while lower[middle] != _END and 2 * weight_below > weight:
                middle = lower[middle]
                amount_below -= amounts[middle]
                weight_below -= _get_weight(terms, middle)
            while higher[middle] != _END and 2 * (weight_below + _get_weight(terms, middle)) < weight:
                amount_below += amounts[middle]
                weight_below += _get_weight(terms, middle)
                middle = higher[middle]
            index = step if direction == SUFFIX else len(keys) - 1 - step
            median = amounts[middle] / _get_weight(terms, middle)
            deviations[direction, index] = amount - 2 * amount_below - median * (weight - 2 * weight_below)

            position = keys[index] & POSITION
            if position == middle and higher[position] == _END:
                middle = lower[position]
                amount_below -= amounts[middle] if middle != _END else 0.0
                weight_below -= _get_weight(terms, middle) if middle != _END else 0.0
            elif position == middle:
                middle = higher[position]
            else:
                is_below = position < middle
                amount_below -= is_below * amounts[position]
                weight_below -= is_below * _get_weight(terms, position)
            amount -= amounts[position]
            weight -= _get_weight(terms, position)
            higher[lower[position]] = higher[position]
            lower[higher[position]] = lower[position]
