"""The unit of scoring: one layer of a model, and what it is compared with."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from align_eval.core import Layer


class Side(NamedTuple):
    fingerprint: str
    layer: Layer


class Link(NamedTuple):
    a: Side | None
    """The reference, if it is a model."""
    b: Side

    @property
    def sides(self) -> tuple[Side, ...]:
        return (self.a, self.b) if self.a else (self.b,)


def connected(links: Iterable[Link], by: Callable[[Side], Hashable] = lambda side: side) -> list[list[Link]]:
    """The links in sets that share no side, or whatever `by` makes of a side. Their order is kept."""
    links = list(links)
    joined: dict[Hashable, set[Hashable]] = {}
    for link in links:
        together = set[Hashable]().union(*(joined.get(by(side), {by(side)}) for side in link.sides))
        joined |= dict.fromkeys(together, together)
    sets: dict[int, list[Link]] = {}
    for link in links:
        sets.setdefault(id(joined[by(link.b)]), []).append(link)
    return list(sets.values())
