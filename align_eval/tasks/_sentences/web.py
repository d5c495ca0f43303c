"""Web sentences from two small files, for runs that cannot stream DCLM or FineWeb."""

import json
from collections.abc import Iterator

from align_eval.core import Request, Sentences
from align_eval.tasks._english.splitter import VERSION, sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.families import corpus, corpus_task
from align_eval.tasks._sources import Source

_DCLM_ANNOTATED = Source(
    "dclm_annotated/majority_data.jsonl",
    "https://raw.githubusercontent.com/mlfoundations/dclm/"
    "361714bdd60bb9b7f4b2d8354cebbf0dec0c329e/data/majority_data.jsonl",
    "edd55bddc5bd4786b3cc07db4813bf99b79726a3759e8b6ac550e2e692b66ce7",
)
_TREEBANK = [
    Source(
        f"ud_ewt/en_ewt-ud-{part}.conllu",
        "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/"
        f"15d613d8447b3478787d4c278730a1e48a945efb/en_ewt-ud-{part}.conllu",
        sha256,
    )
    for part, sha256 in (
        ("dev", "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6"),
        ("test", "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd"),
    )
]


def _documents() -> Iterator[str]:
    with _DCLM_ANNOTATED.fetch().open(encoding="utf-8") as file:
        yield from (json.loads(line)["text"] for line in file)
    for source in _TREEBANK:
        with source.fetch().open(encoding="utf-8") as file:
            yield from (line.removeprefix("# text = ") for line in file if line.startswith("# text = "))


def _load(request: Request) -> Sentences:
    return corpus(shuffled(sentences(_documents()), "nwrsa_web")[:10_000])


TASK = corpus_task(
    name="nwrsa_web",
    description="10,000 web sentences from DCLM's annotated documents and the English Web Treebank",
    load=_load,
    version=VERSION,
    citation="Li et al. (2024), DataComp-LM, NeurIPS. "
    "Silveira et al. (2014), A gold standard dependency corpus for English, LREC.",
    licence="DCLM repository: MIT. Treebank: CC BY-SA 4.0. The texts keep their authors' copyright",
)
