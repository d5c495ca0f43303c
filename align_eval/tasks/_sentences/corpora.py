"""Corpora of unrelated sentences: from the web, and a control from an fMRI study."""

import csv
import glob
import json
import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from align_eval._storage import file_digest, recall, remember
from align_eval.core import AlignEvalError, Request, UsageError
from align_eval.tasks._english.splitter import VERSION, sentences
from align_eval.tasks._families import corpus, corpus_task
from align_eval.tasks._hub import parquet_column, stream
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sources import fetch, pinned, pinned_in, read_rows

SIZE = 10_000
POOL = 100_000
"""The sample is drawn from this many sentences, so that it spans thousands of documents and not hundreds."""
_MOST_BYTES = 500
"""A token takes at least a byte, so a sentence this long fits the panel's 512 positions. 60 words may not."""
_STREAMED_VERSION = VERSION + 1


@dataclass(frozen=True)
class _Corpus:
    """The first shard of a corpus on the Hub. It is streamed, so that the corpus is never downloaded."""

    repository: str
    revision: str
    shard: str

    def load(self, request: Request) -> Sentences:
        if request.options["shard"]:
            return self._stand_in(Path(request.options["shard"]))
        url = f"hf://datasets/{self.repository}@{self.revision}/{self.shard}"
        key = [url, _STREAMED_VERSION, POOL, SIZE]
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
                fitting = (text for text in sentences(documents) if len(text.encode()) <= _MOST_BYTES)
                pool = list(islice(fitting, POOL))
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

STREAMED = (
    corpus_task(
        name="nwrsa_dclm",
        description="10,000 web sentences streamed from DCLM-baseline",
        load=_DCLM.load,
        version=_STREAMED_VERSION,
        options={"shard": ""},
        citation="Li et al. (2024), DataComp-LM, NeurIPS.",
        licence="CC BY 4.0, and Common Crawl's terms of use",
    ),
    corpus_task(
        name="nwrsa_fineweb",
        description="10,000 web sentences streamed from FineWeb",
        load=_FINEWEB.load,
        version=_STREAMED_VERSION,
        options={"shard": ""},
        citation="Penedo et al. (2024), The FineWeb datasets, NeurIPS.",
        licence="ODC-By 1.0, and Common Crawl's terms of use",
    ),
)


def _documents() -> Iterator[str]:
    """Web text from two small files, for runs that cannot stream DCLM or FineWeb."""
    with fetch("dclm_annotated/majority_data.jsonl").open(encoding="utf-8") as file:
        yield from (json.loads(line)["text"] for line in file)
    for path in pinned_in("ud_ewt"):
        with fetch(path).open(encoding="utf-8") as file:
            yield from (line.removeprefix("# text = ") for line in file if line.startswith("# text = "))


def _load_web(request: Request) -> Sentences:
    return corpus(shuffled(sentences(_documents()), "nwrsa_web")[:10_000])


WEB = corpus_task(
    name="nwrsa_web",
    description="10,000 web sentences from DCLM's annotated documents and the English Web Treebank",
    load=_load_web,
    version=VERSION,
    citation="Li et al. (2024), DataComp-LM, NeurIPS. "
    "Silveira et al. (2014), A gold standard dependency corpus for English, LREC.",
    licence="DCLM repository: MIT. Treebank: CC BY-SA 4.0. The texts keep their authors' copyright",
)


_CONDITIONS = {"B": "baseline", "D": "drive", "S": "suppress"}


def _load_control(wanted: str, request: Request) -> Sentences:
    """The short sentences of Tuckute et al., which Wu and Khosla use as a control for the web corpora."""
    source = pinned()["tuckute/tuckute_averaged.csv"]
    path = source.fetch()
    try:
        rows = [(row["Sentence"], row["cond"]) for row in read_rows(path)]
    except (KeyError, ValueError, csv.Error):
        rows = []
    codes = [code for _, code in rows]
    if (len(rows), codes.count("B"), set(codes)) != (2000, 1000, set(_CONDITIONS)):
        raise AlignEvalError(
            f"{path} should have the columns Sentence and cond, and 2,000 rows, 1,000 of them with cond B. "
            f"Replace it with {source.url}"
        )
    # The file is in alphabetical order, and `--limit` takes the first rows.
    rows = [row for row in shuffled(rows, "nwrsa_control") if row[1] in wanted]
    return corpus(
        [text for text, _ in rows],
        columns={"set": [_CONDITIONS[code] for _, code in rows]},
        notes={"source": f"{path.name}, unchecked, with SHA-256 {file_digest(path)}"},
    )


_control = partial(
    corpus_task,
    citation="Tuckute et al. (2024), Driving and suppressing the human language network using large language "
    "models, Nature Human Behaviour.",
    licence="CC BY-NC-ND 4.0",
)

CONTROLS = (
    _control(
        name="nwrsa_control",
        description="2,000 short sentences from an fMRI study: baseline, drive and suppress",
        load=partial(_load_control, "BDS"),
    ),
    _control(
        name="nwrsa_control_t",
        description="The 1,000 naturalistic baseline sentences of nwrsa_control",
        load=partial(_load_control, "B"),
    ),
)
