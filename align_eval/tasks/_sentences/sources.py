"""The published sets of sentence pairs, and how each is read.

A reader yields every row of its files in order, with the text as published: pass it to `detokenise`.
"""

import csv
from collections.abc import Iterator
from typing import Any, NamedTuple

from align_eval.tasks._sources import Source

_GITHUB = "https://raw.githubusercontent.com"
_SICK_AT = f"{_GITHUB}/brmson/dataset-sts/e1d3375f5b3bc24f21aa4e46f96eb379e9fc1081"
_PAWS_AT = f"{_GITHUB}/mizt07/paraphrase-generation/cafd8a31128a70bfcafff4cec6135ab5d4517c30"
_STSB_AT = f"{_GITHUB}/PhilipMay/stsb-multi-mt/30de0dec4ee199b7f42351d3f1a0b19592955385"
_ROCSTORIES_AT = f"{_GITHUB}/ZeweiChu/DiscoEval/262b253b4955c5c754607971cc854a4f3fc77030"
_ROLE_AT = (
    f"{_GITHUB}/text-machine-lab/extending_psycholinguistic_dataset/48cc63569da3fa9c67fdd427b1cee7b4ca7dae3f"
)
_HANS_AT = f"{_GITHUB}/ChicagoHAI/hans-explanations/af544211c827292d949e9b9f25904ff5d327b834"

SICK = (
    Source(
        "sick/SICK_train.txt",
        f"{_SICK_AT}/data/sts/sick2014/SICK_train.txt",
        "266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e",
    ),
    Source(
        "sick/SICK_trial.txt",
        f"{_SICK_AT}/data/sts/sick2014/SICK_trial.txt",
        "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56",
    ),
    Source(
        "sick/SICK_test_annotated.txt",
        f"{_SICK_AT}/data/sts/sick2014/SICK_test_annotated.txt",
        "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
    ),
)
PAWS = (
    Source(
        "paws_wiki/dev.tsv",
        f"{_PAWS_AT}/data/paws/dev.tsv",
        "ea2ac6cfbd1eec4788504576a710856d713e9fa244f108f49755453a40acebdb",
    ),
    Source(
        "paws_wiki/test.tsv",
        f"{_PAWS_AT}/data/paws/test.tsv",
        "da26f2c41c2bca65438360c4f4ad4b752bdf298faee41d746df6ed5a277f5eb8",
    ),
)
STSB = (
    Source(
        "stsb/stsb-en-train.csv",
        f"{_STSB_AT}/data/stsb-en-train.csv",
        "e1e84fec60bbb598735552f54a35f4949904a484750fd2cb11e2720e49f63da6",
    ),
    Source(
        "stsb/stsb-en-dev.csv",
        f"{_STSB_AT}/data/stsb-en-dev.csv",
        "d29586e96558c4eb52cf5ea5d14e9c24d3bf0e44f111b017caba43a5adc33226",
    ),
    Source(
        "stsb/stsb-en-test.csv",
        f"{_STSB_AT}/data/stsb-en-test.csv",
        "11523b625219e94e9ca05d2816b5f02cac1614c5894fe657376fa0806378d053",
    ),
)
ROCSTORIES = Source(
    "discoeval/BSO/rocstory/test.txt",
    f"{_ROCSTORIES_AT}/data/BSO/rocstory/test.txt",
    "2591d45020a254cf113c6eb3f7258194339586baacab8b8cb659385af0facdb3",
)
ROLE = Source(
    "role1500/ROLE-1500.txt",
    f"{_ROLE_AT}/data/ROLE-1500.txt",
    "446b77ef5700d8e32981673d38e843506633a92d2808e7cd1561f49bd5fb8165",
)
HANS = Source(
    "hans_templates/test_ivot_300.csv",
    f"{_HANS_AT}/split_abundant_words_templates/seed0/partition4/test_ivot_300.csv",
    "cec8c7fcb32cbc94da8ac878ec97c693811e42fa14847887c3cba83d334a41ed",
)


class Row(NamedTuple):
    """Two sentences of a published file. `number` counts the file's records from 1, without the header."""

    file: str
    number: int
    first: str
    second: str
    label: str = ""

    @property
    def origin(self) -> str:
        return f"{self.file} row {self.number}"


def sick() -> Iterator[Row]:
    """Labelled `ENTAILMENT`, `NEUTRAL` or `CONTRADICTION`. The sentences have no full stop."""
    for source in SICK:
        for number, (_, first, second, _, label) in enumerate(_records(source, **_TSV)[1:], 1):
            yield Row(source.path, number, first, second, label)


def paws() -> Iterator[Row]:
    """Labelled `1` for a paraphrase, else `0`. Tokenised."""
    for source in PAWS:
        for number, (_, first, second, label) in enumerate(_records(source, **_TSV)[1:], 1):
            yield Row(source.path, number, first, second, label)


def stsb() -> Iterator[Row]:
    """Labelled with people's mean rating of similarity, from 0 to 5."""
    for source in STSB:
        for number, (first, second, rating) in enumerate(_records(source), 1):
            yield Row(source.path, number, first, second, rating)


def rocstories() -> Iterator[Row]:
    """Consecutive sentences of a story in their true order, from DiscoEval's ordering task. Tokenised."""
    for number, (first, second) in enumerate(_records(ROCSTORIES, **_TSV), 1):
        yield Row(ROCSTORIES.path, number, first, second)


def role() -> Iterator[Row]:
    """A sentence and its role reversal. A record is two lines of the file, each ending in a comma."""
    lines = ROLE.fetch().read_text(encoding="utf-8").splitlines()
    for number, (first, second) in enumerate(zip(lines[::2], lines[1::2], strict=True), 1):
        yield Row(ROLE.path, number, first, second)


def hans() -> Iterator[Row]:
    """A premise and a hypothesis, labelled with the HANS template that made them. Tokenised, lower case."""
    header, *records = _records(HANS)
    columns = [header.index(name) for name in ("example_premise", "example_hypotheis", "template")]  # sic
    for number, record in enumerate(records, 1):
        yield Row(HANS.path, number, *(record[column] for column in columns))


_TSV: dict[str, Any] = {"delimiter": "\t", "quoting": csv.QUOTE_NONE}


def _records(source: Source, **dialect: Any) -> list[list[str]]:
    with source.fetch().open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))
