"""English pseudowords from Wuggy (Keuleers & Brysbaert, 2010). Importing this needs the `stimuli` extra."""

import random
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import islice
from typing import Any

import wordfreq
from wuggy import BaseLanguagePlugin
from wuggy.utilities.bigramchain import BigramChain

from align_eval.tasks._sources import pinned

LEXICON = pinned()["wuggy/orthographic_english.txt"]
PROFANITIES = frozenset(
    resources.files("better_profanity").joinpath("profanity_wordlist.txt").read_text("utf-8").splitlines()
)

_VOWELS = r"(?:(?<!q)u|[aeio]|y(?![aeiou]))+"
_SYLLABLE = re.compile(rf".*?{_VOWELS}(?:[^aeiouy]*(?:es?)?$|[^aeiouy](?=[^aeiouy]))?|.+")
_INFLECTED = re.compile(r"(.*[aeiouy].*?)(ing|ed|er|est|ly|(?<![sui])s)")
_TOLERANCES = [2**power for power in range(1, 15)]
# Wuggy stops by the clock. A count gives the same words on every machine.
_SEARCH_LIMIT = 3000


class _English(BaseLanguagePlugin):
    """Cuts syllables into onset, nucleus and coda. Wuggy would otherwise download code to do it."""

    oncpattern = re.compile(f"(.*?)({_VOWELS})(.*)")

    def transform(self, syllables: str, frequency: int = 1) -> Any:
        return self.pre_transform(syllables, frequency, language=self)


class Pseudowords:
    """Gives each word a pseudoword of its own. `assigned` holds those given so far, in lower case."""

    def __init__(self, seed: int, avoid: Iterable[str] = ()) -> None:
        self.assigned: dict[str, str] = {}
        self._seed = seed
        path = LEXICON.fetch()
        self._syllables = dict(line.split("\t")[:2] for line in path.read_text("utf-8").splitlines())
        # Wuggy's lexicon lacks names, American spellings and recent words. Nearly every string of three
        # letters has been written by someone, so those count only if they are in some use.
        frequencies = wordfreq.get_frequency_dict("en")
        self._real = {
            *self._syllables,
            *avoid,
            *(w for w, f in frequencies.items() if len(w) > 3 or f > 5e-8),
        }
        self._english = _English()
        self._chain = BigramChain(self._english)
        self._chain.load(path.open(encoding="utf-8"))

    def assign(self, word: str) -> bool:
        """Whether the word has a pseudoword, after a search if it had none."""
        if word not in self.assigned:
            random.seed(f"{self._seed}:{word}")  # Wuggy draws from the global generator
            suitable = (candidate for candidate in self._candidates(word) if self._suits(candidate, word))
            if pseudoword := next(suitable, None):
                self.assigned[word] = pseudoword
        return word in self.assigned

    def _candidates(self, word: str) -> Iterator[str]:
        """Wuggy's concentric search: transition frequencies may stray ever further from the word's."""
        syllables = self._syllables.get(word) or "-".join(_SYLLABLE.findall(word))
        reference = self._english.transform(syllables).representation
        segments = len(reference) - 2  # less the start and end marks
        same_syllables = self._chain.attribute_filter(reference, "sequence_length")
        same_shape = same_syllables.attribute_filter(reference, "segment_length")
        # Wuggy's default changes a third of the segments and keeps the length of each.
        default, looser = [segments // 3], range(segments // 3, segments + 1)
        for chain, changes in ((same_shape, default), (same_shape, looser), (same_syllables, looser)):
            for tolerance in _TOLERANCES:
                near = chain.frequency_filter(reference, tolerance, tolerance)
                for path in islice(near.generate() if near else (), _SEARCH_LIMIT):
                    if sum(new != old for new, old in zip(path, reference, strict=True)) in changes:
                        yield self._english.output_plain(path)

    def _suits(self, candidate: str, word: str) -> bool:
        stem, ending = _split(candidate)
        parts = {candidate[start:end] for end in range(len(candidate) + 1) for start in range(end - 3)}
        return (
            ending == _split(word)[1]
            and (candidate[:1] in "aeiou") == (word[0] in "aeiou")  # so that "a" or "an" still fits
            and re.fullmatch("[a-z]*[aeiouy][a-z]*", candidate) is not None
            and candidate not in self._real
            and not (ending and self._syllables.keys() & {stem, f"{stem}e"})  # "womans" has a meaning
            and not any(part in word for part in self._syllables.keys() & parts)  # so has "feetball"
            and candidate not in self.assigned.values()
            and not any(profanity in candidate for profanity in PROFANITIES)
        )


def _split(word: str) -> tuple[str, str]:
    """The stem and what looks like an inflection. Spelling decides, as all uses share a pseudoword."""
    match = _INFLECTED.fullmatch(word)
    return (match[1], match[2]) if match else (word, "")
