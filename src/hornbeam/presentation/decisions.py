"""A model's decisions: the table of cut-offs, and the sentences on their costs."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.model.base import BaseModel
from hornbeam.model.cutoffs import CutoffCounts
from hornbeam.model.model import Model
from hornbeam.objectives.costs import describe_costs
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_number, format_percent, wrap_text

_SHOWN_CUTOFFS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class CutoffRow(NamedTuple):
    cutoff: float
    accepted: float  # the share of the rows
    accepted_rate: float  # of the event
    declined_rate: float
    events_declined: float  # the share of the events
    cost: float  # per row, accepted or not; NaN without costs
    note: str

    def format_cells(self) -> list[str]:
        cutoff = "none" if self.cutoff == math.inf else format_percent(self.cutoff)
        return [
            cutoff,
            *map(format_percent, self[1:5]),
            "" if math.isnan(self.cost) else format_number(self.cost),
            self.note,
        ]


CUTOFF_HEADINGS = (
    "cut-off",
    "accepted",
    "rate among the accepted",
    "rate among the declined",
    "events declined",
    "cost",
    "",
)


def list_cutoff_rows(model: BaseModel, counts: CutoffCounts, is_abridged: bool) -> list[CutoffRow]:
    """Return a row for each cut-off that accepts other rows than the one before. Marked cut-offs are always there."""
    cutoffs, events, others, _ = counts
    accepted, total = events + others, events[-1] + others[-1]
    costs, notes = np.full(len(cutoffs), np.nan), defaultdict[int, list[str]](list)
    for name, cutoff in model.own_cutoffs.items():
        for index in np.flatnonzero(np.isclose(cutoffs, cutoff, rtol=1e-12, atol=0)).tolist():
            notes[index].append(name)
    notes[0].append("decline everyone")
    notes[len(cutoffs) - 1].append("accept everyone")
    is_round = np.isin(cutoffs, _SHOWN_CUTOFFS)
    if model.costs is not None and model.target.n_classes == 2:
        event = model.target.event or 0
        costs = (model.costs[event, 1 - event] * events + model.costs[1 - event, event] * (others[-1] - others)) / total
        tied = np.flatnonzero(costs <= costs.min() * (1 + 1e-12)).tolist()
        distances = abs(cutoffs - model.own_cutoffs["break-even"])
        notes[min(tied, key=lambda index: (index not in notes, not is_round[index], distances[index]))].append(
            "least cost"
        )
    shown = dict.fromkeys(accepted[list(notes)].tolist(), 0)  # by accepted weight: the index that stands for it
    for index in [*np.flatnonzero(is_round)[::-1].tolist(), *range(len(cutoffs) * (not is_abridged))]:
        shown.setdefault(accepted[index], index)
    with np.errstate(invalid="ignore"):
        shares = (
            accepted / total,
            events / accepted,
            (events[-1] - events) / (total - accepted),
            1 - events / events[-1],
        )
    figures = np.column_stack([cutoffs, *shares, costs]).tolist()
    return [CutoffRow._make([*figures[index], ", ".join(notes[index])]) for index in sorted({*notes, *shown.values()})]


def list_cutoff_notes(model: BaseModel, source: str) -> list[str]:
    notes = [
        f"A row is declined if its probability of {model.target.event_name} is at least the cut-off. "
        f"The figures are from {source}."
    ]
    if model.costs is not None and model.target.n_classes == 2:
        notes.append("The cost is per row. The least one is a little too good, because these rows chose it.")
    return notes


@dataclass(frozen=True, repr=False)
class CutoffTable(Report):
    """What each cut-off on the event's probability accepts, and what that costs. `rows` has a `CutoffRow` for each."""

    model: BaseModel
    source: str
    rows: list[CutoffRow]

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the columns of `CutoffRow`. The cut-off that accepts everyone is None, as is any unknown figure."""
        columns = zip(CutoffRow._fields, zip(*self.rows))
        return {
            name: [v if isinstance(v, str) or math.isfinite(v) else None for v in column] for name, column in columns
        }

    def _build_layout(self) -> Layout:
        has_costs = not math.isnan(self.rows[0].cost)
        cells = [list(CUTOFF_HEADINGS), *(row.format_cells() for row in self.rows)]
        cells = cells if has_costs else [[*row[:-2], row[-1]] for row in cells]
        above, below = describe_decisions(self.model), list_cutoff_notes(self.model, self.source)
        return wrap_paragraphs(above), cells, wrap_paragraphs(below)


def wrap_paragraphs(paragraphs: list[str]) -> list[str]:
    return [line for text in paragraphs for line in wrap_text(text).split("\n")]


def describe_decisions(model: BaseModel, cells: FeatureMatrix | None = None) -> list[str]:
    """Return the costs of `model` in words, and a caution if it decides alike for every leaf, or for all `cells`."""
    if model.costs is None:
        return []
    sentences = [describe_costs(model.costs, model.target)]
    if model.threshold is not None:
        sentences.append(f"The model's own threshold of {format_percent(model.threshold)} takes precedence.")
    if isinstance(model, Model):
        labels = np.unique(model.labels[model.tree.is_leaf])
    else:
        labels = np.empty(0, np.intp) if cells is None else np.unique(model.select_classes(model.predict_values(cells)))
    if len(labels) == 1:
        decision = f"it predicts {model.target.class_names[labels[0]]}"
        if model.target.n_classes == 2:
            decision = f"it declines {'everyone' if labels[0] == model.target.event else 'nobody'}"
        sentences.append(f"This model makes the same decision for every row: {decision}.")
    return sentences
