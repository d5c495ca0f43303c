"""The board's policy on ranks: the range that paired tests leave to a model, and what missing items cost it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from align_eval._results import Record
from align_eval._results.paired import Sum, holm, tests

LEAST_COVERAGE = 0.95
"""Below this, a score is ranked only among scores on the same items."""
_LEVEL = 0.05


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
    """Higher is better. Holm's method allows for all the table's pairs. Without halves, the values decide."""
    known = [terms for terms in sums if terms]
    found = tests(known, known)
    lead, p = found.lead, found.p
    tested = np.triu(~np.isnan(p), 1)
    apart = np.isnan(p)
    apart[tested] = holm(p[tested]) < _LEVEL
    beats = (lead > 0) & (apart | apart.T)
    best, worst, place = 1 + beats.sum(axis=0), len(known) - beats.sum(axis=1), 1 + (lead > 0).sum(axis=0)
    in_turn = map(Rank, best.tolist(), worst.tolist(), place.tolist())
    return [next(in_turn) if terms else None for terms in sums]


def scored_items(record: Record) -> str:
    """It is equal for scores on the same items. A score that does not say which it lacks shares them with none."""
    return (record.details.covered or record.model) if record.details.coverage < 1 else ""


def why_no_value(record: Record) -> str:
    reason = record.reason.partition("\n")[0][:160]
    return f"{record.status.replace('_', ' ')}: {reason}"
