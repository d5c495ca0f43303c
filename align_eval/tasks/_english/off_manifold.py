"""The rules that turn a tagged sentence into its off-manifold forms (Wu & Khosla, Appendix B)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from align_eval.core import Undefined
from align_eval.tasks._english.words import FUNCTION_WORDS, scramble, words
from align_eval.tasks._sampling import shuffled

CONDITIONS = ("sentence", "word_list", "jabberwocky", "nonword_list", "noun", "verb", "adjective")
LETTERS = re.compile(r"[^\W\d_]+")
"""The unit that is tagged and replaced. `Tom's` is two, so that its pseudoword keeps the `'s`."""

_TARGETS = {"noun": ("NOUN", "PROPN"), "verb": ("VERB",), "adjective": ("ADJ",)}
_CONTENT = ("NOUN", "PROPN", "VERB", "ADJ", "ADV")


class Tagged(NamedTuple):
    """A sentence, with a Universal Dependencies tag for each run of `LETTERS`."""

    text: str
    tags: Sequence[str]

    def content(self, tags: Sequence[str] = _CONTENT) -> list[re.Match[str]]:
        """The content words that have one of these tags."""
        return [
            word
            for word, tag in zip(LETTERS.finditer(self.text), self.tags, strict=True)
            if tag in tags and len(word[0]) > 1 and word[0].lower() not in FUNCTION_WORDS
        ]


def form(condition: str, sentence: Tagged, pseudowords: Mapping[str, str], seed: int) -> str:
    """The sentence in one of `CONDITIONS`, or `scrambled`. Raises `Undefined` if it has no such form."""
    text = sentence.text
    if condition == "sentence":
        return text
    if condition == "scrambled":
        if len(set(words(text))) < 2:
            raise Undefined("no words to reorder")
        return scramble(text, seed)

    targets = sentence.content(_TARGETS.get(condition, _CONTENT))
    if not targets:
        raise Undefined(f"no {condition if condition in _TARGETS else 'content word'}")
    if condition in _TARGETS:
        return _replaced(text, shuffled(targets, f"{seed}:{condition}:{text}")[:1], pseudowords)
    if condition == "jabberwocky":
        return _replaced(text, targets, pseudowords)
    # The two lists share one order, so that they differ in meaning alone.
    listed = scramble(" ".join(word[0] for word in targets), seed)
    return listed if condition == "word_list" else _replaced(listed, LETTERS.finditer(listed), pseudowords)


def _replaced(text: str, targets: Iterable[re.Match[str]], pseudowords: Mapping[str, str]) -> str:
    for word in reversed(list(targets)):
        if not (new := pseudowords.get(word[0].lower())):
            raise Undefined(f"no pseudoword for '{word[0].lower()}'")
        cased = new.upper() if word[0].isupper() else new.capitalize() if word[0][0].isupper() else new
        text = text[: word.start()] + cased + text[word.end() :]
    return text
