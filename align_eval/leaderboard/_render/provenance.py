"""The command that reproduces a record."""

import shlex

from align_eval._records import Record
from align_eval.core import Options


def command_of(record: Record) -> str:
    """The one that was typed; or, for a run from Python, one that asks for the same."""
    provenance, model = record["provenance"], record["provenance"]["model"]
    if provenance.get("command"):
        return provenance["command"]
    spec = model.get("spec", record["model"])
    if spec.startswith("live:"):
        return "# This model was passed from Python, already in memory, so no command can name it."
    references = record["details"].get("references", [record["reference"]])
    named = provenance.get("panel") in ("custom", "peers")
    flags = [
        ("model", spec),
        *(("model-arg", pair) for pair in _pairs(model.get("options", {}))),
        ("tasks", record["task"]),
        *(("task-arg", pair) for pair in _pairs(provenance.get("task_options", {}))),
        *(("reference", reference) for reference in references if named),
        ("protocol", record["protocol"] if record["reference"] == "human" else None),
        ("dtype", model.get("dtype") if model.get("dtype") != "float32" else None),
        *((name, provenance.get(name)) for name in ("seed", "resamples", "limit")),
    ]
    words = [word for flag, value in flags if value is not None for word in (f"--{flag}", str(value))]
    return shlex.join(["align-eval", *words, *["--truncate"] * ("truncated" in record["details"])])


def _pairs(options: Options) -> list[str]:
    return [
        f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in options.items()
    ]
