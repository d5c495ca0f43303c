"""Progress on stderr: bars on a terminal, and a line for each finished step in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from align_eval.harness._failure import log


class Step:
    def __init__(self, bars: Any, name: str, total: int) -> None:
        self._bars, self._name, self._total, self._done = bars, name, total, 0
        self._id = bars.add_task(name, total=total) if bars else None

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._bars:
            self._bars.update(self._id, completed=self._done, visible=self._done < self._total)
        if not self._bars or self._done >= self._total:
            log.info("%s: %d of %d", self._name, self._done, self._total)


@contextmanager
def progress() -> Iterator[Any]:
    """Rich's bars, or None if nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        yield bars
