"""Ranks that models share unless a test tells them apart."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from align_eval._intervals import standard_error
from align_eval._records import Record
from align_eval.core import Array


class Halves(NamedTuple):
    """One task's share of a score, on each half of the items."""

    seed: int | None
    values: Array


@dataclass(frozen=True)
class Standing:
    """A score that is a sum over tasks, whose errors are taken as independent."""

    value: float
    tasks: Mapping[str, Halves]

    @classmethod
    def of(cls, record: Record) -> "Standing":
        halves = Halves(
            record["provenance"].get("seed"), np.array(record["details"].get("halves", []), float)
        )
        return cls(record["value"], {record["task"]: halves})

    def scaled(self, factor: float, offset: float = 0.0) -> "Standing":
        """Only the gaps between halves matter, so they need no offset."""
        tasks = {task: Halves(seed, factor * values) for task, (seed, values) in self.tasks.items()}
        return Standing(factor * (self.value + offset), tasks)

    def __add__(self, other: "Standing") -> "Standing":
        """Scores on the same halves are added half by half, which keeps what their errors share."""
        tasks = dict(self.tasks)
        for task, theirs in other.tasks.items():
            mine = tasks.get(task)
            if mine and mine.seed == theirs.seed and len(mine.values) == len(theirs.values):
                tasks[task] = Halves(mine.seed, mine.values + theirs.values)
            else:
                tasks[f"{task} {len(tasks)}" if mine else task] = theirs
        return Standing(self.value + other.value, tasks)

    @property
    def margin(self) -> float | None:
        """Half the 95% interval, by Welch and Satterthwaite. For one task, that is t(R) x SE."""
        from scipy.special import stdtrit

        errors = [error for halves in self.tasks.values() if (error := standard_error(halves.values))]
        if len(errors) < len(self.tasks):
            return None
        if not (variance := sum(error**2 for error, _ in errors)):
            return 0.0
        freedom = variance**2 / sum(error**4 / splits for error, splits in errors)
        return float(stdtrit(freedom, 0.975)) * math.sqrt(variance)

    def beats(self, other: "Standing") -> bool:
        """Without halves there is no test, and the values decide."""
        return self.value > other.value and self.value - other.value > ((self + other.scaled(-1)).margin or 0)


def mean(standings: Iterable[Standing]) -> Standing:
    first, *rest = standings
    return sum(rest, first).scaled(1 / (1 + len(rest)))


def ranks(standings: Sequence[Standing | None]) -> list[int | None]:
    """One more than the number that beat a score, and never better than the rank of a higher score."""
    known = [standing for standing in standings if standing]
    own = [(standing.value, 1 + sum(other.beats(standing) for other in known)) for standing in known]
    return [
        max(rank for value, rank in own if value >= standing.value) if standing else None
        for standing in standings
    ]
