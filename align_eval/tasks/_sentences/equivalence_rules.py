"""The rule filters for an equivalence group, from Appendix B of Wu and Khosla."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from align_eval.tasks._english.words import content_words, is_latin, words

# The paper gives each class a range of word counts but does not print them, so these are ours.
WORD_COUNTS = {
    "semantic": range(5, 31),
    "syntactic": range(5, 31),
    "entity": range(5, 31),
    "discourse": range(5, 31),
    "task": range(3, 31),
}
VARIED_OPENINGS = ("semantic", "discourse", "task")
MIN_OPENINGS = 12
MAX_PER_OPENING = 8


def normal_form(text: str) -> str:
    """What two sentences share if they are duplicates: their words, without case or punctuation."""
    return " ".join(words(text)).lower()


def opening(text: str) -> str:
    return " ".join(normal_form(text).split()[:3])


def sentence_violations(kind: str, text: str) -> list[str]:
    """The rules that one anchor or neighbour of the class `kind` breaks."""
    problems = []
    if (count := len(words(text))) not in (allowed := WORD_COUNTS[kind]):
        problems.append(f"'{text}' has {count} words, not {allowed[0]} to {allowed[-1]}")
    if not is_latin(text):
        problems.append(f"'{text}' is not in the Latin alphabet")
    return problems


def violations(kind: str, anchor: str, neighbours: Sequence[str]) -> list[str]:
    """The rules that a group of the class `kind` breaks, each in words that a generator can act on."""
    problems = [problem for text in (anchor, *neighbours) for problem in sentence_violations(kind, text)]
    normal_forms = Counter(map(normal_form, neighbours))
    problems += [f"'{text}' occurs {count} times" for text, count in normal_forms.items() if count > 1]
    if normal_form(anchor) in normal_forms:
        problems.append("a neighbour repeats the anchor")
    if kind in VARIED_OPENINGS:
        openings = Counter(map(opening, neighbours))
        if len(openings) < MIN_OPENINGS:
            problems.append(f"only {len(openings)} three-word openings, fewer than {MIN_OPENINGS}")
        problems += [
            f"{count} neighbours open with '{start}', more than {MAX_PER_OPENING}"
            for start, count in openings.items()
            if count > MAX_PER_OPENING
        ]
    if kind == "syntactic":
        used = {word for text in normal_forms for word in text.split()}
        reused = used & {word.lower() for word in content_words(anchor)}
        problems += [f"a neighbour reuses the anchor's word '{word}'" for word in sorted(reused)]
    return problems


def admissible(kind: str, texts: Iterable[str]) -> Iterator[str]:
    """The texts that pass on their own, and neither repeat an earlier one nor overuse its opening."""
    seen: set[str] = set()
    openings: Counter[str] = Counter()
    for text in texts:
        fresh = normal_form(text) not in seen and openings[opening(text)] < MAX_PER_OPENING
        if fresh and not sentence_violations(kind, text):
            seen.add(normal_form(text))
            openings[opening(text)] += 1
            yield text
