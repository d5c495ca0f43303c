"""All that is wrong with the rows of a user's file, whether they come from a table, a matrix or arrays."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._user.cells import Coded
from align_eval.tasks._user.grid import CONVERTED, RETYPED, excerpt, listed, tidy
from align_eval.tasks._user.missing import Missing

MAX_CHARACTERS = 10_000
LOST_CHARACTER = "\ufffd"

_DEBRIS = ("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "```")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LISTED = 20

Rows = int | np.bool | Array
"""A row's position, or a mask of rows."""
Shown = str | Callable[[int], str]
"""What a message quotes of a row, or the function that gives it."""


class Lazy(Sequence[str]):
    """A text for each key, which is made when it is asked for. Few of a file's million origins ever are."""

    def __init__(self, make: Callable[[int], str], keys: Array) -> None:
        self._make, self._keys = make, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, at: Any) -> Any:
        keys = self._keys[at]
        return Lazy(self._make, keys) if np.ndim(keys) else self._make(int(keys))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class Findings:
    """For each cause, how often it was found and the first few places."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = defaultdict(list)

    def add(self, cause: str, places: Sequence[str]) -> None:
        if len(places):
            self.counts[cause] += len(places)
            self._places[cause] += places[: _LISTED - len(self._places[cause])]

    def lines(self, most: int) -> list[str]:
        return [
            f"{listed(self._places[cause], most, count)}: {cause}." for cause, count in self.counts.items()
        ]


class CheckedRows:
    """Problems pile up as rows are checked, and `finish` reports them all at once."""

    def __init__(self, request: Request, origins: Lazy) -> None:
        self._path, self.missing = request.path, Missing(request.options.get("missing"))
        self._problems, self._warnings = Findings(), Findings()
        self.notes: dict[str, int] = {}
        """Counts of what was left out, for the record."""
        self._set_rows(origins)

    def _set_rows(self, origins: Lazy) -> None:
        self.origins, self.is_kept = origins, np.ones(len(origins), bool)

    def refuse(self, row: Rows, cause: str, value: Shown = "") -> None:
        """Note a problem with a row, counted from 0 as in the columns, or with a mask's rows. `finish` raises it."""
        self._problems.add(cause, self._places(row, value))

    def warn(self, row: Rows, cause: str, value: Shown = "") -> None:
        """Note a doubt about a row, or about a mask's rows. `finish` logs it."""
        self._warnings.add(cause, self._places(row, value))

    def _places(self, rows: Rows, value: Shown) -> Lazy:
        def place(row: int) -> str:
            shown = value if isinstance(value, str) else value(row)
            return self.origins[row] + (f" ({excerpt(shown)})" if shown else "")

        return Lazy(place, np.flatnonzero(rows) if np.ndim(rows) else np.array([rows]))

    def check_texts(self, name: str, cells: Coded, *allowed: str) -> Coded:
        """The cells in NFC and without stray spaces. These faults may be `allowed`: blank, damaged and retyped."""
        words, faults = cells.changed(tidy), cells.changed(lambda cell: _fault(cell, allowed))
        for fault in filter(None, dict.fromkeys(faults.texts)):
            note = self.warn if fault.endswith("read as a space") else self.refuse
            note(faults.where(fault.__eq__), f"{name} {fault}", "" if "the limit" in fault else words.at)
        return words

    def check_numbers(
        self, name: str, values: Array, unclear: Array, cell: Shown, blank_ok: bool = False
    ) -> None:
        if not blank_ok:
            self.warn(np.isnan(values), f"{name} is missing")
        self.refuse(np.isinf(values), f"{name} is not a number", cell)
        cause = "may hold a decimal mark or a thousands separator. Write it as 1234 or 1.2340"
        self.refuse(unclear, f"{name} {cause}", cell)

    def refuse_codes(self, name: str, values: Array, codes: list[float]) -> None:
        if codes:
            self.refuse(
                np.isin(values, codes), f"{name} {self.missing.advice(codes)}", lambda at: f"{values[at]:.0f}"
            )

    def drop(self, row: Rows) -> None:
        self.is_kept[row] = False

    def kept(self, column: Sequence[Any]) -> list[Any]:
        return [value for value, is_kept in zip(column, self.is_kept.tolist(), strict=False) if is_kept]

    def check(self) -> None:
        """Raise every problem so far."""
        if count := self._problems.counts.total():
            lines = "\n  ".join(self._problems.lines(_LISTED))
            raise UsageError(f"{self._path} has {count} problem{'s' if count > 1 else ''}:\n  {lines}")

    def finish(self) -> dict[str, Any]:
        """Raise every problem, or log the warnings and return the kept rows' `origins`."""
        self.check()
        for line in self._warnings.lines(5):
            logging.getLogger("align_eval").warning(f"{self._path}, {line}")
        return {"origins": self.origins[self.is_kept]}


def _fault(cell: str, allowed: Sequence[str]) -> str:
    if not (word := tidy(cell)):
        return "" if "blank" in allowed else "is empty. Fill it in, or delete the row"
    if cell.startswith(RETYPED) and "retyped" not in allowed:
        return "is stored as a number, which may have lost its spelling. Download the file, and give its path"
    if cell.startswith(CONVERTED):
        return "is stored as a date, a formatted number or a list. Store it as text"
    if len(word) > MAX_CHARACTERS:
        return f"is longer than {MAX_CHARACTERS:,} characters, which is the limit"
    if word in _DEBRIS or (word == "#N/A" and "blank" not in allowed):
        return "is a spreadsheet's error message or a code fence"
    if _CONTROL.search(word):
        return "holds a control character. Remove it, or check the encoding"
    if LOST_CHARACTER in word and "damaged" not in allowed:
        return "lost a character to a wrong encoding. Restore it, or delete the row"
    return (
        "holds a tab or line break, which is read as a space" if re.search("[\t\r\n]", cell.strip()) else ""
    )
