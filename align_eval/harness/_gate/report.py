"""A comparison, and how it reads: as a plain table, as Markdown and as JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree import ElementTree

from align_eval._text import markdown_table, markdown_text, printable, text_table
from align_eval.harness._gate.explain import Explanation, number
from align_eval.harness._gate.judging import Change
from align_eval.leaderboard._names import qualified, reference_name, score_name, sentences, task_label

_NUMBERS = ("Old", "New", "Change", "Interval", "Gain", "Entries")
_HEADER = ("Verdict", "Task", "Model", "Against", "Score", "Old", "New", "Change", "Interval", "Notes")


@dataclass(frozen=True)
class Comparison:
    """Two runs, score by score. It is true if the gate passed, and prints as a table."""

    changes: Sequence[Change]
    """One for each main score."""
    margin: float
    checks: Sequence[Change] = ()
    """Further layers and metrics, coverage and health."""
    margins: Mapping[str, float] = field(default_factory=dict)
    """Of the tasks that have their own."""
    explanation: Sequence[Explanation] = ()

    @property
    def passed(self) -> bool:
        return not any(change.failed for change in (*self.changes, *self.checks))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        table = text_table([_HEADER, *map(_cells, _shown(self))], _NUMBERS)
        explained = [
            f"{printable(title)}\n{text_table(rows, _NUMBERS)}" if rows else title
            for title, rows in self.explanation
        ]
        return "\n\n".join([table, *explained, "\n".join(map(printable, _summary(self)))])


def markdown(comparison: Comparison) -> str:
    blocks = [
        *map(markdown_text, _summary(comparison)),
        markdown_table([_HEADER, *map(_cells, _shown(comparison))], _NUMBERS),
    ]
    for title, rows in comparison.explanation:
        blocks += (
            [f"### {markdown_text(title)}", markdown_table(rows, _NUMBERS)]
            if rows
            else [markdown_text(title)]
        )
    return "\n\n".join(blocks) + "\n"


def junit(comparison: Comparison) -> str:
    """A test case for each row of the table."""
    shown, root = _shown(comparison), ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="align-eval", tests=str(len(shown)))
    for change in shown:
        verdict, task, model, against, score, old, new, difference, interval, note = _cells(change)
        name = f"{model} against {against}: {score}, protocol {printable(change.score.protocol)}"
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


def _shown(comparison: Comparison) -> list[Change]:
    """Failures come first. Coverage and health get a row only if they fail."""
    checks = [check for check in comparison.checks if check.kind == "score" or check.failed]
    return sorted([*comparison.changes, *checks], key=lambda change: not change.failed)


def _summary(comparison: Comparison) -> list[str]:
    changes, checks = comparison.changes, comparison.checks
    own = ", ".join(f"{task} {margin:g}" for task, margin in comparison.margins.items())
    headline = qualified(f"{'Passed' if comparison else 'Failed'} at margin {comparison.margin:g}", own)
    line = sentences(
        f"{headline}: {_counts(changes) or 'no main score'}",
        any(change.interval for change in changes) and "The intervals hold together at 95%",
        checks and f"Further checks: {_counts(checks)}",
    )
    skipped = defaultdict(list)
    for check in checks:
        if check.verdict == "skipped" and check.kind != "score":
            skipped[check.kind, check.note].append(check.score.task)
    notes = [
        f"Skipped the {kind} check on {', '.join(dict.fromkeys(tasks))}: {why}."
        for (kind, why), tasks in skipped.items()
    ]
    return [line, *notes]


def _counts(changes: Sequence[Change]) -> str:
    return ", ".join(
        f"{count} {verdict}" for verdict, count in Counter(each.verdict for each in changes).items()
    )


def _cells(change: Change) -> list[str]:
    """The numbers are those that the verdict rests on."""
    record, notes = change.score, [change.note]
    old, new, interval = change.adjusted or (change.old, change.new, change.interval)
    score = f"{score_name(record)} at {record.layer}"
    if change.kind != "score":
        score = f"coverage of {score}" if change.kind == "coverage" else f"health at {record.layer}"
    elif change.adjusted:
        notes.append(f"adjusted for chance; raw {number(change.old)} to {number(change.new)}")
    elif record.better == "lower":
        notes.append("lower is better")
    return [
        change.verdict,
        *map(printable, [task_label(record), record.model, reference_name(record), score]),
        *(number(old), number(new), number(None if old is None or new is None else new - old, "+")),
        "[{:+z.4f}, {:+z.4f}]".format(*interval) if interval else "-",
        printable("; ".join(filter(None, notes))),
    ]
