"""Which layers of a model are scored, which of a reference's each one meets, and which gives the main score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from align_eval.core import Layer, Options, Traits, UsageError
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.options import AskedLayers


@dataclass(frozen=True)
class LayerChoice:
    """How one of a model's layers is chosen to give a score.

    - `best` is the layer with the best score.
    - `cross_fitted` is the best layer on one half of the units, scored on the other half.
    - `follows` is the layer at which the metric `guide` is best.
    - `penultimate` and `static` are those layers, whatever they score.
    """

    rule: Literal["best", "cross_fitted", "follows", "penultimate", "static"]
    guide: str = ""

    @classmethod
    def of(cls, traits: Traits, asked: str | None = "peak", *, between_models: bool = False) -> "LayerChoice":
        """The choice that a metric's `Traits.peak` and a task's `Main.layer` make together."""
        if asked not in ("static", "peak", None):
            raise UsageError.unknown("value of Main.layer", str(asked), ("static", "peak"))
        if asked == "static":
            return cls("static")
        if asked is None and between_models:
            return cls("penultimate")
        if traits.peak == "own":
            return cls("best")
        return cls("cross_fitted") if traits.peak == "cross_fitted" else cls("follows", traits.peak)

    @property
    def cross_fits(self) -> bool:
        return self.rule == "cross_fitted"

    @property
    def role(self) -> Literal["static", "peak", "penultimate"]:
        """What records call the chosen layer, whichever it turns out to be."""
        return self.rule if self.rule == "static" or self.rule == "penultimate" else "peak"

    def nominal_layer(self, model: PlannedModel) -> Layer | str:
        """The `layer` of the record that says why the chosen score has no value."""
        return model.penultimate if self.rule == "penultimate" else self.role

    def recorded_layer(self, model: PlannedModel) -> Layer | str:
        """The `layer` of the record that holds the chosen score.

        A model's only layer serves as its static one, and leaves nothing to cross-fit.
        """
        if len(model.layers) == 1 and self.rule in ("static", "cross_fitted"):
            return model.layers[0]
        return self.nominal_layer(model)


def scored_layers(model: PlannedModel, asked: AskedLayers) -> list[Layer]:
    """The layers that `--layers` names, in the model's order. By default they are all of them."""
    if asked is None or isinstance(asked, str):
        return model.layers
    return sorted(set(map(model.layer, asked)), key=model.layers.index)


def relative_depth(model: PlannedModel, layer: Layer | str) -> float | None:
    return layer / model.hidden[-1] if isinstance(layer, int) and len(model.hidden) > 1 else None


@dataclass(frozen=True, eq=False)
class LayerMatch:
    """A layer of the model under test, and its counterpart in each reference."""

    layer: Layer
    counterparts: Sequence[Layer]
    is_main: bool
    depth: float | None = None
    params: Options = field(default_factory=dict)
    """What tells its records from those of another match of the same layer."""


def layer_matches(
    model: PlannedModel, references: Sequence[PlannedModel], asked: AskedLayers
) -> list[LayerMatch]:
    """The main match is that of the penultimate layers. Any other layer meets the same relative depth."""
    main = LayerMatch(model.penultimate, [reference.penultimate for reference in references], is_main=True)
    if asked is None:
        return [main]
    if asked == "grid":
        return [*layer_matches(model, references, "all"), *_grid(model, references)]
    matches = []
    counterparts: list[Layer]
    for layer in (model.hidden or model.layers) if asked == "all" else scored_layers(model, asked):
        if (depth := relative_depth(model, layer)) is not None:
            counterparts = _at_depth(references, depth)
        elif layer == "static" and asked != "all":
            counterparts = [reference.layer("static") for reference in references]
        else:
            counterparts = list(main.counterparts)
        if layer != main.layer or counterparts == main.counterparts:
            matches.append(LayerMatch(layer, counterparts, layer == main.layer, depth))
        else:  # Two records share this layer, so the one matched by depth needs a key of its own.
            matches += [main, LayerMatch(layer, counterparts, False, depth, {"match": "depth"})]
    return matches


def _grid(model: PlannedModel, references: Sequence[PlannedModel]) -> list[LayerMatch]:
    """Every layer against every layer of the deepest reference, and against the others at that depth."""
    deepest = max(references, key=lambda reference: len(reference.hidden))
    return [
        LayerMatch(
            layer,
            _at_depth(references, relative_depth(deepest, other) or 0),
            is_main=False,
            depth=relative_depth(model, layer),
            params={"match": f"layer {other}"},
        )
        for layer in model.hidden or model.layers
        for other in deepest.hidden or deepest.layers
    ]


def _at_depth(references: Sequence[PlannedModel], depth: float) -> list[Layer]:
    return [
        other.hidden[round(depth * other.hidden[-1])] if other.hidden else "static" for other in references
    ]
