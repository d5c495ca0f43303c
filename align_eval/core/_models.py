"""Backends: text in, vectors out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

from align_eval.core._base import Array, Layer, Options, Pooling


@dataclass(frozen=True, slots=True)
class Stimulus:
    """A text, and which of its tokens make its vector.

    With a `span` (character offsets), the tokens that overlap it are pooled, except those that hold
    only a space. Without one, every token is pooled but those that the tokenizer adds.
    """

    text: str
    span: tuple[int, int] | None = None
    pooling: Pooling = "mean"

    @property
    def target(self) -> str:
        """The characters that the vector stands for."""
        return self.text[slice(*self.span)] if self.span else self.text


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run a model. `options` holds every option that its backend declares, with defaults filled in.

    `device` and `dtype` are never `auto`: the harness has chosen.
    """

    device: str = "cpu"
    dtype: str = "float32"
    batch_size: int | None = None
    truncate: bool = False
    max_memory: float | None = None
    """The gigabytes of the host's memory that the run may use, if the user has set a limit."""
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Identity:
    """What tells a model from every other. `weights`, `variant` and `cache_version` key the vector cache."""

    weights: str
    """A digest of the model's contents, never of its name or path."""
    _: KW_ONLY
    variant: Options = field(default_factory=dict)
    """All else that changes the vectors, such as the tokenizer and dtype. Not the device or batch size."""
    source: str = ""
    """The model's canonical name or path, so that two spellings of it count as one model. Never stored."""
    about: Options = field(default_factory=dict)
    """Facts for the result records, such as `revision`, `dtype`, `parameters` and `control`."""
    contents: str = ""
    """If one model can be saved as files with different `weights` digests: a digest that they all share."""
    cache_version: Options = field(default_factory=dict)
    """Keeps earlier cached vectors from being reused, as `{"version": 2}` does after a backend is corrected."""
    breaks_results: bool = False
    """Whether results with another `cache_version` count as another model's. Otherwise baselines still match."""


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """What a model would be fed for one stimulus."""

    pieces: Sequence[str]
    pooled: Sequence[int]
    """Positions in `pieces` that make the vector. Empty if the stimulus has no vector."""
    unknown: Sequence[int] = ()
    """Positions in `pieces` that are outside the vocabulary."""
    excess: int = 0
    """How many tokens do not fit the model. The run is refused unless truncation was asked for."""


Wanted: TypeAlias = Mapping[Stimulus, Sequence[Layer]]
"""Stimuli, each with the layers at which its vector is needed."""
Encoded: TypeAlias = tuple[Sequence[Stimulus], Mapping[Layer, Array | Sequence[Array | None]]]
"""Some stimuli, and what `Model.encode` gives for them at some layers."""


class Model(Protocol):
    """An opened model. It loads its weights at the first `encode`, and is dropped after the last.

    It may also define `close()`, to free its memory; `caveats()`, a list of warnings for the user; and
    `shortage()`, which says without fetching weights why it cannot run in the memory, or is empty if it can.
    With `width`, that of its widest vectors, a run that cannot be scored in memory is refused before it encodes.
    A model whose `encode` only reads a file sets `looks_up = True`, and `inspect` then names what it lacks.
    One whose numbered layers ignore the text around a span sets `context_free = True`, and is shown what `static` is.
    `example_key()` gives one of the file's keys, which is shown where a task finds too few vectors.

    A model that is costly to start may define `stream(wanted, folder)`. It is given all the stimuli of a run, each
    with its layers, and returns an iterator of `(stimuli, vectors by layer)` in any order, or `None` to be asked
    through `encode`. A float among them is the share of the work that is done. `folder` outlasts a killed run.
    """

    @property
    def layers(self) -> Sequence[Layer]:
        """`"static"` if the model has context-free vectors, then its hidden states from 0 up."""

    def identify(self) -> Identity:
        """Fetch and digest the model's files, without loading them."""

    def encode(
        self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]
    ) -> Mapping[Layer, Array | Sequence[Array | None]]:
        """For each layer, a vector for each stimulus, in order; `None` where the model has none."""


@runtime_checkable
class Tokenizing(Protocol):
    """A model that can show its tokens, which serves `inspect` and the check for overlong texts."""

    def tokenize(self, stimuli: Sequence[Stimulus]) -> Sequence[Tokens]: ...


class Backend(Protocol):
    """Opens the models named `NAME:TARGET`. The first line of its docstring is shown by `ls`.

    It may also define `gpus(settings)`, how many GPUs a cluster must give its model. To take a model that is
    already in memory, it defines `wraps(live)` and `wrap(*live, settings)`. There `live` is `(model,)` or
    `(model, tokenizer)`, and `wraps` says whether `wrap` can make a `Model` of it.
    """

    @property
    def name(self) -> str: ...

    @property
    def options(self) -> Options:
        """What `--model-arg` may set, with defaults."""

    def open(self, target: str, settings: Settings) -> Model:
        """Check the target and read its description. Load no weights; raise `UsageError` if it is wrong."""


@dataclass(frozen=True)
class _OptionalMembers:
    @classmethod
    def of(cls, owner: object) -> Self:
        """The members that `owner` defines, and the defaults of the rest."""
        names = [member.name for member in fields(cls) if hasattr(owner, member.name)]
        return cls(**{name: getattr(owner, name) for name in names})


@dataclass(frozen=True)
class ModelAbilities(_OptionalMembers):
    """The members that a `Model` may leave out, each with its default."""

    width: int = 0
    looks_up: bool = False
    context_free: bool = False
    close: Callable[[], object] = lambda: None
    caveats: Callable[[], Sequence[str]] = list
    example_key: Callable[[], str] = str
    shortage: Callable[[], str] | None = None
    stream: Callable[[Wanted, Path], Iterator[Encoded | float] | None] = lambda wanted, folder: None


@dataclass(frozen=True)
class BackendAbilities(_OptionalMembers):
    """The members that a `Backend` may leave out, each with its default."""

    gpus: Callable[[Settings], int] = lambda settings: int(settings.device != "cpu")
    wraps: Callable[[tuple[Any, ...]], bool] = lambda live: False
