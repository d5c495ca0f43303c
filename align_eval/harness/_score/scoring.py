"""Step 3: score each task in jobs that fit the memory, but for the comparisons whose scores are in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from align_eval._storage import digest, recall, remember
from align_eval.core import Array, Footprint, Judgements
from align_eval.harness._cache import code_digest, keys_of, versions
from align_eval.harness._jobs import Failure, Work, log
from align_eval.harness._plan import resources
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._progress import ProgressBar
from align_eval.harness._run_state import RunState
from align_eval.harness._score.comparisons import (
    LayerComparison,
    ModelLayer,
    connected_components,
    count_undirected,
    layers_of,
    split_into_jobs,
)
from align_eval.harness._score.estimates import Estimate
from align_eval.harness._score.health import with_health
from align_eval.harness._score.job import Estimates, ScoreJob
from align_eval.harness._score.pairing import AgainstData, AgainstModels, Outcomes
from align_eval.harness._score.recorder import Recorder, failure_records
from align_eval.harness._score.timing import expected_seconds
from align_eval.harness._threads import thread_map


def scoring(run: RunState, recorder: Recorder) -> Iterator[Work]:
    """The work of every task. One whose data did not load only gets its failure recorded."""
    for planned in run.plan.tasks:
        if planned.data:
            yield from _TaskScoring(run, recorder, planned, planned.data).work()
        elif planned.failure:
            for model in run.plan.models:
                # Among peers there is no mean, so the failure stands against each of the others.
                peers = [[other] for other in run.plan.models if other is not model]
                against = peers if run.plan.peers and planned.between_models and peers else [[]]
                failures = [
                    r for one in against for r in failure_records(planned, model, planned.failure, one)
                ]
                run.publish(recorder.records(planned, model, failures))


class _TaskScoring:
    """A model's records are made when its last comparison is in, since a mean over references may span jobs."""

    def __init__(self, run: RunState, recorder: Recorder, planned: PlannedTask, data: Judgements) -> None:
        self.run, self.planned, self.data, self._recorder = run, planned, data, recorder
        self.rule = (AgainstModels if planned.between_models else AgainstData)(run, planned, data)
        self._by_fingerprint: dict[str, PlannedModel] = {}
        for model in run.plan.working:  # of two copies of a model, the one under test has encoded more
            self._by_fingerprint.setdefault(model.fingerprint, model)
        self._waiting = {model: self.rule.comparisons(model) for model in run.plan.models}
        depths = {comparison: depth for own in self._waiting.values() for comparison, depth in own.items()}
        self._comparisons = sorted(depths, key=depths.__getitem__)  # those at one depth share their layers
        self._tested = {comparison.tested for comparison in self._comparisons}
        self._outcomes: dict[LayerComparison, list[Estimate] | Failure] = {}
        self.progress = ProgressBar(run.bars, f"Scoring {planned.name}", len(self._comparisons))

    def work(self) -> Iterator[Work]:
        cached = self._cached_scores()
        self.finish(cached)
        budget = resources.memory_budget(self.run.plan.options.max_memory)
        lacking = [comparison for comparison in self._comparisons if comparison not in cached]
        for component in connected_components(lacking, lambda layer: layer.fingerprint):
            a_layer_of_each_model = {
                layer.fingerprint: layer for comparison in component for layer in comparison.layers
            }
            width = max(self.vectors(layer, 1).shape[1] for layer in a_layer_of_each_model.values())
            footprint = self.data.footprint(self.rule.metrics(component[0]), width)
            for comparisons in split_into_jobs(component, resources.layers_that_fit(footprint, budget)):
                yield _ScoringWork(self, comparisons, footprint, budget)

    def vectors(self, layer: ModelLayer, most: int | None = None) -> Array:
        model = self._by_fingerprint[layer.fingerprint]
        stimuli = self.planned.stimuli(layer.layer, model, under_test=layer in self._tested)
        return self.run.cache(model).load(layer.layer, keys_of(stimuli[:most]))

    @cached_property
    def _task_key(self) -> str | None:
        """What finished scores are cached under, so that a run resumes. None if they cannot be trusted later."""
        plan, planned = self.run.plan, self.planned
        # A plugin's code can change in ways that no key would show.
        built_in = all(plan.registry.is_built_in("metric", metric.name) for metric in planned.metrics)
        own_kind = type(self.data).__module__.startswith("align_eval.")
        if not (built_in and own_kind) or any(model.entry.live for model in plan.all_models):
            return None
        shown = [[key.hex() for key in keys_of(planned.stimuli(layer))] for layer in ("static", 0)]
        parts = [(part.condition, sorted(part.skip)) for part in self.data.parts()]
        how = [
            plan.options.seed,
            plan.resamples(planned),
            plan.needs_chance(planned),
            plan.options.log_samples,
        ]
        protocol = None if planned.between_models else planned.protocol
        code = [code_digest(), versions()]
        data = [planned.data_hash, repr(self.data.notes)]  # the notes name channels, and scores may too
        return digest([code, data, shown, parts, repr(planned.all_options), protocol, how])

    def _cache_key(self, comparison: LayerComparison) -> list[Any]:
        metrics = [metric.name for metric in self.rule.metrics(comparison)]
        return [self._task_key, metrics, self.rule.splits(comparison), comparison]

    def _cached_scores(self) -> Estimates:
        return {
            comparison: [Estimate(**fields) for fields in stored]
            for comparison in self._comparisons
            if self._task_key and (stored := recall("scores", self._cache_key(comparison)))
        }

    def receive(self, results: Estimates) -> None:
        for comparison, estimates in results.items():
            if self._task_key and not any(estimate.failed or estimate.failed_draw for estimate in estimates):
                remember("scores", self._cache_key(comparison), [vars(estimate) for estimate in estimates])
        scored = (estimate for estimates in results.values() for estimate in estimates if not estimate.failed)
        for metric, reason in dict.fromkeys((e.metric, e.failed_draw) for e in scored if e.failed_draw):
            lost = "so it has no interval or no chance level"
            log.warning("%s failed on a resample of %s, %s: %s", metric, self.planned.name, lost, reason)
        self.finish(results)

    def finish(self, outcomes: Outcomes) -> None:
        """Take these outcomes, and publish the records of every model that they complete."""
        self._outcomes.update(outcomes)
        if outcomes:
            self.progress.advance(len(outcomes))
        done = [model for model, own in self._waiting.items() if own.keys() <= self._outcomes.keys()]
        if self.rule.waits_for_all_models and len(done) < len(self._waiting):
            return
        for model, pending in zip(done, self.rule.records(done, self._outcomes), strict=True):
            examined = with_health(self.run, self.planned, model, pending)
            self.run.publish(self._recorder.records(self.planned, model, examined))
            del self._waiting[model]  # only now, so that a failure above is recorded


@dataclass
class _ScoringWork:
    task: _TaskScoring
    comparisons: Sequence[LayerComparison]
    footprint: Footprint
    budget: float

    def job(self) -> ScoreJob:
        task, plan = self.task, self.task.run.plan
        # Not every backend knows its width before it has encoded.
        resources.require_memory(task.planned.name, self.footprint, self.budget)
        workers = resources.threads_that_fit(self.footprint, self.budget)
        job = ScoreJob(
            data=task.data,
            comparisons=self.comparisons,
            vectors={layer: task.vectors(layer) for layer in layers_of(self.comparisons)},
            metrics=task.rule.metrics(self.comparisons[0]),
            options=task.planned.all_options,
            seed=plan.options.seed,
            resamples=plan.resamples(task.planned),
            needs_chance=plan.needs_chance(task.planned),
            splits=task.rule.splits(self.comparisons[0]),
            explain=plan.options.log_samples,
            workers=min(workers, count_undirected(self.comparisons)),
        )
        if not self.footprint.per_side:
            return job
        # The metrics cut a sample this large into pieces, which can keep every thread busy.
        task.progress.announce(expected_seconds(self.footprint, self.comparisons, job.draws), workers)
        report = partial(task.progress.show_partial, len(self.comparisons))
        return replace(job, workers=workers, parallel_map=partial(thread_map, workers), report=report)

    def receive(self, result: Estimates) -> None:
        self.task.receive(result)

    def fail(self, failure: Failure) -> None:
        self.task.finish(dict.fromkeys(self.comparisons, failure))
