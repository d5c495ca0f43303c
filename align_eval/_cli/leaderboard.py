from pathlib import Path

import click


@click.command("leaderboard")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["md", "csv", "latex", "html", "figures", "model-card"]),
    default="md",
    help="Default: md. figures writes each figure as SVG and PDF. model-card adds to a new or existing card.",
)
@click.option(
    "--output-path",
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="A file or a folder. Default: standard output.",
)
@click.option("--published", is_flag=True, help="Rank among the models of the published board.")
@click.option("--model", metavar="NAME", help="For model-card: the model, if the folders hold several.")
def command(
    folders: tuple[str, ...], form: str, output_path: Path | None, published: bool, model: str | None
) -> None:
    """Merge result folders into ranked tables, figures, a static site or a model card."""
    from align_eval._results import ResultSet
    from align_eval.leaderboard._publish import model_of_card, publish
    from align_eval.leaderboard._published import with_published
    from align_eval.registry import Registry

    if model and form != "model-card":
        raise click.UsageError("--model goes with --format model-card.")
    registry = Registry() if form in ("html", "figures") else None
    figures = registry.figures.values() if registry else ()
    backends = {
        name: (backend.__doc__ or "").strip().partition("\n")[0]
        for name, backend in (registry.backends.items() if registry else ())
    }
    results = ResultSet.merged(folders)
    if form == "model-card":
        model = model_of_card(results, model)
        results = results.where(lambda record: record.model == model)
    if published:
        results = with_published(results)
    click.echo(publish(results, form, output_path, figures=figures, backends=backends, model=model), nl=False)
    if output_path:
        click.echo(f"Wrote {output_path}", err=True)
