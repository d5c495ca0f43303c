"""Keeps the parameters of a model that is being built in a file, where the host's memory cannot hold them."""

import mmap
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from align_eval._storage import cache_dir
from align_eval.core import AlignEvalError


@contextmanager
def parameters_on_disk(size: int) -> Iterator[None]:
    """Map the parameters made meanwhile, up to `size` bytes, to a file that vanishes with the last of them.

    They are ordinary tensors, so a seed gives them the values that it gives in memory.
    """
    (folder := cache_dir()).mkdir(parents=True, exist_ok=True)  # the system's temporary folder may be memory
    if (free := shutil.disk_usage(folder).free) < size:
        raise AlignEvalError(
            f"Drawing these weights takes {size / 1e9:.1f} GB of memory or of disk, and {folder} has "
            f"{free / 1e9:.1f} GB free. Make room, or set ALIGN_EVAL_CACHE_DIR."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        pager = _Pager(mmap.mmap(file.fileno(), size))
    with torch.nn.modules.module.register_module_parameter_registration_hook(pager.place), pager:
        yield


class _Pager(torch.overrides.TorchFunctionMode):
    """Gives each parameter a place in the mapping, and hands its pages back after every operation on it."""

    def __init__(self, mapping: mmap.mmap) -> None:
        super().__init__()
        self._mapping, self._used = mapping, 0
        self._offsets: dict[int, int] = {}
        """Each placed parameter's offset in the file, by its address."""

    def place(self, module: Any, name: str, parameter: Any) -> None:
        fits = 0 < parameter.nbytes <= len(self._mapping) - self._used
        if fits and parameter.is_contiguous() and parameter.data_ptr() not in self._offsets:  # or it is tied
            room = torch.frombuffer(
                self._mapping, dtype=parameter.dtype, count=parameter.numel(), offset=self._used
            )
            self._offsets[room.data_ptr()] = self._used
            self._used += -(-parameter.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
            parameter.data = room.view(parameter.shape).copy_(parameter.data)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        for operand in (*args, result):
            if isinstance(operand, torch.Tensor) and sys.platform != "win32":
                storage = operand.untyped_storage()
                if (offset := self._offsets.get(storage.data_ptr())) is not None:
                    self._mapping.madvise(
                        mmap.MADV_DONTNEED, offset, storage.nbytes()
                    )  # The file keeps them.
        return result
