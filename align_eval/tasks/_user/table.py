"""The table in a user's file: its cells as words, labels and numbers, and all that is wrong with them."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from align_eval.core import Request, UsageError
from align_eval.tasks._user.formats import FORMAT_OPTIONS, grids
from align_eval.tasks._user.grid import (
    MAX_COLUMNS,
    NUMBER,
    Converted,
    Grid,
    Retyped,
    excerpt,
    fold,
    limited,
    listed,
    tidy,
    usual_spellings,
)
from align_eval.tasks._user.header import Columns, title
from align_eval.tasks._user.missing import Missing

MAX_CHARACTERS = 10_000
LOST_CHARACTER = "\ufffd"

_DEBRIS = ("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "```")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ID = re.compile(r"(\S*\d\S*)?")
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
        columns = {f"{name}_column": "" for role in roles for name in role.split("|")}
        return FORMAT_OPTIONS | {"missing": None} | columns

    def __init__(self, request: Request, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self._path = request.path
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._dropped: set[int] = set()

        options = {**self.options(*required, *optional), **request.options}
        self.missing = Missing(options["missing"])
        self._columns = columns = Columns(required, optional, options)
        grid, header = columns.find(self._grids(options, columns), self._path)
        self._separator, self._header = grid.separator, header
        if grid.remark:
            logging.getLogger("align_eval").warning(f"{self._path}: {grid.remark}.")
        if len(header.cells) > MAX_COLUMNS:
            raise UsageError(f"{self._path} has more than {MAX_COLUMNS:,} columns, which is the limit.")

        titles = [title(cell) for cell in header.cells]
        located = columns.within(titles)
        self.names = {role: name for role, (name, _) in located.items()}
        """By which of its names each role was found."""
        self._positions = {role: position for role, (_, position) in located.items()}
        self.titles = {role: titles[position] for role, position in self._positions.items()}
        """What the file calls each role."""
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
        first, *more = self._separator.join(cells).split("\n")
        widths = {line.count(self._separator) + 1 for line in (first, *more)}
        if self._separator and more and width > 1 and widths == {len(header)}:
            return (
                "quotation marks join several rows into one. If they are just text, set quotes=false; "
                "if they enclose one cell, remove its line breaks"
            )
        return ""

    def __contains__(self, role: str) -> bool:
        """Whether the column is there, and not empty."""
        return role in self._positions and any(map(str.strip, self.cells(role)))

    def cells(self, column: str) -> list[str]:
        """The cells of a role or of one of the `extras`, as they are in the file."""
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

    def _refuse_rivals(self, role: str, fits: Callable[[str], object], numbered: bool = False) -> None:
        """Refuse a second column that the role could mean: by its name, and by a cell that `fits` the role.

        With `numbered`, `rating2` is a rival of `rating`.
        """
        if role in self._columns.renamed:
            return
        cause = (
            f"another column could be meant in place of '{self.titles[role]}'. "
            f"Choose with --task-arg {role}_column=NAME"
        )
        if numbered and "participant" in self._columns.roles:
            cause += (
                ". If each is a participant's, give each value a row of its own, and add a column participant"
            )
        for name in self.extras:
            stems = (name, re.sub(r"[ _]?\d+$", "", name)) if numbered else (name,)
            if not any(self._columns.is_name_of(role, stem) for stem in stems):
                continue
            if (cells := self.cells(name)) != self.cells(role) and any(fits(tidy(cell)) for cell in cells):
                self._problems[cause].append(f"{self._header.origin} ({excerpt(name)})")

    def words(self, role: str, *, blank_ok: bool = False, damaged_ok: bool = False) -> list[str]:
        """A column's text, in NFC and without stray spaces."""
        for row, cell in enumerate(self.cells(role)):
            if isinstance(cell, Retyped) and not blank_ok:
                cause = "is stored as a number, which may have lost its spelling. Download the file, and give its path"
                self.refuse(row, f"{self.names[role]} {cause}", cell)
        return self._texts(role, blank_ok, damaged_ok)

    def _texts(self, role: str, blank_ok: bool = False, damaged_ok: bool = False) -> list[str]:
        self._refuse_rivals(role, lambda cell: not _ID.fullmatch(cell))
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
            elif word in _DEBRIS or (word == "#N/A" and not blank_ok):
                self.refuse(row, f"{name} is a spreadsheet's error message or a code fence", word)
            elif _CONTROL.search(word):
                self.refuse(row, f"{name} holds a control character. Remove it, or check the encoding", word)
            elif LOST_CHARACTER in word and not damaged_ok:
                self.refuse(
                    row, f"{name} lost a character to a wrong encoding. Restore it, or delete the row", word
                )
            elif re.search("[\t\r\n]", cell.strip()):
                self.warn(row, f"{name} holds a tab or line break, which is read as a space", word)
        return words

    def labels(self, role: str) -> list[str]:
        """A column of names that repeat. `Animal`, `animal` and `animal.` all take the commonest spelling."""
        words = self._texts(role)
        labels = usual_spellings(words)
        for row, (word, label) in enumerate(zip(words, labels, strict=True)):
            if word != label:
                self.warn(row, f"{role} is read as '{label}'", word)
        return labels

    def codes(self, role: str) -> list[str]:
        """An optional column that only tells rows apart, so that a date or a formatted number will do."""
        if role not in self:
            return []
        self._refuse_rivals(role, bool)
        codes = [fold(cell) for cell in self.cells(role)]
        for row in (row for row, code in enumerate(codes) if not code):
            self.refuse(row, f"{role} is empty. Fill it in, or delete the row")
        return codes

    def numbers(self, role: str, *, blank_ok: bool = False) -> list[float]:
        """A column of numbers with a decimal point or comma. NaN marks a missing one."""
        if role in self.names:
            self._refuse_rivals(role, NUMBER.fullmatch, numbered=True)
        numbers = self.parsed(role, blank_ok=blank_ok)
        codes = self.missing.unnamed(np.array(numbers))
        for row in np.flatnonzero(np.isin(numbers, codes)).tolist():
            cause = f"{self.names.get(role, role)} {self.missing.advice(codes)}"
            self.refuse(row, cause, f"{numbers[row]:.0f}")
        return numbers

    def parsed(self, column: str, *, blank_ok: bool) -> list[float]:
        """As `numbers`, for a caller that looks for unnamed codes itself."""
        cells = [tidy(cell).replace("−", "-") for cell in self.cells(column)]
        absent = {cell for cell in set(cells) if cell in self.missing}
        given = {
            cell: float(cell.replace(",", ".")) for cell in set(cells) - absent if NUMBER.fullmatch(cell)
        }
        doubtful, name = self._doubtful([*given]), self.names.get(column, column)
        for row, cell in enumerate(cells):
            if cell in absent:
                if not blank_ok:
                    self.warn(row, f"{name} is missing")
            elif not math.isfinite(given.get(cell, math.nan)):
                self.refuse(row, f"{name} is not a number", cell)
            elif cell in doubtful:
                cause = "may hold a decimal mark or a thousands separator. Write it as 1234 or 1.2340"
                self.refuse(row, f"{name} {cause}", cell)
        return [given.get(cell, math.nan) for cell in cells]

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
        """Keep the first of the rows that agree in these columns, or without any, in every cell."""
        seen = set()
        whole_rows = (tuple(map(tidy, row.cells)) for row in self._rows)
        for row, key in enumerate(zip(*columns, strict=True) if columns else whole_rows):
            if key in seen and row not in self._dropped:
                self.warn(row, "left out as a copy of an earlier row")
                self.drop(row)
            seen.add(key)

    def kept(self, column: Sequence[Any]) -> list[Any]:
        return [value for row, value in enumerate(column) if row not in self._dropped]

    def check(self) -> None:
        """Raise every problem so far."""
        if self._problems:
            count = sum(map(len, self._problems.values()))
            lines = (f"\n  {listed(places, 20)}: {cause}." for cause, places in self._problems.items())
            raise UsageError(f"{self._path} has {count} problem{'s' if count > 1 else ''}:{''.join(lines)}")

    def finish(self) -> dict[str, Any]:
        """Raise every problem, or log the warnings and return the kept rows' `origins` and `columns`."""
        self.check()
        for cause, places in self._warnings.items():
            logging.getLogger("align_eval").warning(f"{self._path}, {listed(places, 5)}: {cause}.")
        return {
            "origins": self.kept([row.origin for row in self._rows]),
            "columns": {name: self.kept([*map(tidy, self.cells(name))]) for name in self.extras},
        }
