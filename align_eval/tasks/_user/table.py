"""The table in a user's file: its columns as words, labels and numbers."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._user import channels
from align_eval.tasks._user.cells import Cells, Coded, doubtful
from align_eval.tasks._user.checks import CheckedRows, Lazy
from align_eval.tasks._user.formats import FORMAT_OPTIONS, grids
from align_eval.tasks._user.grid import CELL, FAULT, NUMBER, excerpt, fold, listed, tidy, usual_spellings
from align_eval.tasks._user.header import EACH_A_PARTICIPANT, Columns, title

_ID = re.compile(r"(\S*\d\S*)?")
_Rows = Iterable[tuple[int, str]]

log = logging.getLogger("align_eval")


class Table(CheckedRows):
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
        super().__init__(request, Lazy(str, np.arange(0)))
        options = {**self.options(*required, *optional), **request.options}
        self._columns = columns = Columns(required, optional, options)
        wide = options.get("participant_columns")
        sought = Columns(required[:-1], optional, options) if wide else columns
        grid, header = sought.find(grids(self._path, options, columns.of_lines), self._path)
        self._grid, self._header = grid, grid.origin(header)
        names = [*map(tidy, header.cells)]
        rows = self._fitting(grid.below(header), names)
        if wide:
            names, rows, shared = self._one_answer_a_row(names, rows, wide)

        titles = [*map(title, names)]
        located = columns.within(titles)
        self.names = {role: name for role, (name, _) in located.items()}
        """By which of its names each role was found."""
        self._positions = {role: position for role, (_, position) in located.items()}
        self.titles = {role: titles[position] for role, position in self._positions.items()}
        """What the file calls each role."""
        for name in self.titles.values():
            if titles.count(name) > 1:
                self._problems.add(f"two columns are named '{name}'", [self._header])
        self.extras: dict[str, int] = {}
        for position, name in enumerate(names):
            if name and position not in self._positions.values():
                taken = name in self.extras or name in self._positions
                self.extras[f"{name} ({position + 1})" if taken else name] = position

        self._cells = Cells(rows, self._path)
        self._set_rows(Lazy(f"{grid.unit} {{}}".format, self._cells.row_numbers))
        if not grid.keyed:
            again = self._in_all(self.titles, lambda role, cell: title(cell) == self.titles[role])
            self.refuse(again, "the header is repeated. Keep one table in the file")
            self.remove(again)
        if wide:
            self.titles[columns.answer] = shared or self.titles[columns.answer]
        if not len(self._cells):
            self.check()
            raise UsageError(f"{self._path} has no rows of data.")

    def _fitting(self, rows: _Rows, names: list[str]) -> _Rows:
        """The rows that could be split into the header's cells. The others are problems."""
        mark = self._grid.separator
        width = len(names) if self._grid.keyed else CELL.join(names).rstrip().count(CELL) + 1
        hint = f", or quote the cell that holds '{mark}'" if mark in (",", ";") else ""
        for row in rows:
            number, text = row
            if text[0] == FAULT:
                fault = text[1:]
            elif text.count(CELL) >= len(names) or (
                width < len(names) and text.rstrip().count(CELL) >= width
            ):
                fault = f"more cells than the header has names. Name every column{hint}"
            elif (
                "\n" in text
                and mark
                and width > 1
                and _joins_rows(text.replace(CELL, mark), mark, len(names))
            ):
                fault = (
                    "quotation marks join several rows into one. If they are just text, set quotes=false; "
                    "if they enclose one cell, remove its line breaks"
                )
            else:
                yield row
                continue
            self._problems.add(fault, [f"{self._grid.unit} {number}"])

    def _one_answer_a_row(self, names: list[str], rows: _Rows, option: str) -> tuple[list[str], _Rows, str]:
        """The long form of a table with a column for each participant, and how all those columns' names start."""
        columns, roles = self._columns, self._columns.within([*map(title, names)])
        items = {names[position] for role, (_, position) in roles.items() if role != columns.answer}
        free = [name for name in names if name not in items and not channels.has_bookkeeping_name(name)]
        people = channels.named(option, [*filter(None, free)], "participant's column")
        log.info(f"{self._path}: the participants are {listed([*map(excerpt, people)], 10)}.")
        is_answer = np.isin(names, people)
        answers = np.flatnonzero(is_answer).tolist()
        others = [
            at
            for at in np.flatnonzero(~is_answer).tolist()
            if not columns.is_name_of(columns.answer, names[at])
        ]

        def long_form() -> Iterator[tuple[int, str]]:
            for number, text in rows:
                cells = text.split(CELL) + [""] * len(names)
                start = CELL.join([cells[at] for at in others])
                for at in [at for at in answers if cells[at]] or answers[:1]:
                    yield number, f"{start}{CELL}{names[at]}{CELL}{cells[at]}"

        header = [
            *(names[at] for at in others),
            columns.title_of("participant"),
            columns.title_of(columns.answer),
        ]
        return header, long_form(), fold(os.path.commonprefix(people))  # noqa: RUF071

    def _in_all(self, columns: Iterable[str], test: Callable[[str, str], bool]) -> Array:
        """The rows whose cells pass the test in all these columns."""
        rows = np.ones(len(self._cells), bool)
        for column in columns:
            if rows.any():
                rows &= self.column(column).where(partial(test, column))
        return rows

    def remove(self, rows: Array) -> None:
        """As if the file did not have them. Unlike `drop`, it numbers the rows anew."""
        if rows.any():
            self._cells.keep(~rows)
            self._set_rows(self.origins[~rows])

    def leave_out_other_rows(
        self, items: Sequence[str], answers: Sequence[str], chosen: bool = False
    ) -> None:
        """Leave out a trial log's rows with neither an item nor an answer. Call it before any column is read.

        An answer is a number, or with `chosen` one of the file's items.
        """
        rows = self._in_all(items, lambda _, cell: cell in self.missing or tidy(cell) == "END OF FILE")
        if rows.any() and chosen:
            columns = [self.column(role) for role in items]
            words = {
                fold(column.texts[code]) for column in columns for code in np.unique(column.codes[~rows])
            }
            rows &= self._in_all(answers, lambda _, cell: fold(cell) not in words)
        elif rows.any():
            rows &= ~np.isfinite(self._numbers(answers)[0]).any(axis=1)
        if rows.any() and not rows.all():
            self.warn(rows, "left out, since there is neither an item nor an answer")
            self.notes["rows_without_items"] = int(rows.sum())
            self.remove(rows)

    def __contains__(self, role: str) -> bool:
        """Whether the column is there, and not empty."""
        return role in self._positions and any(map(str.strip, self.column(role).texts))

    def _position(self, column: str) -> int:
        return self._positions[column] if column in self._positions else self.extras[column]

    def column(self, column: str) -> Coded:
        return self._cells.column(self._position(column))

    def _numbers(self, columns: Sequence[str]) -> tuple[Array, Array]:
        return self._cells.numbers([*map(self._position, columns)], self.missing)

    def cells(self, column: str) -> list[str]:
        """The cells of a role or of one of the `extras`, as they are in the file."""
        return self.column(column).changed(lambda cell: cell.lstrip(" ")).tolist()

    def _refuse_rivals(self, role: str, fits: Callable[[str], object], numbered: bool = False) -> None:
        """Refuse a second column that the role could mean: by its name, and by a cell that `fits` the role.

        With `numbered`, `rating2` is a rival of `rating`.
        """
        if role in self._columns.renamed:
            return
        wide = f"{EACH_A_PARTICIPANT}. Otherwise choose" if role == self._columns.answer else "Choose"
        remedy = f"{wide} with --task-arg {role}_column=NAME"
        cause = f"another column could be meant in place of '{self.titles[role]}'. {remedy}"
        for name in self.extras:
            stems = (name, re.sub(r"[ _]?\d+$", "", name)) if numbered else (name,)
            if not any(self._columns.is_name_of(role, stem) for stem in stems):
                continue
            if (cells := self.cells(name)) != self.cells(role) and any(
                fits(tidy(cell)) for cell in set(cells)
            ):
                self._problems.add(cause, [f"{self._header} ({excerpt(name)})"])

    def coded(self, role: str, *allowed: str) -> Coded:
        """As `words`, for a column in which they repeat."""
        self._refuse_rivals(role, lambda cell: not _ID.fullmatch(cell))
        return self.check_texts(self.names[role], self.column(role), *allowed)

    def words(self, role: str, *, blank_ok: bool = False, damaged_ok: bool = False) -> list[str]:
        """A column's text, in NFC and without stray spaces."""
        allowed = {"blank": blank_ok, "retyped": blank_ok, "damaged": damaged_ok}
        return self.coded(role, *filter(allowed.get, allowed)).tolist()

    def labels(self, role: str) -> list[str]:
        """A column of names that repeat. `Animal`, `animal` and `animal.` all take the commonest spelling."""
        words = self.coded(role, "retyped").tolist()
        usual = usual_spellings(Counter(words))
        for row, word in enumerate(words):
            if word != usual[word]:
                self.warn(row, f"{role} is read as '{usual[word]}'", word)
        return [usual[word] for word in words]

    def codes(self, role: str) -> list[str]:
        """An optional column that only tells rows apart, so that a date or a formatted number will do."""
        if role not in self:
            return []
        return self.identifiers(role).tolist()

    def identifiers(self, role: str) -> Coded:
        self._refuse_rivals(role, bool)
        codes = self.column(role).changed(fold)
        self.refuse(~codes.where(bool), f"{role} is empty. Fill it in, or delete the row")
        return codes

    def numbers(self, role: str, *, blank_ok: bool = False) -> list[float]:
        """A column of numbers with a decimal point or comma. NaN marks a missing one."""
        return self.values(role, blank_ok=blank_ok).tolist()

    def values(self, column: str, *, blank_ok: bool = False) -> Array:
        """As `numbers`, in an array."""
        if column in self.names:
            self._refuse_rivals(column, NUMBER.fullmatch, numbered=True)
        values = self.array([column], blank_ok=blank_ok)[:, 0]
        self.refuse_codes(self.names.get(column, column), values, self.missing.unnamed(values))
        return values

    def array(self, columns: Sequence[str], *, blank_ok: bool = True) -> Array:
        """Rows x columns of numbers, for a caller that looks for unnamed codes itself."""
        values, spellings = self._numbers(columns)
        unclear = doubtful(spellings, self._grid.separator)
        for at in np.flatnonzero((unclear | ~np.isfinite(values)).any(axis=0)).tolist():
            name, cell = columns[at], partial(self._cells.text, position=self._position(columns[at]))
            self.check_numbers(self.names.get(name, name), values[:, at], unclear[:, at], cell, blank_ok)
        values[np.isinf(values)] = np.nan
        return values

    def label_columns(self) -> set[str]:
        """The `extras` that hold more words than numbers."""
        values, _ = self._numbers([*self.extras])
        are_labels = np.isinf(values).sum(axis=0) > np.isfinite(values).sum(axis=0)
        return {name for name, is_labels in zip(self.extras, are_labels, strict=True) if is_labels}

    def drop_repeats(self, *columns: Sequence[Hashable]) -> None:
        """Keep the first of the rows that agree in these columns, or without any, in every cell."""
        seen = set()
        for row, key in enumerate(zip(*columns, strict=True) if columns else self._cells.whole_rows()):
            if key in seen and self.is_kept[row]:
                self.warn(row, "left out as a copy of an earlier row")
                self.drop(row)
            seen.add(key)

    def finish(self) -> dict[str, Any]:
        """Raise every problem, or log the warnings and return the kept rows' `origins` and `columns`."""
        rows, text = np.flatnonzero(self.is_kept), self._cells.text
        columns = {name: Lazy(partial(text, position=at), rows) for name, at in self.extras.items()}
        return super().finish() | {"columns": columns}


def _joins_rows(text: str, separator: str, width: int) -> bool:
    return all(line.count(separator) + 1 == width for line in text.split("\n"))
