"""Surface form: what can be known of a text, or of a pair of texts, without having learnt any language.

docs/metrics.md defines these covariates. Word frequencies are those of English.
"""

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array

SURFACE_FORM = "surface form"
"""The name under which tables show these covariates."""

_WORD = re.compile(r"\w+(?:'\w+)*")
_MARK = re.compile(r"[^\w\s]")
_CONTENT_BELOW = 6
"""The Zipf value from which a word is taken for a function word."""
_PAIRS_AT_ONCE = 20_000

_Bag: TypeAlias = Iterable[tuple[Hashable, float]]
"""Features with their weights. Those of a repeated feature add up."""


def surface_words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


@lru_cache(2**16)
def _zipf(word: str) -> float:
    from wordfreq import zipf_frequency

    return zipf_frequency(word, "en")


def text_counts(texts: Iterable[str]) -> Array:
    """The 11 counts of each text, as texts x 11.

    They are its words; its characters; the mean length of its words; the mean, least, greatest, standard
    deviation and sum of their Zipf frequencies; its marks; its capitals; and whether it ends in `?`.
    """
    return np.array([_counts(text) for text in texts], float).reshape(-1, 11)


def _counts(text: str) -> list[float]:
    words = surface_words(text)
    frequencies = np.array([_zipf(word) for word in words] or [0.0])
    return [
        len(words),
        len(text),
        sum(map(len, words)) / max(len(words), 1),
        frequencies.mean(),
        frequencies.min(),
        frequencies.max(),
        frequencies.std(),
        frequencies.sum(),
        len(_MARK.findall(text)),
        sum(map(str.isupper, text)),
        text.rstrip().endswith("?"),
    ]


def pair_covariates(texts: Sequence[str], pairs: ArrayLike) -> Array:
    """The 9 surface covariates of each pair, as pairs x 9. A pair is two positions in the task's distinct `texts`.

    They are the gap between the texts' numbers of words, and their cosine in each of eight bags of words or
    letters, after the mean bag of all the texts is subtracted.
    """
    first, second = np.asarray(pairs).T
    words = [surface_words(text) for text in texts]
    lengths = np.array([len(own) for own in words])
    cosines = [_centred_cosines([bag(own) for own in words], first, second) for bag in _BAGS]
    return np.column_stack([np.abs(lengths[first] - lengths[second]), *cosines])


def _shares(features: Sequence[Hashable]) -> _Bag:
    return [(feature, 1 / len(features)) for feature in features]


def _content(words: list[str]) -> list[str]:
    return [word for word in words if _zipf(word) < _CONTENT_BELOW] or words


def letter_ngrams(word: str, n: int) -> list[str]:
    """The runs of n characters in the word, with both its ends marked."""
    return [f"<{word}>"[start : start + n] for start in range(len(word) + 3 - n)]


def _decaying(words: list[str], rate: float) -> _Bag:
    return [(word, rate**i) for i, word in enumerate(words)]


_BAGS: Sequence[Callable[[list[str]], _Bag]] = (
    _shares,
    lambda words: _shares(_content(words)),
    lambda words: _shares([trigram for word in _content(words) for trigram in letter_ngrams(word, 3)]),
    lambda words: _shares(list(itertools.pairwise(["<", *words, ">"]))),
    lambda words: [(word, (8 - _zipf(word)) ** 2) for word in words],
    lambda words: _decaying(words, 0.5),
    lambda words: _decaying(words, 0.8),
    lambda words: _decaying(words[::-1], 0.8),
)


def _centred_cosines(bags: Sequence[_Bag], first: Array, second: Array) -> Array:
    """Centred bags are dense, so their dot products are worked out from those of the sparse ones."""
    from scipy.sparse import csr_array

    numbers: dict[Hashable, int] = {}
    entries = [
        (row, numbers.setdefault(feature, len(numbers)), weight)
        for row, bag in enumerate(bags)
        for feature, weight in bag
    ]
    rows, columns, weights = np.array(entries).reshape(-1, 3).T
    matrix = csr_array((weights, (rows.astype(int), columns.astype(int))), (len(bags), len(numbers) + 1))
    mean = matrix.mean(axis=0)
    offsets = matrix @ mean - mean @ mean / 2

    def dots(a: Array, b: Array) -> Array:
        parts = (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(a), _PAIRS_AT_ONCE))
        plain = np.concatenate([(matrix[a[at]] * matrix[b[at]]).sum(axis=1) for at in parts])
        return plain - offsets[a] - offsets[b]

    every = np.arange(len(bags))
    squares = dots(every, every)
    # A bag that equals the mean has no direction, and gets the cosine 0.
    lengths = np.sqrt(np.where(squares > 1e-12 * (mean @ mean), squares, np.inf))
    # Rounded, so that equal cosines stay tied when they are ranked.
    return (dots(first, second) / (lengths[first] * lengths[second])).round(10)
