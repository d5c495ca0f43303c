"""Result folders, merged into one list of records in which nothing is lost or counted twice."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from align_eval._records import KEY_FIELDS, Record, footing, key, read_file, result_files

log = logging.getLogger("align_eval")

_SAME_WITHIN = 1e-6
_PLACE = tuple(field for field in KEY_FIELDS if field != "protocol")  # the footing says where that counts
_DISPUTED = "the folders disagree, and this value is from "
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


def grouped(items: Iterable[_Item], by: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return dict(groups)


def is_control(record: Record) -> bool:
    return bool(record["provenance"]["model"].get("control"))


def is_disputed(record: Record) -> bool:
    return str(record["details"].get("flag")).startswith(_DISPUTED)


def merge(folders: Sequence[str | Path]) -> list[Record]:
    """Copies of a score count once. Copies that disagree are all kept, and flagged."""
    merged: list[Record] = []
    conflicts = []
    for _, copies in sorted(grouped(_read(folders), lambda copy: identity(copy[1])).items()):
        distinct = _distinct(copies) if copies[1:] else copies
        if distinct[1:]:
            conflicts.append(distinct)
            for folder, record in distinct:
                record["details"]["flag"] = _DISPUTED + folder
        merged += [record for _, record in distinct]
    for (model, task), some in grouped(conflicts, lambda c: (c[0][1]["model"], c[0][1]["task"])).items():
        example = min(some, key=lambda copies: not copies[0][1]["main"])
        values = " and ".join(f"{record['value']} in {folder}" for folder, record in example)
        log.warning(
            "The folders disagree on %d scores of %s on %s, which are not ranked or drawn: %s is %s.",
            *(len(some), model, task, example[0][1]["metric"], values),
        )
    return merged


def _read(folders: Sequence[str | Path]) -> Iterator[tuple[str, Record]]:
    """Each record with its folder. Provenance is most of a record, so neighbours share theirs."""
    for file in (file for folder in folders for file in result_files(folder)):
        folder, last = str(file.parent), None
        for record in read_file(file):
            last = record["provenance"] = (
                last if last and last == record["provenance"] else record["provenance"]
            )
            yield folder, record


def identity(record: Record) -> str:
    return key(record, _PLACE) + repr((*footing(record), record["provenance"].get("reference")))


def _distinct(copies: Sequence[tuple[str, Record]]) -> list[tuple[str, Record]]:
    distinct: list[tuple[str, Record]] = []
    scored = [copy for copy in copies if copy[1]["status"] != "error"] or copies
    for folder, record in sorted(scored, key=lambda copy: _preference(copy[1])):
        if not any(_agree(record, other) for _, other in distinct):
            distinct.append((folder, record))
    return distinct


def _preference(record: Record) -> tuple[bool, int, int, int, str]:
    """Of equal copies, the one that says most. Never the first, since the folders' order must not matter."""
    provenance = record["provenance"]
    resamples, options = provenance.get("resamples") or 0, provenance.get("task_options") or {}
    return not record["main"], -resamples, len(options), -len(provenance), repr(record)


def _agree(one: Record, other: Record) -> bool:
    if one["value"] is None or other["value"] is None:
        return one["value"] is other["value"]
    return math.isclose(one["value"], other["value"], rel_tol=_SAME_WITHIN, abs_tol=_SAME_WITHIN)
