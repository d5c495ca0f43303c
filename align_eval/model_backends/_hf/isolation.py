"""Keeps a forward pass apart from the caller's precision settings, and from the passes before it."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib
import torch
import transformers

_OPERATIONS = (
    torch.backends.cuda.matmul,
    torch.backends.cudnn.conv,
    torch.backends.cudnn.rnn,
    torch.backends.mkldnn.matmul,
    torch.backends.mkldnn.conv,
    torch.backends.mkldnn.rnn,
)
"""Each can be told to compute float32 in TF32 or bfloat16. cuDNN does so by default."""
_TABLES = {dict, OrderedDict}


@contextmanager
def isolated(network: Any, device: Any) -> Iterator[None]:
    """Run one pass in full precision on the job's cores, and leave the network and torch's settings as they were."""
    with ExitStack() as stack:
        # A network that warns as it changes itself would now warn at every pass.
        stack.callback(transformers.logging.set_verbosity, transformers.logging.get_verbosity())
        transformers.logging.set_verbosity_error()
        # torch starts a thread for each of the host's cores, whatever a container's quota allows.
        if (threads := torch.get_num_threads()) > (cores := joblib.cpu_count()):
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(cores)
        with (
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
            _full_precision(),
            _restoring(network),
        ):
            yield


@contextmanager
def _full_precision() -> Iterator[None]:
    precisions = [operation.fp32_precision for operation in _OPERATIONS]
    for operation in _OPERATIONS:
        operation.fp32_precision = "ieee"
    # torch has an older setting too, and raises an error if it is read while the two disagree.
    older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        for operation, precision in zip(_OPERATIONS, precisions, strict=True):
            operation.fp32_precision = "none"  # It then follows the setting for all operations.
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision


@contextmanager
def _restoring(network: Any) -> Iterator[None]:
    """Afterwards give every module back its attributes, hooks, buffers and children.

    BigBird, for one, swaps its sparse attention for full attention at the first short text, and keeps it. A
    pass that wrote to weights is not undone: RWKV rescales its own once, and must remember that it has.
    """
    modules = list(network.modules())
    tables = [
        table
        for module in modules
        for table in (vars(module), *vars(module).values())
        if type(table) in _TABLES and table is not module._parameters
    ]
    # Most are empty tables of hooks. Copies of those would keep Python's garbage collector busy.
    empty = [table for table in tables if not table]
    saved = [(table, dict(table)) for table in tables if table]
    weights = [weight for module in modules for weight in module._parameters.values() if weight is not None]
    versions = [(weight, weight._version) for weight in weights if not weight.is_inference()]
    try:
        yield
    finally:
        if all(weight._version == version for weight, version in versions):
            for table in filter(None, empty):
                table.clear()
            for table, contents in saved:
                table.update(contents)
                if len(table) > len(contents):
                    for added in table.keys() - contents.keys():
                        del table[added]
