"""Timing of calls and commands, and tables of speed ratios."""

import subprocess
import time
from typing import NamedTuple

from benchmarks import report

_LONG_RUN_SECONDS = 3.0  # warm-up time is negligible in a run this long


def time_call(function, time_budget=1.0, max_runs=15):
    """Return the minimum duration of `function` in seconds, for Hornbeam and its peers alike.

    Run it at least twice, until `time_budget` seconds or `max_runs` is reached. A long first run is not repeated.
    """
    durations = []
    while True:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
        has_enough = len(durations) > 1 and sum(durations) > time_budget
        if has_enough or len(durations) >= max_runs or durations[0] > max(_LONG_RUN_SECONDS, time_budget):
            return min(durations)


def time_command(*command, runs=5, **options):
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True, **options), 30, runs)


def format_duration(duration):
    return (
        f"{duration * 1e6:,.0f} µs"
        if duration < 1e-3
        else f"{duration * 1e3:,.1f} ms"
        if duration < 1
        else f"{duration:,.1f} s"
    )


class Comparison(NamedTuple):
    name: str
    hornbeam_seconds: float
    peer: str | None  # with None, `peer_seconds` is a time limit
    peer_seconds: float
    target: float | None = None

    @property
    def ratio(self):
        return self.peer_seconds / self.hornbeam_seconds


def format_ratio(ratio):
    return f"{ratio:.1f}x" if ratio >= 0.5 else f"{ratio:.2g}x"


def check_target(name, value, target):
    """Print whether `value` reaches `target`. Targets are for developers, and are never written to the docs."""
    if target is not None:
        print(f"{'met   ' if value >= target else 'MISSED'} {name}: {value:.2f}, for a target of {target:g}")


def report_comparisons(comparisons):
    for comparison in comparisons:
        check_target(comparison.name, comparison.ratio, comparison.target)
    rows = [
        [
            item.name,
            format_duration(item.hornbeam_seconds),
            *([item.peer, format_duration(item.peer_seconds), format_ratio(item.ratio)] if item.peer else [""] * 3),
        ]
        for item in comparisons
    ]
    return report.format_table(["Work", "Hornbeam", "Peer", "Its time", "Ratio"], rows)
