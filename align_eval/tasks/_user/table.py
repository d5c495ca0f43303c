"""The table in a user's file: finding its header, and reading cells as words, labels and numbers."""

import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any

from align_eval.core import Request, UsageError
from align_eval.tasks._user.formats import MAX_COLUMNS, Converted, Grid, Row, grids, limited

MAX_CHARACTERS = 10_000
_HEADER_WITHIN = 50

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_DEBRIS = ("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "```")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """The rows under a header. Problems pile up as columns are read, and `finish` reports them all at once.

    A column is known by its role, such as `item`, and is so named unless the option `item_column` is set.
    """

    def __init__(self, request: Request, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self._path = request.path
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._warnings: dict[str, list[str]] = defaultdict(list)

        renamed = {role: request.options[f"{role}_column"] for role in (*required, *optional)}
        names = {role: _fold(name or role) for role, name in renamed.items()}
        needed = {role: name for role, name in names.items() if role in required or renamed[role]}
        if len(set(needed.values())) < len(needed):
            raise UsageError(f"The options name one column for two of {', '.join(needed)}.")
        line_column = names["text"] if list(required) == ["text"] else ""
        grid, header = _find_header(grids(self._path, request.options, line_column), needed, self._path)
        self._separator = grid.separator

        titles = [_tidy(cell) for cell in header.cells]
        if len(titles) > MAX_COLUMNS:
            raise UsageError(f"{self._path} has more than {MAX_COLUMNS:,} columns, which is the limit.")
        folded = [_fold(title) for title in titles]
        self._positions = {
            role: folded.index(name)
            for role, name in names.items()
            if role in needed or (name in folded and name not in needed.values())
        }
        for role in self._positions:
            if folded.count(names[role]) > 1:
                self._problems[f"two columns are named '{names[role]}'"].append(header.origin)
        self.extras: dict[str, int] = {}
        for position, title in enumerate(titles):
            if title and position not in self._positions.values():
                self.extras[f"{title} ({position + 1})" if title in self.extras else title] = position

        self._rows = []
        for row in limited(grid.rows, self._path):
            if fault := row.fault or ("" if grid.keyed else self._misfit(row.cells, folded)):
                self._problems[fault].append(row.origin)
            else:
                self._rows.append(row)
        if not self._rows and not self._problems:
            raise UsageError(f"{self._path} has no rows of data.")
        self._dropped: set[int] = set()

    def _misfit(self, cells: list[str], header: list[str]) -> str:
        width = len(header)
        while not header[width - 1]:
            width -= 1
        if len(cells) > len(header) or "".join(cells[width:]).strip():
            hint = (
                f", or quote the cell that holds '{self._separator}'" if self._separator in (",", ";") else ""
            )
            return f"more cells than the header has names. Name every column{hint}"
        if len(cells) >= width and all(_fold(cells[at]) == header[at] for at in self._positions.values()):
            return "the header is repeated. Keep one table in the file"
        return ""

    def __contains__(self, role: str) -> bool:
        """Whether the column is there, and not empty."""
        return role in self._positions and any(map(str.strip, self._cells(self._positions[role])))

    def _cells(self, position: int) -> list[str]:
        return [row.cells[position] if position < len(row.cells) else "" for row in self._rows]

    def refuse(self, row: int, cause: str, value: str = "") -> None:
        self._problems[cause].append(self._place(row, value))

    def warn(self, row: int, cause: str, value: str = "") -> None:
        self._warnings[cause].append(self._place(row, value))

    def _place(self, row: int, value: str) -> str:
        return self._rows[row].origin + (f" ({_excerpt(value)})" if value else "")

    def words(self, role: str, *, blank_ok: bool = False) -> list[str]:
        """A column's text, in NFC and without stray spaces."""
        words = []
        for row, cell in enumerate(self._cells(self._positions[role])):
            words.append(word := _tidy(cell))
            if not word:
                if not blank_ok:
                    self.refuse(row, f"{role} is empty. Fill it in, or delete the row")
            elif isinstance(cell, Converted):
                cause = "is stored as a date, a formatted number or a list. Store it as text"
                self.refuse(row, f"{role} {cause}", word)
            elif len(word) > MAX_CHARACTERS:
                self.refuse(row, f"{role} is longer than {MAX_CHARACTERS:,} characters, which is the limit")
            elif word in _DEBRIS:
                self.refuse(row, f"{role} is a spreadsheet's error message or a code fence", word)
            elif _CONTROL.search(word):
                self.refuse(row, f"{role} holds a control character. Remove it, or check the encoding", word)
            elif re.search("[\t\r\n]", cell.strip()):
                self.warn(row, f"{role} holds a tab or line break, which is read as a space", word)
            elif "\ufffd" in word or word == "#N/A":
                self.warn(row, f"{role} looks damaged, and is read as it stands", word)
        return words

    def labels(self, role: str) -> list[str]:
        """A column of names that repeat. `Animal`, `animal` and `animal.` all take the commonest spelling."""
        words = self.words(role)
        counts = Counter(words)
        spelling: dict[str, str] = {}
        for word in sorted(counts, key=lambda word: (-counts[word], len(word), not word.islower(), word)):
            spelling.setdefault(_fold(word).rstrip("."), word)
        labels = [spelling[_fold(word).rstrip(".")] for word in words]
        for row, (word, label) in enumerate(zip(words, labels, strict=True)):
            if word != label:
                self.warn(row, f"{role} is read as '{label}'", word)
        return labels

    def numbers(self, role: str) -> list[float]:
        """A column of numbers with a decimal point or comma. NaN marks a missing one."""
        cells = [_tidy(cell).replace("−", "-") for cell in self._cells(self._positions[role])]
        doubtful = self._doubtful([cell for cell in cells if _NUMBER.fullmatch(cell)])
        numbers = [float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan for cell in cells]
        for row, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
            if cell.lower() in _MISSING:
                self.warn(row, f"{role} is missing")
            elif not math.isfinite(number):
                self.refuse(row, f"{role} is not a number", cell)
            elif cell in doubtful:
                cause = "may hold a decimal mark or a thousands separator. Write it as 1234 or 1.2340"
                self.refuse(row, f"{role} {cause}", cell)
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
            lines = (f"\n  {_listed(places, 20)}: {cause}." for cause, places in self._problems.items())
            raise UsageError(f"{self._path} has {count} problem{'s' * (count > 1)}:{''.join(lines)}")
        for cause, places in self._warnings.items():
            logging.getLogger("align_eval").warning(f"{self._path}, {_listed(places, 5)}: {cause}.")
        return {
            "origins": self.kept([row.origin for row in self._rows]),
            "columns": {name: self.kept([*map(_tidy, self._cells(at))]) for name, at in self.extras.items()},
        }


def _find_header(candidates: list[Grid], needed: dict[str, str], path: str) -> tuple[Grid, Row]:
    """The first row that names every needed column. It settles the sheet and the separator too."""
    wanted = set(needed.values())
    found, misses = [], []
    for grid in candidates:
        for depth, row in enumerate(islice(grid.rows, 1 if grid.keyed else _HEADER_WITHIN)):
            missing = wanted - set(map(_fold, row.cells))
            if not missing:
                found.append((depth, grid, row))
                break
            misses.append((missing, depth, row))
    if len(sheets := [f"'{grid.sheet}'" for _, grid, _ in found if grid.sheet]) > 1:
        raise UsageError(
            f"{path} has a table on sheets {', '.join(sheets)}. Choose with --task-arg sheet=NAME."
        )
    if found:
        return min(found, key=lambda match: (match[0], -len(match[2].cells)))[1:]
    if not misses:
        raise UsageError(f"{path} is empty.")
    missing, _, row = min(misses, key=lambda miss: (len(miss[0]), miss[1], -len(miss[2].cells)))
    roles = [role for role, name in needed.items() if name in missing]
    raise UsageError(
        f"{path} has no column named {' or '.join(repr(needed[role]) for role in roles)}. The likeliest "
        f"header ({row.origin}) holds: {row.fault or _listed([_excerpt(cell) for cell in row.cells], 20)}. "
        f"Add or correct the header, or set {' '.join(f'--task-arg {role}_column=NAME' for role in roles)}."
    )


def _tidy(cell: str) -> str:
    # Zero-width spaces come with text pasted from the web, and byte-order marks with files joined end to end.
    return " ".join(unicodedata.normalize("NFC", cell).split()).strip(" \u200b\ufeff")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).lower()


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def _listed(values: list[str], most: int) -> str:
    return ", ".join(values[:most]) + (f" and {len(values) - most:,} more" if len(values) > most else "")
