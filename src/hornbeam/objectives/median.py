"""A number, predicted by its median. On other rows than the training rows, views still give the mean."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.objectives.base import Criterion
from hornbeam.objectives.losses import ABSOLUTE
from hornbeam.objectives.mean import Mean
from hornbeam.objectives.significance import compute_chi_square_tail

if TYPE_CHECKING:
    from hornbeam.model.tree import Tree

_GAIN_FACTOR = 3.0  # 4 in the limit; less allows for the error of the approximation


class Median(Mean):
    name = "median"
    criteria: ClassVar[Mapping[str, Criterion]] = {
        "absolute_error": Criterion("absolute_error", ABSOLUTE, "mean absolute error", "absolute error")
    }
    predicts_means = False
    summary_style = "median"

    @override
    def test_splits(self, tree: Tree, splits: Array, design_effects: Array, has_capped_targets: bool) -> Array:
        """Approximate the median test. A child's gain is half its excess of rows on one side, times its shift."""
        parent = tree.nodes[splits]
        children = (tree.nodes[parent["first_child"] + child] for child in (0, 1))
        squared_shifts = sum(child["weight"] * (child["value"] - parent["value"]) ** 2 for child in children)
        with np.errstate(invalid="ignore", divide="ignore"):
            statistic = (
                _GAIN_FACTOR
                * tree.gain[splits]
                * (tree.gain[splits] / squared_shifts)
                * parent["count"]
                / parent["weight"]
            )
        return compute_chi_square_tail(np.minimum(statistic / design_effects, parent["count"]), 1)

    @override
    def compute_tie_effect(self, y: Array) -> float:
        """Cancel `_GAIN_FACTOR` if `y` has few values, since no rows then lie between two medians."""
        return _GAIN_FACTOR if np.unique(y, return_counts=True)[1].max() > np.sqrt(len(y)) else 1.0
