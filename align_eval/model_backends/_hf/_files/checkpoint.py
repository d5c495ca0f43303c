"""The files of a Hugging Face checkpoint, in a folder or on the hub. Nothing here loads weights."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from align_eval._storage import digest, file_digest
from align_eval.core import AlignEvalError, UsageError
from align_eval.model_backends._hf._files import hub
from align_eval.model_backends._hf._files.names import repo_id
from align_eval.model_backends._hf._files.tokenizer_rules import same_rules

TOKENIZER = "tokenizer.json"
# In transformers' own order of preference, so that the files digested are the files loaded.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Settings that cannot change a hidden state, so that editing one keeps the cached vectors.
_INERT = {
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


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or one commit of a hub repository, whose files are fetched into `folder` as needed."""

    source: str
    """The repository's id, or the folder's resolved path."""
    folder: Path
    commit: str | None = None
    offline: str = ""
    """Why the hub gives no more files, if it does not."""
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
                raise hub.Absent(f"The folder '{target}' has no {marker}.")
            return cls(str(folder.resolve()), folder.resolve(), trust_remote_code=trust_remote_code)
        if folder.is_absolute() or target.startswith(".") or target.count("/") > 1 or folder.is_file():
            raise UsageError(f"There is no folder '{target}'.")
        name, _, pinned = target.partition("@")
        if pinned and revision and pinned != revision:
            raise UsageError(f"'{target}' was also given the revision '{revision}'. Name only one.")
        repo = repo_id(name)
        snapshot, offline = hub.resolve(repo, pinned or revision or None, marker)
        return cls(repo, snapshot, snapshot.name, offline, trust_remote_code)

    def part(self, path: str) -> "Checkpoint":
        """What lies in a folder of this one."""
        return (
            replace(self, folder=self.folder / path, subfolder=f"{self.subfolder}{path}/") if path else self
        )

    @property
    def online(self) -> bool:
        return bool(self.commit) and not self.offline

    @property
    def hub_arguments(self) -> dict[str, Any]:
        """What makes a `from_pretrained(self.source)` read this very commit."""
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
        """The one in tokenizer.json, if there is such a file.

        Where transformers' class has the same rules, the class's is used, because its digest keys the cache.
        """
        built = self.built_tokenizer()
        saved = self.overruling(built)
        return built if saved is None else saved

    def overruling(self, built: Any) -> Any:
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
        """The one that transformers builds, by the rules of the class that the checkpoint names."""
        from transformers import AutoTokenizer

        with self._reading("tokenizer"):
            # If mistral-common is installed, transformers prefers its tokenizer, which gives no offsets.
            tokenizer = AutoTokenizer.from_pretrained(self.source, mistral_format=False, **self.hub_arguments)
        # With no files to read, transformers builds a tokenizer that maps every word to one token or none.
        files = {TOKENIZER, "tekken.json", *tokenizer.vocab_files_names.values()} - {"tokenizer_config.json"}
        if tokenizer.vocab_files_names and not any((self.folder / name).is_file() for name in files):
            raise UsageError(
                f"'{self.source}' has no tokenizer files{self._here}. "
                "Name a tokenizer with --model-arg tokenizer=ID."
            )
        return tokenizer

    def computation(self) -> str:
        """A digest of what decides the hidden states, apart from the weights: the config and its own code."""
        # The file's own keys, since the defaults of a config class grow with each release of transformers.
        settings = self.read("config.json")
        self.code(name for name in self._classes if "--" not in name)  # so that it is all in the folder
        code = sorted(self.folder.glob("*.py")) if self.trust_remote_code else []
        return digest([{key: settings[key] for key in settings.keys() - _INERT}, *map(file_digest, code)])

    def foreign_code(self) -> list[str]:
        """The digests of the code that the config takes from other repositories."""
        return self.code(name for name in self._classes if "--" in name)

    @property
    def _classes(self) -> list[str]:
        named = self.read("config.json").get("auto_map", {}) if self.trust_remote_code else {}
        network = named.get("AutoModel") or named.get("AutoModelForCausalLM")
        return list(filter(None, [named.get("AutoConfig"), network]))

    def code(self, classes: Iterable[str]) -> list[str]:
        """The digests of the files behind each `[REPOSITORY--]MODULE.CLASS`, and of those that they import."""
        from transformers.dynamic_module_utils import get_relative_imports

        digests = []
        for name in classes:
            repository, _, path = name.rpartition("--")
            modules = [path.partition(".")[0]]
            home = Checkpoint.locate(repository, marker=f"{modules[0]}.py") if repository else self
            for module in modules:
                if file := home.find(f"{module}.py"):  # else it is of an installed package
                    digests.append(file_digest(file))
                    modules += sorted(set(get_relative_imports(file)) - set(modules))
        return digests

    @cached_property
    def weight_files(self) -> list[Path]:
        """Every file of weights, fetched."""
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
        """Whether there is such a file. It is not fetched."""
        here = (self.folder / name).is_file()
        return here or (self.online and hub.has(self.source, self.commit, self.subfolder + name))

    def find(self, name: str) -> Path | None:
        """The file, fetched, if there is one."""
        if (self.folder / name).is_file():
            return self.folder / name
        return hub.fetch(self.source, self.commit, self.subfolder + name) if self.online else None

    def first_of(self, names: Sequence[str]) -> Path:
        """The first of these files that the checkpoint has, fetched."""
        if path := next(filter(None, map(self.find, names)), None):
            return path
        raise AlignEvalError(f"'{self.source}' has no {self.subfolder}{' or '.join(names)}{self._here}.")

    def read(self, name: str) -> Any:
        """What a JSON file holds; empty if there is no such file."""
        path = self.find(name)
        with self._reading(name):
            return json.loads(path.read_bytes()) if path else {}

    @property
    def _here(self) -> str:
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
            raise UsageError(f"Could not read the {part} of '{self.source}'{self._here}: {error}") from error


def listed(keys: Collection[str], most: int = 20) -> str:
    """The names of weights, for an error message."""
    rest = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ", ".join(sorted(keys)[:most]) + rest or "none"
