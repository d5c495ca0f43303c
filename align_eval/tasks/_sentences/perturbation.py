"""Sentences with a paraphrase, a scrambled form and a word list (Wu & Khosla, section 5.4)."""

import csv
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean

from align_eval.core import Request
from align_eval.tasks._english.words import detokenise, scramble, word_list, word_overlap, words
from align_eval.tasks._families import perturbation_task, perturbations
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.published import SentencePair, stsb
from align_eval.tasks._sources import EMBEDDED

PAIR_WORDS = range(18, 36)
_WRITTEN = "paraphrases.tsv"
_MOST_SHARED = 0.6
_EQUIVALENT = 4.0  # on STS-B's scale: "mostly equivalent, but some unimportant details differ"


def rewords(anchor: str, paraphrase: str) -> bool:
    """Whether both the vocabulary and the phrasing change.

    Word overlap is at most 0.6, which a mere reordering fails. At most 0.6 of the anchor's pairs of
    adjacent words recur, which a sentence with a clause added fails.
    """
    before, after = (set(pairwise(words(text.lower()))) for text in (anchor, paraphrase))
    return max(word_overlap(anchor, paraphrase), len(before & after) / len(before)) <= _MOST_SHARED


def _published() -> Iterator[SentencePair]:
    seen: set[str] = set()
    for row in stsb():
        pair = (row.first, row.second)
        if (
            float(row.label) >= _EQUIVALENT
            and all(len(words(text)) in PAIR_WORDS and _is_clean(text) for text in pair)
            and rewords(*pair)
            and seen.isdisjoint(pair)
        ):
            seen.update(pair)
            yield row


def _is_clean(text: str) -> bool:
    """Some of STS-B is in lower case, cut off mid-sentence, or has half a quotation."""
    return text == detokenise(text) and text.count('"') % 2 == 0


def _written() -> Iterator[SentencePair]:
    _, *records = csv.reader((EMBEDDED / _WRITTEN).read_text(encoding="utf-8").splitlines(), delimiter="\t")
    for number, (domain, text, paraphrase) in enumerate(records, 1):
        yield SentencePair(_WRITTEN, number, text, paraphrase, domain)


def _load(request: Request) -> Sentences:
    seed = request.options["seed"]
    rows = shuffled([*_published(), *_written()], seed)
    anchors = [row.first for row in rows]
    forms = {
        "paraphrase": [row.second for row in rows],
        "scrambled": [scramble(anchor, seed) for anchor in anchors],
        "word_list": [word_list(anchor, seed) for anchor in anchors],
    }
    return perturbations(
        anchors,
        forms,
        origins=[row.origin for row in rows],
        columns={"source": ["model-written" if row.file == _WRITTEN else "STS-B" for row in rows]},
        notes={"word_overlap": round(fmean(word_overlap(row.first, row.second) for row in rows), 4)},
    )


TASK = perturbation_task(
    name="perturbation",
    description="750 sentences, each with a paraphrase, a scrambled form and a word list",
    load=_load,
    version=2,
    options={"seed": 0},
    citation="Design: Wu & Khosla. STS-B: Cer et al. (2017), SemEval.",
    licence="STS-B: ratings CC BY-SA 4.0, texts under their sources' terms. The rest: as align-eval",
    authorship="partly model-written",
)
