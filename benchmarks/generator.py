"""Random tables of realistic shapes. The same seed always gives the same tables."""

from typing import NamedTuple

import numpy as np

ROW_RANGE, COLUMN_RANGE, MAX_CELLS = (2_000, 2_000_000), (4, 2_000), 20_000_000
KINDS = ("continuous", "whole", "coded", "one-hot", "skewed")


class GeneratedTable(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    is_classification: bool

    def to_arrays(self):
        return self.X, self.y


def _sample_log_uniform(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _generate_codes(rng, n_rows, n_levels):
    """Sample `n_rows` codes from `n_levels` levels with skewed frequencies."""
    shares = rng.permutation(1 / np.arange(1, n_levels + 1) ** rng.uniform(0, 1.5))
    return rng.choice(n_levels, n_rows, p=shares / shares.sum())


def _generate_columns(rng, kind, common_factor, max_columns):
    """Generate one column of `kind`, or a one-hot group. Numeric columns are correlated through `common_factor`."""
    n_rows = len(common_factor)
    normal = rng.uniform(-0.7, 0.7) * common_factor + rng.normal(size=n_rows)
    if kind == "continuous":
        return [normal.round(rng.choice([2, 3, 4, 15]))]
    if kind == "whole":
        return [np.abs(normal * _sample_log_uniform(rng, 2, 300)).round()]
    if kind == "coded":
        return [_generate_codes(rng, n_rows, _sample_log_uniform(rng, 2, 50))]
    if kind == "skewed":
        return [np.exp(3 + normal).round(2) * (rng.random(n_rows) > rng.choice([0, 0.5, 0.9]))]
    codes = _generate_codes(rng, n_rows, n_levels := _sample_log_uniform(rng, 3, 30))
    return [codes == level for level in range(min(n_levels, max_columns))]


def _generate_signal(rng, X):
    """Generate a sum of step, slope and interaction terms in up to twelve columns of `X`."""
    selected = X[:, rng.permutation(X.shape[1])[:12]]
    scaled = np.tanh((selected - selected.mean(axis=0)) / (selected.std(axis=0) + 1e-9))
    signal = np.zeros(len(X))
    for _ in range(12):
        first, second = scaled[:, rng.integers(scaled.shape[1], size=2)].T
        terms = first, first > rng.uniform(-0.5, 0.5), first * second, (first > 0) & (second > 0)
        signal += rng.normal() * terms[rng.integers(4)]
    return signal / (signal.std() + 1e-9)


def _generate_target(rng, signal, n_classes):
    noisy = signal + rng.uniform(0.2, 1.5) * rng.normal(size=len(signal))
    if not n_classes:
        return (np.exp(noisy / 2) if rng.random() < 0.5 else noisy).round(3)
    shares = rng.dirichlet(np.full(n_classes, 1.5)) + 0.03
    return np.searchsorted(np.quantile(noisy, np.cumsum(shares / shares.sum())[:-1]), noisy)


def generate_table(rng, n_rows, n_columns, n_classes, kind_shares, repeats=False, missing=False):
    """Generate a table with `kind_shares` in the order of `KINDS`. If `n_classes` is 0, the target is numeric."""
    n_distinct = n_rows // rng.integers(2, 20) if repeats else n_rows
    common_factor, columns, kinds = rng.normal(size=n_distinct), [], []
    while len(columns) < n_columns:
        kind = KINDS[rng.choice(len(KINDS), p=kind_shares)]
        columns += _generate_columns(rng, kind, common_factor, n_columns - len(columns))
        kinds += [kind] * (len(columns) - len(kinds))
    X = np.column_stack(columns).astype(float)
    if repeats:
        X = X[rng.integers(n_distinct, size=n_rows)]
    y = _generate_target(rng, _generate_signal(rng, X), n_classes)
    for column, kind in enumerate(kinds):
        if missing and kind != "one-hot" and rng.random() < 0.3:
            X[rng.random(n_rows) < rng.uniform(0, 0.3), column] = np.nan
    traits = [f"mostly {max(KINDS, key=kinds.count)}", f"{n_classes} classes" if n_classes else "a number"]
    traits += [trait for trait, is_present in (("repeats", repeats), ("missing values", missing)) if is_present]
    return GeneratedTable(f"{n_rows:,} x {n_columns:,}, {', '.join(traits)}", X, y, n_classes > 0)


def generate_tables(seed, table_count):
    for index in range(table_count):
        rng = np.random.default_rng([seed, index])
        n_rows = n_columns = MAX_CELLS
        while n_rows * n_columns > MAX_CELLS:
            n_rows, n_columns = _sample_log_uniform(rng, *ROW_RANGE), _sample_log_uniform(rng, *COLUMN_RANGE)
        n_classes = rng.choice([0, 2, _sample_log_uniform(rng, 3, 20)], p=[0.35, 0.4, 0.25])
        shares = rng.dirichlet([0.6, 0.6, 0.6, 0.2, 0.6])  # each one-hot draw makes about ten columns
        yield generate_table(rng, n_rows, n_columns, n_classes, shares, rng.random() < 0.2, rng.random() < 0.3)
