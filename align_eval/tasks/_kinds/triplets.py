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

    triplets: Sequence[Sequence[Item]]

    def under(self, protocol: str, limit: int | None) -> "TripletSet":
        rows, shown, triplets, fields = self._merge(self.triplets, 3, Protocol(protocol), limit)
        # Homonyms can put one word into a triplet twice. Either place then stands for the same choice.
        chosen = (np.sort(shown) == shown[:, 2:]).argmax(axis=1)
        choices = np.zeros((triplets.max() + 1, 3))
        np.add.at(choices, (triplets, chosen), 1)
        people = np.array(self.participants)[rows] if len(self.participants) else np.arange(len(rows))
        ceiling = None if "odd_one_out" in self.ceilings else ceilings.of_choices(triplets, chosen, people)
        return TripletSet(
            answers=choices,
            conditions={None: np.arange(len(choices))},
            ceilings=self._ceilings_with("odd_one_out", ceiling),
            **fields,
        )


class TripletSet(ComparisonSet):
    """Distinct triplets, whose answers count how often each of the three items was chosen."""

    takes = Triplets

    def _sample(self, items: Representation, rows: Array, answers: Array, explain: bool) -> Triplets:
        return Triplets(items=items, design=self.design, rows=rows, choices=answers, explain=explain)
