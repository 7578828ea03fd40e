"""Penalties on a column's number of candidate splits, which correct the selection bias towards columns with many.

SEARCH_PENALTY     The nats needed to encode the selected candidate's index, in the criterion's own unit.
THRESHOLD_PENALTY  C4.5 Release 8 (Quinlan, 1996): the bits that encode a threshold. It may reject the split.
"""

import math

import numpy as np

from hornbeam.engine.criteria import compute_gain_per_nat
from hornbeam.engine.params import SEARCH_PENALTY, THRESHOLD_PENALTY, GrowthParams
from hornbeam.utils.jit import Record, inline, int64

_LOG_TABLE = np.log(np.maximum(np.arange(128), 1))  # most nodes are tiny


@inline
def compute_index_nats(n_candidates: int) -> float:
    return float(_LOG_TABLE[n_candidates]) if n_candidates < len(_LOG_TABLE) else math.log(n_candidates)


@inline
def compute_subset_nats(n_levels: int) -> float:
    return (n_levels - 2) * math.log(2)


@inline
def compute_penalty_per_nat(node: Record, params: GrowthParams) -> float:
    if params.algorithm.penalty != SEARCH_PENALTY:
        return 0.0
    return compute_gain_per_nat(params.criterion, node.impurity, node.weight, node.count, int64(node.n_present))


@inline
def apply_threshold_penalty(score: Record, node: Record, params: GrowthParams) -> None:
    if params.algorithm.penalty == THRESHOLD_PENALTY:
        score.penalty = math.log2(score.n_candidates)
        exceeds_penalty = score.gain - score.penalty >= params.algorithm.epsilon * node.weight
        score.penalized_gain = score.gain - score.penalty if exceeds_penalty else -np.inf
    else:
        nats = params.threshold_penalty_share * compute_index_nats(int64(score.n_candidates))
        score.penalty = compute_penalty_per_nat(node, params) * nats
        score.penalized_gain = score.gain - score.penalty
