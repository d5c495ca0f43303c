"""Runs inside each of vLLM's workers, where it reads the layers that vLLM's own poolers never see."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from vllm.model_executor.layers.vocab_parallel_embedding import VocabParallelEmbedding

from align_eval.core import Layer


class LayerReader:
    """vLLM mixes this class into its worker, so the name of its one method carries a prefix."""

    def align_eval_read(self: Any, layers: Sequence[Layer]) -> None:
        """From now on, answer each request with its vectors at these layers."""
        model = self.get_model()
        if isinstance(model.pooler, _Pooler):
            model.pooler.unhook()
        model.pooler = _Pooler(model, layers)


class _Pooler(torch.nn.Module):
    """Takes the place of the model's pooler, so that vLLM itself matches each result to its request.

    With tensor parallelism, the states between blocks are whole on every worker.
    """

    def __init__(self, model: Any, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.get_supported_tasks = model.pooler.get_supported_tasks
        self.get_pooling_updates = model.pooler.get_pooling_updates
        self._layers = layers
        self._states: dict[Layer, Any] = {}
        blocks = max((part for part in model.modules() if isinstance(part, torch.nn.ModuleList)), key=len)
        self._depth = len(blocks)
        self._hooks = [
            block.register_forward_pre_hook(partial(self._keep_input, layer), with_kwargs=True)
            for layer, block in enumerate(blocks)
            if layer in layers
        ]
        if "static" in layers:
            (table,) = (part for part in model.modules() if isinstance(part, VocabParallelEmbedding))
            self._hooks.append(table.register_forward_hook(self._keep_embeddings))

    def unhook(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _keep_embeddings(self, table: Any, args: Any, embeddings: Any) -> None:
        self._states["static"] = embeddings.clone()  # vLLM's kernels write over their inputs

    def _keep_input(self, layer: int, block: Any, args: Any, kwargs: Any) -> None:
        given = inspect.signature(block.forward).bind(*args, **kwargs).arguments
        state, residual = given["hidden_states"], given.get("residual")
        # Llama and its like leave this sum to the first norm of the next block.
        self._states[layer] = state.clone() if residual is None else state + residual

    def forward(self, hidden_states: Any, pooling_metadata: Any) -> list[Any]:
        """Return layers x stimuli x width for each request. The states hold the requests' tokens end to end."""
        states, self._states = {**self._states, self._depth: hidden_states}, {}
        requests = [params.extra_kwargs for params in pooling_metadata.pooling_params]
        starts = [0, *accumulate(pooling_metadata.prompt_lens.tolist()[:-1])]
        means = {
            kind: _averaging(
                [
                    [start + position for position in positions]
                    for start, request in zip(starts, requests, strict=True)
                    for positions in request[kind]
                ],
                hidden_states.device,
            )
            for kind in ("target", "pooled")
        }
        vectors = torch.stack(
            [means["target" if layer == "static" else "pooled"](states[layer]) for layer in self._layers]
        )
        return [part.contiguous() for part in vectors.split([len(r["pooled"]) for r in requests], dim=1)]


def _averaging(bags: Sequence[Sequence[int]], device: Any) -> Callable[[Any], Any]:
    """A function from a layer's states to the mean of each bag of tokens, in float32."""
    tokens = torch.tensor([token for bag in bags for token in bag], device=device)
    lengths = torch.tensor([len(bag) for bag in bags], device=device)
    return lambda state: torch.segment_reduce(state.flatten(0, -2)[tokens].float(), "mean", lengths=lengths)
