"""Sentences and labels about a whole model, shared by the views."""

import math

import numpy as np

from hornbeam.model.base import ALGORITHM_NAMES, BaseModel
from hornbeam.model.chaid_tests import compute_split_test
from hornbeam.model.conditions import collect_branches_to
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.layout import EDITED, EVERY_CHILD, REQUIRED, SEARCHED
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.objectives.significance import SIGNIFICANCE_LEVEL, GroupTest
from hornbeam.utils.formatting import describe_p_value, format_amount, format_count, format_number

_ORIGIN_NAMES = {SEARCHED: (), REQUIRED: ("required",), EDITED: ("edited",)}


def describe_size(model: BaseModel) -> str:
    if isinstance(model, Ensemble):
        return f"{format_count(model.split_count, 'split')} in {format_count(len(model.members), 'tree')}"
    [tree] = model.trees
    return f"{format_count(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.depth}"


def describe_origin(model: Model) -> str:
    return f"{ALGORITHM_NAMES[model.algorithm]} tree from {format_count(model.tree.nodes[0].count, 'row')}"


def format_heading(model: BaseModel) -> str:
    if isinstance(model, Ensemble):
        return f"{ALGORITHM_NAMES[model.algorithm]} from {format_count(model.row_count, 'row')}: {describe_size(model)}"
    return f"{describe_origin(get_fitted_model(model))}: {describe_size(model)}"


def describe_missing_values(model: Model) -> str:
    """Describe how `model` routes missing values, in addition to what its branch conditions state."""
    if len(model.tree) == 1:
        return ""
    if model.tree.nodes[0].missing_child == EVERY_CHILD:
        return "A missing value goes down every branch, in proportion to its rows."
    if model.has_surrogates:
        return "A missing value follows the split's surrogates, or else the larger branch."
    return "A missing value takes the branch that names it, or else the larger one."


def format_group_test(test: GroupTest) -> str:
    """Return a text such as "χ² 12.4, df 2" or "F 8.1, df 2 and 97"."""
    statistic = f"{format_number(float(test.statistic))}, df {int(test.degrees)}"
    if test.error_degrees is None:
        return f"χ² {statistic}"
    return f"F {statistic} and {format_amount(float(test.error_degrees))}"


def format_split_test(model: Model, node: int) -> str:
    """Return the statistic and the degrees of freedom of the split at `node`, if CHAID's test chose the splits."""
    return format_group_test(compute_split_test(model.tree, node)) if model.algorithm == "chaid" else ""


def list_test_facts(model: Model, node: int) -> list[str]:
    """Return `format_split_test` and the adjusted p-value, or nothing if the former is empty."""
    return [test, describe_p_value(model.p_values[node])] if (test := format_split_test(model, node)) else []


def list_split_marks(model: Model) -> list[str]:
    """Return a suffix per node of `model`. A split's first branch has any manual origin, and CHAID's test."""
    tree, marks = model.tree, [""] * len(model.tree)
    origins = tree.origin
    for node in np.flatnonzero(~tree.is_leaf if model.algorithm == "chaid" else origins != SEARCHED).tolist():
        facts = [*_ORIGIN_NAMES[origins[node]], *list_test_facts(model, node)]
        marks[tree.nodes["first_child"][node]] = f" [{', '.join(facts)}]"
    return marks


def describe_split_evidence(model: Model, node: int) -> str:
    """Return a sentence with the p-value of the split at `node`, or an empty text if that is unknown."""
    if math.isnan(p_value := model.p_values[node]):
        return ""
    remark = "" if p_value < SIGNIFICANCE_LEVEL else " Chance could explain it."
    facts = list_test_facts(model, node) or [describe_p_value(p_value)]
    return f"Its split has {', '.join(facts)}, adjusted for the search.{remark}"


def describe_split(model: Model, node: int) -> str:
    """Return the condition of the first branch of `node` or, if it has more than two, the name of its column."""
    children = model.tree.children(node)
    condition = collect_branches_to(model, [children.start])[children.start].condition
    assert condition is not None
    return condition.text(6) if len(children) == 2 else condition.column.name
