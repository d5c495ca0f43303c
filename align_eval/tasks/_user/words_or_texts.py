"""Whether a user's stimuli are words for the template, or texts to be shown as they are."""

import logging
from collections.abc import Callable, Sequence

import regex

from align_eval.core import Request, Stimulus, UsageError
from align_eval.tasks._user.grid import excerpt, listed
from align_eval.tasks._wording import AS_TEXTS, POOLINGS, TEMPLATES, UNSPACED, WORD_OPTIONS, Wording, as_words

WORDING_OPTIONS = WORD_OPTIONS | {"show": "", "language": "en", "keep_case": False}

# In a script without spaces, only the length tells a word from a sentence that has no full stop.
_WORD = regex.compile(rf"(?!.*{UNSPACED})\p{{L}}[\p{{L}}\p{{M}}'’-]*|[\p{{L}}\p{{M}}]{{1,4}}")
_SENTENCE = regex.compile(
    r"( [^ .]*(?<! \p{Lu}\p{Ll}?) ?[.!?…؟।]+|.[。！？])[\"'”’»」)]*$|( \S+){4}|\p{Han}{10}"
)
_NOT_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")


def chosen(request: Request, option: str, known: Sequence[str], default: str = "") -> str:
    if (value := request.options[option] or default) not in known:
        raise UsageError.unknown(f"value of the option {option}", value, known)
    return value


def wording_of(request: Request, named_texts: bool, items: Sequence[str]) -> Wording:
    """The option `show` decides, or else the cells. `named_texts` is what the columns' names say."""
    options, distinct = request.options, [*dict.fromkeys(items)]
    shown = options["show"] or _told_by_cells(request, named_texts, distinct)
    if chosen(request, "show", ("words", "texts"), shown) == "texts":
        return AS_TEXTS
    language = chosen(request, "language", [*TEMPLATES])
    if language == "en" and not options["template"] and _most(_NOT_LATIN.search, distinct):
        raise UsageError(
            f"{request.path}: most words are not in the Latin script, and the template is English. Set --task-arg "
            f"language= one of {', '.join(TEMPLATES)}; or template=...; or show=texts."
        )
    return as_words(request, language, options["keep_case"])


def are_sentences(items: Sequence[str]) -> bool:
    return _most(_SENTENCE.search, [*set(items)])


def _most(test: Callable[[str], object], items: Sequence[str]) -> bool:
    return 2 * sum(bool(test(item)) for item in items) > len(items)


def _told_by_cells(request: Request, named_texts: bool, items: Sequence[str]) -> str:
    """A short phrase may be either kind. Where most items are such, the columns' names have a say too."""
    words, sentences = [*filter(_WORD.fullmatch, items)], [*filter(_SENTENCE.search, items)]
    by_name = "texts" if named_texts else "words"
    signs = {}
    if 2 * len(words + sentences) <= len(items):
        signs[by_name] = "the columns' names"
        if _most(lambda item: item.count(" ") > 1, items):
            signs["texts"] = "the length of most items"
    elif request.options["template"] and not named_texts:
        signs["words"] = "the option template"
    for kind, examples in (("words", words), ("texts", sentences)):
        if examples:
            signs[kind] = listed([*map(excerpt, examples)], 3)
    if len(signs) > 1:
        raise UsageError(
            f"{request.path} mixes words (to judge by {signs['words']}) with sentences (by {signs['texts']}). Keep "
            "one kind in a file; or set --task-arg show=words to put each into the template, or show=texts to show "
            "each as it is."
        )
    (kind,) = signs
    if kind != by_name:
        logging.getLogger("align_eval").info(
            f"{request.path}: the items are shown as {kind}, as their cells suggest."
        )
    return kind


def stimulus(request: Request, text: str, span: tuple[int, int] | None = None) -> Stimulus:
    if (pooling := chosen(request, "pooling", POOLINGS)) == "sentence":
        return Stimulus(text)
    return Stimulus(text, span, pooling)  # type: ignore[arg-type]
