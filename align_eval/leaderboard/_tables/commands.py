"""The commands that reproduce a row, or give a model the scores that it lacks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from align_eval._records import Record
from align_eval.core import Options
from align_eval.leaderboard._select.merge import grouped

OWN_REFERENCES = ("custom", "peers")
"""The values of `provenance.panel` for references that the user chose."""
_LIVE = "# This model was passed from Python, already in memory, so no command can name it."


def reproducing(records: Sequence[Record], newest: Mapping[str, int]) -> str:
    """For one model's scores, and for no other score of their runs. Tasks that were run alike share a line.

    `newest` holds the latest known version of tasks, so that an earlier one is asked for by its number.
    """
    return "\n".join(
        _command(alike[0], [r["provenance"].get("task_spec", r["task"]) for r in alike], flags)
        for flags, alike in grouped(records, lambda record: tuple(_flags(record, newest))).items()
    )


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


def _flags(record: Record, newest: Mapping[str, int]) -> Iterator[str]:
    provenance = record["provenance"]
    yield from ("--protocol", record["protocol"])
    version = provenance.get("task_version", 1)
    earlier = {"version": version} if version < newest.get(record["task"], version) else {}
    yield from _pairs(
        "--task-arg", earlier | provenance.get("settings", {}) | provenance.get("task_options", {})
    )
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
