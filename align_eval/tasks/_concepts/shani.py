"""The three sets of human norms that Shani et al. digitised."""

import csv
from functools import partial

from align_eval.core import Norms, Request
from align_eval.tasks._concepts.family import concept_task, readouts
from align_eval.tasks._sources import Source

_SOURCE = Source(
    "human_concepts/human_concepts.csv",
    "https://raw.githubusercontent.com/so-for-what/tokens-to-thoughts-reproduce/"
    "07998f89c4d907fd8cae7770e1576dc4ef3b531c/human_concepts.csv",
    "d658801f32d1d94a93acc6b10ab80ae69c96f650ca0594716d00f9a1b7bec341",
)


def _load(study: str, direction: int, request: Request) -> Norms:
    with _SOURCE.fetch().open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["subdataset"] == study]
    return Norms(
        [row["item"] for row in rows],
        [row["category"] for row in rows],
        [direction * float(row["typicality"]) for row in rows],
        readouts=readouts(request),
        keep_last=True,
    )


_task = partial(concept_task, group="shani", licence="Not stated in the copy that is downloaded")
_DIGITISED = "Digitised by Shani et al. (2025), arXiv:2505.17117."

TASKS = (
    _task(
        name="rosch73",
        description="48 words in 8 categories, with typicality",
        load=partial(_load, "Rosch1973", -1),  # on Rosch's scales, lower is more typical
        citation=f"Rosch (1973), On the internal structure of perceptual and semantic categories. {_DIGITISED}",
    ),
    _task(
        name="rosch75",
        description="552 words in 10 categories, with typicality",
        load=partial(_load, "Rosch1975", -1),
        citation=f"Rosch (1975), Cognitive representations of semantic categories. {_DIGITISED}",
    ),
    _task(
        name="mccloskey78",
        description="449 words in 18 categories, with typicality",
        load=partial(_load, "McCloskey1978", +1),
        citation=f"McCloskey & Glucksberg (1978), Natural categories: Well defined or fuzzy sets? {_DIGITISED}",
    ),
)
