"""A file as rows of text, and the limits on it. All cells are text, so `NA` and `007` stay words.

A row is one string, in which `CELL` parts the cells. `str.split` takes that and the other marks for spaces.
"""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from align_eval.core import UsageError

MAX_BYTES, MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10**9, 5_000_000, 16_384, 10**8
HEADER_WITHIN = 50
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")

CELL = "\x1f"
CONVERTED = "\x1c"
"""Starts a cell that holds a date, a formatted number or a list. If it was typed as a word, the word is lost."""
RETYPED = "\x1d"
"""Starts a number from a Hugging Face data set, whose loader reads a CSV's `007` as 7."""
FAULT = "\x1e"
"""Starts the reason why a row could not be split into cells, which stands in the row's place."""


class Row(NamedTuple):
    number: int
    text: str

    @property
    def cells(self) -> list[str]:
        return [] if self.text.startswith(FAULT) else self.text.split(CELL)


@dataclass
class Grid:
    """One place to look for a table: a sheet, or a text split at one separator. It is read only as far as needed."""

    path: str
    rows: Iterator[str]
    """Blank ones too, so that they are numbered as a spreadsheet shows them."""
    unit: str = "row"
    keyed: bool = False
    """The first row is the header and no other can be, as when it is made from JSON keys."""
    sheet: str = ""
    separator: str = ""
    survey: Callable[[], object] = lambda: None
    """Refuses a file that is past the limits, and holds none of it in memory."""
    hidden: Sequence[str] = ()
    """The rows and columns that a workbook does not show."""

    @cached_property
    def _filled(self) -> Iterator[tuple[int, str]]:
        numbered = enumerate(self.rows, 0 if self.keyed else 1)
        return (row for row in numbered if row[1] and (self.keyed or not row[1].isspace()))

    @cached_property
    def head(self) -> list[Row]:
        """The rows that may be the header, and a few more. No title is as long as a large matrix's rows."""
        head, long_rows = [], 0
        for number, text in islice(self._filled, HEADER_WITHIN + 10):
            head.append(Row(number, text))
            long_rows += len(text) - text.count(CELL) > 5_000
            if long_rows == 6:
                break
        check_limits(self.path, columns=max((row.text.count(CELL) + 1 for row in head), default=0))
        return head

    def below(self, header: Row) -> Iterator[tuple[int, str]]:
        self.survey()
        if self.hidden:
            logging.getLogger("align_eval").warning(
                f"{self.path}: what is hidden or filtered out is not read ({listed(self.hidden, 5)}). "
                "Unhide it to have it read."
            )
        return chain(self.head[self.head.index(header) + 1 :], self._filled)

    def origin(self, row: Row) -> str:
        return f"{self.unit} {row.number}" if row.number else "the header"


def check_limits(path: str, *, size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    for count, limit, unit in (
        (size, MAX_BYTES, "bytes, unpacked"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (cells, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise UsageError(f"{path} has more than {limit:,} {unit}, which is the limit. Use a part of it.")


def tidy(cell: str) -> str:
    # Zero-width spaces come with text pasted from the web, and byte-order marks with files joined end to end.
    return " ".join(unicodedata.normalize("NFC", cell).split()).strip(" \u200b\ufeff")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).lower()


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """For each word, the commonest of those that differ from it only in case, width or a final full stop."""
    by_stem: dict[str, str] = {}
    ranked = sorted(counts, key=lambda word: (-counts[word], len(word), not word.islower(), word))
    return {word: by_stem.setdefault(fold(word).rstrip("."), word) for word in ranked}


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(values: Sequence[str], most: int, count: int = 0) -> str:
    """`count` is how many there are, if these are only the first."""
    more = (count or len(values)) - most
    return ", ".join(values[:most]) + (f" and {more:,} more" if more > 0 else "")
