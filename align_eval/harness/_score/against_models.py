"""Where the reference is another model: which layers meet, and the records of each reference and their mean."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from align_eval.core import Judgements, Layer, Metric, Options
from align_eval.harness._failure import Failure
from align_eval.harness._plan.layers import Pairing
from align_eval.harness._plan.links import Link, Side
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import Draft, Run
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.statistics import Estimate
from align_eval.harness._score.summaries import over_model_pairs, over_references, with_drops


class AgainstModels:
    def __init__(self, run: Run, recorder: Recorder, planned: PlannedTask, data: Judgements) -> None:
        self.run, self.recorder, self.planned, self.data = run, recorder, planned, data
        self.summarises_all = run.plan.peers
        """Whether a model's records hold a mean over all the others'."""

    def links(self, subject: Subject) -> dict[Link, float]:
        """Each with its depth."""
        return {_link(subject, *meeting): meeting[0].depth or 0.0 for meeting in self._meetings(subject)}

    def metrics(self, link: Link) -> list[Metric]:
        return self.planned.metrics

    def splits(self, link: Link) -> int:
        return 0

    def records(
        self, subjects: Sequence[Subject], results: Mapping[Link, list[Estimate] | Failure]
    ) -> list[list[Draft]]:
        each = [list(self._records(subject, results)) for subject in subjects]
        if self.summarises_all:
            _add_means_over_pairs([record for records in each for record in records])
        return each

    def _meetings(self, subject: Subject) -> Iterator[tuple[Pairing, Subject, Layer]]:
        if not self.run.failure(self.planned, subject):
            references, pairings = self.run.plan.pairings(subject)
            for pairing in pairings:
                for reference, counterpart in zip(references, pairing.counterparts, strict=True):
                    if not self.run.failure(self.planned, reference):
                        yield pairing, reference, counterpart

    def _records(self, subject: Subject, results: Mapping[Link, list[Estimate] | Failure]) -> Iterator[Draft]:
        run, planned = self.run, self.planned
        references = run.plan.references_of(subject)
        has_mean = len(references) > 1 and not run.plan.peers
        scored: dict[int, list[tuple[Pairing, Layer, list[Estimate]]]] = defaultdict(list)
        failures = {
            other: failure for other in references if (failure := _blame(run, planned, subject, other))
        }
        for pairing, reference, counterpart in self._meetings(subject):
            result = results[_link(subject, pairing, reference, counterpart)]
            if isinstance(result, Failure):
                failures[reference] = result
            else:
                scored[id(pairing)].append((pairing, counterpart, result))
                yield from self._rows(
                    subject, pairing, [reference], counterpart, result, may_be_main=not has_mean
                )

        for reference, failure in failures.items():
            for main in planned.stand_ins:
                row = self.recorder.without_value(planned, subject, main, failure, [reference])
                yield row | {"main": row["main"] and not has_mean}
        if has_mean and failures:  # A mean over the rest would pass for the whole panel's.
            failure = next(iter(failures.values()))
            yield from (
                self.recorder.without_value(planned, subject, m, failure, references)
                for m in planned.stand_ins
            )
        elif has_mean:
            partial = len(references) < len(run.plan.references)
            about = {"references": [reference.name for reference in references], "partial_panel": partial}
            for met in scored.values():
                pairings, counterparts, found = zip(*met, strict=True)
                means = [replace(mean, details={**mean.details, **about}) for mean in over_references(found)]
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
    ) -> Iterator[Draft]:
        recorder = self.recorder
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


def _link(subject: Subject, pairing: Pairing, reference: Subject, counterpart: Layer) -> Link:
    return Link(Side(reference.fingerprint, counterpart), Side(subject.fingerprint, pairing.layer))


def _blame(run: Run, planned: PlannedTask, subject: Subject, reference: Subject) -> Failure | None:
    theirs = run.failure(planned, reference)
    return run.failure(planned, subject) or (
        theirs and Failure(f"The reference {reference.name} failed: {theirs.reason}")
    )


def _add_means_over_pairs(records: Sequence[Draft]) -> None:
    """The paper's figures are means over all pairs of models. Each penultimate-layer row carries its mean."""
    alike = defaultdict(list)
    for record in records:
        if record["status"] == "ok" and (record["depth"] is None or record["main"]):
            alike[record["metric"], repr(sorted(record["params"].items())), record["condition"]].append(
                record
            )
    for rows in alike.values():
        summary = over_model_pairs({(row["model"], row["reference"]): row["value"] or 0.0 for row in rows})
        for row in rows:
            row["details"]["all_pairs"] = summary
