"""Judges from a model's config alone whether its weights fit its device."""

import logging
from contextlib import suppress

from align_eval import _memory
from align_eval._storage import recall, remember
from align_eval.core import Settings
from align_eval.model_backends._hf.checkpoint import Checkpoint

_GB = 10**9
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_LEAST_QUANTISED_BYTES = 0.5


def shortage(checkpoint: Checkpoint, settings: Settings) -> str:
    """Say how much memory the model needs and what would help. The text is empty if the model fits."""
    quantised = getattr(checkpoint.config, "quantization_config", None)
    count = _parameters(checkpoint)
    # The allowance beside the weights is for torch itself and the states of a small batch.
    needed = 1.05 * count * (_LEAST_QUANTISED_BYTES if quantised else _BYTES[settings.dtype]) + _GB
    available, place = _available_memory(settings)
    if needed <= available or count < 10**7:  # for so small a model the allowance would decide
        return ""
    remedies = ["--dtype bfloat16"] if settings.dtype == "float32" and not quantised else []
    if "tensor_parallel_size" in settings.options:
        remedies += ["more GPUs (--model-arg tensor_parallel_size=N)"]
    elif settings.device == "cpu":
        remedies += ["a job with more memory", "a GPU"]
    else:
        remedies += ["several GPUs (--model-arg device_map=auto)", "--device cpu"]
    return (
        f"its {count / _GB:.2f} billion parameters need {needed / _GB:.1f} GB in {settings.dtype}, and "
        f"{place} {available / _GB:.1f} GB.\nWhat would help: {', '.join(remedies)}, or a smaller model."
    )


def _available_memory(settings: Settings) -> tuple[float, str]:
    import torch

    options = settings.options
    gpus = (
        [_free_gpu_memory(index) for index in range(torch.cuda.device_count())]
        if _uses_several_gpus(settings)
        else []
    )
    if gpus and "tensor_parallel_size" in options:
        share = options["gpu_memory_utilization"]
        return share * sum(gpus[: options["tensor_parallel_size"]]), "vLLM's share of the GPUs is"
    if gpus:
        # A device map puts on the processor what the GPUs cannot hold, which is far slower than bfloat16.
        host = 0 if settings.dtype == "float32" else _memory.usable()
        return sum(gpus) + host, "the devices together have"
    device = torch.device(settings.device)
    if device.type == "cuda":
        return _free_gpu_memory(device.index or 0), f"{settings.device} has free"
    if device.type == "mps":
        return torch.mps.recommended_max_memory(), "mps may use"
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).total_memory, f"{settings.device} has"
    return _memory.usable(), "this job may use"


def _uses_several_gpus(settings: Settings) -> bool:
    return bool(settings.options.get("device_map") or settings.options.get("tensor_parallel_size"))


def _free_gpu_memory(gpu: int) -> int:
    import torch

    # What torch holds in reserve is free to this process.
    return (
        torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    )


def _parameters(checkpoint: Checkpoint) -> int:
    """Count all that is loaded, a vision tower included. The count is cached, so a rerun imports no model code."""
    key = ["parameters", checkpoint.config_digest()]
    if (count := recall("digests", key)) is None:
        from align_eval.model_backends._hf.loading import meta_model

        try:
            count = sum(parameter.numel() for parameter in meta_model(checkpoint).parameters())
        except Exception as error:  # some code cannot run without real tensors; loading names any true fault
            logging.getLogger("align_eval").warning(
                "Cannot tell the size of '%s': %s", checkpoint.source, error
            )
            return 0
        with suppress(OSError):
            remember("digests", key, count)
    return int(count)


def disk_for_drawing(checkpoint: Checkpoint, settings: Settings) -> int:
    """The bytes of disk in which to draw fresh float32 weights, or 0 if the host's memory holds them."""
    needed = round(1.05 * _parameters(checkpoint) * _BYTES["float32"])
    return needed if needed + _GB > _memory.usable() else 0
