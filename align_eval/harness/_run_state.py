"""What the steps of one run share: the plan, the caches, the failures so far and the finished records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from align_eval._results import Record, writing
from align_eval.harness._cache import VectorCache, vectors_dir
from align_eval.harness._jobs import Failure
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask


@dataclass
class RunState:
    plan: Plan
    scratch: Path
    """The folder for the vectors of live models, whose weights will have changed by the next run."""
    bars: Any
    failures: dict[tuple[str, str], Failure] = field(default_factory=dict)
    """The failures of encoding, by the model's fingerprint and the task's name."""
    records: list[Record] = field(default_factory=list)

    def cache(self, model: PlannedModel) -> VectorCache:
        return VectorCache((self.scratch if model.entry.live else vectors_dir()) / model.fingerprint)

    def failure(self, planned: PlannedTask, model: PlannedModel) -> Failure | None:
        return planned.failure or model.failure or self.failures.get((model.fingerprint, planned.name))

    def publish(self, records: Sequence[Record]) -> None:
        """Take the records of one model and task."""
        if records and self.plan.options.output_path:
            writing.write(Path(self.plan.options.output_path), records)
        self.records += records
