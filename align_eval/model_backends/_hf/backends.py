"""The backends that run a checkpoint on transformers: `hf:`, `clip:` and `untrained:`."""

from importlib import metadata
from pathlib import Path
from types import MappingProxyType
from typing import Any

from align_eval._storage import digest
from align_eval.core import Identity, Model, Options, Settings, UsageError
from align_eval.model_backends._hf import adapters
from align_eval.model_backends._hf.architecture import is_clip, size
from align_eval.model_backends._hf.checkpoint import Checkpoint
from align_eval.model_backends._hf.transformer import Transformer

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
        folder = Path(target).expanduser()
        if not (target and (folder / adapters.CONFIG).is_file()) or (folder / "config.json").exists():
            named = settings.options["adapter"]
            return Pretrained(target, settings, adapters.Adapter(named) if named else None)
        # A folder that peft saved names its own base model.
        adapter = adapters.Adapter(target)
        base = adapter.settings.get("base_model_name_or_path")
        if settings.options["adapter"] or not base:
            raise UsageError(f"'{target}' is an adapter. Name its base model, and pass it as adapter=.")
        revision = adapter.settings.get("revision")
        return Pretrained(f"{base}@{revision}" if revision else base, settings, adapter)

    def wrap(self, model: Any, tokenizer: Any, settings: Settings) -> Model:
        """A model that is already in memory. It runs on its own device and in its own dtype."""
        from align_eval.model_backends._hf.live import Live

        return Live(model, tokenizer, settings)


class Clip:
    """The text tower of a CLIP model: clip:ID or clip:FOLDER."""

    name = "clip"
    options: Options = MappingProxyType({**_OPTIONS, "projection": False})

    def open(self, target: str, settings: Settings) -> Model:
        model = Pretrained(target, settings)
        if not is_clip(config := model.checkpoint.config):
            raise UsageError(
                f"'{target}' is a {config.model_type} model, not CLIP. Did you mean hf:{target}?"
            )
        return model


class UntrainedControl:
    """A control: the architecture and tokenizer of untrained:ID, with fresh weights."""

    name = "untrained"
    options: Options = MappingProxyType({**_OPTIONS, "seed": 0})

    def open(self, target: str, settings: Settings) -> Model:
        return Untrained(target, settings)


class _FromCheckpoint(Transformer):
    def __init__(self, target: str, settings: Settings) -> None:
        if settings.dtype not in _DTYPES:
            raise UsageError.unknown("dtype", settings.dtype, _DTYPES)
        trust = settings.options["trust_remote_code"]
        self.checkpoint = Checkpoint.locate(target, settings.options["revision"], trust_remote_code=trust)
        config, words = self.checkpoint.config, self.checkpoint
        if other := settings.options["tokenizer"]:
            words = Checkpoint.locate(other, trust_remote_code=trust, marker="tokenizer_config.json")
        super().__init__(config, words.tokenizer(), settings)

    def _identity(self, weights: str, source: str, variant: Options, about: Options) -> Identity:
        checkpoint, dtype = self.checkpoint, self.settings.dtype
        readout = {"projection": bool(self.settings.options.get("projection"))}
        common = {"dtype": dtype, **(readout if is_clip(checkpoint.config) else {})}
        return Identity(
            weights,
            variant={"config": checkpoint.computation(), "tokenizer": self.tokenizer.digest()}
            | {**common, **variant},
            source=source,
            about={"revision": checkpoint.commit, "architecture": checkpoint.config.model_type}
            | {**common, **about},
        )


class Pretrained(_FromCheckpoint):
    def __init__(self, target: str, settings: Settings, adapter: adapters.Adapter | None = None) -> None:
        super().__init__(target, settings)
        self._adapter = adapter
        # transformers would apply it or not, depending on whether peft happens to be installed.
        if (self.checkpoint.folder / adapters.CONFIG).exists():
            raise UsageError(f"'{target}' holds both a model and an adapter. Put them in two folders.")

    def identify(self) -> Identity:
        checkpoint, adapter = self.checkpoint, self._adapter
        about = size(checkpoint.config, checkpoint.weight_files)
        if not adapter:
            return self._identity(checkpoint.weights_digest(), checkpoint.source, {}, about)
        return self._identity(
            digest([checkpoint.weights_digest(), adapter.weights_digest()]),
            f"{checkpoint.source} with {adapter.files.source}",
            {"adapter": adapter.computation()},
            {**about, "adapter": adapter.settings.get("peft_type"), "adapter_revision": adapter.files.commit},
        )

    def load(self) -> Any:
        from align_eval.model_backends._hf.loading import pretrained

        return pretrained(self.checkpoint, self._adapter, self.settings)


class Untrained(_FromCheckpoint):
    def identify(self) -> Identity:
        seed = self.settings.options["seed"]
        # A release of either library may draw other weights from the same seed.
        versions = [metadata.version(package) for package in ("torch", "transformers")]
        return self._identity(
            digest(["untrained", self.checkpoint.computation(), seed, *versions]),
            f"{self.checkpoint.source} untrained from seed {seed}",
            {},
            {"control": True, "seed": seed},
        )

    def load(self) -> Any:
        from align_eval.model_backends._hf.loading import untrained

        return untrained(self.checkpoint, self.settings)
