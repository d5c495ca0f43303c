"""The paired test between every two models, and the range of ranks that it leaves to each."""

import itertools
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from align_eval.core import Array
from align_eval.leaderboard._select.merge import grouped


class Term(NamedTuple):
    """What one score adds to a model's standing."""

    task: str
    seed: int | None
    parts: Mapping[str, Array]
    """For each reference model, or for "": the value, then the gap between the halves of each split."""

    def scaled(self, factor: float) -> "Term":
        return self._replace(parts={name: factor * part for name, part in self.parts.items()})


Standing: TypeAlias = Sequence[Term]
"""A sum of scores. Errors on the same halves of one task add split by split, and others as independent."""

_Gaps: TypeAlias = dict[tuple[str, int | None, int], Array]


class Rank(NamedTuple):
    best: int
    """One more than the number of models that beat it."""
    worst: int
    """The number of models, less those that it beats."""
    place: int
    """One more than the number of models with a better score, whether or not the test can tell."""

    def __str__(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}-{self.worst}"


def differences(rows: Sequence[Standing], columns: Sequence[Standing]) -> tuple[Array, Array]:
    """Each row minus each column, on the references that both met, and half its 95% interval (or NaN)."""
    found = np.empty((2, len(rows), len(columns)))
    kinds = (grouped(enumerate(side), lambda each: _references(each[1])).items() for side in (rows, columns))
    for (mine, some), (theirs, others) in itertools.product(*kinds):
        shared = mine & theirs if mine and theirs else mine | theirs
        (ours, our_gaps), (rival, rival_gaps) = (
            _stacked([standing for _, standing in side], shared) for side in (some, others)
        )
        block = np.ix_([at for at, _ in some], [at for at, _ in others])
        found[0][block] = ours[:, None] - rival
        found[1][block] = _margins(our_gaps, rival_gaps, len(some), len(others))
    return found[0], found[1]


def total(standing: Standing) -> float:
    return sum(fmean(part[0] for part in term.parts.values()) for term in standing)


def estimates(standings: Sequence[Standing]) -> list[tuple[float, float | None]]:
    """Each standing's value, and half its 95% interval."""
    values, margins = (column[:, 0].tolist() for column in differences(standings, [()]))
    return [
        (value, None if np.isnan(margin) else margin) for value, margin in zip(values, margins, strict=True)
    ]


def ranks(standings: Sequence[Standing | None]) -> list[Rank | None]:
    """Higher is better. Without halves there is no test, and the values decide."""
    known = [standing for standing in standings if standing]
    lead, margin = differences(known, known)
    beats = lead > np.nan_to_num(margin)
    best, worst, place = 1 + beats.sum(axis=0), len(known) - beats.sum(axis=1), 1 + (lead > 0).sum(axis=0)
    found = map(Rank, best.tolist(), worst.tolist(), place.tolist())
    return [next(found) if standing else None for standing in standings]


def _references(standing: Standing) -> frozenset[str]:
    return frozenset(name for term in standing for name in term.parts if name)


def _stacked(standings: Sequence[Standing], shared: frozenset[str]) -> tuple[Array, _Gaps]:
    values = np.zeros(len(standings))
    gaps: _Gaps = {}
    for at, standing in enumerate(standings):
        for task, seed, parts in standing:
            kept = [part for name, part in parts.items() if not name or name in shared]
            mean = sum(kept[1:], kept[0]) / len(kept) if kept else np.full(2, np.nan)
            values[at] += mean[0]
            if (halves := (task, seed, len(mean) - 1)) not in gaps:
                gaps[halves] = np.zeros((len(standings), len(mean) - 1))
            gaps[halves][at] += mean[1:]
    return values, gaps


def _margins(ours: _Gaps, theirs: _Gaps, rows: int, columns: int) -> Array:
    """`_intervals.margin_of_error` for all pairs at once, joined over tasks by Welch and Satterthwaite."""
    from scipy.special import stdtrit

    variance, spread = np.zeros((2, rows, columns))
    with np.errstate(divide="ignore", invalid="ignore"):
        for halves in ours | theirs:
            splits = halves[2]
            a, b = ours.get(halves, np.zeros((rows, splits))), theirs.get(halves, np.zeros((columns, splits)))
            in_a, in_b, a, b = 1.0 - np.isnan(a), 1.0 - np.isnan(b), np.nan_to_num(a), np.nan_to_num(b)
            known, squares = in_a @ in_b.T, a**2 @ in_b.T + in_a @ b.T**2 - 2 * a @ b.T
            share = np.where(2 * known < splits, np.nan, squares.clip(0) / known / 4)
            variance += share
            spread += share**2 / known
        return np.where(variance == 0, 0.0, stdtrit(variance**2 / spread, 0.975) * np.sqrt(variance))
