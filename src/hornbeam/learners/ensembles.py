"""What every ensemble's learner puts into its model, apart from the trees."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Column, Target
from hornbeam.learners.binning import compute_thresholds
from hornbeam.learners.configuration import to_saved_settings, uses_deviance
from hornbeam.learners.in_memory import compute_missing_shares, is_indicator
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.pipeline import mark_indicators
from hornbeam.learners.settings import AnySettings
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.layout import CLASS_TOTAL, INTERVALS, NODE, SUBSET, TEST
from hornbeam.model.p_values import SampleDesign
from hornbeam.model.redaction import redact_columns
from hornbeam.model.statistics import NodeAggregator, sum_rows_by_node
from hornbeam.model.tree import Tree, build_level_routes
from hornbeam.objectives.costs import read_costs
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.links import Link, TweedieLink, get_link
from hornbeam.utils.threads import ThreadPool
from hornbeam.validation.design_effects import compute_design_effects

_BAND_QUANTILES = np.arange(1, 10) / 10


class TargetScale(NamedTuple):
    """The fit sees (y - center) / unit, so that its penalties and tolerances suit any target."""

    center: float
    unit: float

    def apply(self, dataset: Dataset) -> Dataset:
        return dataset if dataset.target.n_classes else replace(dataset, y=(dataset.y - self.center) / self.unit)


def select_link(settings: AnySettings, target: Target) -> Link:
    if target.n_classes:
        return get_link("logit" if target.n_classes == 2 else "softmax", 1.0)
    return get_link("log" if uses_deviance(settings) else "identity", target.power)


def build_row_fields(dataset: Dataset, threads: ThreadPool) -> dict[str, Any]:
    """Return the fields of a model that come from its training rows."""
    shares = compute_missing_shares(dataset, np.arange(len(dataset.schema.columns)), threads)
    return {
        "schema": replace(dataset.schema, missing_shares=shares),
        "baseline": dataset.baseline,
        "class_weight": dataset.class_factors,
        "has_sample_weights": dataset.has_sample_weights,
    }


def build_settings_fields(settings: AnySettings, target: Target) -> dict[str, Any]:
    """Return the fields of an ensemble that come from `settings` and `target`. Its bands are still empty."""
    costs, threshold = read_costs(getattr(settings, "costs", None), target), getattr(settings, "threshold", None)
    return {
        "target": target,
        "algorithm": settings.algorithm,
        "settings": to_saved_settings(settings, costs),
        "costs": costs,
        "weights_are_counts": settings.weights == "counts",
        "threshold": threshold and float(threshold),
        "bands": _build_band_tree(Column(""), np.empty(0), target.n_classes),
        "band_class": int(target.event != 0),
    }


def build_ensemble_fields(settings: AnySettings, inputs: FitInputs, threads: ThreadPool) -> dict[str, Any]:
    """Return the fields of an ensemble that are known before its trees are grown."""
    dataset, plan = inputs.dataset, inputs.plan
    design = SampleDesign(compute_design_effects(dataset, plan.time if plan.kind == "time" else plan.groups), False)
    fields = {"validation_kind": plan.kind, "design": design}
    return fields | build_settings_fields(settings, dataset.target) | build_row_fields(dataset, threads)


def _build_band_tree(column: Column, thresholds: Array, n_classes: int) -> Tree:
    """Return a tree without statistics that has a child for each level of `column`, or each range of `thresholds`."""
    child_count = len(column.levels) or len(thresholds) + 1
    child_count *= child_count > 1
    nodes, tests = np.zeros(1 + child_count, NODE), np.zeros(min(child_count, 1), TEST)
    nodes[["first_child", "n_children", "n_tests"]][0] = 1, child_count, len(tests)
    routes = build_level_routes(np.arange(child_count))
    if child_count and not column.levels:
        routes["value"] = -np.inf, *thresholds
    tests[["kind", "threshold", "n_routes"]] = SUBSET if column.levels else INTERVALS, np.nan, child_count
    return Tree(nodes, tests, routes, np.empty(0, CLASS_TOTAL), n_classes).cut_at()[0]


def _balance_totals[E: Ensemble](ensemble: E, dataset: Dataset, values: Array) -> tuple[E, Array]:
    """Scale the predicted `values` to the total of `dataset`, which only a canonical link reaches by itself."""
    if not isinstance(ensemble.link, TweedieLink):
        return ensemble, values
    factor = np.average(dataset.y, weights=dataset.weight) / np.average(values[:, 0], weights=dataset.weight)
    return replace(ensemble, base_scores=ensemble.base_scores + np.log(factor)), factor * values


def add_bands[E: Ensemble](ensemble: E, dataset: Dataset, values: Array) -> E:
    """Return `ensemble` with the rows of `dataset` in bands of their predicted `values`, balanced in total."""
    ensemble, values = _balance_totals(ensemble, dataset, values)
    column, cells = ensemble.band_column, ensemble.to_band_cells(values)
    thresholds = compute_thresholds(cells[:, 0], dataset.count, column, None, _BAND_QUANTILES)
    band_model = replace(ensemble, bands=_build_band_tree(column, thresholds, dataset.target.n_classes)).band_model
    # As in any tree, the weights include the class weights, and an exposure is relative to its unit.
    rows = replace(dataset, schema=band_model.schema, cells=cells, class_weight=None, exposure=None, duration=None)
    return replace(ensemble, bands=sum_rows_by_node(band_model, NodeAggregator(band_model, rows), rows.objective))


def complete_ensemble[E: Ensemble](ensemble: E, dataset: Dataset, values: Array) -> E:
    """Return `ensemble` with its bands and indicators from `dataset`, and without the columns that it does not use."""
    schema = mark_indicators(ensemble.schema, ensemble.tests, lambda feature: is_indicator(dataset.cells[:, feature]))
    return redact_columns(add_bands(replace(ensemble, schema=schema), dataset, values))
