"""The regression gate: is a new run worse than an old one? docs/regression-tests.md gives the rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TypedDict, TypeVar, Unpack

from align_eval._results import Record, grouped
from align_eval._results.record import SuiteEntry
from align_eval.core import UsageError
from align_eval.harness._gate import soundness
from align_eval.harness._gate.explain import explanation
from align_eval.harness._gate.judging import Change, Judgement, bonferroni, judge
from align_eval.harness._gate.matching import Match, further, match
from align_eval.harness._gate.overall import judge_suites
from align_eval.harness._gate.report import Comparison
from align_eval.harness._gate.rules import Rules, names
from align_eval.harness._gate.runs import FolderOrRecords, GatedResults, read_both
from align_eval.leaderboard._names import non_empty

_Judged = TypeVar("_Judged", bound=Judgement)


def compare(
    old: FolderOrRecords,
    new: FolderOrRecords,
    *,
    tasks: str | Iterable[str] | None = None,
    margin: float | None = None,
    margins: Mapping[str, float] | None = None,
    layers: str | Iterable[int | str] | None = None,
    metrics: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    config: str | PathLike[str] | None = None,
    explain: bool = False,
) -> Comparison:
    """Compare two runs, as `align-eval compare` does.

    A run is a result folder, or what `evaluate` returned. `tasks` gates only those tasks or suites. `margin` is
    0.005 unless set, and `margins` gives single tasks their own. `layers` and `metrics` are gated beside the main
    scores and the last layer, and `skip` turns checks off. Raises `align_eval.core.UsageError` if the two runs are
    not comparable.
    """
    rules = Rules(config, margins, margin=margin, layers=layers, metrics=metrics, skip=skip)
    before, now = read_both(old, new, with_samples=explain)
    known = {record.task for run in (before, now) for record in run}
    for task in rules.own.keys() - known:
        raise UsageError.unknown("task", task, known)
    if tasks is None:
        return _compared(before, now, before.suites(), rules, explain)

    chosen = before.find_tasks(names(tasks))
    suites = _cut_down(before.suites(), chosen)
    comparison = _compared(before.only(chosen), now.only(chosen), suites, rules, explain)
    return replace(comparison, left_out=sorted(known - chosen))


def _cut_down(suites: Sequence[SuiteEntry], tasks: set[str]) -> list[SuiteEntry]:
    """The suites that these tasks fill; or else what they keep of the broadest, if that is more than one task."""
    whole = [suite for suite in suites if suite.tasks.keys() <= tasks]
    parts = [part for suite in suites if len((part := suite.only(tasks)).tasks) > 1]
    return whole or [part.model_copy(update={"name": f"part of {part.name}"}) for part in parts[:1]]


def _compared(
    old: GatedResults, new: GatedResults, suites: Sequence[SuiteEntry], rules: Rules, explain: bool
) -> Comparison:
    stand_ins = [score for score in old.stand_ins() if rules.of(score.task).holds("no-main")]
    mains, others = match(old, new, stand_ins)
    others = [replace(each, note=_joined("the task has no main score", each.note)) for each in others]
    compared = _in_both(mains + others)
    others += further(compared, old, new, rules)
    overall = judge_suites(suites, _in_both(mains), old, new, rules)
    changes, checks = _judged(mains, rules), [*_judged(others, rules), *_ungated(old, stand_ins)]

    improved = {change.score.job for change in changes + checks if change.verdict == "better"}
    for job, matches in grouped(_in_both(mains + others), lambda scores: scores.record.job).items():
        rule = rules.of(matches[0].record.task)
        if rule.holds("coverage"):
            checks.append(soundness.coverage(matches))
        if rule.holds("health"):
            checks += soundness.health(matches[0], old, new, job in improved)
    unsound = {(c.score.model, c.score.task) for c in checks if c.kind != "score" and c.failed}

    margin = rules.shared.margin
    return Comparison(
        overall=[_credited(each, {(each.model, task) for task in each.tasks} & unsound) for each in overall],
        changes=_settled(changes, unsound),
        checks=_settled(checks, unsound),
        margin=margin,
        margins={task: rule.margin for task, rule in rules.own.items() if rule.margin != margin},
        remarks=list(_remarks(compared, old, new)),
        explanation=explanation([*changes, *checks], compared, old, new) if explain else (),
    )


class _Options(TypedDict, total=False):
    tasks: str | Iterable[str] | None
    margin: float | None
    margins: Mapping[str, float] | None
    layers: str | Iterable[int | str] | None
    metrics: str | Iterable[str] | None
    skip: str | Iterable[str] | None
    config: str | PathLike[str] | None
    explain: bool


def assert_no_regression(old: FolderOrRecords, new: FolderOrRecords, **options: Unpack[_Options]) -> None:
    """Raise an `AssertionError` that holds the report, unless `compare` passes. The options are `compare`'s."""
    __tracebackhide__ = True  # pytest then points at the caller
    if not (comparison := compare(old, new, **options)):
        raise AssertionError(f"\n{comparison}")


def _in_both(matches: Sequence[Match]) -> list[Match]:
    return [each for each in matches if each.old and each.new]


def _judged(matches: Sequence[Match], rules: Rules) -> list[Change]:
    level = bonferroni(sum(each.record.better is not None for each in _in_both(matches)))
    return [judge(each, rules.of(each.record.task), level) for each in matches]


def _ungated(old: GatedResults, stand_ins: Sequence[Record]) -> Iterator[Change]:
    gated = {score.job for score in stand_ins}
    for first, *_ in old.without_main():
        if first.job not in gated:
            yield Change(
                first, verdict="skipped", note="OLD has no main score for this task, so it is not gated"
            )


def _settled(changes: Sequence[Change], unsound: set[tuple[str, str]]) -> list[Change]:
    """Failures come first."""
    credited = (_credited(each, (each.score.model, each.score.task) in unsound) for each in changes)
    return sorted(credited, key=lambda change: not change.failed)


def _credited(change: _Judged, unsound: object) -> _Judged:
    """A score that rose as items dropped out or vectors collapsed is not called better."""
    if change.verdict == "better" and unsound:
        return replace(change, verdict="ok", note=_joined("no gain, as coverage or health fell", change.note))
    return change


def _remarks(compared: Sequence[Match], old: GatedResults, new: GatedResults) -> Iterator[str]:
    """What a reader would otherwise take the verdict to show."""
    for model, matches in grouped(compared, lambda each: each.record.model).items():
        if all(each.old[0].model_fingerprints & each.new[0].model_fingerprints for each in matches):
            yield f"The weights of {model} are the same in both runs."
        elif soundness.only_the_weights_differ(matches, old, new):
            yield (
                f"The weights of {model} changed, but no vector did, to judge by every score and layer. "
                "Output heads are not read, so this says nothing of what the model generates or predicts."
            )
    if {record.task for record in old} - {record.task for record in new}:
        yield "NEW lacks whole tasks. To gate only some of the baseline's, name them with --tasks."


def _joined(*notes: str) -> str:
    return "; ".join(non_empty(*notes))
