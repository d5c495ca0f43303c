"""What moved between two runs, worst first: by domain, layer, category or group, and item."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from align_eval._results import Record, differ
from align_eval._results.record import Score
from align_eval.harness._gate.judging import Change, Mean, gain, need_adjusting
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.runs import GatedResults, Layers
from align_eval.leaderboard._names import score_name

_SHOWN = 10
_STILL = 5e-5
"""A smaller change prints as zero."""
_GROUPINGS = ("category", "group")
_SEVERITY = ("worse", "missing", "error", "inconclusive", "better", "ok", "new", "skipped")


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
    changes: Sequence[Change],
    checks: Sequence[Change],
    compared: Sequence[Match],
    old: GatedResults,
    new: GatedResults,
) -> list[Explanation]:
    by_job = defaultdict(list)
    for matched in compared:
        if matched.record.better:
            by_job[matched.record.job].append(matched)
    failed = {change.score.job for change in (*changes, *checks) if change.failed}
    tasks = []
    for job, matches in by_job.items():
        layers = [move for each in matches for move in _layers(each, old, new)]
        worst = min((move.gain for move in layers), default=0)
        tasks.append(((job not in failed, worst), list(_task(matches, layers, old, new))))
    sections = [*_domains(changes, checks, compared)]
    sections += [section for _, some in sorted(tasks, key=lambda task: task[0]) for section in some]
    # A remark that holds for every task is made once.
    remarks = dict.fromkeys(section for section in sections if not section.rows)
    return [
        *(
            [section for section in sections if section.rows]
            or [Explanation("Nothing moved among the scores that both runs have.")]
        ),
        *remarks,
    ]


def _domains(
    changes: Sequence[Change], checks: Sequence[Change], compared: Sequence[Match]
) -> Iterator[Explanation]:
    """A domain's verdict is the worst of its tasks', and its change is the mean of theirs."""
    suites = {(suite.name, c.score.model): suite for c in changes for suite in c.score.provenance.suites}
    for (name, model), suite in suites.items():
        rows = []
        for domain, tasks in suite.domains.items():
            own = [c for c in (*changes, *checks) if c.score.model == model and c.score.task in tasks]
            gains = defaultdict(list)
            for scores in compared:
                if scores.record.model == model and scores.record.task in tasks and scores.record.better:
                    gains[scores.record.task].append(gain(scores.old, scores.new))
            if own:
                verdict = min((change.verdict for change in own), key=_SEVERITY.index)
                mean = fmean(map(fmean, gains.values())) if gains else None
                failing = ", ".join(dict.fromkeys(change.score.task for change in own if change.failed))
                cells = [domain, verdict, f"{len(gains)} of {len(tasks)}", number(mean, "+"), failing]
                rows.append(((not failing, mean or 0), cells))
        header = ["Domain", "Verdict", "Tasks", "Gain", "Failing"]
        yield Explanation(f"{model} on the suite {name}", [header, *(cells for _, cells in sorted(rows))])


def _layers(scores: Match, old: GatedResults, new: GatedResults) -> Iterator[_Move]:
    before, now, setting = Layers(old, scores.old), Layers(new, scores.new), scores.record.score
    layers: Sequence[int | str | None] = now.of(setting)
    for wanted in layers or [None]:
        has = now.at(setting, wanted)
        own = has[0].layer == scores.new[0].layer
        was = before.at(setting, None if own else "last" if has[0].layer_role == "last" else wanted)
        if was and all(record.value is not None for record in was):
            lost = any(record.value is None for record in has)
            adjust = need_adjusting([*was, *has])
            name = f"{score_name(scores.record)}, adjusted" if adjust else score_name(scores.record)
            rise, value = (-math.inf, None) if lost else (gain(was, has), Mean(has, adjust).value)
            yield _Move(rise, str(has[0].layer), name, Mean(was, adjust).value, value)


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
        more = f" (the worst {_SHOWN} of {len(moved)})" if len(moved) > _SHOWN else ""
        yield Explanation(title + more, [[what, "Score", "Old", "New", "Gain"], *rows])


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.4f}"
