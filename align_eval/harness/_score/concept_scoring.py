"""Step 3 for a concept task: a job for each model and readout, and the records of their results."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from align_eval._records import Record
from align_eval.core import Layer, Metric
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._failure import Failure
from align_eval.harness._plan import layers as _layers
from align_eval.harness._plan import memory
from align_eval.harness._plan.concept_set import ConceptSet
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import PlannedTask
from align_eval.harness._progress import Step
from align_eval.harness._run_state import Run, recall_scores, remember_scores
from align_eval.harness._score.concept_job import ConceptJob
from align_eval.harness._score.statistics import Estimate
from align_eval.harness._score.summaries import PEAK_METRIC, over_layers


def concept_scoring(run: Run, planned: PlannedTask, data: ConceptSet) -> Iterator["_Scoring"]:
    step = Step(run.bars, f"Scoring {planned.name}", len(run.plan.models) * len(data.readouts))
    for subject in run.plan.models:
        pending = dict.fromkeys(data.readouts)
        records: list[Record] = []
        for condition in data.readouts:
            scoring = _Scoring(run, planned, data, subject, condition, step, pending, records)
            if failure := run.failure(planned, subject):
                scoring.fail(failure)
            elif (stored := scoring.stored()) is not None:
                scoring.finish(stored)
            else:
                yield scoring


@dataclass
class _Scoring:
    run: Run
    planned: PlannedTask
    data: ConceptSet
    subject: Subject
    condition: str | None
    step: Step
    pending: dict[str | None, None]
    """The model's conditions that are not done, shared between them, as `records` is."""
    records: list[Record]

    @property
    def layers(self) -> list[Layer]:
        return self.data.layers_of(self.condition, _layers.chosen(self.subject, self.run.plan.options.layers))

    @property
    def swept(self) -> list[Layer]:
        """The layers behind `peak` and `mean`: all of them or none, since the best of a few is no peak."""
        every: list[Layer] = [*self.subject.hidden] or ["static"]
        return every if set(every) <= set(self.layers) else []

    @property
    def metrics(self) -> list[Metric]:
        guide = self.run.plan.registry.find_metric(PEAK_METRIC)
        unasked = self.swept and guide not in self.planned.metrics
        return [*self.planned.metrics, guide] if unasked else self.planned.metrics

    def _place(self, layer: Layer) -> tuple[Any, ...]:
        key = self.run.score_key(self.planned, self.metrics, [self.subject])
        return key, self.subject.fingerprint, self.condition, repr(self.data.readouts[self.condition]), layer

    def stored(self) -> dict[Layer, list[Estimate]] | None:
        found = {
            layer: scores
            for layer in self.layers
            if (scores := recall_scores(*self._place(layer))) is not None
        }
        return found if len(found) == len(self.layers) else None

    def job(self) -> ConceptJob:
        cache, options = self.run.cache(self.subject), self.run.plan.options
        vectors = {at: cache.load(at, keys_of(self.data.stimuli(self.condition, at))) for at in self.layers}
        footprint = memory.Footprint.of(self.data, (), max(each.shape[1] for each in vectors.values()))
        return ConceptJob(
            data=self.data,
            condition=self.condition,
            vectors=vectors,
            metrics=self.metrics,
            options=self.planned.all_options,
            seed=options.seed,
            resamples=self.run.plan.resamples(self.planned),
            explain=options.log_samples,
            workers=min(footprint.workers(memory.budget(options.max_memory)), len(vectors)),
        )

    def receive(self, result: dict[Layer, list[Estimate]]) -> None:
        for layer, estimates in result.items():
            remember_scores(estimates, *self._place(layer))
        self.finish(result)

    def finish(self, result: dict[Layer, list[Estimate]]) -> None:
        recorder, planned, subject = self.run.recorder, self.planned, self.subject
        rows: list[tuple[Layer | str, Estimate]] = [
            (at, each) for at, found in result.items() for each in found
        ]
        rows += over_layers({layer: result[layer] for layer in self.swept})
        provenance, asked = recorder.provenance(planned, subject), [metric.name for metric in planned.metrics]
        self.records += [
            recorder.record(
                planned, subject, each, layer=at, provenance=provenance, depth=_layers.depth(subject, at)
            )
            for at, each in rows
            if each.metric in asked
        ]
        self.records += [
            recorder.without_value(planned, subject, main, "the model has no static layer")
            for main in planned.task.main
            if main.layer == "static" and "static" not in subject.layers
            if main.metric in asked and main.condition == self.condition
        ]
        self._done()

    def fail(self, failure: Failure) -> None:
        mains = [replace(main, condition=self.condition) for main in self.planned.stand_ins]
        self.records += [
            self.run.recorder.without_value(self.planned, self.subject, m, failure) for m in mains
        ]
        self._done()

    def _done(self) -> None:
        self.step.advance()
        del self.pending[self.condition]
        if not self.pending:
            self.run.publish(self.records)
