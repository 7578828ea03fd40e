"""The settings `monotonic`, `rounding` and `first_splits`, validated against a table."""

import copy
import math
import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.schema import Array, Schema, Target, level_to_text
from hornbeam.data.table import resolve_column_index
from hornbeam.engine.given_splits import InvalidSplitError
from hornbeam.learners.settings import AnySettings
from hornbeam.model.multiway_splits import MultiwaySplit, RequestedSplit, parse_any_split
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.registry import get_objective
from hornbeam.utils.errors import ParameterError, ParameterWarning


def _compute_multiples(step_counts: Array, step: float) -> Array:
    """Return `step_counts * step`, as the floats that the products' decimal digits would be parsed to."""
    digits = max(-int(Decimal(repr(step)).as_tuple().exponent), 0)
    return np.round(step_counts * step, digits) + 0.0


def round_up(values: Array, step: float) -> Array:
    nearest = np.rint(values / step)
    return np.maximum(_compute_multiples(nearest + (_compute_multiples(nearest, step) < values), step), values)


def round_down(values: Array, step: float) -> Array:
    return -round_up(-values, step) + 0.0


def list_constraints(settings: AnySettings) -> list[str]:
    """Return the names of the constraints on splits that `settings` has."""
    return [name for name in ("monotonic", "first_splits", "rounding") if getattr(settings, name, None)]


def remove_constraints[S: AnySettings](settings: S, names: list[str]) -> S:
    unconstrained = copy.copy(settings)
    vars(unconstrained).update(dict.fromkeys(names))
    return unconstrained


def encode_directions(settings: AnySettings, schema: Schema, target: Target) -> tuple[int, ...]:
    """Return `Tree.directions` for the setting `monotonic`."""
    if not (monotonic := getattr(settings, "monotonic", None)):
        return ()
    sign = get_objective(target).get_monotonic_sign()
    directions = [0] * len(schema.columns)
    for name, direction in monotonic.items():
        feature = resolve_column_index(name, schema.names, "monotonic")
        if schema.columns[feature].kind == "category":
            raise ParameterError(
                t"`monotonic` names {name!r}, whose levels have no order; list them in `ordered` first"
            )
        directions[feature] = sign if direction == "increasing" else -sign
    return tuple(directions)


def _warn_if_too_coarse(name: str, values: Array, step: float) -> None:
    bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    if bounds[0] < bounds[1] and np.isfinite(bounds).all() and np.ptp(round_up(bounds, step)) == 0:
        message = (
            t"`rounding` needs a smaller step for {name!r}: its values run from {bounds[0]:g} to {bounds[1]:g}, "
            t"so no multiple of {step:g} can split them"
        )
        warnings.warn(ParameterWarning(message), stacklevel=2)


class Constraints:
    """A fit's constraints, validated against its dataset."""

    def __init__(self, settings: AnySettings, dataset: Dataset) -> None:
        self.dataset = dataset
        schema = dataset.schema
        self.directions = encode_directions(settings, schema, dataset.target)
        self.steps: dict[int, float] = {}
        for name, step in (settings.rounding or {}).items():
            feature = resolve_column_index(name, schema.names, "rounding")
            if schema.columns[feature].kind != "number":
                raise ParameterError(
                    t"`rounding` is for numbers, but {name!r} is a {schema.columns[feature].kind} column"
                )
            self.steps[feature] = float(step)
            _warn_if_too_coarse(schema.columns[feature].name, dataset.cells[:, feature], float(step))
        self.first_splits = [(text, self.parse_split(text)) for text in getattr(settings, "first_splits", None) or ()]

    def _has_integer_values(self, feature: int) -> bool:
        values = self.dataset.cells[:, feature]
        return not (values[np.isfinite(values)] % 1).any()

    def parse_split(self, text: str) -> RequestedSplit:
        """Parse `text` into a split or a column index."""
        parsed = parse_any_split(text, self.dataset.schema, self._has_integer_values)
        if not isinstance(parsed, int) and parsed.feature in self.steps:
            step = self.steps[parsed.feature]
            thresholds = np.array(parsed.thresholds if isinstance(parsed, MultiwaySplit) else [parsed.threshold])
            thresholds = thresholds[thresholds < math.inf]
            if (round_down(thresholds, step) != thresholds).any():
                raise InvalidSplitError(
                    t"the split {text!r} breaks `rounding`, which allows only <= and > "
                    t"at multiples of {level_to_text(step)}"
                )
        return parsed

    def round_cells(self, cells: FeatureMatrix) -> FeatureMatrix:
        """Return `cells` rounded up for the split search, so that values between the same multiples become equal."""
        if not self.steps:
            return cells
        if isinstance(cells, SparseFeatureMatrix):
            csr_matrix = cells.rows.copy()
            for feature, step in self.steps.items():
                is_feature = csr_matrix.indices == feature
                csr_matrix.data[is_feature] = round_up(csr_matrix.data[is_feature], step)
            return SparseFeatureMatrix(csr_matrix)
        cells = cells.copy(order="K")
        for feature, step in self.steps.items():
            cells[:, feature] = round_up(cells[:, feature], step)
        return cells

    def apply_to_tree(self, tree: Tree) -> Tree:
        """Return `tree` with its thresholds rounded to multiples of the steps, and with the monotonic directions."""
        tests = tree.tests.copy() if self.steps else tree.tests
        for feature, step in self.steps.items():
            is_feature = tests["feature"] == feature
            tests["threshold"][is_feature] = round_down(tests["threshold"][is_feature], step)
        return replace(tree, tests=tests, directions=self.directions)
