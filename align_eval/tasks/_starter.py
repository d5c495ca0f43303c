"""The suite that ships with the package, so that a first run needs no source data. A model wrote it."""

from align_eval.core import Request
from align_eval.tasks._families import concept_task, corpus, corpus_task
from align_eval.tasks._kinds.norms import Norms
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sources import EMBEDDED, read_rows
from align_eval.tasks._wording import readouts


def _load_concepts(request: Request) -> Norms:
    rows = read_rows(EMBEDDED / "starter_concepts.csv")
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
