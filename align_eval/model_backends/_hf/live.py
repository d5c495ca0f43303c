"""Reads a model that the caller holds in memory, perhaps in mid-training. It is left exactly as it was found."""

import copy
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import transformers
from transformers.integrations.fsdp import is_fsdp_managed_module

from align_eval._storage import digest
from align_eval.core import Array, Identity, Layer, Settings, Stimulus, UsageError
from align_eval.model_backends._hf.adapters import refuse_prompt_tuning
from align_eval.model_backends._hf.loading import text_network
from align_eval.model_backends._hf.transformer import Transformer


class Live(Transformer):
    def __init__(self, model: Any, tokenizer: Any, settings: Settings) -> None:
        # Looks through the wrappers of DistributedDataParallel, torch.compile and peft.
        modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
        inner = next((module for module in modules if isinstance(module, transformers.PreTrainedModel)), None)
        if inner is None or not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise UsageError(
                "A live model is a transformers model and then its tokenizer, "
                f"not a {type(model).__name__} and a {type(tokenizer).__name__}."
            )
        require_unsharded(model)
        self._adapters = [vars(c) for module in modules for c in getattr(module, "peft_config", {}).values()]
        for adapter in self._adapters:
            refuse_prompt_tuning(adapter)
        self._config = inner.config
        self._network = text_network(inner)
        super().__init__(inner.config, lambda: copy.deepcopy(tokenizer), settings)

    def identify(self) -> Identity:
        dtype = str(self._network.get_input_embeddings().weight.dtype).removeprefix("torch.")
        return Identity(
            weights_digest(self._network),
            variant={
                "config": digest([self._config.to_json_string(), str(self._adapters)]),
                "tokenizer": self.tokenizer.digest(),
                "dtype": dtype,
            },
            about={
                "dtype": dtype,
                "architecture": self._config.model_type,
                "parameters": sum(parameter.numel() for parameter in self._network.parameters()),
            },
        )

    def load(self) -> Any:
        return self._network

    def encode(
        self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]
    ) -> Mapping[Layer, Array | Sequence[Array | None]]:
        with evaluation_mode(self._network):
            return super().encode(stimuli, layers)

    def close(self) -> None:
        """Drop the copies of weights, which training will outdate. It needs the memory again, so none is freed."""
        vars(self).pop("_encoder", None)


def require_unsharded(model: Any) -> None:
    """One process reads the model. With a part of the weights it would wait for the others for ever."""
    # DeepSpeed's ZeRO-3 gives each weight a `ds_id`, and a DTensor has a `device_mesh`.
    in_parts = (hasattr(weight, "ds_id") or hasattr(weight, "device_mesh") for weight in model.parameters())
    if any(in_parts) or any(map(is_fsdp_managed_module, model.modules())):
        raise UsageError(
            "The live model's weights are sharded, as by FSDP, ZeRO-3 or tensor parallelism. "
            "Save whole checkpoints, and score those with hf:FOLDER or st:FOLDER."
        )


def weights_digest(network: Any) -> str:
    weights = hashlib.sha256()
    for tensor in network.state_dict().values():
        if tensor.is_meta:
            raise UsageError("Some of the live model's weights are not in memory. Save it to a folder.")
        weights.update(tensor.cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
    return weights.hexdigest()


@contextmanager
def evaluation_mode(network: Any) -> Iterator[None]:
    """Run the network without dropout, compilation or a trainer's mixed precision, and then put all back."""
    with ExitStack() as stack:
        for module in network.modules():
            stack.callback(setattr, module, "training", module.training)
            if "_original_forward" in vars(module):  # accelerate has put autocast around `forward`
                stack.callback(setattr, module, "forward", module.forward)
                module.forward = module._original_forward
        stack.enter_context(torch.random.fork_rng(devices=[]))
        for device in {weight.device for weight in network.parameters()}:
            if device.type not in ("cpu", "meta"):
                stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        network.eval()
        yield
