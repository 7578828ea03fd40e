"""The table of cut-offs for a fitted model."""

from dataclasses import replace
from typing import Any

from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.cutoffs import CutoffCounts, count_cutoffs
from hornbeam.model.labeled_rows import read_labeled_rows
from hornbeam.objectives.classification import rank_class
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.presentation.decisions import CutoffTable, list_cutoff_rows
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.formatting import format_count


def get_cutoff_counts(model: BaseModel, X: Any, y: Any, sample_weight: Any) -> CutoffCounts | None:
    """Count the rows of `X` and `y` by cut-off or, if `X` is None, return the counts that `model` may have."""
    if X is None:
        return model.cutoffs
    if model.target.event is None:
        raise ParameterError(t"cut-offs are for the probability of one class, so they need classes and an `event`")
    rows = read_labeled_rows(model, X, y, sample_weight)
    ranking = rank_class(model.predict_values(rows.cells), rows, model.target.event)
    return count_cutoffs(
        ranking, list(model.own_cutoffs.values()), f"the {format_count(len(rows), 'row')} that were given"
    )


def add_cutoffs[M: BaseModel](model: M, scores: Scores, source: str) -> M:
    """Return `model` with the counts of the held-out rows in `scores`, if it has two classes."""
    if (ranking := scores.ranking) is None:
        return model
    if model.target.event == 0:
        ranking = Ranking(1 - ranking.scores[::-1], *(ranking[index][::-1] for index in (2, 1, 4, 3)))
    return replace(model, cutoffs=count_cutoffs(ranking, list(model.own_cutoffs.values()), source))


def tabulate_cutoffs(model: Any, X: Any = None, y: Any = None, sample_weight: Any = None) -> CutoffTable:
    """Return the share accepted, the event's rate among the accepted, and the cost, for each cut-off.

    Args:
        model: A fitted classifier. If it has `costs`, the cut-off of least cost is marked.
        X: Rows that it was not fitted on. A model that `hornbeam fit` saved has those of its estimate by default.
        y: Their target.
        sample_weight: Their weights.

    Examples:
        >>> from hornbeam import CARTClassifier, tabulate_cutoffs
        >>> X, y = [[0]] * 10 + [[1]] * 10, ["no"] * 17 + ["yes"] * 3
        >>> model = CARTClassifier(pruning=None, costs={("yes", "no"): 4}).fit(X, y)
        >>> [(row.cutoff, row.accepted, row.cost) for row in tabulate_cutoffs(model, X, y).rows if "least" in row.note]
        [(0.2, 0.5, 0.35)]
    """
    fitted = get_any_model(model)
    if (counts := get_cutoff_counts(fitted, X, y, sample_weight)) is None:
        raise ValueError(
            "cut-offs need held-out rows, which a model keeps only from the command's estimate for two classes, and "
            "only until it is pruned or edited; give some other rows"
        )
    return CutoffTable(fitted, counts.source, list_cutoff_rows(fitted, counts, is_abridged=True))
