"""Which layers of a model are scored, and which of a reference's each is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from align_eval.core import Layer, Options
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import Wanted


def chosen(subject: Subject, wanted: str | Sequence[Wanted] | None) -> list[Layer]:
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


def pairings(
    subject: Subject, references: Sequence[Subject], wanted: str | Sequence[Wanted] | None
) -> list[Pairing]:
    """Penultimate against penultimate is the main pairing; any other layer meets the same relative depth."""
    main = Pairing(subject.penultimate, [reference.penultimate for reference in references], main=True)
    if wanted is None:
        return [main]
    found = []
    matched: list[Layer]
    for layer in (subject.hidden or subject.layers) if wanted == "all" else chosen(subject, wanted):
        if (at := depth(subject, layer)) is not None:
            matched = [
                other.hidden[round(at * other.hidden[-1])] if other.hidden else "static"
                for other in references
            ]
        elif layer == "static" and wanted != "all":
            matched = [other.layer("static") for other in references]
        else:
            matched = list(main.counterparts)
        if layer != main.layer or matched == main.counterparts:
            found.append(Pairing(layer, matched, layer == main.layer, at))
        else:  # Two rows share this layer, so the one matched by depth needs a key of its own.
            found += [main, Pairing(layer, matched, False, at, {"match": "depth"})]
    return found
