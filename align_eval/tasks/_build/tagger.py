"""Part-of-speech tags from spaCy. Importing this needs the `stimuli` extra."""

from collections.abc import Iterable, Iterator
from typing import Any

import spacy

from align_eval.core import UsageError
from align_eval.tasks._english.off_manifold import LETTERS, Tagged

MODEL = "en_core_web_sm"


def parse(texts: Iterable[str]) -> Iterator[Any]:
    """A spaCy `Doc` for each text."""
    if not spacy.util.is_package(MODEL):
        raise UsageError(f"spaCy's English model is missing. Install it: python -m spacy download {MODEL}")
    return spacy.load(MODEL, exclude=["ner", "lemmatizer"]).pipe(texts)


def tagged(doc: Any) -> Tagged:
    """Letters that are not a whole token, like those of `don't` and `U.S.`, get the tag `X` and are kept."""
    tags = {(token.idx, token.idx + len(token)): token.pos_ for token in doc}
    return Tagged(doc.text, [tags.get(word.span(), "X") for word in LETTERS.finditer(doc.text)])
