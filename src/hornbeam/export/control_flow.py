"""Linearization of a tree into chains of conditional statements, for the text formats."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.model.conditions import Condition, Split, Splits, build_unrouted_condition
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree


class Syntax(NamedTuple):
    """The functions that format one condition, and that join two expressions with AND or OR."""

    format_condition: Callable[[Condition], str]
    join_and: Callable[[str, str], str]
    join_or: Callable[[str, str], str]


def make_infix_syntax(format_condition: Callable[[Condition], str], and_operator: str, or_operator: str) -> Syntax:
    """Return a `Syntax` with infix operators, in which `and_operator` has higher precedence than `or_operator`."""
    return Syntax(format_condition, lambda a, b: f"({a}) {and_operator} ({b})", lambda a, b: f"{a} {or_operator} {b}")


class Statement(NamedTuple):
    """One statement. A `test` without a `leaf` opens a block; a `leaf` without a `test` closes one."""

    nesting: int
    test: str | None
    leaf: int | None


def format_branch_predicate(split: Split, child: int, syntax: Syntax) -> str:
    """Return an expression that is true exactly when `split` routes a row to `child`, including for missing values."""
    if len(split.tests) == 1:
        condition = split.get_branch_condition(child).with_missing(child == split.missing_child)
        if condition.above is None or condition.at_most is None:
            return syntax.format_condition(condition)
        return syntax.join_and(
            *map(syntax.format_condition, (condition._replace(at_most=None), condition._replace(above=None)))
        )
    expression = None
    for sides in reversed(split.tests):
        unrouted_condition = (
            build_unrouted_condition(sides)
            if sides[0].column.has_levels
            else sides[0]._replace(above=float("inf"), at_most=None)
        )
        is_unrouted, is_selected = (
            syntax.format_condition(unrouted_condition.with_missing(True)),
            syntax.format_condition(sides[child]),
        )
        if expression is not None:
            expression = syntax.join_or(is_selected, syntax.join_and(is_unrouted, expression))
        else:
            expression = syntax.join_or(is_selected, is_unrouted) if child == split.other_child else is_selected
    return str(expression)


def _compute_nesting_depths(tree: Tree) -> list[int]:
    """Return the block nesting depth of each subtree of `tree`: its Strahler number, at most log2 of its leaf count."""
    depths, first_children, child_counts = (
        [0] * len(tree),
        tree.nodes["first_child"].tolist(),
        tree.nodes["n_children"].tolist(),
    )
    for node in np.flatnonzero(child_counts)[::-1].tolist():
        child_depths = sorted(depths[first_children[node] : first_children[node] + child_counts[node]])
        depths[node] = max(child_depths[-1], child_depths[-2] + 1)
    return depths


def iter_statements(model: Model, syntax: Syntax) -> Iterator[Statement]:
    """Yield the statements for `model`. The most deeply nested child continues its parent's chain, with no test."""
    tree, splits, nesting_depths = model.tree, Splits(model), _compute_nesting_depths(model.tree)
    stack: list[tuple[int, int, str | None]] = [(0, 0, None)]
    while stack:
        node, nesting, test = stack.pop()
        children = tree.children(node)
        if test is not None or not children:
            yield Statement(nesting, test, None if children else node)
        if children:
            nesting += test is not None
            split, else_child = splits[node], children[-1]
            for child in children[-2::-1]:
                else_child = child if nesting_depths[child] > nesting_depths[else_child] else else_child
            stack.append((else_child, nesting, None))
            for child in children[::-1]:
                if child != else_child:
                    stack.append((child, nesting, format_branch_predicate(split, child - children.start, syntax)))


class FractionalBranch(NamedTuple):
    """A branch of a tree that has fractional instances."""

    parent: int
    child: int
    condition: Condition
    share: float  # the fraction of a row's weight that follows this branch if its value is missing
    is_heaviest: bool


def iter_fractional_branches(model: Model) -> Iterator[FractionalBranch]:
    tree, splits = model.tree, Splits(model)
    weights, heaviest_children = (
        tree.nodes["weight"].tolist(),
        tree.disable_fractional_routing().nodes["missing_child"].tolist(),
    )
    for node in range(len(tree)):
        if children := tree.children(node):
            for child_index, (child, condition) in enumerate(zip(children, splits[node].tests[0])):
                yield FractionalBranch(
                    node, child, condition, weights[child] / weights[node], child_index == heaviest_children[node]
                )
