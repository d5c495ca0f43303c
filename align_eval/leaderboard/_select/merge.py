"""Result folders, merged into one list of records in which nothing is lost or counted twice."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from align_eval._records import Record, key, read_folder
from align_eval.core import UsageError

log = logging.getLogger("align_eval")

ANY_PROTOCOL = "any"
"""The protocol changes concept tasks only, so one sentence-task record serves both."""

_SAME_WITHIN = 1e-6
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


def grouped(items: Iterable[_Item], by: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return dict(groups)


def is_control(record: Record) -> bool:
    return bool(record["provenance"]["model"].get("control"))


def task_label(record: Record) -> str:
    """The task's name, marked if a model made its data or only part of it was scored."""
    provenance = record["provenance"]
    marks = [provenance.get("authorship"), provenance.get("limit") and f"limit {provenance['limit']}"]
    return f"{record['task']} ({', '.join(filter(None, marks))})" if any(marks) else record["task"]


def data_of(record: Record) -> tuple[str, str, int]:
    """Scores can be compared only if this is the same."""
    provenance = record["provenance"]
    return record["protocol"], provenance.get("data_hash") or "", provenance.get("limit") or 0


def merge(folders: Sequence[str]) -> list[Record]:
    """Copies of a score count once. Copies that disagree are all kept, each with a `conflict` key."""
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.jsonl")) or [Path(folder)]]
    found = [(str(file.parent), _checked(record, file)) for file in files for record in read_folder(file)]
    merged: list[Record] = []
    conflicts = []
    for _, copies in sorted(grouped(found, lambda copy: _identity(copy[1])).items()):
        distinct: list[tuple[str, Record]] = []
        scored = [copy for copy in copies if copy[1]["status"] != "error"] or copies
        for folder, record in sorted(scored, key=lambda copy: _preference(copy[1])):
            if not any(_agree(record, other) for _, other in distinct):
                distinct.append((folder, record))
        if len(distinct) > 1:
            conflicts.append(distinct)
        merged += [record | {"conflict": folder} if distinct[1:] else record for folder, record in distinct]
    for (model, task), some in grouped(conflicts, lambda c: (c[0][1]["model"], c[0][1]["task"])).items():
        example = min(some, key=lambda copies: not copies[0][1]["main"])
        values = " and ".join(f"{record['value']} in {folder}" for folder, record in example)
        log.warning(
            "The folders disagree on %d scores of %s on %s, which are not ranked or drawn: %s is %s.",
            *(len(some), model, task, example[0][1]["metric"], values),
        )
    return merged


def _checked(record: Record, file: Path) -> Record:
    numbers = [record[field] for field in ("value", "ci_low", "ci_high", "chance")]
    provenance = record.get("provenance")
    if not (
        all(
            number is None or (isinstance(number, int | float) and math.isfinite(number))
            for number in numbers
        )
        and all(isinstance(record[field], str) for field in ("task", "model", "reference", "metric"))
        and all(isinstance(part, dict) for part in (record["params"], record["details"], provenance))
        and isinstance(record["provenance"].get("model"), dict)
    ):
        raise UsageError(f"In {file}, a record of {record['model']} on {record['task']} is malformed.")
    return record if record["reference"] == "human" else record | {"protocol": ANY_PROTOCOL}


def _identity(record: Record) -> str:
    return key(record) + repr((data_of(record), record["provenance"].get("reference")))


def _preference(record: Record) -> tuple[bool, int, int, str]:
    """Of equal copies, the one that says most. Never the first, since the folders' order must not matter."""
    provenance = record["provenance"]
    options = provenance.get("task_options") or {}
    return not record["main"], -(provenance.get("resamples") or 0), len(options), repr(record)


def _agree(one: Record, other: Record) -> bool:
    if one["value"] is None or other["value"] is None:
        return one["value"] is other["value"]
    return math.isclose(one["value"], other["value"], rel_tol=_SAME_WITHIN, abs_tol=_SAME_WITHIN)
