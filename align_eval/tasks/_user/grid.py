"""Rows of cells, the limits on them, and their text. All cells are text, so `NA` and `007` stay words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from align_eval.core import UsageError

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 100_000_000, 100_000, 1_000
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")

_T = TypeVar("_T")


class Converted(str):
    """A cell that holds a date, a formatted number or a list. If it was typed as a word, the word is lost."""


class Retyped(str):
    """A number from a Hugging Face data set, whose loader reads a CSV's `007` as 7."""


class Row(NamedTuple):
    origin: str
    cells: list[str]
    fault: str = ""
    """Why the row could not be split into cells."""


class Grid(NamedTuple):
    """One place to look for a table: a sheet, or a text split at one separator. Blank rows are left out."""

    rows: Iterator[Row]
    sheet: str = ""
    separator: str = ""
    keyed: bool = False
    """The first row is the header and no other can be, as when it is made from JSON keys."""
    remark: str = ""
    """What the user should know, if this is the one that is read."""


def limited(rows: Iterable[_T], path: str) -> Iterator[_T]:
    for count, row in enumerate(rows):
        if count == MAX_ROWS:
            raise UsageError(
                f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it."
            )
        yield row


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than {MAX_BYTES // 10**6} MB, which is the limit. Use a sample of it."
        )


def tidy(cell: str) -> str:
    # Zero-width spaces come with text pasted from the web, and byte-order marks with files joined end to end.
    return " ".join(unicodedata.normalize("NFC", cell).split()).strip(" \u200b\ufeff")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).lower()


def usual_spellings(words: Sequence[str]) -> list[str]:
    """For each word, the commonest of those that differ from it only in case, width or a final full stop."""
    counts, by_stem, usual = Counter(words), dict[str, str](), {}
    for word in sorted(counts, key=lambda word: (-counts[word], len(word), not word.islower(), word)):
        usual[word] = by_stem.setdefault(fold(word).rstrip("."), word)
    return [usual[word] for word in words]


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(values: list[str], most: int) -> str:
    return ", ".join(values[:most]) + (f" and {len(values) - most:,} more" if len(values) > most else "")
