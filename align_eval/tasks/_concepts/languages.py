"""How words in languages other than English are shown to a model."""

from dataclasses import replace

from align_eval.core import Norms, Readout, Request
from align_eval.tasks._concepts.family import readouts

# A translation of "This is a" would have to agree with each word's gender and number. These take any word.
TEMPLATES = {
    "ar": "الكلمة هي {word}. ",
    "cy": "Y gair yw {word}. ",
    "de": "Das Wort ist {word}. ",
    "en": Readout().template,
    "es": "La palabra es {word}. ",
    "et": "See sõna on {word}. ",
    "fi": "Sana on {word}. ",
    "fr": "Le mot est {word}. ",
    "he": "המילה היא {word}. ",
    "it": "La parola è {word}. ",
    "nl": "Het woord is {word}. ",
    "pl": "To słowo to {word}. ",
    "ru": "Это {word}. ",
    "sw": "Neno ni {word}. ",
    "yue": "呢個詞係{word}。",
    "zh": "这个词是{word}。",
}


def in_language(language: str, norms: Norms, request: Request) -> Norms:
    """The norms with that language's template and its rule for capitals."""
    return replace(norms, readouts=readouts(request, TEMPLATES[language]), keep_case=language == "de")
