"""Which layers of a model are scored, and which of a reference's each is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from align_eval.core import Layer, Options
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import AskedLayers


def chosen(subject: Subject, wanted: AskedLayers) -> list[Layer]:
    if wanted is None or isinstance(wanted, str):
        return subject.layers
    return sorted(set(map(subject.layer, wanted)), key=subject.layers.index)


def depth(subject: Subject, layer: Layer | str) -> float | None:
    return layer / subject.hidden[-1] if isinstance(layer, int) and len(subject.hidden) > 1 else None


@dataclass(frozen=True)
class Pairing:
    """A layer of the model under test, and its counterpart in each reference."""

    layer: Layer
    counterparts: Sequence[Layer]
    main: bool
    depth: float | None = None
    params: Options = field(default_factory=dict)


def pairings(subject: Subject, references: Sequence[Subject], wanted: AskedLayers) -> list[Pairing]:
    """Penultimate against penultimate is the main pairing; any other layer meets the same relative depth."""
    main = Pairing(subject.penultimate, [reference.penultimate for reference in references], main=True)
    if wanted is None:
        return [main]
    if wanted == "grid":
        return [*pairings(subject, references, "all"), *_grid(subject, references)]
    found = []
    matched: list[Layer]
    for layer in (subject.hidden or subject.layers) if wanted == "all" else chosen(subject, wanted):
        if (at := depth(subject, layer)) is not None:
            matched = _at_depth(references, at)
        elif layer == "static" and wanted != "all":
            matched = [other.layer("static") for other in references]
        else:
            matched = list(main.counterparts)
        if layer != main.layer or matched == main.counterparts:
            found.append(Pairing(layer, matched, layer == main.layer, at))
        else:  # Two rows share this layer, so the one matched by depth needs a key of its own.
            found += [main, Pairing(layer, matched, False, at, {"match": "depth"})]
    return found


def _grid(subject: Subject, references: Sequence[Subject]) -> list[Pairing]:
    """Every layer against every layer of the deepest reference, and of the others at that depth."""
    deepest = max(references, key=lambda reference: len(reference.hidden))
    return [
        Pairing(
            layer,
            _at_depth(references, depth(deepest, other) or 0),
            False,
            depth(subject, layer),
            {"match": f"layer {other}"},
        )
        for layer in subject.hidden or subject.layers
        for other in deepest.hidden or deepest.layers
    ]


def _at_depth(references: Sequence[Subject], at: float) -> list[Layer]:
    return [other.hidden[round(at * other.hidden[-1])] if other.hidden else "static" for other in references]
