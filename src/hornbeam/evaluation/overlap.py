"""Finding test rows that are also training rows, beyond those that would be equal by chance."""

import numpy as np

from hornbeam.data.hashing import update_row_hashes
from hornbeam.data.schema import Array
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.significance import compare_counts

_MIN_SHARE = 0.01  # of the test rows, beyond chance
_LOG_LEVEL = np.log(0.001)
_RUN_LENGTHS = (1, 8, 64)


def _hash_rows(dataset: Dataset) -> Array:
    hashes = np.ones(len(dataset), np.uint64)
    update_row_hashes(hashes, dataset.cells, np.arange(len(dataset.schema.columns)))
    targets = np.column_stack([dataset.y, np.ones(len(dataset)) if dataset.exposure is None else dataset.exposure])
    update_row_hashes(hashes, targets, np.arange(2))
    return hashes


def _hash_runs(hashes: Array, length: int) -> Array:
    """Return a hash of each run of `length` consecutive rows. `length` is a power of two."""
    for step in 2 ** np.arange(length.bit_length() - 1):
        hashes = hashes[:-step] * np.uint64(0x9E3779B97F4A7C15 + 2 * int(step)) + hashes[step:]
    return hashes


def _has_excess_matches(training: Array, test: Array) -> bool:
    """Return whether more of the hashes in `test` are in `training` than a hash there is among the others there."""
    if not len(training) or not len(test):
        return False
    _, counts = np.unique(training, return_counts=True)
    repeated, matched = counts[counts > 1].sum(), np.isin(test, training).sum()
    table = np.array([[repeated, len(training) - repeated], [matched, len(test) - matched]], float)
    is_beyond_chance = not repeated or compare_counts(table) < _LOG_LEVEL
    return bool(is_beyond_chance and matched / len(test) - repeated / len(training) > _MIN_SHARE)


def count_shared_rows(training: Dataset, test: Dataset) -> int:
    """Return how many rows of `test` are in `training`, or 0 if chance explains them.

    Where nearly every row repeats by chance, a copied part of a file still shows in its runs of consecutive rows.
    """
    training_hashes, test_hashes = _hash_rows(training), _hash_rows(test)
    is_same_table = np.array_equal(np.sort(training_hashes), np.sort(test_hashes))
    if is_same_table or any(
        _has_excess_matches(_hash_runs(training_hashes, length), _hash_runs(test_hashes, length))
        for length in _RUN_LENGTHS
    ):
        return int(np.isin(test_hashes, training_hashes).sum())
    return 0
