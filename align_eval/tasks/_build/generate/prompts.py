"""What the generator and the auditor are told."""

from collections.abc import Iterable, Sequence

from align_eval.tasks._english.words import content_words
from align_eval.tasks._sentences.equivalence_rules import (
    MAX_PER_OPENING,
    MIN_OPENINGS,
    VARIED_OPENINGS,
    WORD_COUNTS,
)
from align_eval.tasks._sentences.perturbation import PAIR_WORDS

TOPICS = [
    *("housework", "travel", "science", "sport", "cooking", "school", "office work", "shopping", "weather"),
    *("gardening", "animals", "music", "health", "transport", "crafts", "farming", "computers", "books"),
    *("building and repairs", "family outings"),
]

_CLASSES = {  # what is fixed, and what varies
    "semantic": ("the proposition, with its truth conditions", "the choice of words and the syntax"),
    "syntactic": (
        "the clause type, constituent structure, grammatical functions, word order and valency",
        "every content word, and the meaning",
    ),
    "entity": ("the relation or schema that is expressed", "the people, things and places in it"),
    "discourse": ("the situation that the sentences belong to", "what each sentence says within it"),
    "task": ("the task that is set, and its correct response", "how it is phrased and framed"),
}
_PARAPHRASE = (
    "A paraphrase changes the syntax, the words, the style and the order of information. It never changes "
    "who did what to whom, a quantity, negation, modality, time, place, cause or outcome."
)
_CONTENT = (
    "No text may be offensive, sexual or political, name a brand or real person, or hold personal data."
)
_VERDICTS = "Give each its number, a short reason and a verdict, in order. If in doubt, fail it."


def anchors(kind: str, count: int, taken: Iterable[str], faults: Iterable[str]) -> str:
    return _join(
        f"Write {count} anchor sentences for a study of language models. {_definition(kind)}",
        f"Each anchor is one concrete, unambiguous English sentence of {span(WORD_COUNTS[kind])} words "
        f"that allows many such neighbours. Make them differ in topic and in form. {_CONTENT}",
        # The rule filter counts a negation as a content word, so no neighbour could keep it.
        "Use no negation." if kind == "syntactic" else "",
        _listed("Write nothing close to these", taken),
        _listed("Avoid the faults of the last attempt", faults),
    )


def neighbours(kind: str, count: int, anchor: str, faults: Iterable[str]) -> str:
    rule = ""
    if kind in VARIED_OPENINGS:
        rule = f"Use {MIN_OPENINGS} or more three-word openings, none over {MAX_PER_OPENING} times."
    elif kind == "syntactic":
        rule = f"Use none of these words: {', '.join(content_words(anchor))}."
    return _join(
        f"Write {count} neighbours of the anchor below. {_definition(kind)}",
        f"Anchor: {anchor}",
        f"Each neighbour is one natural English sentence of {span(WORD_COUNTS[kind])} words, and differs "
        f"from the anchor and from all the others. {_CONTENT}",
        rule,
        _listed("Avoid the faults of the last attempt", faults),
    )


def pairs(topic: str, count: int, taken: Iterable[str], faults: Iterable[str]) -> str:
    return _join(
        f"Write {count} anchor sentences about {topic}, each with one paraphrase. {_PARAPHRASE}",
        f"Both are single, concrete English sentences of {span(PAIR_WORDS)} words. {_CONTENT}",
        _listed("Write nothing close to these", taken),
        _listed("Avoid the faults of the last attempt", faults),
    )


def audit_anchors(kind: str, candidates: Sequence[str], taken: Iterable[str]) -> str:
    return _join(
        "Audit the numbered anchors. An anchor passes if it is one grammatical, concrete and unambiguous "
        f"English sentence, and no near-duplicate of an earlier or accepted one. {_CONTENT}",
        f"It must also allow many neighbours. {_definition(kind)}" if kind in _CLASSES else "",
        _listed("Accepted anchors", taken),
        _numbered(candidates),
    )


def audit_group(kind: str, anchor: str, candidates: Sequence[str], others: Iterable[str]) -> str:
    return _join(
        f"Audit the numbered group. {_definition(kind)}",
        "The group fails if any neighbour breaks that relation, is not natural English or nearly repeats "
        "another, if it is more repetitive than the relation demands, or if it could be taken for the group "
        f"of another anchor. {_CONTENT}",
        _listed("Anchors of the other groups", others),
        _numbered([f"Anchor: {anchor}\n{_listed('Neighbours', candidates)}"]),
    )


def audit_pairs(candidates: Sequence[Sequence[str]]) -> str:
    return _join(
        f"Audit the numbered pairs. A pair passes if its paraphrase is natural English. {_PARAPHRASE} "
        f"Fail any pair that breaks this. {_CONTENT}",
        _numbered([f"Anchor: {anchor}\nParaphrase: {paraphrase}" for anchor, paraphrase in candidates]),
    )


def _definition(kind: str) -> str:
    return "An anchor and its neighbours share {}. They vary in {}.".format(*_CLASSES[kind])


def span(allowed: range) -> str:
    return f"{allowed[0]} to {allowed[-1]}"


def _listed(title: str, lines: Iterable[str]) -> str:
    body = "".join(f"\n- {line}" for line in lines)
    return f"{title}:{body}" if body else ""


def _numbered(items: Sequence[str]) -> str:
    return _join("\n".join(f"{number}. {item}" for number, item in enumerate(items, 1)), _VERDICTS)


def _join(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
