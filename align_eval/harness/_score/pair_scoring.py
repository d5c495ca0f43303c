"""Step 3 for a sentence task: tiles of model pairs, and the records of their results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from align_eval._records import Record, key
from align_eval.core import Array, Layer, Options
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._failure import Failure
from align_eval.harness._plan import memory
from align_eval.harness._plan.layers import Pairing
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import PlannedTask
from align_eval.harness._plan.sentence_set import SentenceSet
from align_eval.harness._progress import Step
from align_eval.harness._run_state import Run, recall_scores, remember_scores
from align_eval.harness._score.pair_job import Link, PairJob, Side
from align_eval.harness._score.statistics import Estimate, over_model_pairs
from align_eval.harness._score.summaries import over_references, with_drops


class PairScoring:
    """Its records are made when the last tile is in, since a panel's mean may span tiles."""

    def __init__(self, run: Run, planned: PlannedTask, data: SentenceSet) -> None:
        self.run, self.planned, self.data = run, planned, data
        self._key = run.score_key(planned, planned.metrics, run.plan.subjects)
        self._skips = [sorted(contrast.skip) for contrast in data.contrasts]
        self._owners: dict[str, Subject] = {}
        for subject in run.plan.working:  # of two twins, the one under test has encoded more
            self._owners.setdefault(subject.fingerprint, subject)
        self._text_keys = keys_of(data.stimuli(under_test=True))
        self._results: dict[Link, list[Estimate] | Failure] = {}
        depths = {
            _link(subject, pairing, reference, counterpart): pairing.depth or 0.0
            for subject in run.plan.models
            for pairing, reference, counterpart in self._meetings(subject)
        }
        self._links = sorted(depths, key=depths.__getitem__)  # links at one depth share their sides
        self._step = Step(run.bars, f"Scoring {planned.name}", len(self._links))

    def _meetings(self, subject: Subject) -> Iterator[tuple[Pairing, Subject, Layer]]:
        if not self.run.failure(self.planned, subject):
            references, pairings = self.run.plan.pairings(subject)
            for pairing in pairings:
                for reference, counterpart in zip(references, pairing.counterparts, strict=True):
                    if not self.run.failure(self.planned, reference):
                        yield pairing, reference, counterpart

    def tiles(self) -> Iterator["_Tile"]:
        stored = {link: recall_scores(self._key, self._skips, link) for link in self._links}
        lacking = [link for link, scores in stored.items() if scores is None]
        self.finish({link: scores for link, scores in stored.items() if scores is not None})
        if lacking:
            a_side_of_each_model = {side.fingerprint: side for link in lacking for side in link}.values()
            width = max(self.vectors(side, 1).shape[1] for side in a_side_of_each_model)
            footprint = memory.Footprint.of(
                self.data, [metric.name for metric in self.planned.metrics], width
            )
            available = memory.budget(self.run.plan.options.max_memory)
            for links in memory.tiles(lacking, footprint.capacity(available)):
                yield _Tile(self, links, footprint.workers(available))

    def vectors(self, side: Side, most: int | None = None) -> Array:
        subject = self._owners[side.fingerprint]
        keys = self._text_keys[: None if subject in self.run.plan.models else self.data.shared]
        return self.run.cache(subject).load(side.layer, keys[:most])

    def keep(self, results: dict[Link, list[Estimate]]) -> None:
        for link, estimates in results.items():
            remember_scores(estimates, self._key, self._skips, link)
        self.finish(dict(results))

    def finish(self, results: dict[Link, list[Estimate] | Failure]) -> None:
        self._results |= results
        if results:
            self._step.advance(len(results))
        if len(self._results) == len(self._links):
            each = [list(self._records(subject)) for subject in self.run.plan.models]
            if self.run.plan.peers:
                _add_means_over_pairs([record for records in each for record in records])
            for records in each:
                self.run.publish(records)

    def _records(self, subject: Subject) -> Iterator[Record]:
        run, planned = self.run, self.planned
        references = run.plan.references_of(subject)
        has_mean = len(references) > 1 and not run.plan.peers
        scored: dict[int, list[tuple[Pairing, Layer, list[Estimate]]]] = defaultdict(list)
        failures = {
            other: failure for other in references if (failure := _blame(run, planned, subject, other))
        }
        for pairing, reference, counterpart in self._meetings(subject):
            result = self._results[_link(subject, pairing, reference, counterpart)]
            if isinstance(result, Failure):
                failures[reference] = result
            else:
                scored[id(pairing)].append((pairing, counterpart, result))
                yield from self._rows(
                    subject, pairing, [reference], counterpart, result, may_be_main=not has_mean
                )

        for reference, failure in failures.items():
            for main in planned.stand_ins:
                row = run.recorder.without_value(planned, subject, main, failure, [reference])
                yield row | {"main": row["main"] and not has_mean}
        if has_mean and failures:  # A mean over the rest would pass for the whole panel's.
            failure = next(iter(failures.values()))
            yield from (
                run.recorder.without_value(planned, subject, m, failure, references)
                for m in planned.stand_ins
            )
        elif has_mean:
            partial = len(references) < len(run.plan.references)
            about = {"references": [reference.name for reference in references], "partial_panel": partial}
            for met in scored.values():
                pairings, counterparts, results = zip(*met, strict=True)
                means = [
                    replace(mean, details={**mean.details, **about}) for mean in over_references(results)
                ]
                shared = counterparts[0] if len(set(counterparts)) == 1 else None
                yield from self._rows(subject, pairings[0], references, shared, means, may_be_main=True)

    def _rows(
        self,
        subject: Subject,
        pairing: Pairing,
        references: Sequence[Subject],
        counterpart: Layer | None,
        estimates: Sequence[Estimate],
        *,
        may_be_main: bool,
    ) -> Iterator[Record]:
        recorder = self.run.recorder
        fields: Options = {
            "reference": "panel" if references[1:] else references[0].name,
            "layer": pairing.layer,
            "reference_layer": counterpart,
            "depth": pairing.depth,
            "more_params": pairing.params,
            "may_be_main": may_be_main and pairing.main,
            "provenance": recorder.provenance(self.planned, subject, references),
        }
        for estimate in with_drops(estimates, self.data):
            yield recorder.record(self.planned, subject, estimate, **fields)


@dataclass
class _Tile:
    scoring: PairScoring
    links: Sequence[Link]
    workers: int

    def job(self) -> PairJob:
        scoring, plan = self.scoring, self.scoring.run.plan
        return PairJob(
            contrasts=scoring.data.contrasts,
            links=self.links,
            vectors={side: scoring.vectors(side) for side in {side for link in self.links for side in link}},
            metrics=scoring.planned.metrics,
            seed=plan.options.seed,
            resamples=plan.resamples(scoring.planned),
            explain=plan.options.log_samples,
            device=plan.options.device if plan.options.device.startswith("cuda") else "cpu",
            workers=min(self.workers, len({frozenset(link) for link in self.links})),
        )

    def receive(self, result: dict[Link, list[Estimate]]) -> None:
        self.scoring.keep(result)

    def fail(self, failure: Failure) -> None:
        self.scoring.finish(dict.fromkeys(self.links, failure))


def _link(subject: Subject, pairing: Pairing, reference: Subject, counterpart: Layer) -> Link:
    return Link(Side(reference.fingerprint, counterpart), Side(subject.fingerprint, pairing.layer))


def _blame(run: Run, planned: PlannedTask, subject: Subject, reference: Subject) -> Failure | None:
    theirs = run.failure(planned, reference)
    return run.failure(planned, subject) or (
        theirs and Failure(f"The reference {reference.name} failed: {theirs.reason}")
    )


def _add_means_over_pairs(records: Sequence[Record]) -> None:
    """The paper's figures are means over all pairs of models. Each penultimate-layer row carries its mean."""
    alike = defaultdict(list)
    for record in records:
        if record["status"] == "ok" and (record["depth"] is None or record["main"]):
            alike[key(record, ("metric", "params", "condition"))].append(record)
    for rows in alike.values():
        summary = over_model_pairs({(row["model"], row["reference"]): row["value"] for row in rows})
        for row in rows:
            row["details"]["all_pairs"] = summary
