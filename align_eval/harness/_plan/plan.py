"""Step 1: turn the options into tasks and models, and refuse whatever is wrong before any weights load."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from align_eval._options import require_known
from align_eval.core import Layer, Stimulus, UsageError
from align_eval.harness._failure import Failure, log
from align_eval.harness._plan import hardware, memory
from align_eval.harness._plan.layers import Pairing, chosen, pairings
from align_eval.harness._plan.models import PANEL, PANEL_VERSION, Subject
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._plan.tasks import PlannedTask, named_tasks
from align_eval.harness._plan.token_checks import count_overlong, warn_if_bare_words_differ
from align_eval.registry import Registry

_Named = TypeVar("_Named", Subject, PlannedTask)


class Plan:
    """Constructing one checks the names and options. The further steps cost more, each in turn."""

    def __init__(self, options: RunOptions, registry: Registry) -> None:
        options = hardware.on_device(options)
        self.options, self.registry = options, registry
        self._problems: dict[str, None] = {}
        self.tasks = _distinct("task", list(named_tasks(options, registry)))
        require_known(
            "task option", options.task_args, {name for planned in self.tasks for name in planned.defaults}
        )
        models = [Subject.named(registry, entry, options, options.model_args) for entry in options.models]
        require_known(
            "model option",
            options.model_args,
            {name for subject in models for name in subject.backend.options},
        )
        self.models = _distinct("model", models)

        named = [entry for entry in options.reference if entry.spec != "peers"]
        self.peers = len(named) < len(options.reference)
        self.panel = "custom" if named else "peers" if self.peers else PANEL_VERSION
        references = [Subject.named(registry, entry, options, {}) for entry in named]
        self.references = _distinct("reference", (self.models if self.peers else []) + references)

    @property
    def subjects(self) -> list[Subject]:
        return list(dict.fromkeys([*self.models, *self.references]))

    @property
    def working(self) -> list[Subject]:
        return [subject for subject in self.subjects if not subject.failure]

    def resamples(self, planned: PlannedTask) -> int:
        if self.options.resamples is not None:
            return self.options.resamples
        return (16 if planned.units <= 2000 else 4) if planned.data else 0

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
                planned.load(self.options.limit)
        self._refuse()
        idle = [planned.name for planned in self.tasks if not planned.metrics]
        if len(idle) == len(self.tasks):
            raise UsageError(f"None of the metrics {', '.join(self.options.metrics)} applies to these tasks.")
        for name in idle:
            log.warning("Left out %s: none of the chosen metrics applies to it.", name)
        self.tasks = [planned for planned in self.tasks if planned.metrics]

        if not with_references or not any(planned.data and planned.between_models for planned in self.tasks):
            self.references = []
        elif self.panel == PANEL_VERSION:
            self.references = [Subject.named(self.registry, entry, self.options, {}) for entry in PANEL]
        for subject in self.subjects:
            with self._attempt(subject):
                subject.model  # noqa: B018  (opens it)
                if subject in self.models:
                    chosen(subject, self.options.layers)
        self._refuse()
        return self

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

    def prepare(self, *, with_references: bool = True) -> "Plan":
        """All that comes before encoding."""
        if here := self.options.executor == "local":
            hardware.require_device(self.options.device)
        self.open(with_references=with_references)
        for planned in self.tasks:
            if planned.data:
                scored = [s for s in self.working if planned.between_models or s in self.models]
                width = max((getattr(subject.model, "width", 0) for subject in scored), default=0)
                footprint = planned.data.footprint(planned.metrics, width)
                memory.require_room(planned.name, footprint, memory.budget(self.options.max_memory))
        for subject in self.working if here else ():
            with self._attempt(subject):
                hardware.fit(subject, self.options.dtype)
        self._refuse()
        self.identify()
        if self.references and not any(self.references_of(subject) for subject in self.models):
            raise UsageError("A model is never scored against itself. Name another model or reference.")
        for subject in self.working:
            with self._attempt(subject):
                for caveat in () if subject.in_panel else getattr(subject.model, "caveats", list)():
                    log.warning("%s: %s", subject.name, caveat)
                self._check_tokens(subject)
        self._refuse()
        return self

    def _check_tokens(self, subject: Subject) -> None:
        looked_up: list[Stimulus] = []
        for planned in self.tasks:
            if planned.data and (needs := self.needs(planned, subject)):
                stimuli = [stimulus for stimuli, _ in needs for stimulus in stimuli]
                planned.truncated[subject] = count_overlong(subject, planned.name, planned.data, stimuli)
                if planned.protocol == "paper":
                    looked_up += [
                        shown for stimuli, layers in needs if "static" in layers for shown in stimuli
                    ]
        warn_if_bare_words_differ(subject, looked_up)

    def references_of(self, subject: Subject) -> list[Subject]:
        """A model is never scored against itself, nor against its own weights in the panel."""
        if self.panel == PANEL_VERSION:
            return [other for other in self.references if not subject.shares_weights(other)]
        return [other for other in self.references if not subject.is_same(other)]

    def pairings(self, subject: Subject) -> tuple[list[Subject], list[Pairing]]:
        """The references that work, and how the model's layers meet theirs."""
        references = [other for other in self.references_of(subject) if not other.failure]
        return references, pairings(subject, references, self.options.layers) if references else []

    def needs(self, planned: PlannedTask, subject: Subject) -> list[tuple[list[Stimulus], list[Layer]]]:
        """What a model must encode for a task, as (stimuli, layers)."""
        if not planned.data:
            return []
        layers, under_test = self.layers_for(planned, subject), subject in self.models
        static: list[Layer] = [layer for layer in layers if layer == "static"]
        hidden: list[Layer] = [layer for layer in layers if layer != "static"]
        return [(planned.stimuli(some[0], under_test), some) for some in (static, hidden) if some]

    def layers_for(self, planned: PlannedTask, subject: Subject) -> list[Layer]:
        if not planned.between_models:
            return chosen(subject, self.options.layers) if subject in self.models else []
        layers: dict[Layer, None] = {}
        for model in self.models:
            references, found = ([], []) if model.failure else self.pairings(model)
            for pairing in found:
                sides = [(model, pairing.layer), *zip(references, pairing.counterparts, strict=True)]
                layers |= {layer: None for owner, layer in sides if owner is subject}
        return list(layers)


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
