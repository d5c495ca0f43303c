"""Choose the anchors of the `jabberwocky` task, and freeze their rows, tags and pseudowords.

    python tools/freeze_jabberwocky.py /usr/share/dict/american-english-insane

Needs the `stimuli` extra, en_core_web_sm 3.8.0 and Debian's wamerican-insane 2020.12.07, whose words no
pseudoword may be. If the files change, raise the task's version.
"""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from align_eval.tasks._build.derive import parse, tagged
from align_eval.tasks._build.pseudowords import PROFANITIES, Pseudowords
from align_eval.tasks._english.off_manifold import LETTERS, Tagged
from align_eval.tasks._english.words import detokenise, word_overlap
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.jabberwocky import ANCHORS, PSEUDOWORDS, SEED
from align_eval.tasks._sentences.published import SentencePair, paws, rocstories, sick, stsb

# Digits, brackets and abbreviations would survive in jabberwocky and give its meaning away.
PLAIN = re.compile(r"[A-Z][a-z]*(?:'s|n't)?(?:,? [A-Za-z][a-z]*(?:'s|n't)?){4,24}\.")
BY_SOUND = re.compile(r"\b(an h|a [eou])", re.IGNORECASE)  # "an hour" would become "an houl"
CLAUSES = {"advcl", "acl", "relcl", "ccomp", "csubj", "csubjpass", "parataxis", "dep"}
SUBJECTS = {"nsubj", "nsubjpass"}
UNPLEASANT = re.compile(
    r"\b(kill|murder|dead|death|die[ds]?\b|bomb|terror|suicid|rap(e|ing)|wound|gunm|attack|severing"
    r"|porn|topless|spank|oriental|skinned)",
    re.IGNORECASE,
)
# These pass the word lists but look crude or echo a meaning. Model-labelled.
VETOED = """
    anez bacquock coob cosk cuk cunding cuns cux cyx diq dyx fek focks foff foke fup fuv hoze juggery nonk
    pisping pubbies pusties pusty racican stancucks thuck twotas wof woob
"""


def pools() -> Iterator[tuple[int, list[tuple[SentencePair, str]]]]:
    """Each source's quota and sentences. The quotas follow the paper's Table 4, as far as PAWS allows."""

    def drawn(rows: Iterable[SentencePair]) -> list[tuple[SentencePair, str]]:
        return shuffled(((row, side) for row in rows for side in ("first", "second")), SEED)

    # The paper's subset, the contradictions, comes first.
    yield 290, sorted(drawn(sick()), key=lambda pair: pair[0].label != "CONTRADICTION")
    yield 255, drawn(rocstories())
    yield 120, drawn(row for row in paws() if row.label == "0")
    yield 85, [(row, side) for row, side in drawn(stsb()) if getattr(row, side).endswith(".")]  # no headlines


def is_plain(text: str) -> bool:
    profane = not PROFANITIES.isdisjoint(LETTERS.findall(text.lower()))
    return (
        bool(PLAIN.fullmatch(text))
        and not profane
        and not UNPLEASANT.search(text)
        and not BY_SOUND.search(text)
    )


def is_one_clause(doc: Any) -> bool:
    """One subject, and one lexical verb that is the root and has a tense or an auxiliary."""
    verbs = [token for token in doc if token.pos_ == "VERB"]
    if len(verbs) != 1 or [token for token in doc if token.dep_ == "ROOT"] != verbs:
        return False
    verb_group = [verbs[0], *(token for token in verbs[0].children if token.dep_ in ("aux", "auxpass"))]
    return (
        any(token.tag_ in ("VBD", "VBZ", "VBP", "MD") for token in verb_group)
        and [token.head for token in doc if token.dep_ in SUBJECTS] == verbs
        and not any(
            token.dep_ in CLAUSES or (token.pos_ == "AUX" and token not in verb_group) for token in doc
        )
    )


def anchors(
    pool: list[tuple[SentencePair, str]], taken: list[str], pseudowords: Pseudowords
) -> Iterator[tuple[SentencePair, str, Tagged]]:
    """The pool's sentences that pass every filter, and are no near copy of one in `taken`."""
    places: dict[str, tuple[SentencePair, str]] = {}
    for row, side in pool:
        places.setdefault(detokenise(getattr(row, side)), (row, side))
    for doc in parse(filter(is_plain, places)):
        sentence = tagged(doc)
        words = " ".join(word[0].lower() for word in sentence.content())
        if (
            is_one_clause(doc)
            and all(sentence.content([tag]) for tag in ("NOUN", "VERB", "ADJ"))
            and all(word_overlap(words, other) < 0.5 for other in taken)
            and all(pseudowords.assign(w) and len(pseudowords.assigned[w]) == len(w) for w in words.split())
        ):
            taken.append(words)
            yield *places[doc.text], sentence


def write(path: Path, *rows: Sequence[object]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main(dictionary: str) -> None:
    pseudowords = Pseudowords(SEED, avoid=f"{VETOED} {Path(dictionary).read_text('utf-8')}".lower().split())
    taken: list[str] = []
    chosen = []
    for quota, pool in pools():
        chosen += (found := list(islice(anchors(pool, taken, pseudowords), quota)))
        if len(found) < quota:
            raise SystemExit(f"Only {len(found)} of {quota} anchors were found with {pool[0][0].file}.")

    rows = [(row.file, row.number, side, " ".join(sentence.tags)) for row, side, sentence in chosen]
    write(ANCHORS, ("file", "row", "side", "tags"), *shuffled(rows, SEED))
    used = sorted(set(" ".join(taken).split()))
    write(PSEUDOWORDS, ("word", "pseudoword"), *((word, pseudowords.assigned[word]) for word in used))


if __name__ == "__main__":
    main(*sys.argv[1:])
