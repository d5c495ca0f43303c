"""The distinct stimuli of a task, which its judgements name by number."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from align_eval.core import Dataset, Judgements, Stimulus
from align_eval.tasks._judgements.family import Wording


@dataclass(frozen=True, kw_only=True)
class Itemised(Judgements):
    items: Sequence[Stimulus]
    """Bare words, or whole texts."""
    first_rows: Sequence[int]
    """The task's row in which each first occurs."""
    wording: Wording
    protocol: str

    def stimuli(self) -> list[Stimulus]:
        return [self.wording.shown(item) for item in self.items]

    def static_stimuli(self) -> list[Stimulus]:
        return [self.wording.looked_up(item, self.protocol) for item in self.items]

    def listings(self) -> dict[str, list[Stimulus]]:
        readout = self.wording.readout
        return {f"In {readout.template!r}, pooling {readout.pooling}" if readout else "Texts": self.stimuli()}

    def vocabulary(self) -> list[str]:
        return [item.text for item in self.items] if self.wording.readout else []

    def origin(self, shown: Stimulus) -> str:
        rows = (row for row, each in zip(self.first_rows, self.stimuli(), strict=True) if each == shown)
        return next((self.origins[row] for row in rows if self.origins), "an item")

    def _described(self) -> list[Any]:
        """The stimuli, for a digest."""
        return [(each.text, each.span, each.pooling) for each in self.stimuli()]


def about(data: Dataset) -> dict[str, Any]:
    """What the loaded data hands on to its scored form."""
    return {each.name: getattr(data, each.name) for each in fields(Dataset)}
