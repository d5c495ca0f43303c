"""Step 2: fill the cache with the vectors that the plan needs, one model at a time.

A model encodes the stimuli that the cache lacks a chunk at a time, so that a killed run loses little. One that
streams takes them all at once, for all tasks, and gives vectors as they come.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import AlignEvalError, Array, Layer, Stimulus
from align_eval.core._models import BackendAbilities, Encoded, Wanted
from align_eval.harness._cache import VectorCache, keys_of
from align_eval.harness._jobs import Failure, Work, log
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Need
from align_eval.harness._progress import ProgressBar
from align_eval.harness._run_state import RunState

_CHUNK = 2048


class Chunk(NamedTuple):
    task: str
    stimuli: Sequence[Stimulus]
    layers: Sequence[Layer]


def encoding(run: RunState) -> Iterator[Work]:
    """The work of each model whose vectors are not all in the cache."""
    by_fingerprint = defaultdict(list)  # a model under test may be in the panel too
    for model in run.plan.working:
        by_fingerprint[model.fingerprint].append(model)
    for copies in by_fingerprint.values():
        cache, chunks = run.cache(copies[0]), []
        cache.label({"model": copies[0].entry.spec})
        for planned in run.plan.tasks:
            needs = [need for model in copies for need in run.plan.needs(planned, model)]
            chunks += _uncached_chunks(planned.name, needs, cache)
        if chunks:
            yield _EncodingWork(run, copies[0], chunks)


def _uncached_chunks(task: str, needs: Sequence[Need], cache: VectorCache) -> list[Chunk]:
    lacking: dict[Stimulus, dict[Layer, None]] = defaultdict(dict)
    for stimuli, layers in needs:
        by_key = dict(zip(keys_of(stimuli), stimuli, strict=True))
        for layer in layers:
            for key in cache.lacking(layer, list(by_key)):
                lacking[by_key[key]][layer] = None
    # Texts that open alike then lie in one chunk, where a causal model computes their opening once.
    in_order = sorted(lacking, key=lambda shown: (shown.text, shown.span or (), shown.pooling))
    by_layers = defaultdict(list)
    for stimulus in in_order:
        by_layers[tuple(lacking[stimulus])].append(stimulus)
    return [
        Chunk(task, stimuli[start : start + _CHUNK], layers)
        for layers, stimuli in by_layers.items()
        for start in range(0, len(stimuli), _CHUNK)
    ]


class Vectors(NamedTuple):
    stimuli: Sequence[Stimulus]
    by_layer: dict[Layer, Array]
    finished: int = 0
    """How many of the chunks' stimuli this finishes."""


class FailedTask(NamedTuple):
    task: str
    failure: Failure


@dataclass(frozen=True)
class EncodeJob:
    model: PlannedModel
    chunks: Sequence[Chunk]
    unfinished: Path | None = None
    """Where a model that streams may keep its work. A cluster's worker has no such place."""

    @property
    def gpus(self) -> int:
        return BackendAbilities.of(self.model.backend).gpus(self.model.settings)

    def run(self) -> Iterator[Vectors | FailedTask | float]:
        if self.model.too_large:
            raise AlignEvalError(self.model.too_large)
        wanted: dict[Stimulus, list[Layer]] = {}
        for chunk in self.chunks:
            for shown in chunk.stimuli:
                wanted[shown] = list(dict.fromkeys([*wanted.get(shown, ()), *chunk.layers]))
        try:
            with tempfile.TemporaryDirectory() as scratch:
                stream = self.model.abilities.stream(wanted, self.unfinished or Path(scratch))
                yield from self._in_chunks() if stream is None else self._streamed(stream, wanted)
        finally:
            self.model.release()

    def _in_chunks(self) -> Iterator[Vectors | FailedTask]:
        failed_tasks = set()
        given: dict[Stimulus, frozenset[Layer]] = {}
        for task, asked, layers in self.chunks:
            if task in failed_tasks:
                continue
            needed = frozenset(layers)
            stimuli = [shown for shown in asked if not needed <= given.get(shown, set())]  # tasks share words
            try:
                encoded = self.model.opened.encode(stimuli, layers) if stimuli else {}
                by_layer = {at: self._checked(encoded[at], stimuli, at) for at in layers if stimuli}
            except Exception as error:
                failed_tasks.add(task)
                yield FailedTask(task, Failure.of(error))
            else:
                given |= dict.fromkeys(stimuli, needed)
                yield Vectors(stimuli, by_layer, len(asked))

    def _streamed(self, stream: Iterator[Encoded | float], wanted: Wanted) -> Iterator[Vectors | float]:
        lacking = {shown: set(layers) for shown, layers in wanted.items()}
        for piece in stream:
            if isinstance(piece, int | float):
                yield float(piece)
                continue
            stimuli, encoded = piece
            yield Vectors(stimuli, {at: self._checked(rows, stimuli, at) for at, rows in encoded.items()})
            for shown in stimuli:
                lacking[shown] -= encoded.keys()
        for shown, layers in lacking.items():
            if layers:
                raise AlignEvalError(
                    f"{self.model.name} gave nothing at layer {layers.pop()} for {shown.text!r}."
                )
        yield Vectors((), {}, sum(len(chunk.stimuli) for chunk in self.chunks))

    def _checked(self, rows: Any, stimuli: Sequence[Stimulus], layer: Layer) -> Array:
        """The rows as a float32 matrix, with NaN for `None` and nowhere else."""
        name = self.model.name
        if len(rows) != len(stimuli):
            raise AlignEvalError(f"{name} gave {len(rows)} vectors for {len(stimuli)} texts.")
        present = [i for i, row in enumerate(rows) if row is not None]
        if not present:
            return np.full((len(rows), 1), np.nan, np.float32)
        vectors = np.array([rows[i] for i in present], np.float32)
        if vectors.ndim != 2 or not vectors.shape[1]:
            raise AlignEvalError(f"{name} gave an array of shape {vectors.shape} at layer {layer}.")
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            text = stimuli[present[np.argmin(finite)]].text
            problem = f"{name} gave NaN or infinity at layer {layer} for {text!r}."
            if self.model.settings.dtype == "float16":
                problem += " float16 overflows easily: try --dtype bfloat16."
            raise AlignEvalError(problem)
        if len(present) == len(rows):
            return vectors
        matrix = np.full((len(rows), vectors.shape[1]), np.nan, np.float32)
        matrix[present] = vectors
        return matrix


@dataclass
class _EncodingWork:
    run: RunState
    model: PlannedModel
    chunks: Sequence[Chunk]
    progress: ProgressBar = field(init=False)

    @cached_property
    def total(self) -> int:
        return sum(len(chunk.stimuli) for chunk in self.chunks)

    def job(self) -> EncodeJob:
        self.progress = ProgressBar(self.run.bars, f"Encoding with {self.model.name}", self.total)
        is_local = self.run.plan.options.executor == "local"
        return EncodeJob(self.model, self.chunks, self.run.cache(self.model).unfinished if is_local else None)

    def receive(self, result: Vectors | FailedTask | float) -> None:
        if isinstance(result, FailedTask):
            self.fail(result.failure, result.task)
        elif isinstance(result, float):
            self.progress.show_partial(self.total, result)
        else:
            keys = keys_of(result.stimuli)
            for layer, vectors in result.by_layer.items():
                self.run.cache(self.model).store(layer, keys, vectors)
            if result.finished:
                self.progress.advance(result.finished)

    def fail(self, failure: Failure, task: str | None = None) -> None:
        log.warning("%s failed: %s", self.model.name, failure.reason)
        for name in [task] if task else {chunk.task for chunk in self.chunks}:
            self.run.failures[self.model.fingerprint, name] = failure
