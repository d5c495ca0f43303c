"""From a checkpoint to its text network, with every weight accounted for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.activations import NewGELUActivation
from transformers.models.auto.modeling_auto import MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES

from align_eval.core import AlignEvalError, Settings
from align_eval.model_backends._checkpoint import Checkpoint


def load(checkpoint: Checkpoint, settings: Settings) -> Any:
    config, dtype = checkpoint.config, getattr(torch, settings.dtype)
    safe = checkpoint.weight_files[0].suffix == ".safetensors"
    # Only a model with code of its own still has files to fetch.
    where = checkpoint.source if checkpoint.trust_remote_code else checkpoint.folder
    try:
        with _quiet():
            model, report = _auto_class(checkpoint).from_pretrained(
                where,
                config=config,
                dtype=dtype,
                device_map=settings.options["device_map"] or settings.device,
                use_safetensors=safe,
                weights_only=True,
                ignore_mismatched_sizes=True,  # to list them below
                output_loading_info=True,
                **checkpoint.hub_arguments,
            )
    except Exception as error:  # each file format and architecture has errors of its own
        raise AlignEvalError(f"Could not load the weights of '{checkpoint.source}': {error}") from error
    network = text_network(model)
    _refuse_gaps(checkpoint.source, model, network, report)
    if (found := network.get_input_embeddings().weight.dtype) is not dtype:
        raise AlignEvalError(f"'{checkpoint.source}' was loaded in {found}, not in {settings.dtype}.")
    _fuse_gelu(network)
    return network.eval()


def text_network(model: Any) -> Any:
    """The part of a model that turns tokens into hidden states: no head, decoder or vision tower."""
    model = model.base_model
    return model.get_encoder() if model.config.is_encoder_decoder else model


def _auto_class(checkpoint: Checkpoint) -> Any:
    own_code = checkpoint.trust_remote_code and hasattr(checkpoint.config, "auto_map")
    if checkpoint.config.model_type in MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES and not own_code:
        return transformers.AutoModelForTextEncoding  # builds no decoder for T5
    return transformers.AutoModel


def _refuse_gaps(source: str, model: Any, network: Any, report: dict[str, Any]) -> None:
    """transformers fills a missing weight with random numbers, which would give plausible scores."""
    used = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
    tensors = model.state_dict(keep_vars=True)
    gaps = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if gaps := {key for key in gaps if id(tensors.get(key)) in used and "pooler." not in key}:
        unused = f" It holds unused keys: {listed(keys)}." if (keys := report["unexpected_keys"]) else ""
        raise AlignEvalError(f"'{source}' lacks these weights, or has other shapes: {listed(gaps)}.{unused}")


def listed(keys: Collection[str], most: int = 20) -> str:
    return ", ".join(sorted(keys)[:most]) + (f" and {len(keys) - most} more" if len(keys) > most else "")


def _fuse_gelu(network: Any) -> None:
    """GPT-2's and ALBERT's activation is written as eight tensor operations. torch has it as one."""
    for name, module in list(network.named_modules()):
        if type(module) is NewGELUActivation:
            network.set_submodule(name, torch.nn.GELU("tanh"))


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers' loading report calls every unused head a problem. Real ones are raised here."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
