"""The files of a Hugging Face checkpoint, in a folder or on the hub. Nothing here loads weights."""

import difflib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from align_eval._storage import digest, file_digest
from align_eval.core import AlignEvalError, UsageError
from align_eval.model_backends._hf.names import SHORT_NAMES, repo_id

# In transformers' own order of preference, so that the files digested are the files loaded.
_WEIGHTS = (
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
    online: bool = False
    trust_remote_code: bool = False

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
                raise UsageError(f"The folder '{target}' has no {marker}.")
            return cls(str(folder.resolve()), folder.resolve(), trust_remote_code=trust_remote_code)
        if folder.is_absolute() or target.startswith(".") or target.count("/") > 1 or folder.is_file():
            raise UsageError(f"There is no folder '{target}'.")
        name, _, pinned = target.partition("@")
        if pinned and revision and pinned != revision:
            raise UsageError(f"'{target}' was also given the revision '{revision}'. Name only one.")
        repo = repo_id(name)
        snapshot = _resolve(repo, pinned or revision or None, marker)
        return cls(repo, snapshot, snapshot.name, _hub_answers(repo, marker), trust_remote_code)

    @property
    def hub_arguments(self) -> dict[str, Any]:
        """What makes a `from_pretrained(self.source)` read this very commit."""
        return {
            "revision": self.commit,
            "local_files_only": not self.online,
            "trust_remote_code": self.trust_remote_code,
        }

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        with self._reading("config"):
            return AutoConfig.from_pretrained(self.source, **self.hub_arguments)

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with self._reading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(self.source, **self.hub_arguments)
        # With no files to read, transformers builds a tokenizer that maps every word to one token or none.
        files = {"tokenizer.json", *tokenizer.vocab_files_names.values()} - {"tokenizer_config.json"}
        if tokenizer.vocab_files_names and not any((self.folder / name).is_file() for name in files):
            raise UsageError(
                f"'{self.source}' has no tokenizer files. Name a tokenizer with --model-arg tokenizer=ID."
            )
        return tokenizer

    def computation(self) -> str:
        """A digest of what decides the hidden states, apart from the weights: the config and any code."""
        # The file's own keys, since the defaults of a config class grow with each release of transformers.
        settings = json.loads((self.folder / "config.json").read_bytes())
        code = sorted(self.folder.glob("*.py")) if self.trust_remote_code else []
        return digest([{key: settings[key] for key in settings.keys() - _INERT}, *map(file_digest, code)])

    @cached_property
    def weight_files(self) -> list[Path]:
        """Every file of weights, fetched."""
        named = getattr(self.config, "transformers_weights", None)
        first = self.first_of([named] if named else _WEIGHTS)
        if first.suffix != ".json":
            return [first]
        try:
            shards = set(json.loads(first.read_bytes())["weight_map"].values())
        except (ValueError, KeyError) as error:
            raise AlignEvalError(f"The index {first} is damaged: {error!r}") from error
        return [self.first_of([shard]) for shard in sorted(shards)]

    def weights_digest(self) -> str:
        return digest([file_digest(path) for path in self.weight_files])

    def first_of(self, names: Sequence[str]) -> Path:
        """The first of these files that the checkpoint has, fetched."""
        # One by one, because not every mirror of the hub can list a repository.
        from huggingface_hub import errors, hf_hub_download

        for name in names:
            if (self.folder / name).is_file():
                return self.folder / name
            if self.online:
                try:
                    return Path(hf_hub_download(self.source, name, revision=self.commit))
                except (errors.EntryNotFoundError, OSError) as error:
                    if _status(error) != 404:
                        raise AlignEvalError(f"Could not fetch {name} of '{self.source}': {error}") from error
        offline = " on this machine, and the hub cannot be reached" if self.commit and not self.online else ""
        raise AlignEvalError(f"'{self.source}' has no {' or '.join(names)}{offline}.")

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the parsers behind transformers raise anything, even a bare Exception
            if "trust_remote_code" in str(error):
                raise UsageError(
                    f"'{self.source}' runs code of its own. If you trust that code, "
                    "add --model-arg trust_remote_code=true."
                ) from error
            raise UsageError(f"Could not read the {part} of '{self.source}': {error}") from error


def listed(keys: Collection[str], most: int = 20) -> str:
    """The names of weights, for an error message."""
    rest = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ", ".join(sorted(keys)[:most]) + rest or "none"


def _resolve(repo: str, revision: str | None, marker: str) -> Path:
    """The cache folder of the commit that `revision` names; with no network, of the one last fetched."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo, marker, revision=revision)).parent
    except errors.GatedRepoError as error:
        raise UsageError(
            f"The model '{repo}' is gated. Ask for access on its page on the hub, then run `hf auth login`."
        ) from error
    except (errors.EntryNotFoundError, OSError, ValueError) as error:
        status = _status(error)
        if status == 403:
            problem = "the hub refuses access to it. It may be gated, or missing from this mirror"
        elif status in (401, 404) or isinstance(error, errors.HFValidationError):
            problem = f"it is neither a folder nor a public repository with a {marker}"
        else:
            problem = "it is not on this machine, and the hub cannot be reached"
        at = f" at revision '{revision}'" if revision else ""
        raise UsageError(f"The model '{repo}' was not found{at}: {problem}.{_suggestion(repo)}") from error


def _hub_answers(repo: str, marker: str) -> bool:
    """Asked once, so that a machine with no network does not wait on every optional file."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(repo, marker))
    except Exception:  # whatever the cause, what is on disk is all there is
        return False
    return True


def _status(error: BaseException) -> int | None:
    """The HTTP status behind a failed download."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return getattr(response, "status_code", None)


def _suggestion(repo: str) -> str:
    spelling = {name.lower(): name for name in SHORT_NAMES}
    close = difflib.get_close_matches(repo.rpartition("/")[2].lower(), spelling)
    if not close or repo in SHORT_NAMES.values():
        return ""
    return f" Did you mean {' or '.join(spelling[name] for name in close)}?"
