"""`vllm:`, the checkpoints, tokens and layers of `hf:`, computed by vLLM."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from align_eval.core import AlignEvalError, Array, Layer, Model, Options, Settings, UsageError
from align_eval.model_backends._hf.backends import HuggingFace, Pretrained, locate_checkpoint
from align_eval.model_backends._hf.checkpoint import Checkpoint, key_list
from align_eval.model_backends._hf.tokens import TokenizedStimulus, distinct_inputs

ARCHITECTURES = (
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "olmo",
    "olmo2",
    "phi",
    "phi3",
    "qwen2",
    "qwen3",
)
"""The architectures whose layers are tested against transformers'. In others, a block's input can mean other things."""

_SUPPORTED_VERSION = "0.32"
"""vLLM has no public way to read a layer, and the internals that are used instead change between its releases."""

_MAX_TOKENS = 4096
"""A text must fit one step of the engine, which at a context of 128,000 tokens would not fit a GPU."""


class VLLM:
    """A Hugging Face decoder run by vLLM: vllm:ID, vllm:ID@REVISION or vllm:FOLDER."""

    name = "vllm"
    options: Options = MappingProxyType(
        {"revision": "", "tokenizer": "", "tensor_parallel_size": 1, "gpu_memory_utilization": 0.8}
    )

    def open(self, target: str, settings: Settings) -> Model:
        if not find_spec("vllm"):
            raise UsageError("vllm: needs vLLM. In align-eval's folder, run: pip install '.[vllm]'")
        if not (version := metadata.version("vllm")).startswith(f"{_SUPPORTED_VERSION}."):
            raise UsageError(
                f"vllm: reads the layers of vLLM {_SUPPORTED_VERSION} only, and {version} is installed. "
                f"Use hf:{target}, or in align-eval's folder run: pip install '.[vllm]'"
            )
        if settings.options["tensor_parallel_size"] < 1:
            raise UsageError("tensor_parallel_size must be at least 1.")
        if not 0 < settings.options["gpu_memory_utilization"] <= 1:
            raise UsageError("gpu_memory_utilization must be above 0 and at most 1.")
        settings = replace(settings, options={**HuggingFace.options, **settings.options})
        return VLLMModel(target, settings)

    def gpus(self, settings: Settings) -> int:
        """vLLM uses GPUs whatever the device is set to."""
        return settings.options["tensor_parallel_size"]


class VLLMModel(Pretrained):
    def __init__(self, target: str, settings: Settings) -> None:
        super().__init__(locate_checkpoint(target, settings), settings)
        if (architecture := self.checkpoint.config.model_type) not in ARCHITECTURES:
            raise UsageError(
                f"vllm: cannot read the layers of a '{architecture}' model, only those of "
                f"{', '.join(ARCHITECTURES)}. Use hf:{target}."
            )
        self.tokenizer.limit = min(self.tokenizer.limit or _MAX_TOKENS, _MAX_TOKENS)

    @cached_property
    def _encoder(self) -> Any:
        return Engine(self.checkpoint, self.tokenizer_files, self.settings, self.tokenizer.limit)

    def close(self) -> None:
        if engine := vars(self).get("_encoder"):
            engine.close()
        super().close()


class Engine:
    """A running vLLM, whose workers pool the layers and send back only the vectors."""

    def __init__(
        self, checkpoint: Checkpoint, tokenizer_files: Checkpoint, settings: Settings, limit: int | None
    ) -> None:
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")  # stdout is for results
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_USE_V2_MODEL_RUNNER", "0")  # the runner that is tested
        safe = checkpoint.weight_files[0].suffix == ".safetensors"
        self._checkpoint = checkpoint
        _refuse_missing_weights(checkpoint)
        with self._failing():
            from vllm import LLM
            from vllm.config import PoolerConfig

            self._llm = LLM(
                str(checkpoint.folder),
                load_format="safetensors" if safe else "hf",
                config_format="hf",
                tokenizer=str(tokenizer_files.folder),  # it is fed token ids, but does not start without one
                tokenizer_mode="hf",
                dtype=settings.dtype,
                runner="pooling",
                convert="embed",
                pooler_config=PoolerConfig(task="token_embed", use_activation=False),
                worker_extension_cls="align_eval.model_backends._vllm.worker.LayerReader",
                # Hooks run only in eager mode, and must see all the tokens of a text at once.
                enforce_eager=True,
                enable_prefix_caching=False,
                enable_chunked_prefill=False,
                max_model_len=limit,
                max_num_batched_tokens=_MAX_TOKENS,
                max_num_seqs=min(settings.batch_size or 256, _MAX_TOKENS),
                tensor_parallel_size=settings.options["tensor_parallel_size"],
                gpu_memory_utilization=settings.options["gpu_memory_utilization"],
                use_tqdm_on_load=False,
            )

    def encode(self, rows: Sequence[TokenizedStimulus], layers: Sequence[Layer]) -> dict[Layer, Array]:
        """Return an array of rows x width for each layer. Every row must have tokens to pool."""
        from vllm import PoolingParams

        inputs = distinct_inputs(rows, cut_up_to=0)
        # Under tensor parallelism such an id would get an embedding of zeros.
        if (highest := max(map(max, inputs))) >= self._checkpoint.config.vocab_size:
            raise AlignEvalError(f"The tokenizer gave the id {highest}, which the model does not have.")
        bags = [
            {"target": [rows[n].target for n in numbers], "pooled": [rows[n].pooled for n in numbers]}
            for numbers in inputs.values()
        ]
        with self._failing():
            self._llm.collective_rpc("align_eval_read", args=(list(layers),))
            outputs = self._llm.encode(
                [{"prompt_token_ids": list(ids)} for ids in inputs],
                [PoolingParams(extra_kwargs=positions) for positions in bags],
                pooling_task="token_embed",
                use_tqdm=False,
            )
        vectors = np.empty((len(layers), len(rows), outputs[0].outputs.data.shape[-1]), np.float32)
        for numbers, output in zip(inputs.values(), outputs, strict=True):
            vectors[:, numbers] = output.outputs.data.numpy()
        return dict(zip(layers, vectors, strict=True))

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()
        del self._llm

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # vLLM has no common base for its errors
            raise AlignEvalError(f"vLLM failed on '{self._checkpoint.source}': {error}") from error


def _refuse_missing_weights(checkpoint: Checkpoint) -> None:
    """vLLM runs a matrix that the checkpoint lacks on whatever was in its memory, and says nothing."""
    import torch
    from transformers import AutoModel

    with torch.device("meta"):
        network = AutoModel.from_config(checkpoint.config)
    needed = {name for name, _ in network.named_parameters()}
    held = {
        name.removeprefix(f"{network.base_model_prefix}.")
        for path in checkpoint.weight_files
        for name in _tensor_names(path)
    }
    if getattr(checkpoint.config, "quantization_config", None):  # each scheme has names of its own in a layer
        needed, held = ({name.rpartition(".")[0] for name in names} for names in (needed, held))
    if missing := needed - held:
        raise AlignEvalError(f"'{checkpoint.source}' lacks these weights: {key_list(missing)}.")


def _tensor_names(path: Path) -> list[str]:
    import torch
    from safetensors import safe_open

    if path.suffix != ".safetensors":
        return list(torch.load(path, map_location="meta", weights_only=True))
    with safe_open(path, "pt") as file:
        return file.keys()
