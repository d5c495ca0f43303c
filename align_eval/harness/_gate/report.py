"""A comparison, and how it reads: as plain text, as Markdown and as JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from align_eval._results import grouped
from align_eval._text import markdown_table, markdown_text, printable, text_table
from align_eval.harness._gate.explain import Explanation, number
from align_eval.harness._gate.judging import Change, Judgement
from align_eval.harness._gate.overall import SuiteChange
from align_eval.leaderboard._names import (
    non_empty,
    qualified,
    reference_name,
    score_name,
    sentences,
    task_label,
)

_NUMBERS = ("Old", "New", "Change", "Interval", "Gain", "Entries")
_HEADER = ("Verdict", "Task", "Model", "Against", "Score", "Old", "New", "Change", "Interval", "Notes")
_FAILURES_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two runs, score by score. It is true if the gate passed, and prints as a report."""

    overall: Sequence[SuiteChange]
    """The overall score of each suite and that of its last layer, and then the domains' scores."""
    changes: Sequence[Change]
    """One for each main score."""
    checks: Sequence[Change]
    """Further layers and metrics, coverage and health."""
    margin: float
    margins: Mapping[str, float]
    """Of the tasks that have their own."""
    remarks: Sequence[str]
    explanation: Sequence[Explanation]
    left_out: Sequence[str] = ()
    """The tasks that were not among those to be gated."""

    @property
    def passed(self) -> bool:
        return not any(change.failed for change in (*self.overall, *self.changes, *self.checks))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lead = "\n".join(map(printable, [_verdict(self), *_review(self)]))
        explained = [
            f"{printable(title)}\n{text_table(rows, _NUMBERS)}" if rows else title
            for title, rows in self.explanation
        ]
        table = text_table([_HEADER, *map(_cells, _shown(self))], _NUMBERS)
        return "\n\n".join([lead, table, *explained, printable(_tally(self))])


def markdown(comparison: Comparison) -> str:
    """The review and the first failures are in view. The rest is folded, so that it fits a pull request."""
    rows = _shown(comparison)
    failures = [row for row in rows if row.failed][:_FAILURES_SHOWN]
    in_view, folded = (
        [markdown_table([_HEADER, *map(_cells, some)], _NUMBERS)] if some else []
        for some in (failures, rows[len(failures) :])
    )
    for title, table in comparison.explanation:
        text = markdown_text(title)
        folded += [f"#### {text}", markdown_table(table, _NUMBERS)] if table else [text]
    blocks = [
        f"### {_verdict(comparison)}",
        *map(markdown_text, _review(comparison)),
        *in_view,
        "<details><summary>Details</summary>",
        markdown_text(_tally(comparison)),
        *folded,
        "</details>",
    ]
    return "\n\n".join(blocks) + "\n"


def junit(comparison: Comparison) -> str:
    """A test case for each row of the table."""
    shown, root = _shown(comparison), ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="align-eval", tests=str(len(shown)))
    for change in shown:
        verdict, task, model, against, score, old, new, difference, interval, note = _cells(change)
        if isinstance(change, Change):
            name = f"{model} against {against}: {score}, protocol {printable(change.score.protocol)}"
        else:
            name = f"{model}: {score}"
        case = ElementTree.SubElement(suite, "testcase", classname=task, name=name)
        message = f"{verdict}: old {old}, new {new}, change {difference}, interval {interval}. {note}".strip()
        if verdict in ("ok", "better"):
            ElementTree.SubElement(case, "system-out").text = message
        else:
            kind = "error" if verdict == "error" else "failure" if change.failed else "skipped"
            ElementTree.SubElement(case, kind, message=message)
    for count, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{kind}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _verdict(comparison: Comparison) -> str:
    failures = sum(row.failed for row in _shown(comparison))
    return (
        f"The gate failed on {failures} {'checks' if failures > 1 else 'check'}"
        if failures
        else "The gate passed"
    )


def _review(comparison: Comparison) -> Iterator[str]:
    """What a reviewer reads first: the overall scores, and what the verdict does and does not show."""
    overall = [change for change in comparison.overall if not change.domain]
    several = len({change.model for change in overall}) > 1
    for change in overall:
        name = f"{change.model} on {change.suite}" if several else change.suite
        yield _overall(f"Overall score of {name}{_at(change.layer)}", change, comparison.passed)
    limits = [change.detectable for change in comparison.changes if change.detectable is not None]
    if comparison.passed and limits:
        yield f"In any one task's main score, a fall of more than {max(limits):.4f} would have been caught."
    yield from comparison.remarks
    if comparison.left_out:
        yield f"Not gated: {', '.join(comparison.left_out)}."
    skipped = (check for check in comparison.checks if check.verdict == "skipped" and check.kind != "score")
    for (kind, why), checks in grouped(skipped, lambda check: (check.kind, check.note)).items():
        yield f"Skipped the {kind} check on {', '.join(dict.fromkeys(c.score.task for c in checks))}: {why}."


def _overall(subject: str, change: SuiteChange, passed: bool) -> str:
    if change.difference is None:
        return f"{subject}: {change.note}."
    interval = change.interval and f"interval {_interval(change.interval)}"
    moved = qualified(
        f"{number(change.old)} to {number(change.new)}", number(change.difference, "+"), interval
    )
    return sentences(
        "; ".join(non_empty(f"{subject}: {change.verdict}, {moved}", change.note)),
        passed and f"A fall of more than {number(change.detectable)} would have been caught",
    )


def _interval(ends: tuple[float, float]) -> str:
    return "[{:+z.4f}, {:+z.4f}]".format(*ends)


def _at(layer: int | str | None) -> str:
    return "" if layer is None else " at the last layer" if layer == "last" else f" at layer {layer}"


def _tally(comparison: Comparison) -> str:
    changes, checks = comparison.changes, comparison.checks
    own = ", ".join(f"{task} {margin:g}" for task, margin in comparison.margins.items())
    headline = qualified(f"{'Passed' if comparison else 'Failed'} at margin {comparison.margin:g}", own)
    return sentences(
        f"{headline}: {_counts(changes) or 'no main score'}",
        any(change.interval for change in changes) and "The intervals hold together at 95%",
        comparison.overall and f"Overall and domain scores: {_counts(comparison.overall)}",
        checks and f"Further checks: {_counts(checks)}",
    )


def _counts(changes: Sequence[Judgement]) -> str:
    counts = Counter(change.verdict for change in changes)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())


def _shown(comparison: Comparison) -> list[Change | SuiteChange]:
    """Failures come first. Coverage and health get a row only if they fail."""
    checks = [check for check in comparison.checks if check.kind == "score" or check.failed]
    rows: list[Change | SuiteChange] = [*comparison.overall, *comparison.changes, *checks]
    return sorted(rows, key=lambda row: not row.failed)


def _cells(change: Change | SuiteChange) -> list[str]:
    """The numbers are those that the verdict rests on."""
    old, new, interval, scale = change.old, change.new, change.interval, ""
    if isinstance(change, SuiteChange):
        score = change.suite if change.layer is None else f"{change.suite} at {change.layer}"
        subject = [change.domain or "Overall", change.model, "-", score]
    else:
        record = change.score
        score = f"{score_name(record)} at {record.layer}"
        if change.kind != "score":
            score = f"coverage of {score}" if change.kind == "coverage" else f"health at {record.layer}"
        elif change.adjusted:
            scale = f"adjusted for chance; raw {number(old)} to {number(new)}"
            old, new, interval = change.adjusted
        elif record.better == "lower":
            scale = "lower is better"
        subject = [task_label(record), record.model, reference_name(record), score]
    return [
        change.verdict,
        *map(printable, subject),
        *(number(old), number(new), number(None if old is None or new is None else new - old, "+")),
        _interval(interval) if interval else "-",
        printable("; ".join(non_empty(change.note, scale))),
    ]
