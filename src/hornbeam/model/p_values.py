"""The evidence for each split: a p-value, with a Bonferroni adjustment for the search that found the split."""

from dataclasses import dataclass

import numpy as np

from hornbeam.data.schema import Array, Schema
from hornbeam.model.chaid_tests import compute_split_test
from hornbeam.model.layout import EACH_LEVEL, SUBSET
from hornbeam.model.tree import Tree
from hornbeam.objectives.base import Objective


@dataclass(frozen=True)
class SampleDesign:
    """What a test must know about the training rows, apart from the sums in the tree."""

    effects: tuple[float, ...]  # by column: the factor by which weights, copies and groups raise a variance
    has_capped_targets: bool  # the impurities and gains are of the capped targets, and the means and spreads are not


def _count_log_candidates(tree: Tree, splits: Array, schema: Schema) -> Array:
    """Return the logarithm of the number of splits that the column of each node in `splits` offered."""
    tests = tree.tests[tree.nodes["first_test"][splits]]
    # A person may have tried any cut before choosing one.
    features, column_indices = np.unique(tests["feature"], return_inverse=True)
    columns = (schema.columns[feature] for feature in features.tolist())
    max_cuts = np.array([len(column.levels) or (1 if column.is_indicator else np.inf) for column in columns])
    possible_cuts = np.minimum(max_cuts[column_indices], tree.nodes["count"][splits])
    log_counts = np.log(np.maximum(np.where(tests["n_candidates"] > 0, tests["n_candidates"], possible_cuts), 1))
    second_child_routes = np.append(0, np.cumsum(tree.routes["child"] == 1))
    second_size = (
        second_child_routes[tests["first_route"] + tests["n_routes"]] - second_child_routes[tests["first_route"]]
    )
    second_size += tests["learned_missing"] * tree.nodes["missing_child"][splits]
    level_count = np.maximum(tests["n_routes"] + tests["learned_missing"], 2)
    log_subsets = (level_count - 1) * np.log(2) + np.log1p(-(0.5 ** (level_count - 1)))
    isolates_level = np.minimum(second_size, level_count - second_size) == 1
    log_subsets = np.where(isolates_level, np.minimum(log_subsets, np.log(level_count)), log_subsets)
    log_counts = np.select([tests["kind"] == SUBSET, tests["kind"] == EACH_LEVEL], [log_subsets, 0.0], log_counts)
    return np.asarray(log_counts * (tree.nodes["n_children"][splits] - 1))  # as that many binary splits would have


def compute_log_p_values(tree: Tree, objective: Objective, schema: Schema, design: SampleDesign) -> Array:
    """Return the logarithm of each node's adjusted p-value, which may exceed 0. It is NaN at a leaf."""
    splits = np.flatnonzero(~tree.is_leaf)
    log_p_values = np.full(len(tree), np.nan)
    if len(splits):
        effects = np.array(design.effects)[tree.feature[splits]]
        unadjusted = objective.test_splits(tree, splits, effects, design.has_capped_targets)
        for index in np.flatnonzero((tree.nodes["n_children"][splits] > 2) & objective.tests_pairs_only).tolist():
            test = compute_split_test(tree, splits[index], effects[index])
            unadjusted[index] = test.log_p_value
        log_p_values[splits] = unadjusted + _count_log_candidates(tree, splits, schema) + np.log(len(schema.columns))
    return log_p_values
