"""Task execution on the current Dask client, with cancellation of all remaining futures on exit."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import distributed


def create_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a delayed call of `function`. `arguments` that are not tasks are passed without being traversed."""
    return dask.delayed(function, pure=False)(
        *(a if dask.is_dask_collection(a) or isinstance(a, distributed.Future) else wrap_constant(a) for a in arguments)
    )


def wrap_constant(value: Any) -> Any:
    return (
        value
        if isinstance(value, int | float | str | None)
        else dask.delayed(_OpaqueValue(value).get_value, pure=False, traverse=False)()
    )


class _OpaqueValue:
    def __init__(self, value: Any) -> None:
        self.value = value

    def get_value(self) -> Any:
        return self.value


def reduce_tasks(function: Callable[..., Any], parts: Sequence[Any], fan_in: int = 2) -> Any:
    """Reduce `parts` with `function` in a fixed order, so that rounding does not depend on completion order."""
    while len(parts) > 1:
        parts = [create_task(function, *parts[i : i + fan_in]) for i in range(0, len(parts), fan_in)]
    return parts[0]


class ClusterSession:
    """The futures of one fit."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._futures: list[Any] = []

    @property
    def n_threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        """Compute `tasks`, and persist the results on the workers until the session closes."""
        persisted = self.client.persist(list(tasks))
        self._futures += distributed.futures_of(persisted)
        return list(persisted)

    def release(self, tasks: Sequence[Any]) -> None:
        """Stop keeping the results of `tasks`. The workers drop one when nothing else refers to it."""
        released_keys = {future.key for future in distributed.futures_of(list(tasks))}
        self._futures = [future for future in self._futures if future.key not in released_keys]

    def run(self, tasks: Sequence[Any]) -> list[Any]:
        futures = self.client.compute(list(tasks))
        try:
            return list(self.client.gather(futures))
        finally:
            self.client.cancel(futures)

    def close(self) -> None:
        self.client.cancel(self._futures)


@contextlib.contextmanager
def open_session() -> Iterator[ClusterSession]:
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "a Dask frame needs a Dask client: start one with distributed.Client(), or compute the frame"
        ) from None
    with contextlib.closing(ClusterSession(client)) as cluster_session:
        yield cluster_session
