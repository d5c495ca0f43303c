"""The models whose cache may hold wrong vectors, and the `Identity.cache_version` that keeps those out of reach.

Users' caches outlive a correction, and the corrected model has the same files. So a version joins its cache key.
Every other model has none, and keeps its vectors. Nothing here may be removed or respelled: the wrong vectors
would be served again.
"""

from collections.abc import Collection, Iterable
from typing import Any

from align_eval.core import Options

_SECOND: Options = {"version": 2}

BAG_OF_WORDS = _SECOND
"""The first version cut words at vowel signs."""
WORD_VECTORS = _SECOND
"""The first version did not find `TV` when asked for `tv`."""

_MISREAD = {"aimv2", "falcon_mamba", "mamba", "mamba2", "paligemma+gemma2", "rwkv"}
"""The first version took their blocks' outputs for their inputs, or ran them with the wrong attention mask."""


def of_arrays(names: Collection[str], texts: Iterable[str]) -> Options:
    """The first version read only the arrays `texts` and `vectors`, and missed the lower case of İ."""
    return _SECOND if set(names) > {"texts", "vectors"} or any("İ" in text for text in texts) else {}


def of_architecture(config: Any, *, verified: bool) -> Options:
    """The first version also ran architectures that are not verified, and ran them unchecked."""
    text = getattr(getattr(config, "text_config", None), "model_type", "")
    misread = _MISREAD & {config.model_type, text, f"{config.model_type}+{text}"}
    return _SECOND if misread or not verified else of_attention(config)


def of_attention(config: Any) -> Options:
    """The first version read a long text with full attention, once the network had met a short one."""
    return _SECOND if getattr(config, "attention_type", None) == "block_sparse" else {}


def of_scaled_weights(config: Any) -> Options:
    """The first version ran quantised weights without their scales, if no quantiser claimed those."""
    try:
        from transformers.quantizers.auto import AUTO_QUANTIZER_MAPPING
    except ImportError:  # The table is not public. Without it, no vector of the first version can be trusted.
        return _SECOND
    scheme = getattr(config, "quantization_config", None) or {}
    return {} if scheme.get("quant_method") in AUTO_QUANTIZER_MAPPING else _SECOND
