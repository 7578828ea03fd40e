"""Each column's best split at a node, ranked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.engine.nodes import Node
from hornbeam.engine.steps import build_split, find_candidates
from hornbeam.learners.grower import Grower
from hornbeam.model.layout import EACH_LEVEL
from hornbeam.model.split_parser import to_split_expression
from hornbeam.model.tree import Tree
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_number
from hornbeam.utils.threads import ThreadPool


class SplitSuggestion(NamedTuple):
    """`split` is a string that `Editor.split` accepts. `gain` and `penalty` are per unit of the node's weight.

    For CHAID, they are the logarithms of 1 / p and of the Bonferroni multiplier.
    """

    column: str
    split: str
    gain: float
    penalty: float


@dataclass(frozen=True, repr=False)
class SplitSuggestions(Report):
    """A sequence of `SplitSuggestion`, in order of gain less penalty."""

    candidates: list[SplitSuggestion]

    def __len__(self) -> int:
        return len(self.candidates)

    def __getitem__(self, index: int) -> SplitSuggestion:
        return self.candidates[index]

    def __iter__(self) -> Iterator[SplitSuggestion]:
        return iter(self.candidates)

    def to_dict(self) -> dict[str, list[Any]]:
        return {name: [getattr(suggestion, name) for suggestion in self] for name in SplitSuggestion._fields}

    def _build_layout(self) -> Layout:
        if not self.candidates:
            return ["No column can split this node."], [], []
        rows = [
            [format_number(suggestion.gain), format_number(suggestion.penalty), suggestion.split] for suggestion in self
        ]
        return [], [["gain", "penalty", "split"], *rows], []


def suggest_splits(
    node: Node, grower: Grower, postprocess: Callable[[Tree], Tree], threads: ThreadPool
) -> SplitSuggestions:
    """Rank each column's best split at `node`. `postprocess` adjusts a split's threshold as in a fitted tree."""
    schema = grower.dataset.schema
    if (chaid := grower.chaid) is not None:
        return SplitSuggestions(
            [
                SplitSuggestion(
                    schema.names[result.feature],
                    chaid.to_split(result).text(schema),
                    0.0 - float(result.test.log_p_value),
                    result.log_adjustment,
                )
                for result in chaid.search_node(node)
            ]
        )
    search_result = find_candidates(node, None, threads)
    weight = float(node.record.weight)
    suggestions = []
    for index in np.argsort(-search_result.scores["penalized_gain"], kind="stable").tolist():
        score = search_result.scores[index]
        if score.penalized_gain == -np.inf:
            break
        split, name = postprocess(build_split(node, search_result, index)), schema.names[score.feature]
        text = name if split.tests[0].kind == EACH_LEVEL else to_split_expression(split).text(schema)
        suggestions.append(SplitSuggestion(name, text, float(score.gain) / weight, float(score.penalty) / weight))
    return SplitSuggestions(suggestions)
