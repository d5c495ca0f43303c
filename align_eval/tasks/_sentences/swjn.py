"""The Fedorenko lab's sentences, word lists, jabberwocky and nonword lists."""

import csv

from align_eval.core import Request, Sentences
from align_eval.tasks._sentences.families import off_manifold, off_manifold_task
from align_eval.tasks._sources import Source

_SOURCE = Source(
    "fedorenko_swjn/fedorenko_stimuli.csv",
    "https://raw.githubusercontent.com/epflneuroailab/topolm/"
    "46b56532d160434b3bce4694fbe9044531b03b85/eval/stimuli/fedorenko_stimuli.csv",
    "faa08f344b219a69a273b1c7390e2ddb09f4982bd5d39a24a831fabe5f26b19d",
)
_CONDITIONS = {"sentence": "S", "word_list": "W", "jabberwocky": "J", "nonword_list": "N"}


def _load(request: Request) -> Sentences:
    with _SOURCE.fetch().open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return off_manifold(
        {
            name: [row["sentence"] for row in rows if row["condition"] == letter]
            for name, letter in _CONDITIONS.items()
        }
    )


TASK = off_manifold_task(
    name="swjn",
    description="160 each of sentences, word lists, jabberwocky and nonword lists",
    load=_load,
    citation="The Fedorenko lab's S/W/J/N materials, as distributed by Rathi et al. (2025), TopoLM.",
    licence="Not stated",
)
