"""Takes all of a run's texts through one block before the next is read, with their states on disk in between.

Each batch's states are one file, which is also what a killed run resumes from.
"""

import io
import itertools
import logging
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import torch
import transformers

from align_eval._storage import digest, replacing
from align_eval.core import AlignEvalError, Array
from align_eval.model_backends._hf.blocks import Stepper
from align_eval.model_backends._hf.encoder import BatchLimit, out_of_memory, pool
from align_eval.model_backends._hf.tokens import Ids, TokenizedStimulus, distinct_inputs

_log = logging.getLogger("align_eval")
ROWS_AT_ONCE = 2048


class Pooled(NamedTuple):
    layer: int
    rows: list[int]
    vectors: Array


@dataclass
class _Batch:
    texts: Sequence[Ids]
    path: Path
    layer: int = 0
    """How many blocks it has been through. Its file holds the output of the last."""
    rows: list[list[int]] = field(default_factory=list)
    """For each text, the rows that are pooled from it."""
    deepest: int = 0

    def load(self, device: Any) -> Any:
        return torch.load(self.path, device, weights_only=True)["output"] if self.layer else None

    def save(self, layer: int, output: Any) -> None:
        torch.save({"texts": self.texts, "layer": layer, "output": output}, buffer := io.BytesIO())
        with replacing(self.path) as partial:
            partial.write_bytes(buffer.getbuffer())
        self.layer = layer

    @property
    def tokens(self) -> int:
        return len(self.texts) * len(self.texts[0])


class _TooLarge(Exception):
    """A batch did not fit in memory, and the limit has been lowered."""


class Stream:
    """One pass over the blocks, which gives each row's vectors at its own hidden layers."""

    def __init__(
        self,
        stepper: Stepper,
        rows: Sequence[TokenizedStimulus],
        layers: Sequence[set[int]],
        limit: BatchLimit,
    ) -> None:
        self._stepper, self._rows, self._limit = stepper, rows, limit
        self._lacking = [set(of_row) for of_row in layers]

    def run(self, folder: Path) -> Iterator[Pooled | float]:
        """Yield vectors as they come, and after each batch the share of the work that is done."""
        # Another release of transformers may pass other things between blocks.
        with _claimed(folder / transformers.__version__) as own:
            used: set[Path] = set()
            while any(self._lacking):
                batches = self._batches(own)
                used |= {batch.path for batch in batches}
                try:
                    yield from self._through_blocks(batches)
                except _TooLarge as error:
                    _log.warning("Out of memory on %s texts at once. Trying half as many.", error)
            for path in used:
                path.unlink(missing_ok=True)

    def _batches(self, folder: Path) -> list[_Batch]:
        """Take up the stored batches that have not passed a layer that is lacking, and batch the other texts."""
        inputs = distinct_inputs(self._rows, causal=self._stepper.causal)
        layers = {ids: set().union(*(self._lacking[row] for row in rows)) for ids, rows in inputs.items()}
        pending = {ids: rows for ids, rows in inputs.items() if layers[ids]}
        batches = []

        def take(batch: _Batch, texts: Sequence[Ids]) -> None:
            batch.rows = [pending.pop(ids) if ids in texts else [] for ids in batch.texts]
            batch.deepest = max(max(layers[ids]) for ids in texts)
            batches.append(batch)

        for batch in sorted(_stored(folder), key=lambda batch: -batch.layer):
            useful = [ids for ids in batch.texts if ids in pending and min(layers[ids]) >= batch.layer]
            if useful:
                take(batch, useful)
        if batches:
            _log.info("Resuming from the states of an earlier run, at layer %d.", batches[-1].layer)
        by_deepest = defaultdict(list)
        for ids in pending:
            by_deepest[max(layers[ids])].append(ids)
        for group in by_deepest.values():
            for texts in self._limit.batches(group):
                take(_Batch(texts, folder / f"{digest(texts)}.pt"), texts)
        return batches

    def _through_blocks(self, batches: Sequence[_Batch]) -> Iterator[Pooled | float]:
        done, total = 0, sum(batch.tokens * (batch.deepest - batch.layer) for batch in batches)
        for layer in range(max(batch.deepest for batch in batches) + 1):
            ready: list[Pooled] = []
            for batch in batches:
                if batch.layer <= layer <= batch.deepest:
                    computes = batch.layer < layer
                    ready += self._reach(batch, layer)
                    if computes:
                        done += batch.tokens
                        yield done / total
                if ready and (batch is batches[-1] or sum(len(part.rows) for part in ready) >= ROWS_AT_ONCE):
                    rows = [row for part in ready for row in part.rows]
                    yield Pooled(layer, rows, np.concatenate([part.vectors for part in ready]))
                    ready.clear()
                    for row in rows:
                        self._lacking[row].remove(layer)

    def _reach(self, batch: _Batch, layer: int) -> list[Pooled]:
        """Bring a batch to a layer, and pool the rows that lack it."""
        wanted = [[row for row in rows if layer in self._lacking[row]] for rows in batch.rows]
        stepper = self._stepper
        try:
            if batch.layer < layer:
                states, output = stepper.step(batch.texts, batch.layer, batch.load(stepper.device))
                if layer < batch.deepest:
                    batch.save(layer, output)
            elif any(wanted):
                states = stepper.states(batch.texts, layer, batch.load(stepper.device))
            if not any(wanted):
                return []
            vectors = pool(states, [[self._rows[row] for row in rows] for rows in wanted])
            return [Pooled(layer, list(itertools.chain(*wanted)), vectors)]
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
        if len(batch.texts) == 1:
            raise AlignEvalError(
                f"Out of memory on one block and a single text of {batch.tokens} tokens. "
                "Try --dtype bfloat16, or another device."
            )
        self._limit.halve(batch.texts)
        batch.path.unlink(missing_ok=True)
        raise _TooLarge(len(batch.texts))


def _stored(folder: Path) -> Iterator[_Batch]:
    for path in sorted(folder.glob("*.pt")):
        try:
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # torch does not compare the checksums
                    raise zipfile.BadZipFile(damaged)
            saved = torch.load(path, "meta", weights_only=True)
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces as any of a dozen errors of zipfile and torch
            _log.warning("Dropped damaged states, which will be computed again: %s (%s)", path, error)
            path.unlink()
            continue
        yield _Batch(saved["texts"], path, saved["layer"])


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """The first numbered folder in `folder` that no other process is using."""
    for number in itertools.count():
        try:
            claim = filelock.FileLock(folder / f"{number}.lock").acquire(blocking=False)
        except filelock.Timeout:
            continue
        with claim:
            yield folder / str(number)
        return
