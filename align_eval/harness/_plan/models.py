"""The models of a run: named, opened and identified."""

import ctypes
import gc
import sys
import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from align_eval._options import options_for
from align_eval._results.fingerprints import differ, fingerprints, versioned
from align_eval._storage import digest
from align_eval.core import AlignEvalError, Backend, Identity, Layer, Model, Options, Settings, UsageError
from align_eval.core._models import ModelAbilities
from align_eval.harness._jobs import Failure
from align_eval.harness._plan.options import Entry, LayerName, RunOptions
from align_eval.registry import Registry


@dataclass(eq=False)
class PlannedModel:
    """A model under test, or a reference."""

    entry: Entry
    backend: Backend
    target: str
    settings: Settings
    options: Options
    """The options that the user set."""
    in_panel: bool = False
    """Whether it is a member of the default panel, which always runs in float32."""
    layers: list[Layer] = field(default_factory=list)
    identity: Identity | None = None
    failure: Failure | None = None
    too_large: str = ""
    """Why the model cannot be loaded here, so that only its cached vectors can be scored."""
    example_key: str = ""
    """One of the keys by which it looks texts up, to show where it has too few vectors."""
    _opened: Model | None = None

    @classmethod
    def named(
        cls, registry: Registry, entry: Entry, run: RunOptions, shared: Options, in_panel: bool = False
    ) -> "PlannedModel":
        """Check the backend's name and the options, and open nothing."""
        backend, target = (
            (registry.find_wrapper(entry.live), "") if entry.live else registry.find_backend(entry.spec)
        )
        options = options_for(entry.name, backend.options, shared, entry.options)
        settings = Settings(
            device=run.device,
            dtype="float32" if run.dtype == "auto" or in_panel else run.dtype,
            batch_size=run.batch_size,
            truncate=run.truncate,
            max_memory=run.max_memory,
            options={**backend.options, **options},
        )
        return cls(entry, backend, target, settings, options, in_panel)

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def opened(self) -> Model:
        """The backend's model. It is opened at its first use, and again after `release`."""
        if self._opened is None:
            backend: Any = self.backend
            live = self.entry.live
            model = backend.wrap(*live, self.settings) if live else backend.open(self.target, self.settings)
            # Opened a second time, as on a cluster's worker, it must still be the same model.
            if (
                self.identity
                and not live
                and differ(
                    fingerprints(*_marks(backend, model.identify()).values()),
                    fingerprints(*self.marks.values()),
                )
            ):
                raise AlignEvalError(
                    f"{self.name} is not the model that was planned: its files differ, or its replies."
                )
            self._opened, self.layers = model, list(model.layers)
        return self._opened

    @property
    def abilities(self) -> ModelAbilities:
        return ModelAbilities.of(self.opened)

    @property
    def fingerprint(self) -> str:
        """What keys the model's cached vectors. It is empty until the model is identified."""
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
        """The layer that a name stands for. Raises `UsageError` if the model has none such."""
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

    def is_same(self, other: "PlannedModel") -> bool:
        """Whether it is the same model under any spelling. A copy in another place counts as another model."""
        mine, theirs = self.identity, other.identity
        same_source = mine and theirs and mine.source and mine.source == theirs.source
        return self is other or bool(same_source and self.fingerprint == other.fingerprint)

    def shares_weights(self, other: "PlannedModel") -> bool:
        return bool(self.identity and other.identity and self.identity.weights == other.identity.weights)

    def advance(self, entry: Entry) -> None:
        """Become the same live model later in its training. Its weights get a random mark, and are not read."""
        assert self.identity
        self.release()
        self.entry, self.identity = entry, replace(self.identity, weights=uuid.uuid4().hex, contents="")
        self.opened  # noqa: B018  (refuses a model that has been sharded since)

    def release(self) -> None:
        """Free the model's memory. That of a live model is the caller's, who may be in mid-training."""
        if self._opened is None:
            return
        had_weights = not (self.abilities.looks_up or self.entry.live)
        self.abilities.close()
        self._opened = None
        if had_weights:
            gc.collect()
            # glibc keeps the gigabytes that a model's activations passed through, and scoring needs them.
            if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
                trim(0)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}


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


def default_panel(registry: Registry, run: RunOptions) -> list[PlannedModel]:
    entries = [Entry(spec, spec, options) for spec, options in registry.panel.items()]
    return [PlannedModel.named(registry, entry, run, {}, in_panel=True) for entry in entries]
