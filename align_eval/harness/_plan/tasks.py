"""The tasks of a run: named, given their protocol, metrics and options, and loaded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from align_eval._options import options_for
from align_eval.core import (
    Dataset,
    Judgements,
    Layer,
    Main,
    Metric,
    Options,
    Pair,
    Protocol,
    Request,
    Stimulus,
    Task,
    Traits,
    UsageError,
)
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import Entry, RunOptions
from align_eval.registry import Registry


@dataclass(eq=False)
class PlannedTask:
    name: str
    task: Task
    path: str
    protocol: Protocol
    metrics: list[Metric]
    offered: Sequence[Traits]
    """Of the metrics whose options the task takes."""
    options: Options = field(default_factory=dict)
    """The options that the user set."""
    data: Judgements | None = None
    failure: Failure | None = None
    truncated: dict[Subject, int] = field(default_factory=dict)

    @property
    def defaults(self) -> Options:
        defaults: dict[str, object] = {}
        for traits in self.offered:
            defaults |= {**traits.options, **traits.by_protocol.get(self.protocol, {})}
        return {**defaults, **self.task.options}

    @property
    def all_options(self) -> Options:
        return {**self.defaults, **self.options}

    @property
    def settings(self) -> Options:
        """The options in force under whose other values the scores cannot be compared."""
        return {name: self.all_options[name] for traits in self.offered for name in traits.settings}

    @property
    def between_models(self) -> bool:
        """If the data did not load, the metrics and the main scores tell."""
        if self.data:
            return self.data.reference is None
        names_a_layer = any(main.layer for main in self.task.main)
        return not names_a_layer and any(metric.takes is Pair for metric in self.metrics)

    @property
    def mains(self) -> Sequence[Main]:
        """The task's main scores, each with its layer unless that is the penultimate."""
        return [
            main if main.layer or self.between_models else replace(main, layer="peak")
            for main in self.task.main
        ]

    @property
    def stand_ins(self) -> Sequence[Main]:
        """The rows under which a failure is recorded: the main scores, or else the first metric."""
        asked = [metric.name for metric in self.metrics]
        mains = [main for main in self.mains if main.metric in asked]
        return mains or [Main(asked[0], layer=None if self.between_models else "peak")]

    @cached_property
    def data_hash(self) -> str | None:
        return self.data.digest() if self.data else None

    @property
    def units(self) -> int:
        """How many things are resampled, in the largest part."""
        assert self.data
        most = max(part.units() for part in self.data.parts())
        return min(most, self.data.limit or most)

    def stimuli(self, layer: Layer, under_test: bool = True) -> list[Stimulus]:
        assert self.data
        shown = self.data.static_stimuli() if layer == "static" else self.data.stimuli()
        return list(shown[: None if under_test else self.data.shared()])

    def load(self, limit: int | None) -> None:
        for traits in self.offered:
            if traits.check:
                traits.check(self.all_options)
        loaded = self.task.load(Request(path=os.path.expanduser(self.path), options=self.all_options))  # noqa: PTH111
        if not isinstance(loaded, Dataset):
            raise TypeError(f"its load gave a {type(loaded).__name__}, not Norms, Sentences or Judgements")
        self.data = loaded.under(self.protocol, limit)
        self.metrics = [metric for metric in self.metrics if metric.takes is self.data.takes]


def named_tasks(run: RunOptions, registry: Registry) -> Iterator[PlannedTask]:
    for entry in run.tasks or [Entry(registry.default_tasks, registry.default_tasks)]:
        for name, task, path in registry.find_tasks(entry.spec):
            metrics = [registry.find_metric(metric) for metric in run.metrics or task.metrics]
            planned = PlannedTask(name, task, path, run.protocol, metrics, _offered(task, metrics, registry))
            planned.options = options_for(name, planned.defaults, run.task_args, entry.options)
            if entry.name != entry.spec:
                planned.name = entry.name if name == entry.spec else f"{entry.name}/{name}"
            yield planned


def _offered(task: Task, chosen: Sequence[Metric], registry: Registry) -> list[Traits]:
    """The built-in metrics of the task's kind always count, so that `--metrics` changes no setting."""
    own = [registry.metrics[name] for name in task.metrics if name in registry.metrics] or chosen
    if not own:
        raise UsageError(f"The task {task.name} names no metric.")
    built_in = [metric for name, metric in registry.metrics.items() if registry.is_built_in("metric", name)]
    kinds = {metric.takes for metric in own}
    return [Traits.of(metric) for metric in (*built_in, *own, *chosen) if metric.takes in kinds]
