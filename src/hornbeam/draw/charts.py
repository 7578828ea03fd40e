"""Charts about a model: its pruning sequence, its columns' importances, and the algorithms compared."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.draw.canvas import create_axes, get_text_properties, save_figure
from hornbeam.draw.labels import truncate_labels
from hornbeam.draw.palette import GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR, get_class_colour
from hornbeam.evaluation.comparison import Comparison
from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.params import get_training_loss_name
from hornbeam.learners.resize import get_pruning_sequence
from hornbeam.model.base import get_any_model
from hornbeam.model.model import Model, PruningSequence, get_fitted_model
from hornbeam.objectives.losses import BRIER, LOSS_NAMES
from hornbeam.pruning.weakest_link import compute_curve
from hornbeam.utils.formatting import escape_control_characters, format_count

_BLUE, _ORANGE = get_class_colour(0), get_class_colour(1)


def _render_chart(path: Any, ax: Any, height: float, draw: Callable[[Any], None]) -> Any:
    if hasattr(path, "add_patch"):
        path, ax = None, path
    axis = create_axes(height) if ax is None else ax
    draw(axis)
    axis.spines[["top", "right"]].set_visible(False)
    axis.spines[["left", "bottom"]].set_color(GRID_COLOUR)
    axis.tick_params(color=GRID_COLOUR, labelcolor=TEXT_COLOUR)
    if path is not None:
        save_figure(axis.figure, path)
    return axis.figure if ax is None else ax


def _set_row_labels(ax: Any, names: Sequence[str]) -> None:
    labels = truncate_labels(map(escape_control_characters, names), 40)
    ax.set_yticks(range(len(labels)), labels, **get_text_properties(labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def _compute_training_losses(model: Model, sequence: PruningSequence) -> tuple[str, Array]:
    """Return the name of the held-out loss, if there is one, and that loss on the training rows for each tree."""
    if sequence.loss == LOSS_NAMES[BRIER]:
        tree = sequence.tree
        weights = tree.nodes["weight"]
        squares = np.bincount(tree.node_of_total, tree.class_totals["weight"] ** 2, len(tree))
        losses = (weights - squares / np.where(weights > 0, weights, 1)) / weights[0]
        curve = compute_curve(tree, sequence.complexity, np.column_stack([np.ones(len(tree)), losses]))
        leaves, sums = curve.at(sequence.alpha).T
        return sequence.loss, np.where(leaves == sequence.leaves, sums, np.nan)  # the largest trees are not kept
    factor = 2 if sequence.loss.endswith("deviance") else 1  # the risk is half the deviance
    return sequence.loss or get_training_loss_name(get_model_settings(model)), factor * sequence.training_loss


def plot_pruning(model: Any, path: Any = None, *, ax: Any = None) -> Any:
    """Chart the training and held-out loss of each tree in the pruning sequence, and mark the model's.

    Takes a path (`.svg`, `.png`, `.pdf`) or a matplotlib axis. Returns the axis if given, else the figure.

    Examples:
        >>> from hornbeam import CARTClassifier, datasets, plot_pruning
        >>> figure = plot_pruning(CARTClassifier().fit(*datasets.load_watermelon()), "pruning.png")
    """
    fitted = get_fitted_model(model, "a chart of pruning")
    sequence, n_leaves = get_pruning_sequence(fitted), fitted.tree.n_leaves
    loss_name, training_loss = _compute_training_losses(fitted, sequence)

    def draw(ax: Any) -> None:
        leaves, loss, error = sequence.leaves, sequence.held_out_loss, sequence.standard_error
        marker = "o" if len(leaves) <= 40 else None
        if sequence.loss:
            ax.fill_between(leaves, loss - error, loss + error, color=_BLUE, alpha=0.15, linewidth=0)
            ax.plot(leaves, loss, color=_BLUE, marker=marker, markersize=4, label="held-out rows, ± a standard error")
        ax.plot(leaves, training_loss, color=_ORANGE, marker=marker, markersize=4, label="training rows")
        ax.axvline(
            n_leaves, color=MUTED_COLOUR, linestyle=":", label=f"this model: {format_count(n_leaves, 'leaf', 'leaves')}"
        )
        ax.set(xscale="log", xlabel="leaves", ylabel=loss_name, ylim=(0, None))
        ticks = [t for power in range(8) for t in (10**power, 2 * 10**power, 5 * 10**power) if t <= max(leaves[-1], 2)]
        ticks = ticks if len(ticks) <= 10 else ticks[::3]
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        ax.minorticks_off()
        ax.legend(frameon=False)

    return _render_chart(path, ax, 3.8, draw)


def plot_importances(model: Any, path: Any = None, *, ax: Any = None, max_columns: int = 20) -> Any:
    """Chart each used column's share of the decrease in impurity, largest first.

    Takes a path (`.svg`, `.png`, `.pdf`) or a matplotlib axis. Returns the axis if given, else the figure.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, plot_importances
        >>> figure = plot_importances(ID3Classifier().fit(*datasets.load_tennis()), "importances.svg")
    """
    fitted = get_any_model(model)
    used_features = np.argsort(-fitted.importances, kind="stable")[: max(np.count_nonzero(fitted.importances), 1)]
    names, shares = (
        [fitted.schema.names[i] for i in used_features[:max_columns]],
        fitted.importances[used_features[:max_columns]].tolist(),
    )
    if len(used_features) > max_columns:
        names, shares = [*names, f"({len(used_features) - max_columns:,} others)"], [*shares, 1 - sum(shares)]

    def draw(ax: Any) -> None:
        ax.bar_label(
            ax.barh(range(len(names)), shares, 0.7, color=_BLUE),
            [f"{share:.1%}" for share in shares],
            padding=3,
            color=MUTED_COLOUR,
        )
        ax.set(xlabel="share of the decrease in impurity", xticks=[], xlim=(0, 1.15 * max(*shares, 0.01)))
        _set_row_labels(ax, names)

    return _render_chart(path, ax, 0.9 + 0.3 * len(names), draw)


def plot_comparison(comparison: Comparison, path: Any = None, *, ax: Any = None) -> Any:
    """Chart the result of `compare`: each learner's score and its spread, with its size.

    Takes a path (`.svg`, `.png`, `.pdf`) or a matplotlib axis. Returns the axis if given, else the figure.

    Examples:
        >>> from hornbeam import compare, datasets, plot_comparison
        >>> figure = plot_comparison(compare(*datasets.load_watermelon()), "comparison.pdf")
    """

    def draw(ax: Any) -> None:
        for row, entry in enumerate(comparison.entries):
            colour = _BLUE if row + 1 < len(comparison.entries) else MUTED_COLOUR
            score, spread = (entry.auc, entry.auc_spread) if comparison.has_auc else (entry.score, entry.spread)
            ax.errorbar(score, row, xerr=spread, fmt="o", color=colour, capsize=3)
            note = f"{score:.3f}"
            if not np.isnan(entry.leaves):
                note += f", {format_count(round(entry.leaves), 'leaf', 'leaves')}"
            ax.annotate(note, (1.02, row), xycoords=("axes fraction", "data"), va="center", color=MUTED_COLOUR)
        metric = "AUC" if comparison.has_auc else comparison.metric
        ax.set_xlabel(f"{metric} over {comparison.n_folds} folds, ± a standard deviation")
        ax.grid(axis="x", color=GRID_COLOUR, linewidth=0.5)
        _set_row_labels(ax, [entry.algorithm for entry in comparison.entries])

    return _render_chart(path, ax, 1.0 + 0.45 * len(comparison.entries), draw)
