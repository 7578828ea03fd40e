"""The engine's search at one node: each column's best split, and the reason for the decision."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine import steps
from hornbeam.engine.nodes import Node
from hornbeam.engine.params import GAIN_RATIO, NO_PENALTY
from hornbeam.learners.c45 import C45
from hornbeam.learners.configuration import get_criterion_name, is_textbook
from hornbeam.learners.grower import Grower
from hornbeam.learners.params import uses_lookahead, uses_validation_set
from hornbeam.learners.postprocessing import adjust_column_thresholds
from hornbeam.model.conditions import Condition, Splits
from hornbeam.model.layout import EACH_LEVEL, REQUIRED, SEARCHED
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.presentation.tables import Layout
from hornbeam.utils.formatting import format_count


class Candidate(NamedTuple):
    """A column's best split. Scores are per unit of the node's weight, and None if it has no valid split."""

    column: str
    split: str
    threshold: Any = None
    candidates: int | None = None
    gain: float | None = None
    penalty: float | None = None
    split_information: float | None = None
    gain_ratio: float | None = None
    chosen: bool = False

    @property
    def penalized_gain(self) -> float:
        return (self.gain or 0.0) - (self.penalty or 0.0)


@dataclass
class NodeSearch:
    """The result of the engine's split search at one node of `model`."""

    model: Model
    grower: Grower
    node_index: int
    node: Node
    search_result: steps.Candidates

    @property
    def is_pure(self) -> bool:
        return bool(self.node.record.n_present < 2)

    @cached_property
    def _splits(self) -> list[Tree]:
        """The split of each of the search's scores."""
        indices = range(0 if self.is_pure else len(self.search_result.scores))
        return [
            self.grower.constraints.apply_to_tree(steps.build_split(self.node, self.search_result, i)) for i in indices
        ]

    @cached_property
    def best_conditions(self) -> dict[int, list[Condition]]:
        """By column, the condition of each branch of its best split."""
        return {
            int(score.feature): [
                side.with_missing(bool(score.missing_child == child))
                for child, side in enumerate(Splits(replace(self.model, tree=split)).get_child_conditions(0))
            ]
            for score, split in zip(self.search_result.scores, self._splits)
        }

    @cached_property
    def candidates(self) -> list[Candidate]:
        candidates = [Candidate(name, "no valid split") for name in self.model.schema.names]
        for index, score in enumerate([] if self.is_pure else self.search_result.scores):
            candidates[score.feature] = self._build_candidate(index)
        return candidates

    def _build_candidate(self, index: int) -> Candidate:
        score = self.search_result.scores[index]
        column = self.model.schema.columns[score.feature]
        split, sides = self._splits[index], self.best_conditions[score.feature]
        left = sides[0]
        text = left.format_comparison(most_levels=6)
        if split.tests[0].kind == EACH_LEVEL:
            text = f"a branch for each of {len(sides)} levels"
        elif column.kind != "category":
            text += f" (of {format_count(score.n_candidates, 'cut')})"
        weight = float(self.node.record.weight)
        gain = float(score.gain) / weight
        information = float(score.split_information) / weight
        penalty = None if self.grower.params.algorithm.penalty == NO_PENALTY else float(score.penalty) / weight
        ratio = None
        if get_criterion_name(self.grower.settings) == "entropy" and information > 0:
            ratio = max(gain - (penalty or 0), 0) / information
        threshold = None if left.at_most is None else column.decode_value(left.at_most)
        is_chosen = index == self.search_result.winner
        return Candidate(
            column.name, text, threshold, int(score.n_candidates), gain, penalty, information, ratio, is_chosen
        )

    def list_threshold_notes(self) -> tuple[str, ...]:
        """Return the reason why C4.5's tree may show another threshold than the winner's midpoint."""
        if self.model.algorithm != "c45" or self.is_pure or self.search_result.winner < 0:
            return ()
        split, schema = self._splits[self.search_result.winner], self.model.schema
        cells, rounded_features = self.grower.dataset.cells, self.grower.constraints.steps
        lowered = adjust_column_thresholds(split, C45, schema, lambda feature: cells[:, feature], rounded_features)
        column = schema.columns[split.tests[0].feature]
        midpoint, value = (column.format_for_reading(float(tree.threshold[0])) for tree in (split, lowered))
        if column.has_levels or midpoint == value:
            return ()
        subject = "Outside its textbook form, C4.5" if is_textbook(self.grower.settings) else "The tree"
        return (f"{subject} writes this cut as {value}, the table's largest value below the midpoint {midpoint}.",)

    @cached_property
    def _averaged_scores(self) -> Array:
        scores = self.search_result.scores[: len(self._splits)]
        is_left_out = self.grower.ranked.columns["is_left_out_of_average"][scores["feature"]]
        averaged: Array = scores[(scores["penalized_gain"] > -np.inf) & ~is_left_out]
        return averaged

    @cached_property
    def average_gain(self) -> float | None:
        """The gain that a column must reach to compete by its gain ratio, if the algorithm has that test."""
        if self.grower.params.algorithm.selection != GAIN_RATIO or not len(self._averaged_scores):
            return None
        return float(self._averaged_scores["penalized_gain"].mean() / self.node.record.weight)

    def _reaches_average(self, candidate: Candidate) -> bool:
        min_gain = (self.average_gain or 0.0) - self.grower.params.algorithm.average_gain_margin
        return candidate.penalized_gain >= min_gain

    def build_average_test(self) -> Layout | None:
        if self.average_gain is None:
            return None
        averaged = [self.candidates[feature] for feature in self._averaged_scores["feature"]]
        terms = " + ".join(f"{candidate.penalized_gain:.4f}" for candidate in averaged)
        lines = [f"average gain = ({terms}) / {len(averaged)} = {self.average_gain:.4f}"]
        margin = self.grower.params.algorithm.average_gain_margin
        lines += [f"As in J48, a gain may fall short of it by {margin:g}."] * (not is_textbook(self.grower.settings))
        has_penalties = any(candidate.penalty for candidate in self.candidates)
        rows = [["", "column", "gain less penalty" if has_penalties else "gain", "competes", "gain ratio"]]
        for candidate in (candidate for candidate in self.candidates if candidate.gain is not None):
            competes = self._reaches_average(candidate) and candidate.penalized_gain > 0
            cells = ["yes", f"{candidate.gain_ratio or 0:.4f}"] if competes else ["no", ""]
            rows.append(["*" * candidate.chosen, candidate.column, f"{candidate.penalized_gain:.4f}", *cells])
        return lines, rows, []

    def list_score_equations(self, candidate: Candidate, format_score: Callable[[float], str]) -> list[str]:
        """Return the steps from the gain of `candidate` to the score by which it competes."""
        gain, lines = format_score(candidate.penalized_gain), []
        if candidate.penalty:
            lines.append(
                f"gain less penalty = {format_score(candidate.gain or 0)} − {format_score(candidate.penalty)} = {gain}"
            )
        if self.average_gain is not None and candidate.gain_ratio:
            lines.append(f"gain ratio = {gain} / {candidate.split_information:.4f} = {candidate.gain_ratio:.4f}")
        return lines

    def describe_decision(self) -> str:
        if self.is_pure:
            return f"Growth stops: {self.model.objective.pure_node_description}."
        if not len(self.search_result.scores):
            return "Growth stops: no column separates the rows into branches that are large enough."
        if self.search_result.winner < 0:
            return "Growth stops: no column has a gain ratio above zero."
        selection_reason = self._explain_selection()
        feature = int(self.model.tree.feature[self.node_index])
        if feature == self.search_result.scores[self.search_result.winner].feature:
            return selection_reason
        if feature < 0:
            return f"{selection_reason} But the node is a leaf: {self._explain_leaf()}."
        column_name = self.model.schema.names[feature]
        return f"{selection_reason} The model splits on {column_name} here, because {self._explain_different_split()}."

    def _explain_selection(self) -> str:
        candidates = self.candidates
        scores = self.search_result.scores[self.search_result.scores["penalized_gain"] > -np.inf]
        valid_candidates = [candidates[feature] for feature in scores["feature"]]
        selected = candidates[self.search_result.scores[self.search_result.winner].feature]
        node = self.node.record
        if (average := self.average_gain) is not None:
            reason = f"of the columns with at least the average gain ({average:.4f}), it has the largest gain ratio"
            valid_candidates = list(filter(self._reaches_average, valid_candidates))
            equal_candidates = [
                candidate
                for candidate in valid_candidates
                if math.isclose(candidate.gain_ratio or 0, selected.gain_ratio or 0)
            ]
        else:
            reason = "it has the largest gain" + (" after the search penalty" if selected.penalty is not None else "")
            tolerance = node.tolerance / node.weight
            equal_candidates = [
                candidate
                for candidate in valid_candidates
                if abs(candidate.penalized_gain - selected.penalized_gain) <= tolerance
            ]
        tied_columns = [candidate.column for candidate in equal_candidates if candidate is not selected]
        if not tied_columns:
            return f"{selected.column} wins: {reason}."
        names = ", ".join(tied_columns if len(tied_columns) <= 5 else [*tied_columns[:5], "..."])
        return f"{selected.column} wins: {reason}. It ties with {names}, and comes first."

    def _explain_different_split(self) -> str:
        settings = self.grower.settings
        origin = self.model.tree.origin[self.node_index]
        if origin != SEARCHED:
            return "first_splits says so" if origin == REQUIRED else "a person chose that"
        causes = []
        if uses_lookahead(settings, self.grower.dataset.n_rows):
            causes.append("that leads to a better tree")
        if settings.max_features is not None:
            causes.append("max_features left it out")
        if settings.pruning == "pessimistic":
            causes.append("pruning raised a subtree to this place")
        if uses_validation_set(settings):
            causes.append("some rows were held out from growth")
        return " or ".join([*causes, "it was fitted on other rows or weights"])

    def _explain_leaf(self) -> str:
        settings, params = self.grower.settings, self.grower.params
        if settings.max_depth is not None and self.model.tree.nodes[self.node_index].depth >= settings.max_depth:
            return f"it is at max_depth={settings.max_depth}"
        if self.node.record.count < params.min_split:
            return f"a node needs {math.ceil(params.min_split)} rows to split"
        if self.search_result.scores[self.search_result.winner].gain < params.min_gain:
            return f"the gain is below min_impurity_decrease={settings.min_impurity_decrease}"
        causes = []
        if settings.max_leaf_nodes is not None:
            causes.append(f"max_leaf_nodes={settings.max_leaf_nodes} was reached")
        if params.algorithm.collapses:
            causes.append("its subtree did not lower the training errors")
        if settings.pruning is not None or not causes:
            causes.append("pruning removed its subtree")
        return ", or ".join(causes)
