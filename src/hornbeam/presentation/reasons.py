"""Reason codes: for each row, the columns that raise its risk most, each as a condition that the row meets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.ensemble import TreeSum
from hornbeam.model.model import Model
from hornbeam.presentation.reason_plan import (
    LeafLookup,
    ReasonCodes,
    ReasonPlan,
    TextTable,
    ValueLookup,
    check_reason_target,
    plan_reasons,
)
from hornbeam.presentation.scorecard import Scorecard
from hornbeam.presentation.shap_values import ShapleyExplainer, describe_values
from hornbeam.utils import limits

_CELLS_PER_BATCH = 2_000_000


def _look_up(lookup: int | LeafLookup | ValueLookup, cells: FeatureMatrix, leaves: list[Array]) -> Array:
    if isinstance(lookup, int):
        return np.full(len(cells), lookup)
    if isinstance(lookup, LeafLookup):
        return np.asarray(lookup.results[leaves[lookup.tree_index]])
    conditions, results = zip(*lookup.cases)
    values = cells[:, conditions[0].feature]
    if not conditions[0].column.has_levels:
        masks = [condition.match_values(values) for condition in conditions]
        return np.asarray(np.select(masks, results, _look_up(lookup.default, cells, leaves)))
    distinct, indices = np.unique(values, return_inverse=True)
    cases = np.full(len(distinct), -1)
    for index, condition in reversed(list(enumerate(conditions))):
        cases[condition.match_values(distinct)] = index
    return np.where(cases[indices] < 0, _look_up(lookup.default, cells, leaves), np.take(results, cases)[indices])


def _select_texts(weights: Array, texts: Array, count: int) -> Array:
    """Return the `texts` of each row's `count` greatest positive `weights`, without repeats, and -1 after the last."""
    selected, rows = np.full((len(weights), count), -1), np.arange(len(weights))
    for rank in range(min(count, weights.shape[1])):
        best = weights.argmax(axis=1)
        selected[:, rank] = np.where(weights[rows, best] > 0, texts[rows, best], -1)
        weights = np.where(texts == texts[rows, best, None], 0, weights)
    return selected


def apply_plan(plan: ReasonPlan, cells: FeatureMatrix, count: int) -> Array:
    """Return `count` texts for each row of `cells`. None follows its last reason."""
    leaves = [model.apply(cells) for model in plan.trees]
    weights, texts = np.zeros((2, len(cells), len(plan.columns)), np.int64)
    for index, (_, lookups, text) in enumerate(plan.columns):
        weights[:, index] = sum(_look_up(lookup, cells, leaves) for lookup in lookups)
        texts[:, index] = _look_up(text, cells, leaves)
    return np.array([*plan.texts, None], object).take(_select_texts(weights, texts, count))


def _find_shapley_reasons(explainer: ShapleyExplainer, codes: ReasonCodes, cells: FeatureMatrix, count: int) -> Array:
    """A forest or a boosted model cuts a column too finely for ranges to help, so a reason is the row's own value."""
    model, table, weights = explainer.model, TextTable(codes, explainer.model.schema), explainer.compute_values(cells)
    weights = weights[:, :, model.target.event or 0] if explainer.is_by_class else weights
    texts = np.full(weights.shape, -1)
    for feature in model.used_features:
        column, rows = model.schema.columns[feature], np.flatnonzero(weights[:, feature] > 0)
        distinct, indices = np.unique(cells[:, feature][rows], return_inverse=True)
        signs = np.where(np.isnan(distinct) | (column.has_levels & (distinct < 0)), "is", "=")
        names = (f"{column.name} {sign} {text}" for sign, text in zip(signs, describe_values(column, distinct)))
        texts[rows, feature] = np.array([table.add(column, name) for name in names], np.int64)[indices]
    return np.array([*table.indices, None], object)[_select_texts(weights, texts, count)]


def list_reason_names(count: Any) -> list[str]:
    if not isinstance(count, int | np.integer) or not 1 <= count <= limits.MAX_REASONS:
        raise ValueError(f"the number of reasons must be a whole number from 1 to {limits.MAX_REASONS}, not {count!r}")
    return [f"reason_{rank}" for rank in range(1, count + 1)]


def create_reason_finder(
    explained: BaseModel | Scorecard, count: int, codes: ReasonCodes | None
) -> Callable[[FeatureMatrix], pl.DataFrame]:
    """Return a function from encoded rows to their reasons."""
    names = list_reason_names(count)
    if isinstance(explained, Model | TreeSum | Scorecard):
        find_texts = partial(apply_plan, plan_reasons(explained, codes))
    else:
        check_reason_target(explained)
        table = TextTable(codes or {}, explained.schema)
        prefixes = tuple(f"{name} {sign} " for name in explained.schema.names for sign in ("=", "is"))
        table.known_keys.update(key for key in table.codes if key.startswith(prefixes))
        table.check_keys()
        find_texts = partial(_find_shapley_reasons, ShapleyExplainer(explained), codes or {})
    return partial(_build_frame, find_texts, names)


def _build_frame(
    find_texts: Callable[[FeatureMatrix, int], Array], names: list[str], cells: FeatureMatrix
) -> pl.DataFrame:
    columns = find_texts(cells, len(names)).T.tolist()
    return pl.DataFrame(dict(zip(names, columns)), dict.fromkeys(names, pl.String))


def compute_reason_codes(
    model: Any, X: Any, count: int = 4, *, reason_codes: ReasonCodes | None = None
) -> pl.DataFrame:
    """Return each row's main reasons for a higher probability of the event, or a higher number, strongest first.

    The result is a Polars frame with the columns `reason_1` and so on. A reason is a condition that the row meets, on a
    column that raises its risk. A row with fewer than `count` such columns has nulls.

    Args:
        model: A fitted estimator, or a scorecard, whose reasons are the characteristics that cost the most points.
        X: The rows.
        count: The greatest number of reasons for a row.
        reason_codes: Your own texts, by condition or by column: `{"late > 0": "R1: Late payments", "income": "R2"}`.

    Examples:
        >>> from hornbeam import CARTClassifier, compute_reason_codes
        >>> X, y = {"late_payments": [0, 0, 1, 3]}, ["no", "no", "yes", "yes"]
        >>> compute_reason_codes(CARTClassifier(pruning=None).fit(X, y), X, 1)["reason_1"].to_list()
        [None, None, 'late_payments > 0', 'late_payments > 0']
    """
    explained = model if isinstance(model, Scorecard) else get_any_model(model)
    find_reasons = create_reason_finder(explained, count, reason_codes)
    cells = (explained.model if isinstance(explained, Scorecard) else explained).read(X)
    batch_size = max(_CELLS_PER_BATCH // cells.shape[1], 1)
    return pl.concat(find_reasons(cells[start : start + batch_size]) for start in range(0, len(cells) or 1, batch_size))
