"""Tidy tree layout (after Reingold and Tilford, 1981): subtrees are as close as their contours allow."""

from collections.abc import Sequence

import numpy as np

from hornbeam.data.schema import Array


def compute_tidy_layout(children: Sequence[Sequence[int]], widths: Sequence[float], gap: float) -> list[float]:
    """Return each node's centre x, with the left edge at 0. In `children`, a parent must precede its children."""
    contours: dict[int, Array] = {}  # per subtree: (left, right) at each depth, relative to its root's centre
    offsets = [0.0] * len(widths)
    for node in reversed(range(len(widths))):
        merged_contour = np.empty((0, 2))
        for child in children[node]:
            contour = contours.pop(child)
            common_depth = min(len(merged_contour), len(contour))
            offsets[child] = (
                float((merged_contour[:common_depth, 1] - contour[:common_depth, 0]).max()) + gap
                if common_depth
                else 0.0
            )
            contour = contour + offsets[child]
            contour[:common_depth, 0] = merged_contour[:common_depth, 0]
            merged_contour = np.concatenate([contour, merged_contour[common_depth:]])
        midpoint = offsets[children[node][-1]] / 2 if children[node] else 0.0
        for child in children[node]:
            offsets[child] -= midpoint
        contours[node] = np.concatenate([[[-widths[node] / 2, widths[node] / 2]], merged_contour - midpoint])
    centres = [-float(contours[0][:, 0].min())] * len(widths)
    for node, child_nodes in enumerate(children):
        for child in child_nodes:
            centres[child] = centres[node] + offsets[child]
    return centres
