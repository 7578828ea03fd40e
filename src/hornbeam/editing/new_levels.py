"""Extending a model with the levels that its training never saw, so that an edit can move them."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.encoding import match_columns, match_levels
from hornbeam.data.schema import UNSEEN, Column, Schema, level_to_text
from hornbeam.data.series import Series
from hornbeam.data.table import to_nonempty_frame
from hornbeam.model.layout import EACH_LEVEL, NODE
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree


def _extend_column(column: Column, series: Series) -> Column:
    matched = match_levels(series, column)
    levels = [level for level, count in zip(matched.levels, matched.level_rows()) if count]
    new_levels = sorted((level for level in levels if column.encode_level(level) == UNSEEN), key=level_to_text)
    if not new_levels:
        return column
    return replace(column, levels=(*column.levels, *(map(level_to_text, new_levels) if column.is_text else new_levels)))


def _add_branches(tree: Tree, schema: Schema) -> Tree:
    """Give each split that has a branch per level an empty branch for each new level of `schema`."""
    nodes, splits = tree.nodes.copy(), np.flatnonzero(~tree.is_leaf)
    splits = splits[tree.tests["kind"][nodes["first_test"][splits]] == EACH_LEVEL]
    nodes["n_children"][splits] = [len(schema.columns[feature].levels) for feature in tree.feature[splits]]
    nodes["first_child"][splits] = len(nodes) + np.cumsum(nodes["n_children"][splits]) - nodes["n_children"][splits]
    blocks = [nodes, *(np.zeros(count, NODE) for count in nodes["n_children"][splits])]
    for node, block in zip(splits.tolist(), blocks[1:]):
        block[: len(tree.children(node))] = nodes[tree.children(node)]
    return replace(tree, nodes=np.concatenate(blocks, dtype=NODE)).cut_at()[0]


def add_new_levels(model: Model, X: Any) -> Model:
    """Return `model` with the levels of `X` that it lacks. In a split of subsets they still take the default branch."""
    frame, schema = to_nonempty_frame(X), model.schema
    columns = tuple(
        _extend_column(column, frame[source]) if column.kind == "category" and not column.is_redacted else column
        for column, source in zip(schema.columns, match_columns(frame, schema))
    )
    if columns == schema.columns:
        return model
    schema = replace(schema, columns=columns)
    return replace(model, schema=schema, tree=_add_branches(model.tree, schema), sequence=None)
