"""Scrambled and off-manifold forms of a user's sentences, tagged by spaCy. This needs the `stimuli` extra."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import spacy

from align_eval._storage import replacing
from align_eval.core import Undefined, UsageError
from align_eval.tasks._build.pseudowords import Pseudowords
from align_eval.tasks._english.off_manifold import LETTERS, Tagged, form
from align_eval.tasks._kinds.sentences import Sentences

MODEL = "en_core_web_sm"


def parse(texts: Iterable[str]) -> Iterator[Any]:
    """A spaCy `Doc` for each text."""
    if not spacy.util.is_package(MODEL):
        raise UsageError(f"spaCy's English model is missing. Install it: python -m spacy download {MODEL}")
    return spacy.load(MODEL, exclude=["ner", "lemmatizer"]).pipe(texts)


def tagged(doc: Any) -> Tagged:
    """Letters that are not a whole token, like those of `don't` and `U.S.`, get the tag `X` and are kept."""
    tags = {(token.idx, token.idx + len(token)): token.pos_ for token in doc}
    return Tagged(doc.text, [tags.get(word.span(), "X") for word in LETTERS.finditer(doc.text)])


@dataclass
class Derived:
    """A sentence is in every condition or in none, so that the conditions' scores can be compared."""

    seed: int
    pseudowords: dict[str, str]
    rows: list[dict[str, str]] = field(default_factory=list)
    """Each sentence's `origin`, its `text`, and its form in each condition."""
    skipped: list[dict[str, str]] = field(default_factory=list)
    """The `origin`, `text` and `reason` of each sentence that lacks a form."""

    def write(self, folder: Path, conditions: Sequence[str]) -> None:
        def table(path: Path, **columns: str) -> None:
            with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(columns)
                writer.writerows([row[key] for key in columns.values()] for row in self.rows)

        # No one file can serve both: `corpus:` would read the intact sentences of a file of pairs.
        table(folder / "corpus" / "sentence.csv", text="text", origin="origin")
        for name in conditions:
            table(folder / "corpus" / f"{name}.csv", text=name, origin="origin")
            table(folder / "pairs" / f"{name}.csv", text="text", perturbed=name, origin="origin")
        report = {"version": 1, "seed": self.seed, "skipped": self.skipped, "pseudowords": self.pseudowords}
        with replacing(folder / "report.json") as partial:
            partial.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def derive(corpus: Sentences, conditions: Sequence[str], seed: int) -> Derived:
    texts = corpus.conditions[0].texts
    sentences = map(tagged, parse(texts))
    pseudowords = Pseudowords(seed, avoid=LETTERS.findall(" ".join(texts).lower()))
    derived = Derived(seed, pseudowords.assigned)
    for origin, sentence in zip(corpus.origins, sentences, strict=True):
        for word in sentence.content():
            pseudowords.assign(word[0].lower())
        row = {"origin": origin, "text": sentence.text}
        forms, reasons = {}, []
        for name in conditions:
            try:
                forms[name] = form(name, sentence, pseudowords.assigned, seed)
            except Undefined as lack:
                reasons.append(str(lack))
        if reasons:
            derived.skipped.append(row | {"reason": ", ".join(dict.fromkeys(reasons))})
        else:
            derived.rows.append(row | forms)
    return derived
