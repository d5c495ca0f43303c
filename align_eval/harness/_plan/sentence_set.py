"""A task's sentences as they are scored: normalised, cut to `--limit`, and each encoded once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from align_eval._storage import digest
from align_eval.core import Array, Condition, Options, Sentences, Stimulus, UsageError
from align_eval.harness._plan.concept_set import normalised


@dataclass(frozen=True)
class Contrast:
    """A condition whose texts are positions in `SentenceSet.texts`."""

    name: str | None
    texts: Array
    perturbed: Array | None
    groups: Array | None
    """Each text's group, numbered in order of appearance."""
    group_names: Sequence[str]
    skip: Collection[str]
    rows: Array
    """The condition's rows that `--limit` kept."""

    @property
    def units(self) -> int:
        """How many things are resampled."""
        return len(self.group_names) or len(self.texts)

    @property
    def matrix_sizes(self) -> list[int]:
        return [len(self.texts)] if self.groups is None else np.bincount(self.groups).tolist()


@dataclass(frozen=True)
class SentenceSet:
    texts: Sequence[str]
    """Every distinct text. The first `shared` go to both models, the rest to the model under test alone."""
    shared: int
    contrasts: Sequence[Contrast]
    source: Sentences

    @classmethod
    def of(cls, sentences: Sentences, limit: int | None) -> "SentenceSet":
        position: dict[str, int] = {}

        def positions(column: Sequence[str], rows: Array) -> Array:
            return np.array(
                [position.setdefault(normalised(column[row]), len(position)) for row in rows], int
            )

        kept = [(condition, _first_rows(condition, limit)) for condition in sentences.conditions]
        intact = [positions(condition.texts, rows) for condition, rows in kept]
        shared, contrasts = len(position), []
        for (condition, rows), texts in zip(kept, intact, strict=True):
            perturbed = None if condition.perturbed is None else positions(condition.perturbed, rows)
            number: dict[str, int] = {}
            groups = None
            if condition.groups is not None:
                groups = np.array([number.setdefault(condition.groups[row], len(number)) for row in rows])
            contrasts.append(
                Contrast(condition.name, texts, perturbed, groups, list(number), condition.skip, rows)
            )
        if "" in position or shared < 3:
            raise UsageError(
                "Comparing two models takes at least three different texts, and none may be empty."
            )
        return cls(list(position), shared, contrasts, sentences)

    @property
    def size(self) -> int:
        return max(contrast.units for contrast in self.contrasts)

    def data_hash(self) -> str:
        arrays = [(c.name, c.texts, c.perturbed, c.groups) for c in self.contrasts]
        return digest([self.texts, [[np.asarray(part).tolist() for part in parts] for parts in arrays]])

    def stimuli(self, under_test: bool) -> list[Stimulus]:
        return [Stimulus(text) for text in self.texts[: None if under_test else self.shared]]

    def intact_form(self, name: str | None) -> Contrast | None:
        """For a perturbed condition, the one in which both models see its texts intact."""
        own = self._named(name)
        plain = (other for other in self.contrasts if other.perturbed is None and own.perturbed is not None)
        return next((other for other in plain if np.array_equal(other.texts, own.texts)), None)

    def origin(self, shown: Stimulus) -> str:
        position = self.texts.index(shown.text)
        for contrast in self.contrasts:
            for column in (contrast.texts, contrast.perturbed):
                if column is not None and (column == position).any():
                    row = int(contrast.rows[np.argmax(column == position)])
                    described = self.source.origins and self._is_described(contrast)
                    return self.source.origins[row] if described else f"item {row + 1}"
        raise LookupError(shown)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with texts in place of row numbers, and the task's further columns."""
        contrast, described = self._named(condition), dict(sample)
        for key in sample.keys() & {"item", "other"}:
            at = int(sample[key])
            described[key] = self.texts[contrast.texts[at]]
            if contrast.perturbed is not None:
                described[f"{key}_perturbed"] = self.texts[contrast.perturbed[at]]
            if self.source.columns and self._is_described(contrast):
                row = contrast.rows[at]
                described[f"{key}_columns"] = {
                    name: column[row] for name, column in self.source.columns.items()
                }
        return described

    def _named(self, name: str | None) -> Contrast:
        return next(contrast for contrast in self.contrasts if contrast.name == name)

    def _is_described(self, contrast: Contrast) -> bool:
        """Whether the task's origins and columns, which follow its first condition, fit this one too."""
        return np.array_equal(contrast.texts, self.contrasts[0].texts)


def _first_rows(condition: Condition, limit: int | None) -> Array:
    """The first `limit` rows, or the rows of the first `limit` groups."""
    if any(
        len(column) != len(condition.texts) for column in (condition.perturbed, condition.groups) if column
    ):
        raise UsageError(f"The columns of the condition '{condition.name}' differ in length.")
    if condition.groups is None:
        return np.arange(len(condition.texts))[:limit]
    first = set(list(dict.fromkeys(condition.groups))[:limit])
    return np.flatnonzero([group in first for group in condition.groups])
