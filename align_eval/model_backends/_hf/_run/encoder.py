"""From rows of tokens to pooled float32 vectors."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from align_eval.core import AlignEvalError, Array, Layer
from align_eval.model_backends._hf._run.batching import Budget, Ids, passes
from align_eval.model_backends._hf._run.forward import Forward, input_device
from align_eval.model_backends._hf._run.tokens import Row

_log = logging.getLogger("align_eval")

# A processor is fastest while a batch's states stay in its cache; a GPU wants far more work at once.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16384


class Encoder:
    """Runs a loaded text network. `probe` gives its `Forward`, which static vectors do not need."""

    def __init__(self, network: Any, probe: Callable[[], Forward], batch_size: int | None) -> None:
        self._network, self._probe = network, probe
        tokens = _CPU_TOKENS if input_device(network).type == "cpu" else _GPU_TOKENS
        self._budget = Budget(math.inf, batch_size) if batch_size else Budget(tokens, math.inf)

    @cached_property
    def _forward(self) -> Forward:
        return self._probe()

    def encode(self, rows: Sequence[Row], layers: Sequence[Layer]) -> dict[Layer, Array]:
        """For each layer, rows x width. Every row must have tokens to pool."""
        embedding = self._network.get_input_embeddings()
        if (highest := max(max(row.ids) for row in rows)) >= (known := len(embedding.weight)):
            raise AlignEvalError(
                f"The tokenizer gave the id {highest}, and the model has only {known} embeddings. "
                "They do not belong together."
            )
        vectors: dict[Layer, Array] = {}
        if "static" in layers:
            own = [row.ids[position] for row in rows for position in row.target]
            table = _embedded(embedding, torch.tensor(own, device=input_device(self._network)))
            vectors["static"] = _means(table, [len(row.target) for row in rows])
        if hidden := {layer for layer in layers if layer != "static"}:
            inputs = passes(rows, causal=self._forward.causal)
            left = dict.fromkeys(inputs)
            while left:
                for batch in self._budget.batches(list(left)):
                    numbers = [inputs[ids] for ids in batch]
                    pooled = self._pooled(batch, [[rows[n] for n in some] for some in numbers], hidden)
                    if pooled is None:
                        break  # all that is left is batched anew
                    for layer, means in pooled.items():
                        if layer not in vectors:
                            vectors[layer] = np.empty((len(rows), means.shape[-1]), np.float32)
                        vectors[layer][list(chain(*numbers))] = means
                    for ids in batch:
                        del left[ids]
        return vectors

    def _pooled(self, batch: list[Ids], rows: list[list[Row]], layers: set[int]) -> dict[int, Array] | None:
        """The vectors of the rows that are read from each text; `None` if a smaller batch must be tried."""
        places = [(text, at) for text, some in enumerate(rows) for row in some for at in row.pooled]
        texts, positions = torch.tensor(places).T
        counts = [len(row.pooled) for row in chain(*rows)]
        try:
            states = self._forward.states(batch, layers)
            return {layer: _means(state[texts, positions], counts) for layer, state in states.items()}
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
        if len(batch) == 1:
            raise AlignEvalError(
                f"Out of memory on a single text of {len(batch[0])} tokens. "
                "Try --dtype bfloat16, or --model-arg device_map=auto."
            )
        _log.warning("Out of memory on %d texts at once. Trying half as many.", len(batch))
        self._budget.halve(batch)
        return None


def out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception of its own for it.
    texts = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(t in str(error) for t in texts)


def _embedded(embedding: Any, ids: Any) -> Any:
    """These tokens' rows of the embedding matrix, without the factor that some models scale them by."""
    with torch.no_grad():
        if isinstance(embedding, torch.nn.Embedding) and not embedding.weight.is_meta:
            return embedding.weight[ids]
        # Only a call shows an adapter's changes, or fetches a matrix that was offloaded.
        rows = embedding(ids)
        scale = next((m.embed_scale for m in embedding.modules() if hasattr(m, "embed_scale")), 1)
        return (rows[0] if isinstance(rows, tuple) else rows) / scale  # I-BERT adds its quantisation's step


def _means(table: Any, counts: Sequence[int]) -> Array:
    """The mean of each run of rows, in float32 whatever the table's dtype."""
    rows = torch.arange(len(table), device=table.device)
    starts = torch.tensor([0, *accumulate(counts[:-1])], device=table.device)
    return torch.nn.functional.embedding_bag(rows, table.float(), starts, mode="mean").cpu().numpy()
