"""ID3 (Quinlan, 1986): a branch per level, and the column of largest gain."""

from hornbeam.engine.params import BRANCH_PER_LEVEL, WARN, Algorithm

ID3 = Algorithm(level_splits=BRANCH_PER_LEVEL, many_levels=WARN)
