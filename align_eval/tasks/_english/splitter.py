"""The one rule by which web text becomes sentences."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

VERSION = 1
"""Raise it with any change to the rule: it is the web tasks' version, and keys their cached sentences."""

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Rev|Gen|Gov|Sen|Rep|vs"
_OPENERS, _CLOSERS = "\"'“‘([", "\"'”’)]"

_END = rf"[.!?][{re.escape(_CLOSERS)}]*"
_START = rf"[{re.escape(_OPENERS)}]*[A-Z]"
# A full stop after a title or a lone letter ("J. Smith", "U.S. Army", "e.g. Paris") ends no sentence.
NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in ("(?<!['’])[A-Za-z]", *_TITLES.split("|")))
_BOUNDARY = re.compile(rf"([.!?]{NOT_ABBREVIATED}[{re.escape(_CLOSERS)}]*) (?={_START})")
_WHOLE = re.compile(rf"{_START}.*{_END}")


def sentences(documents: Iterable[str]) -> Iterator[str]:
    """The distinct sentences of 5 to 60 words with an initial capital and end punctuation, in order."""
    seen = set()
    for document in documents:
        for line in unicodedata.normalize("NFC", document).splitlines():
            for text in _BOUNDARY.sub("\\1\n", " ".join(line.split())).split("\n"):
                if 5 <= len(text.split()) <= 60 and _WHOLE.fullmatch(text) and text not in seen:
                    seen.add(text)
                    yield text
