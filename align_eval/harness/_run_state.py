"""What the steps of one run share: the plan, the caches, the failures so far and the finished records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import align_eval
from align_eval._records import Record, writing
from align_eval._storage import digest, file_digest, recall, remember
from align_eval.core import Metric
from align_eval.harness._cache.vectors import VectorCache, vectors_dir
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import Plan, PlannedTask
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.statistics import Estimate


@dataclass
class Run:
    plan: Plan
    recorder: Recorder
    scratch: Path
    """Holds the vectors of live models, whose weights will have changed by the next run."""
    bars: Any
    failures: dict[tuple[str, str], Failure] = field(default_factory=dict)
    """By model fingerprint and task name."""
    records: list[Record] = field(default_factory=list)

    def cache(self, subject: Subject) -> VectorCache:
        return VectorCache((self.scratch if subject.entry.live else vectors_dir()) / subject.fingerprint)

    def failure(self, planned: PlannedTask, subject: Subject) -> Failure | None:
        return planned.failure or subject.failure or self.failures.get((subject.fingerprint, planned.name))

    def publish(self, records: Sequence[Record]) -> None:
        """Take the records of one model and task."""
        if records and self.plan.options.output_path:
            writing.write(Path(self.plan.options.output_path), records)
        self.records += records

    def score_key(self, planned: PlannedTask, metrics: Sequence[Metric], subjects: Sequence[Subject]) -> Any:
        """What finished scores are kept under, so that a run resumes. None if they cannot be trusted later."""
        # A plugin's code can change in ways that no key would show.
        built_in = all(self.plan.registry.is_built_in("metric", metric.name) for metric in metrics)
        if not built_in or any(subject.entry.live for subject in subjects):
            return None
        options = self.plan.options
        how = [options.protocol, options.seed, self.plan.resamples(planned), options.log_samples]
        return [code_digest(), planned.data_hash, repr(planned.all_options), [m.name for m in metrics], how]


def recall_scores(key: Any, *place: Any) -> list[Estimate] | None:
    stored = key and recall("scores", [key, place])
    return None if stored is None else [Estimate(**fields) for fields in stored]


def remember_scores(estimates: Sequence[Estimate], key: Any, *place: Any) -> None:
    if key and not any(estimate.failed for estimate in estimates):
        remember("scores", [key, place], [vars(estimate) for estimate in estimates])


@cache
def code_digest() -> str:
    root = Path(align_eval.__file__).parent
    files = [root / "core.py", *root.glob("metrics/**/*.py"), *root.glob("harness/**/*.py")]
    return digest(sorted(map(file_digest, files)))
