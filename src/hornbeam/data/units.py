"""Numbers that arrive without the unit that their column had in training, such as 12 for 12%."""

from decimal import Decimal
from string.templatelib import Template
from typing import Literal

import numpy as np

from hornbeam.data.schema import Array, Column, level_to_text
from hornbeam.utils.errors import ParameterError

type Percentages = Literal["shares", "points"]


def check_percentages(percentages: object) -> None:
    if percentages not in (None, "shares", "points"):
        raise ParameterError(
            t"`percentages` must be 'shares' (0.12 for 12%) or 'points' (12 for 12%), not {percentages!r}"
        )


def shift_decimal_point(values: Array, exponent: int) -> Array:
    """Return `values` times 10 ** `exponent`, as their decimal texts would give it. 12.3 / 100 is not 0.123."""
    distinct, indices = np.unique(values, return_inverse=True)
    shifted: Array = np.array([float(Decimal(repr(value)).scaleb(exponent)) for value in distinct.tolist()])[indices]
    return shifted


def find_out_of_range(values: Array, column: Column) -> int | None:
    """Return the index of the first of `values` that is too large to be in the unit of `column`, if any is."""
    if column.max_magnitude is None:
        return None
    is_too_large = (np.abs(values) > column.max_magnitude) & ~np.isin(values, column.missing_numbers)
    return int(is_too_large.argmax()) if is_too_large.any() else None


def describe_out_of_range(value: float, column: Column, location: str) -> Template:
    assert column.format is not None
    subject = f"{level_to_text(float(value))} in column {column.name!r}, {location},"
    unit, largest = column.format.unit, column.format.largest
    if unit != "%":
        return t"{subject} is far beyond the training values, which reached {largest:g} {unit}; give it in that unit"
    return (
        t"{subject} would be {100 * value:,g}%, where the training values reached {100 * largest:g}%; "
        t"write it with its % sign, or read the file with `percentages='points'` if 12 means 12%, "
        t"or `percentages='shares'` if 0.12 does"
    )
