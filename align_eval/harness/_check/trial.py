"""A task and its metrics on made-up vectors, scored by the harness's own job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from align_eval._options import require_known
from align_eval.core import AlignEvalError, Array, Judgements, Options, UsageError
from align_eval.harness._plan.links import Link, Side
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._plan.tasks import PlannedTask, named_tasks
from align_eval.harness._score.job import ScoreJob
from align_eval.harness._score.statistics import Estimate
from align_eval.registry import Registry

WIDTH = 12


@dataclass
class Trial:
    planned: PlannedTask
    limit: int | None
    answers: bool = False
    """Whether any job has given scores."""

    @classmethod
    def of(
        cls,
        spec: str,
        registry: Registry,
        metrics: Sequence[str],
        task_args: Options | None,
        limit: int | None,
    ) -> "Trial":
        run = RunOptions.parse({"tasks": [spec], "metrics": metrics, "task_args": task_args})
        planned, *others = named_tasks(run, registry)
        if others:
            raise UsageError(f"'{spec}' stands for several tasks. Name one.")
        require_known("task option", run.task_args, planned.defaults)
        return cls(planned, limit)

    @property
    def data(self) -> Judgements:
        if not self.planned.data:
            self.planned.load(self.limit)
        assert self.planned.data
        return self.planned.data

    def vectors(self, seed: int) -> Array:
        """An unrelated model's. A stimulus that stands twice has one vector, as it has in a run."""
        row = {shown: i for i, shown in enumerate(dict.fromkeys(self.data.stimuli()))}
        return np.random.default_rng(seed).normal(size=(len(row), WIDTH))[
            [row[s] for s in self.data.stimuli()]
        ]

    def scores(
        self,
        change: Callable[[Array], Array] = lambda vectors: vectors,
        *,
        seeds: tuple[int, int] = (0, 1),
        resamples: int = 0,
    ) -> list[Estimate]:
        """Of the model and the reference that `seeds` make, once `change` is done to both."""
        model, reference = (change(self.vectors(seed)) for seed in seeds)
        link = Link(None if self.data.reference else Side("a", 0), Side("b", 0))
        vectors = {link.b: model} | ({link.a: reference} if link.a else {})
        (found,) = ScoreJob(
            data=self.data,
            links=[link],
            vectors=vectors,
            metrics=self.planned.metrics,
            options=self.planned.all_options,
            seed=0,
            resamples=resamples,
            explain=bool(resamples),
        ).run()
        for estimate in found[link]:
            if trouble := estimate.reason * estimate.failed or estimate.failed_draw:
                raise AlignEvalError(f"{estimate.metric} failed: {trouble}")
        self.answers = True
        return found[link]
