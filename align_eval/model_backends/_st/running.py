"""The calls to sentence-transformers itself."""

import logging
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


def embed(model: Any, texts: list[str], batch_size: int | None, encode_options: Options) -> Array:
    # The longest text of a batch would choose sparse or full attention for all of it.
    if len(texts) > 1 and any(
        getattr(part, "attention_type", "") == "block_sparse" for part in model.modules()
    ):
        return np.concatenate([embed(model, [text], 1, encode_options) for text in texts])
    size = min(batch_size or (_CPU_TEXTS if model.device.type == "cpu" else _GPU_TEXTS), len(texts))
    while True:
        try:
            with isolated(model, model.device), fast_linears(model.device):
                vectors = model.encode(
                    texts, batch_size=size, convert_to_tensor=True, show_progress_bar=False, **encode_options
                )
            return vectors.float().cpu().numpy()
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            if size == 1:
                raise AlignEvalError("Out of memory on a single text. Try --dtype bfloat16.") from None
        logging.getLogger("align_eval").warning(
            "Out of memory on %d texts at once. Trying half as many.", size
        )
        size //= 2
