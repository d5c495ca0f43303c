"""Scores one live model again and again while it trains. The tasks are loaded and checked only once."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from align_eval._options import require_known
from align_eval._results import Record, ResultSet, grouped, writing
from align_eval._results.flat import flat_scores
from align_eval._storage import cache_dir
from align_eval.core import AlignEvalError, Options
from align_eval.harness._encode import encoding
from align_eval.harness._jobs import run_here
from align_eval.harness._plan.options import RunOptions, live_entry
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import named_tasks
from align_eval.harness._run_state import RunState
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.scoring import scoring
from align_eval.registry import Registry

_SET_BY_THE_TRAINER = {"models", "dtype", "executor"}


class TrainingRun:
    def __init__(self, tasks: Any, plugins: Sequence[object], options: Options) -> None:
        """Check the names and options, and load nothing."""
        require_known("option", options, RunOptions.model_fields.keys() - _SET_BY_THE_TRAINER)
        asked = RunOptions.parse({"resamples": 0, **options, "tasks": tasks or []})
        self._options = asked.model_copy(update={"output_path": None})
        self._folder = Path(asked.output_path) if asked.output_path else None
        self._registry = Registry(plugins)
        self._tasks = list(named_tasks(asked, self._registry))
        self._plan: Plan | None = None
        self._keys: dict[str, float] = {}
        """Every key so far, with NaN. A trainer stops with an error if the one that it watches goes missing."""
        self._has_step_zero = False
        self._abandoned_from: int | None = None

    @property
    def first_key(self) -> str:
        """The key of the first suite's score, or else of the first task's."""
        named, first = self._options.tasks[0].spec, self._tasks[0]
        if named in self._registry.suites and not self._options.limit:
            return named
        return f"{first.name}/{(first.task.main[0].metric if first.task.main else first.metrics[0].name)}"

    def continue_from(self, step: int) -> None:
        """Training starts or resumes at this step, so any later ones in the folder are of an abandoned attempt."""
        self._abandoned_from = step + 1 if step or self._has_step_zero else 0
        self._has_step_zero = False

    def prepare(self, model: Options) -> None:
        """Load the tasks, and refuse now all that the first evaluation would."""
        self._planned(model, None)

    def _planned(self, model: Options, step: int | None) -> Plan:
        entry = live_entry(model).at_step(step)
        if self._plan:
            self._plan.models[0].advance(entry)
            return self._plan
        for folder in filter(None, [cache_dir(), self._folder]):
            writing.require_writable(folder)
        plan = Plan(self._options.model_copy(update={"models": [entry]}), self._registry).prepare()
        failures = {task.name: task.failure for task in plan.tasks}
        for name, failure in (failures | {each.name: each.failure for each in plan.all_models}).items():
            if failure:
                raise AlignEvalError(f"{name}: {failure.reason}")
        self._plan = plan
        return plan

    def score(self, model: Options, step: int | None, *, keep: bool = True) -> dict[str, float]:
        """A failure raises the first time, when the set-up is its likely cause. Later it gives NaN."""
        plan = self._planned(model, step)
        with tempfile.TemporaryDirectory() as scratch:
            run = RunState(plan, Path(scratch), bars=None)
            run_here(encoding(run))
            run_here(scoring(run, Recorder(plan)))
        failed = next((record for record in run.records if record.status == "error"), None)
        if failed and not self._keys:
            raise AlignEvalError(f"{failed.model} failed on {failed.task}: {failed.reason}")
        self._has_step_zero = step == 0
        if self._folder and keep:
            self._write(self._folder, run.records)
        scores = flat_scores(ResultSet(run.records))
        self._keys |= dict.fromkeys(scores, math.nan)
        return self._keys | scores

    def _write(self, folder: Path, records: Sequence[Record]) -> None:
        if self._abandoned_from is not None and records[0].step is not None:
            writing.set_aside_steps(folder, records[0].run, self._abandoned_from)
            self._abandoned_from = None
        for of_task in grouped(records, lambda record: record.job).values():
            writing.write(folder, of_task)
