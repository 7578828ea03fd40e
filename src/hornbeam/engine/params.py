"""Growth parameters. An algorithm is a record of independent options, so no kernel depends on its name."""

from typing import NamedTuple

from hornbeam.utils.jit import create_enum_codes

SUBSETS, BRANCH_PER_LEVEL = create_enum_codes(2)
LARGEST_GAIN, GAIN_RATIO = create_enum_codes(2)
NO_PENALTY, THRESHOLD_PENALTY, SEARCH_PENALTY = create_enum_codes(3)
FRACTIONAL, LEARNED, SURROGATES = create_enum_codes(3)
MIDPOINT, SHORTEST_DECIMAL, TRAINING_VALUE = create_enum_codes(3)
KEEP, WARN, EXCLUDE, LEAVE_OUT_OF_AVERAGE = create_enum_codes(4)

UNLIMITED = 2**31 - 1
MIN_POSITIVE_COUNT = 1e-300  # as a minimum size: a branch needs only a positive fraction of a row


class Algorithm(NamedTuple):
    """The options that distinguish ID3, C4.5 and CART."""

    level_splits: int = SUBSETS  # how a category is split
    selection: int = LARGEST_GAIN  # how one is selected from the columns' best splits
    penalty: int = NO_PENALTY  # the penalty on a column's number of candidates; see penalties.py
    missing: int = FRACTIONAL  # the treatment of missing values
    thresholds: int = MIDPOINT  # how a threshold is chosen between two values
    many_levels: int = KEEP  # the treatment of a category that has about as many levels as there are rows
    allows_small_branches: bool = False  # only two of the branches per level need `min_leaf`
    scales_min_leaf: bool = False  # each side of a threshold needs a tenth of the average class, up to 25 rows
    tries_all_subsets: bool = False  # where `min_leaf` rules out the best prefix of the ordered levels
    collapses: bool = False  # a subtree that does not lower the training errors is removed
    epsilon: float = 0.0  # weights, and gains per unit of weight, that are this close count as equal
    average_gain_margin: float = 1e-10  # how far, per unit of weight, a gain may be below the average


class GrowthParams(NamedTuple):
    """Sizes are in rows, which may be fractional. Gains and impurities are multiplied by the weight."""

    algorithm: Algorithm
    criterion: int
    n_classes: int  # 0 for a numeric target
    max_depth: int = UNLIMITED
    max_features: int = UNLIMITED
    min_split: float = 2.0
    min_leaf: float = MIN_POSITIVE_COUNT
    min_leaf_weight: float = 0.0  # without the cost factors
    min_gain: float = 0.0
    min_weak_split_count: float = 0.0  # a node of fewer rows needs a split that is not weak; see growth.py
    column_nats: float = 0.0  # the penalty for the choice among the columns, in that test
    ridge: float = 0.0  # the L2 term under GRADIENT
    power: float = 1.0  # of the mean in the variance, under TWEEDIE
    threshold_penalty_share: float = 1.0  # of SEARCH_PENALTY; a subset always pays in full
    reports_every_column: bool = False  # compute every statistic, even if it cannot affect the selection
