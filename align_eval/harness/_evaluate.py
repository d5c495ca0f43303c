"""A run from end to end: plan, encode, score, record."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from align_eval._records.writing import require_readable, require_writable, warn_of_other_weights
from align_eval._storage import cache_dir
from align_eval.core import Options
from align_eval.harness._encode.encoding import encoding
from align_eval.harness._execute.executor import Executor, Work, run_here
from align_eval.harness._plan.options import RunOptions
from align_eval.harness._plan.plan import Plan
from align_eval.harness._progress import progress
from align_eval.harness._results import Results
from align_eval.harness._run_state import Run
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.scoring import TaskScoring
from align_eval.registry import Registry


class RunArguments(TypedDict, total=False):
    """The options of `align-eval run`. `None` leaves one at its default."""

    reference: Any
    """One or more models, or `"peers"`."""
    metrics: str | Iterable[str] | None
    layers: str | int | Iterable[int | str] | None
    protocol: Literal["paper", "fair"] | None
    resamples: int | None
    model_args: Options | None
    task_args: Options | None
    limit: int | None
    seed: int | None
    device: str | None
    dtype: str | None
    batch_size: int | None
    truncate: bool | None
    max_memory: float | None
    executor: Literal["local", "ray"] | None
    log_samples: bool | None
    output_path: str | PathLike[str] | None
    config: str | PathLike[str] | None


def evaluate(
    models: Any = None, tasks: Any = None, *, plugins: Sequence[object] = (), **options: Unpack[RunArguments]
) -> Results:
    """Score models on tasks, as `align-eval run` does.

    A model is a spec such as `"hf:gpt2"`, a `{"spec", "name", "options"}` mapping, or a live transformers
    model as `(model, tokenizer)` or `{"model", "tokenizer", "name"}`. A task is a name or a
    `{"spec", "name", "options"}` mapping. The options are the command line's, with underscores; `model_args`
    and `task_args` are mappings. Nothing is written unless `output_path` is given. `plugins` adds modules or
    objects that implement the hooks without being installed.

    Raises `align_eval.core.UsageError` for a bad name, option or file, before any weights load.
    """
    return execute(make_plan({"models": models, "tasks": tasks, **options}, plugins))


def make_plan(given: Options, plugins: Sequence[object] = (), defaults: Options | None = None) -> Plan:
    """What is given overrides the config file, which overrides `defaults`."""
    options = {name: value for name, value in given.items() if value is not None}
    if path := options.pop("config", None):
        from align_eval.harness._plan.config import read_config

        config = read_config(path)
        for name, entries in (("model_args", "models"), ("task_args", "tasks")):
            if name in options and isinstance(config.get(entries), list):
                config[entries] = [_overridden(entry, options[name]) for entry in config[entries]]
            if name in options and isinstance(config.get(name), dict):
                options[name] = config[name] | options[name]
        options = config | options
    return Plan(RunOptions.parse({**(defaults or {}), **options}), Registry(plugins))


def _overridden(entry: Any, given: Options) -> Any:
    """A config file's model or task, without those options of its own that are also given outside the file."""
    if not (isinstance(entry, dict) and isinstance(own := entry.get("options"), dict)):
        return entry
    return entry | {"options": {name: value for name, value in own.items() if name not in given}}


def execute(plan: Plan, arguments: Sequence[str] | None = None) -> Results:
    require_writable(cache_dir())
    if folder := plan.options.output_path and Path(plan.options.output_path):
        require_writable(folder)
        require_readable(folder, [subject.name for subject in plan.models])
    with _executor(plan) as carry_out:  # a missing cluster is refused before any weights are fetched
        plan.prepare()
        recorder = Recorder(plan, arguments)
        with progress() as bars, tempfile.TemporaryDirectory() as scratch:
            run = Run(plan, Path(scratch), bars)
            carry_out(encoding(run))
            carry_out(_scoring(run, recorder))
    if folder:
        warn_of_other_weights(folder, run.records)
    return Results(run.records)


@contextmanager
def _executor(plan: Plan) -> Iterator[Executor]:
    if plan.options.executor == "local":
        yield run_here
    else:
        from align_eval.harness._execute.ray import cluster

        with cluster(plan) as run_there:
            yield run_there


def _scoring(run: Run, recorder: Recorder) -> Iterator[Work]:
    for planned in run.plan.tasks:
        if planned.data:
            yield from TaskScoring(run, recorder, planned, planned.data).tiles()
        elif failure := planned.failure:
            for subject in run.plan.models:
                run.publish([recorder.without_value(planned, subject, m, failure) for m in planned.stand_ins])
