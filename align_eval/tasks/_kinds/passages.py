"""Rows that are a text's consecutive words or sentences: how each is read, and its surface form."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from align_eval._surface import surface_words, text_counts
from align_eval.core import Array, Stimulus, UsageError
from align_eval.core._base import normalised
from align_eval.tasks._english.splitter import NOT_ABBREVIATED

_CLOSERS = r"\"'”’»」』)\]"
_SENTENCE_END = regex.compile(
    rf"[.!?…؟।]{NOT_ABBREVIATED}(?: |[{_CLOSERS}]+ (?!\p{{Ll}}))|[。！？][{_CLOSERS}]*+ ?"
)
"""A quotation's end is not the sentence's if a small letter follows, as in: 'Why?' he asked."""
_JOINS_THE_WORD_BEFORE = regex.compile(r"[.,;:!?…”»)\]。，！？]+|n['’]t|['’](s|d|m|ll|re|ve)")
_MOST_ROWS = 4096
"""A context has at most so many rows, which keeps work linear in a transcript without full stops."""
_LEAST_REPEATS = 5
_MOST_INDICATORS = 1000


class _Place(NamedTuple):
    """Where a row stands in its passage's text."""

    row: int
    previous: int | None
    """The row before it in the passage."""
    text: str
    span: tuple[int, int]
    earliest: int
    """The offset before which no context starts."""
    sentences: Sequence[int]
    """The offsets at which the text's sentences start."""

    def start(self, context: int) -> int:
        """Where the row's sentence starts, or the sentence that many before it."""
        sentence = bisect_right(self.sentences, self.span[0]) - 1
        return max(self.sentences[max(sentence - context, 0)], self.earliest)


def rows_by_passage(passages: Sequence[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, passage in enumerate(passages):
        rows[passage].append(row)
    return list(rows.values())


def _places(texts: Sequence[str], passages: Sequence[Hashable], spaced: bool) -> Iterator[_Place]:
    if len(passages) != len(texts):
        raise UsageError("Every row needs a passage, if any has one.")
    for rows in rows_by_passage(passages):
        pieces: list[str] = []
        spans, length = [], 0
        for row in rows:
            if not (own := normalised(texts[row])):
                raise UsageError("An item is empty.")
            gap = " " if pieces and spaced and not _JOINS_THE_WORD_BEFORE.fullmatch(own) else ""
            pieces += [gap, own]
            spans.append((length + len(gap), length := length + len(gap) + len(own)))
        text = "".join(pieces)
        sentences = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
        step = _MOST_ROWS // 4  # so that many rows share a start
        for at, row in enumerate(rows):
            earliest = spans[max(0, (at - _MOST_ROWS) // step * step + step)][0]
            yield _Place(row, rows[at - 1] if at else None, text, spans[at], earliest, sentences)


def in_context(
    texts: Sequence[str], passages: Sequence[Hashable], context: int = 0, *, spaced: bool = True
) -> list[Stimulus]:
    """Each row after the start of its sentence and `context` earlier sentences.

    The text ends with the row, so that no model and no tokenizer sees what follows.
    """
    if context < 0:
        raise UsageError("context is a number of earlier sentences, so it cannot be negative.")
    shown = {}
    for place in _places(texts, passages, spaced):
        start, (first, stop) = place.start(context), place.span
        text = place.text[start:stop]
        is_whole_text = start == first and not is_word(text)
        shown[place.row] = Stimulus(text, None if is_whole_text else (first - start, stop - start))
    return [shown[row] for row in range(len(texts))]


def is_word(text: str) -> bool:
    return " " not in text.strip()


def passage_covariates(texts: Sequence[str], passages: Sequence[Hashable], *, spaced: bool = True) -> Array:
    """The surface covariates of a text's consecutive words, as rows x covariates. `passages` names each row's text.

    They are the counts of the word and of the word before; the number of words before it in its sentence, and the
    log of 1 more; and an indicator for each word that occurs five times or more. Rows that are mostly sentences
    get their own counts alone.
    """
    counts = text_counts(texts)
    if 2 * sum(map(is_word, texts)) <= len(texts):
        return counts
    before, position, sentence = np.zeros_like(counts), np.zeros(len(texts)), 0
    for place in _places(texts, passages, spaced):
        previous_sentence, sentence = sentence, bisect_right(place.sentences, place.span[0])
        if place.previous is not None:
            before[place.row] = counts[place.previous]
            position[place.row] = position[place.previous] + 1 if sentence == previous_sentence else 0
    words = [" ".join(surface_words(text)) for text in texts]
    common = [word for word, n in Counter(words).most_common(_MOST_INDICATORS) if n >= _LEAST_REPEATS]
    column = {word: i for i, word in enumerate(common)}
    indicators = np.array([column.get(word, -1) for word in words])[:, None] == np.arange(len(common))
    return np.column_stack([counts, before, position, np.log1p(position), indicators])
