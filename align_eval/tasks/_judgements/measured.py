"""A kind of task in which each stimulus has a value in every channel: voxels, electrodes or rated features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from align_eval.core import (
    Array,
    Ceiling,
    Dataset,
    Draw,
    Footprint,
    Metric,
    Options,
    Part,
    Recording,
    Responses,
    Stimulus,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._judgements.family import Wording
from align_eval.tasks._judgements.items import Itemised, about

_FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class Measurements(Dataset):
    """One row for each presentation of a stimulus. The order of the rows decides the folds."""

    shown: Sequence[Stimulus]
    responses: Array
    """Rows x channels."""
    channels: Sequence[str]
    blocks: Sequence[str] = ()
    wording: Wording = field(default_factory=Wording)
    ceiling: Ceiling | None = None
    brain: bool = False

    def under(self, protocol: str, limit: int | None) -> "Measured":
        shown = [self.wording.spelled(item, protocol) for item in self.shown[:limit]]
        first_rows = {item: row for row, item in reversed(list(enumerate(shown)))}
        number = {item: i for i, item in enumerate(dict.fromkeys(shown))}
        items = np.array([number[item] for item in shown])
        blocks = _linked(items, self.blocks[:limit]) if self.blocks else items
        if blocks.max() + 1 < _FOLDS:
            raise UsageError(
                f"The rows make {blocks.max() + 1} sets that share no block and no text, and {_FOLDS} folds need "
                f"{_FOLDS}. Use smaller blocks, or more rows."
            )
        return (_FromBrains if self.brain else Measured)(
            items=list(number),
            first_rows=[first_rows[item] for item in number],
            wording=self.wording,
            protocol=protocol,
            design=Recording(items, self.responses[:limit], blocks),
            channels=self.channels,
            ceiling=self.ceiling,
            **about(self),
        )


def _linked(items: Array, blocks: Sequence[str]) -> Array:
    """A number for each set of rows that shared items and blocks connect, in order of appearance."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(items) + np.unique(blocks, return_inverse=True)[1]
    links = coo_array((np.ones(len(items)), (items, nodes)), shape=(nodes.max() + 1,) * 2)
    sets = connected_components(links, directed=False)[1][items].tolist()
    number = {each: i for i, each in enumerate(dict.fromkeys(sets))}
    return np.array([number[each] for each in sets])


@dataclass(frozen=True, kw_only=True)
class Measured(Itemised, Part):
    """Its units are the blocks. Without any, those are the distinct stimuli."""

    design: Recording
    channels: Sequence[str]
    ceiling: Ceiling | None

    takes, fits = Responses, True

    def __post_init__(self) -> None:
        object.__setattr__(self, "ceilings", {"encoding_r": self.ceiling} if self.ceiling else {})

    def units(self) -> int:
        return int(self.design.blocks.max()) + 1

    def covered(self, vectors: Vectors) -> Array:
        blocks = self.design.blocks
        return np.bincount(blocks, vectors.present[self.design.shown]) / np.bincount(blocks)

    def sample(self, vectors: Vectors, draw: Draw) -> Responses:
        def rows_of(some: Draw) -> Array:
            drawn = np.bincount(some.rows, minlength=self.units()) > 0
            return np.flatnonzero(drawn[self.design.blocks] & vectors.present[self.design.shown])

        # The half that chooses a layer is fitted on its own. Predictions from all rows would hold the other
        # half's responses, and so favour the layers that are lucky there too.
        fitted = draw.parent if draw.parent and not draw.choosing else draw
        outer = draw.parent or draw
        return Responses(
            items=vectors.every,
            design=vectors.memo.once(_permuted, self.design, outer)
            if outer.kind == "permuted"
            else self.design,
            rows=rows_of(draw),
            fitted=rows_of(fitted),
            choosing=draw.choosing,
            explain=draw.explain,
        )

    def digest(self) -> str:
        design = self.design
        # Adding 0 turns -0.0, which a spreadsheet drops, into 0.0.
        values = hashlib.sha256(np.add(design.responses, 0, dtype=np.float32, order="C").data).hexdigest()
        return digest([self._described(), design.shown.tolist(), design.blocks.tolist(), values])

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        n, responses = len(self.design.shown), self.design.responses.nbytes
        kernels = _FOLDS * 8 * n**2 if n <= 4 * width else 0
        return Footprint(
            4 * n * width, kernels + 40 * n * (width + min(n, width)) + 50_000 * n + 4 * responses
        )

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        own = dict(sample)
        if "judgement" in own:
            row = own.pop("judgement")
            return {"item": self.items[self.design.shown[row]].text, "row": row} | own
        return own | ({"channel": self.channels[own["channel"]]} if "channel" in own else {})


class _FromBrains(Measured):
    reference = "brain"


def _permuted(design: Recording, draw: Draw) -> Recording:
    return replace(design, responses=design.responses[draw.order(len(design.responses))])
