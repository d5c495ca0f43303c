"""The three sets of norms that Shani et al. digitised, and their appendix G in four more languages.

The translations come from a model-written glossary.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import fmean

from align_eval.core import Request, Task
from align_eval.tasks._families import UNSTATED, concept_task
from align_eval.tasks._kinds.norms import Norms
from align_eval.tasks._sources import EMBEDDED, fetch, read_rows
from align_eval.tasks._wording import in_language, readouts


def _load(study: str, direction: int, request: Request) -> Norms:
    rows = [
        row for row in read_rows(fetch("human_concepts/human_concepts.csv")) if row["subdataset"] == study
    ]
    return Norms(
        [row["item"] for row in rows],
        [row["category"] for row in rows],
        [direction * float(row["typicality"]) for row in rows],
        readouts=readouts(request),
        keep_last=True,
    )


_task = partial(concept_task, group="shani", licence=UNSTATED)
_DIGITISED = "Digitised by Shani et al. (2025), arXiv:2505.17117."

ENGLISH = (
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


_LANGUAGES = {"es": "Spanish", "de": "German", "it": "Italian", "ru": "Russian"}

Glossary = dict[tuple[str, str], str]
"""Translations by English word and category, in lower case. An empty category stands for all the others."""


def read_glossary(language: str) -> Glossary:
    rows = read_rows(EMBEDDED / "glossary.tsv", "\t")
    return {(row["english"], row["category"]): row[language] for row in rows}


def translate(english: Norms, glossary: Glossary) -> Norms:
    """Members of a category that share a translation become one row, with the mean of their ratings."""
    assert english.typicality is not None
    members: dict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    meanings = defaultdict(set)
    for item, category, rating in zip(english.items, english.categories, english.typicality, strict=True):
        word, name = item.lower(), category.lower()
        translation = glossary.get((word, name)) or glossary[word, ""]
        members[translation, glossary[name, ""]].append((word, rating))
        meanings[translation].add(word)
    return Norms(
        [item for item, _ in members],
        [category for _, category in members],
        [fmean(rating for _, rating in rows) for rows in members.values()],
        columns={"english": [", ".join(word for word, _ in rows) for rows in members.values()]},
        notes={
            "merged_rows": len(english.items) - len(members),
            "shared_translations": sum(len(words) > 1 for words in meanings.values()),
        },
    )


def _load_translated(original: Task, language: str, request: Request) -> Norms:
    english = original.load(request)
    assert isinstance(english, Norms)
    return in_language(language, translate(english, read_glossary(language)), request)


TRANSLATED = tuple(
    replace(
        original,
        name=f"{original.name}_{code}",
        group=f"{original.group}_{code}",
        description=f"{original.name} in {language}, with the English speakers' ratings",
        load=partial(_load_translated, original, code),
        authorship="model-translated",
    )
    for code, language in _LANGUAGES.items()
    for original in ENGLISH
)
