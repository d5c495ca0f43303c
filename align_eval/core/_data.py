"""The seam for kinds of task: all that the harness knows of a task's data."""

import json
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from align_eval.core._base import Array, Options, Pooling, digest
from align_eval.core._draws import Draw, Vectors
from align_eval.core._metrics import Footprint, Metric
from align_eval.core._models import Stimulus
from align_eval.core._protocol import Protocol


@dataclass(frozen=True)
class Readout:
    """How a word is shown to a model. `"sentence"` pools the whole filled template."""

    template: str = "This is a {word}. "
    pooling: Pooling | Literal["sentence"] = "mean"

    @property
    def condition(self) -> str:
        """The name of its scores' condition, if it is not a task's first readout."""
        return f"{self.pooling}: {self.template}"

    def stimulus(self, word: str) -> Stimulus:
        before, _, after = unicodedata.normalize("NFC", self.template).partition("{word}")
        if self.pooling == "sentence":
            return Stimulus(before + word + after)
        return Stimulus(before + word + after, (len(before), len(before) + len(word)), self.pooling)

    @classmethod
    def static(cls, protocol: str) -> "Readout":
        """How that protocol looks a word up at the layer `static`: bare, or after a space as in running text."""
        return cls("{word}" if Protocol(protocol).looks_up_bare_words else " {word}")


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What a task loads: `Norms`, `Sentences`, `Ratings`, `Trials`, `Measurements`, or your own `Judgements`."""

    origins: Sequence[str] = ()
    """Where each row came from, such as `row 12`, for error messages."""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Further values of each row, which are carried to the per-item output."""
    notes: Options = field(default_factory=dict)
    """Facts about the set, such as where it was read from, which are added to the main scores' `details`."""

    def under(self, protocol: str, limit: int | None) -> "Judgements":
        """The data as it is scored under that protocol, cut to `--limit`."""
        raise NotImplementedError


class Ceiling(NamedTuple):
    """How high a score can get, given how much people disagree."""

    value: float
    kind: str
    """How it was found, such as `split-half` or `one rater against the rest`."""


class Part(ABC):
    """One condition of a task: what is resampled in it, and how vectors become a metric's sample."""

    condition: str | None = None
    skip: Collection[str] = ()
    """Metrics of the task that are not scored here."""
    ceilings: Mapping[str, Ceiling] = MappingProxyType({})
    """The noise ceilings, by the name of the metric."""
    averaged: bool = False
    """The score is a mean over the units, so `sample` is asked for each of them alone."""
    needs: str = ""
    """What it asks of a model, such as `vectors for words in context`. A model with too few is told so."""
    fits: bool = False
    """A unit's score rests on a fit to other units, so a half that chooses a layer gets a draw of its own."""
    symmetric: bool = False
    """Two models get the same stimuli, so they can change places."""

    @abstractmethod
    def units(self) -> int:
        """How many things are resampled: words, pairs, trials or groups."""

    def rests_on(self) -> Array | None:
        """If units are not independent, as pairs that share a word are not: the numbers of each one's words.

        It has a row for each unit. The interval is then for a new draw of the words, and a half holds the units
        whose words all lie in one half of them.
        """
        return None

    def covered(self, vectors: Vectors) -> Array:
        """For each unit, whether it has its vectors, or what share of them. By default, unit i is stimulus i."""
        sides = [vectors, *filter(None, [vectors.reference])]
        return np.logical_and.reduce([side.present[: self.units()] for side in sides])

    @abstractmethod
    def sample(self, vectors: Vectors, draw: Draw) -> object:
        """What the metrics get for `draw.rows`. It may raise `Undefined`. Calls come from several threads."""

    def permutations(self, resamples: int) -> int:
        """How many permutations estimate the chance level."""
        return 2 * resamples


@dataclass(frozen=True, kw_only=True)
class Judgements(Dataset):
    """A kind of data, ready to be scored. Subclass it as a frozen dataclass.

    Data with one condition is a `Part` too. Data with several gives them in `parts`.
    """

    takes: ClassVar[type]
    """The type of its samples. The task's metrics that take this type are run."""
    reference: ClassVar[str | None] = "human"
    """Whose judgements these are, such as `human` or `brain`. `None` if models are compared with each other."""
    limit: int | None = None
    """Only so many first units are scored. Data that cuts itself down in `under` leaves it unset."""

    def under(self, protocol: str, limit: int | None) -> "Judgements":
        return replace(self, limit=limit)

    def stimuli(self) -> Sequence[Stimulus]:
        """What a model is shown. Its vectors come in this order."""
        raise NotImplementedError

    def has_left_context(self) -> bool:
        """Whether the text before a stimulus's span is context, which loses its start if it does not fit a model."""
        return False

    def without_context(self) -> Sequence[Stimulus]:
        """What stands for each of the stimuli, for a model that has no vector for a word inside a text."""
        return self.stimuli()

    def static_stimuli(self) -> Sequence[Stimulus]:
        """What is looked up at the layer `static`."""
        return self.without_context()

    def shared(self) -> int | None:
        """How many of the first stimuli a reference model gets, if not all."""
        return None

    def parts(self, static: bool = False) -> Sequence[Part]:
        """The conditions that are scored, at the layer `static` or at a hidden one."""
        assert isinstance(self, Part), "Judgements that are no Part must define parts()"
        return [self]

    def intact(self, condition: str | None) -> Part | None:
        """For a perturbed condition, the intact part against which its drop is measured."""
        return None

    def digest(self) -> str:
        """A hash of all that decides the scores. By default it covers the stimuli and the subclass's fields."""
        own = {member.name for member in fields(self)} - {member.name for member in fields(Dataset)}
        shown = [(stimulus.text, stimulus.span, stimulus.pooling) for stimulus in self.stimuli()]
        values = json.dumps({name: getattr(self, name) for name in own}, sort_keys=True, default=_listed)
        return digest([shown, values])

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        entries = len(self.stimuli()) * width
        return Footprint(8 * entries, 32 * entries)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with names in place of numbers. Its `item` and `other` are units."""
        shown = self._shown
        return {
            key: shown[value].target if key in ("item", "other") else value for key, value in sample.items()
        }

    def origin(self, shown: Stimulus) -> str:
        """Where a stimulus came from, for an error message."""
        at = self._shown.index(shown) if shown in self._shown else len(self.origins)
        return self.origins[at] if len(self.origins) == len(self._shown) > at else "an item"

    def listings(self) -> Mapping[str, Sequence[Stimulus]]:
        """The stimuli under the titles that `inspect` gives them."""
        return {"Texts": self.stimuli()}

    def vocabulary(self) -> Sequence[str]:
        """The single words that are judged, on which `confounds` reports."""
        return ()

    @cached_property
    def _shown(self) -> list[Stimulus]:
        return list(self.stimuli())


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else vars(value)
