"""The `random:`, `bow:` and `surface:` controls, which show what a score is without any learning."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import ClassVar, TypeAlias

import numpy as np

from align_eval._surface import letter_ngrams, surface_words, text_counts
from align_eval._words import words
from align_eval.core import Array, Identity, Layer, Options, Settings, Stimulus, UsageError
from align_eval.core._base import lower
from align_eval.model_backends import _cache_versions

_WIDTH = 256
_DECAY = 0.7

_Embedding: TypeAlias = Callable[[int, Sequence[str]], list[Array | None]]
"""A seed and texts in, and each text's vector out."""


def _gaussian(seed: int, text: str) -> Array:
    """A text's vector depends on nothing but the text, so it is the same in every task and batch."""
    state = np.frombuffer(hashlib.sha256(f"{seed}:{text}".encode()).digest(), "<u4")
    return np.random.RandomState(state).standard_normal(_WIDTH)  # RandomState's stream is frozen


def _random(seed: int, texts: Sequence[str]) -> list[Array | None]:
    return [_gaussian(seed, text) for text in texts]


def _bag_of_words(seed: int, texts: Sequence[str]) -> list[Array | None]:
    """Word counts, randomly projected so that the width does not depend on the vocabulary."""
    vector = cache(lambda word: _gaussian(seed, f"word:{word}"))
    bags = (sorted(words(lower(text))) for text in texts)
    return [np.mean([vector(word) for word in bag], axis=0) if bag else None for bag in bags]


def _counts(seed: int, texts: Sequence[str]) -> list[Array | None]:
    return list(text_counts(texts))


def _letters(seed: int, texts: Sequence[str]) -> list[Array | None]:
    """The mean of a random vector for each run of 2, 3 and 4 letters in the words."""
    vector = cache(lambda letters: _gaussian(seed, f"letters:{letters}"))
    bags = (
        [run for word in surface_words(text) for n in (2, 3, 4) for run in letter_ngrams(word, n)]
        for text in texts
    )
    return [np.mean([vector(run) for run in bag], axis=0) if bag else None for bag in bags]


def _first_words(seed: int, texts: Sequence[str]) -> list[Array | None]:
    """Random word vectors, each weighing less than the one before."""
    vector = cache(lambda word: _gaussian(seed, f"word:{word}"))
    return [
        _DECAY ** np.arange(len(bag)) @ np.array([vector(word) for word in bag]) if bag else None
        for bag in map(surface_words, texts)
    ]


@dataclass(frozen=True)
class _Control:
    name: str
    seed: int
    embeddings: Mapping[Layer, _Embedding]
    cache_version: Options = field(default_factory=dict)
    context_free: ClassVar[bool] = True

    @property
    def layers(self) -> Sequence[Layer]:
        return tuple(self.embeddings)

    def identify(self) -> Identity:
        label = f"{self.name}:{self.seed}"
        return Identity(label, source=label, about={"control": True}, cache_version=self.cache_version)

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        texts = [stimulus.target for stimulus in stimuli]
        return {layer: self.embeddings[layer](self.seed, texts) for layer in layers}


def _open(name: str, embeddings: Mapping[Layer, _Embedding], target: str) -> _Control:
    if target and not target.isdecimal():
        raise UsageError(f"{name}: takes nothing or a seed, as in {name}:7, not '{target}'.")
    return _Control(name, int(target or 0), embeddings)


class RandomControl:
    """Control: a seeded Gaussian vector for each distinct word or sentence. random: or random:SEED"""

    name = "random"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> _Control:
        return _open(self.name, {"static": _random}, target)


class BagOfWordsControl:
    """Control: a text's lower-cased words, in no order. bow: or bow:SEED"""

    name = "bow"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> _Control:
        control = _open(self.name, {"static": _bag_of_words}, target)
        return replace(control, cache_version=_cache_versions.BAG_OF_WORDS)


class SurfaceControl:
    """Control: a text's form alone, as counts, letters and its first words. surface: or surface:SEED"""

    name = "surface"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> _Control:
        return _open(self.name, {0: _counts, 1: _letters, 2: _first_words}, target)
