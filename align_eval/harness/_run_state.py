"""What the steps of one run share: the plan, the caches, the failures so far and the finished records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from align_eval._results import Record, writing
from align_eval.harness._cache.vectors import VectorCache, vectors_dir
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask

Draft = dict[str, Any]
"""A record while it is being made."""


@dataclass
class Run:
    plan: Plan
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

    def publish(self, drafts: Sequence[Draft]) -> None:
        """Take the records of one model and task."""
        records = [Record.read(draft) for draft in drafts]
        if records and self.plan.options.output_path:
            writing.write(Path(self.plan.options.output_path), records)
        self.records += records
