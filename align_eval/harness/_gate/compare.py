"""The regression gate: is a new run worse than an old one? docs/regression-tests.md gives the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TypedDict, Unpack

from align_eval._records import Record, key
from align_eval.core import UsageError
from align_eval.harness._gate import soundness
from align_eval.harness._gate.explain import explanation
from align_eval.harness._gate.further import further
from align_eval.harness._gate.judging import Change, judge
from align_eval.harness._gate.matching import Match, match
from align_eval.harness._gate.refusal import require_comparable
from align_eval.harness._gate.report import Comparison
from align_eval.harness._gate.rules import Rules
from align_eval.harness._gate.runs import JOB, Run, Source, runs


def compare(
    old: Source,
    new: Source,
    *,
    margin: float | None = None,
    margins: Mapping[str, float] | None = None,
    layers: str | Iterable[int | str] | None = None,
    metrics: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    config: str | PathLike[str] | None = None,
    explain: bool = False,
) -> Comparison:
    """Compare two runs, as `align-eval compare` does.

    A run is a result folder, or what `evaluate` returned. `margin` is 0.005 unless set, and `margins` gives
    single tasks their own. `layers` and `metrics` are gated beside the main scores and the last layer, and
    `skip` turns checks off. Raises `align_eval.core.UsageError` if the two runs are not comparable.
    """
    rules = Rules(config, margins, margin=margin, layers=layers, metrics=metrics, skip=skip)
    before, now = runs(old, new, with_samples=explain)
    tasks = {record["task"] for run in (before, now) for record in run.records}
    for task in rules.own.keys() - tasks:
        raise UsageError.unknown("task", task, tasks)

    stand_ins = [score for score in before.stand_ins() if rules.of(score["task"]).holds("no-main")]
    mains, others = match(before, now, stand_ins)
    others = [replace(each, note=_joined("the task has no main score", each.note)) for each in others]
    anchors = [each for each in mains + others if each.old and each.new]
    others += _further(anchors, before, now, rules)
    changes, checks = _judged(mains, rules), [*_judged(others, rules), *_ungated(before, stand_ins)]

    compared = defaultdict(list)
    for each in mains + others:
        if each.old and each.new:
            compared[key(each.record, JOB)].append(each)
    improved = {key(change.record, JOB) for change in changes + checks if change.verdict == "better"}
    unsound = set()
    for job, matches in compared.items():
        rule = rules.of(matches[0].record["task"])
        found = [soundness.coverage(matches)] if rule.holds("coverage") else []
        found += soundness.health(matches[0], before, now, job in improved) if rule.holds("health") else []
        unsound |= {job for check in found if check.failed}
        checks += found

    changes, checks = (_settled(each, unsound) for each in (changes, checks))
    sections = explanation(changes, checks, anchors, before, now) if explain else ()
    own = {task: rule.margin for task, rule in rules.own.items() if rule.margin != rules.shared.margin}
    return Comparison(changes, rules.shared.margin, checks, own, sections)


class _Options(TypedDict, total=False):
    margin: float | None
    margins: Mapping[str, float] | None
    layers: str | Iterable[int | str] | None
    metrics: str | Iterable[str] | None
    skip: str | Iterable[str] | None
    config: str | PathLike[str] | None
    explain: bool


def assert_no_regression(old: Source, new: Source, **options: Unpack[_Options]) -> None:
    """Raise an `AssertionError` that holds the table, unless `compare` passes. The options are `compare`'s."""
    __tracebackhide__ = True  # pytest then points at the caller
    if not (comparison := compare(old, new, **options)):
        raise AssertionError(f"\n{comparison}")


def _further(anchors: Sequence[Match], old: Run, new: Run, rules: Rules) -> list[Match]:
    """Each once, and none that is gated already."""
    met: set[int | str] = set()
    found = {_identity(each): each for each in anchors}
    known = len(found)
    for anchor in anchors:
        for each in further(anchor, old, new, rules.of(anchor.record["task"]), met):
            found.setdefault(_identity(each), each)
    for rule in [rules.of(anchor.record["task"]) for anchor in anchors]:
        for kind, names in (("metric", rule.metrics), ("layer", rule.layers)):
            for name in set(names) - met:
                raise UsageError(
                    f"Neither run has a score to gate for the {kind} {name}. Run both with --{kind}s."
                )
    added = list(found.values())[known:]
    require_comparable([(each.old[0], each.new[0]) for each in [*anchors, *added] if each.old and each.new])
    return added


def _identity(scores: Match) -> tuple[object, ...]:
    return tuple(map(id, scores.old or [scores.record]))


def _judged(matches: Sequence[Match], rules: Rules) -> list[Change]:
    # Bonferroni's correction, which holds however the scores depend on each other.
    level = 1 - 0.05 / max(sum(bool(each.old and each.new and each.record["better"]) for each in matches), 1)
    return [judge(each, rules.of(each.record["task"]), level) for each in matches]


def _ungated(old: Run, stand_ins: Sequence[Record]) -> Iterator[Change]:
    gated = {key(score, JOB) for score in stand_ins}
    for first, *_ in old.without_main():
        if key(first, JOB) not in gated:
            yield Change(first, "skipped", note="OLD has no main score for this task, so it is not gated")


def _settled(changes: Sequence[Change], unsound: set[str]) -> list[Change]:
    """Failures first. A score that rose as items dropped out or vectors collapsed is not called better."""
    credited = (
        replace(change, verdict="ok", note=_joined("no gain, as coverage or health fell", change.note))
        if change.verdict == "better" and key(change.record, JOB) in unsound
        else change
        for change in changes
    )
    return sorted(credited, key=lambda change: not change.failed)


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
