"""Shani et al.'s three tasks in four more languages (their appendix G), through a model-written glossary."""

import csv
from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import fmean

from align_eval.core import Norms, Request, Task
from align_eval.tasks._concepts import shani
from align_eval.tasks._concepts.languages import in_language
from align_eval.tasks._sources import EMBEDDED

_LANGUAGES = {"es": "Spanish", "de": "German", "it": "Italian", "ru": "Russian"}

Glossary = dict[tuple[str, str], str]
"""Translations by English word and category, in lower case. An empty category stands for all the others."""


def read_glossary(language: str) -> Glossary:
    with (EMBEDDED / "glossary.tsv").open(encoding="utf-8", newline="") as file:
        return {
            (row["english"], row["category"]): row[language] for row in csv.DictReader(file, delimiter="\t")
        }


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


def _load(original: Task, language: str, request: Request) -> Norms:
    english = original.load(request)
    assert isinstance(english, Norms)
    return in_language(language, translate(english, read_glossary(language)), request)


TASKS = tuple(
    replace(
        original,
        name=f"{original.name}_{code}",
        group=f"{original.group}_{code}",
        description=f"{original.name} in {language}, with the English speakers' ratings",
        load=partial(_load, original, code),
        authorship="model-translated",
    )
    for code, language in _LANGUAGES.items()
    for original in shani.TASKS
)
