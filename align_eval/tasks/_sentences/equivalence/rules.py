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


def wording(text: str) -> str:
    """What two sentences share if they are duplicates: their words, without case or punctuation."""
    return " ".join(words(text)).lower()


def opening(text: str) -> str:
    return " ".join(wording(text).split()[:3])


def sentence_violations(kind: str, text: str) -> list[str]:
    """The rules that one anchor or neighbour of the class `kind` breaks."""
    found = []
    if (count := len(words(text))) not in (allowed := WORD_COUNTS[kind]):
        found.append(f"'{text}' has {count} words, not {allowed[0]} to {allowed[-1]}")
    if not is_latin(text):
        found.append(f"'{text}' is not in the Latin alphabet")
    return found


def violations(kind: str, anchor: str, neighbours: Sequence[str]) -> list[str]:
    """The rules that a group of the class `kind` breaks, each in words that a generator can act on."""
    found = [problem for text in (anchor, *neighbours) for problem in sentence_violations(kind, text)]
    wordings = Counter(map(wording, neighbours))
    found += [f"'{text}' occurs {count} times" for text, count in wordings.items() if count > 1]
    if wording(anchor) in wordings:
        found.append("a neighbour repeats the anchor")
    if kind in VARIED_OPENINGS:
        openings = Counter(map(opening, neighbours))
        if len(openings) < MIN_OPENINGS:
            found.append(f"only {len(openings)} three-word openings, fewer than {MIN_OPENINGS}")
        found += [
            f"{count} neighbours open with '{start}', more than {MAX_PER_OPENING}"
            for start, count in openings.items()
            if count > MAX_PER_OPENING
        ]
    if kind == "syntactic":
        used = {word for text in wordings for word in text.split()}
        reused = used & {word.lower() for word in content_words(anchor)}
        found += [f"a neighbour reuses the anchor's word '{word}'" for word in sorted(reused)]
    return found


def admissible(kind: str, texts: Iterable[str]) -> Iterator[str]:
    """The texts that pass on their own, and neither repeat an earlier one nor overuse its opening."""
    seen: set[str] = set()
    openings: Counter[str] = Counter()
    for text in texts:
        fresh = wording(text) not in seen and openings[opening(text)] < MAX_PER_OPENING
        if fresh and not sentence_violations(kind, text):
            seen.add(wording(text))
            openings[opening(text)] += 1
            yield text
