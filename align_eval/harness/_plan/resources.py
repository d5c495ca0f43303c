"""What a run may use of the machine: the device, the dtype in which each model fits, and memory for scoring."""

import re
import shutil
import sys
from dataclasses import replace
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


def choose_dtype(model: PlannedModel, asked: str) -> None:
    """Settle the dtype of a model that knows its size, and refuse one that fits in none."""
    if (shortage := _shortage(model)) is None:
        return
    is_free, why = asked == "auto" and not model.in_panel, "."
    if shortage and is_free:
        why = f", since {shortage.splitlines()[0]}"
        model.release()
        model.settings = replace(model.settings, dtype="bfloat16")
        shortage = _shortage(model)
    if shortage:
        model.too_large = f"{model.name} does not fit: {shortage}"
        # A larger machine may have left all the vectors that are needed.
        if model.entry.spec not in cached_models():
            raise UsageError(model.too_large)
    elif is_free:
        log.info("%s runs on %s in %s%s", model.name, model.settings.device, model.settings.dtype, why)


def _shortage(model: PlannedModel) -> str | None:
    """Why the model does not fit its device. It is empty if the model fits, and None if it cannot tell."""
    shortage = model.abilities.shortage
    return (shortage() or "") if shortage else None


def memory_budget(max_memory: float | None) -> float:
    """The bytes that scoring may use."""
    return max_memory * _GB if max_memory is not None else usable() / 2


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
            f"{need}, and {budget / _GB:.1f} GB are allowed. Use --limit, or raise --max-memory."
        )
