"""The hidden states of a batch, computing no more of the network than they need."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import torch

from align_eval.core import AlignEvalError
from align_eval.model_backends._hf._run.batching import Ids
from align_eval.model_backends._hf._run.onednn import fast_linears

_Tap: TypeAlias = tuple[Any, int]
"""A block, and how often it has been called before in the pass: ALBERT calls one block at every layer."""


class _Enough(BaseException):
    """Ends a pass. It is no `Exception`, so that a model's own handlers let it through."""


class Forward:
    """Reads the input of each block of a transformers model, and as the last layer its output.

    Architectures differ in where their blocks lie and in whether they look ahead. Both are observed on a
    short text, not looked up by name. Where no blocks are found, the model's `hidden_states` stand for their
    inputs, but only with `trust_names`: in some architectures, such as Mamba, they are the blocks' outputs.
    """

    def __init__(self, network: Any, depth: int, sample: Ids, *, trust_names: bool) -> None:
        self._network = network
        self.depth = depth
        self._device = input_device(network)
        self._fast_linears = fast_linears(self._device)
        takes = inspect.signature(network.forward).parameters
        self._options = {"use_cache": False} if "use_cache" in takes else {}
        self.taps = self._find_taps(sample)
        """Where each layer but the last is read; empty if the blocks were not found."""
        self.layers = range(0 if self.taps or trust_names else depth, depth + 1)
        """The layers that can be read."""

        states, changed = (self.states([ids], self.layers) for ids in (sample, (*sample[:-1], sample[-2])))
        self.causal = not _same(states[depth], changed[depth]) and all(
            _same(states[layer][:, :-1], changed[layer][:, :-1]) for layer in self.layers
        )
        """Whether a token's states are blind to the tokens after it."""

    def _find_taps(self, sample: Ids) -> list[_Tap]:
        """The calls to the first list of blocks that the tokens pass through once for each layer."""
        lists = [module for module in self._network.modules() if isinstance(module, torch.nn.ModuleList)]
        calls: list[_Tap] = []

        def note(tap: _Tap, state: Any) -> None:
            if _by_token(state, [sample]) is not None:
                calls.append(tap)

        with _watching({block for blocks in lists for block in blocks if block is not None}, note):
            self._run([sample], output_hidden_states=False)
        stacks = ([tap for tap in calls if tap[0] in members] for members in map(set, lists))
        found = [taps for taps in stacks if taps and len(taps) == self.depth]
        return min(found, key=lambda taps: calls.index(taps[0]), default=[])

    def states(self, batch: Sequence[Ids], layers: Collection[int]) -> dict[int, Any]:
        """Each layer's states: texts x tokens x width."""
        if any(layer not in self.layers for layer in layers):
            raise AlignEvalError(
                f"The blocks of {type(self._network).__name__} were not found, so its inner layers cannot be "
                "numbered. Score --layers static,last against data, or make its vectors yourself for npz:."
            )
        found = self._tapped(batch, layers) if self.taps else self._named(batch)
        if any(found.get(layer) is None for layer in layers):
            raise AlignEvalError(
                f"{type(self._network).__name__} does not give one vector for each token at each of its "
                f"{self.depth + 1} layers, so its states cannot be pooled."
            )
        return {layer: found[layer] for layer in layers}

    def _tapped(self, batch: Sequence[Ids], layers: Collection[int]) -> dict[int, Any]:
        wanted = {tap: layer for layer, tap in enumerate(self.taps) if layer in layers}
        found = {}

        def keep(tap: _Tap, state: Any) -> None:
            if tap in wanted:
                found[wanted[tap]] = _by_token(state.clone(), batch)  # a block may write over its input
                if len(found) == len(layers):
                    raise _Enough

        with _watching({block for block, _ in wanted}, keep), suppress(_Enough):
            output = self._run(batch, output_hidden_states=False)
            found[self.depth] = _by_token(getattr(output, "last_hidden_state", None), batch)
        return found

    def _named(self, batch: Sequence[Ids]) -> dict[int, Any]:
        output = self._run(batch, output_hidden_states=True)
        inner, last = getattr(output, "hidden_states", None) or (), getattr(output, "last_hidden_state", None)
        states = dict(enumerate(inner)) if len(inner) == self.depth + 1 else {}
        return {layer: _by_token(state, batch) for layer, state in (states | {self.depth: last}).items()}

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


def _by_token(state: Any, batch: Sequence[Ids]) -> Any:
    """As texts x tokens x width, with several residual streams side by side; `None` if it is no such state."""
    shape = len(batch), len(batch[0])
    if not isinstance(state, torch.Tensor) or not state.is_floating_point() or state.dim() not in (3, 4):
        return None
    if state.dim() == 4 and state.shape[1:3] == shape != state.shape[:2]:
        state = state.movedim(0, 2)
    return state.flatten(2) if state.shape[:2] == shape else None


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
