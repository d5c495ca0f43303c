"""Reads a model's shape and size from its config and its weight files' headers, and says if it is verified."""

import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from align_eval.core import AlignEvalError, UsageError

VERDICTS = Path(__file__).with_name("architectures.tsv")
"""Whether `hf:` reads each architecture correctly. tools/architecture_sweep.py writes it."""

# These count positions from the padding id up, so RoBERTa's table of 514 holds 512 tokens.
_POSITIONS_AFTER_PADDING = re.compile(r"roberta|camembert|data2vec-text|ibert|longformer|luke|mpnet|xmod")
_NOT_MULTIPLIED = re.compile(r"embed|wte|wpe|shared\.|lm_head|pooler|^cls\.|predictions|vision|visual")
# For a mixture of experts: the experts' tensors, and the settings that count the active experts and all of them.
_ROUTED = re.compile(r"(^|\.)experts\.")
_ACTIVE_EXPERTS = (
    "num_experts_per_tok",
    "top_k_experts",
    "moe_topk",
    "moe_top_k",
    "moe_k",
    "num_selected_experts",
)
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")


STREAMS, SHARES = "streams", "shares"
"""The notes beside a verdict that say that it also holds block by block, and where texts share their openings."""


@cache
def verdicts() -> dict[str, str]:
    return {kind: verdict for kind, verdict, *_ in _rows()}


@cache
def kinds_noted(note: str) -> set[str]:
    return {kind for kind, _, *notes in _rows() if note in notes}


def _rows() -> list[list[str]]:
    return [line.split("\t") for line in VERDICTS.read_text(encoding="utf-8").splitlines() if line[0] != "#"]


def is_verified(config: Any, trust_remote_code: bool) -> bool:
    """Whether the architecture sweep found it to be read correctly. The sweep covers no remote code."""
    is_external = not type(config).__module__.startswith("transformers.")
    if is_external or (trust_remote_code and hasattr(config, "auto_map")):
        return False
    return verdicts().get(_kind(config)) == "right"


def streams(config: Any, trust_remote_code: bool) -> bool:
    """Whether the sweep found it to be read correctly block by block too."""
    return is_verified(config, trust_remote_code) and _kind(config) in kinds_noted(STREAMS)


def shares(config: Any, trust_remote_code: bool) -> bool:
    """Whether the sweep found it to be read correctly from a tree of texts that share their openings."""
    return is_verified(config, trust_remote_code) and _kind(config) in kinds_noted(SHARES)


def _kind(config: Any) -> str:
    with_text = f"{config.model_type}+{getattr(getattr(config, 'text_config', None), 'model_type', '')}"
    return with_text if with_text in verdicts() else config.model_type


def text_config(config: Any) -> Any:
    """The part of a config that describes the text network, which in an encoder-decoder is the encoder."""
    inner = getattr(config, "text_config", None) or getattr(config, "encoder", None)
    return text_config(inner) if inner else config


def is_clip(config: Any) -> bool:
    return config.model_type in ("clip", "clip_text_model")


def is_siglip(config: Any) -> bool:
    return "siglip" in config.model_type


def is_text_tower(config: Any) -> bool:
    """Whether it was trained to match images, with a sentence read at its last position."""
    return is_clip(config) or is_siglip(config)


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
    """Count the `parameters` and estimate `flops_per_token`. Weights in torch's own format give neither."""
    # Older checkpoints also hold causal masks and position ids, whose shapes start with 1.
    shapes = {name: shape for name, shape in _shapes(files).items() if shape and shape[0] > 1}
    if not shapes:
        return {}
    about = {"parameters": sum(map(math.prod, shapes.values()))}
    active, experts = (_setting(config, names) for names in (_ACTIVE_EXPERTS, _EXPERTS))
    multiplied = 0.0
    for name, shape in shapes.items():
        if _NOT_MULTIPLIED.search(name) or (config.is_encoder_decoder and "decoder." in name):
            continue
        uses = depth(config) // config.num_hidden_groups if "albert_layer_groups" in name else 1.0
        if _ROUTED.search(name) or (len(shape) == 3 and shape[0] == experts and "moe" in name):
            if not (active and experts):
                return about
            uses = active / experts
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
