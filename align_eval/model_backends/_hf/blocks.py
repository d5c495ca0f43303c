"""A network that holds the weights of one block at a time.

The network's own code runs every pass, so it makes each block's masks and positions as it always does. Only the
blocks are replaced: one computes, the one before it gives its stored output, and the earlier ones give NaN. That
equals a plain pass unless a block takes more than the last one's output. The architecture sweep finds those that
do, and a checkpoint whose config makes it do so fails here.
"""

import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from align_eval.core import AlignEvalError, Settings
from align_eval.model_backends._hf import loading
from align_eval.model_backends._hf.adapters import Adapter
from align_eval.model_backends._hf.architecture import depth
from align_eval.model_backends._hf.batches import Batch
from align_eval.model_backends._hf.checkpoint import Checkpoint
from align_eval.model_backends._hf.forward import Forward, agree, branching
from align_eval.model_backends._hf.isolation import isolated
from align_eval.model_backends._hf.onednn import fast_linears
from align_eval.model_backends._hf.tokens import Ids
from align_eval.model_backends._hf.transformer import free_memory


class Parts:
    """A checkpoint's text network in parts that are read separately: each block, and the shell around them."""

    def __init__(self, checkpoint: Checkpoint, adapter: Adapter | None, settings: Settings) -> None:
        self._load = partial(loading.pretrained, checkpoint, adapter, settings)
        self.device = torch.device(settings.device)
        self._model = loading.meta_model(checkpoint)
        network, self.depth = loading.text_network(self._model), depth(checkpoint.config)
        stacks = {
            name: module
            for name, module in network.named_modules()
            if isinstance(module, torch.nn.ModuleList) and len(module) == self.depth
        }
        if not stacks:
            raise AlignEvalError(f"{type(network).__name__} has no list of {self.depth} blocks.")
        self.path = max(stacks, key=lambda name: _count(_tensors(stacks[name])))
        """The name of the list of blocks in the network."""
        self._blocks = [_tensors(block) for block in stacks[self.path]]
        self._shell = _tensors(network).difference(*self._blocks)

    def sizes(self) -> tuple[int, int]:
        """How many numbers the shell holds, and the largest block."""
        return _count(self._shell), max(map(_count, self._blocks))

    def shell(self) -> Any:
        """Read the network without its blocks, which stay on the meta device."""
        return self._read(self._shell)._apply(
            lambda tensor: tensor if tensor.is_meta else tensor.to(self.device)
        )

    def block(self, number: int) -> Any:
        block = self._read(self._blocks[number]).get_submodule(self.path)[number]
        if any(tensor.is_meta for tensor in _tensors(block)):  # torch may compute with it, and give noise
            raise _needs_loading_whole(f"Block {number} shares weights with another part of the network")
        return block.to(self.device)

    def _read(self, wanted: set[Any]) -> Any:
        # accelerate moves the model's own tensors to the device that is named first, so they must be there.
        places = _places(self._model, wanted | set(_own_tensors(self._model).values()))
        with (
            warnings.catch_warnings()
        ):  # of tensors that are named in the map, and of copies to the meta device
            warnings.filterwarnings("ignore", ".*(device_map keys|meta)")
            return self._load(dict(sorted(places, key=lambda place: place[1].type == "meta")))


def _places(module: Any, wanted: set[Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A short device map that puts the wanted tensors on the processor, and the others on the meta device.

    It never names a GPU, since for some of them transformers would read every tensor in the files.
    """
    for name, part in (_own_tensors(module) | dict(module.named_children())).items():
        held = _tensors(part) if isinstance(part, torch.nn.Module) else {part}
        if held & wanted and held - wanted:
            yield from _places(part, wanted, f"{prefix}{name}.")
        elif held:
            yield prefix + name, torch.device("cpu" if held & wanted else "meta")


def _own_tensors(module: Any) -> dict[str, Any]:
    return dict(chain(module.named_parameters(recurse=False), module.named_buffers(recurse=False)))


def _tensors(module: Any) -> set[Any]:
    return {*module.parameters(), *module.buffers()}


def _count(tensors: set[Any]) -> int:
    return sum(tensor.numel() for tensor in tensors)


class Stepper:
    """Takes a batch through one block. The first block is always read, to see whether the network is causal."""

    def __init__(
        self, parts: Parts, shell: Any, build_forward: Callable[[Any], Forward], sample: Ids
    ) -> None:
        self._parts, self.device = parts, parts.device
        self._held, self._block = -1, None
        self._fast_linears: AbstractContextManager[Any] = nullcontext()
        self._first, self._computes = 0, True
        """The first block that the batch has not been through, and whether it computes in this pass."""
        self._output: Any = None
        for number, block in enumerate(shell.get_submodule(parts.path)):
            block.forward = partial(self._stand_in, number)
        self._probes: dict[Batch, Any] = {}
        """The first block's output for each batch on which the later blocks are checked."""
        self.hold(0)
        versions = [(weight, weight._version) for weight in shell.parameters() if weight.is_meta]
        self._forward = build_forward(shell)
        if any(weight._version != version for weight, version in versions):
            raise _needs_loading_whole("The network changes the weights of its blocks")
        self.cut_up_to, self.shares = self._forward.cut_up_to, self._forward.shares
        """As a `Forward` has them. Sharing ends at the first block that reads a tree wrongly."""
        self._plain, self._tree = branching(sample)
        if self._forward.causal:
            probes = [self._plain, self._tree] if self.shares else [self._plain]
            self._probes = {batch: self.step(batch, 0, None)[1] for batch in probes}

    def step(self, batch: Batch, number: int, output: Any) -> tuple[Any, Any]:
        """Run a block on the output of the one before it. Return the next layer's states, and the block's output."""
        self.hold(number)
        return self._pass(batch, number, output, computes=True)

    def states(self, batch: Batch, layer: int, output: Any) -> Any:
        """A layer's states, from the output of the block before it."""
        return self._pass(batch, layer, output, computes=False)[0]

    def _pass(self, batch: Batch, first: int, output: Any, *, computes: bool) -> tuple[Any, Any]:
        self._first, self._computes, self._output = first, computes, output
        layer = first + 1 if computes else first
        states = self._forward.states(batch, [layer])[layer]
        output, self._output = self._output, None
        if states.isnan().any():
            raise AlignEvalError(
                f"Layer {layer} holds NaN. Either {states.dtype} overflows, or the network takes more from its "
                "blocks than the last one's output, and needs the memory to be loaded whole."
            )
        return states, output

    def _stand_in(self, number: int, *args: Any, **kwargs: Any) -> Any:
        if number < self._first - 1:
            return tree_map_only(torch.Tensor, _spoiled, self._output)
        if number == self._first and self._computes:
            assert self._block is not None
            shared = [
                (given, len(given))
                for given in (*args, *kwargs.values())
                if isinstance(given, MutableMapping | list)
            ]
            with isolated(self._block, self.device), self._fast_linears:
                self._output = self._block(*args, **kwargs)
            if any(len(given) != length for given, length in shared):
                raise _needs_loading_whole(f"Block {number} leaves states for later blocks beside its output")
        return tree_map_only(torch.Tensor, torch.clone, self._output)  # the network may write over it

    def hold(self, number: int) -> None:
        """Read a block in place of the last one, and check it."""
        if number == self._held:
            return
        self._held, self._block = -1, None
        self._fast_linears = fast_linears(self.device)  # the last one holds copies of the last block
        free_memory()
        self._held, self._block = number, self._parts.block(number)
        if self._probes:
            self._check(number)

    def _check(self, number: int) -> None:
        """Texts were cut short and made into trees by what the first block does, so each other must do the same."""
        states, _ = self.step(self._plain, number, self._probes[self._plain])
        one, other = states[:, :2].float()  # the opening that its two texts share
        tolerance = 1e-4 if states.dtype is torch.float32 else 0.02
        if ((one - other).norm(dim=-1) > tolerance * one.norm(dim=-1)).any():
            raise _needs_loading_whole(f"Block {number} looks at later tokens, and the first does not")
        if self.shares:
            found, _ = self.step(self._tree, number, self._probes[self._tree])
            self.shares = agree(self._tree, found, states)


def _spoiled(tensor: Any) -> Any:
    return torch.full_like(tensor, torch.nan) if tensor.is_floating_point() else tensor


def _needs_loading_whole(reason: str) -> AlignEvalError:
    return AlignEvalError(
        f"{reason}, so it cannot be read block by block. It needs the memory to be loaded whole."
    )
