"""The files of a Hugging Face checkpoint, in a folder or on the hub. Nothing here loads weights."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from align_eval._storage import digest, file_digest
from align_eval.core import AlignEvalError, UsageError
from align_eval.model_backends._hf import hub
from align_eval.model_backends._hf.tokens import same_rules

TOKENIZER = "tokenizer.json"
# In transformers' own order of preference, so that the files digested are the files loaded.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Settings that cannot change a hidden state, so that editing one keeps the cached vectors.
_IGNORED_SETTINGS = {
    "_name_or_path",
    "architectures",
    "dtype",
    "finetuning_task",
    "gradient_checkpointing",
    "id2label",
    "label2id",
    "problem_type",
    "task_specific_params",
    "torch_dtype",
    "transformers_version",
    "use_cache",
}
_RELATIVE_IMPORT = re.compile(r"(?m)^\s*from\s+\.(\S+)\s+import")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint is a folder or one commit of a hub repository. Its files are fetched into `folder` as needed."""

    source: str
    """The repository's id, or the folder's resolved path."""
    folder: Path
    commit: str | None = None
    offline: str = ""
    """The reason why no more files can be fetched from the hub. It is empty if they can."""
    trust_remote_code: bool = False
    subfolder: str = ""
    """Where `folder` lies in `source`."""

    @classmethod
    def locate(
        cls, target: str, revision: str = "", *, trust_remote_code: bool = False, marker: str = "config.json"
    ) -> "Checkpoint":
        """Resolve `FOLDER`, `ID` or `ID@REVISION` to the place that holds the file `marker`."""
        if not target:
            raise UsageError("Name a model or a folder after the colon, as in hf:gpt2.")
        if (folder := Path(target).expanduser()).is_dir():
            if revision:
                raise UsageError(f"'{target}' is a folder, so it has no revision '{revision}'.")
            if not (folder / marker).is_file():
                raise hub.NotFound(f"The folder '{target}' has no {marker}.")
            return cls(str(folder.resolve()), folder.resolve(), trust_remote_code=trust_remote_code)
        if folder.is_absolute() or target.startswith(".") or target.count("/") > 1 or folder.is_file():
            raise UsageError(f"There is no folder '{target}'.")
        name, _, pinned = target.partition("@")
        if pinned and revision and pinned != revision:
            raise UsageError(f"'{target}' was also given the revision '{revision}'. Name only one.")
        repo = hub.repo_id(name)
        snapshot, offline = hub.resolve(repo, pinned or revision or None, marker)
        return cls(repo, snapshot, snapshot.name, offline, trust_remote_code)

    def part(self, path: str) -> "Checkpoint":
        """The checkpoint in a subfolder of this one."""
        return (
            replace(self, folder=self.folder / path, subfolder=f"{self.subfolder}{path}/") if path else self
        )

    @property
    def online(self) -> bool:
        return bool(self.commit) and not self.offline

    @property
    def hub_arguments(self) -> dict[str, Any]:
        """The arguments with which `from_pretrained(self.source)` reads exactly this commit."""
        return {
            "revision": self.commit,
            "local_files_only": not self.online,
            "trust_remote_code": self.trust_remote_code,
        } | ({"subfolder": self.subfolder.rstrip("/")} if self.subfolder else {})

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        with self._reading("config"):
            return AutoConfig.from_pretrained(self.source, **self.hub_arguments)

    def tokenizer(self) -> Any:
        """The tokenizer that is saved in tokenizer.json, or else the one that transformers builds.

        Where both have the same rules, the built one is used, because its digest is part of the cache key.
        """
        built = self.built_tokenizer()
        saved = self.saved_if_different(built)
        return built if saved is None else saved

    def saved_if_different(self, built: Any) -> Any:
        """The saved tokenizer, if there is one and it has other rules than `built`; else `None`."""
        if not self.find(TOKENIZER):
            return None
        saved = self.saved_tokenizer()
        if hasattr(built, "backend_tokenizer") and same_rules(
            built.backend_tokenizer, saved.backend_tokenizer
        ):
            return None
        if not saved.unk_token and built.unk_token in saved.get_vocab():  # many leave it to the class
            saved.unk_token = built.unk_token
        return saved

    def saved_tokenizer(self) -> Any:
        from transformers import PreTrainedTokenizerFast

        with self._reading("tokenizer"):
            self.first_of([TOKENIZER])
            return PreTrainedTokenizerFast.from_pretrained(self.source, **self.hub_arguments)

    def built_tokenizer(self) -> Any:
        """The tokenizer that transformers builds, by the rules of the class that the checkpoint names."""
        from transformers import AutoTokenizer

        with self._reading("tokenizer"):
            # If mistral-common is installed, transformers prefers its tokenizer, which gives no offsets.
            tokenizer = AutoTokenizer.from_pretrained(self.source, mistral_format=False, **self.hub_arguments)
        # With no files to read, transformers builds a tokenizer that maps every word to one token or none.
        files = {TOKENIZER, "tekken.json", *tokenizer.vocab_files_names.values()} - {"tokenizer_config.json"}
        if tokenizer.vocab_files_names and not any((self.folder / name).is_file() for name in files):
            raise UsageError(
                f"'{self.source}' has no tokenizer files{self._offline_note}. "
                "Name a tokenizer with --model-arg tokenizer=ID."
            )
        return tokenizer

    def config_digest(self) -> str:
        """A digest of what decides the hidden states, apart from the weights: the config and its own code."""
        # The file's own keys, since the defaults of a config class grow with each release of transformers.
        settings = self.read("config.json")
        self.code_digests(
            name for name in self._remote_classes if "--" not in name
        )  # so that it is all in the folder
        code = sorted(self.folder.glob("*.py")) if self.trust_remote_code else []
        return digest(
            [{key: settings[key] for key in settings.keys() - _IGNORED_SETTINGS}, *map(file_digest, code)]
        )

    def external_code_digests(self) -> list[str]:
        """The digests of the code that the config takes from other repositories."""
        return self.code_digests(name for name in self._remote_classes if "--" in name)

    @property
    def _remote_classes(self) -> list[str]:
        named = self.read("config.json").get("auto_map", {}) if self.trust_remote_code else {}
        network = named.get("AutoModel") or named.get("AutoModelForCausalLM")
        return list(filter(None, [named.get("AutoConfig"), network]))

    def code_digests(self, classes: Iterable[str]) -> list[str]:
        """Digest the file of each `[REPOSITORY--]MODULE.CLASS`, and the files that it imports."""
        digests = []
        for name in classes:
            repository, _, path = name.rpartition("--")
            modules = [path.partition(".")[0]]
            home = Checkpoint.locate(repository, marker=f"{modules[0]}.py") if repository else self
            for module in modules:
                if file := home.find(f"{module}.py"):  # Otherwise an installed package has it.
                    digests.append(file_digest(file))
                    imported = _RELATIVE_IMPORT.findall(file.read_text(encoding="utf-8"))
                    modules += sorted(set(imported) - set(modules))
        return digests

    @cached_property
    def weight_files(self) -> list[Path]:
        """Fetch every file of weights, and return their paths."""
        named = getattr(self.config, "transformers_weights", None)
        first = self.first_of([named] if named else WEIGHTS)
        if first.suffix != ".json":
            return [first]
        try:
            shards = set(json.loads(first.read_bytes())["weight_map"].values())
        except (ValueError, KeyError) as error:
            raise AlignEvalError(f"The index {first} is damaged: {error!r}") from error
        return [self.first_of([shard]) for shard in sorted(shards)]

    def weights_digest(self) -> str:
        return digest([file_digest(path) for path in self.weight_files])

    def has(self, name: str) -> bool:
        """Whether the checkpoint has this file, without fetching it."""
        here = (self.folder / name).is_file()
        return here or (self.online and hub.has(self.source, self.commit, self.subfolder + name))

    def find(self, name: str) -> Path | None:
        """Fetch a file and return its path, or `None` if the checkpoint has no such file."""
        if (self.folder / name).is_file():
            return self.folder / name
        return hub.fetch(self.source, self.commit, self.subfolder + name) if self.online else None

    def first_of(self, names: Sequence[str]) -> Path:
        """Fetch the first of these files that the checkpoint has, and return its path."""
        if path := next(filter(None, map(self.find, names)), None):
            return path
        raise AlignEvalError(
            f"'{self.source}' has no {self.subfolder}{' or '.join(names)}{self._offline_note}."
        )

    def read(self, name: str) -> Any:
        """Parse a JSON file. A missing file gives an empty dictionary."""
        path = self.find(name)
        with self._reading(name):
            return json.loads(path.read_bytes()) if path else {}

    @property
    def _offline_note(self) -> str:
        return f" on this machine, and {self.offline}" if self.offline else ""

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the parsers behind transformers raise anything, even a bare Exception
            if hub.status(error) == 429:
                raise UsageError(
                    f"Could not fetch the {part} of '{self.source}': {hub.RATE_LIMIT}."
                ) from error
            if "trust_remote_code" in str(error):
                raise UsageError(
                    f"'{self.source}' runs code of its own. If you trust that code, "
                    "add --model-arg trust_remote_code=true."
                ) from error
            raise UsageError(
                f"Could not read the {part} of '{self.source}'{self._offline_note}: {error}"
            ) from error


def key_list(keys: Collection[str], most: int = 20) -> str:
    """Join the names of weights for an error message."""
    rest = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ", ".join(sorted(keys)[:most]) + rest or "none"
