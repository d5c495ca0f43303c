"""The short sentences of Tuckute et al., which Wu and Khosla use as a control for the web corpora."""

import csv
from functools import partial

from align_eval._storage import file_digest
from align_eval.core import AlignEvalError, Request, Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.families import corpus, corpus_task
from align_eval.tasks._sources import Source

_SOURCE = Source(
    "tuckute/tuckute_averaged.csv",
    "https://raw.githubusercontent.com/Andrea-de-Varda/multilingual-models-brain/"
    "6bc237d9477155387c8f1ddf28cefd5ad812996a/additional_analyses/control/tuckute_averaged.csv",
    sha256=None,
)
_CONDITIONS = {"B": "baseline", "D": "drive", "S": "suppress"}


def _load(wanted: str, request: Request) -> Sentences:
    path = _SOURCE.fetch()
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = [(row["Sentence"], row["cond"]) for row in csv.DictReader(file)]
    except (KeyError, ValueError, csv.Error):
        rows = []
    codes = [code for _, code in rows]
    if (len(rows), codes.count("B"), set(codes)) != (2000, 1000, set(_CONDITIONS)):
        raise AlignEvalError(
            f"{path} should have the columns Sentence and cond, and 2,000 rows, 1,000 of them with cond B. "
            f"Replace it with {_SOURCE.url}"
        )
    # The file is in alphabetical order, and `--limit` takes the first rows.
    rows = [row for row in shuffled(rows, "nwrsa_control") if row[1] in wanted]
    return corpus(
        [text for text, _ in rows],
        columns={"set": [_CONDITIONS[code] for _, code in rows]},
        notes={"source": f"{path.name}, unchecked, with SHA-256 {file_digest(path)}"},
    )


_task = partial(
    corpus_task,
    citation="Tuckute et al. (2024), Driving and suppressing the human language network using large language "
    "models, Nature Human Behaviour.",
    licence="CC BY-NC-ND 4.0",
)

TASKS = (
    _task(
        name="nwrsa_control",
        description="2,000 short sentences from an fMRI study: baseline, drive and suppress",
        load=partial(_load, "BDS"),
    ),
    _task(
        name="nwrsa_control_t",
        description="The 1,000 naturalistic baseline sentences of nwrsa_control",
        load=partial(_load, "B"),
    ),
)
