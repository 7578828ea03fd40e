"""C4.5 (Quinlan, 1993 and 1996), in the textbook's form and as Weka's J48 has it."""

from hornbeam.engine.params import (
    BRANCH_PER_LEVEL,
    GAIN_RATIO,
    LEAVE_OUT_OF_AVERAGE,
    THRESHOLD_PENALTY,
    TRAINING_VALUE,
    Algorithm,
)
from hornbeam.pruning.pessimistic import EPSILON

TEXTBOOK_C45 = Algorithm(level_splits=BRANCH_PER_LEVEL, selection=GAIN_RATIO, allows_small_branches=True)

C45 = TEXTBOOK_C45._replace(
    penalty=THRESHOLD_PENALTY,
    thresholds=TRAINING_VALUE,
    many_levels=LEAVE_OUT_OF_AVERAGE,
    scales_min_leaf=True,
    collapses=True,
    epsilon=EPSILON,
    average_gain_margin=1e-3,
)

MIN_LEAF = 2  # rows, by default
