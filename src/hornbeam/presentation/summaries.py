"""Selecting the summary that an objective asks for."""

from hornbeam.model.model import Model
from hornbeam.model.statistics import NodeStatistics, compute_node_statistics
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.class_summaries import ClassSummary, EventSummary
from hornbeam.presentation.node_summary import NodeSummary
from hornbeam.presentation.number_summaries import MedianSummary, NumberSummary, RateSummary
from hornbeam.presentation.survival_summary import SurvivalSummary

SUMMARY_STYLES: dict[str, type[NodeSummary]] = {
    "number": NumberSummary,
    "median": MedianSummary,
    "rate": RateSummary,
    "survival": SurvivalSummary,
    "class": ClassSummary,
    "event": EventSummary,
}


def summarize_statistics(statistics: NodeStatistics, scaled_to: list[int] | None = None) -> NodeSummary:
    return SUMMARY_STYLES[statistics.objective.summary_style](statistics, scaled_to)


def summarize_nodes(model: Model, dataset: Dataset | None = None, scaled_to: list[int] | None = None) -> NodeSummary:
    """Summarize the rows of `dataset` or, if it is None, the training rows."""
    return summarize_statistics(compute_node_statistics(model, dataset), scaled_to)
