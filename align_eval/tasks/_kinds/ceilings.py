"""Noise ceilings: how high a score can get, given how much the participants disagree."""

import itertools
import logging
import math
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from align_eval.core import Array, Ceiling
from align_eval.tasks._sampling import shuffled

SPLIT_HALF = "split-half"
_RATER_SPLITS = (10, 100)
"""The least and the most. The more ratings there are, the less the splits differ."""
_RATINGS_IN_ALL_SPLITS = 50_000_000
_RESPONSE_SPLITS = 20
_LEAST_REPEATED = 30
"""With fewer repeated trials there is no ceiling, unless they are most of the data. A few repeat by accident."""


def noise_ceiling(panels: Sequence[Array]) -> float:
    """The Spearman correlation, over all items, to expect between the mean ratings and their true values.

    A panel is items x raters, with NaN for a blank. Each has its own raters, so each is halved on its own.
    With r the mean correlation between two halves' means, the full means have the reliability
    2r / (1 + r) (Spearman-Brown). That is what a second set of raters would score. A model has no
    rater noise of its own, so it can reach the square root.
    """
    parts, items, raters = [], 0, 0
    for panel in panels:
        item, rater = np.nonzero(~np.isnan(panel))
        parts.append((items + item, raters + rater, panel[item, rater]))
        items, raters = items + len(panel), raters + panel.shape[1]
    item, rater, ratings = map(np.concatenate, zip(*parts, strict=True))
    return _from_single_ratings(item, rater, ratings, [panel.shape[1] for panel in panels])


def _from_single_ratings(item: Array, rater: Array, ratings: Array, panels: Sequence[int]) -> float:
    """`noise_ceiling`, in proportion to the ratings. `panels` counts each one's raters, who are numbered in a row."""
    from scipy.stats import spearmanr

    cells, size = 2 * item, 2 * (item.max() + 1)

    @cache  # A few raters have few splits.
    def agreement(sides: bytes) -> float:
        halves = cells + np.frombuffer(sides, bool)[rater]
        means = (np.bincount(halves, ratings, size) / np.bincount(halves, minlength=size)).reshape(-1, 2)
        return spearmanr(*means[~np.isnan(means).any(axis=1)].T).statistic

    def sides(split: int) -> bytes:
        places = [np.argsort(shuffled(range(raters), (split, i))) for i, raters in enumerate(panels)]
        return (np.concatenate(places) % 2 == 1).tobytes()

    splits = np.clip(_RATINGS_IN_ALL_SPLITS // len(ratings), *_RATER_SPLITS)
    # A half may lack an item, which is then left out, or be constant, which gives NaN.
    with warnings.catch_warnings(action="ignore"):
        return float(_reachable(np.nanmean([agreement(sides(split)) for split in range(splits)])))


def _reachable(r: Array | np.floating[Any]) -> Array:
    """The square root of 2r / (1 + r). It keeps the sign of r, so that a mean over noisy estimates can be 0."""
    return np.sign(r) * np.sqrt(2 * np.abs(r) / (1 + np.abs(r)))


def of_ratings(pairs: Array, people: Array, ratings: Array) -> Ceiling | None:
    """The ceiling of the mean ratings. Each rating has its pair and its participant, by number."""
    if np.mean(np.bincount(pairs) > 1) < 0.5:
        return _split_half(math.nan)
    return _split_half(_from_single_ratings(pairs, people, ratings, [people.max() + 1]))


def of_responses(responses: Array) -> Ceiling | None:
    """The mean of the channels' ceilings, as the score is their mean. It takes participants x rows x channels."""
    people = len(responses)
    if people <= 6:
        halves = list(itertools.combinations(range(people), people // 2))
        halves = halves[: len(halves) // (2 - people % 2)] if people > 1 else []
    else:
        halves = [tuple(shuffled(range(people), split)[: people // 2]) for split in range(_RESPONSE_SPLITS)]
    if not halves:
        return _split_half(math.nan)
    by_channel = np.mean([_agreement(responses, set(half)) for half in halves], axis=0)
    by_channel = by_channel[np.isfinite(by_channel) & np.isfinite(mean_of(list(responses))).all(axis=0)]
    return _split_half(float(_reachable(by_channel).mean()) if len(by_channel) else math.nan)


def mean_of(participants: list[Array]) -> Array:
    """The mean over the participants who have a value, without a copy of them all."""
    total, count = np.zeros((2, *participants[0].shape), participants[0].dtype)
    for values in participants:
        total += np.where(known := ~np.isnan(values), values, 0)
        count += known
    with np.errstate(invalid="ignore"):
        return total / count


def _agreement(responses: Array, half: set[int]) -> Array:
    """Each channel's Pearson correlation between the means of these participants and of the others."""
    sides = [
        mean_of([values for i, values in enumerate(responses) if (i in half) == side])
        for side in (True, False)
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

    Among all the answers, its own vote would count, and two random ones would score 2/3. All three
    arrays hold numbers, one for each trial.
    """
    least = min(_LEAST_REPEATED, len(chosen) / 2)
    if (again := np.bincount(triplets)[triplets] > 1).sum() < least:
        return None
    triplets, chosen, people = triplets[again], chosen[again], people[again]
    own = np.unique(triplets * (people.max() + 1) + people, return_inverse=True)[1]

    def votes(groups: Array) -> Array:
        return np.bincount(3 * groups + chosen, minlength=3 * groups.max() + 3).reshape(-1, 3)[groups]

    others = votes(triplets) - votes(own)
    repeated = others.any(axis=1)
    if repeated.sum() < least:
        return None
    commonest = others == others.max(axis=1, keepdims=True)
    credit = commonest[np.arange(len(chosen)), chosen] / commonest.sum(axis=1)
    return Ceiling(float(credit[repeated].mean()), "each answer against the majority of the others")
