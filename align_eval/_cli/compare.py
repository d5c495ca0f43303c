from pathlib import Path

import click

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option(
    "--margin", metavar="X", default=0.005, help="How far a score may fall, beyond noise. Default: 0.005."
)
@click.option("--markdown", metavar="PATH", type=_FILE, help="Write the table as Markdown too.")
@click.option("--junit", metavar="PATH", type=_FILE, help="Write a JUnit XML report too.")
@click.pass_context
def command(
    ctx: click.Context, old: str, new: str, margin: float, markdown: Path | None, junit: Path | None
) -> None:
    """Gate a release: compare the main scores of two result folders.

    The exit status is 1 if a score in NEW is worse, missing or failed, and 2 if the runs are not comparable.
    """
    from align_eval._records.writing import require_writable
    from align_eval.harness._gate import report
    from align_eval.harness._gate.compare import compare

    reports = [(markdown, report.markdown), (junit, report.junit)]
    comparison = compare(old, new, margin=margin)
    click.echo(repr(comparison))
    for path, render in reports:
        if path:
            require_writable(path.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(comparison), encoding="utf-8")
    ctx.exit(0 if comparison.passed else 1)
