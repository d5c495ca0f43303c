import time

import click

_DAY = 86_400


@click.group("cache", invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Show what the cache holds, or prune it."""
    if ctx.invoked_subcommand:
        return
    from align_eval._storage import cache_dir
    from align_eval._text import text_table
    from align_eval.harness._cache import entries

    cached = list(entries())
    rows = [
        (
            entry.kind,
            entry.holds,
            f"{entry.size / 1e6:,.1f}",
            time.strftime("%Y-%m-%d", time.localtime(entry.last_used)),
        )
        for entry in cached
    ]
    click.echo(text_table([("Kind", "Holds", "MB", "Last used"), *rows], ["MB"]))
    click.echo(f"{sum(entry.size for entry in cached) / 1e6:,.1f} MB in {cache_dir()}")


@command.command("prune")
@click.option(
    "--model",
    "models",
    metavar="SPEC",
    multiple=True,
    help="This model's vectors and replies, as `cache` names it.",
)
@click.option(
    "--older-than", metavar="DAYS", type=click.FloatRange(0), help="What has not been used for so long."
)
@click.option("--all", "everything", is_flag=True, help="Everything, downloaded data included.")
def prune(models: tuple[str, ...], older_than: float | None, everything: bool) -> None:
    """Delete cached work, and what killed runs left half-written. Results and model weights stay."""
    from align_eval.core import UsageError
    from align_eval.harness._cache import entries, leftovers

    cached, now = list(entries()), time.time()
    known = list(dict.fromkeys(entry.model for entry in cached if entry.model))
    for model in set(models) - set(known):
        raise UsageError.unknown("cached model", model, known)
    chosen = [
        entry
        for entry in cached
        if everything or models or older_than is not None
        if not models or entry.model in models
        if older_than is None or now - entry.last_used >= older_than * _DAY
        if everything or models or not entry.is_download
    ]
    # A recent partial file may belong to a run that is still going.
    chosen[:0] = [entry for entry in leftovers() if now - entry.last_used > _DAY / 24]
    freed = 0
    for entry in chosen:
        freed += entry.size
        entry.delete()
    click.echo(f"Freed {freed / 1e6:,.1f} MB in {len(chosen)} entries.")
