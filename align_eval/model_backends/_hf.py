"""The `hf:` backend."""

from types import MappingProxyType
from typing import Any

from align_eval.core import Identity, Model, Options, Settings, UsageError
from align_eval.model_backends._architecture import size
from align_eval.model_backends._checkpoint import Checkpoint
from align_eval.model_backends._transformer import Transformer

_DTYPES = ("float32", "bfloat16", "float16")


class HuggingFace:
    """A Hugging Face encoder or decoder: hf:ID, hf:ID@REVISION or hf:FOLDER."""

    name = "hf"
    options: Options = MappingProxyType(
        {"revision": "", "trust_remote_code": False, "tokenizer": "", "device_map": ""}
    )

    def open(self, target: str, settings: Settings) -> Model:
        return Pretrained(target, settings)


class Pretrained(Transformer):
    def __init__(self, target: str, settings: Settings) -> None:
        if settings.dtype not in _DTYPES:
            raise UsageError.unknown("dtype", settings.dtype, _DTYPES)
        options = settings.options
        trust = options["trust_remote_code"]
        self.checkpoint = words = Checkpoint.locate(target, options["revision"], trust_remote_code=trust)
        config = self.checkpoint.config
        if options["tokenizer"]:
            words = Checkpoint.locate(
                options["tokenizer"], trust_remote_code=trust, marker="tokenizer_config.json"
            )
        super().__init__(config, words.tokenizer(), settings)

    def identify(self) -> Identity:
        checkpoint = self.checkpoint
        return Identity(
            checkpoint.weights_digest(),
            variant={
                "config": checkpoint.computation(),
                "tokenizer": self.tokenizer.digest(),
                "dtype": self.settings.dtype,
            },
            source=checkpoint.source,
            about={
                "revision": checkpoint.commit,
                "dtype": self.settings.dtype,
                "architecture": checkpoint.config.model_type,
                **size(checkpoint.config, checkpoint.weight_files),
            },
        )

    def load(self) -> Any:
        from align_eval.model_backends._loading import load

        return load(self.checkpoint, self.settings)
