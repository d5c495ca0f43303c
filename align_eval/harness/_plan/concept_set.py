"""A task's norms under a protocol: which words are shown, how, and what they are scored against."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from align_eval._storage import digest
from align_eval.core import Array, Layer, Norms, Options, Readout, Stimulus, UsageError


def normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def stimulus(readout: Readout, word: str) -> Stimulus:
    before, _, after = unicodedata.normalize("NFC", readout.template).partition("{word}")
    if readout.pooling == "sentence":
        return Stimulus(before + word + after)
    return Stimulus(before + word + after, (len(before), len(before) + len(word)), readout.pooling)


def static_readout(protocol: str) -> Readout:
    """The paper looks up the bare word. In running text a word follows a space, which many tokenizers mark."""
    return Readout(" {word}" if protocol == "fair" else "{word}")


@dataclass(frozen=True)
class ConceptSet:
    """Words and categories are sorted, so that no score depends on the order of a file's rows."""

    words: Sequence[str]
    categories: Sequence[str]
    labels: Array
    rated: Array
    typicality: Array
    readouts: Mapping[str | None, Readout]
    protocol: str
    rows: Mapping[tuple[int, int], int]
    """The task's row behind each (word, category)."""
    source: Norms

    @classmethod
    def of(cls, norms: Norms, protocol: str, limit: int | None) -> "ConceptSet":
        lower = protocol == "fair" and not norms.keep_case
        items, groups = (
            [normalised(text.lower() if lower else text) for text in column]
            for column in (norms.items, norms.categories)
        )
        ratings = [math.nan] * len(items) if norms.typicality is None else list(norms.typicality)
        if not len(items) == len(groups) == len(ratings) or not all(items) or not all(groups):
            raise UsageError("Every row needs an item, a category and, if any has one, a typicality.")
        rows = list(range(len(items)))
        if protocol == "paper" and norms.keep_last:
            rows = list({items[row]: row for row in rows}.values())
        # A word's first row is then its most typical one, which gives its label for clustering.
        rows.sort(
            key=lambda row: (items[row], math.inf if math.isnan(ratings[row]) else -ratings[row], groups[row])
        )
        home = {items[row]: groups[row] for row in reversed(rows)}
        words = sorted(_spread(home)[:limit])
        if not 1 < len({home[word] for word in words}) < len(words):
            raise UsageError(
                "The items are all in one category, or each in its own, so scores are meaningless."
            )

        word_at = {word: i for i, word in enumerate(words)}
        rows = [row for row in rows if items[row] in word_at]
        categories = sorted({groups[row] for row in rows})
        category_at = {category: i for i, category in enumerate(categories)}
        cells = {row: (word_at[items[row]], category_at[groups[row]]) for row in rows}
        with_rating = [row for row in rows if not math.isnan(ratings[row])]
        return cls(
            words,
            categories,
            labels=np.array([category_at[home[word]] for word in words]),
            rated=np.array([cells[row] for row in with_rating], int).reshape(-1, 2),
            typicality=np.array([ratings[row] for row in with_rating], float),
            readouts=norms.readouts,
            protocol=protocol,
            rows={cell: row for row, cell in cells.items()},
            source=norms,
        )

    @property
    def size(self) -> int:
        return len(self.words)

    def data_hash(self) -> str:
        judgements = [array.tolist() for array in (self.labels, self.rated, self.typicality)]
        readout = self.readouts.get(None, Readout())
        return digest([self.words, self.categories, *judgements, readout.template, readout.pooling])

    def stimuli(self, condition: str | None, layer: Layer) -> list[Stimulus]:
        """The words, then the categories' names."""
        readout = static_readout(self.protocol) if layer == "static" else self.readouts[condition]
        return [stimulus(readout, word) for word in (*self.words, *self.categories)]

    def layers_of(self, condition: str | None, layers: Sequence[Layer]) -> list[Layer]:
        """Static vectors do not depend on the readout, so only the main condition has them."""
        return [layer for layer in layers if layer != "static" or condition is None]

    def needs(self, layers: Sequence[Layer]) -> list[tuple[list[Stimulus], list[Layer]]]:
        """What a model must encode, as (stimuli, layers)."""
        hidden: list[Layer] = [layer for layer in layers if layer != "static"]
        static: list[Layer] = ["static"] if "static" in layers else []
        wanted = [(None, static), *((condition, hidden) for condition in self.readouts)]
        return [(self.stimuli(condition, some[0]), some) for condition, some in wanted if some]

    def origin(self, shown: Stimulus) -> str:
        rows = (row for (word, _), row in self.rows.items() if self.words[word] == shown.target)
        return next((self.source.origins[row] for row in rows if self.source.origins), "an item")

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with words in place of row numbers, and the task's further columns."""
        row = self.rows.get((sample.get("item", -1), sample.get("category", -1)))
        extra = {} if row is None else {name: column[row] for name, column in self.source.columns.items()}
        names = {"item": self.words, "other": self.words, "category": self.categories}
        own = {key: names[key][value] if key in names else value for key, value in sample.items()}
        return own | ({"columns": extra} if extra else {})


def _spread(home: Mapping[str, str]) -> list[str]:
    """The words, two from each category in turn, so that any first few can still be clustered."""
    members = defaultdict(list)
    for word in sorted(home, key=digest):
        members[home[word]].append(word)
    twos = ([words[i : i + 2] for i in range(0, len(words), 2)] for _, words in sorted(members.items()))
    return [word for turn in zip_longest(*twos, fillvalue=[]) for two in turn for word in two]
