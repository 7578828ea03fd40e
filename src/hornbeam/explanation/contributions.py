"""What the explanations of a tree and of an ensemble share: a base value and each column's contribution, per row."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.base import BaseModel
from hornbeam.presentation.tables import Report

MAX_DISPLAYED_ROWS = 10


@dataclass(frozen=True, repr=False)
class Contributions[M: BaseModel, A](Report):
    """A sequence of per-row accounts. An output index selects a class's probability or a score."""

    model: M
    cells: Array
    base: Any
    contributions: Array

    @property
    def columns(self) -> list[str]:
        return self.model.schema.names

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[A]:
        return (self[row] for row in range(len(self)))

    @abstractmethod
    def __getitem__(self, row: int) -> A: ...

    def _rank_contributions(self, row: int, output_index: int) -> dict[str, float]:
        """Return the row's nonzero contributions by column name, in descending order of magnitude."""
        values = self.contributions[row].reshape(len(self.columns), -1)[:, output_index]
        return {self.columns[i]: float(values[i]) for i in np.argsort(-np.abs(values), kind="stable") if values[i]}

    def _build_table(self, predictions: Array, output_indices: Array) -> dict[str, list[Any]]:
        by_output = self.contributions.reshape(len(self), len(self.columns), -1)
        by_column = by_output[np.arange(len(self)), :, output_indices].T.tolist()
        table = {"prediction": predictions.tolist(), "base": np.ravel(self.base)[output_indices].tolist()}
        return table | {name + "_" * (name in table): values for name, values in zip(self.columns, by_column)}
