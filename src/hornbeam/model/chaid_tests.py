"""CHAID's test of a split, from the sums that the tree holds, and its Bonferroni adjustment (Kass, 1980)."""

import math

import numpy as np

from hornbeam.data.schema import Column
from hornbeam.model.tree import Tree
from hornbeam.objectives.significance import GroupTest, Sample, compute_f_test, compute_pearson_test
from hornbeam.utils import limits

_DEFAULT_BIN_COUNT = 10


def count_log_groupings(category_count: int, group_count: int, is_ordered: bool, has_missing: bool) -> float:
    """Return the logarithm of the number of ways to merge the categories, of which missing may be one, into groups."""
    if not is_ordered:  # Stirling's number of the second kind
        terms = (
            (-1) ** omitted * math.comb(group_count, omitted) * (group_count - omitted) ** category_count
            for omitted in range(group_count)
        )
        return math.log(sum(terms) // math.factorial(group_count))
    if not has_missing:
        return math.log(math.comb(category_count - 1, group_count - 1))
    cut_count = category_count - 2
    return math.log(math.comb(cut_count, group_count - 2) + group_count * math.comb(cut_count, group_count - 1))


def compute_split_test(tree: Tree, node: int, design_effect: float = 1.0) -> GroupTest:
    """Test whether the children of `node` differ."""
    children = tree.children(node)
    if tree.n_classes:
        return compute_pearson_test(tree.totals[children] / design_effect)
    groups = tree.nodes[children]
    return compute_f_test(
        Sample(groups["count"] / design_effect, groups["weight"], groups["value"], groups["spread"] ** 2)
    )


def compute_adjusted_log_p_value(tree: Tree, node: int, column: Column) -> float:
    """Return the logarithm of the adjusted p-value of the split at `node`, which is on `column`."""
    test, group_count = tree.tests[tree.nodes[node].first_test], len(tree.children(node))
    # A person may have tried any grouping before choosing one.
    category_count = test.n_candidates or (len(column.levels) or _DEFAULT_BIN_COUNT) + test.learned_missing
    category_count = int(np.clip(category_count, group_count, max(limits.MAX_CHAID_LEVELS + 1, group_count)))
    adjustment = count_log_groupings(category_count, group_count, column.kind != "category", bool(test.learned_missing))
    return float(compute_split_test(tree, node).log_p_value) + adjustment
