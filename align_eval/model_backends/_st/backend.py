"""`st:`, the embeddings that a sentence-transformers model gives its users."""

import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from align_eval.core import Array, Identity, Model, Options, Settings, Stimulus, Tokens, UsageError
from align_eval.model_backends import _cache_versions
from align_eval.model_backends._embedder import Embedder, whole_text
from align_eval.model_backends._hf import fit
from align_eval.model_backends._hf.architecture import max_tokens, size
from align_eval.model_backends._hf.tokens import Tokenizer
from align_eval.model_backends._hf.transformer import free_memory
from align_eval.model_backends._st.saved_model import SavedModel


class SentenceTransformers:
    """A sentence-transformers model's own embeddings: st:ID, st:ID@REVISION or st:FOLDER."""

    name = "st"
    options: Options = MappingProxyType(
        {"revision": "", "trust_remote_code": False, "prompt_name": "", "prompt": "", "truncate_dim": 0}
    )

    def open(self, target: str, settings: Settings) -> Model:
        return _Saved(target, settings)

    def wraps(self, live: tuple[Any, ...]) -> bool:
        return len(live) == 1 and _unwrapped(live[0]) is not None

    def wrap(self, model: Any, settings: Settings) -> Model:
        """Wrap a `SentenceTransformer` that is already in memory. It keeps its own device and dtype."""
        from align_eval.model_backends._hf.live import require_unsharded

        require_unsharded(model)
        return _Live(_unwrapped(model), settings)


def _unwrapped(model: Any) -> Any:
    """The `SentenceTransformer` that this is, or that DistributedDataParallel or torch.compile has wrapped."""
    # Whoever holds one has imported the library, which is slow to import.
    if not (library := sys.modules.get("sentence_transformers")):
        return None
    while model is not None and not isinstance(model, library.SentenceTransformer):
        children = getattr(model, "_modules", {})
        model = children.get("module", children.get("_orig_mod"))
    return model


class _Model(Embedder):
    def __init__(self, settings: Settings, defaults: Mapping[str, Any], tokenizer: Tokenizer | None) -> None:
        """`defaults` holds the model's `prompts`, `default_prompt_name` and `truncate_dim`."""
        self.settings, self._tokenizer = settings, tokenizer
        options, prompts = settings.options, defaults.get("prompts") or {}
        if options["prompt"] and options["prompt_name"]:
            raise UsageError("Give prompt or prompt_name, not both.")
        if (name := options["prompt_name"]) and name not in prompts:
            raise UsageError.unknown("prompt_name", name, prompts)
        if options["truncate_dim"] < 0:
            raise UsageError("truncate_dim is a width, so it cannot be negative.")
        self.encode_options: dict[str, Any] = {
            "prompt": options["prompt"] or prompts.get(name or defaults.get("default_prompt_name")) or "",
            "truncate_dim": options["truncate_dim"] or defaults.get("truncate_dim"),
        }
        if tokenizer:  # a model with no transformer in it has no tokens to show, and no limit on them
            self.tokenize = self._tokenize

    @abstractmethod
    def _embed(self, texts: list[str], lengths: Sequence[int]) -> Array: ...

    def _prompted(self, texts: Sequence[str]) -> list[Stimulus]:
        return [Stimulus(text and self.encode_options["prompt"] + text) for text in texts]

    def _tokenize(self, stimuli: Sequence[Stimulus]) -> list[Tokens]:
        assert self._tokenizer
        return self._tokenizer.tokenize(self._prompted([whole_text(stimulus) for stimulus in stimuli]))

    def embed(self, texts: list[str]) -> Array:
        lengths = [1] * len(texts)
        if self._tokenizer:  # the library would cut a long text in silence
            rows = self._tokenizer.rows(self._prompted(texts), truncate=self.settings.truncate)
            lengths = [len(row.ids) for row in rows]
        vectors = self._embed(texts, lengths)
        if (width := self.settings.options["truncate_dim"]) > vectors.shape[1]:
            raise UsageError(f"truncate_dim is {width}, and the model's vectors are {vectors.shape[1]} wide.")
        return vectors


class _Saved(_Model):
    def __init__(self, target: str, settings: Settings) -> None:
        self._saved = SavedModel(target, settings.options["revision"], settings.options["trust_remote_code"])
        first, tokenizer = self._saved.modules[0], None
        self._network = first.network
        self._saved_tokenizer = None
        """The saved tokenizer, if the library would build one with other rules."""
        if self._network and hasattr(library_tokenizer := first.files.built_tokenizer(), "backend_tokenizer"):
            self._saved_tokenizer = first.files.saved_if_different(library_tokenizer)
            limit = first.settings.get("max_seq_length") or max_tokens(
                self._network.config, library_tokenizer
            )
            tokenizer = Tokenizer(
                library_tokenizer if self._saved_tokenizer is None else self._saved_tokenizer,
                _limit(first.settings.get("processing_kwargs"), limit),
            )
        super().__init__(settings, self._saved.settings, tokenizer)

    def shortage(self) -> str:
        return fit.shortage(self._network, self.settings) if self._network else ""

    def identify(self) -> Identity:
        files, network, dtype = self._saved.files, self._network, {"dtype": self.settings.dtype}
        about: dict[str, Any] = {
            "revision": files.commit,
            "modules": [module.kind for module in self._saved.modules],
        }
        if network:
            about |= {"architecture": network.config.model_type, **size(network.config, network.weight_files)}
        tokens = {} if self._saved_tokenizer is None else {"tokenizer": "as saved"}
        return Identity(
            self._saved.weights_digest(),
            variant={"modules": self._saved.config_digest(), **tokens, **self.encode_options, **dtype},
            source=files.source,
            about=about | self.encode_options | dtype,
            cache_version=_cache_versions.of_attention(network.config) if network else {},
        )

    @cached_property
    def _model(self) -> Any:
        from align_eval.model_backends._st.running import load, tokenize_as

        model = load(self._saved, self.settings)
        if self._saved_tokenizer is not None:
            tokenize_as(self._saved_tokenizer.backend_tokenizer, model, self._saved)
        return model

    def _embed(self, texts: list[str], lengths: Sequence[int]) -> Array:
        from align_eval.model_backends._st.running import embed

        return embed(self._model, texts, lengths, self.settings.batch_size, self.encode_options)

    def close(self) -> None:
        if vars(self).pop("_model", None) is not None:
            free_memory()


class _Live(_Model):
    def __init__(self, model: Any, settings: Settings) -> None:
        import copy

        self._model, library_tokenizer = model, getattr(model, "tokenizer", None)
        has_offsets = hasattr(library_tokenizer, "backend_tokenizer")
        tokenizer = None
        if has_offsets:
            processing = [
                part.processing_kwargs for part in model.modules() if hasattr(part, "processing_kwargs")
            ]
            limit = min(
                (_limit(each, model.max_seq_length) for each in processing), default=model.max_seq_length
            )
            tokenizer = Tokenizer(copy.deepcopy(library_tokenizer), limit)
        defaults = {name: getattr(model, name) for name in ("prompts", "default_prompt_name", "truncate_dim")}
        super().__init__(settings, defaults, tokenizer)

    def identify(self) -> Identity:
        from align_eval.model_backends._hf.live import weights_digest

        dtype = {"dtype": str(self._model.dtype).removeprefix("torch.")}
        tokenizer_digest = self._tokenizer.digest() if self._tokenizer else None
        return Identity(
            weights_digest(self._model),
            variant={
                "modules": repr(self._model),
                "tokenizer": tokenizer_digest,
                **self.encode_options,
                **dtype,
            },
            about={
                "parameters": sum(parameter.numel() for parameter in self._model.parameters()),
                **self.encode_options,
                **dtype,
            },
        )

    def _embed(self, texts: list[str], lengths: Sequence[int]) -> Array:
        from align_eval.model_backends._hf.live import evaluation_mode
        from align_eval.model_backends._st.running import embed

        # Without a device, a trainer's other processes would take a share, and embed it in mixed precision.
        options = self.encode_options | {"device": self._model.device}
        with evaluation_mode(self._model):
            return embed(self._model, texts, lengths, self.settings.batch_size, options)


def _limit(processing_kwargs: Mapping[str, Any] | None, otherwise: Any) -> Any:
    """The tokens at which the library cuts a text. A `max_length` that it gives the tokenizer overrides the rest."""
    lengths = {name: group.get("max_length") for name, group in (processing_kwargs or {}).items() if group}
    limit = lengths.get("common") or lengths.get("text") or otherwise
    return min(filter(None, [limit, lengths.get("chat_template")]), default=None)
