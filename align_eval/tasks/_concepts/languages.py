"""How words in languages other than English are shown to a model."""

from dataclasses import replace

from align_eval.core import Norms, Request
from align_eval.tasks._concepts.family import readouts

# A translation of "This is a" would have to agree with each word's gender and number. These take any word.
_TEMPLATES = {
    "de": "Das Wort ist {word}. ",
    "es": "La palabra es {word}. ",
    "it": "La parola è {word}. ",
    "nl": "Het woord is {word}. ",
    "ru": "Это {word}. ",
}


def in_language(language: str, norms: Norms, request: Request) -> Norms:
    """The norms with that language's template and its rule for capitals."""
    return replace(norms, readouts=readouts(request, _TEMPLATES[language]), keep_case=language == "de")
