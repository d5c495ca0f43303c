"""Trials in which people chose the odd one out of three words or texts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from align_eval.core import Array, Protocol, Representation, Triplets
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._kinds.comparisons import Comparisons, ComparisonSet
from align_eval.tasks._kinds.items import Item


@dataclass(frozen=True)
class Trials(Comparisons):
    """Three words or texts a row, of which a person chose the last as the odd one. `odd_one_out` scores them.

    Where enough triplets are repeated, the noise ceiling is computed from them, unless `ceilings` gives it.
    """

    triplets: Sequence[Sequence[Item]] | Array

    def under(self, protocol: str, limit: int | None) -> "TripletSet":
        rows, shown, triplets, fields = self._merge(self.triplets, 3, Protocol(protocol), limit)
        # Homonyms can put one word into a triplet twice. The first place then stands for the choice.
        chosen = (shown[:, :2] < shown[:, 2:]).sum(axis=1)
        choices = np.bincount(3 * triplets + chosen, minlength=3 * len(fields["source_rows"]))
        ceiling = None
        if "odd_one_out" not in self.ceilings:
            people = self._people(rows) if len(self.participants) else rows
            ceiling = ceilings.of_choices(triplets, chosen, people)
        return TripletSet(
            answers=choices.reshape(-1, 3).astype(np.int32),
            conditions={None: np.arange(len(choices) // 3)},
            ceilings=self._ceilings_with("odd_one_out", ceiling),
            **fields,
        )


class TripletSet(ComparisonSet):
    """Distinct triplets, whose answers count how often each of the three items was chosen."""

    takes, _working = Triplets, 100

    def _sample(self, items: Representation, rows: Array, answers: Array, explain: bool) -> Triplets:
        return Triplets(items=items, design=self.design, rows=rows, choices=answers, explain=explain)
