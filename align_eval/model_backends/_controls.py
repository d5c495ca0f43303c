"""The `random:` and `bow:` controls, which show what a score is without any learning."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np

from align_eval._words import words
from align_eval.core import Array, Identity, Layer, Options, Settings, Stimulus, UsageError
from align_eval.core._base import lower
from align_eval.model_backends import _cache_versions

_WIDTH = 256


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


@dataclass(frozen=True)
class _Control:
    label: str
    vectors: Callable[[Sequence[str]], list[Array | None]]
    cache_version: Options = field(default_factory=dict)
    layers: Sequence[Layer] = ("static",)

    def identify(self) -> Identity:
        return Identity(
            self.label, source=self.label, about={"control": True}, cache_version=self.cache_version
        )

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        return {"static": self.vectors([stimulus.target for stimulus in stimuli])}


def _open(name: str, vectors: Callable[[int, Sequence[str]], list[Array | None]], target: str) -> _Control:
    if target and not target.isdecimal():
        raise UsageError(f"{name}: takes nothing or a seed, as in {name}:7, not '{target}'.")
    seed = int(target or 0)
    return _Control(f"{name}:{seed}", partial(vectors, seed))


class RandomControl:
    """Control: a seeded Gaussian vector for each distinct word or sentence. random: or random:SEED"""

    name = "random"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> _Control:
        return _open(self.name, _random, target)


class BagOfWordsControl:
    """Control: a text's lower-cased words, in no order. bow: or bow:SEED"""

    name = "bow"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> _Control:
        return replace(_open(self.name, _bag_of_words, target), cache_version=_cache_versions.BAG_OF_WORDS)
