from pathlib import Path
from typing import Any

import click

from align_eval._cli._options import joined

_FILE = click.Path(dir_okay=False, path_type=Path)


def _margins(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if malformed := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"'{malformed[0]}' is not of the form TASK=X.")
    return {task: margin for task, _, margin in (value.rpartition("=") for value in values)}


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option(
    "--tasks", metavar="A,B", multiple=True, callback=joined, help="Gate only these tasks or suites of OLD."
)
@click.option("--margin", metavar="X", help="How far a score may fall, beyond noise. Default: 0.005.")
@click.option(
    "--task-margin",
    "margins",
    metavar="TASK=X",
    multiple=True,
    callback=_margins,
    help="One task's margin. Repeatable.",
)
@click.option(
    "--layers",
    metavar="all|static|N,N",
    multiple=True,
    callback=joined,
    help="Further layers to gate. The last one is gated by default.",
)
@click.option(
    "--metrics",
    metavar="A,B",
    multiple=True,
    callback=joined,
    help="Further metrics to gate, besides the main scores.",
)
@click.option(
    "--skip",
    metavar="A,B",
    multiple=True,
    callback=joined,
    help="Turn off: coverage, health, inconclusive, last-layer, no-main or overall.",
)
@click.option(
    "--config", metavar="PATH", help="Margins, layers, metrics and checks as YAML, for all tasks or for each."
)
@click.option("--explain", is_flag=True, help="Say which layers, categories and items moved.")
@click.option("--markdown", metavar="PATH", type=_FILE, help="Write the report as Markdown too.")
@click.option("--junit", metavar="PATH", type=_FILE, help="Write a JUnit XML report too.")
@click.pass_context
def command(
    ctx: click.Context, /, old: str, new: str, markdown: Path | None, junit: Path | None, **options: Any
) -> None:
    """Gate a release: compare two result folders.

    The exit status is 1 if a score or a check of NEW fails, and 2 if the runs are not comparable.
    """
    from align_eval._results.writing import require_writable
    from align_eval._storage import needing_room
    from align_eval.harness._gate import report
    from align_eval.harness._gate.compare import compare

    comparison = compare(old, new, **options)
    click.echo(repr(comparison))
    for path, render in ((markdown, report.markdown), (junit, report.junit)):
        if path:
            if not path.exists():
                require_writable(path.parent)
            with needing_room(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(render(comparison), encoding="utf-8")
    ctx.exit(0 if comparison.passed else 1)
