"""What a job is, how it fails, and how jobs run in this process.

A job carries all its input and yields its results, so it needs no shared disk and can run on a cluster too.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from align_eval.core import AlignEvalError

log = logging.getLogger("align_eval")


@dataclass(frozen=True)
class Failure:
    """An error as a value, so that one failure does not stop the rest of the run."""

    reason: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        reason = str(error) if isinstance(error, AlignEvalError) else f"{type(error).__name__}: {error}"
        log.debug("A job failed:", exc_info=error)
        return cls(reason)


class Job(Protocol):
    @property
    def gpus(self) -> int: ...

    def run(self) -> Iterator[Any]: ...


class Work(Protocol):
    """The part of a job that stays in the driver: it makes the job when there is room, and takes its results."""

    def job(self) -> Job: ...

    def receive(self, result: Any) -> None: ...

    def fail(self, failure: Failure) -> None: ...


Executor: TypeAlias = Callable[[Iterable[Work]], None]


@contextmanager
def failing_alone(work: Work) -> Iterator[None]:
    """An error in the block fails this work, and the run goes on."""
    try:
        yield
    except OSError:  # a full disk would fail every later job too
        raise
    except Exception as error:
        work.fail(Failure.of(error))


def run_here(queue: Iterable[Work]) -> None:
    """Run one job at a time, in this process."""
    for work in queue:
        with failing_alone(work):
            for result in work.job().run():
                work.receive(result)
