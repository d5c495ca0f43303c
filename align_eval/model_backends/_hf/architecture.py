"""What a config and the headers of the weight files say about a model."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from align_eval.core import AlignEvalError, UsageError

# These count positions from the padding id up, so RoBERTa's table of 514 holds 512 tokens.
_POSITIONS_AFTER_PADDING = re.compile(r"roberta|camembert|data2vec-text|ibert|longformer|luke|mpnet|xmod")
_NOT_MULTIPLIED = re.compile(r"embed|wte|wpe|shared|lm_head|pooler|^cls\.|predictions|vision|visual")


def text_config(config: Any) -> Any:
    """The part of a config that describes the text network: of an encoder-decoder, the encoder."""
    return getattr(config, "text_config", None) or getattr(config, "encoder", None) or config


def is_clip(config: Any) -> bool:
    return config.model_type in ("clip", "clip_text_model")


def depth(config: Any) -> int:
    """The number of blocks, which is also the index of the last hidden state."""
    blocks = getattr(text_config(config), "num_hidden_layers", None)
    if not isinstance(blocks, int):
        raise UsageError(f"A '{config.model_type}' model has no stack of text layers to read.")
    return blocks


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
    # Older checkpoints also hold causal masks and position ids, whose shapes start with 1.
    counts = {name: math.prod(shape) for name, shape in shapes.items() if shape and shape[0] > 1}
    multiplied = sum(
        count * (depth(config) // config.num_hidden_groups if "albert_layer_groups" in name else 1)
        for name, count in counts.items()
        if not _NOT_MULTIPLIED.search(name) and not (config.is_encoder_decoder and "decoder." in name)
    )
    return {"parameters": sum(counts.values()), "flops_per_token": 2 * multiplied}
