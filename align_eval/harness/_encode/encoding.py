"""Step 2: fill the cache with the vectors that the plan needs, one model at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from align_eval.core import Array, Layer
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._encode.job import Chunk, EncodeJob, chunks
from align_eval.harness._failure import Failure, log
from align_eval.harness._plan.models import Subject
from align_eval.harness._progress import Step
from align_eval.harness._run_state import Run


def encoding(run: Run) -> Iterator["_Encoding"]:
    twins: dict[str, list[Subject]] = {}  # a model under test may be in the panel too
    for subject in run.plan.working:
        twins.setdefault(subject.fingerprint, []).append(subject)
    for first, *others in twins.values():
        cache, lacking = run.cache(first), []
        cache.label({"model": first.entry.spec})
        for planned in run.plan.tasks:
            needs = [need for subject in (first, *others) for need in run.plan.needs(planned, subject)]
            lacking += chunks(planned.name, needs, cache)
        if lacking:
            yield _Encoding(run, first, lacking)


@dataclass
class _Encoding:
    run: Run
    subject: Subject
    lacking: Sequence[Chunk]
    step: Step = field(init=False)

    def job(self) -> EncodeJob:
        total = sum(len(chunk.stimuli) for chunk in self.lacking)
        self.step = Step(self.run.bars, f"Encoding with {self.subject.name}", total)
        return EncodeJob(self.subject, self.lacking)

    def receive(self, result: tuple[Chunk, dict[Layer, Array] | Failure]) -> None:
        chunk, encoded = result
        if isinstance(encoded, Failure):
            self.fail(encoded, chunk.task)
            return
        keys = keys_of(chunk.stimuli)
        for layer, vectors in encoded.items():
            self.run.cache(self.subject).store(layer, keys, vectors)
        self.step.advance(len(keys))

    def fail(self, failure: Failure, task: str | None = None) -> None:
        log.warning("%s failed: %s", self.subject.name, failure.reason)
        for name in [task] if task else {chunk.task for chunk in self.lacking}:
            self.run.failures[self.subject.fingerprint, name] = failure
