"""The types that the harness shares with tasks, backends and metrics. A plugin imports only this."""

from __future__ import annotations

import difflib
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Layer: TypeAlias = int | Literal["static"]
Pooling: TypeAlias = Literal["mean", "first", "last"]
Options: TypeAlias = Mapping[str, Any]
"""Option names and values. Where options are declared, each value is a default and fixes the type."""

_T = TypeVar("_T")


class AlignEvalError(Exception):
    """A failure whose message is written for the user. It fails one job, and the run goes on."""


class UsageError(AlignEvalError, ValueError):
    """A bad name, option or file. Raised while planning, it stops the run with exit status 2."""

    @classmethod
    def unknown(cls, kind: str, name: str, known: Iterable[str]) -> UsageError:
        """The error for a mistyped name, with the closest known names as suggestions."""
        spelling = {candidate.lower(): candidate for candidate in sorted(known)}
        close = [spelling[match] for match in difflib.get_close_matches(name.lower(), spelling)]
        hint = (
            f"Did you mean {' or '.join(close)}?"
            if close
            else f"Known: {', '.join(spelling.values()) or 'none'}."
        )
        return cls(f"Unknown {kind} '{name}'. {hint}")


class Undefined(AlignEvalError, ValueError):
    """A score has no value on this input. The harness records it as `not_applicable`, with the reason."""


# Backends: text in, vectors out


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
    """How to run a model. `options` holds every option that its backend declares, with defaults filled in."""

    device: str = "cpu"
    dtype: str = "float32"
    batch_size: int | None = None
    truncate: bool = False
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Identity:
    """What tells a model from every other. `weights` and `variant` together key the vector cache."""

    weights: str
    """A digest of the model's contents, never of its name or path."""
    _: KW_ONLY
    variant: Options = field(default_factory=dict)
    """All else that changes the vectors, such as the tokenizer and dtype. Not the device or batch size."""
    source: str = ""
    """The model's canonical name or path, so that two spellings of it count as one model. Never stored."""
    about: Options = field(default_factory=dict)
    """Facts for the result records, such as `revision`, `dtype`, `parameters` and `control`."""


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


class Model(Protocol):
    """An opened model. It loads its weights at the first `encode`, and is dropped after the last.

    A model that must do more to free its memory also defines `close()`.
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
    """Opens the models named `NAME:TARGET`. The first line of its docstring is shown by `ls`."""

    @property
    def name(self) -> str: ...

    @property
    def options(self) -> Options:
        """What `--model-arg` may set, with defaults."""

    def open(self, target: str, settings: Settings) -> Model:
        """Check the target and read its description. Load no weights; raise `UsageError` if it is wrong."""


# Tasks: what a model is shown


@dataclass(frozen=True)
class Readout:
    """How a word is shown to a model. `"sentence"` pools the whole filled template."""

    template: str = "This is a {word}. "
    pooling: Pooling | Literal["sentence"] = "mean"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What `Norms` and `Sentences` have in common."""

    origins: Sequence[str] = ()
    """Where each row came from, such as `row 12`, for error messages."""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Further values of each row, which are carried to the per-item output."""
    notes: Options = field(default_factory=dict)
    """Facts about the set, such as a noise ceiling, which are added to the main scores' `details`."""


@dataclass(frozen=True)
class Norms(Dataset):
    """Words in categories, one row for each membership. The harness applies the protocol to them."""

    items: Sequence[str]
    categories: Sequence[str]
    typicality: Sequence[float] | None = None
    """Higher is more typical. NaN marks a row with no rating."""
    _: KW_ONLY
    readouts: Mapping[str | None, Readout] = field(default_factory=lambda: {None: Readout()})
    """The readout of each condition. The main scores come from condition `None`."""
    keep_case: bool = False
    """The language capitalises nouns, so `fair` leaves the spelling alone."""
    keep_last: bool = False
    """Under `paper`, an item that is listed twice keeps only its last row."""


@dataclass(frozen=True)
class Condition:
    """One set of texts on which two models are compared."""

    name: str | None
    texts: Sequence[str]
    _: KW_ONLY
    perturbed: Sequence[str] | None = None
    """What the model under test gets in place of each text. The reference still gets `texts`."""
    groups: Sequence[str] | None = None
    """Each text's group. The score is then the mean over groups, and groups are what is resampled."""
    skip: Collection[str] = ()
    """Metrics of the task that are not scored in this condition."""


@dataclass(frozen=True)
class Sentences(Dataset):
    """Texts on which two models are compared. `origins` and `columns` describe the first condition's rows."""

    conditions: Sequence[Condition]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a task is loaded with. `options` holds every option that it declares, with defaults filled in."""

    path: str = ""
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Main:
    """Names a score that is ranked and gated. Sentence tasks leave `layer` unset: it is the penultimate."""

    metric: str
    _: KW_ONLY
    params: Options = field(default_factory=dict)
    condition: str | None = None
    layer: Literal["static", "peak"] | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    """A named set of stimuli and the metrics that score it. A name that ends in `:` takes a path."""

    name: str
    load: Callable[[Request], Norms | Sentences]
    metrics: Sequence[str]
    main: Sequence[Main]
    version: int = 1
    description: str = ""
    group: str | None = None
    """A name that selects this task together with its siblings."""
    options: Options = field(default_factory=dict)
    """What `--task-arg` may set, with defaults."""
    citation: str = ""
    licence: str = ""
    authorship: str = ""
    """Empty for people's data. Otherwise a mark such as `model-labelled`, shown beside every score."""


# Metrics: vectors in, scores out


class Memo:
    """Remembers work for as long as the harness holds on to it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, function: Callable[..., _T], *args: Hashable) -> _T:
        """`function(*args)`, computed at the first call only."""
        # Keying on `self` would make a reference cycle, which keeps gigabytes alive until a collection.
        key = (function, *(None if arg is self else arg for arg in args))
        with self._lock:
            if key not in self._results:
                self._results[key] = function(*args)
            return self._results[key]


class Representation(Memo):
    """One model's vectors (items x width), with the work on them that all its partners share."""

    def __init__(self, vectors: Array, *, device: str = "cpu") -> None:
        super().__init__()
        self.vectors = vectors.view()
        self.vectors.flags.writeable = False  # other metrics and pairs read them too
        self.device = device

    def derive(self, function: Callable[..., _T], *args: Hashable) -> _T:
        """`function(self, *args)`, computed at the first call only."""
        return self.once(function, self, *args)


@dataclass(frozen=True)
class Pair:
    """Two models' vectors for the same items: `a` is the reference and `b` the model under test."""

    a: Representation
    b: Representation
    _: KW_ONLY
    b_intact: Representation | None = None
    """In a perturbed condition, where `b` holds the perturbed texts' vectors, those of the intact texts."""
    memo: Memo = field(default_factory=Memo)
    """For work on both models, such as a fitted map, that the task's conditions share."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""


@dataclass(frozen=True, kw_only=True)
class Concepts:
    """One layer's vectors for a task's words, with people's judgements of them."""

    items: Representation
    """One row for each distinct word."""
    labels: Array
    """Each word's category, as a row of `names`."""
    names: Array
    """The vector of each category's name; NaN where the model has none."""
    rated: Array
    """For each rating, the word's row in `items` and the category's row in `names` (ratings x 2)."""
    typicality: Array
    """The ratings. Higher is more typical."""
    k: int
    """How many categories the whole sample has."""
    unit_length: bool = False
    """Whether the protocol clusters unit vectors."""
    seed: int = 0
    options: Options = field(default_factory=dict)
    """The task's options."""
    whole: bool = True
    """False on a half or a permutation, where only values are kept, so that costly details can be left out."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""


@dataclass(frozen=True)
class Score:
    """One number from a metric, or `None` and the `reason` that there is none."""

    value: float | None
    _: KW_ONLY
    params: Options = field(default_factory=dict)
    details: Options = field(default_factory=dict)
    reason: str = ""
    n: int | None = None
    """How many items were scored, if not all that the metric was given."""
    flag: str = ""
    """Why the value cannot be relied on. A flagged score is never ranked or gated."""
    baseline: str | None = None
    """The metric whose intact score a perturbed one drops from, if not this metric."""
    own_peak: bool = False
    """Whether `peak` is this score's own maximum over layers, and not its value where AMI peaks."""
    adjust: bool = False
    """Whether to report (value - chance) / (1 - chance) too."""
    samples: Sequence[Options] = ()
    """Per-item results. The keys `item` and `other` hold a row of the vectors, `category` one of `names`."""


Invariance: TypeAlias = Literal["rotation", "scale", "translation", "order", "symmetry"]


class Metric(Protocol):
    """Scores a `Pair` or `Concepts`. The first line of its docstring is shown by `ls`.

    The harness calls it again on halves of the items and on permuted items, which gives every score
    its interval and chance level. Calls come from several threads.
    """

    @property
    def name(self) -> str: ...

    @property
    def takes(self) -> type[Pair] | type[Concepts]: ...

    @property
    def invariances(self) -> Collection[Invariance]:
        """What leaves the score unchanged. With `symmetry`, one direction of a pair serves for both."""

    def score(self, sample: Any, /) -> float | Iterable[Score]:
        """One number, or a `Score` for each setting. Raise `Undefined` if there is no value."""
