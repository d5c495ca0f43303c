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
from align_eval.model_backends._hf.batches import Batch, BatchLimit, PrefixTree
from align_eval.model_backends._hf.blocks import Stepper
from align_eval.model_backends._hf.encoder import out_of_memory, pool
from align_eval.model_backends._hf.tokens import Ids, TokenizedStimulus, distinct_inputs

_log = logging.getLogger("align_eval")
ROWS_AT_ONCE = 2048


class Pooled(NamedTuple):
    layer: int
    rows: list[int]
    vectors: Array


@dataclass
class _Batch:
    layout: Batch
    path: Path
    layer: int = 0
    """How many blocks it has been through. Its file holds the output of the last."""
    rows: list[list[int]] = field(default_factory=list)
    """For each text, the rows that are pooled from it."""
    deepest: int = 0

    def load(self, device: Any) -> Any:
        return torch.load(self.path, device, weights_only=True)["output"] if self.layer else None

    def save(self, layer: int, output: Any) -> None:
        saved = {"texts": self.layout.texts, "tree": self.is_tree, "layer": layer, "output": output}
        torch.save(saved, buffer := io.BytesIO())
        with replacing(self.path) as partial:
            partial.write_bytes(buffer.getbuffer())
        self.layer = layer

    @property
    def is_tree(self) -> bool:
        return isinstance(self.layout, PrefixTree)


class _BatchAgain(Exception):
    """A batch cannot go through a block as it is laid out. The text says why."""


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
                except _BatchAgain as reason:
                    _log.warning("%s", reason)
            for path in used:
                path.unlink(missing_ok=True)

    def _batches(self, folder: Path) -> list[_Batch]:
        """Take up the stored batches that have not passed a layer that is lacking, and batch the other texts."""
        inputs = distinct_inputs(self._rows, cut_up_to=self._stepper.cut_up_to)
        layers = {ids: set().union(*(self._lacking[row] for row in rows)) for ids, rows in inputs.items()}
        pending = {ids: rows for ids, rows in inputs.items() if layers[ids]}
        batches = []

        def take(batch: _Batch, texts: Sequence[Ids]) -> None:
            batch.rows = [pending.pop(ids) if ids in texts else [] for ids in batch.layout.texts]
            batch.deepest = max(max(layers[ids]) for ids in texts)
            batches.append(batch)

        for batch in sorted(_stored(folder), key=lambda batch: -batch.layer):
            useful = [ids for ids in batch.layout.texts if ids in pending and min(layers[ids]) >= batch.layer]
            if useful and (self._stepper.shares or not batch.is_tree):
                take(batch, useful)
        if batches:
            _log.info("Resuming from the states of an earlier run, at layer %d.", batches[-1].layer)
        by_deepest = defaultdict(list)
        for ids in pending:
            by_deepest[max(layers[ids])].append(ids)
        for group in by_deepest.values():
            for layout in self._limit.batches(group, as_trees=self._stepper.shares):
                take(_Batch(layout, folder / f"{digest(layout.texts)}.pt"), layout.texts)
        return batches

    def _through_blocks(self, batches: Sequence[_Batch]) -> Iterator[Pooled | float]:
        done, total = 0, sum(batch.layout.tokens * (batch.deepest - batch.layer) for batch in batches)
        for layer in range(max(batch.deepest for batch in batches) + 1):
            ready: list[Pooled] = []
            for batch in batches:
                if batch.layer <= layer <= batch.deepest:
                    computes = batch.layer < layer
                    ready += self._reach(batch, layer)
                    if computes:
                        done += batch.layout.tokens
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
        stepper, layout = self._stepper, batch.layout
        try:
            if batch.layer < layer:
                stepper.hold(batch.layer)
                if batch.is_tree and not stepper.shares:
                    raise _BatchAgain(
                        f"Block {batch.layer} cannot share texts' openings. Starting again without."
                    )
                states, output = stepper.step(layout, batch.layer, batch.load(stepper.device))
                if layer < batch.deepest:
                    batch.save(layer, output)
            elif any(wanted):
                states = stepper.states(layout, layer, batch.load(stepper.device))
            if not any(wanted):
                return []
            (vectors,) = pool([states], layout, [[self._rows[row] for row in rows] for rows in wanted])
            return [Pooled(layer, list(itertools.chain(*wanted)), vectors)]
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
        if len(layout.texts) == 1:
            raise AlignEvalError(
                f"Out of memory on one block and a single text of {layout.tokens} tokens. "
                "Try --dtype bfloat16, or another device."
            )
        self._limit.halve(layout)
        batch.path.unlink(missing_ok=True)
        raise _BatchAgain(f"Out of memory on {len(layout.texts)} texts at once. Trying half as many.")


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
        yield _Batch((PrefixTree if saved["tree"] else Batch)(saved["texts"]), path, saved["layer"])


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
