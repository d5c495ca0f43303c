from pathlib import Path

import click

from align_eval._cli._options import joined, keyed


@click.command("correlate")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "--against",
    metavar="parameters|flops_per_token|FILE",
    required=True,
    help="A size, or a table with a column named model and columns of numbers.",
)
@click.option(
    "--task-arg",
    "reading",
    metavar="KEY=VALUE",
    multiple=True,
    callback=keyed,
    help="How to read that table: sheet, encoding, missing and so on.",
)
@click.option(
    "--task",
    "--tasks",
    "tasks",
    metavar="A,B",
    multiple=True,
    callback=joined,
    help="Tasks or suites. Several are averaged.",
)
@click.option("--metric", metavar="NAME", help="Default: the main score; on a concept task, ami.")
@click.option(
    "--param",
    "params",
    metavar="KEY=VALUE",
    multiple=True,
    callback=keyed,
    help="Such as partition=human. Repeatable.",
)
@click.option("--condition", metavar="NAME", help="Default: that of the main score.")
@click.option("--layer", metavar="N|static|peak|mean", help="Default: that of the main score, or else peak.")
@click.option("--reference", metavar="SPEC", help="Default: the mean over the panel.")
@click.option("--protocol", metavar="paper|fair", help="Default: fair, if the records have it.")
@click.option(
    "--output-path",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write correlation.json, .svg and .pdf here.",
)
def command(
    folders: tuple[str, ...],
    against: str,
    reading: dict[str, str] | None,
    tasks: str | None,
    params: dict[str, str] | None,
    output_path: Path | None,
    **wanted: str | None,
) -> None:
    """Correlate a score with model size, or with columns such as MMLU."""
    from align_eval._results import ResultSet
    from align_eval.core import UsageError
    from align_eval.leaderboard._correlate import SIZES, correlate, store, summary
    from align_eval.leaderboard._figures.colours import colours
    from align_eval.leaderboard._one_score import one_score
    from align_eval.leaderboard._tables.board import Board
    from align_eval.tasks._user.by_model import numbers_by_model

    given = {name: text for name, text in wanted.items() if text is not None}
    results = ResultSet.merged(folders)
    if against not in SIZES and not against.startswith("hf://") and not Path(against).expanduser().is_file():
        raise UsageError(f"--against takes {', '.join(SIZES)} or a table, and there is no file {against}.")
    scores = one_score(results, tasks.split(",") if tasks else [], given, params or {})
    report = correlate(
        scores, against, None if against in SIZES else numbers_by_model(against, reading or {})
    )
    if all("reason" in found for found in report["correlations"]):
        raise UsageError(f"There is nothing to correlate.\n{summary(report)}")
    click.echo(summary(report))
    if output_path:
        store(report, output_path, colours(Board(results).models))
        click.echo(f"Wrote {output_path}", err=True)
