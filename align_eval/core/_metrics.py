"""Metrics: a sample in, scores out."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from align_eval.core._base import Array, Options, UsageError

_T = TypeVar("_T")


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

    def __init__(self, vectors: Array) -> None:
        super().__init__()
        self.vectors = vectors.view()
        self.vectors.flags.writeable = False  # other metrics and pairs read them too
        self.source: tuple[Representation, Array] | None = None
        """For a `subset`, what it was taken from and at which rows."""

    def subset(self, rows: Array) -> "Representation":
        """The items at these positions. A metric may get their results from its work on the whole."""
        part = Representation(self.vectors[rows])
        part.source = self, rows
        return part

    def derive(self, function: Callable[..., _T], *args: Hashable) -> _T:
        """`function(self, *args)`, computed at the first call only."""
        return self.once(function, self, *args)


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
    adjust: bool = False
    """Whether chance moves with the model, so that the score is ranked and gated adjusted for it."""
    coverage: float = 1.0
    """The share of the sample that was scored, if the metric had to leave some out."""
    beside: str = ""
    """A title under which tables show this score beside the main one."""
    has_ceiling: bool = True
    """Whether the data's noise ceiling applies to it. It does not to a score beyond covariates."""
    influence: Callable[[], Array] | None = field(default=None, compare=False)
    """Gives what each unit of the sample adds to the value: its derivative by the unit's weight. They sum to 0.

    Where the data says which units share a word (`Part.rests_on`), the interval is worked out from them.
    """
    samples: Sequence[Options] = ()
    """Per-item results. The keys `item` and `other` hold a row of the vectors, `category` one of `names`."""


Invariance: TypeAlias = Literal["rotation", "scale", "translation", "order", "symmetry"]


class Crew(Protocol):
    """A worker pool: threads, or a cluster's workers. The function and its arguments must be picklable."""

    def __call__(
        self, function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any], share: float
    ) -> Iterable[_T]:
        """`function(shared, piece)` for each piece, in order. `share` is their part of the draw's progress."""


class Footprint(NamedTuple):
    """The memory that scoring takes, in bytes, and for a long job its work."""

    held: float
    """The bytes for each layer of each model whose vectors are loaded."""
    working: float
    """The bytes for each thread at work."""
    items: int = 0
    """How many items are all compared with each other, if any are."""
    per_side: float = 0
    """If the metrics cut a sample into pieces, the floating-point operations that each model takes."""
    per_link: float = 0
    """The further operations that each pair of models takes."""


class Workload(NamedTuple):
    """How large a comparison of two models is, from which a metric works out its `Footprint`."""

    matrices: Sequence[Sequence[int]]
    """For each condition, the number of items in each of its distance matrices."""
    perturbed: bool
    """Whether any condition gives the model under test perturbed texts."""
    texts: int
    """How many vectors a model has."""
    width: int


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a metric says of itself, so that the harness, the gate and the board need not know its name."""

    better: Literal["higher", "lower"] | None = "higher"
    """`None` for a score that describes a model, and is never ranked or gated."""
    perfect: float | None = None
    """The best value there is. Unless set, 1 where higher is better, and 0 where lower is."""
    chance: float | None = None
    """The score of an unrelated model, if it is known exactly. Otherwise permutations estimate it, as they
    always do for the best of several layers."""
    peak: str = "own"
    """How the layer behind `peak` is chosen: `own` for the score's best, `cross_fitted` for the best on other
    units than it is scored on, or another metric's name for that metric's best.
    """
    combine_details: Mapping[str, Callable[[list[Any]], Any]] = field(default_factory=dict)
    """The details that a mean over layers or references keeps, each with a function such as `min`."""
    options: Options = field(default_factory=dict)
    """What `--task-arg` may set, with defaults. They reach the metric through its sample."""
    by_protocol: Mapping[str, Options] = field(default_factory=dict)
    """The defaults that differ under a protocol."""
    settings: Collection[str] = ()
    """The options that must be equal for two scores to be comparable."""
    check: Callable[[Options], object] | None = None
    """Raises `UsageError` for a bad value of an option, while the run is planned."""
    if_below_chance: str = ""
    """What the table asks when the whole interval of a score on a user's file lies below chance."""
    holds: int = 80
    """The bytes that the metric keeps for each entry of a model's vectors, by which memory is planned."""
    squares: bool = True
    """Whether the metric may keep a matrix of all pairs of items, however many there are."""
    together: Callable[[Sequence[tuple[Any, Any]], Crew], None] | None = None
    """It is called before `score` with all of a draw's (metric, sample), for the metrics that name it.

    It can do what they have in common in one go, and leave the results in the samples' memos. `score` must
    work without it too.
    """
    cost: Callable[[Workload], Footprint] | None = None
    """Between two models, the metric's memory and work beyond `holds`. It replaces what `squares` implies.

    Metrics that name the same function share their work, so it is counted once.
    """

    def __post_init__(self) -> None:
        if self.better not in ("higher", "lower", None):
            raise UsageError.unknown("value of better", str(self.better), ("higher", "lower"))

    @classmethod
    def of(cls, metric: object) -> "Traits":
        return traits if isinstance(traits := getattr(metric, "traits", None), cls) else cls()

    @property
    def best(self) -> float:
        return float(self.better != "lower") if self.perfect is None else self.perfect


class Metric(Protocol):
    """Scores the samples of one kind of task. The first line of its docstring is shown by `ls`.

    The harness calls it again on halves of the items and on permuted items, which gives every score
    its interval and chance level. Calls come from several threads. It may also have `traits`, a `Traits`.
    """

    @property
    def name(self) -> str: ...

    @property
    def takes(self) -> type:
        """The type of its sample, such as `Pair` or `Concepts`."""

    @property
    def invariances(self) -> Collection[Invariance]:
        """What leaves the score unchanged. With `symmetry`, one direction of a pair serves for both."""

    def score(self, sample: Any, /) -> float | Iterable[Score]:
        """One number, or a `Score` for each setting. Raise `Undefined` if there is no value."""
