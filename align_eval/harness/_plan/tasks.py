"""The tasks of a run: named, given their protocol, metrics and options, and loaded."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from align_eval._options import options_for
from align_eval.core import (
    Dataset,
    Judgements,
    Layer,
    Main,
    Metric,
    Options,
    Protocol,
    Request,
    Stimulus,
    Task,
    Traits,
    UsageError,
)
from align_eval.harness._jobs import Failure
from align_eval.harness._plan.layers import LayerChoice
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.options import Entry, RunOptions
from align_eval.registry import Registry


@dataclass(eq=False)
class PlannedTask:
    name: str
    task: Task
    path: str
    protocol: Protocol
    metrics: list[Metric]
    sample_types: Collection[type]
    """What the task's own metrics take."""
    option_owners: Sequence[Traits]
    """The traits of the metrics whose options the task takes."""
    options: Options = field(default_factory=dict)
    """The options that the user set."""
    data: Judgements | None = None
    failure: Failure | None = None
    truncated: dict[PlannedModel, int] = field(default_factory=dict)
    """How many texts each model sees cut short."""
    readable: dict[PlannedModel, list[Stimulus]] = field(default_factory=dict)
    """The stimuli as each model's hidden layers get them, once its tokens have been checked."""

    @property
    def defaults(self) -> Options:
        defaults: dict[str, object] = {}
        for traits in self.option_owners:
            defaults |= {**traits.options, **traits.by_protocol.get(self.protocol, {})}
        return {**defaults, **self.task.options}

    @property
    def all_options(self) -> Options:
        return {**self.defaults, **self.options}

    @property
    def settings(self) -> Options:
        """The options in force that must be equal for two scores to be comparable."""
        return {name: self.all_options[name] for traits in self.option_owners for name in traits.settings}

    @property
    def reference(self) -> str | None:
        """Whose data the scores are against, or None if they are against another model.

        The data says so. If it did not load, the task may say, or else the kinds of data that give its samples.
        """
        if self.data:
            return self.data.reference
        if declared := self.task.reference:
            name = declared if isinstance(declared, str) else declared(self.all_options)
            return None if name == "model" else name
        possible = set(_references_of_kinds(Judgements, self.sample_types))
        if None in possible and not any(main.layer for main in self.task.main):
            return None
        possible.discard(None)
        return possible.pop() if len(possible) == 1 else Judgements.reference

    @property
    def between_models(self) -> bool:
        return self.reference is None

    @property
    def traits(self) -> dict[str, Traits]:
        """The traits of the metrics that are run, by name."""
        return {metric.name: Traits.of(metric) for metric in self.metrics}

    def layer_choice(self, main: Main) -> LayerChoice:
        traits = self.traits.get(main.metric, Traits())
        return LayerChoice.of(traits, main.layer, between_models=self.between_models)

    @cached_property
    def data_hash(self) -> str | None:
        return self.data.digest() if self.data else None

    @property
    def units(self) -> int:
        """How many things are resampled, in the largest part."""
        assert self.data
        most = max(part.units() for part in self.data.parts())
        return min(most, self.data.limit or most)

    def stimuli(
        self, layer: Layer, model: PlannedModel | None = None, under_test: bool = True
    ) -> list[Stimulus]:
        """What the model is shown at the layer. Without a model, the stimuli as the task gives them."""
        assert self.data
        if layer == "static":
            shown = self.data.static_stimuli()
        else:
            shown = self.readable[model] if model in self.readable else self.data.stimuli()
        return list(shown[: None if under_test else self.data.shared()])

    def load(self, limit: int | None) -> None:
        for main in self.task.main:
            self.layer_choice(main)  # refuses a layer that no main score can have
        for traits in self.option_owners:
            if traits.check:
                traits.check(self.all_options)
        loaded = self.task.load(Request(path=os.path.expanduser(self.path), options=self.all_options))  # noqa: PTH111
        if not isinstance(loaded, Dataset):
            raise TypeError(
                f"its load gave a {type(loaded).__name__}, not a kind of data such as Norms or Ratings"
            )
        self.data = loaded.under(self.protocol, limit)
        self.metrics = [metric for metric in self.metrics if metric.takes is self.data.takes]


def _references_of_kinds(base: type[Judgements], sample_types: Collection[type]) -> Iterator[str | None]:
    """The `reference` of each kind of data, built in or a plugin's, that gives one of these samples."""
    for kind in base.__subclasses__():
        if getattr(kind, "takes", None) in sample_types and isinstance(kind.reference, str | None):
            yield kind.reference
        yield from _references_of_kinds(kind, sample_types)


def named_tasks(run: RunOptions, registry: Registry) -> Iterator[PlannedTask]:
    """Each task that the run names, directly or through a suite or a group. None is loaded yet."""
    for entry in run.tasks or [Entry(registry.default_tasks, registry.default_tasks)]:
        for name, task, path in registry.find_tasks(entry.spec):
            metrics = [registry.find_metric(metric) for metric in run.metrics or task.metrics]
            own = [
                registry.metrics[metric] for metric in task.metrics if metric in registry.metrics
            ] or metrics
            if not own:
                raise UsageError(f"The task {task.name} names no metric.")
            sample_types = {metric.takes for metric in own}
            # The built-in metrics of the task's kind always count, so that `--metrics` changes no setting.
            built_in = [m for m in registry.metrics.values() if registry.is_built_in("metric", m.name)]
            owners = [Traits.of(m) for m in (*built_in, *own, *metrics) if m.takes in sample_types]
            planned = PlannedTask(name, task, path, run.protocol, metrics, sample_types, owners)
            planned.options = options_for(name, planned.defaults, run.task_args, entry.options)
            if entry.name != entry.spec:
                planned.name = entry.name if name == entry.spec else f"{entry.name}/{name}"
            yield planned
