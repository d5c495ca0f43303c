"""Step 1: turn the options into tasks and models, and refuse whatever is wrong before any weights load."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

from align_eval._options import require_known
from align_eval._results.record import PANEL
from align_eval.core import Judgements, Layer, Stimulus, UsageError
from align_eval.harness._jobs import Failure, log
from align_eval.harness._plan import resources
from align_eval.harness._plan.contexts import readable
from align_eval.harness._plan.layers import LayerMatch, layer_matches, scored_layers
from align_eval.harness._plan.models import PlannedModel, default_panel
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._plan.tasks import PlannedTask, named_tasks
from align_eval.harness._plan.tokens import count_overlong, warn_if_bare_words_differ
from align_eval.registry import Registry

_Named = TypeVar("_Named", PlannedModel, PlannedTask)
_RESERVED_NAMES = (Judgements.reference, PANEL)
"""In a record's `reference`, these stand for a task's data and for a mean over models."""


class Need(NamedTuple):
    """Stimuli that a model must encode, and the layers at which it must."""

    stimuli: list[Stimulus]
    layers: list[Layer]


class Plan:
    """The tasks and models of a run. Constructing one checks the names and options, which is quick.

    `open`, `identify` and `prepare` each go further, and cost more.
    """

    def __init__(self, options: RunOptions, registry: Registry) -> None:
        self.device_is_auto = options.device == "auto"
        options = resources.with_device(options)
        self.options, self.registry = options, registry
        self._problems: dict[str, None] = {}
        self.tasks = _distinct("task", list(named_tasks(options, registry)))
        require_known("task option", options.task_args, {name for t in self.tasks for name in t.defaults})
        models = [
            PlannedModel.named(registry, entry, options, options.model_args) for entry in options.models
        ]
        require_known(
            "model option", options.model_args, {name for m in models for name in m.backend.options}
        )
        self.models = _distinct("model", models)
        """The models under test."""

        named = [entry for entry in options.reference if entry.spec != "peers"]
        self.peers = len(named) < len(options.reference)
        self.panel = "custom" if named else "peers" if self.peers else registry.panel_name
        references = [PlannedModel.named(registry, entry, options, {}) for entry in named]
        self.references = _distinct("reference", (self.models if self.peers else []) + references)
        self.reference_name = references[0].name if len(references) == 1 and not self.peers else PANEL
        """What a task between models is recorded as against, if it fails before it meets a reference."""

    @property
    def all_models(self) -> list[PlannedModel]:
        """The models under test, and then the references."""
        return list(dict.fromkeys([*self.models, *self.references]))

    @property
    def working(self) -> list[PlannedModel]:
        """Those of all the models that have not failed."""
        return [model for model in self.all_models if not model.failure]

    def use_device(self, device: str) -> None:
        """Move the run to another device, before any model is opened."""
        self.options = self.options.model_copy(update={"device": device})
        for model in self.all_models:
            model.settings = replace(model.settings, device=device)

    def resamples(self, planned: PlannedTask) -> int:
        if self.options.resamples is not None:
            return self.options.resamples
        if not planned.data:
            return 0
        # Halves of the words hold few of the units, and most metrics need not be run on them at all.
        by_word = all(part.rests_on() is not None for part in planned.data.parts())
        return 16 if by_word or planned.units <= 2000 else 4

    def needs_chance(self, planned: PlannedTask) -> list[str]:
        """The task's metrics that count in the overall score of a suite which is run whole."""
        names = {each.name for each in self.tasks}
        is_counted = any(
            planned.name in s.tasks and s.tasks.keys() <= names for s in self.registry.suites.values()
        )
        return [main.metric for main in planned.task.main] if is_counted else []

    @contextmanager
    def _attempt(self, owner: PlannedModel | PlannedTask) -> Iterator[None]:
        """A user's mistakes are gathered, to be reported together. Any other error fails its owner alone."""
        try:
            yield
        except UsageError as error:
            self._problems[str(error) if owner.name in str(error) else f"{owner.name}: {error}"] = None
            owner.failure = Failure.of(error)
        except Exception as error:
            owner.failure = Failure.of(error)
            log.warning("%s failed: %s", owner.name, owner.failure.reason)

    def _raise_problems(self) -> None:
        if self._problems:
            raise UsageError("\n".join(self._problems))

    def open(self, *, with_references: bool = True) -> "Plan":
        """Load the tasks' data and open the models, which reads no weights."""
        for planned in self.tasks:
            with self._attempt(planned):
                planned.load(self.options.limit)
        self._raise_problems()
        idle = [planned.name for planned in self.tasks if not planned.metrics]
        if len(idle) == len(self.tasks):
            raise UsageError(f"None of the metrics {', '.join(self.options.metrics)} applies to these tasks.")
        for name in idle:
            log.warning("Left out %s: none of the chosen metrics applies to it.", name)
        self.tasks = [planned for planned in self.tasks if planned.metrics]

        if not with_references or not any(planned.data and planned.between_models for planned in self.tasks):
            self.references = []
        elif not self.options.reference:
            self.references = default_panel(self.registry, self.options)
        for model in self.all_models:
            with self._attempt(model):
                model.opened  # noqa: B018  (opens it)
                if model in self.models:
                    scored_layers(model, self.options.layers)  # refuses a layer that it lacks
        self._raise_problems()
        return self

    def identify(self) -> "Plan":
        """Fetch and digest the weights."""
        for model in self.working:
            with self._attempt(model):
                model.identity = model.opened.identify()
        self._raise_problems()
        for one, other in itertools.combinations(self.models, 2):
            if one.shares_weights(other):
                log.warning("%s and %s have identical weights.", one.name, other.name)
        return self

    def prepare(self, *, with_references: bool = True) -> "Plan":
        """Do all that comes before encoding."""
        runs_here = self.options.executor == "local"
        if runs_here:
            resources.require_device(self.options.device)
        self.open(with_references=with_references)
        self._check_memory()
        for model in self.working if runs_here else ():
            with self._attempt(model):
                resources.require_fit(model)
        self._raise_problems()
        for model in self.working:
            with self._attempt(model):
                self._check_tokens(model)
        self._raise_problems()
        resources.mention_bfloat16(self.options, self.working)
        self.identify()
        if self.references and not any(self.references_of(model) for model in self.models):
            raise UsageError("A model is never scored against itself. Name another model or reference.")
        for model in self.working:
            with self._attempt(model):
                for caveat in () if model.in_panel else model.abilities.caveats():
                    log.warning("%s: %s", model.name, caveat)
                model.example_key = model.abilities.example_key()
        self._raise_problems()
        return self

    def _check_memory(self) -> None:
        budget = resources.memory_budget(self.options.max_memory)
        for planned in self.tasks:
            if planned.data:
                scored = [model for model in self.working if planned.between_models or model in self.models]
                width = max((model.abilities.width for model in scored), default=0)
                resources.require_memory(planned.name, planned.data.footprint(planned.metrics, width), budget)

    def _check_tokens(self, model: PlannedModel) -> None:
        looked_up: list[Stimulus] = []
        for planned in self.tasks:
            if planned.data and set(self.layers_for(planned, model)) - {"static"}:
                planned.readable[model] = readable(model, planned.data)
            if planned.data and (needs := self.needs(planned, model)):
                stimuli = [shown for need in needs for shown in need.stimuli]
                planned.truncated[model] = count_overlong(model, planned.name, planned.data, stimuli)
                looked_up += [shown for need in needs if "static" in need.layers for shown in need.stimuli]
        if self.options.protocol.looks_up_bare_words:
            warn_if_bare_words_differ(model, looked_up)

    def references_of(self, model: PlannedModel) -> list[PlannedModel]:
        """A model is never scored against itself, nor against its own weights in the default panel."""
        if not self.options.reference:
            return [other for other in self.references if not model.shares_weights(other)]
        return [other for other in self.references if not model.is_same(other)]

    def matched_layers(self, model: PlannedModel) -> Iterator[tuple[LayerMatch, PlannedModel, Layer]]:
        """Each layer of the model that is compared, with each working reference and its layer there."""
        references = [other for other in self.references_of(model) if not other.failure]
        for match in layer_matches(model, references, self.options.layers) if references else ():
            for reference, counterpart in zip(references, match.counterparts, strict=True):
                yield match, reference, counterpart

    def needs(self, planned: PlannedTask, model: PlannedModel) -> list[Need]:
        """What a model must encode for a task. The static layer has stimuli of its own."""
        if not planned.data:
            return []
        layers, under_test = self.layers_for(planned, model), model in self.models
        static: list[Layer] = [layer for layer in layers if layer == "static"]
        hidden: list[Layer] = [layer for layer in layers if layer != "static"]
        return [
            Need(planned.stimuli(alike[0], model, under_test), alike) for alike in (static, hidden) if alike
        ]

    def layers_for(self, planned: PlannedTask, model: PlannedModel) -> list[Layer]:
        """The model's layers that the task scores, under test or as a reference."""
        if not planned.between_models:
            return scored_layers(model, self.options.layers) if model in self.models else []
        layers: dict[Layer, None] = {}
        for tested in self.models:
            for match, reference, counterpart in () if tested.failure else self.matched_layers(tested):
                if tested is model:
                    layers[match.layer] = None
                if reference is model:
                    layers[counterpart] = None
        return list(layers)


def _distinct(kind: str, named: Sequence[_Named]) -> list[_Named]:
    """The models or tasks without repeats. One name cannot stand for two things, because it keys their records."""

    def meaning(item: _Named) -> object:
        if isinstance(item, PlannedTask):
            return item.task.name, item.path, item.options
        return item.entry.spec, item.options, item.entry.live and id(item.entry.live[0])

    by_name: dict[str, _Named] = {}
    for item in named:
        if meaning(by_name.setdefault(item.name, item)) != meaning(item) or item.name in _RESERVED_NAMES:
            raise UsageError(
                f"The name '{item.name}' stands for two different things. Give each {kind} its own name."
            )
    return list(by_name.values())
