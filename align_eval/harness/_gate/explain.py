"""What moved between two runs, worst first: by layer, category or group, and item."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from align_eval._results import Record, differ, grouped
from align_eval._results.record import Score
from align_eval.harness._gate.judging import STILL, Change, mean_of, need_adjusting
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.runs import GatedResults, Layers
from align_eval.leaderboard._names import score_name

_SHOWN = 10
_TASKS_SHOWN = 3
_GROUPINGS = ("category", "group")


class Explanation(NamedTuple):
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
    changes: Sequence[Change], compared: Sequence[Match], old: GatedResults, new: GatedResults
) -> list[Explanation]:
    """Tables for the tasks that failed or fell most, and then remarks, each made once."""
    failed = {change.score.job for change in changes if change.failed}
    by_job = grouped((each for each in compared if each.record.better), lambda each: each.record.job)
    layers = {job: [move for each in by_job[job] for move in _layers(each, old, new)] for job in by_job}
    order = sorted(by_job, key=lambda job: (job not in failed, min((m.gain for m in layers[job]), default=0)))
    tasks = [list(_task(by_job[job], layers[job], old, new)) for job in order]
    moved = [tables for sections in tasks if (tables := [section for section in sections if section.rows])]
    remarks = [section.title for sections in tasks for section in sections if not section.rows]
    if not moved:
        remarks.insert(0, "Nothing moved among the scores that both runs have.")
    elif len(moved) > _TASKS_SHOWN:
        remarks.append(
            f"These are the worst {_TASKS_SHOWN} of {len(moved)} tasks that moved. --tasks shows others."
        )
    return [*itertools.chain(*moved[:_TASKS_SHOWN]), *map(Explanation, dict.fromkeys(remarks))]


def _layers(scores: Match, old: GatedResults, new: GatedResults) -> Iterator[_Move]:
    before, now, setting = Layers(old, scores.old), Layers(new, scores.new), scores.record.score
    layers: Sequence[int | str | None] = now.of(setting)
    for wanted in layers or [None]:
        has = now.at(setting, wanted)
        own = has[0].layer == scores.new[0].layer
        was = before.at(setting, None if own else "last" if has[0].layer_role == "last" else wanted)
        if was and all(record.value is not None for record in was):
            yield _layer_move(mean_of(was), mean_of(has))


def _layer_move(old: Record, new: Record) -> _Move:
    name, sign, was, has = score_name(old), old.direction, old.value, new.value
    if need_adjusting(old, new):
        name, sign, was, has = (
            f"{name}, adjusted",
            1,
            old.details.chance_adjusted,
            new.details.chance_adjusted,
        )
    return _Move(
        -math.inf if was is None or has is None else sign * (has - was), str(new.layer), name, was, has
    )


def _task(
    matches: Sequence[Match], layers: Sequence[_Move], old: GatedResults, new: GatedResults
) -> Iterator[Explanation]:
    first = matches[0]
    where = f"{first.record.model} on {first.record.task}"
    yield from _table(f"{where}: layers", "Layer", layers)
    before, now = (
        [record for record in run.run_of(side[0]) if record.samples]
        for run, side in ((old, first.old), (new, first.new))
    )
    if not (before and now):
        lacking = " and ".join(name for name, side in (("OLD", before), ("NEW", now)) if not side)
        yield Explanation(
            f"Per-item results are missing from {lacking}. Run with --log-samples to name what moved."
        )
        return

    pairs = defaultdict(list)
    earlier = defaultdict(list)
    for record in before:
        if record.layer != "peak":  # which repeats a layer's results, and may be another layer in NEW
            earlier[record.score, record.layer_role].append(record)
    for record in now:
        for other in earlier[place := (record.score, record.layer_role)]:
            if record.better and not differ(other.reference_fingerprints, record.reference_fingerprints):
                pairs[place].append((other, record))
    groups, items = _moves(pairs, {each.record.score for each in matches})
    yield from _table(f"{where}: categories or groups", "Name", groups)
    yield from _table(f"{where}: items", "Item", items)
    if not (groups or items):
        yield from _newly_listed(where, [pair for some in pairs.values() for pair in some])


def _moves(
    pairs: Mapping[tuple[Score, int | str], Sequence[tuple[Record, Record]]], gated: set[Score]
) -> tuple[list[_Move], list[_Move]]:
    """The moves of groups and of items, for each score at the layer where its items lost most."""
    found = defaultdict(list)
    for (setting, _), some in pairs.items():
        was, has = (_values(side) for side in zip(*some, strict=True))
        if was and has:
            record = some[0][1]
            sign, score = record.direction, f"{score_name(record)} at {record.layer}"
            by_group = grouped(was, lambda item: item.group)
            groups = [
                _move(name, score, sign, members, was, has) for name, members in by_group.items() if name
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
        for sample in record.samples:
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


def _newly_listed(where: str, pairs: Sequence[tuple[Record, Record]]) -> Iterator[Explanation]:
    """Some scores list only their worst cases. What NEW lists and OLD did not is what moved."""
    counts: Counter[str] = Counter()
    for before, now in pairs:
        for record, sign in ((before, -1), (now, 1)):
            for sample in record.samples:
                for name in ("item", "other"):
                    if name in sample and "value" not in sample:
                        counts[sample[name]] += sign
    if rows := [[name, f"{count:+}"] for name, count in (+counts).most_common(_SHOWN)]:
        yield Explanation(f"{where}: items that NEW lists more often", [["Item", "Entries"], *rows])
    if any(_values([now]) and not _values([before]) for before, now in pairs):
        yield Explanation(
            "OLD's per-item results hold no score for each item, so that comparison is skipped."
        )


def _table(title: str, what: str, moves: Sequence[_Move]) -> Iterator[Explanation]:
    moved = sorted((move for move in moves if abs(move.gain) > STILL), key=lambda move: move.gain)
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
        more = f" (the worst {_SHOWN} of {len(moved)})" if len(moved) > _SHOWN else ""
        yield Explanation(title + more, [[what, "Score", "Old", "New", "Gain"], *rows])


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.4f}"
