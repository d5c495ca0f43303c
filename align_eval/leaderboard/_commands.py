"""The commands that reproduce a row, or give a model the scores that it lacks."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence

from align_eval._results import Record, grouped
from align_eval._results.record import ModelInfo
from align_eval._storage import digest
from align_eval.core import Options

_LIVE = "# A model was passed from Python, already in memory, so no command can name it."
_SUPERSEDED = "# The metric has been redefined since this score was made, so the command gives another."
_NOT_A_SPEC = "# The records do not say which model the reference {} is. Put its spec in place of its name."


def reproducing(
    records: Sequence[Record], *more: str, model: ModelInfo | None = None, known: Mapping[str, Record] = {}
) -> str:
    """The commands for one model's scores, or for the same scores of another `model`, with the flags `more`.

    Tasks that were run alike share a line. `known` has a record of other models, which may be the references.
    """
    lines: list[str] = []
    for alike in grouped(records, lambda r: repr((list(_flags(r)), _references(r, known)))).values():
        tasks = [record.provenance.task_spec for record in alike]
        lines += _against(_references(alike[0], known), alike[0], tasks, [*_flags(alike[0]), *more], model)
    if any(record.provenance.superseded for record in records):
        lines.insert(0, _SUPERSEDED)
    return "\n".join(lines)


def _references(record: Record, known: Mapping[str, Record]) -> list[Options]:
    """The reference models that the user chose, each as a config file names it."""
    provenance = record.provenance
    if not provenance.has_own_references:
        return []
    if recorded := provenance.to_dict().get("reference_models"):
        return recorded
    names = record.details.references or [record.reference]
    models = [known[name].provenance.model if name in known else ModelInfo() for name in names]
    marks = sorted(model.fingerprint or "" for model in models)
    if provenance.reference not in (marks[0], digest(marks)[:32]):  # Other weights may have the same name.
        models = [ModelInfo()] * len(names)
    return [
        {"name": name, "spec": model.spec or name, "options": model.options}
        for name, model in zip(names, models, strict=True)
    ]


def _against(
    references: Sequence[Options],
    record: Record,
    tasks: Sequence[str],
    flags: Sequence[str],
    model: ModelInfo | None,
) -> Iterator[str]:
    """The command, after any comment that it needs."""
    specs = [reference["spec"] for reference in references]
    yield from (_NOT_A_SPEC.format(json.dumps(spec)) for spec in specs if ":" not in spec)
    if any(spec.startswith("live:") for spec in (*specs, (model or record.provenance.model).spec or "")):
        yield _LIVE
    elif any(reference["options"] for reference in references):
        # No flag gives a reference its options.
        config = shlex.quote(json.dumps({"reference": references}))
        yield f"printf %s {config} | {_command(record, tasks, ['--config', '/dev/stdin', *flags], model)}"
    else:
        yield _command(
            record, tasks, [*(word for spec in specs for word in ("--reference", spec)), *flags], model
        )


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
