"""The commands that reproduce a row, or give a model the scores that it lacks."""

import shlex
from collections.abc import Iterator, Sequence

from align_eval._records import Record, footing
from align_eval.core import Options
from align_eval.leaderboard._select.merge import grouped

OWN_REFERENCES = ("custom", "peers")
"""The values of `provenance.panel` for references that the user chose."""
_LIVE = "# This model was passed from Python, already in memory, so no command can name it."
_SUPERSEDED = "# The metric has been redefined since this score was made, so the command gives another."


def reproducing(records: Sequence[Record], *more: str) -> str:
    """The commands for one model's scores, each with the flags `more`. Tasks that were run alike share a line."""
    lines = [
        _command(alike[0], [record["provenance"]["task_spec"] for record in alike], [*flags, *more])
        for flags, alike in grouped(records, lambda record: tuple(_flags(record))).items()
    ]
    if any(footing(record).superseded for record in records):
        lines.insert(0, _SUPERSEDED)
    return "\n".join(lines)


def completing(record: Record, tasks: Sequence[str], protocol: str) -> str:
    """For the record's model, on other tasks."""
    return _command(record, tasks, ["--protocol", protocol])


def _command(record: Record, tasks: Sequence[str], flags: Sequence[str]) -> str:
    model = record["provenance"]["model"]
    spec, dtype = model.get("spec", record["model"]), model.get("dtype", "float32")
    if spec.startswith("live:"):
        return _LIVE
    words = ["align-eval", "--model", spec, *_pairs("--model-arg", model.get("options", {}))]
    words += ["--dtype", dtype] * (dtype != "float32")
    return shlex.join([*words, "--tasks", ",".join(dict.fromkeys(tasks)), *flags])


def _flags(record: Record) -> Iterator[str]:
    provenance = record["provenance"]
    yield from ("--protocol", record["protocol"])
    yield from _pairs("--task-arg", provenance.get("settings", {}) | provenance.get("task_options", {}))
    if provenance.get("panel") in OWN_REFERENCES:
        for reference in record["details"].get("references", [record["reference"]]):
            yield from ("--reference", reference)
    for name in ("seed", "resamples", "limit"):
        if (value := provenance.get(name)) is not None:
            yield from (f"--{name}", str(value))
    if "truncated" in record["details"]:
        yield "--truncate"


def _pairs(flag: str, options: Options) -> Iterator[str]:
    for name, value in options.items():
        yield from (flag, f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}")
