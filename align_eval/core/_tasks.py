"""Tasks and suites: what is run, and what is ranked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from align_eval.core._base import Options
from align_eval.core._data import Dataset


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a task is loaded with. `options` holds every option that it declares, with defaults filled in."""

    path: str = ""
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Main:
    """Names a score that is ranked and gated.

    With `layer` unset, it is the peak, or where two models are compared, the penultimate layer.
    """

    metric: str
    _: KW_ONLY
    params: Options = field(default_factory=dict)
    condition: str | None = None
    layer: Literal["static", "peak"] | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    """A named set of stimuli and the metrics that score it. A name that ends in `:` takes a path."""

    name: str
    load: Callable[[Request], Dataset]
    metrics: Sequence[str]
    main: Sequence[Main]
    version: int = 1
    description: str = ""
    group: str | None = None
    """A name that selects this task together with its siblings. It puts the task in no suite."""
    options: Options = field(default_factory=dict)
    """What `--task-arg` may set, with defaults."""
    citation: str = ""
    licence: str = ""
    authorship: str = ""
    """Empty for people's data. Otherwise a mark such as `model-labelled`, shown beside every score."""
    reference: str | Callable[[Options], str] = ""
    """What a failure's record is against if the data does not load: a name such as `brain`, or `model`.

    It may be a function of the options. It is needed only where the type of the samples does not tell.
    """


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A fixed list of tasks, which `--tasks NAME` runs and the board gives an overall score.

    That score is the weighted mean over domains of the mean over their tasks, each adjusted for chance.
    It is that of the model's best single layer. Scores between two models stay at the penultimate layer.
    """

    name: str
    domains: Mapping[str, Mapping[str, int]]
    """Each domain's tasks by name, with the version that counts."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """The domains' weights. A domain that is left out weighs 1."""
    version: int = 1
    description: str = ""
    one_layer: bool = True
    """With False, each task's main score counts at the layer that the task chooses, as a replication may need."""

    @property
    def tasks(self) -> dict[str, int]:
        return {name: version for tasks in self.domains.values() for name, version in tasks.items()}
