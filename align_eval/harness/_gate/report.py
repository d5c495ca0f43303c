"""A comparison as a plain table, as Markdown and as JUnit XML."""

from collections import Counter
from xml.etree import ElementTree

from align_eval._text import markdown_text, printable, text_table
from align_eval.harness._gate.compare import Change, Comparison
from align_eval.leaderboard._render.terminal import reference_name, score_name
from align_eval.leaderboard._select.merge import task_label

_NUMBERS = ("Old", "New", "Change", "Interval")
_HEADER = ("Verdict", "Task", "Model", "Against", "Score", *_NUMBERS, "Notes")


def text(comparison: Comparison) -> str:
    return f"{text_table([_HEADER, *map(_cells, comparison.changes)], _NUMBERS)}\n\n{_summary(comparison)}"


def markdown(comparison: Comparison) -> str:
    rule = ["--:" if title in _NUMBERS else "---" for title in _HEADER]
    rows = [
        [
            cell if title in _NUMBERS else markdown_text(cell)
            for title, cell in zip(_HEADER, _cells(change), strict=True)
        ]
        for change in comparison.changes
    ]
    return "\n".join(
        [_summary(comparison), "", *(f"| {' | '.join(row)} |" for row in [_HEADER, rule, *rows]), ""]
    )


def junit(comparison: Comparison) -> str:
    """A test case for each score."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="align-eval", tests=str(len(comparison.changes)))
    for change in comparison.changes:
        verdict, task, model, against, score, old, new, difference, interval, note = _cells(change)
        name = f"{model} against {against}: {score}, protocol {printable(change.record['protocol'])}"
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


def _summary(comparison: Comparison) -> str:
    verdicts = Counter(change.verdict for change in comparison.changes)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    joint = " The intervals hold together at 95%." * any(change.interval for change in comparison.changes)
    return f"{'Passed' if comparison else 'Failed'} at margin {comparison.margin:g}: {counts}.{joint}"


def _cells(change: Change) -> list[str]:
    record = change.record
    names = [
        task_label(record),
        record["model"],
        reference_name(record),
        f"{score_name(record)} at {record['layer']}",
    ]
    return [
        change.verdict,
        *map(printable, names),
        *("-" if value is None else f"{value:z.4f}" for value in (change.old, change.new)),
        "-" if change.difference is None else f"{change.difference:+z.4f}",
        "[{:+z.4f}, {:+z.4f}]".format(*change.interval) if change.interval else "-",
        printable(change.note),
    ]
