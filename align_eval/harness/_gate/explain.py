"""What moved between two runs, worst first: by domain, layer, category or group, and item."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from align_eval._records import Record, key
from align_eval._records.identity import differ, reference_marks
from align_eval.harness._gate.further import Curves
from align_eval.harness._gate.judging import Change, gain, is_adjusted
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.runs import JOB, SETTING, Run, place_of
from align_eval.leaderboard._names import score_name

_SHOWN = 10
_STILL = 5e-5
"""A smaller change prints as zero."""
_GROUPINGS = ("category", "group")
_SEVERITY = ("worse", "missing", "error", "inconclusive", "better", "ok", "new", "skipped")


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]] = ()
    """The first is the header. Without any, the title is a remark."""


class _Move(NamedTuple):
    gain: float
    name: str
    score: str
    old: float | None
    new: float | None


class _Item(NamedTuple):
    name: str
    group: str


_Values: TypeAlias = Mapping[_Item, float]


def explanation(
    changes: Sequence[Change], checks: Sequence[Change], anchors: Sequence[Match], old: Run, new: Run
) -> list[Section]:
    by_job = defaultdict(list)
    for anchor in anchors:
        if anchor.record["better"]:
            by_job[key(anchor.record, JOB)].append(anchor)
    failed = {key(change.record, JOB) for change in (*changes, *checks) if change.failed}
    tasks = []
    for job, matches in by_job.items():
        layers = [move for each in matches for move in _layers(each, old, new)]
        worst = min((move.gain for move in layers), default=0)
        tasks.append(((job not in failed, worst), list(_task(matches, layers, old, new))))
    sections = [*_domains(changes, checks, anchors)]
    sections += [section for _, some in sorted(tasks, key=lambda task: task[0]) for section in some]
    # A remark that holds for every task is made once.
    remarks = dict.fromkeys(section for section in sections if not section.rows)
    return [
        *(
            [section for section in sections if section.rows]
            or [Section("Nothing moved among the scores that both runs have.")]
        ),
        *remarks,
    ]


def _domains(
    changes: Sequence[Change], checks: Sequence[Change], anchors: Sequence[Match]
) -> Iterator[Section]:
    """A domain's verdict is the worst of its tasks', and its change is the mean of theirs."""
    suites = {
        (suite["name"], change.record["model"]): suite
        for change in changes
        for suite in change.record["provenance"].get("suites", ())
    }
    for (name, model), suite in suites.items():
        rows = []
        for domain, tasks in suite["domains"].items():
            own = [
                each
                for each in (*changes, *checks)
                if each.record["model"] == model and each.record["task"] in tasks
            ]
            gains = defaultdict(list)
            for each in anchors:
                if each.record["model"] == model and each.record["task"] in tasks and each.record["better"]:
                    gains[each.record["task"]].append(gain(each.old, each.new))
            if own:
                verdict = min((each.verdict for each in own), key=_SEVERITY.index)
                mean = fmean(map(fmean, gains.values())) if gains else None
                failing = ", ".join(dict.fromkeys(each.record["task"] for each in own if each.failed))
                cells = [domain, verdict, f"{len(gains)} of {len(tasks)}", number(mean, "+"), failing]
                rows.append(((not failing, mean or 0), cells))
        header = ["Domain", "Verdict", "Tasks", "Gain", "Failing"]
        yield Section(f"{model} on the suite {name}", [header, *(cells for _, cells in sorted(rows))])


def _layers(scores: Match, old: Run, new: Run) -> Iterator[_Move]:
    before, now, setting = Curves(old, scores.old), Curves(new, scores.new), key(scores.record, SETTING)
    layers: Sequence[int | str | None] = now.layers(setting)
    for wanted in layers or [None]:
        has = now.at(setting, wanted)
        own = has[0]["layer"] == scores.new[0]["layer"]
        was = before.at(setting, None if own else "last" if place_of(has[0]) == "last" else wanted)
        if was and all(record["value"] is not None for record in was):
            lost = any(record["value"] is None for record in has)
            adjust = is_adjusted([*was, *has])
            values = [
                fmean(each["details"]["chance_adjusted"] if adjust else each["value"] or 0 for each in side)
                for side in (was, has)
            ]
            name = score_name(scores.record) + ", adjusted" * adjust
            rise = -math.inf if lost else gain(was, has)
            yield _Move(rise, str(has[0]["layer"]), name, values[0], None if lost else values[1])


def _task(matches: Sequence[Match], layers: Sequence[_Move], old: Run, new: Run) -> Iterator[Section]:
    first = matches[0]
    where = f"{first.record['model']} on {first.record['task']}"
    yield from _table(f"{where}: layers", "Layer", layers)
    before, now = (
        [record for record in run.with_it(side[0]) if record.get("samples")]
        for run, side in ((old, first.old), (new, first.new))
    )
    if not (before and now):
        lacking = " and ".join(name for name, side in (("OLD", before), ("NEW", now)) if not side)
        yield Section(
            f"Per-item results are missing from {lacking}. Run with --log-samples to name what moved."
        )
        return

    pairs = defaultdict(list)
    earlier = defaultdict(list)
    for record in before:
        if record["layer"] != "peak":  # which repeats a layer's results, and may be another layer in NEW
            earlier[key(record, SETTING), place_of(record)].append(record)
    for record in now:
        for other in earlier[place := (key(record, SETTING), place_of(record))]:
            if record["better"] and not differ(reference_marks(other), reference_marks(record)):
                pairs[place].append((other, record))
    groups, items = _moves(pairs, {key(each.record, SETTING) for each in matches})
    yield from _table(f"{where}: categories or groups", "Name", groups)
    yield from _table(f"{where}: items", "Item", items)
    if not (groups or items):
        yield from _newly_listed(where, [pair for some in pairs.values() for pair in some])


def _moves(
    pairs: Mapping[tuple[str, int | str], Sequence[tuple[Record, Record]]], gated: set[str]
) -> tuple[list[_Move], list[_Move]]:
    """Of groups and of items, for each score at the layer where its items lost most."""
    found = defaultdict(list)
    for (setting, _), some in pairs.items():
        was, has = (_values(side) for side in zip(*some, strict=True))
        if was and has:
            record = some[0][1]
            sign, score = (
                -1 if record["better"] == "lower" else 1,
                f"{score_name(record)} at {record['layer']}",
            )
            grouped = defaultdict(list)
            for item in was:
                grouped[item.group].append(item)
            groups = [
                _move(name, score, sign, members, was, has) for name, members in grouped.items() if name
            ]
            items = [_move(item.name, score, sign, [item], was, has) for item in was]
            kept = [move.gain for move in items if move.new is not None]
            found[setting].append(((len(kept) - len(items), fmean(kept or [0])), groups, items))
    worst = [
        min(found[each], key=lambda at: at[0]) for each in found if each in gated or gated.isdisjoint(found)
    ]
    groups = [move for _, some, _ in worst for move in some]
    named = {move.name for move in groups}
    return groups, [move for _, _, some in worst for move in some if move.name not in named]


def _move(name: str, score: str, sign: int, members: Sequence[_Item], was: _Values, has: _Values) -> _Move:
    if not (kept := [item for item in members if item in has]):
        return _Move(-math.inf, name, score, fmean(was[item] for item in members), None)
    old, new = (fmean(side[item] for item in kept) for side in (was, has))
    return _Move(sign * (new - old), name, score, old, new)


def _values(records: Sequence[Record]) -> _Values:
    """Each item's own score, as a mean over references and repeats."""
    values = defaultdict(list)
    for record in records:
        for sample in record["samples"]:
            if isinstance(sample.get("value"), int | float):
                values[_item(sample)].append(sample["value"])
    return {item: fmean(some) for item, some in values.items()}


def _item(sample: Mapping[str, Any]) -> _Item:
    """An entry is known by its texts. Its group may also be a column of the user's file."""
    columns = {
        name: text for each in sample.values() if isinstance(each, dict) for name, text in each.items()
    }
    group = next((str(each[name]) for each in (sample, columns) for name in _GROUPINGS if name in each), "")
    names = " / ".join(
        text for name, text in sample.items() if isinstance(text, str) and name not in _GROUPINGS
    )
    return _Item(f"{names} ({group})" if names and group else names or group, group)


def _newly_listed(where: str, pairs: Sequence[tuple[Record, Record]]) -> Iterator[Section]:
    """Some scores list only their worst cases. What NEW lists and OLD did not is what moved."""
    counts: Counter[str] = Counter()
    for before, now in pairs:
        for record, sign in ((before, -1), (now, 1)):
            for sample in record["samples"]:
                for name in ("item", "other"):
                    counts[sample.get(name, "")] += sign * (name in sample and "value" not in sample)
    if rows := [[name, f"{count:+}"] for name, count in (+counts).most_common(_SHOWN)]:
        yield Section(f"{where}: items that NEW lists more often", [["Item", "Entries"], *rows])
    if any(_values([now]) and not _values([before]) for before, now in pairs):
        yield Section("OLD's per-item results hold no score for each item, so that comparison is skipped.")


def _table(title: str, what: str, moves: Sequence[_Move]) -> Iterator[Section]:
    moved = sorted((move for move in moves if abs(move.gain) > _STILL), key=lambda move: move.gain)
    rows = [
        [
            move.name,
            move.score,
            number(move.old),
            number(move.new),
            "lost" if move.new is None else number(move.gain, "+"),
        ]
        for move in moved[:_SHOWN]
    ]
    if rows:
        more = f" (the worst {_SHOWN} of {len(moved)})" * (len(moved) > _SHOWN)
        yield Section(title + more, [[what, "Score", "Old", "New", "Gain"], *rows])


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.4f}"
