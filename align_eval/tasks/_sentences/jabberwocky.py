"""Sentences with their structure, their words' meanings or both taken away.

`swjn` is the Fedorenko lab's set. tools/freeze_jabberwocky.py makes the frozen files of `jabberwocky`.
"""

import csv

from align_eval.core import Request
from align_eval.tasks._english.off_manifold import CONDITIONS, Tagged, form
from align_eval.tasks._english.words import detokenise
from align_eval.tasks._families import off_manifold, off_manifold_task
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sentences.published import paws, rocstories, sick, stsb
from align_eval.tasks._sources import EMBEDDED, fetch, read_rows

ANCHORS = EMBEDDED / "jabberwocky_anchors.csv"
PSEUDOWORDS = EMBEDDED / "jabberwocky_pseudowords.csv"
SEED = 0


def _load_jabberwocky(request: Request) -> Sentences:
    rows = {(row.file, row.number): row for read in (sick, rocstories, paws, stsb) for row in read()}
    _, *pairs = csv.reader(PSEUDOWORDS.read_text(encoding="utf-8").splitlines())
    _, *anchors = csv.reader(ANCHORS.read_text(encoding="utf-8").splitlines())
    pseudowords = dict(pairs)
    sentences, origins = [], []
    for file, number, side, tags in anchors:
        row = rows[file, int(number)]
        sentences.append(Tagged(detokenise(getattr(row, side)), tags.split()))
        origins.append(row.origin)
    return off_manifold(
        {name: [form(name, sentence, pseudowords, SEED) for sentence in sentences] for name in CONDITIONS},
        origins=origins,
    )


JABBERWOCKY = off_manifold_task(
    name="jabberwocky",
    description="750 sentences, with their structure, their words' meanings or both taken away",
    load=_load_jabberwocky,
    citation=(
        "Design from Wu & Khosla, section 5.5. Sentences from SICK (Marelli et al., 2014), ROCStories "
        "(Mostafazadeh et al., 2016) through DiscoEval (Chen et al., 2019), PAWS (Zhang et al., 2019) and "
        "STS-B (Cer et al., 2017). Pseudowords from Wuggy (Keuleers & Brysbaert, 2010)."
    ),
    licence="SICK: CC BY-NC-SA 3.0. ROCStories: research use. PAWS: free for any use. STS-B: varies",
)


_SWJN_CODES = {"sentence": "S", "word_list": "W", "jabberwocky": "J", "nonword_list": "N"}


def _load_swjn(request: Request) -> Sentences:
    rows = read_rows(fetch("fedorenko_swjn/fedorenko_stimuli.csv"))
    return off_manifold(
        {
            name: [row["sentence"] for row in rows if row["condition"] == letter]
            for name, letter in _SWJN_CODES.items()
        }
    )


SWJN = off_manifold_task(
    name="swjn",
    description="160 each of sentences, word lists, jabberwocky and nonword lists",
    load=_load_swjn,
    citation="The Fedorenko lab's S/W/J/N materials, as distributed by Rathi et al. (2025), TopoLM.",
    licence="Not stated",
)
