"""The suite that ships with the package, so that a first run needs no source data. A model wrote it."""

import csv

from align_eval.core import Norms, Request, Sentences
from align_eval.tasks._concepts.family import concept_task, readouts
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.families import corpus, corpus_task
from align_eval.tasks._sources import EMBEDDED


def _load_concepts(request: Request) -> Norms:
    with (EMBEDDED / "starter_concepts.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return Norms(
        [row["item"] for row in rows],
        [row["category"] for row in rows],
        [float(row["typicality"]) for row in rows],
        readouts=readouts(request),
    )


def _load_sentences(request: Request) -> Sentences:
    # The file is in order of topic, and `--limit` takes the first rows.
    lines = (EMBEDDED / "starter_sentences.txt").read_text(encoding="utf-8").splitlines()
    return corpus(shuffled(lines, "starter_sentences"))


CONCEPTS = concept_task(
    name="starter_concepts",
    description="240 words in 12 categories, with typicality",
    load=_load_concepts,
    group="starter",
    licence="MIT",
    authorship="model-labelled",
)
SENTENCES = corpus_task(
    name="starter_sentences",
    description="300 sentences on 20 topics",
    load=_load_sentences,
    group="starter",
    licence="MIT",
    authorship="model-written",
)
