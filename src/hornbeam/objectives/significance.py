"""Significance tests of the difference between groups of rows. Each returns natural logarithms of p-values."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array

SIGNIFICANCE_LEVEL = 0.05
Z_95 = 1.959964
_MIN_P_VALUE = 1e-300
_ROUNDING_ERROR = 1e-24  # of a variance, relative to the square of the mean


class Sample(NamedTuple):
    """The sums of one group of rows in each comparison."""

    rows: Array
    weight: Array  # to which the precision of `mean` is proportional
    mean: Array
    variance: Array


def _to_log(p_values: Array) -> Array:
    """Return the logarithms of `p_values`. NaN, from a test with too few rows, counts as 1."""
    return np.log(np.clip(np.where(np.isnan(p_values), 1.0, p_values), _MIN_P_VALUE, 1))


def compute_chi_square_tail(statistic: Array | float, degrees: Array | float) -> Array:
    from scipy.special import chdtrc

    return _to_log(np.where(np.greater(degrees, 0), chdtrc(degrees, np.maximum(statistic, 0)), 1.0))


def compute_x_log_x(x: Array) -> Array:
    products: Array = x * np.log(np.where(x > 0, x, 1))
    return products


def compute_g_test(statistic: Array, total: Array, margins: tuple[Array, Array], degrees: Array | float) -> Array:
    """Test each G `statistic` of a contingency table of `total` rows, with the correction of Williams (1976).

    `margins` has the sums of the reciprocals of the row totals, and of the column totals.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = (total * margins[0] - 1) * (total * margins[1] - 1) / (6 * total * degrees)
        return compute_chi_square_tail(statistic / (1 + np.maximum(excess, 0)), degrees)


def compare_proportions(events: Array, rows: Array, total_events: Array, total_rows: Array) -> Array:
    """Apply the G-test, with Yates's correction, to `events` in `rows` against the rest of the totals."""
    with np.errstate(invalid="ignore", divide="ignore"):
        events = events - np.clip(events - rows * total_events / total_rows, -0.5, 0.5)
    cells = events, rows - events, total_events - events, total_rows - rows - total_events + events, total_rows
    margins = rows, total_rows - rows, total_events, total_rows - total_events
    return compute_chi_square_tail(2 * (sum(map(compute_x_log_x, cells)) - sum(map(compute_x_log_x, margins))), 1)


def compare_counts(table: Array) -> float:
    """Apply the G-test to the contingency `table`."""
    rows, columns, total = table.sum(axis=1), table.sum(axis=0), table.sum()
    cell_term, row_term, column_term = (compute_x_log_x(sums).sum() for sums in (table, rows, columns))
    statistic = 2 * (cell_term - row_term - column_term + compute_x_log_x(total))
    row_margin, column_margin = ((1 / np.maximum(sums[sums > 0], 1)).sum() for sums in (rows, columns))
    degrees = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    return float(compute_g_test(statistic, total, (row_margin, column_margin), int(degrees)))


def compare_means(first: Sample, second: Sample) -> Array:
    """Return the larger p-value of Student's and Welch's t-tests.

    With a skewed target, Student's test is too liberal for a small group with one huge value, and Welch's for a small
    group of similar low values. Both are too liberal with ties, so the result is never below the least p-value that
    a permutation test could give.
    """
    from scipy.special import fdtrc, gammaln

    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        squared_difference = (first.mean - second.mean) ** 2
        degrees = first.rows + second.rows - 2
        pooled_variance = (first.variance * first.weight + second.variance * second.weight) / degrees
        student = fdtrc(1, degrees, squared_difference / (pooled_variance * (1 / first.weight + 1 / second.weight)))
        first_error, second_error = (group.variance / (group.rows - 1) for group in (first, second))
        share = np.where(first_error + second_error > 0, first_error / (first_error + second_error), 0.5)
        welch_degrees = 1 / (share**2 / (first.rows - 1) + (1 - share) ** 2 / (second.rows - 1))
        welch = fdtrc(1, welch_degrees, squared_difference / (first_error + second_error))
    log_p_values = _to_log(np.where(np.minimum(first.rows, second.rows) > 1, np.maximum(student, welch), 1.0))
    log_arrangements = gammaln(degrees + 3) - gammaln(first.rows + 1) - gammaln(second.rows + 1)
    floored: Array = np.clip(np.log(2) - log_arrangements, log_p_values, 0)
    return floored


class GroupTest(NamedTuple):
    """A test of whether some groups of rows differ. For a number it is an F test, and for classes a chi-square test."""

    statistic: Array
    degrees: Array
    error_degrees: Array | None  # of an F test
    log_p_value: Array  # it stays accurate where the p-value itself would underflow


def compute_pearson_test(tables: Array) -> GroupTest:
    """Test each contingency table in `tables`, whose last axes are group and class. Empty ones do not count."""
    from scipy.special import chdtrc, gammaln

    group_sums, class_sums = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    expected = group_sums * class_sums / np.maximum(group_sums.sum(axis=-2, keepdims=True), _MIN_P_VALUE)
    statistic = ((tables - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(-2, -1))
    degrees = np.maximum((group_sums > 0).sum(axis=(-2, -1)) - 1, 0) * ((class_sums > 0).sum(axis=(-2, -1)) - 1)
    p_values = np.where(degrees > 0, chdtrc(degrees, statistic), 1.0)
    log_p_values = _to_log(p_values)
    if (p_values < _MIN_P_VALUE).any():  # the first term of the tail's continued fraction is then nearly exact
        a, x = degrees / 2, statistic / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            far_tail = a * np.log(x) - x - gammaln(a) - np.log(x - a + 1)
        log_p_values = np.where(p_values < _MIN_P_VALUE, far_tail, log_p_values)
    return GroupTest(statistic, degrees, None, log_p_values)


def compute_f_test(groups: Sample) -> GroupTest:
    """Apply a one-way analysis of variance to `groups`, whose last axis is the group. Empty ones do not count."""
    from scipy.special import betaln, fdtrc

    group_count = (groups.weight > 0).sum(axis=-1)
    degrees, error_degrees = group_count - 1, groups.rows.sum(axis=-1) - group_count
    with np.errstate(invalid="ignore", divide="ignore"):
        center = (groups.weight * groups.mean).sum(axis=-1, keepdims=True) / groups.weight.sum(axis=-1, keepdims=True)
        between = (groups.weight * (groups.mean - center) ** 2).sum(axis=-1)
        # The floor is the rounding error of the variances, so that constant groups have a finite statistic.
        floor = _ROUNDING_ERROR * (groups.weight * groups.mean**2).sum(axis=-1)
        within = np.maximum((groups.weight * groups.variance).sum(axis=-1), floor)
        statistic = between / degrees / (within / error_degrees)
        p_values = np.where(error_degrees > 0, fdtrc(degrees, error_degrees, statistic), 1.0)
        log_p_values = _to_log(p_values)
        if (p_values < _MIN_P_VALUE).any():  # the tail's hypergeometric series is then nearly geometric
            a, b, z = error_degrees / 2, degrees / 2, within / (within + between)
            far_tail = a * np.log(z) + b * np.log1p(-z) - betaln(a, b) - np.log(a - z * a * (a + b) / (a + 1))
            log_p_values = np.where(p_values < _MIN_P_VALUE, far_tail, log_p_values)
    return GroupTest(statistic, degrees, error_degrees, log_p_values)
