"""A trace of a fit's pruning. The fit is repeated, and the code that prunes records what it computes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.explanation.pruning_tables import CostComplexityTable, DecisionTable, PessimisticTable, ValidationTable
from hornbeam.explanation.text import export_text, find_readable_depth
from hornbeam.learners.configuration import adapt_to_exposure, check_settings, get_model_settings
from hornbeam.learners.fit import check_validation, fit_inputs
from hornbeam.learners.inputs import FitInputs, read_inputs
from hornbeam.learners.settings import Settings
from hornbeam.model.durations import accept_duration
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.redaction import restore_columns
from hornbeam.model.tree import Tree
from hornbeam.presentation.descriptions import describe_size
from hornbeam.presentation.tables import Layout, Report
from hornbeam.pruning.records import PessimisticRecord, PruningRecord, ValidationRecord
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count

_MAX_PRINTED_NODES = 70


def _build_tree_layout(title: str, model: Model, node_numbers: bool) -> Layout:
    depth = find_readable_depth(model.tree, _MAX_PRINTED_NODES)
    lines = export_text(model, max_depth=depth, max_levels=8, node_numbers=node_numbers).split("\n")
    return [], [[f"{title}: {describe_size(model)}"], *([line] for line in lines)], []


@dataclass(frozen=True, repr=False)
class PruningTrace(Report):
    """Every decision of one pruning. Nodes have their numbers in the tree before pruning, which is printed first."""

    _table: DecisionTable
    _pruned: Model

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the figures of each decision by column, in the order in which pruning made them."""
        rows = self._table.list_rows()
        return {name: [row.get(name) for row in rows] for name in (rows or [{}])[0]}

    def _list_layouts(self) -> list[Layout]:
        grown = self._table.grown
        if len(grown.tree) == 1:
            return [(["The tree grew no split, so there is nothing to prune."], [], [])]
        return [
            _build_tree_layout("Before pruning", grown, node_numbers=True),
            *self._table.list_layouts(),
            _build_tree_layout("After pruning", self._pruned, node_numbers=False),
        ]


def _is_same_tree(tree: Tree, other: Tree) -> bool:
    return np.array_equal(tree.feature, other.feature) and tree.has_same_totals(other)


def trace_fit(settings: Settings, inputs: FitInputs, expected: Model | None = None) -> PruningTrace:
    """Fit `inputs` and trace the pruning. Raise if that does not give the tree of any `expected` model."""
    if settings.pruning is None:
        raise ParameterError(t"the model has `pruning=None`, so there are no decisions to trace")
    if expected is not None and (expected.edits or expected.is_resized or not expected.is_reproducible):
        raise ValueError("this tree was edited, resized or imported, so no fit's pruning gives it")
    records: list[PruningRecord] = []
    model = fit_inputs(settings, inputs, ThreadPool(resolve_thread_count(settings.n_jobs)), records=records)
    if expected is not None and not _is_same_tree(model.tree, expected.tree):
        raise ParameterError(
            t"fitting these rows does not give the model's tree; pass the rows that it was fitted on, with the same "
            t"`X_val`, `sample_weight`, `groups` or `time`"
        )
    record = records[-1]
    grown = restore_columns(replace(model, tree=record.tree, sequence=None), inputs.dataset.schema)
    if isinstance(record, ValidationRecord):
        return PruningTrace(ValidationTable(grown, settings, record), model)
    if isinstance(record, PessimisticRecord):
        return PruningTrace(PessimisticTable(grown, settings, record), model)
    return PruningTrace(CostComplexityTable(grown, settings, record), model)


@accept_duration
def trace_pruning(
    model: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    sample_weight: Any = None,
    sample_weight_val: Any = None,
    exposure: Any = None,
    exposure_val: Any = None,
    groups: Any = None,
    time: Any = None,
) -> PruningTrace:
    """Return every decision of the pruning of `model`, with its arithmetic.

    The fit is repeated, so pass what `fit` was given.

    Args:
        model: An estimator with some `pruning`. If it is fitted, the rows must give its tree again.
        X: The training rows.
        y: Their target.
        X_val: The validation rows.
        y_val: Their target.
        sample_weight: The training rows' weights.
        sample_weight_val: Those of the validation rows.
        exposure: The training rows' exposure, if the model predicts rates.
        exposure_val: That of the validation rows.
        groups: A label per row. Rows that share one are held out together.
        time: A date or number per row. The latest rows are then held out.

    Examples:
        >>> from hornbeam import C45Classifier, datasets, trace_pruning
        >>> X, y = datasets.load_tennis()
        >>> decisions = trace_pruning(C45Classifier().fit(X, y), X, y).to_dict()
        >>> [round(decisions[name][-1], 2) for name in ("estimate_as_leaf", "estimate_as_subtree")]
        [6.76, 5.39]
    """
    is_estimator = isinstance(model, Settings)
    fitted = None if is_estimator and "model_" not in vars(model) else get_fitted_model(model, "a trace of pruning")
    settings = adapt_to_exposure(model if is_estimator or fitted is None else get_model_settings(fitted), exposure)
    check_settings(settings, X_val is not None, groups is not None, time is not None)
    check_validation(X_val, y_val, sample_weight_val)
    inputs = read_inputs(settings, X, y, sample_weight, groups=groups, time=time, exposure=exposure, like=fitted)
    if X_val is not None:
        inputs = inputs.with_validation_set(X_val, y_val, sample_weight_val, exposure_val)
    return trace_fit(settings, inputs, fitted)
