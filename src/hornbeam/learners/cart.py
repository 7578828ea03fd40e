"""CART (Breiman et al., 1984): two branches, and the column of largest gain. By default it applies a search penalty."""

from hornbeam.data.schema import Array
from hornbeam.engine.params import EXCLUDE, LEARNED, SEARCH_PENALTY, SHORTEST_DECIMAL, Algorithm

TEXTBOOK_CART = Algorithm(missing=LEARNED)

CART = TEXTBOOK_CART._replace(
    penalty=SEARCH_PENALTY,
    thresholds=SHORTEST_DECIMAL,
    many_levels=EXCLUDE,
    tries_all_subsets=True,
)

_DEFAULT_MIN_LEAF = 3  # rows
_CLASS_ROWS_PER_LEAF_ROW = 10


def compute_default_min_leaf(class_rows: Array) -> int:
    """Return the default minimum leaf size: three rows, or a tenth of the smallest of `class_rows` if that is fewer.

    A very small class can be learned only with very small leaves. In regression, all rows are one class.
    """
    min_class_rows = class_rows[class_rows > 0].min()
    return int(min(max(min_class_rows // _CLASS_ROWS_PER_LEAF_ROW, 1), _DEFAULT_MIN_LEAF))
