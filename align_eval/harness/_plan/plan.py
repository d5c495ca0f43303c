"""Step 1: turn the options into tasks and models, and refuse whatever is wrong before any weights load."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from align_eval.core import (
    Concepts,
    Layer,
    Main,
    Metric,
    Norms,
    Options,
    Pair,
    Request,
    Stimulus,
    Task,
    UsageError,
)
from align_eval.harness._failure import Failure, log
from align_eval.harness._plan import layers as _layers
from align_eval.harness._plan import memory
from align_eval.harness._plan.concept_set import ConceptSet
from align_eval.harness._plan.models import PANEL, PANEL_VERSION, Subject
from align_eval.harness._plan.options import RunOptions, require_known, settle
from align_eval.harness._plan.sentence_set import SentenceSet
from align_eval.harness._plan.token_checks import count_overlong, warn_if_bare_words_differ
from align_eval.harness._score.statistics import default_resamples
from align_eval.registry import Registry


@dataclass(eq=False)
class PlannedTask:
    name: str
    task: Task
    path: str
    options: Options
    """The options that the user set."""
    metrics: list[Metric]
    data: ConceptSet | SentenceSet | None = None
    failure: Failure | None = None
    truncated: dict[Subject, int] = field(default_factory=dict)

    @property
    def all_options(self) -> Options:
        return {**self.task.options, **self.options}

    @property
    def stand_ins(self) -> Sequence[Main]:
        """The rows under which a failure is recorded: the main scores, or else the first metric."""
        first, asked = self.metrics[0], [metric.name for metric in self.metrics]
        mains = [main for main in self.task.main if main.metric in asked]
        return mains or [Main(first.name, layer="peak" if first.takes is Concepts else None)]

    @cached_property
    def data_hash(self) -> str | None:
        return self.data.data_hash() if self.data else None


_Named = TypeVar("_Named", Subject, PlannedTask)


class Plan:
    """Constructing one checks the names and options. The further steps cost more, each in turn."""

    def __init__(self, options: RunOptions, registry: Registry) -> None:
        self.options, self.registry = options, registry
        self._problems: dict[str, None] = {}
        self.tasks = _distinct("task", list(self._named_tasks()))
        require_known("task option", options.task_args, [planned.task.options for planned in self.tasks])
        models = [Subject.named(registry, entry, options, options.model_args) for entry in options.models]
        require_known("model option", options.model_args, [subject.backend.options for subject in models])
        self.models = _distinct("model", models)

        named = [entry for entry in options.reference if entry.spec != "peers"]
        self.peers = len(named) < len(options.reference)
        self.panel = "custom" if named else "peers" if self.peers else PANEL_VERSION
        references = [Subject.named(registry, entry, options, {}) for entry in named]
        self.references = _distinct("reference", (self.models if self.peers else []) + references)

    def _named_tasks(self) -> Iterator[PlannedTask]:
        for entry in self.options.tasks:
            for name, task, path in self.registry.find_tasks(entry.spec):
                options = settle(task.options, self.options.task_args, entry.options, name)
                metrics = [
                    self.registry.find_metric(metric) for metric in self.options.metrics or task.metrics
                ]
                if entry.name != entry.spec:
                    name = entry.name if name == entry.spec else f"{entry.name}/{name}"
                yield PlannedTask(name, task, path, options, metrics)

    @property
    def subjects(self) -> list[Subject]:
        return list(dict.fromkeys([*self.models, *self.references]))

    @property
    def working(self) -> list[Subject]:
        return [subject for subject in self.subjects if not subject.failure]

    def resamples(self, planned: PlannedTask) -> int:
        if self.options.resamples is not None:
            return self.options.resamples
        return default_resamples(planned.data.size) if planned.data else 0

    @contextmanager
    def _attempt(self, part: Subject | PlannedTask) -> Iterator[None]:
        """A user's mistakes are gathered, to be reported together. Any other error fails this part alone."""
        try:
            yield
        except UsageError as error:
            self._problems[str(error) if part.name in str(error) else f"{part.name}: {error}"] = None
            part.failure = Failure.of(error)
        except Exception as error:
            part.failure = Failure.of(error)
            log.warning("%s failed: %s", part.name, part.failure.reason)

    def _refuse(self) -> None:
        if self._problems:
            raise UsageError("\n".join(self._problems))

    def open(self, *, with_references: bool = True) -> "Plan":
        """Load the tasks' data and open the models, which reads no weights."""
        for planned in self.tasks:
            with self._attempt(planned):
                self._load(planned)
        self._refuse()
        idle = [planned.name for planned in self.tasks if not planned.metrics]
        if len(idle) == len(self.tasks):
            raise UsageError(f"None of the metrics {', '.join(self.options.metrics)} applies to these tasks.")
        for name in idle:
            log.warning("Left out %s: none of the chosen metrics applies to it.", name)
        self.tasks = [planned for planned in self.tasks if planned.metrics]

        if not with_references or not any(isinstance(planned.data, SentenceSet) for planned in self.tasks):
            self.references = []
        elif self.panel == PANEL_VERSION:
            self.references = [Subject.named(self.registry, entry, self.options, {}) for entry in PANEL]
        for subject in self.subjects:
            with self._attempt(subject):
                subject.model  # noqa: B018  (opens it)
                if subject in self.models:
                    _layers.chosen(subject, self.options.layers)
        self._refuse()
        return self

    def _load(self, planned: PlannedTask) -> None:
        loaded = planned.task.load(Request(path=planned.path, options=planned.all_options))
        options = self.options
        if isinstance(loaded, Norms):
            planned.data = ConceptSet.of(loaded, options.protocol, options.limit)
        else:
            planned.data = SentenceSet.of(loaded, options.limit)
        takes = Concepts if isinstance(loaded, Norms) else Pair
        planned.metrics = [metric for metric in planned.metrics if metric.takes is takes]

    def identify(self) -> "Plan":
        """Fetch and digest the weights."""
        for subject in self.working:
            with self._attempt(subject):
                subject.identity = subject.model.identify()
        self._refuse()
        for one, other in itertools.combinations(self.models, 2):
            if one.shares_weights(other):
                log.warning("%s and %s have identical weights.", one.name, other.name)
        return self

    def prepare(self) -> "Plan":
        """All that comes before encoding."""
        if self.options.device != "cpu" and self.options.executor == "local":
            _require_device(self.options.device)
        self.open()
        for planned in self.tasks:
            if planned.data:
                names = [metric.name for metric in planned.metrics]
                memory.require_room(planned.name, planned.data, names, memory.budget(self.options.max_memory))
        self.identify()
        if self.references and not any(self.references_of(subject) for subject in self.models):
            raise UsageError("A model is never scored against itself. Name another model or reference.")
        for subject in self.working:
            with self._attempt(subject):
                self._check_tokens(subject)
        self._refuse()
        return self

    def _check_tokens(self, subject: Subject) -> None:
        looked_up: list[str] = []
        for planned in self.tasks:
            if planned.data and (needs := self.needs(planned, subject)):
                stimuli = [stimulus for stimuli, _ in needs for stimulus in stimuli]
                planned.truncated[subject] = count_overlong(subject, planned.name, planned.data, stimuli)
                if isinstance(planned.data, ConceptSet) and any("static" in layers for _, layers in needs):
                    looked_up += planned.data.words
        if self.options.protocol == "paper":
            warn_if_bare_words_differ(subject, looked_up)

    def references_of(self, subject: Subject) -> list[Subject]:
        """A model is never scored against itself, nor against its own weights in the panel."""
        if self.panel == PANEL_VERSION:
            return [other for other in self.references if not subject.shares_weights(other)]
        return [other for other in self.references if not subject.is_same(other)]

    def pairings(self, subject: Subject) -> tuple[list[Subject], list[_layers.Pairing]]:
        """The references that work, and how the model's layers meet theirs."""
        references = [other for other in self.references_of(subject) if not other.failure]
        return references, _layers.pairings(subject, references, self.options.layers) if references else []

    def needs(self, planned: PlannedTask, subject: Subject) -> list[tuple[list[Stimulus], list[Layer]]]:
        """What a model must encode for a task, as (stimuli, layers)."""
        under_test = subject in self.models
        if isinstance(planned.data, ConceptSet):
            return planned.data.needs(_layers.chosen(subject, self.options.layers)) if under_test else []
        layers: dict[Layer, None] = {}
        for model in self.models:
            references, pairings = ([], []) if model.failure else self.pairings(model)
            for pairing in pairings:
                sides = [(model, pairing.layer), *zip(references, pairing.counterparts, strict=True)]
                layers |= {layer: None for owner, layer in sides if owner is subject}
        return [(planned.data.stimuli(under_test), list(layers))] if planned.data and layers else []


def _require_device(device: str) -> None:
    import torch

    kind, _, index = device.partition(":")
    if int(index or 0) >= (count := getattr(torch, kind).device_count()):
        raise UsageError(
            f"There is no device {device}: torch {torch.__version__} finds {count} of that kind."
        )


def _distinct(kind: str, parts: Sequence[_Named]) -> list[_Named]:
    """Without repeats. One name cannot stand for two things, because it keys their records."""

    def meaning(part: _Named) -> object:
        if isinstance(part, PlannedTask):
            return part.task.name, part.path, part.options
        return part.entry.spec, part.options, part.entry.live and id(part.entry.live[0])

    by_name: dict[str, _Named] = {}
    for part in parts:
        if meaning(by_name.setdefault(part.name, part)) != meaning(part) or part.name in ("human", "panel"):
            raise UsageError(
                f"The name '{part.name}' stands for two different things. Give each {kind} its own name."
            )
    return list(by_name.values())
