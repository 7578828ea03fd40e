"""What each pruning method computed during a fit. `trace_pruning` lays these out."""

from typing import NamedTuple

from hornbeam.model.model import PruningSequence
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.pruning.validation import ValidationDecisions
from hornbeam.pruning.weakest_link import Risks
from hornbeam.utils.jit import Record


class ValidationRecord(NamedTuple):
    tree: Tree  # as grown
    decisions: ValidationDecisions
    held_out: Dataset


class PessimisticRecord(NamedTuple):
    tree: Tree  # as grown, and collapsed
    decisions: list[Record]  # of the type `DECISION`


class CostComplexityRecord(NamedTuple):
    sequence: PruningSequence  # with the whole tree as grown
    risks: Risks

    @property
    def tree(self) -> Tree:
        return self.sequence.tree


type PruningRecord = ValidationRecord | PessimisticRecord | CostComplexityRecord
