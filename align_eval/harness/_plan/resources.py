"""What a run may use of the machine: the device, whether each model fits it, and memory for scoring."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from align_eval._memory import usable
from align_eval.core import Footprint, UsageError
from align_eval.harness._cache import cached_models
from align_eval.harness._jobs import log
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._threads import cores

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and that of Windows under WSL
_GB = 10**9
_MOST_ITEMS = 100_000


def with_device(options: RunOptions) -> RunOptions:
    """The options with the device `auto` resolved. A cluster gets `cpu` until its nodes are known."""
    if options.device != "auto":
        return options
    return options.model_copy(update={"device": _best_device() if options.executor == "local" else "cpu"})


def _best_device() -> str:
    has_driver = shutil.which("nvidia-smi") or any(Path(driver).exists() for driver in _GPU_DRIVERS)
    if not (has_driver or sys.platform == "darwin" or "torch" in sys.modules):
        return "cpu"  # a run on arrays need not wait for torch
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if cause := _why_no_cuda():
        log.warning("The GPU is not used. %s", cause)
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _why_no_cuda() -> str:
    """Why torch cannot use this machine's NVIDIA driver, and the remedy. It is empty if there is no driver."""
    import torch

    if not (shutil.which("nvidia-smi") or Path(_GPU_DRIVERS[0]).exists()):
        return ""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a build that has it."
    try:
        torch.cuda.init()
    except RuntimeError as error:
        if not (too_old := re.search(r"too old \(found version (\d+)\)", str(error))):
            return f"torch says: {error}"
        major, minor = divmod(int(too_old[1]) // 10, 100)
        remedy = "Update the driver"
        if major >= 12:  # No torch that this package accepts was built for an older one.
            remedy += f", or install a build of torch for CUDA {major}, whose version has +cu{major} in it"
        return (
            f"The NVIDIA driver is too old: it supports CUDA {major}.{minor}, and torch {torch.__version__} "
            f"needs {torch.version.cuda}. {remedy}."
        )
    return ""


def require_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    kind, _, index = device.partition(":")
    # torch counts the GPUs of a driver that it cannot use.
    if kind == "cuda" and not torch.cuda.is_available() and (cause := _why_no_cuda()):
        raise UsageError(f"There is no device {device}. {cause}")
    if int(index or 0) >= (count := getattr(torch, kind).device_count()):
        raise UsageError(
            f"There is no device {device}: torch {torch.__version__} finds {count} of that kind."
        )


def require_fit(model: PlannedModel) -> None:
    """Refuse a model that knows that it does not fit its device."""
    if not model.abilities.shortage:
        return
    if shortage := model.abilities.shortage():
        model.too_large = f"{model.name} does not fit: {shortage}"
        # A larger machine may have left all the vectors that are needed.
        if model.entry.spec not in cached_models():
            raise UsageError(model.too_large)
    elif not model.in_panel:
        log.info("%s runs on %s in %s.", model.name, model.settings.device, model.settings.dtype)


def mention_bfloat16(options: RunOptions, models: Sequence[PlannedModel]) -> None:
    """Say what bfloat16 would gain, if a GPU is used and the dtype was left to its default."""
    loads_weights = any(model.abilities.shortage and not model.in_panel for model in models)
    if options.dtype == "auto" and options.device != "cpu" and loads_weights:
        log.info(
            "float32 gives the same scores on every machine. --dtype bfloat16 would halve the memory, and is "
            "faster on a GPU that has bfloat16 instructions, but it moves scores."
        )


def memory_budget(max_memory: float | None) -> float:
    """The bytes that scoring may use. The rest of `max_memory` is for Python and the libraries."""
    if max_memory is None:
        return usable() / 2
    return max(max_memory - 1, max_memory / 2) * _GB


def threads_that_fit(footprint: Footprint, budget: float) -> int:
    """Threads may take up to a third of the memory, and two models must still fit."""
    spare = min(budget / 3, budget - 2 * footprint.held)
    return int(max(min(cores(), spare // max(footprint.working, 1)), 1))


def layers_that_fit(footprint: Footprint, budget: float) -> int:
    """How many layers' vectors a job can hold at once, beside its threads."""
    spare = budget - threads_that_fit(footprint, budget) * footprint.working
    return int(max(spare // max(footprint.held, 1), 2))


def require_memory(task: str, footprint: Footprint, budget: float) -> None:
    needed = 2 * footprint.held + footprint.working
    compares = f" compares {footprint.items:,} items with each other, which" if footprint.items else ""
    need = f"{task}{compares} needs {needed / _GB:,.1f} GB of memory"
    if footprint.items > _MOST_ITEMS:
        raise UsageError(f"{need}. The limit is {_MOST_ITEMS:,} items: use --limit.")
    if needed > budget:
        raise UsageError(
            f"{need}, and {budget / _GB:.1f} GB are allowed for scoring. Use --limit, or raise --max-memory."
        )
