"""Whether a model's weights fit its device, judged from its config alone."""

import logging
from contextlib import suppress

from align_eval import _memory
from align_eval._storage import recall, remember
from align_eval.core import Settings
from align_eval.model_backends._hf._files.checkpoint import Checkpoint

_GB = 10**9
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_LEAST_QUANTISED = 0.5


def shortage(checkpoint: Checkpoint, settings: Settings) -> str:
    """What the model needs and what would help; empty if it fits."""
    quantised = getattr(checkpoint.config, "quantization_config", None)
    count = _parameters(checkpoint)
    # Beside the weights: torch itself, and the states of a small batch.
    needed = 1.05 * count * (_LEAST_QUANTISED if quantised else _BYTES[settings.dtype]) + _GB
    room, place = _room(settings)
    if needed <= room or count < 10**7:  # for so small a model the allowance would decide
        return ""
    helps = ["--dtype bfloat16"] if settings.dtype == "float32" and not quantised else []
    if "tensor_parallel_size" in settings.options:
        helps += ["more GPUs (--model-arg tensor_parallel_size=N)"]
    elif settings.device == "cpu":
        helps += ["a job with more memory", "a GPU"]
    else:
        helps += ["several GPUs (--model-arg device_map=auto)", "--device cpu"]
    return (
        f"its {count / _GB:.2f} billion parameters need {needed / _GB:.1f} GB in {settings.dtype}, and "
        f"{place} {room / _GB:.1f} GB.\nWhat would help: {', '.join(helps)}, or a smaller model."
    )


def _room(settings: Settings) -> tuple[float, str]:
    import torch

    options = settings.options
    gpus = [_free(index) for index in range(torch.cuda.device_count())] if _spreads(settings) else []
    if gpus and "tensor_parallel_size" in options:
        share = options["gpu_memory_utilization"]
        return share * sum(gpus[: options["tensor_parallel_size"]]), "vLLM's share of the GPUs is"
    if gpus:
        # A device map puts on the processor what the GPUs cannot hold, which is far slower than bfloat16.
        host = 0 if settings.dtype == "float32" else _memory.usable()
        return sum(gpus) + host, "the devices together have"
    device = torch.device(settings.device)
    if device.type == "cuda":
        return _free(device.index or 0), f"{settings.device} has free"
    if device.type == "mps":
        return torch.mps.recommended_max_memory(), "mps may use"
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).total_memory, f"{settings.device} has"
    return _memory.usable(), "this job may use"


def _spreads(settings: Settings) -> bool:
    return bool(settings.options.get("device_map") or settings.options.get("tensor_parallel_size"))


def _free(gpu: int) -> int:
    import torch

    # What torch holds in reserve is free to this process.
    return (
        torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    )


def _parameters(checkpoint: Checkpoint) -> int:
    """Of all that is loaded, a vision tower included. Remembered, so that a rerun imports no model's code."""
    key = ["parameters", checkpoint.computation()]
    if (count := recall("digests", key)) is None:
        from align_eval.model_backends._hf.loading import skeleton

        try:
            count = sum(parameter.numel() for parameter in skeleton(checkpoint).parameters())
        except Exception as error:  # some code cannot run without real tensors; loading names any true fault
            logging.getLogger("align_eval").warning(
                "Cannot tell the size of '%s': %s", checkpoint.source, error
            )
            return 0
        with suppress(OSError):
            remember("digests", key, count)
    return int(count)
