"""The regression gate: is a new run worse than an old one? docs/regression-tests.md gives the rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TypedDict, Unpack

from align_eval._results import Record, grouped
from align_eval.core import UsageError
from align_eval.harness._gate import soundness
from align_eval.harness._gate.explain import explanation
from align_eval.harness._gate.judging import Change, judge
from align_eval.harness._gate.matching import Match, further, match
from align_eval.harness._gate.report import Comparison
from align_eval.harness._gate.rules import Rules
from align_eval.harness._gate.runs import FolderOrRecords, GatedResults, read_both
from align_eval.leaderboard._names import non_empty


def compare(
    old: FolderOrRecords,
    new: FolderOrRecords,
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
    before, now = read_both(old, new, with_samples=explain)
    tasks = {record.task for run in (before, now) for record in run.records}
    for task in rules.own.keys() - tasks:
        raise UsageError.unknown("task", task, tasks)

    stand_ins = [score for score in before.stand_ins() if rules.of(score.task).holds("no-main")]
    mains, others = match(before, now, stand_ins)
    others = [replace(each, note=_joined("the task has no main score", each.note)) for each in others]
    compared = [scores for scores in mains + others if scores.old and scores.new]
    others += further(compared, before, now, rules)
    changes, checks = _judged(mains, rules), [*_judged(others, rules), *_ungated(before, stand_ins)]

    in_both = (scores for scores in mains + others if scores.old and scores.new)
    improved = {change.score.job for change in changes + checks if change.verdict == "better"}
    unsound = set()
    for job, matches in grouped(in_both, lambda scores: scores.record.job).items():
        rule, own = rules.of(matches[0].record.task), []
        if rule.holds("coverage"):
            own.append(soundness.coverage(matches))
        if rule.holds("health"):
            own += soundness.health(matches[0], before, now, job in improved)
        if any(check.failed for check in own):
            unsound.add(job)
        checks += own

    changes, checks = (_settled(each, unsound) for each in (changes, checks))
    sections = explanation(changes, checks, compared, before, now) if explain else ()
    own_margins = {
        task: rule.margin for task, rule in rules.own.items() if rule.margin != rules.shared.margin
    }
    return Comparison(changes, rules.shared.margin, checks, own_margins, sections)


class _Options(TypedDict, total=False):
    margin: float | None
    margins: Mapping[str, float] | None
    layers: str | Iterable[int | str] | None
    metrics: str | Iterable[str] | None
    skip: str | Iterable[str] | None
    config: str | PathLike[str] | None
    explain: bool


def assert_no_regression(old: FolderOrRecords, new: FolderOrRecords, **options: Unpack[_Options]) -> None:
    """Raise an `AssertionError` that holds the table, unless `compare` passes. The options are `compare`'s."""
    __tracebackhide__ = True  # pytest then points at the caller
    if not (comparison := compare(old, new, **options)):
        raise AssertionError(f"\n{comparison}")


def _judged(matches: Sequence[Match], rules: Rules) -> list[Change]:
    # Bonferroni's correction, which holds however the scores depend on each other.
    level = 1 - 0.05 / max(sum(bool(each.old and each.new and each.record.better) for each in matches), 1)
    return [judge(each, rules.of(each.record.task), level) for each in matches]


def _ungated(old: GatedResults, stand_ins: Sequence[Record]) -> Iterator[Change]:
    gated = {score.job for score in stand_ins}
    for first, *_ in old.without_main():
        if first.job not in gated:
            yield Change(first, "skipped", note="OLD has no main score for this task, so it is not gated")


def _settled(changes: Sequence[Change], unsound: set[tuple[str, str, str]]) -> list[Change]:
    """Failures come first. A score that rose as items dropped out or vectors collapsed is not called better."""
    credited = (
        replace(change, verdict="ok", note=_joined("no gain, as coverage or health fell", change.note))
        if change.verdict == "better" and change.score.job in unsound
        else change
        for change in changes
    )
    return sorted(credited, key=lambda change: not change.failed)


def _joined(*notes: str) -> str:
    return "; ".join(non_empty(*notes))
