from pathlib import Path
from typing import Any

import click

from align_eval._cli._options import models_and_tasks, stimuli

_NO_WORDNET = (
    "Polysemy was left out. For it, install the package wordnet-base and pass --wordnet /usr/share/wordnet."
)


@click.command("confounds")
@models_and_tasks("shani")
@stimuli
@click.option(
    "--wordnet",
    metavar="DIR",
    envvar="WNSEARCHDIR",
    type=click.Path(path_type=Path),
    help="WordNet's database folder, for polysemy. Default: $WNSEARCHDIR.",
)
@click.option("--output-path", metavar="DIR", help="Default: results.")
@click.pass_context
def command(ctx: click.Context, /, wordnet: Path | None, **options: Any) -> None:
    """Measure polysemy, tokens per item and vocabulary overlap on concept tasks. Runs no model."""
    from align_eval._papers.confounds import confounds
    from align_eval._text import text_table
    from align_eval.harness._evaluate import make_plan

    plan = make_plan(options, defaults={"tasks": "shani", "output_path": "results"})
    records = confounds(plan, wordnet, ctx.meta["arguments"])
    rows = [
        [
            record["metric"],
            record["model"],
            record["task"] if record["against"] == "data" else record["reference"],
            "n/a" if record["value"] is None else f"{record['value']:.3f}",
            str(record["n"]),
            record.get("reason", ""),
        ]
        for record in records
        if record["against"] == "data" or record["model"] < record["reference"]  # overlap is symmetric
    ]
    click.echo(text_table([["metric", "model", "on", "value", "n", ""], *rows], ("value", "n")))
    if not wordnet:
        click.echo(_NO_WORDNET, err=True)
    click.echo(f"Wrote {len(records)} records to {plan.options.output_path}", err=True)
    if any(part.failure for part in plan.tasks) or len(plan.working) < len(plan.models):
        ctx.exit(1)
