"""Words or texts with a value in every channel: voxels, electrodes or rated features."""

import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Draw,
    Footprint,
    Metric,
    Options,
    Protocol,
    Readout,
    Recording,
    Responses,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._kinds.items import Item, ItemData, ItemSet, as_stimulus


@dataclass(frozen=True)
class Measurements(ItemData):
    """Words or texts, with the responses to each presentation of them. `encoding_r` scores them.

    The order of the rows decides the folds. Rows that share an item or a block are in one fold.
    """

    items: Sequence[Item]
    responses: ArrayLike
    """Rows x channels, or one value a row. A channel that holds NaN is left out."""
    _: KW_ONLY
    readout: Readout | None = None
    """The template in which words are shown, such as `Readout()`. Without one, items are shown as they are."""
    channels: Sequence[str] = ()
    """The names of the channels, which are otherwise numbered."""
    blocks: Sequence[str] = ()
    """Each row's passage or run, if neighbouring rows have related responses."""
    brain: bool = False
    """Whether the responses are a brain's, and not people's judgements."""

    def under(self, protocol: str, limit: int | None) -> "ResponseSet":
        protocol, responses = Protocol(protocol), self._checked_responses()
        shown = [as_stimulus(item, protocol, self.readout, self.keep_case) for item in self.items[:limit]]
        first_rows = {item: row for row, item in reversed(list(enumerate(shown)))}
        number = {item: i for i, item in enumerate(dict.fromkeys(shown))}
        items = np.array([number[item] for item in shown])
        blocks = _linked(items, self.blocks[:limit]) if len(self.blocks) else items
        if blocks.max() + 1 < (folds := Recording.folds):
            raise UsageError(
                f"The rows make {blocks.max() + 1} sets that share no block and no text, and {folds} folds need "
                f"{folds}. Use smaller blocks, or more rows."
            )
        return (_BrainResponseSet if self.brain else ResponseSet)(
            items=list(number),
            first_rows=[first_rows[item] for item in number],
            design=Recording(items, responses[:limit], blocks),
            channels=list(self.channels) or [*map(str, range(responses.shape[1]))],
            ceilings=self.ceilings,
            **self._item_set_fields(protocol, {None: self.readout} if self.readout else {}),
        )

    def _checked_responses(self) -> Array:
        """The responses as floats, in rows x channels. Float32 is kept, since voxels are many."""
        values, rows = np.asarray(self.responses), len(self.items)
        if (
            values.dtype.kind not in "fiub"
            or values.ndim not in (1, 2)
            or len(values) != rows
            or not values.size
        ):
            raise UsageError(
                f"The responses must be numbers, as {rows} items x channels, and not {values.dtype} of shape "
                f"{values.shape}."
            )
        values = values.reshape(rows, -1)
        if len(self.blocks) not in (0, rows) or len(self.channels) not in (0, values.shape[1]):
            raise UsageError("Every row needs a block, and every channel a name, if any has one.")
        return values.astype(np.result_type(values, np.float32), copy=False)


def _linked(items: Array, blocks: Sequence[str]) -> Array:
    """A number for each set of rows that shared items and blocks connect, in order of appearance."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(items) + np.unique(blocks, return_inverse=True)[1]
    links = coo_array((np.ones(len(items)), (items, nodes)), shape=(nodes.max() + 1,) * 2)
    sets = connected_components(links, directed=False)[1][items].tolist()
    number = {label: i for i, label in enumerate(dict.fromkeys(sets))}
    return np.array([number[label] for label in sets])


@dataclass(frozen=True, kw_only=True)
class ResponseSet(ItemSet):
    """Responses, ready to be scored. The units are the blocks, or without any, the distinct items."""

    design: Recording
    channels: Sequence[str]

    takes, fits = Responses, True

    def units(self) -> int:
        return int(self.design.blocks.max()) + 1

    def covered(self, vectors: Vectors) -> Array:
        blocks = self.design.blocks
        return np.bincount(blocks, vectors.present[self.design.shown]) / np.bincount(blocks)

    def sample(self, vectors: Vectors, draw: Draw) -> Responses:
        def rows_of(among: Draw) -> Array:
            drawn = np.bincount(among.rows, minlength=self.units()) > 0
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
        return digest([self._stimuli_to_digest(), design.shown.tolist(), design.blocks.tolist(), values])

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        n, responses = len(self.design.shown), self.design.responses.nbytes
        kernels = Recording.folds * 8 * n**2 if n <= 4 * width else 0
        return Footprint(
            4 * n * width, kernels + 40 * n * (width + min(n, width)) + 50_000 * n + 4 * responses
        )

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        values = dict(sample)
        if "judgement" in values:
            row = values.pop("judgement")
            return {"item": self.items[self.design.shown[row]].text, "row": row} | values
        return values | ({"channel": self.channels[values["channel"]]} if "channel" in values else {})


class _BrainResponseSet(ResponseSet):
    reference = "brain"


def _permuted(design: Recording, draw: Draw) -> Recording:
    return replace(design, responses=design.responses[draw.order(len(design.responses))])
