"""What the kinds of data about people share: how an item is spelled and shown, and its noise ceilings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from align_eval.core import (
    Ceiling,
    Covariates,
    Dataset,
    Judgements,
    Part,
    Protocol,
    Readout,
    Stimulus,
    UsageError,
)
from align_eval.core._base import lower, normalised

Item: TypeAlias = str | Stimulus
"""A word or a text. A `Stimulus` can also mark one word in a text."""


def spelled(word: str, protocol: Protocol, keep_case: bool) -> str:
    return normalised(lower(word) if protocol.lowers_case and not keep_case else word)


def as_stimulus(item: Item, protocol: Protocol, readout: Readout | None, keep_case: bool) -> Stimulus:
    """The form in which equal items are equal: a word as the protocol spells it, or a text as it is."""
    stimulus = item if isinstance(item, Stimulus) else Stimulus(normalised(item))
    if not stimulus.text:
        raise UsageError("An item is empty.")
    return Stimulus(spelled(stimulus.text, protocol, keep_case)) if readout else stimulus


def require_a_row_each(covariates: Covariates | None, rows: int) -> None:
    if covariates is not None and not isinstance(covariates, Covariates):
        raise UsageError(
            f"covariates must be given as Covariates(values), not as {type(covariates).__name__}."
        )
    if covariates and len(covariates.values) != rows:
        raise UsageError(f"The covariates have {len(covariates.values)} rows, and the data has {rows}.")


def dataset_fields(data: Dataset) -> dict[str, Any]:
    """The origins, columns and notes, which loaded data hands on to its scored form."""
    return {declared.name: getattr(data, declared.name) for declared in fields(Dataset)}


@dataclass(frozen=True, kw_only=True)
class ItemData(Dataset):
    """People's judgements of items, or their responses to them, as a task loads them."""

    keep_case: bool = False
    """The language capitalises nouns, so no protocol puts its words in lower case."""
    spaced: bool = True
    """The language puts a space before a word. If not, every protocol looks up the bare word."""
    ceilings: Mapping[str, Ceiling] = field(default_factory=dict)
    """The noise ceilings of the whole set, by the name of the metric."""

    def _item_set_fields(self, protocol: Protocol, readouts: Mapping[str | None, Readout]) -> dict[str, Any]:
        static = Readout.static(protocol) if self.spaced else Readout("{word}")
        return dataset_fields(self) | {"readouts": readouts, "static_readout": static}

    def _ceilings_with(self, metric: str, computed: Ceiling | None) -> Mapping[str, Ceiling]:
        return {metric: computed, **self.ceilings} if computed else self.ceilings


@dataclass(frozen=True, kw_only=True)
class ItemSet(Judgements, Part):
    """The distinct items of a task, ready to be scored. The part of a condition is a copy that names it."""

    items: Sequence[Stimulus]
    """Bare words, or whole texts."""
    first_rows: Sequence[int]
    """The task's row in which each item first occurs."""
    readouts: Mapping[str | None, Readout]
    """The templates in which words are shown, by condition. Texts have none."""
    static_readout: Readout
    ceilings: Mapping[str, Ceiling] = field(default_factory=dict)
    condition: str | None = None

    def _shown_in(self, readout: Readout) -> list[Stimulus]:
        return [readout.stimulus(item.text) for item in self.items]

    def stimuli(self) -> list[Stimulus]:
        if not self.readouts:
            return list(self.items)
        return [shown for readout in self.readouts.values() for shown in self._shown_in(readout)]

    def static_stimuli(self) -> list[Stimulus]:
        return self._shown_in(self.static_readout) if self.readouts else list(self.without_context())

    def listings(self) -> dict[str, list[Stimulus]]:
        return {
            f"In {readout.template!r}, pooling {readout.pooling}": self._shown_in(readout)
            for readout in self.readouts.values()
        } or {"Texts": self.stimuli()}

    def vocabulary(self) -> Sequence[str]:
        return [item.text for item in self.items] if self.readouts else []

    def origin(self, shown: Stimulus) -> str:
        for stimuli in (*self.listings().values(), self.static_stimuli()):
            if self.origins and shown in stimuli[: len(self.first_rows)]:
                return self.origins[self.first_rows[stimuli.index(shown)]]
        return "an item"

    def _stimuli_to_digest(self) -> list[Any]:
        return [(shown.text, shown.span, shown.pooling) for shown in self.stimuli()]
