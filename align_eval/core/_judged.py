"""The samples of three kinds of task: rated pairs, odd-one-out trials, and measured responses."""

from dataclasses import dataclass

from align_eval.core._base import Array
from align_eval.core._metrics import Representation


@dataclass(frozen=True, eq=False)
class Design:
    """What people were shown. It is one object in every draw, so `items.derive(f, design)` serves them all."""

    shown: Array
    """For each judgement, its rows in the vectors: two for a pair, three for a triplet, one for a response."""


@dataclass(frozen=True, eq=False)
class Recording(Design):
    """A design in which each stimulus has a value in every channel, such as a voxel or a feature."""

    responses: Array
    """Rows x channels. NaN marks a missing value."""
    blocks: Array
    """Each row's block, numbered from 0 in order of appearance. A block is never split."""


@dataclass(frozen=True, kw_only=True)
class _Judged:
    items: Representation
    """One layer's vectors for the task's distinct stimuli, NaN where the model has none."""
    design: Design
    rows: Array
    """The judgements to score, as rows of the design. The model has vectors for them."""
    explain: bool = False
    """Whether to fill in `Score.samples`, where the key `judgement` holds a row of the design."""


@dataclass(frozen=True, kw_only=True)
class Similarities(_Judged):
    """Distinct, unordered pairs of stimuli, with how similar people find them."""

    ratings: Array
    """For each of `rows`. Higher is more similar."""


@dataclass(frozen=True, kw_only=True)
class Triplets(_Judged):
    """Distinct sets of three stimuli, from which people chose the odd one out."""

    choices: Array
    """For each of `rows`, how often each of the three was chosen."""


@dataclass(frozen=True, kw_only=True)
class Responses(_Judged):
    """Stimuli with what was measured for each, to be predicted from the vectors."""

    design: Recording
    fitted: Array
    """The rows among which to cross-validate. They include `rows`."""
    choosing: bool = False
    """The score only serves to choose a layer, so an approximation will do."""
