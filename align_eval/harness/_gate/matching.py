"""Finds each score of an old run in a new one, and refuses runs that measured different things."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from align_eval._records import Record, footing, key
from align_eval._records.identity import differ, model_marks, reference_marks
from align_eval.core import UsageError
from align_eval.harness._gate.refusal import Incomparable, refusal, require_same_footing
from align_eval.harness._gate.runs import JOB, Run, is_gated, score_key

_FAILURE = (*JOB, "reason")


@dataclass(frozen=True)
class Match:
    """The records whose mean is a score in each run; none where a run has no value to compare."""

    record: Record
    old: Sequence[Record] = ()
    new: Sequence[Record] = ()
    note: str = ""


def match(old: Run, new: Run, stand_ins: Sequence[Record]) -> tuple[list[Match], list[Match]]:
    """Every main score of either run with every failure of the new one; and OLD's stand-ins for main scores."""
    if not (old.mains or stand_ins):
        raise UsageError("There is nothing to compare: OLD has no main score with a value.")
    errors = {key(record, _FAILURE): record for record in new.records if record["status"] == "error"}
    pairs, lost, added = _paired(old.mains, new.mains)
    others = [record for record in new.records if stand_ins and record["status"] == "ok" and is_gated(record)]
    other_pairs, others_lost, _ = _paired(stand_ins, others)
    if not (pairs or other_pairs or errors or old.jobs.keys() & new.jobs.keys()):
        raise UsageError(
            f"There is nothing to compare: OLD has {_contents(old)}, and NEW has {_contents(new)}."
        )

    found, problems = [], []
    for before, now in pairs + other_pairs:
        try:
            found.append(_comparable(before, now, old, new))
        except Incomparable as problem:
            problems.append((now["task"], problem))
    if problems:
        raise refusal(problems, pairs + other_pairs)

    def missing(score: Record) -> Match:
        cause = _cause(score, new)
        errors.pop(key(cause or {}, _FAILURE), None)
        return Match(score, old=[score], note=why_not(cause) or "not among NEW's scores")

    mains, further = (
        [*found[: len(pairs)], *map(missing, lost)],
        [*found[len(pairs) :], *map(missing, others_lost)],
    )
    mains += [Match(error, note=error.get("reason", "")) for error in errors.values()]
    return mains + [Match(score, new=[score], note="not among OLD's main scores") for score in added], further


def why_not(record: Record | None) -> str:
    """Why a record cannot be gated."""
    return (record.get("reason") or record["details"].get("flag") or "") if record else ""


def _paired(
    old: Sequence[Record], new: Sequence[Record]
) -> tuple[list[tuple[Record, Record]], list[Record], list[Record]]:
    """The pairs, the likest first, and what is left of each run. The loosest are made to say how they differ."""
    alike = defaultdict(list)
    for j, score in enumerate(new):
        alike[score_key(score)].append(j)
    candidates = [(i, j) for i, score in enumerate(old) for j in alike[score_key(score)]]
    partners: dict[int, int] = {}
    taken = set()
    for i, j in sorted(candidates, key=lambda pair: _unlikeness(old[pair[0]], new[pair[1]])):
        if i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return (
        [(old[i], new[j]) for i, j in sorted(partners.items())],
        [score for i, score in enumerate(old) if i not in partners],
        [score for j, score in enumerate(new) if j not in taken],
    )


def _unlikeness(before: Record, now: Record) -> tuple[bool, ...]:
    return (
        footing(before) != footing(now),
        differ(reference_marks(before), reference_marks(now)),
        before["reference"] != now["reference"],
        before["protocol"] != now["protocol"],
    )


def _comparable(before: Record, now: Record, old: Run, new: Run) -> Match:
    require_same_footing(before, now)
    was, has = reference_marks(before), reference_marks(now)
    if not differ(was, has):
        return Match(now, [before], [now])
    if old.tests(was, now["task"]) and new.tests(has, now["task"]):  # peers
        if differ(model_marks(before), model_marks(now)):
            first, second = sorted([now["model"], now["reference"]])
            raise Incomparable(
                f"{first} and {second} both changed, so neither is a fixed reference for the other"
            )
        return Match(now, note="only the reference changed, and its own row is gated")

    old_parts, new_parts = old.parts(before), new.parts(now)
    shared = [(a, b) for a in old_parts for b in new_parts if reference_marks(a) & reference_marks(b)]
    kept, keeps = [a for a, _ in shared], [b for _, b in shared]
    if not (
        shared
        and before["provenance"]["panel"] == now["provenance"]["panel"]
        and _lacks_only_itself(before, [part for part in new_parts if part not in keeps])
        and _lacks_only_itself(now, [part for part in old_parts if part not in kept])
    ):
        custom = before["provenance"]["panel"] == "custom"
        raise Incomparable(
            f"other references: {_listed(old_parts)} in OLD, and {_listed(new_parts)} in NEW",
            {"--reference": [part["reference"] for part in old_parts]} if custom else {},
        )
    if len(shared) == len(old_parts) == len(new_parts):
        return Match(now, [before], [now])
    names = ", ".join(sorted(part["reference"] for part in keeps))
    return Match(now, kept, keeps, f"on the references that both have: {names}")


def _lacks_only_itself(score: Record, lacking: Sequence[Record]) -> bool:
    # The default panel also leaves out a member's weights in another dtype, which have another fingerprint.
    member = score["details"].get("partial_panel") and score["provenance"]["panel"].startswith("default")
    itself = all(reference_marks(part) & model_marks(score) for part in lacking)
    return itself or bool(member and len(lacking) == 1)


def _listed(parts: Sequence[Record]) -> str:
    named = (f"{part['reference']} ({part['provenance']['reference'][:8]})" for part in parts)
    return ", ".join(sorted(named)) or "a panel"


def _cause(score: Record, new: Run) -> Record | None:
    """The new run's record that says why it lacks a score, if there is one."""
    records = new.jobs.get(key(score, JOB), [])
    own = [
        each
        for each in records
        if each["reference"] == score["reference"] and score_key(each) == score_key(score)
    ]
    # A job that failed early could not know its layer or references, so its record has another key.
    return next(iter(own + [record for record in records if record["status"] == "error"]), None)


def _contents(run: Run) -> str:
    models, tasks = {record["model"] for record in run.records}, {record["task"] for record in run.records}
    return f"{', '.join(sorted(models))} on {', '.join(sorted(tasks))}"
