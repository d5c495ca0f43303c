"""Words or texts with a value in every channel: voxels, electrodes or rated features."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from align_eval._surface import SURFACE_FORM, text_counts
from align_eval.core import (
    Array,
    Covariates,
    Draw,
    Footprint,
    Metric,
    Options,
    Protocol,
    Readout,
    Recording,
    Responses,
    Stimulus,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._kinds.items import Item, ItemData, ItemSet, as_stimulus, require_a_row_each
from align_eval.tasks._kinds.passages import in_context, is_word, passage_covariates, rows_by_passage

FEW_CHANNELS = 48
"""Up to so many channels each get a score of their own."""


@dataclass(frozen=True)
class Measurements(ItemData):
    """Words or texts, with the responses to each presentation of them. `encoding_r` scores them.

    The order of the rows decides the folds. Rows that share a block or a passage are in one fold, and outside
    passages so are rows that share an item.
    """

    items: Sequence[Item]
    responses: ArrayLike
    """Rows x channels, or one value a row. A channel that holds NaN is left out."""
    _: KW_ONLY
    readout: Readout | None = None
    """The template in which words are shown, such as `Readout()`. Without one, items are shown as they are."""
    channels: Sequence[str] = ()
    """The names of the channels, which are otherwise numbered.

    Up to 48 each get a score of their own too, whose ceiling in `ceilings` is named as in `encoding_r/IFG`.
    """
    blocks: Sequence[Hashable] = ()
    """Each row's run or set of items, if their responses are related."""
    passages: Sequence[Hashable] = ()
    """Each row's passage, if the rows are its consecutive words or sentences, in order.

    A row is then read after its left context. One that is NaN in every channel serves as context only.
    """
    context: int = 0
    """How many earlier sentences of its passage a row is read after, beside the start of its own."""
    folds: Sequence[Hashable] = ()
    """Each row's fold, of five. By default the blocks are dealt out to them in turn."""
    covariates: Covariates | None = None
    """Without any, the plain score of texts and passages is shown beside that of their surface form."""
    brain: bool = False
    """Whether the responses are a brain's, and not people's judgements."""

    def under(self, protocol: str, limit: int | None) -> "ResponseSet":
        protocol, responses = Protocol(protocol), self._checked_responses()
        shown = [as_stimulus(item, protocol, self.readout, self.keep_case) for item in self.items]
        covariates = self.covariates or self._surface_form(shown)
        fields = self._item_set_fields(protocol, {None: self.readout} if self.readout else {})
        if len(self.passages):
            texts = [item.text for item in shown]
            rows, repeats = self._answered(responses, limit), _by_whole_text(texts, self.passages)
            read = in_context(texts, self.passages, self.context, spaced=self.spaced)
            shown = [replace(new, pooling=old.pooling) for new, old in zip(read, shown, strict=True)]
            responses = responses[rows]
        else:
            rows, repeats, responses = np.arange(len(shown))[:limit], numbered(shown), responses[:limit]
        first_rows = {shown[row]: row for row in rows[::-1].tolist()}
        items = sorted(first_rows, key=first_rows.__getitem__)
        blocks = _linked(repeats[rows], numbered(self.blocks)[rows] if len(self.blocks) else repeats[rows])
        names = list(self.channels) or [*map(str, range(responses.shape[1]))]
        design = Recording(
            numbered(shown[row] for row in rows),
            responses,
            blocks,
            fold=self._checked_folds(rows, blocks),
            channels=names if 1 < len(names) == len(set(names)) <= FEW_CHANNELS else (),
            covariates=covariates and replace(covariates, values=covariates.values[rows]),
        )
        if design.channels:
            fields["notes"] = {"channel_names": names, **self.notes}
        return (_BrainResponseSet if self.brain else ResponseSet)(
            items=items,
            first_rows=[first_rows[item] for item in items],
            source_rows=rows,
            design=design,
            channels=names,
            ceilings=self.ceilings,
            in_passages=bool(len(self.passages)),
            **fields,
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
        if len(self.passages) and (self.readout or len(self.passages) != rows):
            raise UsageError("With passages, every row needs one, and there is no template.")
        if self.context and not len(self.passages):
            raise UsageError("context counts the earlier sentences of a passage, and the rows have none.")
        require_a_row_each(self.covariates, rows)
        return values.astype(np.result_type(values, np.float32), copy=False)

    def _surface_form(self, shown: Sequence[Stimulus]) -> Covariates | None:
        if self.readout or any(item.span for item in shown):
            return None
        texts = [item.text for item in shown]
        if len(self.passages):
            values = passage_covariates(texts, self.passages, spaced=self.spaced)
        else:
            values = text_counts(texts)
        return Covariates(values, SURFACE_FORM, main=False)

    def _answered(self, responses: Array, limit: int | None) -> Array:
        """The rows of the passages that have a response. A limit leaves a passage for each fold."""
        answered = np.count_nonzero(~np.isnan(responses), axis=1) > 0
        most = limit and -(-limit // Recording.folds)
        kept = [np.compress(answered[rows], rows)[:most] for rows in rows_by_passage(self.passages)]
        return np.sort(np.concatenate(kept)[:limit])

    def _checked_folds(self, rows: Array, blocks: Array) -> Array:
        folds = Recording.folds
        if (count := len(np.unique(blocks))) < folds:
            unit = "passage" if len(self.passages) else "text"
            raise UsageError(
                f"The rows make {count} sets that share no block and no {unit}, and {folds} folds need {folds}. "
                f"Use smaller {'passages or blocks' if len(self.passages) else 'blocks'}, or more rows."
            )
        if not len(self.folds):
            return blocks % folds
        if len(self.folds) != len(self.items) or len(set(self.folds)) != folds:
            raise UsageError(f"folds must put each row into one of {folds} folds.")
        fold = numbered(self.folds)[rows]
        if len(np.unique(blocks * folds + fold)) > count:
            raise UsageError("folds must keep together the rows that share a block, a passage or a text.")
        return fold


def numbered(labels: Iterable[Hashable]) -> Array:
    """A number for each label, from 0 in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], int)


def _by_whole_text(texts: Sequence[str], passages: Sequence[Hashable]) -> Array:
    """A number for each row's passage. Two passages share one only if they are the same from start to end."""
    wholes = numbered(tuple(texts[row] for row in rows) for rows in rows_by_passage(passages))
    return wholes[numbered(passages)]


def _linked(one: Array, other: Array) -> Array:
    """A number for each set of rows that a shared value in either array connects, in order of appearance."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = other + one.max(initial=0) + 1
    links = coo_array((np.ones(len(one)), (one, nodes)), shape=(nodes.max(initial=0) + 1,) * 2)
    return numbered(connected_components(links, directed=False)[1][one].tolist())


@dataclass(frozen=True, kw_only=True)
class ResponseSet(ItemSet):
    """Responses, ready to be scored. The units are the blocks, or without any, the distinct items."""

    design: Recording
    channels: Sequence[str]
    source_rows: Array
    """The task's row for each row of the design."""
    in_passages: bool

    takes, fits = Responses, True

    def has_left_context(self) -> bool:
        return self.in_passages

    def without_context(self) -> list[Stimulus]:
        if not self.in_passages:
            return self.stimuli()
        return [
            replace(self.static_readout.stimulus(item.target), pooling=item.pooling)
            if is_word(item.target)
            else Stimulus(item.target, pooling=item.pooling)
            for item in self.items
        ]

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
        parts = [self._stimuli_to_digest(), design.shown.tolist(), design.blocks.tolist(), values]
        if design.covariates and (design.covariates.main or design.covariates.name != SURFACE_FORM):
            parts.append(design.covariates.digest())
        if (design.fold != design.blocks % design.folds).any():
            parts.append(design.fold.tolist())
        return digest(parts)

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        design, n = self.design, len(self.design.shown)
        covariates = design.covariates.values.shape[1] if design.covariates else 0
        # Each fold keeps its own vectors, and their dot products where the rows are few.
        folds = design.folds * 4 * n * (width + covariates + (n if n <= 2.5 * width else 0))
        one_fit = 24 * n * (width + 2 * covariates) + 16 * min(n, width) ** 2 + 8 * design.responses.nbytes
        return Footprint(4 * n * width, (2 if covariates else 1) * folds + one_fit + 12_000 * n)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        values = dict(sample)
        if "judgement" in values:
            row = values.pop("judgement")
            item = self.items[self.design.shown[row]]
            text = item.target if self.in_passages else item.text
            return {"item": text, "row": int(self.source_rows[row])} | values
        return values | ({"channel": self.channels[values["channel"]]} if "channel" in values else {})


class _BrainResponseSet(ResponseSet):
    reference = "brain"


def _permuted(design: Recording, draw: Draw) -> Recording:
    """Whole blocks change places, so that responses keep their neighbours, and their covariates."""
    source = np.argsort(draw.order(design.blocks.max() + 1))[design.blocks]
    order = np.empty(len(source), int)
    order[np.argsort(design.blocks, kind="stable")] = np.argsort(source, kind="stable")
    covariates = design.covariates and replace(design.covariates, values=design.covariates.values[order])
    return replace(design, responses=design.responses[order], covariates=covariates)
