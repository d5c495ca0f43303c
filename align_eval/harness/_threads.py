"""Spreads scoring over the cores. The kernels and LAPACK release the GIL, so threads share their work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")

reserved: int | None = None
"""On a Ray worker, the cores set aside for its job. Ray counts them, but enforces no limit."""


def cores() -> int:
    """How many cores this process may use, which a container or a cluster's scheduler can restrict."""
    return reserved or joblib.cpu_count()


@contextmanager
def threads(most: int) -> Iterator[Callable[[list[Callable[[], _T]]], list[_T]]]:
    """A function that runs calls on up to `most` threads. It empties the list, so each is freed when done."""

    def run(calls: list[Callable[[], _T]]) -> list[_T]:
        futures = [pool.submit(call) for call in calls]
        calls.clear()
        return [future.result() for future in futures]

    with _pool(most) as pool:
        yield run


def thread_map(
    most: int, function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any]
) -> Iterator[_T]:
    """`function(shared, piece)` for each piece, in order and as they come, from up to `most` threads."""
    with _pool(min(most, len(pieces))) as pool:
        yield from pool.map(partial(function, shared), pieces)


@contextmanager
def _pool(most: int) -> Iterator[ThreadPoolExecutor]:
    workers = max(min(most, cores()), 1)
    pool = ThreadPoolExecutor(workers)
    blas = ThreadpoolController().select(user_api="blas")
    allowed = [library["num_threads"] for library in blas.info()]  # such as by OPENBLAS_NUM_THREADS
    try:
        with blas.limit(limits=min([max(cores() // workers, 1), *allowed])):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
