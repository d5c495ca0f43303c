"""Float32 linear layers through oneDNN, which on AMD processors is twice as fast as torch's default."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def fast_linears(device: Any) -> AbstractContextManager[Any]:
    """While this is entered, the thread's linear layers are rerouted. No model is changed or copied."""
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    usable = on_x86 and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return _Rerouted() if usable else nullcontext()


class _Rerouted(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if not kwargs:
            if function is torch.nn.functional.linear and _plain(*args):
                return _linear(*args)
            if function is torch.addmm and _plain(args[1], args[2], args[0]):  # GPT-2's Conv1D
                return _linear(args[1], args[2].t(), args[0])
        return function(*args, **(kwargs or {}))


def _plain(inputs: Any, weight: Any, bias: Any = None) -> bool:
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


def _linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
