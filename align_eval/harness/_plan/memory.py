"""How much memory scoring takes, and how a panel is cut into tiles that fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import psutil

from align_eval.core import UsageError
from align_eval.harness._execute.threads import cores
from align_eval.harness._plan.concept_set import ConceptSet
from align_eval.harness._plan.sentence_set import SentenceSet
from align_eval.harness._score.pair_job import Link, Side

GB = 10**9
MOST_ITEMS = 50_000

# Bytes for each pair of items i < j.
_RANKED = 10  # a model's distance, rank and reach
_SORTING = 8  # its sort keys, until it is ranked
_CROSS = 110  # ranking the intact-to-perturbed distances, in both orders
_CLUSTERING = 80  # a layer's Gram and distance matrices, and their temporaries


def budget(max_memory: float | None) -> float:
    return max_memory * GB if max_memory is not None else psutil.virtual_memory().total / 2


@dataclass(frozen=True)
class Footprint:
    """Bytes for each model that is held, and for each thread at work."""

    held: float
    working: float

    @classmethod
    def of(cls, data: ConceptSet | SentenceSet, metrics: Collection[str], width: int = 0) -> "Footprint":
        if isinstance(data, ConceptSet):
            return cls(0, _CLUSTERING * data.size**2 / 2 + 40 * data.size * width)
        pairs = [sum(n * (n - 1) / 2 for n in contrast.matrix_sizes) for contrast in data.contrasts]
        perturbed = any(contrast.perturbed is not None for contrast in data.contrasts)
        # Two float32 copies of the vectors; a fitted map also keeps five folds of float64 axes.
        entry = 8 if set(metrics) <= {"rsa", "nw_rsa"} else 80
        held = (_RANKED + 8 * perturbed) * sum(pairs) + entry * len(data.texts) * width
        # A thread holds a permuted model of its own.
        return cls(
            held, held + (_CROSS if perturbed else _SORTING) * max(pairs) + 24 * len(data.texts) * width
        )

    @property
    def least(self) -> float:
        return 2 * self.held + self.working

    def workers(self, available: float) -> int:
        """Threads may take up to a third of the memory, and two models must still fit."""
        spare = min(available / 3, available - 2 * self.held)
        return int(max(min(cores(), spare // self.working), 1))

    def capacity(self, available: float) -> int:
        """How many models fit at once."""
        return int(max((available - self.workers(available) * self.working) // self.held, 2))


def require_room(
    name: str, data: ConceptSet | SentenceSet, metrics: Collection[str], available: float
) -> None:
    items = data.size if isinstance(data, ConceptSet) else max(max(c.matrix_sizes) for c in data.contrasts)
    needed = Footprint.of(data, metrics).least
    need = f"{name} compares {items:,} items with each other, which needs {needed / GB:,.1f} GB of memory"
    if items > MOST_ITEMS:
        raise UsageError(f"{need}. The limit is {MOST_ITEMS:,} items: use --limit.")
    if needed > available:
        raise UsageError(
            f"{need}, and {available / GB:.1f} GB are allowed. Use --limit, or raise --max-memory."
        )


def tiles(links: Sequence[Link], capacity: int) -> list[list[Link]]:
    """The links in sets that each touch at most `capacity` sides, so that few sides are ranked twice."""
    sides = dict.fromkeys(side for link in links for side in link)
    block = {side: i // (capacity // 2) for i, side in enumerate(sides)}
    found: list[list[Link]] = []
    held: set[Side] = set()
    for link in sorted(links, key=lambda link: sorted(block[side] for side in link)):
        if not found or len(held | set(link)) > capacity:
            found.append([])
            held = set()
        found[-1].append(link)
        held |= set(link)
    return found
