"""Small rules for English text, shared by the sentence tasks. They need no tagger."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from align_eval.tasks._sampling import shuffled

_CLOSED_CLASSES = """
    a an the this that these those some any each every either both all another other others such
    much many more most few fewer less least several enough
    i me my mine myself you your yours yourself yourselves he him his himself she her hers herself
    it its itself we us our ours ourselves they them their theirs themselves there here
    someone somebody something anyone anybody anything everyone everybody everything
    who whom whose which what when where why how whoever whichever whatever whenever wherever however
    am is are was were be been being have has had having do does did
    can could may might must shall should will would ought
    about above across after against along alongside amid among around as at before behind below beneath
    beside besides between beyond by despite down during except for from in inside into near of off on onto
    out outside over per since than through throughout till to toward towards under underneath unlike until
    up upon via with within
    and but or so yet if because although though unless whereas whether while then also too very just
"""
_NEGATIONS = "no not never none nobody nothing nowhere neither nor cannot without"

NEGATIONS = frozenset(_NEGATIONS.split())
FUNCTION_WORDS = frozenset(_CLOSED_CLASSES.split()) | NEGATIONS
"""Determiners, pronouns, auxiliaries, prepositions, conjunctions and negations, in lower case."""

_WORD = re.compile(r"\w+(?:(?:['’&.-]|(?<=\d)[,:/](?=\d))\w+)*")
_CLITIC = re.compile(r"['’](?:s|d|m|ll|re|ve)$")
_DETOKENISING = (
    (r"\s+", " "),
    (r"`` ?| ?''", '"'),
    (r" (n't|'(?:s|d|m|ll|re|ve))\b", r"\1"),
    (r"(?<=s) '(?= |$)", "'"),
    (r"\b([Cc]an) (not)\b|\b([Gg]on|[Ww]an) (na)\b", r"\1\2\3\4"),
    (r" ([,;:!?%)\]]|\.(?!\d))", r"\1"),
    (r"([(\[$#]) ", r"\1"),
)


def words(text: str) -> list[str]:
    """The words as spelt, without surrounding punctuation. `isn't`, `part-time` and `3.5` are one each."""
    return _WORD.findall(text)


def is_latin(text: str) -> bool:
    """The script stands in for the alignment paper's test for English. French would pass it."""
    return all("LATIN" in unicodedata.name(letter, "") for letter in filter(str.isalpha, text))


def is_negation(word: str) -> bool:
    return word.lower() in NEGATIONS or word.lower().endswith(("n't", "n’t"))


def content_words(text: str) -> list[str]:
    """The words that are not function words, and the negations, in order."""
    return [w for w in words(text) if is_negation(w) or _CLITIC.sub("", w.lower()) not in FUNCTION_WORDS]


def word_overlap(first: str, second: str) -> float:
    """The distinct words in both texts over those in either (Jaccard), ignoring case."""
    a, b = set(words(first.lower())), set(words(second.lower()))
    return len(a & b) / len(a | b) if a | b else 1.0


def detokenise(text: str) -> str:
    """A Penn-Treebank-tokenised or bare sentence as it is written: with a capital and end punctuation."""
    for pattern, replacement in _DETOKENISING:
        text = re.sub(pattern, replacement, text)
    text = re.sub(r"\w", lambda first: first[0].upper(), text.strip(" ,"), count=1)
    return text if re.search(r"""[.!?]["'”’)]*$""", text) else f"{text}."


def scramble(text: str, seed: object) -> str:
    """All the words in another order, without punctuation."""
    return _reordered(words(text), f"{seed}:scrambled:{text}")


def word_list(text: str, seed: object) -> str:
    """The content words and negations in another order, without punctuation."""
    return _reordered(content_words(text), f"{seed}:word_list:{text}")


def _reordered(tokens: Sequence[str], seed: str) -> str:
    # The seed includes the text, or all sentences of one length would get the same permutation.
    orders = (shuffled(tokens, f"{seed}:{attempt}") for attempt in itertools.count())
    return " ".join(next(order for order in orders if order != list(tokens) or len(set(tokens)) < 2))
