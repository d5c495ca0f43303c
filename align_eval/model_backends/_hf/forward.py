"""Reads the hidden states of a batch, and runs no more of the network than they need."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import torch

from align_eval.core import AlignEvalError
from align_eval.model_backends._hf.isolation import isolated
from align_eval.model_backends._hf.onednn import fast_linears
from align_eval.model_backends._hf.tokens import Ids

_BlockCall: TypeAlias = tuple[Any, int]
"""A block, and how often it has been called before in the pass: ALBERT calls one block at every layer."""
_SELF_CHECK_TOKENS = 48


class _StopForward(BaseException):
    """Ends a forward pass early. It is not an `Exception`, so that a model's own handlers let it through."""


class Forward:
    """Reads the input of each block of a transformers model, and as the last layer its output.

    Architectures differ in where their blocks lie and in whether they look ahead. Both are observed on a
    short text, not looked up by name. Where no blocks are found, the model's `hidden_states` stand for their
    inputs, but only with `trust_hidden_states`: in some architectures, such as Mamba, they are the blocks' outputs.
    """

    def __init__(self, network: Any, depth: int, sample: Ids, *, trust_hidden_states: bool) -> None:
        self._network = network
        self.depth = depth
        self._device = input_device(network)
        self._fast_linears = fast_linears(self._device)
        takes = inspect.signature(network.forward).parameters
        self._options = {"use_cache": False} if "use_cache" in takes else {}
        self.block_calls = self._find_block_calls(sample)
        """The call whose input is each layer but the last. The list is empty if the blocks were not found."""
        self.layers = range(0 if self.block_calls or trust_hidden_states else depth, depth + 1)
        """The layers that can be read."""

        states, changed = (self.states([ids], self.layers) for ids in (sample, (*sample[:-1], sample[-2])))
        self.causal = not _same(states[depth], changed[depth]) and all(
            _same(states[layer][:, :-1], changed[layer][:, :-1]) for layer in self.layers
        )
        """Whether a token's states are blind to the tokens after it."""

    def _find_block_calls(self, sample: Ids) -> list[_BlockCall]:
        """Find the calls to the first list of blocks that the tokens pass through once for each layer."""
        lists = [module for module in self._network.modules() if isinstance(module, torch.nn.ModuleList)]
        calls: list[_BlockCall] = []

        def note(call: _BlockCall, state: Any) -> None:
            if _by_token(state, [sample]) is not None:
                calls.append(call)

        with _hooking_inputs({block for blocks in lists for block in blocks if block is not None}, note):
            self._run([sample], output_hidden_states=False)
        stacks = ([call for call in calls if call[0] in members] for members in map(set, lists))
        complete = [stack for stack in stacks if stack and len(stack) == self.depth]
        return min(complete, key=lambda stack: calls.index(stack[0]), default=[])

    def states(self, batch: Sequence[Ids], layers: Collection[int]) -> dict[int, Any]:
        """Return each layer's states, as texts x tokens x width."""
        if any(layer not in self.layers for layer in layers):
            raise AlignEvalError(
                f"The blocks of {type(self._network).__name__} were not found, so its inner layers cannot be "
                "numbered. Score --layers static,last against data, or make its vectors yourself for npz:."
            )
        states = self._from_hooks(batch, layers) if self.block_calls else self._from_hidden_states(batch)
        if any(states.get(layer) is None for layer in layers):
            raise AlignEvalError(
                f"{type(self._network).__name__} does not give one vector for each token at each of its "
                f"{self.depth + 1} layers, so its states cannot be pooled."
            )
        return {layer: states[layer] for layer in layers}

    def _from_hooks(self, batch: Sequence[Ids], layers: Collection[int]) -> dict[int, Any]:
        wanted = {call: layer for layer, call in enumerate(self.block_calls) if layer in layers}
        states = {}

        def keep(call: _BlockCall, state: Any) -> None:
            if call in wanted:
                if state.dim() == 3:  # sparse attention pads a long text to a whole number of its blocks
                    state = state[:, : len(batch[0])]
                states[wanted[call]] = _by_token(state.clone(), batch)  # a block may write over its input
                if len(states) == len(layers):
                    raise _StopForward

        with _hooking_inputs({block for block, _ in wanted}, keep), suppress(_StopForward):
            output = self._run(batch, output_hidden_states=False)
            states[self.depth] = _by_token(getattr(output, "last_hidden_state", None), batch)
        return states

    def _from_hidden_states(self, batch: Sequence[Ids]) -> dict[int, Any]:
        output = self._run(batch, output_hidden_states=True)
        inner, last = getattr(output, "hidden_states", None) or (), getattr(output, "last_hidden_state", None)
        states = dict(enumerate(inner)) if len(inner) == self.depth + 1 else {}
        return {layer: _by_token(state, batch) for layer, state in (states | {self.depth: last}).items()}

    def _run(self, batch: Sequence[Ids], **options: bool) -> Any:
        ids = torch.tensor(batch, device=self._device)
        with isolated(self._network, self._device), self._fast_linears:
            return self._network(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                return_dict=True,
                **self._options,
                **options,
            )


def self_check(forward: Forward, name: str, sample: Ids, limit: int | None) -> None:
    """Check that an unverified architecture gives a text the same states alone, in a batch, and cut short."""
    length = min(_SELF_CHECK_TOKENS, limit or _SELF_CHECK_TOKENS)
    one, other = ((sample[:1] + ids * length)[:length] for ids in (sample[1:], sample[:0:-1]))
    layers = forward.layers
    alone = forward.states([one], layers)
    cases = {"beside another text": forward.states([other, one], layers)}
    if forward.causal:
        cases["without the end of its text"] = forward.states([one[: length // 3]], layers)
    for case, states in cases.items():
        for layer, state in states.items():
            actual, expected = state[-1].float().mean(0), alone[layer][0, : state.shape[1]].float().mean(0)
            tolerance = 1e-3 if state.dtype is torch.float32 else 0.1
            if (error := float((actual - expected).norm() / expected.norm())) > tolerance:
                raise AlignEvalError(
                    f"{name} failed the self-check, so its vectors cannot be trusted: {case}, layer {layer} "
                    f"changes by {error:.2g}, relative."
                )


def input_device(network: Any) -> Any:
    device = network.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded: accelerate moves the input


def _by_token(state: Any, batch: Sequence[Ids]) -> Any:
    """Reshape a state to texts x tokens x width, with residual streams side by side, or else return `None`."""
    shape = len(batch), len(batch[0])
    if not isinstance(state, torch.Tensor) or not state.is_floating_point() or state.dim() not in (3, 4):
        return None
    if state.dim() == 4 and state.shape[1:3] == shape != state.shape[:2]:
        state = state.movedim(0, 2)
    return state.flatten(2) if state.shape[:2] == shape else None


def _same(one: Any, other: Any) -> bool:
    return one.shape == other.shape and torch.equal(one, other.to(one.device))


@contextmanager
def _hooking_inputs(blocks: Iterable[Any], observe: Callable[[_BlockCall, Any], None]) -> Iterator[None]:
    """Call `observe` with the state that enters each block."""
    calls: Counter[Any] = Counter()

    def hook(block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        state = args[0] if args else kwargs.get("hidden_states")
        if isinstance(state, torch.Tensor):
            observe((block, calls[block]), state)
        calls[block] += 1

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
        yield
