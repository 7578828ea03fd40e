"""The workbench's response times on a million rows, compared with one depth-3 fit."""

import time
from functools import partial

import numpy as np

from benchmarks import generator
from benchmarks.timing import Comparison, time_call
from hornbeam import CARTClassifier, edit
from hornbeam.workbench.session import Session


def _time_request(session, action, node, **parameters):
    start = time.perf_counter()
    reply = session.handle_request({"action": action, "node": node, "version": session.version, **parameters})
    return time.perf_counter() - start, reply[action if action != "split" else "state"]


def _time_select_and_split(session, node):
    """Time selecting `node` (list the candidates, profile the best) and splitting it (preview the best, apply it)."""
    candidates_duration, (best, *_) = _time_request(session, "candidates", node)
    profile_duration, profile = _time_request(session, "profile", node, feature=best["feature"])
    preview_duration, preview = _time_request(session, "preview", node, feature=best["feature"], **profile["best"])
    return candidates_duration + profile_duration, preview_duration + _time_request(
        session, "split", node, text=preview["text"]
    )[0]


def _time_heaviest_path(X, y):
    session, node, times = Session(edit(CARTClassifier(), X, y, hold_out=0.2)), 0, []
    for _ in range(5):
        times.append(_time_select_and_split(session, node))
        tree = session.editor.current.tree
        node = max(tree.children(node), key=lambda child: tree.nodes[child].weight)
        times[-1] += (tree.nodes[tree.nodes[node].parent].count,)
    return times


def benchmark_requests(_, arguments):
    X, y = generator.generate_table(
        np.random.default_rng([arguments.seed, 1002]), 1_000_000, 20, 2, [1, 0, 0, 0, 0]
    ).to_arrays()
    fit_duration = time_call(partial(CARTClassifier(pruning=None, max_depth=3).fit, X, y))
    times = np.min([_time_heaviest_path(X, y) for _ in range(3)], axis=0)
    comparisons = []
    for depth in (0, 4):
        *durations, n_rows = times[depth]
        for operation, duration in zip(("Select a node", "Preview and apply a split"), durations):
            comparisons.append(
                Comparison(
                    f"{operation}, depth {depth}, {n_rows:,.0f} rows", duration, "our depth-3 fit", fit_duration, 1
                )
            )
    return comparisons
