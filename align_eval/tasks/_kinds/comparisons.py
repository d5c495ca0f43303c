"""What ratings and triplets share: each judgement compares a few items, and judgements share items.

A lab may have millions of them, so all work here is on arrays.
"""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from align_eval.core import (
    Array,
    Design,
    Draw,
    Footprint,
    Metric,
    Options,
    Part,
    Protocol,
    Readout,
    Representation,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.core._draws import permutation
from align_eval.tasks._kinds.items import Item, ItemData, ItemSet, as_stimulus

Resample: TypeAlias = Literal["auto", "judgements", "items"]
_DENSE_FROM = 10
"""With more judgements of each item, `--limit` counts items."""
_FEW_ITEMS = 8
"""Fewer items are no sample of items."""
_MOST_GROUPS = 10_000


class Merged(NamedTuple):
    """The rows of a task, once those that hold the same items in any order are one judgement."""

    rows: Array
    """The task's rows that are scored."""
    shown: Array
    """The numbers of each one's items, in the order given."""
    judgements: Array
    """The number of each one's judgement."""
    fields: dict[str, Any]
    """For a `ComparisonSet`."""


@dataclass(frozen=True, kw_only=True)
class Comparisons(ItemData):
    """Rows in which people compared items, as a task loads them."""

    items: Sequence[Item] = ()
    """If it is given, the rows are an array of positions in it, which suits millions of them."""
    readout: Readout | None = None
    """The template in which words are shown, such as `Readout()`. Without one, items are shown as they are."""
    participants: Sequence[str] | Array = ()
    """Who judged each row, if that is known."""
    resample: Resample = "auto"
    """The interval is for a new draw of the items. With `judgements`, it takes those as independent instead."""

    def _merge(
        self,
        table: Sequence[Sequence[Item]] | Array,
        width: int,
        protocol: Protocol,
        limit: int | None,
        with_itself: bool = True,
    ) -> Merged:
        """No score depends on the order of the rows. Unless `with_itself`, those that repeat an item are left out."""
        given, positions = self._positions(table, width)
        if len(self.participants) not in (0, len(positions)):
            raise UsageError("Every row needs a participant, if any has one.")
        if self.resample not in get_args(Resample):
            raise UsageError.unknown("value of resample", self.resample, get_args(Resample))
        used = _occurring(positions, len(given)).tolist()
        stimuli = [as_stimulus(given[at], protocol, self.readout, self.keep_case) for at in used]
        items = sorted(set(stimuli), key=lambda item: (item.text, item.span or ()))
        number = {item: i for i, item in enumerate(items)}
        shown = _renumbered(positions, used, [number[stimulus] for stimulus in stimuli])

        rows = np.arange(len(shown)) if with_itself else np.flatnonzero(np.diff(np.sort(shown)).all(axis=1))
        if not len(rows):
            raise UsageError("Every row compares an item with itself.")
        if limit is not None:
            rows = rows[self._kept_by(limit, shown[rows], len(items))]
        if len(rows) < len(shown):
            used = _occurring(shown[rows], len(items)).tolist()
            items, shown = [items[at] for at in used], _renumbered(shown[rows], used, range(len(used)))
        sets, sources, judgements = _distinct(shown, len(items))
        first_rows = np.full(len(items), rows[-1])
        for column in shown.T:
            np.minimum.at(first_rows, column, rows)
        independent = self.resample == "judgements"
        fields = self._item_set_fields(protocol, {None: self.readout} if self.readout else {}) | {
            "items": items,
            "first_rows": first_rows.tolist(),
            "design": Design(sets),
            "source_rows": rows[sources],
            "resampled": _in_groups(len(sets)) if independent else _resampled_items(sets, len(items)),
            "needs": "vectors for words in context" if items[0].span else "",
        }
        return Merged(rows, shown, judgements, fields)

    def _positions(self, table: Sequence[Sequence[Item]] | Array, width: int) -> tuple[Sequence[Item], Array]:
        """The items as they were given, and each row's positions in them."""
        malformed = UsageError(f"There must be at least one row, and every row needs {width} items.")
        if not len(self.items):
            if not len(table) or any(isinstance(row, str) or len(row) != width for row in table):
                raise malformed
            place: dict[Item, int] = {}
            positions = np.array([[place.setdefault(item, len(place)) for item in row] for row in table])
            if not all(isinstance(item, Item) for item in place):
                raise UsageError(
                    "The rows must hold words or texts. If they hold positions, give items= too."
                )
            return list(place), positions
        positions = np.asarray(table)
        if positions.ndim != 2 or positions.shape[1] != width or not len(positions):
            raise malformed
        if positions.dtype.kind not in "iu" or positions.min() < 0 or positions.max() >= len(self.items):
            raise UsageError(
                f"With items=, the rows must hold whole numbers from 0 to {len(self.items) - 1}."
            )
        return self.items, positions

    def _kept_by(self, limit: int, shown: Array, items: int) -> Array:
        """Which rows `--limit` keeps: so many judgements, or if that gives more of a dense design, so many items."""
        sets, _, judgements = _distinct(shown, items)
        whole_matrix = items >= _FEW_ITEMS and len(sets) >= math.comb(items, 2)
        if self.resample != "judgements" and (whole_matrix or sets.size > _DENSE_FROM * items):
            among: Array = np.logical_and.reduce((permutation(items, 0) < limit)[sets], axis=1)
            if among.sum() >= limit:
                return among[judgements]
        return (permutation(len(sets), 0) < limit)[judgements]

    def _people(self, rows: Array) -> Array:
        """The participant of each of these rows, by number."""
        return np.unique(np.asarray(self.participants)[rows], return_inverse=True)[1]


def _occurring(numbers: Array, size: int) -> Array:
    occurs = np.zeros(size, bool)
    occurs[numbers] = True
    return np.flatnonzero(occurs)


def _renumbered(numbers: Array, old: Sequence[int], new: Sequence[int]) -> Array:
    table = np.zeros(max(old) + 1, np.int32)
    table[old] = new
    return table[numbers]


def _distinct(shown: Array, items: int) -> tuple[Array, Array, Array]:
    """The distinct sets of items in order, the first row of each, and the set of each row."""
    ordered = np.sort(shown)
    keys = np.ravel_multi_index(tuple(ordered.T), (items,) * shown.shape[1])
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return ordered[first], first, which


def _in_groups(judgements: int) -> Array:
    """Independent judgements can be resampled in any groups, which keeps the draws small."""
    return np.arange(judgements, dtype=np.int32)[:, None] % _MOST_GROUPS


def _resampled_items(sets: Array, items: int) -> Array:
    """What each judgement rests on, of all that a new study would draw anew. As a rule that is its items.

    An item that stands in a large share of the judgements is a fixed part of the question, as an anchor is. A few
    items that are only compared with each other, such as the sentences for one word, are drawn as one.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    judgements, width = sets.shape
    fixed = np.bincount(sets.ravel()) > judgements * width / _FEW_ITEMS
    if fixed.any():
        drawn = np.where(fixed[sets], -1, sets)
        other = drawn.max(axis=1, keepdims=True)
        other = np.where(other < 0, items + _in_groups(judgements), other)
        sets = np.where(drawn < 0, other, drawn)
    size = int(sets.max()) + 1
    ends = sets[:, :-1].ravel(), sets[:, 1:].ravel()
    _, family = connected_components(
        coo_array((np.ones(len(ends[0]), bool), ends), (size, size)), directed=False
    )
    judged = np.bincount(family[sets[:, 0]], minlength=family.max() + 1)
    small = (np.bincount(family) < _FEW_ITEMS) & (judged <= max(judgements / 20, 1))
    numbers = np.unique(np.where(small[family], size + family, np.arange(size)), return_inverse=True)[1]
    return numbers.astype(np.int32)[sets]


@dataclass(frozen=True, kw_only=True)
class ComparisonSet(ItemSet):
    """Distinct judgements, ready to be scored. The units are a condition's judgements."""

    design: Design
    answers: Array
    """What people answered, for each judgement."""
    source_rows: Array
    """The task's first row for each judgement."""
    conditions: Mapping[str | None, Array]
    """The judgements of each condition."""
    resampled: Array
    """For each judgement, the numbers of the items, or of the groups of them, that it rests on."""
    needs: str = ""

    def parts(self, static: bool = False) -> list[Part]:
        return [replace(self, condition=name) for name in self.conditions]

    def units(self) -> int:
        return len(self.conditions[self.condition])

    def _of_condition(self, by_judgement: Array) -> Array:
        rows = self.conditions[self.condition]
        return by_judgement if len(rows) == len(by_judgement) else by_judgement[rows]

    def rests_on(self) -> Array:
        return self._of_condition(self.resampled)

    def covered(self, vectors: Vectors) -> Array:
        if vectors.present.all():
            return np.ones(self.units(), bool)
        return np.logical_and.reduce(
            [vectors.present[side] for side in self._of_condition(self.design.shown).T]
        )

    def sample(self, vectors: Vectors, draw: Draw) -> object:
        rows = self.conditions[self.condition]
        if len(draw.rows) == len(self.answers) and draw.kind != "permuted":
            return self._sample(vectors.every, rows, self.answers, draw.explain)
        rows = rows[draw.rows]
        answers = self.answers.take(rows[draw.order(len(rows))], axis=0)
        return self._sample(vectors.every, rows, answers, draw.explain)

    @abstractmethod
    def _sample(self, items: Representation, rows: Array, answers: Array, explain: bool) -> object:
        """What the metrics get for these rows of the design."""

    def digest(self) -> str:
        arrays = [self.design.shown, self.answers, self.resampled, *self.conditions.values()]
        # Adding 0 turns -0.0 into 0.0.
        hashes = [
            hashlib.sha256(np.add(array, 0, dtype="<f8", order="C").data).hexdigest() for array in arrays
        ]
        return digest([self._stimuli_to_digest(), list(self.conditions), hashes])

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        entries, (judgements, sides) = len(self.items) * width, self.design.shown.shape
        gram = 8 * min(len(self.items) ** 2, 40 * sides * judgements)
        return Footprint(4 * entries, 32 * entries + gram + self._working * judgements)

    @property
    @abstractmethod
    def _working(self) -> int:
        """The bytes that a thread takes for each judgement."""

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        values = dict(sample)
        if "stimulus" in values:
            return {"item": self.items[values.pop("stimulus")].text} | values
        if (judgement := values.pop("judgement", None)) is None:
            return values
        texts = [self.items[i].text for i in self.design.shown[judgement]]
        columns = {name: column[self.source_rows[judgement]] for name, column in self.columns.items()}
        values |= {name: columns.pop(name) for name in ("category", "group") if name in columns}
        names = dict(zip(("item", "other", "third"), texts, strict=False))
        return names | values | ({"columns": columns} if columns else {})
