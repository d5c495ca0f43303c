"""`static:`, one vector for each word, and the rules that take a text to its words."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np

from align_eval._storage import file_digest
from align_eval.core import Array, Identity, Layer, Options, Settings, Stimulus, Tokens, UsageError
from align_eval.core._base import lower
from align_eval.model_backends import _cache_versions
from align_eval.model_backends._static.word_vectors import (
    CHECKSUMS,
    WordVectors,
    fetch,
    load_vectors,
    read_layout,
)

_MIN_KNOWN = 0.95
"""The share of a text's letters that must be in known words.

Letters are counted and not words, because about half of a jabberwocky sentence's words are real, but they are short.
"""


class StaticBackend:
    """word2vec or GloVe vectors: static:PATH, or a name such as static:glove-wiki-gigaword-300"""

    name = "static"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> "StaticModel":
        if target in CHECKSUMS:
            return StaticModel(target)
        path = Path(target).expanduser()
        if not path.is_file():
            if path.suffix or len(path.parts) > 1:
                raise UsageError(f"static:{target} is not a file.")
            raise UsageError.unknown("file or set of word vectors", target, CHECKSUMS)
        read_layout(path)
        return StaticModel(path.absolute())


class StaticModel:
    layers: Sequence[Layer] = ("static",)

    def __init__(self, source: Path | str) -> None:
        self._source = source

    @cached_property
    def _path(self) -> Path:
        return self._source if isinstance(self._source, Path) else fetch(self._source)

    @cached_property
    def _table(self) -> WordVectors:
        return load_vectors(self._path)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each word that has capitals, keyed by its lower case. Of several such words, the file's first is kept."""
        last_first = sorted(self._table.rows, key=self._table.rows.__getitem__, reverse=True)
        return {lower(word): word for word in last_first if not word.islower()}

    def identify(self) -> Identity:
        return Identity(
            file_digest(self._path),
            variant={"rules": 1},  # a part of every fingerprint that was stored
            source=str(self._path.resolve()),
            about={"dtype": "float32"},
            cache_version=_cache_versions.WORD_VECTORS,
        )

    def example_key(self) -> str:
        """A key from the middle, since files start with punctuation and special tokens."""
        return next(islice(self._table.rows, len(self._table.rows) // 2, None), "")

    def tokenize(self, stimuli: Sequence[Stimulus]) -> list[Tokens]:
        return [self._tokens(stimulus) for stimulus in stimuli]

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        return {"static": [self._vector(tokens) for tokens in self.tokenize(stimuli)]}

    def _vector(self, tokens: Tokens) -> Array | None:
        # Sorted, so that a sentence and its scrambled form get the same vector to the last bit.
        rows = sorted(self._table.rows[tokens.pieces[position]] for position in tokens.pooled)
        return self._table.vectors[rows].mean(axis=0, dtype=np.float64).astype(np.float32) if rows else None

    def _tokens(self, stimulus: Stimulus) -> Tokens:
        text = stimulus.target.replace("’", "'")
        phrase = self._key(joined := "_".join(text.split()))
        pieces = [phrase] if phrase else [self._key(word) or word for word in self._words(text)]
        # `fair` asks for TV and iPod in lower case. Not in sentences, where a made-up word would find an acronym.
        if stimulus.span and not all(piece in self._table.rows for piece in pieces):
            phrase = self._spellings.get(lower(joined))
            pieces = (
                [phrase] if phrase else [self._key(p) or self._spellings.get(lower(p), p) for p in pieces]
            )
        known = [position for position, piece in enumerate(pieces) if piece in self._table.rows]
        unknown = [position for position, piece in enumerate(pieces) if piece not in self._table.rows]
        letters = [sum(map(str.isalpha, piece)) for piece in pieces]
        if sum(letters[position] for position in known) < _MIN_KNOWN * sum(letters):
            known = []
        pooled = {"mean": known, "first": known[:1], "last": known[-1:]}[stimulus.pooling]
        return Tokens(pieces=pieces, pooled=pooled, unknown=unknown)

    def _words(self, text: str) -> Iterator[str]:
        """Yield the words without the punctuation around them. An unknown word is split at its inner punctuation."""
        import regex

        for word in regex.findall(r"[^\s\p{P}](?:\S*[^\s\p{P}])?", text):
            if self._key(word):
                yield word
            else:
                # GloVe's vocabulary follows the Penn Treebank: "is" "n't", and "dog" "'s".
                yield from filter(None, regex.split(r"(?i)(n't$|'(?:s|d|m|ll|re|ve)$)|\p{P}", word))

    def _key(self, word: str) -> str | None:
        """The first of the word's spellings that has a vector."""
        spellings: tuple[str, ...] = (word, word.lower(), word.title(), word.replace("'", "’"))
        if "İ" in word:
            spellings = (word, lower(word), *spellings)
        return next((spelling for spelling in spellings if spelling in self._table.rows), None)
