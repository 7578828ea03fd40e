"""Selecting among the columns' best splits, and sampling the columns to search."""

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.params import GAIN_RATIO, GrowthParams
from hornbeam.utils.jit import Record, inline, routine


@routine
def select_largest_gain(scores: Array, tolerance: float) -> int:
    """Return the index in `scores` of the first maximum penalized gain, or -1. Zero gain is allowed, for XOR."""
    best_index = -1
    gain_to_exceed = -np.inf
    for i in range(len(scores)):
        if scores[i].penalized_gain > gain_to_exceed:
            best_index = i
            gain_to_exceed = scores[i].penalized_gain + tolerance
    return best_index


@routine
def _select_best_gain_ratio(scores: Array, columns: Array, margin: float, tolerance: float) -> int:
    """Return the index of the first best gain ratio in `scores` of at least average gain (Quinlan, 1993), or -1."""
    total = 0.0
    n_averaged = 0
    for score in scores:
        if score.penalized_gain > -np.inf and not columns[score.feature].is_left_out_of_average:
            total += score.penalized_gain
            n_averaged += 1
    if n_averaged == 0:
        return -1
    min_gain = total / n_averaged - margin
    best_index = -1
    ratio_to_exceed = tolerance
    for i in range(len(scores)):
        score = scores[i]
        if score.penalized_gain >= min_gain and min(score.penalized_gain, score.split_information) > tolerance:
            ratio = score.penalized_gain / score.split_information
            if ratio > ratio_to_exceed:
                best_index = i
                ratio_to_exceed = ratio + tolerance
    return best_index


@inline
def select_best_score(scores: Array, columns: Array, node: Record, params: GrowthParams) -> int:
    """Return the index of the entry in `scores` that the algorithm selects, or -1."""
    algorithm = params.algorithm
    if algorithm.selection == GAIN_RATIO:
        margin = algorithm.average_gain_margin * node.weight
        return _select_best_gain_ratio(scores, columns, margin, max(algorithm.epsilon, 1e-10))
    return select_largest_gain(scores, node.tolerance)


@inline
def derive_seed(seed: np.uint64, stream: int) -> np.uint64:
    """Derive a seed from `seed` and `stream` by SplitMix64. A node's seed depends on its path, not on the thread."""
    mixed = seed + np.uint64(np.int64(stream + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)


@routine
def shuffle_features(features: Array, seed: np.uint64) -> None:
    """Fill `features` with a random permutation of the column indices, determined by `seed`."""
    for i in range(len(features)):
        other = derive_seed(seed, -2 - i) % np.uint64(i + 1)
        features[i] = features[other]
        features[other] = i


@routine
def sort_features(features: Array) -> None:
    """Sort `features` in place by Shellsort, so that ties between columns go to the lowest index."""
    gap = len(features) // 3 + 1
    while gap:
        for i in range(gap, len(features)):
            feature = features[i]
            j = i
            while j >= gap and features[j - gap] > feature:
                features[j] = features[j - gap]
                j -= gap
            features[j] = feature
        gap = (gap + 1) // 3 if gap > 1 else 0
