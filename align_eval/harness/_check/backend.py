"""Whether a backend keeps the contract in `align_eval.core`, judged from its vectors alone."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from align_eval._options import require_known
from align_eval.core import Array, Layer, Model, Stimulus, Tokenizing, Undefined, UsageError
from align_eval.core._models import ModelAbilities
from align_eval.harness._check.outcomes import Outcome, require, verified
from align_eval.harness._plan import resources
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.options import RunOptions
from align_eval.registry import Registry

_ByLayer: TypeAlias = dict[Layer, Array]
"""One stimulus's vector at each layer where it has one."""

# The same words in another order, so that no tokenizer needs to pad them.
_EQUALLY_LONG = [Stimulus(f"the {one} saw the {other}") for one, other in (("dog", "cat"), ("cat", "dog"))]
_MIXED = [
    Stimulus("dog"),
    Stimulus("When the rain stopped, the children ran out of the old house and played until it was dark."),
    Stimulus("This is a bird. ", (10, 14)),
    Stimulus("We ate at a small café."),
    Stimulus("It works.", None, "last"),
    Stimulus("It works.", None, "first"),
]
_TEXT = "the dog saw the dog"
_DOG, _SAW, _DOG_SAW, _SECOND_DOG = (4, 7), (8, 11), (4, 11), (16, 19)


def check(
    model: str | Model, *, texts: Sequence[str] = (), plugins: Sequence[object] = (), **options: Any
) -> dict[str, Outcome]:
    """Verify a backend on one of its models, given as a spec or already opened.

    Returns each property's outcome, or raises an `AssertionError` that names each failure and its cause.
    `texts` adds to the built-in ones, for a model that has vectors for some texts only. `plugins` and the
    options (`model_args`, `device`, `dtype`, `batch_size`) are those of `evaluate`, and apply to a spec.
    """
    if not isinstance(model, str):
        if options or plugins:
            raise UsageError("A model that is already opened takes no options.")
        return _verify(model, texts)
    run = resources.with_device(RunOptions.parse({"models": [model], **options}))
    planned = PlannedModel.named(Registry(plugins), run.models[0], run, run.model_args)
    require_known("model option", run.model_args, planned.backend.options)
    try:
        resources.require_device(run.device)
        resources.require_fit(planned)
        if planned.too_large:
            raise UsageError(planned.too_large)
        return _verify(planned.opened, texts)
    finally:
        planned.release()


def _verify(model: Model, texts: Sequence[str]) -> dict[str, Outcome]:
    probe = _Probe(model, texts)
    return verified("backend", _PROPERTIES, probe, lambda: probe.answers)


class _Probe:
    """A model, with the vectors that several properties share."""

    def __init__(self, model: Model, texts: Sequence[str]) -> None:
        self.model = model
        self.layers = list(model.layers)
        self.hidden: list[Layer] = [layer for layer in self.layers if layer != "static"]
        self.stimuli = [*_EQUALLY_LONG, *_MIXED, *map(Stimulus, texts)]
        self.answers = False
        """Whether any call has given vectors of the right form."""

    @cached_property
    def tolerance(self) -> float:
        """The relative error that rounding explains."""
        return 0.05 if self.model.identify().about.get("dtype") in ("float16", "bfloat16") else 1e-4

    @cached_property
    def together(self) -> list[_ByLayer]:
        return self.encode(self.stimuli)

    @cached_property
    def alone(self) -> list[_ByLayer]:
        return [self.one(stimulus) for stimulus in self.stimuli]

    def one(self, stimulus: Stimulus, layers: Sequence[Layer] | None = None) -> _ByLayer:
        return self.encode([stimulus], layers)[0]

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer] | None = None) -> list[_ByLayer]:
        encoded = self.model.encode(stimuli, layers or self.layers)
        actual: list[_ByLayer] = [{} for _ in stimuli]
        for layer in layers or self.layers:
            require(layer in encoded, f"Layer {layer} is listed, but was not returned.")
            rows = encoded[layer]
            require(
                len(rows) == len(stimuli), f"Layer {layer} has {len(rows)} vectors for {len(stimuli)} texts."
            )
            shapes = sorted({np.shape(row) for row in rows if row is not None})
            uniform = len(shapes) <= 1 and all(len(shape) == 1 and shape[0] for shape in shapes)
            require(uniform, f"Layer {layer} has the shapes {shapes}, and not vectors of one width.")
            for vectors, row in zip(actual, rows, strict=True):
                if row is not None:
                    vectors[layer] = np.array(row, np.float64)
        self.answers = True
        return actual

    def streamed(self) -> list[_ByLayer] | None:
        """What the model's `stream` gives, if it streams."""
        found: dict[Stimulus, _ByLayer] = {stimulus: {} for stimulus in self.stimuli}
        with tempfile.TemporaryDirectory() as folder:
            stream = ModelAbilities.of(self.model).stream(dict.fromkeys(found, self.layers), Path(folder))
            if stream is None:
                return None
            for stimuli, by_layer in (piece for piece in stream if not isinstance(piece, int | float)):
                for layer, rows in by_layer.items():
                    for stimulus, row in zip(stimuli, rows, strict=True):
                        if row is not None:
                            found[stimulus][layer] = np.array(row, np.float64)
        return [found[stimulus] for stimulus in self.stimuli]

    def compare(self, actual: Sequence[_ByLayer], expected: Sequence[_ByLayer], cause: str) -> None:
        if not any([*actual, *expected]):
            raise Undefined("The model has no vectors for these texts.")
        for one, other in zip(actual, expected, strict=True):
            require(one.keys() == other.keys(), f"{cause} (A vector is there only some of the time.)")
            for layer in one:
                error = _error(one[layer], other[layer])
                require(
                    not error > self.tolerance, f"{cause} (Layer {layer} differs by {error:.2g}, relative.)"
                )

    def in_context(self, *stimuli: Stimulus) -> list[_ByLayer]:
        """These stimuli's hidden states, each encoded alone so that faults of batching do not show."""
        if not self.hidden:
            raise Undefined("The model has no hidden states.")
        if not all(actual := [self.one(stimulus, self.hidden) for stimulus in stimuli]):
            raise Undefined("The model has no vectors for these spans.")
        return actual


@np.errstate(invalid="ignore")  # NaN has a property of its own
def _error(one: Array, other: Array) -> float:
    if one.shape != other.shape:
        return np.inf
    return float(np.linalg.norm(one - other) / (max(np.linalg.norm(one), np.linalg.norm(other)) or 1))


def _differ(one: _ByLayer, other: _ByLayer) -> bool:
    return one.keys() != other.keys() or any(not _error(one[layer], other[layer]) < 1e-6 for layer in one)


def _layer_count(probe: _Probe) -> None:
    ordered = (["static"] if "static" in probe.layers else []) + list(range(len(probe.hidden)))
    require(probe.layers and probe.layers == ordered, f'Layers are "static", then 0 up, not {probe.layers}.')
    if not (known := [vectors for vectors in probe.together if vectors]):
        raise UsageError(
            "The model has no vector for any text of the check. Give some that it has, with --text."
        )
    for low, high in pairwise(probe.hidden):
        both = [_error(vectors[low], vectors[high]) for vectors in known if {low, high} <= vectors.keys()]
        require(not both or any(both), f"Layers {low} and {high} hold the same vectors.")
    stimulus = probe.stimuli[probe.together.index(known[0])]
    whole = probe.one(stimulus)
    layers = list(whole)
    for layer in dict.fromkeys([*layers[:2], layers[len(layers) // 2], *layers[-2:]]):
        cause = "A layer changes when it is asked for alone. Does an early exit apply the final norm?"
        probe.compare([probe.one(stimulus, [layer])], [{layer: whole[layer]}], cause)


def _finite_values(probe: _Probe) -> None:
    for stimulus, vectors in zip(probe.stimuli, probe.together, strict=True):
        for layer, vector in vectors.items():
            require(np.isfinite(vector).all(), f"Layer {layer} has NaN or infinity for {stimulus.text!r}.")
            require(vector.any(), f"Layer {layer} is all zeros for {stimulus.text!r}. No vector is `None`.")


def _determinism(probe: _Probe) -> None:
    probe.compare(
        probe.encode(probe.stimuli), probe.together, "The same call gives other vectors. Is dropout on?"
    )


def _batch_invariance(probe: _Probe) -> None:
    # Nothing is padded for a static vector, so texts of any length will do.
    count = len(_EQUALLY_LONG) if probe.hidden else len(probe.stimuli)
    cause = "A vector depends on the other texts of its batch."
    probe.compare(probe.encode(probe.stimuli[:count]), probe.alone[:count], cause)


def _order_invariance(probe: _Probe) -> None:
    order = [*reversed(range(len(probe.stimuli))), 0, 2]
    cause = "Vectors change with the order of the texts, or with a repeated text. Is a sort left undone?"
    probe.compare(probe.encode([probe.stimuli[i] for i in order]), [probe.together[i] for i in order], cause)
    if streamed := probe.streamed():
        probe.compare(streamed, probe.together, "`stream` gives other vectors than `encode`.")


def _padding_invariance(probe: _Probe) -> None:
    if not probe.hidden:
        raise Undefined("The model has no hidden states.")
    cause = "A vector changes beside a longer text: padding is pooled, attended to, or shifts the positions."
    probe.compare(probe.together, probe.alone, cause)


def _span_pooling(probe: _Probe) -> None:
    dog, elsewhere = Stimulus(_TEXT, _DOG), Stimulus("a big dog runs", (6, 9))
    here, there, saw = probe.one(dog), probe.one(elsewhere), probe.one(Stimulus(_TEXT, _SAW))
    if not (here and there and saw):
        raise Undefined("The model has no vectors for these spans.")
    require(_differ(here, saw), "Two words of one text get the same vector: the span is ignored.")
    if "static" in here:
        cause = "A word's static vector depends on the text around it."
        probe.compare([{"static": here["static"]}], [{"static": there["static"]}], cause)
    if not any(_error(here[layer], there[layer]) > 1e-6 for layer in probe.hidden):
        return  # what follows needs states that depend on context
    spans = (_DOG, _SAW, _DOG_SAW, _SECOND_DOG, (_DOG[0] - 1, _DOG[1] + 1))
    first, second, both, again, spaced = probe.in_context(*(Stimulus(_TEXT, span) for span in spans))
    require(
        _differ(first, again), "A repeated word gets one vector. Is the span found by searching the text?"
    )
    probe.compare([spaced], [first], "Spaces at the edges of a span change its vector.")
    mixtures = {}
    for layer in both:
        words = np.column_stack([first[layer], second[layer]])
        mixtures[layer] = words @ np.linalg.lstsq(np.nan_to_num(words), np.nan_to_num(both[layer]))[0]
    probe.compare([both], [mixtures], "A span of two words is no mean of the two. Are other tokens pooled?")


def _first_and_last(probe: _Probe) -> None:
    first, last, of_dog, of_saw = probe.in_context(
        Stimulus(_TEXT, _DOG_SAW, "first"),
        Stimulus(_TEXT, _DOG_SAW, "last"),
        Stimulus(_TEXT, _DOG, "first"),
        Stimulus(_TEXT, _SAW, "last"),
    )
    require(_differ(first, last), "The first and the last token get the same vector: the pooling is ignored.")
    probe.compare([first], [of_dog], "`first` is not the span's first token.")
    probe.compare([last], [of_saw], "`last` is not the span's last token.")


def _tokens(probe: _Probe) -> None:
    if not isinstance(probe.model, Tokenizing):
        raise Undefined("The model does not show its tokens.")
    shown = probe.model.tokenize(probe.stimuli)
    for stimulus, tokens, vectors in zip(probe.stimuli, shown, probe.together, strict=True):
        inside = all(0 <= position < len(tokens.pieces) for position in (*tokens.pooled, *tokens.unknown))
        require(inside, f"A position lies outside the pieces of {stimulus.text!r}.")
        agree = bool(len(tokens.pooled)) == bool(vectors)
        require(agree, f"`tokenize` and `encode` disagree on whether {stimulus.text!r} has a vector.")


def _identity(probe: _Probe) -> None:
    one, other = probe.model.identify(), probe.model.identify()
    require(one.weights and one == other, "The identity is empty or changes, so it cannot key the cache.")
    json.dumps([one.weights, dict(one.variant), dict(one.about)], allow_nan=False)  # as it will be stored


_PROPERTIES: dict[str, Callable[[_Probe], None]] = {
    "layer count": _layer_count,
    "finite values": _finite_values,
    "determinism": _determinism,
    "batch invariance": _batch_invariance,
    "order invariance": _order_invariance,
    "padding invariance": _padding_invariance,
    "span pooling": _span_pooling,
    "first and last pooling": _first_and_last,
    "tokens": _tokens,
    "identity": _identity,
}
