"""Finds each main score of an old run in a new one, and refuses runs that measured different things."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TypeAlias

from align_eval._records import Record, key, read_folder
from align_eval.core import UsageError

Source: TypeAlias = str | PathLike[str] | Iterable[Record]

_JOB = ("protocol", "task", "model")
_SETTING = ("metric", "params", "condition")
_PROVENANCE = ("data_hash", "task_version", "task_options", "model", "seed", "limit")


@dataclass(frozen=True)
class Match:
    """The records whose mean is a score in each run; none where a run has no value to compare."""

    record: Record
    old: Sequence[Record] = ()
    new: Sequence[Record] = ()
    note: str = ""


class _Run:
    def __init__(self, name: str, records: Sequence[Record]) -> None:
        self.records = records
        self.jobs: dict[str, list[Record]] = defaultdict(list)
        mains: dict[str, Record] = {}
        for record in records:
            self.jobs[key(record, _JOB)].append(record)
            if record["main"] and record["status"] != "error":
                if _by_name(record) in mains:
                    raise UsageError(
                        f"{name} holds the main {record['metric']} of {record['model']} on {record['task']} "
                        "twice, so it mixes several runs. Give each run an empty folder."
                    )
                mains[_by_name(record)] = record
        self.scores = [record for record in mains.values() if record["status"] == "ok"]

    def parts(self, score: Record) -> dict[str, Record]:
        """The record of each reference behind a two-model score, by the reference's fingerprint."""
        names = score["details"].get("references", [score["reference"]])
        place = (*_SETTING, "layer")
        return {
            record["provenance"]["reference"]: record
            for record in self.jobs[key(score, _JOB)]
            if record["reference"] in names and record["status"] == "ok"
            if key(record, place) == key(score, place)
        }

    def tests(self, fingerprint: str, task: str) -> bool:
        return any(score["task"] == task and _model(score) == fingerprint for score in self.scores)


def match(old_source: Source, new_source: Source) -> list[Match]:
    """Every main score of either run, and every failure of the new one."""
    new = _Run("NEW", _read(new_source))
    old = _Run("OLD", _renamed(_read(old_source), new.records))
    if not old.scores:
        raise UsageError("There is nothing to compare: OLD has no main score with a value.")
    errors = {key(record, (*_JOB, "reason")): record for record in new.records if record["status"] == "error"}
    pairs, lost, added = _paired(old.scores, new.scores)
    if not (pairs or errors or old.jobs.keys() & new.jobs.keys()):
        raise UsageError(
            f"There is nothing to compare: OLD has {_contents(old)}, and NEW has {_contents(new)}."
        )

    matches, problems = [], []
    for before, now in pairs:
        try:
            matches.append(_comparable(before, now, old, new))
        except UsageError as problem:
            problems.append(f"  {now['task']}: {problem}")
    if problems:
        raise UsageError("\n".join(["The runs are not comparable.", *dict.fromkeys(problems)]))
    for score in lost:
        cause = _cause(score, new)
        errors.pop(key(cause, (*_JOB, "reason")), None)
        why = cause.get("reason") or cause.get("details", {}).get("flag")
        matches.append(Match(score, old=[score], note=why or "not among NEW's main scores"))
    matches += [Match(error, note=error.get("reason", "")) for error in errors.values()]
    return matches + [Match(score, new=[score], note="not among OLD's main scores") for score in added]


def _read(source: Source) -> list[Record]:
    records = read_folder(fspath(source)) if isinstance(source, str | PathLike) else list(source)
    if not records:
        raise UsageError("There is nothing to compare: a run has no records.")
    for record in records:
        value, provenance = record["value"], record.get("provenance") or {}
        # NaN is below no margin, so it would pass.
        valued = record["status"] != "ok" or (isinstance(value, int | float) and math.isfinite(value))
        if record["main"] and not (valued and all(field in provenance for field in _PROVENANCE)):
            raise UsageError(
                f"A main score of {record['model']} on {record['task']} has no value or provenance."
            )
    return records


def _renamed(old: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    """The old records under the new run's names: of its only model, and of tasks whose file has moved."""
    old_models, new_models = ({record["model"] for record in side} for side in (old, new))
    model = {"model": new_models.pop()} if len(old_models) == len(new_models) == 1 else {}
    before, now = (
        {record["task"]: record["provenance"]["data_hash"] for record in side if record["main"]}
        for side in (old, new)
    )
    unclaimed = {data: task for task, data in now.items() if data and task not in before}
    moved = {task: unclaimed.pop(data, task) for task, data in before.items() if task not in now}
    return [record | model | {"task": moved.get(record["task"], record["task"])} for record in old]


def _by_score(record: Record) -> str:
    # A two-model main score is at the penultimate layer, whatever its index.
    return key(record, ("task", "model", *_SETTING, *["layer"] * (record["reference"] == "human")))


def _by_name(record: Record) -> str:
    return _by_score(record) + key(record, ("protocol", "reference"))


def _by_fingerprint(record: Record) -> str:
    return _by_score(record) + record["protocol"] + record["provenance"].get("reference", "")


def _paired(
    old: Sequence[Record], new: Sequence[Record]
) -> tuple[list[tuple[Record, Record]], Sequence[Record], Sequence[Record]]:
    """The pairs, and what is left of each run. The loosest pairs are made so as to say how they differ."""
    pairs = []
    identities: list[Callable[[Record], str]] = [_by_fingerprint, _by_name, _by_score]
    for identity in identities:
        waiting, unmatched = defaultdict(list), []
        for score in new:
            waiting[identity(score)].append(score)
        for score in old:
            if candidates := waiting[identity(score)]:
                pairs.append((score, candidates.pop(0)))
            else:
                unmatched.append(score)
        old, new = unmatched, [score for scores in waiting.values() for score in scores]
    return pairs, old, new


def _comparable(before: Record, now: Record, old: _Run, new: _Run) -> Match:
    if differences := list(_differences(before, now)):
        raise UsageError("; ".join(differences))
    was, has = (score["provenance"].get("reference", "") for score in (before, now))
    if was == has:
        return Match(now, [before], [now])
    if old.tests(was, now["task"]) and new.tests(has, now["task"]):  # peers
        if _model(before) != _model(now):
            first, second = sorted([now["model"], now["reference"]])
            raise UsageError(
                f"{first} and {second} both changed, so neither is a fixed reference for the other"
            )
        return Match(now, note="only the reference changed, and its own row is gated")

    old_parts, new_parts = old.parts(before), new.parts(now)
    shared = sorted(old_parts.keys() & new_parts.keys())
    if not (
        shared
        and before["provenance"]["panel"] == now["provenance"]["panel"]
        and _lacks_only_itself(before, new_parts.keys() - shared)
        and _lacks_only_itself(now, old_parts.keys() - shared)
    ):
        raise UsageError(f"other references: {_listed(old_parts)} in OLD, and {_listed(new_parts)} in NEW")
    names = ", ".join(sorted(new_parts[each]["reference"] for each in shared))
    note = f"on the references that both have: {names}"
    return Match(now, [old_parts[each] for each in shared], [new_parts[each] for each in shared], note)


def _differences(before: Record, now: Record) -> Iterator[str]:
    was, has = before["provenance"], now["provenance"]
    if before["protocol"] != now["protocol"]:
        yield f"the protocol is {before['protocol']} in OLD and {now['protocol']} in NEW"
    if was["task_version"] != has["task_version"]:
        yield f"the task's version is {was['task_version']} in OLD and {has['task_version']} in NEW"
    if was["data_hash"] != has["data_hash"]:
        old, new = (
            f"{each['data_hash'][:8]}" + f" (--limit {each['limit']})" * bool(each["limit"])
            for each in (was, has)
        )
        yield f"other data: its hash is {old} in OLD and {new} in NEW"


def _model(score: Record) -> str:
    return score["provenance"]["model"]["fingerprint"]


def _lacks_only_itself(score: Record, lacking: set[str]) -> bool:
    # The default panel also leaves out a member's weights in another dtype, which have another fingerprint.
    member = score["details"].get("partial_panel") and score["provenance"]["panel"].startswith("default")
    return lacking <= {_model(score)} or bool(member and len(lacking) == 1)


def _listed(parts: dict[str, Record]) -> str:
    return (
        ", ".join(sorted(f"{record['reference']} ({each[:8]})" for each, record in parts.items()))
        or "a panel"
    )


def _cause(score: Record, new: _Run) -> Record:
    """The new run's record that says why it lacks a score, if there is one."""
    records = new.jobs.get(key(score, _JOB), [])
    own = [record for record in records if _by_name(record) == _by_name(score)]
    # A job that failed early could not know its layer or references, so its record has another key.
    return next(iter(own + [record for record in records if record["status"] == "error"]), {})


def _contents(run: _Run) -> str:
    models, tasks = (
        ", ".join(sorted({record[field] for record in run.records})) for field in ("model", "task")
    )
    return f"{models} on {tasks}"
