"""The one rule for whether two scores of a task can be compared. The gate, the board and a rerun all use it."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from align_eval._records.record import Record, between_models

ANY_PROTOCOL = "any"
"""Between two models a protocol only chooses the settings, so the settings alone count."""


class Footing(NamedTuple):
    """What a score was measured on, and how. Scores against one reference are comparable if this is equal."""

    protocol: str
    version: int
    settings: str
    data_hash: str
    limit: int
    superseded: str
    """How the metric was computed, if it is no longer computed that way."""

    def of_any_metric(self) -> "Footing":
        """The part that all the scores of one run share."""
        return self._replace(superseded="")


def footing(record: Record) -> Footing:
    provenance = record["provenance"]
    return Footing(
        ANY_PROTOCOL if between_models(record) else record["protocol"],
        provenance["task_version"],
        json.dumps(provenance.get("settings", {}), sort_keys=True),
        provenance.get("data_hash") or "",
        provenance.get("limit") or 0,
        provenance.get("superseded", ""),
    )


def differences(one: Record, other: Record) -> Iterator[tuple[str, str, str]]:
    """Why two scores are not comparable, as (what differs, its value in one, its value in the other)."""
    mine, theirs = footing(one), footing(other)
    if mine.protocol != theirs.protocol:
        yield "the protocol", mine.protocol, theirs.protocol
    if mine.version != theirs.version:
        yield "the task's version", str(mine.version), str(theirs.version)
    first, second = json.loads(mine.settings), json.loads(theirs.settings)
    for name in sorted(first | second):
        if first.get(name) != second.get(name):
            yield name, str(first.get(name, "unset")), str(second.get(name, "unset"))
    if (mine.data_hash, mine.limit) != (theirs.data_hash, theirs.limit):
        yield "the data's hash", _data(mine), _data(theirs)
    if mine.superseded != theirs.superseded:
        yield "the metric's definition", _definition(mine), _definition(theirs)


def _definition(found: Footing) -> str:
    return f"an earlier one ({found.superseded})" if found.superseded else "the current one"


def _data(found: Footing) -> str:
    return found.data_hash[:8] + f" (--limit {found.limit})" * bool(found.limit)
