"""The backends that run a checkpoint on transformers: `hf:`, `clip:` and `untrained:`."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import Any

from align_eval._storage import digest
from align_eval.core import Array, Identity, Layer, Model, Options, Settings, Stimulus, UsageError
from align_eval.core._models import Encoded, Wanted
from align_eval.model_backends import _cache_versions
from align_eval.model_backends._hf import adapters, fit, hub
from align_eval.model_backends._hf.architecture import has_scales, is_text_tower, size, streams
from align_eval.model_backends._hf.checkpoint import TOKENIZER, WEIGHTS, Checkpoint
from align_eval.model_backends._hf.transformer import Transformer

_log = logging.getLogger("align_eval")
_DTYPES = ("float32", "bfloat16", "float16")
_DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")
_OPTIONS = {"revision": "", "trust_remote_code": False, "tokenizer": ""}


class HuggingFace:
    """A Hugging Face encoder or decoder: hf:ID, hf:ID@REVISION or hf:FOLDER."""

    name = "hf"
    options: Options = MappingProxyType({**_OPTIONS, "adapter": "", "device_map": ""})

    def open(self, target: str, settings: Settings) -> Model:
        if (device_map := settings.options["device_map"]) and device_map not in _DEVICE_MAPS:
            raise UsageError.unknown("device_map", device_map, _DEVICE_MAPS)
        named = settings.options["adapter"]
        if not _is_adapter(files := _locate_model_or_adapter(target, settings)):
            adapter = Checkpoint.locate(named, marker=adapters.CONFIG) if named else None
            return Streamable(files, settings, adapters.Adapter(adapter) if adapter else None)
        # An adapter that peft saved names its base model.
        saved_adapter = adapters.Adapter(files)
        base = saved_adapter.settings.get("base_model_name_or_path")
        if named or not base:
            raise UsageError(f"'{target}' is an adapter. Name its base model, and pass it as adapter=.")
        revision = saved_adapter.settings.get("revision") or ""
        return Streamable(
            Checkpoint.locate(base, revision, trust_remote_code=files.trust_remote_code),
            settings,
            saved_adapter,
        )

    def gpus(self, settings: Settings) -> int:
        """A device map uses a GPU whatever the device is set to."""
        return int(settings.device != "cpu" or bool(settings.options["device_map"]))

    def wraps(self, live: tuple[Any, ...]) -> bool:
        """Any model that comes with a tokenizer is taken for one of transformers'."""
        return len(live) == 2

    def wrap(self, model: Any, tokenizer: Any, settings: Settings) -> Model:
        """Wrap a model that is already in memory. It runs on its own device and in its own dtype."""
        from align_eval.model_backends._hf.live import Live

        return Live(model, tokenizer, settings)


class Clip:
    """The text tower of a CLIP or SigLIP model: clip:ID or clip:FOLDER."""

    name = "clip"
    options: Options = MappingProxyType({**_OPTIONS, "projection": False})

    def open(self, target: str, settings: Settings) -> Model:
        model = Pretrained(locate_checkpoint(target, settings), settings)
        if not is_text_tower(config := model.checkpoint.config):
            raise UsageError(
                f"'{target}' is a {config.model_type} model, not CLIP or SigLIP. Did you mean hf:{target}?"
            )
        return model


class UntrainedControl:
    """A control: the architecture and tokenizer of untrained:ID, with fresh weights."""

    name = "untrained"
    options: Options = MappingProxyType({**_OPTIONS, "seed": 0})

    def open(self, target: str, settings: Settings) -> Model:
        return Untrained(locate_checkpoint(target, settings), settings)


def locate_checkpoint(target: str, settings: Settings, marker: str = "config.json") -> Checkpoint:
    revision, trust = settings.options["revision"], settings.options["trust_remote_code"]
    return Checkpoint.locate(target, revision, trust_remote_code=trust, marker=marker)


def _locate_model_or_adapter(target: str, settings: Settings) -> Checkpoint:
    """Locate a model's files, or else an adapter's."""
    try:
        return locate_checkpoint(target, settings)
    except hub.NotFound:
        with suppress(hub.NotFound):
            return locate_checkpoint(target, settings, adapters.CONFIG)
        raise


def _is_adapter(files: Checkpoint) -> bool:
    """Many adapters come with a copy of their base model's config, so the weights decide."""
    return not any(map(files.has, WEIGHTS)) and files.has(adapters.CONFIG)


class _CheckpointModel(Transformer):
    def __init__(
        self, checkpoint: Checkpoint, settings: Settings, tokenizer_files: Checkpoint | None = None
    ) -> None:
        if settings.dtype not in _DTYPES:
            raise UsageError.unknown("dtype", settings.dtype, _DTYPES)
        self.checkpoint, self.tokenizer_files = checkpoint, tokenizer_files or checkpoint
        config, other = checkpoint.config, settings.options["tokenizer"]
        if other and other != TOKENIZER:
            trust = checkpoint.trust_remote_code
            self.tokenizer_files = Checkpoint.locate(
                other, trust_remote_code=trust, marker="tokenizer_config.json"
            )
        tokenizer = (
            self.tokenizer_files.saved_tokenizer if other == TOKENIZER else self.tokenizer_files.tokenizer
        )
        super().__init__(config, tokenizer, settings)

    def shortage(self) -> str:
        return fit.shortage(self.checkpoint, self.settings)

    def _cache_version(self) -> dict[str, Any]:
        version = dict(_cache_versions.of_architecture(self.checkpoint.config, verified=self._is_verified))
        code = self.checkpoint.external_code_digests()
        return version | ({"code": digest(code)} if code else {})

    def _identity(self, weights: str, source: str, variant: Options, about: Options) -> Identity:
        checkpoint, dtype = self.checkpoint, self.settings.dtype
        projection = {"projection": bool(self.settings.options.get("projection"))}
        common = {"dtype": dtype, **(projection if is_text_tower(checkpoint.config) else {})}
        return Identity(
            weights,
            variant={"config": checkpoint.config_digest(), "tokenizer": self.tokenizer.digest()}
            | {**common, **variant},
            source=source,
            about={"revision": checkpoint.commit, "architecture": checkpoint.config.model_type}
            | {**common, **about},
            cache_version=self._cache_version(),
            breaks_results=True,
        )


class Pretrained(_CheckpointModel):
    def __init__(
        self, checkpoint: Checkpoint, settings: Settings, adapter: adapters.Adapter | None = None
    ) -> None:
        tokenizer_files = None
        if adapter and not settings.options["tokenizer"] and adapter.adds_tokens(checkpoint):
            tokenizer_files = adapter.files
        super().__init__(checkpoint, settings, tokenizer_files)
        self._adapter = adapter
        # transformers would apply it or not, depending on whether peft happens to be installed.
        if (self.checkpoint.folder / adapters.CONFIG).exists():
            raise UsageError(
                f"'{checkpoint.source}' holds both a model and an adapter. Put them in two folders."
            )

    def caveats(self) -> list[str]:
        if not self.checkpoint.has("modules.json"):
            return []
        return [
            "this reads the hidden states of a sentence-transformers model, without its pooling, dense layers "
            f"or prompts. For the embeddings that its users get, name it st:{self.checkpoint.source}."
        ]

    def identify(self) -> Identity:
        checkpoint, adapter = self.checkpoint, self._adapter
        about = size(checkpoint.config, checkpoint.weight_files)
        if not adapter:
            return self._identity(checkpoint.weights_digest(), checkpoint.source, {}, about)
        return self._identity(
            digest([checkpoint.weights_digest(), adapter.weights_digest()]),
            f"{checkpoint.source} with {adapter.files.source}",
            {"adapter": adapter.config_digest()},
            {**about, "adapter": adapter.settings.get("peft_type"), "adapter_revision": adapter.files.commit},
        )

    def _cache_version(self) -> dict[str, Any]:
        version = super()._cache_version()
        if has_scales(self.checkpoint.weight_files):
            version |= _cache_versions.of_scaled_weights(self.checkpoint.config)
        return version

    def load(self) -> Any:
        from align_eval.model_backends._hf.loading import pretrained

        return pretrained(self.checkpoint, self._adapter, self.settings)


class Streamable(Pretrained):
    """A model that is loaded whole where it fits, and is otherwise read block by block."""

    @cached_property
    def _obstacle(self) -> str:
        """Why it cannot be read block by block. It is empty if it can."""
        config = self.checkpoint.config
        if self.settings.options["device_map"]:
            return "a device_map is set"
        if getattr(config, "quantization_config", None):
            return "its weights are quantised"
        if not streams(config, self.checkpoint.trust_remote_code):
            return f"that is not verified for the architecture '{config.model_type}'"
        return ""

    @cached_property
    def _is_streamed(self) -> bool:
        return not self._obstacle and fit.is_better_streamed(self.checkpoint, self.settings)

    def shortage(self) -> str:
        return fit.shortage(
            self.checkpoint, self.settings, streamed=not self._obstacle, obstacle=self._obstacle
        )

    def stream(self, wanted: Wanted, folder: Path) -> Iterator[Encoded | float] | None:
        if all(layer == "static" for layers in wanted.values() for layer in layers):
            return None if self._obstacle else self._block_by_block(wanted, folder)
        if not self._is_streamed:
            return None
        _log.info("%s is read block by block, to fit the memory.", self.checkpoint.source)
        return self._block_by_block(wanted, folder)

    def encode(
        self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]
    ) -> Mapping[Layer, Array | Sequence[Array | None]]:
        if not self._is_streamed:
            return super().encode(stimuli, layers)
        self._require_layers(layers)
        found: dict[Layer, dict[Stimulus, Array | None]] = {layer: {} for layer in layers}
        with tempfile.TemporaryDirectory() as folder:
            for piece in self._block_by_block(dict.fromkeys(stimuli, layers), Path(folder)):
                if not isinstance(piece, float):
                    shown, by_layer = piece
                    for layer, vectors in by_layer.items():
                        found[layer].update(zip(shown, vectors, strict=True))
        return {layer: [found[layer][shown] for shown in stimuli] for layer in layers}

    def _block_by_block(self, wanted: Wanted, folder: Path) -> Iterator[Encoded | float]:
        from align_eval.model_backends._hf.batches import BatchLimit
        from align_eval.model_backends._hf.blocks import Parts, Stepper
        from align_eval.model_backends._hf.encoder import require_known_ids, static_vectors
        from align_eval.model_backends._hf.streaming import ROWS_AT_ONCE, Stream

        stimuli, rows = [], []
        for shown, row in zip(
            wanted, self.tokenizer.rows(list(wanted), truncate=self.settings.truncate), strict=True
        ):
            if row.pooled:
                stimuli.append(shown)
                rows.append(row)
            else:
                yield [shown], {layer: [None] for layer in wanted[shown]}
        if not rows:
            return
        parts = Parts(self.checkpoint, self._adapter, self.settings)
        shell = parts.shell()
        require_known_ids(shell, rows)
        static = [number for number, shown in enumerate(stimuli) if "static" in wanted[shown]]
        for start in range(0, len(static), ROWS_AT_ONCE):
            numbers = static[start : start + ROWS_AT_ONCE]
            yield [stimuli[n] for n in numbers], {"static": static_vectors(shell, [rows[n] for n in numbers])}
        hidden = [{layer for layer in wanted[shown] if layer != "static"} for shown in stimuli]
        if any(hidden):
            stepper = Stepper(parts, shell, self._build_forward, self._sample)
            limit = BatchLimit.on(parts.device, self.settings.batch_size)
            for piece in Stream(stepper, rows, hidden, limit).run(folder):
                if isinstance(piece, float):
                    yield piece
                else:
                    yield [stimuli[n] for n in piece.rows], {piece.layer: piece.vectors}


class Untrained(_CheckpointModel):
    def identify(self) -> Identity:
        seed = self.settings.options["seed"]
        # A release of either library may draw other weights from the same seed.
        versions = [metadata.version(package) for package in ("torch", "transformers")]
        return self._identity(
            digest(["untrained", self.checkpoint.config_digest(), seed, *versions]),
            f"{self.checkpoint.source} untrained from seed {seed}",
            {},
            {"control": True, "seed": seed},
        )

    def load(self) -> Any:
        from align_eval.model_backends._hf.loading import untrained

        return untrained(self.checkpoint, self.settings, fit.disk_for_drawing(self.checkpoint, self.settings))
