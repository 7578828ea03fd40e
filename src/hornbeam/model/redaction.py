"""Redaction of user data: a model holds only the name and the kind of a column that it cannot use."""

from dataclasses import replace

import numpy as np

from hornbeam.data.schema import Column, Schema
from hornbeam.model.base import BaseModel
from hornbeam.model.model import Model

# Past either bound, a column's levels may name people and not groups.
_MAX_GROUP_COUNT, _MIN_ROWS_PER_GROUP = 30, 5
_FEW_LEVELS = 8  # are groups even in a tiny table, unless nearly every row has its own


def _may_identify(column: Column, row_count: float) -> bool:
    max_levels = np.clip(row_count / _MIN_ROWS_PER_GROUP, min(_FEW_LEVELS, 0.75 * row_count), _MAX_GROUP_COUNT)
    return column.kind == "category" and bool(len(column.levels) > max_levels)


def drop_identifying_splits(model: Model) -> Model:
    """Remove from the pruning sequence the splits on categories of many levels that the model's tree does not use."""
    if model.sequence is None:
        return model
    tree, columns = model.sequence.tree, model.schema.columns
    reserve_features = set(tree.used_features).difference(model.tree.used_features)
    features = [feature for feature in reserve_features if _may_identify(columns[feature], tree.nodes[0].count)]
    if not features:
        return model
    node_of_test = np.repeat(np.arange(len(tree)), tree.nodes["n_tests"])
    is_cut = np.zeros(len(tree), bool)
    is_cut[node_of_test[np.isin(tree.tests["feature"], features)]] = True
    tree, origin = tree.cut_at(is_cut)
    complexity = np.where(tree.is_leaf, 0.0, model.sequence.complexity[origin])
    return replace(model, sequence=replace(model.sequence, tree=tree, complexity=complexity))


def redact_columns[M: BaseModel](model: M) -> M:
    """Drop all but the name and kind of each column that neither the tree nor its pruning sequence splits on."""
    schema = model.schema
    usable = {*model.used_features, *((model.sequence or model).tree.used_features if isinstance(model, Model) else ())}
    if len(usable) == len(schema.columns):
        return model
    columns = tuple(column if i in usable else column.redact() for i, column in enumerate(schema.columns))
    shares = schema.missing_shares and tuple(
        share if i in usable else None for i, share in enumerate(schema.missing_shares)
    )
    return replace(model, schema=Schema(columns, schema.named, shares))


def restore_columns[M: BaseModel](model: M, schema: Schema) -> M:
    """Return `model` with its redacted columns taken from `schema`, which a table of all the columns has given."""
    pairs = zip(model.schema.columns, schema.columns)
    columns = tuple(inferred if saved.is_redacted else saved for saved, inferred in pairs)
    return replace(model, schema=replace(model.schema, columns=columns))
