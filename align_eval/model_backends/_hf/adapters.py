"""PEFT adapters, such as LoRA, on top of a checkpoint."""

import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from align_eval._storage import digest, file_digest
from align_eval.core import AlignEvalError, UsageError
from align_eval.model_backends._hf.checkpoint import TOKENIZER, Checkpoint, key_list

CONFIG = "adapter_config.json"
WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_IGNORED_SETTINGS = {"auto_mapping", "base_model_name_or_path", "inference_mode", "peft_version", "revision"}
_PEFT_PREFIX = "base_model.model."
_EMBEDDINGS = re.compile(r"embed|\.(wte|shared)\.")


class Adapter:
    def __init__(self, files: Checkpoint) -> None:
        if not find_spec("peft"):
            raise UsageError("An adapter needs the peft package: pip install 'align-eval[peft]'.")
        self.files, self.settings = files, files.read(CONFIG)
        refuse_prompt_tuning(self.settings)

    @cached_property
    def _weights(self) -> Path:
        return self.files.first_of(WEIGHTS)

    def weights_digest(self) -> str:
        return file_digest(self._weights)

    def config_digest(self) -> str:
        settings = {key: value for key, value in self.settings.items() if key not in _IGNORED_SETTINGS}
        if isinstance(targets := settings.get("target_modules"), list):
            settings["target_modules"] = sorted(targets)  # peft writes a set, in any order
        return digest(settings)

    def adds_tokens(self, base: Checkpoint) -> bool:
        """Whether it was saved with a tokenizer that has more tokens than its base's, and with embeddings."""
        if not self.files.has("tokenizer_config.json") or not self.files.has(TOKENIZER):
            return False
        if self.files.saved_tokenizer().get_vocab().keys() <= base.tokenizer().get_vocab().keys():
            return False
        import peft

        return any(map(_EMBEDDINGS.search, peft.load_peft_weights(str(self._weights.parent), device="cpu")))

    def apply(self, model: Any, network: Any) -> None:
        """Add the adapter's layers to a model that has no head, of which `network` is the part in use."""
        import peft
        import torch

        folder = str(self._weights.parent)
        try:
            weights = peft.load_peft_weights(folder, device="cpu")
            for key in [key for key in weights if ".modules_to_save." in key]:
                # Resized embeddings are saved twice, and peft would report this copy as unused.
                weights.setdefault(key.replace(".modules_to_save.", "."), weights.pop(key))
            _resize_embeddings(model, network, weights)
            # An adapter names its layers from the top of the model that was trained, which may have had a
            # head. A stand-in for that model lets the names match.
            name = model.base_model_prefix
            had_head = not hasattr(model, name) and any(
                k.startswith(f"{_PEFT_PREFIX}{name}.") for k in weights
            )
            host = torch.nn.ModuleDict({name: model}) if had_head else model
            before = {id(parameter) for parameter in network.parameters()}
            adapted = peft.PeftModel(host, peft.PeftConfig.from_pretrained(folder))
            report = peft.set_peft_model_state_dict(adapted, weights)
        except Exception as error:  # each kind of adapter has errors of its own
            raise AlignEvalError(f"Could not apply the adapter '{self.files.source}': {error!r}") from error
        # peft leaves a layer that it has no weights for as it was made, and says nothing.
        added = {id(parameter) for parameter in network.parameters()} - before
        parameters = dict(adapted.named_parameters())
        missing = [key for key in report.missing_keys if id(parameters.get(key)) in added]
        parts = tuple(f"{_PEFT_PREFIX}{part}." for part, _ in host.named_children())
        if missing or any(key.startswith(parts) for key in report.unexpected_keys):
            raise AlignEvalError(
                f"The adapter '{self.files.source}' does not fit the model. It lacks: {key_list(missing)}. "
                f"It holds unused keys: {key_list(report.unexpected_keys)}."
            )


def _resize_embeddings(model: Any, network: Any, weights: dict[str, Any]) -> None:
    """Make room for the embedding matrix that peft saves whole when tokens were added. It replaces every row."""
    embedding = network.get_input_embeddings()
    names = [f".{name}." for name, part in model.named_modules(remove_duplicate=False) if part is embedding]
    for key, matrix in weights.items():
        is_the_matrix = key.endswith(".weight") and any(name in key for name in names)
        if (
            is_the_matrix
            and matrix.shape[1:] == embedding.weight.shape[1:]
            and len(matrix) != len(embedding.weight)
        ):
            model.resize_token_embeddings(len(matrix), mean_resizing=False)
            return


def refuse_prompt_tuning(settings: dict[str, Any]) -> None:
    if settings.get("num_virtual_tokens") or settings.get("alora_invocation_tokens"):
        raise UsageError(
            "Adapters that act through the prompt (prompt tuning, prefix tuning, activated LoRA) are not "
            "supported. Those that change weights, such as LoRA, are."
        )
