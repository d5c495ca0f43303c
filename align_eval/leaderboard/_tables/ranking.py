"""The board's policy on ranks: the range that paired tests leave to a model, and what missing items cost it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from align_eval._results import Record
from align_eval._results.paired import Sum, differences

LEAST_COVERAGE = 0.95
"""Below this, a score is ranked only among scores on the same items."""


class Rank(NamedTuple):
    best: int
    """One more than the number of models that beat it."""
    worst: int
    """The number of models, less those that it beats."""
    place: int
    """One more than the number of models with a better score, whether or not the test can tell."""

    def __str__(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}-{self.worst}"


def ranks(sums: Sequence[Sum | None]) -> list[Rank | None]:
    """Higher is better. Without halves there is no test, and the values decide."""
    known = [terms for terms in sums if terms]
    lead, margin = differences(known, known)
    beats = lead > np.nan_to_num(margin)
    best, worst, place = 1 + beats.sum(axis=0), len(known) - beats.sum(axis=1), 1 + (lead > 0).sum(axis=0)
    in_turn = map(Rank, best.tolist(), worst.tolist(), place.tolist())
    return [next(in_turn) if terms else None for terms in sums]


def scored_items(record: Record) -> str:
    """It is equal for scores on the same items. A score that does not say which it lacks shares them with none."""
    return (record.details.covered or record.model) if record.details.coverage < 1 else ""


def coverage_penalty(record: Record) -> float:
    """What the adjusted score loses when the items that it lacks count as -1, though it stops at chance.

    If they counted as chance, a model would still gain by dropping the items that it gets wrong.
    """
    score = record.adjusted(record.value) or 0.0
    return min((1 - record.details.coverage) * (1 + score), max(score, 0.0))


def why_no_value(record: Record) -> str:
    reason = record.reason.partition("\n")[0][:160]
    return f"{record.status.replace('_', ' ')}: {reason}"
