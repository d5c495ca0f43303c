"""Judges from a model's config alone whether its weights fit its device, whole or a block at a time."""

import logging
from contextlib import suppress

from align_eval import _memory
from align_eval._storage import recall, remember
from align_eval.core import Settings
from align_eval.model_backends._hf.architecture import text_config
from align_eval.model_backends._hf.checkpoint import Checkpoint

_GB = 10**9
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_LEAST_QUANTISED_BYTES = 0.5
_JOB, _OPTION = "this job may use", "--max-memory allows"
_ALLOWANCE = _GB
"""What is needed beside the weights, for torch itself and the states of a small batch."""
_WHILE_READING = 1.5
"""While weights are converted, the pages of their file are in memory too."""
_BATCH_NUMBERS = 32 * 1024
"""How many numbers a block holds for a batch, for each dimension of its states."""


def shortage(
    checkpoint: Checkpoint, settings: Settings, *, streamed: bool = False, obstacle: str = ""
) -> str:
    """Say how much memory the model needs and what would help. The text is empty if the model fits.

    It is `streamed` if it can be read block by block, and an `obstacle` is a reason why it cannot.
    """
    count, needed = _parameters(checkpoint), _whole(checkpoint, settings)
    available, place = _available_memory(settings)
    if needed <= available or count < 10**7:  # for so small a model the allowance would decide
        return ""
    how = ""
    if streamed:
        needed, how = min(needed, _block_by_block(checkpoint, settings)), " block by block"
        available, place = min(
            (available, place), _host_memory(settings)
        )  # each part passes through the host
        if needed <= available:
            return ""
    quantised = getattr(checkpoint.config, "quantization_config", None)
    remedies = ["--dtype bfloat16"] if settings.dtype == "float32" and not quantised else []
    if "tensor_parallel_size" in settings.options:
        remedies += ["more GPUs (--model-arg tensor_parallel_size=N)"]
    elif place == _OPTION:
        remedies += ["a larger --max-memory"]
    elif place == _JOB:
        remedies += ["a job with more memory", *(["a GPU"] if settings.device == "cpu" else [])]
    else:
        remedies += ["several GPUs (--model-arg device_map=auto)", "--device cpu"]
    whole_only = f" It cannot be read block by block, because {obstacle}." if obstacle else ""
    return (
        f"its {count / _GB:.2f} billion parameters need {needed / _GB:.1f} GB in {settings.dtype}{how}, and "
        f"{place} {available / _GB:.1f} GB.{whole_only}\n"
        f"What would help: {', '.join(remedies)}, or a smaller model."
    )


def is_better_streamed(checkpoint: Checkpoint, settings: Settings) -> bool:
    """Whether loading it whole would exceed the memory. On the processor, the pages of its files count too."""
    needed = _whole(checkpoint, settings)
    if settings.device == "cpu":
        needed = _WHILE_READING * (needed - _ALLOWANCE) + _ALLOWANCE
    return needed > _available_memory(settings)[0]


def _whole(checkpoint: Checkpoint, settings: Settings) -> float:
    quantised = getattr(checkpoint.config, "quantization_config", None)
    each = _LEAST_QUANTISED_BYTES if quantised else _BYTES[settings.dtype]
    return 1.05 * _parameters(checkpoint) * each + _ALLOWANCE


def _block_by_block(checkpoint: Checkpoint, settings: Settings) -> float:
    key = ["parts", checkpoint.config_digest()]
    if (sizes := recall("digests", key)) is None:
        from align_eval.model_backends._hf.blocks import Parts

        sizes = Parts(checkpoint, None, settings).sizes()
        with suppress(OSError):
            remember("digests", key, sizes)
    shell, block = sizes
    batch = _BATCH_NUMBERS * getattr(text_config(checkpoint.config), "hidden_size", 0)
    most = max(_WHILE_READING * shell, shell + _WHILE_READING * block + batch)
    return most * _BYTES[settings.dtype] + _ALLOWANCE


def _host_memory(settings: Settings) -> tuple[float, str]:
    usable = _memory.usable()
    if settings.max_memory is not None and settings.max_memory * _GB < usable:
        return settings.max_memory * _GB, _OPTION
    return usable, _JOB


def _available_memory(settings: Settings) -> tuple[float, str]:
    if settings.device == "cpu" and not _uses_several_gpus(settings):
        return _host_memory(settings)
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
        host = 0 if settings.dtype == "float32" else _host_memory(settings)[0]
        return sum(gpus) + host, "the devices together have"
    device = torch.device(settings.device)
    if device.type == "cuda":
        return _free_gpu_memory(device.index or 0), f"{settings.device} has free"
    if device.type == "mps":
        return torch.mps.recommended_max_memory(), "mps may use"
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).total_memory, f"{settings.device} has"
    return _host_memory(settings)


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
    return needed if needed + _ALLOWANCE > _host_memory(settings)[0] else 0
