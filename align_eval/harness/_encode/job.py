"""Runs one model on the stimuli that the cache lacks, a chunk at a time, so that a killed run loses little."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import AlignEvalError, Array, Layer, Stimulus
from align_eval.core._models import BackendAbilities
from align_eval.harness._cache.vectors import VectorCache, keys_of
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject

_CHUNK = 2048


class Chunk(NamedTuple):
    task: str
    stimuli: Sequence[Stimulus]
    layers: Sequence[Layer]


def chunks(task: str, needs: Sequence[tuple[list[Stimulus], list[Layer]]], cache: VectorCache) -> list[Chunk]:
    lacks: dict[Stimulus, dict[Layer, None]] = defaultdict(dict)
    for stimuli, layers in needs:
        by_key = dict(zip(keys_of(stimuli), stimuli, strict=True))
        for layer in layers:
            for key in cache.lacking(layer, list(by_key)):
                lacks[by_key[key]][layer] = None
    # Texts of like length batch without padding, and the stimuli of one text share a pass.
    by_layers = defaultdict(list)
    for stimulus in sorted(
        lacks, key=lambda each: (len(each.text), each.text, each.span or (), each.pooling)
    ):
        by_layers[tuple(lacks[stimulus])].append(stimulus)
    return [
        Chunk(task, stimuli[start : start + _CHUNK], layers)
        for layers, stimuli in by_layers.items()
        for start in range(0, len(stimuli), _CHUNK)
    ]


@dataclass(frozen=True)
class EncodeJob:
    subject: Subject
    chunks: Sequence[Chunk]

    @property
    def gpus(self) -> int:
        return BackendAbilities.of(self.subject.backend).gpus(self.subject.settings)

    def run(self) -> Iterator[tuple[Chunk, dict[Layer, Array] | Failure]]:
        failed = set()
        try:
            for chunk in self.chunks:
                if chunk.task in failed:
                    continue
                result: dict[Layer, Array] | Failure
                try:
                    if self.subject.unfit:
                        raise AlignEvalError(self.subject.unfit)
                    encoded = self.subject.model.encode(chunk.stimuli, chunk.layers)
                    result = {layer: self._checked(encoded[layer], chunk, layer) for layer in chunk.layers}
                except Exception as error:
                    failed.add(chunk.task)
                    result = Failure.of(error)
                yield chunk, result
        finally:
            self.subject.release()

    def _checked(self, rows: Any, chunk: Chunk, layer: Layer) -> Array:
        """A float32 matrix, with NaN for `None` and nowhere else."""
        if len(rows) != len(chunk.stimuli):
            raise AlignEvalError(
                f"{self.subject.name} gave {len(rows)} vectors for {len(chunk.stimuli)} texts."
            )
        present = [i for i, row in enumerate(rows) if row is not None]
        if not present:
            return np.full((len(rows), 1), np.nan, np.float32)
        vectors = np.array([rows[i] for i in present], np.float32)
        if vectors.ndim != 2 or not vectors.shape[1]:
            raise AlignEvalError(
                f"{self.subject.name} gave an array of shape {vectors.shape} at layer {layer}."
            )
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            text = chunk.stimuli[present[np.argmin(finite)]].text
            advice = " float16 overflows easily: try --dtype bfloat16." * (
                self.subject.settings.dtype == "float16"
            )
            raise AlignEvalError(
                f"{self.subject.name} gave NaN or infinity at layer {layer} for {text!r}.{advice}"
            )
        if len(present) == len(rows):
            return vectors
        matrix = np.full((len(rows), vectors.shape[1]), np.nan, np.float32)
        matrix[present] = vectors
        return matrix
