"""Whether a user's stimuli are words for the template, or texts to be shown as they are."""

import logging
from collections.abc import Sequence

import regex

from align_eval.core import Request, Stimulus, UsageError
from align_eval.tasks._concepts.family import POOLINGS
from align_eval.tasks._concepts.languages import TEMPLATES
from align_eval.tasks._judgements.family import WORD_OPTIONS, Wording

WORDING_OPTIONS = WORD_OPTIONS | {"show": "", "language": "en", "keep_case": False}


def chosen(request: Request, option: str, known: Sequence[str], default: str = "") -> str:
    if (value := request.options[option] or default) not in known:
        raise UsageError.unknown(f"value of the option {option}", value, known)
    return value


def wording_of(request: Request, as_texts: bool, items: Sequence[str]) -> Wording:
    """`as_texts` is what the file's column names say, which the option `show` overrides."""
    options, log = request.options, logging.getLogger("align_eval")
    if chosen(request, "show", ("words", "texts"), "texts" if as_texts else "words") == "texts":
        return Wording()
    language, distinct = chosen(request, "language", [*TEMPLATES]), set(items)

    def most_match(pattern: str) -> bool:
        return 2 * sum(bool(regex.search(pattern, item)) for item in distinct) > len(distinct)

    if not options["show"] and most_match(r" .*[.!?]$|( \S+){4}|[。！？]$"):
        log.warning(f"{request.path}: the items look like sentences, but go into a template. Set show=texts.")
    elif language == "en" and not options["template"] and most_match(r"[^\P{L}\p{Latin}]"):
        raise UsageError(
            f"{request.path}: most words are not in the Latin script, and the template is English. Set --task-arg "
            f"language= one of {', '.join(TEMPLATES)}; or template=...; or show=texts."
        )
    return Wording.of_words(request, TEMPLATES[language], options["keep_case"] or language == "de")


def stimulus(request: Request, text: str, span: tuple[int, int] | None = None) -> Stimulus:
    if (pooling := chosen(request, "pooling", POOLINGS)) == "sentence":
        return Stimulus(text)
    return Stimulus(text, span, pooling)  # type: ignore[arg-type]
