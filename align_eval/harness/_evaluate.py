"""A run from end to end: plan, encode, score, record."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never

from align_eval._results import Record, ResultSet
from align_eval._results.flat import flat_scores
from align_eval._results.writing import require_readable, require_writable, warn_of_other_weights
from align_eval._storage import cache_dir
from align_eval.core import Options
from align_eval.harness._encode import encoding
from align_eval.harness._jobs import Executor, run_here
from align_eval.harness._plan.options import run_options
from align_eval.harness._plan.plan import Plan
from align_eval.harness._progress import progress_bars
from align_eval.harness._run_state import RunState
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.scoring import scoring
from align_eval.registry import Registry

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Results:
    """The records of one run, as dictionaries in the format of the result files."""

    records: list[dict[str, Any]]

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The records whose status is `error`. A failed job raises nothing, so that the rest can finish."""
        return [record for record in self.records if record["status"] == "error"]

    def scores(self, model: str | None = None) -> dict[str, float]:
        """One model's scores, for a log: `SUITE` for each overall score, and `TASK/METRIC` for each main one.

        `model` names it if the run has several. A score that failed or is in doubt is NaN, and one that
        does not apply to the model is left out.
        """
        return flat_scores(ResultSet(Record.read_all(self.records)), model)

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.records)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.records)

    def __repr__(self) -> str:
        from align_eval.leaderboard._render.terminal import run_table

        return run_table(ResultSet(Record.read_all(self.records)))


def evaluate(
    models: Any = None,
    tasks: str | Options | Iterable[str | Options] | None = None,
    *,
    reference: Any = None,
    metrics: str | Iterable[str] | None = None,
    layers: str | int | Iterable[str | int] | None = None,
    protocol: str | None = None,
    resamples: int | None = None,
    model_args: Options | None = None,
    task_args: Options | None = None,
    limit: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    truncate: bool | None = None,
    max_memory: float | None = None,
    executor: str | None = None,
    log_samples: bool | None = None,
    output_path: str | Path | None = None,
    config: str | Path | None = None,
    plugins: Sequence[object] = (),
    **unknown: Never,
) -> Results:
    """Score models on tasks, as `align-eval run` does.

    A model or a reference is a spec such as `"hf:gpt2"`, a `{"spec", "name", "options"}` mapping, or a live
    model as `(model, tokenizer)` or `{"model", "tokenizer", "name"}`. With a `"step"`, the mapping is a checkpoint
    of the training run `name`. A task is a name or a `{"spec", "name", "options"}` mapping.

    The options are the command line's, and `None` leaves one at its default or to the `config` file. Nothing is
    written unless `output_path` is given. `plugins` adds modules or objects that implement the hooks without
    being installed.

    Raises `align_eval.core.UsageError` for a bad name, option or file, before any weights load.
    """
    given = {name: value for name, value in locals().items() if name not in ("plugins", "unknown")}
    return execute(make_plan(given | unknown, plugins))


def make_plan(given: Options, plugins: Sequence[object] = (), defaults: Options | None = None) -> Plan:
    return Plan(run_options(given, defaults or {}), Registry(plugins))


def execute(plan: Plan, arguments: Sequence[str] | None = None) -> Results:
    require_writable(cache_dir())
    if folder := plan.options.output_path and Path(plan.options.output_path):
        require_writable(folder)
        require_readable(folder, [model.name for model in plan.models])
    with _executor(plan) as carry_out:  # a missing cluster is refused before any weights are fetched
        plan.prepare()
        recorder = Recorder(plan, arguments)
        with progress_bars() as bars, tempfile.TemporaryDirectory() as scratch:
            run = RunState(plan, Path(scratch), bars)
            carry_out(encoding(run))
            carry_out(scoring(run, recorder))
    if folder:
        warn_of_other_weights(folder, run.records)
    return Results([record.to_dict() for record in run.records])


@contextmanager
def _executor(plan: Plan) -> Iterator[Executor]:
    if plan.options.executor == "local":
        yield run_here
    else:
        from align_eval.harness._ray import cluster

        with cluster(plan) as run_on_cluster:
            yield run_on_cluster
