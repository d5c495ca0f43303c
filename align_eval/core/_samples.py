"""The samples that metrics take: one layer's vectors, with what they are scored against."""

import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from align_eval.core._base import Array, Options, UsageError
from align_eval.core._metrics import Memo, Representation


@dataclass(frozen=True)
class Pair:
    """Two models' vectors for the same items: `a` is the reference and `b` the model under test."""

    a: Representation
    b: Representation
    _: KW_ONLY
    b_intact: Representation | None = None
    """In a perturbed condition, where `b` holds the perturbed texts' vectors, those of the intact texts."""
    memo: Memo = field(default_factory=Memo)
    """It keeps work on both models, such as a fitted map, that the task's conditions share."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""
    options: Options = field(default_factory=dict)
    """The options of the task and its metrics."""


@dataclass(frozen=True, kw_only=True)
class Concepts:
    """One layer's vectors for a task's words, with people's judgements of them."""

    items: Representation
    """One row for each distinct word."""
    labels: Array
    """Each word's category, as a row of `names`."""
    names: Array
    """The vector of each category's name; NaN where the model has none."""
    rated: Array
    """For each rating, the word's row in `items` and the category's row in `names` (ratings x 2)."""
    typicality: Array
    """The ratings. Higher is more typical."""
    k: int
    """How many categories the whole sample has."""
    unit_length: bool = False
    """Whether the protocol standardises each dimension over the words, and then compares unit vectors."""
    seed: int = 0
    options: Options = field(default_factory=dict)
    """The options of the task and its metrics."""
    whole: bool = True
    """False on a half or a permutation, where only values are kept, so that costly details can be left out."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""


@dataclass(frozen=True, eq=False)
class Covariates:
    """What is known of each judgement without a model, such as length or word overlap.

    Metrics then score what a model explains beyond them, beside the plain score and the covariates' own.
    """

    values: Array
    """Rows x covariates, or one value a row."""
    name: str = "covariates"
    """What tables call them, as in "beyond surface form" and "surface form alone"."""
    _: KW_ONLY
    main: bool = True
    """Whether the score beyond them is the main one. If not, the plain score is."""

    def __post_init__(self) -> None:
        values = np.asarray(self.values)
        if values.dtype.kind not in "fiub" or values.ndim not in (1, 2) or not values.size:
            raise UsageError(
                f"Covariates must be numbers, as rows x covariates, and not {values.dtype} of shape {values.shape}."
            )
        values = values.reshape(len(values), -1).astype(float, copy=False)
        if len(lacking := np.flatnonzero(~np.isfinite(values).all(axis=1))):
            raise UsageError(
                f"A covariate is missing or infinite in {len(lacking)} rows, first at index {lacking[0]}. "
                "Fill it in, or leave those rows out."
            )
        object.__setattr__(self, "values", values)

    def digest(self) -> str:
        """A hash of the values and of `main`, which rounding errors do not change."""
        values = np.add(self.values.round(8), 0, dtype=np.float32, order="C")
        return hashlib.sha256(values.tobytes() + bytes([self.main])).hexdigest()


@dataclass(frozen=True, eq=False)
class Design:
    """What people were shown. It is one object in every draw, so `items.derive(f, design)` serves them all."""

    shown: Array
    """For each judgement, its rows in the vectors: two for a pair, three for a triplet, one for a response."""
    covariates: Covariates | None = field(default=None, kw_only=True)
    """They have a row for each judgement."""


@dataclass(frozen=True, eq=False)
class Recording(Design):
    """A design in which each stimulus has a value in every channel, such as a voxel or a feature."""

    responses: Array
    """Rows x channels. NaN marks a missing value."""
    blocks: Array
    """Each row's block, numbered from 0 in order of appearance. A block is never split."""
    fold: Array = field(default_factory=lambda: np.empty(0, int), kw_only=True)
    """The fold in which each row is held out. By default fold f has the blocks f, f + folds, ..."""
    channels: Sequence[str] = field(default=(), kw_only=True)
    """The channels' names, if each is to get a score of its own."""
    folds: ClassVar[int] = 5

    def __post_init__(self) -> None:
        if not len(self.fold):
            object.__setattr__(self, "fold", self.blocks % self.folds)

    def splits(self, rows: Array) -> list[tuple[Array, Array]]:
        """The fitting and the held-out ones among these rows, for each fold."""
        fold = self.fold[rows]
        return [(rows[fold != number], rows[fold == number]) for number in range(self.folds)]


@dataclass(frozen=True, kw_only=True)
class _DesignSample:
    items: Representation
    """One layer's vectors for the task's distinct stimuli, NaN where the model has none."""
    design: Design
    rows: Array
    """The judgements to score, as rows of the design. The model has vectors for them."""
    explain: bool = False
    """Whether to fill in `Score.samples`, where the key `judgement` holds a row of the design."""


@dataclass(frozen=True, kw_only=True)
class Similarities(_DesignSample):
    """Distinct, unordered pairs of stimuli, with how similar people find them."""

    ratings: Array
    """The rating of each of `rows`. Higher is more similar."""


@dataclass(frozen=True, kw_only=True)
class Triplets(_DesignSample):
    """Distinct sets of three stimuli, from which people chose the odd one out."""

    choices: Array
    """For each of `rows`, how often each of the three was chosen."""


@dataclass(frozen=True, kw_only=True)
class Responses(_DesignSample):
    """Stimuli with what was measured for each, to be predicted from the vectors."""

    design: Recording
    fitted: Array
    """The rows among which to cross-validate. They include `rows`."""
    choosing: bool = False
    """The score only serves to choose a layer, so an approximation will do."""
