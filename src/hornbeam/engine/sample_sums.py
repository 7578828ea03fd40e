"""Summing any subset of some samples as growth would, with no columns to search."""

import math

import numpy as np

from hornbeam.data.schema import Array, Column, Schema
from hornbeam.engine.nodes import Targets, build_root_node
from hornbeam.engine.params import GrowthParams
from hornbeam.engine.ranking import rank_columns
from hornbeam.engine.steps import build_leaf
from hornbeam.model.tree import Tree
from hornbeam.utils.threads import SINGLE_THREAD_POOL


class SampleSummarizer:
    def __init__(self, params: GrowthParams, targets: Targets) -> None:
        self._params, self._targets = params, targets
        cells, schema = np.zeros((len(targets.y), 1)), Schema((Column("placeholder"),), named=True)
        self._ranked = rank_columns(cells, schema, math.inf, SINGLE_THREAD_POOL)._replace(n_unsorted=1)

    def build_leaf(self, is_selected: Array) -> Tree:
        """Return the leaf of the samples that `is_selected` marks, of which there must be some."""
        return build_leaf(build_root_node(self._ranked, self._params, self._targets, np.flatnonzero(is_selected)))
