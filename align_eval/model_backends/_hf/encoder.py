"""Runs tokenized stimuli through a loaded network, and pools float32 vectors."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from align_eval.core import AlignEvalError, Array, Layer
from align_eval.model_backends._hf.batches import Batch, BatchLimit
from align_eval.model_backends._hf.forward import Forward, input_device
from align_eval.model_backends._hf.tokens import TokenizedStimulus, distinct_inputs

_log = logging.getLogger("align_eval")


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
            inputs = distinct_inputs(rows, cut_up_to=self._forward.cut_up_to)
            pending = dict.fromkeys(inputs)
            while pending:
                for batch in self._batch_limit.batches(list(pending), as_trees=self._forward.shares):
                    numbers = [inputs[ids] for ids in batch.texts]
                    pooled = self._pooled(batch, [[rows[n] for n in of_text] for of_text in numbers], hidden)
                    if pooled is None:
                        break  # The rest is batched again, under the lower limit.
                    for layer, means in pooled.items():
                        if layer not in vectors:
                            vectors[layer] = np.empty((len(rows), means.shape[-1]), np.float32)
                        vectors[layer][list(chain(*numbers))] = means
                    for ids in batch.texts:
                        del pending[ids]
        return vectors

    def _pooled(
        self, batch: Batch, rows: list[list[TokenizedStimulus]], layers: set[int]
    ) -> dict[int, Array] | None:
        """Pool the rows of each text in the batch. Return `None` if a smaller batch must be tried."""
        try:
            states = self._forward.states(batch, layers)
            return dict(zip(states, pool(states.values(), batch, rows), strict=True))
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
        if len(batch.texts) == 1:
            raise AlignEvalError(
                f"Out of memory on a single text of {batch.tokens} tokens. "
                "Try --dtype bfloat16, or --model-arg device_map=auto."
            )
        _log.warning("Out of memory on %d texts at once. Trying half as many.", len(batch.texts))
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


def pool(states: Iterable[Any], batch: Batch, rows: Sequence[Sequence[TokenizedStimulus]]) -> list[Array]:
    """Pool the rows of each text from a batch's states, at each of some layers."""
    places = [
        batch.place(text, at) for text, of_text in enumerate(rows) for row in of_text for at in row.pooled
    ]
    index, counts = tuple(torch.tensor(places).T), [len(row.pooled) for row in chain(*rows)]
    return [_means(state[index], counts) for state in states]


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
