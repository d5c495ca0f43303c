"""What the harness hands to a task's data, to have it make a sample: a draw, and a layer's vectors."""

from collections.abc import MutableMapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from align_eval.core._base import Array, Options
from align_eval.core._metrics import Memo, Representation


@dataclass(frozen=True, eq=False)
class Draw:
    """The whole of a part's units, one half of them, or the whole with one side permuted."""

    kind: Literal["whole", "half", "permuted"]
    rows: Array
    """The units that take part, in order. The model has vectors for them."""
    _: KW_ONLY
    index: int = 0
    seed: int = 0
    options: Options = field(default_factory=dict)
    """The options of the task and its metrics."""
    explain: bool = False
    """Whether the metric should fill in `Score.samples`."""
    parent: "Draw | None" = None
    """While a layer is cross-fitted, the draw of whose rows these are one half."""
    choosing: bool = False
    """This half chooses the layer, so nothing that was fitted on the rest of `parent` may go into its score."""

    def order(self, n: int, group: int = 0) -> Array:
        """An order for n things on one side: shuffled in a permuted draw, and otherwise as they are."""
        return permutation(n, self.seed, 1, self.index, group) if self.kind == "permuted" else np.arange(n)

    @cached_property
    def shuffled(self) -> Array:
        """`rows` in that order. Take one side of a sample by `rows`, and the other by these."""
        if self.parent:
            return self.parent.shuffled[np.searchsorted(self.parent.rows, self.rows)]
        return self.rows[self.order(len(self.rows))]


@lru_cache(256)
def permutation(n: int, *seed: int) -> Array:
    # RandomState's stream is frozen, so halves stored by one release pair up with those of the next.
    order = np.random.RandomState(seed).permutation(n)
    order.flags.writeable = False
    return order


class Vectors:
    """One layer of a model, with a row for each of the task's stimuli."""

    def __init__(
        self,
        every: Representation,
        taken: MutableMapping[bytes, Representation] | None = None,
        reference: "Vectors | None" = None,
    ) -> None:
        self.every = every
        """All rows, NaN where the model has no vector. What is derived from it serves every draw."""
        self.reference = reference
        """The other model's vectors, if the task compares two."""
        self.memo = Memo()
        """It keeps work that the task's parts share within this draw."""
        self._taken = {} if taken is None else taken

    @property
    def present(self) -> Array:
        """Whether each stimulus has a vector."""
        return self.every.derive(_present)

    def take(self, rows: Array) -> Representation:
        """The vectors in these rows. Callers who take the same rows share the work on them, also between draws."""
        rows = np.asarray(rows, np.int64)
        if (key := rows.tobytes()) not in self._taken:
            in_a_row = len(rows) and (np.diff(rows) == 1).all()  # then no copy is needed
            vectors = self.every.vectors[slice(rows[0], rows[-1] + 1) if in_a_row else rows]
            self._taken[key] = Representation(vectors)
        return self._taken[key]


def _present(model: Representation) -> Array:
    return ~np.isnan(model.vectors[:, 0])
