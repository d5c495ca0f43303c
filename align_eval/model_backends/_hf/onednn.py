"""Runs float32 linear layers through oneDNN on processors with AVX-512.

torch's default leaves those instructions unused on AMD's processors, where oneDNN is twice as fast. Without them the
default is a tenth faster.

The two operators are private to torch, and are named nowhere else in the package. The public way to oneDNN,
`Tensor.to_mkldnn`, takes 7% to 40% longer. If they go missing or change, torch's default takes over.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch

# A copy of a matrix in oneDNN's own layout saves repacking it at each call, some 7% of the time. The cap
# covers a base-sized model, and keeps a large one from taking twice its memory.
_PACKED_BYTES = 384 * 2**20
_WORTH_PACKING = 128  # tokens in a batch


def fast_linears(device: Any) -> AbstractContextManager[Any]:
    """Reroutes the thread's linear layers whenever it is entered. It changes no model.

    It may hold copies of weights, so it must not outlive a change to them.
    """
    if device.type != "cpu":
        return nullcontext()
    # glibc hands freed blocks back to the system, and each layer then faults them in again, unless it has
    # seen a larger one freed. 32 MB is the most that it learns from.
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
    usable = _has_avx512() and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return _ThroughOneDNN() if usable and _works() else nullcontext()


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def _pack(matrix: Any, tokens: int) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(matrix, tokens)


def _multiply(inputs: Any, matrix: Any, bias: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, matrix, bias, "none", [], "")


@cache
def _works() -> bool:
    """Whether the operators give what the public function gives, on whole numbers, so that nothing is rounded."""
    inputs, matrix = torch.arange(28, dtype=torch.float32, device="cpu").reshape(7, 4).split([2, 5])
    bias = matrix.sum(1)
    expected = torch.nn.functional.linear(inputs, matrix, bias)
    try:
        return all(
            torch.equal(_multiply(inputs, layout, bias), expected) for layout in (matrix, _pack(matrix, 2))
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


class _ThroughOneDNN(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._packed: dict[tuple[Any, bool], Any] = {}
        self._bytes_left = _PACKED_BYTES

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if not kwargs:
            if function is torch.nn.functional.linear and _are_plain_float32(*args):
                return self._linear(*args)
            if function is torch.addmm and _are_plain_float32(args[1], args[2], args[0]):  # GPT-2's Conv1D
                return self._linear(args[1], args[2], args[0], transposed=True)
        return function(*args, **(kwargs or {}))

    def _linear(self, inputs: Any, weight: Any, bias: Any = None, *, transposed: bool = False) -> Any:
        matrix = self._packed.get((weight, transposed))
        if matrix is None:
            matrix, tokens = weight.t() if transposed else weight, inputs.shape[:-1].numel()
            if (
                type(weight) is torch.nn.Parameter
                and tokens >= _WORTH_PACKING
                and weight.nbytes <= self._bytes_left
            ):
                matrix = _pack(matrix.contiguous(), tokens)
                self._packed[weight, transposed] = matrix
                self._bytes_left -= weight.nbytes
        return _multiply(inputs, matrix, bias)


def _are_plain_float32(inputs: Any, weight: Any, bias: Any = None) -> bool:
    """Whether these are ordinary float32 tensors, and not quantised, sharded or sparse ones."""
    tensors = (inputs, weight) if bias is None else (inputs, weight, bias)
    return all(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.dtype is torch.float32
        and tensor.layout is torch.strided
        and tensor.is_cpu
        and tensor.numel()
        for tensor in tensors
    ) and (inputs.dim() > 1 and weight.dim() == 2 and (bias is None or bias.dim() == 1))
