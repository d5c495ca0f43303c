"""Progress on stderr: bars on a terminal, and a line for each finished step in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from align_eval._text import printable
from align_eval.harness._jobs import log

_LONG = 60
"""Work that takes so many seconds is announced, and a log then gets a line on it this often."""


class ProgressBar:
    """The progress of one step of the run. Without rich's `bars`, it is logged."""

    def __init__(self, bars: Any, name: str, total: int) -> None:
        self._bars, self._name, self._total, self._done = bars, name, total, 0
        self._id = bars.add_task(printable(name), total=total) if bars else None
        self._began = self._logged = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._bars:
            self._bars.update(self._id, completed=self._done, visible=self._done < self._total)
        if not self._bars or self._done >= self._total:
            log.info("%s: %d of %d", self._name, self._done, self._total)

    def announce(self, seconds: float, cores: int) -> None:
        """Announce the next piece of work if it is long. `seconds` are those of one core."""
        self._began = self._logged = time.monotonic()
        if seconds / cores >= _LONG:
            log.info("%s: about %s on %d core(s)", self._name, _duration(seconds / cores), cores)

    def show_partial(self, amount: int, share: float) -> None:
        """Show that `share` of the announced work is done. All of it will advance the bar by `amount`."""
        if self._bars:
            self._bars.update(self._id, completed=self._done + amount * share)
        elif share and (now := time.monotonic()) - self._logged >= _LONG:
            self._logged, left = now, (now - self._began) * (1 / share - 1)
            log.info("%s: %.0f%%, about %s left", self._name, 100 * share, _duration(left))


def _duration(seconds: float) -> str:
    return f"{max(seconds / 60, 1):.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bars() -> Iterator[Any]:
    """Rich's bars, or None if nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        yield bars
