"""How a task's words are shown to a model: each language's template, and the options that replace it."""

from dataclasses import replace
from typing import Literal, TypedDict

import regex

from align_eval.core import Pooling, Readout, Request, UsageError
from align_eval.tasks._kinds.norms import Norms

ENGLISH_TEMPLATES = (
    "This is a {word}. ",
    "This is a {word}.",
    "The concept of {word} is",
    "When we think of {word}, we consider",
    "A typical {word} would be",
    "Examples of {word} include",
    "The category {word} contains",
    "One kind of {word} is",
)
"""Appendix E of Shani et al. The first is the paper's choice."""

# A translation of "This is a" would have to agree with each word's gender and number. These take any word.
TEMPLATES = {
    "ar": "الكلمة هي {word}. ",
    "cy": "Y gair yw {word}. ",
    "de": "Das Wort ist {word}. ",
    "en": ENGLISH_TEMPLATES[0],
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
POOLINGS: tuple[Pooling | Literal["sentence"], ...] = ("mean", "first", "last", "sentence")
WORD_OPTIONS = {"template": "", "pooling": "mean"}
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""The scripts that put no spaces between words."""

_CAPITALISING = ("de",)


class Wording(TypedDict):
    """The fields of `Ratings`, `Trials` and `Measurements` that say how their items are shown."""

    readout: Readout | None
    keep_case: bool
    spaced: bool


AS_TEXTS = Wording(readout=None, keep_case=False, spaced=True)


def readouts(request: Request, language: str = "en") -> dict[str | None, Readout]:
    """The readouts that the options ask for. `all` adds a condition for every other template or pooling."""
    template, pooling = request.options["template"] or TEMPLATES[language], request.options["pooling"]
    if template == "all" and language != "en":
        raise UsageError("template=all gives English templates, and this task is in another language.")
    if template != "all" and template.count("{word}") != 1:
        raise UsageError(f"The template '{template}' must hold {{word}} exactly once.")
    if pooling not in (*POOLINGS, "all"):
        raise UsageError.unknown("pooling", pooling, (*POOLINGS, "all"))
    templates = ENGLISH_TEMPLATES if template == "all" else [template]
    poolings = POOLINGS if pooling == "all" else [pooling]
    first, *others = (Readout(text, how) for text in templates for how in poolings)
    return {None: first} | {readout.condition: readout for readout in others}


def as_words(request: Request, language: str = "en", keep_case: bool = False) -> Wording:
    """Words of that language, in the one readout that the options ask for."""
    if "all" in (request.options["template"], request.options["pooling"]):
        raise UsageError("Only tasks of categories take all templates or poolings at once. Name one.")
    return Wording(
        readout=readouts(request, language)[None],
        keep_case=keep_case or language in _CAPITALISING,
        spaced=_is_spaced(language),
    )


def in_language(language: str, norms: Norms, request: Request) -> Norms:
    """The norms with that language's template, and its rules for capitals and spaces."""
    keep_case, spaced = language in _CAPITALISING, _is_spaced(language)
    return replace(norms, readouts=readouts(request, language), keep_case=keep_case, spaced=spaced)


def _is_spaced(language: str) -> bool:
    return " {word}" in TEMPLATES[language]


def spans_of(word: str, text: str) -> list[tuple[int, int]]:
    """Where a word stands whole in a text, in any case. In a script without spaces, wherever it occurs."""
    start, end = ("", "") if regex.search(UNSPACED, word) else (r"(?<!\w)", r"(?!\w)")
    pattern = start + regex.escape(word) + end
    return [match.span() for match in regex.finditer(pattern, text, regex.IGNORECASE)]
