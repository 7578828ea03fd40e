"""Upper limits on input sizes. Each is well above realistic use."""

MAX_ROWS = 2_000_000_000  # a row index must fit in 31 bits
MAX_COLUMNS = 100_000
MAX_LEVELS = 20_000_000
MAX_CLASSES = 10_000
MAX_LOOKAHEAD_LEAVES = 1_000
MAX_ENSEMBLE_TREES = 200_000
MAX_REASONS = 100
MAX_QUERY_REASON_COLUMNS = 150  # each is compared with every other
MAX_QUERY_LEAVES = 100_000  # of an ensemble: about 10 MB of SQL
MAX_SOURCE_LEAVES = 2_000_000  # of an ensemble in Python
MAX_ONNX_LEAF_VALUES = 20_000_000  # a file cannot exceed 2 GB
MAX_FOREST_NODES = 100_000_000  # about 13 GB
MAX_BOOSTING_CLASSES = 1_000
MAX_BOOSTING_CELLS = 4_000_000_000  # two bytes each
MAX_BOOSTING_BINS = 250_000_000  # of all the leaves' histograms: 8 GB
MAX_BINNED_LEVELS = 65_000  # a code must fit 16 bits
MAX_TREE_SUM_SPLITS = 500
MAX_TREE_SUM_CLASSES = 100
MAX_TREE_SUM_CELLS = 500_000_000
MAX_NODES = 20_000_000
MAX_LEAF_PAIRS = 50_000_000  # that are out of order under monotonic constraints
MAX_TRACE_ROWS = 2_000_000  # splits, summed over the rounds of cost-complexity pruning
MAX_NODE_VALUES = 500_000_000  # nodes times classes: 4 GB
MAX_MODEL_FILE_BYTES = 2_000_000_000
MAX_EMPTY_ROWS = 20_000_000  # consecutive
MAX_LINE_LENGTH = 16_000_000  # characters, in a file that is read in batches
MAX_CELL_LENGTH = 1_000_000  # characters, of a quoted cell that spans two batches
MAX_DECOMPRESSED_BYTES = 500_000_000  # or the compressed size times the ratio below, whichever is greater
MAX_COMPRESSION_RATIO = 500
MAX_TARGET_MAGNITUDE = 1e100  # squared sums must stay finite


def check_count(count: int, limit: int, description: str) -> None:
    """Raise `ValueError` if `count` exceeds `limit`. `description` names the counted items."""
    if count > limit:
        raise ValueError(f"too many {description}: {count:,}, where the limit is {limit:,}")


MAX_EVENT_TIMES = 5_000  # that a survival curve steps at; beyond it, the curve steps at 1,001 of them
MAX_CHAID_LEVELS = 1_000  # in a column; merging takes time in proportion to their cube
