"""Reads the hidden states of a batch, and runs no more of the network than they need."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import torch

from align_eval.core import AlignEvalError
from align_eval.model_backends._hf.batches import Batch, PrefixTree
from align_eval.model_backends._hf.isolation import isolated
from align_eval.model_backends._hf.onednn import fast_linears
from align_eval.model_backends._hf.tokens import Ids

_BlockCall: TypeAlias = tuple[Any, int]
"""A block, and how often it has been called before in the pass: ALBERT calls one block at every layer."""
_SELF_CHECK_TOKENS = 48
_LONGEST_CUT = 1024
"""Past some thousands of tokens, rotary scaling can depend on the length of the whole text."""


class _StopForward(BaseException):
    """Ends a forward pass early. It is not an `Exception`, so that a model's own handlers let it through."""


class Forward:
    """Reads the input of each block of a transformers model, and as the last layer its output.

    Architectures differ in where their blocks lie and in whether they look ahead. Both are observed on a
    short text, not looked up by name. Where no blocks are found, the model's `hidden_states` stand for their
    inputs, but only with `trust_hidden_states`: in some architectures, such as Mamba, they are the blocks' outputs.
    With `may_share`, a tree of texts that share their openings is tried on that text too.
    """

    def __init__(
        self, network: Any, depth: int, sample: Ids, *, trust_hidden_states: bool, may_share: bool
    ) -> None:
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

        states, changed = (
            self.states(Batch([ids]), self.layers) for ids in (sample, (*sample[:-1], sample[-2]))
        )
        self.causal = not _same(states[depth], changed[depth]) and all(
            _same(states[layer][:, :-1], changed[layer][:, :-1]) for layer in self.layers
        )
        """Whether a token's states are blind to the tokens after it."""
        self.shares = self.causal and may_share and self._reads_a_tree(sample)
        """Whether texts may be run as a `PrefixTree`."""

    @property
    def cut_up_to(self) -> float:
        """The length up to which a text's states do not change when it loses its end or gains another."""
        if not self.causal:
            return 0
        rotary = str(getattr(self._network.config, "rope_parameters", ""))
        return math.inf if self.shares and not ("longrope" in rotary or "dynamic" in rotary) else _LONGEST_CUT

    def _reads_a_tree(self, sample: Ids) -> bool:
        """A checkpoint's config can switch on what the sweep's did not, such as another kind of attention."""
        plain, tree = branching(sample)
        try:
            found = self.states(tree, self.layers)
        except Exception:  # it rejects the positions, in any of many ways
            return False
        expected = self.states(plain, self.layers)
        return all(agree(tree, found[layer], expected[layer]) for layer in self.layers)

    def _find_block_calls(self, sample: Ids) -> list[_BlockCall]:
        """Find the calls to the first list of blocks that the tokens pass through once for each layer."""
        lists = [module for module in self._network.modules() if isinstance(module, torch.nn.ModuleList)]
        calls: list[_BlockCall] = []
        batch = Batch([sample])

        def note(call: _BlockCall, state: Any) -> None:
            if _by_token(state, batch) is not None:
                calls.append(call)

        with _hooking_inputs({block for blocks in lists for block in blocks if block is not None}, note):
            self._run(batch, output_hidden_states=False)
        stacks = ([call for call in calls if call[0] in members] for members in map(set, lists))
        complete = [stack for stack in stacks if stack and len(stack) == self.depth]
        return min(complete, key=lambda stack: calls.index(stack[0]), default=[])

    def states(self, batch: Batch, layers: Collection[int]) -> dict[int, Any]:
        """Return each layer's states, as the batch's rows x tokens x width."""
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

    def _from_hooks(self, batch: Batch, layers: Collection[int]) -> dict[int, Any]:
        wanted = {call: layer for layer, call in enumerate(self.block_calls) if layer in layers}
        states = {}

        def keep(call: _BlockCall, state: Any) -> None:
            if call in wanted:
                if state.dim() == 3:  # sparse attention pads a long text to a whole number of its blocks
                    state = state[:, : len(batch.ids[0])]
                states[wanted[call]] = _by_token(state.clone(), batch)  # a block may write over its input
                if len(states) == len(layers):
                    raise _StopForward

        with _hooking_inputs({block for block, _ in wanted}, keep), suppress(_StopForward):
            output = self._run(batch, output_hidden_states=False)
            states[self.depth] = _by_token(getattr(output, "last_hidden_state", None), batch)
        return states

    def _from_hidden_states(self, batch: Batch) -> dict[int, Any]:
        output = self._run(batch, output_hidden_states=True)
        inner, last = getattr(output, "hidden_states", None) or (), getattr(output, "last_hidden_state", None)
        states = dict(enumerate(inner)) if len(inner) == self.depth + 1 else {}
        return {layer: _by_token(state, batch) for layer, state in (states | {self.depth: last}).items()}

    def _run(self, batch: Batch, **options: bool) -> Any:
        inputs = batch.inputs(self._device)
        with batch.attention(self._device), isolated(self._network, self._device), self._fast_linears:
            return self._network(**inputs, return_dict=True, **self._options, **options)


def branching(sample: Ids) -> tuple[Batch, PrefixTree]:
    """Two texts that part after two tokens, side by side and as a tree."""
    texts = sorted([sample, sample[:2] + sample[:1:-1]])
    return Batch(texts), PrefixTree(texts)


def agree(tree: PrefixTree, found: Any, expected: Any) -> bool:
    """Whether each token has the same states in a tree as it has with the texts side by side."""
    places = [tree.place(text, at) for text, ids in enumerate(tree.texts) for at in range(len(ids))]
    tolerance = 1e-3 if found.dtype is torch.float32 else 0.05
    return _close(found[*torch.tensor(places).T], expected.flatten(0, 1), tolerance)


def self_check(forward: Forward, name: str, sample: Ids, limit: int | None) -> None:
    """Check that an unverified architecture gives a text the same states alone, in a batch, and cut short."""
    length = min(_SELF_CHECK_TOKENS, limit or _SELF_CHECK_TOKENS)
    one, other = ((sample[:1] + ids * length)[:length] for ids in (sample[1:], sample[:0:-1]))
    layers = forward.layers
    alone = forward.states(Batch([one]), layers)
    cases = {"beside another text": forward.states(Batch([other, one]), layers)}
    if forward.causal:
        cases["without the end of its text"] = forward.states(Batch([one[: length // 3]]), layers)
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


def _by_token(state: Any, batch: Batch) -> Any:
    """Reshape a state to rows x tokens x width, with residual streams side by side, or else return `None`."""
    shape = len(batch.ids), len(batch.ids[0])
    if not isinstance(state, torch.Tensor) or not state.is_floating_point() or state.dim() not in (3, 4):
        return None
    if state.dim() == 4 and state.shape[1:3] == shape != state.shape[:2]:
        state = state.movedim(0, 2)
    return state.flatten(2) if state.shape[:2] == shape else None


def _same(one: Any, other: Any) -> bool:
    """In a mixture of experts, a token's rounding depends on which others go to its expert. In 16 bits,
    that is as large as what later tokens do to an encoder's states, so nothing is allowed for it.
    """
    tolerance = 1e-5 if one.dtype is torch.float32 else 0
    return one.shape == other.shape and _close(one, other, tolerance)


def _close(found: Any, expected: Any, tolerance: float) -> bool:
    found, expected = found.float(), expected.float().to(found.device)
    return bool(((found - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all())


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
