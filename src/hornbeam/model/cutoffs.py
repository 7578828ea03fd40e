"""What each cut-off on the event's probability accepts of some held-out rows. A row below it is accepted."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.scores import TIE, Ranking

_CANDIDATES = np.round(np.outer([1e-4, 1e-3, 1e-2], np.arange(10, 100)).ravel(), 4)  # two significant digits


class CutoffCounts(NamedTuple):
    cutoffs: Array  # ascending; the first is 0 and the last is infinite
    events: Array  # the weight of the accepted events
    others: Array
    source: str  # the rows, as in "on ..."


def count_cutoffs(ranking: Ranking, own_cutoffs: list[float], source: str) -> CutoffCounts:
    """Count the rows of `ranking`, which is by the event's probability, at round cut-offs and at `own_cutoffs`."""
    cutoffs = np.unique([0.0, *_CANDIDATES, *own_cutoffs, np.inf])
    stops = ranking.scores.searchsorted(cutoffs - TIE)
    events, others = (np.append(0.0, np.cumsum(weights))[stops] for weights in (ranking.events, ranking.others))
    return CutoffCounts(cutoffs, events, others, source)
