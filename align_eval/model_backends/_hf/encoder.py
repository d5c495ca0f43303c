"""Runs tokenized stimuli in batches of equal length, so that nothing is padded, and pools float32 vectors."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from align_eval.core import AlignEvalError, Array, Layer
from align_eval.model_backends._hf.forward import Forward, input_device
from align_eval.model_backends._hf.tokens import Ids, TokenizedStimulus, distinct_inputs

_log = logging.getLogger("align_eval")

# A processor is fastest while a batch's states stay in its cache; a GPU wants far more work at once.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16384


@dataclass
class BatchLimit:
    """The most tokens and texts that a batch may hold. The limit shrinks when memory runs out."""

    tokens: float
    texts: float

    @classmethod
    def on(cls, device: Any, batch_size: int | None) -> "BatchLimit":
        if batch_size:
            return cls(math.inf, batch_size)
        return cls(_CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS, math.inf)

    def batches(self, sequences: Iterable[Ids]) -> Iterator[list[Ids]]:
        """Split the texts of each length evenly, starting with the longest so that a lack of memory shows early."""
        by_length = defaultdict(list)
        for ids in sequences:
            by_length[len(ids)].append(ids)
        for length, group in sorted(by_length.items(), reverse=True):
            most = int(max(1, min(self.texts, self.tokens / length)))
            count = -(-len(group) // most)
            yield from (group[start::count] for start in range(count))

    def halve(self, batch: Sequence[Ids]) -> None:
        """Allow half the tokens of a batch that did not fit in memory."""
        self.tokens = len(batch) * len(batch[0]) / 2


class Encoder:
    """Runs a loaded text network. Its `Forward` is built on demand, since static vectors need none."""

    def __init__(self, network: Any, build_forward: Callable[[], Forward], batch_size: int | None) -> None:
        self._network, self._build_forward = network, build_forward
        self._batch_limit = BatchLimit.on(input_device(network), batch_size)

    @cached_property
    def _forward(self) -> Forward:
        return self._build_forward()

    def encode(self, rows: Sequence[TokenizedStimulus], layers: Sequence[Layer]) -> dict[Layer, Array]:
        """Return an array of rows x width for each layer. Every row must have tokens to pool."""
        require_known_ids(self._network, rows)
        vectors: dict[Layer, Array] = {}
        if "static" in layers:
            vectors["static"] = static_vectors(self._network, rows)
        if hidden := {layer for layer in layers if layer != "static"}:
            inputs = distinct_inputs(rows, causal=self._forward.causal)
            pending = dict.fromkeys(inputs)
            while pending:
                for batch in self._batch_limit.batches(list(pending)):
                    numbers = [inputs[ids] for ids in batch]
                    pooled = self._pooled(batch, [[rows[n] for n in of_text] for of_text in numbers], hidden)
                    if pooled is None:
                        break  # The rest is batched again, under the lower limit.
                    for layer, means in pooled.items():
                        if layer not in vectors:
                            vectors[layer] = np.empty((len(rows), means.shape[-1]), np.float32)
                        vectors[layer][list(chain(*numbers))] = means
                    for ids in batch:
                        del pending[ids]
        return vectors

    def _pooled(
        self, batch: list[Ids], rows: list[list[TokenizedStimulus]], layers: set[int]
    ) -> dict[int, Array] | None:
        """Pool the rows of each text in the batch. Return `None` if a smaller batch must be tried."""
        try:
            states = self._forward.states(batch, layers)
            return {layer: pool(state, rows) for layer, state in states.items()}
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
        if len(batch) == 1:
            raise AlignEvalError(
                f"Out of memory on a single text of {len(batch[0])} tokens. "
                "Try --dtype bfloat16, or --model-arg device_map=auto."
            )
        _log.warning("Out of memory on %d texts at once. Trying half as many.", len(batch))
        self._batch_limit.halve(batch)
        return None


def require_known_ids(network: Any, rows: Sequence[TokenizedStimulus]) -> None:
    if (highest := max(max(row.ids) for row in rows)) >= (
        known := len(network.get_input_embeddings().weight)
    ):
        raise AlignEvalError(
            f"The tokenizer gave the id {highest}, and the model has only {known} embeddings. "
            "They do not belong together."
        )


def static_vectors(network: Any, rows: Sequence[TokenizedStimulus]) -> Array:
    own = [row.ids[position] for row in rows for position in row.target]
    table = _embedded(network.get_input_embeddings(), torch.tensor(own, device=input_device(network)))
    return _means(table, [len(row.target) for row in rows])


def pool(states: Any, rows: Sequence[Sequence[TokenizedStimulus]]) -> Array:
    """Pool the rows of each text from a batch's states, which are texts x tokens x width."""
    places = [(text, at) for text, of_text in enumerate(rows) for row in of_text for at in row.pooled]
    texts, positions = torch.tensor(places).T
    return _means(states[texts, positions], [len(row.pooled) for row in chain(*rows)])


def out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception of its own for it.
    texts = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(t in str(error) for t in texts)


def _embedded(embedding: Any, ids: Any) -> Any:
    """Look the tokens up in the embedding matrix, without the factor that some models scale them by."""
    with torch.no_grad():
        if isinstance(embedding, torch.nn.Embedding) and not embedding.weight.is_meta:
            return embedding.weight[ids]
        # Only a call shows an adapter's changes, or fetches a matrix that was offloaded.
        rows = embedding(ids)
        scale = next((m.embed_scale for m in embedding.modules() if hasattr(m, "embed_scale")), 1)
        return (rows[0] if isinstance(rows, tuple) else rows) / scale  # I-BERT adds its quantisation's step


def _means(table: Any, counts: Sequence[int]) -> Array:
    """Average each run of `counts` rows, in float32 whatever the table's dtype."""
    rows = torch.arange(len(table), device=table.device)
    starts = torch.tensor([0, *accumulate(counts[:-1])], device=table.device)
    return torch.nn.functional.embedding_bag(rows, table.float(), starts, mode="mean").cpu().numpy()
