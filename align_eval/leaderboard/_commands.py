"""The commands that reproduce a row, or give a model the scores that it lacks."""

import shlex
from collections.abc import Iterator, Sequence

from align_eval._results import Record, grouped
from align_eval._results.record import ModelInfo
from align_eval.core import Options

_LIVE = "# This model was passed from Python, already in memory, so no command can name it."
_SUPERSEDED = "# The metric has been redefined since this score was made, so the command gives another."


def reproducing(records: Sequence[Record], *more: str, model: ModelInfo | None = None) -> str:
    """The commands for one model's scores, or for the same scores of another `model`, with the flags `more`.

    Tasks that were run alike share a line.
    """
    lines = [
        _command(alike[0], [record.provenance.task_spec for record in alike], [*flags, *more], model)
        for flags, alike in grouped(records, lambda record: tuple(_flags(record))).items()
    ]
    if any(record.provenance.superseded for record in records):
        lines.insert(0, _SUPERSEDED)
    return "\n".join(lines)


def completing(record: Record, tasks: Sequence[str], protocol: str) -> str:
    """The command that scores the record's model on other tasks."""
    return _command(record, tasks, ["--protocol", protocol])


def option_text(value: object) -> str:
    """An option's value as it is typed."""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _command(
    record: Record, tasks: Sequence[str], flags: Sequence[str], model: ModelInfo | None = None
) -> str:
    model = model or record.provenance.model
    spec = model.spec or record.model
    if spec.startswith("live:"):
        return _LIVE
    words = ["align-eval", "--model", spec, *_pairs("--model-arg", model.options)]
    if model.dtype != "float32":
        words += ["--dtype", model.dtype]
    return shlex.join([*words, "--tasks", ",".join(dict.fromkeys(tasks)), *flags])


def _flags(record: Record) -> Iterator[str]:
    provenance = record.provenance
    yield from ("--protocol", record.protocol)
    yield from _pairs("--task-arg", provenance.settings | provenance.task_options)
    if provenance.has_own_references:
        for reference in record.details.references or [record.reference]:
            yield from ("--reference", reference)
    for name, value in (
        ("seed", provenance.seed),
        ("resamples", provenance.resamples),
        ("limit", provenance.limit),
    ):
        if value is not None:
            yield from (f"--{name}", str(value))
    if record.details.truncated:
        yield "--truncate"


def _pairs(flag: str, options: Options) -> Iterator[str]:
    for name, value in options.items():
        yield from (flag, f"{name}={option_text(value)}")
