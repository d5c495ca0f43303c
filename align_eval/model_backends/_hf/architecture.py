"""What a config and the headers of the weight files say about a model."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from align_eval.core import AlignEvalError, UsageError

# These count positions from the padding id up, so RoBERTa's table of 514 holds 512 tokens.
_POSITIONS_AFTER_PADDING = re.compile(r"roberta|camembert|data2vec-text|ibert|longformer|luke|mpnet|xmod")
_NOT_MULTIPLIED = re.compile(r"embed|wte|wpe|shared\.|lm_head|pooler|^cls\.|predictions|vision|visual")
# In a mixture of experts: the tensors of those that a router chooses among, how many it chooses, and of how many.
_ROUTED = re.compile(r"(^|\.)experts\.")
_VISITED = ("num_experts_per_tok", "top_k_experts", "moe_topk", "moe_top_k", "moe_k", "num_selected_experts")
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")


def text_config(config: Any) -> Any:
    """The part of a config that describes the text network: of an encoder-decoder, the encoder."""
    inner = getattr(config, "text_config", None) or getattr(config, "encoder", None)
    return text_config(inner) if inner else config


def is_clip(config: Any) -> bool:
    return config.model_type in ("clip", "clip_text_model")


def depth(config: Any) -> int:
    """The number of blocks, which is also the index of the last hidden state."""
    blocks = getattr(text := text_config(config), "num_hidden_layers", None)
    if not isinstance(blocks, int):
        raise UsageError(f"A '{config.model_type}' model has no stack of text layers to read.")
    if text.model_type == "longcat_flash":  # it counts each half of a block
        return blocks // 2
    # Llama 3.2 Vision skips these blocks where there is no image.
    return blocks - len(text.cross_attention_layers if text.model_type == "mllama_text_model" else ())


def max_tokens(config: Any, tokenizer: Any) -> int | None:
    """How many tokens fit the model, the added ones included; `None` if nothing limits them."""
    config = text_config(config)
    positions = getattr(config, "max_position_embeddings", None) or 0
    if positions and _POSITIONS_AFTER_PADDING.search(config.model_type):
        positions -= config.pad_token_id + 1
    # A tokenizer that knows no limit reports 1e30.
    return min((int(n) for n in (positions, tokenizer.model_max_length) if 0 < n < 1e12), default=None)


def size(config: Any, files: Sequence[Path]) -> dict[str, int]:
    """The checkpoint's `parameters`, and an estimate of `flops_per_token`. Empty for torch's own format."""
    # Older checkpoints also hold causal masks and position ids, whose shapes start with 1.
    shapes = {name: shape for name, shape in _shapes(files).items() if shape and shape[0] > 1}
    if not shapes:
        return {}
    about = {"parameters": sum(map(math.prod, shapes.values()))}
    visited, experts = (_setting(config, names) for names in (_VISITED, _EXPERTS))
    multiplied = 0.0
    for name, shape in shapes.items():
        if _NOT_MULTIPLIED.search(name) or (config.is_encoder_decoder and "decoder." in name):
            continue
        uses = depth(config) // config.num_hidden_groups if "albert_layer_groups" in name else 1.0
        if _ROUTED.search(name) or (len(shape) == 3 and shape[0] == experts and "moe" in name):
            if not (visited and experts):
                return about
            uses = visited / experts
        multiplied += uses * math.prod(shape)
    return about | {"flops_per_token": round(2 * multiplied)}


def has_scales(files: Sequence[Path]) -> bool:
    """Whether the weights come with the scales of a quantisation."""
    return any(re.search(r"(weight|input|proj)_scale|scale_inv", name) for name in _shapes(files))


def _setting(config: Any, names: Sequence[str]) -> int | None:
    holders = (text := text_config(config), getattr(text, "ffn_config", None))
    values = (getattr(holder, name, None) for holder in holders for name in names)
    return next((value for value in values if isinstance(value, int) and value > 0), None)


def _shapes(files: Sequence[Path]) -> dict[str, list[int]]:
    from safetensors import SafetensorError, safe_open

    shapes: dict[str, list[int]] = {}
    for path in files:
        if path.suffix != ".safetensors":
            return {}
        try:
            with safe_open(path, "numpy") as file:
                shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise AlignEvalError(f"The weights in {path} are damaged: {error}") from error
    return shapes
