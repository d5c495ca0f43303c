"""Users' text as it is shown, in a terminal or in Markdown, so that it stays text; and tables of such text."""

import html
import re
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from rich.cells import cell_len

Rows: TypeAlias = Sequence[Sequence[str]]
"""A table's header, and then its rows."""

# GitHub makes a mention, a reference or an emoji of these even after a backslash, but never of code.
_LINKED = re.compile(r"((?<![A-Za-z0-9])(?:@[\w/-]+|#\d+|:[a-z0-9_+-]+:)+)")


def printable(text: str) -> str:
    """On one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """A message of several lines, with every other control character spelled out."""
    return "\n".join(map(printable, text.split("\n")))


def markdown_text(text: str) -> str:
    parts = _LINKED.split(printable(text))
    return "".join(f"`{part}`" if i % 2 else _escaped(part) for i, part in enumerate(parts))


def _escaped(text: str) -> str:
    # An underscore inside a word never starts emphasis.
    return html.escape(re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text), False)


def aligned(rows: Rows, right_aligned: Collection[str], escape: Callable[[str], str]) -> list[list[str]]:
    """The cells, escaped and padded to their column's width on screen. A last column of notes is not padded."""
    columns = []
    for title, *cells in zip(*rows, strict=True):
        texts = [escape(text) for text in (title, *cells)]
        width = 0 if title == "Notes" else max(map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        pairs = zip(gaps, texts, strict=True) if title in right_aligned else zip(texts, gaps, strict=True)
        columns.append(list(map("".join, pairs)))
    return [list(row) for row in zip(*columns, strict=True)]


def text_table(rows: Rows, right_aligned: Collection[str] = ()) -> str:
    """Plain columns under a header row. Nothing is wrapped or cut, so the text can be piped and searched."""
    header, *body = padded = aligned(rows, right_aligned, printable)
    rule = ["-" * max(map(cell_len, column)) for column in zip(*padded, strict=True)]
    return "\n".join("  ".join(line).rstrip() for line in (header, rule, *body))


def markdown_table(rows: Rows, right_aligned: Collection[str] = ()) -> str:
    """The columns are aligned, so that the source can be read too."""
    header, *body = aligned(rows, right_aligned, markdown_text)
    rule = [
        "-" * (cell_len(padded) - 1) + (":" if title in right_aligned else "-")
        for title, padded in zip(rows[0], header, strict=True)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
