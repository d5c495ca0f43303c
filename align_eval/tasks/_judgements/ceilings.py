"""How high a score can get, given how much the participants disagree."""

import itertools
import logging
import math

import numpy as np

from align_eval.core import Array, Ceiling
from align_eval.tasks._noise_ceiling import noise_ceiling, reachable
from align_eval.tasks._sampling import shuffled

SPLIT_HALF = "split-half"
_SPLITS = 20
_LEAST_REPEATED = 30
"""Trials. A few triplets that repeat by accident say little, unless they are most of the data."""


def of_ratings(cells: Array, ratings: Array) -> Ceiling | None:
    """`cells` holds the pair and the participant of each rating, by number."""
    panel = np.full(cells.max(axis=0) + 1, np.nan, np.float32)
    panel[tuple(cells.T)] = ratings
    repeated = np.mean(np.bincount(cells[:, 0]) > 1) >= 0.5
    return _split_half(noise_ceiling([panel]) if repeated else math.nan)


def of_responses(responses: Array) -> Ceiling | None:
    """From participants x rows x channels: the mean of the channels' own ceilings, as the score is their mean."""
    people = len(responses)
    if people <= 6:
        halves = list(itertools.combinations(range(people), people // 2))
        halves = halves[: len(halves) // (2 - people % 2)] if people > 1 else []
    else:
        halves = [tuple(shuffled(range(people), split)[: people // 2]) for split in range(_SPLITS)]
    if not halves:
        return _split_half(math.nan)
    each = np.mean([_agreement(responses, set(half)) for half in halves], axis=0)
    each = each[np.isfinite(each) & np.isfinite(mean_of(list(responses))).all(axis=0)]
    return _split_half(float(reachable(each).mean()) if len(each) else math.nan)


def mean_of(participants: list[Array]) -> Array:
    """Over those who have a value, with no copy of them all."""
    total, count = np.zeros((2, *participants[0].shape), participants[0].dtype)
    for each in participants:
        total += np.where(known := ~np.isnan(each), each, 0)
        count += known
    with np.errstate(invalid="ignore"):
        return total / count


def _agreement(responses: Array, half: set[int]) -> Array:
    """Each channel's Pearson correlation between the means of these participants and of the others."""
    sides = [
        mean_of([each for i, each in enumerate(responses) if (i in half) == side]) for side in (True, False)
    ]
    both = np.isfinite(sides[0]) & np.isfinite(sides[1])
    with np.errstate(all="ignore"):
        a, b = (
            np.where(both, side - side.sum(axis=0, where=both, dtype=float) / both.sum(axis=0), 0)
            for side in sides
        )
        return np.vecdot(a.T, b.T) / np.sqrt(np.vecdot(a.T, a.T) * np.vecdot(b.T, b.T))


def _split_half(value: float) -> Ceiling | None:
    if math.isnan(value):
        logging.getLogger("align_eval").warning(
            "There is no noise ceiling, since too few of the stimuli have values from two participants."
        )
        return None
    return Ceiling(value, SPLIT_HALF)


def of_choices(triplets: Array, chosen: Array, people: Array) -> Ceiling | None:
    """How often an answer is the commonest among other people's answers to its triplet. A tie shares the credit.

    Among all the answers, its own vote would count, and two random ones would score 2/3.
    """
    person = np.unique(people, return_inverse=True)[1]
    own = np.unique(np.column_stack([triplets, person]), axis=0, return_inverse=True)[1].ravel()

    def votes(groups: Array) -> Array:
        return np.bincount(3 * groups + chosen, minlength=3 * groups.max() + 3).reshape(-1, 3)[groups]

    others = votes(triplets) - votes(own)
    repeated = others.any(axis=1)
    if repeated.sum() < min(_LEAST_REPEATED, len(chosen) / 2):
        return None
    commonest = others == others.max(axis=1, keepdims=True)
    credit = commonest[np.arange(len(chosen)), chosen] / commonest.sum(axis=1)
    return Ceiling(float(credit[repeated].mean()), "each answer against the majority of the others")
