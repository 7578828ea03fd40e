"""Parallel execution of kernels. Threads last for one call, so forks and concurrent fits are safe.

`concurrent.futures` is not used because its overhead adds 10% to 15% to small fits and predictions.
"""

import _thread
import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue

# Starting a thread costs about as much as processing this many elements.
_MIN_ELEMENTS_PER_THREAD = 60_000
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


class CancelledError(Exception):
    """Another thread of the same pool failed or was interrupted."""


@functools.cache
def _read_cpu_quota() -> int | None:
    """Return the container's CPU quota in cores, from Linux cgroups v2 or v1, or None if it has none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no quota
            quota, period = map(int, " ".join((_CONTROL_GROUPS / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def resolve_thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` to a thread count. joblib passes each worker's limit through `OMP_NUM_THREADS`."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    core_count = min(core_count, _read_cpu_quota() or core_count)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if limit.isdecimal() and int(limit) > 0:
        core_count = min(core_count, int(limit))
    return max(1, core_count + 1 + (n_jobs or -1))


@dataclass(frozen=True)
class ThreadPool:
    """A thread count, and a cancellation event that the threads share."""

    size: int = 1
    stopped: threading.Event = field(default_factory=threading.Event)

    def limit_size(self, size: int) -> ThreadPool:
        return ThreadPool(max(1, min(self.size, size)), self.stopped)

    def limit_by_work_size(self, element_count: int) -> ThreadPool:
        """Return a pool with at most `element_count // _MIN_ELEMENTS_PER_THREAD` threads, and at least one."""
        return self.limit_size(element_count // _MIN_ELEMENTS_PER_THREAD)

    def split_range(self, count: int, max_length: int | None = None) -> list[slice]:
        """Split `range(count)` into one slice per thread, or more if a slice would be longer than `max_length`."""
        n_slices = min(count, max(self.size, -(-count // (max_length or count or 1))))
        return [
            slice(start, stop) for start, stop in pairwise(count * i // max(n_slices, 1) for i in range(n_slices + 1))
        ]

    def run_concurrently[R](self, jobs: Sequence[Callable[[ThreadPool], R]]) -> list[R]:
        """Run `jobs` concurrently and divide the threads among them, which maximizes thread utilization."""
        pool_per_job = self.limit_size(self.size // max(len(jobs), 1))
        return self.map(lambda job: job(pool_per_job), jobs)

    def raise_if_cancelled(self) -> None:
        if self.stopped.is_set():
            raise CancelledError

    def map[T, R](self, function: Callable[[T], R], jobs: Sequence[T]) -> list[R]:
        """Apply `function` to `jobs`, using the calling thread as a worker too, and return the results in order."""
        if self.size == 1 or len(jobs) <= 1:
            return [function(job) for job in jobs]
        results: dict[int, R] = {}
        errors: list[BaseException] = []
        pending_indices = iter(range(1, len(jobs)))
        lock, completion_queue = threading.Lock(), SimpleQueue[None]()

        def claim_next_index() -> int | None:
            with lock:
                return next(pending_indices, None)

        def run_jobs(index: int | None) -> None:
            try:
                while index is not None:
                    self.raise_if_cancelled()
                    results[index] = function(jobs[index])
                    index = claim_next_index()
            except BaseException as error:
                errors.append(error)
                self.stopped.set()

        def run_worker(index: int | None) -> None:
            run_jobs(index)
            completion_queue.put(None)

        n_workers = min(self.size, len(jobs)) - 1
        try:
            for _ in range(n_workers):
                # `Thread.start` would wait for the thread to wake, which takes as long as a small job.
                _thread.start_new_thread(run_worker, (claim_next_index(),))
            run_jobs(0)
            for _ in range(n_workers):
                completion_queue.get()
        except BaseException:
            self.stopped.set()
            raise
        if errors:
            raise min(errors, key=lambda error: isinstance(error, CancelledError))  # prefer the root cause
        return [results[index] for index in range(len(jobs))]


SINGLE_THREAD_POOL = ThreadPool()
