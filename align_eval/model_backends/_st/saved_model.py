"""The files of a sentence-transformers model: a list of modules, each in a folder. Nothing here loads weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from align_eval._storage import digest, file_digest
from align_eval.core import UsageError
from align_eval.model_backends._hf import adapters
from align_eval.model_backends._hf.checkpoint import WEIGHTS, Checkpoint
from align_eval.model_backends._hf.hub import NotFound, repo_id

MODULES = "modules.json"
_NO_FILES = ("Normalize", "Dropout")
_TRANSFORMER_SETTINGS = [
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]


@dataclass(frozen=True)
class Module:
    kind: str
    files: Checkpoint
    routes: tuple[str, ...] = ()
    """The routes that lead to the module, from the outermost router in."""

    @property
    def route(self) -> str:
        """The route that a router takes in a plain `encode`, which names no task and gives it text."""
        routes, parameters = self.settings["structure"], self.settings["parameters"]
        mapped = parameters.get("route_mappings") or {}
        named = "text" if "text" in routes else parameters.get("default_route") or next(iter(routes))
        return str(mapped.get(str((None, "text"))) or mapped.get(str((None, None))) or named)

    def along(self, route: str) -> list["Module"]:
        """The modules along one of a router's routes."""
        names, types = self.settings["structure"][route], self.settings["types"]
        routes = (*self.routes, route)
        return [module for name in names for module in _modules(types[name], self.files.part(name), routes)]

    def bypassed(self) -> list["Module"]:
        """The modules of a router's other routes, if its mappings could send a text along them."""
        if self.kind != "Router" or not self.settings["parameters"].get("route_mappings"):
            return []
        return [
            module
            for route in self.settings["structure"]
            if route != self.route
            for module in self.along(route)
        ]

    @cached_property
    def network(self) -> Checkpoint | None:
        """The transformers checkpoint that the module runs, if it runs one."""
        if self.kind in (*_NO_FILES, "Pooling", "Dense", "StaticEmbedding", "Router"):
            return None
        if not any(map(self.files.has, WEIGHTS)) and self.files.has(adapters.CONFIG):
            base = self.files.read(adapters.CONFIG)["base_model_name_or_path"]
            return Checkpoint.locate(base, trust_remote_code=self.files.trust_remote_code)
        return self.files if {"model_type", "auto_map"} & self.files.read("config.json").keys() else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        if self.kind in _NO_FILES:
            return {}
        if self.kind in ("Pooling", "Dense"):  # without it the library would fall back on its defaults
            self.files.first_of(["config.json"])
        names = _TRANSFORMER_SETTINGS if self.network else [f"{self.kind.lower()}_config.json", "config.json"]
        return next(filter(None, map(self.files.read, names)), {})

    def weights(self) -> list[Path]:
        if self.kind in (*_NO_FILES, "Pooling"):
            return []
        if self.network is self.files:
            return self.files.weight_files
        own = next(filter(None, map(self.files.find, (*adapters.WEIGHTS, *WEIGHTS))), None)
        return [*(self.network.weight_files if self.network else ()), *filter(None, [own])]

    def configuration(self) -> list[Any]:
        """Everything besides the weights that decides the module's output."""
        if self.kind in (*_NO_FILES, "Pooling", "Dense"):
            return [self.kind, self.settings]
        names = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", adapters.CONFIG)
        files = [file_digest(path) for path in map(self.files.find, names) if path]
        code = [self.network.config_digest(), self.network.external_code_digests()] if self.network else []
        return [self.kind, self.settings, files, code]


class SavedModel:
    def __init__(self, target: str, revision: str, trust_remote_code: bool) -> None:
        name, at, pinned = target.partition("@")
        if (
            name
            and "/" not in repo_id(name)
            and not name.startswith(".")
            and not Path(target).expanduser().exists()
        ):
            target = f"sentence-transformers/{name}{at}{pinned}"  # as the library reads a bare name
        try:
            self.files = Checkpoint.locate(
                target, revision, trust_remote_code=trust_remote_code, marker=MODULES
            )
        except NotFound as error:
            raise UsageError(f"{error} A model that sentence-transformers did not save needs hf:.") from error
        self.settings = self.files.read("config_sentence_transformers.json")
        if (kind := self.settings.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
            raise UsageError(f"'{target}' is a {kind}, which gives no one dense vector for a text.")
        try:
            listed = [(entry["type"], entry["path"]) for entry in self.files.read(MODULES)]
            self.modules = [
                module for kind, path in listed for module in _modules(kind, self.files.part(path))
            ]
        except (KeyError, TypeError) as error:
            raise UsageError(f"The {MODULES} of '{target}' is not a list of modules: {error!r}") from error
        if not self.modules:
            raise UsageError(f"The {MODULES} of '{target}' lists no modules.")
        self._code = [kind for kind, _ in listed if not kind.startswith("sentence_transformers.")]

    @cached_property
    def _fingerprinted_modules(self) -> list[Module]:
        return self.modules + [other for module in self.modules for other in module.bypassed()]

    def weights_digest(self) -> str:
        """It equals that of `hf:` if the transformer holds all the weights, so a panel member is recognised."""
        return digest(
            [file_digest(path) for module in self._fingerprinted_modules for path in module.weights()]
        )

    def config_digest(self) -> str:
        code = self.files.code_digests(self._code) if self.files.trust_remote_code else []
        return digest([[module.configuration() for module in self._fingerprinted_modules], code])


def _modules(kind: str, files: Checkpoint, routes: tuple[str, ...] = ()) -> Iterator[Module]:
    """Yield the module. A router comes after the modules of the route that a plain `encode` takes."""
    kind = kind.rpartition(".")[2].replace("Asym", "Router")
    module = Module(kind, files, routes)
    if kind == "Router":
        yield from module.along(module.route)
    yield module
