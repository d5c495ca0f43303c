"""Loads a checkpoint's text network, and refuses it if a weight is missing or unused."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import transformers
from accelerate.hooks import remove_hook_from_module
from transformers.activations import NewGELUActivation

from align_eval.core import AlignEvalError, Settings, UsageError
from align_eval.model_backends._hf.adapters import Adapter
from align_eval.model_backends._hf.architecture import is_clip, is_siglip, text_config
from align_eval.model_backends._hf.checkpoint import Checkpoint, key_list
from align_eval.model_backends._hf.paging import parameters_on_disk

_NEED_EAGER_ATTENTION = ("aimv2", "doge")
_NEED_HEAD = ("deepseek_v4", "lighton_ocr", "llama4", "llava_onevision1_5", "shieldgemma2")
"""transformers finds their published weights only for the class that has a head."""
_WITH_HEAD = (
    (transformers.AutoModelForImageTextToText, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING),
    (transformers.AutoModelForSeq2SeqLM, transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING),
    (transformers.AutoModelForCausalLM, transformers.MODEL_FOR_CAUSAL_LM_MAPPING),
)
# Older checkpoints hold masks, positions and rotary tables, which transformers computes.
_COMPUTED = re.compile(
    r"(attn|attention)\.(masked_)?bias$|causal_mask|(position|token_type)_ids$|inv_freq|rotary_emb\.|embed_positions\."
)


def pretrained(
    checkpoint: Checkpoint, adapter: Adapter | None, settings: Settings, places: dict[str, Any] | None = None
) -> Any:
    """`places` is a device map. What it puts on the meta device is never read."""
    dtype = getattr(torch, settings.dtype)
    projected = settings.options.get("projection") and is_clip(checkpoint.config)
    loader, arguments = _auto_class(checkpoint)
    model, report = _load(
        checkpoint,
        transformers.CLIPTextModelWithProjection if projected else loader,
        **arguments,
        dtype=dtype,
        device_map=places or settings.options.get("device_map") or settings.device,
    )
    if places:
        remove_hook_from_module(model, recurse=True)  # they would move states between the devices
    network = text_network(model)
    if projected:
        network.final_layer_norm = torch.nn.Sequential(network.final_layer_norm, model.text_projection)
    _refuse_missing_weights(checkpoint.source, model, network, report)
    _refuse_unused_weights(checkpoint.source, model, network, report)
    if settings.options.get("projection") and is_siglip(checkpoint.config):
        network.final_layer_norm = torch.nn.Sequential(network.final_layer_norm, network.head)
        network.head = torch.nn.Identity()
    if (loaded_in := network.get_input_embeddings().weight.dtype) is not dtype:
        raise AlignEvalError(f"'{checkpoint.source}' was loaded in {loaded_in}, not in {settings.dtype}.")
    if adapter:
        adapter.apply(model, network)
    return _for_inference(network)


def check_weights(checkpoint: Checkpoint) -> None:
    """Refuse what `pretrained` would, for a checkpoint that another library loads. No weights are kept."""
    if not getattr(checkpoint.config, "quantization_config", None):  # a quantiser needs real tensors
        loader, arguments = _auto_class(checkpoint)
        model, report = _load(checkpoint, loader, **arguments, device_map="meta")
        for refuse in (_refuse_missing_weights, _refuse_unused_weights):
            refuse(checkpoint.source, model, text_network(model), report)


def meta_model(checkpoint: Checkpoint) -> Any:
    """Build the model on the meta device, where it has shapes and takes no memory."""
    loader, arguments = _auto_class(checkpoint)
    with quiet(), torch.device("meta"):
        return loader.from_config(**arguments, trust_remote_code=checkpoint.trust_remote_code)


def _load(checkpoint: Checkpoint, loader: Any, **arguments: Any) -> tuple[Any, dict[str, Any]]:
    safe = checkpoint.weight_files[0].suffix == ".safetensors"
    # Only a model with code of its own still has files to fetch.
    place = checkpoint.source if checkpoint.trust_remote_code or checkpoint.subfolder else checkpoint.folder
    if checkpoint.config.model_type == "gemma3n":
        arguments["key_mapping"] = {r"^(model\.)?language_model\.": ""}
    try:
        with quiet():
            return loader.from_pretrained(
                place,
                use_safetensors=safe,
                weights_only=True,
                use_kernels=False,  # On a GPU it would fetch code from the hub, and compute with that.
                ignore_mismatched_sizes=True,  # They are refused later, by name.
                output_loading_info=True,
                **arguments,
                **checkpoint.hub_arguments,
            )
    except Exception as error:  # each file format and architecture has errors of its own
        raise AlignEvalError(f"Could not load the weights of '{checkpoint.source}': {error}") from error


def untrained(checkpoint: Checkpoint, settings: Settings, disk: int) -> Any:
    """Draw fresh weights on the processor in float32, so that a seed is one model on any device and in any dtype.

    With `disk`, they are drawn into a file of that many bytes, and are in memory one at a time.
    """
    loader, arguments = _auto_class(checkpoint)
    with parameters_on_disk(disk) if disk else nullcontext():
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(settings.options["seed"])
            model = loader.from_config(
                **arguments, dtype=torch.float32, trust_remote_code=checkpoint.trust_remote_code
            )
        network = text_network(model)
        for parameter in network.parameters():  # not the buffers: rotary frequencies need float32
            parameter.data = parameter.data.to(getattr(torch, settings.dtype)).to(settings.device)
    return _for_inference(network.to(settings.device))


def text_network(model: Any) -> Any:
    """The part of a model that turns tokens into hidden states: no head, decoder or vision tower."""
    network = model.base_model
    for part in ("language_model", "text_model"):
        if hasattr(network, part):
            return text_network(getattr(network, part))
    if network.config.is_encoder_decoder:
        network = getattr(encoder := network.get_encoder(), "text_model", encoder)
    elif network.config.model_type == "diffusion_gemma":  # its encoder reads the prompt
        return text_network(network.get_encoder())
    elif isinstance(inner := getattr(network, "model", None), transformers.PreTrainedModel):
        return text_network(inner)  # Llama 4 does not name its base model
    if getattr(network, "main_input_name", "") != "input_ids":
        raise UsageError(f"{type(model).__name__} has no part that reads text alone.")
    try:
        network.get_input_embeddings().weight  # noqa: B018
    except (AttributeError, NotImplementedError) as error:
        raise UsageError(f"{type(model).__name__} shows no table of token embeddings.") from error
    return network


def _auto_class(checkpoint: Checkpoint) -> tuple[Any, dict[str, Any]]:
    """The auto class, and the arguments for it, that build as little as possible besides the text network."""
    config, kind = copy.deepcopy(checkpoint.config), checkpoint.config.model_type
    if is_clip(config):
        text_config(config).projection_dim = config.projection_dim  # the tower's own copy can be stale
        config = text_config(config)
    if kind == "gemma3n":  # its vision tower needs timm
        config = config.text_config
    if kind == "t5gemma":  # or its encoder's class refuses it
        config.is_encoder_decoder = False
    arguments = {"config": config}
    # The default attention silently leaves out Gemma 2's capping, and the causal mask of some others.
    if getattr(text_config(config), "attn_logit_softcapping", None) or kind in _NEED_EAGER_ATTENTION:
        arguments["attn_implementation"] = "eager"
    if kind == "paligemma":  # its processor marks a text as a prompt, all of which sees all of it
        config.text_config.is_causal = False
        config.text_config.sliding_window = config.text_config.max_position_embeddings
    if checkpoint.trust_remote_code and hasattr(config, "auto_map"):
        headless = "AutoModel" in config.auto_map
        return transformers.AutoModel if headless else transformers.AutoModelForCausalLM, arguments
    config_class = type(checkpoint.config)
    if kind in _NEED_HEAD or config_class not in transformers.MODEL_MAPPING:
        loaders = (loader for loader, config_classes in _WITH_HEAD if config_class in config_classes)
        return next(loaders, transformers.AutoModel), arguments
    if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.AutoModelForTextEncoding, arguments
    return transformers.AutoModel, arguments


def _refuse_missing_weights(source: str, model: Any, network: Any, report: dict[str, Any]) -> None:
    """transformers fills a missing weight with random numbers, which would give plausible scores."""
    used = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
    computed = (module for module in network.modules() if "Sinusoidal" in type(module).__name__)
    used -= {id(tensor) for module in computed for tensor in module.parameters()}
    tensors = model.state_dict(keep_vars=True)
    missing = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if missing := {key for key in missing if id(tensors.get(key)) in used and "pooler." not in key}:
        raise AlignEvalError(
            f"'{source}' lacks these weights, or has them in another shape: {key_list(missing)}. "
            f"It holds unused keys: {key_list(report['unexpected_keys'])}."
        )


def _refuse_unused_weights(source: str, model: Any, network: Any, report: dict[str, Any]) -> None:
    """transformers drops a tensor that it has no place for, such as the scale of an FP8 matrix."""
    parts = set(network.modules()) - {network}  # beside the network's own parts lie heads, which are not read
    if getattr(network.config, "num_nextn_predict_layers", 0):  # a head that is stored as one more block
        parts = {part for part in parts if not isinstance(part, torch.nn.ModuleList)}
    modules = dict(model.named_modules(remove_duplicate=False))

    def inside(key: str) -> bool:
        path = key.split(".")
        above = (".".join(path[:end]) for end in reversed(range(len(path))))
        return next(modules[name] for name in above if name in modules) in parts

    keys = (key for key in report["unexpected_keys"] if not _COMPUTED.search(key) and "pooler." not in key)
    if unused := {k for k in keys if inside(k) or inside(k.removeprefix(f"{model.base_model_prefix}."))}:
        raise AlignEvalError(
            f"'{source}' holds tensors of the text network that nothing would use: {key_list(unused)}. "
            "Its config.json does not describe these weights, or their quantisation."
        )


def _for_inference(network: Any) -> Any:
    # GPT-2's and ALBERT's activation is written as eight tensor operations. torch has it as one.
    for name, module in list(network.named_modules()):
        if type(module) is NewGELUActivation:
            network.set_submodule(name, torch.nn.GELU("tanh"))
    return network.eval()


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers' loading report, which calls every unused head a problem. Real ones are raised here."""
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
