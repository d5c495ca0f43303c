"""Which device a run uses, and in which dtype each model fits it."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from align_eval.core import UsageError
from align_eval.harness._cache.vectors import cached_models
from align_eval.harness._failure import log
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import RunOptions

_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and that of Windows under WSL


def on_device(options: RunOptions) -> RunOptions:
    """With `auto` resolved. This machine says nothing of a cluster's, so there it is the processor."""
    if options.device != "auto":
        return options
    return options.model_copy(update={"device": _best_device() if options.executor == "local" else "cpu"})


def _best_device() -> str:
    likely = sys.platform == "darwin" or shutil.which("nvidia-smi") or any(Path(d).exists() for d in _DRIVERS)
    if not (likely or "torch" in sys.modules):  # a run on arrays need not wait for torch
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def require_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    kind, _, index = device.partition(":")
    if int(index or 0) >= (count := getattr(torch, kind).device_count()):
        raise UsageError(
            f"There is no device {device}: torch {torch.__version__} finds {count} of that kind."
        )


def fit(subject: Subject, dtype: str) -> None:
    """Settle the dtype of a model that knows its size, and refuse one that fits in none."""

    def shortage() -> str:
        return getattr(subject.model, "shortage", lambda: "")()

    if not hasattr(subject.model, "shortage"):
        return
    problem, auto = shortage(), dtype == "auto" and not subject.in_panel
    if problem and auto:
        why = f", since {problem.splitlines()[0]}"
        subject.release()
        subject.settings = replace(subject.settings, dtype="bfloat16")
        problem = shortage()
    else:
        why = "."
    if problem:
        subject.unfit = f"{subject.name} does not fit: {problem}"
        if (
            subject.entry.spec not in cached_models()
        ):  # else a larger machine may have left all that is needed
            raise UsageError(subject.unfit)
    elif auto:
        log.info("%s runs on %s in %s%s", subject.name, subject.settings.device, subject.settings.dtype, why)
