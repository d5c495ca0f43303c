"""Users' text as it is shown, in a terminal or in Markdown, so that it stays text."""

import html
import re
from collections.abc import Iterable, Sequence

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


def text_table(rows: Sequence[Sequence[str]], right_aligned: Iterable[str] = ()) -> str:
    """Plain columns under a header row. Nothing is wrapped or cut, so the text can be piped and searched."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if title in right_aligned else str.ljust for title in rows[0]]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()
        for line in lines
    )
