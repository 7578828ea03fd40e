"""Passing tasks of a few microseconds between threads inside a kernel, where waking a thread would take far longer.

Thread 0 leads: it offers task i in slot i. Thread i polls that slot, and the leader runs any task that nobody has
claimed. So the work never waits for a thread that is not running, and one thread alone can do it all.
"""

import threading
import time
from collections.abc import Callable

import numpy as np

from hornbeam.utils.arrays import Int64Array
from hornbeam.utils.intrinsics import compare_and_swap, load_atomically
from hornbeam.utils.jit import inline
from hornbeam.utils.threads import ThreadPool

_EMPTY, _OFFERED, _CLAIMED = range(3)
_STRIDE = 16  # so that each slot has cache lines of its own
_MAX_POLLS = 500_000  # a few hundred microseconds
_IDLE_SECONDS = 1e-4


def allocate_slots(count: int) -> Int64Array:
    return np.zeros(count * _STRIDE, np.int64)


@inline
def offer_task(slots: Int64Array, index: int) -> None:
    compare_and_swap(slots, index * _STRIDE, _EMPTY, _OFFERED)


@inline
def claim_task(slots: Int64Array, index: int) -> bool:
    is_offered = load_atomically(slots, index * _STRIDE) == _OFFERED
    return is_offered and compare_and_swap(slots, index * _STRIDE, _OFFERED, _CLAIMED)


@inline
def poll_for_task(slots: Int64Array, index: int) -> bool:
    """Claim the next task in slot `index`. Return False if none comes soon."""
    for _ in range(_MAX_POLLS):  # noqa: SIM110, since Numba has no generator expressions
        if claim_task(slots, index):
            return True
    return False


@inline
def finish_task(slots: Int64Array, index: int) -> None:
    compare_and_swap(slots, index * _STRIDE, _CLAIMED, _EMPTY)


@inline
def wait_for_task(slots: Int64Array, index: int) -> None:
    while load_atomically(slots, index * _STRIDE) != _EMPTY:
        pass


def run_with_assistants(lead: Callable[[], None], assist: Callable[[int], None], threads: ThreadPool) -> None:
    """Call `lead`. Until it ends, each other thread calls `assist` with its index, and sleeps whenever that returns."""
    has_ended = threading.Event()

    def run_thread(index: int) -> None:
        while index and not (has_ended.is_set() or threads.stopped.is_set()):
            assist(index)
            time.sleep(_IDLE_SECONDS)
        if not index:
            lead()
            has_ended.set()

    threads.map(run_thread, range(threads.size))
