"""Step 3 for one task: the links to score, in tiles that fit the memory, unless the cache has their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from align_eval._storage import digest, recall, remember
from align_eval.core import Array, Footprint, Judgements
from align_eval.harness._cache.code import code_digest, versions
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._failure import Failure, log
from align_eval.harness._plan import memory
from align_eval.harness._plan.links import Link, Side, connected
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._progress import Step
from align_eval.harness._run_state import Run
from align_eval.harness._score import pace
from align_eval.harness._score.against_data import AgainstData
from align_eval.harness._score.against_models import AgainstModels
from align_eval.harness._score.health import examine
from align_eval.harness._score.job import ScoreJob
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.statistics import Estimate
from align_eval.harness._threads import spread


class TaskScoring:
    """A model's records are made when its last link is in, since a mean over references may span tiles."""

    def __init__(self, run: Run, recorder: Recorder, planned: PlannedTask, data: Judgements) -> None:
        self.run, self.planned, self.data = run, planned, data
        self.rows = (AgainstModels if planned.between_models else AgainstData)(run, recorder, planned, data)
        self._owners: dict[str, Subject] = {}
        for subject in run.plan.working:  # of two twins, the one under test has encoded more
            self._owners.setdefault(subject.fingerprint, subject)
        self._waiting = {subject: self.rows.links(subject) for subject in run.plan.models}
        depths = {link: depth for links in self._waiting.values() for link, depth in links.items()}
        self._links = sorted(depths, key=depths.__getitem__)  # links at one depth share their sides
        self._tested = {link.b for link in self._links}
        self._keys = {static: keys_of(planned.stimuli("static" if static else 0)) for static in (True, False)}
        self._results: dict[Link, list[Estimate] | Failure] = {}
        self.step = Step(run.bars, f"Scoring {planned.name}", len(self._links))

    def tiles(self) -> Iterator["_Tile"]:
        stored = {link: self._key and recall("scores", self._place(link)) for link in self._links}
        self.finish({link: [Estimate(**e) for e in found] for link, found in stored.items() if found})
        available = memory.budget(self.run.plan.options.max_memory)
        lacking = [link for link in self._links if not stored[link]]
        for together in connected(lacking, lambda side: side.fingerprint):
            a_side_of_each = {side.fingerprint: side for link in together for side in link.sides}.values()
            width = max(self.vectors(side, 1).shape[1] for side in a_side_of_each)
            footprint = self.data.footprint(self.rows.metrics(together[0]), width)
            for links in memory.tiles(together, memory.capacity(footprint, available)):
                yield _Tile(self, links, footprint, available)

    def vectors(self, side: Side, most: int | None = None) -> Array:
        keys = self._keys[side.layer == "static"][: None if side in self._tested else self.data.shared()]
        return self.run.cache(self._owners[side.fingerprint]).load(side.layer, keys[:most])

    @cached_property
    def _key(self) -> str | None:
        """What finished scores are kept under, so that a run resumes. None if they cannot be trusted later."""
        plan, planned = self.run.plan, self.planned
        # A plugin's code can change in ways that no key would show.
        built_in = all(plan.registry.is_built_in("metric", metric.name) for metric in planned.metrics)
        own_kind = type(self.data).__module__.startswith("align_eval.")
        if not (built_in and own_kind) or any(subject.entry.live for subject in plan.subjects):
            return None
        shown = [[key.hex() for key in keys] for keys in self._keys.values()]
        parts = [(part.condition, sorted(part.skip)) for part in self.data.parts()]
        how = [plan.options.seed, plan.resamples(planned), plan.options.log_samples]
        protocol = None if planned.between_models else planned.protocol
        code = [code_digest(), versions()]
        return digest([code, planned.data_hash, shown, parts, repr(planned.all_options), protocol, how])

    def _place(self, link: Link) -> list[Any]:
        return [self._key, [metric.name for metric in self.rows.metrics(link)], self.rows.splits(link), link]

    def keep(self, results: dict[Link, list[Estimate]]) -> None:
        for link, estimates in results.items():
            if self._key and not any(estimate.failed or estimate.failed_draw for estimate in estimates):
                remember("scores", self._place(link), [vars(estimate) for estimate in estimates])
        troubles = ((e.metric, e.failed_draw) for found in results.values() for e in found if not e.failed)
        for metric, reason in dict.fromkeys(trouble for trouble in troubles if trouble[1]):
            lost = "so it has no interval or no chance level"
            log.warning("%s failed on a resample of %s, %s: %s", metric, self.planned.name, lost, reason)
        self.finish(dict(results))

    def finish(self, results: dict[Link, list[Estimate] | Failure]) -> None:
        self._results |= results
        if results:
            self.step.advance(len(results))
        done = [subject for subject, links in self._waiting.items() if links.keys() <= self._results.keys()]
        if len(done) == len(self._waiting) or not self.rows.summarises_all:
            for subject, records in zip(done, self.rows.records(done, self._results), strict=True):
                examine(self.run, self.planned, subject, records)
                self.run.publish(records)
                del self._waiting[subject]  # only now, so that a failure above is recorded


@dataclass
class _Tile:
    scoring: TaskScoring
    links: Sequence[Link]
    footprint: Footprint
    available: float

    def job(self) -> ScoreJob:
        scoring, plan = self.scoring, self.scoring.run.plan
        # Not every backend knows its width before it has encoded.
        memory.require_room(scoring.planned.name, self.footprint, self.available)
        sides = {side for link in self.links for side in link.sides}
        workers = memory.workers(self.footprint, self.available)
        job = ScoreJob(
            data=scoring.data,
            links=self.links,
            vectors={side: scoring.vectors(side) for side in sides},
            metrics=scoring.rows.metrics(self.links[0]),
            options=scoring.planned.all_options,
            seed=plan.options.seed,
            resamples=plan.resamples(scoring.planned),
            splits=scoring.rows.splits(self.links[0]),
            explain=plan.options.log_samples,
            device=plan.options.device if plan.options.device.startswith("cuda") else "cpu",
            workers=min(workers, len({frozenset(link) for link in self.links})),
        )
        if not self.footprint.per_side:
            return job
        scoring.step.expect(pace.seconds(self.footprint, self.links, job.schedule), workers)
        report = partial(scoring.step.within, len(self.links))
        return replace(job, workers=workers, spread=partial(spread, workers), report=report)

    def receive(self, result: dict[Link, list[Estimate]]) -> None:
        self.scoring.keep(result)

    def fail(self, failure: Failure) -> None:
        self.scoring.finish(dict.fromkeys(self.links, failure))
