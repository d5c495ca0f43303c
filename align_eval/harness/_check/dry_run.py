"""A dry run: the harness's own job scores a task and its metrics on made-up vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from align_eval._options import require_known
from align_eval.core import AlignEvalError, Array, Judgements, Options, UsageError
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._plan.tasks import PlannedTask, named_tasks
from align_eval.harness._score.comparisons import LayerComparison, ModelLayer
from align_eval.harness._score.estimates import Estimate
from align_eval.harness._score.job import ScoreJob
from align_eval.registry import Registry

WIDTH = 12


@dataclass
class DryRun:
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
    ) -> "DryRun":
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
        """The vectors of an unrelated model. A stimulus that stands twice has one vector, as it has in a run."""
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
        """The scores of the model and the reference that `seeds` make, once `change` is done to both."""
        model, reference = (change(self.vectors(seed)) for seed in seeds)
        comparison = LayerComparison(None if self.data.reference else ModelLayer("a", 0), ModelLayer("b", 0))
        vectors = {comparison.tested: model}
        if comparison.reference:
            vectors[comparison.reference] = reference
        (results,) = ScoreJob(
            data=self.data,
            comparisons=[comparison],
            vectors=vectors,
            metrics=self.planned.metrics,
            options=self.planned.all_options,
            seed=0,
            resamples=resamples,
            explain=bool(resamples),
        ).run()
        for estimate in results[comparison]:
            if trouble := estimate.reason if estimate.failed else estimate.failed_draw:
                raise AlignEvalError(f"{estimate.metric} failed: {trouble}")
        self.answers = True
        return results[comparison]
