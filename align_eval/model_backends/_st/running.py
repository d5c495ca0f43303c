"""The calls to sentence-transformers itself."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import normalizers

from align_eval.core import AlignEvalError, Array, Options, Settings
from align_eval.model_backends._hf.encoder import out_of_memory
from align_eval.model_backends._hf.isolation import isolated
from align_eval.model_backends._hf.loading import check_weights, quiet
from align_eval.model_backends._hf.onednn import fast_linears
from align_eval.model_backends._st.saved_model import SavedModel

_CPU_TEXTS, _GPU_TEXTS = 64, 256
_LEAST_FILLED = 0.9
"""A text shares a batch only if it has this share of the tokens of the longest."""


def load(saved_model: SavedModel, settings: Settings) -> Any:
    files, dtype = saved_model.files, getattr(torch, settings.dtype)
    for module in saved_model.modules:
        if module.network:  # the library would fill a missing weight with random numbers
            check_weights(module.network)
    has_network = any(module.network for module in saved_model.modules)
    device, model_kwargs = settings.device, {"dtype": dtype, "use_kernels": False}
    mapped = has_network and device != "cpu"
    if mapped:  # Otherwise the whole network is built on the host, and then moved.
        model_kwargs["device_map"] = device
    try:
        with quiet():
            model = SentenceTransformer(
                files.source,
                device=None if mapped else device,
                model_kwargs=model_kwargs,
                **files.hub_arguments,
            )
    except Exception as error:  # each module has errors of its own
        raise AlignEvalError(f"Could not load '{files.source}': {error}") from error
    return model if has_network else model.to(dtype)


def tokenize_as(saved: Any, model: Any, saved_model: SavedModel) -> None:
    """Give the rules of a `tokenizers.Tokenizer` to the module that reads the text."""
    first = model[0]
    for route in saved_model.modules[0].routes:
        first = first.sub_modules[route][0]
    own = first.tokenizer.backend_tokenizer
    for step in ("model", "pre_tokenizer", "post_processor"):
        setattr(own, step, getattr(saved, step))
    steps = [normalizers.Lowercase() if first.do_lower_case else None, saved.normalizer]
    own.normalizer = normalizers.Sequence([step for step in steps if step is not None])


def embed(
    model: Any, texts: list[str], lengths: Sequence[int], batch_size: int | None, encode_options: Options
) -> Array:
    """`lengths` are the texts' tokens. The library batches by characters, which pads short texts by a third."""
    size = min(batch_size or (_CPU_TEXTS if model.device.type == "cpu" else _GPU_TEXTS), len(texts))
    # The longest text of a batch would choose sparse or full attention for all of it.
    is_sparse = any(getattr(part, "attention_type", "") == "block_sparse" for part in model.modules())
    size, linears = 1 if is_sparse else size, fast_linears(model.device)
    pending = sorted(range(len(texts)), key=lambda at: -lengths[at])
    vectors: dict[int, Array] = {}
    while pending:
        batch = [at for at in pending[:size] if lengths[at] >= _LEAST_FILLED * lengths[pending[0]]]
        try:
            with isolated(model, model.device), linears:
                embedded = model.encode(
                    [texts[at] for at in batch],
                    batch_size=len(batch),
                    convert_to_tensor=True,
                    show_progress_bar=False,
                    **encode_options,
                )
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            if len(batch) == 1:
                raise AlignEvalError("Out of memory on a single text. Try --dtype bfloat16.") from None
            logging.getLogger("align_eval").warning(
                "Out of memory on %d texts at once. Trying half as many.", len(batch)
            )
            size = len(batch) // 2
        else:
            vectors.update(zip(batch, embedded.float().cpu().numpy(), strict=True))
            del pending[: len(batch)]
    return np.array([vectors[at] for at in range(len(texts))])
