"""The base class of all models that run on transformers, wherever their weights come from."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from align_eval.core import AlignEvalError, Array, Identity, Layer, Settings, Stimulus, Tokens, UsageError
from align_eval.model_backends._hf.architecture import (
    depth,
    is_siglip,
    is_text_tower,
    is_verified,
    max_tokens,
    shares,
    text_config,
)
from align_eval.model_backends._hf.tokens import Ids, Tokenizer

if TYPE_CHECKING:
    from align_eval.model_backends._hf.encoder import Encoder
    from align_eval.model_backends._hf.forward import Forward


class Transformer(ABC):
    def __init__(self, config: Any, load_tokenizer: Callable[[], Any], settings: Settings) -> None:
        """`load_tokenizer` is called only for an architecture that can be read, since others may have none."""
        self.settings = settings
        trusted = settings.options.get("trust_remote_code", False)
        self._is_verified, self._may_share = is_verified(config, trusted), shares(config, trusted)
        tokenizer = load_tokenizer()
        self.tokenizer = Tokenizer(
            tokenizer,
            max_tokens(config, tokenizer),
            pool_end=is_text_tower(config),
            as_siglip=is_siglip(config),
        )
        self._depth = depth(config)
        self.width = getattr(text_config(config), "hidden_size", 0)
        self.layers: Sequence[Layer] = ("static", *range(self._depth + 1))

    @abstractmethod
    def identify(self) -> Identity: ...

    @abstractmethod
    def load(self) -> Any:
        """Return the text network, ready to run."""

    @cached_property
    def _encoder(self) -> "Encoder":
        from align_eval.model_backends._hf.encoder import Encoder

        network = self.load()
        return Encoder(network, lambda: self._build_forward(network), self.settings.batch_size)

    @property
    def _sample(self) -> Ids:
        """A short text, on which the network is observed."""
        return self.tokenizer.rows([Stimulus("It is a dog.")])[0].ids

    def _build_forward(self, network: Any) -> "Forward":
        from align_eval.model_backends._hf.forward import Forward, self_check

        sample, name = self._sample, type(network).__name__
        try:
            forward = Forward(
                network, self._depth, sample, trust_hidden_states=self._is_verified, may_share=self._may_share
            )
            if not self._is_verified:
                self_check(forward, name, sample, self.tokenizer.limit)
        except AlignEvalError:
            raise
        except Exception as error:  # such as a model that also needs an image, or the boxes of a page
            raise AlignEvalError(f"{name} does not run on a text alone here: {error!r}") from error
        return forward

    def tokenize(self, stimuli: Sequence[Stimulus]) -> Sequence[Tokens]:
        return self.tokenizer.tokenize(stimuli)

    def vocabulary(self) -> set[str]:
        return self.tokenizer.vocabulary()

    def encode(
        self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]
    ) -> Mapping[Layer, Array | Sequence[Array | None]]:
        self._require_layers(layers)
        rows = self.tokenizer.rows(stimuli, truncate=self.settings.truncate)
        readable = [row for row in rows if row.pooled]
        if not readable:
            return {layer: [None] * len(rows) for layer in layers}
        vectors = self._encoder.encode(readable, layers)
        if len(readable) == len(rows):
            return vectors
        remaining = {layer: iter(vectors[layer]) for layer in layers}
        return {layer: [next(remaining[layer]) if row.pooled else None for row in rows] for layer in layers}

    def _require_layers(self, layers: Sequence[Layer]) -> None:
        for layer in layers:
            if layer not in self.layers:
                raise UsageError(f"There is no layer {layer}. The model has static and 0 to {self._depth}.")

    def close(self) -> None:
        if vars(self).pop("_encoder", None):
            free_memory()


def free_memory() -> None:
    """Release dropped weights. Hooks tie a network into reference cycles, and a GPU keeps what is freed."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
