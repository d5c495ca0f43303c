"""What one score compares, and how a task's comparisons are split into jobs that fit the memory."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from align_eval.core import Layer


class ModelLayer(NamedTuple):
    """One layer of one model."""

    fingerprint: str
    layer: Layer


class LayerComparison(NamedTuple):
    """A layer of the model under test, and what it is compared with."""

    reference: ModelLayer | None
    """The other model's layer, or None if the reference is the task's own data."""
    tested: ModelLayer

    @property
    def layers(self) -> tuple[ModelLayer, ...]:
        return (self.reference, self.tested) if self.reference else (self.tested,)


def layers_of(comparisons: Iterable[LayerComparison]) -> list[ModelLayer]:
    """The distinct layers, in order of appearance."""
    return list(dict.fromkeys(layer for comparison in comparisons for layer in comparison.layers))


def count_undirected(comparisons: Iterable[LayerComparison]) -> int:
    """How many comparisons there are, if the two directions between two layers count as one."""
    return len({frozenset(comparison) for comparison in comparisons})


def connected_components(
    comparisons: Sequence[LayerComparison], node: Callable[[ModelLayer], Hashable] = lambda layer: layer
) -> list[list[LayerComparison]]:
    """The comparisons in sets that share no layer, or whatever `node` makes of a layer. Their order is kept."""
    component_of: dict[Hashable, set[Hashable]] = {}
    for comparison in comparisons:
        ends = [node(layer) for layer in comparison.layers]
        joined = set[Hashable]().union(*(component_of.get(end, {end}) for end in ends))
        component_of |= dict.fromkeys(joined, joined)
    components: dict[int, list[LayerComparison]] = {}
    for comparison in comparisons:
        components.setdefault(id(component_of[node(comparison.tested)]), []).append(comparison)
    return list(components.values())


def split_into_jobs(comparisons: Sequence[LayerComparison], most_layers: int) -> list[list[LayerComparison]]:
    """The comparisons in sets that each need at most `most_layers` layers in memory.

    The layers are cut into blocks of half that size, and the comparisons between two blocks stay together, so
    that the work on a layer is repeated in few jobs.
    """
    block = {layer: i // (most_layers // 2) for i, layer in enumerate(layers_of(comparisons))}
    jobs: list[list[LayerComparison]] = []
    held: set[ModelLayer] = set()
    for comparison in sorted(comparisons, key=lambda c: sorted(block[layer] for layer in c.layers)):
        if not jobs or len(held | set(comparison.layers)) > most_layers:
            jobs.append([])
            held = set()
        jobs[-1].append(comparison)
        held |= set(comparison.layers)
    return jobs
