"""The hidden states of a batch, computing no more of the network than they need."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import torch

from align_eval.core import AlignEvalError
from align_eval.model_backends._hf.batching import Ids
from align_eval.model_backends._hf.onednn import fast_linears

_Tap: TypeAlias = tuple[Any, int]
"""A block, and how often it has been called before in the pass: ALBERT calls one block at every layer."""


class _Enough(BaseException):
    """Ends a pass. It is no `Exception`, so that a model's own handlers let it through."""


class Forward:
    """Reads `hidden_states[i]` of a transformers model; the last layer is its output, after any final norm.

    Architectures differ in where their states lie and in whether they look ahead. Both are observed on a
    short text, not looked up by name, and a model that fits no pattern is simply run in full.
    """

    def __init__(self, network: Any, depth: int, sample: Ids) -> None:
        self._network = network
        self._depth = depth
        self._device = input_device(network)
        self._fast_linears = fast_linears(self._device)
        takes = inspect.signature(network.forward).parameters
        self._options = {"use_cache": False} if "use_cache" in takes else {}

        calls: list[tuple[_Tap, Any]] = []
        lists = (module for module in network.modules() if isinstance(module, torch.nn.ModuleList))
        blocks = {block for modules in lists for block in modules if block is not None}
        with _watching(blocks, lambda tap, state: calls.append((tap, state.clone()))):
            states = self._in_full([sample])
        if [state.shape[:-1] for state in states] != [(1, len(sample))] * (depth + 1):
            raise AlignEvalError(
                f"{type(network).__name__} does not give one vector for each token at each of its "
                f"{depth + 1} layers, so its states cannot be pooled."
            )
        remaining = iter(calls)
        self._taps = [
            next((tap for tap, seen in remaining if _same(seen, state)), None) for state in states[:-1]
        ]

        changed = self._in_full([(*sample[:-1], sample[-2])])
        self.causal = not _same(states[-1], changed[-1]) and all(
            _same(one[:, :-1], other[:, :-1]) for one, other in zip(states, changed, strict=True)
        )
        """Whether a token's states are blind to the tokens after it."""

    def states(self, batch: Sequence[Ids], layers: Collection[int]) -> dict[int, Any]:
        """Each layer's states: texts x tokens x width."""
        if self._depth in layers or None in self._taps:
            states = self._in_full(batch)
            return {layer: states[layer] for layer in layers}
        wanted = {tap: layer for layer, tap in enumerate(self._taps) if tap and layer in layers}
        found = {}

        def keep(tap: _Tap, state: Any) -> None:
            if tap in wanted:
                found[wanted[tap]] = state.clone()  # a block may write over its input
                if len(found) == len(wanted):
                    raise _Enough

        with _watching({block for block, _ in wanted}, keep), suppress(_Enough):
            self._run(batch, output_hidden_states=False)
        return found

    def _in_full(self, batch: Sequence[Ids]) -> list[Any]:
        output = self._run(batch, output_hidden_states=True)
        return [*output.hidden_states[:-1], output.last_hidden_state]

    def _run(self, batch: Sequence[Ids], **options: bool) -> Any:
        ids = torch.tensor(batch, device=self._device)
        with torch.no_grad(), torch.autocast(self._device.type, enabled=False), self._fast_linears:
            return self._network(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                return_dict=True,
                **self._options,
                **options,
            )


def input_device(network: Any) -> Any:
    device = network.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded: accelerate moves the input


def _same(one: Any, other: Any) -> bool:
    return one.shape == other.shape and torch.equal(one, other.to(one.device))


@contextmanager
def _watching(blocks: Iterable[Any], see: Callable[[_Tap, Any], None]) -> Iterator[None]:
    """Show `see` the state that enters each block."""
    calls: Counter[Any] = Counter()

    def hook(block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        state = args[0] if args else kwargs.get("hidden_states")
        if isinstance(state, torch.Tensor):
            see((block, calls[block]), state)
        calls[block] += 1

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
        yield
