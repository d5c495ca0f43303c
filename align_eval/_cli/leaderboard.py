from pathlib import Path

import click


@click.command("leaderboard")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["md", "csv", "latex", "html", "figures"]),
    default="md",
    help="Default: md. figures writes each figure as SVG and PDF.",
)
@click.option(
    "--output-path",
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="A file or a folder. Default: standard output.",
)
@click.option("--published", is_flag=True, help="Rank among the models of the published board.")
def command(folders: tuple[str, ...], form: str, output_path: Path | None, published: bool) -> None:
    """Merge result folders into ranked tables, figures or a static site."""
    from align_eval._results import ResultSet
    from align_eval.leaderboard._publish import publish
    from align_eval.leaderboard._published import with_published
    from align_eval.registry import Registry

    figures = Registry().figures.values() if form in ("html", "figures") else ()
    results = ResultSet.merged(folders)
    click.echo(
        publish(with_published(results) if published else results, form, output_path, figures), nl=False
    )
    if output_path:
        click.echo(f"Wrote {output_path}", err=True)
