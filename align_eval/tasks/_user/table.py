"""The table in a user's file: its cells as words, labels and numbers, and all that is wrong with them."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from align_eval.core import Request, UsageError
from align_eval.tasks._user.formats import FORMAT_OPTIONS, grids
from align_eval.tasks._user.grid import (
    MAX_COLUMNS,
    Converted,
    Grid,
    excerpt,
    fold,
    limited,
    listed,
    tidy,
    usual_spellings,
)
from align_eval.tasks._user.header import Columns, title

MAX_CHARACTERS = 10_000

MISSING = ("", ".", "na", "<na>", "n/a", "#n/a", "nan", "null", "#null!", "none")
_MISSING_CODES = {sign * code for sign in (1, -1) for code in (99, 999, 9999)}
_DEBRIS = ("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "```")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """The rows under a header, in any form that the built-in tasks read.

    A column is known by its role, such as `item`, and is so named unless the option `item_column` is set.
    A role may have several names, as in `text|word`, and is then known by the first.
    Problems pile up as columns are read, and `finish` reports them all at once.

    Plugins may rely on `options`, `in`, `words`, `labels`, `numbers`, `refuse`, `warn` and `finish`.
    """

    @staticmethod
    def options(*roles: str) -> dict[str, Any]:
        """What a task that reads a table with these roles declares as its options."""
        return FORMAT_OPTIONS | {f"{name}_column": "" for role in roles for name in role.split("|")}

    def __init__(self, request: Request, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self._path = request.path
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._dropped: set[int] = set()

        options = {**self.options(*required, *optional), **request.options}
        columns = Columns(required, optional, options)
        grid, header = columns.find(self._grids(options, columns), self._path)
        self._separator = grid.separator
        if grid.remark:
            logging.getLogger("align_eval").warning(f"{self._path}: {grid.remark}.")
        if len(header.cells) > MAX_COLUMNS:
            raise UsageError(f"{self._path} has more than {MAX_COLUMNS:,} columns, which is the limit.")

        titles = [title(cell) for cell in header.cells]
        found = columns.within(titles)
        self.names = {role: name for role, (name, _) in found.items()}
        """By which of its names each role was found."""
        self._positions = {role: position for role, (_, position) in found.items()}
        for position in self._positions.values():
            if titles.count(titles[position]) > 1:
                self._problems[f"two columns are named '{titles[position]}'"].append(header.origin)
        self.extras: dict[str, int] = {}
        for position, name in enumerate(map(tidy, header.cells)):
            if name and position not in self._positions.values():
                taken = name in self.extras or name in self._positions
                self.extras[f"{name} ({position + 1})" if taken else name] = position

        self._rows = []
        for row in grid.rows if grid.keyed else limited(grid.rows, self._path):
            if fault := row.fault or ("" if grid.keyed else self._misfit(row.cells, titles)):
                self._problems[fault].append(row.origin)
            else:
                self._rows.append(row)
        if not self._rows and not self._problems:
            raise UsageError(f"{self._path} has no rows of data.")

    def _grids(self, options: dict[str, Any], columns: Columns) -> list[Grid]:
        return grids(self._path, options, columns.of_lines)

    def _misfit(self, cells: list[str], header: list[str]) -> str:
        width = len(header)
        while not header[width - 1]:
            width -= 1
        if len(cells) > len(header) or "".join(cells[width:]).strip():
            hint = (
                f", or quote the cell that holds '{self._separator}'" if self._separator in (",", ";") else ""
            )
            return f"more cells than the header has names. Name every column{hint}"
        if len(cells) >= width and all(title(cells[at]) == header[at] for at in self._positions.values()):
            return "the header is repeated. Keep one table in the file"
        return ""

    def __contains__(self, role: str) -> bool:
        """Whether the column is there, and not empty."""
        return role in self._positions and any(map(str.strip, self.cells(role)))

    def cells(self, column: str) -> list[str]:
        """Those of a role or of one of the `extras`, as they are in the file."""
        position = self._positions[column] if column in self._positions else self.extras[column]
        return [row.cells[position] if position < len(row.cells) else "" for row in self._rows]

    def refuse(self, row: int, cause: str, value: str = "") -> None:
        """Note a problem with a row, counted from 0 as in the columns. `finish` raises it."""
        self._problems[cause].append(self._place(row, value))

    def warn(self, row: int, cause: str, value: str = "") -> None:
        """Note a doubt about a row. `finish` logs it."""
        self._warnings[cause].append(self._place(row, value))

    def _place(self, row: int, value: str) -> str:
        return self._rows[row].origin + (f" ({excerpt(value)})" if value else "")

    def words(self, role: str, *, blank_ok: bool = False) -> list[str]:
        """A column's text, in NFC and without stray spaces."""
        words, name = [], self.names[role]
        for row, cell in enumerate(self.cells(role)):
            words.append(word := tidy(cell))
            if not word:
                if not blank_ok:
                    self.refuse(row, f"{name} is empty. Fill it in, or delete the row")
            elif isinstance(cell, Converted):
                cause = "is stored as a date, a formatted number or a list. Store it as text"
                self.refuse(row, f"{name} {cause}", word)
            elif len(word) > MAX_CHARACTERS:
                self.refuse(row, f"{name} is longer than {MAX_CHARACTERS:,} characters, which is the limit")
            elif word in _DEBRIS:
                self.refuse(row, f"{name} is a spreadsheet's error message or a code fence", word)
            elif _CONTROL.search(word):
                self.refuse(row, f"{name} holds a control character. Remove it, or check the encoding", word)
            elif re.search("[\t\r\n]", cell.strip()):
                self.warn(row, f"{name} holds a tab or line break, which is read as a space", word)
            elif "\ufffd" in word or word == "#N/A":
                self.warn(row, f"{name} looks damaged, and is read as it stands", word)
        return words

    def labels(self, role: str) -> list[str]:
        """A column of names that repeat. `Animal`, `animal` and `animal.` all take the commonest spelling."""
        words = self.words(role)
        labels = usual_spellings(words)
        for row, (word, label) in enumerate(zip(words, labels, strict=True)):
            if word != label:
                self.warn(row, f"{role} is read as '{label}'", word)
        return labels

    def codes(self, role: str) -> list[str]:
        """An optional column that only tells rows apart, so that a date or a formatted number will do."""
        codes = [fold(cell) for cell in self.cells(role)] if role in self else []
        for row in (row for row, code in enumerate(codes) if not code):
            self.refuse(row, f"{role} is empty. Fill it in, or delete the row")
        return codes

    def numbers(self, role: str, *, blank_ok: bool = False) -> list[float]:
        """A column of numbers with a decimal point or comma. NaN marks a missing one."""
        cells = [tidy(cell).replace("−", "-") for cell in self.cells(role)]
        doubtful = self._doubtful([cell for cell in cells if NUMBER.fullmatch(cell)])
        numbers = [float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan for cell in cells]
        usual = max(
            (abs(n) for n in numbers if n not in _MISSING_CODES and not math.isnan(n)), default=math.inf
        )
        role = self.names.get(role, role)
        for row, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
            if cell.lower() in MISSING:
                if not blank_ok:
                    self.warn(row, f"{role} is missing")
            elif not math.isfinite(number):
                self.refuse(row, f"{role} is not a number", cell)
            elif cell in doubtful:
                cause = "may hold a decimal mark or a thousands separator. Write it as 1234 or 1.2340"
                self.refuse(row, f"{role} {cause}", cell)
            elif abs(number) > 5 * usual:
                self.warn(
                    row, f"{role} is read as a number. If it is a code for a missing one, empty it", cell
                )
        return numbers

    def _doubtful(self, numbers: list[str]) -> set[str]:
        """The numbers like 1,234 and 1.234 whose meaning the rest of the column does not settle."""
        unclear = set(filter(_THOUSANDS.fullmatch, numbers))
        marks = {mark for mark in ".," for number in numbers if mark in number}
        proven = {mark for mark in ".," for number in numbers if mark in number and number not in unclear}
        if len(marks) == 1 and (unclear == set(numbers) or (marks == {"."} and self._separator != ";")):
            return set()  # either reading gives the same ranks, or nothing hints at decimal commas
        return {number for number in unclear if proven != {number[-4]}}

    def drop(self, row: int) -> None:
        self._dropped.add(row)

    def drop_repeats(self, *columns: Sequence[Hashable]) -> None:
        """Keep the first of the rows that agree in these columns: copies inflate every score."""
        seen = set()
        for row, key in enumerate(zip(*columns, strict=True)):
            if key in seen and row not in self._dropped:
                self.warn(row, "left out as a copy of an earlier row")
                self.drop(row)
            seen.add(key)

    def kept(self, column: Sequence[Any]) -> list[Any]:
        return [value for row, value in enumerate(column) if row not in self._dropped]

    def finish(self) -> dict[str, Any]:
        """Raise every problem, or log the warnings and return the kept rows' `origins` and `columns`."""
        if self._problems:
            count = sum(map(len, self._problems.values()))
            lines = (f"\n  {listed(places, 20)}: {cause}." for cause, places in self._problems.items())
            raise UsageError(f"{self._path} has {count} problem{'s' * (count > 1)}:{''.join(lines)}")
        for cause, places in self._warnings.items():
            logging.getLogger("align_eval").warning(f"{self._path}, {listed(places, 5)}: {cause}.")
        return {
            "origins": self.kept([row.origin for row in self._rows]),
            "columns": {name: self.kept([*map(tidy, self.cells(name))]) for name in self.extras},
        }
