"""Where jobs run. A job carries all its input and yields its results, so it needs no shared disk."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

from align_eval.harness._failure import Failure


class Job(Protocol):
    @property
    def gpus(self) -> int: ...

    def run(self) -> Iterator[Any]: ...


class Work(Protocol):
    """The runner's side of a job: it makes the job when there is room for it, and takes its results."""

    def job(self) -> Job: ...

    def receive(self, result: Any) -> None: ...

    def fail(self, failure: Failure) -> None: ...


Executor: TypeAlias = Callable[[Iterable[Work]], None]


def run_here(queue: Iterable[Work]) -> None:
    """One job at a time, in this process."""
    for work in queue:
        try:
            for result in work.job().run():
                work.receive(result)
        except OSError:  # a full disk would fail every later job too
            raise
        except Exception as error:
            work.fail(Failure.of(error))
