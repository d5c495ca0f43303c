"""The published sets of sentence pairs, and how each is read.

A reader yields every row of its files in order, with the text as published: pass it to `detokenise`.
"""

import csv
from collections.abc import Iterator
from typing import Any, NamedTuple

from align_eval.tasks._sources import fetch, pinned_in


class SentencePair(NamedTuple):
    """Two sentences of a published file. `number` counts the file's records from 1, without the header."""

    file: str
    number: int
    first: str
    second: str
    label: str = ""

    @property
    def origin(self) -> str:
        return f"{self.file} row {self.number}"


def sick() -> Iterator[SentencePair]:
    """Pairs labelled `ENTAILMENT`, `NEUTRAL` or `CONTRADICTION`. The sentences have no full stop."""
    for path in pinned_in("sick"):
        for number, (_, first, second, _, label) in enumerate(_records(path, **_TSV)[1:], 1):
            yield SentencePair(path, number, first, second, label)


def paws() -> Iterator[SentencePair]:
    """Tokenised pairs, labelled `1` for a paraphrase and `0` otherwise."""
    for path in pinned_in("paws_wiki"):
        for number, (_, first, second, label) in enumerate(_records(path, **_TSV)[1:], 1):
            yield SentencePair(path, number, first, second, label)


def stsb() -> Iterator[SentencePair]:
    """Pairs labelled with people's mean rating of similarity, from 0 to 5."""
    for path in pinned_in("stsb"):
        for number, (first, second, rating) in enumerate(_records(path), 1):
            yield SentencePair(path, number, first, second, rating)


def rocstories() -> Iterator[SentencePair]:
    """Consecutive, tokenised sentences of a story in their true order, from DiscoEval's ordering task."""
    path = "discoeval/BSO/rocstory/test.txt"
    for number, (first, second) in enumerate(_records(path, **_TSV), 1):
        yield SentencePair(path, number, first, second)


def role() -> Iterator[SentencePair]:
    """A sentence and its role reversal. A record is two lines of the file, each ending in a comma."""
    path = "role1500/ROLE-1500.txt"
    lines = fetch(path).read_text(encoding="utf-8").splitlines()
    for number, (first, second) in enumerate(zip(lines[::2], lines[1::2], strict=True), 1):
        yield SentencePair(path, number, first, second)


def hans() -> Iterator[SentencePair]:
    """A premise and a hypothesis, tokenised and in lower case, labelled with the template that made them."""
    path = "hans_templates/test_ivot_300.csv"
    header, *records = _records(path)
    columns = [header.index(name) for name in ("example_premise", "example_hypotheis", "template")]  # sic
    for number, record in enumerate(records, 1):
        yield SentencePair(path, number, *(record[column] for column in columns))


_TSV: dict[str, Any] = {"delimiter": "\t", "quoting": csv.QUOTE_NONE}


def _records(path: str, **dialect: Any) -> list[list[str]]:
    with fetch(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))
