"""The models of a run: opened, identified, and the default panel."""

import ctypes
import gc
import sys
from dataclasses import dataclass, field
from typing import Any

from align_eval._options import options_for
from align_eval._results.fingerprints import differ, fingerprints, versioned
from align_eval._storage import digest
from align_eval.core import AlignEvalError, Backend, Identity, Layer, Model, Options, Settings, UsageError
from align_eval.harness._failure import Failure
from align_eval.harness._plan.options import Entry, LayerName, RunOptions
from align_eval.registry import Registry

PANEL_VERSION = "default-v1"
PANEL = tuple(
    Entry(spec, spec, {"revision": revision})
    for spec, revision in (
        ("hf:bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594"),
        ("hf:roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
        ("hf:all-MiniLM-L12-v2", "a50ef00143b4d5391434df20ae11632588ac25be"),
        ("hf:gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
    )
)


@dataclass(eq=False)
class Subject:
    """A model under test, or a reference."""

    entry: Entry
    backend: Backend
    target: str
    settings: Settings
    options: Options
    """The options that the user set."""
    layers: list[Layer] = field(default_factory=list)
    identity: Identity | None = None
    failure: Failure | None = None
    unfit: str = ""
    """Why the model cannot be loaded here, so that only its cached vectors can be scored."""
    _model: Model | None = None

    @classmethod
    def named(cls, registry: Registry, entry: Entry, run: RunOptions, shared: Options) -> "Subject":
        """Checks the backend's name and the options, and opens nothing."""
        backend, target = (
            (registry.find_wrapper(entry.live), "") if entry.live else registry.find_backend(entry.spec)
        )
        options = options_for(entry.name, backend.options, shared, entry.options)
        settings = Settings(
            device=run.device,
            dtype="float32" if run.dtype == "auto" or _in_panel(entry) else run.dtype,
            batch_size=run.batch_size,
            truncate=run.truncate,
            options={**backend.options, **options},
        )
        return cls(entry, backend, target, settings, options)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def in_panel(self) -> bool:
        return _in_panel(self.entry)

    @property
    def model(self) -> Model:
        if self._model is None:
            backend: Any = self.backend
            live = self.entry.live
            model = backend.wrap(*live, self.settings) if live else backend.open(self.target, self.settings)
            # Opened a second time, as on a cluster's worker, it must still be the same model.
            if self.identity and differ(
                fingerprints(*_marks(backend, model.identify()).values()), fingerprints(*self.marks.values())
            ):
                raise AlignEvalError(
                    f"{self.name} is not the model that was planned: its files differ, or its replies."
                )
            self._model, self.layers = model, list(model.layers)
        return self._model

    @property
    def fingerprint(self) -> str:
        """What keys the model's cached vectors; empty until it is identified."""
        return _cache_key(self.backend, self.identity) if self.identity else ""

    @property
    def marks(self) -> dict[str, str]:
        """What records know the model by."""
        return _marks(self.backend, self.identity) if self.identity else {"fingerprint": ""}

    @property
    def hidden(self) -> list[int]:
        return [layer for layer in self.layers if layer != "static"]

    @property
    def penultimate(self) -> Layer:
        return self.hidden[-2:][0] if self.hidden else "static"

    def layer(self, wanted: LayerName) -> Layer:
        """Checks that the model has the layer. A negative index counts from the last."""
        if wanted == "last":
            return self.layers[-1]
        if wanted != "static" and -len(self.hidden) <= wanted < 0:
            return self.hidden[wanted]
        if wanted not in self.layers:
            known = ["static"] if "static" in self.layers else []
            known += [f"0 to {last}" for last in self.hidden[-1:]]
            raise UsageError(
                f"{self.name} has no layer {wanted}. Choose from its layers: {' and '.join(known)}."
            )
        return wanted

    def is_same(self, other: "Subject") -> bool:
        """The same model under any spelling. A copy in another place counts as another model."""
        mine, theirs = self.identity, other.identity
        same_source = mine and theirs and mine.source and mine.source == theirs.source
        return self is other or bool(same_source and self.fingerprint == other.fingerprint)

    def shares_weights(self, other: "Subject") -> bool:
        return bool(self.identity and other.identity and self.identity.weights == other.identity.weights)

    def release(self) -> None:
        """Free the model's memory."""
        if self._model is not None:
            getattr(self._model, "close", lambda: None)()
            self._model, had_weights = None, not getattr(self._model, "looks_up", False)
            if not had_weights:
                return
            gc.collect()
            # glibc keeps the gigabytes that a model's activations passed through, and scoring needs them.
            if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
                trim(0)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None}


def _cache_key(backend: Backend, identity: Identity) -> str:
    version = [dict(identity.cache_version)] if identity.cache_version else []
    return digest([backend.name, identity.weights, dict(identity.variant), *version])[:32]


def _marks(backend: Backend, identity: Identity) -> dict[str, str]:
    breaking = identity.cache_version if identity.breaks_results else {}
    digests = {"fingerprint": identity.weights, "contents": identity.contents or identity.weights}
    return {
        name: versioned(_cache_key(backend, Identity(weights, variant=identity.variant)), breaking)
        for name, weights in digests.items()
    }


def _in_panel(entry: Entry) -> bool:
    return any(entry is member for member in PANEL)
