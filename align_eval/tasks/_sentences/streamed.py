"""Sentences from the first shard of DCLM and of FineWeb, streamed so that the corpus is never downloaded."""

import glob
import json
import logging
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from align_eval._storage import recall, remember
from align_eval.core import AlignEvalError, Request, Sentences, UsageError
from align_eval.tasks._english.splitter import VERSION, sentences
from align_eval.tasks._hub import parquet_column, stream
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.families import corpus, corpus_task

SIZE = 10_000
POOL = 100_000
"""The sample is drawn from this many sentences, so that it spans thousands of documents and not hundreds."""


@dataclass(frozen=True)
class _Corpus:
    repository: str
    revision: str
    shard: str

    def load(self, request: Request) -> Sentences:
        if request.options["shard"]:
            return self._stand_in(Path(request.options["shard"]))
        url = f"hf://datasets/{self.repository}@{self.revision}/{self.shard}"
        key = [url, VERSION, POOL, SIZE]
        if (texts := recall("corpora", key)) is None:
            try:
                texts = self._draw(url)
            except AlignEvalError as error:
                raise AlignEvalError(
                    f"Could not stream {self.repository} from the Hugging Face Hub ({error}). Run "
                    f"`align-eval fetch` where the Hub can be reached, or get {self.shard} and name it with "
                    "--task-arg shard=PATH. The task nwrsa_web has web sentences that do not need the Hub."
                ) from error
            remember("corpora", key, texts)
        return corpus(texts, notes={"source": url})

    def _stand_in(self, shard: Path) -> Sentences:
        """Nothing shows that a local file is the real shard, so it is marked, and is never cached."""
        if not shard.is_file():
            raise UsageError(f"There is no file '{shard}', which the option shard names.")
        try:
            texts = self._draw(str(shard.absolute()))
        except AlignEvalError as error:
            raise UsageError(f"{shard} cannot stand in for {self.repository} ({error}).") from error
        source = f"local stand-in {shard.name}, not checked against {self.repository}"
        logging.getLogger("align_eval").info(f"Reading the {source}.")
        return corpus(texts, notes={"source": source})

    def _draw(self, location: str) -> list[str]:
        if parquet := location.lower().endswith(".parquet"):
            rows = parquet_column(location, "text")
        else:
            # The json loader would fail when later records bring new metadata fields.
            rows = stream("text", data_files=glob.escape(location), split="train")
        with closing(rows):
            documents = (row if parquet else json.loads(row["text"])["text"] for row in rows)
            try:
                pool = list(islice(sentences(documents), POOL))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise AlignEvalError("it is not Parquet or JSON Lines with a column named text") from error
        if len(pool) < SIZE:
            raise AlignEvalError(f"it has {len(pool):,} usable sentences, and {SIZE:,} are needed")
        return shuffled(pool, self.repository)[:SIZE]


_DCLM = _Corpus(
    "mlfoundations/dclm-baseline-1.0",
    "a3b142c183aebe5af344955ae20836eb34dcf69b",
    "global-shard_01_of_10/local-shard_0_of_10/shard_00000000_processed.jsonl.zst",
)
_FINEWEB = _Corpus(
    "HuggingFaceFW/fineweb", "9bb295ddab0e05d785b879661af7260fed5140fc", "sample/10BT/000_00000.parquet"
)

TASKS = (
    corpus_task(
        name="nwrsa_dclm",
        description="10,000 web sentences streamed from DCLM-baseline",
        load=_DCLM.load,
        version=VERSION,
        options={"shard": ""},
        citation="Li et al. (2024), DataComp-LM, NeurIPS.",
        licence="CC BY 4.0, and Common Crawl's terms of use",
    ),
    corpus_task(
        name="nwrsa_fineweb",
        description="10,000 web sentences streamed from FineWeb",
        load=_FINEWEB.load,
        version=VERSION,
        options={"shard": ""},
        citation="Penedo et al. (2024), The FineWeb datasets, NeurIPS.",
        licence="ODC-By 1.0, and Common Crawl's terms of use",
    ),
)
