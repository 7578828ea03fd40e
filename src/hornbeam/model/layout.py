"""The records that a tree is made of."""

from typing import Annotated, NamedTuple

from hornbeam.data.schema import Array
from hornbeam.utils.jit import record

NODE = record(
    weight="f8",  # of the training rows that arrive; 0 on an empty branch
    count="f8",  # how many rows those are, fractions included
    impurity="f8",  # per unit of weight
    value="f8",  # of a numeric target: its mean or median
    spread="f8",  # its standard deviation, or its mean deviation from a median; NaN if unknown
    parent="i4",
    depth="i4",
    first_child="i4",  # siblings are adjacent
    n_children="i4",  # 0 at a leaf; one more than its test has if the last takes the missing values alone
    first_test="i4",
    n_tests="i4",  # the split itself, then its surrogates, best first
    first_total="i4",
    n_totals="i4",  # one for each class that is present, in order
    missing_child="i4",  # the child of a missing value that no test routes, or EVERY_CHILD
    other_child="i4",  # the same for a level that the node never saw
)

STATISTIC_FIELDS = (
    "weight",
    "count",
    "impurity",
    "value",
    "spread",
    "first_total",
    "n_totals",
)  # that come from its rows

# A test maps a value to a child index.
TEST = record(
    threshold="f8",  # infinite if the test only checks for a missing value
    gain="f8",  # a split's decrease in weighted impurity; a surrogate's adjusted agreement
    penalty="f8",  # the search's penalty on a split for the number of candidates, in the same unit
    feature="i4",
    first_route="i4",  # its entries in `routes`, if it is a SUBSET or INTERVALS test
    n_routes="i4",
    n_candidates="i4",  # the cuts, or levels, that the search chose from in this column; 0 if it did not choose
    kind="i1",
    flipped="i1",  # a surrogate may send the low values to child 1
    learned_missing="i1",  # training rows with missing values chose the node's `missing_child`
    origin="i1",
)

# One entry of a test, in ascending order of `value`.
ROUTE = record(
    value="f8",  # a level; or the threshold above which an interval begins, which is -inf for the first
    child="i4",
)

# The training rows of one class at one node. Absent classes have none, so thousands of classes cost little.
CLASS_TOTAL = record(
    weight="f8",
    count="f8",  # NaN if unknown
    label="i4",
)

THRESHOLD, ORDERED, SUBSET, EACH_LEVEL, INTERVALS = range(5)  # kinds of test
SEARCHED, REQUIRED, EDITED = range(3)  # origins: the learner's choice, `first_splits`, or a manual edit

EVERY_CHILD = -1  # the row becomes fractional instances, in proportion to the children's weights


class TreeArrays(NamedTuple):
    """A tree, as compiled code sees it."""

    nodes: Annotated[Array, NODE]
    tests: Annotated[Array, TEST]
    routes: Annotated[Array, ROUTE]
    class_totals: Annotated[Array, CLASS_TOTAL]
