"""Expands templates into equivalence groups by filling their slots from tables.

A file of fillers holds tables between blank lines. A table's first line names its columns. Rows end at a
line break or `;`, and cells at `|`. An irregular word lists its forms: `sweep/swept`, `draw/drew/drawn`,
`mouse//mice`.

In a template, `{verb}` is the cell of that column. Slots of one table share a row, which keeps a sentence
coherent; `{name2}` takes a second row. `{verb:ed}` inflects: `ed`, `en` (participle), `ing`, `s`, `pl`.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from align_eval.tasks._english.words import content_words
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sources import EMBEDDED

NEIGHBOURS = 50

_SLOT = re.compile(r"\{([a-z]+)(\d?)(?::(\w+))?\}")
_Table = tuple[tuple[str, ...], ...]
"""The names of the columns, then the rows."""


def expand(templates: str, fillers: str) -> list[tuple[str, list[str]]]:
    """An anchor and its neighbours for each template. The arguments name files in `data/`."""
    tables = {column: table for table in map(_table, _read(fillers).split("\n\n")) for column in table[0]}
    lines = filter(None, _read(templates).splitlines())
    return [_group(template, tables, place) for place, template in enumerate(lines)]


def inflect(cell: str, form: str) -> str:
    base, *listed = cell.split("/")
    if not form:
        return base
    if form in ("s", "pl"):
        if form == "pl" and listed:
            return listed[-1]
        return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|z|ch|sh)$", r"\1e", base)) + "s"
    if form != "ing" and listed:
        return listed[0] if form == "ed" else listed[-1]
    if listed and listed[0].startswith(base) and listed[0].endswith("ed"):
        return listed[0].removesuffix("ed") + "ing"  # pedalled, pedalling
    stem = re.sub(r"^([^aeiou]*[aeiou]([^aeiouwxy]))$", r"\1\2", base)  # chop, chopping
    if form == "ing":
        return re.sub(r"(?<![eo])e$", "", re.sub(r"ie$", "y", stem)) + "ing"
    return re.sub(r"(?<=[^aeiou])y$", "i", stem).removesuffix("e") + "ed"


def _read(name: str) -> str:
    text = (EMBEDDED / name).read_text(encoding="utf-8")
    return re.sub(r"(?m)^#.*\n", "", text).strip()


def _table(block: str) -> _Table:
    return tuple(tuple(cell.strip() for cell in row.split("|")) for row in re.split(r"[;\n]", block))


def _group(template: str, tables: dict[str, _Table], place: int) -> tuple[str, list[str]]:
    # All anchors walk through the tables in one order, so that templates near each other get other rows.
    anchor, taken = next(_fillings(template, tables, seed="anchor", start=place))
    neighbours: dict[str, None] = {}
    for text, used in itertools.islice(_fillings(template, tables, seed=template), 20 * NEIGHBOURS):
        if taken.isdisjoint(used):
            neighbours[text] = None
        if len(neighbours) == NEIGHBOURS:
            return anchor, list(neighbours)
    raise ValueError(f"Too few fillers for '{template}'")


def _fillings(
    template: str, tables: dict[str, _Table], seed: str, start: int = 0
) -> Iterator[tuple[str, set[str]]]:
    """Filled templates without end, each with the content words of its slots, plain and inflected."""
    slots = _SLOT.findall(template)
    streams = {
        (tables[column][0], copy): _rows(tables[column], f"{seed}:{tables[column][0][0]}{copy}", start)
        for column, copy, _ in slots
    }
    while True:
        rows = {key: next(stream) for key, stream in streams.items()}
        cells = {(column, copy): rows[tables[column][0], copy][column] for column, copy, _ in slots}
        plain = [word for cell in cells.values() for word in _words(cell, "")]
        if len(set(plain)) == len(plain):
            inflected = [word for column, copy, form in slots for word in _words(cells[column, copy], form)]
            yield _fill(template, cells), {*plain, *inflected}


def _rows(table: _Table, seed: str, start: int) -> Iterator[dict[str, str]]:
    """Every row once before any comes again."""
    columns, *rows = table
    rounds = (shuffled(rows, f"{seed}:{turn}") for turn in itertools.count())
    for row in itertools.islice(itertools.chain.from_iterable(rounds), start, None):
        yield dict(zip(columns, row, strict=True))


@functools.cache
def _words(cell: str, form: str) -> list[str]:
    return content_words(inflect(cell, form).lower())


def _fill(template: str, cells: dict[tuple[str, str], str]) -> str:
    text = _SLOT.sub(lambda slot: inflect(cells[slot[1], slot[2]], slot[3]), template)
    text = re.sub(r"\b([Aa]) (?=(?!use|ewe)[aeiou]|hono)", r"\1n ", text)
    return text[0].upper() + text[1:]
